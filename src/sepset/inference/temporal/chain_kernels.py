"""The operations of a step over discrete messages, with a sequence in each lane.

One either maps the message to a new one through a sparse matrix, or weighs it in place.
"""

from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.compiler import helper
from sepset.core.exponential import exp
from sepset.core.vectors import (
    FOUR,
    Value,
    Wide,
    fetch,
    fill,
    gather,
    if_above,
    lanes_of,
    larger,
    ln,
    put,
    scatter,
    smaller,
    total,
)

DENSE, SPARSE, LOGS, MAXIMA = range(4)
SMALL = 1e-140
LARGE = 1e150
"""Caps backward messages, which may grow without end at states that the past rules out."""
_LEAST_LOG = -1e300

SHARED, GATHERED, OWN = range(3)
"""Where a table comes from: the parameters, their row for a step's evidence, or densities."""

SOURCE, TARGET, SOURCES, TARGETS = range(4)
"""An operation's first columns: its messages' places in a step's store, and their sizes. The store
is `stride` long, and is followed by the next step's."""
IN_PLACE, CLOSES, WATCHED, ALWAYS_SUMS, COUNTED, ONE_TO_ONE, IS_MATRIX = range(4, 11)
"""Flags. CLOSES marks the last operation on its target, and WATCHED where the DENSE mode looks."""
KIND, ENTRIES, VALUES, CONFIGURATION, OWN_ROW, CHOICE = range(11, 17)
"""Its table. OWN_ROW is where an OWN one is, and where a posterior goes."""
FORWARD, FORWARD_COLUMNS, FORWARD_ENTRIES, BACKWARD, COLUMNS = 17, 18, 19, 20, 23
"""Each direction has its place in `starts`, and then the distances between a row's columns and
between its entries, if those are even, or else 0."""

_TILE = 48
"""Terms of a row at a time, so that what they read stays in the nearest cache."""

_at = np.uint64


class Program(NamedTuple):
    operations: Ints
    starts: Ints
    column: Array
    entry: Array
    stride: int
    widest: int
    """Of the messages and the tables."""


class Tape(NamedTuple):
    """Flat arrays of lanes, for some groups of `steps` steps each."""

    values: Floats
    configurations: Array
    """(operation, row) for all of a stage's rows, of which these start at `first_row`."""
    first_row: int
    steps: int
    lengths: Floats
    own: Floats
    store: Floats
    scales: Floats
    work: Floats
    """Rows as long as the widest."""


@helper
def _rows(wide: Wide, tape: Tape) -> int:
    return tape.lengths.size // lanes_of(wide) * tape.steps


@helper
def look_up(wide: Wide, operation: Ints, tape: Tape, row: int, table: Floats) -> None:
    entries, lanes, values = operation[ENTRIES], lanes_of(wide), tape.values[operation[VALUES] :]
    if operation[KIND] == GATHERED:
        own = tape.configurations[operation[CONFIGURATION], tape.first_row + row * lanes :]
        for entry in range(0, entries, FOUR):
            gather(wide, values, own, entry, table)
    elif operation[KIND] == OWN:
        for entry in range(entries):
            place = (operation[OWN_ROW] + entry) * _rows(wide, tape) + row
            put(table, entry, fetch(wide, tape.own, place))
    elif operation[IN_PLACE]:
        for entry in range(entries):
            put(table, entry, fill(wide, values[entry]))


@helper
def rescale(wide: Wide, mode: int, operation: Ints, tape: Tape, row: int, table: Floats) -> Value:
    """Divide a table of log-densities by its largest, and give that. NaN if one is too small."""
    top = fill(wide, _LEAST_LOG)
    for entry in range(operation[ENTRIES]):
        top = larger(top, fetch(wide, table, entry))
    lost = fill(wide, 0.0)
    for entry in range(operation[ENTRIES]):
        value = fetch(wide, table, entry) - top
        if mode == SPARSE:
            lost = if_above(-320.0, value, if_above(value, -np.inf, np.nan, lost), lost)
        if mode < LOGS:
            value = exp(value)
        put(table, entry, value)
        put(tape.own, (operation[OWN_ROW] + entry) * _rows(wide, tape) + row, value)
    return top + lost


@helper
def _factor(wide: Wide, shared: bool, values: Floats, table: Floats, entry: int) -> Value:
    return fill(wide, values[entry]) if shared else fetch(wide, table, entry)


@helper
def map_message(
    wide: Wide, mode: int, program: Program, operation: Ints, direction: int,
    values: Floats, table: Floats, source: Floats, target: Floats,
) -> None:  # fmt: skip
    starts, column, entry = program.starts[operation[direction] :], program.column, program.entry
    shared, values = operation[KIND] == SHARED, values[operation[VALUES] :]
    size = operation[TARGETS] if direction == FORWARD else operation[SOURCES]
    apart, spacing = _at(operation[direction + 1]), _at(operation[direction + 2])
    if apart and shared and mode != LOGS and not operation[ALWAYS_SUMS]:
        count = starts[1] - starts[0]
        for first in range(0, count, _TILE):
            for j in range(size):
                result = (
                    fetch(wide, target, j) if first else fill(wide, 0.0 if mode < LOGS else -np.inf)
                )
                at = _at(starts[0] + j * count + first)
                place, own = _at(column[at]), _at(entry[at])
                for _ in range(min(_TILE, count - first) if mode < LOGS else 0):
                    result = result + fetch(wide, source, place) * values[own]
                    place, own = place + apart, own + spacing
                for _ in range(0 if mode < LOGS else min(_TILE, count - first)):
                    result = larger(result, fetch(wide, source, place) + values[own])
                    place, own = place + apart, own + spacing
                put(target, j, result)
        return
    for j in range(size):
        terms = range(_at(starts[j]), _at(starts[j + 1]))
        result = fill(wide, 0.0 if mode < LOGS else -np.inf)
        if mode < LOGS and shared:
            for t in terms:
                result = result + fetch(wide, source, column[t]) * values[entry[t]]
        elif mode < LOGS:
            for t in terms:
                result = result + fetch(wide, source, column[t]) * fetch(wide, table, entry[t])
        elif shared:
            for t in terms:
                result = larger(result, fetch(wide, source, column[t]) + values[entry[t]])
        else:
            for t in terms:
                result = larger(
                    result, fetch(wide, source, column[t]) + fetch(wide, table, entry[t])
                )
        if len(terms) > 1 and (mode == LOGS or (mode == MAXIMA and operation[ALWAYS_SUMS])):
            top, result = larger(result, _LEAST_LOG), fill(wide, 0.0)
            for t in terms:
                factor = _factor(wide, shared, values, table, entry[t])
                result = result + exp(fetch(wide, source, column[t]) + factor - top)
            result = top + ln(result)
        put(target, j, result)


@helper
def weigh(
    wide: Wide, mode: int, program: Program, operation: Ints, table: Floats, message: Floats
) -> None:
    entry = program.entry[program.starts[operation[FORWARD]] :]
    for j in range(operation[TARGETS]):
        value, factor = fetch(wide, message, j), fetch(wide, table, entry[j])
        put(message, j, value * factor if mode < LOGS else value + factor)


@helper
def sum_of(wide: Wide, mode: int, message: Floats, size: int) -> Value:
    result = fill(wide, 0.0 if mode < LOGS else -np.inf)
    for j in range(size):
        value = fetch(wide, message, j)
        result = result + value if mode < LOGS else larger(result, value)
    if mode == LOGS:
        top, result = larger(result, _LEAST_LOG), fill(wide, 0.0)
        for j in range(size):
            result = result + exp(fetch(wide, message, j) - top)
        result = top + ln(result)
    return result


@helper
def divide(wide: Wide, mode: int, message: Floats, size: int, by: Value) -> None:
    by = 1.0 / by if mode < LOGS else larger(by, _LEAST_LOG)
    for j in range(size):
        value = fetch(wide, message, j)
        put(message, j, value * by if mode < LOGS else value - by)


@helper
def hold(wide: Wide, lengths: Value, step: int, old: Floats, new: Floats, size: int) -> None:
    """In the lanes whose sequences are over, a step changes nothing."""
    for j in range(size):
        put(new, j, if_above(lengths, float(step), fetch(wide, new, j), fetch(wide, old, j)))


@helper
def copy(wide: Wide, source: Floats, target: Floats, size: int) -> None:
    for j in range(size):
        put(target, j, fetch(wide, source, j))


@helper
def stored_at(wide: Wide, program: Program, tape: Tape, group: int, step: int) -> int:
    size = tape.steps * program.stride + program.operations[-1, TARGETS]
    return (group * size + step * program.stride) * lanes_of(wide)  # type: ignore[no-any-return]


@helper
def deliver(
    wide: Wide, operation: Ints, tape: Tape, row: int, posterior: Floats, counts: Floats
) -> None:
    entries, lanes = operation[ENTRIES], lanes_of(wide)
    if operation[OWN_ROW] >= 0:
        for entry in range(entries):
            place = (operation[OWN_ROW] + entry) * _rows(wide, tape) + row
            put(tape.own, place, fetch(wide, posterior, entry))
    elif operation[KIND] == GATHERED:
        own = tape.configurations[operation[CONFIGURATION], tape.first_row + row * lanes :]
        for entry in range(entries, -(-entries // FOUR) * FOUR):
            put(posterior, entry, fill(wide, 0.0))
        for entry in range(0, entries, FOUR):
            scatter(wide, posterior, own, entry, counts[operation[VALUES] :])
    else:
        for entry in range(entries):
            counts[operation[VALUES] + entry] += total(fetch(wide, posterior, entry))


@helper
def posterior_of_map(
    wide: Wide, mode: int, program: Program, operation: Ints, values: Floats, table: Floats,
    source: Floats, slopes: Floats, weight: Value, posterior: Floats, counts: Floats,
) -> None:  # fmt: skip
    """Of each entry. Those of a shared table go straight to the counts."""
    starts, column, entry = program.starts[operation[FORWARD] :], program.column, program.entry
    shared, values = operation[KIND] == SHARED, values[operation[VALUES] :]
    counts, count = counts[operation[VALUES] :], starts[1] - starts[0]
    apart, spacing = _at(operation[FORWARD_COLUMNS]), _at(operation[FORWARD_ENTRIES])
    if apart and shared and mode < LOGS:
        for first in range(0, count, _TILE):
            for j in range(operation[TARGETS]):
                slope, at = fetch(wide, slopes, j) * weight, _at(starts[0] + j * count + first)
                place, own = _at(column[at]), _at(entry[at])
                for _ in range(min(_TILE, count - first)):
                    counts[own] += total(fetch(wide, source, place) * slope) * values[own]
                    place, own = place + apart, own + spacing
        return
    for j in range(operation[TARGETS]):
        terms, slope = range(_at(starts[j]), _at(starts[j + 1])), fetch(wide, slopes, j)
        if mode < LOGS and shared:
            slope = slope * weight
            for t in terms:
                counts[entry[t]] += total(fetch(wide, source, column[t]) * slope) * values[entry[t]]
            continue
        for t in terms:
            value = fetch(wide, source, column[t])
            factor = _factor(wide, shared, values, table, entry[t])
            share = value * factor * slope if mode < LOGS else chance(value + factor + slope)
            if shared:
                counts[entry[t]] += total(share * weight)
            else:
                put(posterior, entry[t], fetch(wide, posterior, entry[t]) + share * weight)


@helper
def chance(logs: Value) -> Value:
    return exp(smaller(logs, 0.0))
