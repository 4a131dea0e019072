"""Hill climbing over arcs: add, delete or reverse whichever gains most."""

from __future__ import annotations

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints, ints
from sepset.core.compiler import helper, kernel
from sepset.learning.structure.effort import Deadline
from sepset.learning.structure.scorer import Scorer

_MOST_REMEMBERED = 1 << 24
_word = np.uint64


class Climber:
    """`gains[child, v]` is what adding or deleting that arc would gain. A move renews a row."""

    def __init__(self, scorer: Scorer, parents: Flags, candidates: Flags | None = None) -> None:
        size = scorer.size
        self._scorer, self._candidates = scorer, candidates
        self._known: dict[tuple[int, bytes], Floats] = {}
        self._frozen_until, self._step = np.zeros((size, size), np.int32), 0
        self._ancestors = np.empty((size + 1, -(-size // 64)), np.uint64)
        self._work = np.empty((3, size), np.int64)
        self._scores, self._tops = np.empty((size, size)), np.empty(size)
        self.parents = parents.copy()
        self._renew(list(range(size)))

    @property
    def score(self) -> float:
        return float(self._scores.trace())

    def _renew(self, children: list[int]) -> None:
        known, parents = self._known, self.parents
        if len(known) * len(parents) > _MOST_REMEMBERED:
            known.clear()
        keys = [(child, parents[child].tobytes()) for child in children]
        if new := [key for key in keys if key not in known]:
            asked = ints(child for child, _ in new)
            only = None if self._candidates is None else self._candidates[asked] | parents[asked]
            found = self._scorer.neighbourhoods(asked, parents[asked], only)
            known.update(zip(new, found, strict=True))
        for key in keys:
            self._scores[key[0]], self._tops[key[0]] = known[key], np.nan

    def _move(self, least: float, frozen_for: int = 0, scores: Floats | None = None) -> bool:
        """Make the best move that gains more than `least`, and keep that pair so for a time."""
        self._step += 1
        child, parent, reverse = _best_move(
            self.parents, self._scores if scores is None else scores,
            self._tops if scores is None else np.full(len(scores), np.nan), self._frozen_until,
            self._step, least, self._scorer.slack, self._ancestors, self._work,
        )  # fmt: skip
        if child < 0:
            return False
        self.parents[child, parent] ^= True
        self.parents[parent, child] |= reverse
        if frozen_for:
            until = self._step + frozen_for
            self._frozen_until[child, parent] = self._frozen_until[parent, child] = until
        self._renew([child, parent] if reverse else [child])
        return True

    def go_to(self, parents: Flags) -> None:
        changed = np.flatnonzero((parents != self.parents).any(axis=1))
        self.parents[:] = parents
        self._frozen_until[:] = 0
        self._renew(changed.tolist())

    def climb(self, deadline: Deadline) -> None:
        while not deadline.passed(self._step) and self._move(self._scorer.slack):
            pass

    def wander(self, tabu: int, deadline: Deadline) -> None:
        """Go on past the top, never undoing the last `tabu` moves, and end at the best place."""
        best, top, idle = self.parents.copy(), self.score, 0
        while idle < 2 * tabu and not deadline.passed(self._step) and self._move(-np.inf, tabu):
            idle += 1
            if self.score > top + self._scorer.slack:
                best, top, idle = self.parents.copy(), self.score, 0
        self.go_to(best)
        self.climb(deadline)

    def shake(self, random: np.random.Generator) -> None:
        """Delete or reverse about a fifth of the arcs, at random."""
        for _ in range(2 + int(self.parents.sum()) // 5):
            children, parents = np.nonzero(self.parents & (self._scores > -np.inf))
            lots = np.full(self._scores.shape, -np.inf)
            np.fill_diagonal(lots, 0.0)
            lots[children, parents] = random.random(len(children))
            turns = self._scores[parents, children] > -np.inf
            lots[parents, children] = np.where(turns, random.random(len(turns)) - 0.3, -np.inf)
            self._move(-np.inf, 0, lots)


@helper
def _is_in(bits: Array, variable: int) -> bool:
    return bool(bits[variable >> 6] >> _word(variable & 63) & _word(1))


@helper
def _find_ancestors(parents: Flags, ancestors: Array, work: Ints) -> None:
    """Depth first, so that a variable's parents are done before it."""
    stack, tried, size = work[0], work[1], len(parents)
    ancestors[:], tried[:] = 0, 0
    for start in range(size):
        stack[0], depth = start, 0
        while depth >= 0:
            child = stack[depth]
            parent, own = tried[child], parents[child]
            while parent < size and not own[parent]:
                parent += 1
            if parent == size:
                tried[child], depth = size, depth - 1
            elif tried[parent] < size:
                tried[child], depth = parent, depth + 1
                stack[depth] = parent
            else:
                for i in range(ancestors.shape[1]):
                    ancestors[child, i] |= ancestors[parent, i]
                ancestors[child, parent >> 6] |= _word(1) << _word(parent & 63)
                tried[child] = parent + 1


@kernel
def _best_move(
    parents: Flags,
    scores: Floats,
    tops: Floats,
    frozen_until: Array,
    step: int,
    least: float,
    slack: float,
    ancestors: Array,
    work: Ints,
) -> tuple[int, int, bool]:
    """Of equal moves the first wins. `tops` is each row's highest gain, or NaN if not known."""
    _find_ancestors(parents, ancestors, work)
    size, best, move, listed = len(parents), least - slack, (-1, -1, False), work[2]
    for child in range(size):
        row, own, count = scores[child], parents[child], 0
        if tops[child] != tops[child]:
            tops[child] = -np.inf
            for other in range(size):
                if other != child:
                    tops[child] = max(tops[child], row[other] - row[child])
        for other in range(size if tops[child] > best + slack else 0):
            gain = row[other] - row[child]
            better = gain > best + slack and other != child and frozen_until[child, other] < step
            if better and (own[other] or not _is_in(ancestors[other], child)):
                best, move = gain, (child, other, False)
        for other in range(size):
            if own[other]:
                listed[count] = other
                count += 1
        for parent in listed[:count]:
            gain = row[parent] - row[child] + scores[parent, child] - scores[parent, parent]
            if gain > best + slack and frozen_until[child, parent] < step:
                direct = True
                for other in listed[:count]:
                    direct &= not _is_in(ancestors[other], parent)
                if direct:
                    best, move = gain, (child, parent, True)
    return move
