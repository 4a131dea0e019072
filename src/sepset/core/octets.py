"""Vectors of 32 bytes, in which kernels count 256 bits at once, and words of 64 flags.

In plain Python a vector is a small numpy array. Compiled, it is one of LLVM's vectors.
"""

from typing import Any

import numpy as np

from sepset.core.arrays import Array, Floats
from sepset.core.compiler import extension

WIDTH = 32


def no_octets() -> Array:
    return np.zeros(WIDTH, np.uint8)


def octets_at(array: Array, at: Any) -> Array:
    return array[at:][:WIDTH]


def plus_field(total: Array, octets: Array, shift: int, mask: int) -> Array:
    return np.asarray(total + (octets >> shift & mask))


def add_octets(floats: Floats, at: Any, octets: Array) -> None:
    floats[at:][:WIDTH] += octets


def differing(cells: Array, at: Any, value: Any) -> np.uint64:
    """A bit for each of 64 cells of 32 bits."""
    return np.uint64(np.packbits(cells[at:][:64] != value, bitorder="little").view("<u8")[0])


def lowest_bit(word: np.uint64) -> np.uint64:
    return np.uint64((int(word) & -int(word)).bit_length() - 1)


@extension
def _teach_numba() -> None:
    from llvmlite import ir
    from numba import types
    from numba.extending import lower_builtin, models, register_model, type_callable

    class Octets(types.Type):  # type: ignore[misc]
        pass

    kind, byte = Octets("octets"), ir.IntType(8)
    vector, wide = ir.VectorType(byte, WIDTH), ir.VectorType(ir.DoubleType(), WIDTH)
    register_model(Octets)(lambda manager, own: models.PrimitiveModel(manager, own, vector))

    def place(context: Any, code: Any, signature: Any, values: Any, target: Any) -> Any:
        data = context.make_array(signature.args[0])(context, code, values[0]).data
        return code.bitcast(code.gep(data, [values[1]]), target.as_pointer())

    def load(context: Any, code: Any, signature: Any, values: Any) -> Any:
        return code.load(place(context, code, signature, values, vector), align=1)

    def spread(code: Any, number: Any, target: Any) -> Any:
        first = code.insert_element(target(None), code.trunc(number, target.element), byte(0))
        return code.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), target.count)(None))

    def field(_: Any, code: Any, __: Any, values: Any) -> Any:
        total, octets = values[:2]
        shift, mask = (spread(code, number, vector) for number in values[2:])
        return code.add(total, code.and_(code.lshr(octets, shift), mask))

    def compare(context: Any, code: Any, signature: Any, values: Any) -> Any:
        cells = ir.VectorType(ir.IntType(32), 64)
        found = code.load(place(context, code, signature, values, cells), align=4)
        flags = code.icmp_unsigned("!=", found, spread(code, values[2], cells))
        return code.bitcast(flags, ir.IntType(64))

    def add(context: Any, code: Any, signature: Any, values: Any) -> None:
        out = place(context, code, signature, values, wide)
        code.store(code.fadd(code.load(out, align=8), code.uitofp(values[2], wide)), out, align=8)

    memory = (types.Array, types.Integer)
    type_callable(no_octets)(lambda _: lambda: kind)
    type_callable(octets_at)(lambda _: lambda array, at: kind)
    type_callable(plus_field)(lambda _: lambda total, octets, shift, mask: kind)
    type_callable(add_octets)(lambda _: lambda floats, at, octets: types.none)
    lower_builtin(no_octets)(lambda *_: vector(None))
    lower_builtin(octets_at, *memory)(load)
    lower_builtin(plus_field, Octets, Octets, types.Integer, types.Integer)(field)
    lower_builtin(add_octets, *memory, Octets)(add)
    type_callable(differing)(lambda _: lambda cells, at, value: types.uint64)
    type_callable(lowest_bit)(lambda _: lambda word: types.uint64)
    lower_builtin(differing, *memory, types.Integer)(compare)
    lower_builtin(lowest_bit, types.Integer)(
        lambda _, code, __, values: code.cttz(values[0], ir.IntType(1)(1))
    )
