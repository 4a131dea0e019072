"""Our own model file as JSON, which is the quicker spelling for large models."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from sepset.core.errors import FormatError
from sepset.formats import bnlearn_json, native
from sepset.models.base import Model
from sepset.models.dynamic import DynamicNetwork


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        keys = [key for key, _ in pairs]
        raise FormatError(
            f"The key {next(k for k in entries if keys.count(k) > 1)!r} is given twice."
        )
    return entries


def loads(text: str) -> Model | DynamicNetwork:
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise FormatError(
            f"line {error.lineno}: {error.msg}. It is not JSON, or is cut off."
        ) from None
    if bnlearn_json.is_one(document):
        return bnlearn_json.from_document(document)
    return native.from_document(document)


def dumps(model: Model | DynamicNetwork) -> Iterator[str]:
    yield msgspec.json.encode(native.to_document(model, minus_infinity="-inf")).decode()
    yield "\n"
