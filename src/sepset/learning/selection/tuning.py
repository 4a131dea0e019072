"""Many validations on the same folds: a search over options, and curves."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from sepset.core import options as checks
from sepset.core.errors import ModelError, counted, listing
from sepset.core.text import labelled
from sepset.data.tables import Data
from sepset.data.timeline import SequenceColumns
from sepset.learning.selection.findings import Validation, sign, table, with_notes
from sepset.learning.selection.measures import LIKELIHOOD
from sepset.learning.selection.recipes import READING, Network, Recipe
from sepset.learning.selection.tally import amount
from sepset.learning.selection.validation import Trial

_SIZES = (0.1, 0.2, 0.4, 0.7, 1.0)
_LONGEST_LABEL = 60


@dataclass(frozen=True, repr=False, eq=False)
class Curve:
    """Validations on the same folds, side by side. Print it."""

    measure: str
    results: tuple[Validation, ...]
    rows: list[dict[str, Any]]
    verdict: str
    """Whether they show overfitting or underfitting, in words."""
    notes: tuple[str, ...]

    @property
    def table(self) -> Any:
        """A frame with a row for each of `results`."""
        return self.results[0].build(self.rows)

    def __repr__(self) -> str:
        first = self.results[0]
        facts = {"method": first.method, "target": first.target, "measure": self.measure}
        head = labelled(fact for fact in facts.items() if fact[1])
        return with_notes([head, table(self.rows), self.verdict], self.notes)


@dataclass(frozen=True, repr=False, eq=False)
class Tuning(Curve):
    best: dict[str, Any]
    """The options that did best."""
    model: Any
    """Made with those from all the rows."""


def tune(
    model: Any,
    data: Data,
    grid: Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Iterable[Any]]],
    target: str | None = None,
    *,
    measure: str | None = None,
    folds: int | None = None,
    test: float | Data | None = None,
    groups: SequenceColumns = None,
    seed: int | None = 0,
    **options: Any,
) -> Tuning:
    """Validate every combination of options on the same folds, and refit the best to all the rows.

    grid: by option, the values to try, such as `{"prior": [0.1, 1, "auto"]}`; or a list of such
        grids. The option "model" takes models to try in place of `model`.
    measure: the one to choose by. By default a target's `log_loss` or `rmse`, or else
        `log_likelihood`.

    The other arguments are those of `validate`.
    """
    settings = _combinations(grid)
    trial = Trial(settings[0].get("model", model), data, target, folds, test, groups, seed, options)
    curve, best, recipe = _compared(trial, model, settings, options, measure)
    note = "The best figure is a little too good, since it was chosen. Test on other rows."
    curve = replace(curve, notes=(*curve.notes, *[note] * (len(settings) > 1)))
    return Tuning(**vars(curve), best=best, model=recipe.make(trial.frame, lambda rows: rows))


def validation_curve(
    model: Any,
    data: Data,
    option: str,
    values: Iterable[Any],
    target: str | None = None,
    *,
    measure: str | None = None,
    folds: int | None = None,
    test: float | Data | None = None,
    groups: SequenceColumns = None,
    seed: int | None = 0,
    **options: Any,
) -> Curve:
    """The training and held-out figures at each value of one option. Otherwise as `tune`."""
    if not isinstance(option, str):
        raise ModelError(f"The option to vary is a name, such as 'prior', not {option!r}.")
    settings = _combinations({option: values})
    trial = Trial(settings[0].get("model", model), data, target, folds, test, groups, seed, options)
    return _compared(trial, model, settings, options, measure)[0]


def learning_curve(
    model: Any,
    data: Data,
    target: str | None = None,
    *,
    sizes: Iterable[float] = _SIZES,
    measure: str | None = None,
    folds: int | None = None,
    test: float | Data | None = None,
    groups: SequenceColumns = None,
    seed: int | None = 0,
    **options: Any,
) -> Curve:
    """The training and held-out figures as the training rows grow. Otherwise as `tune`.

    sizes: the shares of each fold's training rows to use. The held-out rows stay the same.
    """
    shares = sorted({checks.amount(each, "A size", 1) for each in _listed(sizes, "sizes=")})
    trial = Trial(model, data, target, folds, test, groups, seed, options)
    recipe, results = trial.recipe(model, options), list[Validation]()
    for share in shares:
        results.append(trial.run(recipe, share, f"Size {share:g}: "))
        results[-1][measure := measure or results[-1].measure]
    assert measure
    rows = []
    for share, result in zip(shares, results, strict=True):
        size = amount(np.mean([row["training_rows"] for row in result.fold_rows]).round())
        rows.append({"size": share, "rows": size} | _figures(result, measure, result.fit(measure)))
    verdict = results[-1].verdict(measure)
    if len(results) > 1:
        rise = results[-1].estimates[measure].lead(results[-2].estimates[measure], measure)
        verdict += (
            "\nThe held-out figure is still improving with more rows."
            if rise.value > np.fmax(2 * rise.error, 0)
            else "\nThe last rows added made no clear gain."
        )
    return Curve(measure, tuple(results), rows, verdict, results[-1].notes)


def _listed(values: Any, what: str) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise ModelError(f"{what} needs a list of values to try, not {values!r}.")
    if not (found := [v.item() if isinstance(v, np.generic) else v for v in values]):
        raise ModelError(f"{what} needs at least one value to try.")
    return found


def _combinations(grid: Any) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    for each in grid if isinstance(grid, list | tuple) and grid else [grid]:
        if not isinstance(each, Mapping):
            raise ModelError(
                f"A grid maps options to their values, as in {{'prior': [0.1, 1]}}, not {each!r}."
            )
        if shared := [name for name in each if name in (*READING, "folds", "test", "groups")]:
            raise ModelError(f"{shared[0]}= says what the rows are, so it cannot be varied.")
        values = (_listed(values, f"The option {name!r}") for name, values in each.items())
        found += [dict(zip(each, chosen, strict=True)) for chosen in product(*values)]
    return found


def _compared(
    trial: Trial,
    model: Any,
    settings: Sequence[Mapping[str, Any]],
    options: Mapping[str, Any],
    measure: str | None,
) -> tuple[Curve, dict[str, Any], Recipe]:
    """With the best of the settings, and its recipe."""
    recipes, results = list[Recipe](), list[Validation]()
    for setting in settings:
        own = {**options, **setting}
        recipes.append(trial.recipe(own.pop("model", model), own))
    for number, recipe in enumerate(recipes, 1):
        results.append(trial.run(recipe, label=f"Setting {number} of {len(recipes)}: "))
        results[0][measure := measure or results[0].measure]
        _require_comparable(trial, results[0], results[-1], measure)
    assert measure
    merits = [sign(measure) * result[measure].held_out for result in results]
    best = int(np.argmax(np.nan_to_num(merits, nan=-np.inf)))
    fits = [_beside(result, results[best], measure) for result in results]
    labels = _labels(settings)
    rows = [
        label | _figures(result, measure, fit)
        for label, result, fit in zip(labels, results, fits, strict=True)
    ]
    curve = Curve(measure, tuple(results), rows, _verdict(labels, fits), results[best].notes)
    return curve, dict(settings[best]), recipes[best]


def _require_comparable(trial: Trial, first: Validation, other: Validation, measure: str) -> None:
    """Leaving out a column, or making fewer bins, raises a likelihood without helping."""
    ours, theirs = (trial.columns(each.models[0]) for each in (first, other))
    names = [*(ours | theirs)] if measure == LIKELIHOOD else [str(trial.target)]
    if differing := [
        n
        for n in names
        if n not in ours or n not in theirs or set(map(str, ours[n])) != set(map(str, theirs[n]))
    ]:
        raise ModelError(
            f"The models differ in whether and how they have {listing(differing, 5)}, so their "
            f"{measure} cannot be compared. Choose by a target that they all treat alike."
        )


def _beside(result: Validation, best: Validation, measure: str) -> str:
    if result is best:
        return "best"
    behind = best.estimates[measure].lead(result.estimates[measure], measure)
    if behind.value <= np.nanmax([behind.error, best[measure].error, 0]):
        return "as good"
    closer = sign(measure) * (result[measure].training - best[measure].training) >= 0
    return "overfits" if closer else "underfits"


def _figures(result: Validation, measure: str, fit: str) -> dict[str, Any]:
    found = result[measure]._asdict()
    return {n: found[n] for n in ("held_out", "error", "training", "baseline")} | {"fit": fit}


def _labels(settings: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """An option's values stay as they are if they suit one column of a frame."""
    columns = {}
    for name in dict.fromkeys(name for setting in settings for name in setting):
        values = [setting.get(name) for setting in settings]
        kinds = {type(value) for value in values if value is not None}
        columns[name] = values if kinds <= {int, float} else list(map(_label, values))
    return [{name: columns[name][row] for name in columns} for row in range(len(settings))]


def _label(value: Any) -> str:
    if isinstance(value, Network):
        text = "; ".join(f"{parent} -> {child}" for parent, child in value.arcs) or "no arcs"
        return text if len(text) <= _LONGEST_LABEL else counted(len(value.arcs), "arc")
    return "" if value is None else str(getattr(value, "__name__", value))[:_LONGEST_LABEL]


def _verdict(labels: Sequence[Mapping[str, Any]], fits: Sequence[str]) -> str:
    def named(fit: str) -> str:
        chosen = (label for label, own in zip(labels, fits, strict=True) if own == fit)
        texts = (
            " ".join(f"{n}={v}" for n, v in label.items() if v not in (None, "")) or "the default"
            for label in chosen
        )
        return listing(texts, 4, quoted=False)

    sentences = {
        "best": "The best is {}.",
        "as good": "Within a standard error of it: {}.",
        "overfits": "Overfitting, better on the training rows and worse on others: {}.",
        "underfits": "Underfitting, worse on both: {}.",
    }
    return "\n".join(text.format(named(fit)) for fit, text in sentences.items() if fit in fits)
