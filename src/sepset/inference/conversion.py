"""The same distribution as the other kind of network."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from sepset.core.errors import TooLarge
from sepset.core.factor import Factor
from sepset.core.machine import require_memory
from sepset.inference.exact import ordering
from sepset.inference.methods import Exact, limits_of
from sepset.inference.queries import impossible
from sepset.models.base import Model, require_model
from sepset.models.family import MOST_ENTRIES
from sepset.models.markov import MarkovNetwork
from sepset.models.network import BayesianNetwork


def to_markov(model: Model) -> MarkovNetwork:
    """A Markov network with a factor for each table. Tied tables stay shared."""
    require_model(model)
    return model if isinstance(model, MarkovNetwork) else MarkovNetwork.from_network(model)  # type: ignore[arg-type]


def to_bayesian(model: Model, order: str | list[str] | None = None) -> BayesianNetwork:
    """A Bayesian network, in which a variable's parents are its neighbours when it is eliminated.

    `order` is as in `Exact`. A row that can never apply is uniform.
    """
    require_model(model)
    if isinstance(model, BayesianNetwork) and order is None:
        return model
    markov = to_markov(model)
    layout = markov.layout
    skeleton = ordering.Skeleton.of(layout.graph, np.ones(layout.graph.variable_count, bool))
    found = ordering.ordered(skeleton, limits_of(Exact(order), layout).order)
    if found.entries > MOST_ENTRIES:
        raise TooLarge(
            f"As a Bayesian network this model needs more than {MOST_ENTRIES:,} table entries."
        )
    require_memory(64 * found.entries, "This conversion", "Ask the Markov network itself.")
    rank = {model.variables[number]: place for place, number in enumerate(found.variables.tolist())}
    buckets: list[list[Factor]] = [[] for _ in range(len(rank) + 1)]

    def file(factor: Factor) -> None:
        buckets[min(map(rank.__getitem__, factor.variables), default=-1)].append(factor)

    for factor in markov.factors:
        file(factor)
    parents, tables = {}, {}
    for name, place in rank.items():
        states = model.states(name)
        uniform = Factor.from_logs(name, np.zeros(len(states)), {name: states})
        product = reduce(Factor.product, buckets[place], uniform)
        file(message := product.marginalise(name))
        with np.errstate(invalid="ignore"):
            rows = np.exp(product.log_values - message.log_values)
        parents[name] = product.variables[1:]
        tables[name] = np.moveaxis(np.nan_to_num(rows, nan=1 / len(states)), 0, -1)
    if any(factor.log_values == -math.inf for factor in buckets[-1]):
        raise impossible(model, {})
    return BayesianNetwork({name: parents[name] for name in model.variables}, layout.states, tables)
