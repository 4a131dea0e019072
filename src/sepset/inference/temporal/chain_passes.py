"""The forward and backward passes over discrete messages, a sequence in each lane.

A step runs the operations of a `Program`. The forward pass stores what each map was given.

In the two linear modes a pass vouches for its result, or gives up. Underflow loses under 1e-300
of a message. That is harmless if every entry later exceeds `SMALL` again (DENSE), and it cannot
happen while every positive number does (SPARSE).
"""

from sepset.core.arrays import Floats
from sepset.core.compiler import kernel
from sepset.core.vectors import Wide, fetch, fill, if_above, lanes_of, ln, put, smaller, total
from sepset.inference.temporal.chain_kernels import (
    BACKWARD,
    CLOSES,
    COUNTED,
    DENSE,
    ENTRIES,
    FORWARD,
    IN_PLACE,
    KIND,
    LARGE,
    LOGS,
    ONE_TO_ONE,
    OWN,
    OWN_ROW,
    SHARED,
    SMALL,
    SOURCE,
    SOURCES,
    SPARSE,
    TARGET,
    TARGETS,
    WATCHED,
    Program,
    Tape,
    chance,
    copy,
    deliver,
    divide,
    hold,
    look_up,
    map_message,
    posterior_of_map,
    rescale,
    stored_at,
    sum_of,
    weigh,
)

_TABLE, _POSTERIOR, _JOINT, _HELD, _SLOPES, _OTHER_SLOPES, ROOMS = range(7)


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
        copy(
            wide,
            entering[group * first * lanes :],
            tape.store[stored_at(wide, program, tape, group, 0) :],
            first,
        )
        logs, product = fill(wide, 0.0), fill(wide, 1.0)
        for step in range(tape.steps):
            row = group * tape.steps + step
            store = tape.store[stored_at(wide, program, tape, group, step) :]
            gained, least = fill(wide, 0.0), fill(wide, 1.0)
            for operation in operations:
                target = store[operation[TARGET] * lanes :]
                look_up(wide, operation, tape, row, table)
                if operation[KIND] == OWN:
                    gained = gained + rescale(wide, mode, operation, tape, row, table)
                if operation[IN_PLACE]:
                    weigh(wide, mode, program, operation, table, target)
                else:
                    source = store[operation[SOURCE] * lanes :]
                    map_message(
                        wide, mode, program, operation, FORWARD, tape.values, table, source, target
                    )
                watched = mode == SPARSE or (mode == DENSE and operation[WATCHED])
                for j in range(operation[TARGETS] if watched else 0):
                    value = fetch(wide, target, j)
                    least = smaller(
                        least, if_above(value, 0.0, value, 1.0 if mode == SPARSE else 0.0)
                    )
            message = store[program.stride * lanes :]
            scale = sum_of(wide, mode, message, size)
            scale = if_above(lengths, float(step), scale, 1.0 if mode < LOGS else 0.0)
            gained = if_above(lengths, float(step), gained, 0.0)
            put(tape.scales, row, scale)
            divide(wide, mode, message, size, scale)
            if total(if_above(lengths, float(step), 0.0, 1.0)):
                hold(wide, lengths, step, store, message, size)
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
        last_store = tape.store[stored_at(wide, program, tape, group, tape.steps) :]
        copy(wide, last_store, leaving[group * size * lanes :], size)
    return True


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
            row = group * tape.steps + step
            store = tape.store[stored_at(wide, program, tape, group, step) :]
            weight = if_above(lengths, float(step), fetch(wide, weights, group), 0.0)
            if step == tape.steps - 1 or not looks_ahead:
                copy(wide, entering[group * size * lanes :], slopes, size)
            message = store[program.stride * lanes :]
            if step == tape.steps - 1 or mode == LOGS:
                for j in range(size):
                    value, slope = fetch(wide, message, j), fetch(wide, slopes, j)
                    put(joint, j, value * slope if mode < LOGS else value + slope)
                divide(wide, mode, slopes, size, sum_of(wide, mode, joint, size))
            ragged = total(if_above(lengths, float(step), 0.0, 1.0)) > 0
            copy(wide, slopes, held, size if ragged else 0)
            for index in range(len(operations) - 1, earliest - 1, -1):
                operation = operations[index]
                target, targets = store[operation[TARGET] * lanes :], operation[TARGETS]
                wanted = delivers and (operation[OWN_ROW] >= 0 or operation[COUNTED] > 0)
                direct = operation[KIND] == SHARED and not operation[IN_PLACE]
                same = operation[ONE_TO_ONE]
                look_up(wide, operation, tape, row, table)
                for entry in range(operation[ENTRIES] if wanted and not (direct or same) else 0):
                    put(posterior, entry, fill(wide, 0.0))
                if operation[IN_PLACE]:
                    for j in range(targets if operation[CLOSES] and delivers else 0):
                        value, slope = fetch(wide, target, j), fetch(wide, slopes, j)
                        share = value * slope if mode < LOGS else chance(value + slope)
                        put(joint, j, share * weight)
                    entries = program.entry[program.starts[operation[FORWARD]] :]
                    for j in range(targets if wanted and not same else 0):
                        share = fetch(wide, posterior, entries[j]) + fetch(wide, joint, j)
                        put(posterior, entries[j], share)
                    weigh(wide, mode, program, operation, table, slopes)
                else:
                    if operation[TARGET] == program.stride:
                        divide(wide, mode, slopes, targets, fetch(wide, tape.scales, row))
                    if wanted:
                        posterior_of_map(
                            wide, mode, program, operation, tape.values, table,
                            store[operation[SOURCE] * lanes :], slopes, weight, posterior, counts,
                        )  # fmt: skip
                    map_message(
                        wide, mode, program, operation, BACKWARD, tape.values, table, slopes, spare
                    )
                    slopes, spare = spare, slopes
                    for j in range(operation[SOURCES] if mode == SPARSE else 0):
                        put(slopes, j, smaller(fetch(wide, slopes, j), LARGE))
                if wanted and not direct:
                    deliver(wide, operation, tape, row, joint if same else posterior, counts)
            if ragged:
                hold(wide, lengths, step, held, slopes, size)
        first = operations[0, SOURCES] if looks_ahead else 0
        copy(wide, slopes, leaving[group * first * lanes :], first)
