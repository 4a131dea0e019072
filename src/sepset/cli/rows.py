"""`sepset predict`, `sepset decode` and `sepset sample`: commands that give a table."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sepset import formats
from sepset.cli import arguments, console
from sepset.cli.arguments import (
    DataFile,
    Do,
    Encoding,
    EvidenceFile,
    Given,
    Json,
    Missing,
    ModelFile,
    TableOutput,
    UnknownValues,
)
from sepset.core.errors import listing
from sepset.data import tables
from sepset.data.frames import Frame
from sepset.inference import rows, samples
from sepset.models.base import Model

if TYPE_CHECKING:
    import polars as pl

Keep = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN",
        help="A column of the data to copy into the result, such as an ID, or * for all.",
    ),
]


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
    missing: Missing = None,
    unknown: UnknownValues = "error",
    encoding: Encoding = None,
) -> None:
    """Give a variable's best state and its probabilities, or a number's mean, for each row.

    Example: sepset predict survey.toml new.csv --target satisfied -o scored.csv
    """
    _check_output(output, data, model)
    with console.showing_progress():
        network = formats.read(model)
        frame = tables.open_table(
            data, missing=missing, encoding=encoding, variables=network.column_names
        )
        names, kept = arguments.variables(network, target), _kept(frame, keep)
        table = _beside(kept, rows.predict(network, frame, names, unknown=unknown))
    _note_absent(network, frame, names)
    console.deliver_table(table, output, as_json)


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
    missing: Missing = None,
    unknown: UnknownValues = "error",
    encoding: Encoding = None,
) -> None:
    """Give the most probable joint state for each row of a table.

    Example: sepset decode alarm.bif patients.csv -o explained.csv
    """
    _check_output(output, data, model)
    with console.showing_progress():
        network = formats.read(model)
        frame = tables.open_table(
            data, missing=missing, encoding=encoding, variables=network.column_names
        )
        names, kept = arguments.variables(network, over), _kept(frame, keep)
        table = rows.decode(network, frame, names or None, k=k, unknown=unknown)
    if k is not None:
        kept = [column.gather(table[:, -3]) for column in kept]  # By each answer's row.
    _note_absent(network, frame, names)
    console.deliver_table(_beside(kept, table), output, as_json)


def sample(
    model: ModelFile,
    count: Annotated[int | None, Argument(metavar="ROWS", help="The same as -n.")] = None,
    n: Annotated[
        int, Option("--rows", "--n", "-n", metavar="N", help="How many rows to draw.")
    ] = 10,
    given: Given = None,
    evidence: EvidenceFile = None,
    do: Do = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="The same seed gives the same rows.")
    ] = None,
    output: TableOutput = None,
    as_json: Json = False,
) -> None:
    """Draw independent rows from a model, also under evidence.

    Example: sepset sample alarm.bif -n 1000 --seed 1 -o patients.csv
    """
    _check_output(output, model)
    with console.showing_progress():
        network = formats.read(model)
        asked = arguments.question(network, given, evidence, do)
        table = samples.sample(network, n if count is None else count, seed=seed, **asked)
    console.deliver_table(table, output, as_json)


def _check_output(output: Path | None, *inputs: Path) -> None:
    console.check_output(output, *inputs)
    if output:
        tables.check_extension(output)


def _kept(frame: Frame, keep: list[str] | None) -> list[pl.Series]:
    names = frame.names if keep == ["*"] else arguments.names(keep, frame.names)
    headers = dict.fromkeys(frame.require(name, "--keep") for name in names)
    return [frame.native[header] for header in headers]


def _beside(kept: list[pl.Series], table: pl.DataFrame) -> pl.DataFrame:
    for place, column in enumerate(kept):
        name = f"{column.name} (data)" if column.name in table else column.name
        table = table.insert_column(place, column.alias(name))
    return table


def _note_absent(model: Model, frame: Frame, targets: list[str]) -> None:
    known = dict.fromkeys(model.column_names)
    targets = model.layout.spelt_out(targets)
    absent = [name for name in known if name not in targets and not frame.header(name, known)]
    if absent:
        console.note(
            f"Note: the data has no column for {listing(absent)}, which counted as unobserved."
        )
