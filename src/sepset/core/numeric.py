"""The answer to a question about numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sepset.core.arrays import Floats, log, log_sum, read_only
from sepset.core.diagnostics import Diagnosed, Diagnostics
from sepset.core.errors import ModelError, unknown
from sepset.core.text import figure, grid


class Component(NamedTuple):
    weight: float
    mean: Any
    variance: Any
    """For several numbers, their covariance."""


class Law(NamedTuple):
    """Components that are not Gaussian. Each function gives a (component, point) array."""

    log_density: Callable[[Floats], Floats]
    cdf: Callable[[Floats], Floats]
    whole: bool


class NumericDistribution(Diagnosed):
    """The distribution of one number or several: a mixture, over the discrete variables' states.

    For several, `mean`, `variance` and `sd` are arrays, and `answer[name]` is one number's answer.
    A component of variance zero is a point mass.
    """

    has_intervals = False

    def __init__(
        self,
        variables: Sequence[str],
        weights: Floats,
        means: Floats,
        covariances: Floats,
        law: Law | None = None,
        diagnostics: Diagnostics | None = None,
    ) -> None:
        """Shaped (component), (component, number) and (component, number, number)."""
        self.variables, self._law, self.diagnostics = tuple(variables), law, diagnostics
        if law is None and len(weights) > 1 and self.exact:
            kept, count = weights > 0, means.shape[1]
            keys = np.hstack([means, covariances.reshape(len(means), -1)])[kept]
            keys, which = np.unique(keys, axis=0, return_inverse=True)
            weights = np.bincount(which.reshape(-1), weights[kept]).astype(float)
            means, covariances = keys[:, :count], keys[:, count:].reshape(-1, count, count)
        self._weights, self._means, self._covariances = weights / weights.sum(), means, covariances

    def _shaped(self, values: Floats) -> Any:
        return read_only(np.array(values)) if len(self.variables) > 1 else values.item()

    @property
    def mean(self) -> Any:
        return self._shaped(self._weights @ self._means)

    @property
    def covariance(self) -> Floats:
        live = self._weights > 0
        apart = (self._means - self._weights @ self._means)[live]
        spreads = self._covariances[live] + apart[:, :, None] * apart[:, None]
        covariance: Floats = np.einsum("c,cij->ij", self._weights[live], spreads)
        return covariance

    @property
    def variance(self) -> Any:
        return self._shaped(self.covariance.diagonal())

    @property
    def sd(self) -> Any:
        return self._shaped(np.sqrt(self.covariance.diagonal()))

    @property
    def components(self) -> tuple[Component, ...]:
        """The heaviest first. Gaussian ones that are equal count as one."""
        turns = np.argsort(-self._weights, kind="stable")[: np.count_nonzero(self._weights)]
        return tuple(
            Component(
                self._weights.item(i),
                self._shaped(self._means[i]),
                self._shaped(self._covariances[i]),
            )
            for i in turns
        )

    def __getitem__(self, name: str) -> NumericDistribution:
        if name not in self.variables:
            raise unknown(
                "number",
                name,
                self.variables,
                "in this answer, which has .mean, .sd, .cdf and .quantile",
            )
        return self.over([name])

    def over(self, names: Sequence[str]) -> NumericDistribution:
        """The joint distribution of some of its numbers, which follow one another."""
        own = slice(place := self.variables.index(names[0]), place + len(names))
        parts = self._weights, self._means[:, own], self._covariances[:, own, own]
        return NumericDistribution(names, *parts, self._law, self.diagnostics)

    __iter__ = None

    def _points(self, x: Any, what: str, count: int = 1) -> tuple[Floats, tuple[int, ...]]:
        """As (point, number), and the shape of the result."""
        if count != len(self.variables):
            raise ModelError(f"{what} is of one number. Pick one: answer[{self.variables[0]!r}].")
        try:
            points = np.array(x, np.float64)
        except (TypeError, ValueError):
            points = np.array(np.nan)
        if np.isnan(points).any() or (count > 1 and points.shape[-1:] != (count,)):
            raise ModelError(
                f"{what} takes {f'lists of {count} ' * (count > 1)}numbers, not {x!r:.80}."
            )
        return points.reshape(-1, count), points.shape[: -1 if count > 1 else None]

    def log_density(self, x: Any) -> Any:
        """At one point or many. For a count it is the probability; at a point mass, inf."""
        points, shape = self._points(x, "A density", len(self.variables))
        if not self.exact:
            raise ModelError("Samples have no density. Use .cdf, .quantile, .mean or .sd.")
        logs = (
            self._law.log_density(points[:, 0].copy()) if self._law else self._gaussian_logs(points)
        )
        with np.errstate(invalid="ignore", over="ignore"):
            total = log_sum(np.where(logs == np.inf, 0, logs) + log(self._weights)[:, None], 0)
        return np.where((logs == np.inf).any(axis=0), np.inf, total).reshape(shape)[()]

    def _gaussian_logs(self, points: Floats) -> Floats:
        scale = np.sqrt(np.einsum("cii->ci", self._covariances))
        scale = np.where(scale > 0, scale, 1.0)
        sizes, directions = np.linalg.eigh(self._covariances / scale[:, :, None] / scale[:, None])
        flat = sizes < 1e-14
        sizes = np.where(flat, 1.0, sizes)
        gaps = np.clip((points - self._means[:, None]) / scale[:, None], -1e150, 1e150) @ directions
        logs = -0.5 * (
            gaps**2 / sizes[:, None] + np.log(2 * np.pi * sizes * scale**2)[:, None]
        ).sum(axis=2)
        outside = ((np.abs(gaps) > 1e-9) & flat[:, None]).any(axis=2)
        return np.where(
            np.any(flat, axis=1, keepdims=True), np.where(outside, -np.inf, np.inf), logs
        )

    def density(self, x: Any) -> Any:
        return np.exp(self.log_density(x))

    def cdf(self, x: Any) -> Any:
        """The probability of `x` or less."""
        points, shape = self._points(x, "A cdf")
        return self._below(points[:, 0].copy()).reshape(shape)[()]

    def _below(self, x: Floats) -> Floats:
        if self._law:
            below = self._law.cdf(x)
        else:
            from scipy.special import ndtr

            sd = np.sqrt(self._covariances[:, 0])
            below = np.where(sd > 0, ndtr((x - self._means) / (sd + (sd == 0))), x >= self._means)
        return np.asarray(self._weights @ below).clip(0, 1)

    def quantile(self, level: Any) -> Any:
        """The least number whose `cdf` reaches this level, or each of these."""
        points, shape = self._points(level, "A quantile")
        levels = points[:, 0]
        if not ((levels > 0) & (levels < 1)).all():
            raise ModelError(f"A quantile's level is between 0 and 1, not {level!r:.80}.")
        centre, reach = (self.mean, self.sd) if np.isfinite(self.sd) else (0.0, 1.0)
        low, high = centre - np.full(len(levels), reach), centre + np.full(len(levels), reach)
        for _ in range(200 if reach else 0):
            short = [self._below(low) >= levels, self._below(high) < levels]
            if not (short[0] | short[1]).any():
                break
            low, high = low - short[0] * (high - low), high + short[1] * (high - low)
        for _ in range((100 if self._law else 64) if reach else 0):
            middle = (low + high) / 2
            reached = self._below(middle) >= levels
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        if self._law and self._law.whole:
            high = np.round(high) + 0.0
        atoms = np.append(np.sort(self._means[self._covariances[:, 0, 0] == 0, 0]), np.inf)
        return np.minimum(atoms[np.searchsorted(atoms, low)], high).reshape(shape)[()]

    def summary(
        self, levels: Sequence[float] = (), points: Sequence[float] = ()
    ) -> dict[str, float]:
        """Of one number: its moments, quantiles, and the density and the cdf at some points."""
        levels = levels or (0.05, 0.5, 0.95)
        facts = {"mean": self.mean, "sd": self.sd}
        facts |= zip(
            (f"{100 * level:g}%" for level in levels), self.quantile(levels).tolist(), strict=True
        )
        for x in points:
            facts |= {f"density({x:g})": float(self.density(x)), f"cdf({x:g})": float(self.cdf(x))}
        return facts

    def __repr__(self) -> str:
        return self.with_caveat(summaries([self]))


def summaries(answers: Sequence[NumericDistribution], *asked: Sequence[float]) -> str:
    """A line for each number."""
    facts = {name: answer[name].summary(*asked) for answer in answers for name in answer.variables}
    rows = [(name, *map(figure, own.values())) for name, own in facts.items()]
    return grid(["variable", *next(iter(facts.values()))], rows, len(rows), len(rows))
