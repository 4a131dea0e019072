"""EM one textbook step at a time, to watch it work."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sepset.core import options
from sepset.data.frames import polars_frame
from sepset.data.tables import Data
from sepset.data.timeline import SequenceColumns, Timing
from sepset.learning.parameters.em import Points
from sepset.learning.parameters.fit import prepare
from sepset.learning.parameters.interventions import Interventions
from sepset.learning.parameters.observations import Observations
from sepset.learning.parameters.priors import Prior
from sepset.learning.parameters.reading import observe
from sepset.learning.parameters.rules import Fixed
from sepset.models.dynamic import DynamicNetwork, as_model, network_of
from sepset.models.family import state_columns
from sepset.models.network import BayesianNetwork

if TYPE_CHECKING:
    import polars as pl


class Step:
    """One step: posteriors under `before`, the counts that they add up to, and so `after`."""

    def __init__(self, number: int, observations: Observations, point: Points) -> None:
        self.number = number
        self._network, after = map(observations.model.with_values, (point.values, point.updated))
        self.before, self.after = map(as_model, (self._network, after))
        self.log_likelihood = float(point.log_likelihood)
        """Of `before`."""
        self._observations, self._counts = observations, point.counts

    def posterior(self, variable: str) -> pl.DataFrame:
        """The E-step: the variable's distribution in each row of the data."""
        self._network.layout.number(variable)
        table = self._observations.posterior(self._network, variable)
        return polars_frame(state_columns(variable, self._network.states(variable), table))

    def counts(self, name: str) -> pl.DataFrame:
        """One table's expected counts, which the M-step adds the prior to and normalises."""
        name = self._network.cpd_name(name)
        return self._network.layout.frame(name, self._counts)

    def __repr__(self) -> str:
        return f"EM step {self.number}, from a log-likelihood of {self.log_likelihood:,.6f}"


def em_steps(
    model: BayesianNetwork | DynamicNetwork,
    data: Data,
    prior: Prior = "auto",
    *,
    steps: int = 10,
    sequence: SequenceColumns = None,
    time: str | None = None,
    weights: str | None = None,
    fixed: Fixed = None,
    interventions: Interventions = None,
    seed: int | None = 0,
) -> Iterator[Step]:
    """The steps that `fit(..., tol=0, max_iter=steps)` takes, each with its working shown."""
    numbers = range(1, options.whole(steps, "steps") + 1)
    observations = observe(
        network_of(model),
        data,
        weights=weights,
        interventions=interventions,
        timing=Timing.of(sequence, time, None),
    )
    learner = prepare(observations, prior, fixed)
    objective = learner.first_objective()
    [start] = learner.begin(objective, learner.starts.draw(0, 1, options.generator(seed))).values
    return (
        Step(number, observations, points.pick(0))
        for number, points in zip(numbers, objective.steps(start), strict=False)
    )
