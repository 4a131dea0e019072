"""Sequential Monte Carlo from two proposals, since one can miss a mode and never know."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from sepset.core.arrays import Ints, log_sum
from sepset.core.diagnostics import merged
from sepset.core.factor_graph import NO_CHILD
from sepset.core.random import stream_keys
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Estimate
from sepset.inference.approximate.field import Field
from sepset.inference.exact import ordering
from sepset.inference.optimisation.tightening import sharpened
from sepset.inference.sampling.importance import NO_ROOM_FOR_A_MODE, Sampler
from sepset.inference.sampling.proposals import Proposal, bounded, propagated

_STRONG = 4.0
_MISSED = "Two proposals disagree, so either may have missed a mode."


class Populations:
    """Making it gives proposals a trial, until one does well."""

    def __init__(self, field: Field, budget: Budget, *, of_log_z: bool) -> None:
        sharp = sharpened(field, budget.share(0.12)) if field.strength > _STRONG else None
        self._forms = _candidates([field, sharp] if sharp else [field], budget.share(0.08, 1))
        self._of_log_z = of_log_z
        self._samplers = [
            self._tried(bounded(*self._forms[0], None, budget.share(0.2, 20)), budget)
        ]
        self.upper = self._best.upper
        if self._is_poor and len(self._forms) > 1 and budget.left:
            self._add(bounded(*self._forms[1], None, budget.share(0.12, 20)), budget)
        if self._is_poor and budget.left:
            self._add(propagated(field, self._forms[0][1], budget.share(0.12, 20)), budget)
        self.states = self._best.states

    @property
    def _is_poor(self) -> bool:
        return self.effective < max(self._best.found.count / 5, 6)

    def _add(self, proposal: Proposal, budget: Budget) -> None:
        """It comes first if its weights are more even, unless it plainly misses some."""
        own, self.upper = self._tried(proposal, budget), min(self.upper, proposal.upper)
        unlike = self.latest.log_z - own.latest.log_z > 3 * own.found.relative_error + 0.1
        better = own.found.effective > self.effective and not (unlike and self.effective > 2)
        self._samplers = [own, self._best] if better else [self._best, own]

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
        upper = min(self.upper, *(each.upper for each in self._samplers))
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


def _candidates(fields: Sequence[Field], budget: Budget) -> list[tuple[Field, Ints]]:
    """Of forms and orders: the best by its bound, then the next by a trial, and by its bound."""
    field = fields[0]
    if 3e-5 * field.count > budget.left + 0.02:
        return [(fields[-1], field.order.variables)]
    bearing = field.graph.arrays.child == NO_CHILD
    skeleton, ranks = field.skeleton._replace(factors=bearing), np.arange(1.0, field.count + 1)
    noise = budget.random.uniform(0.7, 1.4, field.count)
    found = [field.order, ordering.greedy(skeleton, ordering.WEIGHTED_MIN_FILL, noise)]
    found += [
        ordering.greedy(skeleton, ordering.SWEEP, each) for each in (ranks, ranks[::-1].copy())
    ]
    orders = {order.variables.tobytes(): order.variables for order in found}.values()
    pairs, seconds = list(product(fields, orders)), budget.left / 2
    budget.charge(1e-9 * sum(order.effort for order in found))

    def tried(pair: tuple[Field, Ints]) -> tuple[float, tuple[int, float]]:
        """The bound; and how many small populations die out, and how low the others' ln Z is."""
        quick = replace(budget.share(1, 10 * seconds / len(pairs)), iterations=1)
        proposal = bounded(*pair, None, quick)
        budget.charge(128 * proposal.seconds)
        keys = stream_keys(budget.random, 4)
        logs = np.array([log_sum(proposal.draw(key, 32, resample=True)[1]) for key in keys])
        return proposal.upper, (int(np.isinf(logs).sum()), -float(logs[logs > -np.inf].sum()))

    first, *others = sorted(zip(map(tried, pairs), pairs, strict=True), key=lambda each: each[0])
    others = others or [first]
    return [first[1], min(others, key=lambda each: each[0][1])[1], others[0][1]]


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
