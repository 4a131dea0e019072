"""What every search asks of the data: the scores of a family and of its neighbours."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints
from sepset.learning.structure.limits import Limits

Filler = Callable[[Ints, Flags, Flags, Floats], None]
"""Given children, their parents and the changes that are wanted, it writes the scores."""


class Scorer:
    """A structure is a square of flags, with a row of parents for each child."""

    def __init__(self, fillers: Sequence[Filler], limits: Limits, rows: float) -> None:
        self._fillers, self.limits, self.rows = fillers, limits, rows
        self.size = len(limits.allowed)
        self.slack = 1e-9 + 1e-11 * rows
        """Scores that differ by less are equal, but for rounding."""
        self._changeable = limits.allowed & ~limits.required
        self.scored = 0

    def neighbourhoods(self, children: Ints, members: Flags, only: Flags | None = None) -> Floats:
        """For each family, the score if each variable were added to its parents or taken out.

        Its own score is at the child's place. A change that the limits rule out scores -inf, and
        so may an addition that neither pays nor leads to any that does.
        """
        limits, wanted = self.limits, self._changeable[children]
        if only is not None:
            wanted &= only
        if limits.max_parents is not None:
            wanted &= members | (members.sum(axis=1, keepdims=True) < limits.max_parents)
        scores = np.full(members.shape, -np.inf)
        for fill in self._fillers:
            fill(children, members, wanted, scores)
        if limits.log_odds is not None:
            odds = limits.log_odds[children]
            scores += (odds * members).sum(axis=1, keepdims=True) + np.where(members, -odds, odds)
        self.scored += len(children)
        return scores

    def of(self, parents: Flags) -> Floats:
        """Each family's score."""
        return self.neighbourhoods(np.arange(self.size), parents, np.zeros(1, bool)).diagonal()

    def total(self, parents: Flags) -> float:
        return float(self.of(parents)[: self.limits.explained].sum())
