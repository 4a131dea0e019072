"""Tests of conditional independence. Each uses the rows that show all of its variables."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints
from sepset.core.compiler import kernel, routine
from sepset.core.errors import ModelError, listing
from sepset.core.logarithms import ln
from sepset.learning.structure.cases import Cases
from sepset.learning.structure.scores import largest_table
from sepset.learning.structure.tallies import (
    Room,
    Tallied,
    Tallies,
    begin_blocks,
    fill_block,
    list_family,
    sort_rows,
)

TESTS = ("auto", "chi-square", "g", "fisher-z")

Tester = Callable[[Ints, Flags, Flags], Floats]
"""For each variable, what is given and some others: the p-values at those flags, in order."""


def tester(cases: Cases, test: str) -> Tester:
    numeric = test == "fisher-z" or (test == "auto" and not cases.cards.any())
    if odd := [
        n for n, card in zip(cases.names, cases.cards, strict=True) if bool(card) == numeric
    ]:
        raise ModelError(
            f"Fisher's z is for numbers, and these have states: {listing(odd)}."
            if numeric
            else f"PC's tests of counts need states, and these are numbers: {listing(odd)}. Bin "
            "them with types= (--bins), or use a search by score, which takes mixed columns."
        )
    return _fisher_z(cases) if numeric else _of_counts(cases, test != "g")


def _of_counts(cases: Cases, pearson: bool) -> Tester:
    from scipy.special import chdtrc

    tallies = Tallies(cases)

    def test(variables: Ints, given: Flags, others: Flags) -> Floats:
        out = np.zeros((*others.shape, 2))
        tallies.run(
            lambda at, room: _test_tables(
                tallies.data, room, pearson, variables[at], given[at], others[at], out[at]
            ),
            len(variables),
            largest_table(cases, variables, given),
        )
        statistics, freedom = out[others].T
        return np.where(freedom > 0, chdtrc(freedom.clip(1), statistics.clip(0)), 1.0)

    return test


@routine
def _add_table(
    room: Room, cell: int, width: int, first: int, stop: int, pearson: bool, out: Floats
) -> None:
    """Add the statistic and the degrees of freedom, to which empty rows and columns add none."""
    columns, total, rows, filled = room.states[1, first:stop], 0.0, 0, 0
    columns[:] = 0.0
    for state in range(width):
        for i in range(columns.size if room.cells[cell + state] else 0):
            columns[i] += room.block[state, first + i]
    for count in columns:
        total, filled = total + count, filled + (count > 0)
    for state in range(width):
        counts, own = room.block[state, first:stop], 0.0
        for i in range(counts.size if room.cells[cell + state] else 0):
            own += counts[i]
        rows += own > 0
        for i in range(counts.size if own > 0 else 0):
            expected = own * columns[i] / total
            if pearson and expected > 0:
                out[0] += (counts[i] - expected) ** 2 / expected
            elif expected > 0:
                out[0] += 2 * counts[i] * ln(counts[i] / expected)
    out[1] += max(rows - 1, 0) * (filled - 1)


@kernel
def _test_tables(
    data: Tallied,
    room: Room,
    pearson: bool,
    variables: Ints,
    given: Flags,
    others: Flags,
    out: Floats,
) -> None:
    for request in range(variables.size):
        width, wanted = data.cards[variables[request]], others[request]
        family = room.family[: list_family(variables[request], given[request], room)]
        size, left = sort_rows(data, family, room)
        span = begin_blocks(data, wanted, room)
        for turn in range(size // width):
            cell = (left // width + 1 + turn) * width % size
            if fill_block(data, wanted, room, cell, width, left, span):
                for other in range(wanted.size):
                    if wanted[other]:
                        first, stop = data.offsets[other], data.offsets[other + 1]
                        _add_table(room, cell, width, first, stop, pearson, out[request, other])


def _fisher_z(cases: Cases) -> Tester:
    from scipy.special import erfc

    numbers, weights = cases.numbers[cases.place], cases.weights_for(-1)

    def correlations(part: Floats) -> tuple[Floats, float]:
        kept = ~np.isnan(part).any(axis=0)
        part, own = part[:, kept], weights[kept]
        part -= (part @ own / (own.sum() or 1))[:, None]
        products = (part * own) @ part.T
        sd = np.sqrt(products.diagonal()).clip(1e-150)
        return products / sd / sd[:, None], float(own.sum())

    whole = correlations(np.nan_to_num(numbers))[0]

    def test(variables: Ints, given: Flags, others: Flags) -> Floats:
        request, other = np.nonzero(others)
        known = np.nonzero(given)[1].reshape(len(given), -1)
        sets = np.column_stack([known[request], variables[request], other])
        squares, rows = whole[sets[:, :, None], sets[:, None]], np.full(len(sets), cases.total)
        for index in np.flatnonzero(cases.blanks[sets].any(axis=1)):
            squares[index], rows[index] = correlations(numbers[sets[index]])
        for _ in range(known.shape[1]):
            pivot = np.where(squares[:, :1, :1] > 1e-12, squares[:, :1, :1], np.inf)
            squares = squares[:, 1:, 1:] - squares[:, 1:, :1] * squares[:, :1, 1:] / pivot
        spread = squares.diagonal(axis1=1, axis2=2)
        partial = squares[:, 0, 1] / np.sqrt(np.where(spread > 1e-12, spread, np.inf).prod(axis=1))
        z = np.arctanh(np.abs(partial).clip(0, 1 - 1e-16))
        return np.asarray(erfc(z * np.sqrt((rows - known.shape[1] - 3).clip(0) / 2)))

    return test
