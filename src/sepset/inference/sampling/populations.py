"""Sequential Monte Carlo from two proposals, since one can miss a mode and never know."""

from __future__ import annotations

import math

from sepset.core.diagnostics import merged
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Estimate
from sepset.inference.approximate.field import Field
from sepset.inference.propagation.mini_buckets import two_orders
from sepset.inference.sampling.importance import Sampler
from sepset.inference.sampling.weights import PRECISION, is_enough

_NO_ROOM_FOR_A_MODE = 6.0
"""Where the upper bound on ln Z is this near, samples are bound to meet any state that matters."""


class Populations:
    """Making it gives the first proposal a trial."""

    def __init__(self, field: Field, budget: Budget, *, of_log_z: bool) -> None:
        self._field, self._of_log_z = field, of_log_z
        self._orders = two_orders(field, budget.share(0.06, 1))
        self._first = self._sampler(0, budget)
        self.states = self._first.states
        self.latest = self._first.run(budget.share(0.15))

    def _sampler(self, which: int, budget: Budget) -> Sampler:
        return Sampler(
            self._field, self._orders[which], None, budget, resample=True, of_log_z=self._of_log_z
        )

    @property
    def effective(self) -> float:
        return self._first.found.effective

    def run(self, budget: Budget) -> Estimate:
        if not is_enough(self.latest, PRECISION):
            self.latest = self._first.run(budget)
        return self.latest

    def finished(self, budget: Budget) -> Estimate:
        if self.latest.upper - self.latest.log_z < _NO_ROOM_FOR_A_MODE or self.effective < 4:
            return self.run(budget.share(0.95))
        self.run(budget.share(0.2))
        second = self._sampler(-1, budget)
        other = second.run(budget.share(0.35))
        if self._first.found.relative_error <= second.found.relative_error:
            self.run(budget.share(0.92))
        elif not is_enough(other, PRECISION):
            other = second.run(budget.share(0.92))
        both = (self.latest, self._first.found.relative_error), (other, second.found.relative_error)
        low, high = sorted(both, key=lambda each: each[0].log_z)
        return _reconciled(*low, *high)._replace(upper=min(self.latest.upper, other.upper))


def _reconciled(low: Estimate, low_error: float, high: Estimate, high_error: float) -> Estimate:
    """Whatever a sampler misses makes its ln Z too low, so one that is plainly higher is better."""
    if not low.facts.converged:
        return high
    if high.log_z - low.log_z > 4 * math.hypot(low_error, high_error) + 0.02:
        note = "A second proposal missed some of the weight, and so may this one."
        return high.noted(note, converged=False)
    if not high.facts.converged:
        return low
    assert low.marginals is not None and high.marginals is not None
    assert low.errors is not None and high.errors is not None
    own, others = (1e-9 + (each.facts.standard_error or 0) ** 2 for each in (low, high))
    share, facts = others / (own + others), merged([low.facts, high.facts])
    errors = ((share * low.errors) ** 2 + ((1 - share) * high.errors) ** 2) ** 0.5
    return Estimate(
        facts,
        share * low.marginals + (1 - share) * high.marginals,
        errors,
        share * low.log_z + (1 - share) * high.log_z,
    ).amended(
        standard_error=float(errors.max()) if errors.size else math.sqrt(share * own),
        effective_samples=sum(each.facts.effective_samples or 0 for each in (low, high)),
    )
