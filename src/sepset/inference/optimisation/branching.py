"""Branch and bound. A relaxation's bounds rule states out, until what is left is narrow."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Flags, Floats, Ints
from sepset.inference.approximate import exactly
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import rounding
from sepset.inference.approximate.field import Contradiction, Field
from sepset.inference.exact.ordering import best_order
from sepset.inference.optimisation.dual import Dual
from sepset.inference.optimisation.tightening import Tightened

_OVERHEAD = 2e-4
"""Seconds of Python for a look at the bounds, or for a smaller field."""
_MOST_ENTRIES_WAITING = 4e7


class Node(NamedTuple):
    """Some of the joint states."""

    relaxation: Dual | Tightened
    cuts: tuple[Field, ...] = ()
    """The fields from the first one, which is left out, to the relaxation's."""
    bound: float = math.inf
    bounds: Floats | None = None

    @property
    def field(self) -> Field:
        return self.relaxation.field

    def restricted(self, allowed: Flags) -> Node:
        smaller = self.relaxation.restricted(allowed)
        return Node(
            smaller, self.cuts + (smaller.field,) * (smaller.field is not self.field), self.bound
        )


class Search:
    """The best joint state so far. Whatever cannot beat it is dropped."""

    def __init__(self, field: Field, *, prunes: bool = True, any_will_do: bool = False) -> None:
        self.field, self._prunes, self.any_will_do = field, prunes, any_will_do
        self.states, self.score, self.iterations = np.zeros(field.count, np.int64), -math.inf, 0

    @property
    def to_beat(self) -> float:
        return (
            math.inf
            if self.any_will_do and self.score > -math.inf
            else self.score + rounding(self.score)
        )

    def offer(self, states: Ints, node: Node | None = None, *, crossing: bool = False) -> None:
        """With `crossing`, the parts of a worse joint state that are better are taken too."""
        crossing &= self.score > -math.inf
        if (score := (node.field if node else self.field).score(states)) > self.score or crossing:
            for field in reversed(node.cuts if node else ()):
                states = field.source_states(states)
            if crossing:
                score = self.field.score(states := self.field.crossed(self.states, states))
            if score > self.score:
                self.states, self.score = states, score

    def narrowed(self, node: Node, budget: Budget, patience: float = 200.0) -> Node | None:
        """Lower the bound while its pace would close the gap within `patience` iterations.

        None if nothing better is left there.
        """
        with suppress(Contradiction):
            count, spent, done = 2, 0.0, 0
            while node.field.count:
                relaxation, field = node.relaxation, node.field
                count = min(count, budget.affords(relaxation.seconds))
                relaxation.iterate(count)
                bounds = relaxation.bounds()
                for states in relaxation.decodings():
                    self.offer(states, node, crossing=len(node.cuts) < 4 and self._prunes)
                seconds = (count + 4) * relaxation.seconds + _OVERHEAD
                budget.charge(seconds)
                spent, done, self.iterations = (
                    spent + seconds,
                    done + count,
                    self.iterations + count,
                )
                bound = min(float(field.best_of(bounds).min()), node.bound)
                pace, node = (node.bound - bound) / count, node._replace(bound=bound, bounds=bounds)
                if bound <= self.to_beat:
                    return None
                slow = done > 2 and pace * patience <= min(bound - self.score, 10 * field.strength)
                stops = slow or budget.left < 4 * relaxation.seconds or done >= budget.iterations
                allowed, possible = bounds > self.to_beat, np.count_nonzero(bounds > -np.inf)
                if self._prunes and np.count_nonzero(allowed) < (0.97 if stops else 0.8) * possible:
                    node = node.restricted(allowed)
                    budget.charge(_OVERHEAD + relaxation.seconds)
                elif stops:
                    return node
                if (
                    self._prunes
                    and node.field is not field
                    and self.solved(node, budget, spent / 2)
                ):
                    return None
                count = int(min(2 * count, 16, max(1, budget.iterations - done)))
            self.offer(np.empty(0, np.int64), node)
        return None

    def solved(self, node: Node, budget: Budget, seconds: float) -> bool:
        """Whether the exact engine could take it within about so many seconds."""
        field, seconds = node.field, min(seconds, budget.left / 2.5 + 1e-3)
        if field.count:
            if 1e-6 * len(field.graph.owner) > seconds:
                return False
            order = field.rough_order
            budget.charge(1e-4 + 1e-9 * order.effort)
            if 0.01 < seconds < exactly.seconds_for(order) < 300 * seconds:
                order = best_order(field.skeleton, 4e7 * seconds, field.order)
                budget.charge(0.02 + seconds / 10)
            if exactly.seconds_for(order) > seconds + 5e-4:
                return False
            budget.charge(exactly.seconds_for(order))
        with suppress(Contradiction):
            self.offer(
                exactly.best_exactly(field, order)[0] if field.count else self.states[:0], node
            )
        return True

    def branch(self, root: Node, budget: Budget) -> float:
        """Depth first. Gives the most that what is left unsearched could score."""
        waiting, node = list[tuple[float, Node, Flags]](), root
        while budget.left and len(waiting) * root.field.entries < _MOST_ENTRIES_WAITING:
            waiting += _children(node, self.to_beat)
            found = None
            while waiting and not found and budget.left:
                bound, parent, allowed = waiting.pop()
                if bound > self.to_beat:
                    budget.charge(_OVERHEAD + parent.relaxation.seconds)
                    with suppress(Contradiction):
                        found = self.narrowed(
                            parent.restricted(allowed)._replace(bound=bound), budget, 20
                        )
                    if found and found.cuts and self.solved(found, budget, 3e-3):
                        found = None
            if not found:
                return max((bound for bound, _, _ in waiting), default=-math.inf)
            node = found
        return max([node.bound, *(bound for bound, _, _ in waiting)])


def _children(node: Node, to_beat: float) -> list[tuple[float, Node, Flags]]:
    """Two halves of one variable's states, the better last. It is an undecided, busy variable."""
    field, bounds = node.field, node.relaxation.bounds() if node.bounds is None else node.bounds
    allowed = bounds > to_beat
    left = np.add.reduceat(allowed, field.first, dtype=int)
    if not left.all():
        return []
    own, scale = field.graph.arrays, min(node.bound - to_beat, field.strength) + 1e-9
    doubt = 1 - field.best_of(field.normalised(10 * bounds / scale))
    near = np.bincount(
        own.variable,
        np.add.reduceat(doubt[own.variable], own.start[:-1])[field.graph.owner],
        field.count,
    )
    variable = int(np.argmax((doubt + 1e-3) * (near + 1e-3) * (left > 1)))
    places = field.first[variable] + np.argsort(
        -bounds[field.first[variable] :][: field.cards[variable]], kind="stable"
    )
    children = []
    for half in np.array_split(places[: left[variable]], min(2, left[variable]))[::-1]:
        flags = allowed & (field.variable_of != variable)
        flags[half] = True
        children.append((min(node.bound, float(bounds[half[0]])), node, flags))
    return children
