"""The factored approximation of Boyen and Koller (1998), for many discrete chains."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepset.core.arrays import Ints, log
from sepset.core.errors import ModelError, NoExactMethod, listing, unknown
from sepset.core.graphs import names_in
from sepset.inference.evidence import situation
from sepset.inference.exact.job import make_job
from sepset.inference.exact.solver import solve
from sepset.inference.hybrid import weighted
from sepset.inference.queries import joint_job
from sepset.inference.row_engines import evidence_of
from sepset.inference.temporal.engine import Answers
from sepset.inference.temporal.fronts import Advance, Follower, Front
from sepset.inference.temporal.steps import Steps
from sepset.models.window import Window, whole_slice


@dataclass(frozen=True)
class Factored(Follower):
    """Approximate filtering: each step is exact, and then keeps only each cluster's marginal.

    clusters: lists of variables whose dependence is kept. Any other is a cluster of its own.
    """

    clusters: Sequence[Sequence[str]] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.clusters, list | tuple) or any(
            isinstance(c, str) for c in self.clusters
        ):
            raise ModelError("clusters= takes lists of variables: [['a', 'b'], ['c', 'd']].")
        listed = tuple(names_in(each, "A cluster") for each in self.clusters)
        names_in([name for each in listed for name in each], "The clusters")
        object.__setattr__(self, "clusters", listed)

    def _scopes(self, window: Window, names: Sequence[str]) -> dict[str, list[int]]:
        """By each cluster's first variable, the numbers of its members among these."""
        leader = {name: each[0] for each in self.clusters for name in each}
        for name in leader.keys() - set(window.template.own_variables):
            raise unknown("variable", name, window.template.own_variables, "in clusters=")
        if numbers := [window.places[n][0] for n in names if n not in window.layout.numbers]:
            raise NoExactMethod(
                f"Factored keeps only states, and {listing(dict.fromkeys(numbers))} is a number "
                "that later steps depend on. Use Particles."
            )
        scopes: dict[str, list[int]] = {}
        for name in names:
            own = window.places[name][0]
            scopes.setdefault(leader.get(own, own), []).append(window.layout.numbers[name])
        return scopes

    def advance(
        self, front: Front, steps: Steps, at: Ints, targets: tuple[str, ...], answers: Answers
    ) -> Advance:
        window = whole_slice(steps.template, front.steps)
        layout, given = window.layout, evidence_of(window, steps.rows_at(window, at), 0)
        entering, leaving = ([n for n in own if n not in given] for own in window.interface)
        before, after = self._scopes(window, entering), self._scopes(window, leaving)
        states = [name for name in targets if name in layout.numbers and name not in given]
        numbers = [name for name in targets if name in layout.columns and name not in given]
        problem, terms, densities = situation(
            window,
            given,
            variables=[*leaving, *states],
            numbers=[(layout.columns[n],) for n in numbers],
        )
        if before:
            logs = np.concatenate(
                [
                    front.arrays[key].reshape(size)
                    for key, size in zip(
                        before, problem.graph.sizes_of(before.values()), strict=True
                    )
                ]
            )
            problem = problem.plus(list(before.values()), logs)
        mixed = list(terms.scopes) if terms and numbers else []
        scopes = [*after.values(), *([layout.numbers[n]] for n in states), *filter(None, mixed)]
        totals = (
            solve(*joint_job(problem, scopes))
            if scopes
            else solve(problem, make_job(problem.graph))
        )
        log_z = totals.log_z[0] + problem.log_scale
        if log_z[0] == -np.inf:
            return Advance(front, log_z)
        tables = iter(
            np.split(totals.counts[0], np.cumsum(problem.graph.sizes_of(scopes), dtype=int))
        )
        arrays = {key: log(next(tables)) for key in after}
        for name in states:
            answers.by_target[name][:, at[0]] = next(tables)
        weights = {scope: next(tables)[:, None] if scope else np.ones((1, 1)) for scope in mixed}
        for number, *both in (
            weighted.moments(terms, densities, (0, 1), weights) if terms and numbers else ()
        ):
            answers.by_target[list(layout.columns)[number]][:, at] = both
        return Advance(Front(front.steps + 1, arrays), log_z)
