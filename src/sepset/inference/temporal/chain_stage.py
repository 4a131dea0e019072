"""A `Chain` with its rows: between numpy's arrays and the kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.random import stream_keys
from sepset.core.vectors import Wide, aligned
from sepset.inference.hybrid import weighted
from sepset.inference.temporal import chain_kernels as k
from sepset.inference.temporal import chain_passes as passes
from sepset.inference.temporal.chain_densities import Likelihoods, Tables
from sepset.inference.temporal.chain_paths import trace_back
from sepset.inference.temporal.engine import Answers, Doubt, Goal, Stage, Tally
from sepset.inference.temporal.steps import Steps

if TYPE_CHECKING:
    from sepset.inference.temporal.chain import Chain, Loaded

_NOTHING = np.empty(0)


class _Tape(NamedTuple):
    loaded: Loaded
    mode: int
    groups: slice
    arrays: k.Tape


class ChainStage(Stage):
    def __init__(self, chain: Chain, steps: Steps, first: Ints, count: Ints) -> None:
        super().__init__(first, count)
        self._chain, self._lengths = chain, count.astype(np.float64)
        self._wide: Wide = True if first.shape[1] > 1 else None
        rows = chain.window.layout.completed(steps.gather(chain.window, first, count, self.length))
        self._likelihoods = Likelihoods(chain.terms, chain.whole_terms, rows)
        self._program: k.Program | None = None
        self._configurations: Array = _NOTHING

    def _own_tables(self, own: Floats) -> Tables:
        places = self._chain.programs.own_places
        return {scope: own[places[table]] for scope, table in self._chain.densities.items()}

    def _span(self, groups: slice) -> tuple[int, int]:
        rows = self.length * self.first.shape[1]
        return groups.start * rows, groups.stop * rows

    def forward(
        self, loaded: Loaded, mode: int, groups: slice, message: Floats, answers: Answers | None
    ) -> tuple[Floats, Floats, _Tape]:
        programs, program = self._chain.programs, loaded.compiled.program
        if self._program is not program:
            self._configurations = programs.configurations(program, self._likelihoods.usual.rows)
            self._program = program
        (start, stop), lengths = self._span(groups), self._lengths[groups]
        own = aligned(programs.own_count, stop - start)
        size = int(program.operations[-1, k.TARGETS])
        if tables := self._own_tables(own):
            own.fill(0.0)
            self._likelihoods.fill(loaded.densities, (start, stop), tables)
        tape = k.Tape(
            loaded.numbers(mode), self._configurations, start, self.length, lengths.reshape(-1),
            own.reshape(-1), aligned(1, lengths.size * (self.length * program.stride + size))[0],
            np.empty(stop - start), aligned(passes.ROOMS, program.widest * lengths.shape[1]),
        )  # fmt: skip
        leaving, log_z = np.empty((len(lengths), size, lengths.shape[1])), np.empty(lengths.shape)
        out = answers.step_logs if answers else None
        logs = _NOTHING if out is None else np.empty(stop - start)
        ends = message.reshape(-1), leaving.reshape(-1), log_z.reshape(-1)
        if not passes.forward(self._wide, mode, program, tape, *ends, logs):
            raise Doubt
        if out is not None:
            self.write(groups, logs, out)
        return leaving, log_z, _Tape(loaded, mode, groups, tape)

    def backward(
        self,
        tape: _Tape,
        message: Floats,
        weights: Floats,
        answers: Answers | None,
        tally: Tally | None,
    ) -> Floats:
        chain, (loaded, mode, groups, arrays) = self._chain, tape
        goal, span, raw = chain.request.goal, self._span(groups), _NOTHING
        if tally:
            if chain not in tally.raw:
                tally.raw[chain] = np.zeros(len(loaded.values))
            raw = tally.raw[chain]
        own = arrays.own.reshape(-1, span[1] - span[0])
        if goal.chooses:
            leaving = self._choose(
                tape, message, weights.reshape(-1) if tally else _NOTHING, answers, raw
            )
        else:
            leaving = np.empty((len(message), chain.size, message.shape[2]))
            passes.backward(
                self._wide, mode, loaded.compiled.program, arrays, goal.looks_ahead,
                bool(answers or tally), weights.reshape(-1), message.reshape(-1),
                leaving.reshape(-1), raw,
            )  # fmt: skip
            if answers:
                self._write_posteriors(tape, own, answers)
        if tally and chain.densities:
            shares = self._own_tables(own)
            self._likelihoods.add_statistics(loaded.densities, span, shares, tally.counts)
        return leaving

    def _choose(
        self, tape: _Tape, message: Floats, weights: Floats, answers: Answers | None, raw: Floats
    ) -> Floats:
        chain, states, key = self._chain, message[:, 0].astype(np.int32), np.uint64(0)
        if answers and chain.request.goal is Goal.DRAW:
            key = stream_keys(self.random(tape.groups, answers.seed), 1)[0] | np.uint64(1)
        found = np.zeros((len(chain.programs.choices), len(tape.arrays.scales)), np.int32)
        trace_back(
            self._wide, tape.loaded.compiled.program, tape.arrays, key, weights, states, found, raw
        )
        if answers:
            for name, table in chain.showing.items():
                self.write(
                    tape.groups, found[chain.programs.choices[table]], answers.by_target[name]
                )
        return states[:, None].astype(np.float64)

    def _write_posteriors(self, tape: _Tape, own: Floats, answers: Answers) -> None:
        chain, terms, groups = self._chain, self._likelihoods.usual, tape.groups
        for name, table in chain.showing.items():
            self.write(groups, own[chain.programs.own_places[table]], answers.by_target[name])
        if terms.question.numbers:
            names, shares = list(terms.layout.columns), self._own_tables(own)
            for number, *both in weighted.moments(
                terms, tape.loaded.densities, self._span(groups), shares
            ):
                self.write(groups, np.array(both), answers.by_target[names[number]])
