"""Coded sequences, and from them the rows of any window."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints, ints, read_only, starts_of
from sepset.core.errors import DataError
from sepset.core.states import describe
from sepset.data import kernels
from sepset.data.coding import NO_COLUMN, UNWEIGHTED, CodedRows, Unknown
from sepset.data.frames import Frame
from sepset.data.tables import Data
from sepset.data.timeline import Timeline, Timing, read_timeline
from sepset.inference.row_engines import evidence_of, read_rows
from sepset.models.template import Template
from sepset.models.window import Window

ALWAYS, SOMETIMES, NEVER = range(3)
"""How often a column is observed. Each is also its number of blanks in a `specimen`."""
Sights = Mapping[str, int]


@dataclass(frozen=True, eq=False)
class Steps:
    """`rows` has a row for each step, in the numbering of the template's layout."""

    template: Template
    timeline: Timeline
    rows: CodedRows
    weights: Floats = field(default_factory=lambda: UNWEIGHTED)
    """By sequence."""
    imposed: Mapping[str, Flags] = field(default_factory=dict)
    """By variable, the steps at which it was set by intervention."""

    @classmethod
    def arranged(
        cls,
        template: Template,
        timeline: Timeline,
        rows: CodedRows,
        imposed: Mapping[str, Flags] | None = None,
    ) -> Steps:
        """From the rows of a table."""
        named, gaps = len(template.layout.names), timeline.gaps
        numbers = [c if c is None else timeline.by_step(c, np.nan) for c in rows.numbers]
        ordered = CodedRows(
            timeline.by_step(rows.codes, rows.blank),
            rows.column_of[:named],
            rows.blanks[:named] + gaps,
            UNWEIGHTED,
            numbers=numbers,
            number_blanks=rows.number_blanks + gaps,
        )
        weights = _by_sequence(timeline, rows.weights) if rows.weights.size else UNWEIGHTED
        flags = {name: timeline.by_step(each, False) for name, each in (imposed or {}).items()}
        return cls(template, timeline, ordered, weights, flags).checked()

    @classmethod
    def blank(cls, template: Template, lengths: Ints) -> Steps:
        timeline, layout = Timeline(starts_of(lengths)), template.layout
        absent = np.full(len(layout.names), NO_COLUMN)
        rows = CodedRows(
            np.empty((0, timeline.size), np.uint8), absent, -absent * timeline.size, UNWEIGHTED
        )
        return cls(
            template, timeline, rows.with_numbers([None] * len(layout.columns), repeat(False))
        )

    def checked(self) -> Steps:
        """With each static variable's value at every step, and an error if an input is blank."""
        slices, timeline, filled = self.template.slices, self.timeline, {}
        for name in slices.inputs:
            if self.sights[name] != ALWAYS:
                where = timeline.step_name(int(self.blanks(name).argmax()))
                raise DataError(
                    f"The input {name!r} has no value in {where}. Give it at every step, or leave "
                    "it out of inputs=, so that it gets a CPD and may be blank."
                )
        for name in self.template.static_columns:
            if self.sights[name] != NEVER and timeline.size:
                cells = np.where(self.blanks(name), np.nan, self.column(name))
                known = np.fmax.reduceat(cells, timeline.starts[:-1]).repeat(timeline.lengths)
                if (cells < known).any():
                    step = int((cells < known).argmax())
                    other = timeline.starts[timeline.starts <= step][-1]
                    other += (cells[other:] == known[step]).argmax()
                    raise DataError(
                        f"{name!r} is static, but differs between {timeline.step_name(step)} and "
                        f"{timeline.step_name(int(other))} of one sequence."
                    )
                numeric = name in self.template.layout.columns
                filled[name] = known if numeric else np.nan_to_num(known, nan=-1).astype(np.int32)
        return self.with_columns(filled)

    @cached_property
    def sights(self) -> Sights:
        layout, rows = self.template.layout, self.rows
        blanks = {
            **dict(zip(layout.names, rows.blanks.tolist(), strict=True)),
            **dict(zip(layout.columns, rows.number_blanks.tolist(), strict=True)),
        }
        return {name: _sight(blanks[name], len(rows)) for name in self.template.column_names}

    def has_blanks(self, variable: str) -> bool:
        return any(self.sights[each] != ALWAYS for each in self.template.columns_of(variable))

    def sights_at(self, steps: Ints) -> Sights:
        return replace(self, rows=self.rows.take(steps)).sights

    def column(self, name: str) -> Array:
        """States, with -1 for a blank, or numbers, with NaN."""
        layout = self.template.layout
        if name in layout.numbers:
            return self.rows.column(layout.numbers[name])
        numbers = self.rows.numbers[layout.columns[name]]
        return np.full(len(self.rows), np.nan) if numbers is None else numbers

    def codes(self, name: str) -> Array:
        """The states of a variable that is always observed, without a copy."""
        column = self.rows.column_of[self.template.layout.numbers[name]]
        return np.asarray(self.rows.codes[column] if column >= 0 else np.empty(0, np.uint8))

    def blanks(self, name: str) -> Flags:
        cells = self.column(name)
        return np.isnan(cells) if cells.dtype.kind == "f" else cells < 0

    def with_columns(self, columns: Mapping[str, Array]) -> Steps:
        """In the form that `column` gives."""
        if not columns:
            return self
        layout, numbers = self.template.layout, list(self.rows.numbers)
        for name in columns.keys() & layout.columns.keys():
            numbers[layout.columns[name]] = columns[name]
        states = {layout.numbers[n]: each for n, each in columns.items() if n in layout.numbers}
        rows = self.rows.with_columns(states, len(layout.names))
        return replace(self, rows=rows.with_numbers(numbers, repeat(False)))

    def take(self, sequences: Ints, more: int = 0, most: int | None = None) -> Steps:
        """These sequences, or at `most` their last steps, with `more` copies of the very last."""
        lengths = self.timeline.lengths[sequences]
        lengths = lengths if most is None else np.minimum(lengths, max(most, 1))
        timeline = Timeline(starts_of(lengths + more), timing=self.timeline.timing)
        steps = np.minimum(timeline.positions(), (lengths - 1).repeat(lengths + more))
        steps += (self.timeline.starts[sequences + 1] - lengths).repeat(lengths + more)
        weights = self.weights[sequences] if self.weights.size else self.weights
        imposed = {name: flags[steps] for name, flags in self.imposed.items()}
        timeline = replace(timeline, source=(self.timeline, steps))
        rows = replace(self.rows.take(steps), origin=None)
        return Steps(self.template, timeline, rows, weights, imposed)

    def describe(self, step: int) -> str:
        shown = evidence_of(self.template, self.rows, step)
        return describe(shown, shown.values())

    def gather(self, window: Window, first: Ints, count: Ints, length: int) -> CodedRows:
        """The window's rows, as (group, step, lane), from `first` steps shaped (group, lane).

        They have no helpers, and their blanks are not counted.
        """
        own, rows, layout = self.template.layout, self.rows, window.layout
        shape = (len(first), length, first.shape[1])
        places = window.sources
        columns = rows.column_of[[own.numbers[places[name][0]] for name in layout.names]]
        offsets, present = ints(places[name][1] for name in layout.names), columns >= 0
        codes = np.empty((np.count_nonzero(present), *shape), rows.codes.dtype)
        if codes.size:
            kernels.to_lanes(rows.codes, columns[present], offsets[present], first, count, codes)
        numbers: list[Floats | None] = []
        for name, offset in map(places.__getitem__, layout.columns):
            cells, out = rows.numbers[own.columns[name]], np.empty((1, *shape))
            if cells is not None:
                source = read_only(cells[None])
                kernels.to_lanes(source, ints([0]), ints([offset]), first, count, out)
            numbers.append(None if cells is None else out.reshape(-1))
        size = first.size * length
        column_of = np.where(present, present.cumsum() - 1, NO_COLUMN)
        blanks = np.where(present, 0, size)
        return CodedRows(codes.reshape(-1, size), column_of, blanks, UNWEIGHTED, numbers=numbers)

    def rows_at(self, window: Window, first: Ints) -> CodedRows:
        """A row for each of these first steps, as the engines for tables take them."""
        rows = self.gather(window, first[None], np.ones((1, len(first)), np.int64), 1)
        blanks = np.append(np.count_nonzero(rows.codes == rows.blank, axis=1), len(rows))
        weights = self.weights
        if weights.size:
            weights = weights[np.searchsorted(self.timeline.starts, first, "right") - 1]
        rows = replace(rows, blanks=blanks[rows.column_of], weights=weights)
        return window.layout.completed(rows.with_numbers(rows.numbers, repeat(False)))


def _sight(blanks: int, rows: int) -> int:
    return ALWAYS if not blanks else NEVER if blanks == rows else SOMETIMES


def specimen(window: Window, sights: Sequence[int]) -> CodedRows:
    """Two rows that are as blank as those to come. `sights` follow the window's `sources`."""
    layout, sight = window.layout, dict(zip(window.sources, sights, strict=True))
    blanks = ints(sight[name] for name in layout.names)
    codes = np.where(blanks[:, None] > [1, 0], 255, 0).astype(np.uint8)
    numbers = [np.where(sight[name] > np.array([1, 0]), np.nan, 0.0) for name in layout.columns]
    rows = CodedRows(codes, np.arange(len(codes)), blanks, UNWEIGHTED)
    return layout.completed(rows.with_numbers(numbers, repeat(False)))


def _by_sequence(timeline: Timeline, by_row: Floats) -> Floats:
    weights = by_row[timeline.first_rows()]
    differing = by_row != timeline.by_row(weights.repeat(timeline.lengths))
    if differing.any():
        raise DataError(
            f"A weight counts a whole sequence, so it must be the same in all its rows. It changes "
            f"in row {differing.argmax() + 1:,} (counting from 1)."
        )
    return weights


def read_steps(
    template: Template, data: Data, timing: Timing, unknown: Unknown, ignored: Sequence[str] = ()
) -> Steps:
    return read_rows_and_steps(template, data, timing, unknown, ignored)[2]


def read_rows_and_steps(
    template: Template, data: Data, timing: Timing, unknown: Unknown, ignored: Sequence[str] = ()
) -> tuple[Frame, CodedRows, Steps]:
    _ = template.values
    frame = timing.frame_of(data, template.column_names)
    timeline = read_timeline(frame, timing, template.usual_step)
    rows = read_rows(template, frame, unknown, ignored)[1]
    return frame, rows, Steps.arranged(template, timeline, rows)
