"""Exact single steps.

A component's engine usually takes the step. If its message would be a mixture of Gaussians, or too
wide, the last good message stays, and the steps since wait as a stretch that is solved afresh each
time. Once enough is observed again, they become a message.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress
from math import prod

import numpy as np

from sepset.core.arrays import Floats, Ints
from sepset.core.errors import NoExactMethod, TooLarge
from sepset.inference.temporal.chain import Chain
from sepset.inference.temporal.engine import ADVICE, Answers, Engine, Goal, Request
from sepset.inference.temporal.fronts import WAITING, Advance, Follower, Front, key_of
from sepset.inference.temporal.kalman import Kalman
from sepset.inference.temporal.parts import FEW_TERMS, Variables, engine_for, fits, split, too_wide
from sepset.inference.temporal.steps import ALWAYS, Steps
from sepset.inference.temporal.stretches import solve_stretch
from sepset.inference.temporal.sweep import Bundle, Leg, lanes_for
from sepset.models.window import window_of

_MOST_WAITING, _FEW_STATES, _TERMS_WORTH_COMPILING = 200, 1 << 16, 5_000_000


@dataclass(frozen=True)
class Exactly(Follower):
    exact = True
    is_forecast: bool = False
    """If so, numbers that no answer needs are left out."""

    def advance(
        self, front: Front, steps: Steps, at: Ints, targets: tuple[str, ...], answers: Answers
    ) -> Advance:
        step = _Step(front, steps, at, targets, answers)
        for component in steps.template.slices.components:
            if (engines := step.engines(component, self.is_forecast)) is None:
                step.as_stretch(component)
            for engine in engines or ():
                step.run(key_of(component, type(engine).__name__), engine)
        sights = step.sights[: steps.template.slices.order]
        return Advance(Front(front.steps + 1, step.arrays, sights), step.log_z)


class _Step:
    def __init__(
        self, front: Front, steps: Steps, at: Ints, targets: tuple[str, ...], answers: Answers
    ) -> None:
        self._front, self._steps, self._at, self._answers = front, steps, at, answers
        self._template, self._slices = steps.template, steps.template.slices
        self._request = Request(Goal.FILTER if targets else Goal.LIKELIHOOD, targets)
        self.sights = (steps.sights_at(at), *front.sights)
        self.arrays: dict[str, Floats] = {}
        self.log_z = np.zeros(len(at))

    def _sight_of(self, name: str, offset: int) -> int:
        return self.sights[-offset][name]

    def _is_open(self, name: str) -> bool:
        return any(
            each[name] != ALWAYS for each in self.sights[: 1 + self._slices.depth.get(name, 0)]
        )

    def engines(self, component: Variables, is_forecast: bool) -> list[Engine] | None:
        """None if a stretch is the only way, or the better one."""
        template, arrays = self._template, self._front.arrays
        if key_of(component, WAITING) in arrays:
            return None
        can_wait = not arrays.get(key_of(component, Kalman.__name__), np.empty(0)).size
        if is_forecast and can_wait:
            targets = set(self._request.targets)
            asked = (
                v for v in component if template.domain(v) or targets & {*template.columns_of(v)}
            )
            component = tuple(filter(self._slices.ancestors(asked).__contains__, component))
        try:
            parts = split(template, component, self._is_open)
        except NoExactMethod:
            if can_wait:
                return None
            raise
        # A Gaussian message could not go on if a state that it depends on were blank later. An
        # autoregression, in which nothing stands between the number and its readings, needs none.
        own = parts.get(Kalman, ())
        parents = [parent for name in own for parent in self._slices.parents[name]]
        switches = any(name in component and template.domain(name) for name, _ in parents)
        if can_wait and switches and all(lag or name not in own for name, lag in parents):
            return None
        found = [
            engine_for(template, kind, part, self._sight_of, self._request, self._front.steps)
            for kind, part in parts.items()
        ]
        for chain in (each for each in found if isinstance(each, Chain)):
            # A large program pays only if later steps will use it again.
            carried = [v for v in component if self._slices.carries(v) and self._is_open(v)]
            recurs = len(carried) < 3 or all(
                each[v] for each in self.sights for v in carried if v in each
            )
            cheap = chain.term_count <= (_TERMS_WORTH_COMPILING if is_forecast else FEW_TERMS)
            if can_wait and not (cheap or (recurs and fits(chain))):
                return None
            if not fits(chain):
                raise too_wide(chain)
        return found

    def _message(self, key: str, opening: Floats) -> Floats:
        if key in self._front.arrays or len(opening) > 1:
            return self._front.arrays[key].reshape(len(self._at), len(opening))
        return np.tile(opening, (len(self._at), 1))

    def run(self, key: str, engine: Engine) -> None:
        at, mode = self._at, engine.modes(engine.loaded)[-1]
        legs, entering = (
            [Leg(engine, at, np.ones_like(at))],
            self._message(key, engine.opening(mode)),
        )
        bundle = Bundle(self._steps, legs, np.zeros_like(at), lanes_for(engine, len(at)))
        swept = bundle.run({engine: engine.loaded}, [mode], self._answers, entering)
        self.arrays[key], self.log_z = swept.leaving, self.log_z + swept.log_z

    def as_stretch(self, component: Variables) -> None:
        """What waits has a row for each sequence: the number of steps, their log-likelihood, and
        flags for the variables that the message before them is over."""
        key, count = key_of(component, Chain.__name__), len(self._at)
        waiting = self._front.arrays.get(key_of(component, WAITING))
        length = 1 if waiting is None else int(waiting[0, 0]) + 1
        if length > _MOST_WAITING:
            raise TooLarge(f"Too much has been unobserved for {_MOST_WAITING} steps. {ADVICE}")
        window = window_of(self._template, component, self._front.steps + 1 - length, length)
        entering, leaving = window.interface

        def is_open(name: str) -> bool:
            own, offset = window.places[name]
            lag = 0 if own in self._slices.static else length - 1 - offset
            return any(self.sights[lag][column] for column in self._template.columns_of(own))

        def size_of(names: list[str]) -> int:
            return prod(len(window.states(name)) for name in names)

        flags = list(map(is_open, entering)) if waiting is None else waiting[0, 2:].tolist()
        before, after = list(compress(entering, flags)), list(filter(is_open, leaving))
        message = self._message(key, np.zeros(size_of(before)))
        settles = all(map(window.domain, after)) and size_of(after) <= _FEW_STATES
        totals, beliefs = np.empty(count), []
        for index, last in enumerate(self._at.tolist()):
            totals[index], found = solve_stretch(
                window, self._steps, last, [(before, message[index])] * bool(before),
                [after] * bool(settles and after), self._request.targets, self._answers,
            )  # fmt: skip
            beliefs.append(found[0] if found else np.zeros(1))
        self.log_z = self.log_z + totals - (0.0 if waiting is None else waiting[:, 1])
        self.arrays[key] = np.array(beliefs) if settles else message
        if not settles:
            self.arrays[key_of(component, WAITING)] = np.array(
                [[length, each, *flags] for each in totals]
            )
