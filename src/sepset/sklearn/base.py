"""What the estimators share, and what the four naive Bayes of scikit-learn's names do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from sepset.core.arrays import Array, Floats, Ints, log, log_sum
from sepset.core.errors import ImpossibleEvidence, ModelError
from sepset.data.frames import row_name
from sepset.models.network import BayesianNetwork
from sepset.sklearn.inputs import checked, feature_names
from sepset.sklearn.targets import (
    class_counts,
    class_name,
    class_states,
    free_name,
    read_classes,
    read_weights,
)

Leaves = dict[str, tuple[Any, Any]]
"""By child of the class, its states (None for a number) and its CPD."""


class Estimator(BaseEstimator):  # type: ignore[misc]
    _accepts_sparse = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = True, self._accepts_sparse
        return tags

    def _checked(self, X: Any, *, reset: bool = False) -> Any:
        if reset:  # So that a fit which fails leaves nothing of an earlier one to answer with.
            for name in [each for each in vars(self) if each.endswith("_")]:
                delattr(self, name)
        elif not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return checked(self, X, reset=reset, accept_sparse=self._accepts_sparse)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)


class MatrixNB(ClassifierMixin, Estimator, ABC):  # type: ignore[misc]
    """Naive Bayes whose features are all of one kind, and so are handled as one matrix.

    A network would cost Python work for each feature, so `model_` is only built when asked for.
    A blank leaf sums to one, so the observed cells are the exact statistics, with no EM.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._add(self._checked(X, reset=True), y, None, sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The first call names every class."""
        first = not self.__sklearn_is_fitted__()
        if first and classes is None:
            raise ModelError("classes must be passed on the first call to partial_fit.")
        known = self.classes_ if classes is None else read_classes(classes, None)[0]
        if not first and not np.array_equal(known, self.classes_):
            raise ModelError(f"classes={classes!r} is not the same as before: {self.classes_!r}.")
        return self._add(self._checked(X, reset=first), y, known, sample_weight)

    def _add(self, X: Any, y: Any, known: Array | None, sample_weight: Any) -> Self:
        classes, codes = read_classes(y, X.shape[0], known)
        weights = read_weights(sample_weight, X.shape[0])
        counts = class_counts(codes, weights, len(classes))
        if first := not self.__sklearn_is_fitted__():
            self.classes_: Array = classes
            self._class_name = class_name(y)
        else:
            counts += self.class_count_
        prior = self._class_prior(counts)
        self._learn(X, codes, weights, first)
        self.class_count_: Floats = counts
        self.class_prior_, self.class_log_prior_ = prior, log(prior)
        self.__dict__.pop("model_", None)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "class_count_" in vars(self)

    def _class_prior(self, counts: Floats) -> Floats:
        if self.class_prior is not None:
            return given_prior(self.class_prior, "class_prior", len(counts))
        return counts / counts.sum() if self.fit_prior else np.full(len(counts), 1 / len(counts))

    @abstractmethod
    def _learn(self, X: Any, codes: Ints, weights: Floats, first: bool) -> None:
        """Add these rows to the statistics, and estimate from them all."""

    @abstractmethod
    def _log_likelihoods(self, X: Any) -> Floats:
        """ln P(a row's observed cells | class), by class and row."""

    @abstractmethod
    def _leaves(self) -> Leaves: ...

    @property
    def target_(self) -> str:
        check_is_fitted(self)
        return free_name(self._class_name, feature_names(self))

    @cached_property
    def model_(self) -> BayesianNetwork:
        target, leaves, prior = self.target_, self._leaves(), self.class_prior_
        states = {name: own for name, (own, _) in leaves.items() if own is not None}
        return BayesianNetwork(
            {target: []} | {name: [target] for name in leaves},
            {target: class_states(self.classes_)} | states,
            {target: prior / prior.sum()} | {name: cpd for name, (_, cpd) in leaves.items()},
        )

    def _joint(self, X: Any) -> Floats:
        logs = self._log_likelihoods(self._checked(X))
        logs += self.class_log_prior_[:, None]
        return logs

    def _relative(self, X: Any) -> Floats:
        """The joint logarithms less each row's largest."""
        logs = self._joint(X)
        top = logs.max(axis=0)
        if top.min() == -np.inf:
            raise ImpossibleEvidence(
                f"Every class gives {row_name(int(top.argmin()))} a probability of zero. Fit with "
                "more smoothing."
            )
        logs -= top
        return logs

    def predict_joint_log_proba(self, X: Any) -> Floats:
        return self._joint(X).T

    def predict_log_proba(self, X: Any) -> Floats:
        logs = self._relative(X)
        return (logs - log_sum(logs, 0)).T

    def predict_proba(self, X: Any) -> Floats:
        found = self._relative(X)
        np.exp(found, out=found)
        found /= found.sum(axis=0)
        return found.T

    def predict(self, X: Any) -> Array:
        best: Ints = self._relative(X).argmax(axis=0)
        return self.classes_.take(best)


def amounts(given: Any, name: str, count: int, noun: str) -> Floats:
    """An option that is one number, or one for each of `count` things."""
    try:
        values = np.array(given, np.float64)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.shape not in ((), (count,)) or not 0 <= values.min() <= values.max() < np.inf:
        raise ModelError(
            f"{name} must be zero or more, for each {noun} ({count:,} of them), not {given!r:.80}."
        )
    return values if values.ndim else np.full(count, values)


def given_prior(given: Any, name: str, classes: int) -> Floats:
    prior = amounts(given, name, classes, "class")
    if not prior.any():
        raise ModelError(f"{name} gives every class a probability of zero.")
    return prior


def pseudocounts(estimator: Any) -> Floats:
    """`alpha` for each feature."""
    alpha = amounts(estimator.alpha, "alpha", estimator.n_features_in_, "feature")
    return alpha if estimator.force_alpha else np.maximum(alpha, 1e-10)


def shares(counts: Floats, totals: Floats, states: Any) -> Floats:
    """Counts over their totals, or uniform where there are none."""
    if totals.all():
        return counts / totals
    return np.where(totals > 0, counts, 1) / np.where(totals > 0, totals, states)
