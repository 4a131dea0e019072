"""Blocks of variables that are drawn together, and the program that draws them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Flags, Ints, runs, starts_of
from sepset.core.errors import TooLarge
from sepset.core.factor_graph import NO_CHILD, FactorGraph, Factors
from sepset.inference.approximate.buckets import cutset, mini_buckets
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.field import Field

_TIGHT = 6.0
"""A factor whose logarithms lie this far apart can hold a chain still, unless a block has it."""
_MOST_ROUNDS = 4
_LARGEST_BLOCK = 1 << 22


class Blocks(NamedTuple):
    """Each block's variables, end to end, in the order of their elimination."""

    variable: Ints
    sizes: Ints

    @classmethod
    def joined(cls, parts: Sequence[Blocks]) -> Blocks:
        return cls(
            *(np.concatenate([np.empty(0, np.int64), *(part[i] for part in parts)]) for i in (0, 1))
        )

    @classmethod
    def singly(cls, variables: Ints) -> Blocks:
        return cls(variables, np.ones_like(variables))

    @classmethod
    def flagged(cls, field: Field, flags: Flags) -> Blocks:
        order = field.order.variables
        return cls(order[flags[order]], np.array([np.count_nonzero(flags)])[: int(flags.any())])


class Program(NamedTuple):
    """Every block has its own copy of each of its variables, and a cluster for each copy."""

    first: Ints
    """Where each block's copies start."""
    original: Ints
    clusters: Factors
    separators: Factors
    parent: Ints
    pieces: Factors
    """The part of a factor that is within a block."""
    factor: Ints
    """Of each piece."""
    first_piece: Ints
    """Where each cluster's pieces start."""


def barren(field: Field) -> Ints:
    """The variables that are drawn last, each from its own factors alone, parents first."""
    child = field.graph.arrays.child
    children, from_last = np.unique(child[child != NO_CHILD][::-1], return_index=True)
    return children[np.argsort(-from_last)]


def bearing(field: Field) -> Flags:
    """The variables that are not barren."""
    flags = field.everything
    flags[barren(field)] = False
    return flags


def tight_factors(field: Field) -> Flags:
    has_zero = field.by_factor(np.minimum, field.logs) == -np.inf
    return np.asarray(
        (has_zero | (field.spreads > _TIGHT)) & (field.graph.arrays.child == NO_CHILD)
    )


def usual_size(field: Field) -> int:
    """Enough for a few neighbours if that is cheap, and for any tight factor."""
    sizes = field.graph.arrays.size[tight_factors(field)]
    return int(min(max(4 * sizes.max(initial=2), min(field.cards.max() ** 2, 36)), 4096))


def random_blocks(
    field: Field, random: np.random.Generator, most_entries: int | None = None
) -> Blocks:
    """A few wide ones that keep strong factors whole, and small ones for what those miss."""
    wanted, own, most_entries = (
        bearing(field),
        field.graph.arrays,
        most_entries or usual_size(field),
    )
    graph = field.graph.only(own.child == NO_CHILD)
    tight = tight_factors(field) & (own.size <= most_entries)
    need = (np.minimum(field.spreads, 20) + 20 * tight + 0.1) * (own.child == NO_CHILD)
    waiting, parts = wanted.copy(), list[Blocks]()
    while len(parts) < _MOST_ROUNDS and (waiting.any() or tight.any()):
        pull = np.zeros(field.count)
        np.maximum.at(
            pull, own.variable, (need * random.uniform(0.5, 1, len(need)))[field.graph.owner]
        )
        held = cutset(graph, field.order.variables, most_entries, pull * (1 + 3 * waiting))
        parts.append(Blocks.flagged(field, wanted & ~held))
        parted = field.graph.touching(held)
        waiting, tight, need = waiting & held, tight & parted, np.where(parted, need, need / 8)
    widths = np.diff(own.start)[tight]
    parts.append(Blocks(own.variable[runs(own.start[:-1][tight], widths)], widths))
    return completed(field, parts)


def completed(field: Field, parts: Sequence[Blocks]) -> Blocks:
    """With a block of its own for each variable that is in none, and is not barren."""
    blocks, left = Blocks.joined(parts), bearing(field)
    left[blocks.variable] = False
    return Blocks.joined([blocks, Blocks.singly(np.flatnonzero(left))])


def program_for(field: Field, blocks: Blocks) -> Program:
    """The blocks hold no barren variable. Those come last."""
    graph, own, ordinary = field.graph, field.graph.arrays, len(blocks.variable)
    original, sizes = Blocks.joined([blocks, Blocks.singly(barren(field))])
    around, count = graph.incidence, len(original)
    degree = np.diff(around.first)[original]
    copy, member = (
        np.arange(count).repeat(degree),
        around.member[runs(around.first[original], degree)],
    )
    kept = own.child[graph.owner[member]] == np.where(copy < ordinary, NO_CHILD, original[copy])
    copy, member = copy[kept], member[kept]
    keys = np.arange(len(sizes)).repeat(sizes)[copy] * graph.factor_count + graph.owner[member]
    turns = np.argsort(keys, kind="stable")
    copy, member = copy[turns], member[turns]
    start = np.append(np.flatnonzero(np.diff(keys[turns], prepend=-1)), len(keys))
    factor = graph.owner[member[start[:-1]]]
    apart = FactorGraph(own.cards[original], start, copy, own.offset[factor], own.child[factor])
    buckets = mini_buckets(apart, np.arange(count), _LARGEST_BLOCK)
    if len(buckets.parent) > count:
        raise TooLarge(
            f"A block needs tables of more than {_LARGEST_BLOCK:,} entries. Use smaller blocks."
        )
    turns = np.argsort(buckets.home, kind="stable")
    widths = np.diff(start)[turns]
    members = runs(start[turns], widths)
    pieces = apart.arrays._replace(
        start=starts_of(widths),
        variable=copy[members],
        stride=own.stride[member[members]],
        offset=own.offset[factor[turns]],
    )
    first_piece = starts_of(np.bincount(buckets.home, minlength=count))
    return Program(
        starts_of(sizes),
        original,
        buckets.clusters.arrays,
        buckets.separators,
        buckets.parent,
        pieces,
        factor[turns],
        first_piece,
    )


def seconds_to_choose(field: Field) -> float:
    return 1e-3 + 1e-6 * len(field.graph.arrays.variable)


def sweep_seconds(field: Field) -> float:
    """For 64 chains, one variable at a time."""
    return (
        1.6e-8 * float(field.cards @ (4 + np.diff(field.graph.incidence.first)))
        + 1e-7 * field.count
        + 2e-5
    )


def usual_blocks(field: Field, budget: Budget) -> Blocks:
    """Where nothing is tight, single variables do nearly as well, and give more sweeps."""
    few = budget.affords(sweep_seconds(field)) < 2000 and budget.left < math.inf
    return (
        completed(field, [])
        if few and not tight_factors(field).any()
        else random_blocks(field, budget.random)
    )
