"""Graph cuts: exact for associative binary models, and the moves of alpha-expansion."""

from __future__ import annotations

import numpy as np

from sepset.core.arrays import Ints
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.field import Field
from sepset.inference.optimisation.flows import Network


def is_pairwise(field: Field) -> bool:
    return len(field.graph.arrays.variable) == 2 * field.graph.factor_count


def is_associative(field: Field) -> bool:
    """Whether variables are binary, and each pair would rather agree than differ."""
    if not is_pairwise(field) or field.cards.max() > 2:
        return False
    a, b, c, d = field.logs.reshape(-1, 4).T
    return bool((np.minimum(a, d) > -np.inf).all() and (a + d >= b + c - 1e-13 * (1 - a - d)).all())


def is_metric(field: Field) -> bool:
    """Whether every factor costs more the further apart its two states are."""
    offset = field.graph.arrays.offset
    return bool(
        offset.size
        and (field.shapes > 0).all()
        and (field.logs[offset] >= field.logs[offset + 1]).all()
    )


class Moves:
    """The best mixture of two joint states of a pairwise field, as far as one cut can find it."""

    def __init__(self, field: Field) -> None:
        self.field, self._network, own = field, Network.of(field.graph), field.graph.arrays
        self._ends, self._stride = own.variable.reshape(-1, 2).T.copy(), own.stride[::2].copy()
        self.seconds = 3e-7 * (len(own.offset) + field.count) + 1e-4
        self._logs, self._unary = field.finite

    def between(self, old: Ints, new: Ints) -> Ints:
        field, (left, right), offset = self.field, self._ends, self.field.graph.arrays.offset
        rows, columns = (
            [offset + each[left] * self._stride for each in (old, new)],
            [old[right], new[right]],
        )
        neither, second, first, both = (
            self._logs[row + column] for row in rows for column in columns
        )
        # Each variable takes a share of the gain from changing both, within limits that leave no
        # cost negative. So a huge penalty stays on its own arc, and drowns no other number.
        # A pair that would rather differ is scored too low for doing so, which never loses.
        gains = self._unary[field.first + new] - self._unary[field.first + old]
        costs = []
        for ends, alone, other in ((left, first, second), (right, second, first)):
            least, most = alone - neither, both - other
            share = np.where(
                least <= most, ((both - neither) / 2).clip(least, most), (least + most) / 2
            )
            gains += np.bincount(ends, share, field.count)
            costs.append(np.maximum(share - least, 0))
        return np.where(self._network.cut(gains, np.column_stack(costs).reshape(-1)), new, old)


def by_cut(field: Field) -> Ints:
    zeros = np.zeros(field.count, np.int64)
    return Moves(field).between(zeros, zeros + 1)


def expanded(field: Field, states: Ints, budget: Budget) -> tuple[Ints, int, bool]:
    """Offer each state in turn to every variable. Also gives the rounds, and if none gains now."""
    moves, labels, score = Moves(field), int(field.cards.max()), field.score(states)
    turn = useless = 0
    while useless < labels and (budget.left or not turn) and turn < budget.iterations * labels:
        budget.charge(moves.seconds)
        found = moves.between(states, np.where(turn % labels < field.cards, turn % labels, states))
        turn, useless, new = turn + 1, useless + 1, field.score(found)
        if new > score + 1e-9 or score == -np.inf:
            useless = 1 if new > score else useless
            states, score = found, new
    return states, -(-turn // labels), useless >= labels
