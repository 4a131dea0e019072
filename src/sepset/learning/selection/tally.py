"""Adding up the rows' scores, fold by fold."""

from __future__ import annotations

from typing import Any

import numpy as np

from sepset.core.arrays import Floats, Ints
from sepset.learning.selection.findings import Estimate, Figure
from sepset.learning.selection.measures import LIKELIHOOD, Scores
from sepset.learning.selection.splits import Units

_SIDES = ("held_out", "training", "baseline")


class Tally:
    """Standard errors are over the folds, or if there is only one, over the units held out."""

    def __init__(self, scored: Units) -> None:
        self._scored, self._calibration = scored, list[Floats]()
        self._sums: dict[str, dict[str, list[Floats]]] = {}
        self._by_unit: dict[tuple[str, str], Estimate] = {}
        self._impossible = self._unlabelled = 0.0
        self.fold_count, self.fold_rows = 0, list[dict[str, Any]]()

    def add(
        self, own: Scores, baseline: Scores, held_out: Ints, seen: Scores, training: Floats
    ) -> None:
        """`seen` are the scores of the table that has the `training` weights."""
        self.fold_count += 1
        weights = self._scored.weights(held_out)
        sides = dict(
            zip(_SIDES, [(own, weights), (seen, training), (baseline, weights)], strict=True)
        )
        for measure in own.by_row:
            row = {"fold": self.fold_count, "measure": measure}
            row |= {"training_rows": amount(training.sum()), "held_out_rows": amount(weights.sum())}
            for side, (scores, each) in sides.items():
                terms = _terms(scores.by_row[measure], each)
                sums = terms.sum(axis=1, keepdims=True)
                self._sums.setdefault(measure, {}).setdefault(side, []).append(sums)
                row[side] = _reported(measure, Estimate.of(sums[0], sums[1])).value
                if self.fold_count == 1 and side != "training":
                    own_sums = np.array([np.bincount(self._scored.of_row, row) for row in terms])
                    self._by_unit[measure, side] = Estimate.of(own_sums[0], own_sums[1], held_out)
            self.fold_rows.append(row)
        self._impossible += weights[own.by_row[LIKELIHOOD] == -np.inf].sum()
        if own.claims is not None:
            self._calibration.append(own.calibration(weights))
            self._unlabelled += weights[np.isnan(own.claims[0])].sum()

    def estimate(self, measure: str, side: str = "held_out") -> Estimate:
        if self.fold_count == 1 and side != "training":
            return _reported(measure, self._by_unit[measure, side])
        sums, weights = np.hstack(self._sums[measure][side])
        return _reported(measure, Estimate.of(sums, weights))

    def figures(self) -> dict[str, Figure]:
        found = {}
        for measure in self._sums:
            own, training, baseline = (self.estimate(measure, side) for side in _SIDES)
            gain = own.lead(baseline, measure)
            found[measure] = Figure(
                own.value, own.error, training.value, baseline.value, gain.value, gain.error
            )
        return found

    def calibration_rows(self) -> list[dict[str, Any]]:
        bins = np.sum(self._calibration, axis=0).T.tolist() if self._calibration else []
        return [
            {"predicted": claimed / weight, "observed": seen / weight, "rows": amount(weight)}
            for weight, claimed, seen in bins
            if weight
        ]

    def notes(self, target: str | None) -> list[str]:
        notes = []
        if self._impossible:
            notes.append(
                f"The model gives probability 0 to {amount(self._impossible):,} of the held-out "
                f"rows{', which count as wrongly predicted' * bool(target)}. A prior avoids that."
            )
        if self._unlabelled:
            notes.append(
                f"{target!r} is blank or was set in {amount(self._unlabelled):,} of the held-out "
                "rows, which count only towards the likelihood."
            )
        return notes


def amount(weight: float) -> int | float:
    """A total weight, as a count if it is one."""
    return round(weight) if abs(weight - round(weight)) < 1e-9 else float(weight)


def _terms(values: Floats, weights: Floats) -> Floats:
    """Weighted values, and their weights. A row of no weight may be infinite."""
    counted = (weights > 0) & ~np.isnan(values)
    return np.array([np.where(counted, values, 0) * weights, counted * weights])


def _reported(measure: str, mean: Estimate) -> Estimate:
    return mean.root() if measure == "rmse" else mean
