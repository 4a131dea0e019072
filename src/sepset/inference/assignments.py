"""The most probable joint states."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.core import options
from sepset.core.arrays import Ints
from sepset.core.errors import ModelError
from sepset.core.factor_graph import FactorGraph
from sepset.core.graphs import names_in
from sepset.core.machine import require_memory
from sepset.core.results import Assignment
from sepset.core.states import State
from sepset.inference.approximate.field import Contradiction, Field
from sepset.inference.evidence import Given, condition
from sepset.inference.exact.job import Job, chosen_states, make_job
from sepset.inference.exact.planning import AUTOMATIC, MANY_VARIABLES, plan_for
from sepset.inference.exact.ranking import best_states
from sepset.inference.exact.solver import solve, solve_by_route, solve_on_shared_order
from sepset.inference.methods import Method
from sepset.inference.optimisation.search import proved_best
from sepset.inference.queries import impossible
from sepset.models.base import Model, require_model
from sepset.models.network import BayesianNetwork, as_tables

Over = str | Sequence[str] | None

_WORTH_A_SEARCH = 0.05
"""Seconds of elimination."""


def most_likely(
    model: Model,
    given: Given | None = None,
    over: Over = None,
    method: Method = "exact",
    *,
    do: Given | None = None,
) -> Assignment:
    numbers = chosen_numbers(model, over)
    problem = condition(model, given, do, method, targets=numbers)
    job = choosing_job(model, problem.graph, numbers)
    may_search = job.in_logs and problem.limits is AUTOMATIC
    totals = route = None
    if not may_search or is_narrow(model):
        totals = solve_on_shared_order(problem, job)
        route = None if totals else problem.find_route(job)
        may_search = may_search and route is not None and route.seconds > _WORTH_A_SEARCH
    if may_search:
        try:
            field = Field.of(problem, None, model.layout)
            if found := proved_best(field):
                return assignment(model, numbers, field.source_states(found.states), found.score)
        except Contradiction:
            raise impossible(model, given, do) from None
        if route is None:
            route = problem.find_route(job)
        elif route.feasible:
            route = route.recorded()  # The search used the scratch tape.
    totals = totals or solve_by_route(problem, job, route)
    if totals.log_z[0, 0] == -math.inf:
        raise impossible(model, given, do)
    states = chosen_states(job, totals, numbers)
    return assignment(model, numbers, states, totals.log_z[0, 0] + problem.log_scale)


def is_narrow(model: Model) -> bool:
    """Whether elimination is the thing to try first. Evidence often prunes a Bayesian network."""
    graph = model.layout.graph
    if isinstance(model, BayesianNetwork):
        return True
    return graph.variable_count <= MANY_VARIABLES and plan_for(graph).is_narrow


def k_best(
    model: Model,
    k: int,
    given: Given | None = None,
    over: Over = None,
    method: Method = "exact",
    *,
    do: Given | None = None,
) -> list[Assignment]:
    """The k most probable joint states, best first; fewer if no more are possible."""
    numbers, k = chosen_numbers(model, over), options.whole(k, "k", 1)
    problem = condition(model, given, do, method, targets=numbers)
    cards = problem.graph.arrays.cards[slice(None) if numbers is None else numbers]
    possible = min(k, 2 ** min(np.log2(cards).sum(), 100))
    require_memory(possible * (400 + 100 * len(cards)), f"The {k:,} best states", "Ask for fewer.")
    found = best_states(problem, choosing_job(model, problem.graph, numbers), min(k, 1 << 60))
    if not found:
        raise impossible(model, given, do)
    return [
        assignment(model, numbers, states, score + problem.log_scale) for score, states in found
    ]


def max_marginals(
    model: Model, given: Given | None = None, method: Method = "exact", *, do: Given | None = None
) -> dict[str, dict[State, float]]:
    """By variable and state, the `log_score` of the best joint state that has it, or -inf."""
    model = as_tables(model)
    problem = condition(model, given, do, method)
    totals = solve(problem, make_job(problem.graph, None, maximised=None))
    if totals.log_z[0, 0] == -math.inf:
        raise impossible(model, given, do)
    scores = iter((totals.posterior[0, :, 0] + totals.log_z[0, 0] + problem.log_scale).tolist())
    return {
        name: dict(zip(states, scores, strict=False))
        for name, states in model.layout.states.items()
    }


def numbers_of(model: Model, over: Over) -> list[int] | None:
    if over is None:
        return None
    names = names_in(
        sorted(over) if isinstance(over, set | frozenset) else over, "The variables of over="
    )
    if not names:
        raise ModelError("over= needs at least one variable. Leave it out for all of them.")
    return [model.layout.number(name, "in over=") for name in names]


def chosen_numbers(model: Model, over: Over) -> list[int] | None:
    """None for every variable of the model's graph."""
    require_model(model)
    layout, numbers = model.layout, numbers_of(model, over)
    if not layout.names:
        raise ModelError(
            "Every variable is a number, so there is no state to choose. Use marginals."
        )
    return numbers or (None if layout.only_tables else list(range(len(layout.names))))


def choosing_job(model: Model, graph: FactorGraph, numbers: list[int] | None) -> Job:
    maximised, layout = numbers, model.layout
    if (
        numbers
        and len(numbers) == len(layout.names)
        and graph.variable_count == layout.graph.variable_count
    ):
        # A helper that follows from the variables has one state to sum over, so its best will do.
        maximised = [*numbers, *layout.determined]
    everything = maximised is None or len(maximised) == graph.variable_count
    return make_job(graph, numbers, maximised=None if everything else maximised, choose=True)


def assignment(
    model: Model, numbers: list[int] | None, states: Ints, score: float, *doubts: Any
) -> Assignment:
    """From every variable's state. An answer that is not exact has a bound and diagnostics."""
    names, domains, known = model.layout.names, model.layout.domains, states.tolist()
    chosen = numbers or range(len(names))
    return Assignment({names[each]: domains[each][known[each]] for each in chosen}, score, *doubts)
