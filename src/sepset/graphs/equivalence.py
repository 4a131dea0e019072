"""Graphs that imply the same independencies, and the CPDAG that stands for them all."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, combinations

from sepset.core.errors import ModelError
from sepset.core.graphs import require_same_variables
from sepset.graphs.graph import Graph, Pair, graph_of
from sepset.models.base import Model


def i_equivalent(first: Model | Graph, second: Model | Graph) -> bool:
    """Whether two graphs imply the same independencies. Either may be undirected, or a CPDAG."""
    one, other = graph_of(first), graph_of(second)
    require_same_variables(one.variables, other.variables, "The two graphs")
    alike = one.skeleton() == other.skeleton()
    return alike and _immoral_arcs(one.arcs, one.edges) == _immoral_arcs(other.arcs, other.edges)


def cpdag(model: Model | Graph) -> Graph:
    """The arcs that every I-equivalent network shares, and an undirected edge for each other."""
    graph = graph_of(model)
    if graph.edges:
        raise ModelError("A CPDAG comes from a directed graph, but this one has undirected edges.")
    edges = undirected_arcs(graph.arcs)
    loose = set(edges)
    return Graph(graph.variables, arcs=[a for a in graph.arcs if a not in loose], edges=edges)


def undirected_arcs(arcs: Sequence[Pair], known: Iterable[Pair] = ()) -> list[Pair]:
    """Those that some equivalent network reverses, while it keeps the `known` ones."""
    fixed = _immoral_arcs(arcs).union(known)
    loose = [arc for arc in arcs if arc not in fixed]
    fixed.update(forced_arcs(fixed, loose))
    return [arc for arc in loose if arc not in fixed]


def forced_arcs(arcs: Iterable[Pair], edges: Sequence[Pair]) -> list[Pair]:
    """The edges that Meek's four rules direct, since the other way makes a cycle or a v-structure.

    `arcs` holds every v-structure, and any other direction that is known. If no DAG agrees with
    them, the order of `edges` settles the conflicts, and the result may have a cycle.
    """
    pattern = _Pattern(arcs, edges)
    rank = {name: index for index, name in enumerate(dict.fromkeys(chain(*edges)))}
    waiting = OrderedDict.fromkeys(rank)
    forced = []
    while waiting:
        name, _ = waiting.popitem(last=False)
        touched = set()
        for other in sorted(pattern.neighbours[name], key=rank.__getitem__):
            for tail, head in ((name, other), (other, name)):
                if pattern.forces(tail, head):
                    pattern.direct(tail, head)
                    forced.append((tail, head))
                    # The fourth rule looks two arcs back, so the head's children are affected too.
                    touched |= {tail, head} | pattern.children[head]
                    break
        again = [each for each in touched if pattern.neighbours[each]]
        waiting.update(dict.fromkeys(sorted(again, key=rank.__getitem__)))
    return forced


class _Pattern:
    """A partly directed graph whose edges are being directed."""

    def __init__(self, arcs: Iterable[Pair], edges: Iterable[Pair]) -> None:
        self.parents: defaultdict[str, set[str]] = defaultdict(set)
        self.children: defaultdict[str, set[str]] = defaultdict(set)
        self.neighbours: defaultdict[str, set[str]] = defaultdict(set)
        for tail, head in arcs:
            self.direct(tail, head)
        for a, b in edges:
            self.neighbours[a].add(b)
            self.neighbours[b].add(a)

    def direct(self, tail: str, head: str) -> None:
        self.neighbours[tail].discard(head)
        self.neighbours[head].discard(tail)
        self.children[tail].add(head)
        self.parents[head].add(tail)

    def forces(self, tail: str, head: str) -> bool:
        """Meek's rules, in his order."""
        beside = self.neighbours[tail] & self.parents[head]
        return (
            any(self._apart(parent, head) for parent in self.parents[tail])
            or not self.children[tail].isdisjoint(self.parents[head])
            or any(self._apart(a, b) for a, b in combinations(beside, 2))
            or any(
                self._apart(start, head)
                for middle in self.parents[head]
                for start in self.parents[middle] & self.neighbours[tail]
            )
        )

    def _apart(self, a: str, b: str) -> bool:
        return a != b and not (
            b in self.neighbours[a] or b in self.parents[a] or b in self.children[a]
        )


def _immoral_arcs(arcs: Sequence[Pair], edges: Sequence[Pair] = ()) -> set[Pair]:
    """The arcs in v-structures. Beside the skeleton they say as much as the triples, which are
    far more numerous."""
    joined, parents = {*arcs, *edges}, defaultdict(list)
    for parent, child in arcs:
        parents[child].append(parent)
    return {
        (parent, child)
        for parent, child in arcs
        if any(
            other != parent and (parent, other) not in joined and (other, parent) not in joined
            for other in parents[child]
        )
    }
