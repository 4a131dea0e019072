"""PC-stable: remove each edge whose ends are independent given some neighbours."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, islice
from math import comb

import numpy as np

from sepset.core import progress
from sepset.core.arrays import Flags
from sepset.core.errors import TooLarge
from sepset.learning.structure.dags import listed
from sepset.learning.structure.effort import Deadline
from sepset.learning.structure.independence import Tester
from sepset.learning.structure.limits import Limits
from sepset.learning.structure.patterns import fixed_arcs, network_within

_MOST_SETS = 5_000_000
"""Of one size, over all the variables."""

_Pair = tuple[int, int]
_Separations = dict[_Pair, tuple[float, tuple[int, ...]]]
"""By pair, the highest p-value and what was given, unless that is nothing."""


def pc_network(
    test: Tester, limits: Limits, alpha: float, max_given: int | None, deadline: Deadline
) -> Flags:
    """One of the networks that the pattern stands for."""
    joined, separations = _skeleton(test, limits, alpha, max_given, deadline)
    return network_within(
        joined, _with_colliders(joined, fixed_arcs(joined, limits), separations), limits
    )


def _skeleton(
    test: Tester, limits: Limits, alpha: float, max_given: int | None, deadline: Deadline
) -> tuple[Flags, _Separations]:
    joined, kept = limits.allowed | limits.allowed.T, limits.required | limits.required.T
    size, found = len(joined), dict[_Pair, tuple[float, tuple[int, ...]]]()
    # Whatever can be nobody's child needs no tests of its own.
    testers = np.flatnonzero(limits.allowed.any(axis=1)).tolist()
    for level in range(size - 1 if max_given is None else max_given + 1):
        near, doubtful = listed(joined, range(size)), joined & ~kept
        if not (count := sum(comb(len(near[v]), level) for v in testers if len(near[v]) > level)):
            break
        if count > _MOST_SETS:
            raise TooLarge(
                f"PC would test {count:,} sets of {level} variables, and the limit is "
                f"{_MOST_SETS:,}. Use PC(max_given={level - 1}), or a search by score."
            )
        sets: Iterator[tuple[int, ...]] = (
            (v, *given)
            for v in testers
            if len(near[v]) > level
            for given in combinations(near[v], level)
        )
        while batch := list(islice(sets, max(1, (1 << 20) // size))):
            progress.report(f"Testing pairs given {level} others")
            if deadline.left < 0:
                raise TooLarge("PC needs more than time_limit. Use PC(max_given=), or allow more.")
            numbers, given = np.array(batch), np.zeros((len(batch), size), bool)
            np.put_along_axis(given, numbers[:, 1:], True, axis=1)
            others = doubtful[numbers[:, 0]] & ~given
            chances = test(numbers[:, 0].copy(), given, others)
            apart = chances > alpha
            request, other = (each[apart] for each in np.nonzero(others))
            joined[numbers[request, 0], other] = joined[other, numbers[request, 0]] = False
            results = zip(request.tolist(), other.tolist(), chances[apart].tolist(), strict=True)
            for index, b, chance in results if level else ():
                a = batch[index][0]
                if chance > found.get(pair := (min(a, b), max(a, b)), (0,))[0] + 1e-9:
                    found[pair] = chance, batch[index][1:]
    # Pairs that were never tested say nothing about colliders.
    untested = np.argwhere(np.triu(~limits.allowed & ~limits.allowed.T, 1)).tolist()
    for a, b in untested:
        found[a, b] = -1.0, ()
    return joined, found


def _with_colliders(joined: Flags, fixed: Flags, separations: _Separations) -> Flags:
    """Where two disagree, the one whose ends are more surely independent wins."""
    colliders = [
        (-chance, a, b, middle)
        for middle, near in listed(joined, range(len(joined))).items()
        for a, b in combinations(near, 2)
        for chance, given in [separations.get((a, b), (1.0, ()))]
        if not joined[a, b] and chance >= 0 and middle not in given
    ]
    arcs = fixed.copy()
    for _, a, b, middle in sorted(colliders):
        if not arcs[a, middle] and not arcs[b, middle]:
            arcs[middle, a] = arcs[middle, b] = True
    return arcs
