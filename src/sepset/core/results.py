"""What questions return."""

from __future__ import annotations

from collections.abc import Callable, ItemsView, Iterator, Mapping, Sequence, ValuesView
from typing import Any

from sepset.core.arrays import Floats, Ints, read_only
from sepset.core.diagnostics import Diagnosed, Diagnostics
from sepset.core.errors import ModelError, UnknownName, unknown
from sepset.core.states import State, States, configuration_at, configurations, describe, row_number
from sepset.core.text import figure, grid, printable, probability


class Distribution(Diagnosed, Mapping[Any, float]):
    """An ordered mapping from state to probability. Over several variables, keys are tuples."""

    __slots__ = ("_bounds", "_domains", "_errors", "_joint", "_values", "diagnostics", "variables")

    def __init__(
        self,
        variables: str | Sequence[str],
        domains: Sequence[States],
        values: Floats,
        *,
        bounds: Floats | None = None,
        errors: Floats | None = None,
        diagnostics: Diagnostics | None = None,
    ) -> None:
        self.variables = (variables,) if isinstance(variables, str) else tuple(variables)
        self._errors, self.diagnostics = errors, diagnostics
        self._joint = len(self.variables) > 1
        self._domains = domains
        self._values = read_only(values) if values.flags.writeable else values
        self._bounds = bounds

    @property
    def probabilities(self) -> Floats:
        """The probabilities as an array with an axis for each variable."""
        return self._values.reshape([len(states) for states in self._domains])

    @property
    def best(self) -> Any:
        """The most probable state; the first, if several are."""
        states = configuration_at(int(self._values.argmax()), self._domains)
        return states if self._joint else states[0]

    def marginal(self, variable: str) -> Distribution:
        """That of one of its variables."""
        if variable not in self.variables:
            raise unknown("variable", variable, self.variables, "in this answer")
        axis = self.variables.index(variable)
        values = self.probabilities.swapaxes(0, axis).reshape(len(self._domains[axis]), -1)
        domains = [self._domains[axis]]
        return Distribution(variable, domains, values.sum(axis=1), diagnostics=self.diagnostics)

    @property
    def intervals(self) -> dict[Any, tuple[float, float]]:
        """Each state's credible interval, from a question asked with `interval=`."""
        if self._bounds is None:
            raise ModelError("This answer has no intervals. Ask with interval=0.9, say.")
        return dict(zip(self, zip(*self._bounds.tolist(), strict=True), strict=True))

    @property
    def standard_errors(self) -> dict[Any, float] | None:
        """By state, for an answer from samples."""
        return None if self._errors is None else dict(zip(self, self._errors.tolist(), strict=True))

    @property
    def has_intervals(self) -> bool:
        return self._bounds is not None

    def __getitem__(self, state: Any) -> float:
        if not self._joint and (position := self._domains[0].find(state)) is not None:
            return self._values.item(position)
        try:
            row = row_number(state, self.variables, self._domains, "this answer")
        except ModelError as error:
            raise UnknownName(str(error)) from None
        return float(self._values[row])

    def __iter__(self) -> Iterator[Any]:
        return configurations(self._domains) if self._joint else iter(self._domains[0])

    def __len__(self) -> int:
        return len(self._values)

    def items(self) -> ItemsView[Any, float]:
        return dict(zip(self, self._values.tolist(), strict=True)).items()

    def values(self) -> ValuesView[float]:
        return dict(enumerate(self._values.tolist())).values()

    def __repr__(self) -> str:
        numbers = [self._values, *([] if self._bounds is None else self._bounds)]
        rows = (
            (*states, *map(probability, values))
            for states, *values in zip(configurations(self._domains), *numbers, strict=True)
        )
        header = [*self.variables, *["probability", "low", "high"][: len(numbers)]]
        return self.with_caveat(grid(header, rows, len(self)))


class Marginals(Diagnosed, Mapping[str, Any]):
    """A mapping from each variable to its `Distribution`, over one array of answers.

    A variable that has no place in that array is answered by `other`, when it is first read. A
    number's answer is a `NumericDistribution`.
    """

    __slots__ = (
        "_bounds",
        "_domains",
        "_errors",
        "_numbers",
        "_other",
        "_start",
        "_values",
        "diagnostics",
    )

    def __init__(
        self,
        numbers: Mapping[str, int | None],
        domains: Sequence[States],
        start: Ints,
        values: Floats,
        *,
        bounds: Floats | None = None,
        errors: Floats | None = None,
        diagnostics: Diagnostics | None = None,
        other: Callable[[str], Any] | None = None,
    ) -> None:
        self._numbers, self._other = numbers, other
        self._domains = domains
        self._start = start
        self._values = read_only(values)
        self._bounds = bounds
        self._errors, self.diagnostics = errors, diagnostics

    def __getitem__(self, variable: str) -> Any:
        if variable not in self._numbers:
            raise unknown("variable", variable, self._numbers)
        if (number := self._numbers[variable]) is None:
            assert self._other
            return self._other(variable)
        place = slice(self._start.item(number), self._start.item(number + 1))
        bounds = None if self._bounds is None else self._bounds[:, place]
        errors = None if self._errors is None else self._errors[place]
        return Distribution(
            variable, (self._domains[number],), self._values[place],
            bounds=bounds, errors=errors, diagnostics=self.diagnostics,
        )  # fmt: skip

    def __contains__(self, variable: object) -> bool:
        return variable in self._numbers

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def __repr__(self) -> str:
        def line(answer: Any) -> str:
            if isinstance(answer, Distribution):
                return "  ".join(f"{state}: {probability(p)}" for state, p in answer.items())
            parts = map(answer.__getitem__, answer.variables)
            return "; ".join(f"mean {figure(each.mean)}, sd {figure(each.sd)}" for each in parts)

        rows = ((name, line(answer)) for name, answer in self.items())
        return self.with_caveat(grid(["variable", "probabilities"], rows, len(self)))


class Assignment(Diagnosed, Mapping[str, State]):
    """A mapping from variables to states.

    `log_score` is ln of their weight together with the evidence: in a Bayesian network, of their
    joint probability. Less `log_partition(model, given)` it is ln P(states | given). `bound` is the
    most that the answer sought could score, which for an exact one is its own score.
    """

    __slots__ = ("_states", "bound", "diagnostics", "log_score")

    def __init__(
        self,
        states: dict[str, State],
        log_score: float,
        bound: float | None = None,
        diagnostics: Diagnostics | None = None,
    ) -> None:
        self._states, self.log_score, self.diagnostics = states, float(log_score), diagnostics
        self.bound = float(log_score if bound is None else bound)

    @property
    def gap(self) -> float:
        """The most by which another answer could score higher."""
        return self.bound - self.log_score

    def __getitem__(self, variable: str) -> State:
        if variable not in self._states:
            raise unknown("variable", variable, self._states, "in this answer")
        return self._states[variable]

    def __contains__(self, variable: object) -> bool:
        return variable in self._states

    def __iter__(self) -> Iterator[str]:
        return iter(self._states)

    def __len__(self) -> int:
        return len(self._states)

    def __repr__(self) -> str:
        states = printable(describe(self._states, self._states.values()))
        bound = "" if self.exact else f", bound={self.bound:.6g}"
        return self.with_caveat(f"Assignment({states}; log_score={self.log_score:.6g}{bound})")


class Nats(Diagnosed, float):
    """An amount in natural logarithms. The truth is certain to lie within its `bounds`."""

    def __new__(
        cls,
        value: float,
        bounds: tuple[float, float] | None = None,
        diagnostics: Diagnostics | None = None,
    ) -> Nats:
        amount = super().__new__(cls, value)
        amount.bounds, amount.diagnostics = bounds or (float(value),) * 2, diagnostics
        return amount

    bounds: tuple[float, float]
