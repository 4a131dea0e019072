"""A model with the coded rows that it is to learn from."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sepset.core.arrays import Flags, Floats
from sepset.data.coding import (
    CodedRows,
)
from sepset.data.timeline import NO_TIMING, Timing
from sepset.inference.row_engines import posteriors_of
from sepset.learning.parameters.interventions import Group
from sepset.learning.parameters.statistics import Statistics
from sepset.models.network import BayesianNetwork


@dataclass(frozen=True)
class Observations:
    model: BayesianNetwork
    """With every variable's states."""
    rows: CodedRows
    groups: list[Group]
    notes: list[str]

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
        return Statistics(self.model.layout, self.groups, carried, sharp)

    def posterior(self, fitted: BayesianNetwork, variable: str) -> Floats:
        """(state, row), for the user's rows."""
        table = np.empty((len(fitted.states(variable)), len(self.rows)))
        for _, rows, imposed in self.groups:
            places = slice(None) if rows.origin is None else rows.origin
            table[:, places] = posteriors_of(fitted, rows, [variable], imposed)[variable]
        return table

    def split(self, held_out: Flags) -> tuple[Observations, Observations]:
        """The other rows, and the flagged ones."""

        def part(chosen: Flags) -> Observations:
            groups = [
                Group(
                    graph,
                    rows.take(
                        np.flatnonzero(chosen if rows.origin is None else chosen[rows.origin])
                    ),
                    imposed,
                )
                for graph, rows, imposed in self.groups
            ]
            return replace(self, rows=self.rows.take(np.flatnonzero(chosen)), groups=groups)

        return part(~held_out), part(held_out)
