"""The methods for `most_likely` that a user can choose by hand."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sepset.core import options
from sepset.core.errors import ModelError
from sepset.inference.approximate.buckets import mini_buckets
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Approximation, Optimum
from sepset.inference.approximate.field import Field
from sepset.inference.optimisation import cuts, subgradient
from sepset.inference.optimisation.branching import Node, Search
from sepset.inference.optimisation.dual import Dual
from sepset.inference.optimisation.matchings import NO_MATCHING, best_matching, matching_scores
from sepset.inference.optimisation.search import bounded, outcome
from sepset.inference.optimisation.tightening import Tightened, with_cycles
from sepset.inference.propagation.clusters import ClusterGraph
from sepset.inference.sampling.annealing import annealed


@dataclass(frozen=True, kw_only=True)
class DualDecomposition(Approximation):
    """Lower a bound by making the model's parts agree, and keep the best state that they suggest.

    parts: the subproblems: "factors", "trees", or a number, for mini-buckets of so many entries.
    update: "coordinate" for block-coordinate descent, or "subgradient".
    cycles: then tighten the bound with the triangles and squares of pairwise factors.
    """

    parts: Literal["factors", "trees"] | int = "trees"
    update: Literal["coordinate", "subgradient"] = "coordinate"
    cycles: bool = False

    usual_iterations = 2000

    def __post_init__(self) -> None:
        super().__post_init__()
        options.choice(self.update, "update", ("coordinate", "subgradient"))
        if isinstance(self.parts, str):
            options.choice(self.parts, "parts", ("factors", "trees"))
        else:
            options.whole(self.parts, "parts", 1)

    def most_likely(self, field: Field, budget: Budget) -> Optimum:
        search, own = Search(field, prunes=False), budget.share(0.4) if self.cycles else budget
        dual, bound = Dual(field, chains=self.parts != "factors"), math.inf
        buckets = (
            None
            if isinstance(self.parts, str)
            else mini_buckets(field.graph, field.order.variables, self.parts)
        )
        if self.update == "subgradient":
            if buckets:
                part = subgradient.branches(buckets)
            else:
                part = (
                    subgradient.forests(field)
                    if self.parts == "trees"
                    else np.arange(field.graph.factor_count)
                )
            bound = subgradient.descend(search, part, own)
        else:
            node = search.narrowed(
                Node(Tightened(field, ClusterGraph.of(buckets)) if buckets else dual), own, 1e5
            )
            bound = node.bound if node else -math.inf
        if (
            self.cycles
            and bound > search.to_beat
            and (graph := with_cycles(field, min(budget.left, 100) / 50))
        ):
            node = search.narrowed(
                Node(Tightened(dual.pushed(), graph)),
                budget.share(0.6 if self.max_iter else 1),
                1e5,
            )
            bound = min(bound, node.bound) if node else -math.inf
        stalled = budget.left > 8 * dual.seconds and search.iterations < budget.iterations - 1
        return outcome(search, bound, "dual decomposition", stalled or bound <= search.to_beat)


@dataclass(frozen=True, kw_only=True)
class BranchAndBound(Approximation):
    """Depth-first search under dual decomposition's bound. Given time, it proves the optimum.

    cycles: use the bound that short cycles tighten, which is slower and closer.
    """

    cycles: bool = False

    def most_likely(self, field: Field, budget: Budget) -> Optimum:
        search, dual = Search(field), Dual(field)
        budget = budget.as_work(dual.seconds + 1e-4)
        node = search.narrowed(Node(dual), budget)
        if node and self.cycles and (graph := with_cycles(node.field, budget.left / 500)):
            assert isinstance(node.relaxation, Dual)
            node = search.narrowed(
                node._replace(relaxation=Tightened(node.relaxation.pushed(), graph)), budget
            )
        return outcome(
            search, search.branch(node, budget) if node else -math.inf, "branch and bound"
        )


@dataclass(frozen=True, kw_only=True)
class GraphCut(Approximation):
    """The exact optimum of a binary pairwise model whose neighbours prefer to agree."""

    def most_likely(self, field: Field, budget: Budget) -> Optimum:
        if not cuts.is_associative(field):
            raise ModelError(
                "A graph cut needs binary variables, and pairwise factors with f(0,0) f(1,1) >= "
                "f(0,1) f(1,0). Try AlphaExpansion, or method='approximate'."
            )
        search = Search(field)
        search.offer(cuts.by_cut(field))
        return outcome(search, -math.inf, "a graph cut")


@dataclass(frozen=True, kw_only=True)
class AlphaExpansion(Approximation):
    """Offer each state to all variables at once, by a graph cut. An iteration offers every state.

    Each move is the best possible where factors are metric. Other pairwise ones never lose by it.
    """

    def most_likely(self, field: Field, budget: Budget) -> Optimum:
        if not cuts.is_pairwise(field):
            raise ModelError("Alpha-expansion needs factors over at most two unobserved variables.")
        search = Search(field)
        states, search.iterations, converged = cuts.expanded(
            field, field.best_states(field.unary), budget
        )
        search.offer(states)
        return bounded(search, budget, "alpha-expansion", converged)


@dataclass(frozen=True, kw_only=True)
class Matching(Approximation):
    """The exact optimum of a model in which no two variables may take the same state."""

    def most_likely(self, field: Field, budget: Budget) -> Optimum:
        if (scores := matching_scores(field)) is None:
            raise ModelError(NO_MATCHING)
        search = Search(field)
        search.offer(best_matching(scores))
        return outcome(search, -math.inf, "assignment")


@dataclass(frozen=True, kw_only=True)
class LocalSearch(Approximation):
    """From 64 random states, move variables and blocks of them to their best while that gains."""

    usual_iterations = 1000

    def most_likely(self, field: Field, budget: Budget) -> Optimum:
        search, dual, cools = Search(field), Dual(field), isinstance(self, Annealing)
        for states in annealed(field, budget.share(0.95), cools=cools):
            search.offer(dual.improved(states), crossing=True)
        return bounded(
            search, budget, "simulated annealing" if cools else "local search", not cools
        )


@dataclass(frozen=True, kw_only=True)
class Annealing(LocalSearch):
    """Simulated annealing: the same, after Gibbs sweeps that cool. An iteration is a sweep."""

    usual_iterations = 10_000
