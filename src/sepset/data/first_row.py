"""Whether the first row of a text file names the columns, or is data like the rows below it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import polars as pl

from sepset.core.states import number_in
from sepset.data.cells import NOT_AVAILABLE, measurement_in

Verdict = Literal["names", "data", "either"]
_Kind = Literal[
    "blank", "name", "new word", "old word", "usual number", "near number", "odd number"
]

_BLANKS = ["", "?", *sorted(NOT_AVAILABLE)]
_ROWS = 10_000
_YEARS = range(1800, 2201)
_LONG_RUN = 5
"""So many evenly spaced numbers are no accident."""
_ENOUGH_ROWS = 20
"""Above fewer, a row of data may well share no word with them."""


def judge(cells: Sequence[str], below: pl.DataFrame, *, data_expected: bool) -> Verdict:
    """What these cells are, by the table of text under them.

    Where data is expected, it gets the benefit of the doubt.
    """
    cells = [cell.strip() for cell in cells]
    below = below.head(_ROWS).select(pl.all().fill_null("").str.strip_chars())
    filled = [cell for cell in cells if cell not in _BLANKS]
    repeats = len(set(filled)) < len(filled)
    # Files that were joined end to end repeat their header, so copies of it would prove nothing.
    differs = pl.any_horizontal(list(map(pl.Series.ne, below, cells)))
    others = below if repeats else below.filter(differs)
    copies = below.height - others.height
    kinds = []
    for cell, column in zip(cells, others, strict=True):
        kinds.append(_kind(cell, column))
        if kinds[-1] == "name":
            return "names"
    count = Counter(kinds)
    numbers = [cell for cell, kind in zip(cells, kinds, strict=True) if kind.endswith("number")]
    new, old, odd = count["new word"], count["old word"], count["odd number"]
    labels = not repeats and _are_labels(numbers)
    if data_expected:
        strange = new + odd == len(filled) and below.height >= _ENOUGH_ROWS
        return "names" if filled and strange else "data"
    if new:
        values = old + (0 if labels else len(numbers) - odd)
        if repeats and values > new:
            return "data"
        common = copies > (max(2, below.height / 10) if len(cells) > 1 else 0)
        return "either" if common or values > new or values == new > old else "names"
    if not filled:
        return "names"
    if repeats or old > len(numbers) > 0:
        return "data"
    if labels:
        if count["usual number"] < len(numbers) or len(numbers) >= _LONG_RUN:
            return "names"
        return "data" if old > 1 else "either"
    # A column may be named after one of its values, or by an item's number or a level.
    could_name = not numbers or (not old and _could_be_levels(numbers))
    return "either" if could_name or 2 * odd >= len(filled) else "data"


def _kind(cell: str, column: pl.Series) -> _Kind:
    if cell in _BLANKS:
        return "blank"
    filled = column.filter(~column.is_in(_BLANKS))
    numbers = filled.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).drop_nulls()
    found, number = int((filled == cell).sum()), measurement_in(cell)
    if number is None or len(numbers) <= len(filled) / 2:
        if not found:
            is_name = len(numbers) == len(filled) > 0 and not cell.isdigit()
            return "name" if is_name else "new word"
        # A survey may mark each ticked box with its column's name.
        return "new word" if found == len(filled) < len(column) else "old word"
    values = numbers.to_numpy()
    low, high = values.min(), values.max()
    if cell.isdigit() and (values % 1 != 0).mean() > 0.95:
        return "odd number"
    if low <= number <= high:
        return "usual number"
    return "near number" if 2 * low - high <= number <= 2 * high - low else "odd number"


def _could_be_levels(cells: Sequence[str]) -> bool:
    """Whether several numbers rise, and are as round as those that name columns."""
    numbers = [measurement_in(cell) or 0.0 for cell in cells]
    return len(numbers) > 1 and numbers == sorted({round(each, 3) for each in numbers})


def _are_labels(cells: Sequence[str]) -> bool:
    """Whether different numbers are such as name columns: years, or an even run."""
    numbers = [number for cell in cells if isinstance(number := number_in(cell), int)]
    if not numbers or len(numbers) < len(cells):
        return False
    steps = {after - before for before, after in pairwise(numbers)}
    run = len(steps) == 1 and len(numbers) > 2
    return run or numbers in ([0], [0, 1], [1, 2]) or all(each in _YEARS for each in numbers)
