"""From a slice's tables and their order to what the chain kernels run."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from sepset.core.arrays import Array, Floats, Ints, ints, starts_of
from sepset.core.machine import require_memory
from sepset.data.coding import CodedRows
from sepset.inference.temporal import chain_kernels as k
from sepset.inference.temporal.chain_tables import Table
from sepset.inference.temporal.engine import ADVICE, Goal
from sepset.inference.temporal.frontier import Contraction, Lists, Scope, term_lists


class Programs:
    """A program has no terms for zeros, so it is made again when the zeros move.

    `densities` are the tables that each row has its own of, and `shown` those whose posterior, or
    chosen entry, is wanted.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        order: Sequence[Contraction],
        cards: tuple[int, ...],
        densities: Sequence[int],
        shown: Sequence[int],
        goal: Goal,
    ) -> None:
        self._order, self._cards, self._densities, self._goal = order, cards, densities, goal
        self._tables = [[*tables, Table(())][step.factor] for step in order]
        """By operation, as all lists here."""
        own = [*densities, *([] if goal.chooses else shown)]
        starts = starts_of(ints(self._size(tables[each].scope) for each in own)).tolist()
        self.own_places = dict(zip(own, map(slice, starts, starts[1:]), strict=False))
        self.own_count = starts[-1]
        self.choices = {table: row for row, table in enumerate(shown if goal.chooses else ())}
        self._in_place = [
            index > 0 and step.before == step.after and {*table.scope} <= {*step.before}
            for index, (step, table) in enumerate(zip(order, self._tables, strict=True))
        ]
        self._known: tuple[list[Ints], k.Program] | None = None

    def _size(self, scope: Scope) -> int:
        return prod(self._cards[variable] for variable in scope)

    def for_entries(self, entries: Floats) -> tuple[k.Program, Floats, list[Ints], bool]:
        """The program, its values, each table's live columns, and whether any is dead."""
        matrices, alive, sparse = [], [], False
        for step, table, in_place in zip(self._order, self._tables, self._in_place, strict=True):
            own, width = step.factor in self._densities, self._size(table.scope)
            matrix = np.empty((0, width)) if own else table.matrix(self._cards, entries)
            if table.offset < 0 or in_place or (live := matrix.any(axis=0)).all():
                alive.append(np.arange(width))
            else:
                alive.append(np.flatnonzero(live))
                matrix, sparse = matrix[:, alive[-1]], True
            matrices.append(matrix.reshape(-1))
        known = self._known
        if not known or not all(map(np.array_equal, known[0], alive)):
            known = self._known = alive, self._program(alive, ints(map(len, matrices)))
        return known[1], np.concatenate(matrices), alive, sparse

    def _program(self, alive: Sequence[Ints], sizes: Ints) -> k.Program:
        order, tables = self._order, self._tables
        count = sum(
            step.terms // self._size(table.scope) * len(own)
            for step, table, own in zip(order, tables, alive, strict=True)
        )
        require_memory(70.0 * count, "One step of this model", ADVICE)
        operations = np.zeros((len(order), k.COLUMNS), np.int64)
        lists, place, gathered = list[Lists](), 0, 0
        for index, (step, table, row) in enumerate(zip(order, tables, operations, strict=True)):
            in_place, own = self._in_place[index], self.own_places.get(step.factor)
            row[k.SOURCES], row[k.TARGETS] = self._size(step.before), self._size(step.after)
            row[k.SOURCE] = place
            place += 0 if in_place else row[k.SOURCES]
            row[k.TARGET], row[k.IN_PLACE], row[k.ALWAYS_SUMS] = place, in_place, step.always_sums
            row[k.CLOSES] = self._in_place[index + 1 : index + 2] != [True]
            row[k.KIND] = (
                k.OWN
                if step.factor in self._densities
                else k.GATHERED
                if table.known or own
                else k.SHARED
            )
            row[k.ENTRIES], row[k.CONFIGURATION] = len(alive[index]), gathered
            gathered += row[k.KIND] == k.GATHERED
            row[k.OWN_ROW], row[k.CHOICE] = (
                own.start if own else -1,
                self.choices.get(step.factor, -1),
            )
            row[k.COUNTED] = self._goal.counts and table.offset >= 0
            lists += term_lists(step, table.scope, self._cards, alive[index])
        operations[:, k.VALUES] = starts_of(sizes)[:-1]
        operations[:, k.FORWARD : k.BACKWARD + 1] = starts_of(
            ints(len(each.starts) for each in lists)
        )[:-1].reshape(-1, 2)
        # Once the past is summed out, the transitions have had their chance to mix the states.
        past = {*order[0].before} - {*order[-1].after}
        operations[next(i for i, s in enumerate(order) if past.isdisjoint(s.after)), k.WATCHED] = 1
        offsets = starts_of(ints(len(each.column) for each in lists))
        return k.Program(
            operations,
            np.concatenate([each.starts + at for each, at in zip(lists, offsets, strict=False)]),
            np.concatenate([each.column for each in lists]),
            np.concatenate([each.entry for each in lists]),
            int(place),
            self._widest(operations),
        )

    @staticmethod
    def _widest(operations: Ints) -> int:
        tabled = (operations[:, k.KIND] != k.SHARED) | (operations[:, k.IN_PLACE] > 0)
        messages = operations[:, k.SOURCES : k.TARGETS + 1].max()
        return int(max(messages, operations[tabled, k.ENTRIES].max(initial=0)))

    def configurations(self, program: k.Program, rows: CodedRows) -> Array:
        """For each gathered table, where each row's values start."""
        gathered = np.flatnonzero(program.operations[:, k.KIND] == k.GATHERED).tolist()
        found = np.empty((len(gathered), len(rows)), np.uint32)
        for index, out in zip(gathered, found, strict=True):
            width = int(program.operations[index, k.ENTRIES])
            self._tables[index].rows_for(self._cards, rows, width, out)
        return found

    def counts_of(
        self, raw: Floats, entries: Floats, program: k.Program, alive: Sequence[Ints]
    ) -> Floats:
        """From counts that are shaped like the values, to counts of the entries."""
        counts, parts = np.zeros(len(entries)), np.split(raw, program.operations[1:, k.VALUES])
        for table, part, own in zip(self._tables, parts, alive, strict=True):
            if table.offset >= 0 and len(own):
                matrix = part.reshape(-1, len(own))
                if len(own) < self._size(table.scope):
                    matrix = np.zeros((len(matrix), self._size(table.scope)))
                    matrix[:, own] = part.reshape(-1, len(own))
                table.add_counts(self._cards, entries, matrix, counts)
        return counts
