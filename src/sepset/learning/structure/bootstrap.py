"""How sure each arc is: learn again from tables drawn from the rows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.core import options, progress
from sepset.core.arrays import Floats
from sepset.core.errors import unknown
from sepset.core.text import MOST_ROWS, grid
from sepset.data.frames import polars_frame
from sepset.data.tables import Data
from sepset.learning.parameters.observations import Observations
from sepset.learning.structure.effort import Deadline
from sepset.learning.structure.learn import Job
from sepset.learning.structure.material import cases_of
from sepset.learning.structure.patterns import network_within
from sepset.learning.structure.structural_em import Found

if TYPE_CHECKING:
    import polars as pl

_FEWEST_UNITS = 30
_COLUMNS = ("a", "b", "strength", "a -> b", "b -> a", "open")


@dataclass(frozen=True, repr=False, eq=False)
class Confidence:
    """The share of the resamples in which each pair was joined, and in which direction."""

    samples: int
    _directed: Floats = field(repr=False)
    _open: Floats = field(repr=False)
    _job: Job = field(repr=False)

    def strength(self, a: str, b: str) -> float:
        """The share that joined these two, either way."""
        names = self._job.material.names
        if strangers := [name for name in (a, b) if name not in names]:
            raise unknown("variable", strangers[0], names)
        return float(self._joined[names.index(a), names.index(b)])

    @property
    def _joined(self) -> Floats:
        return (self._directed + self._directed.T + self._open) / self.samples

    def _rows(self) -> list[tuple[Any, ...]]:
        """Those of `to_frame`."""
        names, joined, directed = self._job.material.names, self._joined, self._directed
        found: list[tuple[Any, ...]] = []
        for b, a in np.argwhere(np.tril(joined)).tolist():
            b, a = (a, b) if directed[a, b] > directed[b, a] else (b, a)
            counts = np.array([directed[b, a], directed[a, b], self._open[a, b]]) / self.samples
            found.append((names[a], names[b], float(joined[a, b]), *counts.tolist()))
        return sorted(found, key=lambda row: (-row[2], row[:2]))

    def to_frame(self) -> pl.DataFrame:
        """`a`, `b` and `strength`, which is the sum of `a -> b`, `b -> a` and `open`."""
        rows = self._rows()
        return polars_frame({name: [row[i] for row in rows] for i, name in enumerate(_COLUMNS)})

    def network(self, threshold: float = 0.5) -> Any:
        """The network of the pairs that are at least so strong, fitted to all the rows."""
        limits, strengths, directed = self._job.material.limits, self._joined, self._directed
        joined = (strengths >= options.amount(threshold, "threshold", 1)) & (strengths > 0)
        parents = network_within(joined, joined & (directed > directed.T + self._open), limits)
        if limits.max_parents is not None:
            ranks = np.argsort(np.argsort(-(strengths + limits.required) * parents, kind="stable"))
            parents &= ranks < limits.max_parents
        title = f"{self._job.search.title}, averaged over {self.samples:,} resamples"
        return self._job.fitted(Found(parents, None), title, Deadline(None))

    def to_text(self, most_rows: int = MOST_ROWS) -> str:
        rows = self._rows()
        lines = ((a, b, *(f"{share:.2f}" for share in shares)) for a, b, *shares in rows)
        return (
            f"Shares of {self.samples:,} resamples. They show how stable a dependence is, and "
            f"not that it is a cause.\n{grid(_COLUMNS, lines, len(rows), most_rows)}"
        )

    def __repr__(self) -> str:
        return self.to_text()


def bootstrap(data: Data, samples: int = 100, **learning: Any) -> Confidence:
    """`learn` the arcs from `samples` tables, each drawn from the rows with replacement.

    It takes the options of `learn`; `time_limit` is for each search. Sequences are drawn whole, or
    in blocks if there are few. States and bins are those of the whole table.
    """
    options.whole(samples, "samples", 1)
    job = Job.of(data, **learning)
    rows, depth = job.material.observations, job.material.reading.depth
    cases_of(rows, depth)  # It refuses sequences that are all too short.
    whole = rows.in_pieces(_FEWEST_UNITS, depth)
    place = {name: index for index, name in enumerate(job.material.names)}
    directed, undirected = np.zeros((2, len(place), len(place)))
    for sample in range(samples):
        progress.report(f"Resample {sample + 1:,} of {samples:,}")
        material = replace(job.material, observations=_resampled(whole, job.random))
        with progress.listening(lambda *_: None):
            parents = replace(job, material=material).find(Deadline(job.time_limit)).parents
        directed += parents
        for parent, child in job.open_arcs(parents):
            directed[place[child], place[parent]] -= 1
            undirected[place[child], place[parent]] += 1
    return Confidence(samples, directed, undirected + undirected.T, job)


def _resampled(rows: Observations, random: np.random.Generator) -> Observations:
    count, weights = rows.units[0], rows.unit_weights
    if not weights.size:
        return rows.take(np.sort(random.integers(count, size=count)))
    total = weights.sum()
    draws = min(max(round(total), min(int(np.count_nonzero(weights)), _FEWEST_UNITS)), 10**18)
    drawn = random.multinomial(draws, weights / total) * (total / draws)
    return rows.reweighted(drawn).take(np.flatnonzero(drawn))
