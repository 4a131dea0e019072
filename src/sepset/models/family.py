"""A variable and its parents, and how users' numbers are matched to their states."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sepset.core.arrays import Floats
from sepset.core.errors import ModelError, counted, listing, unknown
from sepset.core.states import (
    Configuration,
    States,
    configuration_at,
    configurations,
    describe,
    row_number,
)
from sepset.core.text import figure, grid
from sepset.data.frames import Labels, polars_frame

if TYPE_CHECKING:
    import polars as pl

MOST_ENTRIES = 1 << 28


class Family(NamedTuple):
    """The axes of a CPD called `name`: the parents, then the variable. A number has no states."""

    name: str
    variables: tuple[str, ...]
    domains: tuple[States, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.domains))

    @property
    def title(self) -> str:
        return f"the table of {self.name!r}"

    @property
    def size(self) -> int:
        size = prod(map(len, self.domains))
        if size > MOST_ENTRIES or len(self.domains) > 60:
            raise ModelError(
                f"With {counted(len(self.domains) - 1, 'parent')}, {self.title} would have "
                f"{size:.3g} entries, and the limit is {MOST_ENTRIES:,} and 59 parents. Give it "
                "fewer parents, or a CPD such as NoisyOr, Logistic or Tree."
            )
        return size

    @property
    def numeric_parents(self) -> tuple[str, ...]:
        return tuple(
            v for v, own in zip(self.variables, self.domains[:-1], strict=False) if not own
        )

    def by_discrete_parents(self, last: States) -> Family:
        """The axes of a table that has these columns for each state of the discrete parents."""
        kept = [axis for axis, states in enumerate(self.domains[:-1]) if states]
        variables = (*(self.variables[axis] for axis in kept), self.variables[-1])
        return Family(self.name, variables, (*(self.domains[axis] for axis in kept), last))

    def parent_axis(self, parent: object, where: str) -> int:
        if parent not in self.variables[:-1]:
            raise unknown("parent", parent, self.variables[:-1], f"in {where}")
        return self.variables.index(parent)

    def finite(self, entries: Any, shape: tuple[int, ...] | None, what: str) -> Floats:
        try:
            array = np.array(entries, np.float64)
        except (TypeError, ValueError, OverflowError):
            array = np.array(np.nan)
        if not np.isfinite(array).all() or shape not in (None, array.shape):
            wanted = f"finite numbers shaped {shape}" if shape else "a finite number"
            raise ModelError(f"For {self.name!r}, {what} must be {wanted}, not {entries!r:.80}.")
        return array

    def by_state(self, entries: Any, what: str, shape: tuple[int, ...] = ()) -> Floats:
        """Values by the discrete parents' states, from one for all, a mapping or an array."""
        table, entries = (
            self.by_discrete_parents(States([0])),
            entries if shape else by_labels(entries),
        )
        if not isinstance(entries, Mapping):
            array = self.finite(entries, None, what)
            if array.shape not in (shape, (*table.shape[:-1], *shape)):
                raise ModelError(
                    f"For {self.name!r}, {what} has the shape {array.shape}, but needs "
                    f"{shape or 'one number'}, or one of those for each state of the discrete "
                    f"parents ({listing(table.variables[:-1]) or 'it has none'})."
                )
            return np.broadcast_to(array.reshape(-1, *shape), (table.size, *shape))
        array = np.full((table.size, *shape), np.nan)
        for key, value in entries.items():
            row = row_number(
                key, table.variables[:-1], table.domains[:-1], f"{what} of {self.name!r}"
            )
            array[row] = self.finite(value, shape, what)
        if len(entries) != len(array) or np.isnan(array).any():
            row = int(np.isnan(array).reshape(len(array), -1).any(axis=1).argmax())
            states = describe(table.variables[:-1], table.configuration(row))
            raise ModelError(f"For {self.name!r}, {what} needs one entry for {states}.")
        return array

    def labelled(self, values: Floats) -> Any:
        """The inverse of `by_state`, as plain data."""
        domains, listed = [states for states in self.domains[:-1] if states], values.tolist()
        keys = domains[0] if len(domains) == 1 else configurations(domains)
        return dict(zip(keys, listed, strict=True)) if domains else listed[0]

    def text(self, columns: Mapping[str, Floats], most_rows: int) -> str:
        """These columns of numbers, beside the states of the discrete parents."""
        table = self.by_discrete_parents(States([0]))
        rows = zip(configurations(table.domains[:-1]), *columns.values(), strict=True)
        lines = ((*key, *map(figure, numbers)) for key, *numbers in rows)
        return grid([*table.variables[:-1], *columns], lines, table.size, most_rows)

    def row_number(self, key: object) -> int:
        return row_number(key, self.variables[:-1], self.domains[:-1], self.title)

    def configuration(self, row: int) -> Configuration:
        return configuration_at(row, self.domains[:-1])

    def row_title(self, row: int) -> str:
        if len(self.variables) == 1:
            return self.title
        return (
            f"the row for {describe(self.variables[:-1], self.configuration(row))} in {self.title}"
        )

    def same(self, other: Family) -> bool:
        return self[:2] == other[:2] and all(map(States.same, self.domains, other.domains))

    def array(self, entries: Any) -> Floats:
        """A user's table as an array, matched by label wherever it has labels."""
        if hasattr(entries, "by_label"):
            entries = entries.by_label(self.variables[:-1])
        entries = by_labels(entries)
        rows, width = self.size // len(self.domains[-1]), len(self.domains[-1])
        if not isinstance(entries, Mapping):
            array = self._numbers(entries, self.title)
            if array.shape != self.shape:
                raise ModelError(
                    f"The array for {self.title} has the shape {array.shape}, but its axes are "
                    f"{listing(self.variables)}, which need {self.shape}."
                )
            return array
        if len(self.variables) == 1 and () not in entries:
            entries = {(): entries}
        array, found = np.empty((rows, width)), np.zeros(rows, bool)
        for key, numbers in entries.items():
            row = self.row_number(key)
            if found[row]:
                raise ModelError(f"{capital(self.row_title(row))} is given twice.")
            array[row], found[row] = self._row(numbers, row), True
        if not found.all():
            raise ModelError(f"{capital(self.row_title(int(found.argmin())))} is missing.")
        return array.reshape(self.shape)

    def _row(self, numbers: Any, row: int) -> Floats:
        states = self.domains[-1]
        if isinstance(numbers, Mapping):
            places = [
                states.position(state, self.variables[-1], f"in {self.title}") for state in numbers
            ]
            given = list(numbers.values())
            numbers = [given[index] for index in np.argsort(places)]
        array = self._numbers(numbers, self.title)
        if array.shape != (len(states),):
            raise ModelError(
                f"{capital(self.row_title(row))} has {counted(array.size, 'number')}, but needs "
                f"one for each of {listing(states)}."
            )
        return array

    @staticmethod
    def _numbers(entries: Any, title: str) -> Floats:
        try:
            return np.array(entries, dtype=np.float64, order="C")
        except (TypeError, ValueError, OverflowError):
            raise ModelError(
                f"{capital(title)} must hold numbers, in rows of one length."
            ) from None

    def frame(self, values: Floats) -> pl.DataFrame:
        """Numbers shaped like this table: a column for each parent, then `variable=state` ones."""
        rows = values.reshape(-1, len(self.domains[-1]))
        positions = np.indices(self.shape[:-1]).reshape(-1, len(rows))
        labels = map(Labels, self.domains[:-1], positions)
        columns: dict[str, Any] = dict(zip(self.variables[:-1], labels, strict=True))
        return polars_frame(columns | state_columns(self.variables[-1], self.domains[-1], rows.T))


def state_columns(variable: str, states: States, values: Floats) -> dict[str, Floats]:
    """Name each state's row of `values` as `variable=state`."""
    clash = len(set(map(str, states))) < len(states)
    names = (f"{variable}={state!r}" if clash else f"{variable}={state}" for state in states)
    return dict(zip(names, values, strict=True))


def capital(text: str) -> str:
    return text[0].upper() + text[1:]


def by_labels(entries: Any) -> Any:
    """A pandas frame or series as mappings, on the axes where it has labels of its own."""
    if not _is_pandas(entries):
        return entries
    labelled = [type(axis).__name__ != "RangeIndex" for axis in entries.axes]
    if not any(labelled):
        return entries.to_numpy()
    if not all(axis.is_unique for axis in entries.axes):
        raise ModelError("A table given as a pandas frame has one label twice.")
    values = entries.to_numpy().tolist()
    if labelled[1:] == [True]:
        values = [dict(zip(entries.columns.tolist(), row, strict=True)) for row in values]
    return dict(zip(entries.index.tolist(), values, strict=True))


def in_order(entries: Any, what: str, *axes: Sequence[str]) -> Any:
    """A pandas frame or series as an array whose last axes follow these names, if it has labels."""
    if isinstance(entries, Mapping):
        return {key: in_order(each, what, *axes) for key, each in entries.items()}
    if not _is_pandas(entries):
        return entries
    for axis, names in zip(reversed(range(entries.ndim)), reversed(axes), strict=False):
        if type(labels := entries.axes[axis]).__name__ != "RangeIndex":
            if sorted(map(str, labels)) != sorted(names):
                raise ModelError(f"{what} has the labels {listing(labels)}, not {listing(names)}.")
            entries = entries.take(list(map(list(map(str, labels)).index, names)), axis=axis)
    if entries.ndim > len(axes) and type(entries.index).__name__ != "RangeIndex":
        return dict(zip(entries.index.tolist(), entries.to_numpy(), strict=True))
    return entries.to_numpy()


def _is_pandas(entries: Any) -> bool:
    return type(entries).__module__.startswith("pandas") and hasattr(entries, "axes")
