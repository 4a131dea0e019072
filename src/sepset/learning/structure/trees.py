"""The best network in which each variable has one parent more than it must, or none."""

from __future__ import annotations

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints
from sepset.core.compiler import kernel
from sepset.core.errors import ModelError
from sepset.learning.structure.scorer import Scorer


def best_tree(scorer: Scorer, base: Flags, names: tuple[str, ...], *, forest: bool) -> Flags:
    """Beside the `base` arcs. A `forest` leaves out those that do not pay."""
    size, forced = scorer.size, scorer.limits.required & ~base
    if (counts := forced.sum(axis=1)).max() > 1:
        raise ModelError(
            f"{names[counts.argmax()]!r} has {counts.max()} required parents in the tree, which "
            "allows one."
        )
    scores = scorer.neighbourhoods(np.arange(size), base)
    gains = np.full((2 * size, size + 1), -np.inf)
    own = gains[:size, :size]
    own[:] = scores - np.nan_to_num(scores.diagonal(), neginf=0)[:, None]
    own[base.T | np.eye(size, dtype=bool)] = -np.inf
    # The last column is to have no parent. Of equally good roots, the first by name wins.
    ties = scorer.slack * (2 - np.arange(size) / size) * min(size, 100)
    lost = (
        0
        if forest
        else 1 + 2 * np.abs(own, where=own > -np.inf, out=np.zeros_like(own)).max(1).sum()
    )
    gains[:size, size] = ties - lost
    gains[:size][counts > 0] = -np.inf
    own[forced] = 0.0
    chosen = np.empty(size, np.int64)
    _branch(gains, np.empty(gains.shape, np.int64), np.empty((4, 2 * size), np.int64), chosen)
    return np.asarray(base | (chosen[:, None] == np.arange(size)))


@kernel
def _branch(gains: Floats, heads: Array, work: Ints, chosen: Ints) -> None:
    """Edmonds' algorithm. Each cycle of best parents becomes a new row of `gains`.

    Scores need not be symmetric: limits, interventions and numbers all give arcs a direction.
    """
    size = count = chosen.size
    group, source, merged_into, done = work[0], work[1], work[2], work[3]
    merged_into[:], done[:] = -1, 0
    for variable in range(size):
        group[variable], heads[variable, :] = variable, variable
    node = 0
    while node < count:
        row, best = gains[node], size
        for variable in range(size):
            best = variable if row[variable] > row[best] else best
        source[node] = best
        while best < size and group[best] < node:
            best = source[group[best]]
        if best < size and group[best] == node:
            member = node
            while merged_into[member] < 0:
                merged_into[member], price = count, gains[member, source[member]]
                for variable in range(size + 1):
                    if gains[member, variable] - price > gains[count, variable]:
                        gains[count, variable] = gains[member, variable] - price
                        heads[count, variable] = heads[member, variable]
                member = group[source[member]]
            for variable in range(size):
                if merged_into[group[variable]] == count:
                    group[variable], gains[count, variable] = count, -np.inf
            count += 1
        node += 1
    for node in range(count - 1, -1, -1):
        if not done[node]:
            member = int(heads[node, source[node]])
            chosen[member] = source[node]
            while member != node:
                done[member], member = 1, merged_into[member]
