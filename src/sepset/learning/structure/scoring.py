"""`score`: how well a given structure suits a table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sepset.core.errors import DataError, ModelError, listing
from sepset.data.clock import Step
from sepset.data.coding import Unknown
from sepset.data.tables import Data
from sepset.data.timeline import SequenceColumns, Timing
from sepset.learning.parameters.column_types import Types, with_types
from sepset.learning.parameters.fit import prepare
from sepset.learning.parameters.interventions import Interventions
from sepset.learning.parameters.learner import Settings
from sepset.learning.parameters.observations import Observations
from sepset.learning.parameters.reading import observe
from sepset.learning.structure.limits import ArcPrior, Knowledge
from sepset.learning.structure.material import cases_of, names_of
from sepset.learning.structure.scores import Score
from sepset.learning.structure.table_scores import PENALISED
from sepset.models.cpds.gaussian import Gaussian
from sepset.models.dynamic import network_of
from sepset.models.network import BayesianNetwork
from sepset.models.template import Template
from sepset.models.training import BDe

_ADVICE = "'bic', 'aic' and 'likelihood' take any model and any table."


def score(
    model: Any,
    data: Data,
    score: str | BDe = "bic",
    *,
    arc_prior: ArcPrior = None,
    types: Types = None,
    weights: str | None = None,
    interventions: Interventions = None,
    sequence: SequenceColumns = None,
    time: str | None = None,
    step: Step = None,
    unknown: Unknown = "error",
) -> float:
    """The score of a network's structure, or of arrow text. Higher is better.

    "likelihood" is the highest log-likelihood that its CPDs can reach; "aic" takes off k, the
    number of free parameters, and "bic" k/2 ln N. "bdeu", "k2", "bge" and `BDe(size, network)` are
    log marginal likelihoods. "auto" is `learn`'s default. The options are those of `learn`.
    """
    chosen, timing = Score.of(score), Timing.of(sequence, time, step)
    network = BayesianNetwork(model) if isinstance(model, str | Mapping) else network_of(model)
    network, discrete = with_types(network, types)
    rows = observe(
        network,
        data,
        weights=weights,
        interventions=interventions,
        unknown=unknown,
        blank_state=network.training.blank_state if network.is_fitted else (),
        discrete=discrete,
        timing=timing,
    )
    odds = 0.0
    if chosen.form != PENALISED or arc_prior is not None:
        depth = network.slices.order if isinstance(network, Template) else 0
        names = names_of(network.own_variables, depth)
        arcs = {name: network.parents(name) for name in network.own_variables}
        limits = Knowledge(start=arcs, arc_prior=arc_prior).limits(
            names, len(arcs), chosen.odds(len(names)), None
        )
        if chosen.form != PENALISED:
            _require_closed_form(rows, chosen)
            return chosen.scorer(cases_of(rows, depth), limits, rows.model).total(limits.start)
        odds = np.sum(np.asarray(limits.log_odds)[limits.start])
    learner = prepare(rows, 0, None)
    likelihood = learner.run(Settings(), np.random.default_rng(0)).best.end.log_likelihood
    penalty = chosen.strength_for(rows.size["weight"]) * learner.rules.free_parameters()
    return float(likelihood - penalty + odds)


def _require_closed_form(rows: Observations, chosen: Score) -> None:
    model = rows.model
    odd = [
        name
        for name, cpd in model.kinds.items()
        if not cpd.is_input and (type(cpd) is not Gaussian or cpd.settings())
    ]
    if isinstance(model, Template):
        odd += [*model.slices.static, *model.slices.inputs]
    if odd := [*odd, *model.ties, *model.constraints]:
        raise ModelError(
            f"The score {chosen.title} needs plain tables and Gaussians, unlike those of "
            f"{listing(odd)}. {_ADVICE}"
        )
    if rows.hidden or rows.size["blank_cells"] or rows.size.get("gaps"):
        raise DataError(
            f"The score {chosen.title} needs rows with no blanks or hidden variables. {_ADVICE}"
        )
    if not rows.rows.total_weight:
        raise DataError("There is nothing to score: the data has no rows, or they have no weight.")
