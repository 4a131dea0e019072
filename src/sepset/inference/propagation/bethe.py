"""Belief propagation between factors and variables.

Beliefs and messages are logarithms, less that of the first state. Factors of one form are updated
together, one in each lane. The rest, and all those of a schedule that is strict about its order,
go one at a time.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Array, Floats, Ints, runs, starts_of
from sepset.core.compiler import helper, kernel
from sepset.core.exponential import exp, exponentiate, log_sums_of_runs
from sepset.core.factor_graph import FactorGraph, Factors, Incidence
from sepset.core.logarithms import ln
from sepset.core.machine import require_memory
from sepset.core.vectors import LANES, Wide, fetch, fill, if_above, lanes_of, larger, pick, put
from sepset.inference.approximate.shapes import PARITY, TABLE
from sepset.inference.propagation import schedules
from sepset.inference.propagation.messages import distance_message, parity_messages, table_messages
from sepset.inference.propagation.schedules import Schedule
from sepset.inference.propagation.semiring import LOGS, MAXIMA, NOTHING, SCALED, plus, times

_FEWEST_IN_LANES, _LARGEST_IN_LANES = 6, 8192
_SCALED_SPREAD = 250.0
"""Logarithms that lie further apart could underflow in a product and still matter."""
_NONE = np.empty(0)

_FIRST, _COUNT, _SHAPE, _SIZE, _TABLE, _MEMBERS, _MESSAGES = range(7)


class _Batches(NamedTuple):
    facts: Ints
    """By batch, the columns above. The last three are rows of the arrays below."""
    factors: Ints
    """By batch and lane. Spare lanes repeat the last factor."""
    tables: Floats
    places: Array
    """Of each member's beliefs."""
    cards: Ints
    messages: Floats
    work: Floats


class _Run(NamedTuple):
    mode: int
    damping: float
    iteration: int
    strongest: float
    """The most that a message can say, in logarithms."""
    finishing: bool
    """Whether to give each factor's ln of its sum, and any counts, and to send nothing."""


class Bethe:
    """The messages of one graph. `load` gives it tables, and may be called again."""

    def __init__(
        self, graph: FactorGraph, shapes: Ints, schedule: Schedule, maximise: bool
    ) -> None:
        self.graph, self._schedule, self._maximise = graph, schedule, maximise
        own = graph.arrays
        small = (shapes > 0) & (own.size < 16)
        shapes = np.where(small, TABLE, shapes)
        if schedule in ("sequential", "synchronous"):
            side_by_side, alone = _grouped(graph, shapes)
        else:
            side_by_side = np.empty((0, LANES), np.int64)
            alone = schedules.outwards(graph) if schedule == "tree" else np.arange(len(shapes))
        parts: list[tuple[Wide, Ints]] = [(True, side_by_side), (None, alone[:, None])]
        self._parts = [(wide, _batches(graph, shapes, own)) for wide, own in parts if own.size]
        self.seconds = 5e-6 + sum(
            (0.4e-9 * LANES if wide else 2e-9)
            * (3 * each.facts[:, _SIZE].sum() + 12 * each.cards.sum())
            for wide, each in self._parts
        )
        """For an iteration."""

    def load(self, logs: Floats, unary: Floats) -> None:
        """Start afresh, with these tables and these logarithms for the states."""
        graph, self._tops = self.graph, np.zeros(self.graph.factor_count)
        spreads = [_load(graph.arrays, logs, each, self._tops) for _, each in self._parts]
        first, possible = graph.state_start[:-1], unary > -np.inf
        best = log_sums_of_runs(np.maximum(unary, NOTHING), graph.state_start)
        unary = unary - best.repeat(graph.arrays.cards)
        spread = max([*(each for each, _ in spreads), 0.0])
        own_spread = -float(np.min(unary, where=possible, initial=0))
        extreme = max(spread, own_spread * any(zeros for _, zeros in spreads)) > _SCALED_SPREAD
        self._mode = MAXIMA if self._maximise else LOGS if extreme else SCALED
        self._strongest = 650.0 if self._mode == SCALED else 1000 + 100 * max(spread, own_spread)
        degree = np.bincount(graph.arrays.variable, minlength=len(first))
        unary = np.maximum(unary, -(self._strongest * (3 + 2 * degree)).repeat(graph.arrays.cards))
        self._scale, self._degree = best + unary[first], degree
        self.beliefs = unary - unary[first].repeat(graph.arrays.cards)
        for _, each in self._parts:
            each.messages.fill(0)
            if self._mode == SCALED:
                exponentiate(each.tables.copy(), each.tables)
        self._urgency = schedules.all_urgent(graph.factor_count * (self._schedule == "residual"))
        self.iterations = 0

    def iterate(self, damping: float) -> float:
        """Send every message once, or as many by urgency. Gives the largest change."""
        heard = self.beliefs.copy() if self._schedule == "synchronous" else self.beliefs
        run = _Run(self._mode, damping, self.iterations, self._strongest, False)
        self.iterations += 1
        change = self._pass(run, heard, _NONE, _NONE, _NONE)
        return float(self._urgency[1]) if self._urgency.size else change

    def _pass(
        self, run: _Run, heard: Floats, sums: Floats, weights: Floats, counts: Floats
    ) -> float:
        urgency = self._urgency[: 0 if run.finishing else None]
        around = self.graph.incidence if urgency.size else schedules.NOBODY
        changes = (
            _update(
                wide,
                self.graph.arrays,
                each,
                run,
                heard,
                self.beliefs,
                urgency,
                around,
                sums,
                weights,
                counts,
            )
            for wide, each in self._parts
        )
        return max(changes, default=0.0)

    def log_sums(self, weights: Floats = _NONE, counts: Floats = _NONE) -> tuple[Floats, Floats]:
        """By variable and by factor, terms whose total is the Bethe estimate of ln Z.

        Each factor's belief, times its weight, is added to any `counts` at the factor's offset.
        That needs every shape to be `TABLE`.
        """
        sums = self._tops.copy()
        run = _Run(self._mode, 0.0, 0, self._strongest, True)
        self._pass(run, self.beliefs, sums, weights, counts)
        own = log_sums_of_runs(self.beliefs, self.graph.state_start)
        return self._scale + (1 - self._degree) * own, sums


def _grouped(graph: FactorGraph, shapes: Ints) -> tuple[Ints, Ints]:
    """Rows of factors that have the same form, and the factors that are left."""
    own = graph.arrays
    widths, kinds = np.diff(own.start), shapes - PARITY
    for axis in range(widths.max(initial=0)):
        cards = np.where(
            axis < widths, own.cards[own.variable].take(own.start[:-1] + axis, mode="clip"), 0
        )
        kinds = kinds * (cards.max() + 1) + cards
        if kinds.max() > 1 << 30:
            kinds = np.unique(kinds, return_inverse=True)[1]
    order = np.argsort(kinds, kind="stable")
    first = np.flatnonzero(np.diff(kinds[order], prepend=-1))
    counts = np.diff(first, append=len(order))
    fits = (own.size <= _LARGEST_IN_LANES) | (shapes != TABLE)
    enough = (counts >= _FEWEST_IN_LANES) & fits[order[first]]
    padded = -(-counts[enough] // LANES) * LANES
    places = np.minimum(runs(first[enough], padded), (first + counts - 1)[enough].repeat(padded))
    return order[places].reshape(-1, LANES), np.sort(order[~enough.repeat(counts)])


def _batches(graph: FactorGraph, shapes: Ints, factors: Ints) -> _Batches:
    own, lead, lanes = graph.arrays, factors[:, 0], factors.shape[1]
    shape, widths = shapes[lead], np.diff(own.start)[lead]
    members = own.start[factors].repeat(widths, axis=0) + runs(0 * widths, widths)[:, None]
    cards = own.cards[own.variable[members[:, 0]]]
    first = starts_of(widths)
    size = np.select([shape == TABLE, shape == PARITY], [own.size[lead], 2], cards[first[:-1]] + 1)
    # Neighbouring batches with the same tables hold them once.
    offsets = own.offset[factors]
    fresh = np.append(True, (offsets[1:] != offsets[:-1]).any(axis=1) | (size[1:] != size[:-1]))
    table, messages = starts_of(size * fresh), starts_of(cards - 1)
    states, trivial = (np.add.reduceat(each, first[:-1]) for each in (cards, 1 * (cards == 1)))
    rows = (2 * size * (1 + trivial) + 3 * states).max() + 2
    require_memory(
        8.0 * lanes * (2 * table[-1] + messages[-1] + rows),
        "Belief propagation",
        "Use fewer states.",
    )
    count = 1 + (np.diff(factors, axis=1) != 0).sum(axis=1)
    facts = np.column_stack(
        [first[:-1], count, shape, size, table[1:] - size, widths, messages[first[:-1]]]
    )
    places = graph.state_start[own.variable[members]].astype(np.uint32).reshape(-1)
    tables, sent, work = (np.empty(each * lanes) for each in (table[-1], messages[-1], rows))
    return _Batches(facts, factors, tables, places, cards, sent, work)


@kernel
def _load(graph: Factors, logs: Floats, batches: _Batches, tops: Floats) -> tuple[float, bool]:
    """Each table less its largest entry. Gives the widest spread, and whether any has a zero."""
    spread, zeros, lanes = 0.0, False, batches.factors.shape[1]
    for batch in range(len(batches.facts)):
        facts = batches.facts[batch]
        ratio = facts[_SHAPE] > 0
        loaded = batch > 0 and facts[_TABLE] == batches.facts[batch - 1, _TABLE]
        for lane in range(lanes):
            factor = batches.factors[batch, lane]
            if loaded:
                tops[factor] = tops[batches.factors[batch - 1, lane]]
                continue
            table, out = (
                logs[graph.offset[factor] :],
                batches.tables[facts[_TABLE] * lanes + lane :],
            )
            top = NOTHING
            for entry in range(facts[_SIZE] - ratio):
                top = max(top, table[entry])
            for entry in range(facts[_SIZE] - ratio):
                out[entry * lanes] = max(table[entry] - top, NOTHING)
                zeros |= table[entry] == -np.inf
                spread = max(spread, top - table[entry] if table[entry] > -np.inf else 0.0)
            if ratio:
                out[(facts[_SIZE] - 1) * lanes] = table[1] - table[0] if facts[_SHAPE] > 1 else 0.0
            tops[factor] = top
    return spread, zeros


@kernel
def _update(
    wide: Wide,
    graph: Factors,
    batches: _Batches,
    run: _Run,
    heard: Floats,
    beliefs: Floats,
    urgency: Floats,
    around: Incidence,
    sums: Floats,
    weights: Floats,
    counts: Floats,
) -> float:
    lanes, mode, work, places = lanes_of(wide), run.mode, batches.work, batches.places
    largest = fill(wide, 0.0)
    for turn in range(len(batches.facts)):
        batch = schedules.next_unit(urgency, len(batches.facts), run.iteration, turn)
        facts = batches.facts[batch]
        first, shape = facts[_FIRST], facts[_SHAPE]
        cards = batches.cards[first : first + facts[_MEMBERS]]
        table, sent = (
            batches.tables[facts[_TABLE] * lanes :],
            batches.messages[facts[_MESSAGES] * lanes :],
        )

        total, scale = 0, fill(wide, 0.0)
        for axis in range(cards.size):
            scale = scale + _hear(
                wide,
                mode,
                heard,
                places,
                first + axis,
                cards[axis],
                sent,
                total - axis,
                total,
                work,
            )
            total += cards[axis]
        product = 0
        if shape == TABLE:
            product = table_messages(wide, mode, table, facts[_SIZE], cards, total, work)
        elif shape == PARITY:
            parity_messages(wide, mode, table, cards.size, work)
        else:
            for source in (0 * total, cards[0]):
                distance_message(
                    wide, mode, table, shape, cards[0], source, 3 * cards[0] - source, work
                )
        if run.finishing:
            _finish(wide, mode, graph, batches, batch, total, product, scale, sums, weights, counts)
            continue

        if urgency.size:
            schedules.set_urgency(urgency, batch, 0.0)
        own = 0
        for axis in range(cards.size):
            top = fetch(wide, work, total + own)
            for state in range(1, cards[axis]):
                top = larger(top, fetch(wide, work, total + own + state))
            least = larger(top * 1e-282, 1e-305) if mode == SCALED else top - run.strongest
            base = larger(fetch(wide, work, total + own), least)
            for state in range(1, cards[axis]):
                fresh, row = (
                    larger(fetch(wide, work, total + own + state), least),
                    own - axis + state - 1,
                )
                old = fetch(wide, sent, row)
                step = (ln(fresh / base) if mode == SCALED else fresh - base) - old
                largest = larger(largest, larger(step, 0.0 - step))
                put(sent, row, old + step * (1 - run.damping))
                put(work, 0, step * (1 - run.damping))
                for lane in range(facts[_COUNT]):
                    place = np.uint64(places[np.uint64((first + axis) * lanes + lane)] + state)
                    beliefs[place] += work[np.uint64(lane)]
                if urgency.size:
                    variable = graph.variable[graph.start[batch] + axis]
                    # With damping the sender has more to say, so it is alerted too.
                    schedules.alert(
                        urgency, around, variable, -1 if run.damping else batch, abs(work[0])
                    )
            own += cards[axis]
    put(work, 0, largest)
    change = 0.0
    for lane in range(lanes):
        change = max(change, work[lane])
    return change


@helper
def _hear(
    wide: Wide,
    mode: int,
    beliefs: Floats,
    places: Array,
    member: int,
    card: int,
    sent: Floats,
    row: int,
    own: int,
    work: Floats,
) -> Floats:
    """A variable's belief without this factor's message, scaled. Gives the ln of that scale."""
    top = fill(wide, 0.0)
    put(work, own, top)
    for state in range(1, card):
        value = pick(wide, beliefs[state:], places, member) - fetch(wide, sent, row + state - 1)
        put(work, own + state, value)
        top = larger(top, value)
    if card == 2 and mode == SCALED:  # One of the two weights is 1, which saves an exp.
        value = fetch(wide, work, own + 1)
        lesser = exp(value - top - top)
        put(work, own, if_above(value, 0.0, lesser, 1.0))
        put(work, own + 1, if_above(value, 0.0, 1.0, lesser))
    else:
        for state in range(own, own + card):
            value = fetch(wide, work, state) - top
            put(work, state, exp(value) if mode == SCALED else value)
    return top  # type: ignore[no-any-return]


@helper
def _finish(
    wide: Wide,
    mode: int,
    graph: Factors,
    batches: _Batches,
    batch: int,
    total: int,
    product: int,
    scale: Floats,
    sums: Floats,
    weights: Floats,
    counts: Floats,
) -> None:
    lanes, work, facts = lanes_of(wide), batches.work, batches.facts[batch]
    factors, card = batches.factors[batch], batches.cards[facts[_FIRST] + facts[_MEMBERS] - 1]
    last, spare = total - card, work[work.size - 2 * lanes :]
    whole = times(mode, fetch(wide, work, last), fetch(wide, work, total + last))
    for state in range(last + 1, total):
        whole = plus(
            mode, whole, times(mode, fetch(wide, work, state), fetch(wide, work, total + state))
        )
    put(spare, 0, whole)
    put(spare, 1, scale)
    for lane in range(facts[_COUNT]):
        sums[factors[lane]] += spare[lanes + lane] + (
            np.log(spare[lane]) if mode == SCALED else spare[lane]
        )
    for entry in range(facts[_SIZE] if counts.size else 0):
        share = times(
            mode,
            fetch(wide, batches.tables, facts[_TABLE] + entry),
            fetch(wide, work, last + entry % card),
        )
        if facts[_MEMBERS] > 1:
            share = times(mode, share, fetch(wide, work, product + entry // card))
        put(spare, 0, share / larger(whole, 1e-305) if mode == SCALED else exp(share - whole))
        for lane in range(facts[_COUNT]):
            counts[graph.offset[factors[lane]] + entry] += weights[factors[lane]] * spare[lane]
