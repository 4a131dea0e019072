"""What an approximate method is asked, and what it answers."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

from sepset.core import options
from sepset.core.arrays import Array, Flags, Floats, Ints
from sepset.core.diagnostics import Diagnostics
from sepset.core.errors import ModelError
from sepset.inference.approximate.budget import Budget, Clock
from sepset.inference.approximate.field import Field

DEFAULT_TIME_LIMIT = 10.0


class Estimate(NamedTuple):
    """Marginals, or ln Z, or both. Without diagnostics they are exact."""

    diagnostics: Diagnostics | None
    marginals: Floats | None = None
    errors: Floats | None = None
    log_z: float = math.nan
    lower: float = -math.inf
    upper: float = math.inf
    draws: Array | None = None
    """(chain, draw, variable)"""
    shortfall: float = 0.0
    """How far uneven weights may well have left ln Z too low."""

    @property
    def facts(self) -> Diagnostics:
        """For an estimate that is known not to be exact."""
        assert self.diagnostics
        return self.diagnostics

    def amended(self, **changes: Any) -> Estimate:
        return self._replace(diagnostics=replace(self.facts, **changes))

    def noted(self, note: str, **changes: Any) -> Estimate:
        return self.amended(notes=(*self.facts.notes, note), **changes)


class Optimum(NamedTuple):
    """The best joint state that was found, and the most that any could score."""

    states: Ints
    score: float
    bound: float
    diagnostics: Diagnostics

    @property
    def proved(self) -> bool:
        return self.score > -math.inf and self.bound <= self.score + rounding(self.score)


def rounding(score: float) -> float:
    """Scores that differ by less are taken for equal."""
    return 1e-9 + 1e-11 * abs(score) if score > -math.inf else 0.0


@dataclass(frozen=True, kw_only=True)
class Approximation:
    """An approximate method. It answers the questions whose functions it overrides.

    time_limit: seconds, apart from compiling. It is 10 unless `max_iter` is given.
    max_iter: the most iterations or sweeps. Given alone, it makes the answer reproducible.
    seed: fixes the random numbers. None draws fresh ones.
    """

    time_limit: float | None = None
    max_iter: int | None = None
    seed: int | None = 0

    usual_iterations: ClassVar[float] = math.inf
    """The most that it runs when no limit is given."""
    draws_samples: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.time_limit is not None and not options.amount(self.time_limit, "time_limit"):
            raise ModelError("time_limit must be more than zero.")
        if self.max_iter is not None:
            options.whole(self.max_iter, "max_iter", 1)
        options.generator(self.seed)

    def budget(self) -> Budget:
        clock = Clock(counting=self.time_limit is None and self.max_iter is not None)
        seconds = self.time_limit or (math.inf if self.max_iter else DEFAULT_TIME_LIMIT)
        iterations = self.max_iter or (math.inf if self.time_limit else self.usual_iterations)
        return Budget(clock, clock.now() + seconds, iterations, options.generator(self.seed))

    def marginals(self, field: Field, budget: Budget) -> Estimate:
        raise self.refusal("marginals")

    def log_partition(self, field: Field, budget: Budget) -> Estimate:
        raise self.refusal("ln Z")

    def most_likely(self, field: Field, budget: Budget) -> Optimum:
        raise self.refusal("the best joint state")

    def marginal_map(self, field: Field, budget: Budget, chosen: Flags) -> Optimum:
        """The other variables are summed out, and their states in the answer mean nothing."""
        raise self.refusal(
            "the best state with other variables summed out, as over= or a large noisy CPD needs"
        )

    def refusal(self, what: str) -> ModelError:
        return ModelError(
            f"{type(self).__name__} does not give {what}. method='approximate' chooses a method "
            "that does."
        )
