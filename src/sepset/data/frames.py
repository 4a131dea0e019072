"""One view of every kind of table.

A column is seen as its distinct values and a small code for each cell, so everything that
interprets values costs what the distinct values cost.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sepset.core.arrays import Array, Floats, Ints, read_only
from sepset.core.errors import DataError, unknown
from sepset.core.states import States
from sepset.data import kernels

if TYPE_CHECKING:
    import polars as pl


@dataclass
class Column:
    """`values[codes[i]]` is cell i. A code past the end of `values` is a null."""

    codes: Array
    values: list[Any]
    categorical: bool = False
    """Whether the frame declares these values, and their order, whether or not they occur."""

    @classmethod
    def of(cls, codes: Array, values: list[Any], categorical: bool = False) -> Column:
        """From any integer codes, with -1 for a null."""
        narrow = np.min_scalar_type(len(values))
        unsigned = codes.view(narrow) if codes.itemsize == narrow.itemsize else codes.astype(narrow)
        return cls(np.ascontiguousarray(unsigned), values, categorical)

    @classmethod
    def of_integers(cls, cells: Array | None) -> Column | None:
        """With no hashing, if they are many and lie close together."""
        if cells is None or len(cells) < 20_000 or cells.dtype.kind not in "iu":
            return None
        low, high = int(cells.min()), int(cells.max())
        if high - low >= 1 << 15 or high >= 1 << 62:
            return None
        codes = np.empty(len(cells), np.min_scalar_type(high - low + 1))
        found = np.zeros(high - low + 1, bool)
        kernels.shift(read_only(np.ascontiguousarray(cells).view()), low, codes, found)
        if not found.all():
            codes = (found.cumsum() - 1).astype(codes.dtype).take(codes)
        return cls.of(codes, (np.flatnonzero(found) + low).tolist())

    @classmethod
    def of_objects(cls, name: str, cells: Sequence[Any]) -> Column:
        """From Python values. The type is part of a value's identity, since True equals 1."""
        seen: dict[tuple[type, Any], int] = {}
        try:
            keys = ((type(cell), None if _is_null(cell) else cell) for cell in cells)
            codes = np.fromiter((seen.setdefault(key, len(seen)) for key in keys), np.int64)
        except (TypeError, ValueError):
            raise DataError(f"The column {name!r} holds lists or the like, not states.") from None
        return cls.of(codes, [v.item() if isinstance(v, np.generic) else v for _, v in seen])

    @classmethod
    def of_dictionary(cls, cells: Any) -> Column | None:
        """From an Arrow chunked array, if it is Arrow's kind of categorical."""
        import pyarrow as pa

        if not pa.types.is_dictionary(cells.type) or cells.type.value_type.num_fields:
            return None
        whole = cells.combine_chunks()
        codes = whole.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        return cls.of(codes, whole.dictionary.to_pylist(), categorical=True)

    def per_cell(self, per_value: Sequence[Any], null: Any) -> Array:
        return np.array([*per_value, null]).take(self.codes, mode="clip")

    def first_row(self, codes: Iterable[int]) -> int | None:
        """The first cell that has one of these codes."""
        wanted = list(codes)
        if not wanted:
            return None
        rows = np.isin(self.codes, wanted)
        return int(rows.argmax()) if rows.any() else None


def _is_null(cell: Any) -> bool:
    # Only NaN and NaT differ from themselves, and pandas' NA refuses to say.
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


class Labels(NamedTuple):
    """A column of states, to be written into a frame."""

    states: States
    codes: Array

    @property
    def are_counted(self) -> bool:
        """Whether the states are the integers from 0, and so their own codes."""
        return self.states.same(States(range(len(self.states))))

    def integers(self) -> Array:
        return self.codes.astype(np.int64)

    @property
    def uniform(self) -> list[Any]:
        """The states as one type, which a typed column needs."""
        mixed = len(set(map(type, self.states))) > 1
        return list(map(str, self.states) if mixed else self.states)


class Fill(NamedTuple):
    """The states, or the numbers, to write into some rows of a column."""

    rows: Array
    labels: Labels | Floats


def row_name(index: int) -> str:
    return f"row {index + 1:,} (counting from 1)"


class Frame(ABC):
    """A table of the user's, and the way to build results of the same kind."""

    from_text = False
    """Whether the cells come from a text file, and so have lost their types."""

    notes: Sequence[str] = ()
    """What was decided in reading it, which the user should be told."""

    def __init__(self, native: Any, names: Iterable[Any], height: int) -> None:
        self.native = native
        self.names = [str(name) for name in names]
        self.height = height

    @abstractmethod
    def columns(self, names: Sequence[str], expected: Mapping[str, States]) -> list[Column]:
        """Read these columns. `expected` only saves time where it is right."""

    @abstractmethod
    def numbers(self, name: str) -> Floats:
        """A column as floats, with NaN for whatever is not a number. It may be the user's own."""

    @abstractmethod
    def part(self, name: str, rows: Ints) -> Frame:
        """Some rows of one column."""

    @abstractmethod
    def take(self, rows: Ints) -> Frame:
        """Some rows, whose cells mean what they mean in the whole table."""

    @abstractmethod
    def with_counts(self, name: str, counts: Ints) -> Frame:
        """The table with these in place of a column."""

    @abstractmethod
    def with_categories(self, name: str, states: States) -> Frame:
        """The table with a column that declares these states, whether or not they occur."""

    def with_types(self) -> Frame:
        """If it is a file, as `read_table` gives it."""
        return self

    def as_table(self) -> Any:
        """For the user: a frame of the kind that came in, or else a polars frame."""
        return self.native

    def _in_view(self, other: Frame) -> Frame:
        """Another frame of the same table, with no column that this one leaves out."""
        return other.without(set(other.names) - set(self.names))

    def array(self, name: str) -> Array | None:
        """A column whose type is for dates, or for integers of which none is blank."""
        return None

    def typed_as_numbers(self, names: Sequence[str]) -> list[str]:
        """Those of these columns whose type allows only numbers and blanks."""
        return []

    def cells(self, name: str, rows: Ints) -> Any:
        """Some rows of one column, as `build` takes them."""
        return self.part(name, rows).native[name]

    def build(self, columns: Mapping[str, Any], *, aligned: bool = True) -> Any:
        """A new frame. One that is `aligned` has a row for each of this one's."""
        return polars_frame(columns)

    @abstractmethod
    def filled(self, fills: Mapping[str, Fill]) -> Any:
        """A copy of the table with some cells set. All others keep their values."""

    def without_empty_rows(self) -> Frame:
        """If it is a file, without lines of only separators. They can have no time."""
        return self

    def without(self, names: Collection[str]) -> Frame:
        """A view in which these columns cannot be found."""
        view = copy(self)
        view.names = [name for name in self.names if name not in names]
        vars(view).pop("_headers", None)
        vars(view).pop("_headers_by_spelling", None)
        return view

    @cached_property
    def _headers(self) -> Counter[str]:
        return Counter(self.names)

    @cached_property
    def _headers_by_spelling(self) -> dict[str, list[str]]:
        headers: dict[str, list[str]] = {}
        for name in self.names:
            headers.setdefault(name.strip().casefold(), []).append(name)
        return headers

    def header(self, name: str, taken: Mapping[str, object] | None = None) -> str | None:
        """The column with this name, or else the only one that differs in case or spaces."""
        found = [name] * self._headers[name] or [
            header
            for header in self._headers_by_spelling.get(name.strip().casefold(), ())
            if header not in (taken or ())
        ]
        if len(found) > 1:
            raise DataError(
                f"{name!r} could be the column {found[0]!r} or {found[1]!r}. Rename one."
            )
        return found[0] if found else None

    def require(self, name: object, purpose: str) -> str:
        if not isinstance(name, str):
            raise DataError(f"Give {purpose} as a column's name, not as a {type(name).__name__}.")
        header = self.header(name)
        if header is None:
            raise DataError(str(unknown("column", name, self.names, f"for {purpose}")))
        return header


def polars_series(labels: Labels, *, categorical: bool = False) -> pl.Series:
    import polars as pl

    values = labels.uniform
    if labels.are_counted:
        return pl.Series(labels.integers())
    if not isinstance(values[0], str):
        return pl.Series(np.array(values).take(labels.codes))
    if categorical:
        return pl.Series(labels.codes.astype(np.min_scalar_type(len(values)), copy=False)).cat.to(
            pl.Enum(values)
        )
    return pl.Series(values).gather(labels.codes)


def polars_frame(
    columns: Mapping[str, Labels | Array | list[Any]], *, categorical: bool = False
) -> pl.DataFrame:
    import polars as pl

    return pl.DataFrame(
        {
            name: polars_series(each, categorical=categorical) if isinstance(each, Labels) else each
            for name, each in columns.items()
        },
        strict=False,
    )


def under_free_names(columns: Mapping[str, Any], taken: Collection[str]) -> dict[str, Any]:
    """Columns of our own, with underscores after any name that a variable has."""
    found = {}
    for name, column in columns.items():
        while name in taken or name in found:
            name += "_"
        found[name] = column
    return found


def labels_of(column: Column, states: States) -> Labels:
    """The column as these states, with -1 for any other value."""
    positions = map(states.match, column.values)
    return Labels(states, column.per_cell([-1 if p is None else p for p in positions], -1))


def in_terms_of(values: Iterable[Any], labels: Labels) -> list[Any]:
    """Each state as the column already writes it, where it does."""
    written = labels.uniform
    for value in values:
        if (position := labels.states.match(value)) is not None:
            written[position] = value
    return written
