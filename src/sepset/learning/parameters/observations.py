"""A model with the coded rows that it is to learn from."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints
from sepset.data.coding import NO_COLUMN, CodedRows
from sepset.data.timeline import NO_TIMING, Timing
from sepset.inference.exact.batch import Batch, BatchMaker
from sepset.inference.row_choices import draw_blanks, with_all_columns
from sepset.inference.row_engines import posteriors_of
from sepset.learning.parameters.interventions import Group, grouped
from sepset.learning.parameters.statistics import Statistics
from sepset.models.layout import Layout
from sepset.models.network import BayesianNetwork


@dataclass(frozen=True)
class Observations:
    model: BayesianNetwork
    """With every variable's states."""
    rows: CodedRows
    imposed: Mapping[str, Flags]
    """By variable, the rows in which it was set."""
    notes: list[str]
    batch: BatchMaker = field(default=Batch, kw_only=True)
    """What runs the E-step."""

    @cached_property
    def groups(self) -> list[Group]:
        return grouped(self.model, self.rows, self.imposed)

    @cached_property
    def hidden(self) -> tuple[str, ...]:
        shown = self.model.layout.shown_in(self.rows)
        return tuple(name for name in self.model.variables if name not in shown)

    @cached_property
    def informed(self) -> set[str]:
        """The CPDs of which the variable or some descendant is ever observed."""
        shown = {*self.model.variables} - {*self.hidden}
        return set(map(self.model.cpd_name, self.model.layout.ancestors(shown)))

    @property
    def size(self) -> dict[str, Any]:
        """As a `Report` has it."""
        rows, named = self.rows, slice(len(self.model.layout.names))
        numbers = rows.number_blanks[[each is not None for each in rows.numbers]]
        blanks = int(rows.blanks[named][rows.column_of[named] >= 0].sum() + numbers.sum())
        return {"rows": len(rows), "weight": rows.total_weight, "blank_cells": blanks}

    @property
    def scarce(self) -> set[str]:
        """The CPDs that only a few of the rows bear on."""
        return set()

    @property
    def echoes(self) -> dict[int, int]:
        """The numbers that are others at another step."""
        return {}

    @property
    def timing(self) -> Timing:
        return NO_TIMING

    @property
    def units(self) -> tuple[int, str]:
        """How many independent things there are to hold out, and what they are called."""
        return len(self.rows), "row"

    def staying(self) -> Floats | float:
        """For each entry of the tables, a factor that favours keeping the last step's state."""
        return 1.0

    def statistics(self, carried: Floats | None = None, sharp: Collection[str] = ()) -> Statistics:
        return Statistics(self.model.layout, self.groups, carried, sharp, self.batch)

    def posterior(self, fitted: BayesianNetwork, variable: str) -> Floats:
        """(state, row), for the user's rows."""
        table = np.empty((len(fitted.states(variable)), len(self.rows)))
        for _, rows, imposed in self.groups:
            places = slice(None) if rows.origin is None else rows.origin
            table[:, places] = posteriors_of(fitted, rows, [variable], imposed)[variable]
        return table

    def split(self, held_out: Flags) -> tuple[Observations, Observations]:
        """The other units, and the flagged ones."""
        return self.take(np.flatnonzero(~held_out)), self.take(np.flatnonzero(held_out))

    def take(self, units: Ints) -> Observations:
        imposed = {name: flags[units] for name, flags in self.imposed.items()}
        return replace(self, rows=self.rows.take(units), imposed=imposed)

    @property
    def unit_weights(self) -> Floats:
        return self.rows.weights

    def in_pieces(self, count: int, past: int) -> Observations:
        """With long units cut, so that there are about this many, each with so long a `past`."""
        return self

    def reweighted(self, weights: Floats) -> Observations:
        return replace(self, rows=replace(self.rows, weights=weights))

    def under(self, model: BayesianNetwork) -> Observations:
        """For a model that has the same variables and states, in any order, and other arcs."""
        rows = renumbered(self.rows, self.model.layout, model.layout)
        return replace(self, model=model, rows=rows)

    def completed(self, fitted: BayesianNetwork, random: np.random.Generator) -> Observations:
        """With one draw from the posterior in every blank."""
        whole = replace(self, rows=with_all_columns(replace(self.rows, origin=None), fitted))
        for _, rows, imposed in whole.groups:
            draw_blanks(fitted, rows, random, imposed)
            if rows.origin is not None:
                whole.rows.codes[:, rows.origin] = rows.codes
                for column, drawn in zip(whole.rows.numbers, rows.numbers, strict=True):
                    np.asarray(column)[rows.origin] = drawn
        blanks = np.where(whole.rows.column_of < 0, len(whole.rows), 0)
        none = np.zeros_like(self.rows.number_blanks)
        return replace(self, rows=replace(whole.rows, blanks=blanks, number_blanks=none))


def renumbered(rows: CodedRows, old: Layout, new: Layout) -> CodedRows:
    """A variable that only the new layout has is blank."""
    states = [old.numbers.get(name, -1) for name in new.names]
    numbers = [old.columns.get(name, -1) for name in new.columns]
    return new.completed(
        replace(
            rows,
            column_of=np.append(rows.column_of, NO_COLUMN)[states],
            blanks=np.append(rows.blanks, len(rows))[states],
            numbers=[None if number < 0 else rows.numbers[number] for number in numbers],
            number_blanks=np.append(rows.number_blanks, len(rows))[numbers],
        )
    )
