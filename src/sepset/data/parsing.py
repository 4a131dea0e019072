"""The layout of a CSV or TSV file: its separator, its header, and its cells as text."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl

from sepset.core import files
from sepset.core.errors import FormatError
from sepset.core.files import PathLike
from sepset.core.states import number_in, spelling
from sepset.data.cells import unescape
from sepset.data.first_row import judge

_SEPARATORS = (",", "\t", ";", "|")
_SAMPLE_ROWS = 60
_SAMPLE_BYTES = 1 << 22
_QUOTED_OR_EMPTY_LINE = re.compile(rb'("[^"]*")|(?<=\n) *\r?\n')

csv.field_size_limit(2**31 - 1)


class _Record(NamedTuple):
    before: int
    """The number of lines above it."""
    end: int
    cells: list[str]
    text: str

    @property
    def filled(self) -> set[int]:
        return {place for place, cell in enumerate(self.cells) if cell.strip()}


def _records(lines: Sequence[str], separator: str) -> Iterator[_Record]:
    """Each record that is not an empty line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    before = 0
    for cells in reader:
        end = reader.line_num
        if len(cells) > 1 or "".join(cells).strip():
            yield _Record(before, end, cells, "".join(lines[before:end]))
        before = end


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def _sample(lines: Sequence[str], separator: str) -> list[_Record]:
    return list(islice(_records(lines, separator), _SAMPLE_ROWS))


def _shape(lines: Sequence[str], separator: str) -> tuple[float, int]:
    """The usual number of cells in a record under this separator, after how usual it is."""
    widths = [len(record.cells) for record in _sample(lines, separator)]
    # Later rows get the say, since a title may be as long as the table.
    width, count = Counter(reversed(widths)).most_common(1)[0] if widths else (0, 0)
    return (count / len(widths) if width > 1 else 0), width


def _separator(lines: Sequence[str], preferred: str) -> tuple[str, int]:
    if declared := re.match(r"sep=(.)\r?\n", "".join(lines[:1])):  # Excel's own hint.
        return declared[1], _shape(lines, declared[1])[1]
    shapes = {separator: _shape(lines, separator) for separator in _SEPARATORS}
    best = max(shapes, key=lambda each: (shapes[each][0], each == preferred, shapes[each][1]))
    return (best, shapes[best][1]) if shapes[best][0] else (preferred, 1)


def _recurs(record: _Record, below: Sequence[_Record]) -> bool:
    """Whether a cell comes again in its column, as values do and names do not."""
    pairs = (zip(record.cells, other.cells, strict=False) for other in below)
    return any(cell == other and cell.strip() for pair in pairs for cell, other in pair)


def _naming(records: Sequence[_Record], variables: Iterable[str], width: int) -> _Record | None:
    """The record that names the variables, if one clearly does."""
    wanted = {spelling(name) for name in variables if number_in(name) is None}
    counts = [len(wanted.intersection(map(spelling, set(each.cells)))) for each in records]
    best = counts.index(max(counts))
    if not best:  # A short title may mention one variable.
        return records[0] if counts[0] > (len(records[0].cells) < width - 1) else None
    most = counts[best] > min(len(wanted), width - 1) / 2
    return records[best] if most and not _recurs(records[best], records[best + 1 :]) else None


def _is_title(records: Sequence[_Record], separator: str, width: int, path: PathLike) -> bool:
    """Whether the first record stands above the header."""
    record, *below = records
    if not record.filled or not below:
        return not record.filled
    following, size = below[0], len(record.cells)
    if record.text.startswith("#"):
        prose = f"{separator} " in record.text and f"{separator} " not in following.text
        if prose or size != width:
            return True
    # The first column may be an index, which pandas leaves without a name.
    unnamed = set().union(*(each.filled for each in below)) - record.filled - {0}
    if not unnamed and (size >= width - 1 or len(record.filled) > 1):
        return False
    adjacent = following.before == record.end
    if adjacent and _recurs(following, below[1:]):
        return False
    numbers = any(number_in(cell) is not None for cell in following.cells)
    if adjacent and numbers and size == 1 and separator in ";|":
        raise _two_headers(path, record, following)
    if len(record.filled) == 1 or size < width - 1:
        return True
    if numbers:
        return False
    if size < width:  # R's quoted header lacks a cell too: the one above its row names.
        return not record.text.startswith('"')
    if unnamed <= following.filled and all(unnamed & each.filled for each in below[1:3]):
        raise _two_headers(path, record, following)
    return False


def _two_headers(path: PathLike, first: _Record, second: _Record) -> FormatError:
    return FormatError(
        f"{path}: line {first.before + 1} leaves columns without a name, so the header could be "
        f"that line or line {second.before + 1}. Name every column, or remove the title."
    )


def _first_row(
    lines: Sequence[str], path: PathLike, variables: Iterable[str], header: bool | None
) -> tuple[str, _Record, list[_Record]]:
    """The separator, the first record of the table itself, and those above it."""
    preferred = "\t" if files.extension(path) == ".tsv" else ","
    separator, width = _separator(lines, preferred)
    records = _sample(lines, separator)
    if not records:
        raise FormatError(f"{path} is empty.")
    if header is False:
        first = next(each for each in records if _could_be_row(each, width) or each is records[-1])
    else:
        candidates = (
            record
            for index, record in enumerate(records)
            if not _is_title(records[index:], separator, width, path)
        )
        if not (found := _naming(records, variables, width) or next(candidates, None)):
            raise FormatError(f"{path} has no row that names its columns.")
        first = found
    above = [each for each in records[: records.index(first)] if _could_be_row(each, width)]
    # Under a single name, a semicolon or a bar is part of a cell.
    return (preferred if len(first.cells) == 1 else separator), first, above


def _could_be_row(record: _Record, width: int) -> bool:
    size = len(record.cells)
    return size == width or (size > 1 and not record.text.startswith(("#", "sep=")))


def parse(
    content: bytes, path: PathLike, variables: Iterable[str] = (), header: bool | None = None
) -> tuple[pl.DataFrame, bool]:
    """UTF-8 text as a table of strings, and whether a row of it names the columns.

    The header is the row that names `variables`, if any.
    """
    sample = content[:_SAMPLE_BYTES].decode(errors="ignore")
    if "\0" in sample:
        raise FormatError(f"{path} is not UTF-8 text. {files.OTHER_ENCODING}")
    lines, variables = _lines(sample), list(variables)
    separator, first, above = _first_row(lines, path, variables, header)
    _require_closed_quotes(first, separator, path)

    def rows_from(line: int) -> pl.DataFrame:
        body = content[len("".join(lines[:line]).encode()) :]
        names = [f"V{i + 1}" for i in range(len(first.cells))]
        frame = _plain_rows(body, separator, names)
        return _any_rows(content, line, separator, names, first, path) if frame is None else frame

    if header is not False:
        below = rows_from(first.end)
        if header or _is_header(first, above, below, variables, path):
            below.columns = _names(first, path)
            return below, True
    return rows_from(first.before), False


def _is_header(
    first: _Record, above: list[_Record], below: pl.DataFrame, variables: list[str], path: PathLike
) -> bool:
    cells = [spelling(first.cells[place]) for place in first.filled]
    if len(set(cells)) == len(cells) and not set(cells).isdisjoint(map(spelling, variables)):
        return True
    verdict = judge(first.cells, below, data_expected=not set(variables).isdisjoint(below.columns))
    if verdict != "names" and (titles := [each for each in above if each.filled]):
        doubt = f"line {titles[0].before + 1} could be a title or a row of data"
    elif verdict == "either":
        doubt = f"line {first.before + 1} could be a header or a row of data"
    else:
        return verdict == "names"
    raise FormatError(
        f"{path}: {doubt}. Start the file with names that are unlike the values below them, or "
        "say which: --header or --no-header, or header= in read_table."
    )


def _names(header: _Record, path: PathLike) -> list[str]:
    names = [unescape(cell.strip()) or f"column {i + 1}" for i, cell in enumerate(header.cells)]
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise FormatError(
            f"{path}, line {header.before + 1}: two columns are called {twice[0]!r}. The first "
            "row must give each column a name of its own."
        )
    return names


def _any_rows(
    content: bytes, line: int, separator: str, names: list[str], first: _Record, path: PathLike
) -> pl.DataFrame:
    """The rows from a line on, however they are written."""
    rows = []
    for record in _records(_lines(content.decode() + "\n\n"), separator):
        if record.before >= line:
            _require_closed_quotes(record, separator, path)
            if len(record.cells) < len(names) or "".join(record.cells[len(names) :]).strip():
                raise FormatError(
                    f"{path}, line {record.before + 1}: this row has {len(record.cells)} cells, "
                    f"but the table starts on line {first.end} with {len(names)} columns."
                )
            rows.append([cell or None for cell in record.cells[: len(names)]])
    return pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String), orient="row")


def _require_closed_quotes(record: _Record, separator: str, path: PathLike) -> None:
    """A stray quote swallows the lines up to the next one, or to the end of the file."""
    if record.end - record.before > 1:
        try:
            next(csv.reader([record.text], delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            raise FormatError(
                f"{path}, line {record.before + 1}: a quote opens in this row and is not closed "
                "at the end of a cell. Close it or remove it."
            ) from None


def _plain_rows(body: bytes, separator: str, names: list[str]) -> pl.DataFrame | None:
    """The rows, if each is one line of the right length: polars pads or misreads the others."""
    if len(names) > 1 and re.search(rb"\n *\r?\n", body[:3] and b"\n" + body):
        body = _QUOTED_OR_EMPTY_LINE.sub(rb"\1", b"\n" + body)[1:]
    schema = dict.fromkeys(names, pl.String)
    if not body.strip(b"\r\n"):
        return pl.DataFrame(schema=schema)
    if b"\r" in body and body.count(b"\r") != body.count(b"\r\n"):
        return None
    try:
        frame = pl.read_csv(body, has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    if b'"' in body:
        lines = body.count(b"\n") + (not body.endswith(b"\n"))
        if b' "' in body or body.count(b'"') % 2 or lines != frame.height:
            return None
    return frame if body.count(separator.encode()) == frame.height * (len(names) - 1) else None
