"""Search over orders of the variables, in which each takes its best parents among those before."""

from __future__ import annotations

from itertools import chain, count, repeat
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints
from sepset.core.graphs import merge_groups
from sepset.core.machine import spans
from sepset.learning.structure import order_moves as moves
from sepset.learning.structure import shakes
from sepset.learning.structure.dags import ancestors, arcs_of, has_cycle, parents_first
from sepset.learning.structure.effort import Deadline
from sepset.learning.structure.order_moves import COUNT, NO_NODE, SCORED, Nodes
from sepset.learning.structure.scorer import Scorer

_MOST_CHANGES, _MOST_NODES = 40, 200_000
_PATIENCE, _LONGER, _NOTICEABLE = 16, 30, 1e-3
"""The restarts that may gain nothing, and how many times more if there is time to use."""
_BUDGET, _CHEAP = (2, 4), 5.5e7
"""By default, restarts end once the parent sets scored are so many times the first search's, and
so many rows have been read. A larger network has more places to go wrong."""


class Network(NamedTuple):
    parents: Flags
    scores: Floats
    """By family."""


class Orderer:
    """The parent sets that have been scored, and the moves over them."""

    def __init__(self, scorer: Scorer, deadline: Deadline, random: np.random.Generator) -> None:
        self._scorer, self._deadline, self._random = scorer, deadline, random
        self._size = size = scorer.size
        self._work, self._sweeps = np.empty((3, size), np.int64), 0
        self._nodes = self._empty(64 * size + 4096, np.zeros((size, size), bool))
        self.nodes_of(scorer.limits.required)
        self._tier = ancestors(scorer.limits.allowed).sum(axis=1)
        """Some best order follows these, since no arc can lead to a lower one."""

    def _empty(self, room: int, related: Flags) -> Nodes:
        changes = (room, min(self._size, _MOST_CHANGES))
        return Nodes(
            np.zeros(2, np.int64),
            np.full(2 << room.bit_length(), NO_NODE, np.int32),
            np.empty((room + 1, -(-self._size // 64) + 1), np.uint64),
            np.empty(room),
            np.empty(changes, np.int32),
            np.empty(changes),
            np.empty(changes, np.int32),
            related,
            self._scorer.slack,
        )

    def _grow(self) -> None:
        old, (known, scored) = self._nodes, self._nodes.sizes.tolist()
        if 2 * known > len(old.score):
            new = self._nodes = self._empty(3 * len(old.score), old.related)
            moves.intern(new, old.members[:known], old.score, np.empty(known, np.int64))
            new.sizes[SCORED] = scored
            for name in ("toggle", "after", "target"):
                getattr(new, name)[:scored] = getattr(old, name)[:scored]

    def nodes_of(self, parents: Flags) -> Ints:
        self._grow()
        packed = np.zeros((self._size, self._nodes.members.shape[1]), np.uint64)
        bits = np.packbits(parents, axis=1, bitorder="little")
        packed.view(np.uint8)[:, : bits.shape[1]], packed[:, -1] = bits, range(self._size)
        found = np.empty(self._size, np.int64)
        moves.intern(self._nodes, packed, np.zeros(self._size), found)
        self._nodes.related[:] |= parents | parents.T
        self._score_waiting()
        return found

    def parents_of(self, nodes: Ints | slice) -> Flags:
        bits: Array = self._nodes.members[nodes].view(np.uint8)
        return np.unpackbits(bits, axis=1, count=self._size, bitorder="little").view(bool)

    def _score_waiting(self, *, may_stop: bool = False) -> int:
        nodes, (known, scored) = self._nodes, self._nodes.sizes.tolist()
        for start, stop in spans(known - scored, (1 << 19) // self._size):
            if may_stop and self._deadline.left < 0:
                break
            part = slice(scored + start, scored + stop)
            children, members = nodes.members[part, -1].astype(np.int64), self.parents_of(part)
            moves.store(nodes, children, members, self._scorer.neighbourhoods(children, members))
        return int(known - scored)

    def settled(self, parents: Flags, order: Ints) -> Network:
        """From this order and the arcs that follow it, until no variable has a better place."""
        order = order[np.argsort(self._tier[order], kind="stable")]
        required = self._scorer.limits.required
        order = parents_first(required, order) if required.any() else order
        rank = np.argsort(order)
        held = self.nodes_of(parents & (rank[:, None] > rank))
        # The first sweep only finds parents. Without them, every variable would move straight back.
        for moving in chain([False], repeat(True)):
            self._grow()
            self._sweeps += 1
            turns = self._random.permutation(self._size)
            gains = moves.sweep(self._nodes, order, held, turns, moving, self._work)
            if (not gains + self._score_waiting(may_stop=True) and moving) or self._deadline.passed(
                self._sweeps
            ):
                break
        return self.network(held)

    def network(self, held: Ints) -> Network:
        return Network(self.parents_of(held), self._nodes.score[held])

    @property
    def is_full(self) -> bool:
        return bool(self._nodes.sizes[COUNT] > max(_MOST_NODES, 200 * self._size))


def search(
    scorer: Scorer,
    start: Flags,
    restarts: int | None,
    deadline: Deadline,
    random: np.random.Generator,
) -> Flags:
    """Settle from `start`. Then shake the best order, settle again, and keep what got better."""
    if deadline.cut_short:
        return start
    orderer = Orderer(scorer, deadline, random)
    best = orderer.settled(start, parents_first(start, random.permutation(scorer.size)))
    budget = max(np.clip(scorer.size / 50, *_BUDGET) * scorer.scored, _CHEAP / (scorer.rows + 5000))
    patience, idle, tried, finished = _PATIENCE, 0, 0, not deadline.cut_short
    if deadline.to_be_used:
        budget, patience = np.inf, _LONGER * patience
    for turn in count() if restarts is None else range(restarts):
        if deadline.left < 0 or (restarts is None and (idle >= patience or scorer.scored > budget)):
            break
        if orderer.is_full:
            orderer = Orderer(scorer, deadline, random)
        top, turned = best.scores.sum(), shakes.turned(best.parents, scorer.limits, random)
        best = _merged(best, orderer.network(orderer.nodes_of(turned)), scorer.slack)
        order = shakes.shaken(turned, turn, idle, random)
        best = _merged(best, orderer.settled(turned, order), scorer.slack)
        if idle % 6 == 5:
            best, tried = _with_interactions(orderer, best, scorer, tried), tried + shakes.TRIED
        idle = 0 if best.scores.sum() > top + _NOTICEABLE else idle + 1
    if not tried and deadline.left > 0:
        best = _with_interactions(orderer, best, scorer, 0)
    deadline.cut_short = not finished
    return best.parents


def _with_interactions(orderer: Orderer, best: Network, scorer: Scorer, tried: int) -> Network:
    richer = shakes.with_interactions(best.parents, scorer, tried % scorer.size)
    if not (gainers := (richer != best.parents).any(axis=1)).any():
        return best
    order = parents_first(best.parents, np.argsort(gainers, kind="stable"))
    return _merged(best, orderer.settled(richer, order), scorer.slack)


def _merged(best: Network, other: Network, slack: float) -> Network:
    """Take from the other network each connected set of changes that does no harm.

    So a large network gains from a restart that mends one part, even if it spoils another.
    """
    groups: dict[int, list[int]] = {}
    for child, parent in arcs_of(best.parents != other.parents):
        merge_groups(groups, child, parent)
    gains, parts = other.scores - best.scores, {id(g): g for g in groups.values()}.values()
    good = [part for part in parts if gains[part].sum() > -slack]
    if len(good) == len(parts):
        return other
    if together := _with(best, other, list(chain(*good))):
        return together
    for part in good:
        best = _with(best, other, part) or best
    return other if other.scores.sum() > best.scores.sum() + slack else best


def _with(best: Network, other: Network, part: list[int]) -> Network | None:
    mixed = Network(best.parents.copy(), best.scores.copy())
    mixed.parents[part], mixed.scores[part] = other.parents[part], other.scores[part]
    return None if part and has_cycle(mixed.parents) else mixed
