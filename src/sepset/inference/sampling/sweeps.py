"""Gibbs sweeps, with a chain in each lane, each at its own inverse temperature.

A block is drawn exactly, given the other variables: its buckets are summed out, and then drawn in
reverse. What is tallied is each variable's exact marginal given those others, not its draw.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints
from sepset.core.compiler import helper, kernel
from sepset.core.exponential import exp
from sepset.core.factor_graph import NO_CHILD, Factors
from sepset.core.logarithms import ln
from sepset.core.machine import require_memory
from sepset.core.random import stream_keys, uniform_at
from sepset.core.vectors import LANES, Value, fetch, if_above, larger, pick, put, put_whole, splat
from sepset.inference.approximate.buckets import spell_out
from sepset.inference.approximate.field import Field
from sepset.inference.sampling.blocks import Program, bearing

BETA, SCORE, WEIGHT, _TALLIED, _UNIFORM, _LANE, _LANE_AT, _PARITY = range(8)
"""The rows of `Lanes.facts`. `WEIGHT` is the logarithm that annealing gathers."""

_NO_LADDER = np.empty(0)


class Tables(NamedTuple):
    """A field's, with a finite penalty for each zero so that a chain can leave one."""

    graph: Factors
    first: Ints
    logs: Floats
    unary: Floats
    bearing: Flags
    """The variables that are not barren, and so count in a score."""

    @classmethod
    def of(cls, field: Field) -> Tables:
        return cls(field.graph.arrays, field.graph.state_start, *field.finite, bearing(field))


class _Room(NamedTuple):
    tables: Floats
    message: Floats
    places: Array
    stride: Ints
    index_of: Ints


class Lanes:
    """The joint states of `LANES` chains, which start at random."""

    def __init__(self, field: Field, random: np.random.Generator) -> None:
        require_memory(
            64.0 * LANES * len(field.unary), "Sampling so many states", "Use BeliefPropagation."
        )
        self.states = np.floor(random.random((field.count, LANES)) * field.cards[:, None])
        self.facts = np.zeros((8, LANES))
        self.facts[BETA], self.facts[[_LANE, _LANE_AT]] = 1, np.arange(LANES)
        self._key, self._drawn = stream_keys(random, 1)[0], 0

    def use(self, program: Program) -> None:
        self._program, clusters = program, program.clusters
        largest, rows = (
            clusters.size.max(),
            np.add.reduceat(clusters.size, program.first[:-1]).max(),
        )
        require_memory(32.0 * LANES * rows, "Sampling these blocks", "Use smaller ones.")
        self._room = _Room(
            np.empty(rows * LANES),
            np.empty(largest * LANES),
            np.empty(LANES, np.uint32),
            np.zeros(len(program.original), np.int64),
            np.empty(largest, np.int64),
        )

    def sweep(
        self,
        tables: Tables,
        count: int,
        sums: Floats = _NO_LADDER,
        *,
        schedule: Floats = _NO_LADDER,
        rungs: int = 1,
    ) -> None:
        """Tally into any (state, lane) `sums`, at inverse temperature one.

        A `schedule` sets that before each sweep. With several `rungs`, each run of so many lanes
        swaps its temperatures instead.
        """
        self._drawn = _sweep(
            tables,
            self._program,
            self.states.reshape(-1),
            self.facts.reshape(-1),
            sums.reshape(-1),
            schedule,
            rungs,
            count,
            self._key,
            self._drawn,
            self._room,
        )


def seconds_for(program: Program) -> float:
    """For one sweep of all lanes."""
    size = program.clusters.size
    entries = float(size @ (4 + np.diff(program.first_piece)))
    return 1.8e-8 * entries + 1e-7 * len(size) + 3e-8 * len(program.factor) + 1e-7


@kernel
def _sweep(
    tables: Tables,
    program: Program,
    states: Floats,
    facts: Floats,
    sums: Floats,
    schedule: Floats,
    rungs: int,
    count: int,
    key: np.uint64,
    drawn: int,
    room: _Room,
) -> int:
    for sweep in range(count):
        if schedule.size:
            step = schedule[sweep] - fetch(True, facts, BETA)
            put(facts, WEIGHT, fetch(True, facts, WEIGHT) + step * fetch(True, facts, SCORE))
            put(facts, BETA, splat(schedule[sweep]))
        put(facts, _TALLIED, if_above(1.0, fetch(True, facts, BETA), 0.0, 1.0))
        for block in range(program.first.size - 1):
            start, stop = program.first[block], program.first[block + 1]
            _eliminate(tables, program, start, stop, states, facts, room)
            _draw(tables, program, start, stop, states, facts, sums, key, drawn, room)
            drawn += LANES * (stop - start)
        if schedule.size or rungs > 1 or sweep == count - 1:
            _score(tables, states, facts, room.places)
        if rungs > 1:
            _swap(facts, rungs, key, drawn)
            drawn += LANES
    return drawn


@helper
def _eliminate(
    tables: Tables,
    program: Program,
    start: int,
    stop: int,
    states: Floats,
    facts: Floats,
    room: _Room,
) -> None:
    """Leave each cluster's table as its own variable's probabilities, given its others."""
    graph, clusters, pieces, index = tables.graph, program.clusters, program.pieces, room.index_of
    for cluster in range(start, stop):
        put(states, program.original[cluster], splat(0.0))
    for cluster in range(start, stop):
        table = room.tables[(clusters.offset[cluster] - clusters.offset[start]) * LANES :]
        card, unary = (
            clusters.cards[cluster],
            tables.unary[tables.first[program.original[cluster]] :],
        )
        for entry in range(0, clusters.size[cluster], card):
            for state in range(card):
                put(table, entry + state, fetch(True, facts, BETA) * unary[state])
        for piece in range(program.first_piece[cluster], program.first_piece[cluster + 1]):
            factor, logs = program.factor[piece], tables.logs[pieces.offset[piece] :]
            spell_out(clusters, cluster, pieces, piece, room.stride, index)
            inside = (
                pieces.start[piece + 1] - pieces.start[piece]
                == graph.start[factor + 1] - graph.start[factor]
            )
            if not inside:
                _locate(graph, factor, states, room.places)
            for entry in range(clusters.size[cluster]):
                own = logs[index[entry] :]
                value = splat(own[0]) if inside else pick(True, own, room.places, 0)
                put(table, entry, fetch(True, table, entry) + fetch(True, facts, BETA) * value)
    for cluster in range(start, stop):
        table = room.tables[(clusters.offset[cluster] - clusters.offset[start]) * LANES :]
        card, parent = clusters.cards[cluster], program.parent[cluster]
        for row in range(clusters.size[cluster] // card):
            first, last = row * card, row * card + card
            top = fetch(True, table, first)
            for entry in range(first + 1, last):
                top = larger(top, fetch(True, table, entry))
            whole = splat(0.0)
            for entry in range(first, last):
                weight = exp(fetch(True, table, entry) - top)
                put(table, entry, weight)
                whole = whole + weight
            if parent >= 0:
                put(room.message, row, top + ln(whole))
            whole = 1.0 / whole
            for entry in range(first, last):
                put(table, entry, fetch(True, table, entry) * whole)
        if parent >= 0:
            above = room.tables[(clusters.offset[parent] - clusters.offset[start]) * LANES :]
            spell_out(clusters, parent, program.separators, cluster, room.stride, index)
            for entry in range(clusters.size[parent]):
                put(
                    above,
                    entry,
                    fetch(True, above, entry) + fetch(True, room.message, index[entry]),
                )


@helper
def _draw(
    tables: Tables,
    program: Program,
    start: int,
    stop: int,
    states: Floats,
    facts: Floats,
    sums: Floats,
    key: np.uint64,
    drawn: int,
    room: _Room,
) -> None:
    clusters, index, uniform = program.clusters, room.index_of, facts[_UNIFORM * LANES :]
    for cluster in range(stop - 1, start - 1, -1):
        table = room.tables[(clusters.offset[cluster] - clusters.offset[start]) * LANES :]
        card, parent, variable = (
            clusters.cards[cluster],
            program.parent[cluster],
            program.original[cluster],
        )
        for lane in range(LANES):
            uniform[lane] = uniform_at(key, drawn + (cluster - start) * LANES + lane)
        if parent >= 0:
            place = fetch(True, facts, _LANE)
            for i in range(clusters.start[cluster], clusters.start[cluster + 1] - 1):
                place = place + fetch(True, states, program.original[clusters.variable[i]]) * float(
                    clusters.stride[i] * LANES
                )
            put_whole(room.places, 0, place)
        left, chosen = fetch(True, uniform, 0), splat(0.0)
        for state in range(card - 1):
            left = left - (
                pick(True, table[state * LANES :], room.places, 0)
                if parent >= 0
                else fetch(True, table, state)
            )
            chosen = chosen + if_above(0.0, left, 0.0, 1.0)
        put(states, variable, chosen)
        if not sums.size:
            continue
        rows = clusters.size[cluster] // card
        for row in range(rows):
            put(room.message, row, splat(0.0) if parent >= 0 else fetch(True, facts, _TALLIED))
        if parent >= 0:
            above = room.tables[(clusters.offset[parent] - clusters.offset[start]) * LANES :]
            spell_out(clusters, parent, program.separators, cluster, room.stride, index)
            for entry in range(clusters.size[parent]):
                put(
                    room.message,
                    index[entry],
                    fetch(True, room.message, index[entry]) + fetch(True, above, entry),
                )
        for state in range(card):
            tally = fetch(True, sums, tables.first[variable] + state)
            for row in range(rows):
                joint = fetch(True, table, row * card + state) * fetch(True, room.message, row)
                put(table, row * card + state, joint)
                tally = tally + joint
            put(sums, tables.first[variable] + state, tally)


@helper
def _locate(graph: Factors, factor: int, states: Floats, places: Array) -> None:
    place: Value = splat(0.0)
    for i in range(graph.start[factor], graph.start[factor + 1]):
        place = place + fetch(True, states, graph.variable[i]) * float(graph.stride[i])
    put_whole(places, 0, place)


@helper
def _score(tables: Tables, states: Floats, facts: Floats, places: Array) -> None:
    graph, score = tables.graph, splat(0.0)
    for factor in range(graph.offset.size):
        if graph.child[factor] == NO_CHILD:
            _locate(graph, factor, states, places)
            score = score + pick(True, tables.logs[graph.offset[factor] :], places, 0)
    for variable in range(graph.cards.size):
        if tables.bearing[variable]:
            put_whole(places, 0, fetch(True, states, variable))
            score = score + pick(True, tables.unary[tables.first[variable] :], places, 0)
    put(facts, SCORE, score)


@helper
def _swap(facts: Floats, rungs: int, key: np.uint64, drawn: int) -> None:
    """Neighbours on a ladder offer to swap, even ones and odd ones by turns."""
    beta, score, lane_at = facts[BETA * LANES :], facts[SCORE * LANES :], facts[_LANE_AT * LANES :]
    facts[_PARITY * LANES] = 1 - facts[_PARITY * LANES]
    for rung in range(LANES - 1):
        if rung % rungs % 2 == facts[_PARITY * LANES] and (rung + 1) % rungs:
            a, b = int(lane_at[rung]), int(lane_at[rung + 1])
            if uniform_at(key, drawn + rung) < math.exp(
                (beta[a] - beta[b]) * (score[b] - score[a])
            ):
                beta[a], beta[b], lane_at[rung], lane_at[rung + 1] = beta[b], beta[a], b, a
