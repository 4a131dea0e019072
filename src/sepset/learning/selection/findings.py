"""What a validation found: means with their standard errors, and the record that prints them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sepset.core.arrays import Floats, Ints
from sepset.core.errors import unknown
from sepset.core.text import grid, labelled
from sepset.learning.selection.measures import HIGHER_IS_BETTER, LIKELIHOOD

_WIDE_GAP = 0.2
"""The share of its gain on the training rows that a model may lose on others."""
_SLIGHT_GAIN = 0.002
"""Another prior alone can gain this much, and in every fold."""


class Estimate(NamedTuple):
    """A mean, and how far each fold pulls it, so that a difference has a standard error too."""

    value: float
    pulls: Floats

    @classmethod
    def of(cls, sums: Floats, weights: Floats, copies: Ints | int = 1) -> Estimate:
        """From independent clusters of rows, each of which may stand for several `copies`."""
        count, total = float(np.sum((weights > 0) * copies)), weights.sum()
        with np.errstate(all="ignore"):
            mean = sums.sum() / total
            scale = np.sqrt(np.divide(count, count - 1) / np.maximum(copies, 1)) / total
            return cls(float(mean), (sums - mean * weights) * scale)

    @property
    def error(self) -> float:
        return float(np.linalg.norm(self.pulls))

    def root(self) -> Estimate:
        value = self.value**0.5
        with np.errstate(all="ignore"):
            return Estimate(value, self.pulls / (2 * value or 1))

    def lead(self, other: Estimate, measure: str) -> Estimate:
        """By how much it is better, on the same rows."""
        with np.errstate(all="ignore"):
            return Estimate(sign(measure) * (self.value - other.value), self.pulls - other.pulls)


def sign(measure: str) -> int:
    return 1 if measure in HIGHER_IS_BETTER else -1


class Figure(NamedTuple):
    """One measure, as a mean over rows."""

    held_out: float
    error: float
    """The standard error of `held_out`."""
    training: float
    """On the rows that were learned from. NaN if there were none."""
    baseline: float
    """Of independent columns, on the held-out rows."""
    gain: float
    """By how much `held_out` is better than `baseline`."""
    gain_error: float


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Text for rows of figures. Each standard error follows the figure before it."""
    cells = [dict(_cells(row)) for row in rows]
    header = [name for name in cells[0] if any(row[name] for row in cells)]
    lines = ([row[name] for name in header] for row in cells)
    return grid([name.replace("_", " ") for name in header], lines, len(cells), len(cells))


def _cells(row: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    names = list(row)
    for name, following in zip(names, [*names[1:], ""], strict=True):
        if name not in _ERRORS:
            error = _text(row[following]) if following in _ERRORS else ""
            yield name, _text(row[name]) + (error and f" +/- {error}")


_ERRORS = ("error", "gain_error")


def _text(value: Any) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if value != value:
        return ""
    return (
        f"{value + 0.0:.2e}" if 0 < abs(value) < 5e-5 or abs(value) > 1e9 else f"{value + 0.0:,.4f}"
    )


def with_notes(blocks: Iterable[str], notes: Iterable[str]) -> str:
    return "\n\n".join(filter(None, [*blocks, labelled(("note", note) for note in notes)]))


@dataclass(frozen=True, repr=False, eq=False)
class Validation:
    """How a model does on rows that it has not seen. Print it, or index it by measure."""

    method: str
    """How the rows were held out, in words."""
    target: str | None
    figures: dict[str, Figure]
    """`log_likelihood`, and a target's `accuracy` and `log_loss`, or its `rmse` and `mae`."""
    models: tuple[Any, ...]
    """Each fold's."""
    notes: tuple[str, ...]
    estimates: dict[str, Estimate]
    """The held-out means, for comparing results on the same folds."""
    fold_rows: list[dict[str, Any]]
    calibration_rows: list[dict[str, Any]]
    calibrated: str
    """What the calibration table's probabilities are of."""
    build: Any = field(compare=False)
    """Makes a frame of the data's kind from a list of rows."""

    def __getitem__(self, measure: str) -> Figure:
        if measure not in self.figures:
            raise unknown("measure", measure, self.figures)
        return self.figures[measure]

    @property
    def measure(self) -> str:
        """The one to choose by: `log_loss` or `rmse` for a target, or else `log_likelihood`."""
        return next(m for m in ("log_loss", "rmse", LIKELIHOOD) if m in self.figures)

    @property
    def summary(self) -> Any:
        """A frame with a row for each measure."""
        return self.build(self._summary_rows)

    @property
    def folds(self) -> Any:
        """A frame with a row for each fold and measure."""
        return self.build(self.fold_rows)

    @property
    def calibration(self) -> Any:
        """A frame of how often events came about, by the probability that the model gave them."""
        return self.build(self.calibration_rows) if self.calibration_rows else None

    @property
    def calibration_error(self) -> float | None:
        """The mean distance between `predicted` and `observed`, over the rows."""
        if not (rows := self.calibration_rows):
            return None
        distances = [abs(row["predicted"] - row["observed"]) for row in rows]
        return float(np.average(distances, weights=[row["rows"] for row in rows]))

    def fit(self, measure: str | None = None) -> str:
        """One of "overfits", "underfits" and "good"."""
        measure = measure or self.measure
        found = self[measure]
        gap = sign(measure) * (found.training - found.held_out)
        learned = sign(measure) * (found.training - found.baseline)
        if learned > 0 and (gap == np.inf or gap > np.fmax(_WIDE_GAP * learned, 2 * found.error)):
            return "overfits"
        return "good" if self._beats_baseline(measure) else "underfits"

    def _beats_baseline(self, measure: str) -> bool:
        found = self[measure]
        # A likelihood's size depends on the units of its numbers, and a gain in it does not.
        slight = _SLIGHT_GAIN * (1 if measure == LIKELIHOOD else found.baseline)
        return bool(found.gain > np.fmax(2 * found.gain_error, slight))

    def verdict(self, measure: str | None = None) -> str:
        """`fit` in words."""
        measure = measure or self.measure
        beats, found = self._beats_baseline(measure), self.fit(measure)
        start = (
            f"By {measure.replace('_', ' ')}, the model "
            f"{'beats' if beats else 'is not clearly better than'} independent columns"
        )
        if found == "overfits":
            return (
                f"{start}, {'but' if beats else 'and'} it overfits: it does much better on its "
                "training rows. More rows, fewer arcs or a stronger prior should help."
            )
        if measure == "log_loss" and not beats and self._beats_baseline("accuracy"):
            return (
                f"{start}. By accuracy it is, so it is too sure when it is wrong. Arcs among the "
                "other columns or a stronger prior should help."
            )
        if np.isnan(self[measure].training):
            return f"{start}."
        if found == "underfits":
            return f"{start}: it underfits, or these rows hold nothing to find."
        return f"{start}, and shows no clear overfitting."

    @property
    def _summary_rows(self) -> list[dict[str, Any]]:
        return [{"measure": name} | each._asdict() for name, each in self.figures.items()]

    def to_text(self) -> str:
        """Without the notes."""
        facts = {"method": self.method, "target": self.target}
        blocks = [labelled(fact for fact in facts.items() if fact[1]), table(self._summary_rows)]
        if self.calibration_rows:
            title = (
                f"Calibration of {self.calibrated}, off by {self.calibration_error:.4f} on average"
            )
            blocks.append(f"{title}\n{table(self.calibration_rows)}")
        return "\n\n".join([*blocks, self.verdict()])

    def __repr__(self) -> str:
        return with_notes([self.to_text()], self.notes)
