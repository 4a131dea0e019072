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
from sepset.models.cpds.gaussian_algebra import INTERCEPT, LOG_TAU, SLOPES, VARIANCE

FILTER, SMOOTH, DRAW = range(3)
_SAME, _NIL = 1e-15, 1e-13
_at = np.uint64


class System(NamedTuple):
    entering: Ints
    leaving: Ints
    output: Ints
    """Each equation's number."""
    equations: Floats
    """(pattern, equation, column), with a slope for every number."""
    reach: Ints
    """(equation, 2): the range of numbers outside which its slopes are zero."""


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
    """(record, equation, row of loadings), and last the innovation's sd and its logarithm."""
    loadings: Floats
    """(record, source, row of loadings)"""
    sources: Ints


@helper
def _add(target: Floats, amount: float, source: Floats, size: int) -> None:
    for i in range(size):
        target[i] += amount * source[i]


@routine
def _reflect(
    loadings: Floats, row: int, first: int, stop: int, pivot: float, dots: Floats
) -> float:
    """Turn a row's loadings on these sources into one beside `pivot`. Give their joint length.

    `dots` comes as the pivot's own column times the pivot, and is left as its new column.
    """
    size, length = loadings.shape[1], pivot * pivot
    for source in range(first, stop):
        length += loadings[source, row] ** 2
        _add(dots, loadings[source, row], loadings[source], size if loadings[source, row] else 0)
    length = math.sqrt(length)
    for i in range(size):
        dots[i] /= length
    return length


@routine
def _make_record(
    system: System, tape: Tape, row: int, root: Floats, record: int, work: Floats
) -> None:
    cells, equations = tape.cells[row], system.equations[tape.pattern[row]]
    loadings, gains, count = tape.loadings[record], tape.gains[record], len(system.entering)
    numbers, size, sources = cells.size, loadings.shape[1], count
    tape.made_at[record] = row
    for source in range(len(loadings)):
        loadings[source, :] = 0.0
    for i in range(count):
        loadings[i, numbers + i] = 1.0
        for j in range(count):
            loadings[j, system.entering[i]] = tape.roots[record, i * count + j] = root[
                i * count + j
            ]
    for index, number in enumerate(system.output):
        slopes = equations[index, SLOPES:]
        for parent in range(system.reach[index, 0], system.reach[index, 1]):
            for source in range(sources if slopes[parent] and np.isnan(cells[parent]) else 0):
                loadings[source, number] += slopes[parent] * loadings[source, parent]
        if np.isnan(cells[number]):
            loadings[sources, number] = math.sqrt(equations[index, VARIANCE])
            sources += 1
        else:
            gains[index, size] = 0.0
            for source in range(sources):
                gains[index, size] += loadings[source, number] ** 2
    for index, number in enumerate(system.output):
        if np.isnan(cells[number]):
            continue
        gain, sd, left = gains[index], math.sqrt(equations[index, VARIANCE]), 0.0
        for source in range(sources):
            left += loadings[source, number] ** 2
        gain[:size] = 0.0
        if sd or left > _NIL**2 * gain[size]:
            length = gain[size] = _reflect(loadings, number, 0, sources, sd, gain)
            gain[size + 1] = math.log(length) + 0.5 * LOG_TAU
            for source in range(sources):
                _add(loadings[source], -loadings[source, number] / (length + sd), gain, size)
        else:
            gain[size] = 0.0
        for source in range(sources):
            loadings[source, number] = 0.0
    rank = 0
    for number in system.leaving:
        whole = left = 0.0
        for source in range(sources):
            whole += loadings[source, number] ** 2
            left += loadings[source, number] ** 2 * (source >= rank)
        if left > (_SAME**2) * whole:
            column = loadings[rank]
            sign, pivot = math.copysign(1.0, column[number]), abs(column[number])
            for i in range(size):
                column[i] *= sign
                work[i] = pivot * column[i]
            length = _reflect(loadings, number, rank + 1, sources, pivot, work)
            for i in range(size):
                column[i], work[i] = work[i], work[i] + column[i]
            for source in range(rank + 1, sources):
                _add(loadings[source], -loadings[source, number] / (length + pivot), work, size)
            rank += 1
        for source in range(rank, sources):
            loadings[source, number] = 0.0
    tape.sources[record] = max(sources, len(system.leaving))


@routine
def _suits(system: System, tape: Tape, row: int, root: Floats, record: int) -> bool:
    other, count = tape.made_at[record], len(system.entering)
    if tape.pattern[row] != tape.pattern[other]:
        return False
    for number in range(tape.cells.shape[1]):
        if np.isnan(tape.cells[row, number]) != np.isnan(tape.cells[other, number]):
            return False
    for i in range(count):
        apart = length = 0.0
        for j in range(i * count, i * count + i + 1):
            apart += (root[j] - tape.roots[record, j]) ** 2
            length += root[j] ** 2
        if apart > _SAME**2 * length:
            return False
    return True


@kernel
def forward(
    system: System, tape: Tape, entering: Floats, leaving: Floats,
    log_z: Floats, step_logs: Floats, work: Floats,
) -> None:  # fmt: skip
    """A message is the mean, and then the root by rows."""
    steps, numbers, size = (
        len(tape.cells) // len(tape.lengths),
        tape.cells.shape[1],
        tape.means.shape[1],
    )
    before, after, records = len(system.entering), len(system.leaving), 0
    for group in range(len(tape.lengths)):
        message, log_z[group], same_blanks = entering[group], 0.0, False
        for row in range(group * steps, group * steps + tape.lengths[group]):
            cells, mean, root = tape.cells[row], tape.means[row], message[before:]
            step, record = row - group * steps, -1
            if step and _suits(system, tape, row, root, tape.record_of[row - 1]):
                record = tape.record_of[row - 1]
            elif group and step < tape.lengths[group - 1]:
                record = tape.record_of[row - steps]
                record = record if _suits(system, tape, row, root, record) else -1
            if record < 0:
                record, records = records, records + 1
                _make_record(system, tape, row, root, record, work)
            tape.record_of[row] = record
            for number in range(size):
                shown = number < numbers and not np.isnan(cells[number])
                mean[number] = cells[number] if shown else 0.0
            for i in range(before):
                if np.isnan(cells[system.entering[i]]):
                    mean[system.entering[i]] = message[i]
            equations, logs = system.equations[tape.pattern[row]], 0.0
            for index, number in enumerate(system.output):
                low, high = system.reach[index, 0], system.reach[index, 1]
                slopes, parents, expected = equations[index, SLOPES + low :], mean[low:], 0.0
                for parent in range(high - low):
                    expected += slopes[parent] * parents[parent]
                work[index] = equations[index, INTERCEPT] + expected
                mean[number] = work[index] if np.isnan(cells[number]) else cells[number]
            for index, number in enumerate(system.output):
                mean[number] = work[index]
            for index, number in enumerate(system.output):
                if np.isnan(cells[number]):
                    continue
                gain, surprise = tape.gains[record, index], cells[number] - mean[number]
                if gain[size]:
                    surprise /= gain[size]
                    logs -= 0.5 * surprise * surprise + gain[size + 1]
                    _add(mean, surprise, gain, size)
                elif abs(surprise) > 1e-9 * (abs(cells[number]) + abs(mean[number])) + 1e-300:
                    logs = -np.inf
                mean[number] = cells[number]
            log_z[group] += logs
            if step_logs.size:
                step_logs[row] = logs
            message = leaving[group]
            same_blanks = step > 0 and record == tape.record_of[row - 1]
            for i, number in enumerate(system.leaving):
                message[i] = mean[number]
                for j in range(0 if same_blanks else after):
                    message[after + i * after + j] = tape.loadings[record, j, number]
        for i in range(0 if tape.lengths[group] else leaving.shape[1]):
            leaving[group, i] = message[i]


@routine
def _covariances(
    loadings: Floats, sources: int, spread: Floats, after: int, numbers: int, jointly: bool,
    products: Floats, found: Floats,
) -> None:  # fmt: skip
    """Of the old `z`, and of the numbers: the variances, or `jointly` the lower half."""
    size = loadings.shape[1]
    for source in range(after):
        products[source, :] = 0.0
        for other in range(after):
            _add(products[source], spread[source * after + other], loadings[other], size)
    for i in range(size):
        low = numbers if i >= numbers else 0 if jointly else i
        out = found[i, low:]
        out[: i + 1 - low] = 0.0
        for source in range(sources):
            own = products[source, low:] if source < after else loadings[source, low:]
            _add(out, loadings[source, i], own, i + 1 - low if loadings[source, i] else 0)


@kernel
def backward(
    system: System, tape: Tape, goal: int, entering: Floats, leaving: Floats, weights: Floats,
    noise: Floats, wanted: Ints, answers: Floats, records: Floats, work: Floats, found: Floats,
) -> None:  # fmt: skip
    """A message is the mean of `z`, and then its covariance. `answers` is (wanted, 2, row)."""
    steps, numbers, size = (
        len(tape.cells) // len(tape.lengths),
        tape.cells.shape[1],
        tape.means.shape[1],
    )
    before, after = len(system.entering), len(system.leaving)
    mean, products, length = work[0], work[1:], record_size(numbers, False)
    for group in range(len(tape.lengths)):
        message, known, pending = entering[group], -1, 0.0
        for row in range(group * steps + tape.lengths[group] - 1, group * steps - 1, -1):
            record = tape.record_of[row]
            loadings, sources = tape.loadings[record], tape.sources[record]
            for i in range(size):
                mean[i] = tape.means[row, i]
            for source in range(0 if goal == FILTER else sources if goal == DRAW else after):
                amount = message[source] if source < after else noise[row, source]
                _add(mean, amount, loadings[source], size)
            fresh = goal != DRAW and record != known
            if fresh:
                _covariances(
                    loadings,
                    sources,
                    message[after:],
                    after,
                    numbers,
                    records.size > 0,
                    products,
                    found,
                )
                known = record
            if goal != FILTER:
                steady = row < group * steps + tape.lengths[group] - 1
                for i in range(before if fresh else 0):
                    for j in range(i + 1):
                        new, at = found[numbers + i, numbers + j], before + i * before + j
                        scale = found[numbers + i, numbers + i] * found[numbers + j, numbers + j]
                        steady &= (new - leaving[group, at]) ** 2 <= _SAME**2 * scale
                        leaving[group, at] = leaving[group, before + j * before + i] = new
                known = known if steady or not fresh else -1
                message = leaving[group]
                for i in range(before):
                    message[i] = mean[numbers + i]
            for index, number in enumerate(wanted):
                answers[index, 0, row] = mean[number]
                answers[index, 1, row] = 0.0 if goal == DRAW else max(found[number, number], 0.0)
            if records.size and weights[group] > 0:
                at = tape.pattern[row] * length
                add_point(records, at, mean, numbers, False, weights[group])
                pending += weights[group]
                if row == group * steps or tape.record_of[row - 1] != known:
                    for i in range(numbers):
                        _add(records[at + 1 + numbers * (i + 1) :], pending, found[i], i + 1)
                    pending = 0.0
        for i in range(0 if tape.lengths[group] or goal == FILTER else leaving.shape[1]):
            leaving[group, i] = message[i]
