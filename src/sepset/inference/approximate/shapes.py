"""Tables with a pattern that gives messages in linear time, recognised from their entries."""

import numpy as np

from sepset.core.arrays import Floats, Ints
from sepset.core.compiler import helper, kernel
from sepset.core.factor_graph import FactorGraph, Factors

PARITY, TABLE, POTTS = -1, 0, 1
"""PARITY: binary variables, and one entry for an even number of ones and another for an odd one.

A positive shape is a reach. The table is over two variables, and depends only on how far apart
their states are: linearly below the reach, and not at all from there on.
"""


def shapes_of(graph: FactorGraph, logs: Floats) -> Ints:
    shapes = np.zeros(graph.factor_count, np.int64)
    _recognise(graph.arrays, logs, np.zeros(len(logs), np.int64), shapes)
    return shapes


@kernel
def _recognise(graph: Factors, logs: Floats, user: Ints, shapes: Ints) -> None:
    for factor in range(shapes.size):
        start, offset, size = graph.start[factor], graph.offset[factor], graph.size[factor]
        arity, table = graph.start[factor + 1] - start, logs[offset : offset + size]
        square = arity == 2 and graph.cards[graph.variable[start]] ** 2 == size and size > 1
        binary = arity > 2
        for i in range(start, start + arity):
            binary &= graph.cards[graph.variable[i]] == 2
        if not (square or binary):
            continue
        earlier = user[offset] - 1
        if (
            earlier >= 0
            and graph.size[earlier] == size
            and (graph.stride[graph.start[earlier]] == graph.stride[start])
        ):
            shapes[factor] = shapes[earlier]
        else:
            shapes[factor] = _reach(table, graph.stride[start]) if square else _parity(table)
            user[offset] = factor + 1


@helper
def _parity(table: Floats) -> int:
    for entry in range(table.size):
        odd, rest = 0, entry
        while rest:
            odd, rest = odd ^ 1, rest & (rest - 1)
        if table[entry] != table[odd]:
            return TABLE
    return PARITY


@helper
def _reach(table: Floats, card: int) -> int:
    reach = card - 1
    while reach > 1 and table[reach - 1] == table[card - 1]:
        reach -= 1
    for distance in range(1, reach):
        expected = table[0] + distance * (table[1] - table[0])
        if not abs(table[distance] - expected) <= 1e-12 * (1 + abs(table[distance])) < np.inf:
            return TABLE
    for a in range(card):
        for b in range(card):
            if table[a * card + b] != table[abs(a - b)]:
                return TABLE
    return reach
