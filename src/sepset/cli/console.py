"""Results to standard output; notes and progress to standard error."""

from __future__ import annotations

import json
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sepset import formats
from sepset.core import files, progress
from sepset.core.errors import FormatError, counted
from sepset.core.text import figure, grid, printable, probability
from sepset.data import tables
from sepset.models.base import Model
from sepset.models.dynamic import DynamicNetwork
from sepset.models.network import BayesianNetwork

if TYPE_CHECKING:
    import polars as pl

_QUIET_SECONDS = 1.0
_CLEAR_LINE = "\r\x1b[K"


class _Progress:
    """Nothing for short work; then one line that changes, or in a log a line now and then."""

    def __init__(self) -> None:
        self.next_time = time.monotonic() + _QUIET_SECONDS
        self.shown = False
        self.announced: set[str] = set()

    def __call__(self, activity: str, urgent: bool) -> None:
        live = sys.stderr.isatty()
        if (time.monotonic() < self.next_time and not urgent) or (
            not live and activity in self.announced
        ):
            return
        self.announced |= {activity} if urgent else set()
        self.next_time = time.monotonic() + (0.1 if live else 5)
        self.shown = live
        line = f"{printable(activity)[:76]}..."
        print(
            _CLEAR_LINE + line if live else line,
            end="" if live else "\n",
            file=sys.stderr,
            flush=True,
        )


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show progress, and afterwards any warnings as notes."""
    listener = _Progress()
    try:
        with progress.listening(listener), warnings.catch_warnings(record=True) as warned:
            yield
    finally:
        if listener.shown:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
    for warning in warned:
        note(f"Note: {warning.message}")


def has_unicode() -> bool:
    return sys.stdout.encoding.lower().startswith("utf")


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def show_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False))


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """Refuse an output that cannot be written, or that would destroy an input."""
    if output is None:
        return
    files.check_writable(output)
    if output.exists() and any(each and each.exists() and output.samefile(each) for each in inputs):
        raise FormatError(f"Writing {output} would destroy the input. Choose another name.")


def save_model(model: Model | DynamicNetwork, output: Path) -> None:
    with showing_progress():
        formats.write(model, output)
    note(f"Wrote {output}.")
    extension = files.extension(output)
    if extension == ".uai":
        note("UAI keeps only the tables, and numbers the variables and states; .toml keeps it all.")
    elif (
        extension == ".bif"
        and isinstance(model, BayesianNetwork)
        and (model.ties or model.constraints or model.is_fitted)
    ):
        note(
            "BIF keeps only the graph, states and probabilities; .toml also keeps ties and counts."
        )


def deliver_table(table: pl.DataFrame, output: Path | None, as_json: bool) -> None:
    """To a file if one is named; else JSON if asked, a table for a terminal, or CSV for a pipe."""
    if output:
        with showing_progress():
            tables.write_table(table, output)
        note(f"Wrote {counted(table.height, 'row')} to {output}.")
        if as_json:
            show_json({"output": str(output), "rows": table.height, "columns": table.columns})
    elif as_json:
        show_json(table.to_dicts())
    elif sys.stdout.isatty():
        shows = [probability if "=" in name else figure for name in table.columns]
        rows = (
            [show(c) if isinstance(c, float) else c for c, show in zip(row, shows, strict=True)]
            for row in table.iter_rows()
        )
        print(grid(table.columns, rows, table.height))
    else:
        tables.write_delimited(table, sys.stdout.buffer)
