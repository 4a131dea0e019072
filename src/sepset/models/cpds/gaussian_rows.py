"""The passes of `gaussian.py` over the data.

Rows that share a configuration go through vector lanes, a block at a time. Rows that each have
their own go one by one.
"""

import math

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.compiler import helper, kernel, routine
from sepset.core.moments import add_point
from sepset.core.pointers import floats_at
from sepset.core.vectors import LANES, load, splat, store, total
from sepset.models.cpds.gaussian_algebra import (
    INTERCEPT,
    LOG_TAU,
    SLOPES,
    VARIANCE,
    Shape,
    predecessors,
    size_of_record,
)

BLOCK = 8 * LANES
STRIDE = BLOCK + 8
"""Between a block's columns. A power of two would make them evict each other from the cache."""

_at = np.uint64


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
            constants[first + outputs] -= 0.5 * (LOG_TAU + math.log(variance))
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
                    for k in range(predecessors(shape, output)):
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
                    for k in range(predecessors(shape, output)):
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
    for at in range(0, source.size, size_of_record(shape)):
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
    width, size, diagonal = addresses.size, size_of_record(shape), shape.diagonal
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
