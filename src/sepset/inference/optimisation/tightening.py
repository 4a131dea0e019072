"""Dual decomposition into larger parts: mini-buckets, or short cycles on top of the factors."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints, ints, runs, starts_of
from sepset.core.factor_graph import NO_CHILD
from sepset.inference.approximate.buckets import laid_out
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.field import Field
from sepset.inference.optimisation.dual import Dual
from sepset.inference.propagation import clusters as c
from sepset.inference.propagation.clusters import ClusterGraph, Propagation

_MOST_STEPS = 30
"""For each cycle that is wanted, so that a search of a graph with few ends soon."""


class Tightened:
    """Answers as `Dual` does."""

    def __init__(self, field: Field, graph: ClusterGraph) -> None:
        self.field, self._plain = field, Dual(field)
        self.parts = Propagation(field, graph, "sequential", maximise=True, dual=True)
        self.seconds = graph.seconds

    def iterate(self, count: int) -> None:
        for _ in range(2 * count):
            self.parts.iterate(0.0)

    def bounds(self) -> Floats:
        field, beliefs = self.field, self.parts.beliefs
        tops = np.maximum.reduceat(self.parts.tables, self.parts.graph.clusters.arrays.offset)
        return np.asarray(
            field.constant + tops.sum() + beliefs - field.best_of(beliefs)[field.variable_of]
        )

    def decodings(self) -> list[Ints]:
        return [self._plain.improved(self.field.best_states(self.parts.beliefs))]

    def restricted(self, allowed: Flags) -> Tightened:
        other, parts = copy(self), copy(self.parts)
        other.parts, parts.tables = parts, parts.tables.copy()
        mask, graph = np.where(allowed, 0, -np.inf), parts.graph
        c.add_tables(
            graph.clusters.arrays,
            parts.tables,
            c.singles(self.field),
            mask,
            graph.holder,
            parts.scratch,
        )
        return other


def sharpened(field: Field, budget: Budget) -> Field | None:
    """The same scores, moved among factors and short cycles until each has nearly the same best.

    Where factors are strong and at odds, mini-buckets of that form lose far less by splitting.
    """
    if (
        field.graph.arrays.child != NO_CHILD
    ).any() or 2e-5 * field.graph.factor_count > budget.left:
        return None
    if not (graph := with_cycles(field, budget.left / 40)):
        return None
    tightened, own, count = Tightened(field, graph), graph.clusters.arrays, field.count
    for _ in replace(budget, iterations=300).turns(tightened.seconds, "Tightening"):
        tightened.iterate(1)
    unary, logs = np.split(tightened.parts.tables, [len(field.unary)])
    return replace(
        field,
        graph=laid_out(own.cards, own.start[count:] - count, own.variable[count:]),
        logs=logs,
        unary=unary,
    )


def with_cycles(field: Field, seconds: float) -> ClusterGraph | None:
    """Variables, factors, and as many short cycles as an iteration of so long allows, if any."""
    graph, count, own = field.graph, field.count, field.graph.arrays
    most = int(seconds / (32 * c.SECONDS_A_MESSAGE))
    cycles = list(islice(filter(None, islice(_cycles(field), _MOST_STEPS * most)), most))
    sizes = np.array(graph.sizes_of(scope for scope, _ in cycles), float)
    turns = np.argsort(sizes, kind="stable")
    cycles = [
        cycles[turn]
        for turn in np.sort(turns[12 * c.SECONDS_AN_ENTRY * sizes[turns].cumsum() < seconds])
    ]
    if not cycles:
        return None
    widths = np.concatenate(
        [np.ones(count, int), np.diff(own.start), ints(len(s) for s, _ in cycles)]
    )
    members = np.concatenate(
        [np.arange(count), own.variable, ints(v for s, _ in cycles for v in s)]
    )
    parts, first_cycle = laid_out(own.cards, starts_of(widths), members), count + graph.factor_count
    edges = ints(count + factor for _, factors in cycles for factor in factors)
    around = first_cycle + np.arange(len(cycles)).repeat(ints(len(each) for _, each in cycles))
    # A link's separator is the whole of its first end.
    ends = np.column_stack([np.append(own.variable, edges), np.append(count + graph.owner, around)])
    ends = ends[
        np.argsort(np.minimum.reduceat(members, parts.arrays.start[:-1])[ends[:, 0]], kind="stable")
    ]
    inner = widths[ends[:, 0]]
    separators = laid_out(
        own.cards, starts_of(inner), members[runs(parts.arrays.start[ends[:, 0]], inner)]
    )
    return ClusterGraph(parts, separators, ends, np.arange(count, first_cycle), np.arange(count))


def _cycles(field: Field) -> Iterator[tuple[list[int], list[int]] | None]:
    """Triangles, and squares with no diagonal: their variables and factors. None is a step."""
    joining: list[dict[int, list[int]]] = [{} for _ in range(field.count)]
    for factor, scope in enumerate(field.graph.scopes):
        for a, b in (scope, scope[::-1]) if len(scope) == 2 else ():
            joining[a].setdefault(b, []).append(factor)
    for a, near in enumerate(joining):
        for b, d in combinations([other for other in near if other > a], 2):
            if d in joining[b]:
                yield [a, b, d], near[b] + near[d] + joining[b][d]
                continue
            for far in joining[b]:
                closes = far > a and far in joining[d] and far not in near
                yield (
                    ([a, b, far, d], near[b] + near[d] + joining[b][far] + joining[d][far])
                    if closes
                    else None
                )
