"""Class labels and the weights of rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.errors import DataError, listing
from sepset.core.states import States
from sepset.data.coding import UNWEIGHTED
from sepset.data.frames import Column
from sepset.sklearn.inputs import column_of


def read_classes(y: Any, rows: int | None, known: Array | None = None) -> tuple[Array, Ints]:
    """The sorted classes, unless they are `known`, and each row's place among them."""
    if y is None:
        raise DataError("A classifier requires y to be passed, but the target y is None.")
    if not (type(y) is np.ndarray and y.ndim == 1):
        y = column_or_1d(y, warn=True)
    if rows not in (None, len(y)):
        raise DataError(f"X has {rows:,} rows, and y has {len(y):,}.")
    column = _objects(y) if y.dtype == object else column_of(y)
    labels = column.values
    if any(each is None or each != each for each in labels):
        raise DataError("y has blanks (None or NaN), and a classifier needs every row's class.")
    if any(isinstance(each, float | complex) and each.real % 1 != 0 for each in labels):
        raise DataError("Unknown label type: y is continuous, and a classifier needs classes.")
    if known is None:
        try:
            known = np.array(sorted(set(labels)), y.dtype)
        except TypeError:
            raise DataError(f"Unknown label type: y mixes types, in {listing(labels)}.") from None
    places = {label: place for place, label in enumerate(known.tolist())}
    if strangers := [label for label in labels if label not in places]:
        raise DataError(f"y has {listing(strangers)}, and the classes are {listing(places)}.")
    return known, np.array([places[label] for label in labels], np.int64).take(column.codes)


def _objects(y: Array) -> Column:
    cells = y.tolist()
    if set(map(type, cells)) != {str}:
        return Column.of_objects("y", cells)
    places = {label: place for place, label in enumerate(dict.fromkeys(cells))}
    return Column.of(np.fromiter(map(places.__getitem__, cells), np.int64), list(places))


def class_counts(codes: Ints, weights: Floats, classes: int) -> Floats:
    return np.bincount(codes, weights if weights.size else None, classes).astype(np.float64)


def class_states(classes: Array) -> States:
    def state(label: Any) -> str | int:
        if isinstance(label, float):
            return int(label)
        return label if isinstance(label, str | int) else str(label)

    return States(map(state, classes.tolist()))


def class_name(y: Any) -> str:
    name = getattr(y, "name", None)
    return name if name and isinstance(name, str) else "class"


def free_name(name: str, taken: list[str]) -> str:
    # The core would take a column that differs only in case for a hidden variable's.
    spelt = {each.strip().casefold() for each in taken}
    while name.strip().casefold() in spelt:
        name += "_"
    return name


def read_weights(sample_weight: Any, rows: int) -> Floats:
    if sample_weight is None:
        return UNWEIGHTED
    weights = np.array(np.asarray(sample_weight), np.float64)
    weights = weights if weights.ndim else np.full(rows, weights)
    if weights.shape != (rows,):
        raise DataError(f"sample_weight has the shape {weights.shape}, and X has {rows:,} rows.")
    if not 0 <= weights.min() <= weights.max() <= 1e18:
        raise DataError("sample_weight must be numbers from 0 to 1e18.")
    if not weights.any():
        raise DataError("Every sample_weight is zero, so there is nothing to learn from.")
    return weights
