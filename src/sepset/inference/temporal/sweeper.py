"""All of a table's sequences through one part's engines, on all cores and in bounded work space.

Sequences of like length share vector lanes. A long one is cut into `Overlaps` that do so too. If
those disagree their margins grow, and at last its pieces run in turn.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sepset.core import progress
from sepset.core.arrays import Floats, Ints
from sepset.core.machine import in_parallel, require_memory, spans
from sepset.core.vectors import LANES
from sepset.inference.temporal.engine import ADVICE, Answers, Engine
from sepset.inference.temporal.overlaps import Overlaps
from sepset.inference.temporal.steps import Steps
from sepset.inference.temporal.sweep import (
    MOST_ROWS,
    MOST_STORED,
    Bundle,
    Leg,
    Swept,
    early_legs,
    lanes_for,
)

_LEAST_MARGIN, _USUAL_MARGIN = 64, 160
_SHORTEST_PIECE, _LONGEST_PIECE = 256, 4096
_SHORTEST_TASK = 1.5e6
_MOST_STEPS_AT_ONCE = 1 << 16


class Sweeper:
    """`engine_at` gives the engine for each of the first steps. The last serves from then on."""

    def __init__(self, steps: Steps, engine_at: Callable[[int], Engine], *, reused: bool) -> None:
        self.steps, self._reused, self._order = steps, reused, steps.template.slices.order
        size, lengths = steps.timeline.size, steps.timeline.lengths
        self.engines = list(map(engine_at, range(min(self._order + 1, int(lengths.max())))))
        engine = self._steady = self.engines[-1]
        self.cost = engine.cost * size
        """Roughly, in nanoseconds."""
        lanes = lanes_for(engine, LANES)
        most = min(_LONGEST_PIECE, MOST_STORED // (2 * lanes * engine.width))
        piece = self._piece = min(max(size // max(16, 4 * lanes), _SHORTEST_PIECE), most)
        self._long = lengths > 2 * max(piece, 2 * self._order)
        enough = lengths[self._long].sum() >= max(3, lanes * 0.4) * piece and self.cost > 2e5
        margin = min(max(piece // 6, _LEAST_MARGIN), _USUAL_MARGIN)
        self._margins = [
            m for m in (margin, 6 * margin) if engine.forgets and enough and 2 * m <= most
        ]
        """Those still to try."""

    def run(
        self, values: Floats, answers: Answers, leaving: dict[int, Floats] | None = None
    ) -> tuple[Floats, Floats]:
        """The sequences' log-likelihoods, and the counts.

        `leaving` gets the sequences' last messages, by the number of steps up to the order.
        """
        loaded = {e: e.load(values) if self._reused else e.loaded for e in self.engines}
        every = [engine.modes(loaded[engine]) for engine in self.engines]
        modes = [mode for mode in every[-1] if all(mode in own for own in every)]

        def swept(bundles: Sequence[Bundle]) -> Iterator[tuple[Bundle, Swept]]:
            found = in_parallel(lambda bundle: bundle.run(loaded, modes, answers), bundles)
            for done, pair in enumerate(zip(bundles, found, strict=True)):
                if done and not self._reused:
                    progress.report(f"Answered {done / len(bundles):.0%} of the steps")
                yield pair

        totals = _Totals(self, leaving)
        while self._margins:
            if self._overlaps.agree([totals.add(*pair) for pair in swept(self._overlaps.bundles)]):
                break
            totals = _Totals(self, leaving)
            del self._margins[0], self._overlaps
            vars(self).pop("_whole", None)
        for pair in swept(self._whole):
            totals.add(*pair)
        return totals.log_z, totals.finished(loaded)

    @cached_property
    def _overlaps(self) -> Overlaps:
        long = np.flatnonzero(self._long)
        return Overlaps(self.steps, self.engines, long, self._piece, self._margins[0], self._reused)

    @cached_property
    def _whole(self) -> list[Bundle]:
        """The sequences that are not cut into overlaps, longest first."""
        sequences = np.flatnonzero(~(self._long & bool(self._margins)))
        lengths = self.steps.timeline.lengths[sequences]
        if (lengths[1:] > lengths[:-1]).any():
            keys = (lengths.max() - lengths).astype(np.min_scalar_type(lengths.max()))
            sequences = sequences[np.argsort(keys, kind="stable")]
        runs = self._runs(self.steps.timeline.lengths[sequences])
        return [self._in_turn(sequences[start:stop], lanes) for start, stop, lanes in runs]

    def _in_turn(self, sequences: Ints, lanes: int) -> Bundle:
        engine, timeline = self._steady, self.steps.timeline
        first, count = timeline.starts[sequences], timeline.lengths[sequences]
        early = min(self._order, int(count[0]))
        legs = early_legs(self.engines[:early], first)
        at_once = min(MOST_STORED // (engine.width * lanes), _MOST_STEPS_AT_ONCE)
        pieces = spans(int(count[0]) - early, at_once)
        size = 8.0 * len(pieces) * max(len(sequences), lanes) * len(engine.opening(0))
        require_memory(size, "A sequence this long, under this model,", ADVICE)
        for begin, end in pieces:
            steps = (count - early - begin).clip(0, end - begin)
            legs.append(Leg(engine, first + np.minimum(early + begin, count - 1), steps))
        return Bundle(self.steps, legs, sequences, lanes, reused=self._reused)

    def _runs(self, lengths: Ints) -> Iterator[tuple[int, int, int]]:
        """Of falling lengths: the ranges that make a task, and their number of lanes."""
        engine, start, rising = self._steady, 0, -lengths
        rows = min(max(self.steps.timeline.size / 8, _SHORTEST_TASK / engine.cost), MOST_ROWS)
        while start < len(lengths):
            longest = int(lengths[start])
            # A sequence that ends among the early engines can only go with others of its length.
            end = int(np.searchsorted(rising, -min(longest, self._order + 1), "right"))
            lanes = lanes_for(engine, lengths[start : min(end, start + LANES)].sum() / longest)
            alike = int(np.searchsorted(rising, -0.8 * longest, "right")) - start
            most = min(rows / longest, MOST_STORED / (engine.width * (self._order + 1)))
            groups = max(1, int(min(alike + lanes - 1, most + lanes / 2) // lanes))
            yield start, (stop := min(end, start + groups * lanes)), lanes
            start = stop


class _Totals:
    def __init__(self, sweeper: Sweeper, leaving: dict[int, Floats] | None) -> None:
        steps, layout = sweeper.steps, sweeper.engines[0].window.layout
        self._layout, self._leaving = layout, leaving
        self._phases = np.minimum(steps.timeline.lengths, steps.template.slices.order)
        self.log_z, self._counts = np.zeros(len(self._phases)), np.zeros(layout.statistic_count)
        self._raw: dict[Engine, Floats] = {}

    def add(self, bundle: Bundle, swept: Swept) -> tuple[Floats, Floats] | None:
        np.add.at(self.log_z, bundle.sequences, swept.log_z)
        if swept.tally:
            self._counts = self._layout.combined(self._counts, swept.tally.counts)
            for engine, raw in swept.tally.raw.items():
                self._raw[engine] = self._raw[engine] + raw if engine in self._raw else raw
        if self._leaving is not None:
            phase = int(self._phases[bundle.sequences[0]])
            if phase not in self._leaving:
                self._leaving[phase] = np.empty((len(self.log_z), swept.leaving.shape[1]))
            self._leaving[phase][bundle.sequences] = swept.leaving
        return swept.seams

    def finished(self, loaded: dict[Engine, Any]) -> Floats:
        for engine, raw in self._raw.items():
            engine.add_raw(loaded[engine], raw, self._counts)
        return self._counts
