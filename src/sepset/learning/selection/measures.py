"""How well a model does on each row of a table, and the baseline to set beside that."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from sepset.core.arrays import Flags, Floats
from sepset.core.errors import DataError, ModelError, unknown
from sepset.core.states import States
from sepset.data.coding import CodedRows, find_headers
from sepset.data.frames import Frame
from sepset.data.timeline import Timing
from sepset.inference.row_engines import log_weights, posteriors_of, read_rows
from sepset.inference.temporal import answers
from sepset.inference.temporal.engine import Goal
from sepset.inference.temporal.steps import read_rows_and_steps, read_steps
from sepset.learning.parameters.fit import fit
from sepset.learning.parameters.interventions import grouped, rows_set
from sepset.models.cpds.gaussian import Gaussian
from sepset.models.cpds.poisson import Poisson
from sepset.models.dynamic import as_model, network_of
from sepset.models.network import BayesianNetwork
from sepset.models.template import Template

LIKELIHOOD = "log_likelihood"
HIGHER_IS_BETTER = (LIKELIHOOD, "accuracy")
_CALIBRATION_BINS = 10
_LEVELS = np.array([0.5, 0.8, 0.9, 0.95, 0.99])[:, None]
_DEVIATIONS = np.array([NormalDist().inv_cdf((1 + each) / 2) for each in _LEVELS.flat])[:, None]


@dataclass(frozen=True)
class Scores:
    by_row: dict[str, Floats]
    """By measure. A row that does not show the target has NaN for the target's measures."""
    claims: Floats | None = None
    """(claim, row): the probabilities that the model gave to some events."""
    outcomes: Flags | None = None
    """Whether they came about."""

    def calibration(self, weights: Floats) -> Floats:
        """For each bin, the sums of weight, of claimed probability and of outcomes."""
        assert self.claims is not None
        assert self.outcomes is not None
        shown = ~np.isnan(self.claims[0]) & (weights > 0)
        claims, outcomes = self.claims[:, shown], self.outcomes[:, shown]
        bins = np.minimum(claims * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
        if len(claims) > 1:
            bins[:] = np.arange(len(claims))[:, None]
        return np.array(
            [
                np.bincount(bins.ravel(), (each * weights[shown]).ravel(), _CALIBRATION_BINS)
                for each in (np.ones_like(claims), claims, outcomes)
            ]
        )


def explained(network: BayesianNetwork, frame: Frame) -> dict[str, States]:
    """The columns that its likelihood is of, with their states. A number has none."""
    given = network.slices.inputs if isinstance(network, Template) else ()
    layout = network.layout
    headers = find_headers(frame, network.column_names, layout.spelt_out([*network.masked, *given]))
    return {name: layout.states.get(name, States()) for name in headers}


def independent(
    network: BayesianNetwork, rows: Frame, reading: Mapping[str, Any]
) -> BayesianNetwork:
    """The network's columns, with its states and bins but no arcs, fitted to these rows."""
    columns = explained(network, rows)
    parts: dict[str, Any] = {
        "graph": dict.fromkeys(columns, ()),
        "states": {name: states for name, states in columns.items() if states},
        "cpds": {
            name: Poisson() if network.is_whole(name) else Gaussian()
            for name, states in columns.items()
            if not states
        },
    }
    bare = (
        Template(**parts, static=[name for name in network.static_columns if name in columns])
        if isinstance(network, Template)
        else BayesianNetwork(**parts)
    )
    return network_of(fit(as_model(bare), rows, **_for(network, reading)))


def _for(network: BayesianNetwork, reading: Mapping[str, Any]) -> dict[str, Any]:
    """A function may make a model of independent rows, although they form sequences."""
    timed = () if isinstance(network, Template) else ("sequence", "time", "step")
    return {name: each for name, each in reading.items() if name not in timed}


def scores(
    network: BayesianNetwork, frame: Frame, target: str | None, reading: Mapping[str, Any]
) -> Scores:
    """The target is predicted as `predict` does it: from the rest of its row, or its sequence."""
    if target is not None:
        _check_target(network, frame, target)
    read = _Sequences if isinstance(network, Template) else _Rows
    table = read(network, frame, reading)
    logs = table.log_likelihoods()
    if target is None:
        return Scores({LIKELIHOOD: logs})
    layout, rows = network.layout, table.rows
    posterior, possible = table.posterior(target, logs > -np.inf)
    imposed = table.imposed.get(target, np.False_)
    if target in layout.columns:
        truth = np.where(imposed, np.nan, np.asarray(rows.numbers[layout.columns[target]]))
        found = _of_numbers(truth, posterior, possible)
    else:
        found = _of_states(np.where(imposed, -1, rows.column(layout.numbers[target])), posterior)
    return replace(found, by_row={LIKELIHOOD: logs} | found.by_row)


def _check_target(network: BayesianNetwork, frame: Frame, target: str) -> None:
    if target not in network.column_names:
        raise unknown("variable", target, network.column_names, "for the target")
    if target not in explained(network, frame):
        raise DataError(
            f"The target {target!r} is hidden or an input, so there is nothing to check it against."
        )


def _of_states(truth: Any, posterior: Floats) -> Scores:
    """Two states are calibrated by the second's probability, and more by the best one's."""
    rows, best = np.arange(len(truth)), posterior.argmax(axis=0)
    right = posterior[truth, rows]
    claimed = np.ones_like(best) if len(posterior) == 2 else best
    with np.errstate(divide="ignore"):
        by_row = {"accuracy": (best == truth) & (right > 0), "log_loss": -np.log(right)}
    claims = np.where(truth < 0, np.nan, posterior[claimed, rows])
    return Scores(
        {name: np.where(truth < 0, np.nan, each) for name, each in by_row.items()},
        claims[None],
        (claimed == truth)[None],
    )


def _of_numbers(truth: Floats, posterior: Floats, possible: Flags) -> Scores:
    errors = np.abs(truth - np.where(possible, posterior[0], np.inf))
    return Scores(
        {"rmse": errors**2, "mae": errors},
        np.where(np.isnan(errors), np.nan, _LEVELS),
        errors <= _DEVIATIONS * np.sqrt(posterior[1]),
    )


def _room(network: BayesianNetwork, target: str, rows: CodedRows) -> Floats:
    """For a probability of each state, or else a mean and a variance."""
    return np.zeros((len(network.layout.states.get(target, ())) or 2, len(rows)))


class _Rows:
    def __init__(self, network: BayesianNetwork, frame: Frame, reading: Mapping[str, Any]) -> None:
        self._network, self._frame, self._unknown = network, frame, reading.get("unknown", "error")
        self.rows = read_rows(network, frame, self._unknown)[1]
        self.imposed = rows_set(network, frame, reading.get("interventions"))

    def log_likelihoods(self) -> Floats:
        logs = np.empty(len(self.rows))
        for _, rows, imposed in grouped(self._network, self.rows, self.imposed):
            places = slice(None) if rows.origin is None else rows.origin
            logs[places] = log_weights(self._network, rows, imposed)
        return logs

    def posterior(self, target: str, possible: Flags) -> tuple[Floats, Flags]:
        """With the rows that have one. The others have zeros."""
        network, chosen = self._network, np.flatnonzero(possible)
        evidence = read_rows(network, self._frame, self._unknown, [target])[1].take(chosen)
        others = {name: flags[chosen] for name, flags in self.imposed.items() if name != target}
        found = _room(network, target, self.rows)
        for _, rows, imposed in grouped(network, evidence, others) if len(chosen) else ():
            found[:, rows.origin] = posteriors_of(network, rows, [target], imposed)[target]
        return found, possible


class _Sequences:
    def __init__(self, network: BayesianNetwork, frame: Frame, reading: Mapping[str, Any]) -> None:
        assert isinstance(network, Template)
        if reading.get("interventions") is not None:
            raise ModelError("Sequences with interventions can be fitted, but not scored.")
        timing = Timing.of(reading.get("sequence"), reading.get("time"), reading.get("step"))
        self._source = network, frame, timing, reading.get("unknown", "error")
        _, self.rows, self._steps = read_rows_and_steps(*self._source)
        self.imposed: dict[str, Flags] = {}

    def log_likelihoods(self) -> Floats:
        """A gap's probability is 1, so the rows have all of a sequence's."""
        logs = np.nan_to_num(answers.step_logs(self._steps), False, -np.inf, -np.inf, -np.inf)
        return self._steps.timeline.by_row(logs)

    def posterior(self, target: str, possible: Flags) -> tuple[Floats, Flags]:
        """As for rows. One impossible step spoils its sequence."""
        timeline = self._steps.timeline
        whole = np.logical_and.reduceat(timeline.by_step(possible, True), timeline.starts[:-1])
        kept, evidence = whole.repeat(timeline.lengths), read_steps(*self._source, [target])
        found = _room(self._steps.template, target, evidence.rows)
        if whole.any():
            steps = evidence.take(np.flatnonzero(whole))
            found[:, kept] = answers.posteriors(steps, Goal.SMOOTH, [target])[0][target]
        return timeline.by_row(found), timeline.by_row(kept)
