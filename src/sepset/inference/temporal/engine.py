"""What an engine that passes messages from step to step is asked for, and what it provides.

An `Engine` is compiled for one kind of slice. A `Stage` is an engine with its rows: some steps of
some sequences, in groups that run side by side. Messages are shaped (group, entry, lane).
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.data import kernels
from sepset.inference.temporal.steps import Steps
from sepset.models.window import Window

ADVICE = (
    "filter, forecast, log_likelihood and Tracker can approximate, with method=Particles() or, for "
    "several discrete chains, method=Factored() (--method)."
)


class Goal(Enum):
    LIKELIHOOD = auto()
    FILTER = auto()
    SMOOTH = auto()
    COUNT = auto()
    BEST = auto()
    COUNT_BEST = auto()
    DRAW = auto()

    @property
    def looks_ahead(self) -> bool:
        return self not in (Goal.LIKELIHOOD, Goal.FILTER)

    @property
    def counts(self) -> bool:
        return self in (Goal.COUNT, Goal.COUNT_BEST)

    @property
    def maximises(self) -> bool:
        return self in (Goal.BEST, Goal.COUNT_BEST)

    @property
    def chooses(self) -> bool:
        return self.maximises or self is Goal.DRAW


class Request(NamedTuple):
    """To choose the best states, the variables that are not targets are summed over."""

    goal: Goal
    targets: tuple[str, ...] = ()


@dataclass
class Answers:
    """Arrays over all the steps, which engines fill in."""

    by_target: dict[str, Array] = field(default_factory=dict)
    """A row for each state, or the mean and the variance, or the one choice."""
    step_logs: Floats | None = None
    """One row: ln P(a step | those before it)."""
    seed: int = 0


class Tally(NamedTuple):
    counts: Floats
    """As `Layout` has them."""
    raw: dict[Engine, Floats]
    """What engines have yet to add to those."""


class Doubt(Exception):
    """Something may have underflowed, so the work must be done again in another mode."""


class Engine(ABC):
    window: Window
    request: Request
    width: int
    """The floats that it keeps for each step, between the two passes."""
    cost: float
    """Roughly, the nanoseconds for one step."""
    has_lanes = False
    forgets = False
    """Whether a message is likely to lose all trace of one long before it."""

    @abstractmethod
    def __init__(self, window: Window, sights: Sequence[int], request: Request) -> None:
        """`sights` follow the window's `sources`."""

    @cached_property
    def loaded(self) -> Any:
        """The model's own parameters."""
        return self.load(self.window.template.values)

    @abstractmethod
    def stage(self, steps: Steps, first: Ints, count: Ints) -> Stage: ...

    @abstractmethod
    def load(self, values: Floats) -> Any:
        """The parameters, in the form that its stages take."""

    def modes(self, loaded: Any) -> tuple[int, ...]:
        """The kinds of arithmetic to try, in turn. The last never raises `Doubt`."""
        return (0,)

    @abstractmethod
    def opening(self, mode: int) -> Floats:
        """A forward message that knows nothing."""

    @abstractmethod
    def closing(self, mode: int, message: Floats, random: np.random.Generator | None) -> Floats:
        """The backward message that answers a sequence's last forward one."""

    def portable(self, mode: int, message: Floats) -> Floats:
        """A forward message as the last mode has it."""
        return message

    @abstractmethod
    def seam(self, mode: int, forward: Floats, backward: Floats | None) -> Floats:
        """If it `forgets`: numbers that two pieces must agree on where they meet."""

    def add_raw(self, loaded: Any, raw: Floats, counts: Floats) -> None:
        raise NotImplementedError


class Stage(ABC):
    def __init__(self, first: Ints, count: Ints) -> None:
        self.first, self.count = first, count
        self.length = max(1, int(count.max()))
        self.kept = count
        """The steps whose answers are wanted, which for a spare lane are none."""

    @abstractmethod
    def forward(
        self, loaded: Any, mode: int, groups: slice, message: Floats, answers: Answers | None
    ) -> tuple[Floats, Floats, Any]:
        """The next message, the (group, lane) log-likelihoods, and a tape for `backward`."""

    @abstractmethod
    def backward(
        self,
        tape: Any,
        message: Floats,
        weights: Floats,
        answers: Answers | None,
        tally: Tally | None,
    ) -> Floats:
        """Write the answers and add the counts, if those are given. Give the earlier message."""

    def write(self, groups: slice, by_lane: Array, out: Array) -> None:
        first = self.first[groups]
        lanes = by_lane.reshape(len(out), len(first), self.length, first.shape[1])
        kernels.from_lanes(lanes, first, self.kept[groups], out)

    def random(self, groups: slice, seed: int) -> np.random.Generator:
        return np.random.default_rng([seed, int(self.first[groups][0, 0])])
