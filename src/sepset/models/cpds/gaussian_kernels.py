"""The arithmetic of `gaussian.py`.

Rows that share a configuration go through vector lanes, a block at a time. Rows that each have
their own go one by one.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.compiler import helper, kernel, routine
from sepset.core.moments import add_point
from sepset.core.pointers import floats_at
from sepset.core.vectors import LANES, load, splat, store, total

INTERCEPT, VARIANCE, SLOPES = range(3)
"""The columns of an equation."""

BLOCK = 8 * LANES
STRIDE = BLOCK + 8
"""Between a block's columns. A power of two would make them evict each other from the cache."""
FLOOR = 1e-12
"""No learned variance is below this share of the usual one."""

_LOG_TAU = math.log(math.tau)
_at = np.uint64


class Shape(NamedTuple):
    inputs: int
    outputs: int
    diagonal: bool
    tied: bool


@helper
def _predecessors(shape: Shape, output: int) -> int:
    return 0 if shape.diagonal else shape.inputs + output


@helper
def _record_size(shape: Shape) -> int:
    width = shape.inputs + shape.outputs
    return 1 + width + (width if shape.diagonal else width * width)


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


@helper
def _copy_block(addresses: Ints, start: int, count: int, block: Floats) -> int:
    """Lay the columns side by side, padded to whole vectors with their first row."""
    padded = -(-count // LANES) * LANES
    for member in range(addresses.size):
        column, out = floats_at(addresses[member] + 8 * start), block[member * STRIDE :]
        for i in range(count):
            out[i] = column[i]
        for i in range(count, padded):
            out[i] = column[0]
    return padded


@kernel
def log_density(
    shape: Shape,
    equations: Floats,
    addresses: Ints,
    by_option: Ints,
    by_row: Array,
    work: Floats,
    logs: Floats,
) -> None:
    """Add to the (option, row) `logs`."""
    rows, width, outputs = logs.shape[1], addresses.size, shape.outputs
    result, constants = work[width * STRIDE :], work[(width + 1) * STRIDE :]
    for configuration in range(len(equations)):
        first = configuration * (1 + outputs)
        constants[first + outputs] = 0.0
        for output in range(outputs):
            variance = equations[configuration, output, VARIANCE]
            constants[first + output] = -0.5 / variance
            constants[first + outputs] -= 0.5 * (_LOG_TAU + math.log(variance))
    for start in range(0, rows, BLOCK):
        count = min(BLOCK, rows - start)
        padded = _copy_block(addresses, start, count, work)
        for option in range(by_option.size):
            for i in range(count if by_row.size else 0):
                own = _at(by_option[option] + by_row[_at(start + i)])
                single = constants[own * _at(1 + outputs) + _at(outputs)]
                for output in range(outputs):
                    gap = (
                        equations[own, _at(output), INTERCEPT]
                        - work[_at((shape.inputs + output) * STRIDE + i)]
                    )
                    for k in range(_predecessors(shape, output)):
                        gap += (
                            equations[own, _at(output), _at(SLOPES + k)] * work[_at(k * STRIDE + i)]
                        )
                    single += gap * gap * constants[own * _at(1 + outputs) + _at(output)]
                result[i] = single
            configuration = by_option[option]
            first = configuration * (1 + outputs)
            for lane in range(0, 0 if by_row.size else padded, LANES):
                summed = splat(constants[first + outputs])
                for output in range(outputs):
                    equation = equations[_at(configuration), _at(output)]
                    own_numbers = load(work, (shape.inputs + output) * STRIDE + lane)
                    gaps = splat(equation[INTERCEPT]) + splat(-1.0) * own_numbers
                    for k in range(_predecessors(shape, output)):
                        gaps = gaps + splat(equation[_at(SLOPES + k)]) * load(
                            work, k * STRIDE + lane
                        )
                    summed = summed + gaps * gaps * splat(constants[_at(first + output)])
                store(result, lane, summed)
            out = logs[option, start:]
            for i in range(count):
                out[i] += result[i]


@routine
def _merge(source: Floats, width: int, diagonal: bool, target: Floats) -> None:
    """Add one record to another, by Chan's rule."""
    if source[0] <= 0:
        return
    share = source[0] / (source[0] + target[0])
    for i in range(width - 1, -1, -1):
        apart = source[1 + i] - target[1 + i]
        for j in range(i if diagonal else 0, i + 1):
            at = _at(1 + width + (i if diagonal else i * width + j))
            across = apart * (source[_at(1 + j)] - target[_at(1 + j)]) if target[0] else 0.0
            target[at] += source[at] + share * target[0] * across
        target[1 + i] = target[1 + i] + share * apart if target[0] else source[1 + i]
    target[0] += source[0]


@kernel
def combine(shape: Shape, source: Floats, target: Floats) -> None:
    for at in range(0, source.size, _record_size(shape)):
        _merge(source[at:], shape.inputs + shape.outputs, shape.diagonal, target[at:])


@kernel
def accumulate(
    shape: Shape,
    addresses: Ints,
    by_option: Ints,
    by_row: Array,
    rows: int,
    weights: Floats,
    work: Floats,
    records: Floats,
) -> None:
    width, size, diagonal = addresses.size, _record_size(shape), shape.diagonal
    centred, shares = work[width * STRIDE :], work[2 * width * STRIDE :]
    weighted, record = shares[STRIDE:], shares[2 * STRIDE :]
    plain = not (weights.size or by_row.size)
    for start in range(0, rows, BLOCK):
        count = min(BLOCK, rows - start)
        if plain:
            _unweighted(addresses, start, count, diagonal, work, record)
            _merge(record, width, diagonal, records[by_option[0] * size :])
            continue
        padded = _copy_block(addresses, start, count, work)
        for option in range(by_option.size):
            if weights.size:
                given = weights[option, start:]
                for i in range(count):
                    # Products of such weights would be subnormal, which is a hundred times slower.
                    shares[i] = given[i] if given[i] > 1e-200 else 0.0
            else:
                shares[:count] = 1.0
            shares[count:padded] = 0.0
            for i in range(count if by_row.size else 0):
                if shares[i] > 0:
                    for member in range(width):
                        record[_at(member)] = work[_at(member * STRIDE + i)]
                    at = (by_option[option] + by_row[_at(start + i)]) * size
                    add_point(records, at, record, width, diagonal, shares[i])
            if not by_row.size:
                _weighted(work, width, padded, diagonal, shares, centred, weighted, record)
                _merge(record, width, diagonal, records[by_option[option] * size :])


@helper
def _dot(first: Floats, at: int, second: Floats, other: int, length: int) -> float:
    summed = splat(0.0)
    for lane in range(0, length, LANES):
        summed = summed + load(first, at + lane) * load(second, other + lane)
    return total(summed)


@routine
def _unweighted(
    addresses: Ints, start: int, count: int, diagonal: bool, block: Floats, record: Floats
) -> None:
    """A block's record in one pass, from the differences to its first row."""
    width, padded = addresses.size, -(-count // LANES) * LANES
    record[0] = count
    for member in range(width):
        column, out = floats_at(addresses[member] + 8 * start), block[member * STRIDE :]
        first, summed = column[0], 0.0
        for i in range(count):
            out[i] = column[i] - first
        out[count:padded] = 0.0
        for i in range(count):
            summed += out[i]
        record[1 + member] = summed / count
        for other in range(member if diagonal else 0, member + 1):
            products = _dot(block, member * STRIDE, block, other * STRIDE, padded)
            place = 1 + width + (member if diagonal else member * width + other)
            record[place] = products - summed * record[1 + other]
    for member in range(width):
        record[1 + member] += floats_at(addresses[member] + 8 * start)[0]


@routine
def _weighted(
    block: Floats, width: int, length: int, diagonal: bool,
    shares: Floats, centred: Floats, weighted: Floats, record: Floats,
) -> None:  # fmt: skip
    record[0] = 0.0
    for lane in range(0, length, LANES):
        record[0] += total(load(shares, lane))
    for member in range(width if record[0] > 0 else 0):
        mean = record[_at(1 + member)] = _dot(shares, 0, block, member * STRIDE, length) / record[0]
        if diagonal:
            summed = splat(0.0)
            for lane in range(0, length, LANES):
                apart = load(block, member * STRIDE + lane) + splat(-mean)
                summed = summed + apart * apart * load(shares, lane)
            record[_at(1 + width + member)] = total(summed)
            continue
        for lane in range(0, length, LANES):
            apart = load(block, member * STRIDE + lane) + splat(-mean)
            store(centred, member * STRIDE + lane, apart)
            store(weighted, lane, apart * load(shares, lane))
        for other in range(member + 1):
            place = _at(1 + width + member * width + other)
            record[place] = _dot(weighted, 0, centred, other * STRIDE, length)


@kernel
def oddities(shape: Shape, equations: Floats, records: Floats, usual: Floats) -> tuple[bool, int]:
    """Where there are rows: whether a variance is at its floor, and an idle input or -1."""
    _scales(shape, records, usual)
    floored, idle, size = False, -1, _record_size(shape)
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
    width, size = shape.inputs + shape.outputs, _record_size(shape)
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
    width, size, square, pooled = inputs + outputs, _record_size(shape), work[0], work[1]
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
    width, size, summed = shape.inputs + shape.outputs, _record_size(shape), 0.0
    for configuration in range(len(equations)):
        record = records[configuration * size :]
        for output in range(shape.outputs if record[0] > 0 else 0):
            equation, own = equations[configuration, output], shape.inputs + output
            scatter = record[1 + width :]
            gap = record[1 + own] - equation[INTERCEPT]
            squares = scatter[own if shape.diagonal else own * width + own]
            for i in range(_predecessors(shape, output)):
                slope = equation[SLOPES + i]
                across = scatter[own * width + i] - 0.5 * slope * scatter[i * width + i]
                for j in range(i):
                    across -= equation[_at(SLOPES + j)] * scatter[_at(i * width + j)]
                gap, squares = gap - slope * record[1 + i], squares - 2 * slope * across
            if equation[VARIANCE] > 0:
                summed -= 0.5 * record[0] * (_LOG_TAU + math.log(equation[VARIANCE]))
                summed -= 0.5 * (max(squares, 0.0) + record[0] * gap * gap) / equation[VARIANCE]
    return summed
