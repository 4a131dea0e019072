"""The states of a variable: labels that keep their type and their place."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import product
from typing import Any
from unicodedata import normalize

import numpy as np

from sepset.core.errors import ModelError, UnknownName, listing

State = str | int | bool
Configuration = tuple[State, ...]

BLANK = "(blank)"
"""A variable that has this state takes empty cells for it, instead of for missing values."""

MOST_STATES = 1 << 24

# A leading zero marks a code such as 007, which is not a number.
_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]{0,99})(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")


def number_in(value: object) -> int | float | None:
    """The number that a value is or spells, as an integer if it is whole."""
    if isinstance(value, str):
        return _number_spelt(value)
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return None
    return int(value) if -1e300 < value < 1e300 and value == int(value) else float(value)


@lru_cache(maxsize=4096)
def _number_spelt(text: str) -> int | float | None:
    return number_in(Decimal(text)) if _NUMBER.fullmatch(text.strip()) else None


def spelling(value: object) -> object:
    """What is left of a value without its type, case, outer spaces and Unicode composition."""
    number = number_in(value)
    return normalize("NFC", str(value)).strip().casefold() if number is None else number


class States(tuple[State, ...]):
    """The ordered states of a variable."""

    @classmethod
    def declare(cls, variable: str, states: Any) -> States:
        """Check a user's list of states; a number n is short for 0, 1, ..., n - 1."""
        if isinstance(states, States):
            return states
        if isinstance(states, int | np.integer) and not isinstance(states, bool):
            if not 1 <= states <= MOST_STATES:
                raise ModelError(
                    f"{variable!r} needs between 1 and {MOST_STATES:,} states, not {states}."
                )
            return cls(range(states))
        if isinstance(states, str | bytes | Set) or not isinstance(states, Iterable):
            raise ModelError(
                f"The states of {variable!r} must be an ordered list or a count, not {states!r}."
            )
        labels = [each.item() if isinstance(each, np.generic) else each for each in states]
        if not labels:
            raise ModelError(f"{variable!r} needs at least one state.")
        for label in labels:
            if not isinstance(label, str | int):
                raise ModelError(
                    f"The state {label!r} of {variable!r} must be a string, an integer or a "
                    "boolean."
                )
        if len(set(labels)) < len(labels):
            twice = Counter(labels).most_common(1)[0][0]
            raise ModelError(f"{variable!r} has the state {twice!r} twice.")
        return cls(labels)

    @cached_property
    def _positions(self) -> dict[object, int]:
        return {state: position for position, state in enumerate(self)}

    @cached_property
    def _positions_by_spelling(self) -> dict[object, int | None]:
        positions: dict[object, int | None] = {}
        for position, state in enumerate(self):
            key = spelling(state)
            positions[key] = None if key in positions else position
        return positions

    def find(self, value: object) -> int | None:
        """The position of exactly this label. True is not 1."""
        try:
            position = self._positions.get(value)
        except TypeError:
            return None
        if position is None or type(value) is str:
            return position
        same_kind = isinstance(value, bool | np.bool_) == isinstance(self[position], bool)
        return position if same_kind else None

    def match(self, value: object) -> int | None:
        """The position of this label, or else of the only one that is spelt like it.

        For values that lost their type on the way: cells of a file, words of a command.
        """
        position = self.find(value)
        return self._positions_by_spelling.get(spelling(value)) if position is None else position

    def position(self, value: object, variable: str, where: str = "") -> int:
        """Like `find`, but an unknown label is an error."""
        position = self.find(value)
        if position is None:
            raise UnknownName(
                f"{variable!r} has no state {value!r}{f' ({where})' if where else ''}. "
                f"Its states are {listing(self)}."
            )
        return position

    def plus(self, state: State) -> States:
        return States((*self, state))

    def same(self, other: States) -> bool:
        alike = type(self) is type(other) and self == other
        return self is other or (alike and [*map(type, self)] == [*map(type, other)])


NUMBERS = States()
"""In place of the states of a variable that is a number."""


def configurations(domains: Sequence[States]) -> Iterator[Configuration]:
    """Every combination of states, in the order of a table's rows: the last varies fastest."""
    return product(*domains)


def configuration_at(row: int, domains: Sequence[States]) -> Configuration:
    positions = np.unravel_index(row, [len(states) for states in domains]) if domains else ()
    return tuple(states[int(i)] for states, i in zip(domains, positions, strict=True))


def row_number(
    key: object, names: Sequence[str], domains: Sequence[States], where: str = ""
) -> int:
    """The row for parent states given as one state, a tuple, or a mapping by parent."""
    if isinstance(key, Mapping):
        values = tuple(key[name] for name in names) if set(key) == set(names) else None
    else:
        values = tuple(key) if isinstance(key, tuple | list) else (key,)
    if values is None or len(values) != len(names):
        wanted = f"a state for each of {listing(names)}" if names else "no states: it is a root"
        raise ModelError(f"The row {key!r} of {where} must name {wanted}.")
    row = 0
    for value, name, states in zip(values, names, domains, strict=True):
        row = row * len(states) + states.position(value, name, f"in {where}")
    return row


def describe(names: Iterable[str], values: Iterable[object]) -> str:
    """Such as `Shift=night, Line=b`."""
    pairs = [f"{name}={value}" for name, value in zip(names, values, strict=True)]
    return listing(pairs, 20, quoted=False)
