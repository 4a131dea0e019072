"""Compile an elimination order to the steps that `lanes.py` runs."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Flags, Ints
from sepset.core.factor_graph import FactorGraph
from sepset.core.vectors import LANES
from sepset.inference.exact import lanes
from sepset.inference.exact.lanes import NO_FACTOR, ONES, Circuit


class _Operand(NamedTuple):
    """A step's table, or a factor that is the same for every row."""

    source: int
    first: int
    strides: dict[int, int]


_FEW_STATES = 5
"""Summing over so few states, in all lanes at once, beats looking up each lane's own."""

_ALL_ONES = _Operand(ONES, 0, {})
_NOTHING = _Operand(NO_FACTOR, 0, {})


def compile_circuit(
    graph: FactorGraph, order: Ints, sliced: Flags, indicated: Flags, own_from: int
) -> Circuit:
    """`order` eliminates all that is not `sliced`. Each `indicated` variable gets a step."""
    builder = _Builder(graph)
    rank = {variable: place for place, variable in enumerate(order.tolist())}
    tables: list[list[_Operand]] = [[] for _ in range(len(rank) + 1)]
    factors: list[list[_Operand]] = [[] for _ in range(len(rank) + 1)]

    def bucket(operand: _Operand) -> int:
        return min(map(rank.__getitem__, operand.strides), default=len(rank))

    strides = iter(graph.arrays.stride.tolist())
    gathered: dict[frozenset[int], list[_Operand]] = {}
    for number, scope in enumerate(graph.scopes):
        every = dict(zip(scope, strides, strict=False))
        axes = {v: stride for v, stride in every.items() if v in rank}
        factor = _Operand(number, int(graph.arrays.offset[number]), axes)
        builder.observed.append({v: stride for v, stride in every.items() if sliced[v]})
        if factor.first >= own_from:
            tables[bucket(factor)].append(builder.load(factor))
        elif builder.observed[-1]:
            gathered.setdefault(frozenset(axes), []).append(factor)
        else:
            factors[bucket(factor)].append(factor)
    for group in gathered.values():
        tables[bucket(group[0])].append(builder.gather(group))
    for variable, place in rank.items():
        if indicated[variable]:
            tables[place].append(builder.indicate(variable))
        message = builder.eliminate(variable, tables[place], factors[place])
        tables[bucket(message)].append(message)
    builder.eliminate(-1, tables[-1], factors[-1])
    steps, terms = np.array(builder.steps), np.concatenate(builder.terms)
    owner = np.arange(len(steps)).repeat(steps[:, lanes.TERMS]) << 32
    by_left, by_right = (terms[np.argsort(owner + terms[:, i], kind="stable")] for i in (1, 2))
    lists = [terms[:, :3], by_left[:, [0, 3, 2]], by_right[:, [0, 3, 1]]]
    return Circuit(steps, np.ascontiguousarray(lists), sliced.copy())


class _Builder:
    def __init__(self, graph: FactorGraph) -> None:
        self.cards = graph.cards
        self.steps: list[tuple[int, ...]] = [(lanes.CONTRACT, 0, 1, NO_FACTOR, ONES, ONES, 0, 0)]
        self.observed: list[dict[int, int]] = []
        """By factor, the strides of its sliced variables."""
        self.terms: list[np.ndarray] = []
        self.term_count = 0
        self.register_count = 1

    def indicate(self, variable: int) -> _Operand:
        table = self._allocate([variable])
        return self._step(lanes.INDICATE, table, variable)

    def load(self, factor: _Operand) -> _Operand:
        return self._step(lanes.LOAD, self._allocate(reversed(factor.strides)), factor.source)

    def gather(self, factors: list[_Operand]) -> _Operand:
        """The product of factors over the same axes, each at every row's observed states."""
        table, choices = _ALL_ONES, []
        for factor in factors:
            observed = self.observed[factor.source]
            if len(observed) == 1 and self.cards[min(observed)] <= _FEW_STATES:
                choices.append(factor._replace(strides=factor.strides | observed))
                continue
            previous = table.source
            table = self._allocate(factor.strides) if previous == ONES else table
            self._add_terms(list(reversed(table.strides)), factor)  # In the registers' order.
            table = self._step(lanes.GATHER, table, factor.source, previous)
        for factor in choices:
            [variable] = self.observed[factor.source]
            chosen = self._contract(self.indicate(variable), _ALL_ONES, factor, variable)
            table = chosen if table is _ALL_ONES else self._contract(table, chosen, _NOTHING, -1)
        return table

    def eliminate(self, variable: int, tables: list[_Operand], factors: list[_Operand]) -> _Operand:
        """Multiply everything and sum `variable` out. A step takes two tables and one factor."""
        tables = sorted(tables, key=self._size, reverse=True)
        factors = sorted(factors, key=self._size, reverse=True)
        while len(tables) > 2 or len(factors) > 1:
            # Small things first. Looking only at the few smallest keeps a hub's cost linear.
            few = [*tables[-4:], _ALL_ONES, _ALL_ONES]
            factor = factors[-1] if len(factors) > 1 else _NOTHING
            pairs = combinations(few if len(factors) > 1 else tables[-4:], 2)
            left, right = min(pairs, key=lambda pair: self._size(*pair, factor))
            if factors and self._size(left, right, factors[-1]) == self._size(left, right, factor):
                factor = factors.pop()
            tables[-4:] = [each for each in tables[-4:] if each is not left and each is not right]
            tables.append(self._contract(left, right, factor, -1))
        left, right, *_ = *tables, _ALL_ONES, _ALL_ONES
        return self._contract(left, right, factors[0] if factors else _NOTHING, variable)

    def _contract(self, left: _Operand, right: _Operand, factor: _Operand, summed: int) -> _Operand:
        axes = {**left.strides, **right.strides, **factor.strides}
        table = self._allocate(axis for axis in axes if axis != summed)
        self._add_terms(
            [*reversed(table.strides), *axes.keys() & {summed}], factor, left, right, table
        )
        return self._step(lanes.CONTRACT, table, factor.source, left.source, right.source)

    def _size(self, *operands: _Operand) -> int:
        return prod(self.cards[v] for v in {v for operand in operands for v in operand.strides})

    def _allocate(self, axes: Iterable[int]) -> _Operand:
        strides, size = {}, 1
        for axis in axes:
            strides[axis] = size * LANES
            size *= self.cards[axis]
        self.register_count += size
        return _Operand(ONES, (self.register_count - size) * LANES, strides)

    def _add_terms(self, axes: list[int], *operands: _Operand) -> None:
        """One term for each combination of states, holding each operand's place for it."""
        operands += (_ALL_ONES,) * (4 - len(operands))
        states = np.indices([self.cards[axis] for axis in axes] or [1])
        strides = [[each.strides.get(axis, 0) for each in operands] for axis in axes or [-1]]
        terms = states.reshape(len(states), -1).T @ strides + [each.first for each in operands]
        self.terms.append(terms.astype(np.uint32))

    def _step(
        self, kind: int, table: _Operand, source: int, left: int = ONES, right: int = ONES
    ) -> _Operand:
        first = self.term_count
        self.term_count += len(self.terms[-1]) if kind in (lanes.GATHER, lanes.CONTRACT) else 0
        size = self._size(table)
        each = self.term_count - first
        self.steps.append((kind, table.first // LANES, size, source, left, right, first, each))
        return table._replace(source=len(self.steps) - 1)
