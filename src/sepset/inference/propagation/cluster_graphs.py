"""Cluster graphs from clusters that a user names."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, combinations

from sepset.core.arrays import ints, starts_of
from sepset.core.errors import ModelError, listing
from sepset.core.factor_graph import FactorGraph
from sepset.core.graphs import merge_groups, names_in
from sepset.core.machine import require_memory
from sepset.inference.approximate.buckets import laid_out
from sepset.inference.approximate.field import Field
from sepset.inference.propagation.clusters import ClusterGraph

Link = tuple[int, int] | tuple[int, int, Sequence[str]]
_Separators = dict[tuple[int, int], set[int]]


def named_clusters(
    field: Field, named: Sequence[Sequence[str]], links: Sequence[Link] | None
) -> ClusterGraph:
    """Links that are not given are chosen, and what no cluster holds gets one of its own."""
    assert field.layout
    layout = field.layout
    scopes = [
        {layout.number(name, "in clusters=") for name in names_in(each, "A cluster's variables")}
        for each in named
    ]
    separators = None if links is None else _checked(field, scopes, links)
    number = dict(zip(field.source.variables.tolist(), range(field.count), strict=True))

    def inside(scope: Iterable[int]) -> set[int]:
        return {number[each] for each in scope if each in number}

    scopes = list(map(inside, scopes))
    holding, home = _holding(scopes), []
    for scope in (*field.graph.scopes, *zip(range(field.count))):
        fitting = (each for each in holding[scope[0]] if scopes[each].issuperset(scope))
        if (found := next(fitting, None)) is None:
            if links is not None:
                names = [
                    layout.names[n]
                    for n in field.source.variables[list(scope)]
                    if n < len(layout.names)
                ]
                raise ModelError(
                    f"No cluster holds {listing(names)}. Each factor needs one that holds all its "
                    "variables."
                )
            found = len(scopes)
            scopes.append(set(scope))
            for variable in scope:
                holding[variable].append(found)
        home.append(found)
    shared = (
        _spanning(scopes)
        if separators is None
        else {ends: inside(s) for ends, s in separators.items()}
    )
    shared = {ends: scope for ends, scope in shared.items() if scope}
    ends, factors = ints(chain(*shared)).reshape(-1, 2), field.graph.factor_count
    return ClusterGraph(
        tables_over(field, scopes),
        tables_over(field, [*shared.values()]),
        ends,
        ints(home[:factors]),
        ints(home[factors:]),
    )


def tables_over(field: Field, scopes: Sequence[Iterable[int]]) -> FactorGraph:
    ordered = [sorted(scope) for scope in scopes]
    require_memory(
        16 * min(sum(field.graph.sizes_of(ordered)), 1e300),
        "This cluster graph",
        "Use smaller clusters.",
    )
    return laid_out(field.cards, starts_of(ints(map(len, ordered))), ints(chain(*ordered)))


def _holding(scopes: Sequence[set[int]]) -> dict[int, list[int]]:
    holding = defaultdict(list)
    for cluster, scope in enumerate(scopes):
        for variable in scope:
            holding[variable].append(cluster)
    return holding


def _joins(groups: dict[int, list[int]], a: int, b: int) -> bool:
    """Join the groups of two clusters, unless they are one already."""
    apart = groups[a] is not groups[b]
    merge_groups(groups, a, b)
    return apart


def _spanning(scopes: Sequence[set[int]]) -> _Separators:
    """For each variable, a tree over its clusters that prefers those with much in common."""
    holding, separators = _holding(scopes), defaultdict(set)
    common = Counter(pair for clusters in holding.values() for pair in combinations(clusters, 2))
    for variable, clusters in holding.items():
        groups = {cluster: [cluster] for cluster in clusters}
        for ends in sorted(combinations(clusters, 2), key=lambda pair: -common[pair]):
            if _joins(groups, *ends):
                separators[ends].add(variable)
    return separators


def _checked(field: Field, scopes: Sequence[set[int]], links: Sequence[Link]) -> _Separators:
    """Running intersection: the links that carry a variable are a tree over its clusters."""
    assert field.layout
    layout, separators = field.layout, _Separators()
    for link in links:
        sized = isinstance(link, tuple | list) and len(link) in (2, 3)
        if not (
            sized and all(end in range(len(scopes)) for end in link[:2]) and link[0] != link[1]
        ):
            raise ModelError(
                "A link is (cluster, cluster) or (cluster, cluster, variables), with two "
                "different "
                f"positions from 0 to {len(scopes) - 1}, not {link!r}."
            )
        a, b = sorted(map(int, link[:2]))
        carried = scopes[a] & scopes[b]
        if len(link) == 3:
            carried = {
                layout.number(name, "in links=") for name in names_in(link[2], "A link's variables")
            }
            if lacking := sorted(carried - (scopes[a] & scopes[b])):
                raise ModelError(
                    f"The link {link!r} carries {layout.names[lacking[0]]!r}, which is not in "
                    "both its clusters."
                )
        separators.setdefault((a, b), set()).update(carried)
    holding = _holding(scopes)
    joined = {variable: {each: [each] for each in own} for variable, own in holding.items()}
    problem = "The cluster graph breaks running intersection"
    for (a, b), carried in separators.items():
        for variable in sorted(carried):
            if not _joins(joined[variable], a, b):
                raise ModelError(
                    f"{problem}: the links that carry {layout.names[variable]!r} form a loop, "
                    "which "
                    f"({a}, {b}) closes. Give that link its variables, without this one."
                )
    for variable, clusters in holding.items():
        if len(joined[variable][clusters[0]]) < len(clusters):
            raise ModelError(
                f"{problem}: {layout.names[variable]!r} is in the clusters {listing(clusters)}, "
                "and "
                "the links that carry it do not join them all."
            )
    return separators
