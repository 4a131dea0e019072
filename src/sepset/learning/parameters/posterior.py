"""Draws from the posterior over a fitted model's parameters, for credible intervals.

Complete rows give a Dirichlet posterior. With blanks, treating expected counts as real ones would
claim information that is not there, so each draw is instead a refit under random Gamma weights on
the rows and on the prior: the weighted likelihood bootstrap of Newton and Raftery (1994), which is
that same Dirichlet when no cell is blank. Where the rows are not at hand, each table row is
credited only with the rows that showed its whole family, which errs on the wide side.
"""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from sepset.core import progress
from sepset.core.arrays import Floats
from sepset.core.errors import DataError, ModelError, listing
from sepset.core.machine import require_memory
from sepset.data.tables import Data
from sepset.learning.parameters import em
from sepset.learning.parameters.priors import Priors
from sepset.learning.parameters.reading import observe
from sepset.learning.parameters.rules import Rules
from sepset.learning.parameters.statistics import Statistics
from sepset.models.network import BayesianNetwork
from sepset.models.training import Training

_FEWEST_DRAWS, _MOST_DRAWS, _MOST_REFITS = 200, 2000, 400
_PARAMETERS_IN_ALL_DRAWS = 1 << 22
_REFIT_BUDGET = 4e8
"""Nanoseconds for one pass from every draw."""

_refits: WeakKeyDictionary[Training, Floats] = WeakKeyDictionary()


def parameter_draws(model: BayesianNetwork, data: Data = None) -> Floats:
    """A parameter vector in each row. The draws are the same every time."""
    training, layout = model.training, model.layout
    if data is None and training in _refits:
        return _refits[training]
    rules = Rules(model, training.fixed)
    priors = Priors(training.priors, rules)
    # "auto" is tuned for a good estimate and no prior is improper, so neither can give a spread.
    vague = np.add.reduceat(priors.stated, layout.table_start[:-1]) == 0
    pseudocounts = (priors.stated + priors.weak(vague)) * rules.free
    number = int(
        np.clip(_PARAMETERS_IN_ALL_DRAWS / max(1, layout.size), _FEWEST_DRAWS, _MOST_DRAWS)
    )
    require_memory(
        40 * number * layout.size, "An interval for this model", "Ask without interval=."
    )
    random = np.random.default_rng(0)
    statistics = training.statistics if data is None else _statistics_of(model, data)
    if statistics is None or statistics.is_complete:
        counts = _credited_counts(model, rules)
        return rules.estimate(random.gamma(counts + pseudocounts, size=(number, layout.size)))
    number = int(np.clip(_REFIT_BUDGET / statistics.cost, _FEWEST_DRAWS, min(number, _MOST_REFITS)))
    start = rules.estimate(training.counts + pseudocounts)[None]
    # A refit need only be right to a small part of the posterior's own spread.
    tol = 0.02 / np.sqrt(max(training.report.weight, 1))
    draws = np.empty((number, layout.size))
    for index in range(number):
        progress.report(f"Refitting for the interval: {index:,} of {number:,}")
        objective = em.Objective(
            statistics.resampled(pseudocounts, random), rules, np.zeros(layout.size)
        )
        with progress.listening(lambda *_: None):
            draws[index] = em.climb(objective, objective.at(start), 200, tol)[0].end.values
    if data is None:
        _refits[training] = draws
    return draws


def _statistics_of(model: BayesianNetwork, data: Data) -> Statistics:
    training = model.training
    report = training.report
    # A value that is not a state was a blank to the fit, or else the counts will differ.
    found = observe(
        model, data, weights=training.weights, interventions=training.interventions, unknown="blank"
    )
    statistics, weight = Statistics(model.layout, found.groups), found.rows.total_weight
    if np.isclose(weight, report.weight) and np.allclose(statistics.seen, training.seen):
        return statistics
    reason = "these differ."
    if weight > report.weight and (statistics.seen >= training.seen * (1 - 1e-9)).all():
        if len(found.rows) == report.rows:
            reason = (
                f"these weigh {weight:,.6g} where the model's weigh {report.weight:,.6g}. After "
                "update(forget=), it does not know which were discounted: fit again, with weights=."
            )
        elif report.validation_trace:
            reason = (
                f"validation= held out all but {report.rows:,}, and the model does not record "
                "which. Give validation= a table of its own, and pass the other rows here."
            )
    raise DataError(f"data= must be the rows that the model was fitted to, and {reason}")


def _credited_counts(model: BayesianNetwork, rules: Rules) -> Floats:
    training, layout = model.training, model.layout
    unseen = [
        name
        for name, place in layout.places.items()
        if rules.learned[place].any()
        and training.counts[place].any()
        and not training.seen[place].any()
    ]
    if unseen:
        raise ModelError(
            f"No row shows all that {listing(unseen, 4)} depends on, so an interval needs the rows "
            "themselves, which a saved or updated model does not keep. Pass them as data= (--data)."
        )
    expected = layout.row_sums(training.counts)
    share = layout.row_sums(training.seen) / np.where(expected > 0, expected, 1)
    credited: Floats = training.counts * layout.spread(share)
    return credited
