"""`sepset fit` and `sepset update`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sepset import formats
from sepset.cli import arguments, console, fit_graph, fit_options, hidden_counts, tables
from sepset.cli.arguments import (
    READING,
    SEQUENCES,
    DataFile,
    Encoding,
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
from sepset.core.graphs import parents_from
from sepset.core.states import number_in
from sepset.core.text import labelled
from sepset.data.tables import open_table
from sepset.learning.parameters.fit import fit as fit_model
from sepset.learning.parameters.learner import DEFAULT_MAX_ITER, DEFAULT_TOL, Method
from sepset.learning.parameters.update import update as update_model
from sepset.learning.selection.state_counts import StateChoice, choose_states, masked_note
from sepset.models.dynamic import DynamicNetwork, as_model, network_of
from sepset.models.network import BayesianNetwork
from sepset.models.slices import Lagged
from sepset.views import documents, text

_MODEL, _SEARCH = "The model", "EM, for blanks and hidden variables"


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
    states: Annotated[
        list[str] | None,
        Option(
            metavar="VAR=A,B",
            help="A variable's states, in order. By default they come from the data.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    types: Annotated[
        list[str] | None,
        Option(
            "--type",
            metavar="VAR=TYPE",
            help="discrete, continuous or count. By default, many different numbers are "
            "continuous.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    bins: Annotated[
        list[str] | None,
        Option(
            metavar="VAR=HOW",
            help="Bin a number: VAR=5 by quantiles, VAR=edges:18,65, or VAR=by:COLUMN by its "
            "classes.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    cpd: Annotated[
        list[str] | None,
        Option(
            metavar="VAR=KIND",
            help=f"Instead of a table: {fit_options.CPD_KINDS}.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    tie: Annotated[
        list[str] | None,
        Option(
            metavar="VAR,VAR",
            help="Variables that share one table. NAME=VAR,VAR names it.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    fixed: Annotated[
        list[str] | None,
        Option(
            metavar="VAR", help="A table of the model file to leave alone.", rich_help_panel=_MODEL
        ),
    ] = None,
    prior: Annotated[
        str,
        Option(
            "--prior",
            metavar="PRIOR",
            help="Smoothing: auto, none, a number to add to every count, or bde:SIZE.",
            rich_help_panel=_MODEL,
        ),
    ] = "auto",
    sequence: SequenceColumn = None,
    time: TimeColumn = None,
    step: StepLength = None,
    static: Annotated[
        list[str] | None,
        Option(
            metavar="VAR",
            help="A variable that is constant in each sequence.",
            rich_help_panel=SEQUENCES,
        ),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        Option(
            "--input",
            metavar="VAR",
            help="A variable that is always given, and has no CPD.",
            rich_help_panel=SEQUENCES,
        ),
    ] = None,
    weights: Weights = None,
    interventions: Interventions = None,
    ignore: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column to leave out of *.", rich_help_panel=READING),
    ] = None,
    blank_state: Annotated[
        list[str] | None,
        Option(
            metavar="VAR",
            help="A variable whose blanks are a state of their own, or * for all.",
            rich_help_panel=READING,
        ),
    ] = None,
    missing: Missing = None,
    unknown: UnknownValues = "error",
    encoding: Encoding = None,
    method: Annotated[Method, Option(help="How to climb.", rich_help_panel=_SEARCH)] = "em",
    fresh: Annotated[
        bool,
        Option(
            "--fresh", help="Do not start from the model file's tables.", rich_help_panel=_SEARCH
        ),
    ] = False,
    restarts: Annotated[
        int | None,
        Option(
            metavar="N",
            help="How many starts. By default, as many as are cheap.",
            rich_help_panel=_SEARCH,
        ),
    ] = None,
    max_iter: Annotated[
        int, Option(metavar="N", help="The most iterations.", rich_help_panel=_SEARCH)
    ] = DEFAULT_MAX_ITER,
    tol: Annotated[
        float,
        Option(
            metavar="X",
            help="Stop when nothing moves by more. 0 takes --max-iter plain steps.",
            rich_help_panel=_SEARCH,
        ),
    ] = DEFAULT_TOL,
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
    unseen, skipped = fit_options.declarations(hidden, "--hidden"), list[str]()
    if wanted := hidden_counts.left_open(unseen, criterion, validation):
        unseen[wanted[0]] = 2
    with console.showing_progress():
        found = arguments.saved_model(model)
        saved = network_of(found) if found else None
        variables = (
            saved.column_names if saved else [Lagged.of(n).variable for n in parents_from(model)]
        )
        read = partial(
            open_table,
            missing=missing,
            encoding=encoding,
            variables=[*variables, *arguments.names([*(sequence or ()), time or ""])],
        )
        frame = read(data)
        order = tables.timing(found, frame, sequence, time, step)
        imposed = fit_options.interventions(interventions, frame.names)
        left_out = [
            frame.require(name, "--ignore") for name in arguments.names(ignore, frame.names)
        ]
        others = [weights, *(imposed.values() if isinstance(imposed, dict) else [imposed])]
        others += [*(order["sequence"] or ()), order["time"]]
        usable = frame.without(
            [*left_out, *(frame.header(name) or name for name in others if name)]
        )
        if not saved and fit_graph.OTHER_COLUMNS in variables:
            named = ";".join([model, *(types or ()), *(bins or ()), *(states or ()), *(cpd or ())])
            usable = usable.without(
                skipped := fit_graph.unnamed_identifiers(usable, named, weights)
            )
        network = fit_graph.network(saved or model, usable, tie, static, inputs)
        declared = fit_options.types(network, types, bins)
        network = network.with_states({**fit_options.declarations(states, "--states"), **unseen})
        for name, kind in fit_options.cpds(network, cpd).items():
            network = network.with_cpd(network.cpd_name(name, "in --cpd"), kind)
        masked = [
            *unseen,
            *(saved.masked if saved else ()),
            *fit_graph.ignored(network, frame, left_out),
        ]
        frozen = [
            network.cpd_name(name, "in --fixed")
            for name in arguments.names(fixed, network.variables)
        ]
        if fresh and (
            loose := [n for n in network.own_cpd_names if n in network.cpds and n not in frozen]
        ):
            network = network.without_cpds(*loose)
        own_state = arguments.names(blank_state, network.variables)
        share = number_in(validation)
        options: dict[str, Any] = dict(
            order,
            prior=fit_options.prior(prior),
            weights=weights,
            fixed=frozen,
            interventions=imposed,
            hidden=list(dict.fromkeys(masked)),
            types=declared,
            blank_state=own_state == ["*"] or own_state,
            unknown=unknown,
            method=method,
            max_iter=max_iter,
            tol=tol,
            restarts=restarts,
            seed=seed,
        )
        if wanted:
            options["criterion"] = criterion or "bic"
            fitted = (choice := choose_states(as_model(network), frame, *wanted, **options)).model
        else:
            held_out = read(validation) if validation and share is None else share
            choice, fitted = (
                None,
                fit_model(as_model(network), frame, validation=held_out, **options),
            )
    for name in skipped:
        console.note(f"Note: * left out the column {name!r}, in which hardly two rows are alike.")
    for note in dict.fromkeys(
        [*map(masked_note, fitted.masked), *(choice.notes if choice else ())]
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
        frame = open_table(data, missing=missing, encoding=encoding, variables=network.column_names)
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
