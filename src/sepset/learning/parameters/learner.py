"""The search for parameters: count complete rows, or else climb from many starts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Literal

import numpy as np

from sepset.core import options
from sepset.core.arrays import Floats
from sepset.core.errors import ImpossibleEvidence, ModelError, listing
from sepset.core.machine import spans
from sepset.learning.parameters import em, gradient, hidden
from sepset.learning.parameters.em import Climb, Objective, Points
from sepset.learning.parameters.observations import Observations
from sepset.learning.parameters.priors import Priors
from sepset.learning.parameters.rules import Rules, fixed_rows
from sepset.learning.parameters.starts import Starts
from sepset.learning.parameters.statistics import Statistics
from sepset.models.training import DENSITY, Conjugate, TablePrior

Method = Literal["em", "hard-em", "gradient"]
METHOD_NAMES = {"em": "EM", "hard-em": "hard EM", "gradient": "gradient ascent"}

DEFAULT_MAX_ITER = 2000
DEFAULT_TOL = 1e-7

_RESTART_BUDGET = 16e6
"""Nanoseconds for one pass from every start. A whole fit takes a few dozen such passes."""
_FEWEST_RESTARTS, _MOST_RESTARTS = 4, 128
_DRIFT_APART = 3.0
_MOST_PARAMETERS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class Settings:
    method: Method = "em"
    max_iter: int = DEFAULT_MAX_ITER
    tol: float = DEFAULT_TOL
    restarts: int | None = None

    def __post_init__(self) -> None:
        options.choice(self.method, "method", METHOD_NAMES)
        options.whole(self.max_iter, "max_iter")
        options.amount(self.tol, "tol")
        if self.restarts is not None:
            options.whole(self.restarts, "restarts")


@dataclass(frozen=True)
class Outcome:
    method: str
    best: Climb
    pseudocounts: Floats
    merits: list[float]
    agreeing: int


class Learner:
    """One model, its rows and its rules. `carried` counts come from rows seen before."""

    def __init__(
        self,
        observations: Observations,
        priors: Mapping[str, TablePrior | Conjugate],
        fixed: Mapping[str, tuple[int, ...]],
        carried: Floats | None = None,
    ) -> None:
        self.observations, self.model, self.fixed = observations, observations.model, fixed
        layout, frozen = self.model.layout, dict(fixed)
        if layout.nodes and carried is None and observations.hidden:
            # What no row bears on is left out of the E-step, so no counts would keep its values.
            frozen |= fixed_rows(self.model, self.model.cpds.keys() - observations.informed)
        self.rules = Rules(self.model, frozen)
        sharp = [name for name in self.model.sharp if DENSITY in frozen.get(name, ())]
        statistics = self.statistics = observations.statistics(carried, sharp)
        self.notes = list(observations.notes)
        stated = (
            (name, each.cpd.density) for name, each in priors.items() if isinstance(each, Conjugate)
        )
        self._likes = {name: density for name, density in stated if density}
        rough = statistics.known
        if (
            layout.nodes
            and not statistics.is_complete
            and not all(isinstance(p, float) and not p for p in priors.values())
        ):
            rough = layout.combined(self.starts.rough, statistics.carried)
            for name, place in layout.statistic_places.items():
                # Only a sketch is safe from outliers, which would make a ridge far too strong.
                if not layout.densities[name].closed_form and len(observations.rows) >= 30:
                    rough[place] = self.starts.rough[place]
        self.priors = Priors(
            priors,
            self.rules,
            rough,
            None if statistics.is_complete else self._shown(),
            observations.scarce,
        )

    def _shown(self) -> dict[str, float]:
        """By density, about the share of rows that show its two rarest numbers together."""
        rows, found = self.observations.rows, dict[str, list[float]]()
        shares = (1 - rows.number_blanks / max(1, len(rows))).tolist()
        for node in self.model.layout.nodes:
            rarest = sorted(filter(None, map(shares.__getitem__, node.numbers)))[:2]
            found.setdefault(node.cpd, []).append(prod(rarest))
        return {name: sum(each) / len(each) for name, each in found.items()}

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.observations, self.rules, self.statistics.seen, self._likes)

    def first_objective(self, *, hard: bool = False) -> Objective:
        """Under the prior that can be chosen before any inference."""
        statistics = self.statistics
        undecided = None if statistics.is_complete else self.starts.thin
        seen = statistics.layout.combined(statistics.seen, statistics.carried)
        pseudocounts = self.priors.choose(seen, undecided)
        return Objective(statistics, self.rules, pseudocounts, hard)

    def run(
        self, settings: Settings, random: np.random.Generator, validation: Statistics | None = None
    ) -> Outcome:
        if self.statistics.is_complete:
            return self._count()
        if settings.method == "gradient" and self.model.densities:
            raise ModelError(
                "method='gradient' learns only probabilities, and the CPD of "
                f"{listing(self.model.densities)} has other numbers. Use the default, 'em'."
            )
        layout = self.model.layout
        chosen = {
            *layout.determined,
            *(variable for node in layout.nodes for variable in node.states),
        }
        if settings.method == "hard-em" and not chosen.issuperset(
            range(len(layout.names), layout.graph.variable_count if layout.size else 0)
        ):
            raise ModelError(
                "method='hard-em' would also choose which cause of a noisy CPD acted in each row, "
                "which biases the strengths badly. Use the default, 'em'."
            )
        objective = self.first_objective(hard=settings.method == "hard-em")
        climbs: list[Climb] = []
        at_once = _MOST_PARAMETERS_AT_ONCE // max(1, self.model.layout.statistic_count)
        for span in spans(self._restarts(settings, validation), at_once):
            starts = self.begin(objective, self.starts.draw(*span, random))
            climbs += _climb(objective, starts, settings, validation)
        merits = np.array([each.merit for each in climbs])
        top = merits.max()
        if top == -np.inf and validation is not None:
            raise self._impossible_held_out(validation, climbs[0].end.values)
        slack = _DRIFT_APART if self.statistics.drifts else 0.01
        agreeing = int((merits >= top - slack - 1e-7 * abs(top)).sum())
        # Among equals, one that has converged; and of those the first, which is the least random.
        equals = [each for each in climbs if each.merit >= top - 1e-11 * abs(top)]
        best = max(equals, key=lambda each: each.converged)
        if (
            best.converged
            and validation is None
            and ((self.starts.thin & self.priors.automatic).any() or self.priors.waits)
        ):
            # The hidden variables now have counts to choose a prior by. It is fixed from here on.
            objective = replace(objective, pseudocounts=self.priors.choose(best.end.counts))
            rest = replace(settings, max_iter=settings.max_iter - best.iterations)
            [final] = _climb(objective, objective.at(best.end.values[None]), rest, None)
            best = replace(final, iterations=best.iterations + final.iterations)
        end, pseudocounts = best.end, objective.pseudocounts
        if objective.hard:
            end = end._replace(log_likelihood=self.statistics.expect(end.values[None])[0][0])
        order, count_order = hidden.stable_order(
            self.model, self.observations.hidden, self._anchored(), end.values, end.counts
        )
        best = replace(
            best, end=end._replace(values=end.values[order], counts=end.counts[count_order])
        )
        ranked = sorted(merits.tolist(), reverse=True)
        method = METHOD_NAMES[settings.method] if self.statistics.has_blanks else "Newton's method"
        return Outcome(method, best, pseudocounts[count_order], ranked, agreeing)

    def _count(self) -> Outcome:
        objective = self.first_objective()
        layout, counts = self.model.layout, self.statistics.known[None]
        start = np.nan_to_num(self.model.known_values()) if layout.densities else np.empty(0)
        end = objective.at(
            self.rules.update(start[None], counts, objective.pseudocounts), last=True
        ).pick(0)
        if end.height == -np.inf:
            raise self._impossible(end.values)
        height = float(end.height)
        return Outcome(
            "counting", Climb(end, [height], True, 0), objective.pseudocounts, [height], 1
        )

    def begin(self, objective: Objective, starts: Floats) -> Points:
        """The first E-step. EM cannot start where a row is impossible, so such a start is moved."""
        points = objective.at(starts)
        stuck = points.height == -np.inf
        if not stuck.any():
            return points
        moved, size = starts.copy(), self.model.layout.size
        moved[stuck, :size] = self.rules.normalise(starts[stuck, :size] + 1e-3)
        points = objective.at(moved)
        if points.height.min() == -np.inf:
            raise self._impossible(points.values[points.height.argmin()])
        self.notes.append(
            "The starting tables rule out some rows, so EM started from them with 0.001 added to "
            "each entry that is not fixed or a structural zero."
        )
        return points

    def _restarts(self, settings: Settings, validation: Statistics | None) -> int:
        if settings.restarts is not None:
            return max(1, settings.restarts)
        if not settings.tol or not self.starts.has_noise:
            return 1
        one_at_a_time = settings.method == "gradient" or validation is not None
        cost = self.statistics.cost + (1e6 if one_at_a_time else 0)
        return int(np.clip(_RESTART_BUDGET / cost, _FEWEST_RESTARTS, _MOST_RESTARTS))

    def _anchored(self) -> set[str]:
        """The tables that tell a hidden variable's states apart before any fitting."""
        explicit = (
            name for name, prior in self.priors.by_table.items() if isinstance(prior, np.ndarray)
        )
        return {*self.model.cpds, *self.model.constraints, *explicit}

    def _impossible_held_out(self, validation: Statistics, values: Floats) -> ImpossibleEvidence:
        advice = (
            "So validation cannot choose among the fitted tables. Use a prior, such as the default "
            "'auto', and check that no structural zero or fixed table rules the row out."
        )
        found = validation.impossible(self.model.with_values(values), "The held-out", advice)
        assert found, "only a row can make the likelihood zero"
        return found

    def _impossible(self, values: Floats) -> ImpossibleEvidence:
        others = ", a deterministic CPD, a density's starting values" * any(
            not cpd.is_input for cpd in self.model.kinds.values()
        )
        advice = (
            f"A structural zero{others} or a fixed table rules it out: mend the row or the model."
        )
        return self.statistics.impossible(
            self.model.with_values(values), "The data's", advice
        ) or ImpossibleEvidence("The starting values rule out the prior's imaginary rows.")


def _climb(
    objective: Objective, starts: Points, settings: Settings, validation: Statistics | None
) -> list[Climb]:
    max_iter, tol = settings.max_iter, settings.tol
    if validation is not None:
        return [
            em.climb_with_validation(objective, validation, start, max_iter, tol)
            for start in starts.values
        ]
    if settings.method == "gradient":
        return [
            gradient.ascend(objective, starts.pick([i]), max_iter, tol)
            for i in range(len(starts.values))
        ]
    return em.climb(objective, starts, max_iter, tol)
