"""What a kind of CPD gives to the rest of the library.

A CPD's parameters take two forms, and it may have either, both or neither:

- `rows`: distributions over a few states. `wire` puts them in factors, so the engines give their
  expected counts and the learner normalises those.
- `density`: any other numbers. A `Density` scores cases, sums them up as statistics, and estimates
  itself from statistics.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from inspect import signature
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from sepset.core.arrays import Array, Flags, Floats, Ints, read_only
from sepset.core.errors import ModelError, TooLarge, listing
from sepset.core.results import Distribution
from sepset.core.states import States, row_number
from sepset.core.text import MOST_ROWS
from sepset.models.family import MOST_ENTRIES, Family

if TYPE_CHECKING:
    from sepset.models.cpds.density import Density
    from sepset.models.table import Table
    from sepset.models.wiring import Wiring

KINDS: dict[str, type[CPD]] = {}
"""Every class of CPD that has been defined, by the name that model files call it."""


class Cases(NamedTuple):
    """Values of a family's variables, in a grid of options by rows.

    The options run through the joint states of the discrete members that were not observed.
    """

    states: Sequence[Array]
    """Positions, for each discrete member: shaped (options, 1), or (1, rows) if observed."""
    numbers: Sequence[Floats]
    """A contiguous column for each numeric parent, then the variable's own unless it is drawn."""
    options: int
    rows: int

    def only(self, rows: Flags | slice) -> Cases:
        states = [each[:, rows] if each.shape == (1, self.rows) else each for each in self.states]
        count = len(range(self.rows)[rows]) if isinstance(rows, slice) else np.count_nonzero(rows)
        return Cases(states, [each[rows] for each in self.numbers], self.options, int(count))

    def configurations(self, cards: Sequence[int]) -> tuple[Ints, Array]:
        """The first members' joint state as an option's part plus a row's, which may be empty."""
        by_option, by_row, stride = np.zeros(self.options, np.int64), np.empty(0, np.int32), 1
        for states, card in reversed(list(zip(self.states, cards, strict=False))):
            if states.size == len(states):
                by_option += states[:, 0].astype(np.int64) * stride
            else:
                part = np.multiply(states[0], stride, dtype=np.int32)
                by_row = by_row + part if by_row.size else part
            stride *= card
        return by_option, by_row

    def places(self, cards: Sequence[int]) -> Ints:
        """That joint state in an array that broadcasts to the grid."""
        by_option, by_row = self.configurations(cards)
        return by_option[:, None] + (by_row if by_row.size else 0)


class CPD:
    """A variable's distribution given its parents.

    As users write one it has no family yet. A model holds a copy that is bound to its family, in
    which every argument can be read back as an attribute.
    """

    kind: ClassVar[str]
    numeric: ClassVar[bool] = False
    """Whether the variable is a number."""
    takes_numbers: ClassVar[bool] = False
    """Whether parents may be numbers."""
    is_input: ClassVar[bool] = False
    """Whether it only marks a variable that is given."""
    learned: ClassVar[tuple[str, ...]] = ()
    """The arguments that `fit` supplies."""

    family: Family
    rows: Family | None = None
    """What its rows are called, and the states that they are over."""
    table: Table | None = None
    """The rows' values, if they are known."""

    def __init_subclass__(cls) -> None:
        cls.kind = vars(cls).get("kind", cls.__name__)
        if cls.kind:
            KINDS[cls.kind] = cls

    def __init__(self, **arguments: Any) -> None:
        self._given = {name: value for name, value in arguments.items() if value is not None}

    # What a kind defines.

    def read(self) -> None:
        """Check `self._given` against `self.family`, and keep it by position."""

    def written(self) -> dict[str, Any]:
        """The constructor's arguments for the present values, as plain data."""
        return self._given

    def wire(self, wiring: Wiring, members: Sequence[int]) -> None:
        """Add the factors. `members` are the numbers of the discrete parents and variable."""
        raise NotImplementedError

    def conditional(self, cases: Cases) -> Floats:
        """For a discrete variable: (row, state) probabilities given the parents."""
        raise NotImplementedError

    def ruled_out(self) -> Flags | None:
        """The entries of `rows` that are zero whatever the data says."""
        return None

    def implied_states(self, parents: Mapping[str, States]) -> States | None:
        """The variable's states, if they follow from the parents'."""
        return None

    @property
    def is_ordinal(self) -> bool:
        """Whether the order of its family's states, such as which is absent, gives it meaning."""
        return False

    def number_names(self, variable: str) -> tuple[str, ...]:
        """The names of a numeric variable's numbers."""
        return (variable,)

    def shaped(self, cases: Cases, weights: Floats) -> CPD:
        """With whatever it takes from the data before its parameters. Blanks are -1 or NaN."""
        return self

    def parents_in(self, context: Mapping[str, Any]) -> tuple[str, ...]:
        """The parents that still matter once these have their states."""
        return tuple(parent for parent in self.parents if parent not in context)

    @property
    def density(self) -> Density | None:
        return None

    @property
    def needs_shape(self) -> bool:
        """Whether `shaped` should see the data."""
        return False

    # What every kind gets.

    @property
    def name(self) -> str:
        return self.family.name

    @property
    def parents(self) -> tuple[str, ...]:
        return self.family.variables[:-1]

    @property
    def states(self) -> States:
        return self.family.domains[-1]

    @property
    def title(self) -> str:
        return f"the {type(self).__name__} of {self.name!r}"

    @property
    def is_bound(self) -> bool:
        return "family" in vars(self)

    @property
    def has_values(self) -> bool:
        density = self.density if self.is_bound else None
        rows_known = self.is_bound and (self.rows is None or self.table is not None)
        return rows_known and (density is None or density.values is not None)

    def arguments(self) -> dict[str, Any]:
        return self.written() if self.has_values else self._given

    def bind(self, family: Family) -> Self:
        """A copy for this family, checked."""
        if self.is_bound and self.family.same(family):
            return self
        if self.is_bound:
            self._require_same_axes(family)
        bound = type(self)(**self.arguments()) if self.is_bound else copy(self)
        bound.family = family
        if family.numeric_parents and not self.takes_numbers:
            raise ModelError(
                f"The parents of {bound.title} must be discrete, but "
                f"{family.numeric_parents[0]!r} is a number. Bin it, or use another kind of CPD."
            )
        bound.read()
        return bound

    def _require_same_axes(self, family: Family) -> None:
        old, new = self.family, family
        same = len(old.domains) == len(new.domains)
        same = same and all(map(States.same, old.domains, new.domains))
        if not same or (self.parents != new.variables[:-1] and {*self.parents} & {*new.variables}):
            raise ModelError(
                f"This {type(self).__name__} was made for {listing(old.variables)}, and does not "
                f"suit the parents, or the states and their order, of {new.name!r}."
            )

    def renamed(self, family: Family) -> Self:
        """For other variables, which correspond by position."""
        return type(self)(**self._with(family=family).arguments()).bind(family)

    def forgotten(self) -> CPD:
        """The same kind, without its family and without what `fit` supplies."""
        return type(self)(**self.settings())

    def settings(self) -> dict[str, Any]:
        """The arguments that `fit` leaves alone."""
        return {name: each for name, each in self._given.items() if name not in self.learned}

    def with_values(self, table: Table | None, values: Floats | None) -> CPD:
        """With rows and a density's values that a learner vouches for."""
        return self._with(table=table)

    def row(self, *parent_values: Any, **by_parent: Any) -> Distribution:
        """A discrete variable's distribution for these parents, given in order or by name."""
        self._require_values()
        if self.numeric:
            raise ModelError(f"{self.name!r} is a number, so it has no rows. Use query.")
        if by_parent and parent_values:
            raise ModelError("Give the parents' states in order or by name, not both.")
        key = parent_values[0] if len(parent_values) == 1 else parent_values
        return Distribution(self.family.variables[-1], (self.states,), self._row(by_parent or key))

    def _row(self, key: Any) -> Floats:
        parents = self.parents
        if isinstance(key, Mapping) and set(key) == set(parents):
            key = [key[parent] for parent in parents]
        values = list(key) if isinstance(key, tuple | list) else [key]
        if len(values) != len(parents):
            raise ModelError(f"A row of {self.title} needs a value for each of {listing(parents)}.")
        states, numbers = [], []
        for parent, domain, value in zip(parents, self.family.domains, values, strict=False):
            if domain:
                states.append(np.array([[row_number(value, [parent], [domain], self.title)]]))
            else:
                numbers.append(self.family.finite(value, (), repr(parent)).reshape(1))
        row: Floats = self.conditional(Cases(states, numbers, 1, 1))[0]
        return row

    def to_table(self) -> Table:
        """The same distribution with a row for every joint state of the parents."""
        from sepset.models.table import Table

        self._require_values()
        if not all(self.family.domains):
            raise ModelError(f"No table can stand for {self.title}, which involves numbers.")
        shape = self.family.shape
        if prod(shape) > MOST_ENTRIES:
            raise TooLarge(
                f"This needs {self.title} as a table, which would have over {MOST_ENTRIES:,} "
                "entries."
            )
        count = self.family.size // shape[-1]
        values = np.empty((count, shape[-1]))
        for start in range(0, count, 1 << 16):
            rows = np.arange(start, min(count, start + (1 << 16)))
            states = [each[None] for each in np.unravel_index(rows, (1, *shape[:-1]))[1:]]
            values[rows] = self.conditional(Cases(states, [], 1, len(rows)))
        return Table(self.family, read_only(values.reshape(shape)))

    def draw(self, cases: Cases, random: np.random.Generator) -> Sequence[Array]:
        """For each row a state's position, or each of the variable's numbers."""
        return [choose(self.conditional(cases), cases.rows, random)]

    def _require_values(self) -> None:
        if not self.has_values:
            raise ModelError(
                f"This {type(self).__name__} has no values yet. Put it in a model, fit that if it "
                "needs it, and take it from there with model.cpd(name)."
            )

    def _with(self, **attributes: Any) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), **attributes)
        return other

    def __copy__(self) -> Self:
        return self._with()

    def __getattr__(self, name: str) -> Any:
        if name[0] != "_" and name != "family":
            if name in (found := self.arguments()):
                return found[name]
            if name not in self.learned and name in (taken := signature(type(self)).parameters):
                return taken[name].default
        raise AttributeError(f"This {type(self).__name__} has no {name!r}.")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and plain(self.arguments()) == plain(other.arguments())

    def __hash__(self) -> int:
        return hash(self.kind)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (type(self), self.arguments(), vars(self).get("family"))

    def __repr__(self) -> str:
        if self.has_values:
            return self.to_text()
        shown = ", ".join(f"{name}={value!r}" for name, value in self._given.items())
        return f"{type(self).__name__}({shown})"

    def to_text(self, most_rows: int = MOST_ROWS) -> str:
        assert self.table
        return self.table.to_text(most_rows)


def _rebuilt(kind: type[CPD], arguments: dict[str, Any], family: Family | None) -> CPD:
    return kind(**arguments).bind(family) if family else kind(**arguments)


def plain(value: Any) -> Any:
    """Arguments with lists in place of arrays, tuples and ranges."""
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return list(map(plain, value)) if isinstance(value, list | tuple | range) else value


def choose(probabilities: Floats, rows: int, random: np.random.Generator) -> Ints:
    """A state from each row. One of probability zero is never drawn."""
    sums = probabilities.cumsum(axis=1)
    chosen: Ints = (sums[:, :-1] <= random.random((rows, 1)) * sums[:, -1:]).sum(axis=1)
    return chosen
