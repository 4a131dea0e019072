"""Proposals that draw a variable from the product of its mini-buckets' conditionals."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.compiler import helper, kernel
from sepset.core.exponential import exp, exponentiate
from sepset.core.factor_graph import Factors
from sepset.core.random import uniform_at
from sepset.core.vectors import larger
from sepset.inference.approximate.buckets import Buckets
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.field import Field
from sepset.inference.propagation import clusters as c
from sepset.inference.propagation.clusters import ClusterGraph, Propagation
from sepset.inference.propagation.iteration import settle
from sepset.inference.propagation.mini_buckets import Elimination, sized
from sepset.inference.sampling.blocks import barren, bearing

_MOST_CELLS, _LARGEST_POPULATION = 4_000_000, 2048


class _Population(NamedTuple):
    states: Array
    """(variable, sample), once it is finished."""
    weights: Floats
    latest: Array
    """The states that later buckets need, of the samples as they are now."""
    ancestors: Array
    """By bucket, where the samples were resampled just after it. Else its first is -1."""
    rows: Array
    chances: Floats


class Proposal:
    """Draws from an elimination whose last pass was forwards, and spoils it."""

    def __init__(self, elimination: Elimination, scale: float, upper: float = math.inf) -> None:
        """`scale` is ln of what all weights are multiplied by, and `upper` a bound on ln Z."""
        self.field, self._buckets, self._first = (
            elimination.field,
            elimination.buckets,
            elimination.first,
        )
        clusters, tables = self._buckets.clusters, elimination.tables
        sent = elimination.messages.repeat(
            self.field.cards[self._buckets.own].repeat(elimination.separators.size)
        )
        np.subtract(tables, sent, out=sent, where=sent > -np.inf)
        # Where a bucket is split its parts stay in logarithms, since their product may be tiny.
        exponentiate(sent, tables)
        siblings = np.diff(self._first)
        np.copyto(tables, sent, where=(siblings > 1).repeat(siblings).repeat(clusters.arrays.size))
        self._tables, self._scale, self.upper = tables, scale, upper
        bucket = np.arange(len(self._first) - 1).repeat(np.diff(self._first))
        self._last_use = np.full(self.field.count, len(self._first))
        np.minimum.at(self._last_use, clusters.arrays.variable, bucket[clusters.owner])
        self.size = int(np.clip(_MOST_CELLS // self.field.count, 16, _LARGEST_POPULATION))
        self.seconds = 1e-9 * (
            len(clusters.owner)
            + 5 * self.field.cards[self._buckets.own].sum()
            + 8 * self.field.count
        )
        """For one sample."""

    def draw(
        self, key: np.uint64, size: int, *, resample: bool, first_bucket: int = 0
    ) -> tuple[Array, Floats]:
        """States and ln weights. Variables of the buckets before that one stay at zero."""
        shape, kind = (self.field.count, size), np.min_scalar_type(max(self.field.cards.max(), 256))
        population = _Population(
            np.zeros(shape, kind),
            np.ones(size),
            np.empty(shape, kind),
            np.empty(shape, np.int16),
            np.empty(size, np.uint32),
            np.empty((self.field.cards.max() + 2, size)),
        )
        scale = _draw(
            self._buckets.clusters.arrays,
            self._first,
            first_bucket,
            self._tables,
            self._last_use,
            resample,
            key,
            population,
        )
        with np.errstate(divide="ignore"):
            return population.states, np.log(population.weights) + scale + self._scale


def _buckets(field: Field, order: Ints, size: int | None, seconds: float) -> Buckets:
    last = barren(field)[::-1]
    return sized(field, np.append(last, order[bearing(field)[order]]), size, seconds, len(last))


def bounded(field: Field, order: Ints, size: int | None, budget: Budget) -> Proposal:
    """From weighted mini-buckets. Each product sums to at most one, so weights have a bound."""
    elimination = Elimination(field, _buckets(field, order, size, budget.left / 10))
    upper = elimination.tighten(replace(budget, iterations=10))[0]
    return Proposal(elimination, elimination.bound, upper)


def propagated(field: Field, order: Ints, budget: Budget) -> Proposal:
    """From belief propagation, which has no bound, and is far closer where loops are long."""
    buckets = _buckets(field, order, None, budget.left / 100)
    messages = Propagation(field, graph := ClusterGraph.of(buckets), "sequential", maximise=False)
    settle(messages, replace(budget.share(0.85), iterations=60), None, 1e-2)
    # A joint state's score is that of the clusters less that of the links.
    links, own = graph.separators.arrays, buckets.own
    among_siblings = (own[graph.ends[:, 0]] == own[graph.ends[:, 1]]).repeat(links.size)
    less, first = np.where(messages.sent > -np.inf, -messages.sent, 0), graph.ends[:, 0].copy()
    c.add_tables(
        graph.clusters.arrays,
        messages.tables,
        links,
        less * ~among_siblings,
        first,
        messages.scratch,
    )
    elimination = Elimination(field, buckets, tables=messages.tables)
    elimination.weights.fill(1)
    scale = elimination.forwards(0.0)
    c.add_tables(
        graph.clusters.arrays,
        messages.tables,
        links,
        less * among_siblings,
        first,
        messages.scratch,
    )
    return Proposal(elimination, scale)


@kernel
def _draw(
    clusters: Factors,
    first: Ints,
    first_bucket: int,
    tables: Floats,
    last_use: Ints,
    resample: bool,
    key: np.uint64,
    population: _Population,
) -> float:
    """Gives ln of what the weights were divided by."""
    states, weights, latest, ancestors, rows, chances = population
    size, scale, buckets, whole = weights.size, 0.0, first.size - 1, chances[len(chances) - 1]
    for bucket in range(buckets - 1, first_bucket - 1, -1):
        own = clusters.variable[clusters.start[first[bucket] + 1] - 1]
        card, split = clusters.cards[own], first[bucket + 1] > first[bucket] + 1
        for cluster in range(first[bucket], first[bucket + 1]):
            for i in range(size):
                rows[i] = 0
            for member in range(clusters.start[cluster], clusters.start[cluster + 1] - 1):
                other, stride = (
                    latest[clusters.variable[member]],
                    np.uint32(clusters.stride[member]),
                )
                for i in range(size):
                    rows[i] += other[i] * stride
            for state in range(card):
                table, chance = tables[clusters.offset[cluster] + state :], chances[state]
                for i in range(size):
                    chance[i] = table[rows[i]] + (chance[i] if cluster > first[bucket] else 0.0)
        if split:
            scale += _leave_logarithms(chances, card, weights)
        for state in range(1, card):
            for i in range(size):
                chances[state, i] += chances[state - 1, i]
        for i in range(size):
            whole[i] = uniform_at(key, bucket * (size + 1) + i) * chances[card - 1, i]
            rows[i] = 0
        for state in range(card - 1):
            for i in range(size):
                rows[i] += np.uint32(chances[state, i] <= whole[i])
        for i in range(size):
            latest[own, i] = states[own, i] = rows[i]
        ancestors[bucket, 0] = -1
        if split:
            total = squares = 0.0
            for i in range(size):
                weights[i] *= chances[card - 1, i]
                total += weights[i]
            if not total:
                return -np.inf
            for i in range(size):
                weights[i] *= size / total
                squares += weights[i] * weights[i]
            scale += math.log(total / size)
            if resample and squares > 2 * size:
                _resample(weights, uniform_at(key, bucket * (size + 1) + size), ancestors[bucket])
                for later in range(bucket, buckets):
                    variable = clusters.variable[clusters.start[first[later] + 1] - 1]
                    if last_use[variable] < bucket:
                        _permute(latest[variable], ancestors[bucket], whole)
    if resample:
        for i in range(size):
            rows[i] = i
        for bucket in range(first_bucket, buckets):
            for i in range(size if ancestors[bucket, 0] >= 0 else 0):
                rows[i] = ancestors[bucket, rows[i]]
            _permute(states[clusters.variable[clusters.start[first[bucket] + 1] - 1]], rows, whole)
    return scale


@helper
def _leave_logarithms(chances: Floats, card: int, weights: Floats) -> float:
    """Each sample's largest goes into its weight, apart from the largest of all, which is given."""
    tops, highest = chances[len(chances) - 2], -1e300
    for i in range(weights.size):
        tops[i] = chances[0, i]
    for state in range(1, card):
        for i in range(weights.size):
            tops[i] = larger(chances[state, i], tops[i])
    for state in range(card):
        for i in range(weights.size):
            chances[state, i] = exp(chances[state, i] - tops[i])
    for i in range(weights.size):
        tops[i] = tops[i] if weights[i] > 0 else -np.inf
        highest = larger(tops[i], highest)
    for i in range(weights.size):
        weights[i] *= exp(tops[i] - highest)
    return highest


@helper
def _resample(weights: Floats, uniform: float, ancestors: Array) -> None:
    """Systematically, from weights whose mean is one."""
    taken, reach, alive = 0, -uniform, 0
    for i in range(weights.size):
        reach, alive = reach + weights[i], i if weights[i] > 0 else alive
        while taken < min(reach, weights.size):
            ancestors[taken], taken = i, taken + 1
        weights[i] = 1.0
    for rest in range(taken, weights.size):
        ancestors[rest] = alive


@helper
def _permute(row: Array, places: Array, spare: Floats) -> None:
    for i in range(row.size):
        spare[i] = row[np.uint64(places[i])]
    for i in range(row.size):
        row[i] = spare[i]
