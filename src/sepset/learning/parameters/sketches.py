"""Rough statistics for densities, from a sample of the rows with every blank filled in somehow.

They give priors their scale, and EM its start. A hidden class is filled in by k-means on the
numbers that depend on it, and a hidden number by a random mix of them.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints
from sepset.data.coding import CodedRows
from sepset.inference.exact import complete
from sepset.models.cpds.density import Density
from sepset.models.cpds.protocol import Cases
from sepset.models.layout import Layout
from sepset.models.wiring import Node

_MOST_ROWS, _ROUNDS = 3000, 8


class Sketcher:
    def __init__(
        self,
        layout: Layout,
        densities: dict[str, Density],
        rows: CodedRows,
        latent: Flags,
        echoes: Mapping[int, int],
    ) -> None:
        """`echoes` are the numbers that are others at another step."""
        self._echoes = echoes
        self._layout, self._latent = layout, latent
        self._densities = {name: each.at(each.start()) for name, each in densities.items()}
        most = max(_MOST_ROWS, 20 * max(each.configuration_count for each in densities.values()))
        usable = np.flatnonzero(rows.weights) if rows.weights.size else np.arange(len(rows))
        if len(usable) > most:
            usable = np.sort(np.random.default_rng(0).choice(usable, most, replace=False))
        self._all, self._rows = rows, rows.take(usable)
        weights = self._rows.weights if rows.weights.size else np.ones(len(usable))
        self._weights = weights * rows.total_weight / weights.sum()

    def draw(self, random: np.random.Generator, settle: bool) -> Floats:
        """A vector of counts. Unless `settle`, clusters stay as their random seeds leave them."""
        layout, rows, count = self._layout, self._rows, len(self._rows)
        numbers = [self._filled_number(index, random) for index in range(len(rows.numbers))]
        # What is left of each number to explain.
        rest = {
            i: _standardised(numbers[i])
            for i in range(len(numbers))
            if self._all.number_blanks[i] < len(self._all)
        }
        for index in set(range(len(numbers))) - rest.keys():
            effects = (
                n for node in layout.nodes if index in node.numbers for n in _own(node) if n in rest
            )
            numbers[index] = _standardised(
                sum((random.normal() * rest[n] for n in effects), 0.3 * numbers[index])
            )
        for index, source in self._echoes.items():
            if index not in rest:  # With no hint of a link, EM would start on a saddle.
                sign = random.choice([1, 1, 1, -1])
                numbers[index] = 0.8 * sign * numbers[source] + 0.6 * numbers[index]
        if rest and any(density.known_line is not None for density in self._densities.values()):
            scale = np.mean([numbers[index].std() for index in rest])
            centres = self._centres({index: float(numbers[index].mean()) for index in rest})
            numbers = [n if i in rest else n * scale + centres[i] for i, n in enumerate(numbers)]
        states: dict[int, Ints] = {}
        members = dict.fromkeys(variable for node in layout.nodes for variable in node.states)
        for variable in sorted(members, key=self._latent.__getitem__):
            column, card = rows.column(variable), layout.graph.cards[variable]
            effects_of = (
                [
                    n
                    for node in layout.nodes
                    if variable in node.states
                    for n in _own(node)
                    if n in rest
                ]
                if self._latent.any()
                else []
            )
            guess = random.integers(card, size=count)
            if self._latent[variable] and effects_of:
                points = np.column_stack([rest[n] for n in effects_of])
                guess = _clusters(
                    points, self._weights, column, card, random, _ROUNDS if settle else 0
                )
            elif column.max(initial=-1) >= 0 and not self._latent[variable]:
                guess = random.choice(column[column >= 0], count)
            own = states[variable] = np.where(column >= 0, column, guess)
            for n in effects_of:
                means = np.bincount(own, rest[n], card) / np.maximum(
                    np.bincount(own, None, card), 1
                )
                rest[n] = rest[n] - means[own]
        counts = np.zeros(layout.statistic_count)
        filled = rows.with_columns(states, layout.graph.variable_count)
        counts[: layout.size] = complete.count(layout.graph, filled, layout.entry_count)[
            : layout.size
        ]
        for node in layout.nodes:
            density, place = self._densities[node.cpd], layout.statistic_places[node.cpd]
            columns = [numbers[n] for n in node.numbers]
            if not density.closed_form:
                inputs = len(columns) - node.outputs
                columns[:inputs] = map(_without_outliers, columns[:inputs])
            cases = Cases([states[v][None] for v in node.states], columns, 1, count)
            counts[place] = density.combine(
                counts[place], density.statistics(cases, self._weights_for(node)[None])
            )
        return counts

    def _centres(self, known: Mapping[int, float]) -> Floats:
        """Means for all the numbers that suit the known ones and the known lines."""
        unit = np.eye(len(self._rows.numbers))
        rules = [(1e6 * unit[index], 1e6 * mean) for index, mean in known.items()]
        rules += [(unit[index] - unit[source], 0.0) for index, source in self._echoes.items()]
        for node in self._layout.nodes:
            if (line := self._densities[node.cpd].known_line) is not None:
                weight = 1e3 if node.numbers[-1] in known else 1e-2
                row = np.append(-line[0, 1:], 1) @ unit[list(node.numbers)]
                rules.append((weight * row, weight * line[0, 0]))
        rows, sides = map(np.array, zip(*rules, strict=True))
        return np.asarray(np.linalg.lstsq(rows, sides)[0], float)

    def _weights_for(self, node: Node) -> Floats:
        """Where a number is mostly blank, filling it in would bury what the other rows show."""
        rows, weights = self._rows, self._weights
        for number in node.numbers:
            if len(rows) / 2 < rows.number_blanks[number] < len(rows):
                weights = weights * ~np.isnan(np.asarray(rows.numbers[number]))
        return np.asarray(
            weights if np.count_nonzero(weights) > 2 * len(node.numbers) else self._weights
        )

    def _filled_number(self, index: int, random: np.random.Generator) -> Floats:
        column, whole = self._rows.numbers[index], self._all.numbers[index]
        if column is None or whole is None or self._all.number_blanks[index] == len(self._all):
            return random.standard_normal(len(self._rows))
        blank = np.isnan(column)
        known = whole[~np.isnan(whole)] if np.count_nonzero(~blank) < 100 else column[~blank]
        return np.where(blank, random.choice(known, len(column)), column) if blank.any() else column


def _own(node: Node) -> tuple[int, ...]:
    return node.numbers[len(node.numbers) - node.outputs :]


def _without_outliers(column: Floats) -> Floats:
    low, high = np.quantile(column, [0.05, 0.95])
    reach = 3 * (high - low) or np.inf
    return np.asarray(column.clip(low - reach, high + reach))


def _standardised(column: Floats) -> Floats:
    return (column - float(column.mean())) / float(column.std() or 1)


def _clusters(
    points: Floats,
    weights: Floats,
    labels: Ints,
    count: int,
    random: np.random.Generator,
    rounds: int,
) -> Ints:
    """Greedy k-means++. A class that some rows are labelled with starts from those."""
    lengths = np.einsum("ij,ij->i", points, points)

    def distances(centres: Floats) -> Floats:
        products = np.einsum("kj,ij->ki", centres, points)
        return np.asarray(lengths - 2 * products + (centres**2).sum(axis=1)[:, None]).clip(0)

    centres, nearest = (
        np.zeros((count, points.shape[1])),
        np.full(len(points), 4 * lengths.max() + 1),
    )
    labelled = set(np.unique(labels).tolist())
    for cluster in sorted(range(count), key=lambda each: each not in labelled):
        if cluster in labelled:
            candidates = points[labels == cluster].mean(axis=0, keepdims=True)
        else:
            chances = weights * (nearest + 1e-12)
            candidates = points[
                random.choice(len(points), 3 if rounds else 1, p=chances / chances.sum())
            ]
        options = np.minimum(distances(candidates), nearest)
        best = (options * weights).sum(axis=1).argmin()
        centres[cluster], nearest = candidates[best], options[best]
    chosen: Ints = distances(centres).argmin(axis=0)
    for _ in range(rounds):
        shares = (
            np.where(labels >= 0, labels, chosen) == np.arange(count)[:, None]
        ) * weights + 1e-300
        centres = np.einsum("ki,ij->kj", shares, points) / shares.sum(axis=1)[:, None]
        before, chosen = chosen, distances(centres).argmin(axis=0)
        if (before == chosen).all():
            break
    return chosen
