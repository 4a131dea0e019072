"""`MiniBuckets`: bounds on ln Z, and approximate marginal MAP."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from sepset.core import options
from sepset.core.arrays import Flags
from sepset.core.diagnostics import Diagnostics
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Approximation, Estimate, Optimum
from sepset.inference.approximate.field import Contradiction, Field
from sepset.inference.optimisation.branching import Search
from sepset.inference.optimisation.marginal_map import marginal_map
from sepset.inference.optimisation.search import explore
from sepset.inference.propagation.mean_field import MeanField
from sepset.inference.propagation.mini_buckets import Elimination, sized


@dataclass(frozen=True, kw_only=True)
class MiniBuckets(Approximation):
    """Variable elimination that splits any bucket that is too large, which gives bounds.

    Its ln Z is the upper bound. An iteration is a pass that tightens it.

    cluster_size: the most entries of a mini-bucket. By default, what the time allows.
    """

    cluster_size: int | None = None

    usual_iterations = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cluster_size is not None:
            options.whole(self.cluster_size, "cluster_size", 1)

    def _tightened(self, field: Field, budget: Budget) -> tuple[Elimination, Estimate]:
        elimination = Elimination(
            field, sized(field, field.order.variables, self.cluster_size, min(budget.left, 20) / 10)
        )
        upper, passes, converged = elimination.tighten(budget)
        diagnostics = (
            None
            if elimination.is_exact
            else Diagnostics("weighted mini-buckets", converged, passes)
        )
        return elimination, Estimate(diagnostics, log_z=upper, upper=upper)

    def marginals(self, field: Field, budget: Budget) -> Estimate:
        elimination, estimate = self._tightened(field, budget.share(0.9))
        return estimate._replace(marginals=field.normalised(elimination.backwards()))

    def log_partition(self, field: Field, budget: Budget) -> Estimate:
        elimination, estimate = self._tightened(field, budget.share(0.7))
        if elimination.is_exact:
            return estimate
        lower = max(elimination.lower_bound(), lower_bound(field, budget))
        return estimate._replace(lower=min(lower, estimate.upper))

    def marginal_map(self, field: Field, budget: Budget, chosen: Flags) -> Optimum:
        return marginal_map(
            field, chosen, budget.as_work(2e-7 * field.entries + 0.01), self.cluster_size
        )

    def most_likely(self, field: Field, budget: Budget) -> Optimum:
        return self.marginal_map(field, budget, field.everything)


def lower_bound(field: Field, budget: Budget) -> float:
    """On ln Z: mean field's, from a good joint state and, if no table has a zero, from uniform."""
    lower, budget = -math.inf, replace(budget, iterations=50)
    search = Search(field)
    allowed = replace(budget.share(0.5, 0.01 + 2e-7 * field.entries), iterations=math.inf)
    if explore(search, allowed) == search.score == -math.inf:
        raise Contradiction
    if search.score > -math.inf:
        lower = MeanField(tol=1e-4).starting_at(field, budget.share(0.5), search.states).lower
    return (
        lower
        if field.positive.size
        else max(lower, MeanField(tol=1e-4).starting_at(field, budget, None).lower)
    )


def above(lower: float, estimate: Estimate, error: float) -> Estimate:
    """With a lower bound on ln Z. Samples that fall well short of it have missed something."""
    if estimate.facts.converged and estimate.log_z < lower - 3 * error - 1e-3:
        estimate = estimate.noted("The samples weigh less than a lower bound.", converged=False)
    return estimate._replace(log_z=max(estimate.log_z, lower), lower=lower)
