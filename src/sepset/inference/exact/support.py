"""What an evidence set leaves to be solved: the states that can occur, the factors that matter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Flags, Ints, runs, starts_of
from sepset.core.compiler import helper, kernel
from sepset.core.factor_graph import FactorGraph, Factors

_MOST_SWEEPS = 12

_at = np.uint64


class Domains(NamedTuple):
    """Variable v may take the states `live[first[v]:][:sizes[v]]`."""

    sizes: Ints
    first: Ints
    live: Ints

    @classmethod
    def of(cls, graph: FactorGraph, states: Ints) -> Domains:
        """From each variable's observed state, or -1."""
        cards, first, observed = graph.arrays.cards, graph.state_start[:-1], states >= 0
        live = np.arange(graph.state_start[-1]) - first.repeat(cards)
        live[first[observed]] = states[observed]
        return cls(np.where(observed, 1, cards), first, live)

    @classmethod
    def allowing(cls, graph: FactorGraph, allowed: Flags) -> Domains:
        """From a flag for each state."""
        first, places = graph.state_start[:-1], np.flatnonzero(allowed)
        sizes, live = np.diff(starts_of(allowed)[graph.state_start]), np.zeros(len(allowed), int)
        live[runs(first, sizes)] = places - first.repeat(sizes)
        return cls(sizes, first, live)

    def flags(self) -> Flags:
        """The inverse of `allowing`."""
        allowed = np.zeros(len(self.live), bool)
        allowed[self.first.repeat(self.sizes) + self.live[runs(self.first, self.sizes)]] = True
        return allowed

    def lowest(self) -> Ints:
        """Each variable's first possible state."""
        return self.live[self.first]

    def states(self, variable: int) -> Ints:
        return self.live[self.first[variable] :][: self.sizes[variable]]

    def fixing(self, variables: Sequence[int], states: tuple[int, ...]) -> Domains:
        if not variables:
            return self
        count, live = self.sizes.copy(), self.live.copy()
        count[list(variables)], live[self.first[list(variables)]] = 1, states
        return Domains(count, self.first, live)


def narrow(
    graph: FactorGraph, factors: Flags, needed: Flags, positive: Flags, domains: Domains
) -> bool:
    """Prune barren factors and rule out states, all in place. Say if any joint state may remain.

    A state is ruled out if some factor is zero there whatever possible states the others take.
    `positive` flags the parameters that are not zero, and is empty if none is.
    """
    clock = np.zeros(graph.variable_count + graph.factor_count, np.int64)
    seen = np.empty(len(domains.live), bool)
    return _narrow(graph.arrays, factors, needed, positive, domains, clock, seen, np.empty(64, int))


@kernel
def _narrow(
    graph: Factors,
    factors: Flags,
    needed: Flags,
    positive: Flags,
    domains: Domains,
    clock: Ints,
    seen: Flags,
    odometer: Ints,
) -> bool:
    for factor in range(factors.size - 1, -1, -1):
        factors[factor] &= graph.child[factor] < 0 or needed[graph.child[factor]]
        for i in range(graph.start[factor], graph.start[factor + 1] if factors[factor] else 0):
            needed[graph.variable[i]] = True
    # `clock` says when each variable last lost a state, and then when each factor was last read.
    now, read = 1, clock[needed.size :]
    for sweep in range(_MOST_SWEEPS if positive.size else 0):
        before = now
        for turn in range(factors.size):
            factor = turn if sweep % 2 else factors.size - 1 - turn
            members = graph.variable[graph.start[factor] : graph.start[factor + 1]]
            stale = sweep == 0
            for member in members:
                stale |= clock[_at(member)] > read[factor]
            if not (stale and factors[factor] and members.size):
                continue
            if _mark(graph, factor, positive, domains, seen, odometer):
                now += 1
                for member in members:
                    first, kept = domains.first[member], 0
                    for i in range(first, first + domains.sizes[member]):
                        domains.live[first + kept] = domains.live[i]
                        kept += seen[i]
                    if not kept:
                        return False
                    if kept < domains.sizes[member]:
                        domains.sizes[member], clock[member] = kept, now
            read[factor] = now
        if now == before:
            break
    return True


@helper
def _mark(
    graph: Factors, factor: int, positive: Flags, domains: Domains, seen: Flags, odometer: Ints
) -> bool:
    """Mark the states at which the factor can be positive. Say whether any is left unmarked."""
    count, first, live = domains
    start, last = graph.start[factor], graph.start[factor + 1] - 1
    unmarked, entry = 0, graph.offset[factor]
    for i in range(start, last + 1):
        member = graph.variable[i]
        for at in range(first[member], first[member] + count[member]):
            seen[_at(at)] = False
        unmarked += count[member]
        odometer[i - start] = first[member]
        entry += live[first[member]] * graph.stride[i] if i < last else 0
    own, width = first[graph.variable[last]], count[graph.variable[last]]
    unmarked_own, axis = width, start
    while unmarked and axis >= start:
        news = unmarked_own
        for i in range(last - start):
            news += not seen[_at(odometer[i])]
        found = False
        for at in range(own, own + width if news else 0):
            here = positive[_at(entry + live[_at(at)])]
            new = here & (not seen[_at(at)])
            unmarked, unmarked_own, found = unmarked - new, unmarked_own - new, found | here
            seen[_at(at)] |= here
        for i in range(last - start if found else 0):
            unmarked -= not seen[_at(odometer[i])]
            seen[_at(odometer[i])] = True
        axis = last - 1
        while axis >= start:
            member, at = _at(graph.variable[_at(axis)]), odometer[_at(axis - start)]
            following = at + 1 if at + 1 < first[member] + count[member] else first[member]
            entry += (live[_at(following)] - live[_at(at)]) * graph.stride[_at(axis)]
            odometer[_at(axis - start)] = following
            if following > at:
                break
            axis -= 1
    return unmarked > 0


def drop_separated(
    graph: FactorGraph, factors: Flags, free: Flags, wanted: Flags, positive: Flags
) -> None:
    """Unflag the parts that the evidence cuts off from what is wanted. That changes only Z.

    A part with a zero stays, since it may be what makes the evidence impossible.
    """
    leader = np.arange(graph.variable_count)
    _drop_separated(graph.arrays, factors, free, wanted.copy(), positive, leader)


def parts_of(graph: FactorGraph, free: Flags) -> Ints:
    """For each variable, one that stands for all those that it reaches through free ones."""
    leader, factors = np.arange(graph.variable_count), np.ones(graph.factor_count, bool)
    _drop_separated(graph.arrays, factors, free, np.ones_like(free), free[:0], leader)
    while (leader != leader[leader]).any():
        leader = leader[leader]
    return leader


@kernel
def _drop_separated(
    graph: Factors, factors: Flags, free: Flags, kept: Flags, positive: Flags, leader: Ints
) -> None:
    for dropping in (False, True):
        for factor in range(factors.size):
            root = -1
            for i in range(graph.start[factor], graph.start[factor + 1] if factors[factor] else 0):
                member = graph.variable[i]
                if free[member]:
                    while leader[member] != member:
                        leader[member] = leader[leader[member]]
                        member = leader[member]
                    root = member if root < 0 else root
                    leader[member] = root
                    kept[root] |= kept[member]
            if root >= 0 and not kept[root]:
                factors[factor] = not dropping
                for entry in range(graph.size[factor] if positive.size and not dropping else 0):
                    kept[root] |= not positive[graph.offset[factor] + entry]
