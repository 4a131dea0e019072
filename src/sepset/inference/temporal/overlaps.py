"""Long sequences as pieces that run side by side.

Each piece starts a margin early and ends a margin late, from messages that know nothing. If
neighbours agree to rounding where they meet, all has been forgotten that they lacked.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sepset.core.arrays import Floats, Ints, starts_of
from sepset.core.machine import spans
from sepset.inference.temporal.engine import Engine
from sepset.inference.temporal.steps import Steps
from sepset.inference.temporal.sweep import CACHED, MOST_ROWS, Bundle, Leg, early_legs, lanes_for

_AGREEMENT = 1e-12


class Overlaps:
    """Of these `sequences`, in pieces of `length` steps."""

    def __init__(
        self,
        steps: Steps,
        engines: Sequence[Engine],
        sequences: Ints,
        length: int,
        margin: int,
        reused: bool,
    ) -> None:
        engine, timeline, order = engines[-1], steps.timeline, steps.template.slices.order
        length = max(length, 2 * margin, margin + order)
        counts = -(-timeline.lengths[sequences] // length)
        owners = sequences.repeat(counts)
        begin = (np.arange(len(owners)) - starts_of(counts)[:-1].repeat(counts)) * length
        first, left = timeline.starts[owners] + begin, timeline.lengths[owners] - begin
        self._continues = begin[1:] > 0
        self._order = np.argsort(np.argsort(begin > 0, kind="stable"))
        most = min(len(first) / 4, MOST_ROWS / length, 4 * CACHED / (engine.width * length))
        lanes = lanes_for(engine, len(first))
        self.bundles: list[Bundle] = []
        for skipped, chosen in ((order, np.flatnonzero(begin == 0)), (None, np.flatnonzero(begin))):
            for span in spans(len(chosen), max(lanes, int(most)), lanes):
                own = chosen[slice(*span)]
                at, rest = first[own], left[own]
                if skipped is None:
                    legs = [Leg(engine, at - margin, np.full(len(own), margin), kept=False)]
                else:
                    legs = early_legs(engines[:skipped], at)
                legs.append(
                    Leg(engine, at + (skipped or 0), np.minimum(rest, length) - (skipped or 0))
                )
                if engine.request.goal.looks_ahead:
                    after = at + np.minimum(length, rest - 1)
                    count = (rest - length).clip(0, margin)
                    legs.append(Leg(engine, after, count, kept=False))
                width = lanes_for(engine, len(own))
                self.bundles.append(
                    Bundle(steps, legs, owners[own], width, reused=reused, has_seams=True)
                )

    def agree(self, seams: Sequence[tuple[Floats, Floats] | None]) -> bool:
        """`seams` are the bundles'."""
        before, after = (
            np.concatenate(each)[self._order] for each in zip(*filter(None, seams), strict=True)
        )
        before, after = before[1:][self._continues], after[:-1][self._continues]
        return bool((np.abs(before - after) <= _AGREEMENT * (1 + np.abs(after))).all())
