"""A model's graph without its numbers, which is what every verb of this package reads."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from sepset.core.errors import ModelError, counted, listing, unknown
from sepset.core.graphs import Parents, children_of, names_in, topological_order
from sepset.core.text import grid
from sepset.models.base import Model
from sepset.models.markov import MarkovNetwork
from sepset.models.network import BayesianNetwork

Pair = tuple[str, str]
Names = str | Iterable[str]


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Graph:
    """An immutable graph with directed `arcs`, undirected `edges`, or both, as a CPDAG has.

    `variables` need only name those that no pair mentions. Equality ignores every order.
    """

    variables: tuple[str, ...]
    arcs: tuple[Pair, ...]
    edges: tuple[Pair, ...]

    def __init__(
        self,
        variables: str | Sequence[str] = (),
        *,
        arcs: Iterable[Pair] = (),
        edges: Iterable[Pair] = (),
    ) -> None:
        arcs, edges = checked_pairs(arcs, "arcs"), checked_pairs(edges, "edges")
        mentioned = chain(names_in(variables, "The variables"), *arcs, *edges)
        names = tuple(dict.fromkeys(mentioned))
        if not names:
            raise ModelError("A graph needs at least one variable.")
        place = {name: index for index, name in enumerate(names)}
        numbered = {(min(place[a], place[b]), max(place[a], place[b])) for a, b in edges}
        for a, b in arcs:
            if (place[a], place[b]) in numbered or (place[b], place[a]) in numbered:
                raise ModelError(f"{a!r} and {b!r} have both an arc and an edge. Keep one.")
        edges = tuple((names[a], names[b]) for a, b in sorted(numbered))
        vars(self).update(variables=names, arcs=arcs, edges=edges)
        if arcs:
            topological_order(self._parents)

    def parents(self, variable: str) -> tuple[str, ...]:
        return self._parents[self._known(variable)]

    def children(self, variable: str) -> tuple[str, ...]:
        return tuple(self._children[self._known(variable)])

    def neighbours(self, variable: str) -> tuple[str, ...]:
        """The variables across its undirected edges."""
        return self._neighbours[self._known(variable)]

    # For the verbs.

    def select(self, names: Names, where: str = "") -> tuple[str, ...]:
        """One name or any collection of them, checked, and in the order of `variables`."""
        many = isinstance(names, Iterable) and not isinstance(names, str)
        listed: list[Any] = list(names) if many else [names]
        if strangers := [n for n in listed if not isinstance(n, str) or n not in self._place]:
            raise unknown("variable", min(strangers, key=repr), self.variables, where)
        return tuple(sorted(set(listed), key=self._place.__getitem__))

    def parents_first(self) -> tuple[str, ...]:
        return topological_order(self._parents)

    def skeleton(self) -> set[frozenset[str]]:
        return set(map(frozenset, self.arcs + self.edges))

    def _known(self, name: object) -> str:
        if not isinstance(name, str) or name not in self._place:
            raise unknown("variable", name, self.variables)
        return name

    @cached_property
    def _place(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.variables)}

    @cached_property
    def _parents(self) -> Parents:
        return _sources(self.variables, self.arcs)

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        return children_of(self._parents)

    @cached_property
    def _neighbours(self) -> Parents:
        return _sources(self.variables, chain(self.edges, ((b, a) for a, b in self.edges)))

    def _contents(self) -> tuple[frozenset[object], ...]:
        edges = frozenset(map(frozenset, self.edges))
        return frozenset(self.variables), frozenset(self.arcs), edges

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._contents() == other._contents()

    def __hash__(self) -> int:
        return hash(self._contents())

    def __repr__(self) -> str:
        joined = set(chain(*self.arcs, *self.edges))
        alone = [name for name in self.variables if name not in joined]
        title = (
            f"Graph with {counted(len(self.variables), 'variable')}, "
            f"{counted(len(self.arcs), 'arc')} and {counted(len(self.edges), 'edge')}"
        )
        lines = chain(map(" -> ".join, self.arcs), map(" -- ".join, self.edges), alone)
        return grid([title], zip(lines), len(self.arcs) + len(self.edges) + len(alone))


def checked_pairs(pairs: object, option: str) -> tuple[Pair, ...]:
    if isinstance(pairs, str) or not isinstance(pairs, Iterable):
        raise ModelError(f"{option}= takes pairs of names, such as [('a', 'b')], not {pairs!r}.")
    checked: dict[Pair, None] = {}
    for pair in sorted(pairs, key=repr) if isinstance(pairs, set | frozenset) else pairs:
        ends = names_in(pair, f"The ends of one of the {option}")
        if len(ends) != 2:
            raise ModelError(f"Each of the {option} must be a pair of names, not {pair!r}.")
        checked[ends[0], ends[1]] = None
    return tuple(checked)


def _sources(variables: Iterable[str], pairs: Iterable[Pair]) -> Parents:
    sources: dict[str, list[str]] = {name: [] for name in variables}
    for source, target in pairs:
        sources[target].append(source)
    return {name: tuple(own) for name, own in sources.items()}


# By identity, because hashing a model costs as much as reading its graph.
_graphs: dict[int, Graph] = {}


def graph_of(model: Model | Graph) -> Graph:
    """A model's graph, built once and kept for as long as the model lives."""
    if isinstance(model, Graph):
        return model
    if id(model) not in _graphs:
        if isinstance(model, BayesianNetwork):
            _graphs[id(model)] = Graph(model.variables, arcs=model.arcs)
        elif isinstance(model, MarkovNetwork):
            _graphs[id(model)] = Graph(model.variables, edges=model.edges)
        else:
            raise ModelError(
                f"Expected a BayesianNetwork, a MarkovNetwork or a Graph, not a "
                f'{type(model).__name__}. BayesianNetwork("a -> b") needs no states or tables.'
            )
        weakref.finalize(model, _graphs.pop, id(model), None)
    return _graphs[id(model)]


def unmixed_graph_of(model: Model | Graph) -> Graph:
    graph = graph_of(model)
    if graph.arcs and graph.edges:
        raise ModelError(
            "This graph has both arcs and undirected edges. If it is a CPDAG, ask one of the "
            "networks that it stands for."
        )
    return graph


def checked_order(order: Sequence[str], variables: Sequence[str]) -> tuple[str, ...]:
    names = names_in(order, "The variables of the order")
    known, listed = set(variables), set(names)
    for name in names:
        if name not in known:
            raise unknown("variable", name, variables, "in the order")
    if missing := [name for name in variables if name not in listed]:
        raise ModelError(f"The order must name every variable, but lacks {listing(missing)}.")
    return names
