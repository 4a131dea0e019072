"""`sepset fit` and `sepset update`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sepset import formats
from sepset.cli import (
    arguments,
    console,
    fit_options,
    hidden_counts,
    methods,
    model_options,
    tables,
)
from sepset.cli.arguments import (
    DataFile,
    Encoding,
    Header,
    Interventions,
    Json,
    Missing,
    ModelFile,
    ModelOutput,
    SequenceColumn,
    StepLength,
    TimeColumn,
    UnknownValues,
    Weights,
)
from sepset.core.errors import ModelError
from sepset.core.states import number_in
from sepset.core.text import labelled
from sepset.data.tables import open_table
from sepset.learning.parameters.fit import fit as fit_model
from sepset.learning.parameters.learner import DEFAULT_MAX_ITER, DEFAULT_TOL, Method
from sepset.learning.parameters.update import update as update_model
from sepset.learning.selection.state_counts import StateChoice, choose_states, masked_note
from sepset.models.dynamic import DynamicNetwork, as_model, network_of
from sepset.models.network import BayesianNetwork
from sepset.views import documents, text

_MODEL, _SEARCH = "The model", model_options.EM


def fit(
    model: Annotated[
        str,
        Argument(
            metavar="MODEL",
            help='A model file, or arcs such as "genre -> r1, r2"; * is every other column, and '
            r"x\[t-1] is x a step earlier.",
        ),
    ],
    data: DataFile,
    output: ModelOutput = None,
    as_json: Json = False,
    hidden: Annotated[
        list[str] | None,
        Option(
            metavar="VAR=COUNT",
            help="A variable that is never observed, and how many states it has (or VAR=A,B). "
            "VAR=auto or VAR=2..6 chooses how many.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    criterion: hidden_counts.CriterionOption = None,
    states: model_options.DeclaredStates = None,
    types: model_options.Types = None,
    bins: model_options.Binning = None,
    cpd: model_options.Kinds = None,
    tie: model_options.Ties = None,
    fixed: model_options.Fixed = None,
    prior: model_options.Prior = "auto",
    sequence: SequenceColumn = None,
    time: TimeColumn = None,
    step: StepLength = None,
    static: model_options.Static = None,
    inputs: model_options.Inputs = None,
    weights: Weights = None,
    interventions: Interventions = None,
    ignore: model_options.Ignore = None,
    blank_state: model_options.BlankState = None,
    header: Header = None,
    missing: Missing = None,
    unknown: UnknownValues = "error",
    encoding: Encoding = None,
    method: Annotated[Method, Option(help="How to climb.", rich_help_panel=_SEARCH)] = "em",
    inference: methods.ForRows = "exact",
    fresh: model_options.Fresh = False,
    restarts: model_options.Restarts = None,
    max_iter: model_options.MaxIter = DEFAULT_MAX_ITER,
    tol: model_options.Tolerance = DEFAULT_TOL,
    validation: Annotated[
        str | None,
        Option(
            metavar="SHARE|FILE",
            help="Rows to hold out: stop when their likelihood peaks.",
            rich_help_panel=_SEARCH,
        ),
    ] = None,
    seed: Annotated[
        int, Option(metavar="N", help="For the random starts.", rich_help_panel=_SEARCH)
    ] = 0,
) -> None:
    r"""Learn a model's CPDs from data, with blanks and hidden variables too.

    Example: sepset fit "genre -> r1, r2" ratings.csv --hidden genre=2 --tie r1,r2 -o movies.toml

    An HMM: sepset fit "wear\[t-1] -> wear -> noise" readings.csv --hidden wear=3 --sequence machine
    """
    _check_output(output, data)
    parts = (hidden, states, types, bins, cpd, tie, fixed, static, inputs, ignore, blank_state)
    with console.showing_progress():
        given = model_options.Described(model, *parts, fresh)
        if wanted := hidden_counts.left_open(given.unseen, criterion, validation):
            given.unseen[wanted[0]] = 2
        read = partial(
            open_table,
            missing=missing,
            encoding=encoding,
            header=header,
            variables=[*given.variables, *arguments.names([*(sequence or ()), time or ""])],
        )
        frame = read(data)
        options: dict[str, Any] = tables.timing(given.saved, frame, sequence, time, step) | {
            "weights": weights,
            "interventions": fit_options.interventions(interventions, frame.names),
            "unknown": unknown,
        }
        network, more = given.model(frame, options)
        options |= more | {"prior": fit_options.prior(prior), "method": method, "seed": seed}
        options |= {"max_iter": max_iter, "tol": tol, "restarts": restarts}
        if inference != "exact":
            if wanted:
                raise ModelError(
                    "To choose a number of states, the likelihoods must be exact. Drop --inference."
                )
            options["inference"] = methods.for_rows(inference, "--inference")
        share = number_in(validation)
        if wanted:
            options["criterion"] = criterion or "bic"
            fitted = (choice := choose_states(network, frame, *wanted, **options)).model
        else:
            held_out = read(validation) if validation and share is None else share
            choice, fitted = (
                None,
                fit_model(network, frame, validation=held_out, **options),
            )
    for note in dict.fromkeys(
        [*given.notes, *map(masked_note, fitted.masked), *(choice.notes if choice else ())]
    ):
        console.note(f"Note: {note}")
    _finish(fitted, output, as_json, choice)


def update(
    model: ModelFile,
    data: DataFile,
    output: ModelOutput = None,
    forget: Annotated[
        float,
        Option(metavar="SHARE", help="The share of the old counts to discard first, from 0 to 1."),
    ] = 0.0,
    as_json: Json = False,
    sequence: SequenceColumn = None,
    time: TimeColumn = None,
    step: StepLength = None,
    weights: Weights = None,
    interventions: Interventions = None,
    header: Header = None,
    missing: Missing = None,
    unknown: UnknownValues = "error",
    encoding: Encoding = None,
) -> None:
    """Add rows to a fitted model, without needing the old rows.

    Example: sepset update movies.toml this_week.csv --forget 0.1 -o movies.toml
    """
    _check_output(output, data)
    with console.showing_progress():
        network = as_model(network_of(formats.read(model)))
        frame = open_table(
            data, missing=missing, encoding=encoding, header=header, variables=network.column_names
        )
        fitted = update_model(
            network,
            frame,
            **tables.timing(network, frame, sequence, time, step),
            forget=forget,
            weights=weights,
            interventions=fit_options.interventions(interventions, frame.names),
            unknown=unknown,
        )
    _finish(fitted, output, as_json)


def _check_output(output: Path | None, data: Path) -> None:
    console.check_output(output, data)
    if output:
        formats.check_extension(output)


def _finish(
    model: BayesianNetwork | DynamicNetwork,
    output: Path | None,
    as_json: bool,
    choice: StateChoice[Any] | None = None,
) -> None:
    if output:
        console.save_model(model, output)
    if as_json:
        more = {"choice": hidden_counts.document(choice)} if choice else {}
        console.show_json(documents.report(model.report) | more)
    else:
        if choice:
            print(choice.to_text() + "\n")
        print(labelled(model.report.facts().items()))
        if not output:
            print("\n" + text.tables(network_of(model), model.cpd_names))
    for note in model.report.notes:
        console.note(f"Note: {note}")
    if not output:
        console.note("The model was not saved. To keep it, add -o model.toml.")
