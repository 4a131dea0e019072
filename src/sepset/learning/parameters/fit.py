"""`fit`: a model's parameters from a table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from sepset.core import options
from sepset.core.bins import Intervals
from sepset.core.errors import DataError, ModelError
from sepset.core.graphs import names_in
from sepset.data.coding import Unknown
from sepset.data.tables import Data, as_frame
from sepset.learning.parameters.column_types import Types, with_types
from sepset.learning.parameters.interventions import Interventions
from sepset.learning.parameters.learner import (
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    Learner,
    Method,
    Settings,
)
from sepset.learning.parameters.observations import Observations, observe
from sepset.learning.parameters.priors import Prior, table_priors
from sepset.learning.parameters.reporting import make_report
from sepset.learning.parameters.rules import Fixed, fixed_rows
from sepset.learning.parameters.statistics import Statistics
from sepset.learning.parameters.update import can_widen
from sepset.models.network import BayesianNetwork, require_network
from sepset.models.training import Training


def fit(
    model: BayesianNetwork,
    data: Data,
    prior: Prior = "auto",
    *,
    weights: str | None = None,
    fixed: Fixed = None,
    interventions: Interventions = None,
    hidden: Mapping[str, Any] | str | Iterable[str] | None = None,
    types: Types = None,
    blank_state: bool | str | Iterable[str] = False,
    unknown: Unknown = "error",
    method: Method = "em",
    max_iter: int = DEFAULT_MAX_ITER,
    tol: float = DEFAULT_TOL,
    restarts: int | None = None,
    validation: Data | float | None = None,
    seed: int | None = 0,
) -> BayesianNetwork:
    """Learn the model's CPDs, by counting where the rows are complete and by EM where not.

    A variable with declared states and no column is hidden. Values already in the model are EM's
    exact starting point. The result's `.report` says how the fit went.

    prior: "auto" chooses each table's smoothing from the data; 0 is maximum likelihood; a number
        is added to every count; `BDe(size)` spreads imaginary rows. A mapping gives any of these,
        pseudocounts or a `Conjugate`, by CPD.
    weights: the name of a column of row counts.
    fixed: tables to leave alone, by name, or single rows as (name, parent states).
    interventions: a column that names the variables set in each row, or a mapping from a variable
        to a true-or-false column. A row teaches nothing about the table of what was set in it.
    hidden: variables whose columns are not to be read, now or by the fitted model. A mapping also
        declares their states. By default, those that an earlier fit of this model masked.
    types: by variable, "discrete", "continuous", "count" or `Bins`. By default an undeclared column
        of many different numbers is continuous.
    blank_state: variables, or True for all, whose blanks are a state of their own.
    unknown: "blank" treats a value that is not a declared state as missing.
    method: "em", "hard-em" or "gradient", where the rows are not complete.
    max_iter, tol: stop when neither a parameter nor the relative objective moves by more than
        `tol`. `tol=0` takes exactly `max_iter` textbook steps.
    restarts: the number of starts. By default, as many as are cheap if any table starts at random.
    validation: rows, or a share of `data`, to hold out: stop when their likelihood peaks.
    """
    settings, random = Settings(method, max_iter, tol, restarts), options.generator(seed)
    require_network(model, "Fitting")
    unseen = model.masked if hidden is None else _variables(model, hidden, "hidden=")
    model = model.with_states(hidden) if isinstance(hidden, Mapping) else model
    model, discrete = with_types(model, types)
    for name in unseen:
        if model.domain(name) is None:
            model.states(name)
    own_state = _variables(model, blank_state, "blank_state=")
    frame = as_frame(data, model.column_names)
    observations = observe(
        model,
        frame,
        weights=weights,
        interventions=interventions,
        unknown=unknown,
        blank_state=own_state,
        masked=unseen,
        discrete=discrete,
    )
    learner = prepare(observations, prior, fixed)
    held_out = None
    if validation is not None and learner.statistics.is_complete:
        learner.notes.append("The rows are complete, so there was no iteration to stop early.")
    elif validation is not None:
        if method == "gradient":
            raise ModelError("Early stopping needs method='em' or 'hard-em'.")
        if isinstance(validation, Real):
            kept, other = _split(observations, options.fraction(validation, "validation"), random)
            learner = prepare(kept, prior, fixed)
        else:
            other = observe(
                observations.model,
                validation,
                weights=weights,
                interventions=interventions,
                unknown=unknown,
                masked=unseen,
                shaping=False,
            )
        held_out = Statistics(observations.model.layout, other.groups, sharp=model.sharp)
    outcome = learner.run(settings, random, held_out)
    statistics, end, declared = learner.statistics, outcome.best.end, model.declared_states
    priors = learner.priors.by_table
    # Pseudocounts, and most CPDs but tables, are for certain states, which cannot be added to.
    kinds = [
        name for name in learner.model.kinds if not can_widen(learner.model, name, learner.fixed)
    ]
    closed = {
        variable
        for name, each in priors.items()
        if isinstance(each, np.ndarray) or name in kinds
        for member in learner.model.family(name).variables
        for variable in model.same_states_as(member)
    }
    closed |= {
        v
        for v in model.variables
        if type(learner.model.domain(v)) is Intervals or not learner.model.domain(v)
    }
    training = Training(
        counts=end.counts,
        seen=statistics.seen,
        priors=priors,
        fixed=learner.fixed,
        open_variables=tuple(v for v in model.variables if v not in declared and v not in closed),
        weights=weights,
        interventions=dict(interventions) if isinstance(interventions, Mapping) else interventions,
        report=make_report(learner, outcome),
        masked=tuple(name for name in unseen if name in model.masked or frame.header(name)),
        blank_state=own_state,
        statistics=None if statistics.is_complete or learner.model.densities else statistics,
    )
    return learner.model.with_values(end.values, training)


def _variables(model: BayesianNetwork, names: Any, option: str) -> tuple[str, ...]:
    if names is None or isinstance(names, bool):
        return model.variables if names else ()
    listed = tuple(names_in(list(names) if isinstance(names, Mapping) else names, option))
    for name in listed:
        model.parents(name)
    return listed


def prepare(observations: Observations, prior: Prior, fixed: Fixed) -> Learner:
    if not observations.rows.total_weight:
        raise DataError(
            "There is nothing to learn from: the data has no rows, or they have no weight."
        )
    model = observations.model
    return Learner(observations, table_priors(model, prior), fixed_rows(model, fixed))


def _split(
    observations: Observations, share: float, random: np.random.Generator
) -> tuple[Observations, Observations]:
    count = len(observations.rows)
    number = round(share * count)
    if not 0 < number < count:
        raise DataError(
            f"A share of {share} of {count:,} rows leaves none to fit or none to hold out."
        )
    kept, other = observations.split(random.permutation(count) < number)
    return replace(
        kept, notes=[*kept.notes, f"{number:,} more rows were held out to stop early."]
    ), other
