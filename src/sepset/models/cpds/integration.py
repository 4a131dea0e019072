"""The moments and the distribution function of a density that can only be evaluated."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sepset.core.arrays import Floats

_ORDER, _MOST_PANELS, _TOLERANCE = 8, 20_000, 1e-12


class Integral:
    """Gauss-Legendre panels between the quantiles of some draws, halved wherever they are rough."""

    def __init__(self, density: Callable[[Floats], Floats], draws: Floats) -> None:
        from numpy.polynomial import legendre

        self._density = density
        self._nodes, self._shares = legendre.leggauss(_ORDER)
        # A panel's polynomial misses the density at its ends if it holds a jump or a kink.
        to_ends = legendre.legvander([-1, 1], _ORDER - 1) @ np.linalg.inv(
            legendre.legvander(self._nodes, _ORDER - 1)
        )
        draws = np.sort(draws)
        reach = (draws[-1] - draws[0]) * np.geomspace(1e-4, 1e14, 140)
        edges = np.unique(np.r_[draws[0] - reach, draws[::40], draws[-1], draws[-1] + reach])
        for _ in range(45):
            self._edges = edges
            self._points, heights = self._evaluate(edges[:-1], edges[1:])
            ends = density(edges)
            missed = np.abs(heights @ to_ends.T - np.column_stack([ends[:-1], ends[1:]]))
            rough = missed.sum(axis=1) * np.diff(edges) > _TOLERANCE
            if not rough.any() or len(edges) > _MOST_PANELS:
                break
            edges = np.unique(np.r_[edges, (edges[:-1] + edges[1:])[rough] / 2])
        self._masses = heights * self._shares * np.diff(self._edges)[:, None] / 2
        self.total = float(self._masses.sum())

    def _evaluate(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        points = low[:, None] + (high - low)[:, None] * (self._nodes + 1) / 2
        return points, self._density(points.reshape(-1)).reshape(points.shape)

    def moments(self) -> tuple[float, float]:
        """A moment that the farthest panels still add to does not exist: NaN or infinity."""
        mean = (self._masses * self._points).sum()
        parts = [(self._masses * np.abs(self._points - mean) ** p).sum(axis=1) for p in (1, 2)]
        settled = [each[0] + each[-1] <= 1e-4 * each.sum() for each in parts]
        return mean if settled[0] else np.nan, parts[1].sum() if settled[1] else np.inf

    def below(self, x: Floats) -> Floats:
        x = np.clip(x, self._edges[0], self._edges[-1])
        panel = np.searchsorted(self._edges, x, "right") - 1
        whole = np.r_[0, self._masses.sum(axis=1).cumsum()][panel]
        part = (
            self._evaluate(self._edges[panel], x)[1] @ self._shares * (x - self._edges[panel]) / 2
        )
        return np.asarray((whole + part) / self.total).clip(0, 1)
