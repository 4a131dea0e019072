"""Separation and d-separation, by a breadth-first search along active trails."""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from sepset.core.errors import ModelError, listing
from sepset.core.states import States
from sepset.graphs.graph import Graph, Names, unmixed_graph_of
from sepset.graphs.records import Separation, Trail
from sepset.models.base import Model
from sepset.models.network import BayesianNetwork, require_network


def separated(
    model: Model | Graph,
    a: Names,
    b: Names,
    given: Names | Mapping[str, Any] | None = None,
    *,
    in_context: bool = False,
) -> Separation:
    """Whether the graph makes `a` independent of `b`, with a shortest active trail if not.

    This is d-separation for arcs, and separation for undirected edges. `given` is a name, names or
    evidence. Evidence that is not one state opens colliders, but blocks no trail. Linear time.

    in_context: first drop the arcs that trees, rules and multiplexers ignore under these states.
    """
    graph = unmixed_graph_of(_under(model, given) if in_context else model)
    sources, targets = graph.select(a), graph.select(b)
    known = graph.select(() if given is None else given, "in given=")
    partial = tuple(
        name
        for name in known
        if isinstance(given, Mapping) and _is_partial(name, given[name], _states(model, name))
    )
    observed, ends = set(known).difference(partial), set(targets)
    if not sources or not targets:
        raise ModelError("Name at least one variable on each side.")
    if twice := [name for name in sources if name in ends]:
        raise ModelError(f"Both sides name {listing(twice)}. Keep each variable on one side.")
    if twice := [name for name in sources + targets if name in observed]:
        raise ModelError(f"The question is about {listing(twice)}, which given= also observes.")
    openers = collider_openers(graph, known)
    search = Search(graph, observed, openers)
    last = next((step for step in search.steps(sources) if step.variable in ends), None)
    trail = None if last is None else search.trail_to(last)
    return Separation(sources, targets, graph.select(observed), partial, trail)


def _under(model: Model | Graph, given: Any) -> BayesianNetwork:
    """The network's graph, less the arcs that say nothing in this context."""
    network = require_network(model, "in_context=True")
    if not isinstance(given, Mapping):
        raise ModelError("in_context=True needs given= as states: {'rain': 'yes'}.")
    states, parents = network.declared_states, {}
    context = {v: given[v] for v in given if v in states and states[v].find(given[v]) is not None}
    for name in network.variables:
        own, cpd = network.parents(name), network.kinds.get(network.cpd_name(name))
        if cpd and cpd.is_bound:
            pairs = list(zip(own, cpd.parents, strict=True))  # They differ in a tie.
            kept = cpd.parents_in({theirs: context[v] for v, theirs in pairs if v in context})
            own = tuple(v for v, theirs in pairs if theirs in kept or v in context)
        parents[name] = own
    return BayesianNetwork(parents)


def markov_blanket(model: Model | Graph, variables: Names) -> tuple[str, ...]:
    """The fewest variables that separate these from all others, in the model's order.

    They are the neighbours, or else the parents, the children and the children's other parents.
    """
    graph = unmixed_graph_of(model)
    inside = graph.select(variables)
    children = {child for name in inside for child in graph.children(name)}
    blanket = children.union(
        *map(graph.parents, children), *map(graph.parents, inside), *map(graph.neighbours, inside)
    )
    return graph.select(blanket.difference(inside))


def collider_openers(graph: Graph, known: Iterable[str]) -> dict[str, str]:
    """For the known variables and their ancestors, the nearest known one at or below each."""
    openers = {name: name for name in known}
    waiting = deque(openers)
    while waiting:
        name = waiting.popleft()
        for parent in graph.parents(name):
            if parent not in openers:
                openers[parent] = openers[name]
                waiting.append(parent)
    return openers


class Step(NamedTuple):
    variable: str
    arrow: str
    """The link that led to the variable, or nothing at the start."""


class Search:
    """One search. Cutting a loop out of an active walk leaves it active, so the first step to
    reach a variable ends a trail that repeats none."""

    def __init__(self, graph: Graph, observed: Container[str], openers: Mapping[str, str]) -> None:
        self._graph, self._observed, self._openers = graph, observed, openers
        self._before: dict[Step, Step] = {}

    def steps(self, sources: Iterable[str]) -> Iterator[Step]:
        """The last step of every active trail from the sources, nearest first."""
        waiting = deque(Step(name, "") for name in sources)
        while waiting:
            step = waiting.popleft()
            for following in self._after(step):
                if following not in self._before:
                    self._before[following] = step
                    waiting.append(following)
                    yield following

    def trail_to(self, last: Step) -> Trail:
        steps = [last]
        while steps[-1].arrow:
            steps.append(self._before[steps[-1]])
        variables, arrows = zip(*reversed(steps), strict=True)
        colliders = tuple(
            (name, self._openers[name])
            for name, into, out in zip(variables, arrows, arrows[1:], strict=False)
            if (into, out) == ("->", "<-")
        )
        return Trail(variables, arrows[1:], colliders)

    def _after(self, step: Step) -> Iterator[Step]:
        name, graph = step.variable, self._graph
        passable = name not in self._observed
        if name in self._openers if step.arrow == "->" else passable:
            yield from (Step(parent, "<-") for parent in graph.parents(name))
        if passable:
            yield from (Step(child, "->") for child in graph.children(name))
            yield from (Step(other, "--") for other in graph.neighbours(name))


def _states(model: Model | Graph, name: str) -> States | None:
    try:
        return model.states(name) if isinstance(model, Model) else None
    except ModelError:
        return None


def _is_partial(name: str, value: Any, states: States | None) -> bool:
    """Whether evidence leaves the state open. Labels are checked if the states are known."""
    if value is None or isinstance(value, float):
        raise ModelError(f"{value!r} is no state of {name!r}. If it is not known, leave it out.")
    single = isinstance(value, str | int | np.generic)
    labels = [value] if single else value if isinstance(value, Set | list | tuple) else []
    if states is not None:
        for label in sorted(labels, key=repr):
            states.position(label, name)
    return not single
