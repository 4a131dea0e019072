"""What is known after some steps, in a form that takes one more at a constant cost."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from sepset.core.arrays import Floats, Ints
from sepset.inference.temporal.chain import Chain
from sepset.inference.temporal.engine import Answers, Engine, Goal, Request
from sepset.inference.temporal.kalman import Kalman
from sepset.inference.temporal.parts import Variables, engine_for, fits, split, too_wide
from sepset.inference.temporal.steps import ALWAYS, Sights, Steps
from sepset.inference.temporal.sweep import Bundle, Leg, lanes_for
from sepset.models.template import Template


@dataclass(frozen=True)
class Front:
    """Plain data, for one sequence or for several that are equally far."""

    steps: int = 0
    arrays: dict[str, Floats] = field(default_factory=dict)
    sights: tuple[Sights, ...] = ()
    """Of the last steps, the latest first."""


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


def key_of(component: tuple[str, ...], kind: type) -> str:
    return f"{kind.__name__} {min(component)}"


@dataclass(frozen=True)
class Exactly(Follower):
    exact = True
    remaining: int | None = None
    """In a forecast, the steps still to come. Numbers that no answer needs are then left out."""

    def _parts(
        self,
        front: Front,
        template: Template,
        component: Variables,
        targets: Variables,
        is_open: Callable[[str], bool],
    ) -> dict[type[Engine], Variables]:
        inherited = front.arrays.get(key_of(component, Kalman), np.empty(0)).size
        if self.remaining is None or inherited:
            return split(template, component, is_open)
        asked = (
            v for v in component if template.domain(v) or {*targets} & {*template.columns_of(v)}
        )
        needed = tuple(filter(template.slices.ancestors(asked).__contains__, component))
        # After the last step, a blank number is not handed on.
        return split(template, needed, is_open) if self.remaining or not needed else {Chain: needed}

    def advance(
        self, front: Front, steps: Steps, at: Ints, targets: tuple[str, ...], answers: Answers
    ) -> Advance:
        template, slices = steps.template, steps.template.slices
        sights = (steps.sights_at(at), *front.sights)
        request = Request(Goal.FILTER if targets else Goal.LIKELIHOOD, targets)
        arrays, log_z = {}, np.zeros(len(at))

        def sight_of(name: str, offset: int) -> int:
            return sights[-offset][name]

        def is_open(name: str) -> bool:
            return any(each[name] != ALWAYS for each in sights[: 1 + slices.depth.get(name, 0)])

        for component in slices.components:
            parts = self._parts(front, template, component, targets, is_open)
            for kind, variables in parts.items():
                engine = engine_for(template, kind, variables, sight_of, request, front.steps)
                if isinstance(engine, Chain) and not fits(engine):
                    raise too_wide(engine)
                loaded, key = engine.loaded, key_of(component, kind)
                mode = engine.modes(loaded)[-1]
                opening = engine.opening(mode)
                if key in front.arrays or len(opening) > 1:
                    entering = front.arrays[key].reshape(len(at), len(opening))
                else:
                    entering = np.tile(opening, (len(at), 1))
                leg = Leg(engine, at, np.ones_like(at))
                bundle = Bundle(steps, [leg], np.zeros_like(at), lanes_for(engine, len(at)))
                swept = bundle.run({engine: loaded}, [mode], answers, entering)
                arrays[key], log_z = swept.leaving, log_z + swept.log_z
        return Advance(Front(front.steps + 1, arrays, sights[: slices.order]), log_z)
