"""Belief propagation for many rows, each in its own copy of the graph."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints, runs, starts_of
from sepset.core.errors import ModelError
from sepset.core.exponential import normalised_runs
from sepset.core.factor_graph import FactorGraph, Parameters
from sepset.core.vectors import LANES
from sepset.data.coding import CodedRows
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.shapes import shapes_of
from sepset.inference.exact import support
from sepset.inference.exact.batch import Batch, BatchMaker
from sepset.inference.exact.job import NO_COUNTS, WANTED, Job, Totals
from sepset.inference.exact.ordering import Skeleton, best_order
from sepset.inference.exact.support import Domains
from sepset.inference.propagation.belief_propagation import BeliefPropagation
from sepset.inference.propagation.bethe import Bethe

_NONE = np.empty((0, 0))
_ENTRIES_IN_A_BLOCK, _USUAL_ITERATIONS, _MOST_ITERATIONS = 100_000, 15, 100
_WORTH_EXACTNESS = 20
"""How many times dearer than messages an exact answer may be, and still be chosen."""


class RowPropagation:
    """Makes batches, and keeps account of the rows whose messages did not settle."""

    def __init__(self, method: BeliefPropagation, *, only_if_needed: bool) -> None:
        self.method, self._only_if_needed = method, only_if_needed
        self.was_used, self.unsettled = False, set[int]()

    def __call__(self, graph: FactorGraph, rows: CodedRows, job: Job, passes: int = 1) -> Batch:
        if job.maximises:
            raise ModelError("Only an exact method gives each row its most probable completion.")
        batch = _Propagated(graph, rows, job, self)
        affordable = max(_WORTH_EXACTNESS * batch.cost, 1e9 / (passes * len(rows) + 1))
        if self._only_if_needed and _exact_cost(graph, rows, job) <= affordable:
            return Batch(graph, rows, job, passes)
        self.was_used = True
        return batch


def _exact_cost(graph: FactorGraph, rows: CodedRows, job: Job) -> float:
    """For a row, from a few at even steps and the one with most blanks."""
    sample = {
        *range(0, len(rows), len(rows) // 4 + 1),
        *(rows.codes == rows.blank).sum(axis=0).argsort()[-1:].tolist(),
    }
    cost = 0.0
    for row in sample:
        shown = rows.row(row) >= 0
        needed = graph.ancestral(shown | (job.roles & WANTED > 0))
        free = ~shown & (np.bincount(needed.arrays.variable, minlength=len(shown)) > 0)
        cost += 2 * best_order(Skeleton.of(needed, free), 1e7).entries / len(sample)
    return cost


def batch_maker(method: object, option: str) -> BatchMaker:
    if isinstance(method, str) and method == "exact":
        return Batch
    if isinstance(method, str) and method == "approximate":
        return RowPropagation(BeliefPropagation(), only_if_needed=True)
    if (
        not isinstance(method, BeliefPropagation)
        or method.cluster_size
        or method.clusters
        or method.time_limit
    ):
        raise ModelError(
            f"For the rows of a table, {option}= is 'exact', 'approximate', or BeliefPropagation() "
            f"with no clusters and no time_limit; not {method!r:.60}."
        )
    return RowPropagation(method, only_if_needed=False)


class _Propagated(Batch):
    """A factor that rows leave one variable of is looked up into that variable's own scores."""

    def __init__(
        self, graph: FactorGraph, rows: CodedRows, job: Job, owner: RowPropagation
    ) -> None:
        self._owner, self._spare = owner, dict[int, list[Bethe]]()
        super().__init__(graph, rows, job)

    def _choose_method(self, sliced: Flags, passes: int) -> None:
        graph = self._plan.graph
        own, unknown = graph.arrays, ~sliced[graph.arrays.variable]
        single = np.bincount(graph.owner, unknown, graph.factor_count) == 1
        rest, self._single = graph.only(~single), graph.only(single)
        used = self.job.place >= 0
        used[rest.arrays.variable] = used[own.variable[unknown]] = True
        number, self._used = used.cumsum() - 1, used
        arrays = rest.arrays
        self._graph = FactorGraph(
            own.cards[used],
            arrays.start,
            number[arrays.variable],
            arrays.offset,
            0 * arrays.child - 1,
        )
        member = np.flatnonzero(unknown & single[graph.owner])
        cards = own.cards[own.variable[member]]
        # For each state of each of those factors: the factor, its step in the table, and its place.
        self._factor, states = np.arange(len(member)).repeat(cards), runs(0 * cards, cards)
        self._steps = own.offset[single][self._factor] + states * own.stride[member][self._factor]
        self._places = self._graph.state_start[number[own.variable[member]]][self._factor] + states
        self._strides = self._single.arrays.stride * sliced[self._single.arrays.variable]
        entries = float(arrays.size.sum() + 8 * len(arrays.variable) + len(states))
        self.cost = _USUAL_ITERATIONS * entries
        fitting = int(_ENTRIES_IN_A_BLOCK / entries) // LANES * LANES
        self.multiple = max(fitting, LANES) if entries < 10 * _ENTRIES_IN_A_BLOCK else 1

    def solve(self, parameters: Parameters, start: int, stop: int, own: Floats = _NONE) -> Totals:
        vectors, size = parameters.values.shape
        totals = Totals.of(self.job, (vectors, size + len(own)), stop - start)
        totals.log_z.fill(0)
        for vector in range(vectors if self._plan.graph.factor_count else 0):
            for first in range(0, stop - start, self.multiple):
                part = slice(first, first + self.multiple)
                out = Totals(
                    totals.log_z[vector, part],
                    totals.counts[vector],
                    totals.posterior[vector, :, part],
                )
                self._solve_block(parameters.logs[vector], own[:, part], start + first, out)
        return totals

    def _solve_block(self, shared: Floats, own: Floats, start: int, out: Totals) -> None:
        graph, job, rows, count = self._graph, self.job, self.rows, len(out.log_z)
        logs, span = np.concatenate([shared, own.T.reshape(-1)]), slice(start, start + count)
        codes = np.vstack([rows.codes[:, span], np.full(count, rows.blank, rows.codes.dtype)])[
            rows.column_of
        ]
        entries, unary = self._looked_up_scores(codes, logs, len(shared), len(own))
        spare = self._spare.setdefault(count, [])
        try:
            messages = spare.pop()
        except IndexError:
            messages = self._copies(count, shared, len(own))
        messages.load(logs, unary.reshape(-1))
        block = _Block(messages, count)
        method = self._owner.method
        method.settle(
            block, replace(Budget.counted(math.inf), iterations=method.max_iter or _MOST_ITERATIONS)
        )
        origin = np.arange(start, start + count) if rows.origin is None else rows.origin[span]
        self._owner.unsettled.difference_update(origin.tolist())
        self._owner.unsettled.update(origin[block.changes >= method.tol].tolist())

        weights = rows.weights[span] if rows.weights.size else np.ones(count)
        counts, chances = np.zeros(len(logs) * bool(out.counts.size)), block.chances
        by_variable, by_factor = messages.log_sums(np.tile(weights, graph.factor_count), counts)
        spare.append(messages)
        by_factor = by_factor.reshape(-1, count)
        out.log_z[:] = by_variable.reshape(count, -1).sum(axis=1) + by_factor.sum(axis=0)
        if counts.size:
            counts += np.bincount(
                entries.ravel(), (chances[:, self._places] * weights[:, None]).ravel(), len(logs)
            )
            out.counts[: len(shared) - job.counted_from] += counts[job.counted_from : len(shared)]
            out.posterior[job.states :] = counts[len(shared) :].reshape(count, -1).T
        place, cards = job.place[self._used], graph.arrays.cards
        out.posterior[runs(place[place >= 0], cards[place >= 0])] = chances[
            :, (place >= 0).repeat(cards)
        ].T
        # Messages have a floor, so they would make light of zeros that conflict.
        for row in np.flatnonzero(
            np.minimum(by_factor.min(axis=0, initial=0), out.log_z / 1e20) < -500
        ).tolist():
            positive = np.concatenate([shared, own[:, row] if len(own) else []]) > -np.inf
            domains, flags = (
                Domains.allowing(graph, unary[row] > -np.inf),
                np.ones(graph.factor_count + len(cards), bool),
            )
            if not (
                domains.sizes.all()
                and support.narrow(
                    graph, flags[len(cards) :], flags[: len(cards)], positive, domains
                )
            ):
                out.log_z[row] = -np.inf

    def _looked_up_scores(
        self, codes: Array, logs: Floats, shared: int, own: int
    ) -> tuple[Ints, Floats]:
        """By row: the entries that are looked up, and each state's score given the row."""
        graph, single, count = self._graph, self._single.arrays, codes.shape[1]
        known = np.zeros((len(single.variable) + 1, count), np.int64)
        np.cumsum(codes[single.variable] * self._strides[:, None], axis=0, out=known[1:])
        entries = np.diff(known[single.start], axis=0).T[:, self._factor] + self._steps
        entries += np.arange(count)[:, None] * own * (self._steps >= shared)
        cards, states = graph.arrays.cards, graph.state_start[-1]
        places = np.arange(count)[:, None] * states + self._places
        unary = np.bincount(places.ravel(), logs[entries].ravel(), count * states).reshape(
            count, -1
        )
        shown = codes[self._used].T.repeat(cards, axis=1)
        return entries, np.where(
            (shown == self.rows.blank) | (shown == runs(0 * cards, cards)), unary, -np.inf
        )

    def _copies(self, count: int, shared: Floats, own_size: int) -> Bethe:
        """Variables are numbered row by row, and the copies of a factor lie side by side."""
        graph, own = self._graph, self._graph.arrays
        widths, rows = (
            np.diff(own.start).repeat(count),
            np.tile(np.arange(count), graph.factor_count),
        )
        variable = (
            own.variable[runs(own.start[:-1].repeat(count), widths)]
            + rows.repeat(widths) * graph.variable_count
        )
        offset = own.offset.repeat(count)
        offset += (offset >= len(shared)) * rows * own_size
        copies = FactorGraph(
            np.tile(own.cards, count), starts_of(widths), variable, offset, 0 * offset - 1
        )
        shapes, fixed = np.zeros(graph.factor_count, np.int64), own.offset < len(shared)
        if self.job.counted_from == NO_COUNTS:  # Counts need every entry of a table.
            shapes[fixed] = shapes_of(graph.only(fixed), shared)
        return Bethe(copies, shapes.repeat(count), self._owner.method.schedule, maximise=False)


class _Block:
    """A row has settled when its marginals have, twice running. Certain messages grow for ever."""

    def __init__(self, messages: Bethe, count: int) -> None:
        self._messages, self._count, self.seconds, self.iterations = (
            messages,
            count,
            messages.seconds,
            0,
        )
        self.chances, self._last = self._now(), np.ones(count)

    def _now(self) -> Floats:
        return normalised_runs(self._messages.beliefs, self._messages.graph.state_start).reshape(
            self._count, -1
        )

    def iterate(self, damping: float) -> float:
        moved, before, self.chances = self._messages.iterate(damping), self.chances, self._now()
        latest = np.abs(self.chances - before).max(axis=1)
        self.changes, self._last = np.minimum(np.maximum(latest, self._last), moved), latest
        return float(self.changes.max())
