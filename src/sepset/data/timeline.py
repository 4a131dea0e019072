"""From a long table to sequences: each row's place among the steps, with gaps left open."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sepset.core.arrays import Array, Ints, starts_of
from sepset.core.errors import DataError, ModelError
from sepset.core.graphs import names_in
from sepset.core.states import NUMBERS, describe
from sepset.data import cells, clock
from sepset.data.clock import Step
from sepset.data.frames import Frame, row_name
from sepset.data.tables import Data, as_frame

SequenceColumns = str | Sequence[str] | None
_MOST_GAPS, _MOST_GAPS_A_ROW = 10_000_000, 20
"""Only both together are too many."""


class Timing(NamedTuple):
    """The columns that tell a row's sequence and its time, and how long a step is."""

    sequence: tuple[str, ...] = ()
    time: str | None = None
    step: Any = None

    @classmethod
    def of(cls, sequence: SequenceColumns, time: str | None, step: Step) -> Timing:
        if step is not None and time is None:
            raise DataError("step= is the distance between times, so it needs time= too.")
        return cls(
            () if sequence is None else names_in(sequence, "The columns of sequence="), time, step
        )

    def frame_of(self, data: Data, variables: Sequence[str]) -> Frame:
        frame = as_frame(data, (*variables, *self.columns))
        return frame.without_empty_rows() if self.columns else frame

    def require_none(self) -> None:
        if self != NO_TIMING:
            raise ModelError(
                "sequence= and time= are for a DynamicNetwork, which has an arc such as x[t-1] -> "
                "x. The rows of this model are independent."
            )

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.sequence, *([self.time] if isinstance(self.time, str) else []))


NO_TIMING = Timing()


@dataclass(frozen=True, eq=False)
class Timeline:
    """Sequences lie end to end, in the order of their first rows."""

    starts: Ints
    """Each sequence's first step, and then the number of steps."""
    step_of: Ints | None = None
    """Each row's step, unless the rows are the steps."""
    timing: Timing = NO_TIMING
    frame: Frame | None = None
    source: tuple[Timeline, Ints] | None = None
    """Another timeline, and its steps that these are."""

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    @cached_property
    def row_of(self) -> Ints | None:
        """Each step's row, or -1."""
        if self.step_of is None:
            return None
        rows = np.full(self.size, -1)
        rows[self.step_of] = np.arange(len(self.step_of))
        return rows

    @property
    def gaps(self) -> int:
        if self.source and (rows := self.source[0].row_of) is not None:
            return int(np.count_nonzero(rows[self.source[1]] < 0))
        return 0 if self.step_of is None else self.size - len(self.step_of)

    def positions(self) -> Ints:
        """Of each step in its sequence."""
        return np.arange(self.size) - self.starts[:-1].repeat(self.lengths)

    def by_step(self, by_row: Array, gap: Any) -> Array:
        if self.step_of is None:
            return by_row
        steps = np.full((*by_row.shape[:-1], self.size), gap, by_row.dtype)
        steps[..., self.step_of] = by_row
        return steps

    def by_row(self, by_step: Array) -> Array:
        return by_step if self.step_of is None else by_step.take(self.step_of, axis=-1)

    def first_rows(self) -> Ints:
        return self.starts[:-1] if self.row_of is None else self.row_of[self.starts[:-1]]

    def step_name(self, step: int) -> str:
        if self.source:
            return self.source[0].step_name(int(self.source[1][step]))
        rows, before = self.row_of, 0
        while rows is not None and rows[step - before] < 0:
            before += 1
        row = step - before if rows is None else int(rows[step - before])
        return f"the gap after {row_name(row)}" if before else row_name(row)

    def keys(self, sequences: Ints) -> dict[str, Any]:
        """The columns of `sequence=`, with a row for each of these sequences."""
        frame, rows = self.frame, self.first_rows()[sequences]
        return {name: frame.cells(name, rows) for name in self.timing.sequence if frame}


def _values(frame: Frame, header: str, rows: Ints) -> Array:
    [column] = frame.part(header, rows).columns([header], {header: NUMBERS})
    return np.array([*column.values, None], object).take(column.codes, mode="clip")


def read_timeline(frame: Frame, timing: Timing, usual_step: Step = None) -> Timeline:
    """`usual_step` serves where `timing` has no step, if it suits the kind of time."""
    keys = tuple(frame.require(name, "the sequences") for name in timing.sequence)
    header = None if timing.time is None else frame.require(timing.time, "the time")
    timing, count = Timing(keys, header, timing.step), frame.height
    if not count:
        return Timeline(np.zeros(1, np.int64), None, timing, frame)
    order, starts = _grouped(_identities(frame, keys)) if keys else (None, np.array([0, count]))
    if header is None:
        return Timeline(starts, _inverse(order), timing, frame)

    def differences(values: Array) -> Array:
        """Zero between two sequences."""
        apart = np.diff(values)
        apart[starts[1:-1] - 1] = 0
        return apart

    step, times = timing.step, clock.read_times(frame, header, timing.step or usual_step)
    if step is None and usual_step is not None and clock.suits(usual_step, times):
        step = usual_step
    ordered = times if order is None else times[order]
    backwards = ordered[1:] <= ordered[:-1]
    backwards[starts[1:-1] - 1] = False
    if not backwards.any():
        spans = ordered[starts[1:] - 1] - ordered[starts[:-1]]
        if times.dtype.kind == "i" and step in (None, 1) and (spans + 1 == np.diff(starts)).all():
            return Timeline(starts, _inverse(order), timing._replace(step=1), frame)
    else:
        by_time = np.lexsort((ordered, np.arange(len(starts) - 1).repeat(np.diff(starts))))
        order, ordered = by_time if order is None else order[by_time], ordered[by_time]

    def pair(index: int) -> str:
        rows = np.arange(index, index + 2) if order is None else order[index : index + 2]
        within = describe(keys, (_values(frame, key, rows[:1])[0] for key in keys))
        first, second = _values(frame, header, rows[:1])[0], _values(frame, header, rows[1:])[0]
        return (
            f"The times {first} and {second} of {header!r}, in rows {rows[0] + 1:,} and "
            f"{rows[1] + 1:,} (counting from 1{f'; {within}' if keys else ''}),"
        )

    apart, step = clock.steps_apart(ordered, differences, step, pair)
    apart[starts[1:-1] - 1] = 1
    timing = timing._replace(step=step if count > len(starts) - 1 else timing.step)
    if apart.min(initial=1) < 1:
        advice = (
            "Keep one of the rows"
            if keys
            else "If the rows are of several sequences, name the column that tells them apart "
            "with sequence= (--sequence)"
        )
        at = int(apart.argmin())
        coarse = f" of {step} (step= sets its length)" * bool(ordered[at] != ordered[at + 1])
        raise DataError(f"{pair(at)} are the same step{coarse}. {advice}.")
    if apart.max(initial=1) == 1:
        return Timeline(starts, _inverse(order), timing, frame)
    if (gaps := apart.sum(dtype=float) + 1 - count) > max(_MOST_GAPS, _MOST_GAPS_A_ROW * count):
        raise DataError(
            f"With steps of {step}, {gaps:,.0f} steps would have no row, and the limit is "
            f"{_MOST_GAPS:,} or {_MOST_GAPS_A_ROW} for each row. {pair(int(apart.argmax()))} are "
            "furthest apart. Say how long a step is with step= (--step)."
        )
    steps, rank = starts_of(apart), _inverse(order)
    starts = np.append(steps[starts[:-1]], steps[-1] + 1)
    return Timeline(starts, steps if rank is None else steps[rank], timing, frame)


def _identities(frame: Frame, headers: Sequence[str]) -> Array:
    """An integer for each row, equal in the rows of one sequence."""
    found = []
    for header in headers:
        codes = frame.array(header)
        if codes is None or codes.dtype.kind not in "iu":
            [column] = frame.columns([header], {header: NUMBERS})
            seen: dict[tuple[type, Any], int] = {}
            own = [
                -1 if cells.is_blank(v, frame) else seen.setdefault((type(v), v), len(seen))
                for v in column.values
            ]
            if (codes := column.per_cell(own, -1)).min() < 0:
                row = row_name(int(codes.argmin()))
                raise DataError(
                    f"The column {header!r} is blank in {row}, so its sequence is not known."
                )
        found.append(codes)
    identities = found[0]
    for codes in found[1:]:
        first, second = (np.unique(each, return_inverse=True)[1] for each in (identities, codes))
        identities = first * (second.max() + 1) + second
    return identities


def _grouped(identities: Array) -> tuple[Ints | None, Ints]:
    """The rows in an order that brings each sequence together, and where those start."""
    starts = np.flatnonzero(np.concatenate([[True], identities[1:] != identities[:-1], [True]]))
    heads = identities[starts[:-1]]
    if (heads[1:] > heads[:-1]).all():
        return None, starts
    _, first, which = np.unique(heads, return_index=True, return_inverse=True)
    if len(first) == len(heads):
        return None, starts
    ranks = np.argsort(np.argsort(first)).astype(np.min_scalar_type(len(first)))
    numbers = ranks[which].repeat(np.diff(starts))
    return np.argsort(numbers, kind="stable"), starts_of(np.bincount(numbers))


def _inverse(order: Ints | None) -> Ints | None:
    if order is None:
        return None
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places
