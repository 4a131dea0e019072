"""Array types, and small helpers for the flat arrays that kernels read."""

from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Array = NDArray[Any]

_Key = TypeVar("_Key")
_Scalar = TypeVar("_Scalar", bound=np.generic)


def ints(values: Iterable[int]) -> Ints:
    return np.fromiter(values, np.int64)


def starts_of(lengths: Ints | Flags) -> Ints:
    """Where each of these runs starts when they lie end to end, and then where the last ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def runs(first: Ints, lengths: Ints) -> Ints:
    """The ranges with these starts and lengths, end to end."""
    starts = starts_of(lengths)
    return np.asarray(np.arange(starts[-1]) + (first - starts[:-1]).repeat(lengths))


def places_of(sizes: Mapping[_Key, int], start: int = 0) -> tuple[dict[_Key, slice], int]:
    """Of parts that lie end to end, and where the last one ends."""
    starts = list(accumulate(sizes.values(), initial=start))
    return dict(zip(sizes, map(slice, starts, starts[1:]), strict=False)), starts[-1]


def read_only(array: NDArray[_Scalar]) -> NDArray[_Scalar]:
    array.setflags(write=False)
    return array


def log(values: Floats) -> Floats:
    """The logarithm, with ln 0 = -inf and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def weighted_log(weights: Floats, values: Floats) -> Floats:
    """The sum of weight x ln value along the last axis, with 0 ln 0 = 0."""
    total: Floats = (weights * log(np.where(weights > 0, values, 1.0))).sum(axis=-1)
    return total


def log_sum(logs: Floats, axis: int | tuple[int, ...] | None = None, keep: bool = False) -> Floats:
    """ln of the sum of the exponentials. With `keep`, the summed axes stay, with length one."""
    top = logs.max(axis, keepdims=True)
    top = np.where(top > -np.inf, top, 0.0)
    total: Floats = top + log(np.exp(logs - top).sum(axis, keepdims=True))
    return total if keep else np.squeeze(total, axis)
