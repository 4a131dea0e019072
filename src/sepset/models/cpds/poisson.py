"""Counts. The statistics are the weight, the sum, and the sum of ln(count!)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, weighted_log
from sepset.core.errors import ModelError
from sepset.core.text import MOST_ROWS
from sepset.models.cpds.density import Density
from sepset.models.cpds.protocol import Cases


def _log_factorials(counts: Floats) -> Floats:
    from scipy.special import gammaln

    if (largest := counts.max(initial=0)) < len(counts):
        return np.asarray(gammaln(np.arange(largest + 1) + 1).take(counts.astype(np.intp)))
    return np.asarray(gammaln(counts + 1))


class Poisson(Density):
    """A count. `rate` is its mean: one number, or a mapping from the parents' states."""

    kind = "poisson"
    takes_numbers = False
    whole = True
    learned = ("rate",)

    def __init__(self, rate: Any = None) -> None:
        super().__init__(rate=rate)

    def read(self) -> None:
        self.size = self.family.by_discrete_parents(self.family.domains[-1].plus(0)).size
        self.statistics_size = 3 * self.size
        if "rate" in self._given:
            self._set(self.family.by_state(self._given["rate"], "rate"))
            if not self.is_valid():
                raise ModelError(f"In {self.title}, the rate must be from 0 to 1e18.")

    def written(self) -> dict[str, Any]:
        return {"rate": self.family.labelled(self.parts[:, 0])}

    def is_valid(self) -> bool:
        return bool(0 <= self.parts.min() <= self.parts.max() <= 1e18)

    def refuses(self, numbers: Floats) -> tuple[Flags, str]:
        return (numbers < 0) | (numbers > np.floor(numbers)), "whole numbers, zero or more"

    def _rates(self, cases: Cases) -> Floats:
        rates: Floats = self.parts[cases.places(self.cards), 0]
        return rates

    def log_density(self, cases: Cases) -> Floats:
        counts, rates = cases.numbers[0], self._rates(cases)
        refused = self.refuses(counts)[0]
        counts = np.where(refused, 0.0, counts)
        logs = counts * np.log(np.maximum(rates, 5e-324))
        logs -= rates
        logs -= np.where(refused, np.inf, _log_factorials(counts))
        return logs if rates.all() else np.where((rates == 0) & (counts > 0), -np.inf, logs)

    def statistics(self, cases: Cases, weights: Floats) -> Floats:
        counts, places = cases.numbers[0], cases.places(self.cards)
        weights = weights if weights.size else np.ones((cases.options, cases.rows))
        terms = np.array([np.ones(cases.rows), counts, _log_factorials(counts)])
        # Where an option's rows all share one rate, they are summed first.
        sums = np.einsum("tr,or->to" if places.shape[1] == 1 else "tr,or->tor", terms, weights)
        found = [np.bincount(places.ravel(), each.ravel(), self.size) for each in sums]
        return np.column_stack(found).astype(float).ravel()

    def _overall(self, statistics: Floats) -> float:
        weight, total, _ = statistics.reshape(-1, 3).sum(axis=0)
        return float(total / weight) if total else 1.0

    def estimate(self, statistics: Floats) -> Floats:
        weights, totals, _ = statistics.reshape(-1, 3).T
        overall = np.full(self.size, self._overall(statistics))
        rates: Floats = np.divide(totals, weights, out=overall, where=weights > 0)
        return rates

    def score(self, statistics: Floats) -> float:
        (weights, totals, factorials), rates = statistics.reshape(-1, 3).T, self.parts[:, 0]
        return float(weighted_log(totals, rates) - weights @ rates - factorials.sum())

    def imagine(
        self, statistics: Floats, rows: float | None, like: Density | None = None
    ) -> Floats:
        rates = like.parts[:, 0] if like else np.full(self.size, self._overall(statistics))
        # By default half an event, or half a row if events are rare: no rate is then zero.
        weights = 0.5 / np.maximum(rates, 1) if rows is None else np.full(self.size, rows)
        return np.column_stack([weights, weights * rates, 0 * weights]).reshape(-1)

    def units(self, statistics: Floats) -> Floats:
        return np.sqrt(self.parts[:, 0] + 1e-6)

    def draw(self, cases: Cases, random: np.random.Generator) -> Sequence[Array]:
        return [random.poisson(self._rates(cases)[0], cases.rows)]

    def moments(self, cases: Cases) -> tuple[Floats, Floats]:
        return self._rates(cases), self._rates(cases)

    def cdf(self, cases: Cases) -> Floats:
        from scipy.special import pdtr

        counts = np.floor(np.minimum(cases.numbers[0], 1e300))
        return np.where(counts < 0, 0.0, pdtr(np.maximum(counts, 0), self._rates(cases)))

    def to_text(self, most_rows: int = MOST_ROWS) -> str:
        return self.family.text({f"{self.name}: rate": self.parts[:, 0]}, most_rows)
