"""A Markov chain over the partitions of a table's rows."""

from __future__ import annotations

from math import inf, log

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints, ints, starts_of
from sepset.core.errors import TooLarge
from sepset.core.random import stream_keys
from sepset.learning.parameters.observations import Observations
from sepset.learning.selection import cluster_moves as moves
from sepset.learning.selection.cluster_moves import COUNT, FIRST, MEASUREMENT, Units

_MOST_COPIES = 2_000_000
_MOST_PROPOSALS = 200
_SPARE = 8
_SCATTERED = 12
_SWEEPS_ALONE, _SWEEPS_TO_SETTLE = 20, 5


def units_of(observations: Observations, names: list[str]) -> Units:
    model, rows, layout = observations.model, observations.rows, observations.model.layout
    weights = rows.weights if rows.weights.size else np.ones(len(rows))
    if np.ceil(weights).sum() > len(rows) + _MOST_COPIES:
        raise TooLarge(
            f"Weights count as rows, and these add up to {weights.sum():,.0f}, which is too many "
            "to sample. Scale them down, or use choose_states."
        )
    cells, kinds, rates = np.empty((len(rows), len(names))), [], np.ones(len(names))
    for place, name in enumerate(names):
        if name in layout.numbers:
            codes = rows.column(layout.numbers[name])
            cells[:, place] = np.where(codes < 0, np.nan, codes)
            kinds.append(len(model.states(name)))
            continue
        numbers = np.asarray(rows.numbers[layout.columns[name]])
        mean = _mean(numbers, weights)
        if model.is_whole(name):
            cells[:, place], rates[place] = numbers, 1 / (mean or 1)
        else:
            cells[:, place] = (numbers - mean) / (_mean((numbers - mean) ** 2, weights) ** 0.5 or 1)
        kinds.append(COUNT if model.is_whole(name) else MEASUREMENT)
    copies = np.ceil(weights).astype(np.int64)
    row = np.arange(len(rows)).repeat(copies)
    starts = 1 + starts_of(ints(moves.RECORD_SIZES.get(kind, 1 + kind) for kind in kinds))
    return Units(cells, row, weights[row] / copies[row], ints(kinds), starts, rates)


def cost_of(units: Units) -> int:
    """Of a sweep, in discrete cells."""
    return len(units.row) * int(4 + np.where(units.kinds > 0, 1, 5).sum())


def _mean(numbers: Floats, weights: Floats) -> float:
    shown = ~np.isnan(numbers)
    return float(numbers[shown] @ weights[shown] / (weights[shown].sum() or 1))


class Chain:
    """`concentration` is None to learn it. A large cluster has `smallest` of the weight."""

    def __init__(
        self,
        units: Units,
        concentration: float | None,
        smallest: float,
        scattered: bool,
        random: np.random.Generator,
    ) -> None:
        self._units, self._random = units, random
        self._learns, self.concentration = concentration is None, concentration or 1.0
        self._smallest, self._height = smallest, -inf
        self._least = max(smallest * units.weight.sum(), 1e-300)
        count, self._proposals = len(units.row), 2
        self._labels: Ints = np.full(count, 0 if scattered else FIRST)
        if scattered:
            seeds = random.permutation(count)[:_SCATTERED]
            self._labels[seeds] = FIRST + np.arange(len(seeds))
        self.counts: list[int] = []
        """Of large clusters, after each recorded sweep."""
        self.concentrations: list[float] = []
        self.best: dict[int, tuple[float, Ints]] = {}
        """By that count, the most probable partition: the labels are -1 outside large clusters."""

    def advance(self, sweeps: int, record: bool) -> None:
        units, labels, random = self._units, self._labels, self._random
        for _ in range(sweeps):
            clusters = np.empty((_SPARE + 2 * max(FIRST, int(labels.max())), units.starts[-1]))
            work = random.permutation(len(labels)), np.empty_like(labels), np.empty(len(clusters))
            keys, log_alpha = stream_keys(random, 1 + self._proposals), log(self.concentration)
            height = moves.sweep(units, labels, clusters, *work, log_alpha, keys)
            occupied = int(np.count_nonzero(clusters[FIRST:, 0]))
            self._height = height - self._learns * occupied * log_alpha
            if record:
                self._record(height - occupied * log_alpha)
            else:  # Adapting later would bias the chain.
                # One for each pair of clusters, unless splitting large ones would be too slow.
                affordable = int(occupied / 6 / ((clusters[FIRST:, 0] / len(labels)) ** 3).sum())
                most = min(occupied**2, affordable, len(labels) // 20, _MOST_PROPOSALS)
                self._proposals = 2 + most
            if self._learns:
                self._redraw_concentration(occupied)

    @staticmethod
    def try_clusters_of(column: Units, chains: list[Chain]) -> None:
        """Hand what one column shows to those chains that have found fewer and worse clusters.

        Columns of noise make the way there too improbable for splits. Use it before recording.
        """
        first = chains[0]
        given = None if first._learns else first.concentration
        alone, whole = (
            Chain(units, given, first._smallest, False, first._random)
            for units in (column, first._units)
        )
        alone.advance(_SWEEPS_ALONE, record=False)
        if all(chain._large().sum() >= alone._large().sum() for chain in chains):
            return
        whole._labels = alone._labels
        whole.advance(_SWEEPS_TO_SETTLE, record=False)
        for chain in chains:
            if chain._large().sum() < whole._large().sum() and chain._height < whole._height:
                chain._labels, chain._height = whole._labels.copy(), whole._height

    def _large(self) -> Flags:
        weights = np.bincount(self._labels, self._units.weight)
        return np.asarray(weights >= min(self._least, weights.max()))

    def _record(self, height: float) -> None:
        large = self._large()
        count = int(large.sum())
        self.counts.append(count)
        self.concentrations.append(self.concentration)
        if count not in self.best or height > self.best[count][0]:
            self.best[count] = height, np.where(large, large.cumsum() - 1, -1)[self._labels]

    def _redraw_concentration(self, occupied: int) -> None:
        """Under an exponential prior of mean 1, by way of an auxiliary Beta variable."""
        random, count = self._random, len(self._labels)
        rate = 1 - log(random.beta(self.concentration + 1, count))
        shape = occupied + (random.random() * (occupied + count * rate) < occupied)
        self.concentration = max(random.gamma(shape) / rate, 1e-300)
