"""Factors whose variables a row observes in full: no inference, only a look-up."""

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.compiler import helper, kernel
from sepset.core.factor_graph import FactorGraph, Factors
from sepset.core.machine import in_parallel, spans
from sepset.data.coding import CodedRows

_BLOCK = 2048
_COPIES = 4
"""Of a small table's tally, so that a run of equal rows need not wait on one memory cell."""
_SMALL = 2048
_INCOMPLETE = 1 << 31

_at = np.uint64


def count(graph: FactorGraph, rows: CodedRows, size: int) -> Floats:
    """Each parameter's count, over the rows that observe all of its factor's variables."""

    def count_span(span: tuple[int, int]) -> Floats:
        counts = np.zeros(size)
        index, tally = np.empty(_BLOCK, np.uint32), np.empty(_COPIES * (_SMALL + 1), np.uint32)
        _count(graph.arrays, rows.codes, rows.column_of, rows.weights, *span, index, tally, counts)
        return counts

    most = max(1 << 14, (1 << 22) // max(1, graph.factor_count))
    return sum(in_parallel(count_span, spans(len(rows), most)), np.zeros(size))


def add_log_likelihoods(
    graph: FactorGraph, rows: CodedRows, start: int, log_values: Floats, totals: Floats
) -> None:
    """Add each factor's entry to `totals`, for as many rows from `start`. None may be blank."""
    index = np.empty(_BLOCK, np.uint32)
    _add_entries(graph.arrays, rows.codes, rows.column_of, start, log_values, index, totals)


@helper
def _locate(
    graph: Factors, factor: int, codes: Array, column_of: Ints, row: int, index: Array
) -> None:
    """Each row's entry in the factor, or the factor's size for a row with a blank."""
    for i in range(index.size):
        index[i] = 0
    for member in range(graph.start[factor], graph.start[factor + 1]):
        variable = graph.variable[member]
        if graph.cards[variable] == 1:  # Its state is known, with or without a cell to say so.
            continue
        if column_of[variable] < 0:
            index[:] = _INCOMPLETE
            break
        cells = codes[column_of[variable], row : row + index.size]
        card, stride = np.uint32(graph.cards[variable]), np.uint32(graph.stride[member])
        for i in range(index.size):
            known = np.uint32(index[i] + np.uint32(cells[i] * stride))
            index[i] = known if cells[i] < card else np.uint32(_INCOMPLETE)
    size = np.uint32(graph.size[factor])
    for i in range(index.size):
        index[i] = min(index[i], size)


@kernel
def _count(
    graph: Factors,
    codes: Array,
    column_of: Ints,
    weights: Floats,
    start: int,
    stop: int,
    index: Array,
    tally: Array,
    counts: Floats,
) -> None:
    for factor in range(graph.offset.size):
        offset, size = graph.offset[factor], graph.size[factor]
        tallied = size <= min(_SMALL, stop - start) and not weights.size
        if tallied:
            tally[: _COPIES * (size + 1)] = 0
        for row in range(start, stop, _BLOCK):
            block = index[: min(_BLOCK, stop - row)]
            _locate(graph, factor, codes, column_of, row, block)
            whole = block.size // _COPIES if tallied else 0
            for i in range(whole):
                for copy in range(_COPIES):
                    tally[_at(block[_at(i * _COPIES + copy)] * _COPIES + copy)] += 1
            for i in range(whole * _COPIES, block.size):
                if block[i] < size:
                    counts[_at(offset + block[i])] += weights[_at(row + i)] if weights.size else 1.0
        for i in range(_COPIES * size if tallied else 0):
            counts[offset + i // _COPIES] += tally[i]


@kernel
def _add_entries(
    graph: Factors,
    codes: Array,
    column_of: Ints,
    start: int,
    values: Floats,
    index: Array,
    totals: Floats,
) -> None:
    for done in range(0, totals.size, _BLOCK):
        block = index[: min(_BLOCK, totals.size - done)]
        for factor in range(graph.offset.size):
            _locate(graph, factor, codes, column_of, start + done, block)
            table, out = values[graph.offset[factor] :], totals[done:]
            for i in range(block.size):
                out[i] += table[block[i]]
