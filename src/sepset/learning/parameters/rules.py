"""The update from counts to parameters, under ties, structural zeros and frozen rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from sepset.core.arrays import Flags, Floats
from sepset.core.errors import ModelError
from sepset.models.cpds.density import Density
from sepset.models.network import BayesianNetwork
from sepset.models.training import DENSITY

Fixed = str | Iterable[Any] | Mapping[str, Any] | None
"""Names of whole tables, (table, row) pairs, or a mapping from a table to some of its rows."""

_TINY = np.finfo(np.float64).tiny


def fixed_rows(model: BayesianNetwork, fixed: Fixed) -> dict[str, tuple[int, ...]]:
    """By table, the numbers of the rows to leave alone."""
    if isinstance(fixed, Mapping):
        fixed = [
            (name, row)
            for name, rows in fixed.items()
            for row in (rows if isinstance(rows, list | set | frozenset) else [rows])
        ]
    found: dict[str, set[int]] = {}
    tables = model.cpds
    for entry in (
        [fixed] if isinstance(fixed, str) or not isinstance(fixed, Iterable | None) else fixed or ()
    ):
        one_row = isinstance(entry, tuple) and len(entry) == 2
        name = model.cpd_name(entry[0] if one_row else entry, "in fixed=")
        if name not in tables or tables[name].is_input:
            raise ModelError(
                f"{name!r} cannot be fixed, because it has no values. Give them in cpds=."
            )
        family, first = tables[name].rows, DENSITY if tables[name].density else 0
        if one_row and not family:
            raise ModelError(
                f"The CPD of {name!r} has no rows, so it can only be fixed as a whole."
            )
        count = family.size // family.shape[-1] if family else 0
        rows = [family.row_number(entry[1])] if family and one_row else range(first, count)
        found.setdefault(name, set()).update(rows)
    return {name: tuple(sorted(rows)) for name, rows in found.items()}


class Rules:
    """Which parameters are free. Every method takes one vector, or one in each row."""

    def __init__(self, model: BayesianNetwork, fixed: Mapping[str, tuple[int, ...]]) -> None:
        layout = self.layout = model.layout
        entries = np.arange(layout.size)
        leader = entries.copy()
        self.allowed = np.ones(layout.size, bool)
        self.frozen = np.zeros(layout.size, bool)
        self.densities = [name for name in layout.densities if DENSITY not in fixed.get(name, ())]
        """The names of those that are learned."""
        for name in fixed.keys() & layout.families.keys():
            layout.rows_of(name, self.frozen)[[row for row in fixed[name] if row != DENSITY]] = True
        for name, cpd in model.kinds.items():
            if (ruled_out := cpd.ruled_out()) is not None:
                layout.rows_of(name, self.allowed)[:] = ~ruled_out
        for name, constraints in model.constraints.items():
            zeros, leading_row = constraints.resolve(layout.families[name])
            layout.rows_of(name, self.allowed)[:] = ~zeros
            layout.rows_of(name, leader)[:] = layout.rows_of(name, entries)[leading_row]
        self._followers = np.flatnonzero(leader != entries)
        self._leaders = leader[self._followers]
        self.frozen = self.pool(self.frozen.astype(float)) > 0
        self._frozen_entries = np.flatnonzero(self.frozen)
        self._frozen_values = model.known_values()[self._frozen_entries] if fixed else np.empty(0)
        self._all_allowed = bool(self.allowed.all())
        self.learned = self.allowed & ~self.frozen
        self.free = self.learned & (leader == entries)
        """The entries that are parameters in their own right: learned, and first of their tie."""
        self._uniform = self.allowed / layout.spread(layout.row_sums(self.allowed))

    def free_parameters(self) -> int:
        others = sum(self.layout.densities[name].free_parameters() for name in self.densities)
        return int(np.maximum(self.layout.row_sums(self.free) - 1, 0).sum()) + others

    def pool(self, counts: Floats) -> Floats:
        """Give each of a group of tied rows the group's sum."""
        if not self._followers.size:
            return counts
        pooled = counts.copy()
        np.add.at(pooled.T, self._leaders, counts.T[self._followers])
        pooled[..., self._followers] = pooled[..., self._leaders]
        return pooled

    def average(self, numbers: Floats) -> Floats:
        """Give each of a group of tied rows the group's mean."""
        return (
            self.pool(numbers) / self.pool(np.ones(self.layout.size))
            if self._followers.size
            else numbers
        )

    def normalise(self, weights: Floats) -> Floats:
        """Rows in proportion to `weights`. A row with no weight is uniform, by convention."""
        weights = weights if self._all_allowed else weights * self.allowed
        sums = self.layout.row_sums(weights)
        if sums.all():
            values: Floats = weights / self.layout.spread(sums)
        else:
            empty = self.layout.spread(sums == 0)
            values = np.where(empty, self._uniform, weights / (self.layout.spread(sums) + empty))
        if self._frozen_entries.size:
            values[..., self._frozen_entries] = self._frozen_values
        return values

    def estimate(self, counts: Floats, pseudocounts: Floats | float = 0.0) -> Floats:
        """The rows that maximise sum((counts + pseudocounts) ln rows)."""
        return self.normalise(self.pool(counts) + pseudocounts)

    def _each(self, values: Floats) -> Iterator[tuple[int, Density, slice, slice]]:
        """Each vector's learned densities, and the places of their values and their statistics."""
        layout = self.layout
        for index, vector in enumerate(values if self.densities else ()):
            for name in self.densities:
                place = layout.value_places[name]
                yield (
                    index,
                    layout.densities[name].at(vector[place]),
                    place,
                    layout.statistic_places[name],
                )

    def update(self, values: Floats, counts: Floats, pseudocounts: Floats) -> Floats:
        """The M-step, from each row of `values` and its counts."""
        size = self.layout.size
        rows = self.estimate(counts[:, :size], pseudocounts[:size])
        if not self.layout.densities:
            return rows
        updated = np.hstack([rows, values[:, size:]])
        for index, density, place, own in self._each(values):
            total = counts[index, own]
            if np.count_nonzero(pseudocounts[own]):
                total = density.combine(total, pseudocounts[own])
            updated[index, place] = density.estimate(total)
        return updated

    def log_prior(self, values: Floats, pseudocounts: Floats) -> Floats:
        """The prior's share of the objective that `update` climbs."""
        size, total = self.layout.size, np.zeros(len(values))
        if pseudocounts[:size].any():
            total += (
                np.log(np.maximum(values[:, :size], _TINY)) * (pseudocounts[:size] * self.free)
            ).sum(axis=-1)
        for index, density, _, own in self._each(values):
            imagined = (
                density.score(pseudocounts[own]) if np.count_nonzero(pseudocounts[own]) else 0.0
            )
            total[index] += imagined - density.penalty()
        return total

    def sensitivities(self, values: Floats, counts: Floats) -> Floats:
        """For each value past the rows, one over a change that a row of data would just notice."""
        found = np.zeros_like(values)
        for index, density, place, own in self._each(values):
            found[index, place] = 1 / density.units(counts[index, own])
        return found[:, self.layout.size :]

    def are_valid(self, values: Floats) -> Flags:
        valid = np.array(np.isfinite(values).all(axis=1))
        for index, density, _, _ in self._each(values):
            valid[index] = valid[index] and density.is_valid()
        return valid
