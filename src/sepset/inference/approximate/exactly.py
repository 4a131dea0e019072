"""The exact engine, on a field that is narrow enough."""

from __future__ import annotations

import math

import numpy as np

from sepset.core.arrays import Flags, Ints
from sepset.inference.approximate.field import Contradiction, Field
from sepset.inference.exact.job import Job, Totals, chosen_states, make_job
from sepset.inference.exact.ordering import Order
from sepset.inference.exact.planning import Limits
from sepset.inference.exact.solver import solve


def seconds_for(order: Order) -> float:
    return 4e-4 + 1e-6 * len(order.variables) + 1.2e-9 * order.entries


def solved(field: Field, job: Job, order: Order) -> Totals:
    """With the field's constant in its ln Z."""
    problem = field.problem._replace(limits=Limits(order.variables, seconds=math.inf))
    totals = solve(problem, job)
    if totals.log_z[0, 0] == -math.inf:
        raise Contradiction
    return totals._replace(log_z=totals.log_z + problem.log_scale)


def best_exactly(field: Field, order: Order, chosen: Flags | None = None) -> tuple[Ints, float]:
    """The best states and their score, with any variables that are not chosen summed out."""
    if not field.count:
        return np.empty(0, np.int64), field.constant
    maximised = None if chosen is None or chosen.all() else np.flatnonzero(chosen).tolist()
    job = make_job(field.graph, maximised, maximised=maximised, choose=maximised != [])
    totals = solved(field, job, order)
    return chosen_states(job, totals, maximised), float(totals.log_z[0, 0])
