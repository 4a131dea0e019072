"""Chains that cool: dispersed starts, ladders of temperatures, ln Z, and a search for the best."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sepset.core import options
from sepset.core.arrays import Floats, Ints
from sepset.core.errors import TooLarge
from sepset.core.machine import run_in_parallel
from sepset.core.vectors import LANES
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Approximation, Estimate
from sepset.inference.approximate.field import Field
from sepset.inference.sampling import blocks, sweeps
from sepset.inference.sampling.blocks import Blocks
from sepset.inference.sampling.sweeps import BETA, SCORE, WEIGHT, Lanes, Tables
from sepset.inference.sampling.weights import Weighted, is_enough

_PILOT_STEPS = 32


class Ensemble:
    """Groups of lanes that run one program, each group on a core."""

    def __init__(
        self, field: Field, chosen: Blocks, groups: int, random: np.random.Generator
    ) -> None:
        self.field, self.tables, self._random = field, Tables.of(field), random
        self.groups = [Lanes(field, random) for _ in range(groups)]
        self.use(chosen)

    def use(self, chosen: Blocks, most_seconds: float = math.inf) -> None:
        """Unless a sweep would then take longer than that."""
        program = blocks.program_for(self.field, chosen)
        if (seconds := sweeps.seconds_for(program) * -(-len(self.groups) // 2)) <= most_seconds:
            self.seconds = seconds
            for group in self.groups:
                group.use(program)

    def each(self, work: Callable[[Lanes], object], count: int) -> None:
        """Work that takes so many sweeps."""
        if count * self.seconds > 3e-4:
            run_in_parallel(work, self.groups)
        else:
            for group in self.groups:
                work(group)

    def fact(self, row: int) -> Floats:
        return np.concatenate([group.facts[row] for group in self.groups])

    @property
    def states(self) -> Ints:
        """(lane, variable)"""
        return np.vstack([group.states.T for group in self.groups]).astype(np.int64)

    def place(self, lane: int, states: Ints) -> None:
        self.groups[lane // LANES].states[:, lane % LANES] = states

    def restart(self) -> None:
        """From the uniform distribution."""
        for group in self.groups:
            group.facts[[BETA, SCORE]] = 0
        self.cool(np.zeros(1), Budget.counted(math.inf))
        for group in self.groups:
            group.facts[WEIGHT] = 0

    def cool(self, schedule: Floats, budget: Budget) -> None:
        """Follow a schedule of inverse temperatures, and skip steps if it is falling behind."""
        while schedule.size:
            count = max(1, int(0.05 / self.seconds))
            now, schedule, start = schedule[:count], schedule[count:], budget.clock.now()
            self.each(lambda group: group.sweep(self.tables, len(now), schedule=now), len(now))  # noqa: B023
            budget.charge(len(now) * self.seconds)
            fits = int(len(now) * min(budget.left, 1e9) / max(budget.clock.now() - start, 1e-9))
            if fits < len(schedule):
                schedule = schedule[
                    np.linspace(len(schedule) - 1, 0, max(fits, 1)).astype(int)[::-1]
                ]


class Path:
    """Inverse temperatures from zero to one, measured by how much the distribution changes.

    The measure comes from a quick cooling of the ensemble, which it leaves at one.
    """

    def __init__(self, ensemble: Ensemble, budget: Budget) -> None:
        field, steps = ensemble.field, max(4, min(_PILOT_STEPS, budget.affords(ensemble.seconds)))
        degree = len(field.graph.arrays.variable) / field.count + 1
        hottest = min(0.2 / (field.strength * math.sqrt(degree)), 0.2)
        betas = np.geomspace(hottest, 1, steps)
        if field.has_zeros:  # They come first, since each is far stronger than all the rest.
            hard = np.geomspace(0.2, 20, steps) / field.penalty
            betas = np.append(hard[hard < hottest], betas)
        self._betas, lengths = np.append(0, betas), [0.0]
        ensemble.restart()
        for before, beta in zip(self._betas, betas, strict=False):
            ensemble.cool(np.array([beta]), budget)
            low, high = np.quantile(ensemble.fact(SCORE), [0.16, 0.84])
            pace = np.clip(beta * (high - low) / 2, 0.05, math.sqrt(field.count))
            lengths.append(pace * (min(math.log(beta / before), 1) if before else 1))
        self._lengths = np.cumsum(lengths)
        self.length = float(self._lengths[-1])

    def schedule(self, steps: int, start: float = 0.0) -> Floats:
        """Equal steps, from so far along the path."""
        places = np.linspace(start, self.length, steps + 1)[1:]
        return np.asarray(np.interp(places, self._lengths, self._betas))


@dataclass(frozen=True, kw_only=True)
class AnnealedImportance(Approximation):
    """ln Z from chains that cool from the uniform distribution. An iteration is a temperature.

    Without `max_iter`, it lengthens the cooling until the weights are even, and then repeats it.

    chains: how many cool at once, rounded up to a multiple of 32.
    """

    chains: int = 64

    def __post_init__(self) -> None:
        super().__post_init__()
        options.whole(self.chains, "chains", 2)

    def log_partition(self, field: Field, budget: Budget) -> Estimate:
        if (found := self.estimate(field, budget)).log_z == -math.inf:
            raise TooLarge(
                "No chain reached a possible state, so the evidence is impossible or too unlikely "
                "for annealing. Allow more time, or use ImportanceSampling."
            )
        return found

    def estimate(self, field: Field, budget: Budget) -> Estimate:
        chosen = blocks.usual_blocks(field, budget)
        ensemble = Ensemble(field, chosen, -(-self.chains // LANES), budget.random)
        path, found = Path(ensemble, budget.share(0.15)), Weighted(0)
        fixed, lower = budget.iterations < math.inf, -math.inf
        steps = int(budget.iterations if fixed else 16 + 2 * path.length**2)
        while True:
            if not (fixed or found.count) and 3 * steps * ensemble.seconds > budget.left:
                steps = budget.affords(ensemble.seconds)
            start = budget.clock.now()
            ensemble.restart()
            ensemble.cool(path.schedule(steps), budget)
            logs = ensemble.fact(WEIGHT) + field.constant + np.log(field.cards).sum()
            scores = (
                np.array(list(map(field.score, ensemble.states)))
                if field.has_zeros
                else ensemble.fact(SCORE) + field.constant
            )
            found.relative(np.where(scores > -np.inf, logs, -np.inf))
            lower = max(lower, float(scores.max()))
            estimate = found.estimate("annealed importance sampling", 20, of_log_z=True)
            repeats = budget.left / max(budget.clock.now() - start, 1e-9)
            if fixed or repeats < 1 or is_enough(estimate, 3e-3):
                return estimate.amended(iterations=steps)._replace(
                    marginals=None, log_z=max(estimate.log_z, lower), lower=lower
                )
            if found.effective < found.count / 4 and repeats > 2:
                steps, found = int(steps * (4 if repeats > 16 else repeats)), Weighted(0)


def _melting_range(ensemble: Ensemble, budget: Budget) -> tuple[float, float]:
    """Inverse temperatures at which a quick cooling has gained half, and all that it will."""
    steps = max(6, min(_PILOT_STEPS, budget.affords(ensemble.seconds)))
    betas, scores = np.geomspace(0.2, 1000, steps) / ensemble.field.strength, []
    ensemble.cool(betas[:1].repeat(1 + 3 * ensemble.field.has_zeros), budget)
    for beta in betas:
        ensemble.cool(np.array([beta]), budget)
        scores.append(np.median(ensemble.fact(SCORE)))
    lacking = max(scores) - np.array(scores)
    low, high = np.quantile(ensemble.fact(SCORE), [0.25, 0.75])
    half = int(np.argmax(lacking <= lacking[0] / 2))
    frozen = int(np.argmax(lacking <= min((high - low) / 2, lacking[0] / 50)))
    return betas[max(half - 1, 0)], betas[max(half, frozen)]


def annealed(field: Field, budget: Budget, *, cools: bool = True) -> Sequence[Ints]:
    """The best joint states that chains reach as they freeze, at the last in changing blocks."""
    size = blocks.usual_size(field)
    # Heat carries a chain across strong factors, so only zeros call for blocks while it cools.
    ensemble = Ensemble(field, blocks.completed(field, []), 2, budget.random)
    if field.has_zeros:
        ensemble.use(blocks.random_blocks(field, budget.random), budget.left / 100)
    if cools:
        hot, cold = _melting_range(ensemble, budget.share(0.15))
        ensemble.restart()
        steps = budget.share(0.75).affords(ensemble.seconds)
        hard = np.geomspace(0.5, 12, steps // 3 * field.has_zeros) / field.penalty
        ensemble.cool(
            np.append(hard, np.geomspace(hot, cold, steps - len(hard))), budget.share(0.8)
        )
    for _ in range(12):
        before = ensemble.fact(SCORE).copy()
        ensemble.cool(np.full(2, 1e7 / field.strength), budget)
        seconds = blocks.seconds_to_choose(field)
        if budget.left < 2 * seconds or np.allclose(before, ensemble.fact(SCORE), 0, 1e-9):
            break
        ensemble.use(blocks.random_blocks(field, budget.random, 2 * size), budget.left / 4)
        budget.charge(seconds)
    return list(ensemble.states[np.argsort(-ensemble.fact(SCORE), kind="stable")[:32]])
