"""`sepset filter`, `sepset smooth` and `sepset forecast`."""

import re
from typing import Annotated

from typer import Option

from sepset.cli import arguments, console
from sepset.cli.arguments import (
    DataFile,
    Encoding,
    Header,
    Json,
    Missing,
    ModelFile,
    SequenceColumn,
    StepLength,
    TableOutput,
    TimeColumn,
    UnknownValues,
)
from sepset.cli.tables import Keep, Opened, named
from sepset.core.errors import ModelError
from sepset.inference.temporal import verbs
from sepset.inference.temporal.answers import Method
from sepset.inference.temporal.factored import Factored
from sepset.inference.temporal.particles import Particles

Target = Annotated[
    list[str], Option("--target", "-t", metavar="VAR", help="The variable to answer for.")
]
UseTarget = Annotated[
    bool,
    Option("--use-target", help="Take the target's own column as evidence, where it is not blank."),
]
_METHODS = "exact, particles, particles:COUNT, factored, or factored:A+B,C+D for clusters"
How = Annotated[str, Option("--method", metavar="HOW", help=f"{_METHODS}.")]
Seed = Annotated[int, Option(metavar="N", help="For the particles.")]


def filter(
    model: ModelFile,
    data: DataFile,
    target: Target,
    output: TableOutput = None,
    keep: Keep = None,
    use_target: UseTarget = False,
    method: How = "exact",
    seed: Seed = 0,
    as_json: Json = False,
    sequence: SequenceColumn = None,
    time: TimeColumn = None,
    step: StepLength = None,
    header: Header = None,
    missing: Missing = None,
    unknown: UnknownValues = "error",
    encoding: Encoding = None,
) -> None:
    """Give a variable at each step of a sequence, from the steps so far. Never sees the future.

    Example: sepset filter machines.toml readings.csv --target wear --sequence machine --time day
    """
    with console.showing_progress():
        job = Opened.of(model, data, output, (header, missing, encoding), (sequence, time, step))
        names, kept, how = job.variables(target), job.kept(keep), _method(method, seed)
        table = verbs.filter(
            job.model,
            job.frame,
            names,
            use_target=use_target or None,
            method=how,
            unknown=unknown,
            **job.timing,
        )
    job.deliver(kept, table, names, output, as_json)


def smooth(
    model: ModelFile,
    data: DataFile,
    target: Target,
    output: TableOutput = None,
    keep: Keep = None,
    use_target: UseTarget = False,
    as_json: Json = False,
    sequence: SequenceColumn = None,
    time: TimeColumn = None,
    step: StepLength = None,
    header: Header = None,
    missing: Missing = None,
    unknown: UnknownValues = "error",
    encoding: Encoding = None,
) -> None:
    """Give a variable at each step of a sequence, from all its steps. Sees the future.

    Example: sepset smooth machines.toml readings.csv --target wear --sequence machine --time day
    """
    with console.showing_progress():
        job = Opened.of(model, data, output, (header, missing, encoding), (sequence, time, step))
        names, kept = job.variables(target), job.kept(keep)
        table = verbs.smooth(
            job.model,
            job.frame,
            names,
            use_target=use_target or None,
            unknown=unknown,
            **job.timing,
        )
    job.deliver(kept, table, names, output, as_json)


def forecast(
    model: ModelFile,
    data: DataFile,
    target: Target,
    ahead: Annotated[
        int,
        Option(
            "--ahead", "--steps", "-n", min=1, metavar="N", help="How many steps to look ahead."
        ),
    ] = 1,
    given: Annotated[
        list[str] | None,
        Option("--given", "-g", metavar="VAR=VALUE", help="An input's value at all those steps."),
    ] = None,
    output: TableOutput = None,
    method: How = "exact",
    seed: Seed = 0,
    as_json: Json = False,
    sequence: SequenceColumn = None,
    time: TimeColumn = None,
    step: StepLength = None,
    header: Header = None,
    missing: Missing = None,
    unknown: UnknownValues = "error",
    encoding: Encoding = None,
) -> None:
    """Give a variable at the steps after each sequence's last. Never sees the future.

    Example: sepset forecast machines.toml readings.csv --target wear --ahead 7 --sequence machine
    """
    with console.showing_progress():
        job = Opened.of(model, data, output, (header, missing, encoding), (sequence, time, step))
        names = job.variables(target)
        inputs = arguments.evidence(named(job.model), given, "--given")
        table = verbs.forecast(
            job.model,
            job.frame,
            names,
            ahead,
            given=inputs,
            method=_method(method, seed),
            unknown=unknown,
            **job.timing,
        )
    job.deliver([], table, names, output, as_json)


def _method(text: str, seed: int) -> Method:
    kind, _, rest = text.strip().partition(":")
    if kind.lower() in ("particles", "approximate") and re.fullmatch("[0-9]{0,12}", rest):
        return Particles(int(rest), seed) if rest else Particles(seed=seed)
    if kind.lower() == "factored":
        return Factored([[n.strip() for n in each.split("+")] for each in arguments.names([rest])])
    if text.strip().lower() != "exact":
        raise ModelError(f"--method takes {_METHODS}; not {text!r}.")
    return "exact"
