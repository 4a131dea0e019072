"""The half of the CPD protocol for parameters that are not rows of probabilities."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from sepset.core.arrays import Flags, Floats, read_only
from sepset.models.cpds.protocol import CPD, Cases
from sepset.models.family import Family

if TYPE_CHECKING:
    from sepset.models.table import Table
    from sepset.models.wiring import Wiring


class Density(CPD):
    """A CPD whose parameters are a flat array of numbers, and that is evaluated case by case.

    Statistics are flat arrays too, and all zeros stands for no rows. A prior is the statistics of
    imaginary rows.
    """

    kind = ""
    numeric = takes_numbers = True
    closed_form: ClassVar[bool] = True
    """Whether statistics do not depend on the values, and `estimate` is their best fit. If not,
    `estimate` is one step uphill."""
    by_configuration: ClassVar[bool] = True
    """Whether values and statistics have an equal part for each state of the discrete parents."""
    whole: ClassVar[bool] = False
    """Whether its numbers are whole, so that `log_density` gives probabilities."""
    linear: ClassVar[bool] = False
    """Whether it is linear and Gaussian, so that its numbers need not be observed."""
    known_line: Floats | None = None
    """By configuration, an intercept and slopes that are never learned."""
    diagonal = False
    """Whether `equations` and `statistics` leave out how its own numbers vary together."""

    values: Floats | None = None
    size: int
    statistics_size: int

    def log_density(self, cases: Cases) -> Floats:
        """Shaped (options, rows)."""
        raise NotImplementedError

    def add_log_density(self, cases: Cases, logs: Floats) -> None:
        logs += self.log_density(cases)

    def statistics(self, cases: Cases, weights: Floats) -> Floats:
        """Of the cases under weights shaped (options, rows), or all ones if that is empty."""
        raise NotImplementedError

    def combine(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def scaled(self, statistics: Floats, share: float) -> Floats:
        """With every row's weight multiplied by `share`."""
        return statistics * share

    def support(self, statistics: Floats) -> Floats:
        """The weight of the rows behind each configuration."""
        return statistics.reshape(self.configuration_count, -1)[:, 0]

    def estimate(self, statistics: Floats) -> Floats:
        raise NotImplementedError

    def score(self, statistics: Floats) -> float:
        """The log-likelihood of the rows behind these statistics."""
        raise NotImplementedError

    def imagine(
        self, statistics: Floats, rows: float | None, like: Density | None = None
    ) -> Floats:
        """A prior worth `rows` for each configuration, or what suits these statistics for None.

        The rows come from `like`, or else are as bland as the data's scale allows.
        """
        raise NotImplementedError

    def units(self, statistics: Floats) -> Floats:
        """For each value, a change that one row would just notice."""
        raise NotImplementedError

    def is_valid(self) -> bool:
        return True

    def penalty(self) -> float:
        """What the CPD's own regularisation takes from the objective."""
        return 0.0

    def start(self) -> Floats:
        """Values from which to take the first statistics."""
        return np.zeros(self.size) if self.values is None else self.values

    def free_parameters(self) -> int:
        return self.size

    def notes(self, statistics: Floats) -> Iterable[str]:
        """What a user should know about the fit that ended with these statistics."""
        return ()

    def refuses(self, numbers: Floats) -> tuple[Flags, str] | None:
        """The numbers that the variable cannot take, and what it takes instead."""
        return None

    def moments(self, cases: Cases) -> tuple[Floats, Floats]:
        """The mean and the variance given the parents. Both broadcast to the grid."""
        raise NotImplementedError

    def cdf(self, cases: Cases) -> Floats:
        raise NotImplementedError

    def equations(self) -> Floats:
        """If it is `linear`. Its statistics are then laid out as those of `Gaussian`."""
        raise NotImplementedError

    @property
    def density(self) -> Density:
        return self

    @cached_property
    def cards(self) -> tuple[int, ...]:
        """Of the discrete parents."""
        return tuple(len(states) for states in self.family.domains[:-1] if states)

    @cached_property
    def configuration_count(self) -> int:
        return prod(self.cards)

    @property
    def parts(self) -> Floats:
        """The values, with a row for each configuration."""
        assert self.values is not None
        return self.values.reshape(self.configuration_count, -1)

    def shared(self, family: Family) -> Density:
        """The same kind, for a family with one more discrete parent: a mixture's component."""
        return type(self)(**self.settings()).bind(family)

    def at(self, values: Floats) -> Self:
        return self._with(values=values, _memo={})

    def with_values(self, table: Table | None, values: Floats | None) -> CPD:
        assert values is not None
        return self.at(values)

    def wire(self, wiring: Wiring, members: Sequence[int]) -> None:
        wiring.density(members)

    def _set(self, values: Floats) -> None:
        self.values, self._memo = read_only(np.ascontiguousarray(values).reshape(-1)), {}

    _memo: dict[Any, Any]
    """Whatever has been worked out from the values."""
