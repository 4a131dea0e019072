"""Evidence that changes, one observation at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.core.arrays import Floats, log
from sepset.core.machine import memory_limit
from sepset.core.results import Distribution, Marginals, Nats
from sepset.inference import queries
from sepset.inference.answers import all_answers, answer, targets_in
from sepset.inference.evidence import Given, Marginal, condition, entries, numbers_in, weights_of
from sepset.inference.exact.incremental import Propagator
from sepset.inference.exact.planning import plan_for
from sepset.models.base import Model
from sepset.models.network import require_network

_MOST_ENTRIES = 2e7
"""Above this, a fresh plan that exploits the evidence beats repairing one that cannot."""


class Beliefs:
    """A model under evidence that changes. A question recomputes only the messages that it must.

    Unlike a model, it is mutable and belongs to one thread.
    """

    def __init__(self, model: Model, given: Given | None = None) -> None:
        problem = condition(model, None)
        self.model = model
        self._given: dict[str, Any] = {}
        self._scales: dict[str, float] = {}
        self._propagator: Propagator | None = None
        if model.layout.only_tables:
            order = plan_for(problem.graph).order
            if order.entries < min(_MOST_ENTRIES, memory_limit() / 64):
                self._propagator = Propagator(problem, order.variables)
        self.observe(given or {})

    @property
    def given(self) -> dict[str, Any]:
        return dict(self._given)

    @property
    def messages_computed(self) -> int:
        """So far. Zero where each question is solved afresh: wide models, and CPDs but tables."""
        return self._propagator.tables_made if self._propagator else 0

    def observe(self, given: Given | str, value: Any = None) -> Beliefs:
        """Add or change evidence, as a mapping or as one variable and its value."""
        layout = self.model.layout
        news = dict(entries({given: value} if isinstance(given, str) else given, "given"))
        weights = {
            name: weights_of(each, name, layout.domains[layout.number(name)])
            for name, each in news.items()
            if not layout.is_numeric(name)
        }
        if len(weights) < len(news):
            numbers_in(require_network(self.model, "A number"), self._given | news)
        for name, each in weights.items():
            self._scales[name] = math.log(each.max() or 1)
            self._weigh(name, log(each) - self._scales[name])
        self._given |= news
        return self

    def retract(self, *variables: str) -> Beliefs:
        """Forget the evidence on these variables, or on all."""
        layout = self.model.layout
        names = variables or tuple(self._given)
        for name in [layout.names[layout.number(n)] for n in names if not layout.is_numeric(n)]:
            self._scales.pop(name, None)
            self._weigh(name, np.zeros(len(layout.states[name])))
        self._given = {name: each for name, each in self._given.items() if name not in names}
        return self

    def query(self, target: str | Sequence[str]) -> Any:
        names = targets_in(self.model, target)
        if len(names) > 1 or not (propagator := self._usable_propagator()):
            return answer(self.model, names, self._given, None, "exact")
        values = self._posterior(propagator, [self.model.layout.number(names[0])])
        return Distribution(names, [self.model.states(names[0])], values)

    def marginals(self) -> Marginals:
        if not (propagator := self._usable_propagator()):
            return all_answers(self.model, self._given, None, "exact")
        layout = self.model.layout
        return Marginals(
            layout.numbers, layout.domains, layout.graph.state_start, self._posterior(propagator)
        )

    def log_evidence(self) -> Nats:
        if not (propagator := self._usable_propagator()):
            return queries.log_evidence(self.model, self._given)
        log_z = propagator.log_z() + self.model.log_scale + sum(self._scales.values())
        return Nats(log_z - queries.log_normaliser(self.model))

    def _weigh(self, name: str, logs: Floats) -> None:
        if self._propagator:
            self._propagator.weigh(self.model.layout.numbers[name], logs)

    def _usable_propagator(self) -> Propagator | None:
        # A fixed marginal depends on all the other evidence, so no message can be kept.
        fixed = Marginal in set(map(type, self._given.values()))
        return None if fixed else self._propagator

    def _posterior(self, propagator: Propagator, numbers: list[int] | None = None) -> Floats:
        starts = self.model.layout.graph.state_start
        wanted = np.full(len(starts) - 1, numbers is None)
        wanted[numbers or []] = True
        values = propagator.posteriors(wanted)
        if values is None:
            raise queries.impossible(self.model, self._given)
        return values[starts[numbers[0]] : starts[numbers[0] + 1]].copy() if numbers else values

    def __repr__(self) -> str:
        return f"Beliefs given {self._given!r}"
