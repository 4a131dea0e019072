"""Moving variables within an order, over the parent sets that have been scored so far.

A parent set is a node. It lists the parents that it would pay to add, and those that it has, each
with the score after that change, best first. A variable's best parents under an order are found
by walking from node to node. A walk that reaches a new node ends there, and the node waits to be
scored with many others.
"""

from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints
from sepset.core.compiler import helper, kernel, routine

NO_NODE = -1
COUNT, SCORED = range(2)
_word = np.uint64


class Nodes(NamedTuple):
    """The first nodes are each variable's required parents. The last row is work space."""

    sizes: Ints
    """The `COUNT` of nodes, and how many of them are `SCORED`."""
    slots: Array
    """A hash table of the nodes."""
    members: Array
    """The parents as bits, and then the child."""
    score: Floats
    toggle: Array
    """Each change's variable: as it is to add it, and as `~variable` to remove it."""
    after: Floats
    target: Array
    related: Flags
    """Whether either of two variables was ever worth having as a parent of the other."""
    slack: float
    """Smaller gains are rounding."""


@routine
def _intern(nodes: Nodes, score: float) -> int:
    """The node for the set in the work space, which is added if there is room."""
    wanted, mixed = nodes.members[-1], _word(0)
    for word in wanted:
        mixed = (mixed + word) * _word(0x9E3779B97F4A7C15)
        mixed ^= mixed >> _word(29)
    slot = np.int64(mixed & _word(nodes.slots.size - 1))
    while nodes.slots[slot] != NO_NODE:
        node, same = np.int64(nodes.slots[slot]), True
        for i in range(wanted.size):
            same &= nodes.members[node, i] == wanted[i]
        if same:
            return int(node)
        slot = (slot + 1) & (nodes.slots.size - 1)
    node = nodes.sizes[COUNT]
    if node == nodes.score.size:
        return NO_NODE
    for i in range(wanted.size):
        nodes.members[node, i] = wanted[i]
    nodes.slots[slot], nodes.score[node] = node, score
    nodes.sizes[COUNT] += 1
    return int(node)


@kernel
def intern(nodes: Nodes, members: Array, scores: Floats, found: Ints) -> None:
    for index in range(found.size):
        for i in range(members.shape[1]):
            nodes.members[-1, i] = members[index, i]
        found[index] = _intern(nodes, scores[index])


@kernel
def store(nodes: Nodes, children: Ints, members: Flags, scores: Floats) -> None:
    """The neighbourhoods of the next nodes that wait. The weakest additions may find no room."""
    for index in range(children.size):
        node, child, found = nodes.sizes[SCORED], children[index], scores[index]
        toggle, after, count = nodes.toggle[node], nodes.after[node], 0
        nodes.score[node] = found[child]
        after[:], nodes.target[node, :] = -np.inf, NO_NODE
        toggle[:] = child
        room = after.size
        for member in members[index]:
            room -= member
        for removing in (False, True):
            floor = -np.inf if removing else found[child] + nodes.slack
            for other in range(found.size):
                if members[index, other] == removing and found[other] > floor:
                    nodes.related[child, other] = nodes.related[other, child] = True
                    at, count = count, max(count, min(count + 1, room))
                    while at > 0 and after[at - 1] + nodes.slack < found[other]:
                        if at < count:
                            toggle[at], after[at] = toggle[at - 1], after[at - 1]
                        at -= 1
                    if at < count:
                        toggle[at], after[at] = ~other if removing else other, found[other]
            room = after.size
        nodes.sizes[SCORED] += 1


@helper
def _has(nodes: Nodes, node: int, variable: int) -> bool:
    return bool(nodes.members[node, variable >> 6] >> _word(variable & 63) & _word(1))


@helper
def _follow(nodes: Nodes, node: int, change: int) -> int:
    if nodes.target[node, change] == NO_NODE:
        variable = max(nodes.toggle[node, change], ~nodes.toggle[node, change])
        for i in range(nodes.members.shape[1]):
            nodes.members[-1, i] = nodes.members[node, i]
        nodes.members[-1, variable >> 6] ^= _word(1) << _word(variable & 63)
        nodes.target[node, change] = _intern(nodes, nodes.after[node, change])
    return int(nodes.target[node, change])


@routine
def _climb(nodes: Nodes, node: int, rank: Ints, own: int) -> int:
    """Take the best change that the order allows, until none pays."""
    change, scored = 0, nodes.sizes[SCORED]
    while node < scored and change < nodes.after.shape[1]:
        if nodes.after[node, change] <= nodes.score[node] + nodes.slack:
            break
        variable = nodes.toggle[node, change]
        if variable < 0 or rank[variable] < own:
            better = _follow(nodes, node, change)
            if better == NO_NODE:
                break
            node, change = better, -1
        change += 1
    return node


@routine
def _refit(nodes: Nodes, variable: int, node: int, rank: Ints, lost: int) -> int:
    """Its best parents, climbing from none and from those of `node` but the `lost` one."""
    if lost >= 0:
        if not _has(nodes, node, lost):
            return node
        full, node = node, NO_NODE
        for change in range(nodes.after.shape[1] if full < nodes.sizes[SCORED] else 0):
            if nodes.toggle[full, change] == ~lost:
                node = _follow(nodes, full, change)
    fresh = _climb(nodes, variable, rank, rank[variable])
    if node == NO_NODE:
        return fresh
    node = _climb(nodes, node, rank, rank[variable])
    return fresh if nodes.score[fresh] > nodes.score[node] + nodes.slack else node


@kernel
def sweep(nodes: Nodes, order: Ints, held: Ints, turns: Ints, moving: bool, work: Ints) -> int:
    """Give each of `turns` its best parents and, if `moving`, its best place. Count the gains.

    `held` is each variable's node. No variable passes one that it must follow or precede.
    """
    rank, own_at, other_at, gains = work[0], work[1], work[2], 0
    for place in range(order.size):
        rank[order[place]] = 2 * place + 1
    for variable in turns:
        home = best = rank[variable] // 2
        before = held[variable]
        held[variable] = _refit(nodes, variable, before, rank, -1)
        most = 0.0
        for way in (-1, 1):
            node, total = held[variable], 0.0
            stop = (-1 if way < 0 else order.size) if moving else home
            for place in range(home + way, stop, way):
                other = order[place]
                other_at[place] = held[other]
                if nodes.related[variable, other]:
                    if _has(nodes, variable, other) or _has(nodes, other, variable):
                        break
                    rank[variable] = 2 * place + 1 + way
                    total -= nodes.score[node] + nodes.score[held[other]]
                    node = _refit(nodes, variable, node, rank, other if way < 0 else -1)
                    other_at[place] = _refit(
                        nodes, other, held[other], rank, variable if way > 0 else -1
                    )
                    total += nodes.score[node] + nodes.score[other_at[place]]
                own_at[place] = node
                if total > most + nodes.slack:
                    most, best = total, place
        way = 1 if best > home else -1
        for place in range(home, best, way):
            other = order[place] = order[place + way]
            rank[other], held[other] = 2 * place + 1, other_at[place + way]
        order[best], rank[variable] = variable, 2 * best + 1
        held[variable] = own_at[best] if best != home else held[variable]
        gains += best != home or held[variable] != before
    return gains
