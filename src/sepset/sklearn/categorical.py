"""Naive Bayes for categories, on the core's coding, counting and look-up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from sepset.core import options
from sepset.core.arrays import Array, Floats, Ints, ints, log, starts_of
from sepset.core.errors import ModelError
from sepset.core.factor_graph import NO_CHILD, FactorGraph
from sepset.core.machine import in_parallel, run_in_parallel, spans
from sepset.core.states import States
from sepset.data import cells
from sepset.data.coding import UNWEIGHTED, CodedRows, encode
from sepset.data.frames import Column, Frame
from sepset.inference.exact import complete
from sepset.sklearn import kernels
from sepset.sklearn.base import Leaves, MatrixNB, pseudocounts, shares
from sepset.sklearn.inputs import (
    as_features,
    feature_names,
    for_kernel,
    in_precision_of,
    is_numeric,
)

_MOST_CODES = 1 << 16
_CELLS_AT_ONCE = 1 << 19


class _Codes(States):
    """The states 0, 1, 2 and so on."""


@lru_cache(maxsize=512)
def _codes_below(count: int) -> _Codes:
    return _Codes(range(count))


class CategoricalNB(MatrixNB):
    """Each feature is one of some categories. The options are those of scikit-learn's.

    A column of whole numbers from 0 has a category for each up to its largest, as there. Any other
    has the values that it shows or declares. A value that is no category is taken for a blank.
    """

    # Tables lie end to end by (state, class). After each is a row for blanks, whose logarithm is 0.

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
    ) -> None:
        self.alpha, self.force_alpha, self.min_categories = alpha, force_alpha, min_categories
        self.fit_prior, self.class_prior = fit_prior, class_prior

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags

    @property
    def category_count_(self) -> list[Floats]:
        return self._by_feature(self._counts.T)

    @property
    def feature_log_prob_(self) -> list[Floats]:
        return self._by_feature(self._logs)

    def _by_feature(self, tables: Floats) -> list[Floats]:
        ends = np.cumsum(self.n_categories_ + 1)[:-1]
        return [each[:, :-1] for each in np.split(tables, ends, axis=1)]

    def _learn(self, X: Any, codes: Ints, weights: Floats, first: bool) -> None:
        alpha, classes = pseudocounts(self), len(self.classes_)
        states = self._least_states() if first else self.categories_
        if (small := _small_codes(X, states)) is not None:
            # One more than a blank is zero.
            shown = (small + np.uint8(1)).max(axis=1).tolist()
            states = list(map(_codes_below, map(max, map(len, states), shown)))
        else:
            frame = as_features(self, X)
            columns = frame.columns(frame.names, {})
            states = [_grown(*each, frame, weights) for each in zip(states, columns, strict=True)]
            small = _coded(frame, states)
        cards, width = ints(map(len, states)), len(states)
        starts = starts_of(cards + 1)
        rows = _rows(small, weights).with_columns({width: codes}, width + 1)
        pairs = np.column_stack([np.arange(width), np.full(width, width)])
        graph = _graph(np.append(cards, classes), pairs, starts[:-1] * classes)
        counts = complete.count(graph, rows, int(starts[-1]) * classes).reshape(-1, classes)
        if not first:
            before = self.n_categories_ + 1
            moved = (starts - starts_of(before))[:-1].repeat(before)
            counts[np.arange(len(moved)) + moved] += self._counts
        totals = np.add.reduceat(counts, starts[:-1]) + (alpha * cards)[:, None]
        owner = np.arange(width).repeat(cards + 1)
        sizes = np.maximum(cards, 1)[owner, None]
        tables = shares(counts + alpha[owner, None], totals[owner], sizes)
        tables[starts[1:] - 1] = 1
        self.categories_: list[States] = states
        self.n_categories_: Ints = cards
        self._counts: Floats = counts
        self._logs = np.ascontiguousarray(log(tables).T)

    def _least_states(self) -> list[States]:
        given, width = self.min_categories, self.n_features_in_
        if given is None:
            return [_codes_below(0)] * width
        least = list(given) if np.ndim(given) else [given] * width
        if len(least) != width:
            raise ModelError(f"min_categories has {len(least)} entries, and X {width} features.")
        return [_codes_below(options.whole(each, "min_categories", 1)) for each in least]

    def _log_likelihoods(self, X: Any) -> Floats:
        states, cards = self.categories_, self.n_categories_
        small = _small_codes(X, states)
        rows = _rows(_coded(as_features(self, X), states) if small is None else small, UNWEIGHTED)
        graph = _graph(cards, np.arange(len(cards))[:, None], starts_of(cards + 1)[:-1])
        logs, tables = np.zeros((len(self.classes_), len(rows))), self._logs

        def add(span: tuple[int, int]) -> None:
            for table, totals in zip(tables, logs[:, slice(*span)], strict=True):
                complete.add_log_likelihoods(graph, rows, span[0], table, totals)

        run_in_parallel(add, spans(len(rows), max(2048, _CELLS_AT_ONCE // len(cards))))
        return logs

    def _leaves(self) -> Leaves:
        found = zip(feature_names(self), self.categories_, self.feature_log_prob_, strict=True)
        return {name: (list(states), np.exp(logs)) for name, states, logs in found if states}


def _small_codes(X: Any, states: Sequence[States]) -> Array | None:
    """The cells by feature and row, if they are their own codes and each fits in a byte."""
    if not is_numeric(X) or set(map(type, states)) != {_Codes}:
        return None
    if max(map(len, states)) > kernels.BLANK_CODE:
        return None
    matrix, codes = for_kernel(X), np.empty(X.shape[::-1], np.uint8)
    pieces = spans(len(X), _CELLS_AT_ONCE // len(states))
    done = list(in_parallel(lambda span: kernels.to_codes(matrix, *span, codes), pieces))
    return codes if all(done) else None


def _grown(known: States, column: Column, frame: Frame, weights: Floats) -> States:
    """The categories after these rows. The known ones keep their places."""
    column = in_precision_of(known, column)
    values = [int(value) if isinstance(value, bool) else value for value in column.values]
    found = cells.states_in(replace(column, values=values), "", frame, None)
    whole = (type(state) is int and 0 <= state < _MOST_CODES for state in found)
    if isinstance(known, _Codes) and not column.categorical and all(whole):
        return _codes_below(max([len(known), *(int(state) + 1 for state in found)]))
    if not (column.categorical or weights.all()):
        shown = set(column.codes[weights > 0].tolist())
        values = [value for code, value in enumerate(values) if code in shown]
        found = cells.states_in(replace(column, values=values), "", frame, None)
    new = [state for state in found if known.match(state) is None]
    return States([*known, *(new if column.categorical else cells.in_natural_order(new))])


def _coded(frame: Frame, states: Sequence[States]) -> Array:
    domains = dict(zip(frame.names, states, strict=True))
    columns = dict(zip(frame.names, frame.columns(frame.names, domains), strict=True))
    return encode(frame, columns, domains, unknown="blank").codes


def _rows(codes: Array, weights: Floats) -> CodedRows:
    """Counting and look-up find the blanks for themselves, so none are declared."""
    return CodedRows(codes, np.arange(len(codes)), np.zeros(len(codes), np.int64), weights)


def _graph(cards: Ints, scopes: Ints, offsets: Ints) -> FactorGraph:
    starts = np.arange(len(scopes) + 1) * scopes.shape[1]
    return FactorGraph(cards, starts, scopes.ravel(), offsets, np.full(len(scopes), NO_CHILD))
