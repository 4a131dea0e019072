"""The order in which messages are sent. A unit is a factor, or a link between two clusters."""

from typing import Literal, get_args

import numpy as np

from sepset.core.arrays import Floats, Ints
from sepset.core.compiler import helper
from sepset.core.factor_graph import FactorGraph, Incidence
from sepset.inference.exact.ordering import Skeleton, breadth_first

Schedule = Literal["sequential", "synchronous", "tree", "residual"]
SCHEDULES = get_args(Schedule)
NOBODY = Incidence(*np.empty((3, 0), np.int64))
"""To alert, under a schedule that keeps no urgencies."""


def outwards(graph: FactorGraph) -> Ints:
    """The factors as a search from one end meets them, which follows a spanning tree."""
    rank = breadth_first(Skeleton.of(graph, np.ones(graph.variable_count, bool)))
    nearest = np.minimum.reduceat(rank[graph.arrays.variable], graph.arrays.start[:-1])
    return np.argsort(nearest, kind="stable")


def all_urgent(units: int) -> Floats:
    """A tournament: unit u's urgency is at `units + u`, and other places have their children's."""
    return np.full(2 * units, 1e3)


@helper
def next_unit(urgency: Floats, units: int, iteration: int, turn: int) -> int:
    """The most urgent, or with no tournament each in turn, backwards and then forwards."""
    if not urgency.size:
        return turn if iteration % 2 else units - 1 - turn
    place = 1
    while place < units:
        place = 2 * place + int(urgency[2 * place + 1] > urgency[2 * place])
    return place - units


@helper
def set_urgency(urgency: Floats, unit: int, value: float) -> None:
    place = urgency.size // 2 + unit
    urgency[place] = value
    while place > 1:
        place //= 2
        urgency[place] = max(urgency[2 * place], urgency[2 * place + 1])


@helper
def alert(urgency: Floats, around: Incidence, node: int, sender: int, change: float) -> None:
    """A node's belief changed, so the other units there are that much further out of date."""
    for i in range(around.first[node], around.first[node + 1]):
        unit = around.factor[i]
        if unit != sender:
            set_urgency(urgency, unit, urgency[urgency.size // 2 + unit] + change)
