"""From a table to coded rows, and from those to whichever engine suits the model."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sepset.core import progress
from sepset.core.arrays import Array, Floats, Ints, ints
from sepset.core.errors import DataError, ImpossibleEvidence
from sepset.data import kernels
from sepset.data.coding import (
    UNWEIGHTED,
    CodedRows,
    Unknown,
    encode,
    find_headers,
    no_column_matches,
    read_columns,
)
from sepset.data.frames import Column, Frame, Labels, row_name
from sepset.data.measurements import read_all_numbers
from sepset.data.tables import Data, as_frame
from sepset.inference.exact.batch import Batch, BatchMaker
from sepset.inference.exact.job import Job, make_job
from sepset.inference.hybrid.mixed import MixedBatch
from sepset.inference.hybrid.terms import Question, divided
from sepset.inference.queries import impossible
from sepset.models.base import Model, require_model
from sepset.models.family import state_columns
from sepset.models.layout import Layout
from sepset.models.network import BayesianNetwork

Piece = tuple[slice | Ints, Floats, Floats]


def impossible_row(
    model: Model,
    rows: CodedRows,
    index: int,
    advice: str | None = None,
    subject: str = "The data's",
) -> ImpossibleEvidence:
    subject = f"{subject} {rows.row_name(index)}"
    return impossible(model, evidence_of(model, rows, index), subject=subject, advice=advice)


def evidence_of(model: Model, rows: CodedRows, index: int) -> dict[str, Any]:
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


def read_rows(
    model: Model, data: Data, unknown: Unknown, ignored: Sequence[str] = ()
) -> tuple[Frame, CodedRows]:
    require_model(model)
    _ = model.parameters  # A model with no tables fails before its data is read.
    layout = model.layout
    for name in ignored:
        if name not in layout.columns:
            layout.number(name)
    frame = as_frame(data, model.column_names)
    ignored = [*ignored, *layout.spelt_out(model.masked)]
    headers = find_headers(frame, model.column_names, ignored)
    if frame.names and not headers and not any(map(frame.header, ignored)):
        raise no_column_matches(frame, model.column_names)
    discrete = {name: header for name, header in headers.items() if name in layout.states}
    return frame, coded_rows(
        model, frame, read_columns(frame, discrete, layout.states), headers, unknown
    )


def drawn_rows(model: BayesianNetwork, codes: Array, numbers: Mapping[int, Array]) -> CodedRows:
    """From each variable's states, in which -1 is a blank, and each number's values."""
    if codes.dtype.kind == "u":
        rows = CodedRows(codes, np.arange(len(codes)), np.zeros(len(codes), int), UNWEIGHTED)
    else:
        nothing = CodedRows(np.empty((0, codes.shape[1]), np.uint8), ints(()), ints(()), UNWEIGHTED)
        rows = nothing.with_columns(dict(enumerate(codes)), len(codes))
    columns = [np.asarray(numbers[number], np.float64) for number in range(len(numbers))]
    return model.layout.completed(rows.with_numbers(columns, [False] * len(columns)))


def results(model: Model, rows: CodedRows, job: Job, question: Question) -> Iterator[Piece]:
    """For some rows at a time: where they are, their log-likelihoods, and the job's answers."""
    layout = model.layout
    if not layout.nodes:
        graph = (
            layout.graph_without(question.imposed)
            if isinstance(layout, Layout) and question.imposed
            else layout.graph
        )
        yield from question.batch(graph, rows, job).results(model.parameters)
        return
    assert isinstance(model, BayesianNetwork)
    origin = rows.origin
    for terms in divided(model.layout, rows, question._replace(sharp=model.sharp)):
        places = terms.rows.origin if terms.rows is not rows else None
        if places is not None and origin is not None:
            places = np.searchsorted(origin, places)
        # An observed variable that only densities involve is in no factor, so no engine sees it.
        shown = np.flatnonzero((job.place >= 0) & (terms.rows.blanks == 0)).tolist()
        for piece, *found in MixedBatch(terms, job).results(model.parameters, model.densities):
            for variable in shown:
                states = np.arange(layout.graph.cards[variable])[:, None]
                codes = terms.rows.codes[terms.rows.column_of[variable], piece]
                found[1][job.place[variable] :][: len(states)] = states == codes
            yield (piece if places is None else places[piece]), found[0], found[1]


def log_weights(
    model: Model, rows: CodedRows, imposed: Collection[str] = (), batch: BatchMaker = Batch
) -> Floats:
    values = np.empty(len(rows))
    job = make_job(model.layout.graph, tiny_values_matter=not isinstance(model, BayesianNetwork))
    for piece, log_z, _ in results(model, rows, job, Question(imposed=imposed, batch=batch)):
        values[piece] = log_z
    return values


def posteriors_of(
    model: Model,
    rows: CodedRows,
    targets: Sequence[str],
    imposed: Collection[str] = (),
    batch: BatchMaker = Batch,
) -> dict[str, Floats]:
    """Each target's (state, row) posteriors, or for a number its means and its variances."""
    states = model.layout.states
    tables = {
        name: np.empty((len(states[name]) if name in states else 2, len(rows))) for name in targets
    }
    for piece, found in posterior_pieces(model, rows, targets, imposed, batch):
        for name, posterior in found.items():
            tables[name][:, piece] = posterior
    return tables


def posterior_pieces(
    model: Model,
    rows: CodedRows,
    targets: Sequence[str],
    imposed: Collection[str] = (),
    batch: BatchMaker = Batch,
    *,
    maximise: bool = False,
) -> Iterator[tuple[slice | Ints, dict[str, Floats]]]:
    layout, graph = model.layout, model.layout.graph
    numeric = [name for name in targets if name in layout.columns]
    discrete = [name for name in targets if name not in layout.columns]
    numbers = list(map(layout.number, discrete))
    ends = np.cumsum([*graph.arrays.cards[numbers], *[2] * len(numeric)], dtype=int)
    job = make_job(graph, numbers, maximised=None if maximise else (), choose=maximise)
    question = Question(
        discrete, [(layout.columns[name],) for name in numeric], imposed, batch=batch
    )
    for piece, _, posterior in possible_results(model, rows, job, question):
        yield piece, dict(zip((*discrete, *numeric), np.split(posterior, ends), strict=False))


def possible_results(
    model: Model, rows: CodedRows, job: Job, question: Question
) -> Iterator[Piece]:
    done = 0
    for piece, log_z, posterior in results(model, rows, job, question):
        if log_z.min() == -np.inf:
            raise impossible_row(model, rows, int(np.arange(len(rows))[piece][log_z.argmin()]))
        progress.report(f"Answered {(done := done + len(log_z)):,} of {len(rows):,} rows")
        yield piece, log_z, posterior


def answer_columns(model: Model, posteriors: Mapping[str, Floats]) -> dict[str, Any]:
    """From what `posteriors_of` gives, to the columns that users get."""
    columns: dict[str, Any] = {}
    for name, table in posteriors.items():
        if name in model.layout.columns:
            columns |= {name: table[0], f"{name} sd": np.sqrt(table[1])}
            continue
        best = np.empty(table.shape[1], np.min_scalar_type(len(table)))
        kernels.best_rows(np.ascontiguousarray(table), np.empty((2, kernels.BLOCK)), best)
        columns[name] = Labels(model.states(name), best)
        columns |= state_columns(name, model.states(name), table)
    return columns
