"""Dual decomposition into factors, by block-coordinate descent.

Each variable pushes part of its states' scores into each of its factors, which changes no joint
state's score. The parts' maxima then add up to a bound, and the pushes are chosen to lower it.
"""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints, runs, starts_of
from sepset.core.compiler import helper, kernel
from sepset.core.factor_graph import Factors, Incidence
from sepset.core.vectors import larger
from sepset.inference.approximate.buckets import laid_out
from sepset.inference.approximate.field import Field
from sepset.inference.propagation import clusters
from sepset.inference.propagation.messages import distance_message
from sepset.inference.propagation.semiring import MAXIMA

_FEW_ENTRIES = 100
"""A distance table with no more is as quick to read whole."""


class _State(NamedTuple):
    graph: Factors
    around: Incidence
    first: Ints
    logs: Floats
    unary: Floats
    shapes: Ints
    slot: Ints
    """Where each member's pushes start."""
    pushes: Floats
    work: Floats


class Dual:
    """With `chains`, pushes follow the variables' order back and forth, as in TRW-S."""

    def __init__(self, field: Field, *, chains: bool = True) -> None:
        self.field, self._chains, own = field, chains, field.graph.arrays
        slot = starts_of(own.cards[own.variable])
        large = own.size.max(initial=0) > _FEW_ENTRIES
        shapes = field.shapes * (own.size > _FEW_ENTRIES) if large else 0 * own.size
        work = np.empty((4, max(own.size.max(initial=0), 5 * own.cards.max(initial=0))))
        self._state = _State(
            own,
            field.graph.incidence,
            field.graph.state_start,
            field.logs,
            field.unary.copy(),
            shapes,
            slot,
            np.zeros(slot[-1]),
            work,
        )
        entries = np.where(shapes > 0, 20 * np.sqrt(own.size), own.size) @ np.diff(own.start)
        self.seconds = 0.6e-9 * entries + 4e-9 * slot[-1] + 6e-8 * len(own.variable) + 5e-6
        """For an iteration."""

    def iterate(self, count: int) -> None:
        own = self.field.graph.arrays
        ends = [each.reduceat(own.variable, own.start[:-1]) for each in (np.minimum, np.maximum)]
        _sweep(self._state, ends[0], ends[1], self._chains, count)

    def evened(self, count: int) -> Dual:
        """After so many updates that share each variable's scores equally among its factors."""
        other = copy(self)
        other._chains = False
        other._state = self._state._replace(
            unary=self._state.unary.copy(), pushes=self._state.pushes.copy()
        )
        other.iterate(count)
        return other

    def bounds(self) -> Floats:
        """For each state, the most that a joint state with it could score."""
        found = np.empty(len(self.field.unary))
        bound = self.field.constant + _bounds(self._state, found)
        return found + bound

    def decodings(self) -> list[Ints]:
        """Each variable in turn, given those before it, in both directions."""
        return [self.improved(np.full(self.field.count, -1), step, 4) for step in (1, -1)]

    def improved(self, states: Ints, step: int = 1, sweeps: int = 20) -> Ints:
        """Change one variable at a time while that gains. First choose those that are -1."""
        states = states.copy()
        _assign(self._state, states, step, sweeps)
        return states

    def shaken(self, states: Ints, noise: Floats) -> Ints:
        """One such sweep, with noise added to each state. Gumbel noise makes it a Gibbs sweep."""
        states = states.copy()
        _assign(self._state._replace(unary=self._state.unary + noise), states, 1, 1)
        return states

    def restricted(self, allowed: Flags) -> Dual:
        """For fewer states, with the pushes so far. Its field is smaller if that saves work."""
        field, own, pushes = self.field, self.field.graph.arrays, self._state.pushes
        allowed = allowed & (self._state.unary > -np.inf)
        if self._state.shapes.max(initial=0) > 0:
            left = np.add.reduceat(allowed, field.first, dtype=float)[own.variable]
            if 2e-9 * np.multiply.reduceat(left, own.start[:-1]).sum() > self.seconds:
                other, unary = copy(self), np.where(allowed, field.unary, -np.inf)
                other._state = self._state._replace(unary=unary, pushes=pushes.copy())
                return other
        other = Dual(field.restricted(allowed), chains=self._chains)
        source, (states, factors) = (
            other.field.source,
            (np.zeros(n, bool) for n in (len(allowed), len(own.size))),
        )
        states[source.places], factors[source.factors] = True, True
        cards = own.cards[own.variable]
        kept = states[runs(field.first[own.variable], cards)] & factors[field.graph.owner].repeat(
            cards
        )
        other._state.pushes[:] = pushes[kept]
        return other

    def pushed(self) -> Field:
        """The same field with the pushes in its tables, of which it shares none."""
        field, state, own = self.field, self._state, self.field.graph.arrays
        graph = laid_out(own.cards, own.start, own.variable)
        members = laid_out(own.cards, np.arange(len(own.variable) + 1), own.variable)
        logs = field.logs[runs(own.offset, own.size)]
        clusters.add_tables(
            graph.arrays,
            logs,
            members.arrays,
            state.pushes,
            graph.owner,
            clusters.Scratch.of(graph),
        )
        places = runs(field.first[own.variable], members.arrays.size)
        given = np.bincount(
            places, np.where(state.pushes > -np.inf, state.pushes, 0), len(state.unary)
        )
        return replace(field, graph=graph, logs=logs, unary=state.unary - given)


@helper
def _expand(state: _State, start: int, stop: int, states: Ints, out: Floats) -> int:
    """The sum of these members' pushes for each joint state. One with a state counts only there."""
    out[0], length = 0.0, 1
    for member in range(stop - 1, start - 1, -1):
        variable = state.graph.variable[member]
        chosen = states[variable] if states.size else -1
        for own in range(state.graph.cards[variable] - 1, -1, -1):
            push = (
                state.pushes[state.slot[member] + own]
                if chosen < 0
                else 0.0
                if own == chosen
                else -np.inf
            )
            for j in range(length):
                out[np.uint64(own * length + j)] = out[np.uint64(j)] + push
        length *= state.graph.cards[variable]
    return length


@helper
def _hear(state: _State, factor: int, member: int, states: Ints, out: Floats) -> None:
    """For each state of a member, the factor's best entry with the other members' pushes."""
    graph, start, stop = state.graph, state.graph.start[factor], state.graph.start[factor + 1]
    card, table = graph.cards[graph.variable[member]], state.logs[graph.offset[factor] :]
    before, after = state.work[2], state.work[3]
    entry, settled = 0, states.size > 0
    for other in range(start, stop if settled else start):
        if other != member:
            settled &= states[graph.variable[other]] >= 0
            entry += states[graph.variable[other]] * graph.stride[other]
    if settled:
        for own in range(card):
            out[own] = table[np.uint64(entry + own * graph.stride[member])]
    elif state.shapes[factor] > 0:
        pushes = state.pushes[state.slot[start + stop - 1 - member] :]
        for own in range(card):
            before[own], after[own] = pushes[own], table[own]
        after[card] = table[1] - table[0]
        distance_message(None, MAXIMA, after, state.shapes[factor], card, 0 * card, card, before)
        for own in range(card):
            out[own] = before[card + own]
    else:
        rows = _expand(state, start, member, states, before)
        columns = _expand(state, member + 1, stop, states, after)
        for own in range(card):
            out[own] = -np.inf
        for row in range(rows):
            weight, first = before[row], np.uint64(row * card * columns)
            if weight == -np.inf:
                continue
            if columns == 1:
                for own in range(card):
                    out[own] = larger(table[first + np.uint64(own)] + weight, out[own])
                continue
            for own in range(card):
                best = -np.inf
                for column in range(columns):
                    best = larger(
                        table[first + np.uint64(own * columns + column)] + after[column], best
                    )
                out[own] = larger(best + weight, out[own])


@kernel
def _sweep(state: _State, lowest: Ints, highest: Ints, chains: bool, iterations: int) -> None:
    around, count, total, heard = state.around, state.graph.cards.size, state.work[0], state.work[1]
    for sweep in range(iterations * (1 + chains)):
        first, last = (highest, lowest) if sweep % 2 else (lowest, highest)
        for turn in range(count):
            variable = count - 1 - turn if sweep % 2 else turn
            card, unary = state.graph.cards[variable], state.unary[state.first[variable] :]
            for own in range(card):
                total[own] = unary[own]
            incoming = outgoing = 0
            for i in range(around.first[variable], around.first[variable + 1]):
                factor, pushes = around.factor[i], state.pushes[state.slot[around.member[i]] :]
                outgoing += last[factor] != variable or not chains
                if first[factor] != variable or not chains:
                    incoming += 1
                    _hear(state, factor, around.member[i], lowest[:0], heard)
                    for own in range(card):
                        pushes[own] = -heard[own]
                for own in range(card):
                    total[own] -= pushes[own]
            top = -np.inf
            for own in range(card):
                if not (unary[own] > -np.inf and total[own] > -np.inf):
                    unary[own] = total[own] = -np.inf
                top = larger(total[own], top)
            for i in range(around.first[variable], around.first[variable + 1]):
                pushes = state.pushes[state.slot[around.member[i]] :]
                share = (last[around.factor[i]] != variable or not chains) / max(incoming, outgoing)
                best = -np.inf
                for own in range(card):
                    pushes[own] = (
                        pushes[own] + share * (total[own] - top)
                        if total[own] > -np.inf
                        else -np.inf
                    )
                    best = larger(pushes[own], best)
                for own in range(card if best > -np.inf else 0):
                    pushes[own] -= best  # Or else they would grow along a chain, and lose digits.


@kernel
def _bounds(state: _State, out: Floats) -> float:
    """Gives the bound, and for each state how far below that its own bound is."""
    around, bound, left, heard = state.around, 0.0, state.work[0], state.work[1]
    for variable in range(state.graph.cards.size):
        card, slack = state.graph.cards[variable], out[state.first[variable] :]
        for own in range(card):
            left[own] = slack[own] = state.unary[state.first[variable] + own]
        for i in range(around.first[variable], around.first[variable + 1]):
            member, best = around.member[i], -np.inf
            pushes = state.pushes[state.slot[member] :]
            _hear(state, around.factor[i], member, state.first[:0], heard)
            for own in range(card):
                best = larger(heard[own] + pushes[own], best)
            for own in range(card):
                left[own] = left[own] - pushes[own] if left[own] > -np.inf else -np.inf
                slack[own] += heard[own] - best if best > -np.inf else best
            bound += best if member == state.graph.start[around.factor[i]] else 0.0
        best = -np.inf
        for own in range(card):
            best = larger(left[own], best)
        for own in range(card):
            slack[own] -= best if best > -np.inf else 0.0
        bound += best
    return bound


@kernel
def _assign(state: _State, states: Ints, step: int, sweeps: int) -> None:
    around, total, heard = state.around, state.work[0], state.work[1]
    for _ in range(sweeps):
        changed = False
        for turn in range(states.size):
            variable = turn if step > 0 else states.size - 1 - turn
            card, best = state.graph.cards[variable], max(states[variable], 0)
            for own in range(card):
                total[own] = state.unary[state.first[variable] + own]
            for i in range(around.first[variable], around.first[variable + 1]):
                _hear(state, around.factor[i], around.member[i], states, heard)
                for own in range(card):
                    total[own] += larger(heard[own], -1e12)  # Break as few zeros as can be.
            for own in range(card):
                best = own if total[own] > total[best] + 1e-12 else best
            changed |= best != states[variable]
            states[variable] = best
        if not changed:
            break
