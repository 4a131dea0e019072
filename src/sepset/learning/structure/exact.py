"""The best network of all, by dynamic programming over sets of variables (Silander and Myllymäki).

A set is an integer with a bit for each variable.
"""

from __future__ import annotations

import numpy as np

from sepset.core import progress
from sepset.core.arrays import Array, Flags, Floats, Ints
from sepset.core.compiler import helper, kernel
from sepset.core.errors import TooLarge
from sepset.core.logarithms import ln, ln_gamma
from sepset.core.machine import in_parallel, require_memory, spans
from sepset.data.coding import CodedRows
from sepset.learning.structure.cases import Cases
from sepset.learning.structure.effort import Deadline
from sepset.learning.structure.scorer import Scorer
from sepset.learning.structure.table_scores import EVEN, MOST_GROWN, PENALISED, Rule, prior_of

MOST_VARIABLES = 24
_ADVICE = "The default search has no such limit, and usually finds the same network."
_FAMILIES_A_SET = 0.05
"""What scoring every set at once costs, beside scoring as many families."""

_at = np.uint64


def best_network(scorer: Scorer, cases: Cases, rule: Rule | None, deadline: Deadline) -> Flags:
    """Given the `rule` of the tables' score, most families can share their work."""
    size, limits = scorer.size, scorer.limits
    if size > MOST_VARIABLES:
        raise TooLarge(f"Exact search takes {MOST_VARIABLES} variables, not {size}. {_ADVICE}")
    require_memory((4.0 * size + 64) * 2**size, "Exact search", _ADVICE)
    sets, bits = np.arange(1 << size, dtype=np.int32), 1 << np.arange(size)
    counts, cells = np.bitwise_count(sets), _by_set(np.multiply, np.maximum(cases.cards, 1.0))
    best, fits = np.full((size, 1 << size - 1), -np.inf), None
    least = scorer.of(limits.required).clip(-1e300)
    for child in range(size):
        own = _without(sets, child)
        required, allowed = bits @ limits.required[child], bits @ limits.allowed[child]
        legal = (own & required == required) & (own & ~allowed == 0)
        legal &= counts[own] <= (size if limits.max_parents is None else limits.max_parents)
        width, cheap = cases.cards[child], legal.sum() * size < _FAMILIES_A_SET * len(sets)
        if width and rule:
            legal &= cells[own] * width <= np.where(counts[own] > 2, rule.most, MOST_GROWN)
        if width and rule and rule.form != EVEN and child not in cases.imposed and not cheap:
            fits = _fits_of_sets(cases, rule, deadline) if fits is None else fits
            shared = legal & (cells[own] * width <= rule.most)
            found = fits[own[shared] | 1 << child] - fits[own[shared]]
            found -= rule.strength * cells[own[shared]] * (width - 1) * (rule.form == PENALISED)
            if limits.log_odds is not None:
                found += _by_set(np.add, limits.log_odds[child])[own[shared]]
            best[child, shared], legal = found, legal & ~shared
        legal[first := _place(required, child)] = False
        best[child, legal] = _family_scores(scorer, child, own[legal], required, deadline)
        best[child, first] = least[child]
    for table in best:
        _spread(table)
    totals, sinks = np.empty(len(sets)), np.empty(len(sets), np.int8)
    _best_sinks(best, scorer.slack, totals, sinks)
    return _read_off(best, sinks, scorer.slack)


def _read_off(best: Floats, sinks: Array, slack: float) -> Flags:
    size = len(best)
    parents, rest = np.zeros((size, size), bool), len(sinks) - 1
    while rest:
        child = int(sinks[rest])
        own = rest = rest ^ 1 << child
        least = best[child, _place(own, child)] - slack
        for bit in reversed(range(size)):
            if best[child, _place(fewer := own & ~(1 << bit), child)] >= least:
                own = fewer
            parents[child, bit] = own >> bit & 1
    return parents


def _by_set(combine: np.ufunc, values: Floats) -> Floats:
    found = np.full(1, combine.identity, float)
    for value in values:
        found = np.concatenate([found, combine(found, value)])
    return found


def _without(sets: Array, variable: int) -> Array:
    return sets.reshape(-1, 2, 1 << variable)[:, 0].reshape(-1)


@helper
def _place(members: int, variable: int) -> int:
    """Of a set among those `_without` a variable."""
    return members >> variable + 1 << variable | members & (1 << variable) - 1


def _require_time(deadline: Deadline) -> None:
    if deadline.left < 0:
        raise TooLarge(f"Exact search needs more than time_limit. Set max_parents=. {_ADVICE}")


def _family_scores(
    scorer: Scorer, child: int, sets: Array, required: int, deadline: Deadline
) -> Floats:
    """Each is a neighbour of the set without its first variable that is not required."""
    bits, scores = 1 << np.arange(scorer.size), np.full(len(sets), -np.inf)
    progress.report(f"Scoring parents: variable {child + 1} of {scorer.size}")
    for start, stop in spans(len(sets), 1 << 14):
        _require_time(deadline)
        own = sets[start:stop]
        first = (own ^ required) & -(own ^ required)
        bases, which = np.unique(own ^ first, return_inverse=True)
        only, places = np.zeros((len(bases), scorer.size), bool), np.bitwise_count(first - 1)
        only[which, places] = True
        found = scorer.neighbourhoods(np.full(len(bases), child), bases[:, None] & bits > 0, only)
        scores[start:stop] = found[which, places]
    return scores


def _fits_of_sets(cases: Cases, rule: Rule, deadline: Deadline) -> Floats:
    """A family's fit is that of the set with its child, less that of the set without."""
    size, nothing = len(cases.names), np.zeros(0, np.int64)
    rows = CodedRows(cases.codes, nothing, nothing, cases.weights).merged()
    weights = rows.weights if rows.weights.size else np.ones(len(rows))
    fits, heads = np.full(1 << size, np.nan), min(6, size - 1)

    def task(head: int) -> None:
        groups = np.empty((size + 1, 2, len(rows)), np.uint32)
        room = np.empty((2, int(min(rule.most, len(rows) * cases.cards.max())) + 1))
        _fit_sets(
            rows.codes, cases.place, cases.cards, weights, cases.scale, rule, head, heads, groups,
            np.empty((size + 1, 6), np.int64), room, fits,
        )  # fmt: skip

    for done, _ in enumerate(in_parallel(task, range(1 << heads))):
        progress.report(f"Scoring sets of variables: {done / (1 << heads):.0%}")
        _require_time(deadline)
    fits[0] = _fit_of_cells(np.full(1, cases.total), 0, 1.0, prior_of(rule, 1))
    return fits


@helper
def _fit_of_cells(counts: Floats, lone: int, scale: float, prior: float) -> float:
    """Besides these, `lone` cells have one row each."""
    total = 0.0
    if prior:
        for i in range(counts.size):
            total += ln_gamma(counts[i] * scale + prior)
        return total + lone * ln_gamma(scale + prior) - (lone + counts.size) * ln_gamma(prior)
    for i in range(counts.size):
        total += counts[i] * scale * ln(counts[i] * scale)
    return float(total + lone * scale * ln(scale))


@kernel
def _fit_sets(
    codes: Array,
    place: Ints,
    cards: Ints,
    weights: Floats,
    scale: float,
    rule: Rule,
    head: int,
    heads: int,
    groups: Array,
    stack: Ints,
    room: Floats,
    fits: Floats,
) -> None:
    """For the sets whose first `heads` bits are `head`, depth first.

    Each variable divides the groups of rows that agree so far. A row that is alone is set aside.
    `groups[depth]` has the other rows and their groups.
    """
    whole = True
    for row in range(weights.size):
        groups[0, 0, row], groups[0, 1, row] = row, 0
        whole &= weights[row] >= 1
    totals, depth = room[0], 0
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, 0, 1
    stack[0, 3], stack[0, 4], stack[0, 5] = weights.size, 1, 0
    while depth >= 0:
        variable, members, size, count, used, lone = stack[depth]
        stack[depth, 0] += 1
        if variable < heads and head >> variable & 1:
            stack[depth, 0] = cards.size
        elif variable < heads:
            continue
        if variable >= cards.size:
            depth -= 1
            continue
        if not 0 < size * cards[variable] <= rule.most:
            continue
        card, column = _at(cards[variable]), codes[place[variable]]
        rows, own = groups[depth, 0, :count], groups[depth, 1, :count]
        kept, keys = groups[depth + 1, 0], groups[depth + 1, 1]
        totals[: used * cards[variable]] = 0.0
        for i in range(count):
            keys[i] = _at(own[i]) * card + _at(column[rows[i]])
            totals[keys[i]] += weights[rows[i]]
        found = _at(0)
        for key in range(used * cards[variable]):
            total = totals[key]
            alone = whole & (total == 1)
            shared = (total > 0) & (not alone)
            room[1, found], totals[key] = total, np.int64(found) if shared else -1
            found, lone = found + _at(shared), lone + alone
        members, size = members | 1 << variable, size * cards[variable]
        if members & (1 << heads) - 1 == head:
            fits[members] = _fit_of_cells(room[1, :found], lone, scale, prior_of(rule, size))
        if variable + 1 < cards.size:
            left = _at(0)
            for i in range(count):
                group = np.int64(totals[keys[i]])
                kept[left], keys[left] = rows[i], group
                left += _at(group >= 0)
            depth += 1
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = variable + 1, members, size
            stack[depth, 3], stack[depth, 4], stack[depth, 5] = left, found, lone


@kernel
def _spread(scores: Floats) -> None:
    """Give each set the best score of its subsets."""
    bit = 1
    while bit < scores.size:
        for start in range(0, scores.size, 2 * bit):
            for i in range(start, start + bit):
                scores[_at(i + bit)] = max(scores[_at(i + bit)], scores[_at(i)])
        bit *= 2


@kernel
def _best_sinks(best: Floats, slack: float, totals: Floats, sinks: Array) -> None:
    """For each set, the score of its best network, and a variable that has no child in that."""
    totals[0] = 0.0
    for members in range(1, totals.size):
        totals[members] = -np.inf
        for sink in range(len(best) - 1, -1, -1):
            if members >> sink & 1:
                total = totals[members ^ 1 << sink] + best[sink, _place(members, sink)]
                if total > totals[members] + slack:
                    totals[members], sinks[members] = total, sink
