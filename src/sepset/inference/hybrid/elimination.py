"""Gaussian elimination on noisy linear equations, by Givens rotations without square roots.

Each Gaussian is an equation, `own - sum(slope * parent) = intercept + noise`. Two equations that
start with one unknown become a pivot for it and a remainder without it, whose noises are
independent. The pivots end as the posterior, in the form of a Gaussian network, and the remainders
that have no unknown left give the likelihood. Equations carry variances and never their inverses,
so a variance may be zero or tiny at no cost in accuracy.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.compiler import helper, kernel, routine
from sepset.core.moments import add_point
from sepset.core.pointers import floats_at
from sepset.models.cpds.gaussian_algebra import INTERCEPT, LOG_TAU, SLOPES, VARIANCE

ROW, OPTION = range(2)
"""The first slots hold these numbers, and the others the states of discrete variables."""

_at = np.uint64


class Groups(NamedTuple):
    """Lists of numbers, each with a place in some array that depends on the slots."""

    start: Ints
    member: Ints
    axis_start: Ints
    slot: Ints
    stride: Ints
    offset: Ints
    outputs: Ints
    diagonal: Ints


class Pattern(NamedTuple):
    """The later unknowns that each pivot can hold. Numbers past the unknowns are always known."""

    start: Ints
    later: Ints


class Inputs(NamedTuple):
    addresses: Ints
    """Of each number's column, or zero."""
    codes: Array
    slots: Ints
    """Each one's column of `codes` or -1, its states, and its stride among the options or zero."""
    first_row: int


class Work(NamedTuple):
    known: Floats
    """NaN for a blank."""
    mean: Floats
    point: Floats
    right: Floats
    noise: Floats
    variance: Floats
    equation: Floats
    """All zeros between uses."""
    sums: Floats
    pivots: Floats
    covariance: Floats
    states: Ints

    @classmethod
    def of(cls, pattern: Pattern, inputs: Inputs) -> "Work":
        count, entries = len(inputs.addresses), len(pattern.later)
        states = np.zeros(len(inputs.slots), np.int64)
        return cls(*np.zeros((8, count)), *np.zeros((2, entries)), states)  # type: ignore[call-arg]


@kernel
def solve(
    equations: Groups, coefficients: Floats, pattern: Pattern, inputs: Inputs, work: Work,
    table: Floats, masses: Floats, wanted: Groups, records: Floats,
) -> None:  # fmt: skip
    """Fill the (option, row) table with log-likelihoods, and count the point masses in each.

    If there are `records`, the table instead has weights, and each wanted group's posterior is
    added to its record.
    """
    for row in range(table.shape[1]):
        _read_numbers(inputs, row, work)
        for option in range(len(table)):
            if records.size and not table[option, row] > 1e-200:
                continue
            if not _read_states(inputs, row, option, work.states):
                table[option, row] = table[option, row] if records.size else -math.inf
                continue
            log_likelihood, count = _eliminate(equations, coefficients, pattern, work)
            if not records.size:
                table[option, row] = log_likelihood
                if masses.size:
                    masses[option, row] = count
            else:
                _substitute(pattern, work)
                _invert(pattern, work)
                _collect(wanted, pattern, work, table[option, row], records)


@kernel
def draw(
    equations: Groups, coefficients: Floats, pattern: Pattern, inputs: Inputs, work: Work,
    options: Ints, normals: Floats,
) -> None:  # fmt: skip
    """Turn (draw, unknown) standard normals into draws for one row, each under its option."""
    _read_numbers(inputs, 0, work)
    for index in range(options.size):
        if not index or options[index] != options[index - 1]:
            _read_states(inputs, 0, options[index], work.states)
            _eliminate(equations, coefficients, pattern, work)
            for i in range(normals.shape[1]):
                work.sums[i] = work.right[i]
        for i in range(normals.shape[1]):
            work.right[i] = work.sums[i] + math.sqrt(work.noise[i]) * normals[index, i]
        _substitute(pattern, work)
        for i in range(normals.shape[1]):
            normals[index, i] = work.mean[i]


@helper
def _read_numbers(inputs: Inputs, row: int, work: Work) -> None:
    for i in range(inputs.addresses.size):
        address = inputs.addresses[i]
        work.known[i] = (
            floats_at(address + 8 * (inputs.first_row + row))[0] if address else math.nan
        )


@helper
def _read_states(inputs: Inputs, row: int, option: int, states: Ints) -> bool:
    """Say whether the option agrees with what the row observes."""
    states[ROW], states[OPTION] = row, option
    for slot in range(OPTION + 1, states.size):
        column, card, stride = inputs.slots[slot, 0], inputs.slots[slot, 1], inputs.slots[slot, 2]
        code = np.int64(inputs.codes[column, inputs.first_row + row]) if column >= 0 else card
        states[slot] = option // stride % card if stride else code % card
        if stride and code < card and code != states[slot]:
            return False
    return True


@helper
def _place(groups: Groups, group: int, states: Ints) -> int:
    place = groups.offset[group]
    for axis in range(groups.axis_start[group], groups.axis_start[group + 1]):
        place += states[_at(groups.slot[_at(axis)])] * groups.stride[_at(axis)]
    return place  # type: ignore[no-any-return]


@routine
def _eliminate(
    groups: Groups, coefficients: Floats, pattern: Pattern, work: Work
) -> tuple[float, int]:
    unknowns, equation, known = pattern.start.size - 1, work.equation, work.known
    start, later, pivots = pattern.start, pattern.later, work.pivots
    work.noise[:unknowns] = -1.0  # No pivot yet.
    log_likelihood, masses = 0.0, 0
    for group in range(groups.offset.size):
        first, place = groups.start[group], _place(groups, group, work.states)
        width, outputs = groups.start[group + 1] - first, groups.outputs[group]
        for own in range(width - outputs, width):
            right, noise = coefficients[_at(place + INTERCEPT)], coefficients[_at(place + VARIANCE)]
            lead, size = unknowns, abs(right)
            for k in range(own if groups.diagonal[group] else 0, own + 1):
                member = groups.member[_at(first + k)]
                factor = 1.0 if k == own else -coefficients[_at(place + SLOPES + k)]
                if not math.isnan(known[_at(member)]):
                    right -= factor * known[_at(member)]
                    size += abs(factor * known[_at(member)])
                elif factor:
                    equation[_at(member)], lead = factor, min(lead, member)
            place += SLOPES + (0 if groups.diagonal[group] else width - 1)
            while lead < unknowns:
                i, lead = _at(lead), unknowns
                factor, equation[i] = equation[i], 0.0
                if factor * factor <= 1e-200 * noise:
                    for at in range(_at(start[i]), _at(start[i + _at(1)])):
                        lead = min(lead, later[at]) if equation[_at(later[at])] else lead
                elif work.noise[i] < 0:
                    for at in range(_at(start[i]), _at(start[i + _at(1)])):
                        pivots[at], equation[_at(later[at])] = (
                            equation[_at(later[at])] / factor,
                            0.0,
                        )
                    work.right[i], work.noise[i] = right / factor, noise / (factor * factor)
                    log_likelihood -= math.log(abs(factor)) if factor != 1 else 0.0
                    noise = -1.0
                else:
                    wider = noise + factor * factor * work.noise[i]
                    kept, gain = (
                        (noise / wider, factor * work.noise[i] / wider) if wider else (1.0, 0.0)
                    )
                    shrink = wider**-0.5 if wider > 1e60 else 1.0  # Or it might overflow.
                    for at in range(_at(start[i]), _at(start[i + _at(1)])):
                        old = equation[_at(later[at])]
                        new = old - factor * pivots[at]
                        # What cancels must vanish, or it would pass for a constraint.
                        new = new * shrink if abs(new) > 1e-14 * abs(old) else 0.0
                        equation[_at(later[at])], pivots[at] = new, kept * pivots[at] + gain * old
                    for at in range(_at(start[i]), _at(start[i + _at(1)])):
                        if equation[_at(later[at])]:
                            lead = later[at]
                            break
                    taken = factor * work.right[i]
                    work.right[i], work.noise[i] = (
                        kept * work.right[i] + gain * right,
                        kept * work.noise[i],
                    )
                    right, size, noise = (
                        (right - taken) * shrink,
                        (size + abs(taken)) * shrink,
                        wider * shrink * shrink,
                    )
                    log_likelihood += math.log(shrink) if shrink != 1 else 0.0
            if noise > 0:
                log_likelihood -= 0.5 * (LOG_TAU + math.log(noise) + right * right / noise)
            elif noise == 0:
                masses += 1
                log_likelihood += 0.0 if abs(right) <= 1e-10 * size else -math.inf
    return log_likelihood, masses


@helper
def _substitute(pattern: Pattern, work: Work) -> None:
    for i in range(work.known.size - 1, -1, -1):
        mean = work.known[i]
        if math.isnan(mean):
            mean = work.right[i]
            for at in range(_at(pattern.start[i]), _at(pattern.start[i + 1])):
                mean -= work.pivots[at] * work.mean[_at(pattern.later[at])]
        work.mean[i] = mean


@routine
def _invert(pattern: Pattern, work: Work) -> None:
    """The covariances at the pattern's places, by Takahashi's recursion."""
    start, later, slopes, sums = pattern.start, pattern.later, work.equation, work.sums
    for i in range(start.size - 2, -1, -1):
        own = range(_at(start[i]), _at(start[i + 1]))
        if not math.isnan(work.known[i]):
            continue
        for at in own:
            slopes[_at(later[at])], sums[_at(later[at])] = work.pivots[at], 0.0
        for at in own:
            k, slope = later[at], work.pivots[at]
            if math.isnan(work.known[_at(k)]):
                total = slope * work.variance[_at(k)]
                for other in range(_at(start[_at(k)]), _at(start[_at(k + 1)])):
                    j = _at(later[other])
                    sums[j] += slope * work.covariance[other]
                    total += slopes[j] * work.covariance[other]
                sums[_at(k)] += total
        variance = 0.0
        for at in own:
            work.covariance[at], slopes[_at(later[at])] = -sums[_at(later[at])], 0.0
            variance -= work.pivots[at] * work.covariance[at]
        work.variance[i] = work.noise[i] + max(variance, 0.0)


@routine
def _collect(groups: Groups, pattern: Pattern, work: Work, weight: float, records: Floats) -> None:
    for group in range(groups.offset.size):
        first, place = groups.start[group], _place(groups, group, work.states)
        width, diagonal = groups.start[group + 1] - first, groups.diagonal[group] > 0
        for k in range(width):
            work.point[_at(k)] = work.mean[_at(groups.member[_at(first + k)])]
        add_point(records, place, work.point, width, diagonal, weight)
        for k in range(width):
            a, row = (
                groups.member[_at(first + k)],
                place + 1 + width + (0 if diagonal else k * width),
            )
            if not math.isnan(work.known[_at(a)]):
                continue
            records[_at(row + k)] += weight * work.variance[_at(a)]
            for other in range(0 if diagonal else k):
                b = groups.member[_at(first + other)]
                if math.isnan(work.known[_at(b)]):
                    low, high = pattern.start[min(a, b)], pattern.start[min(a, b) + 1]
                    while high - low > 1:
                        middle = (low + high) >> 1
                        low, high = (
                            (middle, high) if pattern.later[middle] <= max(a, b) else (low, middle)
                        )
                    records[_at(row + other)] += weight * work.covariance[low]
