"""The junction tree for a block of rows at once, a row in each vector lane.

`circuit.py` compiles an elimination order to steps over registers, where a register is one table
entry for a whole block. A forward run gives each row's Z. The backward run gives dZ/d(register),
and with it expected counts and posteriors.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.compiler import helper, kernel
from sepset.core.factor_graph import Factors
from sepset.core.vectors import LANES, load, splat, store, total
from sepset.inference.exact.job import Job, Totals

INDICATE, GATHER, CONTRACT, LOAD = range(4)
"""The kinds of step.

INDICATE: 1 for each state of variable SOURCE that a row allows, else 0.
GATHER: multiply step LEFT's table, in place, by factor SOURCE at each row's observed states.
CONTRACT: sum terms, each an entry of factor SOURCE times one of step LEFT's and one of RIGHT's.
LOAD: factor SOURCE, of which each row has its own.
"""

# A step's columns. Its table is in SIZE registers from OUT; it has TERMS terms from FIRST.
KIND, OUT, SIZE, SOURCE, LEFT, RIGHT, FIRST, TERMS = range(8)
ONES = 0
"""The step, and the register, that is one in every lane."""
NO_FACTOR = -1

_SAFE_FLOOR = 1e-270
_RESCALE_BELOW = 1e-90

_at = np.uint64


class Circuit(NamedTuple):
    steps: Ints
    terms: Array
    """Three lists of uint32 places, in the order of the entries that they add to: (parameter, left,
    right) for a step's table, (parameter, out, right) for its left slopes, and (parameter, out,
    left) for its right ones. A GATHER has only the parameter."""
    sliced: Array
    """By variable, whether every row observes it, so that it is no table's axis."""


class Registers(NamedTuple):
    value: Floats
    slope: Floats
    """dZ/d(value), over Z."""
    scale: Floats
    """By step, what each lane's table was multiplied by."""
    floor: Floats
    """By step, a bound on the smallest positive entry; negated if the table was not rescaled."""
    lane: Floats
    base: Array

    @classmethod
    def of(cls, circuit: Circuit) -> "Registers":
        size, steps = (int(circuit.steps[-1, OUT]) + 1) * LANES, len(circuit.steps)
        memory = np.empty(2 * size + LANES + 8)
        # A vector that straddles two cache lines is twice as slow to load.
        memory = memory[-memory.ctypes.data // 8 % 8 :]
        value, slope, lane = memory[:size], memory[size : 2 * size], memory[2 * size :][:LANES]
        return cls(
            value,
            slope,
            np.empty((steps, LANES)),
            np.empty(steps),
            lane,
            np.empty(LANES, np.uint32),
        )


@kernel
def solve_blocks(
    graph: Factors,
    circuit: Circuit,
    codes: Array,
    column_of: Ints,
    weights: Floats,
    start: int,
    vectors: Floats,
    floors: Floats,
    job: Job,
    registers: Registers,
    totals: Totals,
) -> None:
    """Solve consecutive rows from `start`, one for each column of `totals.log_z`."""
    steps, value, slope = circuit.steps, registers.value, registers.slope
    root = steps[-1, OUT] * LANES
    value[:LANES] = 1.0
    for done in range(0, totals.log_z.shape[1], LANES):
        row, rows = start + done, min(LANES, totals.log_z.shape[1] - done)
        for step in steps:
            if step[KIND] == INDICATE:
                _indicate(step, codes, column_of[step[SOURCE]], row, rows, value)
        for vector in range(len(vectors)):
            values, log_z = vectors[vector], totals.log_z[vector, done : done + rows]
            log_z[:] = 0.0
            own = totals.posterior[vector, job.states :]
            for step in steps[: len(steps) if own.size else 0]:
                for entry in range(step[SIZE] if step[KIND] == LOAD else 0):
                    cells = own[graph.offset[step[SOURCE]] - job.own_from + entry, done:]
                    out = value[(step[OUT] + entry) * LANES :]
                    for lane in range(rows):
                        out[lane] = cells[lane]
                    out[rows:LANES] = 1.0
            doubtful = _forward(
                graph,
                circuit,
                codes,
                column_of,
                row,
                values,
                floors[vector],
                registers,
                log_z,
            )
            slope[root : root + LANES] = 0.0
            for lane in range(rows):
                z = value[root + lane]
                log_z[lane] += math.log(z) if z > 0 else -math.inf
                if doubtful and not log_z[lane] > job.trusted_above:
                    log_z[lane] = math.nan
                elif z > 0:
                    slope[root + lane] = (weights[row + lane] if weights.size else 1.0) / z
            if totals.counts.size + job.states:
                _backward(
                    graph,
                    circuit,
                    codes,
                    column_of,
                    row,
                    rows,
                    values,
                    registers,
                    job.place,
                    totals.counts[vector],
                )
            for step in steps[: len(steps) if totals.posterior.size else 0]:
                place, most = job.place[step[SOURCE]] if step[KIND] == INDICATE else -1, 1.0
                if step[KIND] == LOAD and totals.counts.size:
                    place, most = job.states + graph.offset[step[SOURCE]] - job.own_from, math.inf
                for state in range(step[SIZE] if place >= 0 else 0):
                    out = totals.posterior[vector, place + state, done:]
                    first = (step[OUT] + state) * LANES
                    for lane in range(rows):
                        out[lane] = min(value[_at(first + lane)] * slope[_at(first + lane)], most)


@helper
def _indicate(step: Ints, codes: Array, column: int, row: int, rows: int, value: Floats) -> None:
    card = step[SIZE]
    for state in range(card):
        out = (step[OUT] + state) * LANES
        known = rows if column >= 0 else 0
        for lane in range(known):
            code = codes[_at(column), _at(row + lane)]
            value[_at(out + lane)] = 1.0 if (code == state) | (code >= card) else 0.0
        for lane in range(known, LANES):
            value[_at(out + lane)] = 1.0


@helper
def _locate(
    graph: Factors,
    factor: int,
    sliced: Array,
    codes: Array,
    column_of: Ints,
    row: int,
    rows: int,
    base: Array,
) -> None:
    """Each lane's offset into a factor, from the states that every row observes."""
    for lane in range(LANES):
        base[lane] = 0
    for i in range(graph.start[factor], graph.start[factor + 1]):
        if sliced[graph.variable[i]]:
            column, stride = _at(column_of[graph.variable[i]]), np.uint32(graph.stride[i])
            for lane in range(rows):
                base[lane] += codes[column, _at(row + lane)] * stride


@helper
def _forward(
    graph: Factors,
    circuit: Circuit,
    codes: Array,
    column_of: Ints,
    row: int,
    values: Floats,
    floors: Floats,
    registers: Registers,
    log_z: Floats,
) -> bool:
    """Fill the registers, and add the scales to `log_z`. Say whether an underflow was possible."""
    steps, terms, value, base = circuit.steps, circuit.terms[0], registers.value, registers.base
    doubtful = False
    for number in range(len(steps)):
        step = steps[number]
        registers.floor[number] = -1.0
        if number == ONES or step[KIND] == INDICATE:
            continue
        factor, size, first = step[SOURCE], step[SIZE], step[FIRST]
        if step[KIND] == LOAD:
            registers.floor[number] = -floors[graph.offset[factor]]
            continue
        if step[KIND] == GATHER:
            _locate(graph, factor, circuit.sliced, codes, column_of, row, log_z.size, base)
            for entry in range(size):
                out, offset = _at((step[OUT] + entry) * LANES), terms[first + entry, 0]
                before = out if step[LEFT] != ONES else _at(0)
                for lane in range(_at(LANES)):
                    registers.lane[lane] = values[base[lane] + offset]
                store(value, out, load(value, before) * load(registers.lane, 0))
        else:
            _contract(step, step, terms, values, value, step[RIGHT] != ONES, value, value)
        floor = abs(registers.floor[step[LEFT]] * registers.floor[step[RIGHT]])
        floor *= floors[graph.offset[factor]] if factor != NO_FACTOR else 1.0
        floor *= size / step[TERMS]  # So that its reciprocal also bounds the largest entry.
        doubtful |= floor < _SAFE_FLOOR
        registers.floor[number] = -floor
        if floor < _RESCALE_BELOW:
            registers.floor[number] = _rescale(
                step, value, registers.scale[number], registers.lane, log_z
            )
    return doubtful


@helper
def _rescale(step: Ints, value: Floats, scale: Floats, lowest: Floats, log_z: Floats) -> float:
    """Bring each lane's largest entry near one. Return the smallest positive entry."""
    for lane in range(LANES):
        scale[lane], lowest[lane] = 0.0, 1.0
    for entry in range(step[OUT], step[OUT] + step[SIZE]):
        for lane in range(LANES):
            each = value[_at(entry * LANES + lane)]
            scale[lane] = each if each > scale[lane] else scale[lane]
            lowest[lane] = each if (each > 0) & (each < lowest[lane]) else lowest[lane]
    floor = 1.0
    for lane in range(LANES):
        top = scale[lane]
        scale[lane] = 1 / top if _SAFE_FLOOR < top < 1e-20 or top > 1 else 1.0
        if lane < log_z.size:
            floor = min(floor, lowest[lane] * scale[lane])
            if scale[lane] != 1:
                log_z[lane] += math.log(top)
    for entry in range(step[OUT], step[OUT] + step[SIZE]):
        for lane in range(LANES):
            value[_at(entry * LANES + lane)] *= scale[lane]
    return floor


@helper
def _backward(
    graph: Factors,
    circuit: Circuit,
    codes: Array,
    column_of: Ints,
    row: int,
    rows: int,
    values: Floats,
    registers: Registers,
    place: Ints,
    counts: Floats,
) -> None:
    steps, terms, value, slope = circuit.steps, circuit.terms[0], registers.value, registers.slope
    for number in range(len(steps) - 1, ONES, -1):
        step = steps[number]
        factor, size, first, start = step[SOURCE], step[SIZE], step[FIRST], step[OUT] * LANES
        if step[KIND] == GATHER and counts.size:
            if number + 1 == len(steps) or steps[number + 1, OUT] != step[OUT]:
                # The last step on this table: from here on its slopes are posteriors.
                for i in range(_at(start), _at(start + size * LANES)):
                    slope[i] *= value[i]
            _locate(graph, factor, circuit.sliced, codes, column_of, row, rows, registers.base)
            for lane in range(rows):
                base = registers.base[lane]
                for entry in range(size):
                    share = slope[_at(start + entry * LANES + lane)]
                    counts[base + terms[_at(first + entry), 0]] += share
        elif step[KIND] == CONTRACT:
            for entry in range(size if registers.floor[number] >= 0 else 0):
                for lane in range(LANES):
                    # The slope at an impossible entry is of no use, and might overflow.
                    at = _at(start + entry * LANES + lane)
                    slope[at] = slope[at] * registers.scale[number, lane] if value[at] > 0 else 0.0
            left, right, paired = steps[step[LEFT]], steps[step[RIGHT]], step[RIGHT] != ONES
            if _has_slopes(left, place):
                _contract(left, step, circuit.terms[1], values, slope, paired, value, slope)
            if _has_slopes(right, place):
                _contract(right, step, circuit.terms[2], values, slope, True, value, slope)
            term = _at(first)
            for entry in range(size if factor != NO_FACTOR and counts.size else 0):
                rate = load(slope, start + entry * LANES)
                for _ in range(step[TERMS] // size):
                    parameter, a, b = terms[term, 0], _at(terms[term, 1]), _at(terms[term, 2])
                    if values[parameter] and paired:
                        pair = load(value, a) * load(value, b)
                        counts[parameter] += values[parameter] * total(rate * pair)
                    elif values[parameter]:
                        counts[parameter] += values[parameter] * total(rate * load(value, a))
                    term += _at(1)


@helper
def _has_slopes(step: Ints, place: Ints) -> bool:
    return bool(step[OUT] != ONES and (step[KIND] != INDICATE or place[step[SOURCE]] >= 0))


@helper
def _contract(
    table: Ints, step: Ints, terms: Array, values: Floats, x: Floats, paired: bool, y: Floats,
    out: Floats,
) -> None:  # fmt: skip
    """Share `step`'s terms among `table`'s entries in `out`. Unless `paired`, `y` is ones."""
    term, weighted = _at(step[FIRST]), step[SOURCE] != NO_FACTOR
    each = np.uint32(step[TERMS]) // np.uint32(table[SIZE])
    for entry in range(table[OUT], table[OUT] + table[SIZE]):
        result = splat(0.0)
        for _ in range(each):
            weight = values[terms[term, 0]] if weighted else 1.0
            a, b = _at(terms[term, 1]), _at(terms[term, 2])
            if weight and paired:
                result = result + splat(weight) * (load(x, a) * load(y, b))
            elif weight:
                result = result + splat(weight) * load(x, a)
            term += _at(1)
        store(out, entry * LANES, result)
