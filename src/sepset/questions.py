"""The questions about one evidence set: exact or approximate, and with credible intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sepset.core import options
from sepset.core.arrays import Floats
from sepset.core.errors import ModelError, listing
from sepset.core.results import Assignment, Distribution, Marginals, Nats
from sepset.data.tables import Data
from sepset.inference import assignments, queries
from sepset.inference.answers import all_answers, answer, targets_in
from sepset.inference.approximate.chooser import Approximate
from sepset.inference.approximate.engine import Approximation
from sepset.inference.approximate.verbs import Question
from sepset.inference.evidence import Given
from sepset.inference.methods import Exact, Method
from sepset.inference.queries import posterior
from sepset.learning.parameters.posterior import parameter_draws
from sepset.models.base import Model, require_model
from sepset.models.network import BayesianNetwork, require_network

AnyMethod = Method | Approximation


def query(
    model: Model,
    target: str | Sequence[str],
    given: Given | None = None,
    do: Given | None = None,
    method: AnyMethod = "exact",
    *,
    time_limit: float | None = None,
    max_iter: int | None = None,
    seed: int | None = None,
    interval: float | None = None,
    data: Data = None,
) -> Any:
    """The distribution of one variable, or the joint distribution of several.

    It is a `Distribution` over states, or a `NumericDistribution` over numbers.

    given: by variable, a state or a number, a set of states, a `Likelihood` or a `Marginal`.
    do: by variable, a value that is imposed, not observed; or probabilities or a CPD that
        replace the variable's own.
    method: "exact" answers exactly or raises `TooLarge`. "approximate" gives the best answer that
        the budget allows, and an object such as `Gibbs()` is one method.
    time_limit, max_iter, seed: an approximate method's budget, in seconds (10 by default) or in
        iterations, and its random numbers. With `max_iter` alone the answer is reproducible.
    interval: a level such as 0.9, for a fitted model: the answer's `.intervals` then say how far
        the amount of data leaves each probability open.
    data: for an interval from a saved model, the incomplete rows that it was fitted to.
    """
    names = targets_in(model, target)
    method = _chosen(
        model, method, time_limit, max_iter, seed, spread=interval is not None or data is not None
    )
    if isinstance(method, Approximation):
        return Question(model, given, do, method).query(names)
    if _is_plain(interval, data):
        return answer(model, names, given, do, method)
    numbers = list(map(_with_spread(model).layout.number, names))
    values, bounds = _bounded(model, numbers, given, do, method, interval, data)
    return Distribution(names, [model.layout.domains[n] for n in numbers], values, bounds=bounds)


def marginals(
    model: Model,
    given: Given | None = None,
    do: Given | None = None,
    method: AnyMethod = "exact",
    *,
    time_limit: float | None = None,
    max_iter: int | None = None,
    seed: int | None = None,
    interval: float | None = None,
    data: Data = None,
) -> Marginals:
    """Every variable's distribution, from one pass. The options are those of `query`."""
    method = _chosen(
        model, method, time_limit, max_iter, seed, spread=interval is not None or data is not None
    )
    if isinstance(method, Approximation):
        return Question(model, given, do, method).marginals()
    if _is_plain(interval, data):
        return all_answers(model, given, do, method)
    values, bounds = _bounded(_with_spread(model), None, given, do, method, interval, data)
    layout = model.layout
    return Marginals(
        layout.numbers, layout.domains, layout.graph.state_start, values, bounds=bounds
    )


def log_partition(
    model: Model,
    given: Given | None = None,
    *,
    do: Given | None = None,
    method: AnyMethod = "exact",
    time_limit: float | None = None,
    max_iter: int | None = None,
    seed: int | None = None,
) -> Nats:
    """ln of the total weight of the joint states that agree with `given`, or -inf if none does."""
    method = _chosen(model, method, time_limit, max_iter, seed)
    if isinstance(method, Approximation):
        return Question(model, given, do, method).log_partition()
    return queries.log_partition(model, given, do=do, method=method)


def log_evidence(
    model: Model,
    given: Given | None = None,
    *,
    do: Given | None = None,
    method: AnyMethod = "exact",
    time_limit: float | None = None,
    max_iter: int | None = None,
    seed: int | None = None,
) -> Nats:
    """ln P(given), which is -inf for impossible evidence. For numbers it is a density."""
    method = _chosen(model, method, time_limit, max_iter, seed)
    if isinstance(method, Approximation):
        return Question(model, given, do, method).log_evidence()
    return queries.log_evidence(model, given, do=do, method=method)


def most_likely(
    model: Model,
    given: Given | None = None,
    over: assignments.Over = None,
    method: AnyMethod = "exact",
    *,
    do: Given | None = None,
    time_limit: float | None = None,
    max_iter: int | None = None,
    seed: int | None = None,
) -> Assignment:
    """The most probable joint state of every variable, observed ones included.

    Numbers are integrated out, and are not in the answer. By default it comes with a proof, from
    elimination, a graph cut or a search, or else raises `TooLarge`. The rest is as for `query`.

    over: only these variables, with the others summed out (marginal MAP). That is another question
        than the best joint state's part, and often a far costlier one.
    """
    method = _chosen(model, method, time_limit, max_iter, seed)
    if isinstance(method, Approximation):
        return Question(model, given, do, method).most_likely(over)
    return assignments.most_likely(model, given, over, method, do=do)


def _chosen(
    model: Model,
    method: AnyMethod,
    time_limit: float | None,
    max_iter: int | None,
    seed: int | None,
    *,
    spread: bool = False,
) -> AnyMethod:
    """A verb's own budget and seed take the place of its method's."""
    require_model(model)
    if isinstance(method, Exact) or (isinstance(method, str) and method == "exact"):
        if time_limit is not None or max_iter is not None:
            raise ModelError(
                "time_limit= and max_iter= are for method='approximate'. To limit an exact answer, "
                "use method=Exact(seconds=)."
            )
        return method
    method = Approximate() if isinstance(method, str) and method == "approximate" else method
    if not isinstance(method, Approximation):
        raise ModelError(
            "method= is 'exact', 'approximate', or an object such as Exact() or Gibbs(), not "
            f"{method!r:.60}."
        )
    if spread:
        raise ModelError(
            "interval= needs an exact method, since it answers for many draws of the parameters."
        )
    given: dict[str, Any] = {"time_limit": time_limit, "max_iter": max_iter, "seed": seed}
    return replace(method, **{name: value for name, value in given.items() if value is not None})


def _is_plain(interval: float | None, data: Data) -> bool:
    if interval is None and data is not None:
        raise ModelError("data= serves interval=. To answer for each row of a table, use predict.")
    return interval is None


def _with_spread(model: Model) -> BayesianNetwork:
    model = require_network(model, "An interval")
    if model.densities:
        raise ModelError(
            f"interval= covers CPDs that are learned from counts, which {listing(model.densities)} "
            "is not. For the spread of a number itself, use the answer's .quantile."
        )
    return model


def _bounded(
    model: Model,
    targets: Sequence[int] | None,
    given: Given | None,
    do: Given | None,
    method: Method,
    interval: float | None,
    data: Data,
) -> tuple[Floats, Floats | None]:
    values = posterior(model, targets, given, do, method)[0]
    tail = (1 - options.fraction(interval, "interval")) / 2
    model = _with_spread(model)
    draws = model.layout.parameters(parameter_draws(model, data))
    low, high = np.quantile(
        posterior(model, targets, given, do, method, draws), [tail, 1 - tail], axis=0
    )
    return values, np.array([np.minimum(low, values), np.maximum(high, values)])
