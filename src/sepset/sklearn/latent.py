"""Clustering, with a hidden class as the parent of every column."""

from __future__ import annotations

from math import log
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin

import sepset as ss
from sepset.core import options
from sepset.core.arrays import Floats, Ints
from sepset.inference.row_engines import log_weights
from sepset.learning.parameters.learner import DEFAULT_MAX_ITER, DEFAULT_TOL
from sepset.sklearn.networks import NetworkEstimator
from sepset.sklearn.targets import free_name, read_weights


class LatentClasses(DensityMixin, NetworkEstimator):  # type: ignore[misc]
    """Clusters within which the columns are independent. They are numbered from the commonest.

    n_components: how many, or "auto" to choose by BIC.
    n_init: the number of EM's starts. By default, as many as are cheap.
    types: by column, a type of `fit`'s, or "ignored".
    prior, max_iter, tol: as in `fit`.
    """

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        n_init: int | None = None,
        max_iter: int = DEFAULT_MAX_ITER,
        tol: float = DEFAULT_TOL,
        types: Any = None,
        prior: Any = "auto",
        random_state: Any = 0,
    ) -> None:
        self.n_components, self.n_init, self.max_iter = n_components, n_init, max_iter
        self.tol, self.types, self.prior, self.random_state = tol, types, prior, random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        auto = isinstance(self.n_components, str) and self.n_components == "auto"
        count = 2 if auto else options.whole(self.n_components, "n_components, unless 'auto',", 1)
        starts = None if self.n_init is None else options.whole(self.n_init, "n_init", 1)
        X = self._checked(X, reset=True)
        data, weights = self._training_rows(X, read_weights(sample_weight, X.shape[0]))
        types = self._require_columns()
        self.target_ = hidden = free_name("cluster", data.names)
        model = ss.BayesianNetwork({hidden: []} | {v: [hidden] for v in types}, {hidden: count})
        settings: dict[str, Any] = {
            "prior": self.prior, "weights": weights, "types": types, "restarts": starts,
            "max_iter": self.max_iter, "tol": self.tol, "seed": self._seed(),
        }  # fmt: skip
        if auto:
            model = ss.choose_states(model, data, hidden, criterion="bic", **settings).model
        else:
            model = ss.fit(model, data, **settings)
        self.weights_ = np.array(model.cpd(hidden).values)
        self.n_components_ = len(self.weights_)
        self.n_iter_, self.converged_ = model.report.iterations, model.report.converged
        self.model_ = model
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        return self.fit(X, y, sample_weight).predict(X)

    def predict_proba(self, X: Any) -> Floats:
        return self._posterior(X).T

    def predict(self, X: Any) -> Ints:
        best: Ints = self._posterior(X).argmax(axis=0)
        return best

    def score_samples(self, X: Any) -> Floats:
        """ln P(a row's observed cells), for each row."""
        rows = self._rows(X)
        return log_weights(self.model_, rows)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean of `score_samples`."""
        total, rows = self._total(X, sample_weight)
        return total / rows

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Lower is better, as in scikit-learn. It is -2 times the BIC of `model_.report`."""
        total, rows = self._total(X, sample_weight)
        return self.model_.report.free_parameters * log(rows) - 2 * total

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Lower is better."""
        total, _ = self._total(X, sample_weight)
        return 2 * self.model_.report.free_parameters - 2 * total

    def _total(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """The log-likelihood of the rows, and their weight."""
        logs = self.score_samples(X)
        weights = read_weights(1 if sample_weight is None else sample_weight, len(logs))
        return float(np.where(weights > 0, logs, 0) @ weights), float(weights.sum())
