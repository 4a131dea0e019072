"""The entry point: commands, exit statuses and signals."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import sepset
from sepset.cli import (
    asking,
    console,
    files,
    fitting,
    information,
    learning,
    rows,
    sequences,
    structure,
    validating,
)
from sepset.core.files import unfinished

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    fitting.fit,
    fitting.update,
    learning.learn,
    validating.validate,
    asking.query,
    asking.most_likely,
    information.information,
    rows.predict,
    rows.decode,
    sequences.filter,
    sequences.smooth,
    sequences.forecast,
    rows.sample,
    files.inspect,
    files.convert,
):
    app.command()(_command)
app.add_typer(structure.app, name="graph")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"sepset {sepset.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Fit a graphical model to real data, and ask it questions."""


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        app(list(arguments), prog_name="sepset")
    except SystemExit as stop:
        return int(stop.code or 0)
    except sepset.Error as error:
        console.note(f"Error: {error}")
    except MemoryError:
        console.note("Error: the machine ran out of memory.")
    except OSError as error:
        console.note(f"Error: {error.strerror or error}.")
    return 2


def _stop(number: int, _: object) -> None:
    # An exception could be swallowed by the compiler, or wait for other threads. This cannot.
    for path in list(unfinished):
        path.unlink(missing_ok=True)
    os.write(2, b"\nStopped.\n")
    os._exit(128 + number)


def main() -> None:
    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGTERM, _stop)
    if sys.platform != "win32":
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Such as `sepset sample ... | head`.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))
