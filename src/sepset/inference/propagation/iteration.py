"""Send messages until they stop changing."""

import math
from typing import Protocol

from sepset.inference.approximate.budget import Budget

_PATIENCE = 12
"""Iterations without a smaller change, after which damping is turned up."""


class Messages(Protocol):
    seconds: float
    iterations: int

    def iterate(self, damping: float) -> float:
        """Gives the largest change."""


def settle(messages: Messages, budget: Budget, damping: float | None, tol: float) -> float:
    """Gives the last change. With no `damping` given, it is turned up if messages oscillate."""
    kept, least, waited, change = damping or 0.0, math.inf, 0, math.inf
    for _ in budget.turns(messages.seconds, "Passing messages"):
        if (change := messages.iterate(kept)) < tol:
            break
        least, waited = (change, 0) if change < 0.99 * least else (least, waited + 1)
        if damping is None and waited > _PATIENCE / (1 - kept) and kept < 0.7:
            kept, least = (1 + kept) / 2, math.inf
    return change
