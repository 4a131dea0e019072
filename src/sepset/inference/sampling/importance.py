"""Importance sampling, with weighted mini-buckets for its proposal.

A variable is drawn from the product of its mini-buckets' conditionals. The sum of that product is
at most one, so no weight is above the upper bound on Z.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sepset.core import options, progress
from sepset.core.arrays import Array, Floats, Ints
from sepset.core.compiler import helper, kernel
from sepset.core.errors import TooLarge
from sepset.core.exponential import exponentiate
from sepset.core.factor_graph import Factors
from sepset.core.machine import in_parallel
from sepset.core.random import stream_keys, uniform_at
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Approximation, Estimate
from sepset.inference.approximate.field import Field
from sepset.inference.propagation.mini_buckets import Elimination, sized
from sepset.inference.sampling.blocks import barren, bearing
from sepset.inference.sampling.weights import PRECISION, Weighted, is_enough, tally

_MOST_CELLS, _LARGEST_POPULATION = 4_000_000, 2048
_AT_ONCE, _MOST_STATES_KEPT = 4, 64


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

    def __init__(self, elimination: Elimination, bound: float) -> None:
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
        exponentiate(sent, tables)
        self._tables, self._bound = tables, bound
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
            np.empty((self.field.cards.max() + 1, size)),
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
            return population.states, np.log(population.weights) + scale + self._bound


@dataclass(frozen=True, kw_only=True)
class ImportanceSampling(Approximation):
    """Weighted samples from a mini-bucket proposal. An iteration is a sample.

    cluster_size: the most entries of a mini-bucket. By default, what a quarter of the time allows.
    resample: draw in populations, and resample each whenever its weights grow uneven (sequential
        Monte Carlo). That reaches far larger models. Effective samples are then whole populations.
    """

    cluster_size: int | None = None
    resample: bool = False

    draws_samples = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cluster_size is not None:
            options.whole(self.cluster_size, "cluster_size", 1)

    def marginals(self, field: Field, budget: Budget) -> Estimate:
        return self._run(field, budget, of_log_z=False)

    def log_partition(self, field: Field, budget: Budget) -> Estimate:
        return self._run(field, budget, of_log_z=True)

    def _run(self, field: Field, budget: Budget, *, of_log_z: bool) -> Estimate:
        sampler = Sampler(
            field,
            field.order.variables,
            self.cluster_size,
            budget,
            resample=self.resample,
            of_log_z=of_log_z,
        )
        if (estimate := sampler.run(budget)).log_z == -math.inf:
            raise TooLarge(
                "No sample was possible, so the evidence is impossible or too unlikely for this "
                "proposal. Use a larger cluster_size, or resample=True."
            )
        return estimate


class Sampler:
    """It builds its proposal with a quarter of the budget, and can then be run again and again."""

    def __init__(
        self,
        field: Field,
        order: Ints,
        cluster_size: int | None,
        budget: Budget,
        *,
        resample: bool,
        of_log_z: bool,
    ) -> None:
        last, share = barren(field)[::-1], budget.share(0.25, 20)
        order = np.append(last, order[bearing(field)[order]])
        elimination = Elimination(
            field, sized(field, order, cluster_size, share.left / 10, len(last))
        )
        self.upper = elimination.tighten(replace(share, iterations=10))[0]
        self._proposal = proposal = Proposal(elimination, elimination.bound)
        self._resample, self._of_log_z, self._size = resample, of_log_z, proposal.size
        if resample:  # Enough populations to compare.
            self._size = min(proposal.size, max(16, budget.affords(proposal.seconds) // 128))
        self._budget, self._drawn = budget, 0
        self.found = Weighted(0 if of_log_z else len(field.unary))
        self.states: list[Ints] = []
        """One from each of the first populations."""

    def _draw(self, task: tuple[np.uint64, int]) -> tuple[Floats, float, Floats, Ints]:
        field, (states, logs) = (
            self._proposal.field,
            self._proposal.draw(*task, resample=self._resample),
        )
        sums, top = (
            np.zeros((len(field.unary) * (not self._of_log_z), 2)),
            max(float(logs.max()), -1e300),
        )
        if not self._of_log_z:
            tally(states, np.exp(logs - top), field.first, sums)
        return logs, top, sums, states[:, logs.argmax()].astype(np.int64)

    def _grow_if_uneven(self) -> None:
        """Few large populations do better than many small ones whose weights differ widely."""
        found, proposal = self.found, self._proposal
        size = min(proposal.size, self._budget.affords(proposal.seconds) // 24)
        if (
            self._resample
            and found.count >= 12
            and found.effective < found.count / 4
            and size > 2 * self._size
        ):
            self._size, self.found = (
                size,
                Weighted(0 if self._of_log_z else len(proposal.field.unary)),
            )

    def run(self, budget: Budget) -> Estimate:
        precision = PRECISION * (budget.iterations == math.inf)
        name = "sequential Monte Carlo" if self._resample else "importance sampling"
        while True:
            self._grow_if_uneven()
            found = self.found
            ends = np.minimum(self._drawn + self._size * np.arange(_AT_ONCE + 1), budget.iterations)
            sizes = [size for size in np.diff(ends).astype(int).tolist() if size]
            tasks = list(zip(stream_keys(budget.random, len(sizes)), sizes, strict=True))
            for logs, top, sums, states in in_parallel(self._draw, tasks):
                if not self._resample:
                    heaviest = found.relative(logs).max()
                    found.add_samples(sums * [heaviest, heaviest**2])
                elif whole := float(np.exp(logs - top).sum()):
                    self.states += [states] * (len(self.states) < _MOST_STATES_KEPT)
                    found.add_population(top + math.log(whole / len(logs)), sums[:, 0] / whole)
                else:
                    found.relative(logs[:1])
            self._drawn += sum(sizes)
            budget.charge(self._proposal.seconds * sum(sizes) / 2)
            progress.report(f"Sampling: {self._drawn:,} weighted samples")
            estimate = found.estimate(name, 12 if self._resample else 200, of_log_z=self._of_log_z)
            if (
                is_enough(estimate, precision)
                or not budget.left
                or self._drawn >= budget.iterations
            ):
                return estimate.amended(iterations=self._drawn)._replace(upper=self.upper)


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
        card = clusters.cards[own]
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
                    chance[i] = table[rows[i]] * (chance[i] if cluster > first[bucket] else 1.0)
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
        if first[bucket + 1] > first[bucket] + 1:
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
