"""`validate`: how a model does on rows that it has not seen."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from sepset.core import options as checks
from sepset.core import progress
from sepset.core.arrays import Ints
from sepset.core.bins import Intervals
from sepset.core.errors import DataError, ModelError, counted, listing
from sepset.core.states import States
from sepset.data.frames import Frame
from sepset.data.tables import Data, as_frame
from sepset.data.timeline import SequenceColumns, Timing, read_timeline
from sepset.learning.selection import measures
from sepset.learning.selection.findings import Validation
from sepset.learning.selection.recipes import READING, AsItStands, Function, Network, Recipe, Refit
from sepset.learning.selection.refitting import remembered
from sepset.learning.selection.searches import Learn, Relearn, was_learned
from sepset.learning.selection.splits import Fold, Units, classes_in
from sepset.learning.selection.tally import Tally
from sepset.models.dynamic import network_of
from sepset.models.network import BayesianNetwork

DEFAULT_FOLDS = 5


def validate(
    model: Network | str | Callable[..., Network],
    data: Data,
    target: str | None = None,
    *,
    folds: int | None = None,
    test: float | Data | None = None,
    groups: SequenceColumns = None,
    refit: bool = True,
    seed: int | None = 0,
    **options: Any,
) -> Validation:
    """Cross-validate: make the model from some rows, and score it on the others, beside a baseline.

    model: a network, whose values and bins are fitted afresh in each fold; "learn", to learn the
        arcs there too; or a function from a table to a fitted network.
    target: a variable to predict from the others. Each fold gets its share of each class.
    folds: how many; by default 5.
    test: instead of folds, a share of the rows to hold out, or another table.
    groups: columns, such as a patient's number, whose rows stay together. Sequences always do.
    refit: False scores a fitted network as it stands, on rows that must be new to it.
    options: those of `fit`, or of `learn`. A function gets all but `seed`, `sequence`, `time`,
        `step`, `weights`, `interventions` and `unknown`, which say how to divide and score rows.
    """
    trial = Trial(model, data, target, folds, test, groups, seed, options, refit=refit)
    return trial.run(trial.recipe(model, options))


class Trial:
    """A table and one way to hold rows out of it, which stays the same for every model tried."""

    def __init__(
        self,
        model: Any,
        data: Data,
        target: str | None,
        folds: int | None,
        test: float | Data | None,
        groups: SequenceColumns,
        seed: int | None,
        options: Mapping[str, Any],
        *,
        refit: bool = True,
    ) -> None:
        if test is not None and folds is not None:
            raise ModelError("Give folds= or test= (--folds or --test), not both.")
        if not refit and (test is not None or folds is not None):
            raise ModelError("With refit=False (--no-refit) all the data is the test, in no folds.")
        self._count = checks.whole(DEFAULT_FOLDS if folds is None else folds, "folds", 2)
        self._share = checks.fraction(test, "test") if isinstance(test, Real) else None
        self._seed, self._refit, self.target = _whole_seed(seed), refit, target
        self._groups = Timing.of(groups, None, None).sequence
        names = [*getattr(model, "column_names", ()), *([str(target)] if target else [])]
        frame = as_frame(data, names)
        first = self._unsettled(model, frame, options)
        timing = first.timing
        self.frame = frame = timing.frame_of(frame, ()) if timing else frame
        self._reading = {name: first.options[name] for name in READING if name in first.options}
        if timing and timing.time:  # A fold's own times may suggest a longer step.
            timing = read_timeline(frame, timing).timing
            self._reading["step"] = timing.step
        units = partial(Units.of, timing=timing, weights=self._reading.get("weights"))
        classes = None if target is None else classes_in(frame, frame.require(target, "the target"))
        self.units = self._scored = units(frame, groups=groups, classes=classes)
        if test is not None and self._share is None:
            other = (timing or Timing()).frame_of(test, frame.names)
            grouped = all(map(other.header, self._groups))
            with _in_test_table():
                self._scored = units(other, groups=groups if grouped else None)

    def _unsettled(self, model: Any, frame: Frame, options: Mapping[str, Any]) -> Recipe:
        options = {"seed": self._seed, **options}
        return _recipe_for(model, frame, options, self._groups, refit=self._refit)

    @property
    def _test(self) -> Frame | None:
        return None if self._scored is self.units else self._scored.frame

    def recipe(self, model: Any, options: Mapping[str, Any]) -> Recipe:
        recipe = self._unsettled(model, self.frame, {**options, **self._reading})
        recipe.settle(self.frame, self._test)
        return recipe

    def _folds(self) -> Iterator[Fold]:
        units, random = self.units, checks.generator(self._seed)
        if self._share is not None:
            yield Fold(*units.parts([1 - self._share, self._share], random))
        elif self._test or not self._refit:
            yield Fold(units.copies, self._scored.copies)
        else:
            yield from units.folds(self._count, random)

    def _thinned(self, copies: Ints, share: float, number: int) -> Ints:
        """A share of a fold's training part. Of steps, it is the latest."""
        random = np.random.default_rng([self._seed, number])
        kept = list(self.units.deal([1 - share, share], random, copies))[1]
        if not self.units.weights(kept).any():
            raise DataError(f"A share of {share:g} of the training rows is none. Raise sizes=.")
        return kept

    def run(self, recipe: Recipe, share: float = 1.0, label: str = "") -> Validation:
        """`share` is how much of each fold's training rows to use."""
        units, scored, reading = self.units, self._scored, self._reading
        tally, models = Tally(scored), []
        for number, (training, held_out) in enumerate(self._folds()):
            progress.report(f"{label}Fold {number + 1}")
            training = training if share == 1 else self._thinned(training, share, number)
            models.append(recipe.make(self.frame, partial(units.rows, training)))
            network = network_of(models[-1])
            own = seen = measures.scores(network, self.frame, self.target, reading)
            if self._test:
                _require_same_columns(network, self.frame, self._test)
                with _in_test_table():
                    own = measures.scores(network, self._test, self.target, reading)
            baseline = measures.independent(network, units.rows(training), reading)
            plain = measures.scores(baseline, scored.frame, self.target, reading)
            tally.add(own, plain, held_out, seen, units.weights(training) * self._refit)
        figures, calibration = tally.figures(), tally.calibration_rows()
        if self.target is not None and not calibration:
            raise DataError(f"No held-out row shows the target {self.target!r}.")
        states = self.columns(models[0]).get(self.target or "")
        notes = [*self.frame.notes, *(self._test.notes if self._test else ()), *recipe.notes]
        notes += [*_notes_of_fits(models if self._refit else ()), *tally.notes(self.target)]
        if units.counts_column and self._refit and not self._test:
            notes.append(
                f"The whole numbers in {units.counts_column!r} count as that many independent "
                f"{units.noun}s, of which some were learned from and some held out. If they are "
                "survey weights, the figures are too good: scale them to a mean of 1."
            )
        if isinstance(states, Intervals):
            notes.append(
                f"The target is binned, so its bins are the classes. For its error as a number, "
                f"give types={{{self.target!r}: 'continuous'}} (--type {self.target}=continuous)."
            )
        return Validation(
            method=self._method,
            target=self.target,
            figures=figures,
            models=tuple(models),
            notes=tuple(dict.fromkeys(notes)),
            estimates={measure: tally.estimate(measure) for measure in figures},
            fold_rows=tally.fold_rows,
            calibration_rows=calibration,
            calibrated=_calibrated(self.target, states),
            build=partial(frame_of_rows, self.frame.take(np.arange(0))),
        )

    def columns(self, model: Network) -> dict[str, States]:
        return measures.explained(network_of(model), self._scored.frame)

    @property
    def _method(self) -> str:
        units, size = self.units, _size(self.units)
        if not self._refit:
            return f"the model as it stands, on {size}"
        if self._test:
            return f"fitted to {size}, tested on {_size(self._scored)}"
        if self._share is not None:
            return f"{'the last ' * units.in_order}{self._share * 100:.3g}% of {size} held out"
        if units.in_order:
            return f"{self._count} blocks of {size}, each after fitting to the steps before it"
        return f"{self._count}-fold cross-validation of {size}"


def _recipe_for(
    model: Any, frame: Frame, options: Mapping[str, Any], groups: Sequence[str], *, refit: bool
) -> Recipe:
    if isinstance(model, Network):
        network = network_of(model)
        options = remembered(network, frame) | dict(options)
        if not refit:
            return AsItStands(network, options)
        if was_learned(network):
            return Relearn(network, options, groups)
        return Refit(network, options)
    if not refit:
        raise ModelError("refit=False needs a network with all its values.")
    if isinstance(model, str) and model == "learn":
        return Learn(options, groups)
    if callable(model) and not isinstance(model, type):
        return Function(model, options)
    raise ModelError(
        "The model to check is a BayesianNetwork, a DynamicNetwork, the word 'learn', or a "
        f"function from a table to a fitted network, not "
        f"{repr(model) if isinstance(model, str) else f'a {type(model).__name__}'}."
    )


def _whole_seed(seed: object) -> int:
    """A number, since every model tried deals the folds again."""
    random = checks.generator(seed)
    return seed if isinstance(seed, int) else int(random.integers(1 << 62))


@contextmanager
def _in_test_table() -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"In the test table: {error}") from None


def _require_same_columns(network: BayesianNetwork, frame: Frame, test: Frame) -> None:
    ours, theirs = (measures.explained(network, each) for each in (frame, test))
    if lacking := [name for name in ours if name not in theirs]:
        raise DataError(f"The test table has no column {listing(lacking)}, which the data has.")
    if extra := [name for name in theirs if name not in ours]:
        raise DataError(f"Only the test table has a column for the hidden {listing(extra)}.")


def _size(units: Units) -> str:
    text, weight = counted(units.frame.height, "row"), units.weights(units.copies).sum()
    if units.noun in ("sequence", "group"):
        text += f" in {counted(len(units.copies), units.noun)}"
    return text if weight == units.frame.height else f"{text} (total weight {weight:,.10g})"


def _calibrated(target: str | None, states: States | None) -> str:
    if not states:
        return f"normal intervals around the predicted {target}"
    return f"P({target}={states[1]})" if len(states) == 2 else f"P(the best state of {target})"


def _notes_of_fits(models: Sequence[Network]) -> list[str]:
    """Those that every fold has, since the others are accidents of the split."""
    reports = [model.report for model in models if model.is_fitted]
    notes = [n for first in reports[:1] for n in first.notes if all(n in r.notes for r in reports)]
    if stopped := sum(not report.converged for report in reports):
        notes.append(f"The fit stopped before it converged in {counted(stopped, 'fold')}.")
    return notes


def frame_of_rows(like: Frame, rows: Sequence[Mapping[str, Any]]) -> Any:
    return like.build({name: [row[name] for row in rows] for name in rows[0]}, aligned=False)
