"""What the estimators that fit a whole network share: column types, weights, seeds, answers."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sepset.core.arrays import Floats
from sepset.core.bins import Bins
from sepset.core.errors import DataError, ModelError, unknown
from sepset.data import cells
from sepset.data.coding import CodedRows
from sepset.data.measurements import plainly_measured
from sepset.inference.row_engines import posteriors_of, read_rows
from sepset.learning.parameters.binning import spike_in
from sepset.models.network import BayesianNetwork
from sepset.sklearn.base import Estimator
from sepset.sklearn.inputs import Features, as_features
from sepset.sklearn.targets import free_name

Types = dict[str, str | Bins]

IGNORED, DECLARED = "ignored", "declared"
"""Besides the types of `fit`: a column left out, and one whose type a given network states."""


class NetworkEstimator(Estimator):
    """`types_` says what each column was taken for."""

    model_: BayesianNetwork
    types_: Types

    def _training_rows(self, X: Any, weights: Floats) -> tuple[Features, str | None]:
        """The features and the name of their column of weights. It also settles `types_`."""
        features = as_features(self, X)
        if not weights.all():  # Such a row must add neither a state nor a type.
            features, weights = features.take(np.flatnonzero(weights)), weights[weights > 0]
        self.types_ = _types(features, weights, self.types)
        features.checked_numbers(self._numbers())
        if not weights.size:
            return features, None
        name = free_name("sample weight", features.names)
        return features.plus(name, weights), name

    def _used_types(self) -> Types:
        return {name: kind for name, kind in self.types_.items() if kind != IGNORED}

    def _require_columns(self) -> Types:
        if not (types := self._used_types()):
            raise DataError(
                "Every column is blank, ignored or looks like identifiers. To use one all the "
                "same, give it a type in types=."
            )
        return types

    def _numbers(self) -> list[str]:
        return [
            name
            for name, kind in self.types_.items()
            if kind not in ("discrete", DECLARED, IGNORED)
        ]

    def _spiky(self, features: Features, weights: Floats) -> list[str]:
        """The numbers that no Gaussian suits, unless `types` says what they are."""
        names = [name for name in self._numbers() if name not in (self.types or ())]
        columns = zip(names, features.checked_numbers(names), strict=True)
        return [name for name, column in columns if spike_in(column, weights)]

    def _features(self, X: Any) -> Features:
        """Of what `_checked` gave. Unlike a new category, text among numbers is a mistake."""
        features = as_features(self, X)
        features.checked_numbers(self._numbers())
        return features.only(list(self._used_types()))

    def _rows(self, X: Any) -> CodedRows:
        features = self._features(self._checked(X))
        return read_rows(self.model_, features, "blank")[1]

    def _posterior(self, X: Any) -> Floats:
        """Of the variable `target_`, by state and row."""
        rows = self._rows(X)
        return posteriors_of(self.model_, rows, [self.target_])[self.target_]

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(1 << 31))


def _types(features: Features, weights: Floats, given: Any) -> Types:
    """The core's choice, but never an error: that could break one fold and not the next."""
    if not isinstance(given, Mapping | None):
        raise ModelError(f"types= maps columns to their types, and {given!r:.80} does not.")
    found: Types = dict(given or {})
    if strangers := [name for name in found if name not in features.names]:
        raise unknown("column", strangers[0], features.names, "in types=")
    undecided = [name for name in features.names if name not in found]
    found |= dict.fromkeys(plainly_measured(features, undecided), "continuous")
    undecided = [name for name in undecided if name not in found]
    numeric = set(features.typed_as_numbers(undecided))
    # Rows count as often as their weights say, so that weights and repeats give the same types.
    rows = max(features.height, float(weights.sum()))
    for name, column in zip(undecided, features.columns(undecided, {}), strict=True):
        count = sum(not cells.is_blank(value, features) for value in column.values)
        size = features.height, rows
        many = not column.categorical and cells.are_identifiers(count, *size, name in numeric)
        if cells.are_measurements(column, features, rows, rows) or (many and name in numeric):
            found[name] = "continuous"
        else:
            found[name] = IGNORED if many or not count else "discrete"
    return {name: found[name] for name in features.names}
