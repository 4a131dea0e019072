"""The form that every discrete model lowers to, and that every engine reads."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from hashlib import sha256
from itertools import chain, pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints, ints, log, starts_of

NO_CHILD = -1


class Factors(NamedTuple):
    """A factor graph as flat arrays, for kernels.

    Factor `f` is over `variable[start[f]:start[f + 1]]`. Its entry for some states of those is at
    `offset[f] + sum(state * stride)` in the parameter vector.
    """

    cards: Ints
    start: Ints
    variable: Ints
    stride: Ints
    offset: Ints
    size: Ints
    child: Ints


class Incidence(NamedTuple):
    """From `first[v]` to `first[v + 1]`: variable v's places in `Factors.variable`, and factors."""

    first: Ints
    member: Ints
    factor: Ints


class FactorGraph:
    """Variables' cardinalities, factors' scopes, and each factor's place in one parameter vector.

    It holds structure only, so equal graphs share plans. Two factors with one offset are tied.
    `child[f]` is the variable over which factor `f`, times any others with that child, sums to one;
    or `NO_CHILD`. Such factors come parents first, so that one backward sweep finds those that a
    question does not need.
    """

    def __init__(
        self,
        cards: Ints,
        start: Ints,
        variable: Ints,
        offset: Ints,
        child: Ints,
        hint: Ints | None = None,
    ) -> None:
        self.hint = hint
        """An elimination order that is worth a try."""
        stride, size = np.empty_like(variable), np.ones_like(offset)
        factors = np.flatnonzero(start[1:] > start[:-1])
        members = start[1:][factors] - 1
        while factors.size:
            stride[members] = size[factors]
            size[factors] *= cards[variable[members]]
            more = members > start[factors]
            factors, members = factors[more], members[more] - 1
        self.arrays = Factors(cards, start, variable, stride, offset, size, child)
        self.variable_count, self.factor_count = len(cards), len(offset)

    @classmethod
    def of(
        cls,
        cards: Iterable[int],
        scopes: Sequence[Sequence[int]],
        offsets: Iterable[int],
        children: Iterable[int] | None = None,
        hint: Ints | None = None,
    ) -> FactorGraph:
        start, variable = starts_of(ints(map(len, scopes))), ints(chain.from_iterable(scopes))
        child = np.full(len(scopes), NO_CHILD) if children is None else ints(children)
        return cls(ints(cards), start, variable, ints(offsets), child, hint)

    @cached_property
    def cards(self) -> tuple[int, ...]:
        return tuple(self.arrays.cards.tolist())

    @cached_property
    def scopes(self) -> tuple[tuple[int, ...], ...]:
        members = tuple(self.arrays.variable.tolist())
        return tuple(members[a:b] for a, b in pairwise(self.arrays.start.tolist()))

    @cached_property
    def state_start(self) -> Ints:
        """Where each variable's states start in a vector over all variables' states."""
        return starts_of(self.arrays.cards)

    @cached_property
    def owner(self) -> Ints:
        """The factor of each entry of `arrays.variable`."""
        return np.arange(self.factor_count).repeat(np.diff(self.arrays.start))

    @cached_property
    def incidence(self) -> Incidence:
        variable = self.arrays.variable
        first = starts_of(np.bincount(variable, minlength=self.variable_count))
        member = np.argsort(variable, kind="stable")
        return Incidence(first, member, self.owner[member])

    def sizes_of(self, scopes: Iterable[Sequence[int]]) -> list[int]:
        """How many entries a table over each of these scopes has."""
        return [prod(self.cards[variable] for variable in scope) for scope in scopes]

    def only(self, kept: Flags) -> FactorGraph:
        """The same variables with the flagged factors."""
        if kept.all():
            return self
        cards, start, variable, _, offset, _, child = self.arrays
        lengths = np.diff(start)
        members = variable[kept.repeat(lengths)]
        return FactorGraph(
            cards, starts_of(lengths[kept]), members, offset[kept], child[kept], self.hint
        )

    def ancestral(self, variables: Flags) -> FactorGraph:
        """Without the factors that sum to one whatever is known about the flagged variables."""
        child = self.arrays.child
        kept = child == NO_CHILD
        needed = variables.copy()
        needed[self.arrays.variable[kept.repeat(np.diff(self.arrays.start))]] = True
        flags = needed.tolist()
        for factor in np.flatnonzero(~kept)[::-1].tolist():
            if flags[child[factor]]:
                kept[factor] = True
                for variable in self.scopes[factor]:
                    flags[variable] = True
        return self.only(kept)

    def plus(self, scopes: Sequence[Sequence[int]], offsets: Iterable[int]) -> FactorGraph:
        """The same graph with more factors."""
        own = self.arrays
        return FactorGraph(
            own.cards,
            np.concatenate([own.start[:-1], own.start[-1] + starts_of(ints(map(len, scopes)))]),
            np.concatenate([own.variable, ints(chain.from_iterable(scopes))]),
            np.concatenate([own.offset, ints(offsets)]),
            np.concatenate([own.child, np.full(len(scopes), NO_CHILD)]),
            self.hint,
        )

    def touching(self, variables: Flags) -> Flags:
        """For each factor, whether its scope holds one of the flagged variables."""
        arrays = self.arrays
        hits = starts_of(variables[arrays.variable].astype(np.int64))
        return hits[arrays.start[1:]] > hits[arrays.start[:-1]]

    @cached_property
    def _digest(self) -> bytes:
        digest = sha256(ints([self.variable_count, self.factor_count]).data)
        own = self.arrays
        for array in (own.cards, own.start, own.variable, own.offset, own.child):
            digest.update(array.data)
        return digest.digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FactorGraph) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)


class Parameters:
    """Parameter vectors for one factor graph, a row each. No entry is above one.

    `floors[r, offset]` is the smallest positive entry of the table at that offset, or zero if that
    is too small for a float. Kernels multiply floors as they multiply tables, which tells them when
    an underflow is possible. They then work on `logs`, in which nothing is lost.
    """

    def __init__(self, values: Floats, floors: Floats, logs: Floats | None = None) -> None:
        self.values, self.floors, self._logs = values, floors, logs

    @classmethod
    def of(cls, values: Floats, table_start: Ints, logs: Floats | None = None) -> Parameters:
        values, logs = np.atleast_2d(values), None if logs is None else np.atleast_2d(logs)
        floors = np.ones_like(values)
        positive = np.where(values > 0 if logs is None else logs > -np.inf, values, 1.0)
        floors[:, table_start] = np.minimum.reduceat(positive, table_start, axis=1)
        return cls(values, floors, logs)

    @classmethod
    def scaled(cls, logs: Floats, table_start: Ints) -> tuple[Parameters, Floats]:
        """From tables of any logarithms. Also gives what was subtracted from each table."""
        tops = np.maximum.reduceat(logs, table_start, axis=-1)
        tops[tops == -np.inf] = 0
        logs = logs - tops.repeat(np.diff(table_start, append=logs.shape[-1]), axis=-1)
        return cls.of(np.exp(logs), table_start, logs), tops

    @property
    def logs(self) -> Floats:
        if self._logs is None:
            self._logs = log(self.values)
        return self._logs

    @cached_property
    def positive(self) -> Flags:
        """The entries that are not zero in every vector. Empty if that is all of them."""
        flags = (self.values > 0 if self.floors.all() else self.logs > -np.inf).any(axis=0)
        return np.empty(0, bool) if flags.all() else np.asarray(flags)

    def pick(self, start: int, stop: int) -> Parameters:
        if stop - start == len(self.values):
            return self
        logs = None if self._logs is None else self._logs[start:stop]
        return Parameters(self.values[start:stop], self.floors[start:stop], logs)

    def plus(self, more: Parameters) -> Parameters:
        """Every vector with its own vector of `more` after it, or the only one."""

        def joined(own: Floats, other: Floats) -> Floats:
            return np.hstack([own, other.repeat(len(own) // len(other), axis=0)])

        logs = joined(self.logs, more.logs)
        return Parameters(joined(self.values, more.values), joined(self.floors, more.floors), logs)
