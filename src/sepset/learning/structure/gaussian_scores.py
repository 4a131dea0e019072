"""The scores of a number's family: a regression for each state of its discrete parents."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints
from sepset.core.compiler import kernel, routine
from sepset.core.machine import run_in_parallel, spans
from sepset.learning.structure.cases import Cases

_EXACT = 1e-12
"""A smaller share of the variance is rounding."""
_FEW_ROWS = 30
"""So few may lie on a line by chance, which would make their likelihood infinite."""
_PRIOR_SCATTER, _SPARE_ROWS = 0.5, 2.0
"""BGe's usual prior, worth one row for the mean and as little as can be for the covariance."""
_BLOCK, _MOST_SUMS = 1024, 1 << 22

_at = np.uint64


class Measured(NamedTuple):
    codes: Array
    place: Ints
    cards: Ints
    idle_of: Ints
    idle: Flags
    weights: Floats
    numbers: Floats
    """Standardised, after a row of ones."""
    log_sd: Floats
    products: Floats
    """Of `numbers`, over each set of rows that `idle` leaves, and last over all."""
    penalty: float
    """For each parameter, or NaN for BGe."""
    lenient: bool
    """Whether rows too few for their regression follow the variable's marginal distribution.
    If not, their likelihood has no maximum, and the family is ruled out."""


class GaussianScores:
    """A `Filler` for the children that are numbers."""

    def __init__(self, cases: Cases, penalty: float | None, lenient: bool) -> None:
        weights = cases.weights_for(-1)
        numbers = np.ones((len(cases.numbers) + 1, len(cases)))
        centred = np.subtract(cases.numbers, cases.numbers[:, :1], out=numbers[1:])
        centred -= (centred @ weights / cases.total)[:, None]
        sd = np.sqrt(np.einsum("vr,vr,r->v", centred, centred, weights) / cases.total)
        sd[sd == 0] = 1
        centred /= sd[:, None]
        products = np.zeros((len(cases.imposed) + 1, len(numbers), len(numbers)))
        for out, variable in zip(products, (*cases.imposed, -1), strict=True):
            if variable < 0 or not cases.cards[variable]:
                own = cases.weights_for(variable)
                scaled = numbers if (own == 1).all() else numbers * np.sqrt(own)
                np.matmul(scaled, scaled.T, out=out)
        self._data = Measured(
            cases.codes, cases.place, cases.cards, *cases.idle, weights, numbers, np.log(sd),
            products, math.nan if penalty is None else penalty, lenient,
        )  # fmt: skip
        self._cost = len(cases.names) * (len(cases) * 5 if cases.cards.any() else 100)

    def __call__(self, children: Ints, members: Flags, wanted: Flags, out: Floats) -> None:
        def task(span: tuple[int, int]) -> None:
            part, size = slice(*span), 2 * len(data.cards) + 4
            room = np.empty((2, size), np.int64), np.empty(_BLOCK, np.uint64), np.empty(sums)
            _score_numbers(data, children[part], members[part], wanted[part], out[part], *room)

        data = self._data
        sums = max((len(data.numbers) + 1) ** 2, _MOST_SUMS * bool(data.cards.any()))
        run_in_parallel(task, spans(len(children), max(1, 1_000_000 // self._cost)))


@routine
def _regression(data: Measured, sums: Floats, width: int, log_sd: float, divided: bool) -> float:
    """From the lower half of the products of one, the parents and the child, which it spoils."""
    rows, bayesian = float(sums[0]), data.penalty != data.penalty
    squares = float(sums[width * width - 1])
    if rows <= 0:
        return 0.0
    if bayesian:
        sums[0] += 1
        for i in range(1, width):
            sums[i * width + i] += _PRIOR_SCATTER
    determinant = 0.0
    for k in range(width - 1):
        pivot = sums[k * width + k]
        if pivot > _EXACT * rows:
            determinant += math.log(pivot) if bayesian else 0.0
            for i in range(k + 1, width):
                share = sums[_at(i * width + k)] / pivot
                for j in range(k + 1, i + 1):
                    sums[_at(i * width + j)] -= share * sums[_at(j * width + k)]
    residual = float(sums[width * width - 1])
    if bayesian:
        before = (_SPARE_ROWS + width - 1) / 2
        return (
            math.lgamma(before + rows / 2)
            - math.lgamma(before)
            + (before + (width - 2) / 2) * math.log(_PRIOR_SCATTER)
            - (before + rows / 2) * math.log(residual)
            - determinant / 2
            - rows * (math.log(math.pi) / 2 + log_sd)
        )
    by_chance = divided and rows < _FEW_ROWS and residual <= _EXACT * rows
    if (width > 2 or divided) and (rows < width + 2 * data.lenient or by_chance):
        marginal = -squares / 2 - rows * (math.log(2 * math.pi) / 2 + log_sd)
        return marginal if data.lenient else -math.inf
    return -rows * (math.log(2 * math.pi * math.e * max(residual / rows, _EXACT)) / 2 + log_sd)


@routine
def _add_products(
    data: Measured, idle: int, discrete: Ints, numeric: Ints, index: Array, sums: Floats
) -> None:
    width, rows = numeric.size, data.weights.size
    for start in range(0, rows, _BLOCK):
        block = index[: min(_BLOCK, rows - start)]
        block[:] = 0
        for variable in discrete:
            codes, card = data.codes[data.place[variable], start:], _at(data.cards[variable])
            for r in range(block.size):
                block[r] = block[r] * card + _at(codes[r])
        for r in range(block.size):
            if idle < 0 or not data.idle[idle, start + r]:
                row, at = _at(start + r), block[r] * _at(width * width)
                for i in range(width):
                    value = data.weights[row] * data.numbers[_at(numeric[i]), row]
                    for j in range(i + 1):
                        sums[at + _at(i * width + j)] += value * data.numbers[_at(numeric[j]), row]


@routine
def _family(
    data: Measured, child: int, parents: Ints, changed: int, lists: Ints, index: Array, sums: Floats
) -> float:
    """With `changed` added to the parents, or taken out."""
    discrete, numeric = lists[: parents.size + 1], lists[parents.size + 1 :]
    count, width, size, present = 0, 1, 1.0, changed == child
    numeric[0] = 0
    for i in range(parents.size + 1):
        variable = parents[i] if i < parents.size else changed
        if variable == changed and (present or i < parents.size):
            present = True
        elif data.cards[variable]:
            discrete[count], count, size = variable, count + 1, size * data.cards[variable]
        else:
            numeric[width], width = data.place[variable] + 1, width + 1
    numeric[width], width = data.place[child] + 1, width + 1
    square, idle = width * width, data.idle_of[child]
    if size * square > sums.size:
        return -math.inf
    if count:
        sums[: int(size) * square] = 0.0
        _add_products(data, idle, discrete[:count], numeric[:width], index, sums)
    else:
        for i in range(width):
            for j in range(i + 1):
                sums[i * width + j] = data.products[idle, numeric[i], numeric[j]]
    total = -data.penalty * size * width if data.penalty == data.penalty else 0.0
    log_sd = data.log_sd[data.place[child]]
    for at in range(0, int(size) * square, square):
        total += _regression(data, sums[at:], width, log_sd, count > 0)
    return total


@kernel
def _score_numbers(
    data: Measured,
    children: Ints,
    members: Flags,
    wanted: Flags,
    out: Floats,
    lists: Ints,
    index: Array,
    sums: Floats,
) -> None:
    for request in range(children.size):
        child, count = children[request], 0
        if data.cards[child]:
            continue
        for other in range(members.shape[1]):
            if members[request, other]:
                lists[0, count], count = other, count + 1
        for other in range(members.shape[1]):
            if wanted[request, other] or other == child:
                out[request, other] = _family(
                    data, child, lists[0, :count], other, lists[1], index, sums
                )
