"""From a slice's tables and their order to what the chain kernels run."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints, ints, places_of, starts_of
from sepset.core.machine import require_memory
from sepset.core.vectors import FOUR
from sepset.data.coding import CodedRows
from sepset.inference.temporal import chain_kernels as k
from sepset.inference.temporal.chain_tables import Table
from sepset.inference.temporal.engine import ADVICE, Goal
from sepset.inference.temporal.frontier import Contraction, Lists, Scope, term_lists

TERM_BYTES = 70
"""The memory that one term of a step takes."""


class Compiled(NamedTuple):
    program: k.Program
    alive: Sequence[Flags]
    """By operation, the columns of its table that are not all zero."""
    columns: Sequence[Ints | None]
    """Those that its values hold, unless that is simply all."""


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
        sizes = {each: self._size(tables[each].scope) for each in own}
        self.own_places, self.own_count = places_of(sizes)
        self.choices = {table: row for row, table in enumerate(shown if goal.chooses else ())}
        self._in_place = [
            index > 0 and step.before == step.after and {*table.scope} <= {*step.before}
            for index, (step, table) in enumerate(zip(order, self._tables, strict=True))
        ]
        self._known: Compiled | None = None

    def _size(self, scope: Scope) -> int:
        return prod(self._cards[variable] for variable in scope)

    def for_entries(self, entries: Floats) -> tuple[Compiled, Floats]:
        """The program, and its values."""
        matrices, alive = [], list[Any]()
        for step, table, in_place in zip(self._order, self._tables, self._in_place, strict=True):
            own, width = step.factor in self._densities, self._size(table.scope)
            matrices.append(np.empty((0, width)) if own else table.matrix(self._cards, entries))
            whole = table.offset < 0 or in_place
            alive.append(np.ones(width, bool) if whole else matrices[-1].any(axis=0))
        known = self._known
        if not known or not all(map(np.array_equal, known.alive, alive)):
            known = self._known = self._compile(alive, ints(map(len, matrices)))
        parts = (
            (matrix if own is None else matrix.take(own, axis=1)).reshape(-1)
            for matrix, own in zip(matrices, known.columns, strict=True)
        )
        return known, np.concatenate([*parts, np.zeros(FOUR)])

    def _compile(self, flags: Sequence[Flags], heights: Ints) -> Compiled:
        alive = list(map(np.flatnonzero, flags))
        columns = [None if own.all() else live for own, live in zip(flags, alive, strict=True)]
        order, tables = self._order, self._tables
        count = sum(
            step.terms // self._size(table.scope) * len(own)
            for step, table, own in zip(order, tables, alive, strict=True)
        )
        require_memory(float(TERM_BYTES * count), "One step of this model", ADVICE)
        operations = np.zeros((len(order), k.COLUMNS), np.int64)
        lists, place, gathered = list[Lists](), 0, 0
        for index, (step, table, row) in enumerate(zip(order, tables, operations, strict=True)):
            in_place, own = self._in_place[index], self.own_places.get(step.factor)
            row[k.SOURCES], row[k.TARGETS] = self._size(step.before), self._size(step.after)
            row[k.SOURCE] = place
            place += 0 if in_place else row[k.SOURCES]
            row[k.TARGET], row[k.IN_PLACE], row[k.ALWAYS_SUMS] = place, in_place, step.always_sums
            row[k.CLOSES] = self._in_place[index + 1 : index + 2] != [True]
            row[k.KIND] = k.GATHERED if table.known or own else k.SHARED
            if step.factor in self._densities:
                row[k.KIND] = k.OWN
            row[k.ENTRIES], row[k.CONFIGURATION] = len(alive[index]), gathered
            gathered += row[k.KIND] == k.GATHERED
            row[k.OWN_ROW] = own.start if own else -1
            row[k.CHOICE] = self.choices.get(step.factor, -1)
            row[k.COUNTED] = self._goal.counts and table.offset >= 0
            row[k.ONE_TO_ONE] = in_place and table.scope == step.after
            both = term_lists(step, table.scope, self._cards, alive[index])
            if row[k.KIND] == k.SHARED and not in_place and len(both[0].entry) == len(alive[index]):
                # With a copy in the order of each direction's terms, both read straight through.
                columns[index] = alive[index][np.concatenate([each.entry for each in both])]
                places = np.arange(2 * len(alive[index]), dtype=np.uint32).reshape(2, -1)
                both = both[0]._replace(entry=places[0]), both[1]._replace(entry=places[1])
                row[k.IS_MATRIX] = len(alive[index]) == row[k.SOURCES] * row[k.TARGETS]
            for at, each in zip((k.FORWARD, k.BACKWARD), both, strict=True):
                row[at : at + 3] = sum(len(other.starts) for other in lists), *each.distances()
                lists.append(each)
        widths = ints(len(a if own is None else own) for a, own in zip(alive, columns, strict=True))
        operations[:, k.VALUES] = starts_of(heights * widths)[:-1]
        # Once the past is summed out, the transitions have had their chance to mix the states.
        past = {*order[0].before} - {*order[-1].after}
        operations[next(i for i, s in enumerate(order) if past.isdisjoint(s.after)), k.WATCHED] = 1
        offsets = starts_of(ints(len(each.column) for each in lists))
        program = k.Program(
            operations,
            np.concatenate([each.starts + at for each, at in zip(lists, offsets, strict=False)]),
            np.concatenate([each.column for each in lists]),
            np.concatenate([each.entry for each in lists]),
            int(place),
            self._widest(operations),
        )
        return Compiled(program, flags, columns)

    @staticmethod
    def _widest(operations: Ints) -> int:
        tabled = (operations[:, k.KIND] != k.SHARED) | (operations[:, k.IN_PLACE] > 0)
        messages = operations[:, k.SOURCES : k.TARGETS + 1].max()
        return int(max(messages, operations[tabled, k.ENTRIES].max(initial=0))) + FOUR

    def configurations(self, program: k.Program, rows: CodedRows) -> Array:
        """For each gathered table, where each row's values start."""
        gathered = np.flatnonzero(program.operations[:, k.KIND] == k.GATHERED).tolist()
        found = np.empty((len(gathered), len(rows)), np.uint32)
        for index, out in zip(gathered, found, strict=True):
            width = int(program.operations[index, k.ENTRIES])
            self._tables[index].rows_for(self._cards, rows, width, out)
        return found

    def counts_of(self, raw: Floats, entries: Floats, compiled: Compiled) -> Floats:
        """From counts that are shaped like the values, to counts of the entries."""
        counts, operations = np.zeros(len(entries)), compiled.program.operations
        parts, sizes = np.split(raw[:-FOUR], operations[1:, k.VALUES]), operations[:, k.ENTRIES]
        for table, part, own, size in zip(
            self._tables, parts, compiled.columns, sizes, strict=True
        ):
            if table.offset >= 0 and size:
                if own is not None:
                    found = part.reshape(-1, len(own))[:, :size]
                    part = np.zeros((len(found), self._size(table.scope)))
                    part[:, own[:size]] = found
                table.add_counts(self._cards, entries, part, counts)
        return counts
