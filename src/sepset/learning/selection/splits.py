"""Dealing a table's rows into parts to learn from and parts to hold out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sepset.core import options
from sepset.core.arrays import Floats, Ints
from sepset.core.errors import DataError, ModelError, counted
from sepset.core.states import spelling
from sepset.data import cells
from sepset.data.clock import Step
from sepset.data.coding import read_weights
from sepset.data.frames import Frame, row_name
from sepset.data.tables import Data
from sepset.data.timeline import SequenceColumns, Timeline, Timing, read_timeline

_MOST_DRAWN_EXACTLY = 10**9
"""numpy's limit for drawing without replacement. Past it, a part is only close to its size."""
_TEST_SHARE = 0.2


class Fold(NamedTuple):
    """How many copies of each unit are learned from, and how many are held out."""

    training: Ints
    held_out: Ints


@dataclass(frozen=True, eq=False)
class Units:
    """What is dealt: rows, sequences or groups, or the steps of the only sequence.

    A row or a sequence with a whole count stands for that many copies, which are dealt one by one.
    """

    frame: Frame
    noun: str
    of_row: Ints
    copies: Ints
    row_weights: Floats
    """Within one copy."""
    strata: Ints
    counts_column: str | None = None
    """The column of weights, if some unit has several copies."""

    @classmethod
    def of(
        cls,
        frame: Frame,
        *,
        timing: Timing | None = None,
        groups: SequenceColumns = None,
        weights: str | None = None,
        classes: Ints | None = None,
    ) -> Units:
        """`timing` is None for independent rows. Each part gets its share of each of `classes`."""
        if not frame.height:
            raise DataError("The data has no rows.")
        noun, of_row = _units_of_rows(frame, timing, groups)
        count, counts_column = int(of_row.max()) + 1, None
        row_weights = np.ones(frame.height) if weights is None else read_weights(frame, weights)
        copies = np.ones(count, np.int64)
        if noun in ("row", "sequence") and row_weights.max() > 1 and row_weights.sum() < 2**53:
            copies[of_row] = np.maximum(row_weights, 1)
            if (copies[of_row] == row_weights)[row_weights > 0].all():
                row_weights = np.minimum(row_weights, 1)
                counts_column = frame.require(weights, "the weights")
            else:
                copies[:] = 1
        strata = np.zeros(count, np.int64) if classes is None else _commonest(of_row, classes)
        strata[np.bincount(of_row, row_weights) == 0] = -1
        return cls(frame, noun, of_row, copies, row_weights, strata, counts_column)

    @property
    def in_order(self) -> bool:
        return self.noun == "step"

    def weights(self, copies: Ints) -> Floats:
        """Of each row of the table, in a part."""
        return copies[self.of_row] * self.row_weights

    def rows(self, copies: Ints, frame: Frame | None = None) -> Frame:
        """A part of the table, or of another view of it, with the rows in their own order."""
        rows = np.flatnonzero(copies[self.of_row])
        part = (frame or self.frame).take(rows)
        if self.counts_column is None:
            return part
        return part.with_counts(self.counts_column, self.weights(copies)[rows].astype(np.int64))

    def deal(
        self, shares: Sequence[float], random: np.random.Generator, copies: Ints | None = None
    ) -> Iterator[Ints]:
        """The copies of each unit in each part. Steps are dealt in order, and the rest by lot."""
        left = np.array(self.copies if copies is None else copies)
        strata = np.zeros_like(self.strata) if self.in_order else self.strata
        order = np.argsort(strata, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(strata[order])) + 1)
        totals = [int(left[each].sum()) for each in members]
        for sizes in _sizes(totals, np.array(shares) / sum(shares)).T[:-1]:
            part = np.zeros_like(left)
            for own, size in zip(members, sizes.tolist(), strict=True):
                part[own] = (
                    _first(left[own], size) if self.in_order else _drawn(left[own], size, random)
                )
            left -= part
            yield part
        yield left

    def parts(self, shares: Sequence[float], random: np.random.Generator) -> list[Ints]:
        """As `deal`, but none may be empty."""
        parts = list(self.deal(shares, random))
        for share, part in zip(shares, parts, strict=True):
            if not self.weights(part).any():
                raise DataError(f"A share of {share:g} of {self._size} leaves a part with none.")
        return parts

    def folds(self, count: int, random: np.random.Generator) -> Iterator[Fold]:
        """Steps are held out a block at a time, after learning from the blocks before."""
        blocks = options.whole(count, "folds", 2) + self.in_order
        if blocks > self._total:
            raise DataError(
                f"{count:,} folds are too many for {self._size}. Ask for fewer (folds=, --folds)."
            )
        before = np.zeros_like(self.copies)
        for part in self.deal([1.0] * blocks, random):
            if not self.in_order:
                yield Fold(self.copies - part, part)
            elif before.any():
                yield Fold(before, part)
            before = before + part

    @property
    def _total(self) -> int:
        return int(self.copies[self.strata >= 0].sum())

    @property
    def _size(self) -> str:
        return counted(self._total, self.noun)


def _units_of_rows(
    frame: Frame, timing: Timing | None, groups: SequenceColumns
) -> tuple[str, Ints]:
    noun, of_row = "row", np.arange(frame.height)
    if timing is not None:
        timeline = read_timeline(frame, timing)
        noun, of_row = "sequence", _sequence_of_rows(timeline)
        if len(timeline.lengths) == 1 and groups is None:
            return "step", timeline.by_row(np.arange(timeline.size)).argsort().argsort()
    if groups is None:
        return noun, of_row
    keys = Timing.of(groups, None, None)
    for name in keys.sequence:
        frame.require(name, "the groups")
    try:
        group_of_row = _sequence_of_rows(read_timeline(frame, keys))
    except DataError as error:
        raise DataError(str(error).replace("its sequence", "its group")) from None
    first = np.unique(of_row, return_index=True)[1]
    if (apart := group_of_row != group_of_row[first][of_row]).any():
        raise DataError(
            f"A sequence must lie in one group, but the group changes in "
            f"{row_name(int(apart.argmax()))}."
        )
    return "group", group_of_row


def _sequence_of_rows(timeline: Timeline) -> Ints:
    return timeline.by_row(np.arange(len(timeline.lengths)).repeat(timeline.lengths))


def _commonest(of_row: Ints, classes: Ints) -> Ints:
    """Each unit's commonest class."""
    width = int(classes.max()) + 1
    pairs, counts = np.unique(of_row * width + classes, return_counts=True)
    ranked = pairs[np.lexsort((-counts, pairs // width))]
    return np.asarray(ranked[np.unique(ranked // width, return_index=True)[1]] % width)


def _sizes(totals: Sequence[int], shares: Floats) -> Ints:
    """(stratum, part). What rounding leaves over goes to the parts that are furthest behind."""
    sizes, behind = np.empty((len(totals), len(shares)), np.int64), np.zeros(len(shares))
    for own, total in zip(sizes, totals, strict=True):
        own[:] = total * shares
        behind += total * shares - own
        extra = np.argsort(-behind.round(9), kind="stable")[: max(total - own.sum(), 0)]
        own[extra] += 1
        behind[extra] -= 1
    return sizes


def _first(copies: Ints, size: int) -> Ints:
    return np.asarray(copies * (copies.cumsum() <= size))


def _drawn(copies: Ints, size: int, random: np.random.Generator) -> Ints:
    total = int(copies.sum())
    if total < _MOST_DRAWN_EXACTLY:
        return random.multivariate_hypergeometric(copies, min(size, total))
    return np.asarray(random.binomial(copies, min(size / total, 1.0)))


def classes_in(frame: Frame, header: str) -> Ints | None:
    """A number for each row's value, blanks included, unless the column holds measurements."""
    [column] = frame.columns([header], {})
    if cells.are_measurements(column, frame, frame.height, frame.height):
        return None
    names = [None if cells.is_blank(v, frame) else str(spelling(v)) for v in column.values]
    # Frames list their values in different orders, and the same rows should give the same split.
    number = {name: n for n, name in enumerate(sorted(set(names) - {None}, key=str), 1)}
    return column.per_cell([number.get(name, 0) for name in names], 0)


def split(
    data: Data,
    test: float | None = None,
    validation: float | None = None,
    *,
    folds: int | None = None,
    stratify: str | None = None,
    groups: SequenceColumns = None,
    sequence: SequenceColumns = None,
    time: str | None = None,
    step: Step = None,
    weights: str | None = None,
    seed: int | None = 0,
) -> Any:
    """Tables `(training, test)`, or `(training, validation, test)`. Every row is in one of them.

    test, validation: the shares to hold out. By default the test table has 0.2.
    folds: instead, a list of this many `(training, test)` pairs, for cross-validation.
    stratify: a column of classes, of which each table gets its share.
    groups: columns, such as a patient's number, whose rows stay together.
    sequence, time, step: sequences stay whole. A single one is cut in order of time.
    weights: a column of row counts. Whole counts are themselves divided among the tables.
    """
    timing, random = Timing.of(sequence, time, step), options.generator(seed)
    frame = timing.frame_of(data, [name for name in (stratify, weights) if isinstance(name, str)])
    classes = None
    if stratify is not None:
        classes = classes_in(frame, frame.require(stratify, "stratify="))
        if classes is None:
            raise DataError(f"stratify= needs classes, and {stratify!r} holds measurements.")
    units = Units.of(
        frame,
        timing=timing if timing.columns else None,
        groups=groups,
        weights=weights,
        classes=classes,
    )
    whole = frame.with_types()

    def tables(parts: Sequence[Ints]) -> tuple[Any, ...]:
        return tuple(units.rows(part, whole).as_table() for part in parts)

    if folds is not None:
        if (test, validation) != (None, None):
            raise ModelError("Give folds= or shares to hold out, not both.")
        return list(map(tables, units.folds(folds, random)))
    shares = [options.fraction(_TEST_SHARE if test is None else test, "test")]
    if validation is not None:
        shares.insert(0, options.fraction(validation, "validation"))
    if sum(shares) >= 1:
        raise ModelError(f"test and validation come to {sum(shares):g}, which leaves no training.")
    return tables(units.parts([1 - sum(shares), *shares], random))
