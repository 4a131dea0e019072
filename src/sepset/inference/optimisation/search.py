"""The search for the best joint state, which takes turns among all the methods."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from itertools import chain, cycle

import numpy as np

from sepset.core.arrays import Ints
from sepset.core.diagnostics import Diagnostics
from sepset.core.errors import TooLarge
from sepset.core.random import stream_keys
from sepset.inference.approximate import exactly
from sepset.inference.approximate.buckets import cutset
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Optimum
from sepset.inference.approximate.field import Contradiction, Field
from sepset.inference.optimisation import cuts
from sepset.inference.optimisation.branching import Node, Search
from sepset.inference.optimisation.dual import Dual
from sepset.inference.optimisation.islands import by_islands
from sepset.inference.optimisation.matchings import best_matching, matching_scores
from sepset.inference.optimisation.tightening import Tightened, with_cycles
from sepset.inference.propagation.clusters import ClusterGraph
from sepset.inference.propagation.mini_buckets import Elimination, affordable
from sepset.inference.sampling.annealing import annealed
from sepset.inference.sampling.blocks import sweep_seconds
from sepset.inference.sampling.proposals import Proposal

_Method = Callable[[Search, Node, Budget], Node]

_SECONDS_TO_PROVE = 6.0
_FIRST_EFFORT, _GROWTH = 0.02, 3.5
"""Seconds for each method's first turn, and how much longer each later turn is."""


def outcome(search: Search, bound: float, method: str, converged: bool | None = None) -> Optimum:
    """`bound` is that of the joint states that might beat the best one found."""
    if search.score == -math.inf:
        if bound == -math.inf:
            raise Contradiction
        search.offer(Dual(search.field).improved(possible_state(search.field)))
    closed = bound <= search.to_beat
    diagnostics = Diagnostics(method, closed if converged is None else converged, search.iterations)
    return Optimum(search.states, search.score, search.score if closed else bound, diagnostics)


def possible_state(field: Field, seconds: float = _SECONDS_TO_PROVE) -> Ints:
    """It has a budget of its own, since no answer can do without one."""
    search = Search(field, any_will_do=True)
    bound = explore(search, Budget.counted(seconds + 1e-7 * field.entries))
    if search.score > -math.inf:
        return search.states
    if bound == -math.inf:
        raise Contradiction
    raise TooLarge(
        "Zeros rule out every joint state that a search tried, and there may be no possible one. "
        "Check the evidence, or search longer with method='approximate' and a large time_limit=."
    )


def bounded(search: Search, budget: Budget, method: str, converged: bool) -> Optimum:
    """For a method that has no bound of its own."""
    dual = Dual(search.field)
    dual.iterate(min(10, budget.affords(dual.seconds)))
    return outcome(search, float(search.field.best_of(dual.bounds()).min()), method, converged)


def best(field: Field, budget: Budget) -> Optimum:
    search = Search(field)
    return outcome(search, explore(search, budget), "dual decomposition and search")


def proved_best(field: Field) -> Optimum | None:
    """The same on every run, and None after a few seconds, or once a proof looks out of reach."""
    search = Search(field)
    bound = explore(
        search, Budget.counted(_SECONDS_TO_PROVE + 2e-6 * len(field.unary)), only_to_prove=True
    )
    return outcome(search, bound, "search") if bound <= search.to_beat else None


def explore(search: Search, budget: Budget, *, only_to_prove: bool = False) -> float:
    """Gives the most that anything better than the search's best could score.

    If it is `only_to_prove`, it stops once the gap no longer closes.
    """
    field = search.field
    if not field.count:
        search.offer(search.states)
        return -math.inf
    if not field.graph.factor_count:
        search.offer(field.best_states(field.unary))
        return -math.inf
    if (scores := matching_scores(field)) is not None:
        search.offer(best_matching(scores))
        return -math.inf
    if cuts.is_associative(field):
        search.offer(cuts.by_cut(field))
        return -math.inf
    try:
        return _in_turns(search, Node(Dual(field)), budget, only_to_prove)
    except Contradiction:  # Nothing better is left.
        return -math.inf


def _in_turns(search: Search, node: Node, budget: Budget, only_to_prove: bool) -> float:
    effort, gap, narrowed_at = max(_FIRST_EFFORT, 10 * node.relaxation.seconds), math.inf, None
    lengths: dict[_Method, float] = {
        _islands: 10,
        _eliminate: 1,
        _anneal: 2 - only_to_prove,
        _polish: 1,
        _Cycles(): 1.5 + 2 * only_to_prove,
        _branch: 1,
    }
    idle = set[_Method]()
    for turn, method in enumerate(chain([_expand] * cuts.is_metric(search.field), cycle(lengths))):
        if method is _islands or search.score != narrowed_at:
            if turn and budget.left < 6 * node.relaxation.seconds:
                break
            node = _narrowed(search, node, budget, effort)
            narrowed_at = search.score
            if halves := node.field.halves():
                return _in_halves(search, node, halves, budget, only_to_prove)
        if not (turn or only_to_prove) and _is_far(search, node):
            # A proof is far off, and a shorter turn than this would find nothing.
            effort = max(effort, min(150 * sweep_seconds(node.field), budget.left / 2))
        before, seconds = (
            (search.score, node.bound),
            effort * lengths.get(method, 10) / (3 if method in idle else 1),
        )
        node = method(search, node, budget.share(0.7, seconds))
        idle = idle | {method} if before == (search.score, node.bound) else idle - {method}
        if node.bound <= search.to_beat or budget.left < effort / 50:
            break
        if method is _anneal and search.solved(node, budget, 4 * effort):
            return -math.inf
        if method is _branch:
            if (
                only_to_prove
                and effort > 0.2
                and node.bound - search.score > max(0.7 * gap, 5 * node.field.strength)
            ):
                break
            effort, gap = effort * _GROWTH, node.bound - search.score
    return node.bound


def _narrowed(search: Search, node: Node, budget: Budget, effort: float) -> Node:
    found = search.narrowed(node, budget.share(0.5, 10 * effort), 300 * effort / _FIRST_EFFORT)
    if not found or search.solved(found, budget, 3 * effort):
        raise Contradiction
    return found


def _in_halves(
    search: Search,
    node: Node,
    halves: list[tuple[Field, float]],
    budget: Budget,
    only_to_prove: bool,
) -> float:
    states, bound = np.zeros(node.field.count, np.int64), node.field.constant
    for half, share in halves:
        own = Search(half, any_will_do=search.any_will_do)
        bound += max(explore(own, budget.share(share), only_to_prove=only_to_prove), own.score)
        states[half.source.variables] = own.states
        search.iterations += own.iterations
    search.offer(states, node)
    return min(bound, node.bound)


def _expand(search: Search, node: Node, budget: Budget) -> Node:
    search.offer(cuts.expanded(search.field, search.states, budget)[0])
    return node


def _islands(search: Search, node: Node, budget: Budget) -> Node:
    return by_islands(search, node, budget, partial(explore, only_to_prove=True))


def _anneal(search: Search, node: Node, budget: Budget) -> Node:
    """Many chains if they can have enough sweeps, and else a single one."""
    field, dual = node.field, node.relaxation
    if 25 * sweep_seconds(field) < budget.left:
        for states in annealed(field, budget):
            search.offer(states, node, crossing=True)
    elif (
        isinstance(dual, Dual)
        and _is_far(search, node)
        and (steps := budget.affords(dual.seconds / 2)) > 5
    ):
        states = field.best_states(field.unary)
        for heat in field.strength * np.geomspace(0.8, 0.1, steps):
            states = dual.shaken(
                states, -heat * np.log(budget.random.standard_exponential(len(field.unary)))
            )
        budget.charge(steps * dual.seconds / 2)
        search.offer(dual.improved(states), node, crossing=True)
    return node


def _polish(search: Search, node: Node, budget: Budget) -> Node:
    """Hold just enough variables at the best joint state, and solve for all the others exactly."""
    field, size, failures = search.field, 64, 0
    while (
        search.score > -math.inf and failures < 30 and 4e-6 * len(field.graph.owner) < budget.left
    ):
        held = cutset(field.graph, field.order.variables, size, budget.random.random(field.count))
        rest, before = field.holding(search.states, held), search.score
        order = rest.rough_order
        if (seconds := exactly.seconds_for(order)) < budget.left:
            search.offer(rest.source_states(exactly.best_exactly(rest, order)[0]))
        overhead = 1e-3 + 1e-6 * len(field.graph.owner)
        budget.charge(overhead + min(seconds, budget.left))
        size = 2 * size if seconds < 2 * overhead + budget.left / 100 else max(2, size // 2)
        failures = 0 if search.score > before + 1e-9 else failures + 1
    return node


def _pushed(node: Node) -> Field:
    assert isinstance(node.relaxation, Dual)
    return node.relaxation.pushed()


class _Cycles:
    """The dual with short cycles, which goes on from its last turn, and a search under it."""

    def __init__(self) -> None:
        self._node: Node | None = None
        self._size = 0

    def __call__(self, search: Search, node: Node, budget: Budget) -> Node:
        if 2e-6 * node.field.entries > budget.left or not (
            graph := with_cycles(node.field, budget.left / 40)
        ):
            return node
        budget.charge(5e-6 * graph.clusters.factor_count)
        if (
            not self._node
            or len(graph.ends) > self._size
            or 2 * node.field.entries < self._node.field.entries
        ):
            self._node, self._size = (
                Node(Tightened(_pushed(node), graph), node.cuts),
                len(graph.ends),
            )
        if not (found := search.narrowed(self._node, budget.share(0.8), 1000)):
            raise Contradiction
        self._node = found
        return node._replace(
            bound=min(node.bound, found.bound, _within_reach(search, found, budget))
        )


def _eliminate(search: Search, node: Node, budget: Budget) -> Node:
    """Mini-buckets give a bound, and guide a population of states."""
    if 2e-7 * node.field.entries + 3e-6 * len(node.field.graph.owner) > budget.left:
        return node
    order, field = (
        (node.field.order if budget.left > 0.1 else node.field.rough_order).variables,
        _pushed(node),
    )
    buckets = affordable(field, order, budget.left / 40)
    tightened = Tightened(field, ClusterGraph.of(buckets))
    tightened.iterate(3)
    elimination = Elimination(field, buckets, field.everything, tightened.parts.tables)
    budget.charge(3 * tightened.seconds + 2 * elimination.seconds)
    if (bound := elimination.forwards(1.0)) > search.to_beat:
        gap, dual = min(bound - search.score, 1e9), Dual(field)
        for states in guided(elimination, 8 / min(field.strength, gap), budget):
            search.offer(dual.improved(states), node, crossing=True)
    return node._replace(bound=min(bound, node.bound))


def guided(
    elimination: Elimination, beta: float, budget: Budget, first_bucket: int = 0
) -> list[Ints]:
    """The heaviest of a population that is drawn at that inverse temperature."""
    elimination.tables *= beta
    elimination.messages *= beta
    proposal = Proposal(elimination, 0.0)
    size = min(proposal.size, budget.share(0.3).affords(proposal.seconds))
    budget.charge(size * proposal.seconds)
    states, logs = proposal.draw(
        stream_keys(budget.random, 1)[0], size, resample=True, first_bucket=first_bucket
    )
    return list(states.T[np.argsort(-logs, kind="stable")[:8]].astype(np.int64))


def _branch(search: Search, node: Node, budget: Budget) -> Node:
    """Only where the plain dual is about as good as any other bound."""
    own = math.inf if node.bounds is None else node.field.best_of(node.bounds).min()
    if node.bounds is not None and own - search.score > 3 * (node.bound - search.score):
        return node
    return node._replace(bound=min(node.bound, _within_reach(search, node, budget)))


def _within_reach(search: Search, node: Node, budget: Budget) -> float:
    return node.bound if _is_far(search, node) else search.branch(node, budget)


def _is_far(search: Search, node: Node) -> bool:
    """Whether a gap is too wide for any branching to close."""
    return 40 * node.field.strength < node.bound - search.score < math.inf
