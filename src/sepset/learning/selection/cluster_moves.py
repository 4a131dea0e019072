"""The moves of a collapsed Gibbs sampler over partitions, under a Dirichlet process.

A cluster is a row of numbers: its size, and then a record for each column. A discrete column's is
its weight and that of each state. A count's is its weight and its sum. A measurement's is its
weight, sum and sum of squares, and then the three constants of its predictive density.
"""

from __future__ import annotations

from math import exp, inf, isnan, lgamma, log, log1p, pi
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.compiler import helper, kernel, routine
from sepset.core.random import uniform_at

MEASUREMENT, COUNT = -1, -2
RECORD_SIZES = {MEASUREMENT: 6, COUNT: 2}
EMPTY, _ONE, _OTHER, FIRST = range(4)
"""The rows of `clusters`: one with no members, two for a proposal, and then the real ones."""

# The normal-inverse-gamma prior, for a standardised column.
MEAN_ROWS, SHAPE, SCALE = 0.01, 1.0, 0.1


class Units(NamedTuple):
    """What is clustered: rows, each repeated until no copy weighs more than one."""

    cells: Floats
    """(row, column), with NaN for a blank."""
    row: Ints
    weight: Floats
    kinds: Ints
    """By column, its number of states or else its kind."""
    starts: Ints
    """Of each column's record."""
    rates: Floats
    """By column of counts, the rate of the exponential prior on its mean."""


@helper
def _posterior(weight: float, total: float, squares: float) -> tuple[float, float, float]:
    rows = MEAN_ROWS + weight
    return rows, SHAPE + weight / 2, SCALE + max(squares - total * total / rows, 0.0) / 2


@routine
def _normal_evidence(weight: float, total: float, squares: float) -> float:
    rows, shape, scale = _posterior(weight, total, squares)
    return lgamma(shape) - shape * log(scale) - log(rows) / 2 - weight / 2 * log(2 * pi)


@routine
def _poisson_evidence(weight: float, total: float, rate: float) -> float:
    return lgamma(1 + total) - (1 + total) * log(rate + weight)


@routine
def _add(units: Units, unit: int, sign: float, cluster: Floats) -> None:
    cells, weight = units.cells[units.row[unit]], sign * units.weight[unit]
    cluster[0] += sign
    for column in range(len(cells)):
        cell, kind, at = cells[column], units.kinds[column], units.starts[column]
        if isnan(cell):
            continue
        cluster[at] += weight
        if kind > 0:
            cluster[at + 1 + int(cell)] += weight
            continue
        cluster[at + 1] += weight * cell
        if kind == MEASUREMENT:
            cluster[at + 2] += weight * cell * cell
            _refresh(cluster, at)


@routine
def _refresh(cluster: Floats, at: int) -> None:
    rows, shape, scale = _posterior(cluster[at], cluster[at + 1], cluster[at + 2])
    sharpness = rows / (2 * scale * (rows + 1))
    cluster[at + 3], cluster[at + 4] = cluster[at + 1] / rows, sharpness
    cluster[at + 5] = lgamma(shape + 0.5) - lgamma(shape) + log(sharpness / pi) / 2


@routine
def _predictive(units: Units, unit: int, cluster: Floats) -> float:
    """The log-probability of a unit's cells given the cluster's members, up to a constant."""
    cells, weight = units.cells[units.row[unit]], units.weight[unit]
    total, product = 0.0, 1.0
    for column in range(len(cells)):
        cell, kind, at = cells[column], units.kinds[column], units.starts[column]
        if isnan(cell):
            continue
        seen, first = cluster[at], cluster[at + 1]
        if kind > 0:
            same, every = 1 + cluster[at + 1 + int(cell)], kind + seen
            if weight == 1:
                product *= same / every
                if product < 1e-200:
                    total, product = total + log(product), 1.0
            else:
                total += lgamma(same + weight) - lgamma(same)
                total -= lgamma(every + weight) - lgamma(every)
        elif kind == COUNT:
            total += _poisson_evidence(seen + weight, first + weight * cell, units.rates[column])
            total -= _poisson_evidence(seen, first, units.rates[column])
        elif weight == 1:
            distance = cluster[at + 4] * (cell - cluster[at + 3]) ** 2
            total += cluster[at + 5] - (SHAPE + (seen + 1) / 2) * log(1 + distance)
        else:
            squares, more = cluster[at + 2], weight * cell
            total += _normal_evidence(seen + weight, first + more, squares + more * cell)
            total -= _normal_evidence(seen, first, squares)
    return total + log(product)


@routine
def _evidence(units: Units, cluster: Floats) -> float:
    """A cluster's factor in the posterior, but for the concentration."""
    total = lgamma(cluster[0])
    for column in range(len(units.kinds)):
        kind, at = units.kinds[column], units.starts[column]
        seen, first = cluster[at], cluster[at + 1]
        if kind > 0:
            total += lgamma(float(kind)) - lgamma(kind + seen)
            for state in range(kind):
                total += lgamma(1 + cluster[at + 1 + state])
        elif kind == COUNT:
            total += _poisson_evidence(seen, first, units.rates[column]) + log(units.rates[column])
        else:
            total += _normal_evidence(seen, first, cluster[at + 2])
            total -= _normal_evidence(0.0, 0.0, 0.0)
    return total


@routine
def _copy(clusters: Floats, source: int, target: int) -> None:
    for place in range(clusters.shape[1]):
        clusters[target, place] = clusters[source, place]


@routine
def _vacant(clusters: Floats) -> int:
    for label in range(FIRST, len(clusters)):
        if not clusters[label, 0]:
            return label
    return -1


@routine
def _gibbs(
    units: Units, labels: Ints, clusters: Floats, odds: Floats, log_alpha: float, key: np.uint64
) -> None:
    for unit in range(len(labels)):
        old = labels[unit]
        if old >= FIRST:
            _add(units, unit, -1.0, clusters[old])
            if not clusters[old, 0]:
                _copy(clusters, EMPTY, old)
        vacant, top, total = _vacant(clusters), -inf, 0.0
        for label in range(FIRST, len(clusters)):
            odds[label] = -inf
            if clusters[label, 0] or label == vacant:
                odds[label] = _predictive(units, unit, clusters[label])
                odds[label] += log_alpha if label == vacant else 0.0
                top = max(top, odds[label])
        for label in range(FIRST, len(clusters)):
            if odds[label] > top - 50:
                total += max(clusters[label, 0], 1.0) * exp(odds[label] - top)
            odds[label] = total
        chosen, target = FIRST, uniform_at(key, unit) * total
        while odds[chosen] <= target and odds[chosen] < total:
            chosen += 1
        labels[unit] = chosen
        _add(units, unit, 1.0, clusters[chosen])


@routine
def _split_or_merge(
    units: Units,
    labels: Ints,
    clusters: Floats,
    order: Ints,
    sides: Ints,
    log_alpha: float,
    key: np.uint64,
) -> None:
    """Split the cluster of two random units between them, or merge their two clusters.

    A split deals out the other members one by one, each given those before it.
    """
    count = len(labels)
    one = int(uniform_at(key, count) * count)
    other = (one + 1 + int(uniform_at(key, count + 1) * (count - 1))) % count
    kept, lost = labels[one], labels[other]
    splitting, gain = kept == lost, log_alpha
    if splitting and _vacant(clusters) < 0:
        return
    threshold = log1p(-uniform_at(key, count + 2))
    _copy(clusters, EMPTY, _ONE)
    if splitting:
        gain -= _evidence(units, clusters[kept])
    else:
        _join(units, clusters, kept, lost, _ONE)
        gain += _evidence(units, clusters[kept]) + _evidence(units, clusters[lost])
        gain -= _evidence(units, clusters[_ONE])
        if -gain < threshold:  # The chance of dealing them out again could only make it worse.
            return
    for side, unit in ((_ONE, one), (_OTHER, other)):
        _copy(clusters, EMPTY, side)
        _add(units, unit, 1.0, clusters[side])
        sides[unit] = side
    for unit in order:
        if unit in (one, other) or labels[unit] not in (kept, lost):
            continue
        lead = log(clusters[_ONE, 0] / clusters[_OTHER, 0])
        lead += _predictive(units, unit, clusters[_ONE]) - _predictive(
            units, unit, clusters[_OTHER]
        )
        log_first = min(lead, 0.0) - log1p(exp(-abs(lead)))
        is_first = uniform_at(key, unit) < exp(log_first) if splitting else labels[unit] == kept
        gain -= log_first if is_first else log_first - lead
        sides[unit] = _ONE if is_first else _OTHER
        _add(units, unit, 1.0, clusters[sides[unit]])
    if splitting:
        gain += _evidence(units, clusters[_ONE]) + _evidence(units, clusters[_OTHER])
    if (gain if splitting else -gain) < threshold:
        return
    source, target = (kept, _vacant(clusters)) if splitting else (lost, kept)
    for unit in range(count):
        if labels[unit] == source and sides[unit] == _OTHER:
            labels[unit] = target
    if splitting:
        _copy(clusters, _ONE, kept)
        _copy(clusters, _OTHER, target)
    else:
        _join(units, clusters, _ONE, _OTHER, kept)
        _copy(clusters, EMPTY, lost)


@routine
def _join(units: Units, clusters: Floats, one: int, other: int, target: int) -> None:
    for place in range(clusters.shape[1]):
        clusters[target, place] = clusters[one, place] + clusters[other, place]
    for column in range(len(units.kinds)):
        if units.kinds[column] == MEASUREMENT:
            _refresh(clusters[target], units.starts[column])


@kernel
def sweep(
    units: Units,
    labels: Ints,
    clusters: Floats,
    order: Ints,
    sides: Ints,
    odds: Floats,
    log_alpha: float,
    keys: Array,
) -> float:
    """Move every unit, then propose a split or a merge for each further key.

    A unit whose label is below `FIRST` is in no cluster yet. The result is the partition's
    log-probability, up to a constant.
    """
    # Counting afresh keeps rounding errors from building up.
    for place in range(clusters.shape[1]):
        clusters[_ONE, place] = 0.0
    _join(units, clusters, _ONE, _ONE, EMPTY)
    for label in range(FIRST, len(clusters)):
        _copy(clusters, EMPTY, label)
    for unit in range(len(labels)):
        if labels[unit] >= FIRST:
            _add(units, unit, 1.0, clusters[labels[unit]])
    _gibbs(units, labels, clusters, odds, log_alpha, keys[0])
    for move in range(1, len(keys) if len(labels) > 1 else 0):
        _split_or_merge(units, labels, clusters, order, sides, log_alpha, keys[move])
    total = 0.0
    for label in range(FIRST, len(clusters)):
        total += log_alpha + _evidence(units, clusters[label]) if clusters[label, 0] else 0.0
    return total
