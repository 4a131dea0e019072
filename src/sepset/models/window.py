"""Some steps of a dynamic network as a Bayesian network over the template's parameter vector."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any

from sepset.core.arrays import Floats
from sepset.core.factor_graph import Parameters
from sepset.core.graphs import topological_order
from sepset.models.cpds.inputs import Input
from sepset.models.layout import Layout
from sepset.models.network import BayesianNetwork
from sepset.models.slices import Lagged, Slices, at_step
from sepset.models.template import Template

Place = tuple[str, int]
"""A variable, and its step counted from a window's first. A static variable's is 0."""
_GIVEN = ""
"""The name of the CPD of whatever a window conditions on."""


def families(
    slices: Slices, variables: Collection[str], first: int, length: int
) -> Iterator[tuple[Place, str, list[Place]]]:
    """Each place that these steps explain, the node whose CPD it has, and its parents."""
    for offset in range(length):
        for variable in variables:
            if variable in slices.static and first + offset:
                continue
            source = slices.source(variable, first + offset)
            parents = [
                (name, 0 if name in slices.static else offset - lag)
                for name, lag in slices.parents_at(source)
            ]
            yield (variable, offset), source, parents


class Window(BayesianNetwork):
    """`length` steps of some variables, from the step `first` of a sequence.

    All else that they depend on, or that later steps need of their past, is an `Input`. The CPDs
    are the template's own, and match their parents by position.
    """

    def __init__(
        self, template: Template, variables: Collection[str], first: int, length: int
    ) -> None:
        slices = template.slices
        self._template, self._own, self._first, self._length = template, variables, first, length
        self._static = {*slices.static, *template.static_columns}
        explained = list(families(slices, variables, first, length))
        past = [(v, -lag) for v in variables for lag in range(1, 1 + min(slices.depth[v], first))]
        places = dict.fromkeys([
            *((name, 0) for name in variables),
            *past,
            *(place for own, _, parents in explained for place in (*parents, own)),
        ])  # fmt: skip
        names = {place: self.name_of(*place) for place in places}
        self._places = {name: place for place, name in names.items()}
        self._parents = dict.fromkeys(self._places, ())
        self._cpd_of = dict.fromkeys(self._places, _GIVEN)
        for place, source, parents in explained:
            self._parents[names[place]] = tuple(map(names.__getitem__, parents))
            self._cpd_of[names[place]] = template.cpd_name(source)
        self._order = topological_order(self._parents)
        known = template.declared_states
        self._states = {name: known[own] for (own, _), name in names.items() if own in known}
        self._numeric = self._places.keys() - self._states.keys()
        self._tables, self._kinds = template._tables, {**template.kinds, _GIVEN: Input()}
        self._ties, self._training = {}, None

    def name_of(self, name: str, offset: int) -> str:
        """Of a variable, or of one of its numbers."""
        if name in self._static:
            return name
        return Lagged(name, -offset).name if self._length == 1 else at_step(name, offset)

    @property
    def places(self) -> Mapping[str, Place]:
        return self._places

    @cached_property
    def sources(self) -> Mapping[str, Place]:
        """For each of its columns, the template's column and the step."""
        return {
            self.name_of(column, offset): (column, offset)
            for variable, offset in self._places.values()
            for column in self._template.columns_of(variable)
        }

    @cached_property
    def own_columns(self) -> set[str]:
        """The template's names for the columns of the variables that it is about."""
        return {column for name in self._own for column in self._template.columns_of(name)}

    @property
    def own_states(self) -> list[str]:
        return [name for name in self._own if self._template.domain(name)]

    @property
    def interface(self) -> tuple[list[str], list[str]]:
        """What the past hands on to it, and in the same order what it hands on."""
        slices, both, last = self._template.slices, (list[str](), list[str]()), self._length - 1
        for name in sorted(self._own):  # A saved message must not depend on a file's order of keys.
            before, after = (min(slices.depth[name], self._first + more) for more in (0, last + 1))
            both[0].extend(self.name_of(name, -lag) for lag in range(1, before + 1))
            both[1].extend(self.name_of(name, last - lag) for lag in range(after))
            if name in slices.static:
                both[0].extend([name] if self._first else [])
                both[1].append(name)
        return both

    @property
    def template(self) -> Template:
        return self._template

    @property
    def length(self) -> int:
        return self._length

    @property
    def first(self) -> int:
        return self._first

    def next_name(self, column: str) -> str:
        """What the window that starts a step later calls it."""
        name, offset = self.sources[column]
        return self.name_of(name, offset - 1)

    def explains(self, name: str) -> bool:
        return self._cpd_of[name] != _GIVEN

    def columns_of(self, variable: str) -> tuple[str, ...]:
        own, offset = self._places[variable]
        return tuple(self.name_of(each, offset) for each in self._template.columns_of(own))

    @cached_property
    def layout(self) -> Layout:
        return self._lowered(self._template.cpd_families())

    def known_values(self) -> Floats:
        return self._template.values

    @cached_property
    def parameters(self) -> Parameters:
        return self.layout.parameters(self._template.values)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __getstate__(self) -> dict[str, Any]:
        raise TypeError("A window is made afresh from its template.")


def window_of(template: Template, variables: tuple[str, ...], first: int, length: int) -> Window:
    """Short ones are kept with the model."""
    key = Window, variables, min(first, template.slices.order), length
    if (window := template.memo.get(key)) is None:
        window = Window(template, *key[1:])
        if length <= 16:
            template.remember(key, window)
    return window


def whole_slice(template: Template, step: int) -> Window:
    slices = template.slices
    return window_of(template, tuple(v for v in slices.parents if v not in slices.inputs), step, 1)
