"""Dual decomposition by subgradients: solve parts exactly, and nudge them towards agreement."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from sepset.core.arrays import Ints, ints, runs
from sepset.core.factor_graph import FactorGraph
from sepset.core.graphs import merge_groups
from sepset.inference.approximate import exactly
from sepset.inference.approximate.buckets import Buckets
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.field import Field
from sepset.inference.optimisation.branching import Search
from sepset.inference.optimisation.dual import Dual


def forests(field: Field) -> Ints:
    """For each factor, the first of some forests in which it closes no cycle."""
    found: list[dict[int, list[int]]] = []

    def place(scope: tuple[int, ...]) -> int:
        for number, trees in enumerate(found):
            if len({id(trees[variable]) for variable in scope}) == len(scope):
                for variable in scope[1:]:
                    merge_groups(trees, scope[0], variable)
                return number
        found.append({variable: [variable] for variable in range(field.count)})
        return place(scope)

    return ints(map(place, field.graph.scopes))


def descend(search: Search, part: Ints, budget: Budget) -> float:
    """Each part of the factors has its own copies of their variables. Gives the least bound."""
    field, own = search.field, search.field.graph.arrays
    lone = np.flatnonzero(np.bincount(own.variable, minlength=field.count) == 0)
    keys, copies = np.unique(
        np.append(part[field.graph.owner] * field.count + own.variable, lone), return_inverse=True
    )
    original = keys % field.count
    graph = FactorGraph(
        own.cards[original],
        own.start,
        copies[: len(own.variable)],
        own.offset,
        np.full(len(part), -1),
    )
    places = runs(field.first[original], own.cards[original])
    sharing = np.bincount(original)[field.variable_of[places]]
    apart = replace(field, graph=graph, unary=field.unary[places] / sharing)
    order, plain = apart.order, Dual(field)
    each, best, boldness, waited = exactly.seconds_for(order) + plain.seconds, math.inf, 1.0, 0
    for _ in budget.turns(each, "Subgradient steps"):
        states, bound = exactly.best_exactly(apart, order)
        chosen = np.zeros(len(places))
        chosen[apart.first + states] = 1
        votes = np.bincount(places, chosen).astype(float)
        search.offer(plain.improved(field.best_states(votes)))
        search.iterations += 1
        best, waited = (bound, 0) if bound < best - 1e-12 else (best, waited + 1)
        slope = chosen - votes[places] / sharing
        if best <= search.to_beat or not slope.any() or boldness < 1e-7:
            break
        if waited > 8:
            boldness, waited = boldness / 2, 0
        # Polyak's step, which would close the gap if the bound were linear.
        gap = bound - search.score if search.score > -math.inf else 1 + abs(bound)
        apart = replace(apart, unary=apart.unary - boldness * gap / (slope @ slope) * slope)
    return best


def branches(buckets: Buckets) -> Ints:
    """For each factor, the root of the tree of mini-buckets that it is in, cut where they split."""
    own, root = buckets.own, np.arange(len(buckets.parent))
    split = np.append(False, own[1:] == own[:-1])
    for cluster in np.flatnonzero((buckets.parent >= 0) & ~split)[::-1].tolist():
        root[cluster] = root[buckets.parent[cluster]]
    return root[buckets.home]
