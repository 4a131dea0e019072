"""Sufficient statistics: counts where rows are complete, and expected counts where they are not."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from copy import copy
from functools import cached_property

import numpy as np

from sepset.core.arrays import Flags, Floats
from sepset.core.errors import ImpossibleEvidence
from sepset.core.factor_graph import FactorGraph
from sepset.data.coding import CodedRows
from sepset.inference.exact import complete
from sepset.inference.exact.batch import Batch, BatchMaker
from sepset.inference.exact.job import Job, make_job
from sepset.inference.hybrid.mixed import MixedBatch
from sepset.inference.hybrid.terms import Question, Terms, divided
from sepset.inference.row_engines import impossible_row, log_weights
from sepset.learning.parameters.interventions import Group
from sepset.models.layout import Layout
from sepset.models.network import BayesianNetwork

_USUAL_PASSES = 30


class Statistics:
    """The counts that some rows give under any parameters, plus any `carried` from elsewhere.

    `sharp` CPDs may have a variance of zero.
    """

    drifts = False
    """Whether a prior can pull the fit along a ridge without end, to no gain that matters."""

    def __init__(
        self,
        layout: Layout,
        groups: Sequence[Group],
        carried: Floats | None = None,
        sharp: Collection[str] = (),
        batch: BatchMaker = Batch,
    ) -> None:
        self.layout, self.given, self._batch = layout, groups, batch
        self.weight = sum(group.rows.total_weight for group in groups)
        self.carried = np.zeros(layout.statistic_count) if carried is None else carried
        self.seen = np.zeros(layout.statistic_count)
        """The counts from rows that observe a table's whole family."""
        self.groups: list[Group] = []
        """The rows that need inference, with equal rows merged."""
        self._counted = np.zeros(layout.statistic_count)
        self._ruled_out = False
        """Whether a complete row contradicts a constant."""
        self._terms: list[Terms] = []
        """Rows with densities that need a pass for every vector of values."""
        self.has_blanks = False
        for graph, rows, imposed in groups:
            rows = _without_empty_rows(rows)
            if layout.nodes:
                for terms in divided(
                    layout, rows, Question(imposed=imposed, sharp=sharp, batch=batch)
                ):
                    self._add_mixed(terms)
            elif graph.touching(rows.blanks > 0).any():
                self._count(graph, rows, settled=False)
                self.groups.append(Group(graph, rows.merged()))
                self.has_blanks = True
            else:
                self._count(graph, rows, settled=True)

    def _count(self, graph: FactorGraph, rows: CodedRows, *, settled: bool) -> None:
        size, seen = self.layout.size, complete.count(graph, rows, self.layout.entry_count)
        self.seen[:size] += seen[:size]
        if settled:
            self._counted[:size] += seen[:size]
            self._ruled_out |= bool(seen[size:][self.layout.constants == 0].any())

    def _add_mixed(self, terms: Terms) -> None:
        batch = MixedBatch(terms, self._job(maximise=False))
        self._count(batch.graph, terms.rows, settled=batch.is_settled)
        settled = batch.settled_counts()
        self.seen, self._counted = (
            self.layout.combined(each, settled) for each in (self.seen, self._counted)
        )
        self.has_blanks |= batch.has_blanks
        self._terms += [] if batch.is_settled else [terms]

    @property
    def is_complete(self) -> bool:
        """Whether counting is enough."""
        return not self.groups and not self._terms

    @cached_property
    def _soft(self) -> list[Batch]:
        return [
            self._batch(graph, rows, self._job(False), _USUAL_PASSES)
            for graph, rows, _ in self.groups
        ]

    @cached_property
    def _hard(self) -> list[Batch]:
        return [
            self._batch(graph, rows, self._job(True), _USUAL_PASSES)
            for graph, rows, _ in self.groups
        ]

    @cached_property
    def _mixed(self) -> list[list[MixedBatch]]:
        """Soft, and then hard."""
        return [
            [MixedBatch(t, self._job(hard), _USUAL_PASSES) for t in self._terms]
            for hard in (False, True)
        ]

    def _job(self, maximise: bool) -> Job:
        return make_job(
            self.layout.graph,
            maximised=None if maximise else (),
            choose=maximise,
            counted_from=0,
            tiny_values_matter=False,
        )

    @property
    def cost(self) -> float:
        """Roughly, the nanoseconds that one pass takes."""
        batches: list[Batch | MixedBatch] = [*self._soft, *self._mixed[0]]
        fixed = 30 * self.layout.size + 2e5 * len(self.layout.densities)
        return sum(batch.cost * len(batch.rows) for batch in batches) + fixed

    @cached_property
    def known(self) -> Floats:
        """The counts that no values change."""
        return self.layout.combined(self._counted, self.carried)

    def expect(self, values: Floats, *, hard: bool = False) -> tuple[Floats, Floats]:
        """For each row of `values`: the log-likelihood, and the expected counts.

        With `hard`, they are those of the most probable completion of each row.
        """
        layout, counts = self.layout, np.tile(self.known, (len(values), 1))
        log_likelihood = layout.score(self.known, values) - (np.inf if self._ruled_out else 0)
        if self.is_complete:
            return log_likelihood, counts
        parameters = layout.parameters(values)
        for batch in self._hard if hard else self._soft:
            more_likelihood, more_counts = batch.expected_counts(parameters)
            log_likelihood += more_likelihood
            counts += more_counts[:, : layout.size]
        densities = list(map(layout.densities_at, values)) if self._terms else []
        for mixed in self._mixed[hard]:
            more_likelihood, more_counts = mixed.expect(parameters, densities)
            log_likelihood += more_likelihood
            counts = np.array(list(map(layout.combined, more_counts, counts)))
        return log_likelihood, counts

    def impossible(
        self, model: BayesianNetwork, subject: str, advice: str
    ) -> ImpossibleEvidence | None:
        """An error that names the first row that this fitted model rules out, if any."""
        for _, rows, imposed in self.given:
            impossible = log_weights(model, rows, imposed, self._batch) == -np.inf
            if (impossible := impossible & (rows.weights > 0 if rows.weights.size else True)).any():
                return impossible_row(model, rows, int(impossible.argmax()), advice, subject)
        return None

    def resampled(self, pseudocounts: Floats, random: np.random.Generator) -> Statistics:
        """The same rows, and the prior's imaginary ones, each under a random Gamma weight."""
        other = copy(self)
        other.carried = random.gamma(self._counted + self.carried + pseudocounts)
        vars(other).pop("known", None)
        other._counted = np.zeros(self.layout.size)
        other._soft = [
            batch.reweighted(
                random.gamma(
                    batch.rows.weights if batch.rows.weights.size else 1, size=len(batch.rows)
                )
            )
            for batch in self._soft
        ]
        return other


def _without_empty_rows(rows: CodedRows) -> CodedRows:
    """Rows of weight zero add nothing. Nor do blank rows, which alone should not call for EM."""
    keep: Flags | None = rows.weights > 0 if rows.weights.size and not rows.weights.all() else None
    if (
        not rows.numbers
        and 0 < rows.blanks.min() == rows.blanks.max()
        and rows.column_of.min() >= 0
    ):
        blank = rows.codes[0] == rows.blank
        if all((column[blank] == rows.blank).all() for column in rows.codes):
            keep = ~blank if keep is None else keep & ~blank
    return rows if keep is None else rows.take(np.flatnonzero(keep))
