"""`choose_states`: how many states a hidden variable should have."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf, sqrt
from typing import Any, Generic, Literal, NamedTuple

import numpy as np

from sepset.core import options, progress
from sepset.core.arrays import Floats
from sepset.core.errors import ImpossibleEvidence, ModelError, counted
from sepset.core.text import grid, printable
from sepset.data.tables import Data
from sepset.learning.parameters.observations import Observations
from sepset.learning.selection import state_scores
from sepset.learning.selection.ladder import Ladder, Move, Problem, Score
from sepset.models.dynamic import Fitted, as_model

Criterion = Literal["bic", "cheeseman-stutz", "held-out"]

_TITLES = {"bic": "BIC", "cheeseman-stutz": "Cheeseman-Stutz", "held-out": "held out"}
_PATIENCE = 2
"""Counts to try beyond the best."""
_MOST = 30
_FOLD_RESTARTS = 4


class Trial(NamedTuple):
    """The best fit with one number of states."""

    states: int
    log_likelihood: float
    free_parameters: int
    score: float
    """By the criterion. Higher is better."""
    found_by: Move


@dataclass(frozen=True, repr=False)
class StateChoice(Generic[Fitted]):
    """The number of states that was chosen, and the others that were tried. Print it."""

    variable: str
    criterion: Criterion
    count: int
    table: tuple[Trial, ...]
    models: dict[int, Fitted]
    """Fitted to all the data, by count."""
    notes: tuple[str, ...]

    @property
    def model(self) -> Fitted:
        return self.models[self.count]

    def to_text(self) -> str:
        """Without the notes."""
        header = ["states", "log-likelihood", "parameters", _TITLES[self.criterion], "found by", ""]
        rows = (
            (count, f"{fit:,.4f}", size, f"{score:,.4f}", move, "<- chosen" * (count == self.count))
            for count, fit, size, score, move in self.table
        )
        title = f"{printable(self.variable)}: {counted(self.count, 'state')}"
        return f"{title}\n{grid(header, rows, len(self.table), len(self.table))}"

    def __repr__(self) -> str:
        return with_notes(self.to_text(), [*self.notes, *self.model.report.notes])


def with_notes(text: str, notes: Iterable[str]) -> str:
    return "\n".join([text, *(f"Note: {printable(note)}" for note in notes)])


def choose_states(
    model: Fitted,
    data: Data,
    variable: str,
    counts: Iterable[int] | None = None,
    *,
    criterion: Criterion = "bic",
    folds: int = 5,
    seed: int | None = 0,
    **fitting: Any,
) -> StateChoice[Fitted]:
    """Fit the model with several numbers of states for a hidden variable, and choose one.

    Each count is fitted from fresh starts, by splitting a state of the count below, and by merging
    two of the count above. Any states and tables that the model gives the variable are dropped.

    counts: those to try, such as `range(2, 7)`. By default, from 1 until two more do not help.
    criterion: "bic"; "cheeseman-stutz", which approximates the marginal likelihood more closely;
        or "held-out", which takes the fewest states whose cross-validated log-likelihood, over
        `folds` folds, is within a standard error of the best.
    fitting: any option of `fit` but `validation`.
    """
    options.choice(criterion, "criterion", _TITLES)
    wanted, random = _checked(counts), options.generator(seed)
    problem = Problem(model, data, variable, fitting)
    score = state_scores.cheeseman_stutz if criterion == "cheeseman-stutz" else state_scores.bic
    whole = Ladder(
        problem, lambda count: (problem.observations(count), score), problem.settings, random
    )
    judges: list[Ladder] = [whole]
    if criterion == "held-out":
        judges = list(_fold_ladders(problem, options.whole(folds, "folds", 2), random))
    _search(list(dict.fromkeys([whole, *judges])), judges, wanted)
    scores, best = _scores(judges), _best(judges)
    if scores[best].sum() == -inf:
        raise ImpossibleEvidence(
            "With every count, some held-out row is impossible. Use a prior, such as the default "
            "'auto', and check that no structural zero or fixed table rules the row out."
        )
    table = tuple(
        Trial(count, fit.log_likelihood, fit.free_parameters, float(scores[count].sum()), rung.move)
        for count, rung in whole.rungs.items()
        for fit in [rung.model.report]
    )
    notes = list(_notes(table, best))
    if variable in whole.rungs[best].model.masked:
        notes.append(masked_note(variable))
    models = {count: as_model(rung.model) for count, rung in whole.rungs.items()}
    return StateChoice(variable, criterion, best, table, models, tuple(notes))


def masked_note(variable: str) -> str:
    return f"The variable {variable!r} is hidden, so its column was not used."


def _checked(counts: Iterable[int] | None) -> list[int] | None:
    if counts is None:
        return None
    if not isinstance(counts, Iterable) or not (listed := list(counts)):
        raise ModelError(f"counts= lists those to try, such as range(2, 7), not {counts!r}.")
    return sorted({options.whole(count, "A number of states", 1) for count in listed})


def _fold_ladders(problem: Problem, count: int, random: np.random.Generator) -> Iterator[Ladder]:
    """Each has a search of its own, since a start from all the rows has seen the held-out ones."""
    folds = state_scores.Folds(problem.observations(2), count, random)

    def rows(fold: int, states: int) -> tuple[Observations, Score]:
        return folds.rows(fold, problem.observations(states))

    settings = replace(problem.settings, restarts=problem.settings.restarts or _FOLD_RESTARTS)
    return (Ladder(problem, partial(rows, fold), settings, random) for fold in range(count))


def _search(ladders: Sequence[Ladder], judges: Sequence[Ladder], wanted: list[int] | None) -> None:
    tried, merged = ladders[0].rungs, 1

    def find(count: int, move: Move) -> None:
        progress.report(f"Trying {counted(count, 'state')}")
        for ladder in ladders:
            ladder.find(count, move)

    def is_enough() -> bool:
        return max(tried) >= _best(judges) + _PATIENCE

    counts = wanted or range(1, _MOST + 1)
    for count in counts:
        find(count, "fresh")
        if count - 1 in tried:
            find(count, "split")
        if count == counts[-1] or (not wanted and is_enough()):
            for fewer in range(count - 1, merged, -1):
                if fewer in tried and fewer + 1 in tried:
                    find(fewer, "merge")
            merged = max(1, count - 1 - _PATIENCE)
            if is_enough():  # Merging may have moved the best count up.
                return


def _scores(judges: Sequence[Ladder]) -> dict[int, Floats]:
    return {n: np.array([each.rungs[n].score for each in judges]) for n in judges[0].rungs}


def _best(judges: Sequence[Ladder]) -> int:
    """Spare states hardly change a held-out likelihood, so its highest is a matter of luck."""
    scores = _scores(judges)
    top = max(scores, key=lambda count: scores[count].sum())
    if len(judges) == 1:
        return top
    for count in (each for each in scores if np.isfinite(scores[each]).all()):
        behind = scores[top] - scores[count]
        if behind.mean() <= behind.std(ddof=1) / sqrt(len(judges)):
            return count
    return top


def _notes(table: Sequence[Trial], best: int) -> Iterator[str]:
    if (top := max(table, key=lambda each: each.score).states) != best:
        yield f"{top} states score higher than {best}, but by less than a standard error."
    if len(table) > 1 and best == table[-1].states:
        yield f"{best} is the most states that were tried, so more may be better."
    if len(table) > 1 and 1 < best == table[0].states:
        yield f"{best} is the fewest states that were tried, so fewer may be better."
