"""Densities with no closed-form fit, whose statistics are a quadratic around the present values.

Those add like any others, and their peak is a Newton step. The values are in equal blocks that do
not interact. A block's record is its weight, the log-likelihood, the values that it was taken at,
the gradient, two sums that give each value's usual information in one row, and minus the Hessian.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Flags, Floats
from sepset.core.compiler import kernel
from sepset.core.machine import require_memory
from sepset.models.cpds.density import Density

_LONGEST_STEP = 2.5


class Quadratic(NamedTuple):
    """Views of some statistics, each with a first axis for the blocks."""

    weight: Floats
    height: Floats
    origin: Floats
    gradient: Floats
    sums: Floats
    squares: Floats
    curvature: Floats

    def at(self, values: Floats) -> tuple[Floats, Floats]:
        """The height and the gradient somewhere else."""
        step = values - self.origin
        bend = np.einsum("bij,bj->bi", self.curvature, step)
        return self.height + ((self.gradient - bend / 2) * step).sum(axis=1), self.gradient - bend

    def information(self) -> Floats:
        weight = self.weight.sum() or 1
        second = self.squares.sum(axis=0) / weight
        variance = second - (self.sums.sum(axis=0) / weight) ** 2
        return np.where(variance > 1e-12 * second, variance, np.where(second > 0, second, 1.0))


class Newtonian(Density):
    kind = ""
    closed_form = False

    def _measure(self, blocks: int, width: int) -> None:
        self._blocks, self._width = blocks, width
        self.size, self.statistics_size = blocks * width, blocks * (2 + width * (4 + width))
        require_memory(
            400.0 * self.statistics_size, f"The CPD of {self.name!r}", "Give it fewer parents."
        )

    def _quadratic(self, statistics: Floats) -> Quadratic:
        records, width = statistics.reshape(self._blocks, -1), self._width
        vectors = (records[:, 2 + i * width :][:, :width] for i in range(4))
        square = records[:, 2 + 4 * width :].reshape(-1, width, width)
        return Quadratic(records[:, 0], records[:, 1], *vectors, square)  # type: ignore[call-arg]

    def _blank(self) -> tuple[Floats, Quadratic]:
        """Statistics to fill in, taken at the present values."""
        statistics = np.zeros(self.statistics_size)
        quadratic = self._quadratic(statistics)
        quadratic.origin[:] = self.start().reshape(self._blocks, -1)
        return statistics, quadratic

    def _shrunk(self) -> Flags:
        """The values of a block that penalties act on."""
        return np.ones(self._width, bool)

    def _metric(self, quadratic: Quadratic) -> Floats | None:
        """For one block: a measure of steps that holds wherever the curvature vanishes."""
        return None

    def _penalties(self) -> tuple[float, float]:
        """L1 and L2."""
        return 0.0, 0.0

    def support(self, statistics: Floats) -> Floats:
        return self._quadratic(statistics).weight

    def combine(self, first: Floats, second: Floats) -> Floats:
        if not first.any():
            return second
        total = first + second
        a, b, both = map(self._quadratic, (first, second, total))
        height, gradient = b.at(a.origin)
        both.origin[:], both.height[:], both.gradient[:] = (
            a.origin,
            a.height + height,
            a.gradient + gradient,
        )
        return total

    def scaled(self, statistics: Floats, share: float) -> Floats:
        scaled = statistics * share
        self._quadratic(scaled).origin[:] = self._quadratic(statistics).origin
        return scaled

    def score(self, statistics: Floats) -> float:
        return float(
            self._quadratic(statistics).at(self.start().reshape(self._blocks, -1))[0].sum()
        )

    def penalty(self) -> float:
        (l1, l2), shrunk = (
            self._penalties(),
            self.start().reshape(self._blocks, -1) * self._shrunk(),
        )
        return float(l1 * np.abs(shrunk).sum() + l2 / 2 * (shrunk**2).sum())

    def estimate(self, statistics: Floats) -> Floats:
        quadratic, values = self._quadratic(statistics), self.start().reshape(self._blocks, -1)
        (l1, l2), shrunk = self._penalties(), self._shrunk()
        gradient = quadratic.at(values)[1] - l2 * shrunk * values
        curvature = quadratic.curvature + np.diag(l2 * shrunk)
        if (metric := self._metric(quadratic)) is not None:
            # Damping in proportion to the gradient bounds a step, and vanishes at the peak.
            [own], [pull] = (
                values,
                gradient
                - l1
                * shrunk
                * np.where(values, np.sign(values), np.clip(gradient / (l1 or 1), -1, 1)),
            )
            reach = max(_LONGEST_STEP, np.sqrt(own @ metric @ own) / 2)
            curvature = (
                curvature + metric * np.sqrt(abs(pull @ np.linalg.solve(metric, pull))) / reach
            )
        if not l1:
            return (values + _solved(curvature, gradient[..., None])[..., 0]).reshape(-1)
        blocks = zip(values, gradient, curvature, strict=True)
        return np.concatenate([_sparse_peak(*block, shrunk, l1) for block in blocks])

    def imagine(
        self, statistics: Floats, rows: float | None, like: Density | None = None
    ) -> Floats:
        imagined, quadratic = self._blank()
        if like:
            quadratic.origin[:] = like.start().reshape(self._blocks, -1)
        quadratic.curvature[:] = np.diag((rows or 0) * self._quadratic(statistics).information())
        return imagined

    def units(self, statistics: Floats) -> Floats:
        return np.tile(self._quadratic(statistics).information() ** -0.5, self._blocks)


def _solved(curvature: Floats, right: Floats) -> Floats:
    """Without moving in directions in which nothing changes, such as those of collinear parents."""
    diagonal = np.einsum("...ii->...i", curvature)
    scale = np.where(diagonal > 1e-290, diagonal, np.inf)[..., None] ** -0.5
    even = curvature * scale * scale.swapaxes(-1, -2)
    solution: Floats = scale * (np.linalg.pinv(even, 1e-12, hermitian=True) @ (scale * right))
    return solution


def _sparse_peak(
    values: Floats, gradient: Floats, curvature: Floats, shrunk: Flags, l1: float
) -> Floats:
    """The peak under an L1 penalty. The other values are solved for, so they slow nothing down."""
    across = curvature[np.ix_(~shrunk, shrunk)]
    solved = _solved(
        curvature[np.ix_(~shrunk, ~shrunk)], np.column_stack([gradient[~shrunk], across])
    )
    reduced = curvature[np.ix_(shrunk, shrunk)] - across.T @ solved[:, 1:]
    diagonal = np.einsum("ii->i", reduced)
    diagonal *= diagonal > 1e-12 * curvature.diagonal()[shrunk]
    peak, sparse = values.copy(), values[shrunk]
    _descend(reduced, gradient[shrunk] - across.T @ solved[:, 0], float(l1), sparse)
    peak[shrunk] = sparse
    peak[~shrunk] += solved[:, 0] - solved[:, 1:] @ (sparse - values[shrunk])
    return peak


@kernel
def _descend(curvature: Floats, gradient: Floats, l1: float, values: Floats) -> None:
    """Move one value at a time to its own peak."""
    for _ in range(2000):
        largest = 0.0
        for i in range(values.size):
            bend = curvature[i, i]
            pull = gradient[i] + bend * values[i]
            new = np.sign(pull) * (abs(pull) - l1) / bend if abs(pull) > l1 and bend > 0 else 0.0
            step, values[i] = new - values[i], new
            largest = max(largest, bend * step * step)
            for j in range(values.size if step else 0):
                gradient[j] -= curvature[i, j] * step
        if largest < 1e-18:
            return
