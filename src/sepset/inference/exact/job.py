"""What an engine is asked for, and where its results go."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Floats, Ints, starts_of
from sepset.core.factor_graph import FactorGraph

WANTED, MAXIMISED, CHOSEN = 1, 2, 4
"""A variable's roles: never pruned; maximised and not summed over; given a state afterwards."""

NO_COUNTS = 1 << 62


class Job(NamedTuple):
    roles: Array
    place: Ints
    """Each variable's first row in `Totals.posterior`, or -1."""
    states: int
    """The number of those rows."""
    counted_from: int
    """Parameters from here on get expected counts."""
    maximises: bool
    in_logs: bool
    """Whether to start in logarithms, which cost nothing where nothing is summed."""
    trusted_above: float
    """A possible underflow is ignored where ln Z is above this."""
    own_from: int = NO_COUNTS
    """Parameters from here on differ from row to row."""


class Totals(NamedTuple):
    """Results, by parameter vector."""

    log_z: Floats
    """(vector, row). NaN for a row that is left for another method."""
    counts: Floats
    """(vector, parameter)"""
    posterior: Floats
    """(vector, state, row). One for a chosen state; for a max-marginal, its ln less the best's.

    After the job's states come a row's own parameters. A kernel reads them there, and if the job
    has counts it replaces them with theirs."""

    @classmethod
    def of(cls, job: Job, shape: tuple[int, ...], rows: int = 1) -> Totals:
        """Room for the results under parameter vectors of this shape."""
        vectors, size = shape
        return cls(
            np.empty((vectors, rows)),
            np.zeros((vectors, max(0, size - job.counted_from))),
            np.zeros((vectors, job.states + max(0, size - job.own_from), rows)),
        )


def chosen_states(job: Job, totals: Totals, targets: list[int] | None) -> Ints:
    """By variable, for a job that chose states for these targets. The others get zero."""
    states, own = np.zeros(len(job.place), np.int64), slice(None) if targets is None else targets
    states[own] = np.flatnonzero(totals.posterior) - job.place[own]
    return states


def make_job(
    graph: FactorGraph,
    targets: Sequence[int] | None = (),
    *,
    maximised: Sequence[int] | None = (),
    choose: bool = False,
    counted_from: int = NO_COUNTS,
    tiny_values_matter: bool = True,
) -> Job:
    """A job that gives the posteriors of `targets`, in that order. None means every variable.

    `choose` gives the maximised variables their best states, or else draws every state at random.
    In a Bayesian network an underflow loses at most 1e-308 of Z. Where tiny posteriors do not
    matter, as in expected counts, that can be ignored while Z is far larger.
    """
    count = graph.variable_count
    if targets is None:
        place, states = graph.state_start[:-1], int(graph.state_start[-1])
    else:
        place, starts = np.full(count, -1), starts_of(graph.arrays.cards[list(targets)])
        place[list(targets)], states = starts[:-1], int(starts[-1])
    roles = ((place >= 0) | (counted_from == 0)).astype(np.uint8)
    maximises = maximised is None or len(maximised) > 0
    if maximises:
        roles[slice(None) if maximised is None else list(maximised)] |= (
            WANTED | MAXIMISED | choose * CHOSEN
        )
    elif choose:
        roles |= CHOSEN
    trusted_above = math.inf if tiny_values_matter else math.log(1e-200)
    return Job(roles, place, states, counted_from, maximises, maximised is None, trusted_above)
