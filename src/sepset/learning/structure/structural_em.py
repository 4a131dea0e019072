"""Structural EM: fill the blanks under the network so far, search the filled rows, and repeat.

The expected counts of every family that a search may try would take inference for each. Draws
from the exact posterior stand in for them. They use the same random numbers in every round, so
the arcs settle.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sepset.core import progress
from sepset.core.arrays import Flags
from sepset.learning.parameters.fit import prepare
from sepset.learning.parameters.learner import Settings
from sepset.learning.parameters.observations import Observations
from sepset.learning.structure.cases import Cases
from sepset.learning.structure.dags import ancestors
from sepset.learning.structure.limits import Limits
from sepset.learning.structure.material import Material, cases_of
from sepset.learning.structure.methods import Search, Task
from sepset.models.network import BayesianNetwork

_FILLED_ROWS, _MOST_COPIES = 20_000, 32
_MOST_ROUNDS, _PATIENCE = 30, 2
_STEPS = Settings(max_iter=8, tol=1e-4, restarts=1)
_FIRST_STEPS = Settings(max_iter=200, tol=1e-4)


class Found(NamedTuple):
    parents: Flags
    score: float | None
    start: BayesianNetwork | None = None
    """With values from which EM is nearly done."""


def structural_em(
    material: Material,
    search: Search,
    task_for: Callable[[Cases, Limits], Task],
    random: np.random.Generator,
) -> Found:
    rows, limits, variables = material.observations, material.limits, sorted(material.variables)
    units, depth, seed = rows.units[0], material.reading.depth, random.integers(1 << 62)
    copies = int(np.clip(_FILLED_ROWS // len(rows.rows), 1, _MOST_COPIES))
    repeated = rows.take(np.tile(np.arange(units), copies))

    def fitted(given: Observations, settings: Settings) -> tuple[BayesianNetwork, float]:
        end = prepare(given, "auto", None).run(settings, random).best.end
        return given.model.with_values(end.values), float(end.log_likelihood)

    parents = _first_arcs(material)
    model = fitted(rows.under(material.network(parents, variables)), _FIRST_STEPS)[0]
    best, top, idle = Found(parents, None), -np.inf, 0
    for turn in range(_MOST_ROUNDS):
        progress.report(f"Structural EM: round {turn + 1}")
        filled = repeated.under(model).completed(model, np.random.default_rng(seed))
        cases, before = cases_of(filled, depth, 1 / copies), parents
        task = task_for(cases, replace(limits, start=parents) if turn else limits)
        parents = search.run(task)
        counted, filled_likelihood = fitted(
            filled.under(material.network(parents, variables)), _STEPS
        )
        model, likelihood = fitted(rows.under(counted), _STEPS)
        # As Cheeseman and Stutz do: the filled rows' score, with the real rows' likelihood.
        score, idle = task.scorer.total(parents) + likelihood - filled_likelihood / copies, idle + 1
        if score > top or not turn:
            best, top, idle = Found(parents, float(score), model), score, idle * (score < top + 1)
        settled = turn and (parents == before).all() and not material.reading.hidden
        if settled or idle >= _PATIENCE or task.deadline.passed(turn):
            break
    return best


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
