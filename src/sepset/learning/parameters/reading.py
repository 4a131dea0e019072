"""Meet a model with a table: settle the states, code the rows, and sort them by intervention."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from sepset.core.arrays import Flags
from sepset.core.errors import DataError, listing, suggestion
from sepset.core.states import BLANK, NUMBERS, State, States, number_in, spelling
from sepset.data import cells
from sepset.data.coding import (
    CodedRows,
    Unknown,
    find_headers,
    no_column_matches,
    read_weights,
)
from sepset.data.frames import Column, Frame
from sepset.data.tables import Data
from sepset.data.timeline import NO_TIMING, Timing, read_timeline
from sepset.inference.row_engines import coded_rows
from sepset.inference.temporal.steps import Steps
from sepset.learning.parameters.column_types import Typing
from sepset.learning.parameters.interventions import (
    Interventions,
    require_shown,
    rows_set,
)
from sepset.learning.parameters.observations import Observations
from sepset.learning.parameters.sequences import SequenceObservations, flat_rows, idle_steps
from sepset.models.cpds.protocol import CPD, Cases
from sepset.models.network import BayesianNetwork, require_network
from sepset.models.template import Template

_ABSENT_THEN_PRESENT = {
    ("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t"), ("absent", "present"), ("off", "on"),
    ("negative", "positive"), ("neg", "pos"),
}  # fmt: skip


def observe(
    model: BayesianNetwork,
    data: Data,
    *,
    weights: str | None = None,
    interventions: Interventions = None,
    unknown: Unknown = "error",
    blank_state: Sequence[str] = (),
    masked: Sequence[str] | None = None,
    growing: Sequence[str] = (),
    earlier_weight: float = 0.0,
    discrete: Sequence[str] = (),
    shaping: bool = True,
    timing: Timing = NO_TIMING,
) -> Observations:
    """`growing` names variables that have states, but may gain more from these rows.

    `earlier_weight` is that of the rows from which they got their states. The columns of
    `masked` variables, by default the model's own, are not read. Every value of a `discrete`
    variable is a state. With `shaping`, CPDs that need it take their shape from these rows.
    """
    require_network(model, "Fitting")
    frame = timing.frame_of(data, model.column_names)
    if isinstance(model, Template):
        timeline = read_timeline(frame, timing, model.usual_step)
    else:
        timing.require_none()
    masked = [
        c for name in (model.masked if masked is None else masked) for c in model.columns_of(name)
    ]
    row_weights = read_weights(frame, weights)
    states, kinds = model.declared_states, model.kinds
    settled = {name: states[name] for name in states.keys() - set(growing)}
    # Where NA is already a state, these rows cannot show it to be a blank.
    expected = settled | {n: states[n] for n in growing if cells.NOT_AVAILABLE & set(states[n])}
    headers = find_headers(frame, model.column_names, masked)
    if frame.names and not headers:
        raise no_column_matches(frame, model.column_names)
    notes = list(frame.notes)
    size = frame.height + earlier_weight, max(frame.height, row_weights.sum()) + earlier_weight
    typing = Typing(model, frame, headers, row_weights, unknown, notes)
    columns = typing.read(expected, discrete, blank_state, size)
    settled |= typing.bins
    for name in model.order:
        if name in settled or name in typing.numeric or model.domain(name) == NUMBERS:
            continue
        group = model.same_states_as(name)
        name = model.own_name(name)
        own = {n: columns[n] for n in group if n in columns}
        found = (
            _implied(model, name, kinds.get(model.cpd_name(name)), settled, own, frame)
            if kinds
            else None
        )
        if not found:
            checked = name not in discrete
            found = _states_from(own, states.get(name), frame, size if checked else None, notes)
            if found and kinds:
                _require_order(model, kinds, group, found, any(c.categorical for c in own.values()))
        if not found:
            raise _no_states(name, frame, name in columns)
        if len(found) == 1 and name not in states and name not in blank_state:
            _refuse_one_label(model, list(own), columns, frame, found)
        settled |= dict.fromkeys(group, found)
    for name in blank_state:
        if (
            name in columns
            and BLANK not in settled[name]
            and cells.count_blanks(columns[name], frame)
        ):
            settled |= dict.fromkeys(model.same_states_as(name), settled[name].plus(BLANK))
    changed = {
        name: each
        for name, each in settled.items()
        if not (name in states and each.same(states[name]))
    }
    new_kinds = typing.kinds(settled)
    model = model.with_states(changed, new_kinds) if changed or new_kinds else model
    notes += _spelling_notes(model, frame, [*headers, *masked])
    rows = coded_rows(model, frame, columns, headers, unknown, row_weights)
    intervened = rows_set(model, frame, interventions)
    require_shown(model, rows, intervened)
    if isinstance(model, Template):
        for name in sorted(typing.numeric & headers.keys() - set(model.slices.inputs)):
            if not np.nan_to_num(
                np.asarray(rows.numbers[model.layout.columns[name]])[:1000] % 1
            ).any():
                notes.append(
                    f"The whole numbers of {name!r} were taken for measurements. If they are "
                    f"symbols or counts, say so: types={{{name!r}: 'discrete'}} (--type "
                    f"{name}=discrete)."
                )
        steps = Steps.arranged(model, timeline, rows, intervened)
        if shaping and any(cpd.needs_shape for cpd in model.kinds.values()):
            shapes = _shapes(model, flat_rows(steps), idle_steps(steps))
            steps = replace(steps, template=model.with_states({}, shapes))
        return SequenceObservations.of(steps, rows, notes)
    if shaping and (shapes := _shapes(model, rows, intervened)):
        model, named = model.with_states({}, shapes), len(model.layout.names)
        rows = model.layout.completed(
            replace(rows, column_of=rows.column_of[:named], blanks=rows.blanks[:named])
        )
    return Observations(model, rows, intervened, notes)


def _require_order(
    model: BayesianNetwork,
    kinds: Mapping[str, CPD],
    group: Sequence[str],
    found: States,
    declared: bool,
) -> None:
    """The alphabet does not say which state is absent, or which is the higher."""
    users = (model.cpd_name(each) for name in group for each in (name, *model.children(name)))
    user = next((name for name in users if name in kinds and kinds[name].is_ordinal), None)
    spelt = tuple(map(spelling, found))
    natural = spelt in _ABSENT_THEN_PRESENT or str not in map(type, spelt)
    declared &= list(found) != cells.in_natural_order(found)
    if user and not (len(found) > 1 and (declared or natural)):
        raise DataError(
            f"The {type(kinds[user]).__name__} of {user!r} depends on the order of the states of "
            f"{group[0]!r}, and the data shows only that it has {listing(found)}. Declare them, "
            f"absent or lowest first (states= or --states {group[0]}=...)."
        )


def _implied(
    model: BayesianNetwork,
    name: str,
    cpd: CPD | None,
    settled: Mapping[str, States],
    columns: Mapping[str, Column],
    frame: Frame,
) -> States | None:
    """The states that follow from the parents', unless the data spells them in another way."""
    found = cpd and cpd.implied_states(
        {each: settled.get(each, NUMBERS) for each in model.parents(name)}
    )
    values = (
        v for column in columns.values() for v in column.values if not cells.is_blank(v, frame)
    )
    return found if found and None not in map(found.match, values) else None


def _shapes(
    model: BayesianNetwork, rows: CodedRows, intervened: Mapping[str, Flags]
) -> dict[str, CPD]:
    layout, shapes = model.layout, {}
    for name, cpd in model.kinds.items():
        if cpd.needs_shape:
            weights = rows.weights if rows.weights.size else np.ones(len(rows))
            users = model.ties.get(name, (name,))
            states, numbers = [], []
            for axis in zip(*((*model.parents(user), user) for user in users), strict=True):
                if axis[0] in layout.numbers:
                    states.append(
                        np.concatenate([rows.column(layout.numbers[v]) for v in axis])[None]
                    )
                else:
                    found = (rows.numbers[layout.columns[v]] for v in axis)
                    numbers.append(
                        np.concatenate([weights * np.nan if c is None else c for c in found])
                    )
            own = np.concatenate([weights * ~intervened.get(user, np.False_) for user in users])
            shapes[name] = cpd.shaped(Cases(states, numbers, 1, len(own)), own)
    return shapes


def _states_from(
    columns: Mapping[str, Column],
    known: States | None,
    frame: Frame,
    size: tuple[float, float] | None,
    notes: list[str],
) -> States:
    """The states of variables that share them: as their columns declare, or in natural order."""
    found = [state for state in known or () if state != BLANK]
    declared = found != cells.in_natural_order(found)
    for name, column in columns.items():
        own = cells.states_in(column, name, frame, size)
        found = _joined(found, own, name, frame) if found else own
        declared |= column.categorical
        if column.categorical:
            continue
        if pair := cells.lookalikes(found):
            notes.append(
                f"{pair[0]!r} and {pair[1]!r} in the column {name!r} were taken as two states."
            )
        if size and len(own) > cells.MANY_NUMBERS and all(isinstance(state, int) for state in own):
            notes.append(
                f"{name!r} has {len(own):,} numbers as unordered states. If it is a measurement, "
                f"bin it or give it a type (--type {name}=continuous)."
            )
    found = found if declared else cells.in_natural_order(found)
    return States(dict.fromkeys([*found, BLANK] if BLANK in (known or ()) else found))


def _joined(found: list[State], own: list[State], name: str, frame: Frame) -> list[State]:
    """The states that one column would give if it held the cells behind both lists."""
    so_far, new = States(found), []
    for state in own:
        if (position := so_far.match(state)) is None:
            new.append(state)
        elif state != found[position] and type(state) is type(found[position]):
            if frame.from_text:
                raise cells.alike_or_not(name, found[position], state)
            if number_in(state) is None:
                new.append(state)
    joined = found + new
    # A fraction, or a word in a file, makes text of the whole numbers beside it.
    mixed = {*map(type, joined)} == {int, str} and len({*map(type, found)}) == 1
    spelt = any(number_in(state) is not None for state in found + own if isinstance(state, str))
    if new and mixed and (frame.from_text or spelt):
        return list(map(str, joined))
    return joined


def _refuse_one_label(
    model: BayesianNetwork,
    names: list[str],
    columns: Mapping[str, Column],
    frame: Frame,
    found: States,
) -> None:
    """A few labels that all agree do not show that there is no other class."""
    for name in names:
        if model.children(name) and cells.count_blanks(columns[name], frame) > frame.height / 2:
            raise DataError(
                f"The column {name!r} is mostly blank, and shows only {found[0]!r}. Declare all "
                f"its states (states= or --states {name}={found[0]},...)."
            )


def _no_states(name: str, frame: Frame, has_column: bool) -> DataError:
    if has_column or not frame.names:
        message = f"The data has no value for {name!r}, so declare its states in states=."
        return cells.Unusable.of(name, "is blank in every row", message)
    return DataError(
        f"There is no column {name!r}.{suggestion(name, frame.names)} If it is hidden, declare how "
        f"many states it has: states={{{name!r}: 2}} (--hidden {name}=2). The columns are "
        f"{listing(frame.names)}."
    )


def _spelling_notes(model: BayesianNetwork, frame: Frame, named: Iterable[str]) -> list[str]:
    present = dict.fromkeys(named)
    absent = [name for name in model.column_names if name not in present]
    spare = (
        set(frame.names) - {frame.header(name, present) for name in present} if absent else set()
    )
    hints = ((name, suggestion(name, sorted(spare)[:200])) for name in absent[:50] if spare)
    return [f"{name!r} has no column, so it is hidden.{hint}" for name, hint in hints if hint]
