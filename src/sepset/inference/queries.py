"""Probabilities under one evidence set."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np

from sepset.core.arrays import Floats, ints, starts_of
from sepset.core.errors import ImpossibleEvidence, ModelError, NoExactMethod, TooLarge
from sepset.core.factor_graph import FactorGraph, Parameters
from sepset.core.machine import require_memory
from sepset.core.results import Nats
from sepset.core.states import describe
from sepset.inference.evidence import Given, Marginal, condition, entries
from sepset.inference.exact.job import Job, Totals, make_job
from sepset.inference.exact.planning import MANY_VARIABLES
from sepset.inference.exact.solver import Problem, solve
from sepset.inference.methods import Exact, Method
from sepset.models.base import Model
from sepset.models.network import BayesianNetwork

ADVICE = "Check those values, or fit with a prior, which rules out only structural zeros."

_SECONDS_TO_EXPLAIN = 0.5


@lru_cache(maxsize=256)
def _usual_job(graph: FactorGraph, target: int | None) -> Job:
    return make_job(graph, None if target is None else [target])


def posterior(
    model: Model,
    targets: Sequence[int] | None,
    given: Given | None,
    do: Given | None,
    method: Method = "exact",
    parameters: Parameters | None = None,
) -> Floats:
    """For each parameter vector: the targets' joint posterior, flat, or else every marginal."""
    problem = condition(model, given, do, method, parameters, targets)
    if targets is None or len(targets) == 1:
        # A job needs only the variables, which evidence leaves alone.
        graph, named = problem.base or problem.graph, len(model.layout.names)
        if targets is None and graph.variable_count > named:
            job = make_job(graph, range(named))
        elif graph.variable_count < MANY_VARIABLES / 10:
            job = _usual_job(graph, targets[0] if targets else None)
        else:
            job = make_job(graph, targets)
        totals = solve(problem, job, needs_z=False)
        answer = totals.posterior[:, :, 0]
    else:
        totals = joints(problem, [targets])
        answer = totals.counts
    if totals.log_z[0, 0] == -math.inf:
        raise impossible(model, given, do)
    return answer


def joints(problem: Problem, scopes: Sequence[Sequence[int]]) -> Totals:
    """The posterior over each scope, end to end, in `counts`."""
    totals = solve(*joint_job(problem, scopes), needs_z=False)
    # Counts that came through huge logarithms are coarse, and their sums drift from one.
    sizes = ints(problem.graph.sizes_of(scopes))
    sums = np.add.reduceat(totals.counts, starts_of(sizes)[:-1], axis=1).repeat(sizes, axis=1)
    np.divide(totals.counts, sums, out=totals.counts, where=sums > 0)
    return totals


def joint_job(problem: Problem, scopes: Sequence[Sequence[int]]) -> tuple[Problem, Job]:
    """The expected counts of a factor of ones are the posterior over its scope."""
    size = sum(problem.graph.sizes_of(scopes))
    require_memory(64 * size, "This joint distribution", "Ask about fewer variables at once.")
    wider = problem.plus(scopes, np.zeros(size))
    members = sorted({number for scope in scopes for number in scope})
    return wider, make_job(wider.graph, members, counted_from=problem.parameters.values.shape[1])


def require_event(given: Given | None) -> None:
    for name, value in entries(given, "given"):
        if isinstance(value, Marginal):
            raise ModelError(
                f"A fixed marginal is not an event, so it has no probability. Give {name!r} a "
                "state, a set of states or a Likelihood."
            )


def log_partition(
    model: Model, given: Given | None = None, *, do: Given | None = None, method: Method = "exact"
) -> Nats:
    require_event(given)
    problem = condition(model, given, do, method)
    return Nats(solve(problem, make_job(problem.graph)).log_z[0, 0] + problem.log_scale)


def log_evidence(
    model: Model, given: Given | None = None, *, do: Given | None = None, method: Method = "exact"
) -> Nats:
    weight = log_partition(model, given, do=do, method=method)
    return Nats(weight - log_normaliser(model, method))


def log_normaliser(model: Model, method: Method = "exact") -> float:
    """ln Z, which a model works out once."""
    if isinstance(model, BayesianNetwork):
        return 0.0
    if "log_z" not in vars(model):
        vars(model)["log_z"] = float(log_partition(model, method=method))
    log_z: float = vars(model)["log_z"]
    if log_z == -math.inf:
        raise impossible(model, {})
    return log_z


def impossible(
    model: Model,
    given: Given | None,
    do: Given | None = None,
    subject: str = "The evidence",
    advice: str | None = None,
) -> ImpossibleEvidence:
    """An error that names the observations in conflict, and where that is cheap, only those."""
    suspects = {name: v for name, v in (given or {}).items() if not isinstance(v, Marginal)}
    cost = len(suspects) * (model.layout.graph.factor_count + 300) * 1e-6
    try:
        for name in list(suspects) if cost < _SECONDS_TO_EXPLAIN else ():
            others = {other: value for other, value in suspects.items() if other != name}
            quickly = Exact(seconds=_SECONDS_TO_EXPLAIN / len(given or ()))
            with suppress(NoExactMethod):
                if log_partition(model, others, do=do, method=quickly) == -math.inf:
                    suspects = others
    except TooLarge:
        pass
    if not suspects:
        return ImpossibleEvidence(
            "The model's factors give weight 0 to every joint state, so it has no distribution."
        )
    setting = f" after setting {describe(do, do.values())}" if do else ""
    advice = advice or (ADVICE if isinstance(model, BayesianNetwork) else "Check those values.")
    return ImpossibleEvidence(
        f"{subject} is impossible: the model gives probability 0 to "
        f"{describe(suspects, suspects.values())}{setting}. {advice}"
    )
