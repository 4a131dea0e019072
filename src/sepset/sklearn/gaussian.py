"""Naive Bayes for measurements, on the statistics and the density of the core's Gaussian."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from sepset.core import options
from sepset.core.arrays import Array, Floats, Ints
from sepset.core.errors import DataError, ModelError
from sepset.core.machine import in_parallel, run_in_parallel, spans
from sepset.data.cells import LARGEST
from sepset.data.coding import UNWEIGHTED
from sepset.models.cpds.density import Density
from sepset.models.cpds.gaussian import Gaussian, MultivariateGaussian
from sepset.models.cpds.protocol import Cases
from sepset.models.network import BayesianNetwork
from sepset.sklearn.base import Leaves, MatrixNB, given_prior
from sepset.sklearn.inputs import as_matrix, feature_names

_CELLS_AT_ONCE = 1 << 18
_LEAST_VARIANCE = 1e-12
"""As a share of the feature's own."""


class GaussianNB(MatrixNB):
    """Each feature is normal within each class. The options are those of scikit-learn's."""

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9) -> None:
        self.priors, self.var_smoothing = priors, var_smoothing

    def _class_prior(self, counts: Floats) -> Floats:
        if self.priors is None:
            return counts / float(counts.sum())
        prior = given_prior(self.priors, "priors", len(counts))
        if not np.isclose(prior.sum(), 1):
            raise ModelError(f"priors must sum to 1, not to {prior.sum():g}.")
        return prior

    def _learn(self, X: Any, codes: Ints, weights: Floats, first: bool) -> None:
        smoothing, matrix = options.amount(self.var_smoothing, "var_smoothing"), as_matrix(self, X)
        moments = _moments(matrix, codes, weights, len(self.classes_))
        # scikit-learn's epsilon takes no account of weights.
        plain = _moments(matrix, codes * 0, UNWEIGHTED, 1) if weights.size else moments
        overall = _pooled(plain)
        if not first:
            moments, overall = (
                _pooled(np.array([self._moments, moments])),
                _pooled(np.array([self._overall, overall])),
            )
        self._moments: Floats = moments
        self._overall: Floats = overall
        # A class that never showed a feature takes the moments of all rows.
        weight, self.theta_, scatter = np.moveaxis(
            np.where(moments[..., :1] > 0, moments, overall), -1, 0
        )
        spread = overall[:, 2] / np.maximum(overall[:, 0], 1)
        self.epsilon_ = smoothing * spread.max()
        variance = scatter / np.where(weight > 0, weight, 1) + self.epsilon_
        least = _LEAST_VARIANCE * spread
        self.var_ = np.where(variance > 0, variance, np.where(least > 0, least, 1.0))

    def _log_likelihoods(self, X: Any) -> Floats:
        matrix, classes = as_matrix(self, X), len(self.classes_)
        logs, every = np.zeros((classes, len(matrix))), [np.arange(classes)[:, None]]

        def add(span: tuple[int, int]) -> None:
            for columns, rows, numbers in _complete_parts(matrix[slice(*span)]):
                values = np.hstack([self.theta_[:, columns], self.var_[:, columns]]).ravel()
                density = _density(classes, len(numbers)).with_values(None, values)
                cases = Cases(every, list(numbers), classes, numbers.shape[1])
                logs[:, slice(*span)][:, rows] += density.log_density(cases)

        run_in_parallel(add, _blocks(matrix))
        return logs

    def _leaves(self) -> Leaves:
        cpds = map(Gaussian, self.theta_.T, self.var_.T)
        return {name: (None, cpd) for name, cpd in zip(feature_names(self), cpds, strict=True)}


@lru_cache(maxsize=64)
def _density(classes: int, width: int) -> Density:
    leaf = MultivariateGaussian(width, form="diagonal")
    return BayesianNetwork("class -> x", {"class": classes}, {"x": leaf}).densities["x"]


def _blocks(matrix: Array) -> list[tuple[int, int]]:
    """Rows that are turned into columns while they are in the cache."""
    return spans(len(matrix), max(1024, _CELLS_AT_ONCE // matrix.shape[1]))


def _complete_parts(block: Array) -> Iterator[tuple[Any, Any, Floats]]:
    """Columns, rows and their (column, row) numbers: pieces that hold all but the blanks."""
    numbers = np.ascontiguousarray(block.T, np.float64)
    if numbers.min() > -LARGEST and numbers.max() < LARGEST:
        yield slice(None), slice(None), numbers
        return
    if (huge := np.abs(numbers) >= LARGEST).any():
        raise DataError(f"X has {numbers[huge][0]:g}, which is not a number below 1e140.")
    seen = ~np.isnan(numbers)
    if (whole := seen.all(axis=1)).any():
        yield whole, slice(None), numbers[whole]
    for column in np.flatnonzero(~whole & seen.any(axis=1)).tolist():
        rows = np.flatnonzero(seen[column])
        yield slice(column, column + 1), rows, numbers[column].take(rows)[None]


def _moments(matrix: Array, codes: Ints, weights: Floats, classes: int) -> Floats:
    """By class and feature, the weight, mean and scatter of the observed cells."""

    def of(span: tuple[int, int]) -> Floats:
        found, piece = np.zeros((classes, matrix.shape[1], 3)), slice(*span)
        for columns, rows, numbers in _complete_parts(matrix[piece]):
            width, count = numbers.shape
            cases = Cases([codes[piece][rows][None]], list(numbers), 1, count)
            own = weights[piece][rows] if weights.size else weights
            records = _density(classes, width).statistics(cases, own[None]).reshape(classes, -1)
            for place, part in enumerate(np.split(records, [1, 1 + width], axis=1)):
                found[:, columns, place] = part
        return found

    return reduce(lambda *pair: _pooled(np.array(pair)), in_parallel(of, _blocks(matrix)))


def _pooled(moments: Floats) -> Floats:
    """Of the rows behind everything along the first axis."""
    records = [each.reshape(-1) for each in moments]
    total: Floats = reduce(_density(moments[0].size // 3, 1).combine, records)
    return total.reshape(moments.shape[1:])
