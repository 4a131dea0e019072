"""The algebra of `gaussian.py`: between values, equations and statistics."""

import math
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Floats
from sepset.core.compiler import helper, kernel, routine
from sepset.core.moments import record_size

INTERCEPT, VARIANCE, SLOPES = range(3)
"""The columns of an equation."""

FLOOR = 1e-12
"""No learned variance is below this share of the usual one."""

LOG_TAU = math.log(math.tau)
_at = np.uint64


class Shape(NamedTuple):
    inputs: int
    outputs: int
    diagonal: bool
    tied: bool


@helper
def predecessors(shape: Shape, output: int) -> int:
    return 0 if shape.diagonal else shape.inputs + output


@helper
def size_of_record(shape: Shape) -> int:
    return record_size(shape.inputs + shape.outputs, shape.diagonal)


@routine
def _factorise(square: Floats, size: int, pivots: int, tolerance: float) -> None:
    """LDL' on the lower half, in place, for the first pivots. The rest becomes what they leave.

    A pivot that is all but explained by those before it is set to zero, and explains nothing.
    """
    for j in range(size):
        before = square[j, j]
        for k in range(min(j, pivots)):
            square[j, j] -= square[j, k] * square[j, k] * square[k, k]
        if j < pivots and abs(square[j, j]) <= tolerance * before:
            square[j, j] = 0.0
        for i in range(j + 1, size):
            for k in range(min(j, pivots)):
                square[i, j] -= square[i, k] * square[j, k] * square[k, k]
            if j < pivots:
                lost = square[j, j] == 0 and square[i, j] ** 2 > 1e-10 * before * square[i, i]
                square[j, i] = lost  # The upper half marks what a valid covariance cannot have.
                square[i, j] = square[i, j] / square[j, j] if square[j, j] else 0.0


@helper
def _regress(factors: Floats, row: int, count: int, slopes: Floats) -> None:
    """A row's slopes on the first variables, from their LDL'."""
    for k in range(count - 1, -1, -1):
        slopes[k] = factors[row, k]
        for i in range(k + 1, count):
            slopes[k] -= slopes[i] * factors[i, k]


@kernel
def to_equations(shape: Shape, values: Floats, work: Floats, equations: Floats) -> bool:
    """Say whether every covariance is positive semidefinite. Several outputs have no inputs."""
    inputs, outputs, square, valid = shape.inputs, shape.outputs, work[0], True
    for configuration in range(len(values)):
        own, noise = values[configuration], values[configuration, outputs * (1 + inputs) :]
        for i in range(len(square)):
            for j in range(i + 1):
                square[i, j] = noise[i * outputs + j]
        _factorise(square, len(square), len(square), 1e-14)
        for output in range(outputs):
            equation = equations[configuration, output]
            equation[INTERCEPT] = own[output * (1 + inputs)]
            equation[VARIANCE] = noise[output] if shape.diagonal else square[output, output]
            valid &= equation[VARIANCE] >= 0
            for k in range(inputs):
                equation[SLOPES + k] = own[1 + k]
            if not shape.diagonal:
                _regress(square, output, output, equation[SLOPES:])
                for k in range(output):
                    equation[INTERCEPT] -= equation[SLOPES + k] * own[k]
                    valid &= not square[k, output]
    return valid


@kernel
def oddities(shape: Shape, equations: Floats, records: Floats, usual: Floats) -> tuple[bool, int]:
    """Where there are rows: whether a variance is at its floor, and an idle input or -1."""
    _scales(shape, records, usual)
    floored, idle, size = False, -1, size_of_record(shape)
    for column in range(shape.inputs + shape.outputs):
        used, output = False, column - shape.inputs
        for configuration in range(len(equations)):
            if records[configuration * size] > 0 and output >= 0:
                floored |= (
                    equations[configuration, output, VARIANCE] <= 2 * FLOOR * usual[1, column]
                )
            elif records[configuration * size] > 0:
                used |= equations[configuration, 0, SLOPES + column] != 0
        idle = column if output < 0 and not used else idle
    return floored, idle


@kernel
def scales(shape: Shape, records: Floats, found: Floats) -> None:
    _scales(shape, records, found)


@routine
def _scales(shape: Shape, records: Floats, found: Floats) -> None:
    """Each number's mean, and a positive variance: within configurations if it varies there."""
    width, size = shape.inputs + shape.outputs, size_of_record(shape)
    for i in range(width):
        weight, mean, within, between = 0.0, 0.0, 0.0, 0.0
        for at in range(0, records.size, size):
            if records[at] > 0:
                apart, share = records[at + 1 + i] - mean, records[at] / (weight + records[at])
                between += share * weight * apart * apart if weight else 0.0
                weight, mean = weight + records[at], mean + share * apart
                within += records[at + 1 + width + (i if shape.diagonal else i * width + i)]
        variance = (within if within > FLOOR**2 * between else between) / weight if weight else 0.0
        constant = _is_rounding(variance, mean)
        found[0, i], found[1, i] = mean, max(mean * mean, 1.0) if constant else variance


@helper
def _is_rounding(variance: float, mean: float) -> bool:
    return variance <= 1e-29 * mean * mean + 1e-290


@kernel
def estimate(shape: Shape, records: Floats, usual: Floats, work: Floats, values: Floats) -> None:
    """Least squares. A configuration with no rows gets the overall mean and the usual variance."""
    inputs, outputs, diagonal = shape.inputs, shape.outputs, shape.diagonal
    width, size, square, pooled = inputs + outputs, size_of_record(shape), work[0], work[1]
    count, cut = records.size // size, outputs * (1 + inputs)
    _scales(shape, records, usual)
    pooled[:] = 0.0
    weight = 0.0
    for configuration in range(count):
        record, own = (
            records[configuration * size :],
            values[configuration * (values.size // count) :],
        )
        means, weight = record[1:] if record[0] > 0 else usual[0], weight + record[0]
        for i in range(len(square)):
            for j in range(i + 1):
                square[i, j] = (
                    record[1 + width + i * width + j] / record[0]
                    if record[0] > 0
                    else usual[1, i] * (i == j)
                )
            if i < inputs and _is_rounding(square[i, i], means[i]):
                square[i, i] = -1.0
        for i in range(len(square)):
            for j in range(min(i + 1, inputs)):
                square[i, j] = (
                    0.0 if i > j and min(square[i, i], square[j, j]) < 0 else square[i, j]
                )
        for i in range(inputs):
            square[i, i] = max(square[i, i], 0.0)
        _factorise(square, len(square), inputs, 1e-11)
        for output in range(outputs):
            row = own[output * (1 + inputs) :]
            _regress(square, inputs + output, inputs, row[1:])
            row[0] = means[inputs + output]
            for k in range(inputs):
                row[0] -= row[1 + k] * means[k]
            if diagonal:
                variance = (
                    record[1 + width + output] / record[0] if record[0] > 0 else usual[1, output]
                )
                own[cut + output] = max(variance, FLOOR * usual[1, output])
            for other in range(0 if diagonal else output + 1):
                own[cut + output * outputs + other] = square[inputs + output, inputs + other]
                pooled[output, other] += record[0] * square[inputs + output, inputs + other]
    for configuration in range(0 if diagonal else count):
        noise = values[configuration * (values.size // count) + cut :]
        for i in range(outputs):
            for j in range(i + 1):
                shared = shape.tied and weight > 0
                square[i, j] = pooled[i, j] / weight if shared else noise[i * outputs + j]
                noise[i * outputs + j] = noise[j * outputs + i] = square[i, j]
        _factorise(square, outputs, outputs, FLOOR)
        for i in range(outputs):
            # Raising a diagonal entry raises what the numbers before it leave unexplained.
            floor = FLOOR * max(usual[1, inputs + i], noise[i * outputs + i])
            noise[i * outputs + i] += max(floor - square[i, i], 0.0)


@kernel
def score(shape: Shape, equations: Floats, records: Floats) -> float:
    width, size, summed = shape.inputs + shape.outputs, size_of_record(shape), 0.0
    for configuration in range(len(equations)):
        record = records[configuration * size :]
        for output in range(shape.outputs if record[0] > 0 else 0):
            equation, own = equations[configuration, output], shape.inputs + output
            scatter = record[1 + width :]
            gap = record[1 + own] - equation[INTERCEPT]
            squares = scatter[own if shape.diagonal else own * width + own]
            for i in range(predecessors(shape, output)):
                slope = equation[SLOPES + i]
                across = scatter[own * width + i] - 0.5 * slope * scatter[i * width + i]
                for j in range(i):
                    across -= equation[_at(SLOPES + j)] * scatter[_at(i * width + j)]
                gap, squares = gap - slope * record[1 + i], squares - 2 * slope * across
            if equation[VARIANCE] > 0:
                summed -= 0.5 * record[0] * (LOG_TAU + math.log(equation[VARIANCE]))
                summed -= 0.5 * (max(squares, 0.0) + record[0] * gap * gap) / equation[VARIANCE]
    return summed
