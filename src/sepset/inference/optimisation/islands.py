"""Solve exactly where the dual's parts disagree, which in a large model may be only here and there.

Outside those islands every part is at its own best. So that, and the best of the islands alone,
add up to a bound, which is met if the two fit together along the shore.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sepset.core.arrays import Flags, Ints
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.field import Field
from sepset.inference.optimisation.branching import Node, Search
from sepset.inference.optimisation.dual import Dual

_MOST_ENTRIES = 2e7


def by_islands(
    search: Search, node: Node, budget: Budget, explore: Callable[[Search, Budget], float]
) -> Node:
    """`explore` searches a field, and gives the most that anything it did not find could score."""
    dual, entries = node.relaxation, node.field.entries
    if (
        not isinstance(dual, Dual)
        or entries > _MOST_ENTRIES
        or 5e-8 * entries + 20 * dual.seconds > budget.left
    ):
        return node
    dual = dual.evened(10)
    field, states = dual.pushed(), max(dual.decodings(), key=dual.field.score)
    budget.charge(3e-8 * entries + 15 * dual.seconds)
    tops, own_tops = field.by_factor(np.maximum, field.logs), field.best_of(field.unary)
    islands = ~field.everything
    while budget.left and node.bound > search.to_beat:
        short = field.logs[field.entries_at(states)] < tops - 1e-10
        short &= field.graph.touching(~islands)
        wider = _around(
            field, _members(field, short) | (field.unary[field.first + states] < own_tops - 1e-10)
        )
        if (
            not (wider & ~islands).any()
            or np.count_nonzero(islands := islands | wider) > 0.8 * field.count
        ):
            break
        inside = Search(field.part(islands))
        budget.charge(1e-3 + 2e-7 * len(field.graph.owner))
        score = max(explore(inside, budget.share(0.6)), inside.score)
        states[islands] = inside.states
        outside = tops[field.graph.touching(~islands)].sum() + own_tops[~islands].sum()
        search.offer(states.copy(), node, crossing=True)
        node = node._replace(bound=min(node.bound, float(field.constant + outside + score)))
        if score > inside.to_beat or score == -np.inf:
            break
    return node


def _members(field: Field, factors: Flags) -> Flags:
    variables: Ints = field.graph.arrays.variable[factors[field.graph.owner]]
    return np.bincount(variables, minlength=field.count) > 0


def _around(field: Field, variables: Flags) -> Flags:
    return variables | _members(field, field.graph.touching(variables))
