"""All of a table's sequences through one part's engines, on all cores and in bounded work space.

Sequences of like length share vector lanes. A long one is cut into pieces that do so too: each
starts a little early and ends a little late, from messages that know nothing. If neighbours agree
to rounding where they meet, the result is exact. If not, the margins grow, and at last the pieces
run in turn.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sepset.core import progress
from sepset.core.arrays import Floats, Ints, starts_of
from sepset.core.machine import in_parallel, require_memory, spans
from sepset.core.vectors import LANES
from sepset.inference.temporal.engine import ADVICE, Answers, Engine
from sepset.inference.temporal.steps import Steps
from sepset.inference.temporal.sweep import CACHED, MOST_STORED, Bundle, Leg, Swept

_LEAST_MARGIN, _USUAL_MARGIN = 64, 160
_SHORTEST_PIECE, _LONGEST_PIECE = 256, 4096
_FEWEST_PIECES = 12
_FEWEST_LANES = 5
"""That are in use, on average, where a vector beats as many floats."""
_SHORTEST_TASK, _MOST_ROWS = 1.5e6, 1 << 18
_MOST_STEPS_AT_ONCE = 1 << 16
_AGREEMENT = 1e-12


class Sweeper:
    """`engine_at` gives the engine for each of the first steps, and the last serves from then on."""

    def __init__(self, steps: Steps, engine_at: Callable[[int], Engine], *, reused: bool) -> None:
        self.steps, self._reused = steps, reused
        self._lengths, self._starts = steps.timeline.lengths, steps.timeline.starts
        self._order = order = steps.template.slices.order
        self.engines = list(map(engine_at, range(min(order + 1, int(self._lengths.max())))))
        engine = self._steady = self.engines[-1]
        self.cost = engine.cost * steps.timeline.size
        """Roughly, in nanoseconds."""
        self._in_lanes = engine.has_lanes and 8 * LANES * engine.width <= MOST_STORED
        lanes = self._lanes = LANES if self._in_lanes else 1
        most = min(_LONGEST_PIECE, MOST_STORED // (2 * lanes * engine.width))
        piece = min(max(steps.timeline.size // max(16, 4 * lanes), _SHORTEST_PIECE), most)
        self._piece = max(piece, 2 * order)
        long = self._lengths > 2 * self._piece
        cuttable = engine.forgets and piece >= 2 * _LEAST_MARGIN
        worth_it = (
            self._lengths[long].sum() >= (_FEWEST_PIECES if lanes > 1 else 3) * piece
            and self.cost > 2e5
        )
        self._long = long & (cuttable and worth_it)
        margin = min(max(piece // 6, _LEAST_MARGIN), _USUAL_MARGIN)
        self._margins = [each for each in (margin, 6 * margin) if 2 * each <= most]
        self._pieces: list[tuple[Bundle, Ints]] | None = None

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
                if not self._reused:
                    progress.report(f"Answered {done / len(bundles):.0%} of the steps")
                yield pair

        totals = _Totals(self, leaving)
        while self._long.any() and self._margins:
            self._pieces = self._pieces or list(self._cut(self._margins[0]))
            bundles, numbers = zip(*self._pieces, strict=True)
            seams = [totals.add(*pair) for pair in swept(bundles)]
            if self._agree(np.concatenate(numbers), seams):
                break
            totals, self._pieces = _Totals(self, leaving), None
            if not self._margins[1:]:
                self._long = np.zeros_like(self._long)
                vars(self).pop("_whole", None)
            del self._margins[0]
        for pair in swept(self._whole):
            totals.add(*pair)
        return totals.log_z, totals.finished(loaded)

    @cached_property
    def _whole(self) -> list[Bundle]:
        sequences = np.flatnonzero(~self._long)
        lengths, bundles = self._lengths[sequences], []
        if (lengths[1:] > lengths[:-1]).any():
            order = np.argsort(
                (lengths.max() - lengths).astype(np.min_scalar_type(lengths.max())), kind="stable"
            )
            sequences, lengths = sequences[order], lengths[order]
        for start, stop, lanes in self._runs(lengths):
            first, count = self._starts[sequences[start:stop]], lengths[start:stop]
            legs = self._early_legs(first, min(self._order, int(count[0])))
            groups = -(-len(first) // lanes) * lanes
            at_once = int(
                np.clip(MOST_STORED // (self._steady.width * lanes), 1, _MOST_STEPS_AT_ONCE)
            )
            pieces = spans(int(count[0]) - len(legs), at_once)
            size = 8.0 * len(pieces) * groups * len(self._steady.opening(0))
            require_memory(size, "A sequence this long, under this model,", ADVICE)
            for begin, end in [(len(legs) + a, len(legs) + b) for a, b in pieces]:
                steps = (count - begin).clip(0, end - begin)
                legs.append(Leg(self._steady, first + np.minimum(begin, count - 1), steps))
            bundles.append(
                Bundle(self.steps, legs, sequences[start:stop], lanes, reused=self._reused)
            )
        return bundles

    def _early_legs(self, first: Ints, count: int) -> list[Leg]:
        ones = np.ones_like(first)
        return [Leg(engine, first + step, ones) for step, engine in enumerate(self.engines[:count])]

    def _runs(self, lengths: Ints) -> Iterator[tuple[int, int, int]]:
        """Of falling lengths: the ranges that make a task, and their number of lanes."""
        size, cost = self.steps.timeline.size, self._steady.cost
        rows = min(max(size / 8, _SHORTEST_TASK / cost), _MOST_ROWS)
        start, falling = 0, -lengths
        while start < len(lengths):
            longest = int(lengths[start])
            shortest = self._order + 1 if longest > self._order else longest
            end = int(np.searchsorted(falling, -shortest, "right"))
            used = lengths[start : min(end, start + LANES)].sum() / longest
            lanes = LANES if self._in_lanes and used >= _FEWEST_LANES else 1
            alike = int(np.searchsorted(falling, -0.8 * longest, "right")) - start
            most = min(rows / longest, MOST_STORED / (self._steady.width * (self._order + 1)))
            stop = min(
                end, start + max(1, int(min(alike + lanes - 1, most + lanes / 2) // lanes)) * lanes
            )
            yield start, stop, lanes
            start = stop

    def _cut(self, margin: int) -> Iterator[tuple[Bundle, Ints]]:
        """Bundles, and the numbers that put their pieces in order."""
        engine, piece = self._steady, max(self._piece, 2 * margin, margin + self._order)
        long = np.flatnonzero(self._long)
        counts = -(-self._lengths[long] // piece)
        sequences = long.repeat(counts)
        begin = (np.arange(len(sequences)) - starts_of(counts)[:-1].repeat(counts)) * piece
        first, left = self._starts[sequences] + begin, self._lengths[sequences] - begin
        self._is_first = begin == 0
        most = min(len(first) / 4, _MOST_ROWS / piece, 4 * CACHED / (engine.width * piece))
        for opens in (True, False):
            chosen = np.flatnonzero(self._is_first == opens)
            for span in spans(len(chosen), max(self._lanes, int(most)), self._lanes):
                own, skipped = chosen[slice(*span)], self._order * opens
                at, rest = first[own], left[own]
                legs = (
                    self._early_legs(at, skipped)
                    if opens
                    else [Leg(engine, at - margin, np.full(len(own), margin), False)]
                )
                legs.append(Leg(engine, at + skipped, np.minimum(rest, piece) - skipped))
                if engine.request.goal.looks_ahead:
                    after = at + np.minimum(piece, rest - 1)
                    legs.append(Leg(engine, after, (rest - piece).clip(0, margin), False))
                lanes = self._lanes if len(own) >= _FEWEST_LANES else 1
                yield (
                    Bundle(
                        self.steps, legs, sequences[own], lanes, reused=self._reused, has_seams=True
                    ),
                    own,
                )

    def _agree(self, numbers: Ints, seams: Sequence[Any]) -> bool:
        order = np.argsort(numbers)
        before, after = (np.concatenate(each)[order] for each in zip(*seams, strict=True))
        before, after = before[1:][~self._is_first[1:]], after[:-1][~self._is_first[1:]]
        return bool((np.abs(before - after) <= _AGREEMENT * (1 + np.abs(after))).all())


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
            phase, shape = (
                int(self._phases[bundle.sequences[0]]),
                (len(self.log_z), swept.leaving.shape[1]),
            )
            if phase not in self._leaving:
                self._leaving[phase] = np.empty(shape)
            self._leaving[phase][bundle.sequences] = swept.leaving
        return swept.seams

    def finished(self, loaded: dict[Engine, Any]) -> Floats:
        for engine, raw in self._raw.items():
            engine.add_raw(loaded[engine], raw, self._counts)
        return self._counts
