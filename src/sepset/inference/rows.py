"""Questions about every row of a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from sepset.core.arrays import Array, Floats
from sepset.core.bins import Intervals
from sepset.core.errors import ModelError
from sepset.core.graphs import names_in
from sepset.data.clock import Step
from sepset.data.coding import (
    NO_COLUMN,
    CodedRows,
    Unknown,
)
from sepset.data.frames import Fill, Frame, Labels, under_free_names
from sepset.data.measurements import binned
from sepset.data.tables import Data
from sepset.data.timeline import SequenceColumns, Timing
from sepset.inference.approximate.engine import Approximation
from sepset.inference.approximate.rows import RowPropagation, batch_maker
from sepset.inference.assignments import Over, chosen_numbers
from sepset.inference.exact.batch import Batch
from sepset.inference.queries import log_normaliser
from sepset.inference.row_choices import best_of_rows, k_best_of_rows
from sepset.inference.row_engines import (
    answer_columns,
    log_weights,
    posterior_pieces,
    posteriors_of,
    read_rows,
)
from sepset.inference.temporal import paths, verbs
from sepset.inference.temporal.answers import Method
from sepset.inference.temporal.engine import Goal
from sepset.inference.temporal.steps import read_rows_and_steps
from sepset.models.base import Model, require_model
from sepset.models.dynamic import DynamicNetwork
from sepset.models.network import require_network


def predict(
    model: Model | DynamicNetwork,
    data: Data,
    target: str | Sequence[str],
    *,
    method: str | Approximation = "exact",
    sequence: SequenceColumns = None,
    time: str | None = None,
    step: Step = None,
    unknown: Unknown = "error",
) -> Any:
    """For each row, the target's most probable state, and a `target=state` column for each state.

    A number gets its mean, and its standard deviation as `target sd`. The data's own target column
    is ignored; blanks and absent columns are summed over. A value that is not a state is an error,
    or a blank with `unknown="blank"`. A frame gives a frame of the same kind, and anything else a
    polars frame. For a dynamic network this is `smooth`.

    method: "approximate" or a `BeliefPropagation` adds the column `converged`.
    """
    timing, batch = Timing.of(sequence, time, step), batch_maker(method, "method")
    if isinstance(model, DynamicNetwork):
        if batch is not Batch:
            raise ModelError("For approximate answers about a sequence, use filter with method=.")
        return verbs.by_row(model, data, target, Goal.SMOOTH, timing, unknown)
    require_model(model)
    timing.require_none()
    layout = model.layout
    listed = names_in(target, "The targets")
    targets = names_in(layout.spelt_out(listed), "The targets")
    if not targets:
        raise ModelError("Name at least one variable to predict.")
    frame, rows = read_rows(model, data, unknown, ignored=targets)
    columns = answer_columns(model, posteriors_of(model, rows, targets, (), batch))
    if isinstance(batch, RowPropagation):
        converged = np.isin(np.arange(len(rows)), list(batch.unsettled), invert=True)
        columns |= under_free_names({"converged": converged}, columns)
    return frame.build(columns)


def impute(
    model: Model | DynamicNetwork,
    data: Data,
    *,
    sequence: SequenceColumns = None,
    time: str | None = None,
    step: Step = None,
    unknown: Unknown = "error",
) -> Any:
    """The data with each blank replaced by its most probable state, given the rest of its row.

    Where those states would be impossible together, the row gets its most probable completion
    instead. A number gets its mean. Columns that are not variables pass through. With
    `unknown="blank"`, a value that is not a state is replaced too. For a dynamic network, read
    "sequence" for "row".
    """
    timing = Timing.of(sequence, time, step)
    if isinstance(model, DynamicNetwork):
        template = model.template
        frame, rows, steps = read_rows_and_steps(template, data, timing, unknown)
        lacking = _lacking(template, rows)
        found = paths.imputed(steps, [name for name in lacking if steps.sights[name]])
        static = {name: steps.timeline.by_row(steps.column(name)) for name in lacking}
        return _filled(template, frame, rows, static | found)
    timing.require_none()
    frame, rows = read_rows(model, data, unknown)
    return _filled(model, frame, rows, imputed(model, rows))


def _lacking(model: Model, rows: CodedRows) -> list[str]:
    """The columns that the data has, and that have blanks."""
    layout = model.layout
    states = (v for v, n in layout.numbers.items() if rows.column_of[n] >= 0 and rows.blanks[n])
    numbers = layout.columns.items()
    return [
        *states,
        *(v for v, n in numbers if rows.numbers[n] is not None and rows.number_blanks[n]),
    ]


def imputed(model: Model, rows: CodedRows) -> dict[str, Array]:
    layout = model.layout
    states, every = layout.numbers, _lacking(model, rows)
    lacking = [name for name in every if name in states]
    # Helpers that were derived from the data may not suit the states that get filled in.
    named = np.arange(len(rows.blanks)) < len(layout.names)
    filled = replace(
        rows, codes=rows.codes.copy(), column_of=np.where(named, rows.column_of, NO_COLUMN)
    )
    filled = replace(filled, blanks=np.where(filled.column_of < 0, len(rows), 0))
    means = {name: np.empty(len(rows)) for name in every if name not in states}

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
    return {name: filled.codes[rows.column_of[states[name]]] for name in lacking} | means


def _filled(model: Model, frame: Frame, rows: CodedRows, found: Mapping[str, Array]) -> Any:
    """`found` has states or means for every row, of which those at the blanks are used."""
    layout, fills = model.layout, {}
    for name, values in found.items():
        header = frame.require(name, "a variable")
        if name in layout.columns:
            blank = np.flatnonzero(np.isnan(np.asarray(rows.numbers[layout.columns[name]])))
            fills[header] = Fill(blank, _usable(model, name, values[blank]))
            continue
        blank, own = np.flatnonzero(rows.column(layout.numbers[name]) < 0), model.states(name)
        if isinstance(own, Intervals) and binned(frame, header, own):
            fills[header] = Fill(blank, np.take(own.typical, values[blank]))
        else:
            fills[header] = Fill(blank, Labels(own, values[blank]))
    return frame.filled(fills)


def _usable(model: Model, name: str, means: Floats) -> Floats:
    """Means as values that the variable can take."""
    if np.isnan(means).any():
        raise ModelError(f"The distribution of {name!r} has no mean to fill its blanks with.")
    return means.round() if require_network(model, "A number").is_whole(name) else means


def log_likelihood(
    model: Model | DynamicNetwork,
    data: Data,
    *,
    per: Literal["row", "sequence"] = "row",
    method: Method = "exact",
    sequence: SequenceColumns = None,
    time: str | None = None,
    step: Step = None,
    unknown: Unknown = "error",
) -> Floats:
    """ln P(a row's observed cells), for each row: for numbers a density. Impossible is -inf.

    In a dynamic network it is given the earlier steps, so a sequence's rows sum to its own
    log-likelihood. `per="sequence"` gives those sums, in the order of the sequences' first rows.
    The other options are those of `filter`.
    """
    timing = Timing.of(sequence, time, step)
    if isinstance(model, DynamicNetwork):
        return verbs.log_likelihood(model, data, timing, per, method, unknown)
    timing.require_none()
    if (per, method) != ("row", "exact"):
        raise ModelError("per= and method= are for a DynamicNetwork.")
    weights = log_weights(model, read_rows(model, data, unknown)[1])
    weights += model.log_scale - log_normaliser(model)
    return weights


def decode(
    model: Model | DynamicNetwork,
    data: Data,
    over: Over = None,
    *,
    k: int | None = None,
    sequence: SequenceColumns = None,
    time: str | None = None,
    step: Step = None,
    unknown: Unknown = "error",
) -> Any:
    """`most_likely` for each row: a column for each variable, or each of `over`, and `log_score`.

    With `k`, a frame of each row's k best, in which `row` and `rank` count from 0.

    For a dynamic network it is each sequence's jointly best path, which sees the future, and
    `log_score` is the whole path's. A blank number gets its mean along that path.
    """
    timing = Timing.of(sequence, time, step)
    if isinstance(model, DynamicNetwork):
        return paths.decode(model.template, data, over, k, timing, unknown)
    timing.require_none()
    frame, rows = read_rows(model, data, unknown)
    numbers, names = chosen_numbers(model, over), model.layout.names
    names = tuple(names[number] for number in numbers) if numbers else names
    states, extra = (
        best_of_rows(model, rows, names, numbers)
        if k is None
        else k_best_of_rows(model, rows, names, numbers, k)
    )
    labels = map(Labels, map(model.states, names), states)
    columns: dict[str, Any] = dict(zip(names, labels, strict=True))
    columns |= under_free_names(extra, columns)
    return frame.build(columns, aligned=k is None)
