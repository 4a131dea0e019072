"""Any number of separate columns as one argument of a kernel, without copying them."""

import ctypes
from collections.abc import Iterable
from typing import Any

from sepset.core.arrays import Floats, Ints, ints
from sepset.core.compiler import extension


def addresses_of(columns: Iterable[Floats]) -> Ints:
    """The columns must be contiguous, and the caller must keep them alive."""
    return ints(column.ctypes.data for column in columns)


def floats_at(address: int) -> Any:
    """A pointer, which can be indexed and knows no length."""
    return ctypes.cast(int(address), ctypes.POINTER(ctypes.c_double))


@extension
def _teach_numba() -> None:
    from numba import types
    from numba.extending import lower_builtin, type_callable

    pointer = types.CPointer(types.float64)
    type_callable(floats_at)(lambda _: lambda address: pointer)
    lower_builtin(floats_at, types.Integer)(
        lambda context, code, _, values: code.inttoptr(values[0], context.get_value_type(pointer))
    )
