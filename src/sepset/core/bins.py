"""Ranges of numbers as states."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from sepset.core import options
from sepset.core.errors import ModelError
from sepset.core.states import State, States, number_in

MOST_BINS = 10_000


class Intervals(States):
    """States that are the ranges between `edges`. A number stands for the range that holds it."""

    edges: tuple[float, ...]
    typical: tuple[float, ...]
    """A number from each range, to fill a blank with."""

    @classmethod
    def between(cls, edges: Iterable[float], typical: Iterable[float] = ()) -> Intervals:
        cuts = tuple(map(float, edges))
        texts = [repr(edge).removesuffix(".0") for edge in cuts]
        inner = [f"{low} to {high}" for low, high in pairwise(texts)]
        states = cls([f"<{texts[0]}", *inner, f">={texts[-1]}"] if cuts else ["any"])
        states.edges, states.typical = cuts, tuple(typical) or _middles(cuts)
        if len(states.typical) != len(states):
            raise ModelError(f"{len(states)} bins need as many typical values.")
        return states

    def plus(self, state: State) -> Intervals:
        states = Intervals((*self, state))
        states.edges, states.typical = self.edges, self.typical
        return states

    def find(self, value: object) -> int | None:
        if isinstance(value, Real) and not isinstance(value, bool):
            return bisect_right(self.edges, float(value)) if value == value else None
        return super().find(value)

    def match(self, value: object) -> int | None:
        number = number_in(value)
        return super().match(value) if number is None else self.find(number)


def _middles(edges: tuple[float, ...]) -> tuple[float, ...]:
    if not edges:
        return (0.0,)
    half = (edges[-1] - edges[0]) / (2 * len(edges) - 2) if len(edges) > 1 else 1.0
    return (edges[0] - half, *((low + high) / 2 for low, high in pairwise(edges)), edges[-1] + half)


@dataclass(frozen=True)
class Bins:
    """States for a column of numbers. Give one of:

    edges: the cut points, rising. A number on an edge belongs to the bin above it.
    quantiles: how many equally full bins `fit` should make.
    by: a column of classes. `fit` cuts wherever that tells enough about the class.
    """

    edges: Any = None
    quantiles: int | None = None
    by: str | None = None

    def __post_init__(self) -> None:
        if sum(each is not None for each in (self.edges, self.quantiles, self.by)) != 1:
            raise ModelError("Bins takes one of edges, quantiles= and by=.")
        if self.quantiles is not None and options.whole(self.quantiles, "quantiles", 2) > MOST_BINS:
            raise ModelError(f"There can be at most {MOST_BINS:,} bins.")
        if self.by is not None and not isinstance(self.by, str):
            raise ModelError(f"by= is the name of a column of classes, not {self.by!r}.")
        if self.edges is not None:
            object.__setattr__(self, "edges", _checked_edges(self.edges))


def _checked_edges(edges: Any) -> tuple[float, ...]:
    try:
        cuts = np.array(edges, np.float64)
    except (TypeError, ValueError):
        cuts = np.array(np.nan)
    if (
        cuts.ndim != 1
        or not np.isfinite(cuts).any()
        or np.isnan(cuts).any()
        or (cuts[1:] <= cuts[:-1]).any()
    ):
        raise ModelError(
            f"The edges of bins are a list of rising numbers, not {edges!r}. For a number of "
            "equally full bins, write Bins(quantiles=5)."
        )
    return tuple(cuts[np.isfinite(cuts)].tolist())
