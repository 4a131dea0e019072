"""`sepset validate`."""

from functools import partial
from math import isfinite
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sepset import formats
from sepset.cli import arguments, console, fit_options, hidden_counts, learning, model_options
from sepset.cli.arguments import (
    READING,
    Encoding,
    Interventions,
    Json,
    Missing,
    SequenceColumn,
    StepLength,
    TimeColumn,
    UnknownValues,
    Weights,
)
from sepset.cli.tables import timing
from sepset.core.errors import ModelError
from sepset.core.states import number_in
from sepset.data.tables import open_table
from sepset.learning.selection.findings import Validation
from sepset.learning.selection.searches import was_learned
from sepset.learning.selection.validation import validate as validate_model
from sepset.models.dynamic import network_of
from sepset.models.network import BayesianNetwork

_HOLDING = "The rows to hold out"


def validate(
    sources: Annotated[
        list[str],
        Argument(
            metavar="[MODEL] DATA",
            help="A table, perhaps after a model file or arcs as for fit. Without a model, the "
            "arcs are learned in each fold.",
        ),
    ],
    target: Annotated[
        str | None, Option("--target", "-t", metavar="VAR", help="A variable to predict.")
    ] = None,
    as_json: Json = False,
    folds: Annotated[
        int | None, Option(metavar="N", help="How many; by default 5.", rich_help_panel=_HOLDING)
    ] = None,
    test: Annotated[
        str | None,
        Option(metavar="SHARE|FILE", help="One test set, and no folds.", rich_help_panel=_HOLDING),
    ] = None,
    group: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN", help="Keep rows that share it together.", rich_help_panel=_HOLDING
        ),
    ] = None,
    no_refit: Annotated[
        bool,
        Option(
            "--no-refit",
            help="Check the model file as it stands, on rows that are new to it.",
            rich_help_panel=_HOLDING,
        ),
    ] = False,
    seed: Annotated[
        int, Option(metavar="N", help="For the folds and the fits.", rich_help_panel=_HOLDING)
    ] = 0,
    hidden: model_options.Hidden = None,
    states: model_options.DeclaredStates = None,
    types: model_options.Types = None,
    bins: model_options.Binning = None,
    cpd: model_options.Kinds = None,
    tie: model_options.Ties = None,
    fixed: model_options.Fixed = None,
    prior: model_options.Prior = "",
    fresh: model_options.Fresh = False,
    restarts: Annotated[
        int | None, Option(metavar="N", help="Of the search for arcs, or with given arcs of EM.")
    ] = None,
    method: learning.SearchMethod = None,
    score: learning.SearchScore = None,
    time_limit: learning.TimeLimit = None,
    require: learning.Require = None,
    forbid: learning.Forbid = None,
    tiers: learning.Tiers = None,
    max_parents: learning.MaxParents = None,
    start: learning.Start = None,
    sequence: SequenceColumn = None,
    time: TimeColumn = None,
    step: StepLength = None,
    lags: learning.Lags = None,
    static: model_options.Static = None,
    inputs: model_options.Inputs = None,
    weights: Weights = None,
    interventions: Interventions = None,
    ignore: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column to leave out.", rich_help_panel=READING),
    ] = None,
    blank_state: model_options.BlankState = None,
    header: arguments.Header = None,
    missing: Missing = None,
    unknown: UnknownValues = "error",
    encoding: Encoding = None,
) -> None:
    """Check a model on rows that it has not seen, beside a baseline.

    Example: sepset validate survey.csv --target satisfied

    With given arcs: sepset validate "satisfied -> *" survey.csv -t satisfied --test 0.2
    """
    source, data = _model_and_data(sources)
    if hidden_counts.left_open(fit_options.declarations(hidden, "--hidden"), None, None):
        raise ModelError("validate needs a number of states in --hidden. fit can choose one.")
    parts = (hidden, states, types, bins, cpd, tie, fixed, static, inputs, ignore, blank_state)
    with console.showing_progress():
        given = model_options.Described(source, *parts, fresh) if source else None
        known = [*(given.variables if given else ()), *filter(None, [target, time])]
        read = partial(
            open_table, missing=missing, encoding=encoding, header=header, variables=known
        )
        frame = read(data)
        groups = arguments.names(group, frame.names)
        options = timing(given.saved if given else None, frame, sequence, time, step) | {
            "weights": weights,
            "interventions": fit_options.interventions(interventions, frame.names),
            "unknown": unknown,
            "prior": fit_options.prior(prior) if prior else None,
        }
        search = partial(
            learning.search_options, method, score, start=start, require=require, forbid=forbid,
            tiers=tiers, max_parents=max_parents, time_limit=time_limit, lags=lags,
        )  # fmt: skip
        if given:
            model, more = given.model(frame, options, groups)
            network = network_of(model)
            target = target and arguments.variable(network, target)
            if more["hidden"] == list(network.masked):
                del more["hidden"]
            elif was_learned(network):
                raise ModelError("--ignore cannot take a variable out of a learned model.")
            more |= _with_model(given, network, search, restarts)
        else:
            _refuse_without_model(cpd=cpd, tie=tie, fixed=fixed, static=static, input=inputs)
            _refuse_without_model(fresh=fresh, no_refit=no_refit)
            own_state = arguments.names(blank_state, frame.names)
            model, more = (
                "learn",
                learning.column_options(frame, states, types, bins, hidden, ignore),
            )
            more |= search(restarts) | {"blank_state": own_state == ["*"] or own_state}
            target = target and frame.require(target, "the target")
        share = number_in(test)
        read = partial(read, variables=frame.names)
        found = validate_model(
            model,
            frame,
            target,
            folds=folds,
            test=read(Path(test)) if test is not None and share is None else share,
            groups=groups or None,
            refit=not no_refit,
            seed=seed,
            **{name: each for name, each in (options | more).items() if each not in (None, [], {})},
        )
    notes = [*(given.notes if given else ()), *found.notes]
    if as_json:
        console.show_json(_document(found) | {"notes": notes})
    else:
        print(found.to_text())
    for note in notes:
        console.note(f"Note: {note}")


def _model_and_data(sources: list[str]) -> tuple[str | None, Path]:
    *model, data = sources
    if len(model) > 1:
        raise ModelError(
            f"validate takes a table, or a model and a table, not {len(sources)} arguments. Put "
            "arcs in quotes, and a second table after --test."
        )
    if not model and ("->" in data or formats.is_model_path(data)):
        raise ModelError(f"Give the table after the model: sepset validate {data!r} data.csv.")
    return (model[0] if model else None), Path(data)


def _refuse_without_model(**given: object) -> None:
    if names := [name.replace("_", "-") for name, value in given.items() if value]:
        raise ModelError(f"--{names[0]} needs a model: sepset validate MODEL DATA.")


def _with_model(
    given: model_options.Described, network: BayesianNetwork, search: Any, restarts: int | None
) -> dict[str, Any]:
    """A model that was learned is learned again, and so takes the options of a search."""
    if was_learned(network):
        return dict(search(restarts))
    if others := search(None):
        raise ModelError(
            f"--{next(iter(others)).replace('_', '-')} is for learning the arcs, so leave out "
            "either it or the model."
        )
    if given.saved and was_learned(network_of(given.saved)):
        raise ModelError(
            "The model's arcs came from data, so each fold must learn its own, and the options "
            "change the model. Leave out either them or the model."
        )
    return {"restarts": restarts}


def _document(found: Validation) -> dict[str, Any]:
    def plain(row: dict[str, Any]) -> dict[str, Any]:
        """JSON has no NaN and no infinity."""
        odd = {n: v for n, v in row.items() if isinstance(v, float) and not isfinite(v)}
        return row | {name: str(value) if value == value else None for name, value in odd.items()}

    return {
        "method": found.method,
        "target": found.target,
        "measures": {name: plain(each._asdict()) for name, each in found.figures.items()},
        "folds": list(map(plain, found.fold_rows)),
        "calibration": found.calibration_rows,
        "calibration_error": found.calibration_error,
        "fit": found.fit(),
    }
