"""The table CPD: one distribution over a variable for each configuration of its parents."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.core.arrays import Floats, read_only
from sepset.core.errors import ModelError
from sepset.core.factor import Factor
from sepset.core.states import (
    Configuration,
    State,
    configurations,
)
from sepset.core.text import MOST_ROWS, grid, probability
from sepset.models.cpds.protocol import CPD, Cases
from sepset.models.family import Family, capital

if TYPE_CHECKING:
    import polars as pl

ROUNDING = 2e-3
"""How far from one a row may sum, as 0.333 three times does, and be rescaled."""


class BadRow(ModelError):
    """A row that is not a distribution. A reader turns `row` into a line of its file."""

    row = 0


@dataclass(frozen=True, eq=False, repr=False)
class Table(CPD):
    """An immutable table CPD, as `model.cpd(name)` returns it.

    `values` is shaped `(*parents, child)`. A tied table shows the first variable that it drives.
    """

    kind = ""  # A model file has its own way to write tables.

    family: Family
    values: Floats

    @classmethod
    def checked(cls, family: Family, entries: Any) -> Table:
        if isinstance(entries, Table) and entries.family.same(family):
            return entries
        values = family.array(entries)
        rows = values.reshape(-1, values.shape[-1])
        sums = rows @ np.ones(rows.shape[1])
        error = np.abs(sums - 1)
        worst = error.max()
        if not (worst <= ROUNDING and rows.min() >= 0):
            row = int(np.argmin((error <= ROUNDING) & (rows.min(axis=1) >= 0)))
            fault = f"sums to {sums[row]:.10g}, not to 1"
            if not (rows[row] >= 0).all():
                fault = f"holds {rows[row].min()}, which is not a probability"
            bad = BadRow(f"{capital(family.row_title(row))} {fault}.")
            bad.row = row
            raise bad
        # Rows that are right to rounding stay as they are, so that a saved model keeps every bit.
        if worst > 1e-12:
            rows /= np.where(error > 1e-12, sums, 1.0)[:, None]
        return cls(family, read_only(values))

    @property
    def rows(self) -> Family:  # type: ignore[override]
        return self.family

    @property
    def table(self) -> Table:  # type: ignore[override]
        return self

    @property
    def has_values(self) -> bool:
        return True

    def arguments(self) -> dict[str, Any]:
        return {}

    def conditional(self, cases: Cases) -> Floats:
        rows = self.values.reshape(-1, len(self.states))
        return np.asarray(rows[cases.places(self.family.shape[:-1])[0]])

    def _row(self, key: Any) -> Floats:
        row: Floats = self.values.reshape(-1, len(self.states))[self.family.row_number(key)]
        return row

    def renamed(self, family: Family) -> Table:
        return Table(family, self.values)

    def to_table(self) -> Table:
        return self

    def by_label(self, parents: tuple[str, ...]) -> dict[Configuration, dict[State, float]]:
        """The rows as nested mappings, with keys in the order of `parents` if those are its own."""
        own = self.parents
        axes = (
            [own.index(name) for name in parents] if set(own) == set(parents) else range(len(own))
        )
        rows = self.values.reshape(-1, len(self.states)).tolist()
        return {
            tuple(key[axis] for axis in axes): dict(zip(self.states, row, strict=True))
            for key, row in zip(configurations(self.family.domains[:-1]), rows, strict=True)
        }

    def to_frame(self) -> pl.DataFrame:
        """A polars frame with a column for each parent and for each state."""
        return self.family.frame(self.values)

    def to_factor(self) -> Factor:
        variables, domains = self.family.variables, self.family.domains
        return Factor(variables, self.values, dict(zip(variables, domains, strict=True)))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Table)
            and self.family.same(other.family)
            and np.array_equal(self.values, other.values)
        )

    def __hash__(self) -> int:
        return hash(self.family)

    def __reduce__(self) -> tuple[Any, ...]:
        return Table.checked, (self.family, self.values)

    def __repr__(self) -> str:
        return self.to_text()

    def to_text(self, most_rows: int = MOST_ROWS) -> str:
        rows = self.values.reshape(-1, len(self.states))
        lines = (
            (*key, *map(probability, row))
            for key, row in zip(configurations(self.family.domains[:-1]), rows, strict=True)
        )
        header = [*self.parents, *(f"{self.name}={state}" for state in self.states)]
        return grid(header, lines, len(rows), most_rows)
