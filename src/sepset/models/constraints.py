"""What a model says about its tables beyond their values: ties and structural zeros."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from sepset.core.arrays import Flags, Ints
from sepset.core.errors import ModelError, listing, unknown
from sepset.core.graphs import Parents, merge_groups, names_in
from sepset.core.states import Configuration, States
from sepset.models.family import Family
from sepset.models.table import Table

Ties = dict[str, tuple[str, ...]]
_MANY_ZEROS = 1000
"""Past this, the few entries that are not zero are listed instead."""


def checked_ties(tie: Any, parents: Parents) -> Ties:
    if not isinstance(tie, Mapping):
        raise ModelError(
            'tie= maps a name to the variables that share it: {"rating": ["r1", "r2"]}.'
        )
    ties: Ties = {}
    owner: dict[str, str] = {}
    for name in names_in(list(tie), "The ties"):
        members = ties[name] = names_in(tie[name], f"The variables of the tie {name!r}")
        if not members or (name in parents and name not in members):
            raise ModelError(
                f"The tie {name!r} needs variables, and a name that no other variable has."
            )
        for member in members:
            if member not in parents:
                raise unknown("variable", member, parents, f"in the tie {name!r}")
            if owner.setdefault(member, name) != name:
                raise ModelError(f"{member!r} is in two ties, {owner[member]!r} and {name!r}.")
            if len(parents[member]) != len(parents[members[0]]):
                raise ModelError(
                    f"{members[0]!r} and {member!r} cannot share the table {name!r}: one has "
                    f"{len(parents[members[0]])} parents and the other {len(parents[member])}."
                )
    return ties


def sharing_states(
    ties: Ties, parents: Parents, alike: Iterable[tuple[str, str]]
) -> dict[str, list[str]]:
    """For each variable in a tie or an `alike` pair, all those that must have the same states."""
    groups: dict[str, list[str]] = {}
    tied = (
        pair
        for first, *others in ties.values()
        for other in others
        for pair in zip((*parents[first], first), (*parents[other], other), strict=True)
    )
    for a, b in chain(tied, alike):
        merge_groups(groups, a, b)
    return groups


def share_states(states: dict[str, States], groups: Mapping[str, list[str]]) -> None:
    """Give the states that one variable of a group declares to the others."""
    for group in {id(group): group for group in groups.values()}.values():
        declared = [name for name in group if name in states]
        for name in group if declared else ():
            if not states.setdefault(name, states[declared[0]]).same(states[declared[0]]):
                raise ModelError(
                    f"{declared[0]!r} and {name!r} have the same place in a tied table, so they "
                    f"need the same states in the same order, not {listing(states[declared[0]])} "
                    f"and {listing(states[name])}."
                )


def _key(key: Any) -> Configuration:
    parts = key if isinstance(key, tuple | list) else (key,)
    return tuple(part.item() if isinstance(part, np.generic) else part for part in parts)


def _several(items: Any) -> list[Any]:
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def _cells(entries: Any) -> frozenset[Configuration]:
    by_row = entries if isinstance(entries, Mapping) else {(): () if entries is False else entries}
    return frozenset((*_key(row), *_key(s)) for row in by_row for s in _several(by_row[row]))


@dataclass(frozen=True)
class Constraints:
    """One table's structural zeros and tied rows, by label, since states may come later."""

    zeros: frozenset[Configuration] = frozenset()
    """Each is the parents' states, then the impossible state."""
    tied_rows: frozenset[frozenset[Configuration]] = frozenset()
    allowed: frozenset[Configuration] = frozenset()
    """Like `zeros`. A row that has any of these rules out all its other states."""

    @classmethod
    def parse(
        cls, name: str, zeros: Any, tied_rows: Any, allowed: Any, table: Table | None
    ) -> Constraints:
        if zeros is True:
            if table is None:
                raise ModelError(
                    f"zeros= takes the zeros of {name!r} from its table, but it has none."
                )
            flags = table.values == 0
            sparse = not allowed and flags.sum() > max(_MANY_ZEROS, flags.size / 2)
            labels = table.family.domains
            listed = frozenset(
                tuple(states[i] for states, i in zip(labels, index, strict=True))
                for index in np.argwhere(flags != sparse).tolist()
            )
            cells = (frozenset(), listed) if sparse else (listed, _cells(allowed))
        else:
            cells = _cells(zeros), _cells(allowed)
        groups = _several(tied_rows)
        if not all(isinstance(group, list | tuple | set | frozenset) for group in groups):
            raise ModelError(
                f"tie_rows= takes a list of groups of rows for {name!r}: [['a', 'b']]."
            )
        return cls(cells[0], frozenset(frozenset(map(_key, group)) for group in groups), cells[1])

    def resolve(self, family: Family) -> tuple[Flags, Ints]:
        """The structural zeros as a (row, state) mask, and the first of each row's tied rows."""
        states = family.domains[-1]
        zeros, allowed = np.zeros((2, family.size // len(states), len(states)), bool)
        where = f"in the zeros of {family.name!r}"
        for flags, cells in ((zeros, self.zeros), (allowed, self.allowed)):
            for *row, state in cells:
                place = states.position(state, family.variables[-1], where)
                flags[family.row_number(row), place] = True
        zeros |= ~allowed & allowed.any(axis=1, keepdims=True)
        leader = np.arange(len(zeros))
        for group in filter(None, self.tied_rows):
            rows = np.isin(leader, leader[[family.row_number(key) for key in group]])
            leader[rows], zeros[rows] = leader[rows].min(), zeros[rows].any(axis=0)
        if zeros.all(axis=1).any():
            title = family.row_title(int(zeros.all(axis=1).argmax()))
            raise ModelError(f"The structural zeros leave no possible state in {title}.")
        return zeros, leader

    def check(self, family: Family, table: Table | None) -> None:
        zeros, leader = self.resolve(family)
        if table is None:
            return
        rows = table.values.reshape(zeros.shape)
        for broken, fault in (
            (zeros & (rows != 0), "is not zero where it has a structural zero"),
            (np.abs(rows - rows[leader]) > 1e-9, "differs from a row that it is tied to"),
        ):
            if broken.any():
                raise ModelError(
                    f"In this model, {family.row_title(int(broken.any(axis=1).argmax()))} {fault}."
                )

    def as_arguments(self) -> dict[str, Any]:
        """What `parse` would take, in an order that does not depend on hashing."""
        found: dict[str, Any] = {"zeros": {}, "allowed": {}}
        for key, cells in (("zeros", self.zeros), ("allowed", self.allowed)):
            for cell in sorted(cells, key=repr):
                found[key].setdefault(cell[:-1], []).append(cell[-1])
        groups = (sorted(group, key=repr) for group in self.tied_rows)
        return found | {"tie_rows": sorted(groups, key=repr)}
