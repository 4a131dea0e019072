"""The errors that a user's input can cause, and the phrases that they share."""

from collections.abc import Iterable
from difflib import get_close_matches


class Error(Exception):
    """The base of every error that sepset raises about its input."""


class ModelError(Error, ValueError):
    """A model, or a question or an option about it, makes no sense."""


class DataError(Error, ValueError):
    """A table of data, or an observed value, does not suit the model."""


class FormatError(Error, ValueError):
    """A file cannot be read or written."""


class ImpossibleEvidence(Error, ValueError):
    """The observations have probability zero under the model."""


class TooLarge(Error):
    """The job needs more memory or time than the limits allow."""


class NoExactMethod(ModelError):
    """The answer is an integral that has no closed form."""


class UnknownName(ModelError, KeyError):
    """A variable, CPD or state that does not exist. Mappings raise it, hence `KeyError`."""

    __str__ = Exception.__str__


def listing(items: Iterable[object], most: int = 12, *, quoted: bool = True) -> str:
    """Join items for a message, cutting a long list short."""
    everything = list(items)
    shown = ", ".join(repr(item) if quoted else str(item) for item in everything[:most])
    return shown if len(everything) <= most else f"{shown} and {len(everything) - most:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or nothing."""
    by_spelling = {each.casefold(): each for each in known}
    close = get_close_matches(str(name).casefold(), by_spelling, n=1, cutoff=0.7)
    return f" Did you mean {by_spelling[close[0]]!r}?" if close else ""


def unknown(kind: str, name: object, known: Iterable[str], where: str = "") -> UnknownName:
    names = list(known)
    return UnknownName(
        f"There is no {kind} {name!r}{f' ({where})' if where else ''}."
        f"{suggestion(name, names)} The {kind}s are {listing(names)}."
    )
