"""What scikit-learn calls X, as a frame for the core or as a matrix of numbers."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import inf
from typing import Any, NoReturn
from warnings import warn

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.errors import DataError, listing
from sepset.core.states import States, number_in
from sepset.data.cells import is_blank
from sepset.data.frames import Column, Frame
from sepset.data.measurements import read_all_numbers
from sepset.data.tables import as_frame


class _ReadOnly(Frame):
    """Fitting and inference only read a table."""

    def _unsupported(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError

    filled = with_counts = with_categories = _unsupported


class ArrayFrame(_ReadOnly):
    """A matrix of numbers."""

    def __init__(self, native: Array) -> None:
        super().__init__(native, range(native.shape[1]), len(native))

    def columns(self, names: Sequence[str], expected: Mapping[str, States]) -> list[Column]:
        return [column_of(np.ascontiguousarray(self.native[:, int(name)])) for name in names]

    def numbers(self, name: str) -> Floats:
        return np.ascontiguousarray(self.native[:, int(name)], np.float64)

    def part(self, name: str, rows: Ints) -> Frame:
        return ArrayFrame(self.native[rows, int(name), None])

    def take(self, rows: Ints) -> Frame:
        return ArrayFrame(self.native[rows])

    def typed_as_numbers(self, names: Sequence[str]) -> list[str]:
        return list(names)


def column_of(cells: Array) -> Column:
    if column := Column.of_integers(cells):
        return column
    values = np.unique(cells)
    return Column.of(np.searchsorted(values, cells), values.tolist())


class Features(_ReadOnly):
    """A table's columns, taken by position and named as in `fit`, and any that we add to them.

    It remembers the columns that it has coded, since choosing types and fitting both read them.
    """

    def __init__(self, table: Frame, names: Sequence[str]) -> None:
        super().__init__(table.native, names, table.height)
        self._table, self._inner = table, dict(zip(names, table.names, strict=False))
        self._coded: dict[str, Column] = {}
        self._numbers: dict[str, Floats] = {}

    def plus(self, name: str, cells: Column | Floats) -> Features:
        wider = self.only(self.names)
        wider.names.append(name)
        if isinstance(cells, Column):
            wider._coded = self._coded | {name: cells}
        else:
            wider._numbers = self._numbers | {name: cells}
        return wider

    def only(self, names: Sequence[str]) -> Features:
        view = self.without(set(self.names) - set(names))
        assert isinstance(view, Features)
        return view

    def columns(self, names: Sequence[str], expected: Mapping[str, States]) -> list[Column]:
        new = {self._inner[name]: name for name in names if name not in self._coded}
        hints = {inner: expected[name] for inner, name in new.items() if name in expected}
        with _restated():
            found = self._table.columns(list(new), hints)
        self._coded.update(zip(new.values(), found, strict=True))
        return [_suited(name, self._coded[name], expected.get(name), self) for name in names]

    def numbers(self, name: str) -> Floats:
        if name not in self._numbers:
            self._numbers[name] = self._table.numbers(self._inner[name])
        return self._numbers[name]

    def part(self, name: str, rows: Ints) -> Frame:
        if name in self._inner:
            return Features(self._table.part(self._inner[name], rows), [name])
        return self.only([name]).take(rows)

    def take(self, rows: Ints) -> Features:
        taken = Features(self._table.take(rows), list(self._inner))
        for name in (each for each in self.names if each not in self._inner):
            if column := self._coded.get(name):
                taken = taken.plus(name, replace(column, codes=column.codes[rows]))
            else:
                taken = taken.plus(name, self._numbers[name][rows])
        return taken.only(self.names)

    def typed_as_numbers(self, names: Sequence[str]) -> list[str]:
        own = {self._inner[name]: name for name in names if name in self._inner}
        return [own[inner] for inner in self._table.typed_as_numbers(list(own))]

    def checked_numbers(self, names: Sequence[str]) -> list[Floats]:
        """With NaN for a blank. Text and infinities are errors."""
        with _restated():
            return [column for column, _ in read_all_numbers(self, names, "error")]


def in_precision_of(states: States, column: Column) -> Column:
    """With each fraction that is a state but for a cast to or from float32 as that state."""
    new = [
        v for v in column.values if isinstance(v, float) and v % 1 > 0 and states.match(v) is None
    ]
    known = [n for n in map(number_in, states) if isinstance(n, float)] if new else []
    if not known:
        return column
    by_single = {float(np.float32(number)): number for number in known}
    same = {
        value: by_single[single]
        for value in new
        if (single := float(np.float32(value))) in by_single
        and single in (value, by_single[single])
    }
    return replace(column, values=[same.get(value, value) for value in column.values])


def _suited(name: str, column: Column, states: States | None, frame: Frame) -> Column:
    """Guards against a column of another type than in `fit`, which would pass for all blank."""
    if inf in column.values or -inf in column.values:
        raise DataError(f"The column {name!r} has an infinite value.")
    if not states:
        return column
    column = in_precision_of(states, column)
    if any(states.match(value) is not None for value in column.values):
        return column
    if bool in map(type, [*column.values, *states]):  # Arrays turn True into 1, and back.
        equals: dict[object, object] = {state: state for state in states}
        return replace(column, values=[equals.get(value, value) for value in column.values])
    if len(shown := [value for value in column.values if not is_blank(value, frame)]) > 1:
        warn(
            f"The column {name!r} has {listing(shown, 3)}, and none of its categories "
            f"({listing(states, 3)}), so all its cells count as blanks.",
            stacklevel=2,
        )
    return column


@contextmanager
def _restated() -> Iterator[None]:
    """Errors about cells, as scikit-learn asks for them and with no advice that needs the core."""
    try:
        yield
    except DataError as error:
        if str(error).endswith("not states."):
            advice = "Each cell of the argument must be a string, a number or a blank."
            raise TypeError(f"{error} {advice}") from None
        raise DataError(str(error).partition(" To treat")[0]) from None


def is_frame(X: Any) -> bool:
    libraries = filter(None, map(sys.modules.get, ("pandas", "polars")))
    return any(isinstance(X, library.DataFrame) for library in libraries)


def is_numeric(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind in "biuf"


def checked(estimator: Any, X: Any, *, reset: bool, accept_sparse: bool = False) -> Any:
    """A frame, a 2-D array or a CSR matrix, which has the columns that `fit` saw."""
    ready = (type(X) is np.ndarray and is_numeric(X) and X.ndim == 2) or is_frame(X)
    if not (ready and all(X.shape)):
        # numpy would make text of every cell in lists that hold some.
        mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US"
        X = check_array(
            np.array(X, object) if mixed else X,
            accept_sparse="csr" if accept_sparse else False,
            dtype=None,
            ensure_all_finite=False,
            estimator=estimator,
            input_name="X",
        )
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return X


def feature_names(estimator: Any) -> list[str]:
    known = getattr(estimator, "feature_names_in_", None)
    return [f"x{i}" for i in range(estimator.n_features_in_)] if known is None else list(known)


def as_features(estimator: Any, X: Any) -> Features:
    """Of what `checked` gave."""
    names = feature_names(estimator)
    if is_numeric(X):
        return Features(ArrayFrame(X), names)
    table = as_frame(X if is_frame(X) else dict(zip(names, X.T.tolist(), strict=True)))
    if len(set(table.names)) < len(table.names):
        raise DataError("Two columns of X have the same name. Rename one.")
    return Features(table, names)


def as_matrix(estimator: Any, X: Any) -> Any:
    """What `checked` gave as numbers, with NaN for a blank. Sparse ones stay sparse."""
    if is_numeric(X) or sparse.issparse(X):
        return X
    features = as_features(estimator, X)
    if is_frame(X) and len(features.typed_as_numbers(features.names)) == X.shape[1]:
        if estimator._accepts_sparse and _is_sparse_frame(X):
            return X.sparse.to_coo().tocsr()
        if is_numeric(matrix := X.to_numpy()):
            return matrix
    return np.array(features.checked_numbers(features.names)).T


def _is_sparse_frame(X: Any) -> bool:
    return all(getattr(kind, "fill_value", None) == 0 for kind in X.dtypes)


def for_kernel(cells: Array) -> Array:
    """A view that is always read-only, so that it does not compile twice, of a type numba has."""
    usual = cells.dtype.isnative and cells.dtype.char not in "eg"
    view = cells.view(np.uint8) if cells.dtype == bool else cells.view()
    view = view if usual else view.astype(np.float64)
    view.flags.writeable = False
    return view
