"""`fit`: a model's parameters from a table."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from sepset.core import options
from sepset.core.bins import Intervals
from sepset.core.errors import DataError, ModelError, counted
from sepset.core.errors import unknown as unknown_name
from sepset.core.graphs import names_in
from sepset.data.clock import Step
from sepset.data.coding import Unknown
from sepset.data.tables import Data
from sepset.data.timeline import SequenceColumns, Timing
from sepset.inference.approximate.engine import Approximation
from sepset.inference.approximate.rows import RowPropagation, batch_maker
from sepset.inference.exact.batch import Batch
from sepset.learning.parameters.column_types import Types, with_types
from sepset.learning.parameters.interventions import Interventions
from sepset.learning.parameters.learner import (
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    Learner,
    Method,
    Outcome,
    Settings,
)
from sepset.learning.parameters.observations import Observations
from sepset.learning.parameters.priors import Prior, table_priors
from sepset.learning.parameters.reading import observe
from sepset.learning.parameters.reporting import make_report
from sepset.learning.parameters.rules import Fixed, fixed_rows
from sepset.learning.parameters.update import can_widen
from sepset.models.dynamic import Fitted, as_model, network_of
from sepset.models.network import BayesianNetwork
from sepset.models.template import Template
from sepset.models.training import Structure, Training


def fit(
    model: Fitted,
    data: Data,
    prior: Prior = "auto",
    *,
    sequence: SequenceColumns = None,
    time: str | None = None,
    step: Step = None,
    weights: str | None = None,
    fixed: Fixed = None,
    interventions: Interventions = None,
    hidden: Mapping[str, Any] | str | Iterable[str] | None = None,
    types: Types = None,
    blank_state: bool | str | Iterable[str] = False,
    unknown: Unknown = "error",
    method: Method = "em",
    inference: str | Approximation = "exact",
    max_iter: int = DEFAULT_MAX_ITER,
    tol: float = DEFAULT_TOL,
    restarts: int | None = None,
    validation: Data | float | None = None,
    seed: int | None = 0,
) -> Fitted:
    """Learn the model's CPDs, by counting where the rows are complete and by EM where not.

    A variable with declared states and no column is hidden. Values already in the model are EM's
    exact starting point. The result's `.report` says how the fit went.

    prior: "auto" chooses each table's smoothing from the data; 0 is maximum likelihood; a number
        is added to every count; `BDe(size)` spreads imaginary rows. A mapping gives any of these,
        pseudocounts or a `Conjugate`, by CPD.
    sequence, time, step: how the rows form sequences, for a `DynamicNetwork`; as in `filter`.
    weights: the name of a column of row counts, or of whole sequences' counts.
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
    inference: for the E-step. "approximate" uses belief propagation where exact inference is far
        dearer, and a `BeliefPropagation` always does. The likelihood is then an estimate.
    max_iter, tol: stop when neither a parameter nor the relative objective moves by more than
        `tol`. `tol=0` takes exactly `max_iter` textbook steps.
    restarts: the number of starts. By default, as many as are cheap if any table starts at random.
    validation: rows, or a share of `data`, to hold out: stop when their likelihood peaks.
    """
    settings, random = Settings(method, max_iter, tol, restarts), options.generator(seed)
    network: BayesianNetwork = network_of(model)
    timing: Timing = Timing.of(sequence, time, step)
    structure = network.report.structure if network.is_fitted else None
    unseen = network.masked if hidden is None else named_variables(network, hidden, "hidden=")
    network = network.with_states(hidden) if isinstance(hidden, Mapping) else network
    network, discrete = with_types(network, types)
    for name in unseen:
        if network.domain(name) is None:
            network.states(name)
    own_state = named_variables(network, blank_state, "blank_state=")
    if blank_state is True and isinstance(network, Template):
        own_state = tuple(name for name in own_state if name not in network.slices.static)
    frame = timing.frame_of(data, network.column_names)
    observations = observe(
        network,
        frame,
        weights=weights,
        interventions=interventions,
        unknown=unknown,
        blank_state=own_state,
        masked=unseen,
        discrete=discrete,
        timing=timing,
    )
    if (batch := batch_maker(inference, "inference")) is not Batch:
        if isinstance(network, Template):
            raise ModelError("inference= is for a BayesianNetwork. Sequences are fitted exactly.")
        observations = replace(observations, batch=batch)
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
                timing=observations.timing,
            )
        held_out = replace(other, batch=batch).statistics(sharp=network.sharp)
    outcome = learner.run(settings, random, held_out)
    if isinstance(batch, RowPropagation) and batch.was_used:
        outcome = replace(outcome, method=f"{outcome.method} with belief propagation")
        unsettled = " Some rows' messages did not converge." * bool(batch.unsettled)
        learner.notes.append(f"The E-step and the log-likelihood are approximate.{unsettled}")
    fitted: Fitted = as_model(
        trained(
            learner,
            outcome,
            network.declared_states,
            keep_rows=network is model,
            weights=weights,
            interventions=interventions,
            masked=tuple(name for name in unseen if name in network.masked or frame.header(name)),
            blank_state=own_state,
            structure=structure and replace(structure, value=None),
        )
    )
    return fitted


def trained(
    learner: Learner,
    outcome: Outcome,
    declared: Container[str],
    *,
    keep_rows: bool,
    weights: str | None,
    interventions: Interventions,
    masked: tuple[str, ...],
    blank_state: tuple[str, ...],
    structure: Structure | None = None,
) -> BayesianNetwork:
    """The fitted network, with what it is to remember. The user `declared` some states."""
    statistics, end, network = learner.statistics, outcome.best.end, learner.model
    priors = learner.priors.by_table
    # Pseudocounts, and most CPDs but tables, are for certain states, which cannot be added to.
    kinds = [name for name in network.kinds if not can_widen(network, name, learner.fixed)]
    closed = {
        variable
        for name, each in priors.items()
        if isinstance(each, np.ndarray) or name in kinds
        for member in network.family(name).variables
        for variable in network.same_states_as(member)
    }
    closed |= {
        v
        for v in network.variables
        if type(network.domain(v)) is Intervals or not network.domain(v)
    }
    training = Training(
        counts=end.counts,
        seen=statistics.seen,
        priors=priors,
        fixed=learner.fixed,
        open_variables=tuple(v for v in network.variables if v not in declared and v not in closed),
        weights=weights,
        interventions=dict(interventions) if isinstance(interventions, Mapping) else interventions,
        report=replace(make_report(learner, outcome), structure=structure),
        masked=masked,
        blank_state=blank_state,
        timing=learner.observations.timing,
        statistics=statistics
        if keep_rows
        and not statistics.is_complete
        and not network.densities
        and learner.observations.batch is Batch
        else None,
    )
    return network.with_values(end.values, training)


def named_variables(model: BayesianNetwork, names: Any, option: str) -> tuple[str, ...]:
    if names is None or isinstance(names, bool):
        return model.own_variables if names else ()
    listed = tuple(names_in(list(names) if isinstance(names, Mapping) else names, option))
    for name in listed:
        if name not in model.own_variables:
            raise unknown_name("variable", name, model.own_variables)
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
    count, noun = observations.units
    number = round(share * count)
    if not 0 < number < count:
        raise DataError(
            f"A share of {share} of {counted(count, noun)} leaves none to fit or none to hold out."
        )
    kept, other = observations.split(random.permutation(count) < number)
    return replace(
        kept, notes=[*kept.notes, f"{number:,} more {noun}s were held out to stop early."]
    ), other
