"""How far one structure is from another."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sepset.core.errors import listing
from sepset.core.graphs import require_same_variables
from sepset.core.text import labelled
from sepset.graphs.equivalence import undirected_arcs
from sepset.graphs.graph import Pair, graph_of
from sepset.models.dynamic import DynamicNetwork
from sepset.models.network import BayesianNetwork


@dataclass(frozen=True, repr=False)
class Comparison:
    """A link is an arc or an undirected edge. A share of no links at all is 1."""

    shd: int
    """The structural Hamming distance: the links that are missing, extra or misdirected."""
    precision: float
    """The share of the links found that the reference has, in any direction."""
    recall: float
    directed_precision: float
    """The same, where the direction or the lack of one must agree too."""
    directed_recall: float
    missing: tuple[Pair, ...]
    extra: tuple[Pair, ...]
    misdirected: tuple[Pair, ...]
    """As they were found."""

    def __repr__(self) -> str:
        pairs = {"missing": self.missing, "extra": self.extra, "misdirected": self.misdirected}
        return labelled(
            [
                ("SHD", self.shd),
                (
                    "precision",
                    f"{self.precision:.3f}; with directions {self.directed_precision:.3f}",
                ),
                ("recall", f"{self.recall:.3f}; with directions {self.directed_recall:.3f}"),
                *(
                    (label, listing(map(" -- ".join, own), quoted=False))
                    for label, own in pairs.items()
                    if own
                ),
            ]
        )


def compare(found: Any, reference: Any, *, equivalence: bool = True) -> Comparison:
    """Compare two networks, graphs or arrow texts over the same variables.

    Data cannot tell equivalent networks apart, so each network stands for its CPDAG, unless
    `equivalence` is False. A `Graph` that has undirected edges is taken as it is.
    """
    (names, ours), (others, theirs) = (_links(each, equivalence) for each in (found, reference))
    require_same_variables(names, others, "The two structures")
    shared = [key for key in ours if key in theirs]
    wrong = tuple(ours[key][0] for key in shared if ours[key][1] != theirs[key][1])
    missing = tuple(pair for key, (pair, _) in theirs.items() if key not in ours)
    extra = tuple(pair for key, (pair, _) in ours.items() if key not in theirs)
    shares = [
        count / len(links) if links else 1.0
        for count in (len(shared), len(shared) - len(wrong))
        for links in (ours, theirs)
    ]
    distance = len(missing) + len(extra) + len(wrong)
    return Comparison(distance, shares[0], shares[1], shares[2], shares[3], missing, extra, wrong)


def _links(
    model: Any, equivalence: bool
) -> tuple[tuple[str, ...], dict[frozenset[str], tuple[Pair, str | None]]]:
    """The variables, and by its ends each link and its head."""
    model = BayesianNetwork(model) if isinstance(model, str) else model
    graph = model if isinstance(model, DynamicNetwork) else graph_of(model)
    edges, present = getattr(graph, "edges", ()), set(graph.variables)
    if equivalence and not edges:
        edges = undirected_arcs(graph.arcs, (arc for arc in graph.arcs if arc[0] not in present))
    links: dict[frozenset[str], tuple[Pair, str | None]] = {
        frozenset(arc): (arc, arc[1]) for arc in graph.arcs
    }
    return graph.variables, links | {frozenset(edge): (edge, None) for edge in edges}
