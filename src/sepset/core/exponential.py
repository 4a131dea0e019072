"""exp for arrays of logarithms. Without AVX-512, numpy's takes one number at a time."""

import math

import numpy as np

from sepset.core.arrays import Floats
from sepset.core.compiler import kernel

_LN2 = math.log(2)
_LOWEST = -700.0


@kernel
def exponentiate(logs: Floats, out: Floats) -> None:
    """For logarithms up to zero. Below 1e-304 the result is zero."""
    for i in range(logs.size):
        x = logs[i] if logs[i] > _LOWEST else _LOWEST
        power = np.floor(x / _LN2 + 0.5)
        rest, series = x - power * _LN2, 1.0
        for term in range(13, 0, -1):
            series = 1.0 + series * (rest * (1.0 / term))
        scale = np.int64((np.int64(np.int32(power)) + 1023) << 52).view(np.float64)
        out[i] = series * scale if logs[i] > _LOWEST else 0.0
