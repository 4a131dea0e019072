"""The options that commands share, and the parsing of their text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sepset import formats
from sepset.core.errors import ModelError, listing
from sepset.core.states import State, States, number_in
from sepset.data.coding import Unknown
from sepset.formats.uai_evidence import read_evidence
from sepset.inference.evidence import Likelihood, Marginal
from sepset.inference.exact.ordering import RULES
from sepset.inference.exact.planning import DEFAULT_SECONDS
from sepset.inference.methods import Exact, Method
from sepset.models.base import Model, require_model

READING, SEQUENCES, _SOLVING = "Reading the data", "Sequences", "Exact inference"
_UNCERTAIN = {"likelihood": Likelihood, "marginal": Marginal}

ModelFile = Annotated[
    Path,
    Argument(metavar="MODEL", help="A model file: .toml, .json, .bif or .uai, perhaps gzipped."),
]
DataFile = Annotated[
    Path,
    Argument(metavar="DATA", help="A CSV, TSV or Parquet file with a column for each variable."),
]
ModelOutput = Annotated[
    Path | None,
    Option(
        "--output", "-o", metavar="FILE", help="Save the model here: .toml, .json, .bif or .uai."
    ),
]
TableOutput = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write a .csv, .tsv or .parquet file instead of printing.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON, for programs.")]
Given = Annotated[
    list[str] | None,
    Option(
        "--given",
        "-g",
        metavar="VAR=STATE",
        help="An observation: a state or a number. Repeat it, or separate with commas. VAR=A|B "
        "means one of these; VAR=likelihood:1:4 is uncertain evidence, and VAR=marginal:0.2:0.8 "
        "fixes the marginal.",
    ),
]
Do = Annotated[
    list[str] | None,
    Option(
        metavar="VAR=STATE",
        help="An intervention: set the variable, or draw it with VAR=marginal:0.2:0.8.",
    ),
]
EvidenceFile = Annotated[
    Path | None, Option("--evidence", metavar="FILE", help="Observations in a UAI evidence file.")
]
Order = Annotated[
    str | None,
    Option(
        "--order",
        metavar="RULE|VAR,...",
        help=f"The elimination order, or a rule for it: {', '.join(RULES)}.",
        rich_help_panel=_SOLVING,
    ),
]
MemoryGb = Annotated[
    float | None,
    Option(
        metavar="X",
        help="The most memory to use; by default half. Above it, time is traded for memory.",
        rich_help_panel=_SOLVING,
    ),
]
Seconds = Annotated[
    float | None,
    Option(
        metavar="X",
        help=f"Refuse what is expected to take longer; by default {DEFAULT_SECONDS:g}.",
        rich_help_panel=_SOLVING,
    ),
]
Missing = Annotated[
    list[str] | None,
    Option(
        metavar="TEXT",
        help="A cell that means a blank, instead of ? and NA. Repeat it for several.",
        rich_help_panel=READING,
    ),
]
Header = Annotated[
    bool | None,
    Option(
        help="Whether the first row has names. By default the file shows.", rich_help_panel=READING
    ),
]
Encoding = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The file's encoding, such as cp1252 or utf-16, if not UTF-8.",
        rich_help_panel=READING,
    ),
]
UnknownValues = Annotated[
    Unknown,
    Option(
        "--unknown",
        help="What a value that is not one of the model's states is.",
        rich_help_panel=READING,
    ),
]
SequenceColumn = Annotated[
    list[str] | None,
    Option(
        "--sequence",
        metavar="COLUMN",
        help="The column that tells sequences apart. By default the fit's, or else all are one.",
        rich_help_panel=SEQUENCES,
    ),
]
TimeColumn = Annotated[
    str | None,
    Option(
        "--time",
        metavar="COLUMN",
        help="The column of times or dates. One that has no row is a gap. By default the fit's, "
        "or else the rows are in order.",
        rich_help_panel=SEQUENCES,
    ),
]
StepLength = Annotated[
    str | None,
    Option(
        "--step",
        metavar="LENGTH",
        help="The distance between times, such as 5, month or '15 minutes'.",
        rich_help_panel=SEQUENCES,
    ),
]
Weights = Annotated[
    str | None, Option(metavar="COLUMN", help="A column of row counts.", rich_help_panel=READING)
]
Interventions = Annotated[
    list[str] | None,
    Option(
        metavar="[VAR=]COLUMN",
        help="A column that names the variables that were set in each row, or a true-or-false "
        "column for each VAR.",
        rich_help_panel=READING,
    ),
]


def names(texts: Iterable[str] | None, known: Sequence[str] = ()) -> list[str]:
    """Repeated options, each perhaps a list with commas. A known name may itself hold a comma."""
    return [
        name
        for text in texts or ()
        for name in ([text] if text in known else filter(None, map(str.strip, text.split(","))))
    ]


def variable(model: Model, text: str) -> str:
    """The variable with this name, or else the only one that differs in letter case."""
    known = _known(model)
    if text in known:
        return text
    alike = [name for name in known if name.casefold() == text.strip().casefold()]
    return alike[0] if len(alike) == 1 else text


def _known(model: Model) -> tuple[str, ...]:
    columns = model.column_names
    return (
        columns
        if columns == model.variables
        else tuple(dict.fromkeys(model.own_variables + columns))
    )


def variables(model: Model, texts: Iterable[str] | None) -> list[str]:
    return [variable(model, name) for name in names(texts, _known(model))]


def method(
    model: Model, order: str | None, memory_gb: float | None, seconds: float | None
) -> Method:
    if order is None and memory_gb is None and seconds is None:
        return "exact"
    chosen = order if order is None or order in RULES else variables(model, [order])
    if chosen and len(chosen) == 1 and chosen[0] not in model.variables:
        chosen = order  # More likely a misspelt rule, which Exact explains.
    return Exact(chosen, memory_gb, DEFAULT_SECONDS if seconds is None else seconds)


def read_model(path: Path) -> Model:
    """One that is not dynamic."""
    model: Model = formats.read(path)
    require_model(model)
    return model


def saved_model(source: str) -> Any:
    """The model in the file, unless the text is arcs."""
    is_file = formats.is_model_path(source) or re.search(r"\.[A-Za-z]\w*$", source)
    return formats.read(source) if is_file and "->" not in source and ";" not in source else None


def question(
    model: Model, given: Iterable[str] | None, file: Path | None, do: Iterable[str] | None
) -> dict[str, Any]:
    """The arguments `given` and `do` of a verb."""
    return {"given": observations(model, given, file), "do": evidence(model, do, "--do")}


def observations(model: Model, texts: Iterable[str] | None, file: Path | None) -> dict[str, Any]:
    given = evidence(model, texts, "--given")
    for name, state in read_evidence(file, model).items() if file else ():
        if given.setdefault(name, state) != state:
            raise ModelError(f"--given and {file} disagree about {name!r}.")
    return given


def evidence(model: Model, texts: Iterable[str] | None, option: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for text in texts or ():
        try:
            pairs = [_observation(model, text, option)]
        except ModelError:
            parts = re.split(r",(?=[^,]*=)", text)
            if len(parts) == 1:
                raise
            pairs = [_observation(model, part, option) for part in parts]
        for name, value in pairs:
            if found.setdefault(name, value) != value:
                raise ModelError(
                    f"{option} gives {name!r} two values. For either one, write {name}=A|B."
                )
    return found


def _observation(model: Model, text: str, option: str) -> tuple[str, Any]:
    # Names and states may both hold "=", as in "age=>=65", so try each place.
    splits = [(variable(model, text[: m.start()]), text[m.end() :]) for m in re.finditer("=", text)]
    if not splits:
        raise ModelError(f"{option} takes VARIABLE=STATE, not {text!r}.")
    name, value = next((pair for pair in splits if pair[0] in _known(model)), splits[0])
    if model.layout.is_numeric(name):
        if (number := number_in(value)) is None:
            raise ModelError(
                f"{name!r} is a number, and {value!r} is not one. Decimals take a point."
            )
        return name, number
    states = model.states(name)
    kind, _, numbers = value.strip().lower().partition(":")
    if kind in _UNCERTAIN and states.match(value) is None:
        weights = [each for part in numbers.split(":") if (each := number_in(part)) is not None]
        if not len(weights) == numbers.count(":") + 1 == len(states):
            raise ModelError(f"{text!r} needs a number for each of {listing(states)}, with colons.")
        return name, _UNCERTAIN[kind](weights)
    if "|" in value and states.match(value) is None:
        return name, {_state(states, name, each) for each in value.split("|")}
    return name, _state(states, name, value)


def _state(states: States, name: str, text: str) -> State:
    position = states.match(text)
    return states[states.position(text, name) if position is None else position]
