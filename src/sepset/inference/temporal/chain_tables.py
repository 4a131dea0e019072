"""A slice's factors as tables over the variables that its steps leave open."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from math import prod
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Floats
from sepset.core.factor_graph import FactorGraph
from sepset.data.coding import CodedRows
from sepset.inference.temporal.frontier import Scope
from sepset.inference.temporal.steps import ALWAYS, NEVER


class Table(NamedTuple):
    """A matrix with a row for each joint state of `known`, and a column for each of `scope`.

    With a `leaf`, the last of `known` has one more state, for a blank, at which it is summed or
    maximised out. That costs a look-up, where leaving it open would cost a term for each state.
    """

    scope: Scope
    known: Scope = ()
    members: Scope = ()
    """A factor's axes, or the variable that this table only shows the evidence on."""
    offset: int = -1
    leaf: bool = False
    maximised: bool = False

    def matrix(self, cards: tuple[int, ...], entries: Floats) -> Floats:
        width = prod(cards[variable] for variable in self.scope)
        if self.offset < 0:
            return np.vstack([*([np.eye(width)] if self.known else []), np.ones((1, width))])
        table = self._own(cards, entries)
        if self.leaf:
            blank = table.max(-1, keepdims=True) if self.maximised else np.ones_like(table[..., :1])
            table = np.concatenate([table, blank], axis=-1)
        return table.transpose(self._axes).reshape(-1, width)

    def add_counts(
        self, cards: tuple[int, ...], entries: Floats, by_matrix: Floats, counts: Floats
    ) -> None:
        """A blank leaf's count is shared among its states, as the textbook step has it."""
        shape = [
            cards[variable] + (self.leaf and variable == self.members[-1])
            for variable in (*self.known, *self.scope)
        ]
        found = by_matrix.reshape(shape).transpose(np.argsort(self._axes))
        if self.leaf and found[..., -1].any():
            shares = self._own(cards, entries)
            if self.maximised:
                shares = np.eye(shares.shape[-1])[shares.argmax(axis=-1)]
            self._own(cards, counts)[...] += found[..., -1:] * shares
        self._own(cards, counts)[...] += found[..., :-1] if self.leaf else found

    def _own(self, cards: tuple[int, ...], vector: Floats) -> Floats:
        shape = [cards[variable] for variable in self.members]
        return vector[self.offset :][: prod(shape)].reshape(shape)

    @property
    def _axes(self) -> list[int]:
        return [self.members.index(variable) for variable in (*self.known, *self.scope)]

    def rows_for(self, cards: tuple[int, ...], rows: CodedRows, width: int, out: Array) -> None:
        """Where each step's row starts in the matrix, if that is `width` wide."""
        out[:] = 0
        for variable in reversed(self.known):
            card, column = cards[variable], rows.column_of[variable]
            may_be_blank = (self.leaf or self.offset < 0) and variable == self.known[-1]
            codes = rows.codes[column] if column >= 0 else np.array(card)
            if column >= 0 and may_be_blank and rows.blanks[variable]:
                codes = np.where(codes == rows.blank, np.uint32(card), codes)
            out += np.multiply(codes, width, dtype=np.uint32, casting="unsafe")
            width *= card + may_be_blank


def tables_of(
    graph: FactorGraph,
    sights: list[int],
    given: Collection[int],
    needed: Collection[int],
    maximised: Collection[int],
    wanted: Collection[int],
) -> tuple[list[Table], dict[int, int]]:
    """The tables, and which of them has each `wanted` variable alone.

    Evidence on `given` variables is in the message already. `needed` ones cannot be leaves.
    """
    uses = Counter(variable for scope in graph.scopes for variable in scope)
    tables, leaves = [], set()
    arrays = graph.arrays
    for members, offset, child in zip(
        graph.scopes, arrays.offset.tolist(), arrays.child.tolist(), strict=True
    ):
        leaf = child == members[-1] and uses[child] == 1 and child not in needed
        leaf &= sights[child] != ALWAYS
        # The best state of a leaf follows from those of its parents only if none is summed over.
        leaf &= child not in maximised or all(v in maximised or not sights[v] for v in members)
        leaves.update([child] * leaf)
        known = tuple(v for v in members if sights[v] == ALWAYS or (leaf and v == child))
        scope = tuple(v for v in members if v not in known)
        tables.append(Table(scope, known, members, offset, leaf, child in maximised))
    showing = {}
    for variable in sorted({*uses, *needed} - leaves - {*given}):
        if sights[variable] not in (ALWAYS, NEVER) or (sights[variable] and variable in wanted):
            showing[variable] = len(tables)
            tables.append(Table((variable,), () if sights[variable] == NEVER else (variable,)))
    for variable in (each for each in given if each in wanted and sights[each]):
        showing[variable] = len(tables)
        tables.append(Table((variable,)))
    return tables, {variable: table for variable, table in showing.items() if variable in wanted}
