"""Starts for EM with one hidden state more or fewer than a fitted model has."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Floats
from sepset.models.layout import Layout
from sepset.models.network import BayesianNetwork

_FEWEST_SPLITS = 6
_PUSH = 0.5
"""How far apart the halves of a state start, in standard deviations or in log-probability."""
_FLOOR = 0.01
"""EM cannot move a probability of zero."""


class _Block(NamedTuple):
    """One CPD's rows or density in a vector of values."""

    place: slice
    shape: tuple[int, ...]
    parents: list[int]
    """The axes at which the hidden variable is given."""
    own: bool
    """Whether the last axis is the hidden variable's distribution."""

    def of(self, vector: Floats) -> Floats:
        return vector[self.place].reshape(self.shape)


def _blocks(layout: Layout, group: Collection[str]) -> Iterator[_Block]:
    for name, family in layout.families.items():
        *given, own = (variable in group for variable in family.variables)
        yield _Block(layout.places[name], family.shape, np.flatnonzero(given).tolist(), own)
    for name, density in layout.densities.items():
        family, cards = density.family, density.cards if density.by_configuration else ()
        pairs = zip(family.variables[:-1], family.domains, strict=False)
        given = [variable in group for variable, states in pairs if states and cards]
        shape = (*cards, density.size // int(np.prod(cards)))
        yield _Block(layout.value_places[name], shape, np.flatnonzero(given).tolist(), False)


def _along(matrix: Floats, array: Floats, axis: int) -> Floats:
    return np.moveaxis(np.tensordot(matrix, array, (1, axis)), 0, axis)


class Resizer:
    """Carries the values of `fitted` over to `layout`, in which `variable` has other states."""

    def __init__(self, fitted: BayesianNetwork, variable: str, layout: Layout) -> None:
        group, old, counts = fitted.same_states_as(variable), fitted.layout, fitted.training.counts
        self._blocks = list(zip(_blocks(old, group), _blocks(layout, group), strict=True))
        self._layout, self._values = layout, fitted.known_values()
        self._count = len(fitted.states(variable))
        self._usage = np.full(self._count, 1e-9)
        for block, _ in self._blocks:
            if block.own:
                self._usage += block.of(counts).reshape(-1, self._count).sum(axis=0)
        self._units = np.zeros(old.value_count)
        for name, density in fitted.densities.items():
            self._units[old.value_places[name]] = density.units(counts[old.statistic_places[name]])

    def _carried(self, vector: Floats, given: Floats, own: Floats, otherwise: Floats) -> Floats:
        """The matrices take old states to new ones, as a parent's and as the variable's own.

        A CPD that has no part for each state, such as a softmax, keeps the values of `otherwise`.
        """
        carried = otherwise.copy()
        for old, new in self._blocks:
            array = old.of(vector)
            for axis in old.parents:
                array = _along(given, array, axis)
            array = _along(own, array, array.ndim - 1) if old.own else array
            if array.shape == new.shape:
                new.of(carried)[:] = array
        return carried

    def splits(self, fresh: Floats, random: np.random.Generator) -> Iterator[Floats]:
        """Each state in turn as two, pushed apart at random. Rows are left to be normalised."""
        count, size = self._count, self._layout.size
        for number in range(max(count, _FEWEST_SPLITS)):
            state = number % count
            copies = np.eye(count)[[*range(count), state]]
            start = self._carried(self._values, copies, copies / copies.sum(axis=0), fresh)
            units = self._carried(self._units, copies, copies, np.zeros_like(fresh))
            push = np.zeros_like(start)
            for _, block in self._blocks:
                for axis in block.parents:
                    by_state = np.moveaxis(block.of(push), axis, 0)
                    noise = _PUSH * random.standard_normal(by_state.shape[1:])
                    by_state[state] += noise
                    by_state[count] -= noise
            start[:size] = self._floored(start) * np.exp(push[:size])
            for name, density in self._layout.densities.items():
                place = self._layout.value_places[name]
                steps = (start[place] + push[place] * units[place] / 2**i for i in range(30))
                start[place] = next((s for s in steps if density.at(s).is_valid()), start[place])
            yield start

    def merges(self, fresh: Floats) -> Iterator[Floats]:
        """Each pair of states as one, which acts as they do on average."""
        for kept, lost in combinations(range(self._count), 2):
            sums = np.eye(self._count)
            sums[kept, lost] = 1
            sums = np.delete(sums, lost, axis=0)
            means = sums * self._usage / (sums @ self._usage)[:, None]
            start = self._carried(self._values, means, sums, fresh)
            start[: self._layout.size] = self._floored(start)
            yield start

    def _floored(self, start: Floats) -> Floats:
        layout = self._layout
        floored: Floats = start[: layout.size] + layout.spread_tables(_FLOOR / layout.widths)
        return floored
