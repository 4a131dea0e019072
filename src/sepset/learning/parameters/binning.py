"""The edges of bins, from data."""

from __future__ import annotations

from math import log

import numpy as np

from sepset.core.arrays import Floats, Ints, weighted_log
from sepset.core.bins import MOST_BINS, Intervals


def usual_count(rows: float, rivals: int) -> int:
    """Of the bins of a number that is one of so many binned parents of a table."""
    return int(np.clip(round(rows ** (1 / (2 + rivals)) / 2), 3, 10))


def spike_in(numbers: Floats, weights: Floats) -> tuple[float, float] | None:
    """A value that over a quarter of the rows have, and its share. No Gaussian suits that."""
    known = ~np.isnan(numbers)
    if weights.size:
        values, which = np.unique(numbers[known], return_inverse=True)
        counts = np.bincount(which, weights[known])
    else:
        values, counts = np.unique(numbers[known], return_counts=True)
    if counts.max(initial=0) <= max(counts.sum() / 4, 10):
        return None
    return values[counts.argmax()], counts.max() / counts.sum()


def make_bins(
    numbers: Floats, weights: Floats, count: int | None, classes: Ints | None
) -> Intervals:
    """`count` equally full bins, or ones that tell the classes apart. Ties share a bin."""
    known = ~np.isnan(numbers) & (weights > 0)
    values, which = np.unique(numbers[known], return_inverse=True)
    weights = weights[known]
    below = np.bincount(which, weights).cumsum()
    if classes is None:
        assert count
        filled = _capped(np.diff(below, prepend=0.0), count).cumsum()
        targets = filled[-1] * np.arange(1, count) / count
        middles = (filled[:-2] + filled[1:-1]) / 2
        cuts = np.unique(np.searchsorted(middles, targets) + 1) if len(values) > 1 else which[:0]
    else:
        labelled, width = classes[known] >= 0, int(classes.max()) + 1
        cells = which[labelled] * width + classes[known][labelled]
        counts = np.bincount(cells, weights[labelled], len(values) * width).reshape(
            len(values), width
        )
        cuts = np.array(sorted(_informative_cuts(counts.astype(float))), np.int64)
    bounds = np.r_[0, below[cuts - 1], below[-1]]
    medians = values[np.searchsorted(below, (bounds[:-1] + bounds[1:]) / 2)]
    return Intervals.between(map(_roundest, values[cuts - 1], values[cuts]), medians.tolist())


def _capped(weights: Floats, count: int) -> Floats:
    """A value that overfills a bin counts as filling one, and leaves the rest to the others."""
    largest = np.sort(weights)[::-1][:count]
    shares = (weights.sum() - largest.cumsum() + largest) / (count - np.arange(len(largest)))
    return np.asarray(np.minimum(weights, next(iter(shares[largest <= shares]), largest[-1])))


def _roundest(low: float, high: float) -> float:
    """A short number that is above `low` and no higher than `high`."""
    candidates = (
        float(f"{each:.{digits}g}") for digits in range(1, 18) for each in ((low + high) / 2, high)
    )
    return next(each for each in candidates if low < each <= high)


def _information(counts: Floats) -> Floats:
    """The rows' number times the entropy of their classes."""
    return -weighted_log(counts, counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300))


def _informative_cuts(counts: Floats) -> list[int]:
    """Cut by entropy while that shortens the description (Fayyad and Irani, 1993)."""
    cuts, waiting = list[int](), [(0, len(counts))]
    for start, stop in waiting:
        left = counts[start:stop].cumsum(axis=0)
        left, whole = left[:-1], left[-1]
        if not len(left) or whole.sum() <= 2 or len(cuts) + 1 == MOST_BINS:
            continue
        right = np.maximum(whole - left, 0)
        best = int((_information(left) + _information(right)).argmin())
        parts = np.array([whole, left[best], right[best]])
        information, kinds = _information(parts), np.count_nonzero(parts, axis=1)
        entropies = kinds * information / np.maximum(parts.sum(axis=1), 1e-300)
        price = log(whole.sum() - 1) + log(3 ** int(kinds[0]) - 2) - entropies @ [1, -1, -1]
        if information @ [1, -1, -1] > max(price, 1e-9):
            cuts.append(cut := start + best + 1)
            waiting += [(start, cut), (cut, stop)]
    return cuts
