"""Elimination orders: the best of several kinds, with effort scaled to the cost at stake."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints, starts_of
from sepset.core.compiler import helper, kernel
from sepset.core.factor_graph import FactorGraph, Factors

WEIGHTED_MIN_FILL, MIN_FILL, MIN_WEIGHT, MIN_NEIGHBOURS, SWEEP, AS_GIVEN = range(6)
"""What to eliminate next. The last two follow ranks, though SWEEP first takes what is free."""

RULES = {
    "weighted-min-fill": WEIGHTED_MIN_FILL,
    "min-fill": MIN_FILL,
    "min-weight": MIN_WEIGHT,
    "min-neighbours": MIN_NEIGHBOURS,
    "sweep": SWEEP,
}

HOPELESS = 1e15
"""Past this many entries no order can be run, and a rough one will do for the rest."""

# In nanoseconds, of which running a table entry takes about one.
_A_TRY, _A_VARIABLE, _AN_EDGE = 50e3, 400, 280
_SHARE_OF_EFFORT, MOST_EFFORT = 0.15, 8e8
WORTH_A_SWEEP, _WITHIN_REACH = 3e7, 2e11
_SAMPLE = 10_000
_CLEARLY_FEWER = 0.85
"""Entries leave out the products within a clique, of which the earlier rules make fewer."""


class Skeleton(NamedTuple):
    """What is to be ordered: the `free` variables, under the flagged factors."""

    graph: FactorGraph
    cards: Ints
    factors: Flags
    free: Flags
    last: Flags
    """The variables that must follow all others. Empty if none must."""

    @classmethod
    def of(cls, graph: FactorGraph, free: Flags, last: Flags | None = None) -> Skeleton:
        everything = np.ones(graph.factor_count, bool)
        return cls(graph, graph.arrays.cards, everything, free, free[:0] if last is None else last)

    def within(self, kept: Flags) -> Skeleton:
        """Over the flagged free variables alone, numbered afresh."""
        arrays, kept = self.graph.arrays, kept & self.free
        members = kept[arrays.variable] & self.factors.repeat(np.diff(arrays.start))
        start = starts_of(members)[arrays.start]
        start = start[np.diff(start, prepend=-1) > 0]
        variable, blank = (kept.cumsum() - 1)[arrays.variable[members]], np.zeros_like(start[1:])
        graph = FactorGraph(self.cards[kept], start, variable, blank, blank - 1)
        return Skeleton.of(graph, kept[kept], self.last[kept] if self.last.size else None)


class Order(NamedTuple):
    """Variables in the order of their elimination."""

    variables: Ints
    entries: float
    """In all the cliques that it makes. Time is in proportion."""
    width: int
    effort: float
    """About how many nanoseconds it took to find."""


def best_order(
    skeleton: Skeleton,
    most_effort: float = MOST_EFFORT,
    incumbent: Order | None = None,
    uses: int = 1,
) -> Order:
    """Try orders until the search has cost a small share of what running the best one would."""
    if skeleton.graph.hint is not None:
        hinted = following(skeleton, skeleton.graph.hint)
        incumbent = incumbent if incumbent and incumbent.entries <= hinted.entries else hinted
    if np.count_nonzero(skeleton.free) > 4 * _SAMPLE:
        # A part is no harder than the whole, and shows far sooner that there is no hope.
        near = breadth_first(skeleton, _SAMPLE) <= _SAMPLE
        sample = best_order(skeleton.within(near), most_effort / 2)
        if sample.entries > HOPELESS:
            return sample._replace(variables=np.flatnonzero(skeleton.free))
    best, spent, first_limit = incumbent, 0.0, most_effort
    for rival in _portfolio(skeleton, incumbent) if _worth(best, 0, most_effort, uses) else ():
        spent += rival.effort
        if not best or rival.entries < _CLEARLY_FEWER * best.entries:
            if best and rival.entries < _WITHIN_REACH:  # The search is still paying.
                most_effort = max(most_effort, min(3 * spent, 5 * first_limit))
            best = rival
        if not _worth(best, spent, most_effort, uses):
            break
    assert best
    return best


def _worth(best: Order | None, spent: float, most_effort: float, uses: int) -> bool:
    """Whether to try once more."""
    return not best or spent + best.effort <= min(
        _SHARE_OF_EFFORT * uses * best.entries, most_effort
    )


def _portfolio(skeleton: Skeleton, incumbent: Order | None) -> Iterator[Order]:
    yield (leader := greedy(skeleton, WEIGHTED_MIN_FILL))
    if min(leader.entries, (incumbent or leader).entries) > WORTH_A_SWEEP:
        yield greedy(skeleton, SWEEP)
        yield greedy(skeleton, SWEEP, np.arange(1.0, len(skeleton.free) + 1))  # As declared.
    yield from (greedy(skeleton, rule) for rule in (MIN_WEIGHT, MIN_FILL, MIN_NEIGHBOURS))
    # Climbing over the biases finds far better orders than fresh noise each time does.
    random, bias = np.random.default_rng(0), np.ones(len(skeleton.free))
    for share in cycle((0.3, 0.1)) if leader.entries < HOPELESS else ():
        noise = np.exp(random.uniform(-1, 1, len(bias)))
        shaken = np.where(random.random(len(bias)) < share, noise, bias)
        yield (rival := greedy(skeleton, WEIGHTED_MIN_FILL, shaken))
        if rival.entries <= leader.entries:
            leader, bias = rival, shaken


def ordered(skeleton: Skeleton, choice: int | Ints | None) -> Order:
    """By a user's rule or order, or else the best that can be found."""
    if choice is None:
        return best_order(skeleton)
    return greedy(skeleton, choice) if isinstance(choice, int) else following(skeleton, choice)


def following(skeleton: Skeleton, variables: Ints) -> Order:
    """The order in which these variables come, with any others first."""
    rank = np.zeros(len(skeleton.free))
    rank[variables] = np.arange(1, len(variables) + 1)
    return greedy(skeleton, AS_GIVEN, rank)


def breadth_first(skeleton: Skeleton, most: float = math.inf) -> Floats:
    """Each variable's rank in a search from one end of its part. It stops after about `most`."""
    arrays, free = skeleton.graph.arrays, skeleton.free
    owner = np.arange(len(skeleton.factors)).repeat(np.diff(arrays.start))
    used = skeleton.factors[owner] & free[arrays.variable]
    # Memory views give Python's integers quickly, and with no copy of a huge graph.
    factors = owner[used][np.argsort(arrays.variable[used], kind="stable")].data
    first = starts_of(np.bincount(arrays.variable[used], minlength=len(free))).data
    members, start = arrays.variable.data, arrays.start.data

    def search(source: int, unseen: bytearray) -> list[int]:
        found, unseen[source] = [source], False
        for variable in found:
            for factor in factors[first[variable] : first[variable + 1]]:
                for member in members[start[factor] : start[factor + 1]]:
                    if unseen[member]:
                        unseen[member] = False
                        found.append(member)
            if len(found) > most:
                break
        return found

    visited: list[int] = []
    unexplored, unranked = bytearray(free.data), bytearray(free.data)
    for source in np.flatnonzero(free).data:
        if len(visited) > most:
            break
        if unexplored[source]:  # The second search starts where the first one ended.
            visited += search(search(source, unexplored)[-1], unranked)
    rank = np.full(len(free), len(free) + 1.0)
    rank[visited] = np.arange(1, len(visited) + 1)
    return rank


class _Elimination(NamedTuple):
    """An undirected graph that keeps each variable's fill and table size up to date."""

    links: Ints
    """By variable, the columns below."""
    tallies: Floats
    """By variable, the columns below."""
    edges: Ints
    """Linked lists of (neighbour, next). Row 0 ends a list, and has the width and the rows used."""
    edge_set: Ints
    """A hash table of the edges, so that a hub's list need not be walked."""


_FIRST_EDGE, _DEGREE, _HEAP, _PLACE_IN_HEAP, _NEIGHBOUR = range(5)
_WEIGHT, _WEIGHT_AROUND, _FILL, _LOG_CARD, _LOG_SIZE, _BIAS, _EARLY, _SCORE = range(8)


def greedy(skeleton: Skeleton, rule: int, bias: Floats | None = None) -> Order:
    """One rule's order. Each variable's score is multiplied by its bias."""
    graph, cards, factors, free, last = skeleton
    bias = breadth_first(skeleton) if bias is None and rule == SWEEP else bias
    order = np.empty(np.count_nonzero(free), np.int64)
    room = 16 << len(order).bit_length()
    while True:
        tallies = np.zeros((len(cards), 8))
        tallies[:, _WEIGHT] = cards if rule == WEIGHTED_MIN_FILL else 1
        tallies[:, _LOG_CARD] = tallies[:, _LOG_SIZE] = np.log(cards)
        tallies[:, _BIAS] = 1 if bias is None else bias
        if last.size:
            tallies[:, _EARLY] = ~last
        links, edges = np.zeros((len(cards), 5), np.int64), np.zeros((room, 2), np.int64)
        state = _Elimination(links, tallies, edges, np.zeros(room, np.int64))
        entries = _eliminate(graph.arrays, cards, factors, free, rule, state, order)
        if entries >= 0:
            effort = _A_TRY + _A_VARIABLE * len(order) + _AN_EDGE * int(edges[0, 1])
            return Order(order, float(entries), int(edges[0, 0]), effort)
        room *= 4


@kernel
def _eliminate(
    graph: Factors,
    cards: Ints,
    factors: Flags,
    free: Flags,
    rule: int,
    state: _Elimination,
    order: Ints,
) -> float:
    """Fill `order`, lowest score first. Return its entries, or -1 if the edges overflow."""
    links, tallies, edges = state.links, state.tallies, state.edges
    waiting = 0
    for variable in range(free.size):
        if free[variable]:
            links[waiting, _HEAP], links[variable, _PLACE_IN_HEAP] = variable, waiting
            waiting += 1
            _rescore(variable, rule, waiting, links, tallies)
    entries = 0.0
    # First each factor's scope becomes a clique, then each eliminated variable's neighbours do.
    for step in range(-factors.size, order.size):
        members, variable = 0, -1
        if step < 0:
            factor = step + factors.size
            for i in range(graph.start[factor], graph.start[factor + 1]):
                if factors[factor] and free[graph.variable[i]]:
                    links[members, _NEIGHBOUR] = graph.variable[i]
                    members += 1
        else:
            variable = order[step] = links[0, _HEAP]
            waiting -= 1
            last = links[0, _HEAP] = links[waiting, _HEAP]
            links[last, _PLACE_IN_HEAP] = 0
            _rescore(last, rule, waiting, links, tallies)
            links[variable, _PLACE_IN_HEAP] = -1
            edge, message = links[variable, _FIRST_EDGE], 1.0
            while edge:
                if links[edges[edge, 0], _PLACE_IN_HEAP] >= 0:
                    links[members, _NEIGHBOUR] = edges[edge, 0]
                    message = min(message * cards[edges[edge, 0]], 1e100)
                    members += 1
                edge = edges[edge, 1]
            entries += message * cards[variable]
            edges[0, 0] = max(edges[0, 0], members)
        for i in range(members if entries < HOPELESS else 0):
            for j in range(i):
                if 2 * edges[0, 1] + 8 > len(edges):
                    return -1.0
                _connect(links[i, _NEIGHBOUR], links[j, _NEIGHBOUR], variable, rule, waiting, state)
        for i in range(members):
            other = links[i, _NEIGHBOUR]
            if variable >= 0:
                weight = tallies[variable, _WEIGHT]
                tallies[other, _WEIGHT_AROUND] -= weight
                shared = tallies[variable, _WEIGHT_AROUND] - tallies[other, _WEIGHT]
                tallies[other, _FILL] -= weight * (tallies[other, _WEIGHT_AROUND] - shared)
                tallies[other, _LOG_SIZE] -= tallies[variable, _LOG_CARD]
            _rescore(other, rule, waiting, links, tallies)
    return entries


@helper
def _slot(a: int, b: int, state: _Elimination) -> tuple[int, int]:
    """An edge's key, and its slot in the hash table, which is empty if there is no such edge."""
    key = min(a, b) * len(state.links) + max(a, b)
    mask = state.edge_set.size - 1
    slot = (min(a, b) * 1000003 + max(a, b) * 7919) & mask
    while state.edge_set[slot] and state.edge_set[slot] != key:
        slot = (slot + 1) & mask
    return key, slot


@helper
def _connect(a: int, b: int, leaving: int, rule: int, waiting: int, state: _Elimination) -> None:
    links, tallies, edges = state.links, state.tallies, state.edges
    key, slot = _slot(a, b, state)
    if state.edge_set[slot]:
        return
    state.edge_set[slot] = key
    if links[a, _DEGREE] > links[b, _DEGREE]:
        a, b = b, a
    shared = tallies[leaving, _WEIGHT] if leaving >= 0 else 0.0
    edge = links[a, _FIRST_EDGE]
    while edge:
        other = edges[edge, 0]
        if links[other, _PLACE_IN_HEAP] >= 0 and state.edge_set[_slot(other, b, state)[1]]:
            shared += tallies[other, _WEIGHT]
            tallies[other, _FILL] -= tallies[a, _WEIGHT] * tallies[b, _WEIGHT]
            _rescore(other, rule, waiting, links, tallies)
        edge = edges[edge, 1]
    for _ in range(2):
        tallies[a, _FILL] += tallies[b, _WEIGHT] * (tallies[a, _WEIGHT_AROUND] - shared)
        tallies[a, _WEIGHT_AROUND] += tallies[b, _WEIGHT]
        tallies[a, _LOG_SIZE] += tallies[b, _LOG_CARD]
        edge = edges[0, 1] = edges[0, 1] + 1
        edges[edge, 0], edges[edge, 1] = b, links[a, _FIRST_EDGE]
        links[a, _FIRST_EDGE] = edge
        links[a, _DEGREE] += 1
        a, b = b, a


@helper
def _rescore(variable: int, rule: int, waiting: int, links: Ints, tallies: Floats) -> None:
    """Bring a variable's score up to date, and move it to its place in the heap."""
    score = math.floor(tallies[variable, _LOG_SIZE] * 1e6 + 0.5) / 1e6
    if rule >= SWEEP:
        score = 1.0 if rule == AS_GIVEN or tallies[variable, _FILL] else 1e-12
    elif rule != MIN_WEIGHT:
        measure = _WEIGHT_AROUND if rule == MIN_NEIGHBOURS else _FILL
        score = tallies[variable, measure] + score / 1000  # The table's size breaks ties.
    score *= tallies[variable, _BIAS]
    score = tallies[variable, _SCORE] = -1 / (1 + score) if tallies[variable, _EARLY] else score
    place = links[variable, _PLACE_IN_HEAP]
    while True:
        target, child = (place - 1) >> 1, 2 * place + 1
        if place == 0 or tallies[links[target, _HEAP], _SCORE] <= score:
            if child >= waiting:
                break
            right = min(child + 1, waiting - 1)
            lower = tallies[links[right, _HEAP], _SCORE] < tallies[links[child, _HEAP], _SCORE]
            target = right if lower else child
            if tallies[links[target, _HEAP], _SCORE] >= score:
                break
        links[place, _HEAP] = links[target, _HEAP]
        links[links[place, _HEAP], _PLACE_IN_HEAP] = place
        place = target
    links[place, _HEAP], links[variable, _PLACE_IN_HEAP] = variable, place
