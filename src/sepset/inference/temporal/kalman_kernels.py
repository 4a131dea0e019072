"""The Kalman filter and smoother in square-root form, by orthogonal reflections alone.

The state is `mean + root @ z` for standard normal `z`. A step writes each of its numbers as a mean
plus a row of loadings on `z` and on its own noises. Reflections turn those sources of randomness
into three kinds: what each observation reveals, the next `z`, and a rest that the future never
sees. The old `z` is carried along as more rows, so the smoother only substitutes. Nothing is
inverted or subtracted, and singular covariances need no care.

Loadings do not depend on the observed values. A step uses an earlier one's record of them if it
starts from the same root and has the same blanks, which soon holds for nearly all.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Floats, Ints
from sepset.core.compiler import helper, kernel, routine
from sepset.core.moments import add_point, record_size
from sepset.core.vectors import LANES, load, splat, store
from sepset.models.cpds.gaussian_algebra import LOG_TAU

FILTER, SMOOTH, DRAW = range(3)
_SAME, _NIL = 1e-15, 1e-13


class System(NamedTuple):
    """A column has an entry for each number and then for the old `z`, padded to whole vectors."""

    entering: Ints
    leaving: Ints
    output: Ints
    """The numbers that have equations, parents first."""
    causes: Ints
    """The numbers that are parents, in the same order."""
    slopes: Floats
    """(pattern, cause): a column of its effects, as far as the last output."""
    intercepts: Floats
    """By pattern, a column."""
    sds: Floats


class Tape(NamedTuple):
    cells: Floats
    """(row, number), with NaN for a blank."""
    pattern: Ints
    """By row."""
    lengths: Ints
    means: Floats
    """By row, the filtered means of the numbers and then of the old `z`."""
    record_of: Ints
    made_at: Ints
    """By record, as the rest: its row."""
    roots: Floats
    """The root that it started from."""
    gains: Floats
    """(record, observation): a column."""
    innovations: Floats
    """(record, observation): the sd, and the logarithm of the density's divisor."""
    loadings: Floats
    """(record, source): a column."""
    sources: Ints


@helper
def _add(target: Floats, amount: float, source: Floats) -> None:
    for at in range(0, source.size if amount else 0, LANES):
        store(target, at, load(target, at) + load(source, at) * amount)


@helper
def _clear(column: Floats) -> None:
    for at in range(0, column.size, LANES):
        store(column, at, splat(0.0))


@helper
def _length(loadings: Floats, row: int, first: int, stop: int) -> float:
    """Its square."""
    squares = 0.0
    for source in range(first, stop):
        squares += loadings[source, row] ** 2
    return squares


@routine
def _reflect(loadings: Floats, row: int, first: int, stop: int, work: Floats) -> float:
    """Move a row's loadings on these sources to the first of them, and give the result."""
    length, largest = math.sqrt(_length(loadings, row, first, stop)), first
    for source in range(first, stop):
        work[source] = loadings[source, row]
        largest = source if abs(work[source]) > abs(work[largest]) else largest
    # With the largest as the pivot, small loadings keep their digits beside huge ones.
    pivot, work[largest] = work[largest], work[first]
    for at in range(0, loadings.shape[1] if length else 0, LANES):
        old = load(loadings[largest], at)
        store(loadings[largest], at, load(loadings[first], at))
        new = old * pivot
        for source in range(first + 1, stop):
            new = new + load(loadings[source], at) * work[source]
        new = new * (1 / length)
        store(loadings[first], at, new)
        change = (new + old * math.copysign(1, pivot)) * (-1 / (length + abs(pivot)))
        for source in range(first + 1, stop):
            store(loadings[source], at, load(loadings[source], at) + change * work[source])
    return length


@routine
def _add_magnitudes(system: System, pattern: int, sizes: Floats) -> None:
    """What each number would come to if nothing cancelled, which sets its rounding error."""
    for index, cause in enumerate(system.causes):
        for number in system.output:
            sizes[number] += abs(system.slopes[pattern, index, number]) * sizes[cause]


@routine
def _make_record(
    system: System, tape: Tape, row: int, root: Floats, record: int, work: Floats
) -> None:
    cells = tape.cells[row]
    slopes = system.slopes[tape.pattern[row]]
    sds = system.sds[tape.pattern[row]]
    loadings, count, sources = tape.loadings[record], len(system.entering), len(system.entering)
    tape.made_at[record] = row
    for source in range(len(loadings)):
        _clear(loadings[source])
    for i in range(count):
        loadings[i, cells.size + i] = 1.0
        for j in range(i + 1):
            tape.roots[record, i * count + j] = root[i * count + j]
            loadings[j, system.entering[i]] = root[i * count + j]
    for number in system.output:
        if np.isnan(cells[number]):
            loadings[sources, number] = sds[number]
            sources += 1
    for index, cause in enumerate(system.causes):
        for source in range(sources if np.isnan(cells[cause]) else 0):
            _add(loadings[source], loadings[source, cause], slopes[index])
    sizes, exact = work[1], False
    for number in system.output:
        exact |= not sds[number] and not np.isnan(cells[number])
    for number in range(cells.size if exact else 0):
        sizes[number] = math.sqrt(_length(loadings, number, 0, sources))
    if exact:
        _add_magnitudes(system, tape.pattern[row], sizes)
    observed = 0
    for number in system.output:
        if np.isnan(cells[number]):
            continue
        gain, innovation = tape.gains[record, observed], tape.innovations[record, observed]
        innovation[0], observed = 0.0, observed + 1
        if sds[number] or _length(loadings, number, 0, sources) > (_NIL * sizes[number]) ** 2:
            signal = _reflect(loadings, number, 0, sources, work[0]) if sources else 0.0
            innovation[0] = math.sqrt(signal**2 + sds[number] ** 2)
            innovation[1] = math.log(innovation[0]) + 0.5 * LOG_TAU
            _clear(gain)
            _add(gain, signal / innovation[0], loadings[0])
            for at in range(0, gain.size if signal else 0, LANES):
                store(loadings[0], at, load(loadings[0], at) * (sds[number] / innovation[0]))
        for source in range(sources):
            loadings[source, number] = 0.0
    rank = 0
    for number in system.leaving:
        # What is left of a number that follows from others is rounding, and not noise.
        whole = (
            sizes[number] ** 2
            if exact
            else 0.0
            if sds[number]
            else _length(loadings, number, 0, rank)
        )
        if _length(loadings, number, rank, sources) > _NIL**2 * whole:
            _reflect(loadings, number, rank, sources, work[0])
            rank += 1
        gone = exact and _length(loadings, number, 0, rank) <= _NIL**2 * whole
        for source in range(0 if gone else rank, sources):
            loadings[source, number] = 0.0
    tape.sources[record] = max(sources, len(system.leaving))


@helper
def _suits(system: System, tape: Tape, row: int, root: Floats, record: int) -> bool:
    other, count = tape.made_at[record], len(system.entering)
    same: bool = tape.pattern[row] == tape.pattern[other]
    for number in range(tape.cells.shape[1]):
        same &= np.isnan(tape.cells[row, number]) == np.isnan(tape.cells[other, number])
    for i in range(count if same else 0):
        apart = length = 0.0
        own, known = root[i * count :], tape.roots[record, i * count :]
        for j in range(i + 1):
            apart += (own[j] - known[j]) ** 2
            length += own[j] ** 2
        same &= apart <= _SAME**2 * length
    return same


@helper
def _filter(system: System, tape: Tape, row: int, message: Floats, work: Floats) -> float:
    """Work out a row's means, and give its log-likelihood: NaN if rounding would swamp it."""
    cells, record, slopes = tape.cells[row], tape.record_of[row], system.slopes[tape.pattern[row]]
    mean, sizes = work[0], work[1]
    _clear(mean)
    _add(mean, 1.0, system.intercepts[tape.pattern[row]])
    for i, number in enumerate(system.entering):
        mean[number] = message[i]
    for index, cause in enumerate(system.causes):
        _add(mean, mean[cause] if np.isnan(cells[cause]) else cells[cause], slopes[index])
    logs, observed = 0.0, 0
    for number in system.output:
        if np.isnan(cells[number]):
            continue
        surprise, innovation = cells[number] - mean[number], tape.innovations[record, observed]
        if innovation[0]:
            if 0 < system.sds[tape.pattern[row], number] < _SAME * abs(surprise):
                logs = np.nan
            surprise /= innovation[0]
            logs -= 0.5 * surprise * surprise + innovation[1]
            _add(mean, surprise, tape.gains[record, observed])
        elif surprise:
            for each in range(cells.size):
                sizes[each] = abs(mean[each] if np.isnan(cells[each]) else cells[each])
            _add_magnitudes(system, tape.pattern[row], sizes)
            logs = logs if abs(surprise) <= 1e-9 * sizes[number] else -np.inf
        observed += 1
    for number in range(tape.means.shape[1]):
        shown = number < cells.size and not np.isnan(cells[number])
        tape.means[row, number] = cells[number] if shown else mean[number]
    return logs


@kernel
def forward(
    system: System, tape: Tape, entering: Floats, leaving: Floats,
    log_z: Floats, step_logs: Floats, work: Floats,
) -> None:  # fmt: skip
    """A message is the mean, and then the root by rows."""
    steps = len(tape.cells) // len(tape.lengths)
    before, after, records = len(system.entering), len(system.leaving), 0
    for group in range(len(tape.lengths)):
        message, log_z[group] = entering[group], 0.0
        for step in range(tape.lengths[group]):
            row, root, record = group * steps + step, message[before:], -1
            for other in (row - 1, row - steps):
                exists = (
                    step > 0
                    if other == row - 1 and steps > 1
                    else group > 0 and step < tape.lengths[group - 1]
                )
                if record < 0 and exists and _suits(system, tape, row, root, tape.record_of[other]):
                    record = tape.record_of[other]
            if record < 0:
                record, records = records, records + 1
                _make_record(system, tape, row, root, record, work)
            tape.record_of[row] = record
            logs = _filter(system, tape, row, message, work)
            log_z[group] += logs
            if step_logs.size:
                step_logs[row] = logs
            message, same_root = leaving[group], step > 0 and record == tape.record_of[row - 1]
            for i, number in enumerate(system.leaving):
                message[i] = tape.means[row, number]
                for j in range(0 if same_root else after):
                    message[after + i * after + j] = tape.loadings[record, j, number]
        for i in range(0 if tape.lengths[group] else leaving.shape[1]):
            leaving[group, i] = message[i]


@routine
def _covariances(
    loadings: Floats, sources: int, spread: Floats, after: int, first: int, stop: int,
    products: Floats, found: Floats,
) -> None:  # fmt: skip
    """The lower half of the block from `first` to `stop`, and in the last row all the variances."""
    for at in range(0, loadings.shape[1], LANES):
        variances = splat(0.0)
        for source in range(sources):
            product = splat(0.0) if source < after else load(loadings[source], at)
            for other in range(after if source < after else 0):
                product = product + load(loadings[other], at) * spread[source * after + other]
            store(products[source], 0, product)
            variances = variances + product * load(loadings[source], at)
        store(found[-1], at, variances)
        for i in range(max(first, at), stop if at + LANES > first else 0):
            row = splat(0.0)
            for source in range(sources):
                row = row + load(products[source], 0) * loadings[source, i]
            store(found[i], at, row)


@kernel
def backward(
    system: System, tape: Tape, goal: int, entering: Floats, leaving: Floats, weights: Floats,
    noise: Floats, wanted: Ints, answers: Floats, records: Floats, work: Floats, found: Floats,
) -> None:  # fmt: skip
    """A message is the mean of `z`, and then its covariance. `answers` is (wanted, 2, row)."""
    steps, numbers = len(tape.cells) // len(tape.lengths), tape.cells.shape[1]
    before, after, size = len(system.entering), len(system.leaving), tape.means.shape[1]
    mean, block = work[0], 0 if records.size else size if goal == FILTER else numbers
    for group in range(len(tape.lengths)):
        message, known, pending = entering[group], -1, 0.0
        last = group * steps + tape.lengths[group] - 1
        for row in range(last, group * steps - 1, -1):
            record = tape.record_of[row]
            loadings, sources = tape.loadings[record], tape.sources[record]
            for at in range(0, mean.size, LANES):
                change = splat(0.0)
                for source in range(0 if goal == FILTER else sources if goal == DRAW else after):
                    amount = message[source] if source < after else noise[row, source]
                    change = change + load(loadings[source], at) * amount
                store(mean, at, change)
            for i in range(size):
                mean[i] += tape.means[row, i]
            fresh = goal != DRAW and record != known
            if fresh:
                _covariances(
                    loadings, sources, message[after:], after, block, size, work[1:], found
                )
                known = record
            if goal != FILTER:
                steady, message = row < last, leaving[group]
                for i in range(before):
                    message[i] = mean[numbers + i]
                    for j in range(i + 1 if fresh else 0):
                        new, at = found[numbers + i, numbers + j], before + i * before + j
                        scale = found[-1, numbers + i] * found[-1, numbers + j]
                        steady &= (new - message[at]) ** 2 <= _SAME**2 * scale
                        message[at] = message[before + j * before + i] = new
                known = known if steady or not fresh else -1
            for index, number in enumerate(wanted):
                answers[index, 0, row] = mean[number]
                answers[index, 1, row] = 0.0 if goal == DRAW else max(found[-1, number], 0.0)
            if records.size and weights[group] > 0:
                at = tape.pattern[row] * record_size(numbers, False)
                add_point(records, at, mean, numbers, False, weights[group])
                pending += weights[group]
                if row == group * steps or tape.record_of[row - 1] != known:
                    for i in range(numbers):
                        scatter, own = records[at + 1 + numbers * (i + 1) :], found[i]
                        for j in range(i + 1):
                            scatter[j] += pending * own[j]
                    pending = 0.0
        for i in range(0 if tape.lengths[group] or goal == FILTER else leaving.shape[1]):
            leaving[group, i] = message[i]
