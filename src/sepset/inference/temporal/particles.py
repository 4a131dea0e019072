"""The particle filter: any CPDs, at a cost that the number of particles sets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sepset.core import options
from sepset.core.arrays import Array, Floats, Ints, log_sum
from sepset.core.errors import ImpossibleEvidence
from sepset.core.machine import require_memory
from sepset.inference.row_engines import drawn_rows, log_weights, posteriors_of
from sepset.inference.sampling.forward import draw_by_cpd
from sepset.inference.temporal.engine import Answers
from sepset.inference.temporal.fronts import Advance, Follower, Front
from sepset.inference.temporal.steps import Steps
from sepset.models.window import whole_slice

_WEIGHTS = ""
"""The key of the log-weights, which no variable can have."""


@dataclass(frozen=True)
class Particles(Follower):
    """Approximate filtering by `count` weighted samples.

    They are resampled when the effective sample size falls below `resample` of their number.
    """

    count: int = 5000
    seed: int = 0
    resample: float = 0.5

    def __post_init__(self) -> None:
        options.whole(self.count, "The number of particles", 1)
        options.whole(self.seed, "seed")
        options.amount(self.resample, "resample", 1)

    def advance(
        self, front: Front, steps: Steps, at: Ints, targets: tuple[str, ...], answers: Answers
    ) -> Advance:
        window, count = whole_slice(steps.template, front.steps), self.count
        layout, random = window.layout, np.random.default_rng([self.seed, front.steps])
        require_memory(40.0 * count * len(window.sources), f"{count:,} particles", "Use fewer.")
        seen = steps.rows_at(window, at)
        codes = seen.row(0)[: len(layout.names), None].repeat(count, axis=1)
        numbers: dict[int, Array] = {
            number: np.full(count, np.nan if own is None else own[0])
            for number, own in enumerate(seen.numbers)
        }

        def cells(name: str) -> Array:
            return (
                codes[layout.numbers[name]]
                if name in layout.numbers
                else numbers[layout.columns[name]]
            )

        def is_blank(name: str) -> bool:
            return bool(cells(name)[0] < 0 if name in layout.numbers else np.isnan(cells(name)[0]))

        entering, leaving = (
            [c for v in own for c in window.columns_of(v)] for own in window.interface
        )
        blank = list(filter(is_blank, window.sources))
        for name in set(entering).intersection(blank):
            cells(name)[:] = front.arrays[name]
        # A blank that nothing depends on is better left to the exact engines.
        drawn = [
            name
            for name in window.order
            if window.explains(name)
            and (window.children(name) or name in window.interface[1])
            and all(map(is_blank, window.columns_of(name)))
        ]
        for name in drawn:
            draw_by_cpd(window, name, codes, numbers, random)
        rows = drawn_rows(window, codes, numbers)
        logs = front.arrays.get(_WEIGHTS, -np.log(count)) + log_weights(window, rows, drawn)
        if (log_z := log_sum(logs)) == -np.inf:
            raise ImpossibleEvidence(
                f"None of the {count:,} particles can explain {steps.describe(int(at[0]))} in "
                f"{steps.timeline.step_name(int(at[0]))}. If that is not impossible, use more."
            )
        weights = np.exp(logs := logs - log_z)
        alive = np.flatnonzero(weights)
        for name in set(targets).intersection(blank):
            if is_blank(name):
                table = posteriors_of(window, rows.take(alive), [name], drawn)[name]
                found = _mixed(table, weights[alive], name in layout.columns)
            elif name in layout.numbers:
                found = np.bincount(cells(name), weights, len(layout.states[name])).astype(float)
            else:
                found = _mixed(
                    np.array([cells(name), np.zeros(count)])[:, alive], weights[alive], True
                )
            answers.by_target[name][:, at[0]] = found
        effective, kept = 1 / float(weights @ weights), np.arange(count)
        if effective < self.resample * count:
            marks = (random.random() + np.arange(count)) / count
            kept = alive[np.searchsorted(weights[alive].cumsum()[:-1], marks)]
            logs = np.full(count, -np.log(count))
        arrays = {window.next_name(name): cells(name)[kept].astype(float) for name in leaving}
        return Advance(Front(front.steps + 1, arrays | {_WEIGHTS: logs}), log_z[None], effective)


def _mixed(table: Floats, weights: Floats, numeric: bool) -> Floats:
    mixed: Floats = table @ weights
    if numeric:
        mixed[1] += (table[0] - mixed[0]) ** 2 @ weights
    return mixed
