"""The engine for slices that hand only states on to the next: HMMs, and several chains."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Floats, Ints, log, log_sum
from sepset.core.random import stream_keys
from sepset.core.vectors import Wide, aligned
from sepset.inference.hybrid import weighted
from sepset.inference.hybrid.terms import Question, Terms
from sepset.inference.temporal import chain_kernels as k
from sepset.inference.temporal.chain_paths import trace_back
from sepset.inference.temporal.chain_program import Compiled, Programs
from sepset.inference.temporal.chain_tables import Table, tables_of
from sepset.inference.temporal.engine import Answers, Doubt, Engine, Goal, Request, Stage, Tally
from sepset.inference.temporal.frontier import Contraction, Scope, contractions
from sepset.inference.temporal.steps import Steps, specimen
from sepset.models.cpds.density import Density
from sepset.models.window import Window

_NOTHING = np.empty(0)
_UNSEEN = -370.0
"""Below this logarithm, the linear modes have shown an entry of a message not to matter."""


class Loaded(NamedTuple):
    compiled: Compiled
    values: Floats
    """The tables' matrices end to end, as probabilities or as their logarithms."""
    entries: Floats
    densities: Mapping[str, Density]
    memo: dict[str, Floats]

    def numbers(self, mode: int) -> Floats:
        if mode >= k.LOGS and "logs" not in self.memo:
            self.memo["logs"] = log(self.values)
        return self.values if mode < k.LOGS else self.memo["logs"]


class Chain(Engine):
    """Making one is cheap whatever it would cost to run."""

    has_lanes = True

    def __init__(self, window: Window, sights: Sequence[int], request: Request) -> None:
        self.window, self.request = window, request
        layout, goal, self.specimen = window.layout, request.goal, specimen(window, sights)
        open_ones = self.specimen.blanks.tolist()
        entering, leaving = (
            tuple(n for name in names if open_ones[n := layout.numbers.get(name, -1)] and n >= 0)
            for names in window.interface
        )
        targets = [name for name in request.targets if name in window.own_columns]
        states = [layout.numbers[name] for name in targets if name in layout.numbers]
        numbers = [] if goal.chooses else [name for name in targets if name in layout.columns]
        asked = [layout.names[n] for n in (*leaving, *(() if goal is Goal.DRAW else states))]
        question = Question(
            layout.order if goal.counts and not layout.nodes else asked,
            [
                (layout.columns[name],)
                for name in numbers
                if self.specimen.number_blanks[layout.columns[name]]
            ],
            sharp=window.sharp,
        )
        self.terms = Terms(layout, self.specimen, question)
        self.terms.require_exact()
        graph, scopes = layout.graph_of(self.terms.variables), list(self.terms.scopes)
        needed = {*entering, *leaving, *(v for scope in scopes for v in scope)}
        every = range(graph.variable_count)
        best = {
            Goal.BEST: {*states, *layout.determined}
            if len(states) == len(window.own_states)
            else states,
            Goal.COUNT_BEST: every,
        }
        maximised = {*best.get(goal, ())}
        maximised |= (
            {
                n
                for n in entering
                if goal is Goal.COUNT_BEST or window.places[layout.names[n]][0] in targets
            }
            if goal.maximises
            else set()
        )
        given = [n for name, n in layout.numbers.items() if not window.explains(name)]
        needed.update(() if goal.chooses else states)
        self.tables, showing = tables_of(graph, open_ones, given, needed, maximised, states)
        self.showing = {layout.names[variable]: table for variable, table in showing.items()}
        self.densities = {scope: len(self.tables) + index for index, scope in enumerate(scopes)}
        self.tables += map(Table, scopes)
        self.summed = set(every) - maximised if goal.maximises else set()
        self.is_possible = self.summed.isdisjoint((*entering, *leaving))
        summed = self.summed if self.is_possible else ()
        own = [table.scope for table in self.tables]
        self.order = contractions(own, graph.cards, entering, leaving, summed)
        self.size = self.size_of(entering)
        self.term_count = sum(map(self._live_terms, self.order))
        held = sum(self.size_of(step.before) for step in self.order if step.before != step.after)
        self.width = max(held, self.size) + sum(self.terms.scopes.values()) + 1
        self.width += sum(self.size_of([variable]) for variable in showing)
        self.forgets = goal is not Goal.DRAW and not {*entering} & {
            layout.numbers.get(name) for name in window.template.slices.static
        }

    def _live_terms(self, step: Contraction) -> int:
        """As far as the model's own zeros show."""
        table = self.tables[step.factor] if step.factor >= 0 else None
        if step.terms < 1000 or not table or not 0 <= table.offset < self.window.layout.size:
            return step.terms
        entries = self.window.template.known_values()[table.offset :][: self.size_of(table.members)]
        live = np.count_nonzero(entries) * self.size_of(table.known)
        return min(step.terms, step.terms * int(live) // len(entries))

    def size_of(self, scope: Sequence[int]) -> int:
        return prod(self.window.layout.graph.cards[variable] for variable in scope)

    @property
    def cost(self) -> float:  # type: ignore[override]
        return 0.15 * self.term_count + 3 * self.width + self.terms.cost + 10

    @cached_property
    def programs(self) -> Programs:
        shown = dict.fromkeys(self.showing.values())
        return Programs(
            self.tables, self.order, self.window.layout.graph.cards, [*self.densities.values()],
            [*shown], self.request.goal,
        )  # fmt: skip

    def load(self, values: Floats) -> Loaded:
        layout = self.window.layout
        entries = np.concatenate([values[: layout.size], layout.constants])
        densities = layout.densities_at(values) if self.densities else {}
        return Loaded(*self.programs.for_entries(entries), entries, densities, {})

    def modes(self, loaded: Loaded) -> tuple[int, ...]:
        if self.request.goal.chooses:
            return (k.MAXIMA if self.request.goal.maximises else k.LOGS,)
        if np.any((loaded.values < k.SMALL) & (loaded.values > 0)):
            return k.DENSE, k.LOGS
        dense = all(each.all() for each in loaded.compiled.alive)
        return (k.DENSE, k.SPARSE, k.LOGS) if dense else (k.SPARSE, k.DENSE, k.LOGS)

    def opening(self, mode: int) -> Floats:
        return np.full(self.size, 1 / self.size if mode < k.LOGS else 0.0)

    def closing(self, mode: int, message: Floats, random: np.random.Generator | None) -> Floats:
        if not self.request.goal.chooses:
            return np.full_like(message, float(mode < k.LOGS))
        noise = random.gumbel(size=message.shape) if random else 0.0
        return np.asarray((message + noise).argmax(axis=1, keepdims=True), float)

    def portable(self, mode: int, message: Floats) -> Floats:
        return log(message) if mode < k.LOGS else message

    def seam(self, mode: int, forward: Floats, backward: Floats | None) -> Floats:
        logs = self.portable(mode, forward)
        parts = [np.maximum(logs, _UNSEEN if mode < k.LOGS else -1e300)]
        if backward is not None and mode != k.MAXIMA:
            joint = logs + self.portable(mode, backward)
            backward = np.exp(joint - np.maximum(log_sum(joint, 1, keep=True), -1e300))
        return np.concatenate(parts if backward is None else [*parts, backward], axis=1)

    def add_raw(self, loaded: Loaded, raw: Floats, counts: Floats) -> None:
        layout = self.window.layout
        found = self.programs.counts_of(raw, loaded.entries, loaded.compiled)
        counts[: layout.size] += found[: layout.size]

    def stage(self, steps: Steps, first: Ints, count: Ints) -> Stage:
        return _Stage(self, steps, first, count)


class _Tape(NamedTuple):
    loaded: Loaded
    mode: int
    groups: slice
    arrays: k.Tape


class _Stage(Stage):
    def __init__(self, chain: Chain, steps: Steps, first: Ints, count: Ints) -> None:
        super().__init__(first, count)
        self._chain, self._lengths = chain, count.astype(np.float64)
        self._wide: Wide = True if first.shape[1] > 1 else None
        rows = chain.window.layout.completed(steps.gather(chain.window, first, count, self.length))
        like = chain.specimen
        self._rows = replace(rows, blanks=like.blanks, number_blanks=like.number_blanks)
        self._terms = chain.terms.over(self._rows)
        self._configurations: tuple[k.Program | None, np.ndarray] = None, _NOTHING

    def _own_tables(self, own: Floats) -> dict[Scope, Floats]:
        places = self._chain.programs.own_places
        return {scope: own[places[table]] for scope, table in self._chain.densities.items()}

    def _span(self, groups: slice) -> tuple[int, int]:
        rows = self.length * self.first.shape[1]
        return groups.start * rows, groups.stop * rows

    def forward(
        self, loaded: Loaded, mode: int, groups: slice, message: Floats, answers: Answers | None
    ) -> tuple[Floats, Floats, _Tape]:
        programs, program, (start, stop) = (
            self._chain.programs,
            loaded.compiled.program,
            self._span(groups),
        )
        if self._configurations[0] is not program:
            self._configurations = program, programs.configurations(program, self._rows)
        own = aligned(programs.own_count, stop - start)
        if tables := self._own_tables(own):
            own.fill(0.0)
            self._terms.tables(loaded.densities, start, stop, self._terms.direct, tables)
        lengths, size = self._lengths[groups], int(program.operations[-1, k.TARGETS])
        tape = k.Tape(
            loaded.numbers(mode), self._configurations[1], start, self.length, lengths.reshape(-1),
            own.reshape(-1), aligned(1, lengths.size * (self.length * program.stride + size))[0],
            np.empty(stop - start), aligned(k.ROOMS, program.widest * lengths.shape[1]),
        )  # fmt: skip
        leaving, log_z = np.empty((len(lengths), size, lengths.shape[1])), np.empty(lengths.shape)
        out = answers.step_logs if answers else None
        logs = _NOTHING if out is None else np.empty(stop - start)
        flat = (each.reshape(-1) for each in (message, leaving, log_z))
        if not k.forward(self._wide, mode, program, tape, *flat, logs):  # type: ignore[call-arg]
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
        goal, span, program = chain.request.goal, self._span(groups), loaded.compiled.program
        raw = _NOTHING
        if tally:
            if chain not in tally.raw:
                tally.raw[chain] = np.zeros(len(loaded.values))
            raw = tally.raw[chain]
        own = arrays.own.reshape(-1, span[1] - span[0])
        if goal.chooses:
            states = message[:, 0].astype(np.int32)
            found = np.empty((len(chain.programs.choices), own.shape[1]), np.int32)
            draws = goal is Goal.DRAW and answers
            key = (
                stream_keys(self.random(groups, draws.seed), 1)[0] | np.uint64(1)
                if draws
                else np.uint64(0)
            )
            counted = weights.reshape(-1) if tally else _NOTHING
            trace_back(self._wide, program, arrays, key, counted, states, found, raw)
            leaving = states[:, None].astype(np.float64)
        else:
            leaving = np.empty((len(message), chain.size, message.shape[2]))
            k.backward(
                self._wide, mode, program, arrays, goal.looks_ahead, bool(answers or tally),
                weights.reshape(-1), message.reshape(-1), leaving.reshape(-1), raw,
            )  # fmt: skip
        shares, terms = self._own_tables(own), self._terms
        if tally and shares:
            weighted.add_statistics(
                terms, terms.direct, loaded.densities, span, shares, tally.counts
            )
        if answers:
            for name, table in chain.showing.items():
                rows = (
                    found[chain.programs.choices[table]]
                    if goal.chooses
                    else own[chain.programs.own_places[table]]
                )
                self.write(groups, rows, answers.by_target[name])
            names = list(chain.window.layout.columns) if terms.question.numbers else []
            for number, *both in (
                weighted.moments(terms, loaded.densities, span, shares) if names else ()
            ):
                self.write(groups, np.array(both), answers.by_target[names[number]])
        return leaving
