"""`dirichlet_mixture`: clusters whose number is left to the data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sepset.core import options, progress
from sepset.core.arrays import Ints
from sepset.core.diagnostics import Diagnostics
from sepset.core.errors import DataError, ModelError
from sepset.core.graphs import names_in
from sepset.core.machine import run_in_parallel, spans
from sepset.core.results import Distribution
from sepset.core.states import States
from sepset.core.text import grid, probability
from sepset.data.frames import Frame
from sepset.data.measurements import identifiers
from sepset.data.tables import Data, as_frame
from sepset.learning.parameters.fit import prepare
from sepset.learning.parameters.learner import Settings
from sepset.learning.selection.cluster_chains import Chain, cost_of, units_of
from sepset.learning.selection.cluster_moves import Units
from sepset.learning.selection.ladder import Problem, labelled
from sepset.learning.selection.state_counts import with_notes
from sepset.models.network import BayesianNetwork

_CHAINS = 4
_CELLS, _FEWEST_SWEEPS, _MOST_SWEEPS = 4_000_000, 100, 1000
"""By default, a chain reads the table until it has seen so many cells."""
_CELLS_AT_ONCE = 200_000
_DISAGREEMENT = 0.4


@dataclass(frozen=True, repr=False)
class DirichletMixture:
    """What a Dirichlet-process mixture found. Print it."""

    posterior: Distribution
    """Over the number of clusters that are not too small to count."""
    model: BayesianNetwork
    """With the most probable number of clusters."""
    concentration: float
    """As it was given, or else its posterior mean."""
    converged: bool
    """Whether the chains agree on the posterior."""
    notes: tuple[str, ...]

    @property
    def count(self) -> int:
        return int(self.posterior.best)

    def __repr__(self) -> str:
        rows = [
            (count, probability(share), "<- chosen" * (count == self.count))
            for count, share in self.posterior.items()
        ]
        table = grid(["clusters", "probability", ""], rows, len(rows))
        return with_notes(table, [*self.notes, *self.model.report.notes])


def dirichlet_mixture(
    data: Data,
    columns: str | Iterable[str] | None = None,
    *,
    name: str = "cluster",
    concentration: float | None = None,
    smallest: float = 0.02,
    sweeps: int | None = None,
    weights: str | None = None,
    seed: int | None = 0,
    **fitting: Any,
) -> DirichletMixture:
    """Cluster the rows, with the columns independent in each cluster, by sampling partitions.

    columns: by default all but `weights` and identifiers.
    name: of the hidden variable in the fitted network, where it is the parent of every column.
    concentration: how readily a row opens a new cluster. By default it is learned.
    smallest: the share of the rows that a cluster needs to be counted. The process always keeps a
        few stray rows in clusters of their own; 0 counts those too.
    sweeps: passes over the rows by each of four chains, of which the first half are discarded.
        By default from 100 to 1,000, fewer for a larger table.
    fitting: options of `fit`, such as `types`, `blank_state`, or `prior` for the final network.
    """
    random, smallest = options.generator(seed), options.amount(smallest, "smallest", 1)
    if concentration is not None and not options.amount(concentration, "concentration", 1e6):
        raise ModelError("concentration must be more than zero.")
    for option in fitting.keys() & {"hidden", "interventions", "restarts"}:
        raise ModelError(f"{option}= is not for a Dirichlet-process mixture.")
    listed = None if columns is None else names_in(columns, "The columns")
    frame = as_frame(data, listed or ())
    names, notes = _columns(frame, listed, name, weights, fitting.get("types") or ())
    network = BayesianNetwork({name: [], **{column: [name] for column in names}})
    problem = Problem(network, frame, name, {**fitting, "weights": weights})
    observations = problem.observations(1)
    units = units_of(observations, names)
    # Half start with too few clusters and half with too many, so that agreement means something.
    chains = [
        Chain(units, concentration, smallest, bool(number % 2), own)
        for number, own in enumerate(random.spawn(_CHAINS))
    ]
    numbers = (each for each, kind in zip(names, units.kinds, strict=True) if kind < 0)
    _run(chains, sweeps, cost_of(units), (units_of(observations, [each]) for each in numbers))
    counts = np.array([chain.counts for chain in chains])
    values = np.unique(counts)
    shares = (counts[:, :, None] == values).mean(axis=1)
    pooled = shares.mean(axis=0)
    converged = bool(np.abs(shares - pooled).sum(axis=1).max() / 2 < _DISAGREEMENT)
    diagnostics = Diagnostics("collapsed Gibbs sampling", converged, counts.shape[1])
    posterior = Distribution("clusters", [States(values.tolist())], pooled, diagnostics=diagnostics)
    if not converged:
        usual = ", ".join(map(str, values[shares.argmax(axis=1)].tolist()))
        notes.append(
            f"The chains disagree, with most often {usual} clusters, so the probabilities are "
            "rough. More sweeps= may help."
        )
    found = (chain.best[posterior.best] for chain in chains if posterior.best in chain.best)
    model = _fitted(problem, units, max(found, key=lambda each: each[0])[1], random)
    mean = float(np.mean([chain.concentrations for chain in chains]))
    return DirichletMixture(posterior, model, concentration or mean, converged, tuple(notes))


def _columns(
    frame: Frame, listed: Iterable[str] | None, name: str, weights: str | None, typed: Iterable[str]
) -> tuple[list[str], list[str]]:
    """Those to cluster by, and notes."""
    notes: list[str] = []
    if listed is None:
        counts = frame.require(weights, "weights=") if weights is not None else None
        names = [each for each in frame.names if each != counts]
        skipped = [] if counts else identifiers(frame, [n for n in names if n not in typed])
        names = [each for each in names if each not in skipped]
        notes += [
            f"The column {each!r} was left out: hardly two rows are alike." for each in skipped
        ]
    else:
        names = list(dict.fromkeys(frame.require(each, "columns=") for each in listed))
    if not names:
        raise DataError("There is no column to cluster the rows by.")
    if name in names:
        raise DataError(f"{name!r} is a column, so give the clusters another name with name=.")
    return names, notes


def _run(chains: list[Chain], sweeps: int | None, cells: int, numbers: Iterable[Units]) -> None:
    """Halfway through the discarded sweeps, each of the `numbers` is tried alone."""
    if sweeps is None:
        sweeps = int(np.clip(_CELLS // cells, _FEWEST_SWEEPS, _MOST_SWEEPS))
    discarded = options.whole(sweeps, "sweeps", 1) // 2

    def advance(first: int, last: int, record: bool) -> None:
        for start, stop in spans(last - first, _CELLS_AT_ONCE // cells):
            progress.report(f"Sweep {first + start + 1:,} of {sweeps:,}")
            run_in_parallel(partial(Chain.advance, sweeps=stop - start, record=record), chains)

    advance(0, discarded // 2, False)
    for column in numbers if discarded > 1 else ():
        Chain.try_clusters_of(column, chains)
    advance(discarded // 2, discarded, False)
    advance(discarded, sweeps, True)


def _fitted(
    problem: Problem, units: Units, labels: Ints, random: np.random.Generator
) -> BayesianNetwork:
    """EM's optimum next to a partition."""
    observations = problem.observations(int(labels.max()) + 1)
    large, hidden = labels >= 0, observations.model.layout.numbers[problem.variable]
    members = observations.take(units.row[large]).reweighted(units.weight[large])
    counting = prepare(labelled(members, {hidden: labels[large]}), "auto", None)
    start = counting.run(Settings(), random).best.end.values
    learner = problem.learner(observations)
    return problem.fitted(learner, learner.run_from(start[None], problem.settings, random))
