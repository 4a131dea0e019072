"""Compiled loops over coded columns."""

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.compiler import kernel
from sepset.core.pointers import floats_at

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
