"""The scores of a table's family, and of each family that has one parent more or less."""

from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints
from sepset.core.compiler import helper, kernel, routine
from sepset.core.logarithms import ln, ln_gamma
from sepset.learning.structure.tallies import (
    FEW,
    Room,
    Tallied,
    begin_blocks,
    fill_block,
    list_family,
    sort_rows,
)

PENALISED, SPREAD, EVEN = range(3)
"""The likelihood less `strength` for each parameter; or the marginal likelihood, with `strength`
imaginary rows over the table, or in each cell."""


MOST_GROWN = float(1 << 22)


class Rule(NamedTuple):
    form: int
    strength: float
    most: float
    """The cells that a table of more than two parents may grow to."""
    lure: float
    """The most that the prior over structures gives for an arc."""


@helper
def most_cells(rule: Rule, parents: int) -> float:
    return rule.most if parents > 2 else MOST_GROWN


@helper
def penalty_of(rule: Rule, size: int, width: int) -> float:
    return rule.strength * (size // width) * (width - 1) if rule.form == PENALISED else 0.0


@helper
def prior_of(rule: Rule, size: int) -> float:
    """The imaginary rows in a cell."""
    return rule.strength / size if rule.form == SPREAD else rule.strength * (rule.form == EVEN)


@routine
def _fit_of(cells: Floats, width: int, prior: float) -> float:
    """The log-likelihood of a table of counts, or under a prior the marginal one."""
    total = 0.0
    for_cell, for_row = (ln_gamma(prior), ln_gamma(prior * width)) if prior else (0.0, 0.0)
    for start in range(0, cells.size, width):
        seen = 0.0
        for count in cells[start : start + width]:
            if count > 0:
                seen += count
                total += ln_gamma(count + prior) - for_cell if prior else count * ln(count)
        if seen > 0:
            total -= ln_gamma(seen + prior * width) - for_row if prior else seen * ln(seen)
    return total


@helper
def term(count: float, prior: float, bayesian: bool) -> float:
    return ln_gamma(count + prior) if bayesian else count * ln(count)


@routine
def _add_terms(
    counts: Floats, scale: float, priors: Floats, times: float, sign: float, sums: Floats
) -> None:
    if times:
        for i in range(counts.size):
            sums[i] += sign * term(counts[i] * scale, times * priors[i], True)
    else:
        for i in range(counts.size):
            sums[i] += sign * term(counts[i] * scale, 0.0, False)


@routine
def _tabulate(out: Floats, scale: float, prior: float, sign: float) -> None:
    if prior:
        for count in range(out.size):
            out[count] = sign * term(np.int32(count) * scale, prior, True)
    else:
        for count in range(out.size):
            out[count] = sign * term(np.int32(count) * scale, 0.0, False)


@helper
def _look_up(counts: Floats, lookup: Array, terms: Floats, sums: Floats) -> None:
    for i in range(counts.size):
        sums[i] += terms[np.uint32(lookup[i] + np.uint32(np.int32(counts[i])))]


@routine
def _score_removals(
    cards: Ints, rule: Rule, family: Ints, cells: Floats, size: int, wanted: Flags, scores: Floats
) -> None:
    inner, width = size, cards[family[-1]]
    for parent in family[:-1]:
        inner //= cards[parent]
        if wanted[parent]:
            fewer = cells[size : size + size // cards[parent]]
            fewer[:] = 0.0
            for run in range(size // inner):
                source, target = cells[run * inner :], fewer[run // cards[parent] * inner :]
                for i in range(inner):
                    target[i] += source[i]
            fit = _fit_of(fewer, width, prior_of(rule, fewer.size))
            scores[parent], wanted[parent] = fit - penalty_of(rule, fewer.size, width), False


@routine
def _score_additions(
    data: Tallied, room: Room, rule: Rule, width: int, size: int, left: int, wanted: Flags
) -> None:
    """Leaves each state's share of the fit in `room.states[2]`. `[1]` has its prior."""
    first, stop = begin_blocks(data, wanted, room)
    priors, sums = room.states[1, first:stop], room.states[2, first:stop]
    margin, lookup, scale = room.states[3, first:stop], data.lookup[first:stop], data.scale
    sums[:] = 0.0
    # Most cells of a large table have few rows, and looking their terms up is several times faster.
    few = 0 if data.weights.size else min(FEW, size * (stop - first) // (8 * data.widths.size))
    for index in range(data.widths.size if few else 0):
        prior = prior_of(rule, size * data.widths[index])
        _tabulate(room.terms[0, index * FEW :][:few], scale, prior, 1.0)
        _tabulate(room.terms[1, index * FEW :][:few], scale, prior * width, -1.0)
    times, used_cells, used_rows = 1.0 * (rule.form != PENALISED), 0, 0
    for turn in range(size // width if stop else 0):
        cell, seen = (left // width + 1 + turn) * width % size, 0.0
        if not fill_block(data, wanted, room, cell, width, left, (first, stop)):
            continue
        margin[:] = 0.0
        for state in range(width):
            counts, rows = room.block[state, first:stop], room.cells[cell + state] / scale
            if not rows:
                continue
            if rows < few - 0.5:
                _look_up(counts, lookup, room.terms[0], sums)
            else:
                _add_terms(counts, scale, priors, times, 1.0, sums)
            for i in range(counts.size):
                margin[i] += counts[i]
            seen, used_cells = seen + rows, used_cells + 1
        if seen < few - 0.5:
            _look_up(margin, lookup, room.terms[1], sums)
        else:
            _add_terms(margin, scale, priors, times * width, -1.0, sums)
        used_rows += 1
    if times:
        margin[:] = 0.0
        _add_terms(margin, scale, priors, 1.0, -1.0 * used_cells, sums)
        _add_terms(margin, scale, priors, 1.0 * width, 1.0 * used_rows, sums)


@kernel
def score_tables(
    data: Tallied,
    room: Room,
    rule: Rule,
    children: Ints,
    members: Flags,
    wanted: Flags,
    out: Floats,
) -> None:
    """As `Scorer.neighbourhoods`, for the children that have states. Changes `wanted`."""
    cards, offsets = data.cards, data.offsets
    for request in range(children.size):
        child, chosen, scores = children[request], wanted[request], out[request]
        width = cards[child]
        if not width:
            continue
        family = room.family[: list_family(child, members[request], room)]
        size, left = sort_rows(data, family, room)
        fit = _fit_of(room.cells[:size], width, prior_of(rule, size))
        scores[child] = fit - penalty_of(rule, size, width)
        _score_removals(cards, rule, family, room.cells, size, chosen, scores)
        for other in range(chosen.size):
            if chosen[other]:
                grown = size * cards[other]
                best = -penalty_of(rule, grown, width)
                # If the penalty alone outweighs this score, not even a perfect fit would pay.
                fits = grown <= most_cells(rule, family.size)
                chosen[other] = fits and best + rule.lure >= scores[child]
                scores[other] = best if chosen[other] else scores[other]
                room.states[1, offsets[other] : offsets[other + 1]] = prior_of(rule, grown)
        _score_additions(data, room, rule, width, size, left, chosen)
        for other in range(chosen.size):
            for state in range(offsets[other], offsets[other + 1] if chosen[other] else 0):
                scores[other] += room.states[2, state]
