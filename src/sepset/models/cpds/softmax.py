"""Logistic and softmax regression, as CPDs.

The features are a one, and then for each parent its number or a flag for each state but its first.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np

from sepset.core import options
from sepset.core.arrays import Array, Flags, Floats, Ints, log_sum
from sepset.core.compiler import kernel
from sepset.core.errors import ModelError, counted, listing
from sepset.core.pointers import addresses_of, floats_at
from sepset.core.text import MOST_ROWS, figure, grid
from sepset.models.cpds.density import Density
from sepset.models.cpds.newton import Newtonian, Quadratic
from sepset.models.cpds.protocol import CPD, Cases

_CELLS_AT_ONCE = 1 << 17


@kernel
def _add_products(weights: Floats, addresses: Ints, centres: Floats, scores: Floats) -> None:
    """Add to each state's scores its weighted sum of the columns."""
    for column in range(addresses.size):
        numbers, centre = floats_at(addresses[column]), centres[column]
        for state in range(len(weights)):
            weight, out = weights[state, column], scores[state]
            for row in range(out.size if weight else 0):
                out[row] += weight * (numbers[row] - centre)


class Softmax(Newtonian):
    """Each state's probability is in proportion to exp(intercept + the parents' weighted sum).

    weights: by parent, a list with a weight for each of the variable's states. A numeric parent's
        is multiplied by its value, and a parent of two states has it in its second. Any discrete
        parent can have a mapping from its states to such lists, in which an absent state has zeros.
    intercept: such a list.
    l1, l2: `fit` maximises the log-likelihood - l1 sum |weight| - l2/2 sum weight^2.
    centre: by numeric parent, a number to subtract from it first.
    """

    kind = "softmax"
    numeric = by_configuration = False
    learned = ("weights", "intercept", "centre")
    _FIXED_SCORES: ClassVar[int] = 0
    """How many of the first states score zero."""

    def __init__(
        self,
        weights: Mapping[str, Any] | None = None,
        intercept: Any = None,
        *,
        l1: float = 0.0,
        l2: float = 0.0,
        centre: Mapping[str, float] | None = None,
    ) -> None:
        if not isinstance(weights, Mapping | None) or not isinstance(centre, Mapping | None):
            raise ModelError(f"{type(self).__name__} takes its weights and centres by parent.")
        l1, l2 = options.amount(l1, "l1"), options.amount(l2, "l2")
        super().__init__(
            weights=weights,
            intercept=intercept,
            l1=l1 or None,
            l2=l2 or None,
            centre=centre or None,
        )

    def read(self) -> None:
        family, given = self.family, self._given
        self._scores = len(self.states) - self._FIXED_SCORES
        if self._FIXED_SCORES and self._scores != 1:
            raise ModelError(
                f"For a Logistic, {self.name!r} needs two states, but has "
                f"{counted(len(self.states), 'state')}. Declare both, or use Softmax."
            )
        sizes = (len(states) - 1 if states else 1 for states in family.domains[:-1])
        self._first = list(accumulate(sizes, initial=1))
        self._measure(1, self._first[-1] * self._scores)
        self._centre = np.zeros(len(self.parents))
        self._numeric = [
            first for first, own in zip(self._first, family.domains, strict=True) if not own
        ]
        """The features that are numbers."""
        for name, centre in given.get("centre", {}).items():
            self._centre[family.parent_axis(name, self.title)] = family.finite(
                centre, (), "a centre"
            )
        if not given.keys() & {"weights", "intercept"}:
            return
        weights, matrix = given.get("weights", {}), np.zeros((self._first[-1], self._scores))
        for name in weights:
            family.parent_axis(name, self.title)
        if lacking := [name for name in self.parents if name not in weights]:
            raise ModelError(f"In {self.title}, weights has no entry for {listing(lacking)}.")
        matrix[0] = self._vector(given["intercept"], "the intercept") if "intercept" in given else 0
        for first, name, states in zip(self._first, self.parents, family.domains, strict=False):
            entry, what = weights[name], f"the weight of {name!r}"
            if not states or (len(states) == 2 and not isinstance(entry, Mapping)):
                matrix[first] = self._vector(entry, what)
                continue
            if not isinstance(entry, Mapping):
                raise ModelError(f"In {self.title}, {what} is a mapping from {listing(states)}.")
            by_state = np.zeros((len(states), self._scores))
            for state, each in entry.items():
                by_state[states.position(state, name, f"in {self.title}")] = self._vector(
                    each, what
                )
            matrix[0] += by_state[0]
            matrix[first : first + len(states) - 1] = by_state[1:] - by_state[0]
        self._set(matrix)

    def _vector(self, entry: Any, what: str) -> Floats:
        return self.family.finite(entry, () if self._FIXED_SCORES else (self._scores,), what)

    @property
    def _numeric_centres(self) -> Floats:
        return self._centre[[not states for states in self.family.domains[:-1]]]

    @property
    def _matrix(self) -> Floats:
        return self.start().reshape(-1, self._scores)

    def written(self) -> dict[str, Any]:
        rows = (self._matrix[:, 0] if self._FIXED_SCORES else self._matrix).tolist()
        weights = {
            name: rows[first]
            if len(own) in (0, 2)
            else dict(zip(own[1:], rows[first:], strict=False))
            for first, name, own in zip(
                self._first, self.parents, self.family.domains, strict=False
            )
        }
        centre = {name: c for name, c in zip(self.parents, self._centre.tolist(), strict=True) if c}
        found = self.settings() | {"weights": weights, "intercept": rows[0]}
        return found | ({"centre": centre} if centre else {})

    @property
    def needs_shape(self) -> bool:
        return not self.has_values and bool(self.family.numeric_parents)

    def shaped(self, cases: Cases, weights: Floats) -> CPD:
        # Beside an intercept, a parent that is huge and hardly varies would drown in rounding.
        centre = {}
        for name, column in zip(self.family.numeric_parents, cases.numbers, strict=True):
            known = column[~np.isnan(column)]
            if known.size and abs(known.mean()) > 1e3 * known.std():
                centre[name] = float(known.mean())
        return type(self)(**self.settings(), centre=centre).bind(self.family)

    def _discrete(self, cases: Cases) -> Iterator[tuple[slice, Array]]:
        """Each discrete parent's features, and its states."""
        axes = (axis for axis, own in enumerate(self.family.domains[:-1]) if own)
        for axis, states in zip(axes, cases.states, strict=False):
            yield slice(*self._first[axis : axis + 2]), states

    def _log_probabilities(self, cases: Cases) -> Floats:
        """(state, option, row), in which the last two may have length one."""
        matrix = np.pad(self._matrix, [(0, 0), (self._FIXED_SCORES, 0)]).T
        # Parts that depend on the option alone or the row alone are summed apart, which is cheap.
        parts = [matrix[:, :1, None], np.zeros((1, 1, 1))]
        for features, values in self._discrete(cases):
            term = np.hstack([np.zeros((len(matrix), 1)), matrix[:, features]]).take(values, axis=1)
            parts[values.shape[1] > 1] = parts[values.shape[1] > 1] + term
        if self._numeric:
            linear, own = np.zeros((len(matrix), cases.rows)), matrix[:, self._numeric]
            inputs = addresses_of(cases.numbers)
            _add_products(np.ascontiguousarray(own), inputs, self._numeric_centres, linear)
            parts[1] = parts[1] + linear[:, None]
        scores = parts[0] + parts[1]
        logs: Floats = scores - log_sum(scores, 0, keep=True)
        return logs

    def conditional(self, cases: Cases) -> Floats:
        probabilities = np.exp(self._log_probabilities(cases)[:, 0].T)
        return np.broadcast_to(probabilities, (cases.rows, len(self.states)))

    def log_density(self, cases: Cases) -> Floats:
        logs = np.take_along_axis(
            self._log_probabilities(cases), cases.states[-1][None].astype(int), 0
        )[0]
        return np.array(np.broadcast_to(logs, (cases.options, cases.rows)))

    def statistics(self, cases: Cases, weights: Floats) -> Floats:
        statistics, quadratic = self._blank()
        weights = weights if weights.size else np.ones((cases.options, cases.rows))
        step = 1 + _CELLS_AT_ONCE // (self._first[-1] * cases.options)
        for rows in (slice(start, start + step) for start in range(0, cases.rows, step)):
            self._add_statistics(cases.only(rows), weights[:, rows], quadratic)
        return statistics

    def _add_statistics(self, cases: Cases, weights: Floats, quadratic: Quadratic) -> None:
        count, shape, kept = self._first[-1], weights.shape, weights.reshape(-1) > 0
        features = np.ones((count, *shape))
        for own, states in self._discrete(cases):
            features[own] = states == np.arange(1, own.stop - own.start + 1)[:, None, None]
        for place, column, centre in zip(
            self._numeric, cases.numbers, self._numeric_centres, strict=True
        ):
            np.subtract(column, centre, out=features[place])
        seen = cases.states[-1] == np.arange(len(self.states))[:, None, None]

        def flat(array: Array) -> Array:
            whole = np.broadcast_to(array, (len(array), *shape)).reshape(len(array), -1)
            return whole if kept.all() else whole[:, kept]

        features, logs, seen = flat(features), flat(self._log_probabilities(cases)), flat(seen)
        [weight], chances = flat(weights[None]), np.exp(logs[self._FIXED_SCORES :])
        quadratic.weight[:] += weight.sum()
        quadratic.height[:] += (logs * seen * weight).sum()
        gradient = quadratic.gradient.reshape(count, -1)
        gradient += features @ ((seen[self._FIXED_SCORES :] - chances) * weight).T
        # With even odds, a row's information on a weight is a quarter of its feature squared.
        quadratic.sums[:] += (features @ weight / 2).repeat(self._scores)
        quadratic.squares[:] += (np.einsum("fn,fn,n->f", features, features, weight) / 4).repeat(
            self._scores
        )
        curvature = quadratic.curvature.reshape(count, self._scores, count, self._scores)
        for a, first in enumerate(chances):
            for b, second in enumerate(chances[: a + 1]):
                scaled = features * np.sqrt(weight * first * np.abs((a == b) - second))
                block = (scaled @ scaled.T) * (1 if a == b else -1)
                curvature[:, a, :, b] += block
                curvature[:, b, :, a] += block * (a != b)

    def _shrunk(self) -> Flags:
        return np.arange(self.size) >= self._scores

    def _metric(self, quadratic: Quadratic) -> Floats:
        """One row's curvature at even odds, were the parents independent."""
        own = slice(None, None, self._scores)
        means = (
            quadratic.sums[0, own] / quadratic.weight[0]
            if quadratic.weight[0]
            else np.zeros(self._first[-1])
        )
        means[0], variances = 0.5, (quadratic.information() * self._shrunk())[own]
        return np.kron(np.diag(variances) + np.outer(means, means), np.eye(self._scores)).astype(
            float
        )

    def _penalties(self) -> tuple[float, float]:
        return self._given.get("l1", 0.0), self._given.get("l2", 0.0)

    def imagine(
        self, statistics: Floats, rows: float | None, like: Density | None = None
    ) -> Floats:
        # By default one row, which keeps the weights finite where the classes can be told apart.
        rows = float(not any(self._penalties())) if rows is None else rows
        imagined, quadratic = self._blank()
        quadratic.origin[:] = like.start() if like else 0
        quadratic.curvature[:] = rows * self._metric(self._quadratic(statistics))
        return imagined

    def free_parameters(self) -> int:
        return self._first[-1] * (len(self.states) - 1)

    def notes(self, statistics: Floats) -> Iterator[str]:
        quadratic = self._quadratic(statistics)
        if len(self.states) > 1 and -quadratic.height[0] < 1e-6 * quadratic.weight[0]:
            yield (
                f"The parents of {self.name!r} tell its states apart perfectly, so the data puts "
                "no bound on its weights. Use a prior, such as the default."
            )

    def to_text(self, most_rows: int = MOST_ROWS) -> str:
        names = ["intercept"]
        for name, states, centre in zip(
            self.parents, self.family.domains, self._centre, strict=False
        ):
            shifted = f"{name} - {figure(centre)}" if centre else name
            names += [f"{name}={state}" for state in states[1:]] if states else [shifted]
        rows = ((name, *map(figure, row)) for name, row in zip(names, self._matrix, strict=True))
        header = ["weight", *(f"{self.name}={s}" for s in self.states[self._FIXED_SCORES :])]
        return grid(header, rows, len(names), most_rows)


class Logistic(Softmax):
    """The log-odds of the second of two states are the intercept plus the parents' weighted sum.

    The arguments are those of `Softmax`, with one number in place of each list.
    """

    kind = "logistic"
    _FIXED_SCORES = 1
