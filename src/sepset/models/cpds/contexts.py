"""Trees and rules: a distribution for each context, which is a set of states for some parents.

They lower to one helper, the context that holds, with a small factor for each parent. Observing a
parent rules contexts out, and the parents that only those test then drop out of the question.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sepset.core.arrays import Array, Floats, Ints
from sepset.core.errors import ModelError, listing
from sepset.core.states import State, States
from sepset.models.cpds.protocol import CPD, Cases
from sepset.models.cpds.tree_growth import grow
from sepset.models.family import Family
from sepset.models.table import Table
from sepset.models.wiring import Wiring

Context = dict[int, frozenset[int]]
"""By parent's axis, the positions of the states that it allows."""

_MOST_CONTEXTS, _DEEPEST = 10_000, 200


class _ByContext(CPD):
    kind = ""

    def _settle(self, contexts: list[Context], rows: list[Any], otherwise: bool = False) -> None:
        """The contexts cover every case once. Those past the last row share it.

        An empty row is one to be learned.
        """
        if len(contexts) > _MOST_CONTEXTS:
            raise ModelError(f"There can be at most {_MOST_CONTEXTS:,} contexts in {self.title}.")
        self._contexts, self._row_of = contexts, np.minimum(range(len(contexts)), len(rows) - 1)
        labels = list(map(self._label, contexts[: len(rows)]))
        labels[-1] = "otherwise" if otherwise else labels[-1]
        own = self.family.variables[-1]
        self.rows = Family(self.name, ("context", own), (States(labels), self.states))
        known = [
            row is not None and not (isinstance(row, list | tuple) and not row) for row in rows
        ]
        if all(known):
            self.table = Table.checked(
                self.rows, dict(zip(self.rows.domains[0], rows, strict=True))
            )
        elif any(known):
            raise ModelError(f"In {self.title}, give every distribution or none.")

    def _label(self, context: Context) -> str:
        named = self._named(context)
        return ", ".join(f"{v}={'|'.join(map(str, named[v]))}" for v in named) or "always"

    def _named(self, context: Context) -> dict[str, tuple[State, ...]]:
        domains = self.family.domains
        return {self.parents[a]: tuple(domains[a][s] for s in sorted(context[a])) for a in context}

    def _test(self, parent: Any, states: Any) -> tuple[int, frozenset[int]]:
        axis = self.family.parent_axis(parent, self.title)
        listed = states if isinstance(states, tuple | list | set | frozenset) else [states]
        domain = self.family.domains[axis]
        return axis, frozenset(domain.position(s, parent, f"in {self.title}") for s in listed)

    def _allowed(self, context: Context, axis: int) -> frozenset[int]:
        return (
            context[axis] if axis in context else frozenset(range(len(self.family.domains[axis])))
        )

    def _row_values(self) -> list[list[float]]:
        assert self.rows
        return self.table.values.tolist() if self.table else [[] for _ in self.rows.domains[0]]

    def arguments(self) -> dict[str, Any]:
        return self.written() if self.is_bound and not self.needs_shape else self._given

    def forgotten(self) -> CPD:
        return type(self)(**(self._with(table=None) if self.is_bound else self).arguments())

    def _tables(self) -> Iterator[tuple[int, Array]]:
        """For each parent that is tested, which contexts each of its states allows."""
        for axis in sorted(set().union(*self._contexts)):
            table = np.ones((len(self.family.domains[axis]), len(self._contexts)), bool)
            for index, context in enumerate(self._contexts):
                if axis in context:
                    table[:, index] = False
                    table[list(context[axis]), index] = True
            yield axis, table

    def wire(self, wiring: Wiring, members: Sequence[int]) -> None:
        assert self.rows
        count, tables = self.rows.shape[0], dict(self._tables())
        if not tables:
            wiring.rows([members[-1:]], self._row_of[:1])
            return
        helpers = wiring.helpers([len(self._contexts), *[count] * (count != len(self._contexts))])
        for axis, table in tables.items():
            wiring.constant([(members[axis], helpers[0])], table)
        if len(helpers) > 1:
            wiring.constant([helpers], self._row_of[:, None] == np.arange(count))
        wiring.rows([(helpers[-1], members[-1])], [0])

        def holding(cases: Cases) -> list[Array]:
            found = self._holding(dict(zip(tables, cases.states, strict=True)), cases.rows)
            return [found, self._row_of[found]]

        wiring.derive(helpers, [members[axis] for axis in tables], holding)

    def _holding(self, states: Mapping[int, Array], rows: int) -> Ints:
        """The context of each row, found with a bit for each."""
        bits = {
            axis: np.packbits(table, axis=1, bitorder="little") for axis, table in self._tables()
        }
        found, step = np.zeros(rows, np.int64), 1 + (1 << 22) // len(self._contexts)
        for start in range(0, rows if bits else 0, step):
            allowed = np.array(255, np.uint8)
            for axis, table in bits.items():
                allowed = allowed & table.take(states[axis][0, start : start + step], axis=0)
            found[start : start + step] = np.unpackbits(allowed, axis=1, bitorder="little").argmax(
                1
            )
        return found

    def conditional(self, cases: Cases) -> Floats:
        assert self.table
        return self.table.values[
            self._row_of[self._holding(dict(enumerate(cases.states)), cases.rows)]
        ]

    def independencies(self) -> list[tuple[dict[str, tuple[State, ...]], tuple[str, ...]]]:
        """Each context in which the variable ignores some of its parents, and those parents."""
        if not self.is_bound or self.needs_shape:
            self._require_values()
        named = map(self._named, self._contexts)
        pairs = ((each, tuple(v for v in self.parents if v not in each)) for each in named)
        return [pair for pair in pairs if pair[1]]

    def parents_in(self, context: Mapping[str, Any]) -> tuple[str, ...]:
        if self.needs_shape:
            return super().parents_in(context)
        known = dict(self._test(name, context[name]) for name in self.parents if name in context)
        possible = [c for c in self._contexts if all(self._allowed(c, a) & known[a] for a in known)]
        tested = set().union(*possible) - known.keys()
        return tuple(name for axis, name in enumerate(self.parents) if axis in tested)


class Tree(_ByContext):
    """A decision tree over the parents, with a distribution at each leaf.

    root: a leaf, or a pair of a parent and a mapping from its states to subtrees. A tuple of states
        shares one subtree. A leaf is a row, or None for `fit` to learn. With no root at all, `fit`
        also learns the tree.
    grown: whether the splits came from `fit`, so that they are forgotten with the leaves.
    """

    kind = "tree"

    def __init__(self, root: Any = None, *, grown: bool = False) -> None:
        super().__init__(root=root, grown=bool(grown) or None)

    def forgotten(self) -> CPD:
        return Tree() if "grown" in self._given else super().forgotten()

    @property
    def needs_shape(self) -> bool:
        return "root" not in self._given

    def read(self) -> None:
        contexts: list[Context] = []
        rows: list[Any] = []

        def walk(node: Any, context: Context, depth: int) -> Any:
            """Gives the node by position, with the number of each leaf."""
            if not (isinstance(node, tuple | list) and node and isinstance(node[0], str)):
                contexts.append(context)
                rows.append(node)
                return len(rows) - 1
            if len(node) != 2 or not isinstance(node[1], Mapping) or depth > _DEEPEST:
                raise ModelError(
                    f"A split in {self.title} is a parent and a mapping from its states to "
                    f"subtrees, at most {_DEEPEST} deep: ('rain', {{'no': ..., 'yes': ...}})."
                )
            tests = [self._test(node[0], states) for states in node[1]]
            axis = self.family.parent_axis(node[0], self.title)
            allowed = sorted(self._allowed(context, axis))
            if sorted(s for _, states in tests for s in states) != allowed or not all(
                s for _, s in tests
            ):
                names = listing(self.family.domains[axis][s] for s in allowed)
                raise ModelError(
                    f"In {self.title}, the split on {node[0]!r} under {self._label(context)} must "
                    f"name each of {names} once."
                )
            branches = zip(tests, node[1].values(), strict=True)
            return axis, {s: walk(sub, context | {axis: s}, depth + 1) for (_, s), sub in branches}

        self._root = walk(self._given.get("root"), {}, 0)
        self._settle(contexts, rows)

    def written(self) -> dict[str, Any]:
        return self._given | {"root": self._spelt(self._root, self._row_values().__getitem__)}

    def _spelt(self, node: Any, leaf: Any) -> Any:
        if not isinstance(node, tuple):
            return leaf(node)
        axis, branches = node
        keys = (self._named({axis: states})[self.parents[axis]] for states in branches)
        subtrees = (self._spelt(each, leaf) for each in branches.values())
        pairs = zip(keys, subtrees, strict=True)
        return self.parents[axis], {key if key[1:] else key[0]: sub for key, sub in pairs}

    def shaped(self, cases: Cases, weights: Floats) -> CPD:
        columns = [states[0] for states in cases.states]
        for name, column in zip(self.family.variables, columns, strict=True):
            if column.max(initial=-1) < 0:
                raise ModelError(
                    f"The tree of {self.name!r} cannot be learned, since {name!r} is never "
                    "observed. Give its splits, with None for each leaf."
                )
        root = grow(columns, self.family.domains, weights)
        return Tree(self._spelt(root, lambda _: []), grown=True).bind(self.family)


class Rules(_ByContext):
    """A distribution for each of some contexts, no two of which can hold at once.

    rules: pairs of a context and a row, or None for `fit` to learn. A context maps parents to a
        state, or to a set of states.
    otherwise: the row where no rule holds, or [] to learn it.
    """

    kind = "rules"

    def __init__(
        self, rules: Sequence[tuple[Mapping[str, Any], Any]], otherwise: Any = None
    ) -> None:
        pairs = isinstance(rules, list | tuple) and all(
            isinstance(each, list | tuple) and len(each) == 2 and isinstance(each[0], Mapping)
            for each in rules
        )
        if not pairs:
            raise ModelError("Rules takes a list of pairs such as ({'rain': 'yes'}, [0.1, 0.9]).")
        super().__init__(
            rules=[(when, [] if row is None else row) for when, row in rules], otherwise=otherwise
        )

    def read(self) -> None:
        contexts = [dict(map(self._test, when, when.values())) for when, _ in self._given["rules"]]
        rows = [row for _, row in self._given["rules"]]
        for context in contexts:
            if not all(context.values()):
                raise ModelError(
                    f"In {self.title}, the rule for {self._label(context)} never holds."
                )
        self._rule_count = len(contexts)
        gaps = list(self._gaps(contexts))
        if gaps and "otherwise" not in self._given:
            raise ModelError(
                f"In {self.title}, no rule holds for {self._label(gaps[0])}. Add one, or "
                "otherwise=."
            )
        rows += [self._given["otherwise"]] if gaps else []
        self._settle(contexts + gaps, rows, bool(gaps))

    def _gaps(self, rules: list[Context]) -> Iterator[Context]:
        """Split the parents' states until each part has one rule or none."""
        waiting: list[tuple[Context, list[Context]]] = [({}, rules)]
        for _ in range(50 * _MOST_CONTEXTS):
            if not waiting:
                return
            part, live = waiting.pop()
            untested = (
                [a for a in live[0] if not self._allowed(part, a) <= live[0][a]] if live else []
            )
            if not live:
                yield part
            elif untested:
                axis = untested[0]
                allowed = self._allowed(part, axis)
                for states in (allowed - live[0][axis], allowed & live[0][axis]):
                    still = [rule for rule in live if self._allowed(rule, axis) & states]
                    waiting.append((part | {axis: states}, still))
            elif len(live) > 1:
                raise ModelError(
                    f"In {self.title}, the rules for {self._label(live[0])} and for "
                    f"{self._label(live[1])} can both hold."
                )
        raise ModelError(f"The rules in {self.title} leave too many cases to check.")

    def written(self) -> dict[str, Any]:
        rows, count = self._row_values(), self._rule_count
        rules = list(zip(map(self._named, self._contexts[:count]), rows, strict=False))
        return {"rules": rules} | ({"otherwise": rows[count]} if len(rows) > count else {})
