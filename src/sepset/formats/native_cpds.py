"""CPDs other than tables in our own model file: a kind, and its constructor's arguments.

A mapping whose keys are not all text is written as a list of `{given, value}`.
"""

from __future__ import annotations

from collections.abc import Mapping
from inspect import signature
from typing import Any

import numpy as np

from sepset.core.errors import FormatError, listing
from sepset.models.cpds.protocol import CPD, KINDS

_NESTED = "components"


def to_document(name: str, cpd: CPD) -> dict[str, Any]:
    arguments = cpd.arguments()
    if KINDS.get(cpd.kind) is None or "kind" in arguments:
        raise FormatError(f"The CPD of {name!r} needs a kind, and no argument of that name.")
    return {"kind": cpd.kind} | {key: _spelt(name, each) for key, each in arguments.items()}


def _spelt(name: str, value: Any) -> Any:
    if isinstance(value, CPD):
        return to_document(name, value)
    if isinstance(value, Mapping):
        if all(isinstance(key, str) for key in value):
            return {key: _spelt(name, each) for key, each in value.items()}
        return [{"given": _spelt(name, key), "value": _spelt(name, value[key])} for key in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range | set | frozenset | None):
        items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value or ()
        return [_spelt(name, each) for each in items]
    if not isinstance(value, str | int | float):
        raise FormatError(
            f"The CPD of {name!r} holds a {type(value).__name__}, which a file cannot. A function "
            "is saved as its results, so declare its parents' states or fit the model first."
        )
    return value


def from_document(name: str, document: Any) -> CPD:
    """Only a class that is already defined can be made, so reading imports and runs nothing."""
    arguments = dict(document) if isinstance(document, dict) else {}
    kind = arguments.pop("kind", None)
    if not isinstance(kind, str) or kind not in KINDS:
        raise FormatError(
            f"In cpds.{name}: the kind {kind!r} is none of {listing(KINDS, 30)}. If it is a class "
            "of your own, define or import that before reading the file."
        )
    arguments = {key: _read(each) for key, each in arguments.items()}
    if isinstance(arguments.get(_NESTED), list):
        arguments[_NESTED] = [from_document(name, each) for each in document[_NESTED]]
    try:
        signature(KINDS[kind]).bind(**arguments)
    except TypeError as error:
        raise FormatError(f"In cpds.{name}, of the kind {kind}: {error}.") from None
    return KINDS[kind](**arguments)


def _read(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _read(each) for key, each in value.items()}
    if not isinstance(value, list) or (value and isinstance(value[0], float)):
        return value
    if value and all(isinstance(e, dict) and e.keys() == {"given", "value"} for e in value):
        keys = [tuple(e["given"]) if isinstance(e["given"], list) else e["given"] for e in value]
        parts = (part for key in keys for part in (key if isinstance(key, tuple) else [key]))
        if not all(isinstance(part, str | int) for part in parts) or len(set(keys)) < len(keys):
            raise FormatError(
                "Each `given` must be states, and differ from the others in its list."
            )
        return dict(zip(keys, (_read(each["value"]) for each in value), strict=True))
    return list(map(_read, value))
