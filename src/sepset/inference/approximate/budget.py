"""How much work an engine may still do."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np

from sepset.core import progress
from sepset.core.compiler import seconds_compiling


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

    def share_of_time(self, fraction: float) -> Budget:
        """For one of several whole runs, each of which may take all the iterations."""
        return replace(self.share(fraction), iterations=self.iterations)

    def as_work(self, each: float) -> Budget:
        """For a mixture of methods, to which an iteration is so many seconds of any work."""
        end = self.clock.now() + self.iterations * each if self.clock.counting else self.end
        return replace(self, end=min(end, self.end), iterations=math.inf)

    def charge(self, seconds: float) -> None:
        self.clock.counted += seconds

    def affords(self, each: float) -> int:
        """How many iterations of so many seconds fit. At least one does."""
        return int(max(1, min(self.iterations, self.left / each, 1e12)))

    def turns(self, each: float, activity: str) -> Iterator[int]:
        """Count iterations of about so many seconds, until none are left. There is always one."""
        done, last = 0, self.clock.now()
        while not done or (done < self.iterations and self.left > self.clock.now() - last):
            last = self.clock.now()
            progress.report(f"{activity}: iteration {done + 1:,}")
            self.charge(each)
            yield done
            done += 1
