"""`method="approximate"`: try the engines in turn, and trust what can be checked."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sepset.core.arrays import Flags
from sepset.core.diagnostics import Diagnostics
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Approximation, Optimum
from sepset.inference.approximate.field import Field
from sepset.inference.optimisation.marginal_map import marginal_map
from sepset.inference.optimisation.search import best


@dataclass(frozen=True, kw_only=True)
class Approximate(Approximation):
    """The same as `method="approximate"`. An iteration is as much work as a sweep of 64 chains."""

    def most_likely(self, field: Field, budget: Budget) -> Optimum:
        return best(field, _as_work(field, budget))

    def marginal_map(self, field: Field, budget: Budget, chosen: Flags) -> Optimum:
        return marginal_map(field, chosen, _as_work(field, budget))


def _as_work(field: Field, budget: Budget) -> Budget:
    return budget.as_work(1e-4 + 5e-8 * field.entries)


def merged(parts: Sequence[Diagnostics | None], *, adding: bool = False) -> Diagnostics | None:
    """Of an answer made from several. Standard errors add up, or else the largest stands."""
    if not (known := [part for part in parts if part]):
        return None
    errors = [part.standard_error for part in known if part.standard_error is not None]
    return Diagnostics(
        " and ".join(dict.fromkeys(part.method for part in known)),
        all(part.converged for part in known),
        max(part.iterations for part in known),
        None if len(errors) < len(known) else math.hypot(*errors) if adding else max(errors),
        max((part.r_hat for part in known if part.r_hat), default=None),
        min(
            (part.effective_samples for part in known if part.effective_samples is not None),
            default=None,
        ),
        tuple(dict.fromkeys(note for part in known for note in part.notes)),
    )
