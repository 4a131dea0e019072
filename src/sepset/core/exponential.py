"""exp for logarithms of probabilities. Without AVX-512, numpy's takes one number at a time."""

import math

import numpy as np

from sepset.core.arrays import Floats, Ints, log
from sepset.core.compiler import helper, kernel
from sepset.core.vectors import Value, floor, if_above, larger, two_to

_LN2 = math.log(2)
_LOWEST = -700.0


@helper
def exp(logs: Value) -> Value:
    """For logarithms up to 700. Below 1e-304 the result is zero."""
    x = larger(logs, _LOWEST)
    power = floor(x * (1 / _LN2) + 0.5)
    rest = x - power * _LN2
    series = rest * (1 / 479001600) + 1 / 39916800
    for coefficient in _SERIES:
        series = series * rest + coefficient
    return if_above(logs, _LOWEST, series * two_to(power), 0.0)


_SERIES = tuple(1 / math.factorial(term) for term in range(10, -1, -1))


@kernel
def exponentiate(logs: Floats, out: Floats) -> None:
    for i in range(logs.size):
        out[i] = exp(logs[i])


def normalised_runs(logs: Floats, starts: Ints) -> Floats:
    """For runs of logarithms that lie end to end, each one's share of its run."""
    shares, sums = np.empty(len(logs)), np.empty((2, len(starts) - 1))
    _normalise(logs, starts, shares, sums[0], sums[1])
    return shares


def log_sums_of_runs(logs: Floats, starts: Ints) -> Floats:
    sums = np.empty((2, len(starts) - 1))
    _normalise(logs, starts, np.empty(len(logs)), sums[0], sums[1])
    return np.asarray(sums[0] + log(sums[1]))


@kernel
def _normalise(logs: Floats, starts: Ints, shares: Floats, tops: Floats, sums: Floats) -> None:
    for run in range(tops.size):
        tops[run] = -1e300
        for i in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
            tops[run] = larger(logs[i], tops[run])
        for i in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
            shares[i] = logs[i] - tops[run]
    for j in range(shares.size):
        shares[j] = exp(shares[j])
    for run in range(tops.size):
        total = 0.0
        for i in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
            total += shares[i]
        for i in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
            shares[i] /= total
        sums[run] = total
