"""A column of times as whole numbers of steps."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.errors import DataError, ModelError, listing
from sepset.core.states import NUMBERS, number_in
from sepset.data import cells
from sepset.data.frames import Frame, row_name

Step = int | float | str | timedelta | None
"""A number, or for dates a text such as "15 minutes". None is what suits the times."""

_SECOND = 10**6
_DAY = 86_400 * _SECOND
_LENGTHS = {
    "week": 7 * _DAY, "day": _DAY, "hour": 3600 * _SECOND, "minute": 60 * _SECOND,
    "second": _SECOND, "millisecond": 1000, "microsecond": 1,
}  # fmt: skip
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_WORKDAY = "business day"
_OFFSET = re.compile(r"(:[0-9.]+) ?(Z|[-+][0-9:]+)$")
_YEAR_FIRST = re.compile(
    r"([0-9]{4})[-/.]([0-9]{1,2})(?:[-/.]([0-9]{1,2})(?:[T ]+([0-9]{1,2})(:.*)?)?)?"
)
_SHORT_FOR = {"d": "day", "h": "hour", "min": "minute", "sec": "second"}


def read_times(frame: Frame, header: str, step: Step) -> Array:
    """Integers, floats, or dates in microseconds."""
    times = frame.array(header)
    if times is None:
        times = frame.numbers(header)
        times = _from_cells(frame, header) if np.isnan(times).any() else times
    if times.dtype.kind in "mM":
        times = times.astype(f"{times.dtype.kind}8[us]", copy=False)
    if times.dtype.kind not in "iu" and not (known := np.isfinite(times)).all():
        raise DataError(f"The time in {row_name(int(known.argmin()))} of {header!r} is blank.")
    if times.dtype.kind == "f" and np.abs(times).max() < 2**62 and not (times % 1).any():
        times = times.astype(np.int64)
    if times.dtype.kind not in "iu":
        return times
    times = times.astype(np.int64, copy=False)
    return times if step is not None and _as_number(step) is not None else _if_dates(times)


def _as_number(step: Step) -> Any:
    return (
        number_in(step)
        if isinstance(step, str)
        else step
        if isinstance(step, int | float | np.number) and not isinstance(step, np.timedelta64)
        else None
    )


def _if_dates(numbers: Ints) -> Array:
    """Such as 20240131 or 202401, if they all are. Counting would leave false gaps."""
    low = int(numbers[0])
    has_days = 1800_01_01 <= low <= 2200_12_31
    if not (has_days or 1800_01 <= low <= 2200_12):
        return numbers
    months, days = np.divmod(numbers, 100) if has_days else (numbers, np.ones_like(numbers))
    years, month = np.divmod(months, 100)
    if not ((years >= 1800) & (years <= 2200) & (month >= 1) & (month <= 12)).all():
        return numbers
    first = ((years - 1970) * 12 + month - 1).view("M8[M]")
    dates = first + (days - 1).view("m8[D]")
    return dates.astype("M8[us]") if (dates.astype("M8[M]") == first).all() else numbers


def _from_cells(frame: Frame, header: str) -> Array:
    [column] = frame.columns([header], {header: NUMBERS})
    values = [None if cells.is_blank(value, frame) else value for value in column.values]
    if all(value is None or cells.measurement_in(value) is not None for value in values):
        return column.per_cell(
            [np.nan if v is None else cells.measurement_in(v) for v in values], np.nan
        )
    texts = ["NaT" if value is None else _in_iso_form(str(value).strip()) for value in values]
    try:
        times = _parsed(texts)
    except ValueError:
        odd = [code for code, text in enumerate(texts) if not _is_date(text)]
        if (row := column.first_row(odd)) is not None:
            raise DataError(
                f"The time {values[column.codes[row]]!r} in {row_name(row)} of {header!r} is not a "
                "number, or a date with the year first, such as 2024-03-09 or 2024-03-09 14:30."
            ) from None
        times = _parsed(texts := [text if _is_date(text) else "NaT" for text in texts])
    times = times.take(column.codes, mode="clip")
    if not _OFFSET.search(texts[0]):
        return times
    local = _parsed([_OFFSET.sub(r"\1", text) for text in texts])
    return on_one_clock(local.take(column.codes, mode="clip"), times)


def _in_iso_form(text: str) -> str:
    text = f"1970-01-01 {text}" if text[1:3].startswith(":") or text[2:3] == ":" else text
    if not (match := _YEAR_FIRST.fullmatch(text.removesuffix(" UTC"))):
        return "?"
    year, month, day, hour, rest = match.groups("")
    return f"{year}-{month:0>2}-{day or 1:0>2}T{hour:0>2}{rest.replace(' ', '')}"


def _parsed(texts: list[str]) -> Array:
    with warnings.catch_warnings(action="ignore"):  # That a time with an offset becomes UTC.
        return np.array([*texts, "NaT"], "M8[us]")


def _is_date(text: str) -> bool:
    try:
        _parsed([text])
    except ValueError:
        return False
    return True


def on_one_clock(local: Array, universal: Array) -> Array:
    """Daily times go by the local clock, and others by one that has no summer time."""
    of_day = local - local.astype("M8[D]")
    return local if (of_day == of_day[:1]).all() else universal


def suits(step: Step, times: Array) -> bool:
    return isinstance(step, str | timedelta) == (times.dtype.kind in "mM")


def steps_apart(
    times: Array, earlier: Callable[[Array], Array], step: Step, name: Callable[[int], str]
) -> tuple[Ints, int | float | str]:
    """How many steps each time lies after the one before, and the length of a step.

    `earlier` turns a number for each time into those differences, and `name` describes one.
    """
    if isinstance(step, np.timedelta64):
        step = step.astype("m8[us]").item()
    elif isinstance(step, str) and _as_number(step) is not None:
        step = _as_number(step)
    if step is not None and not suits(step, times):
        wanted = 'a text such as "day" or "15 minutes"' if times.dtype.kind in "mM" else "a number"
        raise ModelError(f"For these times, step= is {wanted}, not {step!r}.")
    ticks, size, spelt = (
        _in_ticks(times, step, earlier)
        if times.dtype.kind in "mM"
        else _as_they_are(times, step, earlier)
    )
    apart = earlier(ticks)
    if size == 1 and apart.dtype.kind == "i":
        return apart, spelt
    whole = np.rint(apart / size).clip(max=2.0**62).astype(np.int64)
    exact = apart.dtype.kind == "i" and isinstance(size, int)
    off = apart % size != 0 if exact else np.abs(apart / size - whole) > 0.02
    if off.any():
        raise DataError(
            f"{name(int(off.argmax()))} are not a whole number of steps of {spelt} apart. Say how "
            "long a step is with step= (--step), round the times, or leave time= out to take the "
            "rows in their order."
        )
    return whole, spelt


def _as_they_are(
    times: Array, step: Any, earlier: Callable[[Array], Array]
) -> tuple[Array, Any, int | float]:
    if step is None and times.dtype.kind == "f":
        apart: Floats = earlier(times)
        apart = apart[apart > 0]
        usual = float(apart[apart < 1.5 * apart.min()].mean()) if apart.size else 1.0
        step = float(f"{usual:.9g}")
    step = 1 if step is None else step
    if isinstance(step, bool) or not isinstance(step, Real) or not 0 < float(step) < 2.0**62:
        raise ModelError(f"step= must be a positive number, not {step!r}.")
    size = int(float(step)) if float(step) % 1 == 0 else float(step)
    return times, size, size


def _in_ticks(times: Array, step: Any, earlier: Callable[[Array], Array]) -> tuple[Ints, int, str]:
    """As microseconds, months or business days; and how many of those make a step."""
    ticks = times.view(np.int64)
    if step is None:
        step = _usual_step(times, earlier)
    elif isinstance(step, timedelta):
        step = _spelt(step // timedelta(microseconds=1))
    match = re.fullmatch(r"([1-9][0-9]{0,11})? *(.*?)s?", step.strip().lower(), re.DOTALL)
    assert match
    count, unit = int(match[1] or 1), _SHORT_FOR.get(match[2], match[2])
    if unit in _LENGTHS and count * _LENGTHS[unit] < 2**62:
        return ticks, count * _LENGTHS[unit], step
    if unit in _MONTHS:
        return ticks.view("M8[us]").astype("M8[M]").view(np.int64), count * _MONTHS[unit], step
    if unit != _WORKDAY:
        units = listing([*_MONTHS, _WORKDAY, *_LENGTHS], quoted=False)
        raise ModelError(f'step= is a unit, perhaps after a number ("15 minutes"): {units}.')
    days = ticks.view("M8[us]").astype("M8[D]")
    if not (working := np.is_busday(days)).all():
        raise DataError(f"{days[working.argmin()]} is in a weekend, so it is not a business day.")
    return np.busday_count(days.min(), days).astype(np.int64), count, step


def _usual_step(times: Array, earlier: Callable[[Array], Array]) -> str:
    apart = earlier(times.view(np.int64))
    apart = apart[apart > 0]
    common = int(np.gcd.reduce(apart)) or _DAY
    if common % _DAY:
        # Two times that are three hours apart show no more than that hours count.
        unit = next(length for length in _LENGTHS.values() if common % length == 0)
        regular = np.count_nonzero(apart == common) > 2 or common == unit
        jitter = apart.min() > 100 * common
        return _spelt(int(np.median(apart)) if jitter else common if regular else unit)
    if apart.size and apart.min() >= 25 * _DAY and times.dtype.kind == "M":
        months = times.astype("M8[M]")
        day = (times - months) // np.timedelta64(1, "D")
        # Monthly figures have one day of the month, or come from its first or its last few days.
        if not earlier(day).any() or day.max() < 5 or day.min() > 23:
            months_apart = int(np.gcd.reduce(earlier(months.view(np.int64))))
            return next(unit for unit, count in _MONTHS.items() if months_apart % count == 0)
    return "week" if common % _LENGTHS["week"] == 0 and len(apart) > 2 else "day"


def _spelt(microseconds: int) -> str:
    unit = next(unit for unit, length in _LENGTHS.items() if microseconds % length == 0)
    count = microseconds // _LENGTHS[unit]
    return unit if count == 1 else f"{count} {unit}s"
