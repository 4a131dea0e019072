"""The order in which a slice's factors join the message, and each one's terms.

The message starts over the variables that the past handed on. Factors multiply it one at a time,
and a variable is summed out as soon as nothing further needs it. So several chains advance one by
one, and their joint transition matrix never exists.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Ints, starts_of

Scope = tuple[int, ...]
NO_FACTOR = -1


class Contraction(NamedTuple):
    factor: int
    before: Scope
    after: Scope
    terms: int
    """If no entry is zero."""
    always_sums: bool
    """Whether it sums even where the others maximise."""


def contractions(
    scopes: Sequence[Scope],
    cards: Sequence[int],
    entering: Scope,
    leaving: Scope,
    summed: Collection[int] = (),
) -> list[Contraction]:
    """Greedily, by the size of the next message. `summed` variables go before any other can."""
    rank = {variable: place for place, variable in enumerate(leaving)}
    uses = Counter(variable for scope in (*scopes, leaving) for variable in scope)
    waiting, frontier, found = dict(enumerate(scopes)), entering, list[Contraction]()

    def step(factor: int) -> Contraction:
        scope = waiting.get(factor, ())
        joined = {*frontier, *scope}
        done = {variable for variable in joined if uses[variable] == (variable in scope)}
        if always_sums := not joined.isdisjoint(summed):
            done.intersection_update(summed)
        after = sorted(joined - done, key=lambda v: rank.get(v, len(rank) + v))
        return Contraction(factor, frontier, tuple(after), size(joined), always_sums)

    def size(scope: Collection[int]) -> int:
        return prod(cards[variable] for variable in scope)

    def merit(option: Contraction) -> tuple[int, bool, int]:
        # Evidence comes last among equals, since it may leave entries too small to vouch for.
        return size(option.after), option.before == option.after, option.terms

    while waiting or frontier != leaving or not found:
        found.append(min(map(step, waiting or [NO_FACTOR]), key=merit))
        uses.subtract(waiting.pop(found[-1].factor, ()))
        frontier = found[-1].after
    return found


class Lists(NamedTuple):
    """A sparse matrix by rows, whose values are some of a table's entries."""

    starts: Ints
    column: Array
    entry: Array

    def distances(self) -> tuple[int, int]:
        """Between a row's columns and between its entries, if all rows are alike. Else zeros."""
        count = int(self.starts[1])
        if count < 2 or (np.diff(self.starts) != count).any():
            return 0, 0
        gaps = [np.diff(each.reshape(-1, count).view(np.int32)) for each in self[1:]]
        even = all(0 <= each.min() == each.max() for each in gaps)
        return (int(gaps[0][0, 0]), int(gaps[1][0, 0])) if even else (0, 0)


def term_lists(
    step: Contraction, scope: Scope, cards: Sequence[int], entries: Ints
) -> tuple[Lists, Lists]:
    """For these entries of the factor: the terms by the next message's entry, and by the last's."""
    others = tuple(variable for variable in step.before if variable not in scope)
    states = _states(scope, cards, entries[:, None])
    states |= _states(others, cards, np.arange(prod(cards[v] for v in others))[None])
    shape = len(entries), prod(cards[variable] for variable in others)

    def places(message: Scope) -> Ints:
        index = np.zeros(shape, np.int64)
        for variable in message:
            index *= cards[variable]
            index += states[variable]
        return index.reshape(-1)

    def by_rows(rows: Ints, columns: Ints, message: Scope) -> Lists:
        size = prod(cards[variable] for variable in message)
        order = np.argsort(rows.astype(np.min_scalar_type(size)), kind="stable")
        starts = starts_of(np.bincount(rows, minlength=size))
        return Lists(
            starts, columns[order].astype(np.uint32), (order // shape[1]).astype(np.uint32)
        )

    before, after = places(step.before), places(step.after)
    return by_rows(after, before, step.after), by_rows(before, after, step.before)


def _states(scope: Scope, cards: Sequence[int], places: Ints) -> dict[int, Ints]:
    states = {}
    for variable in reversed(scope):
        places, states[variable] = np.divmod(places, cards[variable])
    return states
