"""`sepset predict`, `sepset decode` and `sepset sample`: commands that give a table."""

from __future__ import annotations

from typing import Annotated

from typer import Argument, Option

from sepset import formats
from sepset.cli import arguments, console, methods
from sepset.cli.arguments import (
    SEQUENCES,
    DataFile,
    Do,
    Encoding,
    EvidenceFile,
    Given,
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
from sepset.cli.tables import Keep, Opened, check_output, named
from sepset.inference import rows, samples


def predict(
    model: ModelFile,
    data: DataFile,
    target: Annotated[
        list[str],
        Option(
            "--target",
            "-t",
            metavar="VAR",
            help="The variable to predict. Its own column, if any, is not used.",
        ),
    ],
    output: TableOutput = None,
    keep: Keep = None,
    as_json: Json = False,
    sequence: SequenceColumn = None,
    time: TimeColumn = None,
    step: StepLength = None,
    header: Header = None,
    missing: Missing = None,
    unknown: UnknownValues = "error",
    encoding: Encoding = None,
    method: methods.ForRows = "exact",
) -> None:
    """Give a variable's best state and its probabilities, or a number's mean, for each row.

    For sequences it is the same as smooth, and sees the future. filter does not.

    Example: sepset predict survey.toml new.csv --target satisfied -o scored.csv
    """
    with console.showing_progress():
        job = Opened.of(model, data, output, (header, missing, encoding), (sequence, time, step))
        names, kept = job.variables(target), job.kept(keep)
        table = rows.predict(
            job.model,
            job.frame,
            names,
            method=methods.for_rows(method, "--method"),
            unknown=unknown,
            **job.timing,
        )
    job.deliver(kept, table, names, output, as_json)


def decode(
    model: ModelFile,
    data: DataFile,
    over: Annotated[
        list[str] | None,
        Option(metavar="VAR", help="Choose only these variables, and sum the others out."),
    ] = None,
    k: Annotated[
        int | None, Option("-k", "--best", metavar="N", help="How many answers to give a row.")
    ] = None,
    output: TableOutput = None,
    keep: Keep = None,
    as_json: Json = False,
    sequence: SequenceColumn = None,
    time: TimeColumn = None,
    step: StepLength = None,
    header: Header = None,
    missing: Missing = None,
    unknown: UnknownValues = "error",
    encoding: Encoding = None,
) -> None:
    """Give each row's most probable joint state, or each sequence's best path. Sees the future.

    Example: sepset decode alarm.bif patients.csv -o explained.csv
    """
    with console.showing_progress():
        job = Opened.of(model, data, output, (header, missing, encoding), (sequence, time, step))
        names, kept = job.variables(over), job.kept(keep)
        table = rows.decode(job.model, job.frame, names or None, k=k, unknown=unknown, **job.timing)
    if k is not None:
        kept = [column.gather(table[:, -3]) for column in kept]  # By each answer's row.
    job.deliver(kept, table, names, output, as_json)


def sample(
    model: ModelFile,
    count: Annotated[int | None, Argument(metavar="ROWS", help="The same as -n.")] = None,
    n: Annotated[
        int, Option("--rows", "--n", "-n", metavar="N", help="How many rows to draw.")
    ] = 10,
    sequences: Annotated[
        int | None,
        Option(
            metavar="N", help="How many sequences, each of -n steps.", rich_help_panel=SEQUENCES
        ),
    ] = None,
    given: Given = None,
    evidence: EvidenceFile = None,
    do: Do = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="The same seed gives the same rows.")
    ] = None,
    output: TableOutput = None,
    as_json: Json = False,
) -> None:
    """Draw independent rows from a model, or the steps of sequences, also under evidence.

    Example: sepset sample alarm.bif -n 1000 --seed 1 -o patients.csv
    """
    check_output(output, model)
    with console.showing_progress():
        network = formats.read(model)
        asked = arguments.question(named(network), given, evidence, do)
        table = samples.sample(
            network, n if count is None else count, seed=seed, sequences=sequences, **asked
        )
    if sequences and network.is_fitted:  # Later commands look for the column that the fit had.
        keys = network.template.training.timing.sequence
        table = (
            table.rename({table.columns[0]: keys[0]})
            if len(keys) == 1 and keys[0] not in table
            else table
        )
    console.deliver_table(table, output, as_json)
