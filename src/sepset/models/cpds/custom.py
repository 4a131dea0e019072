"""A user's own distribution, from its log-density and a way to sample it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from inspect import signature
from itertools import combinations
from typing import Any, ClassVar

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints
from sepset.core.errors import ModelError, listing
from sepset.core.text import MOST_ROWS
from sepset.models.cpds.density import Density
from sepset.models.cpds.integration import Integral
from sepset.models.cpds.newton import Newtonian
from sepset.models.cpds.protocol import CPD, Cases

_DRAWS = 1000


class Custom(Newtonian):
    """Subclass it, and define `log_pdf` and `sample`. Both work on whole arrays.

    Instances take their parameters by name: each one number, or a mapping from the discrete
    parents' states. `fit` starts from those, and learns the ones that `bounds` lists.
    """

    kind = ""
    bounds: ClassVar[Mapping[str, tuple[float, float]]] = {}
    """By parameter to learn, the numbers that it lies between."""

    def log_pdf(self, x: Any, *parents: Any, **parameters: Any) -> Any:
        """ln of the density at `x`, given the numeric parents in order."""
        raise ModelError(f"{type(self).__name__} must define log_pdf(x, *parents, **parameters).")

    def sample(self, random: np.random.Generator, *parents: Any, **parameters: Any) -> Any:
        """One draw for each entry of the arrays, which all have the same length."""
        raise ModelError(
            f"{type(self).__name__} must define sample(random, *parents, **parameters)."
        )

    def read(self) -> None:
        if lacking := [name for name in self.bounds if name not in self._given]:
            raise ModelError(
                f"Give {self.title} a value, if only to start from, for {listing(lacking)}."
            )
        inputs = self.family.numeric_parents
        for method in (self.log_pdf, self.sample):
            try:
                signature(method).bind(None, *inputs, **self._given)
            except TypeError as error:
                raise ModelError(
                    f"The {method.__name__} of {self.title} must take its numeric parents "
                    f"({listing(inputs) or 'none'}) and then {listing(self._given) or 'nothing'}: "
                    f"{error}."
                ) from None
        tables = {name: self.family.by_state(each, name) for name, each in self._given.items()}
        self._constants = {name: tables[name] for name in tables if name not in self.bounds}
        self._low, self._high = np.array([*self.bounds.values()], float).reshape(-1, 2).T
        self._measure(self.configuration_count, len(self.bounds))
        self._set(np.array([tables[name] for name in self.bounds]).T)
        if not self.is_valid():
            raise ModelError(
                f"In {self.title}, a parameter is not strictly within {dict(self.bounds)}."
            )

    def _tables(self, parts: Floats | None = None) -> dict[str, Floats]:
        parts = self.start().reshape(self._blocks, self._width) if parts is None else parts
        return dict(zip(self.bounds, parts.T, strict=True)) | self._constants

    def written(self) -> dict[str, Any]:
        return {name: self.family.labelled(table) for name, table in self._tables().items()}

    def settings(self) -> dict[str, Any]:
        return {name: each for name, each in self._given.items() if name not in self.bounds}

    def shared(self, family: Any) -> Density:
        count = len(family.domains[-2])
        shape = [len(states) for states in family.domains[:-1] if states]
        tables = {name: each.repeat(count).reshape(shape) for name, each in self._tables().items()}
        return type(self)(**tables).bind(family)

    def forgotten(self) -> CPD:
        return type(self)(**self.arguments())

    def is_valid(self) -> bool:
        values = self.start().reshape(self._blocks, self._width)
        return bool(((self._low < values) & (values < self._high)).all())

    def _logs(self, cases: Cases, parts: Floats | None = None) -> Floats:
        places, shape = cases.places(self.cards), (cases.options, cases.rows)
        parameters = {name: table[places] for name, table in self._tables(parts).items()}
        with np.errstate(all="ignore"):
            logs = self.log_pdf(cases.numbers[-1], *cases.numbers[:-1], **parameters)
        return np.array(np.broadcast_to(logs, shape), np.float64)

    def log_density(self, cases: Cases) -> Floats:
        logs = self._logs(cases)
        if not (logs < np.inf).all():
            x = cases.numbers[-1][np.argwhere(~(logs < np.inf))[0, 1]]
            raise ModelError(f"The log_pdf of {self.title} gives NaN or infinity at {x}.")
        return logs

    def statistics(self, cases: Cases, weights: Floats) -> Floats:
        """By finite differences."""
        statistics, quadratic = self._blank()
        shape, values = (cases.options, cases.rows), quadratic.origin
        weights = weights if weights.size else np.ones(shape)
        counted = weights > 0
        places, weights = (
            np.broadcast_to(cases.places(self.cards), shape)[counted],
            weights[counted],
        )

        def total(terms: Floats | float) -> Any:
            return np.bincount(places, weights * terms, self._blocks)

        def logs(step: Floats | float) -> Floats:
            return np.maximum(self._logs(cases, values + step)[counted], -1e100)

        quadratic.weight[:], quadratic.height[:] = total(1.0), total(logs(0.0))
        room, axes = np.minimum(values - self._low, self._high - values), np.eye(self._width)
        information = self._information(cases, np.argwhere(counted), room)
        quadratic.squares[:] = quadratic.weight[:, None] * information
        small = np.minimum(1e-5 * information**-0.5, 1e-4 * room)
        for i, axis in enumerate(axes):
            quadratic.gradient[:, i] = total(logs(small * axis) - logs(-small * axis)) / (
                2 * small[:, i]
            )
        # Long steps see past kinks, such as those of an absolute value.
        long = np.minimum(0.05 * information**-0.5, room / 3)
        bends = np.empty((self._blocks, self._width, self._width))

        def bend(step: Floats) -> Any:
            return 2 * quadratic.height - total(logs(step) + logs(-step))

        for i, axis in enumerate(axes):
            bends[:, i, i] = bend(long * axis)
        for i, j in combinations(range(self._width), 2):
            both = bend(long * (axes[i] + axes[j])) - bends[:, i, i] - bends[:, j, j]
            bends[:, i, j] = bends[:, j, i] = both / 2
        # Far from the peak the surface may curve upwards, where Newton's step would go downhill.
        sizes, directions = np.linalg.eigh(bends)
        sizes += np.maximum(-2 * sizes[:, :1], 0) + 1e-7 * quadratic.weight[:, None] * (
            long**2 * information
        ).min(axis=1, keepdims=True, initial=1)
        bends = (directions * sizes[:, None]) @ directions.transpose(0, 2, 1)
        quadratic.curvature[:] = bends / (long[:, :, None] * long[:, None])
        return statistics

    def _information(self, cases: Cases, cells: Ints, room: Floats) -> Floats:
        """What one row tells about each value, from rows drawn for some of these cases' parents."""
        values, shape = self.start().reshape(room.shape), (cases.options, cases.rows)
        random = np.random.default_rng(0)
        picked = tuple(cells[random.integers(len(cells), size=_DRAWS)].T) if len(cells) else (0, 0)
        # Every configuration gets draws, also one that no case has.
        places = np.arange(max(_DRAWS, 20 * self._blocks)) % self._blocks
        states = [each[None] for each in np.unravel_index(places, (1, *self.cards))[1:]]
        inputs = [
            np.resize(np.broadcast_to(each, shape)[picked], len(places))
            for each in cases.numbers[:-1]
        ]
        drawn = Cases(states, inputs, 1, len(places))
        drawn = drawn._replace(numbers=[*inputs, *self.draw(drawn, random)])
        information, step = (
            np.ones_like(values),
            np.minimum(1e-7 * np.abs(values) + 1e-12, room / 10),
        )
        for i, axis in enumerate(np.eye(self._width)):
            for _ in range(8):  # A step grows until the density notices it.
                up, down = (
                    np.maximum(self._logs(drawn, values + s * step * axis)[0], -1e100)
                    for s in (1, -1)
                )
                moved = np.bincount(places, np.minimum(((up - down) / 2) ** 2, 1)) / np.bincount(
                    places
                )
                information[:, i] = np.maximum(moved, 1e-20) / step[:, i] ** 2
                if moved.min() > 1e-18:
                    break
                step[:, i] = np.minimum(
                    step[:, i] * np.where(moved > 1e-18, 1, 1e4), room[:, i] / 10
                )
        return information

    def estimate(self, statistics: Floats) -> Floats:
        """A value that heads out of bounds takes a step of its own, and the others go on alone."""
        values, held = self.start().reshape(self._blocks, self._width), statistics.copy()
        quadratic = self._quadratic(held)
        quadratic.origin[:], quadratic.gradient[:] = values, quadratic.at(values)[1]
        for _ in range(self._width + 1):
            step = super().estimate(held).reshape(values.shape) - values if values.size else values
            room = 0.9 * np.where(step > 0, self._high - values, values - self._low)
            blocked = np.abs(step) > room
            quadratic.curvature[:] *= np.eye(self._width, dtype=bool) | ~(
                blocked[:, :, None] | blocked[:, None]
            )
        room *= room > 1e-12 * np.abs(values) + 1e-100
        return np.asarray(values + np.sign(step) * np.minimum(np.abs(step), room)).reshape(-1)

    def draw(self, cases: Cases, random: np.random.Generator) -> Sequence[Array]:
        places = np.broadcast_to(cases.places(self.cards)[0], cases.rows)
        parameters = {name: table[places] for name, table in self._tables().items()}
        drawn = np.asarray(self.sample(random, *cases.numbers, **parameters), np.float64)
        if drawn.shape != (cases.rows,):
            raise ModelError(
                f"The sample of {self.title} must give one number for each of its inputs."
            )
        return [drawn]

    def _integral(self, place: int, parents: tuple[float, ...]) -> Integral:
        if (place, parents) not in self._memo:
            states = [np.array([[each]]) for each in np.unravel_index(place, (1, *self.cards))[1:]]

            def given(size: int, *own: Floats) -> Cases:
                return Cases(states, [*(np.full(size, each) for each in parents), *own], 1, size)

            draws = self.draw(given(4000), np.random.default_rng(0))[0]
            found = Integral(
                lambda x: np.nan_to_num(np.exp(self._logs(given(len(x), x))[0]), posinf=0), draws
            )
            if not abs(found.total - 1) < 1e-3:
                raise ModelError(
                    f"The density of {self.title} integrates to {found.total:.6g} and not to 1, so "
                    "it has no mean and no quantiles. Check that log_pdf agrees with sample."
                )
            if parents:
                return found
            self._memo[place, parents] = found
        integral: Integral = self._memo[place, parents]
        return integral

    def _each(self, cases: Cases) -> Iterator[tuple[Flags, Integral]]:
        """The different distributions in the grid, and where each is."""
        shape = cases.options, cases.rows
        inputs = [cases.places(self.cards), *cases.numbers[: len(self.family.numeric_parents)]]
        keys = np.stack([np.broadcast_to(each, shape).reshape(-1) for each in inputs], axis=1)
        distinct, which = np.unique(keys, axis=0, return_inverse=True)
        for index, (place, *parents) in enumerate(distinct.tolist()):
            yield which.reshape(shape) == index, self._integral(int(place), tuple(parents))

    def moments(self, cases: Cases) -> tuple[Floats, Floats]:
        means, variances = np.empty((2, cases.options, cases.rows))
        for where, integral in self._each(cases):
            means[where], variances[where] = integral.moments()
        return means, variances

    def cdf(self, cases: Cases) -> Floats:
        below = np.empty((cases.options, cases.rows))
        for where, integral in self._each(cases):
            below[where] = integral.below(np.broadcast_to(cases.numbers[-1], below.shape)[where])
        return below

    def to_text(self, most_rows: int = MOST_ROWS) -> str:
        return self.family.text(self._tables(), most_rows)
