"""Weighted mini-buckets: bounds on ln Z and on maxima, and a proposal for sampling.

By Hölder's inequality, a sum of a product is at most the product of its parts' power sums, if
their weights add up to one. With one weight above one and the others negative, it is at least that.
"""

from __future__ import annotations

import math

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints
from sepset.core.compiler import helper, kernel
from sepset.core.factor_graph import Factors
from sepset.inference.approximate.buckets import Buckets, mini_buckets
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.field import Contradiction, Field
from sepset.inference.propagation import clusters as c
from sepset.inference.propagation.clusters import Scratch, absorb, project

_MOST_ENTRIES = 4e7


def affordable(field: Field, order: Ints, seconds: float, barren: int = 0) -> Buckets:
    """The largest mini-buckets that one pass can cover in so long."""
    entries = min(1 + seconds / (3 * c.SECONDS_AN_ENTRY), _MOST_ENTRIES)
    size = int(max(4, min(entries / 2, 32 * entries / field.count)))
    while True:
        buckets = mini_buckets(field.graph, order, size, barren)
        excess = buckets.clusters.arrays.size.sum(dtype=float) / entries
        if excess <= 1 or size <= 4:
            return buckets
        size = max(4, int(size / max(2, excess)))


def largest_affordable(field: Field, seconds: float) -> int:
    """The entries of the largest of those, in the field's own order."""
    return int(affordable(field, field.order.variables, seconds).clusters.arrays.size.max())


def sized(field: Field, order: Ints, size: int | None, seconds: float, barren: int = 0) -> Buckets:
    """Of a size that was asked for, or else of the largest that is affordable."""
    return (
        mini_buckets(field.graph, order, size, barren)
        if size
        else affordable(field, order, seconds, barren)
    )


class Elimination:
    """Each cluster's table holds its children's messages, so a pass only sends the changes."""

    def __init__(
        self,
        field: Field,
        buckets: Buckets,
        maximised: Flags | None = None,
        tables: Floats | None = None,
    ) -> None:
        """`tables` are any over the same clusters that give every joint state the same score."""
        self.field, self.buckets, own = field, buckets, buckets.own
        self.separators, self.scratch = buckets.separators, Scratch.of(buckets.clusters)
        self.tables = (
            tables
            if tables is not None
            else c.tables_of(
                field, buckets.clusters, buckets.home, c.holders(buckets), self.scratch
            )
        )
        self.first = np.append(np.flatnonzero(np.diff(own, prepend=-1)), len(own))
        """Where each bucket's clusters start."""
        self.weights = 1 / np.bincount(own)[own] * (1 if maximised is None else ~maximised[own])
        self.messages, self._back = np.zeros((2, self.separators.size.sum()))
        self.bound = math.inf
        """From the last pass."""
        self.is_exact = len(own) == field.count
        self.seconds = (
            3 * (c.SECONDS_AN_ENTRY * len(self.tables) + c.SECONDS_A_MESSAGE * len(own)) + 2e-5
        )
        """For one pass."""

    def forwards(self, step: float) -> float:
        """The bound, after a step of that size towards agreement within each bucket."""
        room = np.empty((np.diff(self.first).max() + 1, self.field.cards.max()))
        bound = self.field.constant + _forwards(
            self.buckets.clusters.arrays,
            self.separators,
            c.singles(self.field),
            self.buckets.parent,
            self.first,
            self.weights,
            step,
            self.tables,
            self.messages,
            self._back,
            room,
            self.scratch,
        )
        self.bound = float(bound)
        return self.bound

    def backwards(self) -> Floats:
        """Tell each cluster about the rest. Gives the logarithms of the beliefs, by state."""
        beliefs = np.zeros(len(self.field.unary))
        _backwards(
            self.buckets.clusters.arrays,
            self.separators,
            c.singles(self.field),
            self.buckets.parent,
            self.weights,
            self.tables,
            self.messages,
            self._back,
            beliefs,
            self.scratch,
        )
        return beliefs

    def tighten(self, budget: Budget) -> tuple[float, int, bool]:
        """The least upper bound on ln Z, the passes, and whether they stopped gaining."""
        best, last, step, passes = math.inf, math.inf, 1.0, 0
        for _ in budget.turns(2 * self.seconds, "Mini-buckets"):
            if passes:
                self.backwards()
            bound, passes = self.forwards(step), passes + 1
            if bound == -math.inf:
                raise Contradiction
            best, step = min(best, bound), step / 2 if bound > last or passes == 1 else step
            if self.is_exact or abs(last - bound) < 1e-4:
                return best, passes, True
            last = bound
        return best, passes, False

    def lower_bound(self) -> float:
        """This spoils the tables for anything else."""
        siblings = np.diff(self.first)
        self.weights = -1 / np.maximum(siblings - 1, 1).repeat(siblings)
        self.weights[self.first[:-1]] = np.minimum(siblings, 2)
        bound = self.forwards(0.0)
        return bound if bound < math.inf else -math.inf


@kernel
def _forwards(
    clusters: Factors,
    separators: Factors,
    singles: Factors,
    parent: Ints,
    first: Ints,
    weights: Floats,
    step: float,
    tables: Floats,
    messages: Floats,
    back: Floats,
    room: Floats,
    scratch: Scratch,
) -> float:
    bound, fresh, mean = 0.0, scratch.first, room[len(room) - 1]
    for bucket in range(first.size - 1):
        start, stop = first[bucket], first[bucket + 1]
        own = clusters.variable[clusters.start[start + 1] - 1]
        card, matching = clusters.cards[own], stop > start + 1 and step > 0
        for state in range(card):
            mean[state] = 0.0
        for cluster in range(start, stop if matching else start):
            _believe(clusters, separators, cluster, tables, back, fresh)
            project(
                clusters,
                cluster,
                fresh,
                singles,
                own,
                weights[cluster],
                room[cluster - start],
                scratch,
            )
            for state in range(card):
                mean[state] += room[cluster - start, state] / (stop - start)
        for cluster in range(start, stop):
            table, sent = tables[clusters.offset[cluster] :], messages[separators.offset[cluster] :]
            if matching:
                shift = room[cluster - start]
                for state in range(card):
                    shift[state] = (
                        step * (mean[state] - shift[state]) if mean[state] > -np.inf else -np.inf
                    )
                absorb(clusters, cluster, tables, singles, own, shift, scratch)
            project(clusters, cluster, table, separators, cluster, weights[cluster], fresh, scratch)
            for i in range(separators.size[cluster]):
                sent[i], fresh[i] = fresh[i], fresh[i] - sent[i] if fresh[i] > -np.inf else -np.inf
            if parent[cluster] < 0:
                bound += sent[0] if separators.size[cluster] == 1 else 0.0
            else:
                absorb(clusters, parent[cluster], tables, separators, cluster, fresh, scratch)
    return bound


@kernel
def _backwards(
    clusters: Factors,
    separators: Factors,
    singles: Factors,
    parent: Ints,
    weights: Floats,
    tables: Floats,
    messages: Floats,
    back: Floats,
    beliefs: Floats,
    scratch: Scratch,
) -> None:
    """A cluster's belief is exp((its table + its `back`) / its weight), and sums to one."""
    belief, found = scratch.first, scratch.second
    for cluster in range(parent.size - 1, -1, -1):
        above, place = parent[cluster], separators.offset[cluster]
        ratio = 1.0
        for i in range(separators.size[cluster]):
            found[i] = 0.0
        if above >= 0:
            _believe(clusters, separators, above, tables, back, belief)
            project(clusters, above, belief, separators, cluster, weights[above], found, scratch)
            ratio = weights[cluster] / weights[above]
        for i in range(separators.size[cluster]):
            back[place + i] = (
                ratio * found[i] - messages[place + i] if found[i] > -np.inf else -np.inf
            )
        own = clusters.variable[clusters.start[cluster + 1] - 1]
        _believe(clusters, separators, cluster, tables, back, belief)
        project(clusters, cluster, belief, singles, own, weights[cluster], found, scratch)
        for state in range(clusters.cards[own]):
            beliefs[singles.offset[own] + state] += found[state]


@helper
def _believe(
    clusters: Factors, separators: Factors, cluster: int, tables: Floats, back: Floats, out: Floats
) -> None:
    table, heard = tables[clusters.offset[cluster] :], back[separators.offset[cluster] :]
    card = clusters.size[cluster] // separators.size[cluster]
    for row in range(separators.size[cluster]):
        for state in range(card):
            entry = np.uint64(row * card + state)
            out[entry] = table[entry] + heard[row]
