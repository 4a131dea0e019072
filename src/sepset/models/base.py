"""What every kind of model gives to the engines."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sepset.core.errors import ModelError, unknown
from sepset.core.factor_graph import FactorGraph, Parameters
from sepset.core.states import States
from sepset.models.wiring import Node


class Numbering:
    """A model's discrete variables by number, and its factor graph over those and any helpers."""

    graph: FactorGraph
    columns: Mapping[str, int] = {}
    """The model's numbers, which have a numbering of their own."""
    columns_of: Mapping[str, tuple[str, ...]] = {}
    """By numeric variable, the names of its numbers."""
    nodes: Sequence[Node] = ()
    """The variables that are in no factor of their own, parents first."""
    determined: Sequence[int] = ()
    """The helpers that are functions of the variables."""
    only_tables = True

    def __init__(self, states: Mapping[str, States]) -> None:
        self.states = states
        self.numbers = dict(zip(states, range(len(states)), strict=True))
        self.names, self.domains = tuple(states), tuple(states.values())

    def number(self, variable: object, where: str = "") -> int:
        if not isinstance(variable, str) or variable not in self.numbers:
            if isinstance(variable, str) and self.is_numeric(variable):
                raise ModelError(
                    f"{variable!r}{f' ({where})' if where else ''} is a number, and this needs a "
                    "variable with states."
                )
            raise unknown("variable", variable, {**self.numbers, **self.columns}, where)
        return self.numbers[variable]

    def is_numeric(self, name: str) -> bool:
        return name in self.columns or name in self.columns_of

    def spelt_out(self, names: Iterable[str]) -> list[str]:
        """These names, with its numbers in place of a variable that is several."""
        return [each for name in names for each in self.columns_of.get(name, [name])]


class Immutable:
    """Its public attributes are only what it has worked out, and can work out again."""

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise AttributeError("A model is immutable. Its edits return a new one.")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.startswith("_")}


class Model(Immutable, ABC):
    """An immutable model. A joint state weighs exp(`log_scale`) times its factors' entries."""

    @property
    @abstractmethod
    def variables(self) -> tuple[str, ...]: ...

    @abstractmethod
    def states(self, variable: str) -> States: ...

    @property
    @abstractmethod
    def layout(self) -> Numbering: ...

    @property
    @abstractmethod
    def parameters(self) -> Parameters: ...

    @property
    def column_names(self) -> tuple[str, ...]:
        """What data may have."""
        return self.variables

    @property
    def log_scale(self) -> float:
        return 0.0

    @property
    def masked(self) -> tuple[str, ...]:
        """The variables whose columns are never read, since the fit was told to hide them."""
        return ()

    @property
    def own_variables(self) -> tuple[str, ...]:
        """Those that its user wrote."""
        return self.variables


def require_model(model: object) -> None:
    if isinstance(model, Immutable) and not isinstance(model, Model):
        raise ModelError(
            "This needs a network of a fixed size, and a DynamicNetwork has any number of steps. "
            "Use filter, smooth, decode or forecast, or model.unroll(steps) (convert --unroll)."
        )
    if not isinstance(model, Model):
        raise ModelError(
            f"The first argument must be a model, not a {type(model).__name__}. Build one with "
            "BayesianNetwork(...) or MarkovNetwork(...), or open a file with read(path)."
        )
