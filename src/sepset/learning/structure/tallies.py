"""Counting a family against every other variable at once.

A row is kept as one bit for each state of each variable. The rows are sorted by the family's cell,
and a cell's rows are added up 256 bits at a time. That costs the same however many cells and
candidates there are. The fullest cell is never read: it is what the others leave of the totals.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints, starts_of
from sepset.core.compiler import helper, kernel, routine
from sepset.core.machine import require_memory, run_in_parallel, spans
from sepset.core.octets import (
    WIDTH,
    add_octets,
    differing,
    lowest_bit,
    no_octets,
    octets_at,
    plus_field,
)
from sepset.learning.structure.cases import Cases

CHUNK = 8 * WIDTH
"""The states in one vector. State `s` of a chunk is bit `s // WIDTH` of byte `s % WIDTH`."""
FEW = 256
_BLOCK, _SAMPLE, _COPIES, _FEWEST_CELLS = 2048, 48, 4, 4096
_TASK = 200_000
"""Roughly, the nanoseconds that make it worth waking a thread."""

_at, _cell = np.uint64, np.uint32


class Tallied(NamedTuple):
    codes: Array
    place: Ints
    cards: Ints
    blanks: Flags
    idle_of: Ints
    idle: Flags
    weights: Floats
    scale: float
    offsets: Ints
    """Of each variable's states among all."""
    bits: Array
    """Row after row. Empty if weights or very many states make it better to count `by_row`."""
    by_row: Array
    totals: Floats
    widths: Ints
    """The different numbers of states that variables have."""
    lookup: Array
    """For each state, `FEW` times the place of its variable's among those."""


class Room(NamedTuple):
    """One thread's work space."""

    family: Ints
    """The parents, and then the child."""
    index_block: Array
    rows: Array
    """Those that are to be read, their cells, and then the same rows sorted by cell."""
    ends: Array
    cells: Floats
    """The family's own counts."""
    block: Floats
    """For one configuration of the parents, (the child's state, any state) counts, unscaled."""
    states: Floats
    """Vectors over all states. The first is what is left of the totals."""
    chunks: Flags
    terms: Floats
    """Two tables for `lookup`."""


class Tallies:
    def __init__(self, cases: Cases) -> None:
        rows, offsets = len(cases), starts_of(cases.cards)
        chunks = -(-int(offsets[-1]) // CHUNK)
        plain = bool(cases.weights.size) or 2 * chunks > np.count_nonzero(cases.cards) + 1
        size = 0 if plain else rows * chunks * WIDTH
        require_memory(size, "Counting these rows", "Use fewer rows, or fewer states.")
        bits = np.zeros(size + WIDTH, np.uint8)
        bits = bits[-bits.ctypes.data % WIDTH :][:size]
        by_row = np.ascontiguousarray(cases.codes[:, : rows * plain].T)
        widths, lookup = (
            np.unique(cases.cards[cases.cards > 0]),
            np.zeros(chunks * CHUNK, np.uint32),
        )
        lookup[: offsets[-1]] = FEW * np.searchsorted(widths, cases.cards).repeat(cases.cards)
        self.data = Tallied(
            cases.codes, cases.place, cases.cards, cases.blanks, *cases.idle, cases.weights,
            cases.scale, offsets, bits, by_row, np.zeros(chunks * CHUNK), widths, lookup,
        )  # fmt: skip
        self._cost = 5000 + rows * (1 + (len(cases.cards) / 2 if plain else chunks / 2))
        self._rooms: list[Room] = []
        if size:
            most = max(_BLOCK, 2 * _TASK // len(cases.cards))
            run_in_parallel(lambda span: _pack(self.data, *span), spans(rows, most))
            _add_totals(self.data, np.arange(rows, dtype=np.uint32), np.ones(chunks, bool))

    def run(self, work: Callable[[slice, Room], None], count: int, cells: int) -> None:
        """Share `count` families of up to so many `cells` among the cores."""

        def task(span: tuple[int, int]) -> None:
            try:
                room = self._rooms.pop()
            except IndexError:
                room = self._room(cells)
            room = room if room.cells.size >= 2 * cells else self._room(2 * cells)
            work(slice(*span), room)
            self._rooms.append(room)

        most = int(max(_TASK / self._cost, min(count / 8, 200 * _TASK / self._cost)))
        run_in_parallel(task, spans(count, most))

    def _room(self, cells: int) -> Room:
        data, cells = self.data, max(cells, _FEWEST_CELLS)
        states, widest = data.totals.size, int(data.cards.max())
        require_memory(8.0 * states * widest, "Counting pairs of states", "Use fewer states.")
        return Room(
            np.empty(data.cards.size, np.int64),
            np.empty(_BLOCK + 64, np.uint32),
            np.empty((3, data.codes.shape[1] + 1), np.uint32),
            np.empty(cells + 2, np.uint32),
            np.empty(2 * cells),
            np.zeros((widest, states)),
            np.zeros((4, states)),
            np.empty(states // CHUNK, bool),
            np.empty((2, data.widths.size * FEW)),
        )


@kernel
def _pack(data: Tallied, start: int, stop: int) -> None:
    width = data.totals.size // 8
    for first in range(start, stop, 512):
        bits, count = data.bits[first * width :], min(512, stop - first)
        for variable in range(data.cards.size):
            offset, card = _at(data.offsets[variable]), _at(data.cards[variable])
            codes = data.codes[data.place[variable] if card else 0, first:]
            for i in range(count if card else 0):
                if _at(codes[i]) < card:
                    state = offset + _at(codes[i])
                    byte = _at(i * width) + (state >> _at(8) << _at(5)) + (state & _at(31))
                    bits[byte] |= np.uint8(_at(1) << (state >> _at(5) & _at(7)))


@kernel
def _add_totals(data: Tallied, rows: Array, chunks: Flags) -> None:
    _add_bits(data, rows, chunks, data.totals)


@routine
def _add_bits(data: Tallied, rows: Array, chunks: Flags, out: Floats) -> None:
    """Half a byte can count 15 rows, and a byte 255."""
    bits, width = data.bits, _at(chunks.size * WIDTH)
    for start in range(0, rows.size, 255):
        stop = min(start + 255, rows.size)
        for chunk in range(chunks.size):
            if not chunks[chunk]:
                continue
            b0 = b1 = b2 = b3 = b4 = b5 = b6 = b7 = no_octets()
            for first in range(start, stop, 15):
                h0 = h1 = h2 = h3 = no_octets()
                for i in range(first, min(first + 15, stop)):
                    row = octets_at(bits, _at(rows[_at(i)]) * width + _at(chunk * WIDTH))
                    h0, h1 = plus_field(h0, row, 0, 17), plus_field(h1, row, 1, 17)
                    h2, h3 = plus_field(h2, row, 2, 17), plus_field(h3, row, 3, 17)
                b0, b4 = plus_field(b0, h0, 0, 15), plus_field(b4, h0, 4, 15)
                b1, b5 = plus_field(b1, h1, 0, 15), plus_field(b5, h1, 4, 15)
                b2, b6 = plus_field(b2, h2, 0, 15), plus_field(b6, h2, 4, 15)
                b3, b7 = plus_field(b3, h3, 0, 15), plus_field(b7, h3, 4, 15)
            at = chunk * CHUNK
            for counts in (b0, b1, b2, b3, b4, b5, b6, b7):
                if at < data.offsets[-1]:
                    add_octets(out, at, counts)
                at += WIDTH


@helper
def _add_codes(data: Tallied, rows: Array, wanted: Flags, out: Floats) -> None:
    for row in rows:
        codes, weight = data.by_row[row], data.weights[row] if data.weights.size else 1.0
        for variable in range(wanted.size):
            if wanted[variable]:
                code = codes[_at(data.place[variable])]
                if code < data.cards[variable]:
                    out[_at(data.offsets[variable] + code)] += weight


@helper
def _fullest_cell(data: Tallied, family: Ints, size: int, seen: Array) -> int:
    """Going by a few rows. A wrong guess costs only time."""
    count, fullest = data.codes.shape[1], 0
    seen[:size] = 0
    for row in range(0, count, count // _SAMPLE + 1):
        cell = 0
        for variable in family:
            cell = cell * data.cards[variable] + data.codes[data.place[variable], row]
        seen[cell] += 1
        fullest = cell if seen[cell] > seen[fullest] else fullest
    return fullest


@helper
def _locate(data: Tallied, family: Ints, size: int, start: int, index: Array) -> None:
    """Each row's cell, or `size` if it has a blank or its child was set."""
    codes, idle = data.codes[data.place[family[0]], start:], data.idle_of[family[-1]]
    for i in range(index.size):
        index[i] = codes[i]
    for variable in family[1:]:
        codes, card = data.codes[data.place[variable], start:], _cell(data.cards[variable])
        for i in range(index.size):
            index[i] = index[i] * card + codes[i]
    for variable in family:
        codes, card = data.codes[data.place[variable], start:], _cell(data.cards[variable])
        for i in range(index.size if data.blanks[variable] else 0):
            index[i] = index[i] if codes[i] < card else _cell(size)
    for i in range(index.size if idle >= 0 else 0):
        index[i] = _cell(size) if data.idle[idle, start + i] else index[i]


@routine
def sort_rows(data: Tallied, family: Ints, room: Room) -> tuple[int, int]:
    """Fill in the family's `cells`, and give their number and the one that was not read.

    If the family has blanks or interventions, it is those rows that are left, as one more cell.
    """
    count, size = data.codes.shape[1], 1
    whole = data.idle_of[family[-1]] < 0 and data.bits.size > 0
    for variable in family:
        size, whole = size * data.cards[variable], whole and not data.blanks[variable]
    left = _fullest_cell(data, family, size, room.ends) if whole else size
    # With several tallies for a cell, a run of equal rows need not wait on one place in memory.
    copies = _COPIES if size * _COPIES <= min(_FEWEST_CELLS, count // 8) else 1
    ends, kept, keys, ordered = room.ends, room.rows[0], room.rows[1], room.rows[2]
    ends[: size * copies + 1] = 0
    found, index, after = _at(0), room.index_block, ends[1:]
    for start in range(0, count, _BLOCK):
        length = min(_BLOCK, count - start)
        _locate(data, family, size, start, index[:length])
        index[length : length + 64] = left
        for first in range(0, length, 64):
            others = differing(index, first, left)
            while others:
                i = _at(first) + lowest_bit(others)
                key = _at(index[i]) * _at(copies) + (found & _at(copies - 1))
                kept[found], keys[found] = _at(start) + i, key
                after[key] += _cell(1)
                found, others = found + _at(1), others & (others - _at(1))
    for tally in range(size * copies):
        after[tally] += ends[tally]
    for turn in range(found):
        at = ends[keys[turn]]
        ends[keys[turn]], ordered[at] = at + _cell(1), kept[turn]
    before = np.int64(0)
    for cell in range(size):
        ends[cell] = ends[cell * copies + copies - 1]
        total = float(ends[cell] - before if cell != left else count - np.int64(found))
        if data.weights.size:
            total = 0.0
            for row in ordered[before : ends[cell]]:
                total += data.weights[row]
        room.cells[cell], before = data.scale * total, np.int64(ends[cell])
    return size, left


@helper
def list_family(child: int, members: Flags, room: Room) -> int:
    count = 0
    for variable in range(members.size):
        if members[variable]:
            room.family[count] = variable
            count += 1
    room.family[count] = child
    return count + 1


@routine
def begin_blocks(data: Tallied, wanted: Flags, room: Room) -> tuple[int, int]:
    """The span of the states that `fill_block` is to count."""
    first = stop = 0
    room.chunks[:] = False
    for variable in range(wanted.size):
        if wanted[variable]:
            first = first if stop else data.offsets[variable]
            stop = data.offsets[variable + 1]
            room.chunks[data.offsets[variable] // CHUNK : (stop - 1) // CHUNK + 1] = True
    first, stop = first - first % 8, stop + -stop % 8
    for state in range(first, stop):
        room.states[0, state] = data.totals[state] * room.chunks[state // CHUNK]
    return first, stop


@routine
def fill_block(
    data: Tallied,
    wanted: Flags,
    room: Room,
    cell: int,
    width: int,
    left: int,
    span: tuple[int, int],
) -> bool:
    """For the `width` cells from this one, unless all are empty. Those around `left` come last."""
    filled, rest = False, room.states[0, span[0] : span[1]]
    for turn in range(width):
        state = (left + 1 + turn) % width
        own, out = cell + state, room.block[state, span[0] : span[1]]
        if not room.cells[own]:
            continue
        filled = True
        if own == left:
            for i in range(out.size):
                out[i] = rest[i]
            continue
        out[:] = 0.0
        rows = room.rows[2, room.ends[own - 1] if own else 0 : room.ends[own]]
        if data.bits.size:
            _add_bits(data, rows, room.chunks, room.block[state])
        else:
            _add_codes(data, rows, wanted, room.block[state])
        for i in range(out.size):
            rest[i] -= out[i]
    return filled
