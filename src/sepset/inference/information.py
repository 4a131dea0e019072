"""Entropy, mutual information and KL divergence, all in nats."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from sepset.core.arrays import Floats, log, weighted_log
from sepset.core.errors import ModelError, TooLarge, listing
from sepset.core.graphs import names_in, require_same_variables
from sepset.core.results import Nats
from sepset.inference.evidence import Given, condition
from sepset.inference.exact.job import make_job
from sepset.inference.exact.solver import Problem, solve
from sepset.inference.exact.tape import NODES, SUMMED, TABLE, scope_of
from sepset.inference.methods import Method
from sepset.inference.queries import impossible, joints, log_normaliser, posterior
from sepset.models.base import Model, require_model
from sepset.models.network import as_tables

Names = str | Sequence[str]

_SECONDS_A_QUERY, _LARGE_LOGARITHM = 1e-3, 300


def entropy(
    model: Model,
    variables: Names | None = None,
    given: Given | None = None,
    *,
    knowing: Names = (),
    do: Given | None = None,
    method: Method = "exact",
) -> Nats:
    """The entropy of these variables together, or of the whole model, under the evidence.

    knowing: variables to condition on, averaged over their states: H(variables | knowing).
    """
    if variables is not None:
        joint = _joint(model, (variables, knowing), given, do, method)
        return Nats(max(0.0, _entropy(joint) - _entropy(joint.sum(axis=0))))
    model = as_tables(model)
    problem = condition(model, given, do, method)
    totals = solve(problem, make_job(problem.graph, counted_from=0))
    if totals.log_z[0, 0] == -math.inf:
        raise impossible(model, given, do)
    counts, logs = totals.counts[0], problem.parameters.logs[0]
    coarse = logs[counts > 1e-12].min(initial=0) < -_LARGE_LOGARITHM
    whole = _by_chain_rule(problem) if coarse else totals.log_z[0, 0] - _expected(counts, logs)
    known = entropy(model, knowing, given, do=do, method=method) if _names(knowing) else 0.0
    return Nats(max(0.0, whole - known))


def _by_chain_rule(problem: Problem) -> float:
    """Costlier than ln Z - E ln weight, but that is a small difference of two huge numbers."""
    route = problem.find_route(make_job(problem.graph, None))
    assert route
    tape, cutset = route.whole_case().tape, list(route.cutset)
    steps = [step for step in tape.nodes[1 : tape.cells[NODES]] if step[TABLE] < 0 <= step[SUMMED]]
    families = [[*cutset, *scope_of(tape, step).tolist(), int(step[SUMMED])] for step in steps]
    families += [cutset[: index + 1] for index in range(len(cutset))]
    total = 0.0
    for family, table in zip(families, _posteriors(problem, families), strict=True):
        total += _entropy(table) - _entropy(
            table.reshape(-1, problem.graph.cards[family[-1]]).sum(1)
        )
    return total


def mutual_information(
    model: Model,
    a: Names,
    b: Names,
    given: Given | None = None,
    *,
    knowing: Names = (),
    do: Given | None = None,
    method: Method = "exact",
) -> Nats:
    """I(a; b | knowing) under the evidence: how much learning one reduces the other's entropy."""
    joint = _joint(model, (a, b, knowing), given, do, method)
    parts = [log(joint.sum(axis, keepdims=True)) for axis in ((0, 1), 0, 1)]
    with np.errstate(invalid="ignore"):
        return Nats(max(0.0, _expected(joint, log(joint) + parts[0] - parts[1] - parts[2])))


def kl_divergence(p: Model, q: Model, method: Method = "exact") -> Nats:
    """KL(p || q) between models of the same variables. inf if q rules out what p allows."""
    p, q = as_tables(p), as_tables(q)
    places = _places_in(p, q)
    problem, graph = condition(p, None, None, method), q.layout.graph
    own_entropy, numbers = entropy(p, method=method), [p.layout.numbers[v] for v in q.variables]
    scopes = [[numbers[member] for member in scope] for scope in graph.scopes]
    tables = [np.empty(0)]
    for scope, offset, size in zip(
        graph.scopes, graph.arrays.offset, graph.arrays.size, strict=True
    ):
        table = q.parameters.logs[0, offset : offset + size].reshape(
            [graph.cards[v] for v in scope]
        )
        tables.append(table[np.ix_(*(places[member] for member in scope))].reshape(-1))
    expected = _expected(np.concatenate(_posteriors(problem, scopes)), np.concatenate(tables))
    return Nats(max(0.0, log_normaliser(q, method) - q.log_scale - expected - own_entropy))


def _posteriors(problem: Problem, scopes: list[list[int]]) -> list[Floats]:
    """From one pass, unless the scopes together make the graph wide."""
    seconds = min(problem.limits.seconds, _SECONDS_A_QUERY * len(scopes))
    try:
        hurried = problem._replace(limits=problem.limits._replace(seconds=seconds))
        together = joints(hurried, scopes).counts[0] if scopes else np.empty(0)
    except TooLarge:
        return [joints(problem, [scope]).counts[0] for scope in scopes]
    return np.split(together, np.cumsum(problem.graph.sizes_of(scopes), dtype=int))[:-1]


def _places_in(p: Model, q: Model) -> list[list[int]]:
    """For each of q's variables, where it has each of p's states."""
    require_model(p)
    require_model(q)
    require_same_variables(p.variables, q.variables, "The models")
    places = []
    for name in q.variables:
        found = [place for s in p.states(name) if (place := q.states(name).find(s)) is not None]
        if not len(found) == len(p.states(name)) == len(q.states(name)):
            raise ModelError(
                f"The models need the same states, but give {name!r} {listing(p.states(name))} and "
                f"{listing(q.states(name))}."
            )
        places.append(found)
    return places


def _joint(
    model: Model, groups: Sequence[Names], given: Given | None, do: Given | None, method: Method
) -> Floats:
    """The joint posterior, with an axis for each group of variables. The last may be empty."""
    require_model(model)
    names = list(map(_names, groups))
    if not all(names[:-1]):
        raise ModelError("Name at least one variable.")
    numbers = list(map(model.layout.number, names_in(sum(names, ()), "The variables")))
    shape = [math.prod(len(model.states(name)) for name in group) for group in names]
    return posterior(model, numbers, given, do, method).reshape(shape)


def _names(group: Names | None) -> tuple[str, ...]:
    listed = sorted(group) if isinstance(group, set | frozenset) else group
    return names_in(() if listed is None else listed, "The variables")


def _entropy(table: Floats) -> float:
    return -float(weighted_log(table.reshape(-1), table.reshape(-1)))


def _expected(weights: Floats, logs: Floats) -> float:
    return float(weights[weights > 0] @ logs[weights > 0])
