"""Our own model file as TOML, laid out for people: a table's row on each line."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from sepset.core.errors import FormatError
from sepset.formats import native
from sepset.models.base import Model
from sepset.models.dynamic import DynamicNetwork

# TOML that is cut off between lines is still TOML, so a saved file promises its own last line.
_PROMISE, _LAST_LINE = "last_line", "[end]"

_json = json.JSONEncoder(ensure_ascii=False).encode


def loads(text: str) -> Model | DynamicNetwork:
    try:
        document = tomllib.loads(text)
    except ValueError as error:
        raise FormatError(f"{error}. It is not TOML, or is cut off.") from None
    promised, ended = document.pop(_PROMISE, None), document.pop("end", None)
    if promised and ended is None:
        raise FormatError(f"It is cut off: its last line should be {_LAST_LINE}.")
    if ended:
        raise FormatError(f"Nothing belongs after {_LAST_LINE}.")
    return native.from_document(document)


def dumps(model: Model | DynamicNetwork) -> Iterator[str]:
    yield f'{_PROMISE} = "{_LAST_LINE}"  # Shows that the file is whole. Optional.\n'
    document = native.to_document(model)
    factors = document.pop("factors", ())
    yield from _section((), document)
    for entry in factors:
        yield "\n[[factors]]\n"
        yield from _section((), entry)
    yield f"\n{_LAST_LINE}\n"


def _section(path: tuple[str, ...], entries: dict[str, Any]) -> Iterator[str]:
    inline = path == ("variables",) or len(path) == 3
    nested = {} if inline else {k: v for k, v in entries.items() if isinstance(v, dict)}
    if path and (len(nested) < len(entries) or not entries):
        yield f"\n[{'.'.join(map(_key, path))}]\n"
    for key, value in entries.items():
        if key in nested or value is None:
            continue
        if isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple | dict):
            yield f"{_key(key)} = [\n"
            yield from (f"  {_value(item)},\n" for item in value)
            yield "]\n"
        else:
            yield f"{_key(key)} = {_value(value)}\n"
    for key, value in nested.items():
        yield from _section((*path, key), value)


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: Any) -> str:
    if isinstance(value, float):
        return repr(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_value(item)}' for key, item in value.items())} }}"
    return _json(value).replace("\x7f", r"\u007f")
