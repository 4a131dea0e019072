"""Questions about every row of a table."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sepset.core import progress
from sepset.core.arrays import Array, Floats, Ints, ints
from sepset.core.bins import Intervals
from sepset.core.errors import DataError, ImpossibleEvidence, ModelError
from sepset.core.graphs import names_in
from sepset.data.coding import (
    NO_COLUMN,
    UNWEIGHTED,
    CodedRows,
    Unknown,
    encode,
    find_headers,
    no_column_matches,
    read_columns,
)
from sepset.data.frames import Column, Fill, Frame, Labels, polars_frame, row_name
from sepset.data.measurements import binned, read_all_numbers
from sepset.data.tables import Data, as_frame
from sepset.inference.assignments import Over, choosing_job, chosen_numbers, k_best
from sepset.inference.exact.batch import Batch
from sepset.inference.exact.job import Job, make_job
from sepset.inference.hybrid.mixed import MixedBatch
from sepset.inference.hybrid.terms import Question, divided
from sepset.inference.queries import impossible, log_normaliser
from sepset.models.base import Model, require_model
from sepset.models.family import state_columns
from sepset.models.layout import Layout
from sepset.models.network import BayesianNetwork

Piece = tuple[slice | Ints, Floats, Floats]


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
    targets = names_in(
        [c for name in listed for c in layout.columns_of.get(name, [name])], "The targets"
    )
    if not targets:
        raise ModelError("Name at least one variable to predict.")
    frame, rows = _coded(model, data, unknown, ignored=targets)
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
    frame, rows = _coded(model, data, unknown)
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
        for piece, found in _posteriors(model, subset, names, maximise=maximise):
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
        fills[frame.require(name, "a variable")] = Fill(blank, means.get(name, np.empty(0))[blank])
    return frame.filled(fills)


def log_likelihood(model: Model, data: Data, *, unknown: Unknown = "error") -> Floats:
    """ln P(a row's observed cells), for each row: for numbers a density. Impossible is -inf."""
    weights = log_weights(model, _coded(model, data, unknown)[1])
    weights += model.log_scale - log_normaliser(model)
    return weights


def decode(
    model: Model, data: Data, over: Over = None, *, k: int | None = None, unknown: Unknown = "error"
) -> Any:
    """`most_likely` for each row: a column for each variable, or each of `over`, and `log_score`.

    With `k`, a polars frame of each row's k best, in which `row` and `rank` count from 0.
    """
    frame, rows = _coded(model, data, unknown)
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
    for piece, log_z, chosen in _answers(model, rows, job, Question(names)):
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
            best = k_best(model, k, _given(model, rows, row), names if numbers else None)
        except ImpossibleEvidence:
            raise impossible_row(model, rows, row) from None
        places += [(row, rank) for rank in range(len(best))]
        found += best
    states = [
        ints(model.states(name).position(each[name], name) for each in found) for name in names
    ]
    extra = dict(zip(("row", "rank"), np.array(places, int).reshape(-1, 2).T, strict=True))
    return np.array(states), extra | {"log_score": np.array([each.log_score for each in found])}


def impossible_row(
    model: Model, rows: CodedRows, index: int, advice: str | None = None
) -> ImpossibleEvidence:
    subject = f"The data's {rows.row_name(index)}"
    return impossible(model, _given(model, rows, index), subject=subject, advice=advice)


def _given(model: Model, rows: CodedRows, index: int) -> dict[str, Any]:
    layout = model.layout
    cells = zip(layout.states.items(), rows.row(index).tolist(), strict=False)
    columns = zip(layout.columns, rows.numbers, strict=True)
    numbers = {name: float(column[index]) for name, column in columns if column is not None}
    states = {name: states[code] for (name, states), code in cells if code >= 0}
    return states | {name: number for name, number in numbers.items() if number == number}


def coded_rows(
    model: Model,
    frame: Frame,
    columns: dict[str, Column],
    headers: Mapping[str, str],
    unknown: Unknown,
    weights: Floats = UNWEIGHTED,
) -> CodedRows:
    """`columns` are those of the discrete variables, and `headers` name those of the numbers."""
    rows = encode(frame, columns, model.layout.states, weights, unknown)
    if model.layout.only_tables:
        return rows
    assert isinstance(model, BayesianNetwork)
    layout = model.layout
    present = [name for name in layout.columns if name in headers]
    found = dict(
        zip(present, read_all_numbers(frame, [headers[n] for n in present], unknown), strict=True)
    )
    numbers = [found[name][0] if name in found else None for name in layout.columns]
    whole = [name in found and found[name][1] for name in layout.columns]
    for node in (each for each in layout.nodes if each.outputs):
        column = numbers[node.numbers[-1]]
        refused = None if column is None else layout.densities[node.cpd].refuses(column)
        if refused and column is not None and refused[0].any():
            row = int(refused[0].argmax())
            if unknown == "error":
                raise DataError(
                    f"The column {node.variable!r} has {column[row]:g} in {row_name(row)}, but its "
                    f"CPD takes only {refused[1]}."
                )
            numbers[node.numbers[-1]] = np.where(refused[0], np.nan, column)
            whole[node.numbers[-1]] = False
    return layout.completed(rows.with_numbers(numbers, whole))


def _coded(
    model: Model, data: Data, unknown: Unknown, ignored: Sequence[str] = ()
) -> tuple[Frame, CodedRows]:
    require_model(model)
    _ = model.parameters  # A model with no tables fails before its data is read.
    layout = model.layout
    for name in ignored:
        if name not in layout.columns:
            layout.number(name)
    frame = as_frame(data, model.column_names)
    ignored = [*ignored, *(c for name in model.masked for c in layout.columns_of.get(name, [name]))]
    headers = find_headers(frame, model.column_names, ignored)
    if frame.names and not headers and not any(map(frame.header, ignored)):
        raise no_column_matches(frame, model.column_names)
    discrete = {name: header for name, header in headers.items() if name in layout.states}
    return frame, coded_rows(
        model, frame, read_columns(frame, discrete, layout.states), headers, unknown
    )


def results(model: Model, rows: CodedRows, job: Job, question: Question) -> Iterator[Piece]:
    """For some rows at a time: where they are, their log-likelihoods, and the job's answers."""
    layout = model.layout
    if not layout.nodes:
        graph = (
            layout.graph_without(question.imposed)
            if isinstance(layout, Layout) and question.imposed
            else layout.graph
        )
        yield from Batch(graph, rows, job).results(model.parameters)
        return
    assert isinstance(model, BayesianNetwork)
    origin = rows.origin
    for terms in divided(model.layout, rows, question._replace(sharp=model.sharp)):
        places = terms.rows.origin if terms.rows is not rows else None
        if places is not None and origin is not None:
            places = np.searchsorted(origin, places)
        for piece, *found in MixedBatch(terms, job).results(model.parameters, model.densities):
            yield (piece if places is None else places[piece]), found[0], found[1]


def log_weights(model: Model, rows: CodedRows, imposed: Collection[str] = ()) -> Floats:
    values = np.empty(len(rows))
    job = make_job(model.layout.graph, tiny_values_matter=not isinstance(model, BayesianNetwork))
    for piece, log_z, _ in results(model, rows, job, Question(imposed=imposed)):
        values[piece] = log_z
    return values


def posteriors_of(
    model: Model, rows: CodedRows, targets: Sequence[str], imposed: Collection[str] = ()
) -> dict[str, Floats]:
    """Each target's (state, row) posteriors, or for a number its means and its variances."""
    states = model.layout.states
    tables = {
        name: np.empty((len(states[name]) if name in states else 2, len(rows))) for name in targets
    }
    for piece, found in _posteriors(model, rows, targets, imposed):
        for name, posterior in found.items():
            tables[name][:, piece] = posterior
    return tables


def _posteriors(
    model: Model,
    rows: CodedRows,
    targets: Sequence[str],
    imposed: Collection[str] = (),
    *,
    maximise: bool = False,
) -> Iterator[tuple[slice | Ints, dict[str, Floats]]]:
    layout, graph = model.layout, model.layout.graph
    numeric = [name for name in targets if name in layout.columns]
    discrete = [name for name in targets if name not in layout.columns]
    numbers = list(map(layout.number, discrete))
    ends = np.cumsum([*graph.arrays.cards[numbers], *[2] * len(numeric)], dtype=int)
    job = make_job(graph, numbers, maximised=None if maximise else (), choose=maximise)
    question = Question(discrete, [(layout.columns[name],) for name in numeric], imposed)
    for piece, _, posterior in _answers(model, rows, job, question):
        yield piece, dict(zip((*discrete, *numeric), np.split(posterior, ends), strict=False))


def _answers(model: Model, rows: CodedRows, job: Job, question: Question) -> Iterator[Piece]:
    done = 0
    for piece, log_z, posterior in results(model, rows, job, question):
        if log_z.min() == -np.inf:
            raise impossible_row(model, rows, int(np.arange(len(rows))[piece][log_z.argmin()]))
        progress.report(f"Answered {(done := done + len(log_z)):,} of {len(rows):,} rows")
        yield piece, log_z, posterior
