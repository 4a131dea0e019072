"""A small distribution written out in full, so that any independence can be tested on it."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from sepset.core.arrays import Floats, log_sum
from sepset.core.errors import ModelError, TooLarge
from sepset.core.factor import Factor
from sepset.core.options import amount
from sepset.graphs.records import Independence
from sepset.models.base import Model
from sepset.models.network import as_tables

MOST_VARIABLES = 18
MOST_ENTRIES = 1 << MOST_VARIABLES


class Joint:
    """Held as logarithms, so that a tiny probability is never taken for a zero."""

    def __init__(self, distribution: Factor | Model, tolerance: float) -> None:
        if not isinstance(distribution, Factor | Model):
            raise ModelError(
                f"A distribution is a Factor or a model, not a {type(distribution).__name__}."
            )
        self._tolerance = amount(tolerance, "tolerance")
        self.variables = distribution.variables
        _require_small(len(self.variables), MOST_VARIABLES, "variables")
        self.states = {name: distribution.states(name) for name in self.variables}
        _require_small(self._size(self.variables), MOST_ENTRIES, "joint states")
        logs = _joint_logs(distribution)
        if logs.max() == -np.inf:
            raise ModelError("Every joint state has the weight zero, so there is no distribution.")
        self._logs = logs - logs.max()
        self.has_zeros = bool(self._logs.min() == -np.inf)

    def satisfies(self, claim: Independence) -> bool:
        """Whether P(a, b, given) P(given) is P(a, given) P(b, given), to a relative tolerance."""
        whole = self._marginal(claim.given, claim.a, claim.b)
        without_a, without_b = log_sum(whole, 1, keep=True), log_sum(whole, 2, keep=True)
        left, right = whole + log_sum(without_a, 2, keep=True), without_a + without_b
        return bool(np.allclose(left, right, rtol=0, atol=self._tolerance))

    def conditional(self, variable: str, parents: Sequence[str]) -> Floats:
        """A table shaped `(*parents, variable)`, uniform where the parents are impossible."""
        logs = self._marginal(parents, [variable])
        logs = np.where(logs.max(1, keepdims=True) == -np.inf, 0.0, logs)
        table: Floats = np.exp(logs - log_sum(logs, 1, keep=True))
        return table.reshape([len(self.states[name]) for name in (*parents, variable)])

    def _marginal(self, *groups: Sequence[str]) -> Floats:
        """Logarithms with one axis for each group of variables."""
        kept = [self.variables.index(name) for group in groups for name in group]
        moved = np.moveaxis(self._logs, kept, range(len(kept)))
        return log_sum(moved.reshape(*map(self._size, groups), -1), -1)

    def _size(self, names: Sequence[str]) -> int:
        return prod(len(self.states[name]) for name in names)


def _require_small(count: int, most: int, what: str) -> None:
    if count > most:
        raise TooLarge(
            f"Testing independence needs the whole joint table, which may have {most:,} {what}, "
            f"not {count:,}. Use a Factor over fewer variables."
        )


def _joint_logs(model: Factor | Model) -> Floats:
    if isinstance(model, Factor):
        return model.log_values
    model = as_tables(model)
    graph, logs = model.layout.graph, model.parameters.logs[0]
    states = np.indices(graph.cards, sparse=True)
    joint = np.zeros(graph.cards)
    for scope, offset in zip(graph.scopes, graph.arrays.offset.tolist(), strict=True):
        shape = [graph.cards[variable] for variable in scope]
        table = logs[offset : offset + prod(shape)].reshape(shape)
        joint += table[tuple(states[variable] for variable in scope)]
    return joint.transpose([model.layout.number(name) for name in model.variables])
