"""Gaussians that are linked by numbers which some rows lack, ready for `elimination.py`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from math import prod

import numpy as np

from sepset.core.arrays import Floats, ints, starts_of
from sepset.core.machine import require_memory
from sepset.core.moments import record_size
from sepset.data.coding import CodedRows
from sepset.inference.hybrid import elimination
from sepset.inference.hybrid.elimination import OPTION, Groups, Inputs, Pattern, Work
from sepset.models.cpds.density import Density
from sepset.models.cpds.gaussian_algebra import SLOPES
from sepset.models.layout import Layout
from sepset.models.wiring import Node

_FEW_UNKNOWNS = 120
"""Up to here, no order is worth the search for it."""
_NOTHING = np.empty(0)


class System:
    """`scope` is the discrete variables that its likelihood depends on, and that rows leave open.

    Each list in `wanted` is numbers whose joint posterior may be asked for.
    """

    def __init__(
        self,
        layout: Layout,
        rows: CodedRows,
        nodes: Sequence[Node],
        scope: tuple[int, ...],
        wanted: Sequence[Sequence[int]],
    ) -> None:
        self.scope, self.wanted, self._layout, self._rows = scope, wanted, layout, rows
        lacking = (rows.number_blanks > 0).tolist()
        lists = [*(node.numbers for node in nodes), *wanted]
        used = dict.fromkeys(chain.from_iterable(lists))
        linked = [node.numbers for node in nodes if not layout.densities[node.cpd].diagonal]
        cliques = [[each for each in own if lacking[each]] for own in (*linked, *wanted)]
        self.unknowns = _order([each for each in used if lacking[each]], cliques)
        numbers = [*self.unknowns, *(each for each in used if not lacking[each])]
        self._place = {number: place for place, number in enumerate(numbers)}
        self._pattern = _pattern(
            len(self.unknowns), ([*map(self._place.__getitem__, c)] for c in cliques)
        )
        # An equation that meets few pivots is soon done, so the earliest unknowns go first.
        self._nodes = sorted(
            nodes, key=lambda node: min(map(self._place.__getitem__, node.numbers))
        )
        cards = layout.graph.cards
        states = dict.fromkeys(chain.from_iterable(node.states for node in nodes))
        self._slot = {variable: slot for slot, variable in enumerate(states, OPTION + 1)}
        strides = {v: prod(cards[each] for each in scope[i + 1 :]) for i, v in enumerate(scope)}
        slots = [(rows.column_of[v], cards[v], strides.get(v, 0)) for v in states]
        columns = (rows.numbers[number] for number in numbers)
        addresses = ints(0 if column is None else column.ctypes.data for column in columns)
        self._inputs = Inputs(
            addresses, rows.codes, np.array([(-1, 1, 0)] * (OPTION + 1) + slots), 0
        )
        sizes = {node.cpd: self._equation_size(node) for node in nodes}
        self._cpds = list(sizes)
        totals = [size * layout.densities[name].configuration_count for name, size in sizes.items()]
        offsets = dict(zip(sizes, starts_of(ints(totals)).tolist(), strict=False))
        self._equations = self._by_node(offsets, sizes)
        lengths = np.diff(self._pattern.start)
        self.cost = float(40 * len(self._equations.member) + 3 * lengths @ lengths)
        """Roughly, the nanoseconds for one option of one row."""

    def _equation_size(self, node: Node) -> int:
        diagonal = self._layout.densities[node.cpd].diagonal
        return node.outputs * (SLOPES + (0 if diagonal else len(node.numbers) - 1))

    def _by_node(self, offsets: Mapping[str, int], sizes: Mapping[str, int]) -> Groups:
        """Each node's place in an array that has `sizes` entries for each configuration."""
        cards, nodes, axes = self._layout.graph.cards, self._nodes, []
        for node in nodes:
            own, stride = [], sizes[node.cpd]
            for variable in reversed(node.states):
                own.append((self._slot[variable], stride))
                stride *= cards[variable]
            axes.append(own)
        return self._groups(
            [node.numbers for node in nodes], axes, (offsets[node.cpd] for node in nodes)
        )._replace(
            outputs=ints(node.outputs for node in nodes),
            diagonal=ints(self._layout.densities[node.cpd].diagonal for node in nodes),
        )

    def _groups(
        self,
        lists: Sequence[Sequence[int]],
        axes: Sequence[Sequence[tuple[int, int]]],
        offsets: Iterable[int],
    ) -> Groups:
        members = ints(map(self._place.__getitem__, chain.from_iterable(lists)))
        slots, strides = (ints(axis[i] for own in axes for axis in own) for i in range(2))
        start, axis_start = (starts_of(ints(map(len, each))) for each in (lists, axes))
        zeros = np.zeros(len(lists), np.int64)
        return Groups(start, members, axis_start, slots, strides, ints(offsets), zeros, zeros)

    def _arguments(
        self, densities: Mapping[str, Density], start: int
    ) -> tuple[Groups, Floats, Pattern, Inputs, Work]:
        tables = (np.ravel(densities[name].equations()) for name in self._cpds)
        inputs = self._inputs._replace(first_row=start)
        coefficients = np.concatenate([_NOTHING, *tables])
        return self._equations, coefficients, self._pattern, inputs, Work.of(self._pattern, inputs)

    def logs(
        self, densities: Mapping[str, Density], start: int, shape: tuple[int, int]
    ) -> tuple[Floats, Floats]:
        """The (option, row) log-likelihoods, and how many of their terms are point masses."""
        table, masses = np.empty(shape), np.zeros(shape)
        elimination.solve(
            *self._arguments(densities, start), table, masses, self._equations, _NOTHING
        )
        return table, masses

    def _collect(
        self,
        densities: Mapping[str, Density],
        start: int,
        weights: Floats,
        groups: Groups,
        size: int,
    ) -> Floats:
        records = np.zeros(size)
        elimination.solve(
            *self._arguments(densities, start), weights, np.empty((0, 0)), groups, records
        )
        return records

    def statistics(self, densities: Mapping[str, Density], start: int, weights: Floats) -> Floats:
        """The nodes' expected statistics, in a vector of counts."""
        layout = self._layout
        if not hasattr(self, "_learned"):
            offsets = {name: layout.statistic_places[name].start for name in self._cpds}
            sizes = {
                name: (d := layout.densities[name]).statistics_size // d.configuration_count
                for name in self._cpds
            }
            self._learned = self._by_node(offsets, sizes)
        return self._collect(densities, start, weights, self._learned, layout.statistic_count)

    def moments(
        self, densities: Mapping[str, Density], start: int, weights: Floats, slot: int
    ) -> list[Floats]:
        """For each wanted list, a record of its posterior for each `ROW` or for each `OPTION`."""
        count = weights.shape[slot != OPTION]
        sizes = [record_size(len(each), False) for each in self.wanted]
        require_memory(16 * count * sum(sizes), "This answer", "Observe more discrete variables.")
        offsets = starts_of(count * ints(sizes))
        groups = self._groups(self.wanted, [[(slot, size)] for size in sizes], offsets[:-1])
        records = self._collect(densities, start, weights, groups, offsets[-1])
        return [each.reshape(count, -1) for each in np.split(records, offsets[1:-1])]

    def draw(
        self, densities: Mapping[str, Density], options: np.ndarray, random: np.random.Generator
    ) -> Floats:
        """(unknown, draw), given the one row and each draw's option."""
        turns = np.argsort(options, kind="stable")
        drawn = random.standard_normal((len(options), len(self.unknowns)))
        elimination.draw(*self._arguments(densities, 0), options[turns], drawn)
        return drawn.T.take(np.argsort(turns), axis=1)


def _order(unknowns: list[int], cliques: Sequence[Sequence[int]]) -> list[int]:
    """By minimum degree, or for a few of them children first."""
    if len(unknowns) <= _FEW_UNKNOWNS:
        return unknowns[::-1]
    from scipy.sparse import csc_array, eye_array
    from scipy.sparse.linalg import spilu

    place = {number: index for index, number in enumerate(unknowns)}
    members = ints(map(place.__getitem__, chain.from_iterable(cliques)))
    starts = starts_of(ints(map(len, cliques)))
    incidence = csc_array((np.ones(len(members)), members, starts), (len(place), len(cliques)))
    links = incidence @ incidence.T + 1e3 * (len(members) + 1) * eye_array(len(place))
    # SuperLU gives its order only with a factorisation, so ask for one that drops everything.
    found = spilu(
        csc_array(links),
        1.0,
        1,
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    return [unknowns[index] for index in np.argsort(found.perm_c).tolist()]


def _pattern(count: int, cliques: Iterable[Sequence[int]]) -> Pattern:
    later: list[set[int]] = [set() for _ in range(count)]
    for clique in filter(None, cliques):
        later[min(clique)].update(clique)
    rows, entries = [], 0
    for unknown in range(count):
        own, later[unknown] = later[unknown] - {unknown}, set()
        rows.append(np.sort(ints(own)))
        if own:
            later[rows[-1][0]] |= own
        if len(own) > 1000:
            entries += len(own)
            needed = 64 * (entries + len(own) ** 2 / 2)
            require_memory(
                needed, "This Gaussian network", "Observe more of it, or ask about less."
            )
    return Pattern(starts_of(ints(map(len, rows))), np.concatenate([ints(()), *rows]))
