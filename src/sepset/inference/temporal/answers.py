"""Posteriors, likelihoods and paths for coded sequences."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sepset.core import progress
from sepset.core.arrays import Array, Floats, ints
from sepset.core.errors import ImpossibleEvidence, ModelError, TooLarge
from sepset.core.machine import require_memory
from sepset.inference.queries import ADVICE
from sepset.inference.temporal.drawing import fill_forwards
from sepset.inference.temporal.engine import Answers, Goal, Request
from sepset.inference.temporal.exactly import Exactly
from sepset.inference.temporal.fronts import Follower, Front
from sepset.inference.temporal.particles import Particles
from sepset.inference.temporal.parts import Pass
from sepset.inference.temporal.steps import ALWAYS, NEVER, Steps

Method = str | Follower
_LONGEST_UNROLLED = 40
"""Past this, a step at a time is cheaper than a network for each."""


def follower_of(method: Method) -> Follower:
    if isinstance(method, Follower):
        return method
    if not isinstance(method, str) or method not in ("exact", "approximate"):
        raise ModelError(
            f"For sequences, method= is 'exact', 'approximate', Particles(...) or Factored(...), "
            f"not {method!r}."
        )
    return Exactly() if method == "exact" else Particles()


def room_for(steps: Steps, targets: Sequence[str]) -> Answers:
    """With the answers at the steps where a target is observed."""
    states, size = steps.template.layout.states, steps.timeline.size
    widths = {name: len(states[name]) if name in states else 2 for name in targets}
    require_memory(8.0 * size * sum(widths.values()), "This answer", "Ask for fewer steps at once.")
    found = {name: np.zeros((width, size)) for name, width in widths.items()}
    for name in (each for each in targets if steps.sights[each] != NEVER):
        cells, shown = steps.column(name), np.flatnonzero(~steps.blanks(name))
        if name in states:
            found[name][cells[shown], shown] = 1.0
        else:
            found[name][0, shown] = cells[shown]
    return Answers(found)


def solve(
    steps: Steps, request: Request, answers: Answers, follower: Follower | None = None
) -> tuple[Floats, Floats | None]:
    """The sequences' log-likelihoods, and for particles each step's effective sample size."""
    stepwise = request.goal is Goal.FILTER or answers.step_logs is not None
    if follower is None or follower.exact:
        whole = Pass(steps, request)
        if not (stepwise and any(each.is_long(_LONGEST_UNROLLED) for each in whole.unrolled)):
            return whole.answer(answers), None
    return _step_by_step(steps, request.targets, answers, follower or Exactly())


def _step_by_step(
    steps: Steps, targets: tuple[str, ...], answers: Answers, follower: Follower
) -> tuple[Floats, Floats | None]:
    timeline, quiet = steps.timeline, replace(answers, step_logs=None)
    logs, effective = np.full(timeline.size, -np.inf), np.empty(timeline.size)
    for start, length in zip(timeline.starts.tolist(), timeline.lengths.tolist(), strict=False):
        front = Front()
        for step in range(start, start + length):
            progress.report(f"Answered {step:,} of {timeline.size:,} steps")
            front, (logs[step],), effective[step] = follower.advance(
                front, steps, ints([step]), targets, quiet
            )
            if logs[step] == -np.inf:
                break
    if answers.step_logs is not None:
        answers.step_logs[0] = logs
    totals = np.add.reduceat(logs, timeline.starts[:-1]) if len(logs) else logs
    return totals, effective if isinstance(follower, Particles) else None


def step_logs(steps: Steps, follower: Follower | None = None) -> Floats:
    logs = np.zeros((1, steps.timeline.size))
    solve(steps, Request(Goal.LIKELIHOOD), Answers(step_logs=logs), follower)
    return np.asarray(logs[0])


def require_possible(
    steps: Steps, log_z: Floats, advice: str = ADVICE, follower: Follower | None = None
) -> None:
    if log_z.min(initial=0) > -np.inf:
        return
    own = steps.take(ints([int(log_z.argmin())]))
    try:
        step = int((step_logs(own, follower) == -np.inf).argmax())
    except TooLarge:
        raise ImpossibleEvidence(
            f"The sequence that starts at {own.timeline.step_name(0)} is impossible. {advice}"
        ) from None
    raise impossible_step(
        own, step, f"The data's {own.timeline.step_name(step)}", bool(step), advice
    )


def impossible_step(
    steps: Steps, step: int, subject: str, later: bool, advice: str = ADVICE
) -> ImpossibleEvidence:
    return ImpossibleEvidence(
        f"{subject} is impossible: {'after the steps before it, ' * later}the model gives "
        f"probability 0 to {steps.describe(step)}. {advice}"
    )


def posteriors(
    steps: Steps, goal: Goal, targets: Sequence[str], follower: Follower | None = None
) -> tuple[dict[str, Array], Floats | None]:
    answers = room_for(steps, targets)
    lacking = tuple(name for name in targets if steps.sights[name] != ALWAYS)
    log_z, effective = solve(steps, Request(goal, lacking), answers, follower)
    require_possible(steps, log_z, follower=follower)
    return answers.by_target, effective


def _chosen(steps: Steps, request: Request, seed: int = 0) -> tuple[dict[str, Array], Floats]:
    """The targets' columns, with whatever the engines choose in their blanks."""
    states, size = steps.template.layout.states, steps.timeline.size
    found = {
        name: np.full((1, size), -1, np.int32)
        if name in states and steps.sights[name] == NEVER
        else steps.column(name).astype(np.int32 if name in states else float)[None]
        for name in request.targets
        if steps.sights[name] != ALWAYS
    }
    log_z = Pass(steps, request).answer(Answers(found, seed=seed))
    require_possible(steps, log_z)
    return {name: each[0] for name, each in found.items()}, log_z


def best_path(steps: Steps, over: Sequence[str]) -> tuple[dict[str, Array], Floats]:
    """The states of those of these variables that have blanks, and each path's log-probability."""
    found, scores = _chosen(steps, Request(Goal.BEST, tuple(over)))
    if leaves := [name for name, states in found.items() if states.min(initial=0) < 0]:
        filled = fill_forwards(steps.with_columns(found), leaves, None)
        found |= {name: filled.column(name) for name in leaves}
    return found, scores


def drawn(steps: Steps, random: np.random.Generator) -> Steps:
    """With one draw from the posterior in every blank."""
    template, slices = steps.template, steps.template.slices
    shown = (
        v for v in slices.parents if any(steps.sights[c] != NEVER for c in template.columns_of(v))
    )
    informed = slices.ancestors(v for v in shown if v not in slices.inputs)
    parents = {parent.variable for name in informed for parent in slices.parents[name]}
    inner = [
        column
        for name in slices.parents
        if name in parents or (name in informed and len(template.columns_of(name)) > 1)
        for column in template.columns_of(name)
    ]
    # The states come first. Given those, the numbers that a chain left open are easy.
    for again in (False, True):
        lacking = tuple(name for name in inner if steps.sights[name] != ALWAYS)
        if lacking or not again:
            seed = int(random.integers(1 << 62))
            steps = steps.with_columns(_chosen(steps, Request(Goal.DRAW, lacking), seed)[0])
    return fill_forwards(steps, list(slices.parents), random)
