"""Sequential Monte Carlo from two proposals, since one can miss a mode and never know."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from sepset.core.diagnostics import merged
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Estimate
from sepset.inference.approximate.field import Field
from sepset.inference.optimisation.tightening import sharpened
from sepset.inference.propagation.mini_buckets import two_best
from sepset.inference.sampling.importance import NO_ROOM_FOR_A_MODE, Sampler
from sepset.inference.sampling.proposals import Proposal, bounded, propagated

_STRONG = 4.0
_MISSED = "Two proposals disagree, so either may have missed a mode."


class Populations:
    """Making it gives a bounded proposal a trial, and if that goes badly, one from messages."""

    def __init__(self, field: Field, budget: Budget, *, of_log_z: bool) -> None:
        sharp = sharpened(field, budget.share(0.12)) if field.strength > _STRONG else None
        self._forms = two_best([field, sharp] if sharp else [field], budget.share(0.07, 1))
        self._of_log_z = of_log_z
        self._samplers = [
            self._tried(bounded(*self._forms[0], None, budget.share(0.2, 20)), budget)
        ]
        self.upper, self.states = self._best.upper, self._best.states
        if self.effective < max(self._best.found.count / 4, 6) and budget.left:
            own = self._tried(propagated(field, self._forms[0][1], budget.share(0.15, 20)), budget)
            self._samplers.append(own)
            self.states = self.states[:2] + own.states + self.states[2:]
            unlike = self.latest.log_z - own.latest.log_z > 3 * own.found.relative_error + 0.1
            if own.found.effective > self.effective and not unlike:
                self._samplers.reverse()

    def _tried(self, proposal: Proposal, budget: Budget) -> Sampler:
        sampler = Sampler(proposal, budget, resample=True, of_log_z=self._of_log_z)
        sampler.run(budget.share(0.13))
        return sampler

    @property
    def _best(self) -> Sampler:
        return self._samplers[0]

    @property
    def latest(self) -> Estimate:
        return self._best.latest

    @property
    def effective(self) -> float:
        return self._best.found.effective

    def run(self, budget: Budget) -> Estimate:
        return self._best.run(budget)

    def finished(self, budget: Budget) -> Estimate:
        bounded_closely = self._best.upper - self.latest.log_z < NO_ROOM_FOR_A_MODE
        if len(self._samplers) == 1 and not bounded_closely and self.effective > 4:
            proposal = bounded(*self._forms[-1], None, budget.share(0.25, 20))
            self._samplers.append(self._tried(proposal, budget))
            self._samplers[1].run(budget.share(0.2))
            self._samplers.sort(key=lambda each: each.found.relative_error)
        self.run(budget.share(0.95))
        upper = min(each.upper for each in self._samplers)
        reliable = sorted(
            (each for each in self._samplers if each.latest.facts.converged),
            key=lambda each: each.latest.log_z,
        )
        if len(reliable) == 2:
            low, high = ((each.latest, each.found.relative_error) for each in reliable)
            return _reconciled(*low, *high)._replace(upper=upper)
        found = (reliable or self._samplers)[0].latest._replace(upper=upper)
        if not reliable or (bounded_closely and reliable[0] is self._best):
            return found
        others = (each for each in self._samplers if each is not reliable[0])
        if any(
            abs(each.latest.log_z - found.log_z) < 3 * each.found.relative_error < 1
            for each in others
        ):
            return found
        return found.noted(
            "No second proposal confirms it, so it may have missed a mode.", converged=False
        )


def _reconciled(low: Estimate, low_error: float, high: Estimate, high_error: float) -> Estimate:
    """Whatever a sampler misses makes its ln Z too low, so one that is plainly higher is better."""
    assert low.marginals is not None and high.marginals is not None
    assert low.errors is not None and high.errors is not None
    if high.log_z - low.log_z > 4 * math.hypot(low_error, high_error) + 0.02:
        return high.noted(_MISSED, converged=False)
    apart = abs(high.marginals - low.marginals) > 4 * np.hypot(low.errors, high.errors) + 0.01
    own, others = (1e-9 + (each.facts.standard_error or 0) ** 2 for each in (low, high))
    share, facts = others / (own + others), merged([low.facts, high.facts])
    facts = (
        replace(facts, converged=False, notes=(_MISSED,))
        if facts and apart.sum() > apart.size / 500
        else facts
    )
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
