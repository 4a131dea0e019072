"""Structural EM: fill the blanks under the network so far, search the filled rows, and repeat.

The expected counts of every family that a search may try would take inference for each. Draws
from the exact posterior stand in for them. They use the same random numbers in every round, so
the arcs settle.

Those draws echo the network, and so hide an arc that it lacks, the more so the more is blank. Some
rounds therefore score each variable only on the rows that show it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sepset.core import progress
from sepset.core.arrays import Flags
from sepset.data.coding import UNWEIGHTED
from sepset.learning.parameters.fit import prepare
from sepset.learning.parameters.learner import Settings
from sepset.learning.parameters.observations import Observations
from sepset.learning.structure.cases import Cases
from sepset.learning.structure.dags import ancestors
from sepset.learning.structure.effort import Deadline
from sepset.learning.structure.limits import Limits
from sepset.learning.structure.material import Material, cases_of
from sepset.learning.structure.methods import Search, Task
from sepset.models.network import BayesianNetwork

_FILLED_ROWS, _MOST_FILLED_ROWS, _MOST_COPIES = 20_000, 200_000, 32
_MOST_ROUNDS, _NOTICEABLE = 30, 1.0
_OFTEN_BLANK = 0.05
_STEPS = Settings(max_iter=20, tol=1e-4, restarts=1)
_FIRST_STEPS = Settings(max_iter=200, tol=1e-4)


class Found(NamedTuple):
    parents: Flags
    score: float | None
    start: BayesianNetwork | None = None
    """With values from which EM is nearly done."""
    notes: tuple[str, ...] = ()


class _Round(NamedTuple):
    parents: Flags
    model: BayesianNetwork
    filled: Observations
    cases: Cases
    likelihood: float
    price: float
    """What the score takes off the filled rows' likelihood. As Cheeseman and Stutz do, we take the
    same off that of the real rows."""


class StructuralEM:
    def __init__(
        self,
        material: Material,
        task_for: Callable[[Cases, Limits], Task],
        random: np.random.Generator,
    ) -> None:
        self._material, self._task_for, self._random = material, task_for, random
        self._seed, self._depth = random.integers(1 << 62), material.reading.depth
        rows = material.observations
        size, weights = rows.size, rows.unit_weights
        # A draw that counted for several rows would pass its noise off as evidence.
        most = max(_MOST_FILLED_ROWS, 2 * size["rows"])
        self._share = min(1, most / size["weight"])
        copies = np.clip(_FILLED_ROWS // size["weight"], 1, _MOST_COPIES) * self._share
        wanted = copies * (weights if weights.size else np.ones(rows.units[0]))
        repeats = np.ceil(wanted).astype(np.int64)
        self._repeated = rows.take(np.arange(len(repeats)).repeat(repeats)).reweighted(
            UNWEIGHTED if (repeats == wanted).all() else (wanted / repeats.clip(1)).repeat(repeats)
        )
        self._scale = self._share / copies
        self._blanks = {
            variable: flags
            for variable, flags in cases_of(self._repeated, self._depth)
            .blank_cells(material.limits.explained)
            .items()
            if not flags.all()
        }

    def run(self, search: Search, deadline: Deadline) -> Found:
        """Search all the filled rows while that pays, and then those that show each child."""
        material, limits = self._material, self._material.limits
        often = any(flags.mean() > _OFTEN_BLANK for flags in self._blanks.values())
        start = _first_arcs(material)
        now = self._round(start, self._under(material.observations, start), _FIRST_STEPS)
        best, shown, failures = None, often, 0
        for turn in range(_MOST_ROUNDS):
            progress.report(f"Structural EM: round {turn + 1}")
            cases = now.cases.without(self._blanks) if shown else now.cases
            own = replace(limits, start=now.parents) if turn and not shown else limits
            parents = search.find(self._task_for(cases, own))
            found = now
            if (parents != now.parents).any() or material.reading.hidden:
                counted = self._fitted(self._under(now.filled, parents), _STEPS)[0]
                found = self._round(parents, material.observations.under(counted), _STEPS)
            gain = np.inf if best is None else self._merit(found) - self._merit(best)
            best = now = found if best is None or gain > 0 else best
            failures = 0 if gain > _NOTICEABLE else failures + 1
            shown = often and (not shown if failures else turn < 1)
            if failures > often or deadline.passed(turn):
                break
        assert best
        note = (
            f"With blanks, the search for arcs took the rows as {best.cases.total:,.0f}, which is "
            "less than their weight. It may have missed very weak arcs."
        )
        return Found(
            best.parents,
            float(best.likelihood - best.price),
            best.model,
            (note,) * (self._share < 1),
        )

    def _merit(self, found: _Round) -> float:
        return float(self._share * found.likelihood - found.price)

    def _under(self, rows: Observations, parents: Flags) -> Observations:
        return rows.under(self._material.network(parents, sorted(self._material.variables)))

    def _fitted(self, rows: Observations, settings: Settings) -> tuple[BayesianNetwork, float]:
        end = prepare(rows, "auto", None).run(settings, self._random).best.end
        return rows.model.with_values(end.values), float(end.log_likelihood)

    def _round(self, parents: Flags, rows: Observations, settings: Settings) -> _Round:
        model, likelihood = self._fitted(rows, settings)
        filled = self._repeated.under(model).completed(model, np.random.default_rng(self._seed))
        cases = cases_of(filled, self._depth, self._scale)
        limits = replace(self._material.limits, start=parents)
        score = self._task_for(cases, limits).scorer.total(parents)
        price = self._scale * self._fitted(self._under(filled, parents), _STEPS)[1] - score
        return _Round(parents, model, filled, cases, likelihood, price)


def _first_arcs(material: Material) -> Flags:
    """A hidden variable that has no children yet would learn nothing, so it gets all it may."""
    limits, names, hidden = material.limits, material.names, material.reading.hidden or ()
    parents, size = limits.start.copy(), len(material.variables)
    lone = [i for i, name in enumerate(names) if name in hidden and not parents[:, i].any()]
    for variable in lone:
        room = parents.sum(axis=1) < (
            len(names) if limits.max_parents is None else limits.max_parents
        )
        free = limits.allowed[:, variable] & room & ~np.isin(names, list(hidden))
        parents[free & ~ancestors(parents)[variable], variable] = True
        if material.reading.depth and room[variable]:
            parents[variable, size + variable] |= limits.allowed[variable, size + variable]
    return parents
