"""Answer for one evidence set: at once on the graph's shared order, or by a route of its own."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sepset.core import progress
from sepset.core.arrays import Array, Floats, Ints, ints, starts_of
from sepset.core.factor_graph import FactorGraph, Parameters
from sepset.core.machine import run_in_parallel, spans, thread_count
from sepset.data.coding import UNWEIGHTED
from sepset.inference.exact import planning, player, splitting
from sepset.inference.exact import tape as t
from sepset.inference.exact.contraction import WHOLE
from sepset.inference.exact.job import CHOSEN, Job, Totals, make_job
from sepset.inference.exact.planning import AUTOMATIC, Case, Limits, Plan, Route
from sepset.inference.exact.tape import Tape

SHARED_TERMS = 1 << 19
"""An instruction with this many terms is worth waking the other cores for."""
_UNINTERRUPTED_TERMS = 1 << 28

_FIRST_ROW, _NO_CODES = np.zeros(1, np.int64), np.empty((0, 0), np.uint8)

Chooser = Callable[[Tape, Ints, Floats, bool], None]
"""Takes over from CHOOSE instructions: gets the steps, and the parameters or their logarithms."""


class Problem(NamedTuple):
    """A model under evidence. `log_scale` restores what was divided out of its tables."""

    graph: FactorGraph
    parameters: Parameters
    states: Ints
    """Each variable's observed or imposed state, or -1."""
    log_scale: float = 0.0
    limits: Limits = AUTOMATIC
    base: FactorGraph | None = None
    """The model's own graph, whose shared order serves whatever evidence adds or cuts."""

    def plus(self, scopes: Sequence[Sequence[int]], logs: Floats) -> Problem:
        """With more factors, whose tables lie end to end in `logs`, or in each row of it."""
        starts = starts_of(ints(self.graph.sizes_of(scopes)))[:-1]
        more, tops = Parameters.scaled(logs, starts)
        return self._replace(
            graph=self.graph.plus(scopes, self.parameters.values.shape[1] + starts),
            parameters=self.parameters.plus(more),
            log_scale=self.log_scale + float(np.atleast_2d(tops)[0].sum()),
        )

    def plan(self, job: Job) -> Plan:
        base, last = self.base or self.graph, planning.maximised_last(job)
        plan = planning.plan_for(base, last=last) if last else planning.plan_for(base)
        return plan if base is self.graph else plan.over(self.graph)

    def find_route(self, job: Job, *, needs_z: bool = True, recompute: bool = True) -> Route | None:
        """None for evidence that is plainly impossible."""
        return planning.find_route(
            self.plan(job), self.parameters, self.states, job, self.limits,
            needs_z=needs_z, recompute=recompute,
        )  # fmt: skip


def solve(problem: Problem, job: Job, what: str = "This question", needs_z: bool = True) -> Totals:
    """Unless `needs_z`, ln Z tells only whether the evidence is possible."""
    return solve_on_shared_order(problem, job) or solve_by_route(
        problem, job, problem.find_route(job, needs_z=needs_z), what, needs_z
    )


def solve_on_shared_order(problem: Problem, job: Job) -> Totals | None:
    """None if that would be costly."""
    if not problem.limits.are_loose or problem.graph.variable_count > planning.MANY_VARIABLES:
        return None
    parameters, plan = problem.parameters, problem.plan(job)
    if (
        plan.order.entries > 1e12
        and problem.states.max() < 0
        and problem.graph.arrays.child.max() < 0
    ):
        return None  # Nothing would prune it, so spare the kernel's compiling.
    totals = _blank(job, parameters)
    rows = _NO_CODES, player.SAME_STATE - problem.states, UNWEIGHTED, _FIRST_ROW
    terms = solve_quickly(plan, rows, parameters, job, totals, job.in_logs)
    if not math.isnan(totals.log_z[0, 0] if len(totals.log_z) == 1 else totals.log_z.min()):
        return totals
    if terms > plan.quick_terms:
        return None
    totals = _blank(job, parameters)
    solve_quickly(plan, rows, parameters, job, totals, True)
    return totals


def solve_by_route(
    problem: Problem,
    job: Job,
    route: Route | None,
    what: str = "This question",
    needs_z: bool = True,
) -> Totals:
    parameters = problem.parameters
    totals = _blank(job, parameters)
    totals.log_z.fill(-math.inf)
    if not route:
        return totals
    if not needs_z and splitting.may_help(route):
        if split := splitting.split(route, parameters, problem.states):
            return _in_passes(problem, split.groups, totals)
        route = route.recorded() if route.feasible else route  # The trial used the scratch tape.
    for number, case in enumerate(route.cases(what)):
        found = solve_case(route, case, parameters)
        totals = _either(totals, found, job) if number else found
    return totals


def _in_passes(problem: Problem, groups: list[list[int]], totals: Totals) -> Totals:
    starts = problem.graph.state_start
    for number, group in enumerate(groups):
        progress.report(f"Solving pass {number + 1:,} of {len(groups):,}")
        found = solve(problem, make_job(problem.graph, group), needs_z=False)
        places = np.concatenate([np.arange(starts[each], starts[each + 1]) for each in group])
        totals.log_z[:], totals.posterior[:, places] = found.log_z, found.posterior
        if totals.log_z.max() == -math.inf:
            break
    return totals


def solve_quickly(
    plan: Plan,
    rows: tuple[Array, Ints, Floats, Ints],
    parameters: Parameters,
    job: Job,
    totals: Totals,
    in_logs: bool,
) -> float:
    """On the shared order. A row that is too costly, or may have underflowed, is left as NaN."""
    numbers = parameters.logs if in_logs else parameters.values, parameters.floors, in_logs
    return player.solve_rows(
        plan.graph.arrays, plan.order.variables, rows, numbers, job,
        planning.scratch_tape(plan.graph), plan.quick_terms, totals,
    )  # fmt: skip


def _blank(job: Job, parameters: Parameters) -> Totals:
    totals = Totals.of(job, parameters.values.shape)
    if job.maximises and not (job.roles & CHOSEN).any():
        totals.posterior.fill(-math.inf)
    return totals


def _either(a: Totals, b: Totals, job: Job) -> Totals:
    """The results over two cases that exclude each other."""
    if (b.log_z == -math.inf).all() or (a.log_z == -math.inf).all():
        return a if a.log_z.max() > -math.inf else b
    if job.maximises:
        a, b = (a, b) if a.log_z[0, 0] >= b.log_z[0, 0] else (b, a)
        if (job.roles & CHOSEN).any():
            return a
        return a._replace(posterior=np.maximum(a.posterior, b.posterior + (b.log_z - a.log_z)))
    log_z = np.logaddexp(a.log_z, b.log_z)
    p, q = (np.exp(each.log_z - np.maximum(log_z, -1e300)) for each in (a, b))
    p, q = (each / np.maximum(p + q, 1e-300) for each in (p, q))
    posterior = np.minimum(p[:, None] * a.posterior + q[:, None] * b.posterior, 1)
    return Totals(log_z, p * a.counts + q * b.counts, posterior)


def with_room(case: Case) -> Case:
    if case.schedule.work <= case.tape.work.size:
        return case
    return case._replace(tape=case.tape._replace(work=np.empty(case.schedule.work)))


def solve_case(
    route: Route, case: Case, parameters: Parameters, chooser: Chooser | None = None
) -> Totals:
    job, case = route.job, with_room(case)
    totals, tape = _blank(job, parameters), case.tape
    for vector in range(len(parameters.values)):
        counts, posterior = totals.counts[vector], totals.posterior[vector, :, 0]
        for in_logs in (False, True)[job.in_logs :]:
            values = (parameters.logs if in_logs else parameters.values)[vector]
            counts.fill(0)
            run(
                case,
                (values, parameters.floors[vector], in_logs),
                job,
                (counts, posterior, 1.0),
                chooser,
            )
            if not math.isnan(tape.work[t.LOG_Z]):
                break
        totals.log_z[vector] = tape.work[t.LOG_Z]
        if tape.work[t.LOG_Z] > -math.inf:
            player.add_known(route.graph.arrays, tape, job, (counts, posterior, 1.0))
    return totals


def run(
    case: Case,
    numbers: player.Numbers,
    job: Job,
    results: player.Results,
    chooser: Chooser | None = None,
) -> None:
    """Play the small instructions in stretches, and share each large one among the cores."""
    tape, program, terms = case.tape, case.schedule.program, case.terms
    large = terms >= SHARED_TERMS
    handed_over = (program[:, t.OPERATION] == t.CHOOSE) & (chooser is not None)
    done = np.cumsum(terms)
    cuts = large[1:] | large[:-1] | (handed_over[1:] != handed_over[:-1])
    cuts |= np.diff(done // _UNINTERRUPTED_TERMS) > 0
    for start, stop in pairwise([0, *(np.flatnonzero(cuts) + 1).tolist(), len(program)]):
        stretch = program[start:stop]
        if chooser and handed_over[start]:
            chooser(tape, stretch[:, t.NODE].copy(), numbers[0], numbers[2])
        elif large[start]:
            _share(tape, stretch, numbers, job, results)
            progress.report(f"Solving: {done[start] / done[-1]:.0%}")
        else:
            player.play(tape, stretch, numbers, job, results, player.ALL_PHASES, WHOLE)
        if tape.work[t.DOUBT] and job.trusted_above == math.inf:
            tape.work[t.LOG_Z] = math.nan
        if not tape.work[t.LOG_Z] > -math.inf:
            return


def _share(
    tape: Tape, instruction: Ints, numbers: player.Numbers, job: Job, results: player.Results
) -> None:
    """Each thread writes its own entries, in the same order, so their number changes nothing."""
    operation, step = instruction[0, t.OPERATION], tape.nodes[instruction[0, t.NODE]]
    column = {t.MULTIPLY: t.OWN, t.MARGINAL: t.OF_SUMMED}.get(operation)
    if column is None:
        column = t.OF_LEFT if operation in (t.LEFT_SLOPE, t.LEFT_COUNTS) else t.OF_RIGHT
    middle = step[t.MAPS] + t.MAP_COLUMNS * (step[t.INNER] + step[t.MIDDLE] - 1) + column
    reach = int(tape.cells[middle] + tape.cells[middle + t.MAP_COLUMNS * step[t.OUTER]]) + 1
    threads = thread_count()
    edges = [-(-reach * number // threads) for number in range(threads + 1)]

    def play(phases: int, part: tuple[int, int, int, int] = WHOLE) -> None:
        player.play(tape, instruction, numbers, job, results, phases, part)

    play(player.OPEN)
    outer = int(step[t.OUTER])
    for span in spans(outer, outer * _UNINTERRUPTED_TERMS // int(step[t.TERMS])):
        parts = [(*span, *each) for each in pairwise(edges)]
        run_in_parallel(lambda part: play(player.FILL, part), parts)
    play(player.CLOSE)
