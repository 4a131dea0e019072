"""A Gaussian around a known line."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sepset.core.arrays import Floats
from sepset.models.cpds.density import Density
from sepset.models.cpds.gaussian import Gaussian
from sepset.models.cpds.gaussian_algebra import FLOOR


class Noise(Gaussian):
    """A `Gaussian` of which `fit` learns only the variance, and keeps the mean and the slopes."""

    kind = "noise"
    learned = ("variance",)
    known_line: Floats

    def __init__(
        self, mean: Any = 0.0, variance: Any = None, slopes: Mapping[str, Any] | None = None
    ) -> None:
        Density.__init__(self, mean=mean, variance=variance, slopes=slopes)

    def read(self) -> None:
        self._measure(1)
        whole = Gaussian(
            self._given.get("mean"), self._given.get("variance", 1.0), self._given.get("slopes")
        ).bind(self.family)
        self.known_line = whole.parts[:, :-1]
        if "variance" in self._given:
            self._set(whole.parts)

    def written(self) -> dict[str, Any]:
        return Gaussian().bind(self.family).at(self.parts.reshape(-1)).written()

    def _squares(self, statistics: Floats) -> Floats:
        """By configuration, the sum of the squared distances from the line."""
        (weights, means, spreads), width = self._records(statistics), self.known_line.shape[1]
        scatter = statistics.reshape(len(weights), -1)[:, 1 + width :].reshape(-1, width, width)
        across = np.column_stack([-self.known_line[:, 1:], np.ones(len(weights))])
        within = 2 * np.einsum("ci,cij,cj->c", across, np.tril(scatter), across)
        within -= (across**2 * spreads).sum(axis=1)
        offset = (across * means).sum(axis=1) - self.known_line[:, 0]
        return np.asarray(np.maximum(within, 0) + weights * offset**2)

    def _usual(self, statistics: Floats) -> float:
        overall = self._squares(statistics).sum() / (self.support(statistics).sum() or 1)
        return float(max(overall, FLOOR * self._scales(statistics)[1, -1]))

    def estimate(self, statistics: Floats) -> Floats:
        weights, usual = self.support(statistics), self._usual(statistics)
        variances = np.full(len(weights), usual)
        np.divide(self._squares(statistics), weights, out=variances, where=weights > 0)
        return np.column_stack([self.known_line, np.maximum(variances, FLOOR * usual)]).reshape(-1)

    def imagine(
        self, statistics: Floats, rows: float | None, like: Density | None = None
    ) -> Floats:
        imagined, centre = np.zeros(self.statistics_size), self._scales(statistics)[0, :-1]
        weights, means, spreads = self._records(imagined)
        weights[:] = (
            np.exp(-np.minimum(self.support(statistics) / 2, 100)) if rows is None else rows
        )
        means[:, :-1], means[:, -1] = centre, self.known_line @ np.append(1, centre)
        spreads[:, -1] = weights * (like.parts[:, -1] if like else self._usual(statistics))
        return imagined

    def free_parameters(self) -> int:
        return self.configuration_count

    def notes(self, statistics: Floats) -> Iterator[str]:
        return iter(())
