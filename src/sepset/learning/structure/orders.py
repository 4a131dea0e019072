"""Search over orders of the variables, in which each takes its best parents among those before."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints
from sepset.core.graphs import merge_groups
from sepset.core.machine import spans
from sepset.learning.structure import order_moves as moves
from sepset.learning.structure.dags import ancestors, has_cycle, listed, parents_first
from sepset.learning.structure.effort import Deadline
from sepset.learning.structure.limits import Limits
from sepset.learning.structure.order_moves import NO_NODE, SCORED, Nodes
from sepset.learning.structure.scorer import Scorer

_MOST_CHANGES = 40


class Orderer:
    """`order` and each variable's `held` node are where the search stands."""

    def __init__(self, scorer: Scorer, deadline: Deadline, random: np.random.Generator) -> None:
        self._scorer, self._deadline, self._random = scorer, deadline, random
        self._size = size = scorer.size
        self._work, self._sweeps = np.empty((3, size), np.int64), 0
        self._nodes = self._empty(64 * size + 4096, np.zeros((size, size), bool))
        self.held = self.nodes_of(scorer.limits.required)
        self.order = np.arange(size)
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
        old, (count, scored) = self._nodes, self._nodes.sizes.tolist()
        if 2 * count > len(old.score):
            new = self._nodes = self._empty(3 * len(old.score), old.related)
            moves.intern(new, old.members[:count], old.score, np.empty(count, np.int64))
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

    def _score_waiting(self) -> int:
        nodes, (count, scored) = self._nodes, self._nodes.sizes.tolist()
        for start, stop in spans(count - scored, (1 << 20) // self._size):
            part = slice(scored + start, scored + stop)
            children, members = nodes.members[part, -1].astype(np.int64), self.parents_of(part)
            moves.store(nodes, children, members, self._scorer.neighbourhoods(children, members))
        return int(count - scored)

    def _sweep(self, turns: Ints, goals: Ints) -> int:
        self._grow()
        self._sweeps += 1
        gains = moves.sweep(self._nodes, self.order, self.held, turns, goals, self._work)
        return gains + self._score_waiting()

    def settle(self) -> None:
        """Until no variable has a better place."""
        free = np.full(self._size, -1)
        while not self._deadline.passed(self._sweeps):
            if not self._sweep(self._random.permutation(self._size), free):
                break

    def jump(self, parents: Flags, order: Ints) -> None:
        """To another order, with those of these arcs that follow it."""
        order = order[np.argsort(self._tier[order], kind="stable")]
        required = self._scorer.limits.required
        self.order = parents_first(required, order) if required.any() else order
        rank = np.argsort(self.order)
        self.held = self.nodes_of(parents & (rank[:, None] > rank))
        self._sweep(np.arange(self._size), rank)

    def network(self, held: Ints | None = None) -> Network:
        held = self.held if held is None else held
        return Network(self.parents_of(held), self._nodes.score[held])


class Network(NamedTuple):
    parents: Flags
    scores: Floats
    """By family."""


def search(
    scorer: Scorer,
    start: Flags,
    restarts: int | None,
    deadline: Deadline,
    random: np.random.Generator,
) -> Flags:
    size = scorer.size
    orderer = Orderer(scorer, deadline, random)
    orderer.jump(start, parents_first(start, random.permutation(size)))
    orderer.settle()
    best = orderer.network()
    for turn in range(10 if restarts is None else restarts):
        if deadline.left < 0:
            break
        turned = _turned(best.parents, scorer.limits, random)
        best = _merged(best, orderer.network(orderer.nodes_of(turned)), scorer.slack)
        order = parents_first(best.parents, random.permutation(size))
        orderer.jump(best.parents, _shaken(order, best.parents, turn, random))
        orderer.settle()
        best = _merged(best, orderer.network(), scorer.slack)
    return best.parents


def _turned(parents: Flags, limits: Limits, random: np.random.Generator) -> Flags:
    """An equivalent network. An arc can be reversed if its ends have the same other parents."""
    own = {child: set(each) for child, each in listed(parents, range(len(parents))).items()}
    arcs = np.argwhere(parents & ~limits.required & limits.allowed.T).tolist()
    parents = parents.copy()
    for index in random.integers(len(arcs), size=3 * len(arcs)).tolist() if arcs else ():
        child, parent = arc = arcs[index]
        if len(own[child]) == len(own[parent]) + 1 and own[parent] < own[child]:
            own[child].remove(parent)
            own[parent].add(child)
            parents[child, parent], parents[parent, child] = False, True
            arc.reverse()
    return parents


def _shaken(order: Ints, parents: Flags, turn: int, random: np.random.Generator) -> Ints:
    size = len(order)
    keys, moved = np.argsort(order).astype(float), random.choice(size, 1 + size // 5, replace=False)
    keys[moved] = random.choice([-1, size], len(moved)) + random.random(len(moved))
    return np.argsort(keys) if turn % 2 else order


def _merged(best: Network, other: Network, slack: float) -> Network:
    """Take from the other network each connected set of changes that does no harm."""
    groups: dict[Any, list[Any]] = {}
    for child, parent in np.argwhere(best.parents != other.parents).tolist():
        merge_groups(groups, child, parent)
    gains = other.scores - best.scores
    parts = [(gains[part].sum(), part) for part in {id(g): g for g in groups.values()}.values()]
    good = [part for gain, part in parts if gain > -slack]
    if len(good) == len(parts):
        return other
    for attempt in ([[v for part in good for v in part]], good):
        for part in filter(None, attempt):
            mixed = Network(best.parents.copy(), best.scores.copy())
            mixed.parents[part], mixed.scores[part] = other.parents[part], other.scores[part]
            if not has_cycle(mixed.parents):
                best = mixed
                if attempt is not good:
                    return best
    return other if other.scores.sum() > best.scores.sum() + slack else best
