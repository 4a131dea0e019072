"""From links of which only some have a direction, to a network."""

from __future__ import annotations

from typing import Any

import numpy as np

from sepset.core.arrays import Flags, ints
from sepset.graphs.equivalence import forced_arcs
from sepset.learning.structure.dags import listed
from sepset.learning.structure.limits import Limits


def fixed_arcs(joined: Flags, limits: Limits) -> Flags:
    """The links that the limits direct."""
    return np.asarray(limits.required | (joined & ~limits.allowed.T))


def network_within(joined: Flags, arcs: Flags, limits: Limits) -> Flags:
    """With these links and `arcs`, and no new v-structure, as far as any network has them."""
    fixed = fixed_arcs(joined, limits)
    arcs = (arcs & ~fixed.T) | fixed
    pairs: Any = (
        np.argwhere(each.T).tolist() for each in (arcs, np.tril(joined & ~arcs & ~arcs.T))
    )
    for parent, child in forced_arcs(*pairs):
        arcs[int(child), int(parent)] = True
    rank = np.argsort(_order(joined, arcs, fixed, limits.required))
    return np.asarray(joined & (rank[:, None] > rank) & limits.allowed)


def _order(joined: Flags, arcs: Flags, fixed: Flags, required: Flags) -> list[int]:
    """Take off sinks, as Dor and Tarsi do. Where there is none, take the one that offends least."""
    near = {v: set(own) for v, own in listed(joined, range(len(joined))).items()}
    costs, order = np.zeros(len(joined)), list[int]()
    offence = arcs * 1e3 + fixed * 1e7 + required * 1e11
    stale = set(near)
    while near:
        for v in stale:
            loose = (u for u in near[v] if not arcs[v, u])
            costs[v] = offence[ints(near[v]), v].sum()
            costs[v] += sum(len(near[v] - near[u]) > 1 for u in loose)
        order.append(sink := len(costs) - 1 - int(costs[::-1].argmin()))
        costs[sink], stale = np.inf, near.pop(sink)
        for v in stale:
            near[v].remove(sink)
    return order[::-1]
