"""One pass forwards and one backwards, over pieces of sequences that run together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sepset.core.arrays import Floats, Ints
from sepset.core.machine import spans
from sepset.core.vectors import LANES
from sepset.inference.temporal.engine import Answers, Doubt, Engine, Goal, Stage, Tally
from sepset.inference.temporal.steps import Steps

MOST_STORED = 1 << 24
"""The floats that one task keeps between its passes. Past this, it goes forwards twice."""
CACHED = 1 << 18
MOST_ROWS = 1 << 18
_FEWEST_LANES = 5
"""That are in use, where a vector beats as many floats."""


class Leg(NamedTuple):
    """For each piece, so many `steps` from `first`. If not `kept`, it only informs the others."""

    engine: Engine
    first: Ints
    steps: Ints
    kept: bool = True


def early_legs(engines: Sequence[Engine], first: Ints) -> list[Leg]:
    """One step for each of the engines."""
    return [Leg(engine, first + step, np.ones_like(first)) for step, engine in enumerate(engines)]


def lanes_for(engine: Engine, pieces: float) -> int:
    has_room = 8 * LANES * engine.width <= MOST_STORED
    return LANES if engine.has_lanes and has_room and pieces >= _FEWEST_LANES else 1


class Swept(NamedTuple):
    """By piece."""

    log_z: Floats
    tally: Tally | None
    leaving: Floats
    """The last forward message."""
    seams: tuple[Floats, Floats] | None
    """Before and after the last leg that is kept."""


class Bundle:
    """Pieces that go through the same engines. Only one that is `reused` keeps its rows."""

    def __init__(
        self,
        steps: Steps,
        legs: Sequence[Leg],
        sequences: Ints,
        lanes: int,
        *,
        reused: bool = False,
        has_seams: bool = False,
    ) -> None:
        self._steps, self._legs, self.sequences, self._lanes = steps, legs, sequences, lanes
        self._stages: dict[int, Stage] | None = {} if reused else None
        self._has_seams, self._mode = has_seams, -1
        self._order = np.minimum(np.arange(-(-len(sequences) // lanes) * lanes), len(sequences) - 1)
        self._real = (np.arange(len(self._order)) < len(sequences)).reshape(-1, lanes)
        weights = self._laned(steps.weights[sequences]) if steps.weights.size else 1.0
        self._weights = self._real * weights

    def _laned(self, by_piece: np.ndarray) -> np.ndarray:
        """Spare lanes repeat the last piece."""
        return by_piece[self._order].reshape(
            len(self._order) // self._lanes, self._lanes, *by_piece.shape[1:]
        )

    def _by_piece(self, message: Floats) -> Floats:
        return message.transpose(0, 2, 1).reshape(self._real.size, message.shape[1])[
            : len(self.sequences)
        ]

    def _stage(self, index: int) -> Stage:
        if self._stages and index in self._stages:
            return self._stages[index]
        engine, first, count, _ = self._legs[index]
        stage = engine.stage(self._steps, self._laned(first), self._laned(count))
        stage.kept = stage.count * self._real
        if self._stages is not None:
            self._stages[index] = stage
        return stage

    def run(
        self,
        loaded: Mapping[Engine, Any],
        modes: Sequence[int],
        answers: Answers,
        entering: Floats | None = None,
    ) -> Swept:
        """`entering` has a message for each piece, in the last mode."""
        *risky, sure = modes
        if entering is None and self._mode != sure:
            for mode in sorted(risky, key=self._mode.__ne__):
                self._mode = mode
                try:
                    return self._run(loaded, answers, None)
                except Doubt:
                    continue
        self._mode = sure
        return self._run(loaded, answers, entering)

    def _run(
        self, loaded: Mapping[Engine, Any], answers: Answers, entering: Floats | None
    ) -> Swept:
        legs, mode, (groups, lanes) = self._legs, self._mode, self._real.shape
        last, everything = legs[-1].engine, slice(0, groups)
        goal, layout = last.request.goal, last.window.layout
        tally = Tally(np.zeros(layout.statistic_count), {}) if goal.counts else None
        if entering is None:
            message = np.tile(legs[0].engine.opening(mode)[:, None], (groups, 1, lanes))
        else:
            message = np.ascontiguousarray(self._laned(entering).transpose(0, 2, 1))
        log_z, forwards, tapes = np.zeros((groups, lanes)), [message], list[Any]()
        stored = sum(leg.engine.width * int(leg.steps.max()) for leg in legs[:-1]) * self._real.size

        def forward(index: int, stage: Stage, own: slice) -> tuple[Floats, Any]:
            leg = legs[index]
            out = answers if leg.kept else None
            after, logs, tape = stage.forward(
                loaded[leg.engine], mode, own, forwards[index][own], out
            )
            log_z[own] += logs if leg.kept else 0.0
            if goal is Goal.FILTER and leg.kept:
                backward(index, stage, tape, own, leg.engine.closing(mode, after, None))
            return after, tape

        def backward(index: int, stage: Stage, tape: Any, own: slice, message: Floats) -> Floats:
            out = (answers, tally) if legs[index].kept else (None, None)
            return stage.backward(tape, message, self._weights[own], *out)

        for index in range(len(legs) - 1):
            after, tape = forward(index, stage := self._stage(index), everything)
            forwards.append(after)
            tapes.append((stage, tape) if goal.looks_ahead and stored <= MOST_STORED else None)

        # The last leg goes there and back a few groups at a time, while they are in the cache.
        index, stage, ends, starts = len(legs) - 1, self._stage(len(legs) - 1), [], []
        for span in spans(groups, CACHED // (last.width * stage.length * lanes)):
            after, tape = forward(index, stage, own := slice(*span))
            ends.append(after)
            if goal.looks_ahead:
                random = stage.random(own, answers.seed + 1) if goal is Goal.DRAW else None
                starts.append(backward(index, stage, tape, own, last.closing(mode, after, random)))
        forwards.append(np.concatenate(ends))
        total, backwards = log_z.reshape(-1)[: len(self.sequences)].copy(), dict[int, Floats]()
        if goal.looks_ahead:
            backwards[index] = np.concatenate(starts)
            for index in (each for each in reversed(range(len(legs) - 1)) if legs[each].kept):
                stage, tape = tapes.pop() or (
                    stage := self._stage(index),
                    forward(index, stage, everything)[1],
                )
                later = backwards[index + 1] if self._has_seams else backwards.pop(index + 1)
                backwards[index] = backward(index, stage, tape, everything, later)
        seams = None
        if self._has_seams:
            body = max(index for index, leg in enumerate(legs) if leg.kept)
            before, after = (
                self._by_piece(last.seam(mode, forwards[at], backwards.get(at)))
                for at in (body, body + 1)
            )
            seams = before, after
        return Swept(total, tally, self._by_piece(last.portable(mode, forwards[-1])), seams)
