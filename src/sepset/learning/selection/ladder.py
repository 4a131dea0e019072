"""The best fit that has been found for each number of states of one hidden variable."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from inspect import signature
from typing import Any, Literal, NamedTuple

import numpy as np

from sepset.core.arrays import Floats, Ints
from sepset.core.errors import ModelError, unknown
from sepset.core.graphs import names_in
from sepset.data.tables import Data
from sepset.data.timeline import Timing
from sepset.learning.parameters.column_types import with_types
from sepset.learning.parameters.em import Objective, Points
from sepset.learning.parameters.fit import fit
from sepset.learning.parameters.learner import Learner, Outcome, Settings
from sepset.learning.parameters.observations import Observations
from sepset.learning.parameters.priors import table_priors
from sepset.learning.parameters.reading import observe
from sepset.learning.parameters.reporting import make_report
from sepset.learning.parameters.rules import fixed_rows
from sepset.learning.parameters.sequences import SequenceObservations
from sepset.learning.selection.resizing import Resizer
from sepset.models.dynamic import as_model, network_of
from sepset.models.network import BayesianNetwork

Move = Literal["fresh", "split", "merge"]
Score = Callable[[Learner, Outcome], float]

_OPTIONS = {
    name: each.default
    for name, each in signature(fit).parameters.items()
    if name not in ("model", "data", "validation", "seed")
}
_MERGES = 3
"""Of all pairs of states, so many go on to be climbed from."""
_BETTER = 0.01


class WarmLearner(Learner):
    _instead: Floats | None = None

    def begin(self, objective: Objective, starts: Floats) -> Points:
        return super().begin(objective, starts if self._instead is None else self._instead)

    def run_from(self, starts: Floats, settings: Settings, random: np.random.Generator) -> Outcome:
        self._instead = starts
        return self.run(replace(settings, restarts=1), random)

    def best_of(self, starts: Iterable[Floats], most: int | None = None) -> Floats:
        """The highest, each after a step that makes it obey the model's ties and zeros."""
        objective, size, found = self.first_objective(), self.model.layout.size, []
        for start in starts:
            start[:size] = self.rules.normalise(start[:size])
            point = objective.at(start[None]).pick(0)
            found += [(-float(point.height), point.updated)] * bool(np.isfinite(point.height))
        return np.array([values for _, values in sorted(found, key=lambda pair: pair[0])[:most]])


class Problem:
    """What `fit` would be given, but for the number of states of `variable`."""

    def __init__(self, model: Any, data: Data, variable: str, options: Mapping[str, Any]) -> None:
        for name in options.keys() - _OPTIONS.keys():
            raise unknown("option", name, _OPTIONS)
        given = self._given = {**_OPTIONS, **options}
        self.settings = Settings(*map(given.get, ("method", "max_iter", "tol", "restarts")))  # type: ignore[arg-type]
        network, self.variable = network_of(model), variable
        if variable not in network.own_variables:
            raise unknown("variable", variable, network.own_variables)
        hidden = network.masked if given["hidden"] is None else given["hidden"]
        if isinstance(hidden, Mapping):
            network, hidden = network.with_states(hidden), list(hidden)
        _require_free(network, variable, given["fixed"])
        # Twice, so that the tables around it are forgotten whatever states it had.
        network = network.with_states({variable: 1}).with_states({variable: 2})
        self._timing = Timing.of(given["sequence"], given["time"], given["step"])
        self.frame = self._timing.frame_of(data, network.column_names)
        self._group = [v for v in network.own_variables if v in network.same_states_as(variable)]
        self._hidden = list(dict.fromkeys([*names_in(hidden, "hidden="), *self._group]))
        # A fit of no steps checks the options, and records them as every later one is to.
        still: dict[str, Any] = {"hidden": self._hidden, "max_iter": 0, "restarts": 1}
        self._training = network_of(fit(as_model(network), self.frame, **given | still)).training
        self._network, self._discrete = with_types(network, given["types"])
        self._observed: dict[int, Observations] = {}

    def observations(self, count: int) -> Observations:
        if count not in self._observed:
            self._observed[count] = observe(
                self._network.with_states({self.variable: count}),
                self.frame,
                **{name: self._given[name] for name in ("weights", "interventions", "unknown")},
                blank_state=self._training.blank_state,
                masked=self._hidden,
                discrete=self._discrete,
                timing=self._timing,
            )
        return self._observed[count]

    def learner(self, observations: Observations) -> WarmLearner:
        model, given = observations.model, self._given
        priors, fixed = table_priors(model, given["prior"]), fixed_rows(model, given["fixed"])
        return WarmLearner(observations, priors, fixed)

    def fitted(self, learner: Learner, outcome: Outcome) -> BayesianNetwork:
        end, statistics = outcome.best.end, learner.statistics
        training = replace(
            self._training,
            counts=end.counts,
            seen=statistics.seen,
            priors=learner.priors.by_table,
            report=replace(make_report(learner, outcome), hidden=self._training.report.hidden),
            statistics=self._training.statistics and statistics,
        )
        return learner.model.with_values(end.values, training)


def labelled(observations: Observations, states: Mapping[int, Ints]) -> Observations:
    """With a state in each row, or step, for the variables that have these numbers."""
    if isinstance(observations, SequenceObservations):
        steps = observations.steps
        steps = replace(steps, rows=steps.rows.with_columns(states, len(steps.rows.column_of)))
        return replace(observations.of(steps, observations.table, []), notes=observations.notes)
    rows = observations.rows
    return replace(observations, rows=rows.with_columns(states, len(rows.column_of)))


def _require_free(network: BayesianNetwork, variable: str, fixed: Any) -> None:
    if network.domain(variable) == ():
        raise ModelError(f"{variable!r} is a number, so it has no states to count.")
    group = network.same_states_as(variable)
    children = [child for name in group for child in network.children(name)]
    if not children:
        raise ModelError(f"{variable!r} has no children, so data cannot tell its states apart.")
    around = {network.cpd_name(name) for name in (*group, *children)}
    listed = [fixed] if isinstance(fixed, str) else fixed if np.iterable(fixed) else ()
    frozen = (each[0] if isinstance(each, tuple) else each for each in listed)
    for name in (*network.constraints, *(network.cpd_name(n, "in fixed=") for n in frozen)):
        if name in around:
            raise ModelError(
                f"The table {name!r} is fixed, or has zeros or tied rows, which holds only for "
                f"certain states of {variable!r}. Free it, or fit each count and compare the BICs."
            )


class Rung(NamedTuple):
    model: BayesianNetwork
    move: Move
    merit: float
    """What EM climbed, which compares fits with one count. `score` compares counts."""
    score: float


class Ladder:
    """`rows` gives the observations to fit for a count, and the way to score a fit to them."""

    def __init__(
        self,
        problem: Problem,
        rows: Callable[[int], tuple[Observations, Score]],
        settings: Settings,
        random: np.random.Generator,
    ) -> None:
        self._problem, self._rows, self._settings, self._random = problem, rows, settings, random
        self.rungs: dict[int, Rung] = {}

    def find(self, count: int, move: Move) -> None:
        """Keep what this move finds, if that is the best yet."""
        problem, random = self._problem, self._random
        observations, score = self._rows(count)
        learner, settings = problem.learner(observations), self._settings
        if move == "fresh":
            outcome = learner.run(settings, random)
        else:
            neighbour = self.rungs[count - 1 if move == "split" else count + 1].model
            resizer = Resizer(neighbour, problem.variable, learner.model.layout)
            [fresh] = learner.starts.draw(0, 1, random)
            if move == "split":
                starts = learner.best_of(resizer.splits(fresh, random))
            else:
                starts = learner.best_of(resizer.merges(fresh), _MERGES)
            if not len(starts):
                return
            outcome = learner.run_from(starts, settings, random)
        if count not in self.rungs or outcome.merits[0] > self.rungs[count].merit + _BETTER:
            model = problem.fitted(learner, outcome)
            self.rungs[count] = Rung(model, move, outcome.merits[0], score(learner, outcome))
