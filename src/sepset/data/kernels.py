"""Compiled loops over coded columns."""

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.compiler import kernel
from sepset.core.pointers import floats_at
from sepset.core.vectors import if_above, larger

BLOCK = 4096


@kernel
def recode(source: Array, table: Array, blank: int, target: Array) -> int:
    """Set `target = table[source]`, with the last entry for larger codes. Count the blanks."""
    last = source.dtype.type(table.size - 1)
    blanks = 0
    for start in range(0, source.size, BLOCK):
        codes, out = source[start : start + BLOCK], target[start : start + BLOCK]
        if table.size <= 16:  # Comparisons vectorise, and a look-up does not.
            out[:] = table[last]
            for code in range(table.size - 1):
                old, change = source.dtype.type(code), table[code] ^ table[last]
                for i in range(codes.size):  # Only AVX-512 can store bytes under a mask.
                    out[i] ^= change * (codes[i] == old)
        else:
            for i in range(codes.size):
                out[i] = table[min(codes[i], last)]
        found, marker = np.uint16(0), target.dtype.type(blank)
        for i in range(out.size):
            found = np.uint16(found + (out[i] == marker))
        blanks += int(found)
    return blanks


@kernel
def merge_rows(
    codes: Array, weights: Floats, hashes: Array, slots: Array, first: Ints, totals: Floats
) -> int:
    """Find each distinct row's `first` place and total weight. Give up, with -1, if they overflow.

    `slots` is an empty hash table. `hashes` holds a block's hashes, and then the distinct rows'.
    """
    columns, rows = codes.shape
    distinct = 0
    for start in range(0, rows, BLOCK):
        length = min(BLOCK, rows - start)
        hashes[:length] = 1
        for column in range(columns):
            cells = codes[column, start : start + length]
            for i in range(length):
                mixed = (hashes[i] + np.uint64(cells[i])) * np.uint64(0x9E3779B97F4A7C15)
                hashes[i] = mixed ^ (mixed >> np.uint64(29))
        for i in range(length):
            slot = np.int64(hashes[i] & np.uint64(slots.size - 1))
            while slots[slot] >= 0:
                same = hashes[BLOCK + slots[slot]] == hashes[i]
                other, column = first[slots[slot]], 0
                while same and column < columns:
                    same = codes[column, other] == codes[column, start + i]
                    column += 1
                if same:
                    break
                slot = (slot + 1) & (slots.size - 1)
            if slots[slot] < 0:
                if distinct == first.size:
                    return -1
                slots[slot], first[distinct] = distinct, start + i
                hashes[BLOCK + distinct] = hashes[i]
                distinct += 1
            totals[slots[slot]] += weights[start + i] if weights.size else 1.0
    return distinct


@kernel
def are_below(addresses: Ints, length: int, most: float, found: Array) -> None:
    """Whether each column has no NaN, and is small enough even in sum."""
    for column in range(addresses.size):
        numbers, total = floats_at(addresses[column]), 0.0
        for i in range(length):
            total += abs(numbers[i])
        found[column] = total < most


@kernel
def shift(cells: Array, lowest: int, codes: Array, found: Array) -> None:
    """Set `codes = cells - lowest`, and flag the codes that occur."""
    for i in range(cells.size):
        codes[i] = np.int64(cells[i]) - lowest
    for i in range(codes.size):
        found[codes[i]] = True


@kernel
def to_lanes(
    columns: Array, which: Ints, offsets: Ints, first: Ints, count: Ints, out: Array
) -> None:
    """`out[k, group, step, lane]` is `columns[which[k], first[group, lane] + step + offsets[k]]`.

    Past its `count` steps, a lane repeats the last.
    """
    for k in range(which.size):
        cells, shift = columns[which[k]], offsets[k]
        for group in range(len(first)):
            starts, counts = first[group], count[group]
            for step in range(out.shape[2]):
                row = out[k, group, step]
                for lane in range(row.size):
                    row[lane] = cells[
                        np.uint64(starts[lane] + shift + max(min(step, counts[lane] - 1), 0))
                    ]


@kernel
def from_lanes(lanes: Array, first: Ints, count: Ints, out: Array) -> None:
    """The inverse of `to_lanes`, for each row of `out`."""
    for k in range(len(out)):
        for group in range(len(first)):
            for start in range(0, lanes.shape[2], 64):  # So that the part read stays in the cache.
                for lane in range(first.shape[1]):
                    cells, part = out[k, first[group, lane] + start :], lanes[k, group, start:]
                    for step in range(min(64, count[group, lane] - start)):
                        cells[step] = part[step, lane]


@kernel
def best_rows(table: Floats, work: Floats, best: Array) -> None:
    """Each column's first largest entry. `work` has two rows, each with room for a block."""
    tops, places = work[0], work[1]  # Only with places as floats does the loop vectorise.
    for start in range(0, best.size, BLOCK):
        out = best[start : start + BLOCK]
        tops[:], places[:] = -np.inf, 0.0
        for state in range(len(table)):
            row = table[state, start:]
            for i in range(out.size):
                places[i] = larger(places[i], if_above(row[i], tops[i], float(state), 0.0))
                tops[i] = larger(row[i], tops[i])
        for i in range(out.size):
            out[i] = np.int32(places[i])
