"""PC-stable: remove each edge whose ends are independent given some neighbours."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, islice
from math import comb

import numpy as np

from sepset.core import progress
from sepset.core.arrays import Flags, Ints
from sepset.core.errors import TooLarge
from sepset.core.machine import spans
from sepset.learning.structure.dags import arcs_of, listed
from sepset.learning.structure.effort import Deadline
from sepset.learning.structure.independence import Tester
from sepset.learning.structure.limits import Limits
from sepset.learning.structure.patterns import fixed_arcs, network_within

_BATCH = 1 << 20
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
    arcs = fixed_arcs(joined, limits)
    # Where two colliders disagree, the one with more evidence wins.
    for _, a, b, middle in sorted(_colliders(test, joined, separations, alpha)):
        if not arcs[a, middle] and not arcs[b, middle]:
            arcs[middle, a] = arcs[middle, b] = True
    return network_within(joined, arcs, limits)


def _skeleton(
    test: Tester, limits: Limits, alpha: float, max_given: int | None, deadline: Deadline
) -> tuple[Flags, _Separations]:
    joined, kept = limits.allowed | limits.allowed.T, limits.required | limits.required.T
    # Pairs that are never tested say nothing about colliders.
    size, found = len(joined), _Separations()
    for a, b in arcs_of(np.triu(~joined, 1)):
        found[a, b] = -1.0, ()
    for level in range(size - 1 if max_given is None else max_given + 1):
        # Neighbours are those at the start of a level, so the order of the tests has no say.
        near = listed(joined, range(size))
        # Whatever can be nobody's child needs no tests of its own.
        own = [v for v in range(size) if len(near[v]) > level and limits.allowed[v].any()]
        if not own:
            break
        if (count := sum(comb(len(near[v]), level) for v in own)) > _MOST_SETS:
            raise TooLarge(
                f"PC would test {count:,} sets of {level} variables, and the limit is "
                f"{_MOST_SETS:,}. Use PC(max_given={level - 1}), or a search by score."
            )
        sets = ((v, *given) for v in own for given in combinations(near[v], level))
        while batch := list(islice(sets, _BATCH // size + 1)):
            progress.report(f"Testing pairs given {level} others")
            if deadline.left < 0:
                raise TooLarge("PC needs more than time_limit. Use PC(max_given=), or allow more.")
            _separate(test, np.array(batch), joined, joined & ~kept, alpha, found)
    return joined, found


def _separate(
    test: Tester, sets: Ints, joined: Flags, doubtful: Flags, alpha: float, found: _Separations
) -> None:
    """Test the `doubtful` edges of each set's first variable, given the rest of the set."""
    given = _flags(sets[:, 1:], len(joined))
    others = doubtful[sets[:, 0]] & ~given
    if not (useful := others.any(axis=1)).any():
        return
    sets, others = sets[useful], others[useful]
    chances = test(sets[:, 0].copy(), given[useful], others)
    apart = chances > alpha
    request, other = (each[apart] for each in np.nonzero(others))
    joined[sets[request, 0], other] = joined[other, sets[request, 0]] = False
    results = zip(sets[request].tolist(), other.tolist(), chances[apart].tolist(), strict=True)
    for (a, *rest), b, chance in results if sets.shape[1] > 1 else ():
        if chance > found.get(pair := (min(a, b), max(a, b)), (0,))[0] + 1e-9:
            found[pair] = chance, tuple(rest)


def _colliders(
    test: Tester, joined: Flags, separations: _Separations, alpha: float
) -> Iterator[tuple[float, int, int, int]]:
    """With the p-value of the ends' independence once the middle is given too.

    Ends that depend only weakly on each other seem independent without the middle, whatever the
    directions. So it is a collider only if giving it makes them dependent.
    """
    by_size, size = defaultdict(list), len(joined)
    for middle, near in listed(joined, range(size)).items():
        for a, b in combinations(near, 2):
            chance, given = separations.get((a, b), (1.0, ()))
            if not joined[a, b] and chance >= 0 and middle not in given:
                by_size[len(given)].append((a, b, middle, *given))
    for triples in by_size.values():
        for span in spans(len(triples), _BATCH // size):
            part = np.array(triples[slice(*span)])
            chances = test(part[:, 0].copy(), _flags(part[:, 2:], size), _flags(part[:, 1:2], size))
            for chance, (a, b, middle) in zip(chances.tolist(), part[:, :3].tolist(), strict=True):
                if chance <= alpha:
                    yield chance, a, b, middle


def _flags(sets: Ints, size: int) -> Flags:
    flags = np.zeros((len(sets), size), bool)
    np.put_along_axis(flags, sets, True, axis=1)
    return flags
