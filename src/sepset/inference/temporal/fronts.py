"""What is known after some steps, in a form that takes one more at a constant cost."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from sepset.core.arrays import Floats, Ints
from sepset.inference.temporal.engine import Answers
from sepset.inference.temporal.steps import Sights, Steps

WAITING = "Waiting"


@dataclass(frozen=True)
class Front:
    """Plain data, for one sequence or for several that are equally far."""

    steps: int = 0
    arrays: dict[str, Floats] = field(default_factory=dict)
    sights: tuple[Sights, ...] = ()
    """Of the last steps, the latest first."""

    @property
    def waiting(self) -> int:
        """How many of the last steps are not yet in every message, so their rows are needed."""
        counts = (own[0, 0] for key, own in self.arrays.items() if key.startswith(f"{WAITING} "))
        return int(max(counts, default=0)) if self.sights else 0


class Advance(NamedTuple):
    front: Front
    log_z: Floats
    effective: float = np.nan
    """For particles, the effective sample size."""


class Follower(ABC):
    """A way to keep a `Front`."""

    exact: ClassVar[bool] = False

    @abstractmethod
    def advance(
        self, front: Front, steps: Steps, at: Ints, targets: tuple[str, ...], answers: Answers
    ) -> Advance:
        """Take the step `at`, and write the answers for the targets that are blank there.

        An approximation takes one sequence at a time.
        """


def key_of(component: tuple[str, ...], kind: str) -> str:
    return f"{kind} {min(component)}"
