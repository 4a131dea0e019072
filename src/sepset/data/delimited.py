"""CSV and TSV files, whose cells are all text: which are blanks, and which are numbers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from sepset.core import files
from sepset.core.arrays import Floats, Ints
from sepset.core.errors import DataError
from sepset.core.files import PathLike
from sepset.core.states import States, number_in
from sepset.data import cells
from sepset.data.frames import Column, Fill, Frame, Labels
from sepset.data.parsing import parse
from sepset.data.polars_frames import PolarsFrame, with_blanks


class TextFrame(PolarsFrame):
    """The cells of a file, as text. What they mean waits until the model's states are known."""

    from_text = True
    _whole: TextFrame | None = None
    """The file, if these are only some of its rows."""

    def __init__(
        self,
        path: PathLike,
        *,
        missing: Sequence[str] | None = None,
        encoding: str | None = None,
        variables: Iterable[str] = (),
        header: bool | None = None,
    ) -> None:
        content = files.read_bytes(path)
        if encoding or not content.isascii():
            text = files.decode(content, path, encoding or "utf-8-sig", files.OTHER_ENCODING)
            content = text.removeprefix("\ufeff").encode()
        if b"\n" not in content:
            content = content.replace(b"\r", b"\n")
        self._content = content
        self._missing = missing
        table, named = parse(content, path, variables, header)
        super().__init__(table)
        if not named:
            names = "column is V1" if table.width == 1 else f"columns are V1 to V{table.width}"
            self.notes = [f"{path} has no header, so its first row is data and its {names}."]

    def columns(self, names: Sequence[str], expected: Mapping[str, States]) -> list[Column]:
        # Telling NA from a word takes the values that really occur, so there is no guessing here.
        columns = super().columns(names, {})
        for name, column in zip(names, columns, strict=True):
            column.values = self._interpret(name, column.values, expected.get(name))
        return columns

    def numbers(self, name: str) -> Floats:
        cells = self.native.get_column(name)
        cells = with_blanks(cells, self._missing) if self._missing else cells
        return PolarsFrame(cells.to_frame()).numbers(name)

    def part(self, name: str, rows: Ints) -> Frame:
        part = self.without(set(self.names) - {name})
        assert isinstance(part, TextFrame)
        part.native, part.height = super().part(name, rows).native, len(rows)
        return part

    def take(self, rows: Ints) -> Frame:
        some = super().take(rows)
        assert isinstance(some, TextFrame)
        some._whole = self._whole or self
        return some

    def with_types(self) -> Frame:
        return PolarsFrame(self.typed())

    def without_empty_rows(self) -> Frame:
        empty = pl.all_horizontal(pl.all().fill_null("").str.strip_chars() == "")
        first = self.native.to_series().fill_null("").str.strip_chars()
        if not (first == "").any():
            return self
        rest = self.without(())
        rest.native = self.native.filter(~empty)
        rest.height = rest.native.height
        return rest

    def _interpret(self, name: str, texts: list[str], states: States | None) -> list[Any]:
        """Trim each distinct text, and turn those that mean a blank into None."""
        values = [
            text if states and states.find(text) is not None else cells.unescape(text.strip())
            for text in texts
        ]
        if self._missing is not None:
            blanks = {"", *self._missing}
        elif states is not None or self._spells_blanks_out(name, values):
            blanks = {"", "?", *cells.NOT_AVAILABLE}
        else:
            blanks = {"", "?"}
        return [
            None if value in blanks and not (states and states.find(value) is not None) else value
            for value in values
        ]

    def _spells_blanks_out(self, name: str, values: list[str]) -> bool:
        """Whether NA in this column is a blank and not a word."""
        doubtful = sorted(cells.NOT_AVAILABLE.intersection(values))
        if doubtful and self._whole:
            return doubtful[0] not in self._whole.columns([name], {})[0].values
        words = [value for value in values if value not in ("", "?", *doubtful)]
        if not doubtful or _all_numbers(words):
            return True
        quoted = [f'"{text}"'.encode() in self._content for text in (doubtful[0], words[0])]
        if quoted == [False, True]:  # R quotes words, and leaves its NA bare.
            return True
        if len(words) + len(doubtful) < len(values) or self.native[name].has_nulls():
            return False  # The column has another way to write a blank.
        as_blank, as_empty = self._ways_to_write_blanks
        if as_blank != as_empty:
            return as_blank
        raise DataError(
            f"{doubtful[0]!r} in the column {name!r} could be a blank or a state. Say which with "
            f"missing=[{doubtful[0]!r}] or missing=[] in read_table (--missing {doubtful[0]} or "
            "--missing '' on the command line)."
        )

    @cached_property
    def _ways_to_write_blanks(self) -> tuple[bool, bool]:
        """Whether the file has NA among numbers, and whether it has empty cells."""
        as_blank = as_empty = False
        for series in self.native:
            values = set(series.fill_null("").unique().str.strip_chars())
            rest = list(values - cells.NOT_AVAILABLE - {"", "?"})
            as_empty |= bool(rest and values & {"", "?"})
            as_blank |= bool(rest and values & cells.NOT_AVAILABLE and _all_numbers(rest))
        return as_blank, as_empty

    def typed(self) -> pl.DataFrame:
        """The table with nulls for blanks, and with columns of numbers as numbers."""
        return pl.DataFrame(list(map(_typed, self.names, self.columns(self.names, {}))))

    def filled(self, fills: Mapping[str, Fill]) -> Any:
        whole = copy(self)
        whole.native, whole._missing = super().filled(fills).cast(pl.String), ()
        states = {
            n: fill.labels.states for n, fill in fills.items() if isinstance(fill.labels, Labels)
        }
        numeric = {name for name in fills if str not in map(type, states.get(name, ()))}
        columns = zip(self.names, whole.columns(self.names, states), strict=True)
        return pl.DataFrame([_typed(n, column, verbatim=n not in numeric) for n, column in columns])


def _all_numbers(texts: Sequence[str]) -> bool:
    return all(number_in(text) is not None for text in texts)


def _typed(name: str, column: Column, *, verbatim: bool = False) -> pl.Series:
    """Numbers, if that keeps different texts apart, or with `verbatim` keeps every spelling."""
    texts = {text for text in column.values if text is not None}
    typed = written = pl.Series(name, [*column.values, None], pl.String)
    numbers = [*map(number_in, column.values), None]
    if texts and len(set(numbers) - {None}) == len(texts):
        if not all(isinstance(number, int | None) for number in numbers):
            typed = pl.Series(name, numbers, pl.Float64, strict=False)
        elif all(abs(number or 0) < 2**63 for number in numbers):
            typed = pl.Series(name, numbers, pl.Int64)
    if verbatim and not typed.cast(pl.String).equals(written):
        typed = written
    return typed.gather(np.minimum(column.codes, len(column.values)))
