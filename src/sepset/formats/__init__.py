"""Model files, one module a format."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from sepset.core import files
from sepset.core.errors import FormatError, listing
from sepset.core.files import PathLike
from sepset.formats.text_files import parse_file, write_file
from sepset.models.base import Model, require_model
from sepset.models.dynamic import DynamicNetwork
from sepset.models.network import BayesianNetwork

_MODULES = {".toml": "native_toml", ".json": "native_json", ".bif": "bif", ".uai": "uai"}


def is_model_path(path: PathLike) -> bool:
    return files.extension(path) in _MODULES


def check_extension(path: PathLike) -> str:
    if not is_model_path(path):
        raise FormatError(
            f"The name {str(path)!r} does not tell a model format. End it with one of "
            f"{listing(_MODULES, quoted=False)}, with or without .gz."
        )
    return f"{__name__}.{_MODULES[files.extension(path)]}"


def read(path: PathLike) -> Any:
    """Open a model: `.toml` or `.json` (our own), `.bif` or `.uai`. Any may end in `.gz`.

    A `.json` file may also be one of bnlearn's Gaussian networks.
    """
    loads: Callable[[str], Any] = import_module(check_extension(path)).loads
    return parse_file(path, loads)


def write(model: Model | DynamicNetwork, path: PathLike) -> None:
    """Save a model in the format of the extension. Only `.toml` and `.json` keep all of it.

    The file is replaced whole or not at all.
    """
    module = check_extension(path)
    if not isinstance(model, DynamicNetwork):
        require_model(model)
    elif "native" not in module:
        raise FormatError(
            f"{path} cannot hold a dynamic network. Save it as .toml or .json, or save "
            "model.unroll(steps) (convert --unroll)."
        )
    if isinstance(model, BayesianNetwork) and model.kinds and "native" not in module:
        name, cpd = next(iter(model.kinds.items()))
        raise FormatError(
            f"{path} can hold only tables, and {name!r} has a {type(cpd).__name__}. Save as .toml "
            "or .json. If every variable is discrete, model.expanded() (convert --to tables) has "
            "tables only."
        )
    write_file(path, import_module(module).dumps(model))
