"""Causes that act independently: noisy-OR, noisy-AND and noisy-MAX.

Each cause has a private effect, and the variable is the greatest of those and the leak. As a chain
of pairwise maxima that takes room linear in the causes, and falls apart when the variable is seen
in its lowest state.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np

from sepset.core.arrays import Flags, Floats
from sepset.core.errors import ModelError, counted, listing
from sepset.core.states import States
from sepset.models.cpds.protocol import CPD, Cases
from sepset.models.family import Family
from sepset.models.table import Table
from sepset.models.wiring import Wiring


@cache
def _strongest(width: int, order: int) -> Floats:
    states = np.arange(width)
    table: Floats = np.eye(width)[(np.maximum if order > 0 else np.minimum).outer(states, states)]
    return table


class NoisyMax(CPD):
    """The highest of the states that the causes bring about on their own.

    A variable's first state means absent, and an absent cause does nothing.

    effects: by parent, the distribution that it alone would give the variable: one row for a parent
        of two states, or a mapping from each later state to its row.
    leak: the distribution when every cause is absent.
    """

    kind = "noisy-max"
    learned: ClassVar[tuple[str, ...]] = ("effects", "leak")
    _ORDER: ClassVar[int] = 1
    """-1 if the last state, and not the first, is the one at rest."""

    def __init__(self, effects: Mapping[str, Any] | None = None, leak: Any = None) -> None:
        super().__init__(effects=effects, leak=leak)

    @property
    def is_ordinal(self) -> bool:
        return True

    def read(self) -> None:
        parents, domains = self.parents, self.family.domains
        # A row for the leak, and then one for each state of each parent.
        self._first_row = list(accumulate(map(len, domains[:-1]), initial=1))
        labels = [f"{v}={state}" for v, own in zip(parents, domains, strict=False) for state in own]
        self.rows = Family(
            self.name,
            ("cause", self.family.variables[-1]),
            (States(["leak", *labels]), self.states),
        )
        self._check_states()
        causes = self._given.get(self.learned[0], {} if self._given else None)
        if causes is None:
            return
        if not isinstance(causes, Mapping):
            raise ModelError(f"The causes in {self.title} are a mapping by parent, not {causes!r}.")
        if causes.keys() != set(parents):
            for name in causes:
                self.family.parent_axis(name, self.title)
            lacking = listing(name for name in parents if name not in causes)
            raise ModelError(f"In {self.title}, {self.learned[0]} has no entry for {lacking}.")
        values = np.zeros(self.rows.shape)
        values[:, :: self._ORDER][:, 0] = 1
        self._fill(values, causes, self._given.get("leak"))
        self.table = Table.checked(self.rows, values)

    def _check_states(self) -> None:
        pass

    def _fill(self, values: Floats, causes: Mapping[str, Any], leak: Any) -> None:
        one_row = Family(self.name, self.family.variables[-1:], (self.states,))
        values[0] = values[0] if leak is None else one_row.array(leak)
        for first, parent, states in zip(
            self._first_row, self.parents, self.family.domains, strict=False
        ):
            entry = causes[parent]
            by_state = isinstance(entry, Mapping) and not any(map(np.isscalar, entry.values()))
            if not by_state and len(states) == 2:
                entry, by_state = {states[1]: entry}, True
            rows = (
                {states.position(s, parent, f"in {self.title}"): entry[s] for s in entry}
                if by_state
                else {}
            )
            if rows.keys() != set(range(1, len(states))):
                raise ModelError(
                    f"In {self.title}, {parent!r} needs a mapping with a row for each of "
                    f"{listing(states[1:])}. Its first state, {states[0]!r}, has no effect."
                )
            for position, row in rows.items():
                values[first + position] = one_row.array(row)

    def written(self) -> dict[str, Any]:
        assert self.table
        rows = self.table.values.tolist()
        causes = zip(self._first_row, self.parents, self.family.domains, strict=False)
        effects = {
            parent: dict(zip(states[1:], rows[first + 1 : first + len(states)], strict=True))
            for first, parent, states in causes
        }
        return {"effects": effects, "leak": rows[0]}

    def ruled_out(self) -> Flags:
        zeros = np.zeros((self._first_row[-1], len(self.states)), bool)
        idle = np.array(self._first_row[:-1] if self._ORDER > 0 else self._first_row[1:], int)
        zeros[:, :: self._ORDER][idle - (self._ORDER < 0), 1:] = True
        return zeros

    def wire(self, wiring: Wiring, members: Sequence[int]) -> None:
        *parents, child = members
        # Chains that take the causes in one order can be eliminated side by side.
        turns = sorted(range(len(parents)), key=parents.__getitem__)
        causes, cards = sorted(parents), [len(self.states)] * len(parents)
        effects, chain = wiring.helpers(cards, causes), [*wiring.helpers(cards, causes), child]
        scopes = [(chain[0],), *zip(causes, effects, strict=True)]
        wiring.rows(scopes, [0, *map(self._first_row.__getitem__, turns)])
        links = list(zip(chain, effects, chain[1:], strict=False))
        wiring.constant(links, _strongest(len(self.states), self._ORDER))

    def conditional(self, cases: Cases) -> Floats:
        assert self.table
        at_most = self.table.values[:, :: self._ORDER].cumsum(axis=1)
        at_most /= at_most[:, -1:]
        total = np.tile(at_most[0], (cases.rows, 1))
        for first, states in zip(self._first_row, cases.states, strict=False):
            total *= at_most[first:].take(states[0], axis=0)
        return np.diff(total, axis=1, prepend=0)[:, :: self._ORDER]


class NoisyOr(NoisyMax):
    """Present if any cause brings it about. A variable is present in its second state.

    strengths: by parent, the probability that it alone, when present, brings the effect about.
    leak: the same for one more cause, which is always present.
    """

    kind = "noisy-or"
    learned = ("strengths", "leak")

    def __init__(
        self, strengths: Mapping[str, float] | None = None, leak: float | None = None
    ) -> None:
        CPD.__init__(self, strengths=strengths, leak=leak)

    def _check_states(self) -> None:
        for name, states in zip(self.family.variables, self.family.domains, strict=True):
            if len(states) != 2:
                raise ModelError(
                    f"In {self.title}, {name!r} needs two states, absent and present, but has "
                    f"{counted(len(states), 'state')}. Declare both, or use NoisyMax."
                )

    def _fill(self, values: Floats, causes: Mapping[str, Any], leak: Any) -> None:
        given = [0.0 if leak is None else leak, *map(causes.__getitem__, self.parents)]
        chances = self.family.finite(given, (len(given),), "the leak and the strengths")
        if not 0 <= chances.min() <= chances.max() <= 1:
            worst = int(np.abs(chances - 0.5).argmax())
            which = repr(self.parents[worst - 1]) if worst else "the leak"
            raise ModelError(f"In {self.title}, {which} has {given[worst]}, not a probability.")
        values[self._active_rows(), :: self._ORDER] = np.column_stack([1 - chances, chances])

    def _active_rows(self) -> list[int]:
        """Those of the leak, and of each cause in the state in which it acts."""
        return [0, *range(1 + (self._ORDER > 0), self._first_row[-1], 2)]

    def written(self) -> dict[str, Any]:
        assert self.table
        leak, *chances = self.table.values[self._active_rows(), int(self._ORDER > 0)].tolist()
        return {"strengths": dict(zip(self.parents, chances, strict=True)), "leak": leak}

    def with_values(self, table: Table | None, values: Floats | None) -> CPD:
        # Only one number of each row is saved, so the other must be just what it will read as.
        return self._with(table=table).renamed(self.family)


class NoisyAnd(NoisyOr):
    """Present unless something prevents it. A variable is present in its second state.

    strengths: by parent, the probability that its absence alone prevents the effect.
    leak: the probability that the effect fails although every parent is present.
    """

    kind = "noisy-and"
    _ORDER = -1
