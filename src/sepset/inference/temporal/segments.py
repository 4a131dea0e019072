"""Sequences as rows of unrolled networks, cut wherever the past is fully observed.

With nothing hidden between steps every segment is one step long, and this is how a table's engines
count and answer. It also serves whatever suits no engine for slices.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints, starts_of
from sepset.core.errors import NoExactMethod, TooLarge, counted
from sepset.core.machine import require_memory
from sepset.data.coding import CodedRows
from sepset.inference.row_choices import best_of_rows, with_observed
from sepset.inference.row_engines import evidence_of, log_weights, posteriors_of
from sepset.inference.sampling.forward import draw_columns
from sepset.inference.temporal.engine import ADVICE, Answers, Goal, Request
from sepset.inference.temporal.steps import ALWAYS, Steps
from sepset.models.window import Window, window_of


class Segments:
    def __init__(self, steps: Steps, variables: tuple[str, ...]) -> None:
        self.steps, self.variables, self._slices = steps, variables, steps.template.slices
        self._open = [
            name for name in variables if self._slices.carries(name) and steps.has_blanks(name)
        ]

    @property
    def are_steps(self) -> bool:
        return not self._open

    def _blanks(self, variable: str) -> Flags:
        columns = self.steps.template.columns_of(variable)
        return np.logical_or.reduce(list(map(self.steps.blanks, columns)))  # type: ignore[no-any-return]

    def is_long(self, most: int) -> bool:
        return bool(self._open and self._cuts[2].max() > most)

    def longest_blank_number(self) -> int:
        """The most steps in a row at which some number that is handed on is blank."""
        numbers = (name for name in self._open if not self.steps.template.domain(name))
        breaks = ~np.any(list(map(self._blanks, numbers)), axis=0)
        breaks[self.steps.timeline.starts[:-1]] = True
        return int(np.diff(np.flatnonzero(breaks), append=len(breaks)).max())

    @cached_property
    def _cuts(self) -> tuple[Ints, Ints, Ints]:
        """Each segment's first step, that step's place in its sequence, and its length."""
        positions = self.steps.timeline.positions()
        fresh, steps = np.ones(len(positions), bool), np.arange(len(positions))
        for name in self._open:
            depth = np.minimum(positions, max(1, self._slices.depth[name]))
            blanks = starts_of(self._blanks(name))
            fresh &= blanks[steps] == blanks[steps - depth]
        first = np.flatnonzero(fresh)
        return (
            first,
            np.minimum(positions[first], self._slices.order),
            np.diff(first, append=len(fresh)),
        )

    def windows(self, *, prefixes: bool = False) -> Iterator[tuple[Window, Ints]]:
        """With their first steps. Of the segments' `prefixes`, one ends at each step."""
        first, phases, lengths = self._cuts
        longest = int(lengths.max())
        require_memory(
            1500.0 * longest * len(self.variables), f"Unrolling {longest:,} steps", ADVICE
        )
        for phase in range(int(phases.max()) + 1):
            own, sizes = first[chosen := phases == phase], lengths[chosen]
            present = np.flatnonzero(np.bincount(sizes)).tolist()
            for length in range(1, max(present, default=0) + 1) if prefixes else present:
                window = window_of(self.steps.template, self.variables, phase, length)
                yield window, own[sizes >= length if prefixes else sizes == length]

    def answer(self, request: Request, answers: Answers) -> Floats:
        """As `Pass.answer`."""
        goal, timeline = request.goal, self.steps.timeline
        stepwise = goal is Goal.FILTER or answers.step_logs is not None
        logs = np.zeros(timeline.size)
        for window, first in self.windows(prefixes=stepwise):
            rows, last = self.steps.rows_at(window, first), window.length - 1
            places = {
                name: place
                for name, place in window.sources.items()
                if place[0] in request.targets
                and place[0] in window.own_columns
                and self.steps.sights[place[0]] != ALWAYS
                and (
                    place[1] in ([last] if stepwise else range(last + 1))
                    or place[0] in self._static
                )
            }
            with explained(self.steps, window, first):
                logs[first + last], found = _solve(
                    window, rows, request, list(places), answers.seed
                )
            for name, table in found.items():
                column, offset = places[name]
                every = range(last if stepwise else 0, last + 1)
                for each in every if column in self._static else [offset]:
                    answers.by_target[column][:, first + each] = table
        if stepwise:
            within = np.flatnonzero(~np.isin(np.arange(len(logs)), self._cuts[0], kind="table"))
            logs[within] -= np.maximum(logs[within - 1], -1e300)
        if answers.step_logs is not None:
            answers.step_logs[0] = logs
        return np.add.reduceat(logs, timeline.starts[:-1])

    @cached_property
    def _static(self) -> set[str]:
        return set(self.steps.template.static_columns)


@contextmanager
def explained(steps: Steps, window: Window, first: Ints) -> Iterator[None]:
    """The engines for tables speak of rows and of options that a user of sequences never saw."""
    try:
        yield
    except TooLarge:
        raise TooLarge(
            f"An exact answer is too large for a stretch of {counted(window.length, 'step')}, such "
            f"as that from {steps.timeline.step_name(int(first[0]))}: too much in it is unobserved "
            f"and linked. Splitting the sequence there may help. {ADVICE}"
        ) from None
    except NoExactMethod as error:
        reason = re.sub(r" in the data's row [^)]*\)", "", str(error))
        raise NoExactMethod(f"{reason} {ADVICE}") from None


def _solve(
    window: Window, rows: CodedRows, request: Request, names: list[str], seed: int
) -> tuple[Floats, Mapping[str, Array]]:
    logs = log_weights(window, rows)
    if logs.min() == -np.inf or not names:
        return logs, {}
    if request.goal is Goal.DRAW:
        return logs, _draws(window, rows, names, seed)
    if request.goal is not Goal.BEST:
        return logs, posteriors_of(window, rows, names)
    chosen, numbers = with_observed(window, rows, wanted := set(names))
    states, extra = best_of_rows(window, rows, chosen, numbers)
    return extra["log_score"], {
        n: each for n, each in zip(chosen, states, strict=True) if n in wanted
    }


def _draws(window: Window, rows: CodedRows, names: list[str], seed: int) -> dict[str, Array]:
    """Equal rows are drawn together."""
    numbers = [np.nan_to_num(each, nan=np.inf) for each in rows.numbers if each is not None]
    keys = np.column_stack([np.zeros(len(rows)), *rows.codes, *numbers])
    _, examples, which = np.unique(keys, True, True, axis=0)
    which = which.reshape(-1)
    groups = np.split(np.argsort(which, kind="stable"), np.bincount(which).cumsum())
    found = {name: np.empty(len(rows)) for name in names}
    random = np.random.default_rng([seed, window.length, window.first])
    for example, members in zip(examples.tolist(), groups, strict=False):
        drawn = draw_columns(window, len(members), evidence_of(window, rows, example), None, random)
        for name in names:
            found[name][members] = drawn[name]
    return found
