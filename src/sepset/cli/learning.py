"""`sepset learn`, and the options of a search, which `sepset validate` shares."""

from dataclasses import replace
from typing import Annotated, Any

from typer import Option

from sepset import formats
from sepset.cli import arguments, console, fit_options, model_options
from sepset.cli.arguments import (
    READING,
    SEQUENCES,
    DataFile,
    Encoding,
    Interventions,
    Json,
    Missing,
    ModelOutput,
    SequenceColumn,
    StepLength,
    TimeColumn,
    UnknownValues,
    Weights,
)
from sepset.core.errors import ModelError
from sepset.core.states import number_in
from sepset.core.text import labelled, printable
from sepset.data.frames import Frame
from sepset.data.tables import open_table
from sepset.learning.structure.bootstrap import bootstrap as resample
from sepset.learning.structure.learn import learn as learn_model
from sepset.learning.structure.methods import PC, TAN, HillClimb, OrderSearch, Search, search_of
from sepset.models.network import BayesianNetwork
from sepset.models.training import BDe
from sepset.views import documents

_SEARCH, _KNOWN = "The search for arcs", "What you know of the arcs"


def _option(flag: str, metavar: str, text: str, panel: str = _SEARCH) -> Any:
    return Option(flag, metavar=metavar, help=text, rich_help_panel=panel)


SearchMethod = Annotated[
    str | None,
    _option(
        "--method",
        "METHOD",
        "orders (the default), hill-climb, tabu, tree, forest, tan:CLASS, exact, or pc with "
        "perhaps a test and a level, as in pc:g:0.05.",
    ),
]
SearchScore = Annotated[
    str | None,
    _option("--score", "SCORE", "auto, bic, aic, likelihood, k2, bge, bdeu or bdeu:SIZE."),
]
Restarts = Annotated[
    int | None, _option("--restarts", "N", "How often to shake the best network and search again.")
]
TimeLimit = Annotated[
    float | None,
    _option("--time-limit", "SECONDS", "For the search, which may then try harder too."),
]
Require = Annotated[
    list[str] | None, _option("--require", "ARCS", 'Arcs to keep, such as "a -> b, c".', _KNOWN)
]
Forbid = Annotated[
    list[str] | None, _option("--forbid", "ARCS", 'Arcs to rule out, such as "* -> age".', _KNOWN)
]
Tiers = Annotated[
    str | None,
    _option("--tiers", "TIERS", 'Such as "age, sex -> * -> outcome": no arc leads back.', _KNOWN),
]
MaxParents = Annotated[int | None, _option("--max-parents", "N", "For any one variable.", _KNOWN)]
Start = Annotated[
    str | None, _option("--start", "MODEL", "A file, or arcs, to begin from.", _KNOWN)
]
Lags = Annotated[
    int | None,
    _option("--lags", "N", "Learn a dynamic network, with parents so many steps back.", SEQUENCES),
]


def search_options(
    method: str | None = None,
    score: str | None = None,
    restarts: int | None = None,
    start: str | None = None,
    **plain: Any,
) -> dict[str, Any]:
    """The arguments of `learn` for the options that were given. `plain` ones pass through."""
    found = {
        "method": None if method is None and restarts is None else _method(method, restarts),
        "score": _score(score) if score else None,
        "start": (arguments.saved_model(start) or start) if start else None,
    }
    return {name: value for name, value in (found | plain).items() if value not in (None, [])}


def _method(text: str | None, restarts: int | None) -> Search:
    kind, _, rest = (text or "orders").partition(":")
    search: Search
    if kind.lower() == "tan":
        if not rest:
            raise ModelError("Name the class column after tan, as in --method tan:survived.")
        search = TAN(rest)
    elif kind.lower() == "pc":
        details: dict[str, Any] = {}
        for each in filter(None, rest.lower().split(":")):
            details |= {"test": each} if number_in(each) is None else {"alpha": number_in(each)}
        search = PC(**details)
    else:
        search = search_of(text or kind)
    if restarts is None:
        return search
    if not isinstance(search, OrderSearch | HillClimb):
        raise ModelError("--restarts is for orders, hill-climb and tabu.")
    return replace(search, restarts=restarts)


def _score(text: str) -> str | BDe:
    kind, _, size = text.lower().partition(":")
    number = number_in(size) if kind in ("bde", "bdeu") else None
    return text if number is None else BDe(number)


def column_options(
    frame: Frame,
    states: list[str] | None,
    types: list[str] | None,
    bins: list[str] | None,
    hidden: list[str] | None,
    ignore: list[str] | None,
) -> dict[str, Any]:
    """The arguments of `learn` that say what the columns are."""
    columns = BayesianNetwork(dict.fromkeys(filter(None, frame.names), ()))
    declared = fit_options.declarations(states, "--states")
    return {
        "states": {arguments.variable(columns, name): each for name, each in declared.items()},
        "types": fit_options.types(columns, types, bins),
        "hidden": fit_options.declarations(hidden, "--hidden"),
        "ignore": arguments.names(ignore, frame.names),
    }


def learn(
    data: DataFile,
    output: ModelOutput = None,
    as_json: Json = False,
    method: SearchMethod = None,
    score: SearchScore = None,
    restarts: Restarts = None,
    time_limit: TimeLimit = None,
    bootstrap: Annotated[
        int | None,
        _option(
            "--bootstrap", "N", "Rate each arc over N resamples, and keep those found in half."
        ),
    ] = None,
    seed: Annotated[int, _option("--seed", "N", "For the random choices.")] = 0,
    require: Require = None,
    forbid: Forbid = None,
    tiers: Tiers = None,
    max_parents: MaxParents = None,
    start: Start = None,
    hidden: model_options.Hidden = None,
    states: model_options.DeclaredStates = None,
    types: model_options.Types = None,
    bins: model_options.Binning = None,
    prior: model_options.Prior = "auto",
    sequence: SequenceColumn = None,
    time: TimeColumn = None,
    step: StepLength = None,
    lags: Lags = None,
    weights: Weights = None,
    interventions: Interventions = None,
    ignore: Annotated[
        list[str] | None, _option("--ignore", "COLUMN", "A column to leave out.", READING)
    ] = None,
    blank_state: model_options.BlankState = None,
    header: arguments.Header = None,
    missing: Missing = None,
    unknown: UnknownValues = "error",
    encoding: Encoding = None,
) -> None:
    """Learn a network from a table: its arcs, and then its CPDs.

    Example: sepset learn survey.csv --forbid "* -> age" -o survey.toml
    """
    console.check_output(output, data)
    if output:
        formats.check_extension(output)
    with console.showing_progress():
        frame = open_table(data, missing=missing, encoding=encoding, header=header)
        own_state = arguments.names(blank_state, frame.names)
        options = column_options(frame, states, types, bins, hidden, ignore) | search_options(
            method, score, restarts, start, require=require, forbid=forbid, tiers=tiers,
            max_parents=max_parents, time_limit=time_limit, lags=lags, time=time, step=step,
            sequence=arguments.names(sequence, frame.names), weights=weights, unknown=unknown,
            interventions=fit_options.interventions(interventions, frame.names), seed=seed,
            prior=fit_options.prior(prior), blank_state=own_state == ["*"] or own_state,
        )  # fmt: skip
        confidence = None if bootstrap is None else resample(frame, bootstrap, **options)
        model = confidence.network() if confidence else learn_model(frame, **options)
    if output:
        console.save_model(model, output)
    if as_json:
        more = {"confidence": confidence.to_frame().to_dicts()} if confidence else {}
        outline = {"variables": model.variables, "arcs": model.arcs}
        console.show_json(outline | documents.report(model.report) | more)
    else:
        print(labelled(model.report.facts().items()), _arcs(model), sep="\n\n")
        if confidence:
            print("\n" + confidence.to_text(1000))
    for note in model.report.notes:
        console.note(f"Note: {note}")
    if not output:
        console.note("The model was not saved. To keep it, add -o model.toml.")


def _arcs(model: Any) -> str:
    """With -- for a parent that might as well be a child."""
    undirected, lines = set(model.report.structure.undirected), []
    for name in model.variables:
        parents = [each for each in model.parents(name) if (each, name) not in undirected]
        lines += [f"{', '.join(parents)} -> {name}"] * bool(parents)
        lines += [f"{each} -- {name}" for each in model.parents(name) if each not in parents]
    return "\n".join(map(printable, lines)) or "No arcs: the columns look independent."
