"""`BeliefPropagation`: loopy sum-product and max-product."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sepset.core import options
from sepset.core.diagnostics import Diagnostics
from sepset.core.errors import ModelError
from sepset.inference.approximate.buckets import mini_buckets
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Approximation, Estimate, Optimum
from sepset.inference.approximate.field import Field
from sepset.inference.optimisation.branching import Search
from sepset.inference.optimisation.dual import Dual
from sepset.inference.optimisation.search import bounded
from sepset.inference.propagation.bethe import Bethe
from sepset.inference.propagation.cluster_graphs import Link, named_clusters
from sepset.inference.propagation.clusters import ClusterGraph, Propagation
from sepset.inference.propagation.iteration import Messages, settle
from sepset.inference.propagation.schedules import SCHEDULES, Schedule


@dataclass(frozen=True, kw_only=True)
class BeliefPropagation(Approximation):
    """Loopy belief propagation: sum-product, or max-product for `most_likely`.

    It is exact on a tree. Elsewhere a fixed point has no guarantee, however well it converged.

    cluster_size: pass messages between clusters of at most so many table entries, and not between
        single factors. Larger ones are slower and usually closer.
    clusters: lists of variables to use as the clusters.
    links: between those, as (position, position) or (position, position, variables). They must
        have the running intersection property. By default they are chosen.
    schedule: "sequential" uses each message as soon as it is known; "synchronous" sends all at
        once; "tree" goes in and out along a spanning tree; "residual" sends the most out of date.
    damping: the share of the old message to keep. By default none, until messages oscillate.
    tol: stop when no message changes by more, in logarithms.
    """

    cluster_size: int | None = None
    clusters: Sequence[Sequence[str]] | None = None
    links: Sequence[Link] | None = None
    schedule: Schedule = "sequential"
    damping: float | None = None
    tol: float = 1e-7

    usual_iterations = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        options.choice(self.schedule, "schedule", SCHEDULES)
        options.amount(self.tol, "tol")
        if self.damping is not None and options.amount(self.damping, "damping", 1) == 1:
            raise ModelError("With damping=1 no message would ever change. Use less.")
        if self.cluster_size is not None:
            options.whole(self.cluster_size, "cluster_size", 1)
        if self.clusters is None and self.links is not None:
            raise ModelError("links= joins the clusters that clusters= lists.")
        if self.clusters is not None and self.cluster_size is not None:
            raise ModelError("Give cluster_size= or clusters=, not both.")

    def started(self, field: Field, *, maximise: bool) -> Bethe | Propagation:
        if self.clusters is not None:
            graph = named_clusters(field, self.clusters, self.links)
        elif self.cluster_size:
            graph = ClusterGraph.of(
                mini_buckets(field.graph, field.order.variables, self.cluster_size)
            )
        else:
            messages = Bethe(field.graph, field.shapes, self.schedule, maximise)
            messages.load(field.logs, field.unary)
            return messages
        return Propagation(field, graph, self.schedule, maximise=maximise)

    def settle(
        self, messages: Messages, budget: Budget, name: str = "belief propagation"
    ) -> Diagnostics:
        change = settle(messages, budget, self.damping, self.tol)
        if self.cluster_size or self.clusters:
            name += " between clusters"
        notes = () if change < self.tol else (f"Messages still changed by {change:.2g}.",)
        return Diagnostics(name, change < self.tol, messages.iterations, notes=notes)

    def marginals(self, field: Field, budget: Budget) -> Estimate:
        messages = self.started(field, maximise=False)
        diagnostics = self.settle(messages, budget)
        marginals = field.normalised(messages.beliefs) * field.possible
        log_z = field.constant + sum(float(terms.sum()) for terms in messages.log_sums())
        return Estimate(diagnostics, marginals, log_z=log_z)

    log_partition = marginals

    def most_likely(self, field: Field, budget: Budget) -> Optimum:
        # Between tied optima, each variable's best state might belong to a different one.
        nudged = replace(field, unary=field.unary + 1e-5 * budget.random.random(len(field.unary)))
        messages, search = self.started(nudged, maximise=True), Search(field)
        diagnostics = self.settle(messages, budget.share(0.95), "max-product")
        search.offer(Dual(field).improved(field.best_states(messages.beliefs)))
        return bounded(search, budget, "max-product", True)._replace(diagnostics=diagnostics)
