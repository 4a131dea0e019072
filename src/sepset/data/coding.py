"""From a frame to coded rows: one small integer a cell."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from sepset.core.arrays import Array, Floats, Ints, ints
from sepset.core.bins import Intervals
from sepset.core.errors import DataError, ModelError, listing, suggestion
from sepset.core.machine import run_in_parallel, spans
from sepset.core.states import BLANK, States
from sepset.data import cells, kernels
from sepset.data.frames import Column, Frame, row_name
from sepset.data.measurements import binned

Unknown = Literal["error", "blank"]

NO_COLUMN = -1
UNWEIGHTED = np.empty(0)

_MOST_DISTINCT_ROWS = 1 << 18


@dataclass(frozen=True, eq=False)
class CodedRows:
    """Rows as positions of states: `codes[column_of[variable], row]`.

    A blank is the largest value of the type, so any code past a variable's states is one.
    """

    codes: Array
    column_of: Ints
    blanks: Ints
    """How many rows lack each variable."""
    weights: Floats
    """One for each row, or `UNWEIGHTED`."""
    origin: Ints | None = None
    """Each row's place in the user's table, if that is not its place here."""
    numbers: Sequence[Floats | None] = ()
    """Each of the model's numbers, with NaN for a blank, or None if it has no column."""
    number_blanks: Ints = field(default_factory=lambda: ints(()))
    """How many rows lack each number."""

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    @property
    def blank(self) -> int:
        return int(np.iinfo(self.codes.dtype).max)

    @property
    def total_weight(self) -> float:
        return float(self.weights.sum()) if self.weights.size else float(len(self))

    def column(self, variable: int) -> Array:
        """A variable's states, with -1 for a blank."""
        if self.column_of[variable] < 0:
            return np.full(len(self), -1)
        codes = self.codes[self.column_of[variable]]
        return np.where(codes == self.blank, -1, codes.astype(np.int64))

    def with_columns(self, columns: Mapping[int, Array], count: int) -> CodedRows:
        """With these variables' states, in which -1 is a blank, and `count` variables in all."""
        more = count - len(self.column_of)
        column_of = np.append(self.column_of, np.full(more, NO_COLUMN))
        blanks, codes = np.append(self.blanks, np.full(more, len(self))), self.codes
        if columns:
            widest = max(int(column.max(initial=0)) for column in columns.values()) + 1
            kind = np.promote_types(codes.dtype, np.min_scalar_type(widest))
            codes = np.empty((len(self.codes) + len(columns), len(self)), kind)
            codes[: len(self.codes)] = self.codes
            codes[: len(self.codes)][self.codes == self.blank] = np.iinfo(kind).max
        for place, (variable, column) in enumerate(columns.items(), len(self.codes)):
            codes[place], column_of[variable] = column.astype(codes.dtype), place
            blanks[variable] = np.count_nonzero(column < 0)
        return replace(self, codes=codes, column_of=column_of, blanks=blanks)

    def row(self, index: int) -> Ints:
        """One row as a state for each variable, or -1."""
        states = np.append(self.codes[:, index], self.blank).astype(np.int64)[self.column_of]
        states[states == self.blank] = -1
        return states

    def row_name(self, index: int) -> str:
        return row_name(index if self.origin is None else int(self.origin[index]))

    def take(self, rows: Ints) -> CodedRows:
        codes = self.codes.take(rows, axis=1)
        blanks = np.array([*(np.count_nonzero(each == self.blank) for each in codes), len(rows)])
        weights = self.weights[rows] if self.weights.size else self.weights
        origin = rows if self.origin is None else self.origin[rows]
        numbers = [None if each is None else each.take(rows) for each in self.numbers]
        taken = CodedRows(codes, self.column_of, blanks[self.column_of], weights, origin)
        return taken.with_numbers(numbers, self.number_blanks == 0) if numbers else taken

    def with_numbers(self, numbers: Sequence[Floats | None], whole: Iterable[Any]) -> CodedRows:
        """`whole` says of each whether it is known to have no blank."""
        blanks = ints(
            len(self) if column is None else 0 if known else int(np.isnan(column).sum())
            for column, known in zip(numbers, whole, strict=False)
        )
        return replace(self, numbers=numbers, number_blanks=blanks)

    def merged(self) -> CodedRows:
        """Equal rows as one weighted row, if that makes far fewer of them."""
        if self.numbers:
            return self
        most = min(len(self) * 3 // 4, _MOST_DISTINCT_ROWS)
        slots = np.full(4 << most.bit_length(), -1, np.int32)
        first, totals = np.empty(most, np.int64), np.zeros(most)
        hashes = np.empty(kernels.BLOCK + most, np.uint64)
        count = kernels.merge_rows(self.codes, self.weights, hashes, slots, first, totals)
        return self if count <= 0 else replace(self.take(first[:count]), weights=totals[:count])


def find_headers(
    frame: Frame, names: Iterable[str], ignored: Container[str] = ()
) -> dict[str, str]:
    """The column of each variable that has one."""
    variables = dict.fromkeys(names)
    headers = {v: header for v in variables if (header := frame.header(v, variables)) is not None}
    if len(set(headers.values())) < len(headers):  # Two variables are spelt like one column.
        used = list(headers.values())
        header = next(header for header in used if used.count(header) > 1)
        rivals = [variable for variable in headers if headers[variable] == header]
        raise DataError(f"The column {header!r} could be any of {listing(rivals)}. Rename it.")
    return {variable: headers[variable] for variable in headers if variable not in ignored}


def read_columns(
    frame: Frame, headers: Mapping[str, str], expected: Mapping[str, States]
) -> dict[str, Column]:
    found = {
        name: column
        for name, header in headers.items()
        if isinstance(bins := expected.get(name), Intervals)
        and (column := binned(frame, header, bins))
    }
    headers = {name: header for name, header in headers.items() if name not in found}
    by_header = {headers[v]: expected[v] for v in headers if v in expected}
    return found | dict(zip(headers, frame.columns(list(headers.values()), by_header), strict=True))


def no_column_matches(frame: Frame, variables: Sequence[str]) -> DataError:
    return DataError(
        f"No column is a variable of the model. The columns are {listing(frame.names)}, and the "
        f"variables are {listing(variables)}."
    )


def encode(
    frame: Frame,
    columns: dict[str, Column],
    domains: Mapping[str, States],
    weights: Floats = UNWEIGHTED,
    unknown: Unknown = "error",
) -> CodedRows:
    """Code the columns by their variables' states. Empties `columns`, to free them as it goes."""
    if unknown not in ("error", "blank"):
        raise ModelError(f"unknown= is 'error' or 'blank', not {unknown!r}.")
    names = list(columns)
    widest = max((len(domains[name]) for name in names), default=1)
    codes = np.empty((len(names), frame.height), np.min_scalar_type(widest))
    blank = int(np.iinfo(codes.dtype).max)
    tables = [
        np.array(_positions(columns[name], name, domains[name], frame, blank, unknown), codes.dtype)
        for name in names
    ]
    blanks = np.full(len(names) + 1, frame.height)

    def recode(span: tuple[int, int]) -> None:
        for index in range(*span):
            source = columns.pop(names[index]).codes.view()
            source.flags.writeable = False
            blanks[index] = kernels.recode(source, tables[index], blank, codes[index])

    run_in_parallel(recode, spans(len(names), (1 << 22) // max(1, frame.height)))
    place = {name: index for index, name in enumerate(names)}
    column_of = ints(place.get(name, NO_COLUMN) for name in domains)
    return CodedRows(codes, column_of, blanks[column_of], weights)


def _positions(
    column: Column, name: str, states: States, frame: Frame, blank: int, unknown: Unknown
) -> list[int]:
    """The position of each of the column's values, and last that of a null."""
    if (own := states.find(BLANK)) is not None:
        blank = own
    if states.same(type(states)(column.values)):
        return [*range(len(states)), blank]
    positions, strangers = [], []
    for code, value in enumerate(column.values):
        position = states.find(value)
        if position is None and not cells.is_blank(value, frame):
            position = states.match(value)
            if position is None and unknown == "error":
                strangers.append(code)
        positions.append(blank if position is None else position)
    if (row := column.first_row(strangers)) is not None:
        value = column.values[column.codes[row]]
        hint = suggestion(value, (state for state in states if isinstance(state, str)))
        raise DataError(
            f"The column {name!r} has {value!r} in {row_name(row)}, which is not one of its "
            f"states: {listing(states)}.{hint}"
            " To treat such values as missing, pass unknown='blank' (--unknown blank)."
        )
    return [*positions, blank]


def read_weights(frame: Frame, name: str | None) -> Floats:
    if name is None:
        return UNWEIGHTED
    header = frame.require(name, "the weights")
    weights = np.array(frame.numbers(header))
    valid = (weights >= 0) & (weights <= 1e18)
    if not valid.all():
        row = int(valid.argmin())
        [column] = frame.columns([header], {})
        value = [*column.values, None][min(column.codes[row], len(column.values))]
        raise DataError(
            f"The weight in {row_name(row)} of {header!r} is "
            f"{'blank' if value is None else repr(value)}. Weights are numbers from 0 to 1e18."
        )
    return weights
