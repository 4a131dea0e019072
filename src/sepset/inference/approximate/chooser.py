"""`method="approximate"`: try the engines in turn, and prefer those that can check themselves."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sepset.core.arrays import Flags
from sepset.core.diagnostics import merged
from sepset.core.machine import memory_limit
from sepset.core.vectors import LANES
from sepset.inference.approximate import exactly
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Approximation, Estimate, Optimum
from sepset.inference.approximate.field import Field
from sepset.inference.exact.job import make_job
from sepset.inference.optimisation.marginal_map import marginal_map
from sepset.inference.optimisation.search import best
from sepset.inference.propagation.belief_propagation import BeliefPropagation
from sepset.inference.propagation.bounds import above, lower_bound
from sepset.inference.propagation.mini_buckets import largest_affordable
from sepset.inference.sampling import chains
from sepset.inference.sampling.annealing import AnnealedImportance
from sepset.inference.sampling.blocks import sweep_seconds
from sepset.inference.sampling.gibbs import Gibbs, Sweeper
from sepset.inference.sampling.populations import Populations
from sepset.inference.sampling.weights import PRECISION, is_enough

_AGREEING = 0.02
"""The mean difference below which two methods' marginals bear each other out."""
_FEW = 6
"""Effective populations in a trial, below which their marginals are mostly noise."""
_UNCONFIRMED = "No sampler did well enough to confirm it."


@dataclass(frozen=True, kw_only=True)
class Approximate(Approximation):
    """The same as `method="approximate"`. An iteration is about the work of a Gibbs sweep."""

    def marginals(self, field: Field, budget: Budget) -> Estimate:
        return _in_parts(field, _as_work(field, budget), _marginals)

    def log_partition(self, field: Field, budget: Budget) -> Estimate:
        return _in_parts(field, _as_work(field, budget), _log_partition)

    def most_likely(self, field: Field, budget: Budget) -> Optimum:
        return best(field, _as_work(field, budget))

    def marginal_map(self, field: Field, budget: Budget, chosen: Flags) -> Optimum:
        return marginal_map(field, chosen, _as_work(field, budget))


def _as_work(field: Field, budget: Budget) -> Budget:
    return budget.as_work(sweep_seconds(field))


def _can_sample(field: Field, budget: Budget) -> bool:
    """Whether there is room for the sweeps without which samples would say little."""
    return 25 * sweep_seconds(field) < budget.left and 8000 * len(field.unary) < memory_limit()


def _in_parts(
    field: Field, budget: Budget, approximately: Callable[[Field, Budget], Estimate]
) -> Estimate:
    """Parts that share no factor are answered apart, and exactly if they are narrow."""
    totalling = approximately is _log_partition
    # A whole model has been tried exactly already, so a second order is worth only a moment.
    worth_an_order = field.layout is None or 1e-4 * field.count < budget.left
    if worth_an_order and (seconds := exactly.seconds_for(field.order)) < budget.left / 3 + 2e-3:
        budget.charge(seconds)
        totals = exactly.solved(
            field, make_job(field.graph, () if totalling else None), field.order
        )
        log_z = float(totals.log_z[0, 0])
        return Estimate(None, totals.posterior[0, :, 0], None, log_z, log_z, log_z)
    if not (halves := field.halves()):
        return approximately(field, budget)
    both = [_in_parts(half, budget.share(share), approximately) for half, share in halves]
    diagnostics = merged([each.diagnostics for each in both], adding=totalling)
    if totalling:
        sums = field.constant + np.sum(
            [(each.log_z, each.lower, each.upper) for each in both], axis=0
        )
        return Estimate(diagnostics, None, None, *sums.tolist())
    marginals, errors = np.zeros((2, len(field.unary)))
    for (half, _), each in zip(halves, both, strict=True):
        marginals[half.source.places] = each.marginals
        errors[half.source.places] = 0 if each.errors is None else each.errors
    return Estimate(
        diagnostics,
        marginals,
        errors if diagnostics and diagnostics.standard_error is not None else None,
    )


def _messages(field: Field, budget: Budget, *, between_clusters: bool = False) -> Estimate:
    # Clusters are as large as leaves time for a few dozen iterations.
    size = largest_affordable(field, budget.left / 60) if between_clusters else None
    return BeliefPropagation(cluster_size=size, tol=1e-5).marginals(
        field, replace(budget, iterations=500)
    )


def _only_messages(field: Field, budget: Budget) -> Estimate:
    found = _messages(field, budget.share(0.9))
    settled = "The messages settled, but there" if found.facts.converged else "There"
    return found.noted(f"{settled} was no time to check by sampling.", converged=False)


def _better_messages(field: Field, budget: Budget, first: Estimate) -> tuple[Estimate, Estimate]:
    """Plain ones, for longer if they need it; and those between clusters, if they do better."""
    if not first.facts.converged and first.facts.iterations < 200 and budget.left > 0.01:
        again = _messages(field, budget.share(0.5))
        first = max(first, again, key=lambda each: each.facts.iterations)
    if 2e-5 * field.count > budget.left:
        return first, first
    larger = _messages(field, budget.share(0.9), between_clusters=True)
    settled = larger.facts.converged or (larger.facts.iterations > 20 and not first.facts.converged)
    return first, larger if settled else first


def _marginals(field: Field, budget: Budget) -> Estimate:
    """Weighted populations and Markov chains each get a trial, and the better gets the rest."""
    if not _can_sample(field, budget):
        return _only_messages(field, budget)
    if 2e-4 * field.count > budget.left and not field.has_zeros:  # Too large for two trials.
        messages = _messages(field, budget.share(0.25))
        chained = chains.run(Sweeper(Gibbs(), field, budget), budget.share(0.93))
        if (chained.facts.r_hat or 1) > 2 and (
            messages.facts.converged or chained.facts.iterations < 30
        ):
            return messages.noted(_UNCONFIRMED, converged=False)
        return _shrunk(field, chained, messages)
    messages = _messages(field, budget.share(0.05))
    weighted, sweep = Populations(field, budget, of_log_z=False), math.inf
    if weighted.latest.facts.converged and _variance(weighted.latest) < 1e-5:
        return _shrunk(field, weighted.finished(budget), messages)
    if 60 * sweep_seconds(field) < budget.left and (weighted.states or not field.has_zeros):
        sweeper = Sweeper(Gibbs(), field, budget, weighted.states[:4])
        if budget.affords(sweep := sweeper.seconds) > 40:
            chained = chains.run(sweeper, budget.share(0.18))
            noisier = weighted.effective > _FEW and _variance(chained) > _variance(weighted.latest)
            if sweeper.dispersed and (chained.facts.r_hat or 1) < chains.STUCK and not noisier:
                return _shrunk(field, _continued(sweeper, chained, budget), messages)
    if weighted.effective > _FEW:
        return _shrunk(field, weighted.finished(budget), messages)
    return _despite_modes(field, budget, messages, weighted, sweep)


def _continued(sweeper: Sweeper, trial: Estimate, budget: Budget) -> Estimate:
    return trial if is_enough(trial, PRECISION) else chains.run(sweeper, budget.share(0.95))


def _despite_modes(
    field: Field, budget: Budget, messages: Estimate, weighted: Populations, sweep: float
) -> Estimate:
    if 3000 * sweep < budget.left:
        tempered = Sweeper(Gibbs(), field, budget.share(0.2), tempered=True)
        if tempered.suits_tempering:
            trial = chains.run(tempered, budget.share(0.3))
            if (trial.facts.r_hat or 1) < 1.1:
                return _continued(tempered, trial, budget)
    stuck = len(weighted.states) < 4 or 30 * sweep > budget.left
    if stuck or messages.facts.converged:
        plain, larger = _better_messages(field, budget.share(1 if stuck else 0.4), messages)
        assert plain.marginals is not None and larger.marginals is not None
        apart = field.best_of(np.abs(larger.marginals - plain.marginals)).mean()
        if stuck or (larger.facts.converged and apart < _AGREEING):
            return larger.noted(_UNCONFIRMED, converged=False)
    weighted.run(budget.share(0.5))
    if weighted.effective > _FEW / 2:
        return weighted.finished(budget)
    # Each population ends in a likely state, and chains from those at least get the details right.
    sweeper = Sweeper(Gibbs(), field, budget, (weighted.states * 2 * LANES)[: 2 * LANES])
    sweeper.dispersed = False
    return chains.run(sweeper, budget.share(0.9))


def _variance(estimate: Estimate) -> float:
    return math.inf if estimate.errors is None else float(np.mean(estimate.errors**2))


def _shrunk(field: Field, sampled: Estimate, messages: Estimate) -> Estimate:
    """Move the samples' answer towards that of the messages, as far as their gap is only noise."""
    if not messages.facts.converged:
        return sampled
    assert (
        sampled.marginals is not None
        and sampled.errors is not None
        and messages.marginals is not None
    )
    gap = messages.marginals - sampled.marginals
    noise = np.add.reduceat(sampled.errors**2, field.first)
    share = min(1.0, noise.sum() / max(gap @ gap, 1e-300))
    # Where one variable's gap is plainly more than noise, the messages are wrong there.
    shares = share * np.minimum(1, 9 * noise / np.add.reduceat(gap**2, field.first).clip(1e-300))
    return sampled._replace(marginals=sampled.marginals + shares[field.variable_of] * gap)


def _log_partition(field: Field, budget: Budget) -> Estimate:
    """Two unbiased samplers, between certain bounds. Messages stand in if neither is reliable."""
    if not _can_sample(field, budget):
        found = _only_messages(field, budget.share(0.8))
        lower = lower_bound(field, budget) if 1e-7 * field.entries < budget.left else -math.inf
        return above(lower, found, 0)
    messages = _messages(field, budget.share(0.04))
    lower = lower_bound(field, budget.share(0.06))
    weighted = Populations(field, budget, of_log_z=True)
    if weighted.effective > 2.5:
        found = weighted.finished(budget)
    else:
        cooled = (
            AnnealedImportance().estimate(field, budget.share(0.5))
            if 150 * sweep_seconds(field) < budget.left
            else weighted.latest
        )
        found = (
            cooled
            if cooled.facts.converged
            else max(cooled, weighted.finished(budget.share(0.6)), key=lambda each: each.log_z)
        )
    upper = min(found.upper, weighted.upper)
    if not found.facts.converged and found.shortfall > 3:
        messages = _better_messages(field, budget, messages)[1]
        # Uneven weights make ln Z come out low, by an amount that their spread suggests.
        plausible = found.log_z < messages.log_z < min(upper, found.log_z + found.shortfall)
        settled = messages.facts.converged or (
            found.shortfall > 100 and messages.facts.iterations > 20
        )
        if found.log_z == -math.inf or (plausible and settled):
            found = messages.noted(_UNCONFIRMED, converged=False)
    found = found._replace(log_z=min(found.log_z, upper), upper=upper)
    return above(lower, found, found.facts.standard_error or 0)
