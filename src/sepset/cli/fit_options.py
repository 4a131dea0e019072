"""The text of the options that say what to fit."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

from sepset.cli.arguments import names, variable
from sepset.core import options
from sepset.core.bins import Bins
from sepset.core.errors import ModelError
from sepset.core.states import State, number_in
from sepset.models.base import Model
from sepset.models.cpds.deterministic import Deterministic
from sepset.models.cpds.gaussian import Gaussian
from sepset.models.cpds.mixture import Mixture
from sepset.models.cpds.protocol import CPD, KINDS
from sepset.models.training import BDe

_PLAIN_KINDS = (
    "noisy-or",
    "noisy-and",
    "noisy-max",
    "tree",
    "logistic",
    "softmax",
    "gaussian",
    "poisson",
    "multiplexer",
)
CPD_KINDS = (
    f"{', '.join(_PLAIN_KINDS)}, or, and, xor, min, max, sum, count, mixture:3, gaussian:tied, "
    "logistic:l1:2 or softmax:l2:2"
)


def declarations(texts: Iterable[str] | None, option: str) -> dict[str, int | list[State]]:
    """`name=3` is a count of states, and `name=a,b` lists them."""
    found: dict[str, int | list[State]] = {}
    for text in texts or ():
        for part in re.split(r",(?=[^,=<>]+=)", text):
            name, _, value = part.partition("=")
            labels = names([value])
            if not labels:
                raise ModelError(
                    f"{option} takes NAME=COUNT or NAME=STATE,STATE,..., not {text!r}."
                )
            numbers = [number for label in labels if isinstance(number := number_in(label), int)]
            whole = len(numbers) == len(labels)
            found[name.strip()] = (
                numbers[0] if whole and len(labels) == 1 else [*(numbers if whole else labels)]
            )
    return found


def _pairs(texts: Iterable[str] | None, option: str, form: str) -> Iterator[tuple[str, str]]:
    """`a=x,b=y` gives each its value, and `a,b=x` gives both the same."""
    for text in texts or ():
        for part in re.split(r",(?=[^,=]+=)", text) if text.count("=") > 1 else [text]:
            listed, _, value = part.rpartition("=")
            if not listed.strip() or not value.strip():
                raise ModelError(f"{option} takes {form}, not {text!r}.")
            yield from ((name, value.strip()) for name in names([listed]))


def types(model: Model, kinds: Iterable[str] | None, bins: Iterable[str] | None) -> dict[str, Any]:
    found: dict[str, Any] = {
        name: kind.lower() for name, kind in _pairs(kinds, "--type", "VAR=TYPE")
    }
    form = "VAR=COUNT, VAR=edges:A,B,... or VAR=by:COLUMN"
    for name, text in _pairs(bins, "--bins", form):
        numbers = list(map(number_in, names([text.removeprefix("edges:")])))
        if name in found:
            raise ModelError(f"--type and --bins both say what {name!r} is. Keep one.")
        if text.startswith("by:"):
            found[name] = Bins(by=text.removeprefix("by:"))
        elif None in numbers:
            raise ModelError(f"--bins takes {form}, not {text!r}.")
        else:
            counted = len(numbers) == 1 and not text.startswith("edges:")
            found[name] = Bins(quantiles=cast(int, numbers[0])) if counted else Bins(numbers)
    return {variable(model, name): each for name, each in found.items()}


def cpds(model: Model, texts: Iterable[str] | None) -> dict[str, CPD]:
    """A kind, and after a colon what it takes: `logistic:l1:2`, `mixture:3`, `gaussian:tied`."""
    found = {}
    for name, text in _pairs(texts, "--cpd", "VAR=KIND"):
        kind, *details = text.lower().split(":")
        number = number_in(details[-1]) if details else None
        if (
            kind in ("logistic", "softmax")
            and details[:-1] in (["l1"], ["l2"])
            and number is not None
        ):
            found[name] = KINDS[kind](**{details[0]: number})
        elif kind == "mixture" and len(details) == 1:
            found[name] = Mixture(
                [Gaussian()] * min(options.whole(number, "A mixture's size", 1), 1 << 20)
            )
        elif (kind, details) == ("gaussian", ["tied"]):
            found[name] = Gaussian(form="tied")
        elif kind in _PLAIN_KINDS and not details:
            found[name] = KINDS[kind]()
        elif kind in ("or", "and", "xor", "min", "max", "sum", "count") and not details:
            found[name] = Deterministic(kind)
        else:
            raise ModelError(f"--cpd takes {CPD_KINDS}; not {text!r}.")
    return {variable(model, name): each for name, each in found.items()}


def interventions(texts: list[str] | None, columns: Sequence[str]) -> str | dict[str, str] | None:
    entries = names(texts, columns)
    if len(entries) == 1 and (entries[0] in columns or "=" not in entries[0]):
        return entries[0]
    pairs = [entry.partition("=") for entry in entries]
    found = {name.strip(): column.strip() for name, _, column in pairs}
    if len(found) < len(pairs) or not all(found.values()):
        raise ModelError("--interventions takes one COLUMN, or else one VAR=COLUMN for each VAR.")
    return found or None


def prior(text: str) -> str | float | BDe:
    kind, size = re.fullmatch(r"([a-z]*)[:=(]?(.*?)\)?", text.strip().lower(), re.DOTALL).groups()  # type: ignore[union-attr]
    number = number_in(size or "1")
    if kind in ("auto", "none") and not size:
        return "auto" if kind == "auto" else 0
    if number is None or kind not in ("", "laplace", "bde", "bdeu") or not text.strip():
        raise ModelError(
            f"--prior takes auto, none, a number to add to every count, or bde:SIZE, not {text!r}."
        )
    return BDe(number) if kind.startswith("bde") else number
