"""Ways to leave a local optimum: each gives a new order from a network's arcs."""

from __future__ import annotations

import numpy as np

from sepset.core.arrays import Flags, Ints
from sepset.learning.structure.dags import ancestors, arcs_of, listed, parents_first
from sepset.learning.structure.limits import Limits
from sepset.learning.structure.scorer import Scorer

TRIED = 2


def turned(parents: Flags, limits: Limits, random: np.random.Generator) -> Flags:
    """An equivalent network. An arc can be reversed if its ends have the same other parents."""
    own = {child: set(each) for child, each in listed(parents, range(len(parents))).items()}
    arcs, parents = arcs_of(parents & ~limits.required & limits.allowed.T), parents.copy()
    for index in random.integers(len(arcs), size=3 * len(arcs)).tolist() if arcs else ():
        child, parent = arcs[index]
        if len(own[child]) == len(own[parent]) + 1 and own[parent] < own[child]:
            own[child].remove(parent)
            own[parent].add(child)
            parents[child, parent], parents[parent, child] = False, True
            arcs[index] = parent, child
    return parents


def _tucked(parents: Flags, random: np.random.Generator) -> Ints:
    """Reverse some arcs, and no others: a child moves before its parent with its own ancestors."""
    size, arcs, own = len(parents), arcs_of(parents), listed(parents, range(len(parents)))
    keys = np.argsort(parents_first(parents, random.permutation(size))).astype(float).tolist()
    for index in random.permutation(len(arcs))[: size // 10 + random.integers(1, 7)].tolist():
        child, parent = arcs[index]
        moved, gap = [child] * (keys[child] > keys[parent]), random.random() / size
        for each in moved:
            moved += [p for p in own[each] if keys[p] > keys[parent] and p not in moved]
        for place, each in enumerate(sorted(moved, key=keys.__getitem__, reverse=True), 1):
            keys[each] = keys[parent] - gap * place / size
    return np.argsort(keys)


def _outwards(parents: Flags, random: np.random.Generator) -> Ints:
    """From a random root, always to the variable with most links behind it. It turns chains."""
    joined, links, order = parents | parents.T, random.random(len(parents)), []
    for _ in parents:
        order.append(variable := links.argmax())
        links += joined[variable]
        links[variable] = -np.inf
    return np.array(order)


def _scattered(parents: Flags, random: np.random.Generator) -> Ints:
    """A fifth of the variables go to either end."""
    size = len(parents)
    keys = np.argsort(parents_first(parents, random.permutation(size))).astype(float)
    moved = random.permutation(size)[: 1 + size // 5]
    keys[moved] = random.choice([-1, size], len(moved)) + random.random(len(moved))
    return np.argsort(keys)


def _backwards(parents: Flags, random: np.random.Generator) -> Ints:
    return parents_first(parents.T, random.permutation(len(parents)))


def shaken(parents: Flags, turn: int, idle: int, random: np.random.Generator) -> Ints:
    """Tucks are cheap and gain most often. The others are for when they have stopped gaining."""
    # The others spoil more of a large network than they are likely to mend.
    period = min(2 + len(parents) // 100, 4)
    if turn and (idle + 1) % period:
        return _tucked(parents, random)
    others = (_outwards, _outwards, _scattered, _outwards, _backwards)
    return others[idle // period % len(others)](parents, random)


def with_interactions(parents: Flags, scorer: Scorer, skipped: int) -> Flags:
    """With any two or three more parents that pay together, though none pays alone.

    Each child tries those that lose least, after `skipped` that have been tried. Cycles may arise.
    """
    children = np.arange(len(parents))
    scores = scorer.neighbourhoods(children, parents)
    best, tops = parents.copy(), scores.diagonal() + scorer.slack
    barred = parents | ancestors(parents).T
    ranked = np.argsort(np.where(barred, np.inf, -scores), kind="stable")
    for first in ranked.T[skipped : skipped + TRIED]:
        going = children[(scores[children, first] > -np.inf) & ~barred[children, first]]
        grown = parents.copy()
        grown[children, first] = True
        for _ in range(2):
            if not going.size:
                break
            found = scorer.neighbourhoods(going, grown[going], ~(barred | grown)[going])
            found[np.arange(len(going)), going] = -np.inf
            grown[going, found.argmax(axis=1)], reached = True, found.max(axis=1)
            better = going[reached > tops[going]]
            best[better], tops[going] = grown[better], np.maximum(tops[going], reached)
            going = going[reached > -np.inf]
    return best
