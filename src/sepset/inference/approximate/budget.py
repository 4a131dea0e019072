"""How much work an engine may still do."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np

from sepset.core import progress
from sepset.core.compiler import seconds_compiling

_ROUND = 0.05
"""Seconds between looks at the clock, and at Ctrl-C."""


class Clock:
    """Seconds, without those spent compiling.

    One that is `counting` moves only by what engines expect their work to take, so that a choice
    made by it is the same on every run.
    """

    def __init__(self, *, counting: bool) -> None:
        self.counting, self.counted = counting, 0.0

    def now(self) -> float:
        return self.counted if self.counting else perf_counter() - seconds_compiling()


@dataclass(frozen=True)
class Budget:
    clock: Clock
    end: float
    iterations: float = math.inf
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    @classmethod
    def counted(cls, seconds: float) -> Budget:
        return cls(Clock(counting=True), seconds)

    @property
    def left(self) -> float:
        return max(0.0, self.end - self.clock.now())

    def share(self, fraction: float, most: float = math.inf) -> Budget:
        """That much of what is left, and at most so many seconds."""
        end = self.clock.now() + min(fraction * self.left, most)
        return replace(self, end=end, iterations=max(1, fraction * self.iterations))

    def as_work(self, each: float) -> Budget:
        """For a mixture of methods, to which an iteration is so many seconds of any work."""
        end = self.clock.now() + self.iterations * each if self.clock.counting else self.end
        return replace(self, end=min(end, self.end), iterations=math.inf)

    def charge(self, seconds: float) -> None:
        self.clock.counted += seconds

    def affords(self, each: float) -> int:
        """How many iterations of so many seconds fit. At least one does."""
        return int(max(1, min(self.iterations, self.left / each, 1e12)))

    def rounds(self, each: float, activity: str, most: float = math.inf) -> Iterator[int]:
        """How many iterations to run next, until none are left. There is always a first round."""
        done, most = 0, int(min(most, self.iterations, 1e15))
        while done == 0 or (done < most and self.left > each / 2):
            count = max(1, min(most - done, self.affords(each), int(_ROUND / each)))
            progress.report(f"{activity}: iteration {done + 1:,}")
            self.charge(count * each)
            done += count
            yield count
