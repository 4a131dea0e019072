"""The rows that a search scores, with the variables numbered in the order of their names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints, ints


@dataclass(frozen=True, eq=False)
class Cases:
    """Variable `v` is `codes[place[v]]` if it has states, and else `numbers[place[v]]`."""

    names: tuple[str, ...]
    cards: Ints
    """Zero for a number."""
    place: Ints
    codes: Array
    """A code past a variable's states is a blank."""
    numbers: Floats
    blanks: Flags
    """Whether each variable has any."""
    weights: Floats
    """One for each row, or none."""
    imposed: Mapping[int, Flags] = field(default_factory=dict)
    """By variable, the rows in which it was set by intervention."""
    scale: float = 1.0
    """What each row counts for, besides its weight."""

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    @cached_property
    def total(self) -> float:
        return self.scale * float(self.weights.sum() if self.weights.size else len(self))

    @cached_property
    def log_cards(self) -> Floats:
        return np.asarray(np.log(self.cards.clip(1)))

    @cached_property
    def idle(self) -> tuple[Ints, Flags]:
        """`imposed` for kernels: each variable's row of the flags, or -1."""
        which = np.full(len(self.names), -1)
        which[ints(self.imposed)] = range(len(self.imposed))
        return which, np.array([*self.imposed.values()], bool).reshape(-1, len(self))

    def weights_for(self, variable: int) -> Floats:
        """Of the rows, as far as they teach this variable's CPD."""
        weights = self.weights if self.weights.size else np.ones(len(self))
        return self.scale * weights * ~self.imposed.get(variable, np.False_)

    def blank_cells(self, count: int) -> dict[int, Flags]:
        """For those of the first so many variables that have a column with blanks."""
        return {
            v: self.codes[place] >= self.cards[v]
            if self.cards[v]
            else np.isnan(self.numbers[place])
            for v, place in enumerate(self.place[:count].tolist())
            if self.blanks[v] and place >= 0
        }

    def without(self, cells: Mapping[int, Flags]) -> Cases:
        """In which these cells, like those that were set, teach their own CPDs nothing."""
        both = {v: flags | self.imposed.get(v, np.False_) for v, flags in cells.items()}
        return replace(self, imposed={**self.imposed, **both})
