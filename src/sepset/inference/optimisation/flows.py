"""Minimum cuts, by Boykov and Kolmogorov's two search trees."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints
from sepset.core.compiler import helper, kernel
from sepset.core.factor_graph import FactorGraph

_ROOT, _ORPHAN = -1, -2
_TREE, _PARENT, _STAMP, _DEPTH, _NEXT_ACTIVE, _NEXT_ORPHAN = range(6)
"""A node's tree is 1 for the source's, -1 for the sink's, or 0. Its parent is an arc from it."""


class Network(NamedTuple):
    """Arcs both ways for each factor of a pairwise graph, sorted by where they start."""

    first: Ints
    head: Ints
    opposite: Ints
    member: Ints

    @classmethod
    def of(cls, graph: FactorGraph) -> Network:
        first, member, _ = graph.incidence
        arc = np.empty_like(member)
        arc[member] = np.arange(len(member))
        return cls(first, graph.arrays.variable[member ^ 1], arc[member ^ 1], member)

    def cut(self, gains: Floats, costs: Floats) -> Flags:
        """The nodes to choose for the most gain, less each factor member's cost if chosen alone."""
        nodes = np.zeros((len(gains), 6), np.int32)
        nodes[:, _NEXT_ACTIVE] = -1
        _flow(self, gains.copy(), costs[self.member], nodes, np.full(4, -1))
        return np.asarray(nodes[:, _TREE] > 0)


_FIRST_ACTIVE, _LAST_ACTIVE, _FIRST_ORPHAN, _LAST_ORPHAN = range(4)


@helper
def _queue(nodes: Array, ends: Ints, column: int, first: int, node: int) -> None:
    """The last in a queue points to itself."""
    if ends[first] < 0:
        ends[first] = node
    else:
        nodes[ends[first + 1], column] = node
    nodes[node, column] = ends[first + 1] = node


@helper
def _pop(nodes: Array, ends: Ints, column: int, first: int) -> int:
    node: int = ends[first]
    ends[first] = nodes[node, column] if nodes[node, column] != node else -1
    nodes[node, column] = -1
    return node


@helper
def _activate(nodes: Array, ends: Ints, node: int) -> None:
    if nodes[node, _NEXT_ACTIVE] < 0:
        _queue(nodes, ends, _NEXT_ACTIVE, _FIRST_ACTIVE, node)


@helper
def _orphan(nodes: Array, ends: Ints, node: int) -> None:
    nodes[node, _PARENT] = _ORPHAN
    _queue(nodes, ends, _NEXT_ORPHAN, _FIRST_ORPHAN, node)


@kernel
def _flow(net: Network, supply: Floats, room: Floats, nodes: Array, ends: Ints) -> None:
    for node in range(supply.size):
        if supply[node]:
            nodes[node, _TREE], nodes[node, _PARENT], nodes[node, _DEPTH] = (
                1 if supply[node] > 0 else -1,
                _ROOT,
                1,
            )
            _activate(nodes, ends, node)
    clock = 0
    while ends[_FIRST_ACTIVE] >= 0:
        node, bridge = ends[_FIRST_ACTIVE], -1
        tree = nodes[node, _TREE]
        for arc in range(net.first[node], net.first[node + 1] if tree else 0):
            other, forwards = net.head[arc], arc if tree > 0 else net.opposite[arc]
            if room[forwards] > 0 and nodes[other, _TREE] == -tree:
                bridge = forwards
                break
            closer = (
                nodes[other, _STAMP] <= nodes[node, _STAMP]
                and nodes[other, _DEPTH] > nodes[node, _DEPTH]
            )
            if room[forwards] > 0 and (closer or not nodes[other, _TREE]):
                if not nodes[other, _TREE]:
                    _activate(nodes, ends, other)
                nodes[other, _TREE], nodes[other, _PARENT] = tree, net.opposite[arc]
                nodes[other, _STAMP], nodes[other, _DEPTH] = (
                    nodes[node, _STAMP],
                    nodes[node, _DEPTH] + 1,
                )
        if bridge < 0:
            _pop(nodes, ends, _NEXT_ACTIVE, _FIRST_ACTIVE)
            continue
        clock += 1
        _augment(net, supply, room, nodes, ends, bridge)
        while ends[_FIRST_ORPHAN] >= 0:
            _adopt(net, room, nodes, ends, _pop(nodes, ends, _NEXT_ORPHAN, _FIRST_ORPHAN), clock)


@helper
def _augment(
    net: Network, supply: Floats, room: Floats, nodes: Array, ends: Ints, bridge: int
) -> None:
    """Find the least room on the path through the bridge, and then send that much."""
    amount = room[bridge]
    for sending in (False, True):
        for tree in (1, -1):
            node = net.head[net.opposite[bridge] if tree > 0 else bridge]
            while nodes[node, _PARENT] != _ROOT:
                up = nodes[node, _PARENT]
                arc = net.opposite[up] if tree > 0 else np.int64(up)
                if sending:
                    room[arc] -= amount
                    room[net.opposite[arc]] += amount
                    if room[arc] <= 0:
                        _orphan(nodes, ends, node)
                else:
                    amount = min(amount, room[arc])
                node = net.head[up]
            if sending:
                supply[node] -= tree * amount
                if tree * supply[node] <= 0:
                    _orphan(nodes, ends, node)
            else:
                amount = min(amount, tree * supply[node])
    room[bridge] -= amount
    room[net.opposite[bridge]] += amount


@helper
def _adopt(net: Network, room: Floats, nodes: Array, ends: Ints, node: int, clock: int) -> None:
    """Give an orphan the neighbour nearest to the root as its parent, or else set it free."""
    tree, least, best = nodes[node, _TREE], 1 << 30, 0
    for arc in range(net.first[node], net.first[node + 1]):
        other = net.head[arc]
        if nodes[other, _TREE] != tree or room[net.opposite[arc] if tree > 0 else arc] <= 0:
            continue
        above, depth = other, 0
        while nodes[above, _STAMP] != clock and nodes[above, _PARENT] >= 0:
            above, depth = net.head[nodes[above, _PARENT]], depth + 1
        if nodes[above, _PARENT] == _ORPHAN:
            continue
        if nodes[above, _STAMP] != clock:
            nodes[above, _STAMP], nodes[above, _DEPTH] = clock, 1
        depth += nodes[above, _DEPTH]
        if depth < least:
            least, best = depth, arc
        while other != above:
            nodes[other, _STAMP], nodes[other, _DEPTH] = clock, depth
            other, depth = net.head[nodes[other, _PARENT]], depth - 1
    if least < 1 << 30:
        nodes[node, _PARENT], nodes[node, _STAMP], nodes[node, _DEPTH] = best, clock, least + 1
        return
    nodes[node, _TREE] = 0
    for arc in range(net.first[node], net.first[node + 1]):
        other = net.head[arc]
        if nodes[other, _TREE] == tree:
            if room[net.opposite[arc] if tree > 0 else arc] > 0:
                _activate(nodes, ends, other)
            if nodes[other, _PARENT] >= 0 and net.head[nodes[other, _PARENT]] == node:
                _orphan(nodes, ends, other)
