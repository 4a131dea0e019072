"""Tables over clusters of variables, in logarithms, and the messages between them.

A message changes the tables in place, and never the score that they give a joint state together.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Floats, Ints, runs, starts_of
from sepset.core.compiler import helper, kernel
from sepset.core.exponential import exp, log_sums_of_runs
from sepset.core.factor_graph import FactorGraph, Factors, Incidence
from sepset.core.logarithms import ln
from sepset.core.machine import require_memory
from sepset.inference.approximate.buckets import Buckets, laid_out, spell_out
from sepset.inference.approximate.field import Contradiction, Field
from sepset.inference.propagation import schedules
from sepset.inference.propagation.schedules import Schedule

SECONDS_AN_ENTRY, SECONDS_A_MESSAGE = 4e-9, 8e-8


class Scratch(NamedTuple):
    """Apart from `stride`, each is as long as the largest cluster."""

    stride: Ints
    index_of: Ints
    terms: Floats
    sums: Floats
    first: Floats
    second: Floats

    @classmethod
    def of(cls, clusters: FactorGraph) -> Scratch:
        size = clusters.arrays.size.max()
        return cls(
            np.zeros(clusters.variable_count, np.int64),
            np.empty(size, np.int64),
            *np.empty((4, size)),
        )


class ClusterGraph(NamedTuple):
    clusters: FactorGraph
    separators: FactorGraph
    """A factor for each link."""
    ends: Ints
    """The two clusters of each link."""
    home: Ints
    """The cluster that holds each of the field's factors."""
    holder: Ints
    """A cluster that holds each variable."""

    @classmethod
    def of(cls, buckets: Buckets) -> ClusterGraph:
        """Each mini-bucket is linked to its parent, and by its own variable to its next sibling."""
        own, arrays = buckets.own, buckets.clusters.arrays
        children, elder = np.flatnonzero(buckets.parent >= 0), np.flatnonzero(own[1:] == own[:-1])
        ends = np.column_stack(
            [np.append(elder, children), np.append(elder + 1, buckets.parent[children])]
        )
        first = np.append(arrays.start[elder + 1] - 1, arrays.start[children])
        widths = np.append(np.ones_like(elder), np.diff(arrays.start)[children] - 1)
        # Backwards and then forwards, the links run towards the roots and then away.
        turns = np.argsort(ends[:, 0], kind="stable")[::-1]
        members = arrays.variable[runs(first[turns], widths[turns])]
        separators = laid_out(arrays.cards, starts_of(widths[turns]), members)
        return cls(buckets.clusters, separators, ends[turns], buckets.home, holders(buckets))

    @property
    def seconds(self) -> float:
        """For a message each way over every link."""
        entries = float(self.clusters.arrays.size[self.ends].sum())
        return 1.5 * SECONDS_AN_ENTRY * entries + 4 * SECONDS_A_MESSAGE * len(self.ends) + 2e-5


def holders(buckets: Buckets) -> Ints:
    holder = np.empty(buckets.clusters.variable_count, np.int64)
    holder[buckets.own] = np.arange(len(buckets.parent))
    return holder


def singles(field: Field) -> Factors:
    """A table for each variable, laid out as its states are."""
    return laid_out(field.cards, np.arange(field.count + 1), np.arange(field.count)).arrays


def tables_of(
    field: Field, clusters: FactorGraph, home: Ints, holder: Ints, scratch: Scratch
) -> Floats:
    size = float(clusters.arrays.size.sum(dtype=float))
    require_memory(
        16 * size + 48 * len(scratch.terms), "This cluster graph", "Use a smaller cluster_size."
    )
    tables = np.zeros(int(size))
    add_tables(clusters.arrays, tables, field.graph.arrays, field.logs, home, scratch)
    add_tables(clusters.arrays, tables, singles(field), field.unary, holder, scratch)
    return tables


class Propagation:
    """Sum-product or max-product on a cluster graph; or `dual` updates, which lower a bound."""

    def __init__(
        self,
        field: Field,
        graph: ClusterGraph,
        schedule: Schedule,
        *,
        maximise: bool,
        dual: bool = False,
    ) -> None:
        self.field, self.graph, self.seconds = field, graph, graph.seconds
        self._weight, self.iterations = float(not maximise), 0
        self.scratch, count = Scratch.of(graph.clusters), len(graph.ends)
        self.tables = tables_of(field, graph.clusters, graph.home, graph.holder, self.scratch)
        self.sent = np.zeros(0 if dual else graph.separators.arrays.size.sum())
        self._synchronous, self._turns, self._around = (
            schedule == "synchronous",
            np.arange(count),
            schedules.NOBODY,
        )
        self._urgency = schedules.all_urgent(count * (schedule == "residual"))
        if count and schedule in ("tree", "residual"):
            links = laid_out(
                np.ones(graph.clusters.factor_count, np.int64),
                2 * np.arange(count + 1),
                graph.ends.ravel(),
            )
            self._around = links.incidence
            self._turns = schedules.outwards(links) if schedule == "tree" else self._turns

    def iterate(self, damping: float) -> float:
        graph, heard = self.graph, self.tables.copy() if self._synchronous else self.tables
        change = _exchange(
            graph.clusters.arrays,
            graph.separators.arrays,
            graph.ends,
            self._turns,
            heard,
            self.tables,
            self.sent,
            self._weight,
            damping,
            self.iterations,
            self._urgency,
            self._around,
            self.scratch,
        )
        self.iterations += 1
        if change == np.inf:
            raise Contradiction
        return float(self._urgency[1]) if self._urgency.size else change

    @property
    def beliefs(self) -> Floats:
        """By state, in logarithms that lack a constant."""
        found, graph = np.empty(len(self.field.unary)), self.graph
        project_tables(
            graph.clusters.arrays,
            self.tables,
            singles(self.field),
            found,
            graph.holder,
            self._weight,
            self.scratch,
        )
        if (self.field.best_of(found) == -np.inf).any():
            raise Contradiction
        return found

    def log_sums(self) -> tuple[Floats, Floats]:
        """Terms whose total, at a fixed point, is the estimate of ln Z."""
        graph = self.graph
        return _log_sums(graph.clusters, self.tables), -_log_sums(graph.separators, self.sent)


def _log_sums(graph: FactorGraph, tables: Floats) -> Floats:
    return log_sums_of_runs(tables, starts_of(graph.arrays.size))


@helper
def absorb(
    whole: Factors,
    cluster: int,
    tables: Floats,
    part: Factors,
    factor: int,
    logs: Floats,
    scratch: Scratch,
) -> None:
    """Add a table, from the start of `logs`, to a cluster's."""
    index, table = scratch.index_of, tables[whole.offset[cluster] :]
    spell_out(whole, cluster, part, factor, scratch.stride, index)
    for entry in range(whole.size[cluster]):
        table[entry] += logs[np.uint64(index[entry])]


@helper
def project(
    whole: Factors,
    cluster: int,
    table: Floats,
    part: Factors,
    factor: int,
    weight: float,
    out: Floats,
    scratch: Scratch,
) -> None:
    """weight x ln of the sum of exp(table / weight), onto a factor's scope. Zero maximises."""
    index, terms, sums = scratch.index_of, scratch.terms, scratch.sums
    size, kept = whole.size[cluster], part.size[factor]
    spell_out(whole, cluster, part, factor, scratch.stride, index)
    scale = 1 / weight if weight else 1.0
    for place in range(kept):
        out[place], sums[place] = -np.inf, 0.0
    for entry in range(size):
        terms[entry] = table[entry] * scale
        out[np.uint64(index[entry])] = max(out[np.uint64(index[entry])], terms[entry])
    if weight:
        for entry in range(size):
            terms[entry] -= out[np.uint64(index[entry])]
        for entry in range(size):
            terms[entry] = exp(terms[entry])  # Infinity less itself gives zero here.
        for entry in range(size):
            sums[np.uint64(index[entry])] += terms[entry]
        for place in range(kept):
            out[place] = weight * (out[place] + ln(sums[place]))


@kernel
def add_tables(
    whole: Factors, tables: Floats, part: Factors, logs: Floats, home: Ints, scratch: Scratch
) -> None:
    for factor in range(home.size):
        absorb(whole, home[factor], tables, part, factor, logs[part.offset[factor] :], scratch)


@kernel
def project_tables(
    whole: Factors,
    tables: Floats,
    part: Factors,
    out: Floats,
    home: Ints,
    weight: float,
    scratch: Scratch,
) -> None:
    for factor in range(home.size):
        table = tables[whole.offset[home[factor]] :]
        project(
            whole, home[factor], table, part, factor, weight, out[part.offset[factor] :], scratch
        )


@kernel
def _exchange(
    clusters: Factors,
    separators: Factors,
    ends: Ints,
    turns: Ints,
    heard: Floats,
    tables: Floats,
    sent: Floats,
    weight: float,
    damping: float,
    iteration: int,
    urgency: Floats,
    around: Incidence,
    scratch: Scratch,
) -> float:
    """Both ends of each link come to agree. With no `sent` they meet halfway, which is the dual."""
    largest, to_second, to_first = 0.0, scratch.first, scratch.second
    for turn in range(turns.size):
        link = turns[schedules.next_unit(urgency, turns.size, iteration, turn)]
        a, b, size, old = (
            ends[link, 0],
            ends[link, 1],
            separators.size[link],
            separators.offset[link],
        )
        project(
            clusters, a, heard[clusters.offset[a] :], separators, link, weight, to_second, scratch
        )
        project(
            clusters, b, heard[clusters.offset[b] :], separators, link, weight, to_first, scratch
        )
        top_a = top_b = -np.inf
        for i in range(size):
            if to_second[i] + to_first[i] > -np.inf:
                top_a, top_b = max(top_a, to_second[i]), max(top_b, to_first[i])
        if top_a == -np.inf:
            return np.inf
        change = 0.0
        for i in range(size):
            if to_second[i] + to_first[i] == -np.inf:
                change = max(change, 1.0 if max(to_second[i], to_first[i]) > -np.inf else 0.0)
                to_second[i] = to_first[i] = -np.inf
                if sent.size:
                    sent[old + i] = -np.inf
            elif sent.size:
                from_a, from_b = (
                    to_second[i] - top_a - sent[old + i],
                    to_first[i] - top_b - sent[old + i],
                )
                # An entry that is too small to matter at either end may take for ever to settle.
                matters = max(to_second[i] - top_a, to_first[i] - top_b, sent[old + i]) > -30
                change = max(change, abs(from_a), abs(from_b)) if matters else change
                to_second[i], to_first[i] = (1 - damping) * from_a, (1 - damping) * from_b
                sent[old + i] += to_second[i] + to_first[i]
            else:
                half = (to_second[i] - top_a - to_first[i] + top_b) / 2
                to_second[i], to_first[i] = half, -half
        absorb(clusters, b, tables, separators, link, to_second, scratch)
        absorb(clusters, a, tables, separators, link, to_first, scratch)
        largest = max(largest, change)
        if urgency.size:
            schedules.set_urgency(urgency, link, damping * change)
            for end in (a, b):
                schedules.alert(urgency, around, end, link, change)
    return largest
