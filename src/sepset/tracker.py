"""A filter that is fed one step at a time."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from sepset.core import options
from sepset.core.arrays import Array, ints
from sepset.core.diagnostics import Diagnostics
from sepset.core.errors import (
    DataError,
    Error,
    FormatError,
    ImpossibleEvidence,
    ModelError,
    NoExactMethod,
    TooLarge,
    suggestion,
    unknown,
)
from sepset.core.files import PathLike
from sepset.core.results import Distribution
from sepset.data.coding import Unknown
from sepset.data.frames import polars_frame, under_free_names
from sepset.formats import native
from sepset.formats.text_files import parse_file, write_file
from sepset.inference.row_engines import answer_columns, read_rows
from sepset.inference.temporal import answers, forecasts
from sepset.inference.temporal.answers import Method, follower_of
from sepset.inference.temporal.engine import Answers
from sepset.inference.temporal.exactly import Exactly
from sepset.inference.temporal.factored import Factored
from sepset.inference.temporal.fronts import Follower, Front
from sepset.inference.temporal.particles import Particles
from sepset.inference.temporal.steps import Steps
from sepset.inference.temporal.verbs import Targets, targets_in
from sepset.models.dynamic import DynamicNetwork, template_of

if TYPE_CHECKING:
    import polars as pl

_METHODS: dict[str, type[Follower]] = {
    "exact": Exactly,
    "particles": Particles,
    "factored": Factored,
}


class Moments(NamedTuple):
    mean: float
    sd: float


class Tracker:
    """Each `update` costs the same time and memory, however many came before.

    target: the variables to answer for. By default, all.
    method: as for `filter`.
    """

    def __init__(
        self, model: DynamicNetwork, target: Targets | None = None, *, method: Method = "exact"
    ) -> None:
        self.model, self._template = model, template_of(model, "Tracker")
        _ = self._template.values
        self._targets = targets_in(self._template, model.variables if target is None else target)
        self._follower, self._front = follower_of(method), Front()
        self.log_likelihood = 0.0
        """Of all the steps so far."""
        self.ess: float | None = None
        """For particles, the effective sample size at the last step."""
        nothing = Steps.blank(self._template, ints([0]))
        self._recent = {name: nothing.column(name) for name in model.column_names}
        self._answers: dict[str, Array] = {}

    @property
    def steps(self) -> int:
        return self._front.steps

    @property
    def exact(self) -> bool:
        return self._follower.exact

    def update(
        self, observed: Mapping[str, Any] | None = None, *, unknown: Unknown = "error"
    ) -> dict[str, Distribution | Moments]:
        """Take one step, at which nothing need be observed, and give the new `beliefs`.

        After an error the tracker is as it was.
        """
        if not isinstance(observed, Mapping | None):
            raise DataError("A step maps variables to their values, such as {'y': 2}.")
        cells = self._with_step(observed or {}, unknown)
        steps = self._as_steps(cells)
        at, found = ints([steps.timeline.size - 1]), answers.room_for(steps, self._targets)
        front, log_z, effective = self._follower.advance(
            self._front, steps, at, self._targets, found
        )
        if log_z[0] == -np.inf:
            raise answers.impossible_step(
                steps, int(at[0]), f"Step {self.steps + 1:,}", self.steps > 0
            )
        self._front, self.log_likelihood = front, self.log_likelihood + float(log_z[0])
        self.ess = None if np.isnan(effective) else effective
        self._recent = {name: own[-self._memory :] for name, own in cells.items()}
        self._answers = {name: table[:, -1] for name, table in found.by_target.items()}
        return self.beliefs

    @property
    def _memory(self) -> int:
        """How many of the last steps' rows are still needed."""
        return max(1, self._template.slices.order) + self._front.waiting

    def _with_step(self, observed: Mapping[str, Any], unknown: Unknown) -> dict[str, Array]:
        template, slices = self._template, self._template.slices
        spare = [name for name in template.column_names if name not in observed]
        for name in observed.keys() - set(template.column_names):
            if hint := suggestion(name, spare):
                raise DataError(f"There is no variable {name!r}.{hint}")
        now = Steps.blank(template, ints([1]))
        if observed:
            now = replace(now, rows=read_rows(template, [observed], unknown)[1])
        cells = {name: np.append(own, now.column(name)) for name, own in self._recent.items()}
        for name in slices.inputs:
            if now.blanks(name)[0]:
                raise DataError(f"The input {name!r} needs a value at every step.")
        for name in template.static_columns if self.steps else ():
            if not now.blanks(name)[0] and cells[name][-1] != cells[name][-2]:
                raise DataError(f"{name!r} is static, so it keeps what the first step gave it.")
            cells[name][-1] = cells[name][-2]
        return cells

    def _as_steps(self, cells: Mapping[str, Array]) -> Steps:
        length = len(next(iter(cells.values())))
        return Steps.blank(self._template, ints([length])).with_columns(cells)

    @property
    def beliefs(self) -> dict[str, Distribution | Moments]:
        """By target, given the steps so far: a `Distribution`, or a number's `.mean` and `.sd`."""
        if not self.steps:
            raise ModelError("The tracker has taken no step yet. Call update, or forecast.")
        states, method = self._template.layout.states, type(self._follower).__name__
        diagnostics = (
            None if self.exact else Diagnostics(method, (self.ess or 100) >= 100, self.steps)
        )
        return {
            name: Distribution(name, [states[name]], own.copy(), diagnostics=diagnostics)
            if name in states
            else Moments(float(own[0]), float(np.sqrt(own[1])))
            for name, own in self._answers.items()
        }

    def __getitem__(self, name: str) -> Any:
        if name not in (beliefs := self.beliefs):
            raise unknown("target", name, beliefs)
        return beliefs[name]

    def forecast(
        self, target: Targets, steps: int = 1, *, given: Mapping[str, Any] | None = None
    ) -> pl.DataFrame:
        """As the function `forecast`. It leaves the tracker where it is."""
        template, count = self._template, options.whole(steps, "steps", 1)
        targets = targets_in(template, target)
        past = self._as_steps(self._recent) if self.steps else Steps.blank(template, ints([1]))
        longer, first = forecasts.with_future(past, count, given)
        found = answers.room_for(longer, targets)
        forecasts.ahead(self._front, longer, first, count, targets, self._follower, found)
        columns = answer_columns(template, {n: t[:, -count:] for n, t in found.by_target.items()})
        return polars_frame(under_free_names({"ahead": np.arange(1, count + 1)}, columns) | columns)

    def save(self, path: PathLike) -> None:
        """As JSON, with its model. The file is replaced whole or not at all."""
        method = next(name for name, kind in _METHODS.items() if isinstance(self._follower, kind))
        saved = _Saved(
            native.VERSION, method, {} if self.exact else asdict(self._follower),  # type: ignore[call-overload]
            self._targets, self.steps, self.log_likelihood, self.ess,
            [dict(each) for each in self._front.sights],
            _spelt(self._front.arrays), _spelt(self._recent), _spelt(self._answers),
            native.to_document(self.model, "-inf"),
        )  # fmt: skip
        write_file(path, [msgspec.json.encode(saved).decode(), "\n"])

    @classmethod
    def load(cls, path: PathLike) -> Tracker:
        """Resume a saved tracker, which then answers as if it had never stopped."""
        return parse_file(path, cls._parse)

    @classmethod
    def _parse(cls, text: str) -> Tracker:
        try:
            saved = msgspec.convert(json.loads(text), _Saved)
            model: Any = native.from_document(saved.model)
            tracker = cls(model, saved.targets, method=_METHODS[saved.method](**saved.options))
            tracker._front = Front(saved.steps, _read(saved.arrays), tuple(saved.sights))
            recent, tracker._answers = _read(saved.recent), _read(saved.answers)
            tracker._recent = {n: recent[n].astype(own.dtype) for n, own in tracker._recent.items()}
            tracker.log_likelihood, tracker.ess = saved.log_likelihood, saved.ess
            tracker._check()
        except Error:
            raise
        except (ValueError, LookupError, TypeError) as error:
            raise FormatError(f"It is not a whole saved tracker: {error}") from None
        return tracker

    def _check(self) -> None:
        """Kernels trust the states and the lengths that they are given."""
        template, order = self._template, self._template.slices.order
        sights = min(self.steps, order) if self.exact else 0
        sound = [len(self._front.sights) == sights]
        sound += [each.keys() == self._recent.keys() for each in self._front.sights]
        for name, cells in self._recent.items():
            sound.append(cells.shape == (min(self.steps, self._memory),))
            if name in template.layout.states and sound[-1]:
                sound += ((cells >= -1) & (cells < len(template.states(name)))).tolist()
            now = (
                self._as_steps({name: cells[::-1]}).blanks(name) if sound[-1] and self.steps else ()
            )
            sound += [bool(s[name]) == b for s, b in zip(self._front.sights, now, strict=False)]
        if not all(sound):
            raise ValueError("its last steps do not suit its model.")
        if self.steps:
            again = self._as_steps(self._recent).take(ints([0]), 1)
            with suppress(ImpossibleEvidence, NoExactMethod, TooLarge):
                self._follower.advance(
                    self._front, again, ints([len(again.rows) - 1]), (), Answers()
                )

    def __repr__(self) -> str:
        return f"Tracker after {self.steps:,} steps: log-likelihood {self.log_likelihood:.6g}"


_Arrays = dict[str, tuple[tuple[int, ...], Sequence[float | str]]]


class _Saved(msgspec.Struct, forbid_unknown_fields=True):
    sepset_tracker: int
    method: str
    options: dict[str, Any]
    targets: tuple[str, ...]
    steps: int
    log_likelihood: float
    ess: float | None
    sights: list[dict[str, int]]
    arrays: _Arrays
    recent: _Arrays
    answers: _Arrays
    model: dict[str, Any]


def _spelt(arrays: Mapping[str, Array]) -> _Arrays:
    return {
        name: (own.shape, native.spelt_out(own.astype(float).ravel().tolist()))
        for name, own in arrays.items()
    }


def _read(arrays: _Arrays) -> dict[str, Array]:
    return {
        name: np.array(list(map(float, own))).reshape(shape)
        for name, (shape, own) in arrays.items()
    }
