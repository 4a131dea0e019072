"""How good a fit with a hidden variable is, by measures that allow for its size."""

from __future__ import annotations

from math import log

import numpy as np

from sepset.core.arrays import Floats, weighted_log
from sepset.core.errors import DataError, counted
from sepset.learning.parameters.learner import Learner, Outcome
from sepset.learning.parameters.observations import Observations
from sepset.learning.parameters.reporting import make_report
from sepset.learning.selection.ladder import Score


def bic(learner: Learner, outcome: Outcome) -> float:
    return make_report(learner, outcome).bic


def cheeseman_stutz(learner: Learner, outcome: Outcome) -> float:
    """ln P(completed data) + ln P(data | fit) - ln P(completed data | fit).

    The data is completed by its expected counts. Entries with no stated prior take a uniform one.
    A density has no marginal likelihood here, so it pays what BIC would charge.
    """
    from scipy.special import gammaln

    rules, layout, end = learner.rules, learner.model.layout, outcome.best.end
    free, stated = rules.free, learner.priors.stated
    prior = np.where(stated > 0, stated, 1.0) * free
    counts = rules.pool(end.counts[: layout.size]) * free

    def log_beta(entries: Floats) -> float:
        totals = layout.row_sums(entries)
        return float(gammaln(entries[free]).sum() - gammaln(totals[totals > 0]).sum())

    marginal = log_beta(prior + counts) - log_beta(prior)
    # A count that is not quite zero may round to a probability that is.
    completed = weighted_log(counts, np.maximum(end.values[: layout.size], 1e-300))
    others = sum(layout.densities[name].free_parameters() for name in rules.densities)
    charge = others / 2 * log(learner.observations.rows.total_weight)
    return float(end.log_likelihood + marginal - completed - charge)


class Folds:
    """The rows, or whole sequences, dealt at random. One of weight n is dealt as n would be."""

    def __init__(self, observations: Observations, count: int, random: np.random.Generator) -> None:
        units, noun = observations.units
        weights = observations.unit_weights
        copies = np.ceil(weights).astype(np.int64) if weights.size else np.ones(units, np.int64)
        if copies.sum() < count:
            raise DataError(
                f"{counted(int(copies.sum()), noun)} cannot be dealt into {count} folds. Use "
                f"{'fewer folds=, or ' * (units > 1)}criterion='bic' (--criterion bic)."
            )
        # Single ones go round in turn, so that no fold of a small table is empty.
        single, dealt = copies == 1, random.multinomial(copies, np.full(count, 1 / count))
        dealt[single] = np.eye(count)[random.permutation(int(single.sum())) % count]
        self._shares = dealt.T / np.maximum(copies, 1)

    def rows(self, fold: int, observations: Observations) -> tuple[Observations, Score]:
        """All but a fold, and that fold's log-likelihood under a fit to them."""
        shares, weights = self._shares[fold], observations.unit_weights
        if weights.size:
            kept, held = (observations.reweighted(weights * s) for s in (1 - shares, shares))
        else:
            kept, held = observations.split(shares > 0)

        def score(learner: Learner, outcome: Outcome) -> float:
            statistics = held.statistics(sharp=held.model.sharp)
            return float(statistics.expect(outcome.best.end.values[None])[0][0])

        return kept, score
