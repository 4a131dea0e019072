"""Sequences as the learner sees them. It is otherwise the same as for independent rows."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints, starts_of
from sepset.core.errors import ImpossibleEvidence, ModelError, counted
from sepset.data.coding import NO_COLUMN, CodedRows
from sepset.data.timeline import Timeline, Timing
from sepset.inference.exact import complete
from sepset.inference.temporal import answers
from sepset.inference.temporal.engine import Answers, Goal, Request
from sepset.inference.temporal.parts import Pass
from sepset.inference.temporal.segments import explained
from sepset.inference.temporal.steps import NEVER, Steps
from sepset.inference.temporal.sweeper import Sweeper
from sepset.learning.parameters.interventions import grouped
from sepset.learning.parameters.observations import Observations, renumbered
from sepset.learning.parameters.statistics import Statistics
from sepset.models.network import BayesianNetwork
from sepset.models.slices import Lagged
from sepset.models.template import Template
from sepset.models.window import Window

_SHORTEST_PIECE = 5
_INTERPRETER = 7e5
"""Nanoseconds for one pass, however few the steps."""


def flat_rows(steps: Steps) -> CodedRows:
    """A row for each step, with the columns of the template's other nodes too.

    They are good only for starts and for shapes: the first steps of a sequence see the end of the
    one before, and an initial CPD sees every step.
    """
    template, rows = steps.template, steps.rows
    layout, slices = template.layout, template.slices
    column_of, blanks, codes = rows.column_of.copy(), rows.blanks.copy(), [rows.codes]
    numbers, number_blanks = list(rows.numbers), rows.number_blanks.copy()
    for name, own in slices.variable_of.items():
        lag = slices.lags[name].lag if name in slices.lags else 0
        if name != own and name in layout.numbers:
            number, source = layout.numbers[name], layout.numbers[own]
            column_of[number], blanks[number] = column_of[source], blanks[source]
            if lag and column_of[source] != NO_COLUMN:
                column_of[number] = sum(map(len, codes))
                codes.append(np.roll(rows.codes[column_of[source]], lag)[None])
        elif name != own:
            number, cells = layout.columns[name], numbers[layout.columns[own]]
            numbers[number] = np.roll(cells, lag) if lag and cells is not None else cells
            number_blanks[number] = number_blanks[layout.columns[own]]
    weights = steps.weights.repeat(steps.timeline.lengths) if steps.weights.size else steps.weights
    joined = np.vstack(codes) if codes[1:] else rows.codes
    return layout.completed(
        CodedRows(joined, column_of, blanks, weights, None, numbers, number_blanks)
    )


def idle_steps(steps: Steps) -> Mapping[str, Flags]:
    """By node of the template, the steps that its CPD does not explain."""
    slices = steps.template.slices
    phases, found = np.minimum(steps.timeline.positions(), slices.order), {}
    for name, own in slices.variable_of.items():
        serves = [
            slices.source(own, step) == name and not (step and own in slices.static)
            for step in range(slices.order + 1)
        ]
        found[name] = ~np.array(serves)[phases] | steps.imposed.get(own, False)
    return found


@dataclass(frozen=True)
class SequenceObservations(Observations):
    steps: Steps
    table: CodedRows
    """The rows as the user gave them."""

    @classmethod
    def of(cls, steps: Steps, table: CodedRows, notes: list[str]) -> SequenceObservations:
        timeline = steps.timeline
        if timeline.gaps > timeline.size / 3:
            notes = [
                *notes,
                f"{counted(timeline.gaps, 'step')} of {timeline.size:,} have no row, with steps of "
                f"{timeline.timing.step}. If a step "
                "is longer than that, give step= (--step).",
            ]
        return cls(steps.template, flat_rows(steps), {}, notes, steps, table)

    @cached_property
    def informed(self) -> set[str]:
        slices = self.steps.template.slices
        above = slices.ancestors(slices.parents.keys() - {*self.hidden, *slices.inputs})
        names = (name for name, own in slices.variable_of.items() if own in above)
        return {*map(self.model.cpd_name, names), *slices.lags, *slices.inputs}

    @property
    def size(self) -> dict[str, Any]:
        plain = Observations(self.model, self.table, {}, []).size
        timeline = self.steps.timeline
        return plain | {"sequences": len(timeline.lengths), "gaps": timeline.gaps}

    @property
    def scarce(self) -> set[str]:
        slices = self.steps.template.slices
        return set(map(self.model.cpd_name, (*slices.early, *slices.static)))

    @property
    def echoes(self) -> dict[int, int]:
        numbers, nodes = self.model.layout.columns, self.steps.template.slices.variable_of
        return {numbers[n]: numbers[own] for n, own in nodes.items() if n != own and n in numbers}

    @property
    def timing(self) -> Timing:
        return self.steps.timeline.timing

    @property
    def units(self) -> tuple[int, str]:
        return len(self.steps.timeline.lengths), "sequence"

    def staying(self) -> Floats:
        model, layout = self.steps.template, self.model.layout
        factors = np.ones(layout.size)
        for name, parents in model.slices.parents.items():
            if (name, 1) in parents and (table := model.cpd_name(name)) not in model.kinds:
                own = factors[layout.places[table]].reshape(layout.families[table].shape)
                square = np.moveaxis(own, parents.index(Lagged(name, 1)), -2)
                np.einsum("...ii->...i", square)[:] = 4 * own.shape[-1]
        return factors

    def posterior(self, fitted: BayesianNetwork, variable: str) -> Floats:
        assert isinstance(fitted, Template)
        if self.steps.imposed:
            raise ModelError("The posteriors of sequences do not take interventions into account.")
        steps, target = replace(self.steps, template=fitted), fitted.own_variable(variable)
        return steps.timeline.by_row(answers.posteriors(steps, Goal.SMOOTH, [target])[0][target])

    def take(self, units: Ints) -> Observations:
        steps = self.steps.take(units)
        assert steps.timeline.source
        rows, row_of = steps.timeline.source[1], self.steps.timeline.row_of
        rows = rows if row_of is None else row_of[rows]
        return self._with(steps, self.table.take(rows[rows >= 0]))

    def _with(self, steps: Steps, table: CodedRows) -> SequenceObservations:
        return type(self)(steps.template, flat_rows(steps), {}, self.notes, steps, table)

    @property
    def unit_weights(self) -> Floats:
        return self.steps.weights

    def in_pieces(self, count: int, past: int) -> Observations:
        steps, timeline = self.steps, self.steps.timeline
        few = np.count_nonzero(timeline.lengths > past) < count
        length = max(timeline.size // count, _SHORTEST_PIECE) if few else timeline.size
        positions = timeline.positions() - past
        first = np.flatnonzero((positions >= 0) & (positions % length == 0))
        owners = np.searchsorted(timeline.starts, first, "right") - 1
        lengths = np.minimum(length, timeline.starts[owners + 1] - first) + past
        cut = Timeline(starts_of(lengths), timing=timeline.timing)
        taken = (first - past).repeat(lengths) + cut.positions()
        rows = replace(steps.rows.take(taken), origin=None)
        weights = steps.weights[owners] if steps.weights.size else steps.weights
        imposed = {name: flags[taken] for name, flags in steps.imposed.items()}
        return self._with(Steps(steps.template, cut, rows, weights, imposed), rows)

    def reweighted(self, weights: Floats) -> Observations:
        return self._with(replace(self.steps, weights=weights), self.table)

    def under(self, model: BayesianNetwork) -> Observations:
        assert isinstance(model, Template)
        layouts, named = (self.model.layout, model.layout), len(model.layout.names)
        rows = renumbered(self.steps.rows, *layouts)
        rows = replace(rows, column_of=rows.column_of[:named], blanks=rows.blanks[:named])
        steps = replace(self.steps, template=model, rows=rows)
        return self._with(steps, renumbered(self.table, *layouts))

    def completed(self, fitted: BayesianNetwork, random: np.random.Generator) -> Observations:
        assert isinstance(fitted, Template)
        if self.steps.imposed:
            raise ModelError("The blanks of sequences cannot be drawn under interventions.")
        return self._with(answers.drawn(replace(self.steps, template=fitted), random), self.table)

    def statistics(self, carried: Floats | None = None, sharp: Collection[str] = ()) -> Statistics:
        return SequenceStatistics(self.steps, carried, sharp)


class SequenceStatistics(Statistics):
    def __init__(self, steps: Steps, carried: Floats | None, sharp: Collection[str]) -> None:
        layout = steps.template.layout
        super().__init__(layout, [], carried, sharp)
        weights, lengths = steps.weights, steps.timeline.lengths
        self.weight = float(weights @ lengths if weights.size else lengths.sum())
        self._steps = steps if weights.all() else steps.take(np.flatnonzero(weights))
        self._sharp, self._passes = sharp, dict[Goal, tuple[list[Sweeper], list[Statistics]]]()
        self._places: dict[Statistics, tuple[Window, Ints]] = {}
        sweepers, parts = self._pass(Goal.COUNT)
        for part in parts:
            self.seen = layout.combined(self.seen, part.seen)
            self._counted = layout.combined(self._counted, part.known)
        for window, first in self._labelled(sweepers):
            rows = self._steps.rows_at(window, first)
            self.seen[: layout.size] += complete.count(
                window.layout.graph, rows, window.layout.entry_count
            )[: layout.size]
        # A hidden number can be rescaled without a change in the likelihood.
        slices = steps.template.slices
        self.drifts = any(
            slices.carries(name) and steps.sights.get(name) == NEVER
            for name in slices.parents
            if name in layout.columns
        )
        self.has_blanks = bool(sweepers) or any(part.has_blanks for part in parts)

    def _labelled(self, sweepers: list[Sweeper]) -> Iterator[tuple[Window, Ints]]:
        """The slices in which some step may show the whole family of a table."""
        steps, positions = self._steps, None
        for sweeper in sweepers:
            for phase, engine in enumerate(sweeper.engines):
                window, names = engine.window, engine.window.layout.names
                hidden = np.ones(window.layout.graph.variable_count, bool)
                hidden[: len(names)] = [steps.sights[window.sources[n][0]] == NEVER for n in names]
                if not window.layout.graph.touching(hidden).all():
                    positions = steps.timeline.positions() if positions is None else positions
                    order = steps.template.slices.order
                    yield window, np.flatnonzero(np.minimum(positions, order) == phase)

    def _pass(self, goal: Goal) -> tuple[list[Sweeper], list[Statistics]]:
        if goal not in self._passes:
            whole = Pass(self._steps, Request(goal), reused=True)
            windows = (pair for segments in whole.unrolled for pair in segments.windows())
            self._passes[goal] = (
                list(whole.sweepers.values()),
                [self._unrolled(*each) for each in windows],
            )
        return self._passes[goal]

    def _unrolled(self, window: Window, first: Ints) -> Statistics:
        steps = self._steps
        imposed = {
            name: steps.imposed[own][first + offset]
            for name, (own, offset) in window.places.items()
            if own in steps.imposed and window.explains(name)
        }
        imposed = {name: flags for name, flags in imposed.items() if flags.any()}
        groups = grouped(window, steps.rows_at(window, first), imposed)
        with explained(steps, window, first):
            part = Statistics(window.layout, groups, sharp=self._sharp)
        self._places[part] = window, first[:1]
        return part

    @property
    def is_complete(self) -> bool:
        sweepers, parts = self._pass(Goal.COUNT)
        return not sweepers and all(part.is_complete for part in parts)

    @property
    def cost(self) -> float:
        sweepers, parts = self._pass(Goal.COUNT)
        return sum(each.cost + _INTERPRETER for each in sweepers) + sum(p.cost for p in parts)

    def expect(self, values: Floats, *, hard: bool = False) -> tuple[Floats, Floats]:
        layout, weights = self.layout, self._steps.weights
        sweepers, parts = self._pass(Goal.COUNT_BEST if hard else Goal.COUNT)
        log_likelihood = layout.score(self.carried, values)
        counts = np.tile(self.carried, (len(values), 1))
        for part in parts:
            with explained(self._steps, *self._places[part]):
                more_likelihood, more_counts = part.expect(values, hard=hard)
            log_likelihood += more_likelihood
            counts = np.array(list(map(layout.combined, counts, more_counts)))
        for index, vector in enumerate(values):
            for sweeper in sweepers:
                log_z, more = sweeper.run(vector, Answers())
                log_likelihood[index] += (log_z * weights if weights.size else log_z).sum()
                counts[index] = layout.combined(counts[index], more)
        return log_likelihood, counts

    def impossible(
        self, model: BayesianNetwork, subject: str, advice: str
    ) -> ImpossibleEvidence | None:
        assert isinstance(model, Template)
        steps = replace(self._steps, template=model, imposed={})
        try:
            log_z = answers.solve(steps, Request(Goal.LIKELIHOOD), Answers())[0]
            answers.require_possible(steps, log_z, advice)
        except ImpossibleEvidence as error:
            return ImpossibleEvidence(str(error).replace("The data's", subject, 1))
        return None
