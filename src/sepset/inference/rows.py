"""Questions about every row of a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sepset.core.arrays import Array, Floats, ints
from sepset.core.bins import Intervals
from sepset.core.errors import ImpossibleEvidence, ModelError
from sepset.core.graphs import names_in
from sepset.data.coding import (
    NO_COLUMN,
    CodedRows,
    Unknown,
)
from sepset.data.frames import Fill, Labels, polars_frame
from sepset.data.measurements import binned
from sepset.data.tables import Data
from sepset.inference.assignments import Over, choosing_job, chosen_numbers, k_best
from sepset.inference.hybrid.terms import Question
from sepset.inference.queries import log_normaliser
from sepset.inference.row_engines import (
    evidence_of,
    impossible_row,
    log_weights,
    possible_results,
    posterior_pieces,
    posteriors_of,
    read_rows,
)
from sepset.models.base import Model, require_model
from sepset.models.family import state_columns
from sepset.models.network import require_network


def predict(
    model: Model, data: Data, target: str | Sequence[str], *, unknown: Unknown = "error"
) -> Any:
    """For each row, the target's most probable state, and a `target=state` column for each state.

    A number gets its mean, and its standard deviation as `target sd`. The data's own target column
    is ignored; blanks and absent columns are summed over. A value that is not a state is an error,
    or a blank with `unknown="blank"`. A frame gives a frame of the same kind, and anything else a
    polars frame.
    """
    require_model(model)
    layout = model.layout
    listed = names_in(target, "The targets")
    targets = names_in(layout.spelt_out(listed), "The targets")
    if not targets:
        raise ModelError("Name at least one variable to predict.")
    frame, rows = read_rows(model, data, unknown, ignored=targets)
    columns: dict[str, Labels | Floats] = {}
    for name, table in posteriors_of(model, rows, targets).items():
        if name in layout.columns:
            columns |= {name: table[0], f"{name} sd": np.sqrt(table[1])}
        else:
            columns[name] = Labels(model.states(name), table.argmax(axis=0))
            columns |= state_columns(name, model.states(name), table)
    return frame.build(columns)


def impute(model: Model, data: Data, *, unknown: Unknown = "error") -> Any:
    """The data with each blank replaced by its most probable state, given the rest of its row.

    Where those states would be impossible together, the row gets its most probable completion
    instead. A number gets its mean. Columns that are not variables pass through.
    """
    frame, rows = read_rows(model, data, unknown)
    layout = model.layout
    states = {name: n for name, n in layout.numbers.items() if rows.column_of[n] >= 0}
    numbers = {name: n for name, n in layout.columns.items() if rows.numbers[n] is not None}
    lacking = [name for name in states if rows.blanks[states[name]]]
    # Helpers that were derived from the data may not suit the states that get filled in.
    named = np.arange(len(rows.blanks)) < len(layout.names)
    filled = replace(
        rows, codes=rows.codes.copy(), column_of=np.where(named, rows.column_of, NO_COLUMN)
    )
    filled = replace(filled, blanks=np.where(filled.column_of < 0, len(rows), 0))
    means = {name: np.empty(len(rows)) for name in numbers if rows.number_blanks[numbers[name]]}

    def fill(
        subset: CodedRows, places: np.ndarray, names: list[str], *, maximise: bool = False
    ) -> None:
        for piece, found in posterior_pieces(model, subset, names, maximise=maximise):
            for name, posterior in found.items():
                if name in means:
                    means[name][places[piece]] = posterior[0]
                else:
                    filled.codes[rows.column_of[states[name]], places[piece]] = posterior.argmax(
                        axis=0
                    )

    fill(rows, np.arange(len(rows)), [*lacking, *means])
    if lacking and model.parameters.positive.size:
        clashing = np.flatnonzero(log_weights(model, filled) == -np.inf)
        fill(rows.take(clashing), clashing, lacking, maximise=True)
    fills = {}
    for name, number in states.items():
        column, own = rows.column_of[number], model.states(name)
        blank = np.flatnonzero(rows.codes[column] == rows.blank)
        header, chosen = frame.require(name, "a variable"), filled.codes[column, blank]
        raw = isinstance(own, Intervals) and len(blank) and binned(frame, header, own)
        fills[header] = Fill(
            blank,
            np.take(own.typical, chosen)
            if raw and isinstance(own, Intervals)
            else Labels(own, chosen),
        )
    for name, number in numbers.items():
        blank = np.flatnonzero(np.isnan(np.asarray(rows.numbers[number])))
        fills[frame.require(name, "a variable")] = Fill(
            blank, _usable(model, name, means.get(name, np.empty(0))[blank])
        )
    return frame.filled(fills)


def _usable(model: Model, name: str, means: Floats) -> Floats:
    """Means as values that the variable can take."""
    if np.isnan(means).any():
        raise ModelError(f"The distribution of {name!r} has no mean to fill its blanks with.")
    network = require_network(model, "A number")
    density = network.densities[
        network.cpd_name(network.layout.owners[network.layout.columns[name]])
    ]
    return means.round() if density.whole else means


def log_likelihood(model: Model, data: Data, *, unknown: Unknown = "error") -> Floats:
    """ln P(a row's observed cells), for each row: for numbers a density. Impossible is -inf."""
    weights = log_weights(model, read_rows(model, data, unknown)[1])
    weights += model.log_scale - log_normaliser(model)
    return weights


def decode(
    model: Model, data: Data, over: Over = None, *, k: int | None = None, unknown: Unknown = "error"
) -> Any:
    """`most_likely` for each row: a column for each variable, or each of `over`, and `log_score`.

    With `k`, a polars frame of each row's k best, in which `row` and `rank` count from 0.
    """
    frame, rows = read_rows(model, data, unknown)
    numbers, names = chosen_numbers(model, over), model.layout.names
    names = tuple(names[number] for number in numbers) if numbers else names
    states, extra = (
        _best(model, rows, names, numbers) if k is None else _k_best(model, rows, names, numbers, k)
    )
    labels = map(Labels, map(model.states, names), states)
    columns: dict[str, Any] = dict(zip(names, labels, strict=True))
    for name, values in extra.items():
        while name in columns:
            name += "_"
        columns[name] = values
    return frame.build(columns) if k is None else polars_frame(columns)


def _best(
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


def _k_best(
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
