"""From what a user observed or set, to what an engine takes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np

from sepset.core.arrays import Floats, ints, log
from sepset.core.errors import ModelError, listing
from sepset.core.factor_graph import Parameters
from sepset.core.states import State, States
from sepset.data.cells import LARGEST
from sepset.data.coding import UNWEIGHTED, CodedRows
from sepset.inference.exact.job import make_job
from sepset.inference.exact.solver import Problem, solve
from sepset.inference.fixed_marginals import with_marginals
from sepset.inference.hybrid.terms import MASS, Question, Terms
from sepset.inference.methods import Method, limits_of
from sepset.models.base import Model, Numbering, require_model
from sepset.models.cpds.density import Density
from sepset.models.cpds.protocol import CPD
from sepset.models.layout import Layout
from sepset.models.network import BayesianNetwork, require_network
from sepset.models.table import ROUNDING

Given = Mapping[str, Any]
"""By variable: a state or a number, a set of states, a `Likelihood` or a `Marginal`."""


@dataclass(frozen=True)
class _Weights:
    weights: Sequence[float] | Mapping[State, float]

    def over(self, variable: str, states: States) -> Floats:
        weights: Any = self.weights
        kind = type(self).__name__.lower()
        if isinstance(weights, Mapping):
            places = [states.position(state, variable, f"in its {kind}") for state in weights]
            given = list(weights.values())
            weights = [given[index] for index in np.argsort(places)]
        try:
            array = np.array(weights, dtype=np.float64)
        except (TypeError, ValueError):
            array = np.empty(0)
        if array.shape != (len(states),) or not (np.isfinite(array) & (array >= 0)).all():
            raise ModelError(
                f"The {kind} for {variable!r} needs a number, zero or more, for each of "
                f"{listing(states)}, not {self.weights!r}."
            )
        return array


class Likelihood(_Weights):
    """Uncertain evidence: how likely an observation is under each state, as a list or by state.

    Only the ratios matter to a posterior. To give the variable's new probabilities, use `Marginal`.
    """


class Marginal(_Weights):
    """Evidence that fixes a variable's distribution, whatever else is given (Jeffrey's rule)."""

    def over(self, variable: str, states: States) -> Floats:
        array = super().over(variable, states)
        if abs(array.sum() - 1) > ROUNDING:
            raise ModelError(f"The marginal for {variable!r} sums to {array.sum():.10g}, not to 1.")
        scaled: Floats = array / array.sum()
        return scaled


def weights_of(value: Any, variable: str, states: States) -> Floats:
    """Any evidence on one variable as a number for each state."""
    if isinstance(value, _Weights):
        return value.over(variable, states)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        raise ModelError(
            f"{variable!r} has no state {value!r}. If it was not observed, leave it out of given=."
        )
    weights = np.zeros(len(states))
    several = isinstance(value, set | frozenset | list | tuple | range)
    if several and any(isinstance(p, float) and 0 < p < 1 and str(p) not in states for p in value):
        raise ModelError(
            f"A list in given= means one of these states of {variable!r}. For uncertain "
            "evidence, write Likelihood([...]) or Marginal([...])."
        )
    weights[[_position(each, variable, states) for each in (value if several else [value])]] = 1
    return weights


def _position(value: Any, variable: str, states: States) -> int:
    # What cannot be a label, such as 0.5 or an interval, became its text when the model was fitted.
    if not isinstance(value, str | int | np.integer) and str(value) in states:
        return states.index(str(value))
    return states.position(value, variable)


class Situation(NamedTuple):
    """A model under evidence. Its numbers, if it has any, are already factors of the problem."""

    problem: Problem
    terms: Terms | None = None
    densities: Mapping[str, Density] = {}


def condition(
    model: Model,
    given: Given | None,
    do: Given | None = None,
    method: Method = "exact",
    parameters: Parameters | None = None,
    targets: Sequence[int] | None = (),
) -> Problem:
    """Good for questions about the targets, or for None about every discrete variable."""
    require_model(model)
    layout = model.layout
    if layout.only_tables and not do:
        return _discrete(model, entries(given, "given"), {}, method, parameters)
    names = layout.names if targets is None else [layout.names[number] for number in targets]
    return situation(model, given, do, method, parameters, variables=names).problem


def situation(
    model: Model,
    given: Given | None,
    do: Given | None = None,
    method: Method = "exact",
    parameters: Parameters | None = None,
    *,
    variables: Iterable[str] = (),
    numbers: Sequence[Sequence[int]] = (),
    only_check: bool = False,
) -> Situation:
    """`variables` and lists of `numbers` are what will be asked about."""
    require_model(model)
    imposed: Given = {}
    if entries(do, "do"):
        model, imposed = intervened(model, do or {}, given, parameters)
    observed, layout = dict(entries(given, "given")), model.layout
    if not layout.nodes:
        return Situation(_discrete(model, observed.items(), imposed, method, parameters))
    assert isinstance(model, BayesianNetwork)
    layout, columns = model.layout, numbers_in(model, {**observed, **imposed})
    states = {name: value for name, value in observed.items() if not layout.is_numeric(name)}
    uncertain = {
        n: v
        for n, v in states.items()
        if layout.domains[layout.number(n, "in given=")].find(v) is None
    }
    certain = [(name, states[name]) for name in states if name not in uncertain]
    problem = _discrete(model, certain, imposed, method, parameters)
    nothing = CodedRows(np.empty((0, 1), np.uint8), ints(()), ints(()), UNWEIGHTED).with_numbers(
        columns, repeat(True)
    )
    known = {
        number: problem.states[number : number + 1]
        for number in np.flatnonzero(problem.states >= 0).tolist()
    }
    question = Question([*variables, *uncertain], numbers, imposed, model.sharp)
    terms = Terms(layout, nothing.with_columns(known, len(problem.states)), question)
    terms.require_exact()
    if not only_check:
        problem = _with_densities(problem, terms, model.densities)
        problem = _with_uncertain(problem, layout, list(uncertain.items()))
    return Situation(problem, terms, model.densities)


def _discrete(
    model: Model,
    given: Iterable[tuple[str, Any]],
    imposed: Given,
    method: Method,
    parameters: Parameters | None,
) -> Problem:
    layout = model.layout
    graph, numbers, domains = layout.graph, layout.numbers, layout.domains
    states = np.empty(graph.variable_count, np.int64)
    states.fill(-1)
    uncertain = []
    for name, value in given:
        number = numbers[name] if name in numbers else layout.number(name, "in given=")
        if (position := domains[number].find(value)) is not None:
            states[number] = position
        else:
            uncertain.append((name, value))
    if imposed:
        assert isinstance(layout, Layout)
        for name in imposed.keys() & numbers.keys():
            states[numbers[name]] = _position(imposed[name], name, domains[numbers[name]])
        graph = layout.graph_without(imposed)
    limits = limits_of(method, layout)
    problem = Problem(
        graph, parameters or model.parameters, states, model.log_scale, limits, layout.graph
    )
    return _with_uncertain(problem, layout, uncertain) if uncertain else problem


def numbers_in(model: BayesianNetwork, evidence: Given) -> list[Floats | None]:
    """A column of one row for each number that is known."""
    layout = model.layout
    columns: list[Floats | None] = [None] * len(layout.columns)
    for name, value in evidence.items():
        if not layout.is_numeric(name):
            continue
        names = (name,) if name in layout.columns else layout.columns_of[name]
        values = list(value) if name not in layout.columns and np.iterable(value) else [value]
        plain = all(
            isinstance(v, Real) and not isinstance(v, bool) and abs(cast(float, v)) < LARGEST
            for v in values
        )
        if len(values) != len(names) or not plain:
            wanted = (
                "a finite number, below 1e140"
                if name in layout.columns
                else f"a number for each of {listing(names)}"
            )
            raise ModelError(
                f"{name!r} takes {wanted}, not {value!r:.80}. If it was not observed, leave it out."
            )
        for own, number in zip(names, values, strict=True):
            if columns[layout.columns[own]] is not None:
                raise ModelError(f"{own!r} is given twice.")
            columns[layout.columns[own]] = np.array([number], np.float64)
    return columns


def _with_densities(problem: Problem, terms: Terms, densities: Mapping[str, Density]) -> Problem:
    terms.require_room(problem.limits.seconds)
    tables, shortfalls = terms.tables(densities, 0, 1, terms.direct)
    if tables:
        problem = problem.plus(list(tables), np.concatenate([*tables.values()]).reshape(-1))
    if not shortfalls:
        return problem
    # Where point masses turn out to be impossible, the densities beside them count in full.
    first = problem.parameters.values.shape[1] - sum(map(len, tables.values()))
    counts = solve(problem, make_job(problem.graph, counted_from=first)).counts[0]
    lacking = np.concatenate(
        [shortfalls.get(scope, np.zeros_like(tables[scope])) for scope in tables]
    )
    return problem._replace(
        log_scale=problem.log_scale + MASS * round(counts @ lacking[:, 0] / MASS)
    )


def entries(evidence: Given | None, option: str) -> Iterable[tuple[str, Any]]:
    if evidence is None:
        return ()
    if type(evidence) is not dict and not isinstance(evidence, Mapping):
        raise ModelError(f"{option}= maps variables to states, such as {{'rain': 'yes'}}.")
    return evidence.items()


def replaces(model: Model, name: str, value: Any) -> bool:
    """Whether a value in `do` is a new CPD, and not a state or a number."""
    probabilities = isinstance(value, Marginal | Mapping | list | tuple | np.ndarray)
    return isinstance(value, CPD) or (probabilities and not model.layout.is_numeric(name))


def intervened(
    model: Model, do: Given, given: Given | None, parameters: Parameters | None = None
) -> tuple[BayesianNetwork, Given]:
    """The model with any tables that `do` replaces, and the states that it imposes."""
    model = require_network(model, "An intervention")
    imposed, tables, observed = {}, {}, dict(entries(given, "given"))
    for name, value in do.items():
        numeric = name in model.layout.columns_of
        if name in model.layout.columns and not numeric:
            owner = model.layout.owners[model.layout.columns[name]]
            raise ModelError(f"{name!r} is one column of {owner!r}, which do= sets as a whole.")
        if not numeric:
            model.layout.number(name, "in do=")
        if not replaces(model, name, value):
            if name in observed:
                raise ModelError(f"{name!r} is both observed and set. Keep it in given= or in do=.")
            imposed[name] = value
        elif parameters is not None:
            raise ModelError("interval= needs do= to set states, not to replace tables.")
        elif numeric != (isinstance(value, CPD) and value.numeric):
            raise ModelError(f"In do=, a {type(value).__name__} does not suit {name!r}.")
        else:
            table = value.weights if isinstance(value, Marginal) else value
            parents = model.parents(name) if isinstance(value, CPD) and not numeric else ()
            tables[name] = (
                value.parents if isinstance(value, CPD) and value.is_bound else parents,
                table,
            )
    return model.with_families(tables) if tables else model, imposed


def _with_uncertain(problem: Problem, layout: Numbering, values: list[tuple[str, Any]]) -> Problem:
    soft, fixed = {}, {}
    for name, value in values:
        number = layout.numbers[name]
        weights = weights_of(value, name, layout.domains[number])
        if isinstance(value, Marginal):
            fixed[name] = weights
        elif np.count_nonzero(weights) == weights.max() == 1:
            problem.states[number] = weights.argmax()
        else:
            soft[number] = log(weights)
    if soft:
        problem = problem.plus([(number,) for number in soft], np.concatenate([*soft.values()]))
    return with_marginals(problem, layout, fixed) if fixed else problem
