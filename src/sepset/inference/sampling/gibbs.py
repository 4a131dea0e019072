"""`Gibbs`: single-site, blocked, collapsed and tempered."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sepset.core import options
from sepset.core.arrays import Array, Flags, Floats, Ints
from sepset.core.errors import ModelError
from sepset.core.graphs import names_in
from sepset.core.vectors import LANES
from sepset.inference.approximate.buckets import cutset
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Approximation, Estimate
from sepset.inference.approximate.field import Field
from sepset.inference.optimisation.search import possible_state
from sepset.inference.propagation.mini_buckets import largest_affordable
from sepset.inference.sampling import blocks as b
from sepset.inference.sampling import chains
from sepset.inference.sampling.annealing import Ensemble, Path
from sepset.inference.sampling.blocks import Blocks
from sepset.inference.sampling.chains import Chains
from sepset.inference.sampling.importance import Sampler
from sepset.inference.sampling.proposals import bounded
from sepset.inference.sampling.sweeps import BETA, SCORE

_RUNG = 1.1
"""How far apart temperatures may be, in a path's measure, and still swap often."""
_FEWEST_STARTS = 4


@dataclass(frozen=True, kw_only=True)
class Gibbs(Approximation):
    """Gibbs sampling, in chains from dispersed starts. An iteration is a sweep of every chain.

    Without `max_iter` it stops once the chains have mixed and every standard error is below 0.001.

    blocks: "auto" draws variables together where zeros or strong factors tie them. "single" draws
        one at a time. Lists of variables are drawn together, and all others singly.
    block_size: for "auto", the most entries of a table within a block.
    sampled: collapse the chain onto these variables, and sum all others out exactly. "auto" picks
        as few as `block_size` allows.
    tempering: whether chains swap states with hotter copies. By default, only with "auto" blocks
        whose chains do not mix without it. Where it would not help, those chains get larger blocks
        and start again from weighted samples.
    chains: how many. They run 32 at a time, so fewer save nothing. With tempering there are four.
    """

    blocks: Literal["auto", "single"] | Sequence[Sequence[str]] = "auto"
    block_size: int | None = None
    sampled: Literal["auto"] | Sequence[str] | None = None
    tempering: bool | None = None
    chains: int = 64

    draws_samples = True

    def __post_init__(self) -> None:
        super().__post_init__()
        options.whole(self.chains, "chains", 2)
        if isinstance(self.blocks, str):
            options.choice(self.blocks, "blocks", ("auto", "single"))
        elif not isinstance(self.blocks, Sequence) or any(isinstance(b, str) for b in self.blocks):
            raise ModelError(
                f"blocks= takes lists of variables, as in [['a', 'b']], not {self.blocks!r:.60}."
            )
        if self.tempering not in (None, True, False):
            raise ModelError(f"tempering= is True or False, not {self.tempering!r}.")
        if self.block_size is not None:
            options.whole(self.block_size, "block_size", 1)
        if self.sampled is not None and self.blocks != "auto":
            raise ModelError("Give blocks= or sampled=, not both.")

    def marginals(self, field: Field, budget: Budget) -> Estimate:
        if self.tempering:
            return chains.run(Sweeper(self, field, budget, tempered=True), budget)
        automatic = self.tempering is None and self.blocks == "auto" and self.sampled is None
        plain = Sweeper(self, field, budget)
        estimate = chains.run(plain, budget, budget.share(0.2) if automatic else None)
        budget = replace(budget, iterations=budget.iterations - estimate.facts.iterations)
        sweeps = budget.affords(plain.seconds)
        if estimate.facts.converged or sweeps < 100 or not automatic:
            return estimate
        if plain.suits_tempering and not field.has_zeros:
            return chains.run(Sweeper(self, field, budget, tempered=True), budget)
        # Larger blocks, and all but a few chains from states that are nearly draws already.
        work = budget.as_work(plain.seconds)
        proposal = bounded(field, field.order.variables, None, work.share(0.1, 2))
        sampler = Sampler(proposal, work.share(0.2), resample=True, of_log_z=True)
        sampler.run(replace(work.share(0.2), iterations=self.chains * proposal.size))
        largest = largest_affordable(field, min(work.left / 5000, 1e-3))
        wider = replace(self, block_size=self.block_size or max(largest, b.usual_size(field)))
        return chains.run(
            Sweeper(
                wider, field, work, (sampler.states * self.chains)[: self.chains - _FEWEST_STARTS]
            ),
            replace(work, iterations=budget.iterations),
        )

    def chosen_blocks(self, field: Field, budget: Budget) -> Blocks:
        def flagged(names: Sequence[str], where: str) -> Flags:
            flags = ~field.everything
            flags[field.numbers(names_in(names, f"The variables of {where}"), f"in {where}")] = True
            return flags & b.bearing(field)

        if self.sampled is not None:
            if self.sampled == "auto":
                sampled = cutset(
                    field.graph,
                    field.order.variables,
                    self.block_size or 256,
                    -np.diff(field.graph.incidence.first).astype(float),
                )
            else:
                sampled = flagged(self.sampled, "sampled=")
            # To draw one of them with the rest summed out is to draw it in a block with the rest.
            rest, every = b.bearing(field) & ~sampled, np.arange(field.count)
            own = np.flatnonzero(sampled & b.bearing(field)).tolist() or [-1]
            return Blocks.joined([Blocks.flagged(field, rest | (every == each)) for each in own])
        if self.blocks != "auto":
            named = () if self.blocks == "single" else self.blocks
            return b.completed(
                field, [Blocks.flagged(field, flagged(each, "blocks=")) for each in named]
            )
        return (
            b.random_blocks(field, budget.random, self.block_size)
            if self.block_size
            else b.usual_blocks(field, budget)
        )


class Sweeper(Chains):
    """Some chains begin at any `starts`, so that a mode there cannot go unnoticed."""

    def __init__(
        self,
        method: Gibbs,
        field: Field,
        budget: Budget,
        starts: Sequence[Ints] = (),
        *,
        tempered: bool = False,
    ) -> None:
        self.field, self._method, self._random = field, method, budget.random
        chosen = method.chosen_blocks(field, budget)
        groups = 4 if tempered else -(-method.chains // LANES)
        self._ensemble = ensemble = Ensemble(field, chosen, groups, budget.random)
        self._rungs, path = 1, None
        if len(starts) < groups * LANES:
            path = Path(ensemble, budget.share(0.05))
        self.suits_tempering = bool(path and path.length < _RUNG * LANES)
        """Whether a ladder could reach a heat at which chains move freely."""
        if path and tempered:
            self._rungs = next((each for each in (8, 16) if path.length < _RUNG * each), LANES)
        if path and not len(starts) and (tempered or self._impossible().any()):
            share = budget.share(0.1)
            ensemble.restart()
            ensemble.cool(path.schedule(min(share.affords(ensemble.seconds), 500)), share)
        for turn, states in enumerate(starts):
            ensemble.place((turn + 1) * self._rungs - 1, states)
        self._repair()
        ladder = (
            path.schedule(self._rungs, max(0.0, path.length - _RUNG * self._rungs)) if path else 1.0
        )
        for group in ensemble.groups:
            group.facts[BETA] = np.resize(ladder, LANES)
        self.count = len(ensemble.groups) * LANES // self._rungs if tempered else method.chains
        kind = (
            "collapsed "
            if method.sampled is not None
            else "blocked " * bool(chosen.sizes.max(initial=1) > 1)
        )
        self.name = f"{kind}Gibbs sampling" + " with tempering" * (self._rungs > 1)
        self._redraws = method.blocks == "auto" and kind == "blocked "

    @property
    def seconds(self) -> float:  # type: ignore[override]
        return self._ensemble.seconds

    def _impossible(self) -> Flags:
        if not self.field.has_zeros:
            return np.zeros(1, bool)
        return np.array([self.field.score(states) == -math.inf for states in self._ensemble.states])

    def _repair(self) -> None:
        """Chains that cooled into an impossible state start from another's."""
        ensemble, impossible = self._ensemble, self._impossible()
        if impossible.any():
            starts = list(ensemble.states[~impossible]) or [possible_state(self.field)]
            self.dispersed = len(starts) >= _FEWEST_STARTS
            for turn, lane in enumerate(np.flatnonzero(impossible).tolist()):
                ensemble.place(lane, starts[turn % len(starts)])

    def begin_stage(self, sweeps: int) -> None:
        ensemble = self._ensemble
        self._sums = {group: np.zeros((len(self.field.unary), LANES)) for group in ensemble.groups}
        if self._redraws and sweeps * self.seconds > 4 * b.seconds_to_choose(self.field):
            ensemble.use(b.random_blocks(self.field, self._random, self._method.block_size))

    def advance(self, sweeps: int) -> tuple[Array, Floats]:
        ensemble = self._ensemble
        ensemble.each(
            lambda group: group.sweep(
                ensemble.tables, sweeps, self._sums[group], rungs=self._rungs
            ),
            sweeps,
        )
        cold = np.flatnonzero(ensemble.fact(BETA) == 1)[: self.count]
        states = np.hstack([group.states.astype(self.kind) for group in ensemble.groups])
        return (states if len(cold) == states.shape[1] else states[:, cold]).T, ensemble.fact(
            SCORE
        )[cold]

    def tallied(self) -> Floats:
        sums = np.hstack(list(self._sums.values()))
        return np.asarray(sums.reshape(len(sums), -1, self._rungs).sum(axis=2)[:, : self.count])
