"""What the commands that answer for a table share: opening it, and delivering the result."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sepset import formats
from sepset.cli import arguments, console
from sepset.core.errors import listing
from sepset.data import tables
from sepset.data.frames import Frame
from sepset.data.timeline import NO_TIMING, Timing
from sepset.models.base import Model
from sepset.models.dynamic import DynamicNetwork

if TYPE_CHECKING:
    import polars as pl

Keep = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN",
        help="A column of the data to copy into the result, such as an ID, or * for all.",
    ),
]


def check_output(output: Path | None, *inputs: Path) -> None:
    console.check_output(output, *inputs)
    if output:
        tables.check_extension(output)


def named(model: Model | DynamicNetwork) -> Model:
    """What knows the names and the states that a command's words refer to."""
    return model.template if isinstance(model, DynamicNetwork) else model


def timing(
    model: Model | DynamicNetwork | None,
    frame: Frame,
    sequence: list[str] | None,
    time: str | None,
    step: str | None,
) -> dict[str, Any]:
    """The arguments of a verb. By default they are those of the model's fit, if the data suits."""
    before = NO_TIMING
    if isinstance(model, DynamicNetwork) and model.is_fitted:
        before = model.template.training.timing
    keys = arguments.names(sequence, frame.names)
    if sequence is None and before.sequence and all(map(frame.header, before.sequence)):
        keys = list(before.sequence)
    time = frame.header(before.time) if time is None and before.time else time
    return {"sequence": keys or None, "time": time or None, "step": step}


@dataclass
class Opened:
    model: Any
    frame: Frame
    timing: dict[str, Any]

    @classmethod
    def of(
        cls,
        model: Path,
        data: Path,
        output: Path | None,
        reading: tuple[bool | None, list[str] | None, str | None],
        order: tuple[list[str] | None, str | None, str | None],
    ) -> Opened:
        """`reading` is the header, blanks and encoding; `order` the sequence, time and step."""
        check_output(output, data, model)
        found = formats.read(model)
        expected = [*found.column_names, *arguments.names([*(order[0] or ()), order[1] or ""])]
        header, missing, encoding = reading
        frame = tables.open_table(
            data, missing=missing, encoding=encoding, header=header, variables=expected
        )
        keys = timing(found, frame, *order)
        return cls(found, Timing.of(**keys).frame_of(frame, ()), keys)

    def variables(self, texts: list[str] | None) -> list[str]:
        return arguments.variables(named(self.model), texts)

    def kept(self, keep: list[str] | None) -> list[pl.Series]:
        """Those asked for, after the sequence and the time."""
        frame, time = self.frame, self.timing["time"]
        names = frame.names if keep == ["*"] else arguments.names(keep, frame.names)
        headers = [frame.require(name, "--keep") for name in names]
        keys = [*(self.timing["sequence"] or ()), *([time] if time else [])]
        keys = [header for name in keys if (header := frame.header(name)) and header not in headers]
        return [frame.native[header] for header in dict.fromkeys([*keys, *headers])]

    def deliver(
        self,
        kept: list[pl.Series],
        table: pl.DataFrame,
        targets: list[str],
        output: Path | None,
        as_json: bool,
    ) -> None:
        model = named(self.model)
        known, targets = dict.fromkeys(model.column_names), model.layout.spelt_out(targets)
        if isinstance(self.model, DynamicNetwork) and self.model.is_fitted:
            targets += model.layout.spelt_out(self.model.report.hidden)
        if absent := [n for n in known if n not in targets and not self.frame.header(n, known)]:
            console.note(
                f"Note: the data has no column for {listing(absent)}, which counted as unobserved."
            )
        for place, column in enumerate(kept):
            name = f"{column.name} (data)" if column.name in table else column.name
            table = table.insert_column(place, column.alias(name))
        console.deliver_table(table, output, as_json)
