"""The steps after the last."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sepset.core.arrays import Array, Floats, Ints, ints
from sepset.core.errors import DataError, ModelError, NoExactMethod, listing
from sepset.core.machine import require_memory
from sepset.inference.evidence import entries
from sepset.inference.row_engines import read_rows
from sepset.inference.temporal import answers
from sepset.inference.temporal.engine import Answers, Goal, Request
from sepset.inference.temporal.exactly import Exactly
from sepset.inference.temporal.fronts import Follower, Front, key_of
from sepset.inference.temporal.parts import Pass
from sepset.inference.temporal.steps import Steps
from sepset.models.template import Template

_FEW_STEPS = 12


def given_columns(
    template: Template, given: Mapping[str, Any] | None, count: int, option: str
) -> dict[str, Array]:
    """From one value for all of `count` steps, or a list with one for each."""
    lists = {}
    for name, value in entries(given, option):
        template.parents(name)
        several = np.iterable(value) and not isinstance(value, str)
        lists[name] = list(value) if several else [value]
        if several and len(lists[name]) != count:
            raise DataError(
                f"In {option}=, {name!r} needs one value, or one for each of {count:,} steps, and "
                f"has {len(lists[name]):,}."
            )
    found = {}
    for name, own in lists.items():
        steps = replace(
            Steps.blank(template, ints([len(own)])),
            rows=read_rows(template, {name: own}, "error")[1],
        )
        found[name] = np.resize(steps.column(name), count)
    return found


def with_future(
    steps: Steps, count: int, given: Mapping[str, Any] | None, *, past: int | None = None
) -> tuple[Steps, Ints]:
    """With `count` more steps and only so many `past` ones; and each sequence's first new step."""
    template, slices, sequences = steps.template, steps.template.slices, len(steps.timeline.lengths)
    require_memory(
        50.0 * sequences * count * len(template.column_names),
        "This forecast",
        "Ask for fewer steps.",
    )
    known = given_columns(template, given, count, "given")
    if odd := known.keys() - set(slices.inputs):
        raise ModelError(
            f"given= is for a forecast's inputs, which {listing(odd)} is not. To say more about "
            "the future, add its rows to the data and use filter."
        )
    if lacking := [name for name in slices.inputs if name not in known]:
        raise DataError(
            f"A forecast needs the future of the input {listing(lacking)}: pass given= (--given)."
        )
    longer = steps.take(np.arange(sequences), count, past)
    first = longer.timeline.starts[1:] - count
    future, columns = first[:, None] + np.arange(count), {}
    for name in (
        c for v in slices.parents if v not in slices.static for c in template.columns_of(v)
    ):
        columns[name] = cells = np.array(longer.column(name))
        cells[future] = known.get(name, np.nan if cells.dtype.kind == "f" else -1)
    return longer.with_columns(columns), first


def ahead(
    front: Front,
    steps: Steps,
    first: Ints,
    count: int,
    targets: tuple[str, ...],
    follower: Follower,
    found: Answers,
) -> None:
    own = Exactly(is_forecast=True) if follower.exact else follower
    for step in range(count):
        front = own.advance(front, steps, first + step, targets, found).front


def forecast(
    steps: Steps,
    targets: Sequence[str],
    count: int,
    given: Mapping[str, Any] | None,
    follower: Follower,
) -> dict[str, Array]:
    """For each sequence in turn, the answers for `count` steps."""
    given_columns(steps.template, given, count, "given")  # A mistake shows before the long pass.
    try:
        fronts = _fronts(steps, follower)
        past = steps.template.slices.order + max(front.waiting for _, front in fronts)
        recent, first = with_future(steps, count, given, past=past)
        found = answers.room_for(recent, targets)
        for sequences, front in fronts:
            ahead(front, recent, first[sequences], count, tuple(targets), follower, found)
        tables = found.by_target
    except NoExactMethod:
        # A Gaussian message that meets an unobserved state can only be unrolled from the start.
        if not follower.exact or count > _FEW_STEPS:
            raise
        whole, first = with_future(steps, count, given)
        tables = answers.posteriors(whole, Goal.SMOOTH, targets)[0]
    future = (first[:, None] + np.arange(count)).reshape(-1)
    return {name: table[:, future] for name, table in tables.items()}


def _fronts(steps: Steps, follower: Follower) -> list[tuple[Ints, Front]]:
    """At the ends of the sequences."""
    timeline, order = steps.timeline, steps.template.slices.order
    whole = Pass(steps, Request(Goal.LIKELIHOOD)) if follower.exact else None
    if whole is None or not all(each.are_steps for each in whole.unrolled):
        return [
            (ints([number]), _followed(steps, number, follower))
            for number in range(len(timeline.lengths))
        ]
    messages, log_z = dict[str, dict[int, Floats]](), np.zeros(len(timeline.lengths))
    for (component, kind), sweeper in whole.sweepers.items():
        leaving = messages[key_of(component, kind.__name__)] = {}
        log_z += sweeper.run(steps.template.values, Answers(), leaving)[0]
    for segments in whole.unrolled:
        log_z += segments.answer(whole.request, Answers())
    answers.require_possible(steps, log_z)
    phases, fronts = np.minimum(timeline.lengths, order), []
    for phase in np.unique(phases).tolist():
        own = np.flatnonzero(phases == phase)
        arrays = {key: each[phase][own] for key, each in messages.items()}
        fronts.append((own, Front(phase, arrays, (steps.sights,) * phase)))
    return fronts


def _followed(steps: Steps, sequence: int, follower: Follower) -> Front:
    front, start = Front(), steps.timeline.starts[sequence]
    for step in range(start, steps.timeline.starts[sequence + 1]):
        front, log_z, _ = follower.advance(front, steps, ints([step]), (), Answers())
        if log_z[0] == -np.inf:
            subject = f"The data's {steps.timeline.step_name(step)}"
            raise answers.impossible_step(steps, step, subject, step > start)
    return front
