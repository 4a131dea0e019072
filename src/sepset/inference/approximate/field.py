"""What evidence leaves of a factor graph: the form that approximate engines take."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints, ints, starts_of
from sepset.core.compiler import kernel
from sepset.core.exponential import normalised_runs
from sepset.core.factor_graph import NO_CHILD, FactorGraph, Factors, Parameters
from sepset.core.machine import require_memory
from sepset.inference.approximate.shapes import shapes_of
from sepset.inference.exact import support
from sepset.inference.exact.ordering import Order, Skeleton, best_order
from sepset.inference.exact.solver import Problem
from sepset.inference.exact.support import Domains
from sepset.models.base import Numbering


class Contradiction(Exception):
    """No joint state is possible. The verbs turn this into an error that names the evidence."""


class Source(NamedTuple):
    """Where a field's parts are in the graph that it was cut from."""

    graph: FactorGraph
    variables: Ints
    factors: Ints
    places: Ints
    """For each state, its place in the vector over all of the source's states."""
    settled: Ints
    """For each of the source's variables, its only state, or -1."""


@dataclass(frozen=True, eq=False)
class Field:
    """Variables with two or more states, and factors over two or more of those.

    A joint state's score is `constant`, plus its states' `unary`, plus its entries of `logs`. Only
    barren factors have a child: nothing is known about it, so it can be drawn after the rest.
    """

    graph: FactorGraph
    logs: Floats
    unary: Floats
    constant: float
    source: Source
    layout: Numbering | None = None
    """The source's names, if that is a model."""

    @classmethod
    def of(cls, problem: Problem, wanted: Iterable[int] | None, layout: Numbering) -> Field:
        """Without the barren variables that are not wanted. None wants them all."""
        graph, parameters = problem.graph, problem.parameters
        domains, factors = Domains.of(graph, problem.states), np.ones(graph.factor_count, bool)
        bearing, child = problem.states >= 0, graph.arrays.child
        needed = bearing.copy()
        needed[slice(None) if wanted is None else ints(wanted)] = True
        support.narrow(graph, factors.copy(), bearing, factors[:0], domains)
        if not support.narrow(graph, factors, needed, parameters.positive, domains):
            raise Contradiction
        # A barren variable with one possible state takes it for certain.
        child = np.where((child == NO_CHILD) | bearing[child], NO_CHILD, child)
        factors &= (child == NO_CHILD) | (domains.sizes[child] > 1)
        arrays = graph.arrays._replace(child=child)
        nothing = np.zeros(graph.state_start[-1])
        whole = cls(graph, parameters.logs[0], nothing, problem.log_scale, _NO_SOURCE, layout)
        free = needed & (domains.sizes > 1)
        if (domains.sizes < arrays.cards)[free].any() and shapes_of(graph, whole.logs).max() > 0:
            # Leaving states out would spoil a distance between them, so they get weight zero.
            whole = replace(whole, unary=np.where(domains.flags(), 0, -np.inf))
            domains = Domains.of(graph, np.where(domains.sizes > 1, -1, domains.lowest()))
        return whole._cut(arrays, domains, factors, free)

    def restricted(self, allowed: Flags) -> Field:
        """With only the flagged states, and of those only the ones that zeros leave possible."""
        graph, factors = self.graph, np.ones(self.graph.factor_count, bool)
        domains, needed = Domains.allowing(graph, allowed & self.possible), self.everything
        if not (
            domains.sizes.all() and support.narrow(graph, factors, needed, self.positive, domains)
        ):
            raise Contradiction
        arrays = graph.arrays._replace(child=np.full(graph.factor_count, NO_CHILD))
        return replace(self, layout=None)._cut(arrays, domains, factors, domains.sizes > 1)

    def holding(self, states: Ints, held: Flags) -> Field:
        """With the flagged variables in these states."""
        allowed = ~held[self.variable_of]
        allowed[(self.first + states)[held]] = True
        return self.restricted(allowed)

    def halves(self) -> list[tuple[Field, float]]:
        """Two parts that share no factor, or none if all is connected.

        Each has its share of what budget is left. The smaller is first, and so leaves the other
        whatever it does not need.
        """
        part = support.parts_of(self.graph, self.everything)
        sizes = np.bincount(part)
        if sizes.max() == self.count:
            return []
        largest_first = np.argsort(-sizes, kind="stable")
        before = starts_of(sizes[largest_first])[:-1]
        first = np.isin(
            part, largest_first[before < min(self.count / 2, before[np.count_nonzero(sizes) - 1])]
        )
        smaller, larger = sorted(map(self.part, (first, ~first)), key=lambda half: half.entries)
        return [(smaller, max(0.1, smaller.entries / self.entries)), (larger, 1)]

    def part(self, variables: Flags) -> Field:
        """Those variables and the factors that have no others, without the constant."""
        graph, bare = self.graph, replace(self, constant=0.0, layout=None)
        domains = Domains.of(graph, np.full(self.count, -1))
        return bare._cut(graph.arrays, domains, ~graph.touching(~variables), variables)

    def _cut(self, arrays: Factors, domains: Domains, factors: Flags, free: Flags) -> Field:
        graph, cards = self.graph, domains.sizes[free]
        kept = domains.flags() & free.repeat(arrays.cards)
        places = np.flatnonzero(kept)
        settled = np.where(domains.sizes == 1, domains.lowest(), -1)
        first = np.where(free, starts_of(domains.sizes * free)[:-1], -1)
        unary = np.append(
            self.unary[places], self.unary[(self.first + settled)[settled >= 0]].sum()
        )
        offset, spare = (
            np.empty(graph.factor_count, np.int64),
            np.empty(arrays.size.max(initial=1), np.int64),
        )
        logs = self.logs[:0].copy()
        for filling in (False, True):
            copies = np.zeros(len(self.logs), np.int64)
            size = _slice(
                arrays,
                self.logs,
                domains,
                factors,
                first,
                filling,
                copies,
                spare,
                offset,
                logs,
                unary,
            )
            if not filling:
                require_memory(24 * size, "The model's tables under this evidence", "Observe less.")
                logs = np.empty(size)
        factors = offset >= 0
        members = factors[graph.owner] & free[arrays.variable]
        number = np.append(free.cumsum() - 1, NO_CHILD)
        start = starts_of(np.bincount(graph.owner[members], minlength=len(factors))[factors])
        smaller = FactorGraph(
            cards,
            start,
            number[arrays.variable[members]],
            offset[factors],
            number[arrays.child[factors]],
        )
        source = Source(graph, np.flatnonzero(free), np.flatnonzero(factors), places, settled)
        field = Field(smaller, logs, unary[:-1], self.constant + unary[-1], source, self.layout)
        if field.constant == -math.inf or (field.best_of(field.unary) == -math.inf).any():
            raise Contradiction
        return field

    @property
    def count(self) -> int:
        return self.graph.variable_count

    @property
    def cards(self) -> Ints:
        return self.graph.arrays.cards

    @property
    def first(self) -> Ints:
        """The place of each variable's first state."""
        return self.graph.state_start[:-1]

    @property
    def everything(self) -> Flags:
        return np.ones(self.count, bool)

    @cached_property
    def variable_of(self) -> Ints:
        return np.arange(self.count).repeat(self.cards)

    @property
    def possible(self) -> Flags:
        return self.unary > -np.inf

    @cached_property
    def positive(self) -> Flags:
        """As `Parameters.positive`."""
        flags = self.logs > -np.inf
        return flags[:0] if flags.all() else flags

    @property
    def has_zeros(self) -> bool:
        return bool(self.positive.size or not self.possible.all())

    @cached_property
    def finite(self) -> tuple[Floats, Floats]:
        """`logs` and `unary`, with each zero a `penalty` below all else."""
        if not self.has_zeros:
            return self.logs, self.unary
        lowest = np.min(self.logs, where=self.logs > -np.inf, initial=0)
        lowest += min(0, self.unary[self.possible].min()) - self.penalty
        return np.maximum(self.logs, lowest), np.maximum(self.unary, lowest)

    @cached_property
    def penalty(self) -> float:
        """More than all the other entries could make up for."""
        gaps = (self.best_of(self.unary)[self.variable_of] - self.unary)[self.possible]
        return float(1000 + self.spreads.sum() + gaps.sum())

    @cached_property
    def strength(self) -> float:
        """The usual spread of a factor."""
        return float(self.spreads.mean()) if self.spreads.any() else 1.0

    @cached_property
    def entries(self) -> float:
        """In all factors and variables, counting a shared table each time."""
        return float(self.graph.arrays.size.sum() + len(self.unary))

    @cached_property
    def shapes(self) -> Ints:
        return shapes_of(self.graph, self.logs)

    @cached_property
    def spreads(self) -> Floats:
        """How far each factor's entries lie apart, leaving out its zeros."""
        finite = np.where(self.logs > -np.inf, self.logs, np.nan)
        return np.nan_to_num(self.by_factor(np.fmax, finite) - self.by_factor(np.fmin, finite))

    def by_factor(self, reduce: np.ufunc, values: Floats) -> Floats:
        """For each factor, those of `values` that lie where its table does, reduced to one."""
        offset = self.graph.arrays.offset
        opens = np.zeros(len(values), bool)
        opens[offset] = True
        starts = np.flatnonzero(opens)
        return np.asarray(reduce.reduceat(values, starts)[np.searchsorted(starts, offset)])

    @cached_property
    def skeleton(self) -> Skeleton:
        return Skeleton.of(self.graph, self.everything)

    @cached_property
    def rough_order(self) -> Order:
        return best_order(self.skeleton, 0)

    @cached_property
    def order(self) -> Order:
        """An elimination order, found with little effort."""
        return best_order(self.skeleton, 1e7, self.rough_order)

    @cached_property
    def problem(self) -> Problem:
        """For the exact engine."""
        own, count = self.graph.arrays, self.count
        offset = np.concatenate([own.offset, len(self.logs) + self.first])
        start = np.concatenate([own.start, own.start[-1] + 1 + np.arange(count)])
        variable = np.concatenate([own.variable, np.arange(count)])
        graph = FactorGraph(own.cards, start, variable, offset, np.full(len(offset), NO_CHILD))
        starts = np.unique(offset)
        parameters, tops = Parameters.scaled(np.concatenate([self.logs, self.unary]), starts)
        scale = self.constant + float(tops[np.searchsorted(starts, offset)].sum())
        return Problem(graph, parameters, np.full(count, -1), scale)

    def entries_at(self, states: Ints) -> Ints:
        """The place in `logs` of each factor's entry for this joint state."""
        own = self.graph.arrays
        return np.diff(starts_of(states[own.variable] * own.stride)[own.start]) + own.offset

    def score(self, states: Ints) -> float:
        tables = self.logs[self.entries_at(states)].sum()
        return float(self.constant + self.unary[self.first + states].sum() + tables)

    def crossed(self, states: Ints, other: Ints) -> Ints:
        """Where two joint states differ in parts that share no factor, the better of each part."""
        part, own = support.parts_of(self.graph, differ := states != other), self.graph.arrays
        logs, unary = self.finite
        gains = np.bincount(
            part, unary[self.first + other] - unary[self.first + states], self.count
        )
        home = np.maximum.reduceat(np.where(differ, part, 0)[own.variable], own.start[:-1])
        gains += np.bincount(
            home, logs[self.entries_at(other)] - logs[self.entries_at(states)], self.count
        )
        return np.where(gains[part] > 0, other, states)

    def best_of(self, by_state: Floats) -> Floats:
        return np.maximum.reduceat(by_state, self.first)

    def best_states(self, by_state: Floats) -> Ints:
        tops = np.flatnonzero(by_state == self.best_of(by_state)[self.variable_of])
        return tops[np.searchsorted(tops, self.first)] - self.first

    def normalised(self, logs: Floats) -> Floats:
        """Each variable's probabilities, from logarithms that lack a constant."""
        return normalised_runs(logs, self.graph.state_start)

    # Back to the source.

    def source_states(self, states: Ints) -> Ints:
        """The last axis of `states` is the variables. One that was pruned gets -1."""
        graph, variables, _, places, settled = self.source
        found = np.empty((*states.shape[:-1], len(settled)), np.int64)
        found[:] = settled
        found[..., variables] = places[self.first + states] - graph.state_start[variables]
        return found

    def source_vector(self, by_state: Floats, certain: float = 1.0) -> Floats:
        """Zero for the states that were left out, and `certain` for the settled ones."""
        graph, _, _, places, settled = self.source
        found = np.zeros(graph.state_start[-1])
        found[places] = by_state
        found[(graph.state_start[:-1] + settled)[settled >= 0]] = certain
        return found

    def numbers(self, names: Iterable[str], where: str) -> Ints:
        """Of those of the model's variables that are in the field."""
        assert self.layout
        wanted, own = ints(self.layout.number(name, where) for name in names), self.source.variables
        places = np.searchsorted(own, wanted)
        return np.asarray(places[np.append(own, -1)[places] == wanted])


_NO_SOURCE = Source(FactorGraph.of((), (), ()), ints(()), ints(()), ints(()), ints(()))


@kernel
def _slice(
    graph: Factors,
    logs: Floats,
    domains: Domains,
    factors: Flags,
    first: Ints,
    filling: bool,
    copies: Ints,
    entry: Ints,
    offset: Ints,
    tables: Floats,
    unary: Floats,
) -> int:
    """Give the size of the new tables, and if `filling` fill them. Whole tables stay shared.

    A factor that keeps one variable goes into `unary`, and one with none into its last entry.
    """
    used = 0
    for factor in range(factors.size):
        start, stop, old = graph.start[factor], graph.start[factor + 1], graph.offset[factor]
        arity, size, place = 0, 1, unary.size - 1
        for i in range(start, stop):
            size *= domains.sizes[graph.variable[i]]
            if first[graph.variable[i]] >= 0:
                arity, place = arity + 1, first[graph.variable[i]]
        offset[factor] = used if arity > 1 and factors[factor] else -1
        if not factors[factor]:
            continue
        whole = size == graph.size[factor]
        if arity > 1:
            if whole and copies[old] and graph.size[copies[old] - 1] == size:
                offset[factor] = offset[copies[old] - 1]
                continue
            if whole:
                copies[old] = factor + 1
            used += size
        if not filling:
            continue
        entry[0], length = old, 1
        for i in range(stop - 1, start - 1, -1):
            variable = graph.variable[i]
            for state in range(domains.sizes[variable] - 1, -1, -1):
                step = domains.live[domains.first[variable] + state] * graph.stride[i]
                for j in range(length):
                    entry[np.uint64(state * length + j)] = entry[np.uint64(j)] + step
            length *= domains.sizes[variable]
        for j in range(size):
            if arity > 1:
                tables[np.uint64(offset[factor] + j)] = logs[np.uint64(entry[j])]
            else:
                unary[place + j] += logs[entry[j]]
    return used
