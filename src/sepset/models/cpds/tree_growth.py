"""Learn the splits of a tree CPD: grow it greedily, then prune it by its Bayesian score.

Growth goes a little past the point where splits stop paying, since two parents may matter only
together. A row that is blank where a split looks takes no part in choosing the splits below it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import log
from typing import Any

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.bins import Intervals
from sepset.core.states import States

_PSEUDOCOUNT, _UNPAID_SPLITS, _DEEPEST, _MOST_LEAVES = 0.5, 2, 40, 2000
_MOST_PAIRED = 40


def grow(columns: Sequence[Array], domains: Sequence[States], weights: Floats) -> Any:
    """A leaf is None. A split is a parent's axis and subtrees by sets of positions."""
    rows = np.flatnonzero((columns[-1] >= 0) & (weights > 0))
    allowed = [frozenset(range(len(states))) for states in domains[:-1]]
    return _Grower(columns, domains, weights).subtree(rows, allowed, 0, 0)[0]


def _evidence(counts: Floats) -> Floats:
    """ln of the marginal likelihood of each row of counts, under a Dirichlet prior."""
    from scipy.special import gammaln

    strength = _PSEUDOCOUNT * counts.shape[-1]
    cells = (gammaln(counts + _PSEUDOCOUNT) - gammaln(_PSEUDOCOUNT)).sum(axis=-1)
    total: Floats = cells + gammaln(strength) - gammaln(counts.sum(axis=-1) + strength)
    return total


class _Grower:
    def __init__(
        self, columns: Sequence[Array], domains: Sequence[States], weights: Floats
    ) -> None:
        self._columns, self._domains, self._weights = columns, domains, weights
        self._leaves = 1
        # Naming a split costs this much, which keeps the luckiest of many from being believed.
        self._price = log(max(1, sum(len(states) - 1 for states in domains[:-1]))) + 1

    def subtree(
        self, rows: Ints, allowed: list[frozenset[int]], depth: int, unpaid: int
    ) -> tuple[Any, float]:
        """The best tree for these rows, and its gain over a leaf."""
        if depth == _DEEPEST or self._leaves >= _MOST_LEAVES or len(rows) < 2:
            return None, 0.0
        outcomes = self._columns[-1][rows]
        found = max(self._splits(rows, allowed), key=lambda each: each[0], default=None)
        if found is None or (outcomes == outcomes[0]).all():
            return None, 0.0
        if found[0] <= self._price and not unpaid:
            found = self._half_of_a_pair(rows, allowed) or found
        gain, axis, chosen = found[0] - self._price, found[1], found[2]
        unpaid = 0 if gain > 0 else unpaid + 1
        if unpaid > _UNPAID_SPLITS:
            return None, 0.0
        branches, before = {}, self._leaves
        self._leaves += 1
        for states in sorted((chosen, allowed[axis] - chosen), key=min):
            members = rows[np.isin(self._columns[axis][rows], list(states))]
            narrowed = [*allowed[:axis], states, *allowed[axis + 1 :]]
            branches[states], more = self.subtree(members, narrowed, depth + 1, unpaid)
            gain += more
        if gain > 0:
            return (axis, branches), gain
        self._leaves = before
        return None, 0.0

    def _counts(self, rows: Ints, axes: Sequence[int]) -> Floats:
        """Over these parents and the variable, from the rows that show them all."""
        shape = [len(self._domains[axis]) + 1 for axis in (*axes, -1)]
        cells = np.zeros(len(rows), np.int64)
        for axis, size in zip((*axes, -1), shape, strict=True):
            cells = cells * size + self._columns[axis][rows] + 1
        counts = np.bincount(cells, self._weights[rows], int(np.prod(shape))).reshape(shape)
        return counts[(slice(1, None),) * len(shape)].astype(np.float64)

    def _splits(
        self, rows: Ints, allowed: list[frozenset[int]]
    ) -> Iterator[tuple[float, int, frozenset[int]]]:
        """The best two-way split on each parent, with its gain."""
        for axis, states in enumerate(allowed):
            order = np.array(sorted(states))
            counts = self._counts(rows, [axis])[order]
            sizes, total = counts.sum(axis=1), counts.sum(axis=0)
            if np.count_nonzero(sizes) < 2:
                continue
            # Ranges are cut in their own order, and other states in that of an outcome's share.
            ranked = isinstance(self._domains[axis], Intervals) or len(order) == 2
            shares = order[None] if ranked else (counts / np.maximum(sizes, 1e-300)[:, None]).T
            turns = np.argsort(shares, axis=1, kind="stable")
            left = counts[turns].cumsum(axis=1)[:, :-1]
            gains = _evidence(left) + _evidence(np.maximum(total - left, 0)) - _evidence(total)
            turn, cut = np.unravel_index(gains.argmax(), gains.shape)
            yield float(gains.max()), axis, frozenset(order[turns[turn, : cut + 1]].tolist())

    def _half_of_a_pair(
        self, rows: Ints, allowed: list[frozenset[int]]
    ) -> tuple[float, int, frozenset[int]] | None:
        """A split on one of two parents that tell something together and nothing alone."""
        splits = sorted(self._splits(rows, allowed), key=lambda each: -each[0])[:_MOST_PAIRED]
        best, most = None, 2 * self._price
        for index, first in enumerate(splits):
            for second in splits[index + 1 :]:
                counts = self._counts(rows, [first[1], second[1]])
                gain = float(_evidence(counts).sum() - _evidence(counts.sum(axis=(0, 1))))
                best, most = (first, gain) if gain > most else (best, most)
        return best
