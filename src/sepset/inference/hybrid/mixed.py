"""Answer for many rows that have numbers: their likelihoods go to the discrete engine."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Floats, weighted_log
from sepset.core.factor_graph import Parameters
from sepset.core.machine import in_parallel, spans
from sepset.core.vectors import LANES
from sepset.inference.exact.batch import Batch
from sepset.inference.exact.job import Job, Totals
from sepset.inference.exact.planning import DEFAULT_SECONDS
from sepset.inference.hybrid import weighted
from sepset.inference.hybrid.terms import MASS, Direct, Scope, Terms
from sepset.models.cpds.density import Density

Densities = Mapping[str, Density]

_CELLS_IN_A_PIECE, _LONGEST_TASK = 1 << 17, 5e7
_UNWEIGHTED = np.empty((0, 0))


class _Solved(NamedTuple):
    log_z: Floats
    totals: Totals
    weights: dict[Scope, Floats]
    """The (option, row) posteriors times the rows' weights, if the job has counts."""


class MixedBatch:
    """Like `Batch`, for one group of `terms`. The job is about the discrete variables."""

    def __init__(self, terms: Terms, job: Job, passes: int = 1) -> None:
        terms.require_room(DEFAULT_SECONDS)
        self.terms, self.rows, self._layout = terms, terms.rows, terms.layout
        layout, places = terms.layout, terms.places
        offsets = (layout.entry_count + place.start for place in places.values())
        self.graph = layout.graph_of(terms.variables)
        counted = terms.question.numbers or terms.question.sharp
        self._job = job._replace(
            own_from=layout.entry_count,
            counted_from=0 if counted else job.counted_from,
            trusted_above=min(job.trusted_above, np.log(1e-200)),
        )
        self._wider, self._passes = self.graph.plus(list(places), offsets), passes
        self._entries = sum(place.stop - place.start for place in places.values())
        closed = (
            layout.densities[node.cpd].closed_form and not scope for node, scope in terms.direct
        )
        self._settled, self._open = list[Direct](), list[Direct]()
        for term, settled in zip(terms.direct, closed, strict=True):
            (self._settled if settled else self._open).append(term)

    @cached_property
    def _batch(self) -> Batch:
        return self.terms.question.batch(self._wider, self.rows, self._job, self._passes)

    @property
    def has_blanks(self) -> bool:
        """Whether any row leaves something open that bears on it."""
        unknown = self.graph.touching((self.rows.blanks > 0) & (self.graph.arrays.cards > 1)).any()
        return bool(unknown or self._entries or self.terms.systems)

    @property
    def is_settled(self) -> bool:
        """Whether the rows' statistics are the same under any values."""
        return not (self._open or self.has_blanks)

    @cached_property
    def _row_cost(self) -> float:
        return self._batch.cost + self.terms.cost + 8 * self._entries + 1

    @cached_property
    def _piece_cost(self) -> float:
        """What the interpreter spends on a piece, however few its rows."""
        return 2e5 + sum(2e4 + 3e3 * len(node.numbers) for node, _ in self.terms.direct)

    @property
    def cost(self) -> float:
        return self._row_cost + 2 * self._piece_cost / len(self.rows)

    @property
    def _suits_threads(self) -> bool:
        """Over short tasks they would only queue for the interpreter."""
        return self._row_cost * len(self.rows) > 3 * self._piece_cost + 4e5

    def _pieces(self) -> list[tuple[int, int]]:
        cached = max(_CELLS_IN_A_PIECE / (1 + self._entries), 8 * self._piece_cost / self._row_cost)
        rows = min(
            len(self.rows) / (1 + self._suits_threads) + 1, cached, _LONGEST_TASK / self._row_cost
        )
        return spans(len(self.rows), int(rows), LANES if rows > 4 * LANES else 1)

    def _solve(
        self,
        parameters: Parameters,
        densities: Densities,
        span: tuple[int, int],
        direct: Sequence[Direct],
    ) -> _Solved:
        tables, shortfalls = self.terms.tables(densities, *span, direct)
        log_z = tables.pop(())[0] if () in tables else np.zeros(span[1] - span[0])
        own = np.empty((self._entries, len(log_z)))
        for scope, logs in tables.items():
            top = np.maximum(logs.max(axis=0), -1e300)
            np.subtract(logs, top, out=own[self.terms.places[scope]])
            log_z += top
        totals = self._batch.solve(parameters, *span, own)
        log_z += totals.log_z[0]
        posterior, row_weights = (
            totals.posterior[0, self._job.states :],
            self.rows.weights[slice(*span)],
        )
        weights = {scope: posterior[place] for scope, place in self.terms.places.items()}
        weights[()] = row_weights[None] if row_weights.size else _UNWEIGHTED
        for scope, shortfall in shortfalls.items():
            lacked = (weights[scope] * shortfall).sum(axis=0) / (
                row_weights if row_weights.size else 1
            )
            log_z += MASS * np.round(lacked / MASS)
        return _Solved(log_z, totals, weights)

    def settled_counts(self) -> Floats:
        """The statistics of the densities whose whole families every row observes."""
        layout, weights = self._layout, self.rows.weights

        def run(task: tuple[Sequence[Direct], tuple[int, int]]) -> list[Floats]:
            own = weights[None, slice(*task[1])] if weights.size else _UNWEIGHTED
            return [
                weighted.statistics(self.terms, t, layout.densities[t.node.cpd], task[1], own)
                for t in task[0]
            ]

        counts, terms = np.zeros(layout.statistic_count), self._settled
        groups = [terms[slice(*span)] for span in spans(len(terms), (1 << 21) // len(self.rows))]
        tasks = [(group, span) for group in groups for span in spans(len(self.rows), 1 << 19)]
        for (group, _), found in zip(tasks, in_parallel(run, tasks), strict=True):
            for term, statistics in zip(group, found, strict=True):
                layout.add_statistics(counts, term.node.cpd, statistics)
        return counts

    def expect(
        self, parameters: Parameters, densities: Sequence[Densities]
    ) -> tuple[Floats, Floats]:
        """By vector: the log-likelihood and the counts, apart from those that are settled."""
        layout = self._layout

        def run(task: tuple[int, tuple[int, int]]) -> tuple[float, Floats]:
            vector, span = task
            own, counts = densities[vector], np.zeros(layout.statistic_count)
            log_z, totals, weights = self._solve(
                parameters.pick(vector, vector + 1), own, span, self._open
            )
            counts[: layout.size] = totals.counts[0, : layout.size]
            weighted.add_statistics(self.terms, self._open, own, span, weights, counts)
            return float((log_z * weights[()][0] if weights[()].size else log_z).sum()), counts

        fixed = self._batch.fixed_counts(layout.entry_count)
        log_likelihood = weighted_log(fixed, parameters.values)
        counts = np.zeros((len(densities), layout.statistic_count))
        tasks = [(vector, span) for vector in range(len(densities)) for span in self._pieces()]
        results = in_parallel(run, tasks) if self._suits_threads else map(run, tasks)
        for (vector, _), (log_z, more) in zip(tasks, results, strict=True):
            log_likelihood[vector] += log_z
            counts[vector] = layout.combined(counts[vector], more)
        counts[:, : layout.size] += fixed[: layout.size]
        return log_likelihood, counts

    def results(
        self, parameters: Parameters, densities: Densities
    ) -> Iterator[tuple[slice, Floats, Floats]]:
        """As `Batch.results`. After the states come each wanted number's mean and variance."""
        wanted = {own[0]: 2 * index for index, own in enumerate(self.terms.question.numbers)}

        def run(span: tuple[int, int]) -> tuple[slice, Floats, Floats]:
            log_z, totals, weights = self._solve(parameters, densities, span, self.terms.direct)
            self._batch.add_looked_up(parameters, span[0], log_z)
            answers = np.empty((self._job.states + 2 * len(wanted), len(log_z)))
            answers[: self._job.states] = totals.posterior[0, : self._job.states]
            for number, mean, variance in (
                weighted.moments(self.terms, densities, span, weights) if wanted else ()
            ):
                answers[self._job.states + wanted[number] :][:2] = mean, variance
            return slice(*span), log_z, answers

        return in_parallel(run, self._pieces())
