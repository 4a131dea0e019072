"""A network lowered to a factor graph over one flat parameter vector."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, compress, count
from typing import TYPE_CHECKING

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints, ints, places_of, starts_of, weighted_log
from sepset.core.errors import ModelError
from sepset.core.factor_graph import FactorGraph, Parameters
from sepset.core.graphs import Parents
from sepset.core.machine import require_memory
from sepset.core.states import States
from sepset.data.coding import CodedRows
from sepset.models.base import Numbering
from sepset.models.cpds.density import Density
from sepset.models.cpds.protocol import CPD, Cases
from sepset.models.family import Family
from sepset.models.wiring import Wiring

if TYPE_CHECKING:
    import polars as pl


class Layout(Numbering):
    """The numbers of variables, and the places of CPDs in flat vectors.

    A vector of values has the `size` entries of the CPDs' rows, and then the densities' values. A
    vector of counts, or of pseudocounts, has the same entries and then the densities' statistics.
    """

    def __init__(
        self,
        parents: Parents,
        order: Sequence[str],
        states: Mapping[str, States],
        columns_of: Mapping[str, tuple[str, ...]],
        cpd_of: Mapping[str, str],
        families: Mapping[str, Family],
        kinds: Mapping[str, CPD],
    ) -> None:
        """`kinds` are the CPDs other than tables."""
        super().__init__({name: states[name] for name in parents if name in states})
        self.parents, self.order, self.only_tables = parents, order, not kinds
        rows = ((name, kinds[name].rows if name in kinds else families[name]) for name in families)
        self.families = {name: family for name, family in rows if family}
        """Of the CPDs' rows."""
        self.table_start = starts_of(ints(family.size for family in self.families.values()))
        self.size = int(self.table_start[-1])
        require_memory(32 * self.size, "This model", "Use fewer parents or states.")
        self.places, _ = places_of({name: each.size for name, each in self.families.items()})
        others = (name for name in families if name in kinds)
        self.densities = {name: density for name in others if (density := kinds[name].density)}
        self.value_places, self.value_count = places_of(
            {name: each.size for name, each in self.densities.items()}, self.size
        )
        self.statistic_places, self.statistic_count = places_of(
            {name: each.statistics_size for name, each in self.densities.items()}, self.size
        )
        self.columns_of = columns_of
        self.columns = dict(zip(chain(*self.columns_of.values()), count()))
        self._wire(cpd_of, kinds)

    def _wire(self, cpd_of: Mapping[str, str], kinds: Mapping[str, CPD]) -> None:
        wiring, numbers = Wiring(list(map(len, self.domains)), self.size), self.numbers
        first_factor = [0]
        for variable in self.order:
            name, family = cpd_of[variable], (*self.parents[variable], variable)
            if name not in kinds:
                wiring.table([numbers[each] for each in family], self.places[name].start)
                first_factor.append(len(wiring.scopes))
                continue
            own = self.columns_of.get(variable, ())
            numeric = [v for v in family[:-1] if v not in numbers] if self.columns else []
            place = self.places[name].start if name in self.places else 0
            width = len(self.families[name].domains[-1]) if name in self.places else 0
            wiring.turn_to(
                variable, name, place, width, [self.columns[v] for v in (*numeric, *own)], len(own)
            )
            members = [numbers[each] for each in family if each in numbers]
            kinds[name].wire(wiring, members)
            first_factor.append(len(wiring.scopes))
        self.graph, self.constants = wiring.finished()
        self.nodes, self.derivations = wiring.nodes, wiring.derivations
        self.determined = [helper for each in self.derivations for helper in each.helpers]
        self.factor_counts = np.diff(first_factor)
        """How many factors each variable of `order` has."""
        self.entry_count = self.size + len(self.constants)
        """The length of the graph's parameter vector, in which constants follow the rows."""

    def parameters(self, values: Floats) -> Parameters:
        if self.only_tables:
            return Parameters.of(values, self.table_start[:-1])
        rows = np.atleast_2d(values)[:, : self.size]
        entries = np.hstack([rows, np.tile(self.constants, (len(rows), 1))])
        return Parameters.of(entries, self._factor_start)

    @cached_property
    def _factor_start(self) -> Ints:
        return np.unique(self.graph.arrays.offset)

    def densities_at(self, values: Floats) -> dict[str, Density]:
        return {
            name: each.at(values[self.value_places[name]]) for name, each in self.densities.items()
        }

    def combined(self, first: Floats, second: Floats) -> Floats:
        """The counts of two sets of rows together."""
        total = first + second
        overlap = self.densities and first[self.size :].any() and second[self.size :].any()
        for name, place in self.statistic_places.items() if overlap else ():
            if np.count_nonzero(first[place]) and np.count_nonzero(second[place]):
                total[place] = self.densities[name].combine(first[place], second[place])
        return total

    def add_statistics(self, counts: Floats, name: str, statistics: Floats) -> None:
        own = counts[self.statistic_places[name]]
        own[:] = self.densities[name].combine(own, statistics) if own.any() else statistics

    def scaled(self, counts: Floats, share: float) -> Floats:
        scaled = counts * share
        for name, place in self.statistic_places.items():
            scaled[place] = self.densities[name].scaled(counts[place], share)
        return scaled

    def score(self, counts: Floats, values: Floats) -> Floats:
        """The log-likelihood of what is behind the counts, for each row of `values`."""
        total = weighted_log(counts[: self.size], values[:, : self.size])
        for name in self.densities:
            if np.count_nonzero(statistics := counts[self.statistic_places[name]]):
                own = values[:, self.value_places[name]]
                total += [self.densities[name].at(each).score(statistics) for each in own]
        return total

    def ancestors(self, variables: Iterable[str], imposed: Collection[str] = ()) -> set[str]:
        """Of these variables and their ancestors, those whose CPDs matter."""
        found = set(variables).difference(imposed)
        waiting = list(found)
        for variable in waiting:
            fresh = [v for v in self.parents[variable] if v not in found and v not in imposed]
            found.update(fresh)
            waiting += fresh
        return found

    def graph_of(self, variables: Container[str]) -> FactorGraph:
        """With only the factors of these variables' CPDs."""
        kept = np.array([name in variables for name in self.order]).repeat(self.factor_counts)
        return self.graph.only(kept) if kept.size else self.graph

    def graph_without(self, variables: Iterable[str]) -> FactorGraph:
        """What is left when these variables are set by intervention."""
        return self.graph_of(self.parents.keys() - set(variables))

    @cached_property
    def owners(self) -> tuple[str, ...]:
        """The variable of each number."""
        return tuple(name for name, own in self.columns_of.items() for _ in own)

    def shown_in(self, rows: CodedRows) -> set[str]:
        """The variables that some row shows."""
        return {
            *compress(self.names, (rows.blanks < len(rows)).tolist()),
            *compress(self.owners, (rows.number_blanks < len(rows)).tolist()),
        }

    def completed(self, rows: CodedRows) -> CodedRows:
        """Rows of the discrete variables, with the helpers too: known where they follow."""
        found = {}
        for helpers, sources, function in self.derivations:
            if (rows.blanks[list(sources)] < len(rows)).all():
                columns = [rows.column(source) for source in sources]
                blank = np.any([each < 0 for each in columns], axis=0)
                cases = Cases([np.maximum(each, 0)[None] for each in columns], [], 1, len(rows))
                for helper, states in zip(helpers, function(cases), strict=False):
                    found[helper] = np.where(blank, -1, states).astype(np.int32)
        return rows if self.only_tables else rows.with_columns(found, self.graph.variable_count)

    def frame(self, name: str, counts: Floats) -> pl.DataFrame:
        if name not in self.families:
            raise ModelError(f"The CPD of {name!r} is not learned from counts.")
        return self.families[name].frame(counts[self.places[name]])

    def rows_of(self, name: str, vector: np.ndarray) -> np.ndarray:
        """One table's part of a vector, as a (row, state) view."""
        return vector[self.places[name]].reshape(-1, len(self.families[name].domains[-1]))

    @cached_property
    def widths(self) -> Ints:
        """The number of states of each table's variable."""
        return ints(len(family.domains[-1]) for family in self.families.values())

    @cached_property
    def first_row(self) -> Ints:
        """Where each table's rows start among all rows."""
        return starts_of(np.diff(self.table_start) // self.widths)

    @cached_property
    def row_length(self) -> Ints:
        return np.repeat(self.widths, np.diff(self.first_row))

    @cached_property
    def _row_start(self) -> Ints:
        return starts_of(self.row_length)[:-1]

    def row_sums(self, vectors: Floats | Flags) -> Floats:
        return np.add.reduceat(
            vectors[..., : self.size], self._row_start, axis=-1, dtype=np.float64
        )

    def row_maxima(self, vectors: Floats) -> Floats:
        return np.maximum.reduceat(vectors[..., : self.size], self._row_start, axis=-1)

    def spread(self, by_row: np.ndarray) -> np.ndarray:
        """Each row's value, at each of its entries."""
        return by_row.repeat(self.row_length, axis=-1)

    def spread_tables(self, by_table: Sequence[object] | np.ndarray) -> np.ndarray:
        """Each table's value, at each of its entries."""
        return np.repeat(np.asarray(by_table), np.diff(self.table_start))
