"""The engine for slices that hand only states on to the next: HMMs, and several chains."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from math import prod
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Floats, Ints, log, log_sum
from sepset.data.coding import CodedRows
from sepset.inference.hybrid.terms import Question, Terms
from sepset.inference.temporal import chain_kernels as k
from sepset.inference.temporal.chain_densities import without_blanks
from sepset.inference.temporal.chain_program import Compiled, Programs
from sepset.inference.temporal.chain_stage import ChainStage
from sepset.inference.temporal.chain_tables import Table, tables_of
from sepset.inference.temporal.engine import Engine, Goal, Request, Stage
from sepset.inference.temporal.frontier import Contraction, contractions
from sepset.inference.temporal.steps import Steps, specimen
from sepset.models.cpds.density import Density
from sepset.models.window import Window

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
        layout, goal, rows = window.layout, request.goal, specimen(window, sights)
        blanks = rows.blanks.tolist()
        entering, leaving = (
            tuple(filter(blanks.__getitem__, self._numbers_of(names))) for names in window.interface
        )
        targets = [name for name in request.targets if name in window.own_columns]
        states = self._numbers_of(targets)
        self.terms = Terms(layout, rows, self._question(rows, targets, leaving))
        self.terms.require_exact()

        graph, scopes = layout.graph_of(self.terms.variables), list(self.terms.scopes)
        given = self._numbers_of(name for name in layout.names if not window.explains(name))
        needed = {*entering, *leaving, *chain(*scopes), *(() if goal.chooses else states)}
        maximised = self._maximised(targets)
        self.tables, showing = tables_of(graph, blanks, given, needed, maximised, states)
        self.showing = {layout.names[variable]: table for variable, table in showing.items()}
        """By target, the table over it alone."""
        self.densities = {scope: len(self.tables) + index for index, scope in enumerate(scopes)}
        self.tables += map(Table, scopes)

        summed = set(range(graph.variable_count)) - maximised if goal.maximises else set()
        self.is_possible = summed.isdisjoint((*entering, *leaving))
        """A best path cannot be found step by step while a whole chain is summed out."""
        own = [table.scope for table in self.tables]
        self.order = contractions(
            own, graph.cards, entering, leaving, summed if self.is_possible else ()
        )

        self.size, self.term_count = self.size_of(entering), sum(map(self._live_terms, self.order))
        held = sum(self.size_of(step.before) for step in self.order if step.before != step.after)
        self.width = max(held, self.size) + sum(self.terms.scopes.values()) + 1
        self.width += sum(self.size_of([variable]) for variable in showing)
        static = self._numbers_of(window.template.slices.static)
        self.forgets = goal is not Goal.DRAW and {*entering}.isdisjoint(static)

    def _numbers_of(self, names: Iterable[str]) -> list[int]:
        """Of those that have states."""
        numbers = self.window.layout.numbers
        return [numbers[name] for name in names if name in numbers]

    def _question(self, rows: CodedRows, targets: list[str], leaving: Sequence[int]) -> Question:
        layout, goal = self.window.layout, self.request.goal
        states = [*leaving, *(() if goal is Goal.DRAW else self._numbers_of(targets))]
        numbers = [layout.columns[n] for n in targets if n in layout.columns and not goal.chooses]
        return Question(
            layout.order if goal.counts and not layout.nodes else [layout.names[n] for n in states],
            [(number,) for number in numbers if rows.number_blanks[number]],
            sharp=self.window.sharp,
        )

    def _maximised(self, targets: list[str]) -> set[int]:
        window, layout, goal = self.window, self.window.layout, self.request.goal
        if goal is not Goal.BEST:
            return set(range(layout.graph.variable_count if goal.maximises else 0))
        chosen = self._numbers_of(
            name for name, (own, _) in window.places.items() if own in targets
        )
        # A helper that follows from the variables has one state to sum over, so its best will do.
        return {*chosen, *(layout.determined if {*targets} >= {*window.own_states} else ())}

    @cached_property
    def whole_terms(self) -> Terms | None:
        return without_blanks(self.terms)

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

    @cached_property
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
        return ChainStage(self, steps, first, count)
