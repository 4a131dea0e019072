"""`MetropolisHastings`: chains that follow a user's proposal, or augmenting paths."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from types import MappingProxyType
from typing import Literal

import numpy as np

from sepset.core import options
from sepset.core.arrays import Array, Floats, Ints, log_sum
from sepset.core.compiler import helper, kernel
from sepset.core.errors import ModelError
from sepset.core.machine import run_in_parallel
from sepset.core.random import stream_keys, uniform_at
from sepset.core.states import State
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Approximation, Estimate
from sepset.inference.approximate.field import Field
from sepset.inference.optimisation.matchings import NO_MATCHING, best_matching, matching_scores
from sepset.inference.optimisation.search import possible_state
from sepset.inference.sampling import blocks, chains
from sepset.inference.sampling.annealing import Ensemble, Path
from sepset.inference.sampling.chains import Chains

Proposer = Callable[[Mapping[str, State], np.random.Generator], tuple[Mapping[str, State], float]]


@dataclass(frozen=True)
class MetropolisHastings(Approximation):
    """Chains that accept or reject proposed moves.

    proposal: a function of the joint state and a numpy generator. It returns the variables to
        change with their new states, and ln q(back) - ln q(there), which is 0 if it is symmetric.
        An iteration is one proposal to each chain.
        Or "augmenting-path", for a matching: each variable takes another's state in turn, until
        the path closes. An iteration is then a path for each variable.
    """

    proposal: Proposer | Literal["augmenting-path"]
    chains: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        options.whole(self.chains, "chains", 2)
        if not callable(self.proposal) and self.proposal != "augmenting-path":
            raise ModelError(
                f"proposal= is a function or 'augmenting-path', not {self.proposal!r}."
            )

    def marginals(self, field: Field, budget: Budget) -> Estimate:
        if callable(self.proposal):
            return chains.run(_Proposed(field, self.proposal, self.chains, budget), budget)
        if (scores := matching_scores(field)) is None:
            raise ModelError(NO_MATCHING)
        return chains.run(_Paths(field, scores, self.chains, budget.random), budget)


class _Proposed(Chains):
    name = "Metropolis-Hastings"

    def __init__(self, field: Field, proposal: Proposer, count: int, budget: Budget) -> None:
        assert field.layout
        self.field, self.count, self._proposal, self._layout = field, count, proposal, field.layout
        self.seconds, self._random = count * (3e-5 + 1e-8 * field.count), budget.random
        if (field.source.variables >= len(self._layout.names)).any():
            raise ModelError(
                "A proposal needs CPDs that are tables. Convert them with to_table, or use Gibbs."
            )
        ensemble = Ensemble(field, blocks.random_blocks(field, budget.random), 1, budget.random)
        Path(ensemble, budget.share(0.1))
        starts = [each for each in ensemble.states if field.score(each) > -math.inf]
        self.dispersed = len(starts) >= min(count, 4)
        self._states = np.resize(starts or [possible_state(field)], (count, field.count))
        self._scores = np.array(list(map(field.score, self._states)))
        pairs = list(zip(self._layout.names, self._layout.domains, strict=True))
        self._named = [
            {
                name: domain[state]
                for (name, domain), state in zip(pairs, own.tolist(), strict=False)
            }
            for own in field.source_states(self._states)
        ]
        self._place = np.full(field.source.graph.state_start[-1], -1)
        self._place[field.source.places] = np.arange(len(field.unary))

    def advance(self, sweeps: int) -> tuple[Array, Floats]:
        for chain in (each for _ in range(sweeps) for each in range(self.count)):
            found = self._proposal(MappingProxyType(self._named[chain]), self._random)
            if not (
                isinstance(found, tuple)
                and len(found) == 2
                and isinstance(found[0], Mapping)
                and isinstance(found[1], Real)
                and not math.isnan(found[1])
            ):
                raise ModelError(
                    f"A proposal returns (changes, ln ratio), such as ({{'a': 1}}, 0.0), not "
                    f"{found!r:.80}."
                )
            if (states := self._changed(chain, found[0])) is not None:
                score = self.field.score(states)
                if -self._random.exponential() < score - self._scores[chain] + found[1]:
                    self._states[chain], self._scores[chain] = states, score
                    self._named[chain].update(found[0])
            self.sums[self.field.first + self._states[chain], chain] += 1
        return self._states.copy(), self._scores.copy()

    def _changed(self, chain: int, changes: Mapping[str, State]) -> Ints | None:
        """None if the evidence or the zeros rule a change out."""
        field, states = self.field, self._states[chain].copy()
        for name, state in changes.items():
            number = self._layout.number(name, "in a proposal")
            position = self._layout.domains[number].position(state, name, "in a proposal")
            if (place := self._place[field.source.graph.state_start[number] + position]) >= 0:
                states[field.variable_of[place]] = place - field.first[field.variable_of[place]]
            elif field.source.settled[number] != position:
                return None
        return np.asarray(states)


class _Paths(Chains):
    """Variables that like all states equally take the spare ones, so every state has an owner."""

    name = "Metropolis-Hastings on augmenting paths"

    def __init__(
        self, field: Field, scores: Floats, count: int, random: np.random.Generator
    ) -> None:
        self.field, self.count, self._random, size = field, count, random, scores.shape[1]
        square = np.vstack([scores, np.zeros((size - len(scores), size))])
        noise = (random.random(square.shape) for _ in range(count))
        self._states = np.array(
            [best_matching(np.where(square > -np.inf, each, -np.inf)) for each in noise]
        )
        self._logs = square - square.max(axis=1, keepdims=True)
        # Scaling leaves the distribution alone, and makes proposals that are accepted more often.
        for axis in (0, 1) * 30:
            self._logs = self._logs - log_sum(self._logs, axis, keep=True)
        self._logs = np.where(square > -np.inf, self._logs, -np.inf)
        self._weights = np.where(square > -np.inf, np.exp(self._logs).clip(1e-12), 0)
        self.seconds = 4e-9 * count * size**2.5 + 1e-6

    def advance(self, sweeps: int) -> tuple[Array, Floats]:
        keys, size, field = stream_keys(self._random, self.count), len(self._logs), self.field

        def run(chain: int) -> None:
            sums, owner = np.zeros((size, size)), np.argsort(self._states[chain])
            _flip(
                self._logs,
                self._weights,
                self._states[chain],
                owner,
                sweeps,
                keys[chain],
                np.full((3, size), -1),
                sums,
            )
            self.sums[:, chain] += sums[: field.count].reshape(-1)

        run_in_parallel(run, range(self.count))
        states = self._states[:, : field.count].copy()
        return states, field.unary[field.first + states].sum(axis=1)


@kernel
def _flip(
    logs: Floats,
    weights: Floats,
    states: Ints,
    owner: Ints,
    sweeps: int,
    key: np.uint64,
    room: Ints,
    sums: Floats,
) -> None:
    size, drawn, visited, wanted = states.size, 0, room[0], room[1]
    for move in range(sweeps * size):
        drawn += 3
        variable, stuck = int(uniform_at(key, drawn - 1) * size), uniform_at(key, drawn - 2) < 0.1
        while visited[variable] != move and not stuck:
            visited[variable], own = move, states[variable]
            left, drawn = _others(weights[variable], own) * uniform_at(key, drawn), drawn + 1
            wanted[variable] = own
            for state in range(size):
                if state != own and weights[variable, state] > 0 and left >= 0:
                    left, wanted[variable] = left - weights[variable, state], state
            stuck, variable = wanted[variable] == own, owner[wanted[variable]]
        # The path leads into a cycle, which the same start could also undo.
        odds, member, more = 0.0, variable, not stuck
        while more:
            old, new, own_weights = states[member], wanted[member], weights[member]
            there, back = (
                own_weights[new] / _others(own_weights, old),
                own_weights[old] / _others(own_weights, new),
            )
            odds += logs[member, new] - logs[member, old] + math.log(back / there)
            member = owner[new]
            more = member != variable
        drawn += 1
        more = not stuck and uniform_at(key, drawn - 1) < math.exp(odds)
        while more:
            new = states[member] = wanted[member]
            owner[new], member = member, owner[new]
            more = member != variable
        if move % size == size - 1:
            for each in range(size):
                sums[each, states[each]] += 1


@helper
def _others(weights: Floats, state: int) -> float:
    total = 0.0
    for other in range(weights.size):
        total += weights[other] if other != state else 0.0
    return total
