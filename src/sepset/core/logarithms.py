"""ln and ln gamma as plain arithmetic, so that a loop over them vectorises."""

import math

from sepset.core.compiler import helper
from sepset.core.vectors import Value, exponent, mantissa

_LN2, _LN_ROOT_2PI = math.log(2), math.log(2 * math.pi) / 2
_SERIES = tuple(2 / term for term in range(15, 0, -2))
_STIRLING = (-1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


@helper
def ln(x: Value) -> Value:
    """For positive numbers. For zero it is about -709, so that `x * ln(x)` is zero."""
    rest = mantissa(x)
    ratio = (rest - 1.0) / (rest + 1.0)
    square = ratio * ratio
    series = square * (2 / 19) + 2 / 17
    for coefficient in _SERIES:
        series = series * square + coefficient
    return exponent(x) * _LN2 + ratio * series


@helper
def ln_gamma(x: float) -> float:
    """For numbers from 1e-300 to 1e35, to about 1e-13: Stirling's series, eight steps up."""
    z, pairs = x + 8, x * (x + 7)
    inverse, series = 1 / z, 1 / 1188
    for coefficient in _STIRLING:
        series = series * (inverse * inverse) + coefficient
    steps = pairs * (pairs + 6) * (pairs + 10) * (pairs + 12)
    return float((z - 0.5) * ln(z) - z + _LN_ROOT_2PI + series * inverse - ln(steps))
