"""Our own model file: one schema, which `native_toml` and `native_json` spell differently."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import msgspec
import numpy as np

from sepset.core.arrays import Floats
from sepset.core.bins import Bins, Intervals
from sepset.core.errors import FormatError, unknown
from sepset.core.states import BLANK, Configuration, State, States, configurations
from sepset.data.timeline import Timing
from sepset.formats import native_cpds, native_markov
from sepset.models.base import Model
from sepset.models.dynamic import DynamicNetwork
from sepset.models.markov import MarkovNetwork
from sepset.models.network import BayesianNetwork
from sepset.models.slices import Lagged
from sepset.models.table import Table
from sepset.models.template import Template
from sepset.models.training import DENSITY, BDe, Report, TablePrior, Training

VERSION = 1


class _Section(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class _Bins(_Section):
    edges: tuple[float, ...] | None = None
    typical: tuple[float, ...] = ()
    blank: bool = False
    quantiles: int | None = None
    by: str | None = None


class _Variable(_Section):
    parents: tuple[str, ...] = ()
    states: tuple[State, ...] | int | _Bins | None = None


class _Row(_Section):
    given: Configuration | State
    p: list[float]


class _Cpd(_Section):
    p: list[float] | None = None
    rows: list[_Row] | None = None
    zeros: tuple[Configuration, ...] = ()
    allowed: tuple[Configuration, ...] = ()
    tie_rows: tuple[tuple[Configuration | State, ...], ...] = ()


class _BDe(_Section):
    bde: float


class _Counts(_Section):
    counts: list[list[float]]
    prior: Literal["auto"] | float | _BDe | list[float]
    seen: list[list[float]] | None = None
    fixed: tuple[int, ...] = ()
    statistics: list[float] | None = None


class _Training(_Section):
    report: Report
    tables: dict[str, _Counts]
    open_variables: tuple[str, ...] = ()
    weights: str | None = None
    interventions: str | dict[str, str] | None = None
    masked: tuple[str, ...] = ()
    blank_state: tuple[str, ...] = ()
    sequence: tuple[str, ...] = ()
    time: str | None = None
    step: int | float | str | None = None


class _File(_Section):
    sepset: int
    variables: dict[str, _Variable]
    ties: dict[str, tuple[str, ...]] | None = None
    cpds: dict[str, Any] | None = None
    training: _Training | None = None
    kind: Literal["dynamic"] | None = None
    static: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    discrete: tuple[str, ...] = ()


def to_document(model: Model | DynamicNetwork, minus_infinity: object = -np.inf) -> dict[str, Any]:
    """The model as plain dicts, lists, strings and numbers."""
    if isinstance(model, MarkovNetwork):
        return {"sepset": VERSION, **native_markov.to_document(model, minus_infinity)}
    model = model.template if isinstance(model, DynamicNetwork) else model
    assert isinstance(model, BayesianNetwork)
    arguments, constraints = model.arguments(), model.constraints
    states, tables = arguments["states"], arguments["cpds"]
    cpds: dict[str, Any] = {
        name: _Cpd()
        for name in model.cpd_names
        if name in tables or name in constraints or name in arguments.get("early", ())
    }
    for name, table in tables.items():
        if not isinstance(table, Table):
            cpds[name] = native_cpds.to_document(name, table)
            continue
        rows = table.values.reshape(-1, len(table.states)).tolist()
        if table.parents:
            cpds[name].rows = list(map(_Row, configurations(table.family.domains[:-1]), rows))
        else:
            cpds[name].p = rows[0]
    for name, rules in constraints.items():
        own = rules.as_arguments()
        cpds[name].zeros, cpds[name].allowed = (
            tuple((*row, state) for row in own[key] for state in own[key][row])
            for key in ("zeros", "allowed")
        )
        cpds[name].tie_rows = tuple(map(tuple, own["tie_rows"]))
    variables = {
        name: _Variable(model.parents(name), _write_states(states.get(name)))
        for name in model.own_variables
    }
    training = _write_training(model) if model.is_fitted else None
    file = _File(VERSION, variables, arguments["tie"] or None, cpds or None, training)
    if isinstance(model, Template):
        file.kind, file.static, file.inputs = "dynamic", model.slices.static, model.slices.inputs
        file.discrete = model.discrete
    document: dict[str, Any] = msgspec.to_builtins(file)
    if training and isinstance(minus_infinity, str):
        report = document["training"]["report"]
        report |= {key: spelt_out(value) for key, value in report.items()}
    return document


def _write_states(states: States | Bins | None) -> tuple[State, ...] | _Bins | None:
    if isinstance(states, Intervals):
        return _Bins(states.edges, states.typical, BLANK in states)
    if isinstance(states, Bins):
        return _Bins(quantiles=states.quantiles, by=states.by)
    return states and tuple(states)


def _read_states(states: tuple[State, ...] | int | _Bins) -> Any:
    if not isinstance(states, _Bins):
        return states
    bins = None if states.edges == () else Bins(states.edges, states.quantiles, states.by)
    if bins and bins.edges is None:
        return bins
    intervals = Intervals.between(bins.edges if bins else (), states.typical)
    return intervals.plus(BLANK) if states.blank else intervals


def spelt_out(value: Any) -> Any:
    """JSON has no infinities, so they are written as text."""
    if isinstance(value, tuple | list):
        return list(map(spelt_out, value))
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value


def _write_training(model: BayesianNetwork) -> _Training:
    training, layout, tables = model.training, model.layout, {}
    for name in model.own_cpd_names:
        counts, seen = (
            layout.rows_of(name, each) if name in layout.places else np.empty((0, 0))
            for each in (training.counts, training.seen)
        )
        place = layout.statistic_places.get(name)
        prior = training.priors[name]
        tables[name] = _Counts(
            counts.tolist(),
            _BDe(prior.size) if isinstance(prior, BDe) else np.asarray(prior).tolist(),
            None if np.array_equal(counts, seen) else seen.tolist(),
            training.fixed.get(name, ()),
            training.counts[place].tolist() if place else None,
        )
    return _Training(
        training.report,
        tables,
        training.open_variables,
        training.weights,
        training.interventions,
        training.masked,
        training.blank_state,
        *training.timing,
    )


def from_document(document: Any) -> Model | DynamicNetwork:
    version = document.get("sepset") if isinstance(document, dict) else None
    if not isinstance(version, int):
        raise FormatError(f"It is not a sepset model, which starts by setting sepset to {VERSION}.")
    if version != VERSION:
        raise FormatError(
            f"It has format version {version!r}, and this sepset reads {VERSION}. Upgrade sepset."
        )
    if document.get("kind", "dynamic") != "dynamic":
        return native_markov.from_document(document)
    if "factors" in document:
        raise FormatError(f'A model with factors must set kind to "{native_markov.KIND}".')
    file = _convert(document)
    if not file.kind and (file.static or file.inputs):
        raise FormatError('A model with static variables or inputs must set kind to "dynamic".')
    for name, variable in file.variables.items():
        for parent in variable.parents:
            if (Lagged.of(parent).variable if file.kind else parent) not in file.variables:
                raise unknown("variable", parent, file.variables, f"a parent of {name!r}")
    cpds = {name: cpd for name, cpd in (file.cpds or {}).items() if isinstance(cpd, _Cpd)}
    kinds = {name: cpd for name, cpd in (file.cpds or {}).items() if name not in cpds}
    extras: dict[str, Any] = {
        "static": file.static,
        "inputs": file.inputs,
        "discrete": file.discrete,
        "early": list(file.cpds or ()),
    }
    build: Callable[..., BayesianNetwork] = (
        partial(Template, **extras) if file.kind else BayesianNetwork
    )
    model = build(
        {name: variable.parents for name, variable in file.variables.items()},
        {
            name: _read_states(each.states)
            for name, each in file.variables.items()
            if each.states is not None
        },
        {
            name: _entries(name, cpd)
            for name, cpd in cpds.items()
            if cpd.p is not None or cpd.rows is not None
        }
        | {name: native_cpds.from_document(name, each) for name, each in kinds.items()},
        tie=file.ties,
        tie_rows={name: cpd.tie_rows for name, cpd in cpds.items()},
        zeros={name: _by_row(cpd.zeros) for name, cpd in cpds.items()},
        allowed={name: _by_row(cpd.allowed) for name, cpd in cpds.items()},
    )
    if file.training:
        model.require_values()
        model = model.with_values(model.known_values(), _read_training(file.training, model))
    return DynamicNetwork.of(model) if file.kind else model


def _by_row(cells: tuple[Configuration, ...]) -> dict[Configuration, list[Configuration]]:
    rows: dict[Configuration, list[Configuration]] = {}
    for cell in cells:
        rows.setdefault(cell[:-1], []).append(cell[-1:])
    return rows


def _convert(document: dict[str, Any]) -> _File:
    try:
        # msgspec does not say which key of a mapping is at fault, so try each on its own.
        for section, kind in (("variables", _Variable), ("cpds", _Cpd)):
            entries = document.get(section)
            for name in entries if isinstance(entries, dict) else ():
                where = f"In {section}.{name}: "
                entry = document[section][name]
                if not (kind is _Cpd and isinstance(entry, dict) and "kind" in entry):
                    document[section][name] = msgspec.convert(entry, kind)
        if isinstance(training := document.get("training"), dict) and "report" in training:
            where = "In training.report: "
            training["report"] = msgspec.convert(training["report"], Report, strict=False)
        where = ""
        return msgspec.convert(document, _File)
    except msgspec.ValidationError as error:
        raise FormatError(f"{where}{error}.") from None


def _entries(name: str, cpd: _Cpd) -> Any:
    if cpd.rows is None:
        return cpd.p
    rows = {row.given if isinstance(row.given, tuple) else (row.given,): row.p for row in cpd.rows}
    if cpd.p is not None or len(rows) < len(cpd.rows):
        raise FormatError(f"The table of {name!r} gives a row twice.")
    return rows


def _read_training(section: _Training, model: BayesianNetwork) -> Training:
    layout = model.layout
    counts, seen = np.zeros((2, layout.statistic_count))
    priors: dict[str, TablePrior] = {}

    def fitting(name: str, numbers: Any, shape: tuple[int, ...], least: float = 0) -> Floats:
        try:
            array = np.array(numbers, np.float64)
            if array.shape == shape and (np.isfinite(array) & (array >= least)).all():
                return array
        except ValueError:
            pass
        raise FormatError(
            f"The training counts of {name!r} do not suit its table. If you changed the model by "
            "hand, delete the training section."
        )

    for name in model.cpd_names:
        table, shape, more = section.tables.get(name) or _Counts([], 0.0), (0, 0), 0
        if name in layout.places:
            shape = layout.rows_of(name, counts).shape
            layout.rows_of(name, counts)[:] = fitting(name, table.counts, shape)
            layout.rows_of(name, seen)[:] = fitting(name, table.seen or table.counts, shape)
        if place := layout.statistic_places.get(name):
            more = place.stop - place.start
            counts[place] = fitting(name, table.statistics, (more,), -np.inf)
        rows = [row for row in table.fixed if row != DENSITY]
        fitting(name, [min(row, shape[0] - 1 - row) for row in rows], (len(rows),))
        if isinstance(table.prior, list):
            priors[name] = fitting(
                name, table.prior, (shape[0] * shape[1] + more,), -np.inf if more else 0
            )
        elif isinstance(table.prior, float):
            priors[name] = float(fitting(name, table.prior, ()))
        else:
            priors[name] = BDe(table.prior.bde) if isinstance(table.prior, _BDe) else table.prior
    fixed = {
        name: table.fixed
        for name, table in section.tables.items()
        if table.fixed and name in priors
    }
    return Training(
        counts,
        seen,
        priors,
        fixed,
        section.open_variables,
        section.weights,
        section.interventions,
        section.report,
        section.masked,
        section.blank_state,
        Timing(section.sequence, section.time, section.step),
    )
