"""`decode` and `impute` for sequences."""

from __future__ import annotations

from typing import Any

import numpy as np

from sepset.core import options
from sepset.core.arrays import Array, Floats
from sepset.core.errors import ModelError
from sepset.core.graphs import names_in
from sepset.data.coding import Unknown
from sepset.data.frames import Labels, under_free_names
from sepset.data.tables import Data
from sepset.data.timeline import Timing
from sepset.inference.assignments import Over
from sepset.inference.row_choices import k_best_of_rows, with_observed
from sepset.inference.temporal import answers
from sepset.inference.temporal.engine import Answers, Goal, Request
from sepset.inference.temporal.steps import ALWAYS, Steps, read_steps
from sepset.models.template import Template
from sepset.models.window import window_of


def decode(
    template: Template, data: Data, over: Over, k: int | None, timing: Timing, unknown: Unknown
) -> Any:
    steps = read_steps(template, data, timing, unknown)
    layout, timeline = template.layout, steps.timeline
    names = [name for name in template.own_variables if name in layout.states]
    if over is not None:
        names = list(
            names_in(sorted(over) if isinstance(over, set) else over, "The variables of over=")
        )
        for name in names:
            layout.number(template.own_variable(name), "in over=")
    if not names and (over is not None or k is not None):
        raise ModelError("This needs at least one variable that has states.")
    # What a gap's outputs might have been is never shown, so it should not sway the path.
    parents = {parent.variable for own in template.slices.parents.values() for parent in own}
    whole = [n for n in names if steps.rows.blanks[layout.numbers[n]] == timeline.gaps > 0]
    unseen = {*whole} - parents
    if k is not None:
        return _k_best(steps, names, unseen, options.whole(k, "k", 1))
    chosen, scores = answers.best_path(steps, [name for name in names if name not in unseen])
    columns: dict[str, Any] = {
        name: Labels(
            layout.states[name],
            timeline.by_row(chosen[name] if name in chosen else steps.codes(name)),
        )
        for name in names
    }
    if over is None:
        numbers = [name for name in template.column_names if name in layout.columns]
        lacking = [name for name in numbers if steps.sights[name] != ALWAYS]
        means = {}
        if lacking:
            means = answers.posteriors(steps.with_columns(chosen), Goal.SMOOTH, lacking)[0]
        columns |= {
            n: timeline.by_row(means[n][0] if n in means else np.array(steps.column(n)))
            for n in numbers
        }
        columns = {name: columns[name] for name in template.column_names}
    assert timeline.frame
    more = {"log_score": timeline.by_row(scores.repeat(timeline.lengths))}
    return timeline.frame.build(columns | under_free_names(more, columns))


def _k_best(steps: Steps, names: list[str], unseen: set[str], k: int) -> Any:
    """Each sequence is one row of its unrolled network."""
    template, timeline, slices = steps.template, steps.timeline, steps.template.slices
    answers.require_possible(steps, answers.solve(steps, Request(Goal.LIKELIHOOD), Answers())[0])
    variables = tuple(name for name in slices.parents if name not in slices.inputs)
    chosen = [name for name in names if name in variables and name not in unseen]
    nothing = np.empty(0, np.int64)
    places, ranks, scores, paths = (
        [nothing],
        [nothing],
        [np.empty(0)],
        {n: [nothing] for n in chosen},
    )
    for length in np.unique(timeline.lengths).tolist():
        window = window_of(template, variables, 0, length)
        first = timeline.starts[:-1][timeline.lengths == length]
        rows = steps.rows_at(window, first)
        wanted = {name for name, (own, _) in window.places.items() if own in chosen}
        every, numbers = with_observed(window, rows, wanted)
        states, extra = k_best_of_rows(window, rows, every, numbers, k)
        places.append((first[extra["row"], None] + np.arange(length)).reshape(-1))
        ranks.append(extra["rank"].repeat(length))
        scores.append(extra["log_score"].repeat(length))
        by_name = dict(zip(every, states, strict=True))
        for name, parts in paths.items():
            by_step = [by_name[window.name_of(name, step)] for step in range(length)]
            parts.append(np.column_stack(by_step).reshape(-1))
    at, rank, score = np.concatenate(places), np.concatenate(ranks), np.concatenate(scores)
    row = at if timeline.row_of is None else timeline.row_of[at]
    order = np.lexsort((row, rank))
    order = order[row[order] >= 0]
    codes = {n: np.concatenate(paths[n]) if n in paths else steps.codes(n)[at] for n in names}
    columns = {name: Labels(template.states(name), codes[name][order]) for name in names}
    more = {"row": row[order], "rank": rank[order], "log_score": score[order]}
    assert timeline.frame
    return timeline.frame.build(columns | under_free_names(more, columns), aligned=False)


def imputed(steps: Steps, names: list[str]) -> dict[str, Array | Floats]:
    """By row, each of these columns' most probable state or its mean."""
    found = answers.posteriors(steps, Goal.SMOOTH, names)[0]
    states = {n: found[n].argmax(axis=0) for n in names if n in steps.template.layout.states}
    if states and steps.template.parameters.positive.size:
        logs = answers.solve(steps.with_columns(states), Request(Goal.LIKELIHOOD), Answers())[0]
        if (clashing := logs == -np.inf).any():
            every = [name for name in steps.template.own_variables if steps.template.domain(name)]
            best = answers.best_path(steps.take(np.flatnonzero(clashing)), every)[0]
            for name in states.keys() & best.keys():
                states[name][clashing.repeat(steps.timeline.lengths)] = best[name]
    return {
        name: steps.timeline.by_row(states[name] if name in states else found[name][0])
        for name in names
    }
