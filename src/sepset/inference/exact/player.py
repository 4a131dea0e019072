"""Run a tape's instructions.

Tables hold scaled probabilities, and beside each a lower bound on its positive entries. Bounds
multiply as the tables do. A table is rescaled when its bound is low; if a product of bounds could
underflow all the same, the run is in doubt, and the caller plays the tape again in logarithms.
"""

import math

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.compiler import helper, kernel, routine
from sepset.core.factor_graph import Factors
from sepset.inference.exact import tape as t
from sepset.inference.exact.choices import choose_best
from sepset.inference.exact.contraction import (
    LOG_MAX,
    LOG_SUM,
    MAX,
    SUM,
    WHOLE,
    Operand,
    Part,
    add_shares,
    combine,
    contract,
    rescale,
)
from sepset.inference.exact.job import CHOSEN, MAXIMISED, Job, Totals
from sepset.inference.exact.tape import Tape, is_maximised, signed, write

OPEN, FILL, CLOSE = 1, 2, 4
"""An instruction's phases. Threads can share its FILL."""
ALL_PHASES = OPEN | FILL | CLOSE

SAME_STATE = -2
"""Less a state, it stands for a column in which every row has that state."""

_SAFE_FLOOR = 1e-280
_LOWEST, _HIGHEST = 1e-90, 1e60
_FLOOR, _CEILING, _EXPONENT = range(3)

Numbers = tuple[Floats, Floats, bool]
"""One parameter vector, its floors, and whether it is in logarithms."""
Results = tuple[Floats, Floats, float]
"""Where counts and posteriors go, and the weight of the counts."""

_at = np.uint64


@kernel
def solve_rows(
    graph: Factors,
    order: Ints,
    rows: tuple[Array, Ints, Floats, Ints],
    numbers: Numbers,
    job: Job,
    tape: Tape,
    most_terms: int,
    totals: Totals,
) -> float:
    """Solve each row that takes at most `most_terms`, under each vector. Return the mean terms.

    `rows` has the codes, each variable's column, the weights, and the numbers of the rows to solve.
    """
    (codes, column_of, weights, chosen), (vectors, floors, in_logs) = rows, numbers
    variables, all_terms = tape.variables, 0.0
    for index in range(chosen.size):
        row = chosen[index]
        for variable in range(column_of.size):
            column, card = column_of[variable], graph.cards[variable]
            state = signed(codes[_at(column), _at(row)]) if column >= 0 else card
            state = SAME_STATE - column if column <= SAME_STATE else state
            variables[variable, t.STATE] = state if state < card else 0
            variables[variable, t.COUNT] = 1 if state < card else card
        terms = write(graph, order, job, tape, most_terms)
        fits = terms >= 0 and tape.cells[t.WORK] <= tape.work.size
        all_terms += terms if fits else 4 * most_terms
        program = tape.program[: tape.cells[t.INSTRUCTIONS] if fits else 0]
        for vector in range(len(vectors)):
            own = vectors[vector], floors[vector], in_logs
            counts, posterior = totals.counts[vector], totals.posterior[vector, :, index]
            results = counts, posterior, weights[row] if weights.size else 1.0
            tape.work[t.LOG_Z] = math.nan
            for i in range(posterior.size - job.states):
                vectors[vector, job.own_from + i] = posterior[job.states + i]
            _play(tape, program, own, job, results, signed(ALL_PHASES), WHOLE)
            totals.log_z[vector, index] = tape.work[t.LOG_Z]
            if tape.work[t.LOG_Z] > -math.inf:
                _add_known(graph, tape, job, results)
            for i in range(posterior.size - job.states if counts.size else 0):
                posterior[job.states + i], counts[job.own_from + i] = counts[job.own_from + i], 0.0
    return all_terms / max(1, chosen.size)


@kernel
def play(
    tape: Tape, program: Ints, numbers: Numbers, job: Job, results: Results, phases: int, part: Part
) -> None:
    # A step makes the posterior strided, as it is for rows, so that one compilation serves both.
    _play(tape, program, numbers, job, (results[0], results[1][::1], results[2]), phases, part)


@kernel
def add_known(graph: Factors, tape: Tape, job: Job, results: Results) -> None:
    _add_known(graph, tape, job, results)


@helper
def _add_known(graph: Factors, tape: Tape, job: Job, results: Results) -> None:
    """The results for whatever was observed or chosen, which no instruction gives."""
    (counts, posterior, weight), variables, cells = results, tape.variables, tape.cells
    choosing = False
    for variable in range(graph.cards.size):
        if job.roles[variable] & CHOSEN or variables[variable, t.COUNT] == 1:
            choosing |= job.roles[variable] & CHOSEN > 0
            if job.place[variable] >= 0:
                state = t.state_of(tape, variable, variables[variable, t.PICK])
                is_max_marginal = job.roles[variable] & (MAXIMISED | CHOSEN) == MAXIMISED
                posterior[_at(job.place[variable] + state)] = 0.0 if is_max_marginal else 1.0
    for factor in range(graph.offset.size if choosing and counts.size else 0):
        entry = graph.offset[factor]
        for i in range(graph.start[factor], graph.start[factor + 1]):
            member = graph.variable[i]
            entry += t.state_of(tape, member, variables[member, t.PICK]) * graph.stride[i]
        counts[entry] += weight
    for i in range(t.CONSTANTS, cells[t.CONSTANTS_END] if counts.size and not choosing else 0):
        if cells[_at(i)] >= job.counted_from:
            counts[_at(cells[_at(i)] - job.counted_from)] += weight


@routine
def _play(
    tape: Tape, program: Ints, numbers: Numbers, job: Job, results: Results, phases: int, part: Part
) -> None:
    """Stop where ln Z turns out to be -inf, or in doubt, which makes it NaN."""
    nodes, work = tape.nodes, tape.work
    for index in range(len(program)):
        operation, node = program[index, t.OPERATION], program[index, t.NODE]
        if operation == t.BEGIN:
            _begin(tape, numbers)
        elif operation <= t.RIGHT_SLOPE:
            _make_table(tape, program[index], numbers, job, phases, part)
        elif operation == t.TOTAL:
            work[t.LOG_Z] = _total(tape, numbers)
            if work[t.DOUBT] and not work[t.LOG_Z] > job.trusted_above:
                work[t.LOG_Z] = math.nan
            if not work[t.LOG_Z] > -math.inf:
                return
        elif operation == t.CHOOSE:
            choose_best(tape, nodes[_at(node)], numbers[0], numbers[2])
        else:
            _add_results(tape, operation, node, numbers, job, results, phases, part)
        if work[t.DOUBT] and job.trusted_above == math.inf:
            work[t.LOG_Z] = math.nan
            return


@helper
def _begin(tape: Tape, numbers: Numbers) -> None:
    nodes, bounds = tape.nodes, tape.bounds
    tape.work[0], tape.work[t.LOG_Z], tape.work[t.DOUBT] = 0.0 if numbers[2] else 1.0, 0.0, 0.0
    for node in range(_at(tape.cells[t.NODES])):
        for kind in range(2):
            bounds[node, kind, _FLOOR] = bounds[node, kind, _CEILING] = 1.0
            bounds[node, kind, _EXPONENT] = 0.0
        if nodes[node, t.TABLE] >= 0:
            bounds[node, t.VALUE, _FLOOR] = numbers[1][_at(nodes[node, t.TABLE])]


@helper
def _operand(tape: Tape, values: Floats, node: int, kind: int, column: int) -> Operand:
    array = values if tape.nodes[_at(node), t.TABLE] >= 0 else tape.work
    return array, tape.nodes[_at(node), _at(kind)], signed(column)


@helper
def _make_table(
    tape: Tape, instruction: Ints, numbers: Numbers, job: Job, phases: int, part: Part
) -> None:
    """A step's value is left x right. An operand's slope is the step's slope x the other one."""
    (values, _, in_logs), nodes, work = numbers, tape.nodes, tape.work
    number, address = instruction[t.NODE], instruction[t.ADDRESS]
    step, side = nodes[_at(number)], instruction[t.OPERATION] - t.LEFT_SLOPE
    if side < 0:
        made, kind, column = number, t.VALUE, t.OWN
        x, x_column, y, y_column = step[t.LEFT], t.OF_LEFT, step[t.RIGHT], t.OF_RIGHT
    else:
        made, kind, column = step[t.LEFT + side], t.SLOPE, t.OF_LEFT + side
        x, x_column, y, y_column = number, t.OWN, step[t.RIGHT - side], t.OF_RIGHT - side
    size, bounds = nodes[_at(made), t.SIZE], tape.bounds[_at(made), _at(kind)]
    if phases & OPEN:
        nodes[_at(made), _at(kind)] = address
        for i in range(size):
            work[_at(address + i)] = -math.inf if in_logs else 0.0
    if phases & FILL:
        maximised = job.in_logs or is_maximised(step[t.SUMMED], job)
        contract(
            step, tape.cells, (LOG_MAX if maximised else LOG_SUM) if in_logs else maximised * MAX,
            (work, address, signed(column)),
            _operand(tape, values, x, kind, x_column), _operand(tape, values, y, t.VALUE, y_column),
            part,
        )  # fmt: skip
    if phases & CLOSE and not in_logs:
        a, b = tape.bounds[_at(x), _at(kind)], tape.bounds[_at(y), t.VALUE]
        bounds[_FLOOR], bounds[_EXPONENT] = a[_FLOOR] * b[_FLOOR], a[_EXPONENT] + b[_EXPONENT]
        bounds[_CEILING] = a[_CEILING] * b[_CEILING] * (step[t.TERMS] / size)
        if bounds[_FLOOR] < _SAFE_FLOOR:
            work[t.DOUBT] = 1.0
        if bounds[_FLOOR] < _LOWEST or bounds[_CEILING] > _HIGHEST:
            rescale(work[address : address + size], bounds)


@helper
def _total(tape: Tape, numbers: Numbers) -> float:
    """ln Z: from the fully observed factors and the roots, with a logarithm only now and then."""
    (values, _, in_logs), nodes, cells = numbers, tape.nodes, tape.cells
    log_z, pending, constants = 0.0, 1.0, cells[t.CONSTANTS_END] - t.CONSTANTS
    for i in range(-constants, cells[t.NODES]):
        if i < 0:
            factor = values[_at(cells[_at(cells[t.CONSTANTS_END] + i)])]
        elif nodes[_at(i), t.WIDTH]:
            continue
        else:
            factor = tape.work[_at(nodes[_at(i), t.VALUE])]
            log_z += tape.bounds[_at(i), t.VALUE, _EXPONENT] * math.log(2)
        if in_logs:
            log_z += factor
        elif 1e-140 < pending < 1e140 and factor > 1e-140:
            pending *= factor
        else:
            if i < 0 and factor < _SAFE_FLOOR:
                tape.work[t.DOUBT] = 1.0
            log_z += math.log(pending) + (math.log(factor) if factor > 0 else -math.inf)
            pending = 1.0
    return log_z + math.log(pending)


@helper
def _add_results(
    tape: Tape,
    operation: int,
    number: int,
    numbers: Numbers,
    job: Job,
    results: Results,
    phases: int,
    part: Part,
) -> None:
    """A leaf's expected counts, or the marginal of the variable that a step sums out."""
    (values, _, in_logs), (counts, posterior, weight) = numbers, results
    nodes, work, bounds = tape.nodes, tape.work, tape.bounds
    node, counting = nodes[_at(number)], operation <= t.RIGHT_COUNTS
    semiring = (LOG_MAX if job.in_logs else LOG_SUM) if in_logs else SUM
    zero, floor = -math.inf if in_logs else 0.0, bounds[_at(number), t.SLOPE, _FLOOR]
    variable = node[t.SUMMED] if operation == t.MARGINAL else tape.cells[_at(node[t.SCOPE])]
    count = 0 if counting else tape.variables[_at(variable), t.COUNT]
    for state in range(count if phases & OPEN else 0):
        work[_at(t.SCRATCH + state)] = zero
    if operation == t.TABLE_MARGINAL:
        floor *= bounds[_at(number), t.VALUE, _FLOOR]
        _table_marginal(work, node, count, semiring)
    else:
        left, right = bounds[_at(node[t.LEFT]), t.VALUE], bounds[_at(node[t.RIGHT]), t.VALUE]
        floor *= left[_FLOOR] * right[_FLOOR]
        target, scale = (work, signed(t.SCRATCH), signed(t.OF_SUMMED)), (1.0, math.nan)
        if counting:
            side, root = operation - t.LEFT_COUNTS, _at(node[t.ROOT])
            address = nodes[_at(node[t.LEFT + side]), t.VALUE] - job.counted_from
            target, z = (counts, address, t.OF_LEFT + side), work[_at(nodes[root, t.VALUE])]
            power = bounds[_at(number), t.SLOPE, _EXPONENT] + left[_EXPONENT] + right[_EXPONENT]
            power -= bounds[root, t.VALUE, _EXPONENT]
            if not in_logs:
                weight *= math.ldexp(1 / z, int(min(power, 1000))) if power else 1 / z
            scale = weight, z
        if phases & FILL:
            tables = (
                _operand(tape, values, number, t.SLOPE, t.OWN),
                _operand(tape, values, node[t.LEFT], t.VALUE, t.OF_LEFT),
                _operand(tape, values, node[t.RIGHT], t.VALUE, t.OF_RIGHT),
            )
            add_shares(node, tape.cells, semiring, target, tables, scale, part)
    if phases & CLOSE:
        total, least = zero, 0.0 if counting else math.inf
        for state in range(count):
            total = combine(semiring, total, work[_at(t.SCRATCH + state)])
            least = min(least, work[_at(t.SCRATCH + state)])
        # Nothing is built on these sums, so large ones can spare whatever underflowed.
        if floor < _SAFE_FLOOR and least < _SAFE_FLOOR * _HIGHEST and not in_logs:
            work[t.DOUBT] = 1.0
        if semiring == LOG_SUM and total > zero:
            # Huge logarithms are coarse, so the shares get a sum of their own.
            top, total, zero = total, 0.0, 0.0
            for state in range(t.SCRATCH, t.SCRATCH + count):
                work[_at(state)] = math.exp(work[_at(state)] - top)
                total += work[_at(state)]
        for state in range(count):
            share = work[_at(t.SCRATCH + state)]
            share = 0.0 if total == zero else share - total if job.in_logs else share / total
            posterior[_at(job.place[_at(variable)] + t.state_of(tape, variable, state))] = share


@helper
def _table_marginal(work: Floats, node: Ints, count: int, semiring: int) -> None:
    """From a table's value and slope, for its first axis."""
    width = node[t.SIZE] // count
    for state in range(count):
        value, slope = node[t.VALUE] + state * width, node[t.SLOPE] + state * width
        total = work[_at(t.SCRATCH + state)]
        if semiring == SUM:
            for i in range(width):
                total += work[_at(value + i)] * work[_at(slope + i)]
        else:
            for i in range(width):
                total = combine(semiring, total, work[_at(value + i)] + work[_at(slope + i)])
        work[_at(t.SCRATCH + state)] = total
