"""The most probable joint states."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from sepset.core import options
from sepset.core.arrays import Ints
from sepset.core.errors import ModelError
from sepset.core.factor_graph import FactorGraph
from sepset.core.graphs import names_in
from sepset.core.machine import require_memory
from sepset.core.results import Assignment
from sepset.core.states import State
from sepset.inference.evidence import Given, condition
from sepset.inference.exact.job import Job, make_job
from sepset.inference.exact.ranking import best_states
from sepset.inference.exact.solver import solve
from sepset.inference.methods import Method
from sepset.inference.queries import impossible
from sepset.models.base import Model, require_model
from sepset.models.network import as_tables

Over = str | Sequence[str] | None


def most_likely(
    model: Model,
    given: Given | None = None,
    over: Over = None,
    method: Method = "exact",
    *,
    do: Given | None = None,
) -> Assignment:
    """The most probable joint state of every variable, observed ones included.

    Numbers are integrated out, and are not in the answer.

    over: only these variables, with the others summed out (marginal MAP). That is another question
        than the best joint state's part, and often a far costlier one.
    """
    numbers = chosen_numbers(model, over)
    problem = condition(model, given, do, method, targets=numbers)
    totals = solve(problem, choosing_job(model, problem.graph, numbers))
    if totals.log_z[0, 0] == -math.inf:
        raise impossible(model, given, do)
    cards = problem.graph.arrays.cards[slice(None) if numbers is None else numbers]
    states = np.flatnonzero(totals.posterior) - (cards.cumsum() - cards)
    return _assignment(model, numbers, states, totals.log_z[0, 0] + problem.log_scale)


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
        _assignment(model, numbers, states[numbers or slice(None)], score + problem.log_scale)
        for score, states in found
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


def _assignment(model: Model, numbers: list[int] | None, states: Ints, score: float) -> Assignment:
    names, domains = model.layout.names, model.layout.domains
    pairs = zip(numbers or range(len(names)), states.tolist(), strict=True)
    return Assignment({names[number]: domains[number][state] for number, state in pairs}, score)
