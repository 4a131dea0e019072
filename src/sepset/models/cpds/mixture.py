"""A mixture is a hidden parent of its own, and any density that depends on it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.core.arrays import Array, Floats
from sepset.core.errors import ModelError
from sepset.core.states import States
from sepset.core.text import MOST_ROWS
from sepset.models.cpds.density import Density
from sepset.models.cpds.protocol import CPD, Cases, choose, plain
from sepset.models.family import Family
from sepset.models.table import Table
from sepset.models.wiring import Wiring


class Mixture(CPD):
    """A number from one of several components.

    components: CPDs of one kind, such as `[Gaussian()] * 3`. Each may depend on the parents.
    weights: the components' probabilities: one row for all, or a table over the discrete parents.
    """

    kind = "mixture"
    numeric = takes_numbers = True

    def __init__(self, components: Sequence[CPD], weights: Any = None) -> None:
        listed = list(components) if isinstance(components, list | tuple) else []
        if not listed or not all(isinstance(each, Density) and each.numeric for each in listed):
            raise ModelError("A Mixture takes a list of numeric CPDs, such as [Gaussian()] * 3.")
        if len({(type(each), repr(plain(each.settings()))) for each in listed}) > 1:
            raise ModelError("The components of a Mixture must be of one kind and form.")
        super().__init__(components=listed, weights=weights)

    def number_names(self, variable: str) -> tuple[str, ...]:
        names: tuple[str, ...] = self._given["components"][0].number_names(variable)
        return names

    def read(self) -> None:
        family, weights = self.family, self._given.get("weights")
        self._parts: list[Density] = [each.bind(family) for each in self._given["components"]]
        choices, name = States(range(len(self._parts))), "component"
        while name in family.variables:
            name += "_"
        rows = family.by_discrete_parents(choices)
        self.rows = Family(self.name, (*rows.variables[:-1], name), rows.domains)
        variables = (*self.parents, name, family.variables[-1])
        wider = Family(self.name, variables, (*family.domains[:-1], choices, self.states))
        self._density = self._parts[0].shared(wider)
        known = {each.has_values for each in self._parts}
        if len(known) > 1 or (weights is not None and known == {False}):
            raise ModelError(f"In {self.title}, give every component its numbers, or give none.")
        if known == {True}:
            self._density._set(np.stack([each.parts for each in self._parts], axis=1))
            even = np.full(len(choices), 1 / len(choices))
            table = family.by_state(even if weights is None else weights, "weights", even.shape)
            self.table = Table.checked(self.rows, table.reshape(self.rows.shape))

    @property
    def density(self) -> Density:
        return self._density

    def written(self) -> dict[str, Any]:
        assert self.table
        count = len(self._parts)
        components = [
            part._with(family=self.family).at(self._density.parts[index::count].reshape(-1))
            for index, part in enumerate(self._parts)
        ]
        weights = self.family.labelled(self.table.values.reshape(-1, count))
        return {"components": [type(c)(**c.arguments()) for c in components], "weights": weights}

    def forgotten(self) -> CPD:
        return Mixture([each.forgotten() for each in self.arguments()["components"]])

    def with_values(self, table: Table | None, values: Floats | None) -> CPD:
        return self._with(table=table, _density=self._density.with_values(None, values))

    def wire(self, wiring: Wiring, members: Sequence[int]) -> None:
        scope = (*members, *wiring.helpers([len(self._parts)]))
        wiring.rows([scope], [0])
        wiring.density(scope)

    def draw(self, cases: Cases, random: np.random.Generator) -> Sequence[Array]:
        assert self.table
        chosen = choose(self.table.conditional(cases), cases.rows, random)
        return self._density.draw(cases._replace(states=[*cases.states, chosen[None]]), random)

    def to_text(self, most_rows: int = MOST_ROWS) -> str:
        return f"{super().to_text(most_rows)}\n{self._density.to_text(most_rows)}"
