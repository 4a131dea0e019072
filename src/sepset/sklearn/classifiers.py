"""Classifiers that are Bayesian networks over columns of any types."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

import sepset as ss
from sepset.core import options
from sepset.core.arrays import Array, Floats, Ints, log
from sepset.core.errors import ModelError, unknown
from sepset.data.frames import Column
from sepset.learning.structure.dags import ancestors
from sepset.learning.structure.limits import Knowledge
from sepset.sklearn.inputs import Features, feature_names
from sepset.sklearn.networks import DECLARED, IGNORED, NetworkEstimator
from sepset.sklearn.targets import class_name, class_states, free_name, read_classes, read_weights

_NUMBERS = ("auto", "gaussian", "bins")
_ROWS_FOR_BINS = 10_000


class _Classifier(ClassifierMixin, NetworkEstimator, ABC):  # type: ignore[misc]
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        options.choice(self.numbers, "numbers", _NUMBERS)
        X = self._checked(X, reset=True)
        self.classes_, codes = read_classes(y, X.shape[0])
        self.target_ = self._target(y)
        weights = read_weights(sample_weight, len(codes))
        features, weighted = self._training_rows(X, weights)
        states, codes = class_states(self.classes_), codes[weights > 0] if weights.size else codes
        self._settle_types(features, weights[weights > 0])
        data = features.only([*self._used_types(), *filter(None, [weighted])])
        data = data.plus(self.target_, Column.of(codes, list(states), categorical=True))
        self.model_ = self._network(data, {self.target_: states}, weighted)
        return self

    def _target(self, y: Any) -> str:
        return free_name(class_name(y), feature_names(self))

    def _settle_types(self, features: Features, weights: Floats) -> None:
        if self.numbers == "auto" and (weights.sum() or features.height) < _ROWS_FOR_BINS:
            self._bin(self._spiky(features, weights))
        elif self.numbers != "gaussian":
            self._bin(self._numbers())

    def _bin(self, names: list[str]) -> None:
        chosen = (name for name in names if name not in (self.types or ()))
        self.types_ |= dict.fromkeys(chosen, ss.Bins(by=self.target_))

    @abstractmethod
    def _network(
        self, data: Features, states: dict[str, Any], weights: str | None
    ) -> ss.BayesianNetwork: ...

    def _learned(
        self, data: Features, states: dict[str, Any], weights: str | None, *how: Any, **options: Any
    ) -> ss.BayesianNetwork:
        types = self._require_columns()
        model: ss.BayesianNetwork = ss.learn(
            data, *how, states=states, types=types, weights=weights, prior=self.prior, **options
        )
        return model

    def predict_proba(self, X: Any) -> Floats:
        posterior = self._posterior(X)
        own, states = class_states(self.classes_), self.model_.states(self.target_)
        if states.same(own):
            return posterior.T
        # A given network may order the classes its own way, and know some that y did not show.
        kept: Floats = posterior[np.array([states.match(label) for label in own])].T
        kept /= kept.sum(axis=1, keepdims=True)
        return kept

    def predict_log_proba(self, X: Any) -> Floats:
        return log(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        best: Ints = self.predict_proba(X).argmax(axis=1)
        return self.classes_.take(best)


class NaiveBayes(_Classifier):
    """Columns of any types, independent given the class.

    numbers: "gaussian", or "bins" to cut where the classes differ. "auto" bins those with
        one very common value, and from 10,000 rows all.
    types: by column, a type of `fit`'s, or "ignored".
    prior: as in `fit`.
    """

    def __init__(self, *, numbers: str = "auto", types: Any = None, prior: Any = "auto") -> None:
        self.numbers, self.types, self.prior = numbers, types, prior

    def _network(
        self, data: Features, states: dict[str, Any], weights: str | None
    ) -> ss.BayesianNetwork:
        types = self._require_columns()
        model = ss.BayesianNetwork({self.target_: []} | {v: [self.target_] for v in types}, states)
        return ss.fit(model, data, self.prior, weights=weights, types=types)


class TANClassifier(_Classifier):
    """Naive Bayes and a tree of arcs among the columns. The options are those of `NaiveBayes`."""

    def __init__(self, *, numbers: str = "auto", types: Any = None, prior: Any = "auto") -> None:
        self.numbers, self.types, self.prior = numbers, types, prior

    def _network(
        self, data: Features, states: dict[str, Any], weights: str | None
    ) -> ss.BayesianNetwork:
        return self._learned(data, states, weights, ss.TAN(self.target_))


class NetworkClassifier(_Classifier):
    """A network over the columns and the class, whose arcs are given or learned.

    structure: arrow text, a mapping to parents, or a `BayesianNetwork`. None learns the arcs.
    target: the class's name in the network. By default that of y, or else "class".
    augment: whether the class is a parent of every column in a learned network.
    method, criterion, require, forbid, max_parents, time_limit: as in `learn`, whose `score` is
        `criterion` here.

    The other options are those of `NaiveBayes`.
    """

    def __init__(
        self,
        structure: Any = None,
        *,
        target: str | None = None,
        augment: bool = True,
        method: Any = "orders",
        criterion: Any = "bic",
        require: Any = None,
        forbid: Any = None,
        max_parents: int | None = 3,
        time_limit: float | None = None,
        numbers: str = "auto",
        types: Any = None,
        prior: Any = "auto",
        random_state: Any = 0,
    ) -> None:
        self.structure, self.target, self.augment = structure, target, augment
        self.method, self.criterion = method, criterion
        self.require, self.forbid = require, forbid
        self.max_parents, self.time_limit = max_parents, time_limit
        self.numbers, self.types, self.prior = numbers, types, prior
        self.random_state = random_state

    def _target(self, y: Any) -> str:
        if self.target in feature_names(self):
            raise ModelError(f"target={self.target!r} names the class, and X has such a column.")
        return super()._target(y) if self.target is None else self.target

    def _given(self) -> ss.BayesianNetwork:
        given = self.structure
        model = given if isinstance(given, ss.BayesianNetwork) else ss.BayesianNetwork(given)
        if self.target_ not in model.variables:
            where = "for the class in structure=; target= names it"
            raise unknown("variable", self.target_, model.variables, where)
        for name in model.variables:
            if name != self.target_ and name not in self.types_ and model.domain(name) is None:
                raise unknown("column", name, self.types_, "in structure=")
        return model

    def _settle_types(self, features: Features, weights: Floats) -> None:
        if self.structure is None:
            return super()._settle_types(features, weights)
        model, declared = self._given(), {}
        for name in self.types_:
            if name not in model.column_names:
                self.types_[name] = IGNORED
            elif name not in (self.types or ()) and _is_declared(model, name):
                declared[name], self.types_[name] = DECLARED, IGNORED
            elif self.types_[name] == IGNORED and name not in (self.types or ()):
                self.types_[name] = "discrete"
        super()._settle_types(features, weights)
        if self.numbers == "auto":  # A blank above a discrete child would have no exact answer.
            for name in reversed([each for each in model.order if each in self._numbers()]):
                if any(self.types_.get(child) != "continuous" for child in model.children(name)):
                    self._bin([name])
        self.types_ |= declared

    def _network(
        self, data: Features, states: dict[str, Any], weights: str | None
    ) -> ss.BayesianNetwork:
        types, seed = self._used_types(), self._seed()
        if self.structure is not None:
            model = self._given()
            model = model if model.domain(self.target_) else model.with_states(states)
            types = {name: kind for name, kind in types.items() if kind != DECLARED}
            return ss.fit(model, data, self.prior, weights=weights, types=types, seed=seed)
        names = [self.target_, *types]
        required = Knowledge.arcs(self.require, names, "require=")
        if self.augment:
            free = ~Knowledge.arcs(self.forbid, names, "forbid=")[:, 0] & ~ancestors(required)[0]
            required[1:, 0] |= free[1:]
        require = [(names[parent], names[child]) for child, parent in np.argwhere(required)]
        return self._learned(
            data, states, weights, self.method, self.criterion, require=require, forbid=self.forbid,
            max_parents=self.max_parents, time_limit=self.time_limit, seed=seed,
        )  # fmt: skip


def _is_declared(model: ss.BayesianNetwork, column: str) -> bool:
    """Whether the model itself says what this column is."""
    if column not in model.variables:  # It is one number of several.
        return True
    known = model.domain(column) is not None or column in model.binning
    return known or model.cpd_name(column) in model.kinds
