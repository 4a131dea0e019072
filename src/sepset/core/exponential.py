"""exp for logarithms of probabilities. Without AVX-512, numpy's takes one number at a time."""

import math

from sepset.core.arrays import Floats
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
