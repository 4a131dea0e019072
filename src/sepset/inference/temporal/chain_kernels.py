"""The forward and backward passes over discrete messages, a sequence in each lane.

A step runs the operations of a `Program`. One either maps the message to a new one through a sparse
matrix, or weighs it in place. The forward pass stores what each map was given.

In the two linear modes a pass vouches for its result, or gives up. Underflow loses under 1e-300
of a message. That is harmless if every entry later exceeds `SMALL` again (DENSE), and it cannot
happen while every positive number does (SPARSE).
"""

from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.compiler import helper, kernel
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
_LARGE = 1e150
"""Caps backward messages, which may grow without end at states that the past rules out."""
_LEAST_LOG = -1e300

SHARED, GATHERED, OWN = range(3)
"""Where a table comes from: the parameters, their row for each step's evidence, or the densities."""

(
    SOURCE, TARGET, SOURCES, TARGETS, IN_PLACE, CLOSES, WATCHED, ALWAYS_SUMS,
    KIND, ENTRIES, VALUES, CONFIGURATION, OWN_ROW, CHOICE, COUNTED, ONE_TO_ONE, IS_MATRIX,
    FORWARD, FORWARD_COLUMNS, FORWARD_ENTRIES, BACKWARD, BACKWARD_COLUMNS, BACKWARD_ENTRIES, COLUMNS,
) = range(24)  # fmt: skip
"""An operation's columns. SOURCE and TARGET are places in a step's store, which is `stride` long
and is followed by the next step's. CLOSES marks the last operation on its target. OWN_ROW is where
an OWN table is, and where a posterior goes. FORWARD and BACKWARD are places in `starts`. Each is followed
by the distances between a row's columns and between its entries, if those are even, or else 0."""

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
    """A row for each of the `ROOMS`, as long as the widest."""


_TABLE, _POSTERIOR, _JOINT, _HELD, _SLOPES, _OTHER_SLOPES, ROOMS = range(7)


@helper
def _rows(wide: Wide, tape: Tape) -> int:
    return tape.lengths.size // lanes_of(wide) * tape.steps


@helper
def _look_up(wide: Wide, operation: Ints, tape: Tape, row: int, table: Floats) -> None:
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
def _rescale(wide: Wide, mode: int, operation: Ints, tape: Tape, row: int, table: Floats) -> Value:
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
def _map(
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
def _weigh(
    wide: Wide, mode: int, program: Program, operation: Ints, table: Floats, message: Floats
) -> None:
    entry = program.entry[program.starts[operation[FORWARD]] :]
    for j in range(operation[TARGETS]):
        value, factor = fetch(wide, message, j), fetch(wide, table, entry[j])
        put(message, j, value * factor if mode < LOGS else value + factor)


@helper
def _sum(wide: Wide, mode: int, message: Floats, size: int) -> Value:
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
def _divide(wide: Wide, mode: int, message: Floats, size: int, by: Value) -> None:
    by = 1.0 / by if mode < LOGS else larger(by, _LEAST_LOG)
    for j in range(size):
        value = fetch(wide, message, j)
        put(message, j, value * by if mode < LOGS else value - by)


@helper
def _hold(wide: Wide, lengths: Value, step: int, old: Floats, new: Floats, size: int) -> None:
    """In the lanes whose sequences are over, a step changes nothing."""
    for j in range(size):
        put(new, j, if_above(lengths, float(step), fetch(wide, new, j), fetch(wide, old, j)))


@helper
def _copy(wide: Wide, source: Floats, target: Floats, size: int) -> None:
    for j in range(size):
        put(target, j, fetch(wide, source, j))


@helper
def _stored_at(wide: Wide, program: Program, tape: Tape, group: int, step: int) -> int:
    size = tape.steps * program.stride + program.operations[-1, TARGETS]
    return (group * size + step * program.stride) * lanes_of(wide)  # type: ignore[no-any-return]


@kernel
def forward(
    wide: Wide, mode: int, program: Program, tape: Tape,
    entering: Floats, leaving: Floats, log_z: Floats, step_logs: Floats,
) -> bool:  # fmt: skip
    """Say whether it can vouch for the result. `step_logs` may be empty."""
    lanes, operations = lanes_of(wide), program.operations
    table, size = tape.work[_TABLE], operations[-1, TARGETS]
    for group in range(tape.lengths.size // lanes):
        lengths, first = fetch(wide, tape.lengths, group), operations[0, SOURCES]
        _copy(
            wide,
            entering[group * first * lanes :],
            tape.store[_stored_at(wide, program, tape, group, 0) :],
            first,
        )
        logs, product = fill(wide, 0.0), fill(wide, 1.0)
        for step in range(tape.steps):
            row, store = (
                group * tape.steps + step,
                tape.store[_stored_at(wide, program, tape, group, step) :],
            )
            gained, least = fill(wide, 0.0), fill(wide, 1.0)
            for operation in operations:
                target = store[operation[TARGET] * lanes :]
                _look_up(wide, operation, tape, row, table)
                if operation[KIND] == OWN:
                    gained = gained + _rescale(wide, mode, operation, tape, row, table)
                if operation[IN_PLACE]:
                    _weigh(wide, mode, program, operation, table, target)
                else:
                    source = store[operation[SOURCE] * lanes :]
                    _map(
                        wide, mode, program, operation, FORWARD, tape.values, table, source, target
                    )
                watched = mode == SPARSE or (mode == DENSE and operation[WATCHED])
                for j in range(operation[TARGETS] if watched else 0):
                    value = fetch(wide, target, j)
                    least = smaller(
                        least, if_above(value, 0.0, value, 1.0 if mode == SPARSE else 0.0)
                    )
            message = store[program.stride * lanes :]
            scale = _sum(wide, mode, message, size)
            scale = if_above(lengths, float(step), scale, 1.0 if mode < LOGS else 0.0)
            gained = if_above(lengths, float(step), gained, 0.0)
            put(tape.scales, row, scale)
            _divide(wide, mode, message, size, scale)
            if total(if_above(lengths, float(step), 0.0, 1.0)):
                _hold(wide, lengths, step, store, message, size)
            if mode < LOGS:
                least = smaller(if_above(lengths, float(step), least, 1.0), scale)
                if total(if_above(least + gained * 0.0, SMALL, 0.0, 1.0)):
                    return False
                product = product * scale
                last = step == tape.steps - 1
                if step_logs.size or last or total(if_above(product, SMALL, 0.0, 1.0)):
                    gained, product = gained + ln(product), fill(wide, 1.0)
            else:
                gained = gained + scale
            logs = logs + gained
            if step_logs.size:
                put(step_logs, row, gained)
        put(log_z, group, logs)
        last_store = tape.store[_stored_at(wide, program, tape, group, tape.steps) :]
        _copy(wide, last_store, leaving[group * size * lanes :], size)
    return True


@helper
def _deliver(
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
def _posterior_of_map(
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
            share = value * factor * slope if mode < LOGS else _chance(value + factor + slope)
            if shared:
                counts[entry[t]] += total(share * weight)
            else:
                put(posterior, entry[t], fetch(wide, posterior, entry[t]) + share * weight)


@helper
def _chance(logs: Value) -> Value:
    return exp(smaller(logs, 0.0))


@kernel
def backward(
    wide: Wide, mode: int, program: Program, tape: Tape, looks_ahead: bool, delivers: bool,
    weights: Floats, entering: Floats, leaving: Floats, counts: Floats,
) -> None:  # fmt: skip
    """Unless it `looks_ahead`, every step is answered as if it were the last."""
    lanes, operations = lanes_of(wide), program.operations
    table, posterior = tape.work[_TABLE], tape.work[_POSTERIOR]
    joint, held = tape.work[_JOINT], tape.work[_HELD]
    slopes, spare = tape.work[_SLOPES], tape.work[_OTHER_SLOPES]
    size, earliest = operations[-1, TARGETS], 0
    while not looks_ahead and earliest < len(operations) and operations[earliest, OWN_ROW] < 0:
        earliest += 1
    for group in range(tape.lengths.size // lanes):
        lengths = fetch(wide, tape.lengths, group)
        for step in range(tape.steps - 1, -1, -1):
            row, store = (
                group * tape.steps + step,
                tape.store[_stored_at(wide, program, tape, group, step) :],
            )
            weight = if_above(lengths, float(step), fetch(wide, weights, group), 0.0)
            if step == tape.steps - 1 or not looks_ahead:
                _copy(wide, entering[group * size * lanes :], slopes, size)
            message = store[program.stride * lanes :]
            if step == tape.steps - 1 or mode == LOGS:
                for j in range(size):
                    value, slope = fetch(wide, message, j), fetch(wide, slopes, j)
                    put(joint, j, value * slope if mode < LOGS else value + slope)
                _divide(wide, mode, slopes, size, _sum(wide, mode, joint, size))
            ragged = total(if_above(lengths, float(step), 0.0, 1.0)) > 0
            _copy(wide, slopes, held, size if ragged else 0)
            for index in range(len(operations) - 1, earliest - 1, -1):
                operation = operations[index]
                target, targets = store[operation[TARGET] * lanes :], operation[TARGETS]
                wanted = delivers and (operation[OWN_ROW] >= 0 or operation[COUNTED] > 0)
                direct = operation[KIND] == SHARED and not operation[IN_PLACE]
                same = operation[ONE_TO_ONE]
                _look_up(wide, operation, tape, row, table)
                for entry in range(operation[ENTRIES] if wanted and not (direct or same) else 0):
                    put(posterior, entry, fill(wide, 0.0))
                if operation[IN_PLACE]:
                    for j in range(targets if operation[CLOSES] and delivers else 0):
                        value, slope = fetch(wide, target, j), fetch(wide, slopes, j)
                        share = value * slope if mode < LOGS else _chance(value + slope)
                        put(joint, j, share * weight)
                    entries = program.entry[program.starts[operation[FORWARD]] :]
                    for j in range(targets if wanted and not same else 0):
                        share = fetch(wide, posterior, entries[j]) + fetch(wide, joint, j)
                        put(posterior, entries[j], share)
                    _weigh(wide, mode, program, operation, table, slopes)
                else:
                    if operation[TARGET] == program.stride:
                        _divide(wide, mode, slopes, targets, fetch(wide, tape.scales, row))
                    if wanted:
                        _posterior_of_map(
                            wide, mode, program, operation, tape.values, table,
                            store[operation[SOURCE] * lanes :], slopes, weight, posterior, counts,
                        )  # fmt: skip
                    _map(
                        wide, mode, program, operation, BACKWARD, tape.values, table, slopes, spare
                    )
                    slopes, spare = spare, slopes
                    for j in range(operation[SOURCES] if mode == SPARSE else 0):
                        put(slopes, j, smaller(fetch(wide, slopes, j), _LARGE))
                if wanted and not direct:
                    _deliver(wide, operation, tape, row, joint if same else posterior, counts)
            if ragged:
                _hold(wide, lengths, step, held, slopes, size)
        first = operations[0, SOURCES] if looks_ahead else 0
        _copy(wide, slopes, leaving[group * first * lanes :], first)
