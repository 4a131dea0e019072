"""What the values in a column mean: blanks, states, or something that is not categorical."""

from __future__ import annotations

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from sepset.core.errors import DataError
from sepset.core.states import State, number_in, spelling
from sepset.data.frames import Column, Frame

NOT_AVAILABLE = frozenset({"NA", "N/A", "#N/A", "n/a", "NaN", "nan", "<NA>", "NULL"})

MOST_WHOLE_NUMBERS = 1000
MOST_FRACTIONS = 12
FEWEST_IDENTIFIERS = 20
MANY_NUMBERS = 30
LARGEST = 1e140
"""Of a measurement, so that sums of squares stay finite."""

_DRESSED = re.compile(r"[-+($€£ ]*[1-9][0-9.,'\s]*[^0-9]{0,8}")
"""Such as 1,234.5, $12 or 12 kg."""
_FORMULA = re.compile(r"'*[=+\-@\t\r].", re.DOTALL)


def escape(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and number_in(text) is None else text


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and escape(text[1:]) == text else text


def is_blank(value: Any, frame: Frame) -> bool:
    """Whether a value that is not a declared state stands for a missing one."""
    if isinstance(value, str):
        return not frame.from_text and value.strip() in ("", "?")
    return value is None or value != value


def in_natural_order(states: Iterable[State]) -> list[State]:
    """Numbers by size, then text in alphabetical order with `a2` before `a10`."""

    def key(state: State) -> tuple[Any, ...]:
        number = int(state) if isinstance(state, int) else number_in(state)
        if number is not None:
            return 0, number, repr(state)
        pieces = re.split(r"([0-9]{1,50})", str(state).casefold())
        return 1, [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], state

    return sorted(states, key=key)


def count_blanks(column: Column, frame: Frame) -> int:
    return int(column.per_cell([is_blank(value, frame) for value in column.values], True).sum())


def states_in(
    column: Column, name: str, frame: Frame, size: tuple[float, float] | None
) -> list[State]:
    """The states that a column shows. Given its rows and weight, an error if it has too many."""
    values = [value for value in column.values if not is_blank(value, frame)]
    if column.categorical and all(isinstance(value, str) for value in values):
        return values
    numbers = [number_in(value) for value in values]
    numeric = None not in numbers and (frame.from_text or str not in set(map(type, values)))
    if size and not column.categorical:
        measured = are_measurements(column, frame, *size)
        if measured or are_identifiers(len(values), *size, numeric):
            kind = "identifiers or measurements" if numeric else "identifiers"
            dressed = [
                v
                for v in values[:200]
                if isinstance(v, str) and _DRESSED.fullmatch(v) and measurement_in(v) is None
            ]
            if not measured and len(dressed) > len(values[:200]) / 5:
                raise DataError(
                    f"The column {name!r} has {len(values):,} different texts such as "
                    f"{dressed[0]!r}. If they are numbers, save them without units and thousands "
                    f"separators. If not, leave it out (--ignore {name}) or make each a state "
                    f"(--type {name}=discrete)."
                )
            raise _not_states(name, len(values), size[0], "measurements" if measured else kind)
    if numeric and not (frame.from_text and len(set(numbers)) < len(set(values))):
        if all(isinstance(number, int) for number in numbers):
            return [*dict.fromkeys(map(_as_state, numbers))]
        pairs = zip(values, numbers, strict=True)
        kept = (v if frame.from_text and isinstance(n, float) else n for v, n in pairs)
        return [*dict.fromkeys(map(str, kept))]
    if values and all(isinstance(value, bool) for value in values) and not column.categorical:
        return [False, True]
    states = list(dict.fromkeys(map(_as_state, values)))
    if frame.from_text and (pair := lookalikes(states)):
        raise alike_or_not(name, *pair)
    return states


def alike_or_not(name: str, one: State, other: State) -> DataError:
    return DataError(
        f"The column {name!r} has both {one!r} and {other!r}. Fit with its states declared "
        f"(states= or --states {name}=...): list one of the two if they mean the same, or both if "
        "they differ."
    )


def lookalikes(states: Iterable[State]) -> tuple[State, State] | None:
    """Two states that differ only in type, letter case or spaces."""
    seen: dict[object, State] = {}
    for state in states:
        if (other := seen.setdefault(spelling(state), state)) is not state:
            return other, state
    return None


def _as_state(value: Any) -> State:
    if isinstance(value, str | int):
        return value
    number = number_in(value)
    return number if isinstance(number, int) else str(value)


def measurement_in(value: Any) -> float | None:
    """The finite number that a value is or spells, perhaps with a decimal comma."""
    number = number_in(
        value.replace(",", ".").replace("\u2212", "-") if isinstance(value, str) else value
    )
    return float(number) if number is not None and abs(number) < LARGEST else None


def are_measurements(column: Column, frame: Frame, rows: float, weight: float) -> bool:
    """Whether a column holds quantities, and not states or identifiers."""
    if column.categorical:
        return False
    values = column.values
    fractions = (
        isinstance(v, float | Decimal | str) and measurement_in(v) is not None for v in values
    )
    if len(values) <= MOST_FRACTIONS and not any(fractions):
        return False
    numbers: list[Any] = values
    if set(map(type, values)) != {int}:
        numbers = [measurement_in(value) for value in values if not is_blank(value, frame)]
    known = {number for number in numbers if number is not None}
    # A few marks such as "." may stand among the numbers. Reading the column names them.
    if not known or numbers.count(None) > (len(numbers) / 5 if len(known) > MOST_FRACTIONS else 0):
        return False
    if any(number % 1 for number in known):
        typed = frame.from_text or str not in map(type, values)
        return len(known) > (min(MOST_FRACTIONS, weight / 3) if typed else MOST_FRACTIONS)
    span = max(known) - min(known) + 1
    if len(known) <= MOST_FRACTIONS or span == len(known) == rows:  # Such as row numbers.
        return False
    counts = np.bincount(column.codes, minlength=len(values))[: len(values)]
    if span == len(known) > MANY_NUMBERS and min(known) in (0, 1):
        # Neighbouring amounts are about as common as each other, and neighbouring codes are not.
        places = column.per_cell([-1 if v is None else v for v in map(measurement_in, values)], -1)
        apart = np.bincount(places[places >= 0].astype(int))[int(min(known)) :].astype(float)
        apart -= apart.mean()
        return bool(apart[1:] @ apart[:-1] > 0.5 * (apart @ apart) + len(apart))
    scattered = span > 2 * len(known) and np.median(counts) <= 2 and weight == rows
    return bool(scattered or len(known) > min(MANY_NUMBERS, max(FEWEST_IDENTIFIERS, weight / 2)))


def are_identifiers(distinct: int, rows: float, weight: float, numeric: bool) -> bool:
    return distinct > max(FEWEST_IDENTIFIERS, weight / 2) or (
        distinct > MOST_WHOLE_NUMBERS and (numeric or distinct > rows / 2)
    )


class Unusable(DataError):
    """A column that makes no variable as it is. Whoever did not ask for it may leave it out."""

    column = reason = ""

    @classmethod
    def of(cls, column: str, reason: str, message: str) -> Unusable:
        error = cls(message)
        error.column, error.reason = column, reason
        return error


def _not_states(name: str, distinct: int, rows: float, kind: str) -> DataError:
    reason = f"has {distinct:,} different values in {rows:,.0f} rows, so it looks like {kind}"
    return Unusable.of(
        name,
        reason,
        f"The column {name!r} {reason}, not states. Leave it out of the model (--ignore {name}), "
        f"or give it a type: types={{{name!r}: 'discrete'}} (--type {name}=discrete) if each value "
        "really is a state, 'continuous' for a quantity, or Bins to bin it.",
    )
