"""Questions about a table of sequences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.core import options
from sepset.core.arrays import Floats
from sepset.core.errors import DataError, ModelError, listing
from sepset.core.graphs import names_in
from sepset.core.machine import require_memory
from sepset.data.clock import Step
from sepset.data.coding import Unknown
from sepset.data.frames import Labels, polars_frame, under_free_names
from sepset.data.tables import Data
from sepset.data.timeline import SequenceColumns, Timing
from sepset.inference.row_engines import answer_columns
from sepset.inference.temporal import answers, forecasts
from sepset.inference.temporal.answers import Method, follower_of
from sepset.inference.temporal.drawing import fill_forwards
from sepset.inference.temporal.engine import Answers, Goal, Request
from sepset.inference.temporal.steps import NEVER, Steps, read_steps
from sepset.models.dynamic import DynamicNetwork, template_of
from sepset.models.template import Template

if TYPE_CHECKING:
    import polars as pl

Targets = str | Sequence[str]


def filter(
    model: DynamicNetwork,
    data: Data,
    target: Targets,
    *,
    sequence: SequenceColumns = None,
    time: str | None = None,
    step: Step = None,
    use_target: bool | None = None,
    method: Method = "exact",
    unknown: Unknown = "error",
) -> Any:
    """For each row, the target given its sequence up to that step. It never sees the future.

    The frame is like that of `predict`. Particles add their effective sample size, as `ess`.

    sequence, time: the columns that say which sequence a row is of, and when. Without them the
        rows are one sequence, in their order. A time that has no row is a gap.
    step: the distance between times: a number, or a text such as "month" or "15 minutes".
    use_target: take the data's own target column as evidence, where it is not blank. By default
        that happens only if the data has no other evidence.
    method: "exact", "approximate", `Particles(...)` or `Factored(...)`.
    """
    timing = Timing.of(sequence, time, step)
    return by_row(model, data, target, Goal.FILTER, timing, unknown, use_target, method)


def smooth(
    model: DynamicNetwork,
    data: Data,
    target: Targets,
    *,
    sequence: SequenceColumns = None,
    time: str | None = None,
    step: Step = None,
    use_target: bool | None = None,
    unknown: Unknown = "error",
) -> Any:
    """For each row, the target given its whole sequence, the future too. Otherwise as `filter`."""
    return by_row(
        model, data, target, Goal.SMOOTH, Timing.of(sequence, time, step), unknown, use_target
    )


def targets_in(template: Template, target: Targets) -> tuple[str, ...]:
    names = [
        column
        for name in names_in(target, "The targets")
        for column in (
            [name]
            if name in template.column_names
            else template.columns_of(template.own_variable(name))
        )
    ]
    if not names:
        raise ModelError("Name at least one variable as the target.")
    return names_in(names, "The targets")


def by_row(
    model: DynamicNetwork,
    data: Data,
    target: Targets,
    goal: Goal,
    timing: Timing,
    unknown: Unknown,
    use_target: bool | None = False,
    method: Method = "exact",
) -> Any:
    template = template_of(model, goal.name.lower())
    targets, follower, _ = targets_in(template, target), follower_of(method), template.values
    if inputs := [name for name in targets if name in template.slices.inputs]:
        raise ModelError(f"{listing(inputs)} is an input, which the model does not explain.")
    data = timing.frame_of(data, template.column_names)
    steps = read_steps(template, data, timing, unknown, () if use_target else targets)
    shown = (name for name, sight in steps.sights.items() if sight != NEVER)
    if use_target is None and set(shown) <= set(template.slices.inputs):
        steps = read_steps(template, data, timing, unknown)
    (found, effective) = answers.posteriors(steps, goal, targets, follower)
    timeline = steps.timeline
    columns = answer_columns(
        template, {name: timeline.by_row(each) for name, each in found.items()}
    )
    assert timeline.frame
    more = {} if effective is None else {"ess": timeline.by_row(effective)}
    return timeline.frame.build(columns | under_free_names(more, columns))


def forecast(
    model: DynamicNetwork,
    data: Data,
    target: Targets,
    steps: int = 1,
    *,
    sequence: SequenceColumns = None,
    time: str | None = None,
    step: Step = None,
    given: Mapping[str, Any] | None = None,
    method: Method = "exact",
    unknown: Unknown = "error",
) -> Any:
    """The target at each of `steps` steps after each sequence's last, given all of its columns.

    The frame has the sequence's columns, `ahead`, which counts from 1, and those of `predict`.
    given: by input, its one future value, or a list with one for each step.
    """
    template, count = template_of(model, "forecast"), options.whole(steps, "steps", 1)
    targets, follower = targets_in(template, target), follower_of(method)
    past = read_steps(template, data, Timing.of(sequence, time, step), unknown)
    timeline = past.timeline
    if not timeline.size:
        raise DataError("The data has no rows, so there is nothing to forecast from.")
    columns = answer_columns(template, forecasts.forecast(past, targets, count, given, follower))
    sequences = np.arange(len(timeline.lengths))
    front = timeline.keys(sequences.repeat(count)) | {
        "ahead": np.tile(np.arange(1, count + 1), len(sequences))
    }
    assert timeline.frame
    return timeline.frame.build(under_free_names(front, columns) | columns, aligned=False)


def log_likelihood(
    model: DynamicNetwork, data: Data, timing: Timing, per: str, method: Method, unknown: Unknown
) -> Floats:
    if per not in ("row", "sequence"):
        raise ModelError(f"per= is 'row' or 'sequence', not {per!r}.")
    steps, follower = read_steps(model.template, data, timing, unknown), follower_of(method)
    if per == "sequence":
        return answers.solve(steps, Request(Goal.LIKELIHOOD), Answers(), follower)[0]
    return steps.timeline.by_row(answers.step_logs(steps, follower))


def columns_of(steps: Steps) -> dict[str, Any]:
    template, found = steps.template, dict[str, Any]()
    for name in template.column_names:
        cells = steps.column(name)
        if name in template.layout.states:
            found[name] = Labels(template.states(name), cells)
        else:
            found[name] = cells.astype(np.int64) if template.is_whole(name) else cells
    return found


def sample(
    model: DynamicNetwork,
    n: int,
    sequences: int | None,
    given: Mapping[str, Any] | None,
    do: Mapping[str, Any] | None,
    seed: int | None,
) -> pl.DataFrame:
    template, slices = model.template, model.template.slices
    n = options.whole(n, "n", 1)
    count = options.whole(1 if sequences is None else sequences, "sequences", 1)
    _ = template.values
    require_memory(
        40.0 * n * count * (1 + len(template.column_names)),
        f"A sample of {n * count:,} steps",
        "Draw it in parts.",
    )
    shown, imposed = (
        forecasts.given_columns(template, each, n, name)
        for each, name in ((given, "given"), (do, "do"))
    )
    if both := shown.keys() & imposed.keys():
        raise ModelError(f"{listing(both)} is both observed and set. Keep it in given= or in do=.")
    evidence = [name for name in shown if slices.parents[name]]
    if evidence and imposed.keys() - set(slices.inputs):
        raise ModelError(
            "For sequences, given= beside do= may name only variables with no parents."
        )
    if lacking := [name for name in slices.inputs if name not in shown | imposed]:
        raise DataError(f"A sample needs the input {listing(lacking)}: pass given= (--given).")
    known = {name: np.tile(cells, count) for name, cells in (shown | imposed).items()}
    steps = Steps.blank(template, np.full(count, n)).with_columns(known).checked()
    random = options.generator(seed)
    steps = (
        answers.drawn(steps, random)
        if evidence
        else fill_forwards(steps, list(slices.parents), random)
    )
    columns = columns_of(steps)
    keys = {"sequence": np.arange(count).repeat(n), "time": steps.timeline.positions()}
    return polars_frame(
        under_free_names({} if sequences is None else keys, columns) | columns, categorical=True
    )


def sample_paths(
    model: DynamicNetwork,
    data: Data,
    n: int = 1,
    *,
    sequence: SequenceColumns = None,
    time: str | None = None,
    step: Step = None,
    seed: int | None = None,
    unknown: Unknown = "error",
) -> Any:
    """Draw all that the data leaves open from its exact posterior, `n` times.

    The frame has the data's rows once for each draw, with `draw` and `row` counting from 0.
    """
    template, n = template_of(model, "sample_paths"), options.whole(n, "n", 1)
    steps = read_steps(template, data, Timing.of(sequence, time, step), unknown)
    timeline = steps.timeline
    require_memory(
        60.0 * n * timeline.size * (1 + len(template.column_names)),
        f"{n:,} draws",
        "Draw them in parts.",
    )
    copies = steps.take(np.tile(np.arange(len(timeline.lengths)), n))
    rows = timeline.by_row(np.arange(timeline.size))
    places = (np.arange(n)[:, None] * timeline.size + rows).reshape(-1)
    columns = {
        name: each._replace(codes=each.codes[places]) if isinstance(each, Labels) else each[places]
        for name, each in columns_of(answers.drawn(copies, options.generator(seed))).items()
    }
    keys = {"draw": np.arange(n).repeat(len(rows)), "row": np.tile(np.arange(len(rows)), n)}
    assert timeline.frame
    return timeline.frame.build(under_free_names(keys, columns) | columns, aligned=False)
