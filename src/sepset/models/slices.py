"""The graph of a dynamic network: names such as `x[t-1]`, and which CPD serves at which step."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from sepset.core.errors import ModelError, listing, unknown
from sepset.core.graphs import GraphLike, Parents, merge_groups, names_in, parents_from

MOST_LAG = 1000
_TIMED = re.compile(r"(.*?\S)\s*\[\s*[tT]\s*(?:([-+\u2212])\s*([0-9]{1,9})\s*)?\]", re.DOTALL)
_EARLY = re.compile(r"(.+)\[([0-9]{1,9})\]", re.DOTALL)


class Lagged(NamedTuple):
    """A variable, so many steps ago."""

    variable: str
    lag: int

    @classmethod
    def of(cls, name: str) -> Lagged:
        if not (match := _TIMED.fullmatch(name)):
            return cls(name, 0)
        return cls(match[1], int(match[3] or 0) * (-1 if match[2] == "+" else 1))

    @property
    def name(self) -> str:
        return f"{self.variable}[t-{self.lag}]" if self.lag else self.variable


def at_step(variable: str, step: int) -> str:
    return f"{variable}[{step}]"


def mentions_time(graph: GraphLike) -> bool:
    return any(map(_TIMED.fullmatch, parents_from(graph)))


class Slices:
    """`early` names the CPDs such as `x[1]` that are wanted besides the initial ones."""

    def __init__(self, graph: GraphLike, static: Any, inputs: Any, early: Iterable[str]) -> None:
        self.parents = _lagged_parents(parents_from(graph))
        self.static = self._listed(static, "static=")
        self.inputs = self._listed(inputs, "inputs=")
        self.depth = dict.fromkeys(self.parents, 0)
        """How many steps back each variable is needed."""
        for child, own in self.parents.items():
            self._check_parents(child, own)
            for parent, lag in own:
                self.depth[parent] = max(self.depth[parent], lag)
        self.order = max([int(bool(self.static)), *self.depth.values()])
        """The step from which on all slices are alike."""
        self.early = {at_step(v, 0): (v, 0) for v in self.parents if self.reach(v)}
        for name in early:
            match = _EARLY.fullmatch(name)
            if match and match[1] in self.parents and 0 < int(match[2]) < self.reach(match[1]):
                self.early[name] = (match[1], int(match[2]))
        if clash := self.early.keys() & self.parents.keys():
            raise ModelError(
                f"{listing(clash)} is the name of an initial CPD. Rename the variable."
            )

    def _listed(self, names: Any, option: str) -> tuple[str, ...]:
        listed = names_in(sorted(names) if isinstance(names, set) else names or (), option)
        for name in listed:
            if name not in self.parents:
                raise unknown("variable", name, self.parents, f"in {option}")
        return listed

    def _check_parents(self, child: str, own: tuple[Lagged, ...]) -> None:
        if own and child in self.inputs:
            raise ModelError(f"{child!r} is an input, so it cannot have parents.")
        for parent in own:
            if parent.lag and parent.variable in self.static:
                raise ModelError(f"{parent.variable!r} is static, so write it without [t-...].")
            if child in self.static and parent.variable not in self.static:
                raise ModelError(
                    f"{child!r} is static, so it cannot depend on {parent.name!r}, which changes."
                )

    def reach(self, variable: str) -> int:
        """How far back its parents lie."""
        return max((parent.lag for parent in self.parents[variable]), default=0)

    def parents_at(self, name: str) -> tuple[Lagged, ...]:
        """Of a variable, or of one of the `early` CPDs."""
        variable, step = self.early.get(name, (name, MOST_LAG))
        return tuple(parent for parent in self.parents[variable] if parent.lag <= step)

    def source(self, variable: str, step: int) -> str:
        """The variable, or the one of `early`, whose CPD serves at this step."""
        if step >= self.reach(variable):
            return variable
        return name if (name := at_step(variable, step)) in self.early else at_step(variable, 0)

    @cached_property
    def lags(self) -> dict[str, Lagged]:
        """The parents in the past, by name."""
        return {p.name: p for own in self.parents.values() for p in own if p.lag}

    @cached_property
    def variable_of(self) -> dict[str, str]:
        """For each name in `flat`."""
        others = {name: each[0] for name, each in (*self.early.items(), *self.lags.items())}
        return {name: name for name in self.parents} | others

    @property
    def flat(self) -> Parents:
        """One graph with a node for each CPD, and a root for each parent in the past."""
        return {
            name: () if name in self.lags else tuple(p.name for p in self.parents_at(name))
            for name in self.variable_of
        }

    def carries(self, variable: str) -> bool:
        """Whether later steps need its value."""
        return bool(self.depth[variable]) or variable in self.static

    def ancestors(self, variables: Iterable[str]) -> set[str]:
        """With these variables themselves, and over any number of steps."""
        found = list(dict.fromkeys(variables))
        known = set(found)
        for variable in found:
            fresh = {parent.variable for parent in self.parents[variable]} - known
            known |= fresh
            found += fresh
        return known

    @cached_property
    def components(self) -> list[tuple[str, ...]]:
        """Groups of variables that are independent of each other, given the inputs."""
        groups = {name: [name] for name in self.parents if name not in self.inputs}
        for child, own in self.parents.items():
            for parent in (each.variable for each in own if each.variable in groups):
                merge_groups(groups, child, parent)
        found: dict[int, list[str]] = {}
        for name, group in groups.items():
            found.setdefault(id(group), []).append(name)
        return list(map(tuple, found.values()))


def _lagged_parents(written: Parents) -> dict[str, tuple[Lagged, ...]]:
    parents: dict[str, dict[Lagged, None]] = {Lagged.of(name).variable: {} for name in written}
    for name, own in written.items():
        child = Lagged.of(name)
        if re.search(r"\[\s*[tT]\s*[-+].*\]$|[(_{]t\s*-\s*[0-9]+[)}]?$", child.variable):
            raise ModelError(f"{name!r} is not a way to name a step. Write x[t-1], x[t-2] and on.")
        for each in own:
            parent = Lagged.of(each)
            lag = parent.lag - child.lag
            if lag < 0:
                raise ModelError(f"The arc {each} -> {name} points back in time.")
            if lag > MOST_LAG:
                raise ModelError(
                    f"{each!r} lies {lag:,} steps back, and the limit is {MOST_LAG:,}."
                )
            parents[child.variable][Lagged(parent.variable, lag)] = None
    return {name: tuple(own) for name, own in parents.items()}
