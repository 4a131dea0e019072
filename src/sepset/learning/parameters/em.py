"""Expectation-maximisation from many starts at once, accelerated where that is safe.

The starts are the rows of one array, so that a small problem pays for Python once a step and not
once a start, and the E-step can spread them over the cores.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from sepset.core import progress
from sepset.core.arrays import Flags, Floats
from sepset.learning.parameters.acceleration import Accelerator
from sepset.learning.parameters.rules import Rules
from sepset.learning.parameters.statistics import Statistics

_PATIENCE = 10
"""Steps without a better held-out likelihood before early stopping."""
_FLAT_STEPS, _FLAT = 30, 1e-5
"""An objective that gains under this share of `tol` in so many steps is on a ridge of optima."""
_DRIFT = 2e5
"""Times `tol`, what a drifting fit may gain in so many steps however few its rows."""
_MOST_HALVINGS = 50
_RACE_FROM, _RACE_WINDOW, _RACE_HORIZON = 24, 8, 100


@dataclass(frozen=True)
class Objective:
    """What to climb: the log-likelihood plus the log prior."""

    statistics: Statistics
    rules: Rules
    pseudocounts: Floats
    hard: bool = False

    def at(self, values: Floats, *, last: bool = False) -> Points:
        """The E-step and, unless this is the `last`, the M-step, for each row of `values`."""
        log_likelihood, counts = self.statistics.expect(values, hard=self.hard)
        height = log_likelihood + self.rules.log_prior(values, self.pseudocounts)
        updated = values if last else self.rules.update(values, counts, self.pseudocounts)
        return Points(values, height, log_likelihood, counts, updated)

    def after(self, points: Points) -> Points:
        """One step on."""
        return self.held_back(points, self.at(points.updated), np.True_)

    def held_back(self, old: Points, new: Points, plain: Flags | np.bool_) -> Points:
        """A plain step of a density may overshoot. Then stay put, and next try half of it."""
        fell = plain & ~(new.height >= old.height - 1e-12 * np.abs(old.height))
        if not (self.rules.densities and fell.any()):
            return new
        return old._replace(updated=(old.values + old.updated) / 2).where(fell, new)

    def steps(self, start: Floats) -> Iterator[Points]:
        """Textbook EM from one start, without end."""
        points = self.at(start[None])
        while True:
            following = self.after(points)
            for _ in range(_MOST_HALVINGS):
                if np.array_equal(following.values, points.updated):
                    break
                points, following = following, self.after(following)
            yield points
            points = following

    def settled(self, points: Points, gain: Floats, tol: float) -> Flags:
        """Whether neither the objective nor any parameter moves by more than `tol`.

        The parameters of a row with under one observation count for that much less.
        """
        settled: Flags = (gain <= tol * np.maximum(np.abs(points.height), 1)) & (tol > 0)
        if settled.any():
            layout = self.rules.layout
            moved = np.abs(points.updated - points.values)
            change, mass = layout.row_maxima(moved), layout.row_sums(points.counts)
            change *= np.minimum(mass / (min(mass.max(initial=0), 1) or 1), 1)
            others = moved[:, layout.size :] * self.rules.sensitivities(
                points.values, points.counts
            )
            settled &= np.hstack([change, others]).max(axis=-1, initial=0) <= tol
        return settled


class Points(NamedTuple):
    """Parameter vectors, a row each, and what one EM step finds at them."""

    values: Floats
    height: Floats
    log_likelihood: Floats
    counts: Floats
    updated: Floats

    def pick(self, index: Any) -> Points:
        return Points(*(each[index] for each in self))

    def where(self, flags: Flags, others: Points) -> Points:
        """These for the flagged vectors, and otherwise the others."""
        if not flags.any():
            return others
        return Points(
            *(np.where(flags, a.T, b.T).T.copy() for a, b in zip(self, others, strict=True))
        )


@dataclass
class Climb:
    """Where one start ended. `end` has no axis for starts."""

    end: Points
    trace: list[float]
    converged: bool
    iterations: int
    validation_trace: list[float] = field(default_factory=list)

    @property
    def merit(self) -> float:
        return (self.validation_trace or self.trace)[-1]


def climb(objective: Objective, starts: Points, max_iter: int, tol: float) -> list[Climb]:
    """Climb from each start. With `tol=0`, take exactly `max_iter` textbook steps.

    An iteration is one pass over the data. One whose guess would lower the objective stays put.
    """
    points = starts
    accelerator = (
        Accelerator(
            objective.rules, starts.values, objective.pseudocounts, objective.statistics.weight
        )
        if tol and not objective.hard and objective.statistics.has_blanks
        else None
    )
    running = np.arange(len(starts.values))
    heights = [starts.height]
    converged = np.zeros(len(running), bool)
    ended: dict[int, Climb] = {}
    for iteration in count():
        stop = converged | (iteration == max_iter)
        if tol and iteration >= _RACE_FROM and len(heights[0]) > 1:
            stop |= _outrun(heights)[running]
        for index in np.flatnonzero(stop).tolist():
            number = int(running[index])
            trace = [float(each[number]) for each in heights]
            end = Points(*(each[index].copy() for each in points))
            ended[number] = Climb(end, trace, bool(converged[index]), iteration)
        if stop.all():
            break
        if stop.any():
            points, running = points.pick(~stop), running[~stop]
            if accelerator:
                accelerator.keep(~stop)
        progress.report(f"EM iteration {iteration + 1:,}: objective {heights[-1].max():,.4f}")
        previous = points
        if accelerator:
            points = objective.at(accelerator.propose(points.values, points.updated, points.counts))
            rejected = accelerator.judge(~(points.height >= previous.height))
            points = objective.held_back(previous, previous.where(rejected, points), ~rejected)
        else:
            points = objective.after(points)
        converged = objective.settled(points, points.height - previous.height, tol)
        heights.append(heights[-1].copy())
        heights[-1][running] = points.height
        if tol and iteration >= _FLAT_STEPS:
            gain = points.height - heights[-1 - _FLAT_STEPS][running]
            flat = gain <= _FLAT * tol * np.abs(points.height)
            flat |= objective.statistics.drifts & (
                gain <= tol * (_DRIFT + _FLAT_STEPS * np.abs(points.height))
            )
            # A step that keeps overshooting has yet to find its length.
            seeking = bool(objective.rules.densities) and iteration < 4 * _FLAT_STEPS
            converged |= flat & ~(seeking & (points.values == previous.values).all(axis=1))
    return [ended[number] for number in sorted(ended)]


def _outrun(heights: list[Floats]) -> Flags:
    """The starts that at their present pace would not catch the leader in a long while."""
    pace = heights[-1] - heights[-1 - _RACE_WINDOW]
    behind: Flags = heights[-1].max() - heights[-1] > _RACE_HORIZON * pace + 1e-12
    return behind


def climb_with_validation(
    objective: Objective, validation: Statistics, start: Floats, max_iter: int, tol: float
) -> Climb:
    """Take textbook steps until the held-out likelihood stops rising, and go back to its peak."""
    trace: list[float] = []
    held_out: list[float] = []
    peak = 0
    for iteration, points in enumerate(objective.steps(start)):
        trace.append(float(points.height[0]))
        held_out.append(float(validation.expect(points.values)[0][0]))
        progress.report(f"EM iteration {iteration:,}: held-out log-likelihood {held_out[-1]:,.4f}")
        if iteration <= 1 or held_out[-1] >= held_out[peak]:
            peak, best = iteration, points
        settled = iteration > 0 and objective.settled(points, np.diff(trace[-2:]), tol)[0]
        done = bool(settled) or iteration - peak >= _PATIENCE
        if done or iteration == max_iter:
            break
    return Climb(best.pick(0), trace[: peak + 1], done, iteration, held_out[: peak + 1])
