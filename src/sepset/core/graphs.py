"""Directed acyclic graphs over names, and the arrow text that describes them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from heapq import heappop, heappush
from itertools import pairwise
from typing import Any, TypeVar

from sepset.core.errors import ModelError, listing

Parents = dict[str, tuple[str, ...]]
GraphLike = str | Mapping[str, Iterable[str]]
_Name = TypeVar("_Name", str, int)


def parents_from(graph: GraphLike) -> Parents:
    """Each variable's parents, with variables and parents in the order of first mention."""
    if isinstance(graph, str):
        return _parse_arrows(graph)
    if not isinstance(graph, Mapping):
        raise ModelError(
            'A graph is arrow text such as "a -> b", or a mapping from each variable to its '
            f"parents, not a {type(graph).__name__}."
        )
    parents = {
        _name(child): names_in(own, f"The parents of {child!r}") for child, own in graph.items()
    }
    for own in list(parents.values()):
        for parent in own:
            parents.setdefault(parent, ())
    return parents


def names_in(names: Any, what: str) -> tuple[str, ...]:
    """One name or an ordered list of different names, as a tuple."""
    if isinstance(names, str):
        return (_name(names),)
    if not isinstance(names, Iterable) or (isinstance(names, set | frozenset) and len(names) > 1):
        raise ModelError(f"{what} must be a name or an ordered list of names, not {names!r}.")
    listed = tuple(map(_name, names))
    if len(set(listed)) < len(listed):
        twice = next(name for name in listed if listed.count(name) > 1)
        raise ModelError(f"{what} name {twice!r} twice.")
    return listed


def _name(name: object) -> str:
    if not isinstance(name, str) or not name:
        raise ModelError(f"A variable's name must be a string that is not empty, not {name!r}.")
    return str(name)


def _parse_arrows(text: str) -> Parents:
    parents: dict[str, dict[str, None]] = {}
    for statement in filter(None, map(str.strip, re.split(r"[;\n]", text))):
        if re.search(r"<-|-->|->>|=>|→", statement):
            raise ModelError(f"Write each arrow in {statement!r} as ->, from parent to child.")
        groups = [[name.strip() for name in group.split(",")] for group in statement.split("->")]
        for group in groups:
            if not all(group):
                raise ModelError(f"A name is missing in {statement!r}.")
            for name in group:
                parents.setdefault(name, {})
        for sources, targets in pairwise(groups):
            for target in targets:
                parents[target].update(dict.fromkeys(sources))
    return {child: tuple(own) for child, own in parents.items()}


def children_of(parents: Parents) -> dict[str, list[str]]:
    children: dict[str, list[str]] = {name: [] for name in parents}
    for child, own in parents.items():
        for parent in own:
            children[parent].append(child)
    return children


def topological_order(parents: Parents) -> tuple[str, ...]:
    """Parents before children, otherwise in the given order. Names a cycle if there is one."""
    names = list(parents)
    place = {name: index for index, name in enumerate(names)}
    children = children_of(parents)
    waiting = {name: len(own) for name, own in parents.items()}
    ready = [place[name] for name in names if not waiting[name]]
    order = []
    while ready:
        order.append(names[heappop(ready)])
        for child in children[order[-1]]:
            waiting[child] -= 1
            if not waiting[child]:
                heappush(ready, place[child])
    if len(order) < len(names):
        cycle = _cycle(parents, {name for name in names if waiting[name]})
        raise ModelError(f"The arcs form a cycle: {' -> '.join(cycle)}. Remove one of them.")
    return tuple(order)


def _cycle(parents: Parents, stuck: Set[str]) -> list[str]:
    # Every stuck variable has a stuck parent, so a walk upwards must meet itself.
    name = next(name for name in parents if name in stuck)
    trail: dict[str, int] = {}
    while name not in trail:
        trail[name] = len(trail)
        name = next(parent for parent in parents[name] if parent in stuck)
    return [name, *reversed(list(trail)[trail[name] :])]


def require_same_variables(first: Sequence[str], second: Sequence[str], both: str) -> None:
    shared = set(first) & set(second)
    if odd := [name for name in (*first, *second) if name not in shared]:
        raise ModelError(f"{both} need the same variables, but only one has {listing(odd)}.")


def merge_groups(groups: dict[_Name, list[_Name]], a: _Name, b: _Name) -> None:
    """Make two names share one list of members. A new name starts as a group of its own."""
    small, large = sorted((groups.setdefault(a, [a]), groups.setdefault(b, [b])), key=len)
    if small is not large:
        large += small
        groups.update(dict.fromkeys(small, large))
