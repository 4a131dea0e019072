"""A factor's messages to its variables, for one factor or for one in each lane.

`work` holds rows. The incoming weights of all the factor's variables lie end to end from row zero,
the messages go in the same order from row `total`, and the rows after those are free.
"""

from sepset.core.arrays import Floats, Ints
from sepset.core.compiler import routine
from sepset.core.vectors import Wide, fetch, fill, lanes_of, put
from sepset.inference.propagation.semiring import one, plus, times, zero


@routine
def table_messages(
    wide: Wide, mode: int, table: Floats, size: int, cards: Ints, total: int, work: Floats
) -> int:
    """In time that is linear in the table. Gives the row where all variables' product starts.

    Variables are summed out last to first. On the way back, each sum meets the product of the
    incoming weights that it has yet to see. The last variable's are left out of that product.
    """
    lanes, free, own, rows = lanes_of(wide), 2 * total, total, size
    source = table
    for axis in range(cards.size - 1, 0, -1):
        card = cards[axis]
        own, rows = own - card, rows // card
        for row in range(rows):
            value = times(mode, fetch(wide, source, row * card), fetch(wide, work, own))
            for state in range(1, card):
                term = times(
                    mode, fetch(wide, source, row * card + state), fetch(wide, work, own + state)
                )
                value = plus(mode, value, term)
            put(work, free + row, value)
        source, free = work[free * lanes :], free + rows
    for state in range(rows):
        put(work, total + state, fetch(wide, source, state))
    before, sums, own = 0, free - rows, rows
    for axis in range(1, cards.size):
        card, last = cards[axis], axis == cards.size - 1
        sums -= rows * card
        source = table if last else work[sums * lanes :]
        for state in range(card):
            value = times(mode, fetch(wide, source, state), fetch(wide, work, before))
            for row in range(1, rows):
                term = times(
                    mode, fetch(wide, source, row * card + state), fetch(wide, work, before + row)
                )
                value = plus(mode, value, term)
            put(work, total + own + state, value)
        if not last:
            for row in range(rows):
                for state in range(card):
                    both = times(
                        mode, fetch(wide, work, before + row), fetch(wide, work, own + state)
                    )
                    put(work, free + row * card + state, both)
            before, rows, own = free, rows * card, own + card
            free += rows
    return before


@routine
def parity_messages(wide: Wide, mode: int, table: Floats, arity: int, work: Floats) -> None:
    """`table` is the entries for even and for odd."""
    total = 2 * arity
    even, odd = fill(wide, one(mode)), fill(wide, zero(mode))
    for turn in range(2 * arity):
        # First each variable's message gets the parity of those before it, and then the rest.
        own = 2 * turn if turn < arity else 2 * (2 * arity - 1 - turn)
        if turn == arity:
            even, odd = fetch(wide, table, 0), fetch(wide, table, 1)
        first, second = even, odd
        if turn >= arity:
            a, b = fetch(wide, work, total + own), fetch(wide, work, total + own + 1)
            first = plus(mode, times(mode, a, even), times(mode, b, odd))
            second = plus(mode, times(mode, a, odd), times(mode, b, even))
        put(work, total + own, first)
        put(work, total + own + 1, second)
        a, b = fetch(wide, work, own), fetch(wide, work, own + 1)
        following = plus(mode, times(mode, a, even), times(mode, b, odd))
        odd = plus(mode, times(mode, a, odd), times(mode, b, even))
        even = following


@routine
def distance_message(
    wide: Wide,
    mode: int,
    table: Floats,
    reach: int,
    card: int,
    source: int,
    target: int,
    work: Floats,
) -> None:
    """From the rows at `source` to those at `target`, in linear time and with no subtraction.

    `table` has the entry for each distance, and then the ratio of those below the reach. A window
    of near states is the end of one block of states and the start of the next.
    """
    tails, window = 4 * card, reach - 1
    far, ratio = fetch(wide, table, card - 1), fetch(wide, table, card)
    for state in range(card):
        put(
            work,
            target + state,
            times(mode, fetch(wide, table, 0), fetch(wide, work, source + state)),
        )
    for step in (1, -1):
        first = 0 if step > 0 else card - 1
        beyond = head = fill(wide, zero(mode))
        inside = 0
        for turn in range(1, card):
            state = first + step * turn
            value = fetch(wide, work, target + state)
            if turn >= reach:
                beyond = plus(mode, beyond, fetch(wide, work, source + state - step * reach))
                value = plus(mode, value, times(mode, beyond, far))
            if window:
                nearest = fetch(wide, work, source + state - step)
                head = plus(mode, times(mode, head, ratio), nearest) if inside else nearest
                value = plus(mode, value, times(mode, head, fetch(wide, table, 1)))
                inside += 1
                if inside < window < turn:
                    tail = fetch(wide, work, tails + window - inside - 1)
                    value = plus(mode, value, times(mode, tail, fetch(wide, table, inside + 1)))
                if inside == window:
                    inside, tail, power = 0, fill(wide, zero(mode)), fill(wide, one(mode))
                    for back in range(window - 1):
                        entry = fetch(wide, work, source + state - step * (back + 1))
                        tail = plus(mode, tail, times(mode, entry, power))
                        power = times(mode, power, ratio)
                        put(work, tails + back, tail)
            put(work, target + state, value)
