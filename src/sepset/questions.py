"""`query` and `marginals`: exact inference, with the uncertainty of learning on request."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.core import options
from sepset.core.arrays import Floats
from sepset.core.errors import ModelError, listing
from sepset.core.results import Distribution, Marginals
from sepset.data.tables import Data
from sepset.inference.answers import all_answers, answer, targets_in
from sepset.inference.evidence import Given
from sepset.inference.methods import Method
from sepset.inference.queries import posterior
from sepset.learning.parameters.posterior import parameter_draws
from sepset.models.base import Model, require_model
from sepset.models.network import BayesianNetwork, require_network


def query(
    model: Model,
    target: str | Sequence[str],
    given: Given | None = None,
    do: Given | None = None,
    method: Method = "exact",
    *,
    interval: float | None = None,
    data: Data = None,
) -> Any:
    """The distribution of one variable, or the joint distribution of several.

    It is a `Distribution` over states, or a `NumericDistribution` over numbers.

    given: by variable, a state or a number, a set of states, a `Likelihood` or a `Marginal`.
    do: by variable, a value that is imposed, not observed; or probabilities or a CPD that
        replace the variable's own.
    interval: a level such as 0.9, for a fitted model: the answer's `.intervals` then say how far
        the amount of data leaves each probability open.
    data: for an interval from a saved model, the incomplete rows that it was fitted to.
    """
    names = targets_in(model, target)
    if _is_plain(interval, data):
        return answer(model, names, given, do, method)
    numbers = list(map(_with_spread(model).layout.number, names))
    values, bounds = _bounded(model, numbers, given, do, method, interval, data)
    return Distribution(names, [model.layout.domains[n] for n in numbers], values, bounds=bounds)


def marginals(
    model: Model,
    given: Given | None = None,
    do: Given | None = None,
    method: Method = "exact",
    *,
    interval: float | None = None,
    data: Data = None,
) -> Marginals:
    """Every variable's distribution, from one pass. The options are those of `query`."""
    if _is_plain(interval, data):
        require_model(model)
        return all_answers(model, given, do, method)
    values, bounds = _bounded(_with_spread(model), None, given, do, method, interval, data)
    layout = model.layout
    return Marginals(
        layout.numbers, layout.domains, layout.graph.state_start, values, bounds=bounds
    )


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
