"""Run Markov chains in stages that double, and judge whether they have mixed."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sepset.core import progress
from sepset.core.arrays import Array, Floats
from sepset.core.diagnostics import Diagnostics
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Estimate
from sepset.inference.approximate.field import Field
from sepset.inference.sampling.weights import PRECISION, is_enough

MIXED = 1.01
"""The R-hat below which chains count as mixed."""
STUCK = 1.3
"""Above it, a whole stage is worth less than two independent draws."""
_FIRST_STAGE, _LOOKS, _MOST_BYTES_KEPT = 16, 64, 2e7
_IMMATERIAL = 1e-4
"""A variance of a state's indicator that is too small to show that chains disagree."""


class Chains(ABC):
    """Several chains over one field."""

    name: str
    field: Field
    count: int
    seconds: float
    """For a sweep of them all."""
    dispersed = True
    """Whether they started apart, without which their agreement would show nothing."""

    @cached_property
    def kind(self) -> np.dtype[Any]:
        """Of the states that are kept."""
        return np.min_scalar_type(self.field.cards.max())

    def begin_stage(self, sweeps: int) -> None:
        self.sums = np.zeros((len(self.field.unary), self.count))

    @abstractmethod
    def advance(self, sweeps: int) -> tuple[Array, Floats]:
        """Tally so many sweeps. Gives the (chain, variable) states afterwards, and their scores."""

    def tallied(self) -> Floats:
        """(state, chain) sums for the stage, in any scale that is the same for a variable."""
        return self.sums


class _Stage(NamedTuple):
    sweeps: int
    means: Floats
    scores: list[Floats]
    draws: list[Array]

    def plus(self, other: _Stage) -> _Stage:
        sweeps = self.sweeps + other.sweeps
        means = (self.sweeps * self.means + other.sweeps * other.means) / sweeps
        return _Stage(sweeps, means, self.scores + other.scores, self.draws + other.draws)


def run(chains: Chains, budget: Budget, trial: Budget | None = None) -> Estimate:
    """Until the answer is precise. Chains that are far apart at the end of a `trial` are given up.

    The last two stages are the halves of split R-hat. While they disagree, the first is warm-up.
    """
    precision, most = PRECISION * (budget.iterations == math.inf), int(min(budget.iterations, 1e15))
    length = max(1, min(_FIRST_STAGE, budget.affords(chains.seconds) // 3))
    first = second = _stage(chains, length, budget)
    done, mixed, r_hat = length, False, 1.0
    while done < most and (budget.left or first is second):
        if trial and (done >= trial.iterations or not trial.left) and r_hat > STUCK:
            break
        earlier = first.plus(second) if mixed else second
        length = earlier.sweeps * (1 if mixed or first is second else 2)
        latest = _stage(chains, min(length, most - done), budget)
        done += latest.sweeps
        short = 2 * latest.sweeps < earlier.sweeps and first is not second
        first, second = (first, second.plus(latest)) if short else (earlier, latest)
        estimate = _judged(chains, first, second, done)
        mixed, r_hat = estimate.facts.converged, estimate.facts.r_hat or 1.0
        if is_enough(estimate, precision):
            break
    draws = np.stack(first.draws + second.draws, axis=1)
    return _judged(chains, first, second, done)._replace(draws=draws)


def _stage(chains: Chains, sweeps: int, budget: Budget) -> _Stage:
    chains.begin_stage(sweeps)
    field, looks = chains.field, int(min(sweeps, max(_LOOKS, sweeps * chains.seconds / 0.05)))
    every = max(1, looks // _LOOKS, int(looks * chains.count * field.count / _MOST_BYTES_KEPT))
    scores, draws, done = list[Floats](), list[Array](), 0
    for start, done in pairwise(sweeps * look // looks for look in range(looks + 1)):
        states, score = chains.advance(done - start)
        draws += [states.astype(chains.kind, copy=False)] * (len(scores) % every == 0)
        scores.append(score)
        budget.charge((done - start) * chains.seconds)
        progress.report(f"Sampling: {done:,} of {sweeps:,} sweeps in this stage")
        if not budget.left:
            break
    sums = chains.tallied()
    return _Stage(done, sums / np.add.reduceat(sums, field.first)[field.variable_of], scores, draws)


def _judged(chains: Chains, first: _Stage, second: _Stage, sweeps: int) -> Estimate:
    halves = np.hstack([first.means, second.means])
    within = (halves * (1 - halves)).mean(axis=1) + _IMMATERIAL
    r_hat = math.sqrt(1 + float((halves.var(axis=1, ddof=1) / within).max()))
    r_hat = max(r_hat, _r_hat_of_scores([np.array(each.scores) for each in (first, second)]))
    by_chain = first.plus(second).means
    means, errors = by_chain.mean(axis=1), by_chain.std(axis=1, ddof=1) / math.sqrt(chains.count)
    draws, spread = chains.count * (first.sweeps + second.sweeps), means * (1 - means)
    effective = np.min(spread / (errors**2 + 1e-300), where=spread > _IMMATERIAL, initial=draws)
    notes = []
    if not chains.dispersed:
        notes.append("The chains could not be started apart, so the error may be much larger.")
    elif r_hat >= MIXED or first.sweeps < _FIRST_STAGE:
        notes.append("The chains have not mixed, so the error may be much larger.")
    diagnostics = Diagnostics(
        chains.name, not notes, sweeps, float(errors.max()), r_hat, float(effective), tuple(notes)
    )
    return Estimate(diagnostics, means, errors)


def _r_hat_of_scores(halves: list[Floats]) -> float:
    """This sees a slow drift of the whole, which no single variable shows."""
    looks = min(map(len, halves))
    if looks < 2:
        return 1.0
    within = np.mean([each.var(axis=0, ddof=1) for each in halves]) + 1e-2
    between = np.concatenate([each.mean(axis=0) for each in halves]).var(ddof=1)
    return math.sqrt((looks - 1) / looks + between / within)
