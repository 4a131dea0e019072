"""`update`: a fitted model after more rows, from the counts that it carries."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

import numpy as np

from sepset.core import options
from sepset.core.arrays import Floats
from sepset.core.errors import DataError
from sepset.core.states import BLANK
from sepset.data.clock import Step
from sepset.data.coding import Unknown
from sepset.data.tables import Data, as_frame
from sepset.data.timeline import SequenceColumns, Timing
from sepset.learning.parameters.interventions import Interventions
from sepset.learning.parameters.learner import DEFAULT_MAX_ITER, DEFAULT_TOL, Learner, Settings
from sepset.learning.parameters.reading import observe
from sepset.learning.parameters.reporting import make_report
from sepset.models.cpds.density import Density
from sepset.models.dynamic import Fitted, as_model, network_of
from sepset.models.family import Family
from sepset.models.network import BayesianNetwork
from sepset.models.training import Report


def update(
    model: Fitted,
    data: Data,
    *,
    sequence: SequenceColumns = None,
    time: str | None = None,
    step: Step = None,
    forget: float = 0.0,
    weights: str | None = None,
    interventions: Interventions = None,
    unknown: Unknown = "error",
    max_iter: int = DEFAULT_MAX_ITER,
    tol: float = DEFAULT_TOL,
) -> Fitted:
    """Add rows to a fitted model, under the prior and the fixed tables of its fit.

    If every row so far is complete, the result is that of one fit on them all. Otherwise EM runs on
    the new rows, and the old ones keep their expected counts. `forget` is the share of the old
    counts to discard first. `weights` and `interventions` default to the fit's columns, where the
    new rows have them. `unknown="blank"` treats a new value as missing, instead of adding a state.

    For a dynamic network the rows are new sequences. `sequence` and `time` default like `weights`.
    """
    network = network_of(model)
    before, frame = network.training, as_frame(data, network.column_names)
    kept = 1 - options.amount(forget, "forget", 1)
    if sequence is None and all(map(frame.header, before.timing.sequence)):
        sequence = before.timing.sequence
    if time is None and before.timing.time:
        time = frame.header(before.timing.time)
    if weights is None and before.weights and frame.header(before.weights):
        weights = before.weights
    if interventions is None and isinstance(before.interventions, str):
        interventions = frame.header(before.interventions)
    elif interventions is None and isinstance(before.interventions, dict):
        interventions = {
            v: column for v, column in before.interventions.items() if frame.header(column)
        }
    observations = observe(
        network,
        frame,
        weights=weights,
        interventions=interventions,
        unknown=unknown,
        blank_state=before.blank_state,
        growing=() if unknown == "blank" else before.open_variables,
        earlier_weight=before.report.weight,
        timing=Timing.of(sequence, time, step),
    )
    wider = observations.model
    for name, prior in before.priors.items():
        if isinstance(prior, np.ndarray) and wider.family(name).shape != network.family(name).shape:
            raise DataError(
                f"These rows add the state {BLANK!r}, which the pseudocounts of {name!r} lack. "
                "Fit again with that state declared."
            )
    for name, cpd in network.kinds.items():
        if not (cpd.family.same(wider.family(name)) or can_widen(network, name, before.fixed)):
            raise DataError(
                f"These rows add the state {BLANK!r}, which {cpd.title} lacks. Fit again with that "
                "state declared."
            )
    layout = wider.layout
    carried = layout.scaled(_widened(before.counts, network, wider), kept)
    learner = Learner(observations, before.priors, before.fixed, carried)
    outcome = learner.run(Settings("em", max_iter, tol, 1), options.generator(0))
    end, earlier = outcome.best.end, before.report
    report: Report = make_report(learner, outcome)
    # What the old rows' blanks added to the likelihood, beyond their expected counts.
    entropy = (
        earlier.log_likelihood
        - network.layout.score(before.counts, network.known_values()[None]).item()
    )
    exact = earlier.method == "counting"
    note = "The earlier rows kept their expected counts, so the log-likelihood is a lower bound."
    if not all(density.closed_form for density in layout.densities.values()):
        note = "The earlier rows count as a quadratic. If the new ones differ much, fit afresh."
    report = replace(
        report,
        rows=earlier.rows + report.rows,
        weight=kept * earlier.weight + report.weight,
        sequences=earlier.sequences + report.sequences,
        gaps=earlier.gaps + report.gaps,
        structure=earlier.structure and replace(earlier.structure, value=None),
        blank_cells=earlier.blank_cells + report.blank_cells,
        hidden=tuple(name for name in earlier.hidden if name in observations.hidden),
        method=report.method if exact else "EM" if report.method == "counting" else report.method,
        log_likelihood=report.log_likelihood + (0 if exact else kept * entropy),
        notes=report.notes if exact else (*report.notes, note),
    )
    seen = layout.combined(
        layout.scaled(_widened(before.seen, network, wider), kept), learner.statistics.seen
    )
    training = replace(before, counts=end.counts, seen=seen, report=report, statistics=None)
    fitted: Fitted = as_model(wider.with_values(end.values, training))
    return fitted


def can_widen(model: BayesianNetwork, name: str, fixed: Container[str]) -> bool:
    """Whether this CPD, which is not a table, can take more states of its parents."""
    cpd = model.kinds[name]
    return cpd.is_input or (
        isinstance(cpd, Density) and cpd.closed_form and cpd.by_configuration and name not in fixed
    )


def _widened(counts: Floats, old: BayesianNetwork, new: BayesianNetwork) -> Floats:
    """Counts laid out for a model in which some variables have more states."""
    if new is old:
        return counts
    wide, before, after = np.zeros(new.layout.statistic_count), old.layout, new.layout

    def carry(source: Floats, target: Floats, former: Family, family: Family) -> None:
        if former.same(family):
            target[:] = source
            return
        pairs = [pair for pair in zip(former.domains, family.domains, strict=True) if pair[0]]
        places = [np.array([states.match(state) for state in own]) for own, states in pairs]
        shapes = [[*map(len, domains), -1] for domains in zip(*pairs, strict=True)]
        target.reshape(shapes[1])[np.ix_(*places)] = source.reshape(shapes[0])

    for name, place in after.places.items():
        carry(counts[before.places[name]], wide[place], before.families[name], after.families[name])
    for name, place in after.statistic_places.items():
        carry(
            counts[before.statistic_places[name]], wide[place], old.family(name), new.family(name)
        )
    return wide
