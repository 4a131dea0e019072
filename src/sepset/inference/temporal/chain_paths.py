"""The way back through a forward pass in logarithms, which picks one path: the best, or a draw."""

import math

import numpy as np

from sepset.core.arrays import Array, Floats
from sepset.core.compiler import helper, kernel
from sepset.core.random import uniform_at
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
    put,
)
from sepset.inference.temporal.chain_kernels import (
    CHOICE,
    CONFIGURATION,
    COUNTED,
    ENTRIES,
    FORWARD,
    GATHERED,
    IN_PLACE,
    IS_MATRIX,
    KIND,
    ONE_TO_ONE,
    OWN,
    OWN_ROW,
    SOURCE,
    SOURCES,
    TARGETS,
    VALUES,
    Program,
    Tape,
)

_at = np.uint64


@helper
def _best_sources(
    wide: Wide,
    values: Floats,
    count: int,
    source: Floats,
    lengths: Value,
    step: int,
    work: Floats,
    state: Array,
) -> None:
    """The usual case, a full matrix that all lanes share, in vectors."""
    table, found = work[0], work[1]
    for lane in range(state.size):
        found[state.size + lane] = state[lane]
        state[lane] *= count
    best, top = fill(wide, 0.0), fill(wide, -np.inf)
    for first in range(0, count, FOUR):
        gather(wide, values[first:], state, 0, table)
        for term in range(min(FOUR, count - first)):
            score = fetch(wide, source, first + term) + fetch(wide, table, term)
            best, top = if_above(score, top, float(first + term), best), larger(score, top)
    put(found, 0, if_above(lengths, float(step), best, fetch(wide, found, 1)))
    for lane in range(state.size):
        state[lane] = np.int32(found[lane])


@kernel
def trace_back(
    wide: Wide, program: Program, tape: Tape, key: np.uint64, weights: Floats,
    states: Array, choices: Array, counts: Floats,
) -> None:  # fmt: skip
    """Turn `states`, the (group, lane) entries of the last message, into those of the first.

    A `key` other than zero draws. With `weights`, the chosen entries are counted.
    """
    groups, lanes, operations, draws = len(states), lanes_of(wide), program.operations, 0
    rows, size = states.size * tape.steps, tape.steps * program.stride + operations[-1, TARGETS]
    column, entry = program.column, program.entry
    for group in range(groups):
        state, lengths = states[group], tape.lengths[group * lanes :]
        for step in range(tape.steps - 1, -1, -1):
            row = (group * tape.steps + step) * lanes
            for index in range(len(operations) - 1, -1, -1):
                operation = operations[index]
                in_place, choice, kind = operation[IN_PLACE], operation[CHOICE], operation[KIND]
                if in_place and choice < 0 and not weights.size:
                    continue
                starts = program.starts[operation[FORWARD] :]
                source = tape.store[
                    (group * size + step * program.stride + operation[SOURCE]) * lanes :
                ]
                values, spacing = tape.values[operation[VALUES] :], _at(1)
                if kind == OWN:
                    values, spacing = tape.own[operation[OWN_ROW] * rows + row :], _at(rows)
                if operation[IS_MATRIX] and choice < 0 and not (key or weights.size):
                    own_lengths = fetch(wide, tape.lengths, group)
                    _best_sources(
                        wide,
                        values,
                        operation[SOURCES],
                        source,
                        own_lengths,
                        step,
                        tape.work,
                        state,
                    )
                    continue
                if operation[ONE_TO_ONE] and not weights.size:
                    out = choices[choice, row:]
                    for lane in range(lanes):
                        out[lane] = state[lane]
                    continue
                for lane in range(lanes):
                    first = _at(lane if kind == OWN else 0)
                    if kind == GATHERED:
                        own = tape.configurations[_at(operation[CONFIGURATION])]
                        first = _at(own[_at(tape.first_row + row + lane)])
                    best, stop = _at(starts[_at(state[lane])]), _at(starts[_at(state[lane] + 1)])
                    chosen = -1
                    if step < lengths[lane] and best < stop:
                        top = -np.inf
                        for t in range(best, best if in_place else stop):
                            score = source[column[t] * _at(lanes) + _at(lane)]
                            score += values[first + entry[t] * spacing]
                            if key:  # The best under Gumbel noise is a draw.
                                draws += 1
                                score -= math.log(-math.log(uniform_at(key, draws) + 2.0**-54))
                            best, top = _at(t) if score > top else best, max(score, top)
                        state[lane], chosen = column[best], entry[best]
                    if choice >= 0:
                        choices[_at(choice), _at(row + lane)] = chosen
                    if weights.size:
                        weight = weights[group * lanes + lane]
                        for each in range(operation[ENTRIES] if kind == OWN else 0):
                            values[first + _at(each) * spacing] = weight * (each == chosen)
                        if operation[COUNTED] and chosen >= 0:
                            counts[operation[VALUES] + np.int64(first) + chosen] += weight
