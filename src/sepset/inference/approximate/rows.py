"""Belief propagation for many rows, each in its own copy of the graph."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from sepset.core.arrays import Flags, Floats, runs, starts_of
from sepset.core.errors import ModelError
from sepset.core.factor_graph import FactorGraph, Parameters
from sepset.core.vectors import LANES
from sepset.data.coding import CodedRows
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.chooser import Approximate
from sepset.inference.approximate.shapes import shapes_of
from sepset.inference.exact import support
from sepset.inference.exact.batch import Batch, BatchMaker
from sepset.inference.exact.job import Job, Totals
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
        if self._only_if_needed:
            exact = Batch(graph, rows, job, passes)
            if exact.cost <= max(_WORTH_EXACTNESS * batch.cost, 1e9 / (passes * len(rows) + 1)):
                return exact
        self.was_used = True
        return batch


def batch_maker(method: object, option: str) -> BatchMaker:
    if isinstance(method, str) and method == "exact":
        return Batch
    if isinstance(method, Approximate) or (isinstance(method, str) and method == "approximate"):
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
    def __init__(
        self, graph: FactorGraph, rows: CodedRows, job: Job, owner: RowPropagation
    ) -> None:
        self._owner, self._spare = owner, dict[int, list[Bethe]]()
        super().__init__(graph, rows, job)

    def _choose_method(self, sliced: Flags, passes: int) -> None:
        graph = self._plan.graph
        entries = float(graph.arrays.size.sum() + 8 * len(graph.owner))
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
        graph, job, rows, count = self._plan.graph, self.job, self.rows, len(out.log_z)
        cards, place = graph.arrays.cards, graph.state_start
        codes = np.vstack([rows.codes[:, start : start + count], np.full(count, rows.blank)])[
            rows.column_of
        ].T
        shown = codes.repeat(cards, axis=1)
        allowed = (shown == rows.blank) | (shown == np.arange(place[-1]) - place[:-1].repeat(cards))
        logs = np.concatenate([shared, own.T.reshape(-1)])
        spare = self._spare.setdefault(count, [])
        try:
            messages = spare.pop()
        except IndexError:
            messages = self._copies(count, shared, len(own))
        messages.load(logs, np.where(allowed, 0, -np.inf).reshape(-1))
        method = self._owner.method
        budget = replace(Budget.counted(math.inf), iterations=method.max_iter or _MOST_ITERATIONS)
        settled = np.ones(count, bool)
        if not method.settle(messages, budget).converged:
            before = messages.beliefs.copy()
            messages.iterate(0.0)
            settled = (
                np.abs(messages.beliefs - before).reshape(count, -1).max(axis=1) < 100 * method.tol
            )
        origin = (
            start + np.arange(count) if rows.origin is None else rows.origin[start : start + count]
        )
        self._owner.unsettled.difference_update(origin[settled].tolist())
        self._owner.unsettled.update(origin[~settled].tolist())

        weights = rows.weights[start : start + count] if rows.weights.size else np.ones(count)
        counts = np.zeros(len(logs) * bool(out.counts.size))
        by_variable, by_factor = messages.log_sums(np.tile(weights, graph.factor_count), counts)
        used = np.bincount(graph.arrays.variable, minlength=len(cards)) > 0
        out.log_z[:] = by_variable.reshape(count, -1) @ used + by_factor.reshape(-1, count).sum(
            axis=0
        )
        if counts.size:
            out.counts[: len(shared) - job.counted_from] += counts[job.counted_from : len(shared)]
            out.posterior[job.states :] = counts[len(shared) :].reshape(count, -1).T
        beliefs = messages.beliefs.reshape(count, -1).T
        chances = (
            np.exp(beliefs - np.maximum.reduceat(beliefs, place[:-1]).repeat(cards, axis=0))
            * allowed.T
        )
        chances /= np.add.reduceat(chances, place[:-1]).repeat(cards, axis=0)
        wanted = (job.place >= 0).repeat(cards)
        out.posterior[((job.place - place[:-1]).repeat(cards) + np.arange(place[-1]))[wanted]] = (
            chances[wanted]
        )
        # Messages have a floor, so they would make light of zeros that conflict.
        for row in np.flatnonzero(by_factor.reshape(-1, count).min(axis=0) < -500).tolist():
            positive = np.concatenate([shared, own[:, row] if len(own) else []]) > -np.inf
            flags = np.ones(graph.factor_count, bool), np.ones(len(cards), bool)
            if not support.narrow(graph, *flags, positive, Domains.allowing(graph, allowed[row])):
                out.log_z[row] = -np.inf
        spare.append(messages)

    def _copies(self, count: int, shared: Floats, own_size: int) -> Bethe:
        """Variables are numbered row by row, and the copies of a factor lie side by side."""
        graph, row = self._plan.graph, np.arange(count)
        own, widths = graph.arrays, np.diff(graph.arrays.start).repeat(count)
        rows = np.tile(row, graph.factor_count)
        variable = (
            own.variable[runs(own.start[:-1].repeat(count), widths)]
            + rows.repeat(widths) * graph.variable_count
        )
        offset = own.offset.repeat(count)
        offset += (offset >= len(shared)) * rows * own_size
        copies = FactorGraph(
            np.tile(own.cards, count), starts_of(widths), variable, offset, np.full(len(offset), -1)
        )
        shapes = np.zeros(graph.factor_count, np.int64)
        if self.job.counted_from > len(shared) + own_size:  # Counts need every entry of a table.
            fixed = own.offset < len(shared)
            shapes[fixed] = shapes_of(graph.only(fixed), shared)
        return Bethe(copies, shapes.repeat(count), self._owner.method.schedule, maximise=False)
