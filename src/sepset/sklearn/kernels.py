"""Compiled loops over matrices that are laid out by rows, as scikit-learn's are."""

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.compiler import helper, kernel

BLANK_CODE = 255
_ROWS = 128

_at = np.uint64


@kernel
def to_codes(cells: Array, start: int, stop: int, codes: Array) -> bool:
    """Write these rows into columns of bytes. False unless each cell is a blank or such a code."""
    for first in range(start, stop, _ROWS):
        block, fitting = cells[first : min(first + _ROWS, stop)], True
        for column in range(cells.shape[1]):
            out = codes[column, first:]
            for i in range(len(block)):
                cell = block[i, column]
                code = np.uint8(cell if 0 <= cell < BLANK_CODE else BLANK_CODE)
                fitting &= (cell != cell) | ((code == cell) & (code != BLANK_CODE))
                out[i] = code
        if not fitting:
            return False
    return True


@helper
def _amount(cell: float, threshold: float) -> float:
    """The cell, or with a threshold that is not NaN whether it is above that. A blank is zero."""
    if threshold == threshold:
        return 1.0 if cell > threshold else 0.0
    return float(cell) if cell == cell else 0.0


@kernel
def sum_by_class(
    starts: Array, columns: Array, cells: Array, threshold: float,
    classes: Ints, weights: Floats, start: int, stop: int, sums: Floats,
) -> None:  # fmt: skip
    """Add these rows of a CSR matrix to the (class, column) `sums`."""
    for row in range(start, stop):
        own, weight = sums[classes[row]], weights[row] if weights.size else 1.0
        for at in range(starts[row], starts[row + 1]):
            own[_at(columns[_at(at)])] += weight * _amount(cells[_at(at)], threshold)


@kernel
def multiply(
    starts: Array, columns: Array, cells: Array, threshold: float,
    factors: Floats, start: int, stop: int, out: Floats,
) -> None:  # fmt: skip
    """Set (class, row) `out` to these rows of a CSR matrix times the (column, class) `factors`.

    There are a multiple of four classes in `factors`, whose sums stay in registers.
    """
    for row in range(start, stop):
        for first in range(0, len(out), 4):
            a = b = c = d = 0.0
            for at in range(starts[row], starts[row + 1]):
                amount, column = _amount(cells[_at(at)], threshold), _at(columns[_at(at)])
                a += amount * factors[column, _at(first)]
                b += amount * factors[column, _at(first + 1)]
                c += amount * factors[column, _at(first + 2)]
                d += amount * factors[column, _at(first + 3)]
            found = a, b, c, d
            for i in range(min(4, len(out) - first)):
                out[first + i, row] = found[i]
