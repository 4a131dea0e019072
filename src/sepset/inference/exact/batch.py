"""Answer for many rows, on all cores, each row by the cheapest exact method that suits it.

Factors that every row observes in full are looked up. The rest go to vector lanes if the network
is narrow, or row by row if slicing out each row's observations saves more. A row that one method
cannot vouch for falls to the next: from lanes, to the tape, to logarithms, to a route of its own.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import Protocol

import numpy as np

from sepset.core.arrays import Flags, Floats, weighted_log
from sepset.core.exponential import exponentiate
from sepset.core.factor_graph import FactorGraph, Parameters
from sepset.core.machine import in_parallel, spans
from sepset.core.vectors import LANES
from sepset.data.coding import CodedRows
from sepset.inference.exact import complete, lanes
from sepset.inference.exact.circuit import compile_circuit
from sepset.inference.exact.job import NO_COUNTS, WANTED, Job, Totals
from sepset.inference.exact.lanes import Circuit, Registers
from sepset.inference.exact.planning import Plan, maximised_last, plan_for
from sepset.inference.exact.solver import Problem, solve, solve_quickly

# Rough costs in nanoseconds. They choose a method and the size of a task, never an answer.
_LANE_ENTRY, _TERM, _STEP, _FACTOR, _COMPILING_A_VARIABLE = 0.4, 4, 300, 8, 60_000
_SHORTEST_TASK, _LONGEST_TASK = 800e3, 20e6

_NONE = np.empty((0, 0))
_MOST_LANE_ENTRIES = 80_000
_MOST_RESULTS_IN_A_TASK = 1 << 20


class Batch:
    """Rows, and the way to run one job over them under any parameters.

    `passes` is about how many times that will happen.
    """

    def __init__(self, graph: FactorGraph, rows: CodedRows, job: Job, passes: int = 1) -> None:
        self.rows, self.job = rows, job
        graph = _pruned(graph, ((job.roles & WANTED > 0) | (rows.blanks < len(rows))).tobytes())
        sliced = (rows.blanks == 0) & (rows.column_of >= 0) & (job.place < 0)
        self._looked_up, self._plan = _split(graph, sliced.tobytes(), maximised_last(job))
        self._circuit: Circuit | None = None
        self._fixed_counts: Floats | None = None
        self.cost = 0.0
        """Of one pass over one row."""
        self.multiple = 1
        """How many rows run best together."""
        if self._plan.graph.factor_count and len(rows):
            self._choose_method(sliced, passes)

    def _choose_method(self, sliced: Flags, passes: int) -> None:
        plan, rows = self._plan, self.rows
        in_lanes = _LANE_ENTRY * plan.order.entries + _FACTOR / 2 * plan.graph.factor_count
        in_lanes *= -(-len(rows) // LANES) * LANES / len(rows)
        setup = _COMPILING_A_VARIABLE * len(plan.order.variables) / 4 / (len(rows) * passes)
        narrow = not self.job.maximises and plan.order.entries <= _MOST_LANE_ENTRIES
        unobserved = min(rows.blanks.sum() / len(rows), len(plan.order.variables))
        self.cost = _STEP * unobserved + _FACTOR * plan.graph.factor_count
        # Where lanes win whatever the rows' terms, the tape's kernel need not even be compiled.
        if not (narrow and in_lanes + setup < self.cost):
            nothing = Parameters(np.empty((0, 0)), np.empty((0, 0)))
            sample = np.arange(0, len(rows), -(-len(rows) // 32))
            totals = Totals.of(self.job, (0, 0), 0)
            self.cost += _TERM * self._row_by_row(nothing, sample, totals, False)
        if narrow and in_lanes + setup < self.cost:
            indicated = (rows.blanks < len(rows)) | (self.job.place >= 0)
            self._circuit = _circuit(plan, sliced.tobytes(), indicated.tobytes(), self.job.own_from)
            self.cost, self.multiple = in_lanes, LANES

    def reweighted(self, weights: Floats) -> Batch:
        other = copy(self)
        other.rows, other._fixed_counts = replace(self.rows, weights=weights), None
        return other

    def fixed_counts(self, size: int) -> Floats:
        """Those of the factors that are looked up, which `solve` leaves out."""
        if self._fixed_counts is None:
            self._fixed_counts = complete.count(self._looked_up, self.rows, size)
        return self._fixed_counts

    def add_looked_up(self, parameters: Parameters, start: int, log_z: Floats) -> None:
        if self._looked_up.factor_count:
            complete.add_log_likelihoods(
                self._looked_up, self.rows, start, parameters.logs[0], log_z
            )

    def expected_counts(self, parameters: Parameters) -> tuple[Floats, Floats]:
        """By parameter vector: the rows' weighted log-likelihood, and their expected counts."""
        vectors, size = parameters.values.shape
        counts = np.tile(self.fixed_counts(size), (vectors, 1))
        log_likelihood = weighted_log(self.fixed_counts(size), parameters.values)
        weights = self.rows.weights

        def run(task: tuple[int, int, int, int]) -> tuple[Floats, Floats]:
            first, last, start, stop = task
            totals = self.solve(parameters.pick(first, last), start, stop)
            log_z = totals.log_z * weights[start:stop] if weights.size else totals.log_z
            return log_z.sum(axis=1), totals.counts

        tasks = self._tasks(vectors, size) if self._plan.graph.factor_count else []
        for (first, last, _, _), (log_z, more) in zip(tasks, in_parallel(run, tasks), strict=True):
            log_likelihood[first:last] += log_z
            counts[first:last] += more
        return log_likelihood, counts

    def results(self, parameters: Parameters) -> Iterator[tuple[slice, Floats, Floats]]:
        """For successive pieces of the rows: their log-likelihoods, and (state, row) posteriors."""

        def run(task: tuple[int, int, int, int]) -> tuple[slice, Floats, Floats]:
            start, stop = task[2:]
            log_z, _, posterior = self.solve(parameters, start, stop)
            self.add_looked_up(parameters, start, log_z[0])
            return slice(start, stop), log_z[0], posterior[0]

        return in_parallel(run, self._tasks(1, 0))

    def _tasks(self, vectors: int, size: int) -> list[tuple[int, int, int, int]]:
        """(first vector, last, first row, last): a few for each core, none too short or long."""
        rows = len(self.rows)
        cost = self.cost + self._looked_up.factor_count + 1
        total = cost * rows * vectors
        length = min(max(total / 6, _SHORTEST_TASK, 20 * size), _LONGEST_TASK) / cost
        width = 1 + self.job.states
        length = int(max(1, min(length, _MOST_RESULTS_IN_A_TASK / width)))
        pieces = spans(rows, length, self.multiple)
        return [
            (*group, *piece) for group in spans(vectors, length // max(1, rows)) for piece in pieces
        ]

    def solve(self, parameters: Parameters, start: int, stop: int, own: Floats = _NONE) -> Totals:
        """`own` is the (entry, row) logarithms, none above zero, of the job's own parameters."""
        graph, rows, job = self._plan.graph, self.rows, self.job
        shared = parameters
        if len(own):
            floor = np.full((1, len(own)), np.exp(own.min()))
            parameters = shared.plus(Parameters(np.ones_like(floor), floor, np.zeros_like(floor)))
        totals = Totals.of(job, parameters.values.shape, stop - start)
        if not graph.factor_count:
            totals.log_z.fill(0)
            return totals
        if self._circuit:
            # A variable with one state has no step to say so.
            totals.posterior[:, : job.states] = 1
            _load(own, False, totals)
            lanes.solve_blocks(
                graph.arrays, self._circuit, rows.codes, rows.column_of, rows.weights, start,
                parameters.values, parameters.floors, job, Registers.of(self._circuit), totals,
            )  # fmt: skip
        else:
            _load(own, job.in_logs, totals)
            self._row_by_row(parameters, np.arange(start, stop), totals, job.in_logs)
        if np.isnan(totals.log_z.min()):
            for vector in range(len(totals.log_z)):
                part = Totals(*(each[vector : vector + 1] for each in totals))
                self._redo(parameters.pick(vector, vector + 1), shared, start, own, part)
        return totals

    def _redo(
        self, parameters: Parameters, shared: Parameters, start: int, own: Floats, totals: Totals
    ) -> None:
        """Solve the rows that are still marked NaN."""
        rows, job = self.rows, self.job

        def merge(places: np.ndarray, found: Totals, weight: float = 1.0) -> None:
            totals.log_z[:, places], totals.posterior[:, :, places] = found.log_z, found.posterior
            totals.counts[:] += weight * found.counts

        for in_logs in (False, True) if self._circuit else (True,):
            places = np.flatnonzero(np.isnan(totals.log_z[0]))
            if places.size:
                found = Totals.of(job, parameters.values.shape, len(places))
                _load(own[:, places] if len(own) else own, in_logs, found)
                self._row_by_row(parameters, start + places, found, in_logs)
                merge(places, found)
        for place in np.flatnonzero(np.isnan(totals.log_z[0])):
            row = start + int(place)
            weight = rows.weights[row] if rows.weights.size else 1.0
            if len(own):
                logs = own[:, place]
                starts = self._plan.graph.arrays.offset - job.own_from
                parameters = shared.plus(Parameters.of(np.exp(logs), starts[starts >= 0], logs))
            problem = Problem(self._plan.graph, parameters, rows.row(row))
            found = solve(
                problem, job._replace(own_from=NO_COUNTS), f"The data's {rows.row_name(row)}"
            )
            if len(own):
                counts = (
                    np.zeros((1, len(own)))
                    if not found.counts.size
                    else found.counts[:, -len(own) :]
                )
                found = found._replace(
                    posterior=np.hstack([found.posterior, weight * counts[..., None]])
                )
            merge(np.array([place]), found, weight)

    def _row_by_row(
        self, parameters: Parameters, numbers: np.ndarray, totals: Totals, in_logs: bool
    ) -> float:
        rows = self.rows.codes, self.rows.column_of, self.rows.weights, numbers
        return solve_quickly(self._plan, rows, parameters, self.job, totals, in_logs)


class BatchMaker(Protocol):
    """`Batch` itself, or something that makes approximate ones."""

    def __call__(self, graph: FactorGraph, rows: CodedRows, job: Job, passes: int = 1) -> Batch: ...


def _load(own: Floats, in_logs: bool, totals: Totals) -> None:
    if len(own) and in_logs:
        totals.posterior[0, -len(own) :] = own
    elif len(own):
        exponentiate(
            np.ascontiguousarray(own).reshape(-1), totals.posterior[0, -len(own) :].reshape(-1)
        )


# Masks come as bytes, so that these can be cached.


@lru_cache(maxsize=64)
def _pruned(graph: FactorGraph, needed_mask: bytes) -> FactorGraph:
    return graph.ancestral(np.frombuffer(needed_mask, bool))


@lru_cache(maxsize=64)
def _split(
    graph: FactorGraph, sliced_mask: bytes, last: frozenset[int]
) -> tuple[FactorGraph, Plan]:
    """The factors that are always observed in full, and the plan for the others."""
    sliced = np.frombuffer(sliced_mask, bool)
    open_factors = graph.touching(~sliced)
    rest = graph.only(open_factors)
    used = np.bincount(rest.arrays.variable, minlength=len(sliced)) > 0
    plan = plan_for(rest, frozenset(np.flatnonzero(sliced | ~used).tolist()), last)
    return graph.only(~open_factors), plan


@lru_cache(maxsize=16)
def _circuit(plan: Plan, sliced_mask: bytes, indicated_mask: bytes, own_from: int) -> Circuit:
    sliced, indicated = np.frombuffer(sliced_mask, bool), np.frombuffer(indicated_mask, bool)
    return compile_circuit(plan.graph, plan.order.variables, sliced, indicated, own_from)
