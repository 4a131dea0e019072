"""Estimates from weighted samples, and their standard errors."""

from __future__ import annotations

import math

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.compiler import kernel
from sepset.core.diagnostics import Diagnostics
from sepset.inference.approximate.engine import Estimate

PRECISION = 1e-3
"""The standard error at which a sampler stops, unless it is told how much to draw."""


class Weighted:
    """Independent units, each with a weight w and a value x for each state.

    A unit is a sample, whose values are zero or one, or a population of dependent samples.
    """

    def __init__(self, states: int) -> None:
        self.count, self._scale, self._weights, self._squares = 0, -math.inf, 0.0, 0.0
        self._first_logs = np.empty(0)
        self._sums = np.zeros((3, states))
        """Of w x, of w w x, and of w w x x."""

    def relative(self, logs: Floats) -> Floats:
        """Count these units, and give their weights in the scale of the sums."""
        self.count, top = self.count + len(logs), max(self._scale, float(logs.max()))
        if len(self._first_logs) < 256:
            self._first_logs = np.append(self._first_logs, logs[logs > -np.inf][:256])
        if top == -math.inf:
            return np.zeros(len(logs))
        shrink, self._scale, weights = math.exp(self._scale - top), top, np.exp(logs - top)
        self._sums *= np.array([shrink, shrink**2, shrink**2])[:, None]
        self._weights = self._weights * shrink + float(weights.sum())
        self._squares = self._squares * shrink**2 + float(np.square(weights).sum())
        return weights

    def add_samples(self, sums: Floats) -> None:
        """From `tally`, with weights from the last call of `relative`."""
        self._sums += sums.T[[0, 1, 1]]

    def add_population(self, log_weight: float, values: Floats) -> None:
        weight = self.relative(np.array([log_weight]))[0]
        self._sums += [weight * values, weight**2 * values, (weight * values) ** 2]

    @property
    def effective(self) -> float:
        return self._weights**2 / self._squares if self._squares else 0.0

    @property
    def relative_error(self) -> float:
        """Of the mean weight, which is the standard error of ln Z."""
        return math.sqrt(
            max(0, self.count / max(self.effective, 1e-300) - 1) / max(1, self.count - 1)
        )

    def estimate(self, method: str, fewest: float, *, of_log_z: bool) -> Estimate:
        """It has converged if the weight is spread over at least `fewest` units."""
        if not self._weights:
            diagnostics = Diagnostics(method, False, self.count, math.inf, None, 0.0)
            return Estimate(diagnostics, log_z=-math.inf, shortfall=math.inf)
        first, second, third = self._sums
        means = first / self._weights
        errors = (
            np.sqrt((third - 2 * means * second + means**2 * self._squares).clip(0)) / self._weights
        )
        errors *= math.sqrt(self.effective / max(self.effective - 1, 1e-3))
        error = self.relative_error if of_log_z else float(errors.max(initial=0))
        error = error if self.effective > 1.5 else math.inf
        # One heavy unit is the sign of a tail that has not been seen.
        converged = self.effective >= fewest and self._weights >= fewest / 4
        notes = (
            ()
            if converged
            else ("A few samples have most of the weight, so the error may be larger.",)
        )
        diagnostics = Diagnostics(method, converged, self.count, error, None, self.effective, notes)
        log_z = self._scale + math.log(self._weights / self.count)
        # If weights are log-normal, ln Z is half of this variance above their logarithms' mean.
        return Estimate(
            diagnostics, means, errors, log_z, shortfall=1 + float(self._first_logs.var())
        )


def is_enough(estimate: Estimate, precision: float) -> bool:
    found = estimate.diagnostics
    return found is None or (found.converged and (found.standard_error or 0) < precision)


@kernel
def tally(states: Array, weights: Floats, first: Ints, sums: Floats) -> None:
    """Add each sample's weight, and its square, to the `sums` row of each of its states."""
    for variable in range(len(states)):
        own, row = sums[first[variable] :], states[variable]
        for sample in range(weights.size):
            own[row[sample], 0] += weights[sample]
            own[row[sample], 1] += weights[sample] * weights[sample]
