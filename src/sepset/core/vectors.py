"""Vectors of `LANES` floats, which kernels hold in the processor's registers.

In plain Python a vector is a small numpy array. Compiled, it is one of LLVM's vectors, with the
four operators. A loop over lanes would do the same, but at half the speed: it goes through memory
for every sum, and first checks that its arrays do not overlap.

A kernel that takes a `Wide` is compiled for vectors if that is True, and for floats if it is None.
"""

import operator
from functools import partial
from itertools import product
from typing import Any, Literal

import numpy as np

from sepset.core.arrays import Array, Floats, log
from sepset.core.compiler import extension

LANES, FOUR = 32, 4
Wide = Literal[True] | None
Value = Any
"""A vector or a float."""

_ROOT_HALF, _ONE, _FRACTION = 0x3FE6A09E667F3BCD, 0x3FF0000000000000, (1 << 52) - 1


def aligned(rows: int, length: int) -> Floats:
    """An empty matrix that starts on a cache line. A vector that straddles two is slow to load."""
    room = np.empty(rows * length + 7)
    start = -room.__array_interface__["data"][0] // 8 % 8
    return room[start : start + rows * length].reshape(rows, length)


def load(array: Floats, at: Any) -> Floats:
    return array[at : at + LANES].copy()


def store(array: Floats, at: Any, vector: Floats) -> None:
    array[at : at + LANES] = vector


def splat(number: float) -> Floats:
    return np.full(LANES, number)


def lanes_of(wide: Wide) -> int:
    return LANES if wide else 1


def fill(wide: Wide, number: float) -> Value:
    return splat(number) if wide else number


def fetch(wide: Wide, array: Floats, index: Any) -> Value:
    """From a flat array of vectors, or of floats."""
    return load(array, index * LANES) if wide else array[index]


def put(array: Floats, index: Any, value: Value) -> None:
    array[index * np.size(value) :][: np.size(value)] = value


def gather(wide: Wide, source: Floats, places: Array, at: int, target: Floats) -> None:
    """Set `FOUR` values from `target[at]` on to the floats at each lane's `source[place + at]`."""
    for lane in range(lanes := lanes_of(wide)):
        target[at * lanes + lane :: lanes][:FOUR] = source[places[lane] + at :][:FOUR]


def scatter(wide: Wide, source: Floats, places: Array, at: int, target: Floats) -> None:
    """The inverse of `gather`, which adds."""
    for lane in range(lanes := lanes_of(wide)):
        target[places[lane] + at :][:FOUR] += source[at * lanes + lane :: lanes][:FOUR]


def pick(wide: Wide, array: Floats, places: Array, index: Any) -> Value:
    """The floats at each lane's place. `places` is a flat array of vectors of 32-bit integers."""
    return array[fetch(wide, places, index)]


def put_whole(places: Array, index: Any, value: Value) -> None:
    """`put`, for whole numbers that are to be places."""
    put(places, index, value)


def total(value: Value) -> float:
    return float(np.sum(value))


def if_above(first: Value, second: Value, then: Value, otherwise: Value) -> Value:
    return np.asarray(np.where(first > second, then, otherwise))[()]


def larger(first: Value, second: Value) -> Value:
    return if_above(first, second, first, second)


def smaller(first: Value, second: Value) -> Value:
    return if_above(second, first, first, second)


def floor(value: Value) -> Value:
    return np.floor(value)


def two_to(power: Value) -> Value:
    """For whole powers that a float can hold."""
    return np.exp2(power)


def exponent(value: Value) -> Value:
    """The power of two that is nearest by ratio, for positive numbers."""
    return ((_shifted(value) >> np.uint64(52)).astype(np.float64) - 1023)[()]


def mantissa(value: Value) -> Value:
    """What is left of a number without that power."""
    return ((_shifted(value) & np.uint64(_FRACTION)) + np.uint64(_ROOT_HALF)).view(np.float64)[()]


def _shifted(value: Value) -> Array:
    return np.asarray(value, np.float64).view(np.uint64) + np.uint64(_ONE - _ROOT_HALF)


def ln(value: Value) -> Value:
    return log(value)


@extension
def _teach_numba() -> None:
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils
    from numba.extending import lower_builtin, models, register_model, type_callable

    class Vector(types.Type):  # type: ignore[misc]
        pass

    vector, number = Vector("lanes"), types.float64
    lanes, loose = ir.VectorType(ir.DoubleType(), LANES), ("reassoc", "contract")
    register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, lanes))

    def define(function: Any, result: Any, kinds: tuple[Any, ...], emit: Any) -> None:
        def typer(*given: Any) -> Any:
            return result if all(map(isinstance, given, kinds)) else None

        arities = [
            lambda a: typer(a),
            lambda a, b: typer(a, b),
            lambda a, b, c: typer(a, b, c),
            lambda a, b, c, d: typer(a, b, c, d),
            lambda a, b, c, d, e: typer(a, b, c, d, e),
        ]
        type_callable(function)(lambda _: arities[len(kinds) - 1])
        lower_builtin(function, *kinds)(
            lambda context, code, signature, values: emit(
                code,
                *(
                    context.make_array(kind)(context, code, value).data
                    if isinstance(kind, types.Array)
                    else value
                    for kind, value in zip(signature.args, values, strict=True)
                ),
            )
        )

    def elementwise(function: Any, arity: int, emit: Any, *, floats_too: bool = True) -> None:
        """A float beside a vector stands for that float in every lane."""

        def widened(code: Any, *values: Any) -> Any:
            return emit(code, *(v if v.type == lanes else spread(code, v) for v in values))

        for kinds in product((Vector, types.Float), repeat=arity):
            if Vector in kinds:
                define(function, vector, kinds, widened)
            elif floats_too:
                define(function, number, kinds, emit)

    def place(code: Any, data: Any, at: Any) -> Any:
        return code.bitcast(code.gep(data, [at]), lanes.as_pointer())

    def read(code: Any, data: Any, at: Any) -> Any:
        return code.load(place(code, data, at), align=8)

    def write(code: Any, data: Any, at: Any, value: Any) -> None:
        code.store(value, place(code, data, at), align=8)

    def spread(code: Any, value: Any) -> Any:
        first = code.insert_element(lanes(ir.Undefined), value, ir.IntType(32)(0))
        return code.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    def add_up(code: Any, value: Any) -> Any:
        kind = ir.FunctionType(lanes.element, [lanes.element, lanes])
        name = f"llvm.vector.reduce.fadd.v{LANES}f64"
        reduce = cgutils.get_or_insert_function(code.module, kind, name)
        return code.call(reduce, [lanes.element(-0.0), value], fastmath=loose)

    def intrinsic(name: str) -> Any:
        def emit(code: Any, value: Any) -> Any:
            own = f"llvm.{name}.{f'v{LANES}' if value.type == lanes else ''}f64"
            kind = ir.FunctionType(value.type, [value.type])
            return code.call(cgutils.get_or_insert_function(code.module, kind, own), [value])

        return emit

    def like(value: Any, kind: Any) -> Any:
        return ir.VectorType(kind, LANES) if isinstance(value.type, ir.VectorType) else kind

    def power_of_two(code: Any, power: Any) -> Any:
        short, long = like(power, ir.IntType(32)), like(power, ir.IntType(64))
        biased = code.add(code.fptosi(power, short), short(1023))
        return code.bitcast(code.shl(code.zext(biased, long), long(52)), power.type)

    def part_of(wants_power: bool, code: Any, value: Any) -> Any:
        long = like(value, ir.IntType(64))
        bits = code.add(code.bitcast(value, long), long(_ONE - _ROOT_HALF))
        if wants_power:  # Only AVX-512 can convert 64-bit integers to floats.
            short = like(value, ir.IntType(32))
            biased = code.trunc(code.lshr(bits, long(52)), short)
            return code.sitofp(code.sub(biased, short(1023)), value.type)
        rest = code.add(code.and_(bits, long(_FRACTION)), long(_ROOT_HALF))
        return code.bitcast(rest, value.type)

    def picked(width: int, code: Any, _: Any, data: Any, places: Any, index: Any) -> Any:
        first = code.gep(places, [code.mul(widen(code, index), ir.IntType(64)(width))])
        found = lanes(ir.Undefined)
        for lane in map(ir.IntType(32), range(width)):
            value = code.load(code.gep(data, [widen(code, code.load(code.gep(first, [lane])))]))
            found = code.insert_element(found, value, lane) if width > 1 else value
        return found

    def placed(code: Any, places: Any, index: Any, value: Any) -> None:
        whole = code.fptosi(value, like(value, ir.IntType(32)))
        first = code.bitcast(places, whole.type.as_pointer())
        code.store(whole, code.gep(first, [widen(code, index)]), align=4)

    def choose(code: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
        return code.select(code.fcmp_ordered(">", first, second), then, otherwise)

    def first_lane(code: Any, index: Any) -> Any:
        return code.mul(widen(code, index), ir.IntType(64)(LANES))

    def widen(code: Any, index: Any) -> Any:
        return code.zext(index, ir.IntType(64))

    def move(adds: bool, width: int, code: Any, _: Any, *arguments: Any) -> None:
        """Four lanes at a time, as a square that is transposed in registers."""
        source, places, at, target = arguments
        table, lanewise = (target, source) if adds else (source, target)
        four, whole = ir.VectorType(ir.DoubleType(), FOUR), ir.IntType(64)

        def pointer(data: Any, index: Any, more: Any) -> Any:
            return code.bitcast(code.gep(data, [code.add(index, more)]), four.as_pointer())

        def mix(first: Any, second: Any, *picks: int) -> Any:
            return code.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), FOUR)(picks))

        for lane in range(0, width, FOUR):
            own = (code.load(code.gep(places, [whole(i)])) for i in range(lane, width)[:FOUR])
            rows = [pointer(table, at, widen(code, place)) for place in own]
            first = code.mul(at, whole(width))
            columns = [pointer(lanewise, first, whole(i * width + lane)) for i in range(len(rows))]
            values = [code.load(each, align=8) for each in (columns if adds else rows)]
            if width > 1:
                a, b, c, d = (
                    mix(*values[i : i + 2], j, j + 4, j + 2, j + 6) for i in (0, 2) for j in (0, 1)
                )
                values = [
                    mix(*pair, j, j + 1, j + 4, j + 5) for j in (0, 2) for pair in ((a, c), (b, d))
                ]
            for value, out in zip(values, rows if adds else columns, strict=True):
                code.store(
                    code.fadd(code.load(out, align=8), value) if adds else value, out, align=8
                )

    memory = (types.Array, types.Integer)
    wide, single = types.Boolean, types.NoneType
    define(load, vector, memory, read)
    define(store, types.none, (*memory, Vector), write)
    define(splat, vector, (types.Float,), spread)
    define(lanes_of, types.int64, (wide,), lambda *_: ir.IntType(64)(LANES))
    define(lanes_of, types.int64, (single,), lambda *_: ir.IntType(64)(1))
    define(fill, vector, (wide, types.Float), lambda code, _, value: spread(code, value))
    define(fill, number, (single, types.Float), lambda code, _, value: value)
    define(fetch, vector, (wide, *memory), lambda c, _, a, i: read(c, a, first_lane(c, i)))
    define(fetch, number, (single, *memory), lambda c, _, a, i: c.load(c.gep(a, [widen(c, i)])))
    define(put, types.none, (*memory, Vector), lambda c, a, i, v: write(c, a, first_lane(c, i), v))
    define(
        put,
        types.none,
        (*memory, types.Float),
        lambda c, a, i, v: c.store(v, c.gep(a, [widen(c, i)])) and None,
    )
    for function, (kind, width) in product((gather, scatter), ((wide, LANES), (single, 1))):
        kinds = (kind, types.Array, *memory, types.Array)
        define(function, types.none, kinds, partial(move, function is scatter, width))
    define(pick, vector, (wide, types.Array, *memory), partial(picked, LANES))
    define(pick, number, (single, types.Array, *memory), partial(picked, 1))
    define(put_whole, types.none, (*memory, Vector), placed)
    define(put_whole, types.none, (*memory, types.Float), placed)
    define(total, number, (Vector,), add_up)
    define(total, number, (types.Float,), lambda code, value: value)
    for function, name in (
        (operator.add, "fadd"),
        (operator.sub, "fsub"),
        (operator.mul, "fmul"),
        (operator.truediv, "fdiv"),
    ):
        emit = partial(lambda name, code, a, b: getattr(code, name)(a, b, flags=loose), name)
        elementwise(function, 2, emit, floats_too=False)
    elementwise(if_above, 4, choose)
    elementwise(larger, 2, lambda code, a, b: choose(code, a, b, a, b))
    elementwise(smaller, 2, lambda code, a, b: choose(code, b, a, a, b))
    elementwise(floor, 1, intrinsic("floor"))
    elementwise(ln, 1, intrinsic("log"))
    elementwise(two_to, 1, power_of_two)
    elementwise(exponent, 1, partial(part_of, True))
    elementwise(mantissa, 1, partial(part_of, False))
