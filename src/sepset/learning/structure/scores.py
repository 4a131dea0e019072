"""The scores by name, and the `Scorer` that each makes of some cases."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from math import exp, log

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints
from sepset.core.errors import ModelError, TooLarge, listing, suggestion
from sepset.learning.parameters.priors import prior_joint
from sepset.learning.structure.cases import Cases
from sepset.learning.structure.gaussian_scores import GaussianScores
from sepset.learning.structure.limits import Limits
from sepset.learning.structure.scorer import Filler, Scorer
from sepset.learning.structure.table_scores import (
    EVEN,
    MOST_GROWN,
    PENALISED,
    SPREAD,
    Rule,
    most_cells,
    score_tables,
)
from sepset.learning.structure.tallies import Tallies
from sepset.models.network import BayesianNetwork
from sepset.models.training import BDe

MOST_CELLS = 1 << 24
_FEWEST_CELLS, _CELLS_A_ROW = 1 << 14, 4
"""A search grows a table to the larger of these."""


@dataclass(frozen=True)
class Score:
    title: str
    form: int
    strength: float | None
    """None is BIC's half of ln N."""
    network: BayesianNetwork | None = None
    is_default: bool = False
    """If so, the odds of an arc are one to the number of variables, and numbers go by BIC."""

    @classmethod
    def of(cls, score: str | BDe) -> Score:
        if isinstance(score, BDe):
            kind = "BDeu" if score.network is None else "BDe"
            return cls(f"{kind}({score.size:g})", SPREAD, float(score.size), score.network)
        if not isinstance(score, str) or score.lower() not in SCORES:
            raise ModelError(
                f"A score is one of {listing(SCORES)} or BDe(size), not {score!r}."
                f"{suggestion(score, SCORES)}"
            )
        return SCORES[score.lower()]

    def odds(self, variables: int) -> float:
        return 1 / variables if self.is_default else 1.0

    def strength_for(self, rows: float) -> float:
        return log(max(rows, 1)) / 2 if self.strength is None else self.strength

    def rule(self, cases: Cases, limits: Limits) -> Rule:
        most = np.clip(_CELLS_A_ROW * cases.total, _FEWEST_CELLS, MOST_GROWN)
        lure = 0.0 if limits.log_odds is None else float(limits.log_odds.clip(0).sum(1).max())
        return Rule(self.form, self.strength_for(cases.total), float(most), lure)

    def scorer(self, cases: Cases, limits: Limits, model: BayesianNetwork) -> Scorer:
        """`model` has the variables' states."""
        rule, fillers = self.rule(cases, limits), list[Filler]()
        if not cases.cards.all():
            if self.network is not None:
                raise ModelError("BDe with a prior network is for discrete variables. Use Bins.")
            # BGe's prior outweighs a very small residual, and extra parents then gain by that.
            penalty = rule.strength if self.form == PENALISED else None
            penalty = SCORES["bic"].strength_for(cases.total) if self.is_default else penalty
            fillers.append(GaussianScores(cases, penalty, self.is_default))
        if self.network is not None:
            fillers.append(_network_scores(cases, rule, self.network, model))
        elif cases.cards.any():
            fillers.append(_table_scores(cases, rule))
        return Scorer(fillers, limits, cases.total)


SCORES = {
    "auto": Score("auto", SPREAD, 4.0, is_default=True),
    "bic": Score("BIC", PENALISED, None),
    "aic": Score("AIC", PENALISED, 1.0),
    "likelihood": Score("log-likelihood", PENALISED, 0.0),
    "bdeu": Score("BDeu(1)", SPREAD, 1.0),
    "k2": Score("K2", EVEN, 1.0),
    "bge": Score("BGe", SPREAD, 1.0),
}


def largest_table(cases: Cases, children: Ints, members: Flags) -> int:
    sizes = (members @ cases.log_cards + cases.log_cards[children]) * (cases.cards[children] > 0)
    if (largest := round(exp(min(sizes.max(), 700)))) > MOST_CELLS:
        raise TooLarge(
            f"With these parents, the table of {cases.names[children[sizes.argmax()]]!r} has "
            f"{largest:.3g} cells, and the limit for scoring is {MOST_CELLS:,}."
        )
    return largest


def _table_scores(cases: Cases, rule: Rule) -> Filler:
    tallies = Tallies(cases)

    def fill(children: Ints, members: Flags, wanted: Flags, out: Floats) -> None:
        tallies.run(
            lambda at, room: score_tables(
                tallies.data, room, rule, children[at], members[at], wanted[at], out[at]
            ),
            len(children),
            largest_table(cases, children, members),
        )

    return fill


def _network_scores(
    cases: Cases, rule: Rule, network: BayesianNetwork, model: BayesianNetwork
) -> Filler:
    """Each family's imaginary rows take inference, which costs far more than counting it."""
    from scipy.special import gammaln

    def fit_of(counts: Floats, prior: Floats) -> float:
        seen = counts > 0
        return float((gammaln((counts + prior)[seen]) - gammaln(prior[seen])).sum())

    @cache
    def family_score(*family: int) -> float:
        cards = cases.cards[list(family)]
        cells = np.ravel_multi_index(tuple(cases.codes[cases.place[list(family)]]), cards)
        counts = np.bincount(cells, cases.weights_for(family[-1]), cards.prod()).astype(float)
        prior = rule.strength * prior_joint(network, model, tuple(cases.names[v] for v in family))
        if not prior[counts > 0].all():
            raise ModelError(
                f"The prior network rules out states of {listing(cases.names[v] for v in family)} "
                "that the data shows together. Give it no zeros."
            )
        by_row = (each.reshape(-1, cards[-1]).sum(axis=1) for each in (counts, prior))
        return fit_of(counts, prior) - fit_of(*by_row)

    def fill(children: Ints, members: Flags, wanted: Flags, out: Floats) -> None:
        largest_table(cases, children, members)
        for child, own, changes, scores in zip(children, members, wanted, out, strict=True):
            parents = set(np.flatnonzero(own).tolist())
            scores[child] = family_score(*sorted(parents), child)
            for other in np.flatnonzero(changes).tolist():
                family = [*sorted(parents ^ {other}), child]
                if own[other] or cases.cards[family].prod() <= most_cells(rule, len(family) - 1):
                    scores[other] = family_score(*family)

    return fill
