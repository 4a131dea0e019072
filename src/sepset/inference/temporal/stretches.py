"""A few steps solved as one network, from a belief about the past before them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sepset.core.arrays import Floats, ints, log
from sepset.core.errors import NoExactMethod
from sepset.inference.evidence import situation
from sepset.inference.exact.job import make_job
from sepset.inference.exact.solver import solve
from sepset.inference.hybrid import weighted
from sepset.inference.methods import Exact
from sepset.inference.queries import joint_job
from sepset.inference.row_engines import evidence_of
from sepset.inference.temporal.engine import Answers
from sepset.inference.temporal.segments import explained
from sepset.inference.temporal.steps import Steps
from sepset.models.window import Window

Names = Sequence[str]
_MOST_COMPONENTS, _SECONDS = 1 << 16, 10.0


def solve_stretch(
    window: Window,
    steps: Steps,
    last: int,
    before: Sequence[tuple[Names, Floats]],
    after: Sequence[Names],
    targets: Sequence[str],
    answers: Answers,
) -> tuple[float, list[Floats]]:
    """The log-likelihood of the window that ends at the step `last`, and the beliefs `after` it.

    A belief is the logarithms of a joint distribution. The answers are for that last step.
    """
    layout, first = window.layout, ints([last + 1 - window.length])
    given = evidence_of(window, steps.rows_at(window, first), 0)
    asked = {
        window.name_of(name, window.length - 1): name
        for name in targets
        if name in window.own_columns
    }
    states = [name for name in asked if name in layout.numbers and name not in given]
    numbers = [
        (layout.columns[name],) for name in asked if name in layout.columns and name not in given
    ]
    with explained(steps, window, first):
        needed = [*states, *(name for names in after for name in names)]
        question = {"method": Exact(seconds=_SECONDS), "variables": needed, "numbers": numbers}
        terms = situation(window, given, only_check=True, **question).terms  # type: ignore[arg-type]
        if terms and window.length > 1 and max(terms.scopes.values(), default=1) > _MOST_COMPONENTS:
            raise NoExactMethod(
                f"After {window.length} steps with an unobserved number, the exact answer is a "
                f"mixture of over {_MOST_COMPONENTS:,} parts."
            )
        problem, terms, densities = situation(window, given, **question)  # type: ignore[arg-type]
        for names, logs in before:
            scope = list(map(layout.number, names))
            problem = problem.plus([scope], logs.reshape(problem.graph.sizes_of([scope])))
        mixed = list(terms.scopes) if terms and numbers else []
        scopes = [list(map(layout.number, names)) for names in (*after, *zip(states))]
        scopes += filter(None, map(list, mixed))
        totals = (
            solve(*joint_job(problem, scopes))
            if scopes
            else solve(problem, make_job(problem.graph))
        )
    if (log_z := float(totals.log_z[0, 0]) + problem.log_scale) == -np.inf:
        return log_z, [np.zeros(size) for size in problem.graph.sizes_of(scopes[: len(after)])]
    tables = iter(np.split(totals.counts[0], np.cumsum(problem.graph.sizes_of(scopes), dtype=int)))
    beliefs = [log(next(tables)) for _ in after]
    for name in states:
        answers.by_target[asked[name]][:, last] = next(tables)
    weights = {scope: next(tables)[:, None] if scope else np.ones((1, 1)) for scope in mixed}
    for number, *both in (
        weighted.moments(terms, densities, (0, 1), weights) if terms and numbers else ()
    ):
        answers.by_target[asked[list(layout.columns)[number]]][:, [last]] = both
    return log_z, beliefs
