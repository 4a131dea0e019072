"""`MeanField`: the closest product of independent variables, and its lower bound on ln Z."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sepset.core import options
from sepset.core.arrays import Floats, Ints, weighted_log
from sepset.core.compiler import helper, kernel
from sepset.core.diagnostics import Diagnostics
from sepset.core.factor_graph import Factors, Incidence
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Approximation, Estimate
from sepset.inference.approximate.field import Field
from sepset.inference.optimisation.search import possible_state


@dataclass(frozen=True, kw_only=True)
class MeanField(Approximation):
    """Coordinate ascent on a lower bound on ln Z. Its marginals are usually too confident.

    It starts from uniform marginals, or where tables have zeros, from one possible joint state.

    tol: stop when no probability changes by more.
    """

    tol: float = 1e-9

    usual_iterations = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        options.amount(self.tol, "tol")

    def marginals(self, field: Field, budget: Budget) -> Estimate:
        return self.starting_at(
            field, budget, possible_state(field) if field.positive.size else None
        )

    log_partition = marginals

    def starting_at(self, field: Field, budget: Budget, states: Ints | None) -> Estimate:
        graph, marginals = field.graph, field.normalised(np.where(field.possible, 0.0, -np.inf))
        if states is not None:
            marginals.fill(0)
            marginals[field.first + states] = 1
        room = np.empty((2, max(graph.arrays.size.max(initial=0), field.cards.max())))
        arguments = graph.arrays, graph.incidence, graph.state_start, field.logs, field.unary
        each = 3e-9 * graph.arrays.size[graph.owner].sum() + 6e-8 * field.count + 1e-5
        sweeps, change, energy = 0, math.inf, 0.0
        for _ in budget.turns(each, "Mean field"):
            (change, energy), sweeps = _sweep(*arguments, marginals, room), sweeps + 1
            if change < self.tol:
                break
        own = marginals[field.possible] @ field.unary[field.possible]
        bound = float(field.constant + energy + own - weighted_log(marginals, marginals))
        return Estimate(
            Diagnostics("mean field", change < self.tol, sweeps),
            marginals,
            log_z=bound,
            lower=bound,
        )


@kernel
def _sweep(
    graph: Factors,
    around: Incidence,
    first: Ints,
    logs: Floats,
    unary: Floats,
    marginals: Floats,
    room: Floats,
) -> tuple[float, float]:
    """Gives the largest change, and the factors' expected score afterwards."""
    change, energy, weights, scores = 0.0, 0.0, room[0], room[1]
    for variable in range(graph.cards.size):
        card, own = graph.cards[variable], marginals[first[variable] :]
        for state in range(card):
            scores[state] = unary[first[variable] + state]
        for i in range(around.first[variable], around.first[variable + 1]):
            factor, stride = around.factor[i], graph.stride[around.member[i]]
            _product(graph, factor, variable, first, marginals, weights)
            for entry in range(graph.size[factor]):
                if weights[entry] > 0:
                    scores[entry // stride % card] += (
                        weights[entry] * logs[graph.offset[factor] + entry]
                    )
        top, whole = -np.inf, 0.0
        for state in range(card):
            top = max(top, scores[state])
        for state in range(card):
            scores[state] = math.exp(scores[state] - top)
            whole += scores[state]
        for state in range(card):
            change = max(change, abs(scores[state] / whole - own[state]))
            own[state] = scores[state] / whole
    for factor in range(graph.offset.size):
        _product(graph, factor, -1, first, marginals, weights)
        for entry in range(graph.size[factor]):
            energy += (
                weights[entry] * logs[graph.offset[factor] + entry] if weights[entry] > 0 else 0.0
            )
    return change, energy


@helper
def _product(
    graph: Factors, factor: int, without: int, first: Ints, marginals: Floats, out: Floats
) -> None:
    """For each entry, the probability of the other variables' states. It is zero only if one is."""
    out[0], length = 1.0, 1
    for i in range(graph.start[factor + 1] - 1, graph.start[factor] - 1, -1):
        variable = graph.variable[i]
        for state in range(graph.cards[variable] - 1, -1, -1):
            p = 1.0 if variable == without else marginals[first[variable] + state]
            for j in range(length):
                out[state * length + j] = max(p * out[j], 1e-300) if p > 0 and out[j] > 0 else 0.0
        length *= graph.cards[variable]
