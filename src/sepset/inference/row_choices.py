"""Joint states for each of some coded rows: the best ones, or random ones."""

from __future__ import annotations

from collections.abc import Collection, Container, Sequence
from dataclasses import replace

import numpy as np

from sepset.core.arrays import Array, ints
from sepset.core.errors import ImpossibleEvidence
from sepset.data.coding import CodedRows
from sepset.inference.assignments import choosing_job, k_best
from sepset.inference.hybrid.terms import Question
from sepset.inference.row_engines import (
    evidence_of,
    impossible_row,
    possible_results,
    posteriors_of,
)
from sepset.models.base import Model


def with_observed(
    model: Model, rows: CodedRows, names: Container[str]
) -> tuple[list[str], list[int] | None]:
    """The `names` and `numbers` that choose these variables.

    What is observed may as well be chosen too, and with all chosen no sum stands in the way.
    """
    layout = model.layout
    numbers = [n for name, n in layout.numbers.items() if name in names or not rows.blanks[n]]
    everything = layout.only_tables and len(numbers) == len(layout.names)
    return [layout.names[number] for number in numbers], None if everything else numbers


def best_of_rows(
    model: Model, rows: CodedRows, names: Sequence[str], numbers: list[int] | None
) -> tuple[Array, dict[str, Array]]:
    cards, scores = ints(len(model.states(name)) for name in names), np.empty(len(rows))
    states = np.empty((len(names), len(rows)), np.min_scalar_type(cards.max()))
    job = choosing_job(model, model.layout.graph, numbers)
    for piece, log_z, chosen in possible_results(model, rows, job, Question(names)):
        for own, part in zip(states, np.split(chosen, cards.cumsum()), strict=False):
            own[piece] = part.argmax(axis=0)
        scores[piece] = log_z + model.log_scale
    return states, {"log_score": scores}


def k_best_of_rows(
    model: Model, rows: CodedRows, names: Sequence[str], numbers: list[int] | None, k: int
) -> tuple[Array, dict[str, Array]]:
    places, found = [], []
    for row in range(len(rows)):
        try:
            best = k_best(model, k, evidence_of(model, rows, row), names if numbers else None)
        except ImpossibleEvidence:
            raise impossible_row(model, rows, row) from None
        places += [(row, rank) for rank in range(len(best))]
        found += best
    states = [
        ints(model.states(name).position(each[name], name) for each in found) for name in names
    ]
    extra = dict(zip(("row", "rank"), np.array(places, int).reshape(-1, 2).T, strict=True))
    return np.array(states), extra | {"log_score": np.array([each.log_score for each in found])}


def with_all_columns(rows: CodedRows, model: Model) -> CodedRows:
    """A copy in which each variable has a column, which may be written to."""
    absent = np.flatnonzero(rows.column_of[: len(model.layout.names)] < 0).tolist()
    rows = rows.with_columns(dict.fromkeys(absent, np.full(len(rows), -1)), len(rows.column_of))
    numbers = [np.full(len(rows), np.nan) if c is None else c.copy() for c in rows.numbers]
    return replace(rows, codes=rows.codes.copy(), numbers=numbers)


def draw_blanks(
    model: Model, rows: CodedRows, random: np.random.Generator, imposed: Collection[str] = ()
) -> None:
    """Write a joint draw into the blanks, a variable at a time. Numbers must be Gaussian."""
    layout = model.layout
    # Once all the states are known, a number's mean and variance are its whole posterior.
    for name in (*layout.names, *layout.columns):
        numeric = name in layout.columns
        number = layout.columns[name] if numeric else layout.numbers[name]
        if not (rows.number_blanks if numeric else rows.blanks)[number]:
            continue
        cells = np.asarray(rows.numbers[number] if numeric else rows.codes[rows.column_of[number]])
        blank = np.flatnonzero(np.isnan(cells) if numeric else cells == rows.blank)
        lacking = replace(rows.take(blank), origin=None)
        if not layout.columns and len(blank) > 1:
            # While the same variables seem to have blanks, one plan serves them all.
            some = lacking.blanks.clip(1, len(blank) - 1)
            lacking = replace(lacking, blanks=np.where(rows.blanks > 0, some, 0))
        found = posteriors_of(model, lacking, [name], imposed)[name]
        if numeric:
            cells[blank] = found[0] + np.sqrt(found[1]) * random.standard_normal(len(blank))
        else:
            sums = found.cumsum(axis=0)
            cells[blank] = (sums[:-1] <= random.random(len(blank)) * sums[-1]).sum(axis=0)
