"""Importance sampling and sequential Monte Carlo, from a mini-bucket proposal."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sepset.core import options, progress
from sepset.core.arrays import Floats, Ints
from sepset.core.errors import TooLarge
from sepset.core.machine import in_parallel
from sepset.core.random import stream_keys
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Approximation, Estimate
from sepset.inference.approximate.field import Field
from sepset.inference.propagation.bounds import above, lower_bound
from sepset.inference.sampling.proposals import Proposal, bounded
from sepset.inference.sampling.weights import PRECISION, Weighted, is_enough, tally

NO_ROOM_FOR_A_MODE = 6.0
"""Where the upper bound on ln Z is this near, samples are bound to meet any state that matters."""
_AT_ONCE, _MOST_STATES_KEPT = 4, 64


@dataclass(frozen=True, kw_only=True)
class ImportanceSampling(Approximation):
    """Weighted samples from a mini-bucket proposal. An iteration is a sample.

    cluster_size: the most entries of a mini-bucket. By default, what a quarter of the time allows.
    resample: draw in populations, and resample each whenever its weights grow uneven (sequential
        Monte Carlo). That reaches far larger models. Effective samples are then whole populations.
    """

    cluster_size: int | None = None
    resample: bool = False

    draws_samples = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cluster_size is not None:
            options.whole(self.cluster_size, "cluster_size", 1)

    def marginals(self, field: Field, budget: Budget) -> Estimate:
        return self._run(field, budget, of_log_z=False)

    def log_partition(self, field: Field, budget: Budget) -> Estimate:
        return self._run(field, budget, of_log_z=True)

    def _run(self, field: Field, budget: Budget, *, of_log_z: bool) -> Estimate:
        proposal = bounded(field, field.order.variables, self.cluster_size, budget.share(0.25, 20))
        sampler = Sampler(proposal, budget, resample=self.resample, of_log_z=of_log_z)
        if (estimate := sampler.run(budget.share(1, 0.95 * budget.left))).log_z == -math.inf:
            raise TooLarge(
                "No sample was possible, so the evidence is impossible or too unlikely for this "
                "proposal. Use a larger cluster_size, or resample=True."
            )
        if estimate.upper - estimate.log_z < NO_ROOM_FOR_A_MODE:
            return estimate
        return above(
            lower_bound(field, Budget.counted(0.05)),
            estimate.noted("The proposal is far from its bound, so it may miss a mode."),
            sampler.found.relative_error,
        )


class Sampler:
    """It can be run again and again, within the budget that it was made with."""

    latest: Estimate

    def __init__(
        self, proposal: Proposal, budget: Budget, *, resample: bool, of_log_z: bool
    ) -> None:
        self._proposal, self.upper, field = proposal, proposal.upper, proposal.field
        self._resample, self._of_log_z, self._size = resample, of_log_z, proposal.size
        if resample:  # Enough populations to compare.
            self._size = min(proposal.size, max(16, budget.affords(proposal.seconds) // 128))
        self._budget, self._drawn = budget, 0
        self.found = Weighted(0 if of_log_z else len(field.unary))
        self.states: list[Ints] = []
        """One from each of the first populations."""

    def _draw(self, task: tuple[np.uint64, int]) -> tuple[Floats, float, Floats, Ints]:
        field, (states, logs) = (
            self._proposal.field,
            self._proposal.draw(*task, resample=self._resample),
        )
        sums, top = (
            np.zeros((len(field.unary) * (not self._of_log_z), 2)),
            max(float(logs.max()), -1e300),
        )
        if not self._of_log_z:
            tally(states, np.exp(logs - top), field.first, sums)
        chosen = (logs + np.random.default_rng(task[0]).gumbel(size=len(logs))).argmax()
        return logs, top, sums, states[:, chosen].astype(np.int64)

    def _grow_if_uneven(self) -> None:
        """Few large populations do better than many small ones whose weights differ widely."""
        found, proposal = self.found, self._proposal
        size = min(proposal.size, self._budget.affords(proposal.seconds) // 24)
        if (
            self._resample
            and found.count >= 12
            and found.effective < found.count / 4
            and size > 2 * self._size
        ):
            self._size, self.found = (
                size,
                Weighted(0 if self._of_log_z else len(proposal.field.unary)),
            )

    def run(self, budget: Budget) -> Estimate:
        precision = PRECISION * (budget.iterations == math.inf)
        name = "sequential Monte Carlo" if self._resample else "importance sampling"
        while not (self._drawn and is_enough(self.latest, precision)):
            self._grow_if_uneven()
            found = self.found
            ends = np.minimum(self._drawn + self._size * np.arange(_AT_ONCE + 1), budget.iterations)
            sizes = [size for size in np.diff(ends).astype(int).tolist() if size]
            tasks = list(zip(stream_keys(budget.random, len(sizes)), sizes, strict=True))
            for logs, top, sums, states in in_parallel(self._draw, tasks):
                if not self._resample:
                    heaviest = found.relative(logs).max()
                    found.add_samples(sums * [heaviest, heaviest**2])
                elif whole := float(np.exp(logs - top).sum()):
                    self.states += [states] * (len(self.states) < _MOST_STATES_KEPT)
                    found.add_population(top + math.log(whole / len(logs)), sums[:, 0] / whole)
                else:
                    found.relative(logs[:1])
            self._drawn += sum(sizes)
            budget.charge(self._proposal.seconds * sum(sizes) / 2)
            progress.report(f"Sampling: {self._drawn:,} weighted samples")
            estimate = found.estimate(name, 12 if self._resample else 200, of_log_z=self._of_log_z)
            self.latest = estimate.amended(iterations=self._drawn)._replace(upper=self.upper)
            if not budget.left or self._drawn >= budget.iterations:
                break
        return self.latest
