"""pandas frames, read in place: a categorical column is already coded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.errors import DataError
from sepset.core.states import States
from sepset.data.clock import on_one_clock
from sepset.data.frames import Column, Fill, Frame, Labels, in_terms_of, labels_of
from sepset.data.measurements import with_numbers


class PandasFrame(Frame):
    def __init__(self, native: Any) -> None:
        columns = native.columns.tolist()
        self._levels = [n for n in native.index.names if n is not None and n not in columns]
        super().__init__(native, columns + self._levels, len(native))
        self._keys = dict(zip(self.names, columns + self._levels, strict=True))
        self._floats: dict[str, Floats] = {}

    def _series(self, name: str) -> Any:
        if (key := self._keys[name]) in self._levels:
            return pd.Series(self.native.index.get_level_values(key))
        return self.native[key]

    def columns(self, names: Sequence[str], expected: Mapping[str, States]) -> list[Column]:
        return [_column(name, self._series(name)) for name in names]

    def array(self, name: str) -> Array | None:
        cells = self._series(name)
        if isinstance(cells.dtype, pd.PeriodDtype):
            cells = cells.dt.start_time
        if cells.dtype.kind not in "mM":
            return _integers(cells)
        if cells.dtype.kind == "M" and getattr(pd.DatetimeIndex(cells), "tz", None):
            times = pd.DatetimeIndex(cells)
            return on_one_clock(times.tz_localize(None).values, times.tz_convert(None).values)
        return np.asarray(
            (pd.DatetimeIndex if cells.dtype.kind == "M" else pd.TimedeltaIndex)(cells)
        )

    def numbers(self, name: str) -> Floats:
        if name in self._floats:  # pandas is slow to hand a column over.
            return self._floats[name]
        numbers = self._series(name)
        if numbers.dtype != np.float64:
            numbers = numbers.astype(object) if numbers.dtype.kind in "mM" else numbers
            return np.asarray(
                pd.to_numeric(numbers, errors="coerce").to_numpy(np.float64, na_value=np.nan)
            )
        return self._floats.setdefault(name, np.asarray(numbers.values))

    def part(self, name: str, rows: Ints) -> Frame:
        return PandasFrame(self._series(name).iloc[rows].reset_index(drop=True).to_frame(name))

    def take(self, rows: Ints) -> Frame:
        return self._in_view(PandasFrame(self.native.iloc[rows]))

    def with_counts(self, name: str, counts: Ints) -> Frame:
        return self._with_column(name, counts)

    def with_categories(self, name: str, states: States) -> Frame:
        codes = labels_of(_column(name, self._series(name)), states).codes
        return self._with_column(name, pd.Categorical.from_codes(codes, list(states)))

    def _with_column(self, name: str, cells: Any) -> Frame:
        key = self._keys[name]
        table = self.native.reset_index(key) if key in self._levels else self.native.copy()
        table[key] = cells
        return self._in_view(PandasFrame(table))

    def typed_as_numbers(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if self._kinds.get(name, "O") in "iuf"]

    @cached_property
    def _kinds(self) -> dict[str, str]:
        kinds = (each.kind for each in self.native.dtypes.tolist())
        return dict(zip(map(str, self.native.columns.tolist()), kinds, strict=True))

    def build(self, columns: Mapping[str, Any], *, aligned: bool = True) -> Any:
        arrays = {
            name: _labels(each) if isinstance(each, Labels) else each
            for name, each in columns.items()
        }
        return pd.DataFrame(arrays, index=self.native.index if aligned else None, copy=False)

    def filled(self, fills: Mapping[str, Fill]) -> Any:
        frame = self.native.copy()
        for name, (rows, labels) in fills.items():
            if not len(rows):
                continue
            if self._keys[name] in self._levels:
                raise DataError(f"The index {name!r} has blanks to fill. Call reset_index() first.")
            cells = frame[self._keys[name]]
            if not isinstance(labels, Labels):
                frame[self._keys[name]] = with_numbers(self, name, rows, labels)
                continue
            written = np.array(in_terms_of(_column(name, cells).values, labels), object)
            whole = cells.to_numpy(object, copy=True)
            whole[rows] = written[labels.codes]
            result = pd.Series(whole, index=frame.index, dtype=object).infer_objects()
            if isinstance(cells.dtype, pd.CategoricalDtype):
                order = dict.fromkeys([*cells.dtype.categories, *written[np.unique(labels.codes)]])
                result = result.astype(pd.CategoricalDtype(list(order), cells.dtype.ordered))
            elif len(rows) < len(cells) and result.dtype.kind == cells.dtype.kind:
                result = result if result.dtype == object else result.astype(cells.dtype)
            frame[self._keys[name]] = result
        return frame


def _labels(labels: Labels) -> Any:
    return labels.integers() if labels.are_counted else pd.Index(labels.states).take(labels.codes)


def _integers(series: Any) -> Array | None:
    return (
        series.values if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iu" else None
    )


def _column(name: str, series: Any) -> Column:
    cells = series.array
    if column := Column.of_integers(_integers(series)):
        return column
    if isinstance(series.dtype, pd.ArrowDtype) and (
        column := Column.of_dictionary(cells.__arrow_array__())
    ):
        return column
    if isinstance(cells, pd.Categorical):
        return Column.of(cells.codes, cells.categories.tolist(), categorical=True)
    if cells.dtype.kind == "O" and pd.api.types.infer_dtype(cells) not in ("string", "boolean"):
        return Column.of_objects(name, cells.tolist())
    codes, values = series.factorize()
    return Column.of(codes, [v.item() if isinstance(v, np.generic) else v for v in values.tolist()])
