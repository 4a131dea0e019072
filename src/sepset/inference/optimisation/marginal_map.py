"""The best states of some variables, with the others summed out."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sepset.core.arrays import Flags, Ints
from sepset.core.diagnostics import Diagnostics
from sepset.inference.approximate import exactly
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Optimum, rounding
from sepset.inference.approximate.field import Contradiction, Field
from sepset.inference.exact.ordering import Order, best_order
from sepset.inference.optimisation.search import best, guided
from sepset.inference.propagation.mean_field import MeanField
from sepset.inference.propagation.mini_buckets import Elimination, sized


def _summing_first(field: Field, chosen: Flags) -> Order:
    order = best_order(field.skeleton._replace(last=chosen), 3e7)
    return order._replace(
        variables=order.variables[np.argsort(chosen[order.variables], kind="stable")]
    )


def marginal_map(
    field: Field, chosen: Flags, budget: Budget, cluster_size: int | None = None
) -> Optimum:
    """Mini-buckets give the bound and some candidates. The best is then improved piece by piece."""
    order, budget = _summing_first(field, chosen).variables, replace(budget, iterations=math.inf)
    elimination = Elimination(field, sized(field, order, cluster_size, budget.left / 8), chosen)
    budget.charge(2 * elimination.seconds)
    if (bound := elimination.forwards(1.0)) == -math.inf:
        raise Contradiction
    summed = int(np.count_nonzero(~chosen))
    candidates = [
        *guided(elimination, 30 / field.strength, budget.share(0.1), summed)[:4],
        best(field, budget.share(0.2, 2)).states,
    ]
    states, score = _best_of(field, chosen, candidates, ~field.everything, budget)
    if score == -math.inf:  # Even the sum for one candidate is too wide.
        states = candidates[-1]
        rest = field.holding(states, chosen)
        score = MeanField().starting_at(rest, budget, _within(rest, states)).lower
        note = "The sum over the other variables is too wide, so log_score is a lower bound on it."
        return Optimum(states, score, bound, Diagnostics("mini-buckets", False, notes=(note,)))
    members, width, failures, turns = order[summed:], 8, 0, 0
    while (
        budget.left and bound > score + rounding(score) and failures < 20 + 8 * len(members) / width
    ):
        free = ~field.everything
        near = (
            np.roll(members, -budget.random.integers(len(members)))
            if turns % 2
            else budget.random.permutation(members)
        )
        free[near[:width]] = True
        found, better = _best_of(field, chosen, [states], free, budget.share(0.02))
        if better > -math.inf and width >= len(members):
            return Optimum(found, better, better, Diagnostics("mini-buckets", True, turns))
        width = width + 1 if better > -math.inf else max(1, width * 3 // 4)
        failures, turns = 0 if better > score + rounding(score) else failures + 1, turns + 1
        states, score = (found, better) if better > score else (states, score)
    return Optimum(
        states,
        score,
        max(bound, score),
        Diagnostics("mini-buckets and local search", bool(budget.left), turns),
    )


def _within(part: Field, states: Ints) -> Ints:
    """Joint states of a field's source, as the field's."""
    source = part.source
    wanted = source.graph.state_start[source.variables] + states[source.variables]
    return np.asarray(np.searchsorted(source.places, wanted) - part.first)


def _best_of(
    field: Field, chosen: Flags, candidates: Iterable[Ints], free: Flags, budget: Budget
) -> tuple[Ints, float]:
    """The best, with its `free` variables at their best. It scores -inf if all are too dear."""
    winner, score = np.zeros(field.count, np.int64), -math.inf
    for states in candidates:
        with suppress(Contradiction):
            rest = field.holding(states, chosen & ~free)
            own = chosen[rest.source.variables]
            order = _summing_first(rest, own)
            budget.charge(1e-3 + 1e-9 * order.effort)
            if exactly.seconds_for(order) < 0.01 + budget.left / 4:
                budget.charge(exactly.seconds_for(order))
                found, value = exactly.best_exactly(rest, order, own)
                winner, score = (
                    (rest.source_states(found), value) if value > score else (winner, score)
                )
    return winner, score
