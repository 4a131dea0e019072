"""Bucket elimination on scopes alone, with no bucket above a limit.

A bucket that is too large is split into mini-buckets, or else some of its variables are held.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints, starts_of
from sepset.core.compiler import helper, kernel
from sepset.core.factor_graph import NO_CHILD, FactorGraph, Factors

NOWHERE = -1


class Buckets(NamedTuple):
    clusters: FactorGraph
    """A factor for each, in the order of elimination. Its last variable is the one summed out."""
    parent: Ints
    """The cluster that takes each one's message, or `NOWHERE`."""
    home: Ints
    """The cluster of each factor."""

    @property
    def own(self) -> Ints:
        arrays = self.clusters.arrays
        return arrays.variable[arrays.start[1:] - 1]

    @property
    def separators(self) -> Factors:
        """The scopes of the messages."""
        arrays = self.clusters.arrays
        inner = np.delete(arrays.variable, arrays.start[1:] - 1)
        return laid_out(arrays.cards, arrays.start - np.arange(len(arrays.start)), inner).arrays


class _Lists(NamedTuple):
    """Items are the factors and then the clusters. Each waits in a bucket's linked list."""

    rank: Ints
    head: Ints
    mark: Ints
    following: Ints
    destination: Ints
    start: Ints
    variable: Ints


def laid_out(cards: Ints, start: Ints, variable: Ints) -> FactorGraph:
    """Tables over these scopes, end to end."""
    offset = np.zeros(len(start) - 1, np.int64)
    graph = FactorGraph(cards, start, variable, offset, offset + NO_CHILD)
    offset[:] = starts_of(graph.arrays.size)[:-1]
    return graph


def mini_buckets(graph: FactorGraph, order: Ints, most_entries: float, barren: int = 0) -> Buckets:
    """The first `barren` variables sum to one, so they are not split and send no message."""
    lists, count = _run(graph, order, most_entries, np.empty(0), np.zeros(len(order), bool), barren)
    start, factors = lists.start[: count + 1].copy(), graph.factor_count
    clusters = laid_out(graph.arrays.cards, start, lists.variable[: start[-1]].copy())
    return Buckets(
        clusters, lists.destination[factors:][:count].copy(), lists.destination[:factors].copy()
    )


def cutset(graph: FactorGraph, order: Ints, most_entries: float, priority: Floats) -> Flags:
    """Variables, of low priority, without which no bucket has more entries than that."""
    held = np.zeros(len(order), bool)
    _run(graph, order, most_entries, priority, held, 0)
    return held


def _run(
    graph: FactorGraph, order: Ints, most: float, priority: Floats, held: Flags, barren: int
) -> tuple[_Lists, int]:
    count, own = graph.variable_count, graph.arrays
    rank = np.empty(count, np.int64)
    rank[order] = np.arange(count)
    # Most of this room is never touched, and so costs nothing.
    clusters = count + (0 if priority.size else len(own.variable))
    width = int(np.log2(max(min(most, 2.0**62), own.size.max(initial=2)))) + 1
    items = np.empty((2, graph.factor_count + clusters), np.int64)
    scopes = (
        np.zeros(clusters + 1, np.int64),
        np.empty(clusters * width + count + len(own.variable), np.int64),
    )
    lists = _Lists(
        rank, np.full(count, NOWHERE), np.full(count, NOWHERE), items[0], items[1], *scopes
    )
    return lists, _form(own, order, float(most), priority, held, barren, lists)


@helper
def _scope(graph: Factors, lists: _Lists, item: int) -> tuple[Ints, int, int]:
    cluster = item - graph.offset.size
    if cluster < 0:
        return graph.variable, graph.start[item], graph.start[item + 1]
    return lists.variable, lists.start[cluster], lists.start[cluster + 1] - 1


@helper
def _post(graph: Factors, lists: _Lists, held: Flags, item: int) -> None:
    """Put an item in the bucket of its earliest variable."""
    variables, start, stop = _scope(graph, lists, item)
    earliest = lists.destination[item] = NOWHERE
    for variable in variables[start:stop]:
        if not held[variable] and (earliest < 0 or lists.rank[variable] < lists.rank[earliest]):
            earliest = variable
    if earliest >= 0:
        lists.following[item], lists.head[earliest] = lists.head[earliest], item


@kernel
def _form(
    graph: Factors,
    order: Ints,
    most: float,
    priority: Floats,
    held: Flags,
    barren: int,
    lists: _Lists,
) -> int:
    for factor in range(graph.offset.size):
        _post(graph, lists, held, factor)
    cluster, scope, mark = 0, lists.variable, lists.mark
    for own in order:
        more = True
        while more:
            first = used = lists.start[cluster]
            size, mark[own] = float(graph.cards[own]), cluster
            item, taken, lists.head[own] = lists.head[own], NOWHERE, NOWHERE
            while item >= 0:
                variables, start, stop = _scope(graph, lists, item)
                after, grown = lists.following[item], size
                for variable in variables[start:stop]:
                    grown *= 1 if mark[variable] == cluster else graph.cards[variable]
                if priority.size or taken < 0 or cluster < barren or grown <= max(most, size):
                    for variable in variables[start:stop]:
                        if mark[variable] != cluster and not held[variable]:
                            scope[used], mark[variable], used = variable, cluster, used + 1
                    size, lists.destination[item] = grown, cluster
                    lists.following[item], taken = taken, item
                else:
                    lists.following[item], lists.head[own] = lists.head[own], item
                item = after
            scope[used], used = own, used + 1
            while priority.size and used > first + 1 and not held[own]:
                size, least = 1.0, first
                for i in range(first, used):
                    size *= graph.cards[scope[i]]
                    least = i if priority[scope[i]] < priority[scope[least]] else least
                if size <= most:
                    break
                held[scope[least]], used = True, used - 1
                scope[least], scope[used - 1] = scope[used - 1], own
            if held[own]:
                while taken >= 0:
                    item, taken = taken, lists.following[taken]
                    _post(graph, lists, held, item)
                used, scope[first] = first + 1, own
            lists.start[cluster + 1] = used
            lists.destination[graph.offset.size + cluster] = NOWHERE
            if cluster >= barren:
                _post(graph, lists, held, graph.offset.size + cluster)
            cluster, more = cluster + 1, lists.head[own] >= 0
    return cluster


@helper
def spell_out(
    whole: Factors, cluster: int, part: Factors, factor: int, stride: Ints, index: Ints
) -> None:
    """Each entry of a cluster's place in a factor's table. `stride` is zeros, by variable."""
    for i in range(part.start[factor], part.start[factor + 1]):
        stride[part.variable[i]] = part.stride[i]
    index[0], length = 0, 1
    for i in range(whole.start[cluster + 1] - 1, whole.start[cluster] - 1, -1):
        variable = whole.variable[i]
        step = stride[variable]
        for state in range(1, whole.cards[variable]):
            for j in range(length):
                index[np.uint64(state * length + j)] = index[np.uint64(j)] + state * step
        length *= whole.cards[variable]
    for i in range(part.start[factor], part.start[factor + 1]):
        stride[part.variable[i]] = 0
