"""A dynamic network's CPDs as one Bayesian network, which learners and files treat as any other.

It has a node for each variable, one for each initial CPD, and a root for each parent in the past.
It is not a distribution: engines work on its `Window`s.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Self

from sepset.core.arrays import Floats, read_only
from sepset.core.errors import ModelError, unknown
from sepset.core.graphs import GraphLike
from sepset.models.constraints import checked_ties
from sepset.models.cpds.gaussian import Gaussian
from sepset.models.cpds.inputs import Input, NumericInput
from sepset.models.cpds.noise import Noise
from sepset.models.cpds.protocol import CPD
from sepset.models.network import BayesianNetwork
from sepset.models.slices import Slices, at_step

_MOST_REMEMBERED = 256


class Template(BayesianNetwork):
    def __init__(
        self,
        graph: GraphLike,
        states: Mapping[str, Any] | None = None,
        cpds: Mapping[str, Any] | None = None,
        *,
        tie: Mapping[str, Sequence[str]] | None = None,
        static: Any = (),
        inputs: Any = (),
        early: Iterable[str] = (),
        discrete: Iterable[str] = (),
        **constraints: Any,
    ) -> None:
        slices = self._slices = Slices(graph, static, inputs, early)
        self._own_ties = checked_ties(tie or {}, {v: slices.flat[v] for v in slices.parents})
        self._discrete = tuple(discrete)
        self._outside = {*slices.lags, *slices.inputs}
        for name in chain(*self._own_ties.values(), cpds if isinstance(cpds, Mapping) else ()):
            if name in self._outside:
                kind = "an input" if name in slices.inputs else "in the past"
                raise ModelError(f"{name!r} is {kind}, so it has no CPD of its own.")
        self._assumed_numbers = self._inputs_with_weights(states, cpds)
        ties = self._own_ties | self._initial_ties()
        super().__init__(slices.flat, states, cpds, tie=ties, **constraints)

    def _initial_ties(self) -> dict[str, list[str]]:
        slices, ties = self._slices, {}
        for name, members in self._own_ties.items():
            if len({tuple(p.lag for p in slices.parents[each]) for each in members}) == 1:
                for step in range(slices.reach(members[0])):
                    if own := [n for each in members if (n := at_step(each, step)) in slices.early]:
                        ties[at_step(name, step)] = own
        return ties

    def _inputs_with_weights(self, states: Any, cpds: Any) -> set[str]:
        """An input that has no states is a number if a CPD already has a weight for it."""
        given = cpds.items() if isinstance(cpds, Mapping) else ()
        users = (
            self._own_ties.get(name, [name])
            for name, cpd in given
            if isinstance(cpd, CPD)
            and cpd.takes_numbers
            and (cpd.arguments().keys() != cpd.settings().keys() or isinstance(cpd, Noise))
        )
        known = (name for name in chain(*users) if name in self._slices.variable_of)
        parents = {p.variable for name in known for p in self._slices.parents_at(name)}
        return parents.intersection(self._slices.inputs).difference(states or ())

    def _alike(self) -> Iterable[tuple[str, str]]:
        return ((own, name) for name, own in self._slices.variable_of.items() if name != own)

    def _bind(self) -> None:
        """A variable's other nodes follow it in being a number or not."""
        slices, kinds = self._slices, self._kinds
        numeric = {
            slices.variable_of[user]: cpd
            for name, cpd in kinds.items()
            if cpd.numeric
            for user in self._users(name)
        }
        for name in self._outside:
            own = slices.variable_of[name]
            if own in numeric and numeric[own].number_names(own) != (own,):
                raise ModelError(f"{own!r} is several numbers, so it cannot have children.")
            if own in numeric or own in self._assumed_numbers:
                kinds[name] = NumericInput()
            elif name in slices.lags or name in self._states:
                kinds[name] = Input()
        for name, (own, _) in slices.early.items():
            if own in numeric and self._cpd_of[name] not in kinds:
                plain = isinstance(numeric[own], Noise)
                kinds[self._cpd_of[name]] = Gaussian() if plain else numeric[own].forgotten()
            if own in numeric and self._cpd_of[own] not in kinds:
                kinds[self._cpd_of[own]] = Gaussian()
        super()._bind()

    def cpd_name(self, name: object, where: str = "") -> str:
        if isinstance(name, str) and (name in self._ties or name in self._cpd_of):
            return super().cpd_name(name)
        raise unknown("table", name, self.own_cpd_names, where)

    def _variable(self, name: object, where: str = "") -> str:
        if not isinstance(name, str) or name not in self._parents:
            raise unknown("variable", name, self.own_variables, where)
        return name

    def own_variable(self, name: object) -> str:
        if not isinstance(name, str) or name not in self._slices.parents:
            raise unknown("variable", name, self.own_variables)
        return name

    def own_name(self, variable: str) -> str:
        return self._slices.variable_of[variable]

    def versions_of(self, variable: str) -> Sequence[str]:
        return [name for name, own in self._slices.variable_of.items() if own == variable]

    def with_discrete(self, names: Iterable[str]) -> Template:
        """With the word that every value of these variables is a state."""
        model = self._copy()
        model._discrete = tuple(names)
        return model

    @property
    def slices(self) -> Slices:
        return self._slices

    @property
    def own_variables(self) -> tuple[str, ...]:
        return tuple(self._slices.parents)

    @property
    def static_columns(self) -> tuple[str, ...]:
        return tuple(chain(*map(self.columns_of, self._slices.static)))

    @property
    def own_cpd_names(self) -> tuple[str, ...]:
        return tuple(name for name in self.cpd_names if name not in self._outside)

    @cached_property
    def values(self) -> Floats:
        """As `known_values`, but an error if any is lacking."""
        for name in self._slices.inputs:
            if self.domain(name) is None:
                self.states(name)
        self.require_values()
        return read_only(self.known_values())

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """What engines have worked out for this model, to use again."""
        return {}

    def remember(self, key: Any, found: Any) -> None:
        if len(self.memo) >= _MOST_REMEMBERED:
            self.memo.clear()
        self.memo[key] = found

    @property
    def usual_step(self) -> Any:
        """The length of a step in the data that it was fitted to."""
        return self._training.timing.step if self._training else None

    def _copy(self, *stale: str) -> Self:
        return super()._copy("values", "memo", *stale)

    def arguments(self) -> dict[str, Any]:
        found, slices = super().arguments(), self._slices
        return found | {
            "graph": {name: found["graph"][name] for name in slices.parents},
            "states": {v: each for v, each in found["states"].items() if v in slices.parents},
            "cpds": {v: each for v, each in found["cpds"].items() if v not in self._outside},
            "tie": dict(self._own_ties),
            "static": slices.static,
            "inputs": slices.inputs,
            "discrete": self.discrete,
            "early": tuple(name for name, (_, step) in slices.early.items() if step),
        }
