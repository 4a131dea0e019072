"""Matchings: every variable takes a different one of the same states."""

from __future__ import annotations

import numpy as np

from sepset.core.arrays import Floats, Ints
from sepset.inference.approximate.field import Contradiction, Field
from sepset.inference.approximate.shapes import POTTS

NO_MATCHING = (
    "This is not a matching. That needs, for each pair of variables, one factor that is zero where "
    "their states are equal and constant elsewhere, as matching_network builds."
)


def matching_scores(field: Field) -> Floats | None:
    """The (variable, state) scores, if the field is a matching."""
    own, count = field.graph.arrays, field.count
    if 2 * len(own.offset) != count * (count - 1) or (field.logs[own.offset] > -np.inf).any():
        return None
    if (field.shapes != POTTS).any():
        return None
    pairs = np.sort(own.variable.reshape(-1, 2), axis=1) @ [count, 1]
    if np.bincount(pairs).max(initial=0) > 1:
        return None
    if count > field.cards[0]:
        raise Contradiction
    return field.unary.reshape(count, -1)


def best_matching(scores: Floats) -> Ints:
    from scipy.optimize import linear_sum_assignment

    try:
        return np.asarray(linear_sum_assignment(scores, maximize=True)[1], np.int64)
    except ValueError:
        raise Contradiction from None
