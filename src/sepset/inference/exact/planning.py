"""Decide how a question is to be solved, and what that will cost, before any table is made."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from sepset.core import progress
from sepset.core.arrays import Flags, Ints
from sepset.core.errors import TooLarge
from sepset.core.factor_graph import NO_CHILD, FactorGraph, Parameters
from sepset.core.machine import memory_limit, require_memory
from sepset.inference.exact import ordering, support
from sepset.inference.exact import tape as t
from sepset.inference.exact.job import MAXIMISED, WANTED, Job
from sepset.inference.exact.ordering import Order, Skeleton
from sepset.inference.exact.schedule import ROOMY, Schedule, schedule
from sepset.inference.exact.support import Domains
from sepset.inference.exact.tape import Tape

MANY_VARIABLES = 50_000
"""Above this, no order is shared and no scratch space is kept."""

DEFAULT_SECONDS = 300.0

_SECONDS_A_TERM, _SECONDS_AN_INSTRUCTION = 0.6e-9, 100e-9
_WORTH_MORE_SEARCH = 20.0
_MOST_ENTRIES = 1e14
_PATIENCE, _MOST_INSTRUCTIONS_TO_TRY = 4, 80_000
"""A cutset is given up after so many cuts that save little, or so much scheduling."""
_QUICK_CELLS = 1 << 20

_scratch = threading.local()


class Limits(NamedTuple):
    """A user's choices: a rule or an order, and the most bytes and seconds to spend."""

    order: int | Ints | None = None
    memory: float | None = None
    seconds: float = DEFAULT_SECONDS

    @property
    def are_loose(self) -> bool:
        """Whether they leave a cheap question to be answered in any way."""
        return self.order is None and self.memory is None and self.seconds >= 0.01


AUTOMATIC = Limits()


def scratch_tape(graph: FactorGraph) -> Tape:
    """This thread's tape, which is reused since fresh memory is slow. Its next user wipes it."""
    size = graph.variable_count + graph.factor_count
    tape: Tape | None = getattr(_scratch, "tape", None)
    if tape is None or len(tape.variables) < size:
        tape = Tape.blank(2 * size, _QUICK_CELLS + 100 * size, ROOMY)
        if size < 4 * MANY_VARIABLES:
            _scratch.tape = tape
    return tape


class Plan:
    """What can be worked out from a graph's structure alone. Threads may share it."""

    def __init__(self, graph: FactorGraph, observed: frozenset[int], last: frozenset[int]) -> None:
        self.graph = graph
        self.free = graph.arrays.cards > 1
        self.free[list(observed)] = False
        self.last = np.isin(np.arange(len(self.free)), list(last)) if last else self.free[:0]
        self._base: Plan | None = None

    def over(self, graph: FactorGraph) -> Plan:
        """For the same variables with a few factors more or fewer. It borrows this one's order."""
        other = copy(self)
        other.graph, other._base = graph, self
        return other

    @property
    def quick_terms(self) -> int:
        """Evidence that needs more than this on the shared order is worth a route of its own."""
        return 300_000 + 400 * self.graph.variable_count

    @cached_property
    def is_narrow(self) -> bool:
        """By one try at an order, for a caller that has another way."""
        rough = ordering.greedy(Skeleton.of(self.graph, self.free), ordering.MIN_WEIGHT)
        return rough.entries < self.quick_terms

    @cached_property
    def order(self) -> Order:
        if self._base:
            return self._base.order
        skeleton = Skeleton.of(self.graph, self.free, self.last)
        order = ordering.best_order(skeleton, 1e7, uses=100)
        if order.entries > ordering.WORTH_A_SWEEP and (self.graph.arrays.child == NO_CHILD).all():
            # No pruning will shrink an undirected graph, so this order is likely to be the one run.
            return ordering.best_order(skeleton, 1e8, order, uses=6)
        return order


@lru_cache(maxsize=64)
def plan_for(
    graph: FactorGraph, observed: frozenset[int] = frozenset(), last: frozenset[int] = frozenset()
) -> Plan:
    """The plan for evidence that includes the `observed` variables, with `last` ones maximised."""
    return Plan(graph, observed, last)


def maximised_last(job: Job) -> frozenset[int]:
    """The variables that must wait until the others are summed out."""
    if job.in_logs or not job.maximises:
        return frozenset()
    return frozenset(np.flatnonzero(job.roles & MAXIMISED).tolist())


def recorded(graph: FactorGraph, order: Ints, job: Job, domains: Domains, tape: Tape) -> Tape:
    tape = tape._replace(live=domains.live)
    variables = tape.variables[: graph.variable_count]
    variables[:, t.STATE], variables[:, t.COUNT] = domains.live[domains.first], domains.sizes
    variables[:, t.FIRST_LIVE] = domains.first
    while t.record(graph.arrays, order, job, tape) == t.NO_ROOM:
        if tape.cells.size > _QUICK_CELLS:
            require_memory(32 * tape.cells.size, "The plan itself", "Observe more variables.")
        tape = tape._replace(cells=np.empty(4 * tape.cells.size, np.int64))
    return tape


class Case(NamedTuple):
    """One joint state of the cutset, ready to run."""

    tape: Tape
    schedule: Schedule
    terms: Ints
    """For each instruction."""
    seconds: float

    @classmethod
    def of(cls, tape: Tape, schedule: Schedule) -> Case:
        operation, node = schedule.program[:, t.OPERATION], schedule.program[:, t.NODE]
        terms = np.where(operation < t.TABLE_MARGINAL, tape.nodes[node, t.TERMS], 0)
        seconds = float(terms.sum()) * _SECONDS_A_TERM + len(terms) * _SECONDS_AN_INSTRUCTION
        return cls(tape, schedule, terms, seconds)


@dataclass(frozen=True)
class Route:
    """The way to solve one job under one evidence set. Each state of the cutset is solved alone."""

    plan: Plan
    positive: Flags
    job: Job
    limits: Limits
    recompute: bool
    graph: FactorGraph
    domains: Domains
    order: Order
    cutset: tuple[int, ...] = ()
    first: Case | None = None
    """None if the order is too costly even to write down."""

    @property
    def memory_limit(self) -> float:
        return self.limits.memory or memory_limit()

    @property
    def case_count(self) -> int:
        return math.prod(int(self.domains.sizes[variable]) for variable in self.cutset)

    @property
    def memory(self) -> float:
        return 8.0 * (self.first.schedule.work if self.first else self.order.entries)

    @property
    def seconds(self) -> float:
        each = self.first.seconds if self.first else 2 * _SECONDS_A_TERM * self.order.entries
        return each * self.case_count

    @property
    def feasible(self) -> bool:
        fits = self.first is not None and self.memory <= self.memory_limit
        return fits and self.seconds <= self.limits.seconds

    def recorded(self) -> Route:
        """With its first case written to the scratch tape."""
        states = tuple(self.domains.states(variable)[0] for variable in self.cutset)
        return replace(self, first=self.case(self.domains.fixing(self.cutset, states)))

    def case(self, domains: Domains) -> Case:
        tape = recorded(
            self.graph, self.order.variables, self.job, domains, scratch_tape(self.graph)
        )
        return Case.of(tape, schedule(tape, self.memory_limit / 8, recompute=self.recompute))

    def whole_case(self, what: str = "This question") -> Case:
        """The first case before its zeros narrow it, whose shape covers all. Or else `TooLarge`."""
        if not self.first or not self.feasible:
            raise _refusal(self, what)
        return self.first

    def cases(self, what: str = "This question") -> Iterator[Case]:
        """Those that may be possible, or else `TooLarge`. Each lasts until the next is made."""
        first = self.whole_case(what)
        if not self.cutset:
            yield first
            return
        work = np.empty(first.schedule.work)
        options = [self.domains.states(variable).tolist() for variable in self.cutset]
        for number, states in enumerate(product(*options)):
            progress.report(f"Solving case {number + 1:,} of {self.case_count:,}")
            domains = self.domains.fixing(self.cutset, states)
            factors = np.ones(self.graph.factor_count, bool)
            needed = np.ones(self.graph.variable_count, bool)
            if support.narrow(self.graph, factors, needed, self.positive, domains):
                case = self.case(domains)
                yield case._replace(tape=case.tape._replace(work=work))


def find_route(
    plan: Plan,
    parameters: Parameters,
    states: Ints,
    job: Job,
    limits: Limits = AUTOMATIC,
    *,
    needs_z: bool = True,
    recompute: bool = True,
) -> Route | None:
    """None if zeros show that the evidence is impossible. The route may not be feasible."""
    graph, positive = plan.graph, parameters.positive
    domains, factors = Domains.of(graph, states), np.ones(graph.factor_count, bool)
    wanted = job.roles & WANTED > 0
    needed = wanted | (domains.sizes < graph.arrays.cards)
    if not support.narrow(graph, factors, needed, positive, domains):
        return None
    free = needed & (domains.sizes > 1)
    if not needs_z and not wanted.all():
        support.drop_separated(graph, factors, free, wanted, positive)
        free &= np.bincount(graph.only(factors).arrays.variable, minlength=len(free)) > 0
    skeleton = Skeleton(graph, domains.sizes, factors, free, plan.last)
    order, kept = _order(plan, skeleton, limits), graph.only(factors)
    route = _fitted(Route(plan, positive, job, limits, recompute, kept, domains, order), skeleton)
    if route.seconds > _WORTH_MORE_SEARCH and route.feasible and limits.order is None:
        rival = ordering.best_order(skeleton, 1e9 * route.seconds / 20, order)
        if rival is not order:
            other = _fitted(replace(route, order=rival, cutset=(), first=None), skeleton)
            route = other if other.feasible and other.seconds < route.seconds else route
        return route.recorded()
    return route


def _fitted(whole: Route, skeleton: Skeleton) -> Route:
    """With the cutset that brings it within the limits, or else as it is."""
    limits, free = whole.limits, skeleton.free.copy()
    if whole.seconds > limits.seconds or whole.order.entries > _MOST_ENTRIES:
        return whole
    route = whole = whole.recorded()
    memories, instructions = [], 0
    while not route.feasible:
        assert route.first
        memories.append(route.memory)
        instructions += len(route.first.terms)
        stalled = len(memories) > _PATIENCE and route.memory > 0.8 * memories[-1 - _PATIENCE]
        variable = _best_cut(route.first.tape, route.job)
        if stalled or variable is None or instructions > _MOST_INSTRUCTIONS_TO_TRY:
            return whole
        free[variable] = False
        order = ordering.following(skeleton._replace(free=free), route.order.variables)
        if limits.order is None:
            order = ordering.best_order(skeleton._replace(free=free), 2e7, order, uses=100)
        route = replace(route, order=order, cutset=(*route.cutset, variable), first=None)
        if route.seconds > limits.seconds:
            return whole
        route = route.recorded()
    return route


def _order(plan: Plan, skeleton: Skeleton, limits: Limits) -> Order:
    if limits.order is not None:
        return ordering.ordered(skeleton, limits.order)
    shared = None
    if plan.graph.variable_count <= MANY_VARIABLES:
        shared = ordering.following(skeleton, plan.order.variables)
    return ordering.best_order(skeleton, min(ordering.MOST_EFFORT, 3e8 * limits.seconds), shared)


def _best_cut(tape: Tape, job: Job) -> int | None:
    """The variable that the largest tables most have in common. Summing must precede maximising."""
    nodes = tape.nodes[: tape.cells[t.NODES]]
    steps = nodes[nodes[:, t.TABLE] < 0]
    weight = np.zeros(len(job.roles))
    for step in steps[np.argsort(-steps[:, t.SIZE], kind="stable")[:200]]:
        weight[t.scope_of(tape, step)] += float(step[t.SIZE]) ** 1.5
    if job.maximises:
        weight *= job.roles & MAXIMISED > 0
    return int(weight.argmax()) if weight.any() else None


def _refusal(route: Route, what: str) -> TooLarge:
    if route.order.entries > ordering.HOPELESS:
        size = f"tables of more than {ordering.HOPELESS:.0e} entries"
    else:
        size = (
            f"tables of {route.order.entries:.2g} entries: about {route.memory / 1e9:,.3g} GB and "
            f"{route.seconds:,.3g} s"
        )
    return TooLarge(
        f"{what}, answered exactly, needs {size}. The limits are {route.memory_limit / 1e9:,.3g} "
        f"GB and {route.limits.seconds:,.3g} s; method=Exact(memory_gb=, seconds=) sets them "
        "(--memory-gb, --seconds). Observe more variables, ask about fewer, "
        "or accept an approximation: method='approximate' (--method approximate)."
    )
