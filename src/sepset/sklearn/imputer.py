"""Filling blanks from a network over the columns."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

import sepset as ss
from sepset.core.arrays import Array, Ints
from sepset.core.bins import Intervals
from sepset.data import cells
from sepset.data.frames import Labels, in_terms_of
from sepset.inference.row_engines import read_rows
from sepset.inference.rows import imputed
from sepset.sklearn.inputs import Features
from sepset.sklearn.networks import NetworkEstimator
from sepset.sklearn.targets import read_weights


class NetworkImputer(OneToOneFeatureMixin, TransformerMixin, NetworkEstimator):  # type: ignore[misc]
    """Fills each blank with its likeliest state, or its mean, given the rest of its row.

    Every other cell is kept, and a frame comes back as one of the same kind and types.

    method, criterion, max_parents, time_limit: as in `learn`, whose `score` is `criterion` here.
    types: by column, a type of `fit`'s, or "ignored".
    prior: as in `fit`.
    """

    def __init__(
        self,
        *,
        method: Any = "orders",
        criterion: Any = "bic",
        max_parents: int | None = None,
        time_limit: float | None = None,
        types: Any = None,
        prior: Any = "auto",
        random_state: Any = 0,
    ) -> None:
        self.method, self.criterion = method, criterion
        self.max_parents, self.time_limit = max_parents, time_limit
        self.types, self.prior, self.random_state = types, prior, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        X = self._checked(X, reset=True)
        given = read_weights(sample_weight, X.shape[0])
        data, weights = self._training_rows(X, given)
        self.types_ |= dict.fromkeys(self._spiky(data, given[given > 0]), ss.Bins(quantiles=10))
        types = self._require_columns()
        # The state of a fraction or a date is its spelling, which is not what a cell should get.
        discrete = [name for name, kind in types.items() if kind == "discrete"]
        columns = zip(discrete, data.columns(discrete, {}), strict=True)
        self._values = {name: column.values for name, column in columns}
        self.model_ = ss.learn(
            data.only([*types, *filter(None, [weights])]), self.method, self.criterion,
            max_parents=self.max_parents, time_limit=self.time_limit, types=types,
            weights=weights, prior=self.prior, seed=self._seed(),
        )  # fmt: skip
        return self

    def transform(self, X: Any) -> Any:
        X = self._checked(X)
        features, model = self._features(X), self.model_
        # `impute` would also overwrite the categories that are new to the model.
        found = imputed(model, read_rows(model, features, "blank")[1])
        result = X.clone() if isinstance(X, pl.DataFrame) else X.copy()
        for place, name in enumerate(self.types_):
            if name not in found:
                continue
            rows, values = self._fill(features, name, found[name])
            if not rows.size:
                continue
            if isinstance(result, np.ndarray):
                result = _in_array(result, place, rows, values)
            elif isinstance(result, pl.DataFrame):
                result.replace_column(place, _in_polars(result.to_series(place), rows, values))
            else:
                result.isetitem(place, _in_pandas(result.iloc[:, place], rows, values))
        return result

    def _fill(self, features: Features, name: str, found: Array) -> tuple[Ints, Array]:
        """A column's blank rows, and what to write in them."""
        states = self.model_.domain(name)
        if not states or isinstance(states, Intervals):
            rows = np.flatnonzero(np.isnan(features.checked_numbers([name])[0]))
            if isinstance(states, Intervals):
                return rows, np.take(states.typical, found[rows])
            return rows, found[rows]
        [column] = features.columns([name], {})
        blank = [cells.is_blank(value, features) for value in column.values]
        rows = np.flatnonzero(column.per_cell(blank, True))
        written = in_terms_of([*self._values[name], *column.values], Labels(states, found[rows]))
        return rows, np.array(written, object)[found[rows]]


def _in_array(array: Array, place: int, rows: Ints, values: Array) -> Array:
    if array.dtype.kind == "U":  # A longer text would be cut short.
        array = array.astype(np.promote_types(array.dtype, values.astype(str).dtype), copy=False)
    array[rows, place] = values
    return array


def _in_polars(column: pl.Series, rows: Ints, values: Array) -> pl.Series:
    new, kind = pl.Series(column.name, values.tolist(), strict=False), column.dtype
    if kind == pl.Null or (kind.is_numeric() and not new.dtype.is_numeric()):
        kind = new.dtype
    elif kind.is_integer() and new.dtype.is_float():
        new = new.round()
    elif isinstance(kind, pl.Enum):
        new = new.cast(pl.String)
        kind = pl.Enum(kind.categories.append(new).unique(maintain_order=True))
        column = column.cast(pl.String)
    source = np.arange(len(column))
    source[rows] = len(column) + np.arange(len(rows))
    return pl.concat([column.cast(kind, strict=False), new.cast(kind)]).gather(source)


def _in_pandas(column: Any, rows: Ints, values: Array) -> Any:
    import pandas as pd

    new, kind = pd.Series(values).infer_objects(), column.dtype
    if isinstance(kind, pd.CategoricalDtype):
        kind = pd.CategoricalDtype([*dict.fromkeys([*kind.categories, *new])], kind.ordered)
    elif kind.kind in "iu" and new.dtype.kind == "f":
        new = new.round()
    whole = column.to_numpy(object, copy=True)
    whole[rows] = new.to_numpy(object)
    # Blanks alone, which pandas keeps as floats or objects, say nothing of a column's type.
    untyped = len(rows) == len(column) and isinstance(kind, np.dtype)
    if untyped and (kind.kind == "O" or new.dtype.kind not in "iuf"):
        kind = new.dtype
    return pd.Series(whole, column.index, object).astype(kind)
