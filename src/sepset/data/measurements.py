"""Columns of numbers: telling them from states, reading them, and binning them."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from sepset.core.arrays import Array, Floats, read_only
from sepset.core.bins import Intervals
from sepset.core.errors import DataError
from sepset.core.machine import run_in_parallel, spans
from sepset.core.pointers import addresses_of
from sepset.core.states import NUMBERS, number_in
from sepset.data import cells, kernels
from sepset.data.frames import Column, Frame, row_name

_HEAD = 128
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")


def plainly_measured(frame: Frame, headers: Sequence[str]) -> list[str]:
    """The columns whose first rows already show `cells.are_measurements`.

    That spares them from being coded, which is slow where every cell differs.
    """
    found = []
    head = np.arange(min(_HEAD, frame.height))
    typed = frame.typed_as_numbers(headers)
    for header in headers if frame.from_text and frame.height > 20 * _HEAD else typed:
        if typed:
            values = frame.numbers(header)[:_HEAD].tolist()
        else:
            values = frame.part(header, head).columns([header], {header: NUMBERS})[0].values
            values = [number_in(each) if each else 0 for each in values]
        fractions = set()
        for value in () if None in values else values:
            if value % 1 > 0:
                fractions.add(value)
            if len(fractions) > cells.MOST_FRACTIONS:
                found.append(header)
                break
    return found


def identifiers(frame: Frame, headers: Sequence[str]) -> list[str]:
    """The columns that name or number their rows."""
    found, head, rows = [], np.arange(min(_HEAD, frame.height)), frame.height
    measured = plainly_measured(frame, headers)
    for header in (each for each in headers if each not in measured):
        if (
            len(frame.part(header, head).columns([header], {header: NUMBERS})[0].values)
            > len(head) / 2
        ):
            [column] = frame.columns([header], {})
            many = len(column.values) > max(cells.FEWEST_IDENTIFIERS, 0.9 * rows)
            found += [header] * (
                many
                and not column.categorical
                and not cells.are_measurements(column, frame, rows, rows)
            )
    return found


def read_numbers(frame: Frame, header: str, unknown: str = "error") -> Floats:
    """With NaN for a blank. Whatever else is not a number is an error, unless it is to be blank."""
    return read_all_numbers(frame, [header], unknown)[0][0]


def read_all_numbers(
    frame: Frame, headers: Sequence[str], unknown: str
) -> list[tuple[Floats, bool]]:
    """`read_numbers` for each column, and whether it was plainly all numbers."""
    columns = [read_only(np.ascontiguousarray(frame.numbers(header)).view()) for header in headers]
    addresses, whole = addresses_of(columns), np.empty(len(columns), bool)
    run_in_parallel(
        lambda span: kernels.are_below(
            addresses[slice(*span)], frame.height, cells.LARGEST, whole[slice(*span)]
        ),
        spans(len(columns), (1 << 22) // max(1, frame.height)),
    )
    return [
        (column if plain else _mended(frame, header, column, unknown), plain)
        for header, column, plain in zip(headers, columns, whole.tolist(), strict=True)
    ]


def _mended(frame: Frame, header: str, numbers: Floats, unknown: str) -> Floats:
    sizes, typed = np.abs(numbers), frame.typed_as_numbers([header])
    odd = np.flatnonzero(sizes >= cells.LARGEST if typed else ~(sizes < cells.LARGEST))
    if not odd.size:
        return numbers
    [column] = frame.part(header, odd).columns([header], {header: NUMBERS})
    shown = [None if cells.is_blank(value, frame) else value for value in column.values]
    found = list(map(cells.measurement_in, shown))
    _refuse_thousands(header, shown, found, numbers)
    strangers = [
        code for code, value in enumerate(shown) if value is not None and found[code] is None
    ]
    if unknown == "error" and (row := column.first_row(strangers)) is not None:
        raise DataError(
            f"The column {header!r} has {shown[column.codes[row]]!r} in {row_name(int(odd[row]))}, "
            "which is not a number below 1e140. To treat such values as missing, pass "
            "unknown='blank' (--unknown blank)."
        )
    numbers = numbers.copy()
    numbers[odd] = column.per_cell([np.nan if each is None else each for each in found], np.nan)
    return numbers


def _refuse_thousands(
    header: str, shown: list[object], found: list[float | None], others: Floats
) -> None:
    commas = [v for v, n in zip(shown, found, strict=True) if n is not None and "," in str(v)]
    points = bool(commas) and (others[np.isfinite(others)] % 1).any()
    if commas and (points or all(_THOUSANDS.fullmatch(str(each).strip()) for each in commas)):
        raise DataError(
            f"The comma of {commas[0]!r} in the column {header!r} could mark decimals or "
            "thousands. Save the numbers without thousands separators, and with one kind of "
            "decimal mark."
        )


def with_numbers(frame: Frame, header: str, rows: Array, numbers: Floats) -> Floats:
    """The column with these rows set."""
    whole = np.array(read_numbers(frame, header, "blank"))
    whole[rows] = numbers
    return whole


def binned(frame: Frame, header: str, bins: Intervals) -> Column | None:
    """None unless it holds only numbers and blanks. It may also name the bins."""
    try:
        numbers = read_numbers(frame, header)
    except DataError:
        return None
    codes = np.searchsorted(bins.edges, numbers, "right")
    codes[np.isnan(numbers)] = -1
    return Column.of(codes, list(bins))
