"""Naive Bayes for counts and presences, such as those of words."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sepset.core import options
from sepset.core.arrays import Array, Floats, Ints, log
from sepset.core.errors import DataError
from sepset.core.machine import in_parallel, run_in_parallel, spans
from sepset.sklearn import kernels
from sepset.sklearn.base import Leaves, MatrixNB, pseudocounts, shares
from sepset.sklearn.inputs import as_matrix, feature_names, for_kernel
from sepset.sklearn.targets import class_counts, free_name

_CELLS_AT_ONCE = 1 << 18


class Amounts(NamedTuple):
    """A dense or CSR matrix in which a blank is zero, and a threshold makes each cell 0 or 1."""

    matrix: Any
    threshold: float = np.nan
    has_blanks: bool = False

    @classmethod
    def of(cls, matrix: Any, threshold: float | None, *, signed: bool) -> Amounts:
        cells = matrix.data if sparse.issparse(matrix) else matrix
        fractions = cells.dtype.kind == "f"
        low = cells.min(initial=0) if fractions or not signed else 0
        high = cells.max(initial=0) if fractions else 0
        if has_blanks := bool(low != low):
            low, high = np.nanmin(cells, initial=0), np.nanmax(cells, initial=0)
        if np.isinf(low) or np.isinf(high):
            raise DataError("X has an infinite value.")
        if low < 0 and not signed:
            raise DataError(f"Negative values in data, such as {low:g}, cannot be counts.")
        return cls(matrix, np.nan if threshold is None else threshold, has_blanks)

    def blanks(self) -> Amounts:
        """One for each blank, and zero elsewhere."""
        matrix = self.matrix
        if not self.is_sparse:
            return Amounts(np.isnan(matrix))
        parts = np.isnan(matrix.data), matrix.indices, matrix.indptr
        return Amounts(sparse.csr_array(parts, matrix.shape))

    def _spans(self, least: int = 0) -> list[tuple[int, int]]:
        rows, cells = self.matrix.shape[0], max(1, self.matrix.size)
        return spans(rows, rows * max(_CELLS_AT_ONCE, least) // cells)

    def _dense(self, span: tuple[int, int]) -> Floats:
        block = self.matrix[slice(*span)]
        if self.threshold == self.threshold:
            block = block > self.threshold
        elif self.has_blanks:
            block = np.nan_to_num(block)
        return np.asarray(block, np.float64)

    def _arrays(self) -> tuple[Array, Array, Array]:
        matrix = self.matrix
        return for_kernel(matrix.indptr), for_kernel(matrix.indices), for_kernel(matrix.data)

    def sums(self, codes: Ints, weights: Floats, classes: int) -> Floats:
        """By class and column."""
        shape = classes, self.matrix.shape[1]

        def dense(span: tuple[int, int]) -> Floats:
            own = codes[slice(*span)] == np.arange(classes)[:, None]
            members: Floats = own * (weights[slice(*span)] if weights.size else 1.0)
            return members @ self._dense(span)

        def compressed(span: tuple[int, int]) -> Floats:
            sums = np.zeros(shape)
            kernels.sum_by_class(*self._arrays(), self.threshold, codes, weights, *span, sums)
            return sums

        pieces = self._spans(8 * shape[0] * shape[1])
        # A dense product has threads of its own.
        found = in_parallel(compressed, pieces) if self.is_sparse else map(dense, pieces)
        return sum(found, np.zeros(shape))

    def times(self, factors: Floats) -> Floats:
        """By class and row, from factors by class and column."""
        out = np.empty((len(factors), self.matrix.shape[0]))
        if not self.is_sparse:
            for span in self._spans():
                out[:, slice(*span)] = factors @ self._dense(span).T
            return out
        padded = np.zeros((factors.shape[1], -(-len(factors) // 4) * 4))
        padded[:, : len(factors)] = factors.T
        arrays = self._arrays()
        run_in_parallel(
            lambda span: kernels.multiply(*arrays, self.threshold, padded, *span, out),
            self._spans(),
        )
        return out

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.matrix))


class _CountingNB(MatrixNB):
    _accepts_sparse = True
    feature_count_: Floats
    feature_log_prob_: Floats

    @abstractmethod
    def _amounts(self, X: Any) -> Amounts: ...

    @abstractmethod
    def _logs(self) -> Floats:
        """Of the probabilities of the events that a row may hold."""

    @abstractmethod
    def _total(self, amounts: Amounts, logs: Floats) -> Floats:
        """By class and row, the sum of these over the row's events."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # On the checks' blobs, which are not counts.
        return tags

    def _count(self, amounts: Amounts, codes: Ints, weights: Floats, first: bool) -> None:
        counts = amounts.sums(codes, weights, len(self.classes_))
        self.feature_count_ = counts if first else counts + self.feature_count_

    def _log_likelihoods(self, X: Any) -> Floats:
        amounts, logs = self._amounts(X), self._logs()
        if logs.min() > -np.inf:
            return self._total(amounts, logs)
        # Zero times ln 0 would be NaN, so the impossible events are counted apart.
        never = np.isinf(logs)
        total = self._total(amounts, np.where(never, 0.0, logs))
        total[self._total(amounts, never.astype(float)) > 0] = -np.inf
        return total


class MultinomialNB(_CountingNB):
    """Each row is counts of draws from its class's distribution over the columns.

    The options are those of scikit-learn's. A blank counts nothing. `model_` is the network of one
    draw: the class, and `token`, whose states are the columns.
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self.alpha, self.force_alpha = alpha, force_alpha
        self.fit_prior, self.class_prior = fit_prior, class_prior

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _amounts(self, X: Any) -> Amounts:
        return Amounts.of(as_matrix(self, X), None, signed=False)

    def _learn(self, X: Any, codes: Ints, weights: Floats, first: bool) -> None:
        alpha = pseudocounts(self)
        self._count(self._amounts(X), codes, weights, first)
        counts = self.feature_count_ + alpha
        self.feature_log_prob_ = log(shares(counts, counts.sum(1, keepdims=True), len(alpha)))

    def _logs(self) -> Floats:
        return self.feature_log_prob_

    def _total(self, amounts: Amounts, logs: Floats) -> Floats:
        return amounts.times(logs)

    def _leaves(self) -> Leaves:
        token = free_name("token", [self.target_])
        return {token: (feature_names(self), np.exp(self.feature_log_prob_))}


class BernoulliNB(_CountingNB):
    """Each cell is present or absent: present if it is above `binarize`.

    The options are those of scikit-learn's. A blank is neither, and is summed over.
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self.alpha, self.force_alpha, self.binarize = alpha, force_alpha, binarize
        self.fit_prior, self.class_prior = fit_prior, class_prior

    def _amounts(self, X: Any) -> Amounts:
        matrix = as_matrix(self, X)
        if self.binarize is not None:
            return Amounts.of(matrix, options.amount(self.binarize, "binarize"), signed=True)
        cells = matrix.data if sparse.issparse(matrix) else matrix
        if (cells > 1).any():
            raise DataError("With binarize=None every cell must be from 0 to 1, and X has more.")
        return Amounts.of(matrix, None, signed=False)

    def _learn(self, X: Any, codes: Ints, weights: Floats, first: bool) -> None:
        alpha, amounts, classes = pseudocounts(self), self._amounts(X), len(self.classes_)
        self._count(amounts, codes, weights, first)
        seen = class_counts(codes, weights, classes)[:, None]
        if amounts.has_blanks:
            seen = seen - amounts.blanks().sums(codes, weights, classes)
        self._seen: Floats = seen if first else seen + self._seen
        # Sums of weights in two orders may differ in their last digits.
        absent = np.maximum(self._seen - self.feature_count_, 0)
        counts = np.array([absent, self.feature_count_]) + alpha
        self._log_tables = log(shares(counts, counts[0] + counts[1], 2))
        self.feature_log_prob_ = self._log_tables[1]

    def _logs(self) -> Floats:
        return self._log_tables

    def _total(self, amounts: Amounts, logs: Floats) -> Floats:
        absent, present = logs
        total = amounts.times(present - absent)
        total += absent.sum(axis=1, keepdims=True)
        if amounts.has_blanks:
            total -= amounts.blanks().times(absent)
        return total

    def _leaves(self) -> Leaves:
        tables = np.exp(self._log_tables.T)
        return {name: (2, table) for name, table in zip(feature_names(self), tables, strict=True)}
