"""What CPDs write their factors into."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Floats
from sepset.core.factor_graph import FactorGraph
from sepset.core.machine import require_memory
from sepset.models.cpds.protocol import Cases


class Node(NamedTuple):
    """A variable whose CPD is a `Density`, and its family by number."""

    variable: str
    cpd: str
    states: tuple[int, ...]
    numbers: tuple[int, ...]
    outputs: int
    """How many of `numbers`, at their end, are its own."""


class Derivation(NamedTuple):
    """Helpers whose states are a function of some discrete variables'."""

    helpers: range
    sources: Sequence[int]
    function: Callable[[Cases], Iterable[Array]]


class Wiring:
    """A factor's last variable is its child, unless another is named. Add parents' factors first.

    Several factors may have one child, if their product sums to one over it.
    """

    def __init__(self, cards: list[int], size: int) -> None:
        self.cards = cards
        self.scopes: list[Sequence[int]] = []
        self.nodes: list[Node] = []
        self.derivations: list[Derivation] = []
        self._offsets: list[int] = []
        self._children: list[int] = []
        self._constants: dict[tuple[tuple[int, ...], bytes], int] = {}
        self._size = size
        self._turns: list[float] = [number + 0.5 for number in range(len(cards))]
        self._hinted = False

    def turn_to(
        self, variable: str, cpd: str, place: int, width: int, numbers: Sequence[int], outputs: int
    ) -> None:
        """What follows is this variable's, whose rows have this width and start at this place."""
        self._variable, self._cpd, self._place, self._width = variable, cpd, place, width
        self._numbers, self._outputs = numbers, outputs

    def helpers(self, cards: Iterable[int], before: Sequence[int] = ()) -> range:
        """New variables that no user sees, each perhaps best eliminated just `before` another."""
        first = len(self.cards)
        self.cards += cards
        self._turns += before or range(first, len(self.cards))
        self._hinted |= bool(before)
        return range(first, len(self.cards))

    def derive(
        self, helpers: range, sources: Sequence[int], function: Callable[[Cases], Iterable[Array]]
    ) -> None:
        """Say that these helpers follow from the sources, so that complete rows observe them."""
        self.derivations.append(Derivation(helpers, sources, function))

    def table(self, scope: Sequence[int], place: int) -> None:
        """A plain table, which needs no turn."""
        self.scopes.append(scope)
        self._offsets.append(place)
        self._children.append(scope[-1])

    def rows(self, scopes: Sequence[Sequence[int]], first_rows: Iterable[int]) -> None:
        """Factors whose entries are the CPD's own rows, each from one of them onwards."""
        self.scopes += scopes
        self._offsets += [self._place + row * self._width for row in first_rows]
        self._children += [scope[-1] for scope in scopes]

    def constant(
        self, scopes: Sequence[Sequence[int]], table: Array, child: int | None = None
    ) -> None:
        """Factors that share a table which is never learned."""
        key = table.shape, table.astype(np.float64).tobytes()
        if key not in self._constants:
            self._constants[key] = self._size
            self._size += table.size
            self.require_room(0)
        self.scopes += scopes
        self._offsets += [self._constants[key]] * len(scopes)
        self._children += [scope[-1] if child is None else child for scope in scopes]

    def density(self, members: Sequence[int]) -> None:
        """The CPD's density applies, with these discrete members."""
        self.nodes.append(
            Node(self._variable, self._cpd, tuple(members), tuple(self._numbers), self._outputs)
        )

    def require_room(self, entries: float) -> None:
        """Refuse constants of this many more entries, if they would not fit."""
        job = f"The CPD of {self._variable!r}"
        require_memory(40 * (self._size + entries), job, "Use fewer parents or states.")

    def finished(self) -> tuple[FactorGraph, Floats]:
        """The graph, and the constants that follow the rows in its parameter vector."""
        if not self.scopes:  # Engines need something to work on.
            self.constant([self.helpers([1])], np.ones(1))
        hint = np.argsort(self._turns, kind="stable") if self._hinted else None
        graph = FactorGraph.of(self.cards, self.scopes, self._offsets, self._children, hint)
        return graph, np.frombuffer(b"".join(entries for _, entries in self._constants))
