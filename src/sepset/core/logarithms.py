"""ln and ln gamma as plain arithmetic, so that a loop over them vectorises."""

import math

import numpy as np

from sepset.core.compiler import helper

_bits = np.uint64
_LN2, _LN_ROOT_2PI = math.log(2), math.log(2 * math.pi) / 2
_ROOT_HALF, _ONE = 0x3FE6A09E667F3BCD, 0x3FF0000000000000
_SERIES = tuple(2 / term for term in range(17, 0, -2))
_STIRLING = (-1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


@helper
def ln(x: float) -> float:
    """For positive numbers. For zero it is about -709, so that `x * ln(x)` is zero."""
    shifted = np.float64(x).view(_bits) + _bits(_ONE - _ROOT_HALF)
    power = np.int32(shifted >> _bits(52)) - np.int32(1023)
    rest = _bits((shifted & _bits((1 << 52) - 1)) + _bits(_ROOT_HALF)).view(np.float64)
    ratio = (rest - 1) / (rest + 1)
    series, square = 2 / 19, ratio * ratio
    for coefficient in _SERIES:
        series = series * square + coefficient
    # Only AVX-512 can convert 64-bit integers to floats.
    return float(np.float64(np.int32(power)) * _LN2 + ratio * series)


@helper
def ln_gamma(x: float) -> float:
    """For numbers from 1e-300 to 1e35, to about 1e-13: Stirling's series, eight steps up."""
    z, pairs = x + 8, x * (x + 7)
    inverse, series = 1 / z, 1 / 1188
    for coefficient in _STIRLING:
        series = series * (inverse * inverse) + coefficient
    steps = pairs * (pairs + 6) * (pairs + 10) * (pairs + 12)
    return (z - 0.5) * ln(z) - z + _LN_ROOT_2PI + series * inverse - ln(steps)
