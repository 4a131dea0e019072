"""From a raw table to its variables, and between their names and the numbers of a search."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sepset.core import options
from sepset.core.arrays import Flags, ints
from sepset.core.bins import Bins, Intervals
from sepset.core.errors import DataError, ModelError, counted, listing
from sepset.core.graphs import names_in
from sepset.data.cells import Unusable
from sepset.data.coding import Unknown
from sepset.data.frames import Frame
from sepset.data.tables import Data
from sepset.data.timeline import NO_TIMING, Timing
from sepset.learning.parameters.binning import spike_in, usual_count
from sepset.learning.parameters.column_types import Types, with_types
from sepset.learning.parameters.fit import named_variables
from sepset.learning.parameters.interventions import Interventions
from sepset.learning.parameters.observations import Observations
from sepset.learning.parameters.reading import observe
from sepset.learning.parameters.sequences import SequenceObservations
from sepset.learning.structure.cases import Cases
from sepset.learning.structure.dags import listed
from sepset.learning.structure.limits import Limits
from sepset.models.cpds.gaussian import Gaussian
from sepset.models.network import BayesianNetwork
from sepset.models.slices import Lagged
from sepset.models.template import Template

MOST_VARIABLES = 10_000


@dataclass(frozen=True)
class Reading:
    """The options of `learn` that say what the columns are."""

    states: Mapping[str, Any] | None = None
    types: Types = None
    ignore: str | Iterable[str] | None = None
    hidden: Mapping[str, Any] | None = None
    weights: str | None = None
    interventions: Interventions = None
    timing: Timing = NO_TIMING
    lags: int | None = None
    blank_state: bool | str | Iterable[str] = False
    unknown: Unknown = "error"

    @property
    def depth(self) -> int:
        """How many steps back a parent may lie. Zero if the rows are independent."""
        if self.lags is None:
            return int(self.timing != NO_TIMING)
        return options.whole(self.lags, "lags", 1)


def names_of(variables: Sequence[str], depth: int) -> tuple[str, ...]:
    """What a search numbers. By name, so that the order of the columns has no say."""
    if (count := len(variables) * (depth + 1)) > MOST_VARIABLES:
        raise ModelError(f"A search takes {MOST_VARIABLES:,} variables and lags, not {count:,}.")
    if depth and (timed := [name for name in variables if Lagged.of(name).variable != name]):
        raise DataError(f"The column {timed[0]!r} is named like a step in time. Rename it.")
    return tuple(Lagged(v, lag).name for lag in range(depth + 1) for v in sorted(variables))


def cases_of(observations: Observations, depth: int, scale: float = 1.0) -> Cases:
    """Of sequences, a row for each step that has `depth` steps before it."""
    model, rows, imposed = observations.model, observations.rows, observations.imposed
    variables, layout = sorted(model.own_variables), model.layout
    kept: Any = slice(None)
    if isinstance(observations, SequenceObservations):
        steps = observations.steps
        rows, imposed, timeline = steps.rows, steps.imposed, steps.timeline
        kept = np.flatnonzero(timeline.positions() >= depth)
        if not kept.size:
            raise DataError(
                f"No sequence has more than {counted(depth, 'step')}, so none has a past."
            )
        weights = (
            steps.weights.repeat(timeline.lengths)[kept] if steps.weights.size else steps.weights
        )
    else:
        weights = rows.weights
    cards = ints(len(model.domain(name) or ()) for name in variables)
    own = ints(layout.numbers[v] if v in layout.numbers else layout.columns[v] for v in variables)
    place, blanks = own.copy(), np.empty(len(own), bool)
    place[cards > 0] = rows.column_of[own[cards > 0]]
    blanks[cards > 0] = rows.blanks[own[cards > 0]]
    blanks[cards == 0] = rows.number_blanks[own[cards == 0]]
    codes = rows.codes
    numbers = np.array([each for each in rows.numbers if each is not None]).reshape(-1, len(rows))
    if not isinstance(kept, slice):
        step = np.where(cards > 0, len(codes), len(numbers))
        place = np.concatenate([place + lag * step for lag in range(depth + 1)])
        codes, numbers = (
            np.vstack([each[:, kept - lag] for lag in range(depth + 1)])
            for each in (codes, numbers)
        )
    return Cases(
        names_of(variables, depth),
        np.tile(cards, depth + 1),
        place,
        np.ascontiguousarray(codes),
        numbers,
        np.tile(blanks, depth + 1),
        weights,
        {variables.index(name): flags[kept] for name, flags in imposed.items()},
        scale,
    )


@dataclass(frozen=True)
class Material:
    """A table as rows of a model with no arcs, and the limits on those that it may get."""

    observations: Observations
    limits: Limits
    known: Limits
    """As the user gave them, without what the kinds of CPD rule out."""
    reading: Reading
    """With the columns that were left out, and the bins that were called for."""
    masked: tuple[str, ...]

    @property
    def variables(self) -> tuple[str, ...]:
        return self.observations.model.own_variables

    @property
    def names(self) -> tuple[str, ...]:
        return names_of(self.variables, self.reading.depth)

    def network(self, parents: Flags, variables: Sequence[str]) -> BayesianNetwork:
        """With these arcs and no values, and the variables in this order."""
        model, own = self.observations.model, listed(parents, self.names)
        states = {v: each for v in variables if (each := model.domain(v))}
        kinds = {v: Gaussian() for v in variables if v not in states}
        return type(model)({v: own[v] for v in variables}, states, kinds)

    def settled(self) -> dict[str, Any]:
        """The options under which any part of the table has the same variables and states."""
        model, given = self.observations.model, self.reading.states or {}
        domains = {
            v: model.domain(v) for v in self.variables if v not in (self.reading.hidden or ())
        }
        return {
            "states": {
                v: each for v, each in domains.items() if each and type(each) is not Intervals
            }
            | {v: each for v, each in given.items() if isinstance(each, Bins | Intervals)},
            "types": {v: "continuous" for v, each in domains.items() if not each}
            | {v: each for v, each in (self.reading.types or {}).items() if isinstance(each, Bins)},
            "ignore": list(self.reading.ignore or ()),
        }


def read_material(
    data: Data, reading: Reading, limits_for: Callable[[Sequence[str], int], Limits]
) -> Material:
    """`limits_for` is given the names, and how many are not in the past."""
    if not isinstance(reading.hidden, Mapping | None):
        raise ModelError("hidden= maps each hidden variable to its states, as in {'h': 2}.")
    frame, notes = reading.timing.frame_of(data, ()), list[str]()
    ignored = [frame.require(name, "ignore=") for name in names_in(reading.ignore or (), "ignore=")]
    if not frame.height:
        raise DataError("There is nothing to learn from: the data has no rows.")
    reading = replace(reading, ignore=ignored)
    while True:
        try:
            variables = _variables(frame, reading)
            names = names_of(variables, reading.depth)
            known = limits_for(names, len(variables))
        except (DataError, ModelError) as error:
            raise type(error)(" ".join([str(error), *notes])) from None
        try:
            observations = _observe(frame, variables, reading)
        except Unusable as error:
            if error.column in (reading.types or ()):
                raise
            ignored.append(error.column)
            notes.append(f"The column {error.column!r} was left out: it {error.reason}.")
            continue
        if not (bins := _bins_needed(observations, known, reading, notes)):
            break
        reading = replace(reading, types={**(reading.types or {}), **bins})
    observations.notes.extend(notes)
    numeric = np.tile(
        [not observations.model.domain(v) for v in sorted(variables)], reading.depth + 1
    )
    limits = known.without(numeric & ~numeric[:, None])
    if (clash := limits.start & ~limits.allowed).any():
        child, parent = np.argwhere(clash)[0]
        raise ModelError(
            f"The arc {names[parent]} -> {names[child]} leads from a number to states, for which "
            "there is no score. Give the number Bins in types= (--bins)."
        )
    masked = tuple(name for name in reading.hidden or () if frame.header(name))
    return Material(observations, limits, known, reading, masked)


def _variables(frame: Frame, reading: Reading) -> list[str]:
    imposed, hidden = reading.interventions, list(reading.hidden or ())
    others = [reading.weights, *(imposed.values() if isinstance(imposed, Mapping) else [imposed])]
    others += [*reading.timing.columns, *hidden]
    taken = {frame.header(name) for name in others if isinstance(name, str)}
    taken.update(reading.ignore or ())
    if "" in set(frame.names) - taken:
        raise DataError("A column has no name. Give it one.")
    if not (columns := [name for name in frame.names if name not in taken]):
        raise DataError(f"No column is left to learn from. The data has {listing(frame.names)}.")
    if len(set(columns)) < len(columns):
        frame.header(next(name for name in columns if columns.count(name) > 1))
    return [*columns, *hidden]


def _observe(frame: Frame, variables: list[str], reading: Reading) -> Observations:
    kind = Template if reading.depth else BayesianNetwork
    hidden = reading.hidden or {}
    if not isinstance(reading.states, Mapping | None):
        raise ModelError(f"states= takes a mapping by name, not a {type(reading.states).__name__}.")
    empty = kind(dict.fromkeys(variables, ()), {**(reading.states or {}), **hidden})
    model, discrete = with_types(empty, reading.types)
    if counts := [name for name, each in (reading.types or {}).items() if each == "count"]:
        raise ModelError(
            f"There is no score for counts. Make {listing(counts)} continuous, discrete or binned."
        )
    own_state = named_variables(model, reading.blank_state, "blank_state=")
    observations = observe(
        model,
        frame,
        weights=reading.weights,
        interventions=reading.interventions,
        unknown=reading.unknown,
        blank_state=own_state,
        masked=list(hidden),
        discrete=discrete,
        timing=reading.timing,
    )
    if not observations.rows.total_weight:
        raise DataError("There is nothing to learn from: the rows have no weight.")
    return observations


def _bins_needed(
    observations: Observations, known: Limits, reading: Reading, notes: list[str]
) -> dict[str, Bins]:
    model, rows, bins = observations.model, observations.rows, {}
    variables = sorted(model.own_variables)
    size = len(variables)
    discrete = np.array([bool(model.domain(name)) for name in variables])
    # An arc to states is impossible for a number. That is no loss while it can be reversed.
    now = known.allowed[:size, :size]
    needed = known.start[:size].reshape(size, -1, size).any(axis=1) | (now & ~now.T)
    for index in np.flatnonzero(~discrete).tolist():
        if (name := variables[index]) in (reading.types or ()):
            continue
        if (children := needed[:, index] & discrete).any():
            reason = f"it may have to be a parent of {variables[children.argmax()]!r}"
        elif spike := spike_in(np.asarray(rows.numbers[model.layout.columns[name]]), rows.weights):
            reason = f"it is {spike[0]:g} in {spike[1]:.0%} of the rows, unlike any Gaussian"
        else:
            continue
        bins[name] = binned(name, reason, rows.total_weight, notes)
    return bins


def binned(name: str, reason: str, rows: float, notes: list[str]) -> Bins:
    notes.append(f"{name!r} was binned, since {reason}. types= (--type, --bins) overrules that.")
    return Bins(quantiles=usual_count(rows, 2))
