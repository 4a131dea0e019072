"""Whatever a user passes as data, and tables to and from files."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from sepset.core import files, progress
from sepset.core.errors import DataError, FormatError
from sepset.core.files import PathLike
from sepset.data import cells
from sepset.data.frames import Frame

if TYPE_CHECKING:
    import polars as pl

Data = Any
"""A pandas, polars or Arrow frame, a list of dicts, a dict of lists, or a file's path."""

_ROWS_AT_ONCE = 100_000
_PARQUET = (".parquet", ".pq")
_NOT_TABLES = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".toml", ".bif", ".arff", ".zip")


def as_frame(data: Data, variables: Iterable[str] = ()) -> Frame:
    """Wrap data without copying it. Only the library that made it is imported.

    In a text file, `variables` tell the header from a title.
    """
    if isinstance(data, Frame):
        return data
    if isinstance(data, str | os.PathLike):
        return open_table(data, variables=variables)
    if "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
        from sepset.data.pandas_frames import PandasFrame

        return PandasFrame(data)
    import polars as pl

    from sepset.data.polars_frames import ArrowFrame, PolarsFrame, RecordsFrame

    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return PolarsFrame(data.collect() if isinstance(data, pl.LazyFrame) else data)
    if type(data).__module__.startswith("pyarrow") and hasattr(data, "schema"):
        return ArrowFrame(data)
    if isinstance(data, Mapping):
        plain = (
            type(v) is np.ndarray and v.ndim == 1 and v.dtype.char in "bBhHiIlqfd"
            for v in data.values()
        )
        if all(plain) and len({len(cells) for cells in data.values()}) == 1:
            return PolarsFrame(pl.DataFrame({str(name): cells for name, cells in data.items()}))
        if all(isinstance(v, Iterable) and not isinstance(v, str | Mapping) for v in data.values()):
            return RecordsFrame(data)
    elif isinstance(data, Iterable):
        rows = list(data)
        if all(isinstance(row, Mapping) for row in rows):
            return RecordsFrame(rows)
    raise DataError(
        "Data must be a pandas, polars or Arrow frame, a list of dicts (one for each row), a dict "
        f"of lists or a file's path. This {type(data).__name__} is none of them."
    )


def open_table(
    path: PathLike,
    *,
    missing: str | Sequence[str] | None = None,
    encoding: str | None = None,
    variables: Iterable[str] = (),
    header: bool | None = None,
) -> Frame:
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"Give the table as its file's path, not as a {type(path).__name__}.")
    if header is not None and not isinstance(header, bool):
        raise DataError(f"header= is True, False or None (tell from the file), not {header!r}.")
    progress.report(f"Reading {path}")
    from sepset.data.delimited import TextFrame
    from sepset.data.polars_frames import PolarsFrame, with_blanks

    tokens = [missing] if isinstance(missing, str) else missing
    tokens = None if tokens is None else list(map(str, tokens))
    if check_extension(path) not in _PARQUET:
        return TextFrame(
            path, missing=tokens, encoding=encoding, variables=variables, header=header
        )
    table = _read_parquet(path)
    if tokens:
        table = table.with_columns(with_blanks(series, tokens) for series in table)
    return PolarsFrame(table)


def _read_parquet(path: PathLike) -> pl.DataFrame:
    import polars as pl

    from sepset.data.polars_frames import ArrowFrame

    content = files.read_bytes(path)
    try:
        table = pl.read_parquet(content)
    except pl.exceptions.PolarsError as error:
        raise FormatError(f"{path} is not a whole Parquet file: {error}") from None
    names = [name for name, kind in table.schema.items() if kind == pl.Categorical]
    if not names or "pandas" not in pl.read_parquet_metadata(io.BytesIO(content)):
        return table
    # pandas keeps the order of its categories in the file's dictionaries, which polars discards.
    try:
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise FormatError(
            f"{path} has pandas categories. To read their order, install pyarrow."
        ) from None
    return table.with_columns(ArrowFrame(ParquetFile(io.BytesIO(content)).read(names)).native)


def read_table(
    path: PathLike,
    *,
    missing: str | Sequence[str] | None = None,
    encoding: str | None = None,
    header: bool | None = None,
) -> pl.DataFrame:
    """Read a CSV, TSV or Parquet file, gzipped or not, as a polars frame.

    In a text file, empty cells and `?` are blanks, and so is `NA` among numbers. `missing` lists
    the texts that are blanks instead, besides empty cells. A column becomes numbers only if every
    cell is one, spelt one way; `007`, `yes` and `None` stay text. The encoding is UTF-8 unless one
    is given. `header` says whether a row names the columns, which by default the file shows;
    without one they are V1, V2 and so on.
    """
    from sepset.data.delimited import TextFrame

    frame = open_table(path, missing=missing, encoding=encoding, header=header)
    table: pl.DataFrame = frame.typed() if isinstance(frame, TextFrame) else frame.native
    return table


def _spreadsheet_safe(table: pl.DataFrame) -> pl.DataFrame:
    """The table with text that a spreadsheet would take for a formula marked as text."""
    import polars as pl

    columns = []
    for series in table:
        if series.dtype in (pl.String, pl.Categorical, pl.Enum):
            texts = series.drop_nulls().unique().cast(pl.String)
            changes = {text: safe for text in texts if (safe := cells.escape(text)) != text}
            series = series.cast(pl.String).replace(changes) if changes else series
        columns.append(series.alias(cells.escape(series.name)))
    return pl.DataFrame(columns)


def write_delimited(table: pl.DataFrame, file: IO[bytes], separator: str = ",") -> None:
    safe = _spreadsheet_safe(table)
    for start in range(0, max(1, safe.height), _ROWS_AT_ONCE):
        piece = safe.slice(start, _ROWS_AT_ONCE)
        file.write(piece.write_csv(include_header=not start, separator=separator).encode())
        progress.report(f"Wrote {start + piece.height:,} of {safe.height:,} rows")


def check_extension(path: PathLike) -> str:
    kind = files.extension(path)
    if kind in _NOT_TABLES:
        raise FormatError(
            f"{path} is not a kind of table that sepset knows: use CSV, TSV or Parquet."
        )
    return kind


def write_table(table: pl.DataFrame, path: PathLike) -> None:
    """Write CSV, TSV or Parquet, by the extension."""
    kind = check_extension(path)
    with files.replacing(path) as file:
        if kind in _PARQUET:
            packed = io.BytesIO()  # polars would turn a full disk into an error of its own.
            table.write_parquet(packed)
            file.write(packed.getbuffer())
        else:
            write_delimited(table, file, "\t" if kind == ".tsv" else ",")
