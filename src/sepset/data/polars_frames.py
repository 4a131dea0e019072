"""Frames that polars can hold: its own, Arrow tables, and lists of dicts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.errors import DataError
from sepset.core.states import States, number_in
from sepset.data.clock import on_one_clock
from sepset.data.frames import Column, Fill, Frame, Labels, in_terms_of, labels_of, polars_frame
from sepset.data.measurements import with_numbers


class PolarsFrame(Frame):
    def __init__(self, native: pl.DataFrame) -> None:
        super().__init__(native, native.columns, native.height)

    def columns(self, names: Sequence[str], expected: Mapping[str, States]) -> list[Column]:
        series = {name: self.native.get_column(name) for name in names}
        found: dict[str, Column] = {}
        guesses = {}
        for name, cells in series.items():
            if cells.dtype.is_nested() or cells.dtype == pl.Object:
                raise DataError(f"The column {name!r} holds {cells.dtype} values, not states.")
            if isinstance(cells.dtype, pl.Enum):
                values = cells.dtype.categories.to_list()
                found[name] = _column(cells.to_physical(), values, categorical=True)
            elif cells.dtype.is_integer() and (column := Column.of_integers(self.array(name))):
                found[name] = column
            elif name in expected and cells.dtype == pl.String and _all_text(expected[name]):
                guesses[name] = pl.Series(expected[name])
        for name, codes in self._coded(guesses).items():
            if codes.null_count() == series[name].null_count():
                found[name] = _column(codes, list(expected[name]))
        rest = [name for name in names if name not in found]
        unique = _select({name: _cells(series[name]).unique().implode() for name in rest})
        distinct = {name: lists[0].drop_nulls().sort() for name, lists in unique.items()}
        for name, codes in self._coded(distinct).items():
            found[name] = _column(codes, distinct[name].to_list())
        return [found[name] for name in names]

    def _coded(self, distinct: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
        codes = {}
        for name, values in distinct.items():
            cells = _cells(self.native.get_column(name))
            if values.dtype == pl.String:
                codes[name] = cells.cast(pl.Enum(values), strict=False).to_physical()
            else:
                narrow = np.arange(len(values), dtype=np.min_scalar_type(len(values)))
                new = pl.Series(narrow)
                codes[name] = cells.replace_strict(
                    values, new, default=None, return_dtype=new.dtype
                )
        return _select(codes)

    def array(self, name: str) -> Array | None:
        cells = self.native.get_column(name)
        if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
            return on_one_clock(cells.dt.replace_time_zone(None).to_numpy(), cells.to_numpy())
        whole = cells.dtype.is_integer() and not cells.has_nulls() and "128" not in str(cells.dtype)
        return (
            cells.to_numpy()
            if whole or cells.dtype in (pl.Date, pl.Datetime, pl.Duration)
            else None
        )

    def numbers(self, name: str) -> Floats:
        cells = self.native.get_column(name)
        if not cells.dtype.is_numeric() and cells.dtype != pl.Boolean:
            cells = cells.cast(pl.String).str.strip_chars()
        return np.asarray(cells.cast(pl.Float64, strict=False).to_numpy())

    def part(self, name: str, rows: Ints) -> Frame:
        return PolarsFrame(self.native.get_column(name).gather(rows).to_frame())

    def take(self, rows: Ints) -> Frame:
        return self._holding(self.native[rows])

    def with_counts(self, name: str, counts: Ints) -> Frame:
        return self._with_column(pl.Series(name, counts))

    def with_categories(self, name: str, states: States) -> Frame:
        return self._with_column(_categories(self, name, states))

    def _with_column(self, cells: pl.Series) -> Frame:
        return self._holding(
            self.native.with_columns(cells.cast(pl.String) if self.from_text else cells)
        )

    def _holding(self, native: pl.DataFrame) -> Frame:
        other = self.without(())
        other.native, other.height = native, native.height
        return other

    def typed_as_numbers(self, names: Sequence[str]) -> list[str]:
        schema = self.native.schema if names else {}
        return [name for name in names if schema[name].is_numeric()]

    def filled(self, fills: Mapping[str, Fill]) -> Any:
        return self.native.with_columns(
            _filled(self.native[name], rows, labels)
            if isinstance(labels, Labels)
            else pl.Series(name, with_numbers(self, name, rows, labels))
            for name, (rows, labels) in fills.items()
            if len(rows)
        )


def _categories(frame: Frame, name: str, states: States) -> pl.Series:
    """The categories of polars are texts."""
    codes, texts = labels_of(frame.columns([name], {})[0], states).codes, list(map(str, states))
    return pl.Series(name, [*texts, None], pl.Enum(texts)).gather(codes % (len(texts) + 1))


def with_blanks(cells: pl.Series, texts: Sequence[str]) -> pl.Series:
    """The column with nulls in place of the values that these texts spell."""
    if cells.dtype.is_numeric():
        blank = cells.cast(pl.Float64).is_in(
            pl.Series(map(number_in, texts), dtype=pl.Float64).implode()
        )
    elif cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        blank = cells.cast(pl.String).str.strip_chars().is_in(texts)
    else:
        return cells
    cells = pl.select(pl.when(~blank).then(cells)).to_series()
    if isinstance(cells.dtype, pl.Enum):
        kept = [each for each in cells.dtype.categories if each.strip() not in texts]
        return cells.cast(pl.String).cast(pl.Enum(kept))
    return cells


def _all_text(states: States) -> bool:
    return all(isinstance(state, str) for state in states)


def _cells(series: pl.Series) -> pl.Expr:
    # A literal, because `pl.col` would take a name such as `^a$` or `*` for a pattern.
    as_text = series.dtype in (pl.Categorical, pl.Null)
    return pl.lit(series).cast(pl.String) if as_text else pl.lit(series)


def _select(expressions: Mapping[str, pl.Expr]) -> dict[str, pl.Series]:
    """Evaluate the expressions together, which polars does on all cores."""
    if not expressions:
        return {}
    named = [each.alias(str(index)) for index, each in enumerate(expressions.values())]
    return dict(zip(expressions, pl.select(named).get_columns(), strict=True))


def _column(codes: pl.Series, values: list[Any], *, categorical: bool = False) -> Column:
    if codes.has_nulls():
        codes = codes.fill_null(len(values))
    return Column.of(codes.to_numpy(), values, categorical)


def _filled(cells: pl.Series, rows: Any, labels: Labels) -> pl.Series:
    written = in_terms_of(cells.drop_nulls().unique(maintain_order=True), labels)
    new = pl.Series(cells.name, written, strict=False).gather(labels.codes)
    if len(rows) == len(cells) and not isinstance(cells.dtype, pl.Enum):
        return new
    try:
        new = new.cast(cells.dtype)
    except pl.exceptions.PolarsError:  # The column's type cannot hold one of the states.
        cells, new = cells.cast(pl.String), new.cast(pl.String)
    source = np.arange(len(cells))
    source[rows] = len(cells) + np.arange(len(rows))
    return pl.concat([cells, new]).gather(source)


class ArrowFrame(PolarsFrame):
    def __init__(self, native: Any) -> None:
        import pyarrow as pa

        self.table = pa.table(native).unify_dictionaries()
        frame = pl.DataFrame(self.table)
        # polars forgets a dictionary's order, which is the user's order of states.
        for name, cells in zip(frame.columns, self.table.columns, strict=True):
            if pa.types.is_dictionary(cells.type) and cells.num_chunks:
                order = pl.Series(cells.chunk(0).dictionary).drop_nulls()
                if order.dtype == pl.String:
                    frame = frame.with_columns(frame[name].cast(pl.String).cast(pl.Enum(order)))
        super().__init__(frame)

    def columns(self, names: Sequence[str], expected: Mapping[str, States]) -> list[Column]:
        columns = zip(names, super().columns(names, expected), strict=True)
        return [
            column if column.categorical else Column.of_dictionary(self.table[name]) or column
            for name, column in columns
        ]

    def take(self, rows: Ints) -> Frame:
        return self._in_view(ArrowFrame(self.table.take(rows)))

    def _with_column(self, cells: pl.Series) -> Frame:
        place = self.table.column_names.index(cells.name)
        return self._in_view(ArrowFrame(self.table.set_column(place, cells.name, cells.to_arrow())))

    def as_table(self) -> Any:
        return self.table

    def build(self, columns: Mapping[str, Any], *, aligned: bool = True) -> Any:
        return polars_frame(columns).to_arrow()

    def filled(self, fills: Mapping[str, Fill]) -> Any:
        import pyarrow as pa

        table, whole = self.table, super().filled(fills)
        for name in fills:
            cells = whole[name].to_arrow()
            with suppress(pa.ArrowException):  # It refuses to cut fractions off.
                cells = cells.cast(table.schema.field(name).type)
            table = table.set_column(self.names.index(name), name, cells)
        return table


class RecordsFrame(Frame):
    """Python lists. They are read cell by cell, since one column may mix types."""

    def __init__(self, data: Mapping[Any, Any] | Sequence[Mapping[Any, Any]]) -> None:
        if isinstance(data, Mapping):
            lists = {str(name): list(cells) for name, cells in data.items()}
        else:
            names = dict.fromkeys(chain.from_iterable(data))
            lists = {str(name): [row.get(name) for row in data] for name in names}
        heights = {len(cells) for cells in lists.values()} or {len(data)}
        if len(heights) > 1:
            raise DataError(f"The columns differ in length, from {min(heights)} to {max(heights)}.")
        super().__init__(lists, lists, heights.pop())

    def columns(self, names: Sequence[str], expected: Mapping[str, States]) -> list[Column]:
        return [Column.of_objects(name, self.native[name]) for name in names]

    def array(self, name: str) -> Array | None:
        values = self.native[name]
        kinds = set(map(type, values))
        if kinds == {timedelta}:
            return np.array(values, "m8[us]")
        if kinds == {datetime} and all(each.tzinfo for each in values):
            local = np.array([each.replace(tzinfo=None) for each in values], "M8[us]")
            return on_one_clock(local, local - np.array([v.utcoffset() for v in values], "m8[us]"))
        typed = kinds in ({np.datetime64}, {np.timedelta64}, {int}, {np.int64})
        return cells if typed and (cells := np.array(values)).dtype != object else None

    def numbers(self, name: str) -> Floats:
        if self.typed_as_numbers([name]):
            return np.array(self.native[name], np.float64)
        [column] = self.columns([name], {})
        numbers = [float(v) if isinstance(v, bool) else number_in(v) for v in column.values]
        return column.per_cell([np.nan if n is None else float(n) for n in numbers], np.nan)

    def part(self, name: str, rows: Ints) -> Frame:
        return RecordsFrame({name: [self.native[name][row] for row in rows.tolist()]})

    def take(self, rows: Ints) -> Frame:
        chosen = rows.tolist()
        return RecordsFrame({name: [self.native[name][r] for r in chosen] for name in self.names})

    def with_counts(self, name: str, counts: Ints) -> Frame:
        return self._in_view(RecordsFrame(self.native | {name: counts.tolist()}))

    def with_categories(self, name: str, states: States) -> Frame:
        return PolarsFrame(self.as_table().with_columns(_categories(self, name, states)))

    def as_table(self) -> Any:
        return pl.DataFrame(self.native, strict=False)

    def typed_as_numbers(self, names: Sequence[str]) -> list[str]:
        plain = {float, int, type(None), np.float64, np.float32, np.int64, np.int32}
        return [name for name in names if set(map(type, self.native[name])) <= plain]

    def filled(self, fills: Mapping[str, Fill]) -> Any:
        lists = {name: list(cells) for name, cells in self.native.items()}
        for name, (rows, labels) in fills.items():
            if not isinstance(labels, Labels):
                lists[name] = (
                    with_numbers(self, name, rows, labels).tolist() if len(rows) else lists[name]
                )
                continue
            for row, code in zip(rows.tolist(), labels.codes.tolist(), strict=True):
                lists[name][row] = labels.states[code]
        return pl.DataFrame(lists, strict=False)
