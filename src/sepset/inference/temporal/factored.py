"""The factored approximation of Boyen and Koller (1998), for many discrete chains."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepset.core.arrays import Ints
from sepset.core.errors import ModelError, NoExactMethod, listing, unknown
from sepset.core.graphs import names_in
from sepset.inference.row_engines import evidence_of
from sepset.inference.temporal.engine import Answers
from sepset.inference.temporal.fronts import Advance, Follower, Front
from sepset.inference.temporal.steps import Steps
from sepset.inference.temporal.stretches import solve_stretch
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
        listed = tuple(names_in(each, "A cluster's variables") for each in self.clusters)
        names_in([name for each in listed for name in each], "The clusters")
        object.__setattr__(self, "clusters", listed)

    def _groups(self, window: Window, names: Sequence[str]) -> dict[str, list[str]]:
        """By each cluster's first variable, its members among these."""
        leader = {name: each[0] for each in self.clusters for name in each}
        for name in leader.keys() - set(window.template.own_variables):
            raise unknown("variable", name, window.template.own_variables, "in clusters=")
        if numbers := [window.places[n][0] for n in names if n not in window.layout.numbers]:
            raise NoExactMethod(
                f"Factored keeps only states, and {listing(dict.fromkeys(numbers))} is a number "
                "that later steps depend on. Use Particles."
            )
        groups: dict[str, list[str]] = {}
        for name in names:
            own = window.places[name][0]
            groups.setdefault(leader.get(own, own), []).append(name)
        return groups

    def advance(
        self, front: Front, steps: Steps, at: Ints, targets: tuple[str, ...], answers: Answers
    ) -> Advance:
        window = whole_slice(steps.template, front.steps)
        given = evidence_of(window, steps.rows_at(window, at), 0)
        before, after = (
            self._groups(window, [n for n in own if n not in given]) for own in window.interface
        )
        known = [(names, front.arrays[key]) for key, names in before.items()]
        log_z, beliefs = solve_stretch(
            window, steps, int(at[0]), known, list(after.values()), targets, answers
        )
        return Advance(
            Front(front.steps + 1, dict(zip(after, beliefs, strict=True))), np.array([log_z])
        )
