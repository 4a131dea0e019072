"""What the densities say about the discrete variables, for each of some rows.

A density whose numbers a row observes is a likelihood over its unobserved discrete members.
Gaussians that share unobserved numbers give one likelihood together, over all of theirs. So exact
inference costs as much as those have joint states, as in a strong junction tree.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import chain
from math import prod
from typing import NamedTuple

import numpy as np

from sepset.core.arrays import Flags, Floats, places_of
from sepset.core.errors import NoExactMethod, TooLarge, listing
from sepset.core.machine import require_memory
from sepset.data.coding import CodedRows
from sepset.inference.exact.batch import Batch, BatchMaker
from sepset.inference.hybrid.system import System
from sepset.models.cpds.density import Density
from sepset.models.cpds.protocol import Cases
from sepset.models.layout import Layout
from sepset.models.wiring import Node

Scope = tuple[int, ...]

MASS = 1e5
"""In logarithms, how far a point mass outweighs any density."""

_FEW_OPTIONS = 32
_WORTH_A_GROUP = 30_000
"""Rows times options that pay for the overhead of one more group of rows."""


class Question(NamedTuple):
    """What must be worked out besides the likelihood."""

    variables: Collection[str] = ()
    numbers: Sequence[Sequence[int]] = ()
    """Lists of numbers whose joint posterior is wanted."""
    imposed: Collection[str] = ()
    sharp: Collection[str] = ()
    """The CPDs that may have a variance of zero."""
    batch: BatchMaker = Batch
    """What answers for the discrete variables of many rows."""


class Direct(NamedTuple):
    """A node whose numeric parents are known. Where its own number is blank, it says nothing."""

    node: Node
    scope: Scope


class Terms:
    """Making it is cheap, and says whether the rows need dividing. The first use does the rest."""

    def __init__(self, layout: Layout, rows: CodedRows, question: Question) -> None:
        self.layout, self.rows, self.question = layout, rows, question
        shown = chain(
            layout.shown_in(rows),
            (layout.owners[number] for own in question.numbers for number in own),
        )
        self.variables = layout.ancestors(chain(shown, question.variables), question.imposed)
        self._nodes = [node for node in layout.nodes if node.variable in self.variables]
        self._lacking = (rows.number_blanks > 0).tolist()
        self._open = ((rows.blanks > 0) & (layout.graph.arrays.cards > 1)).tolist()
        self._opaque = {
            node.numbers[-1]
            for node in self._nodes
            if node.outputs
            and not layout.densities[node.cpd].linear
            and self._lacking[node.numbers[-1]]
        }
        self.direct: list[Direct] = []
        self._linked: list[Node] = []
        for node in self._nodes:
            linear = layout.densities[node.cpd].linear
            if linear and (
                node.cpd in question.sharp or any(self._lacking[n] for n in node.numbers)
            ):
                self._linked.append(node)
            else:
                self.direct.append(Direct(node, self._scope_of([node])))

    def over(self, rows: CodedRows) -> Terms:
        """For other rows, in which the same variables have blanks."""
        other = copy(self)
        other.rows = rows
        vars(other).pop("systems", None)
        return other

    def _scope_of(self, nodes: Sequence[Node]) -> Scope:
        return tuple(sorted({v for node in nodes for v in node.states if self._open[v]}))

    def unobserved_direct(self) -> list[Direct]:
        """The terms of the wanted numbers that are not Gaussian, and that some rows lack."""
        wanted = self._opaque.intersection(chain.from_iterable(self.question.numbers))
        return [t for t in self.direct if t.node.outputs and t.node.numbers[-1] in wanted]

    def obstacle(self) -> tuple[Node, int] | None:
        """A node, and an unobserved parent of it that cannot be integrated out."""
        for node in self._nodes:
            linear = self.layout.densities[node.cpd].linear
            for parent in node.numbers[: len(node.numbers) - node.outputs]:
                if self._lacking[parent] and (not linear or parent in self._opaque):
                    return node, parent
        return None

    def require_exact(self, where: str = "") -> None:
        if not (found := self.obstacle()):
            return
        layout, (node, parent) = self.layout, found
        name = layout.owners[parent]
        odd = (
            node
            if not layout.densities[node.cpd].linear
            else next(n for n in self._nodes if n.variable == name)
        )
        raise NoExactMethod(
            f"No exact method applies: {node.variable!r} depends on the number {name!r}, which is "
            f"not observed{where}, and {odd.variable!r} is "
            f"{type(layout.densities[odd.cpd]).__name__} and not Gaussian. Observe {name!r}, or "
            f"bin it: states={{{name!r}: Bins(quantiles=5)}} (--bins {name}=5). For query, "
            "marginals and log_evidence, method='approximate' answers by weighted samples."
        )

    @cached_property
    def _components(self) -> dict[Scope, tuple[list[Node], list[Sequence[int]]]]:
        """The linked nodes and wanted lists, together wherever they have the same scope."""
        leader = list(range(len(self._lacking) + 1))

        def root(number: int) -> int:
            while leader[number] != number:
                leader[number] = number = leader[leader[number]]
            return number

        def join(numbers: Sequence[int]) -> int:
            roots = [root(each) for each in numbers if self._lacking[each]] or [root(numbers[-1])]
            for each in roots:
                leader[each] = min(roots)
            return min(roots)

        wanted = [own for own in self.question.numbers if self._opaque.isdisjoint(own)]
        for numbers in (*(node.numbers for node in self._linked), *wanted):
            join(numbers)
        parts: dict[int, tuple[list[Node], list[Sequence[int]]]] = {}
        for node in self._linked:
            parts.setdefault(join(node.numbers), ([], []))[0].append(node)
        for own in wanted:
            parts.setdefault(join(own), ([], []))[1].append(own)
        merged: dict[Scope, tuple[list[Node], list[Sequence[int]]]] = {}
        for nodes, lists in parts.values():
            both = merged.setdefault(self._scope_of(nodes), ([], []))
            both[0].extend(nodes)
            both[1].extend(lists)
        return merged

    @cached_property
    def scopes(self) -> dict[Scope, int]:
        """Each different scope, and its number of options."""
        cards, every = (
            self.layout.graph.cards,
            chain((t.scope for t in self.direct), self._components),
        )
        return {scope: prod(cards[variable] for variable in scope) for scope in every}

    @cached_property
    def places(self) -> dict[Scope, slice]:
        """Of the scopes that are not empty, when their tables lie end to end."""
        return places_of({scope: size for scope, size in self.scopes.items() if scope})[0]

    @cached_property
    def systems(self) -> list[System]:
        return [
            System(self.layout, self.rows, nodes, scope, wanted)
            for scope, (nodes, wanted) in self._components.items()
        ]

    def require_room(self, seconds: float) -> None:
        """For one row."""
        scope = max(self.scopes, key=self.scopes.__getitem__, default=())
        names = listing([self.layout.names[v] for v in scope if v < len(self.layout.names)], 5)
        options = float(min(self.scopes.get(scope, 1), 1e300))
        job = (
            f"Weighing each of the {options:.3g} joint states of {names} by a density or a softmax"
        )
        require_memory(options * (120 + 4 * len(scope)), job, "Observe more of them.")
        if self.cost > 1e9 * seconds:
            raise TooLarge(
                f"{job if scope else 'This Gaussian network'} needs about {self.cost / 1e9:,.3g} "
                f"s, and the limit is {seconds:,.3g} s. Observe more, or ask about less."
            )

    @cached_property
    def cost(self) -> float:
        """Roughly, the nanoseconds for one row."""
        direct = 0.0
        for node, scope in self.direct:
            density, width = self.layout.densities[node.cpd], len(node.numbers)
            each = width / 2 + width**2 / 14 * (not density.diagonal) if density.linear else 40
            direct += self.scopes[scope] * each * (1 if len(scope) == len(node.states) else 3)
        return direct + sum(self.scopes[each.scope] * each.cost for each in self.systems)

    def division(self) -> Flags | None:
        """Rows that are better, or only, answered apart from the others."""
        rows, layout = self.rows, self.layout
        if found := self.obstacle():
            below = {found[0].variable}
            for name in layout.order:
                below.update([name] if not below.isdisjoint(layout.parents[name]) else [])
            states = [number for name, number in layout.numbers.items() if name in below]
            numbers = [number for number, name in enumerate(layout.owners) if name in below]
            return next(chain(self._blanks([], [found[1]]), self._blanks(states, numbers)), None)
        whole = np.zeros(len(rows), bool) if self._linked and len(rows) > 2000 else None
        if whole is not None:
            for blank in self._blanks([], [*{n for node in self._linked for n in node.numbers}]):
                whole |= blank
            if 1000 < np.count_nonzero(~whole) < len(rows):
                return whole
        scope = max(self.scopes, key=self.scopes.__getitem__, default=())
        if self.scopes.get(scope, 1) <= max(_FEW_OPTIONS, _WORTH_A_GROUP / len(rows)):
            return None
        linked = [n for node in self._components.get(scope, [[]])[0] for n in node.numbers]
        return next(self._blanks(sorted(scope, key=rows.blanks.__getitem__), linked), None)

    def _blanks(self, states: Sequence[int], numbers: Sequence[int]) -> Iterator[Flags]:
        """Of those that some rows show and some lack."""
        rows = self.rows
        for variable in states:
            if 0 < rows.blanks[variable] < len(rows):
                yield rows.codes[rows.column_of[variable]] == rows.blank
        for number in numbers:
            if 0 < rows.number_blanks[number] < len(rows):
                yield np.isnan(np.asarray(rows.numbers[number]))

    def cases(self, term: Direct, start: int, stop: int) -> tuple[Cases, Flags | None]:
        """A node's cases, and the rows that show its own number, if not all do."""
        rows, (node, scope), shown = self.rows, term, None
        states = []
        for variable in node.states:
            if self._open[variable]:
                states.append(self._options(scope)[scope.index(variable)])
            elif rows.blanks[variable]:
                states.append(np.zeros((1, 1), np.uint8))
            else:
                states.append(rows.codes[rows.column_of[variable], None, start:stop])
        columns = (rows.numbers[number] for number in node.numbers)
        numbers = [np.full(stop - start, np.nan) if c is None else c[start:stop] for c in columns]
        if node.outputs and self._lacking[node.numbers[-1]]:
            shown = ~np.isnan(numbers[-1])
        return Cases(states, numbers, self.scopes[scope], stop - start), shown

    def _options(self, scope: Scope) -> np.ndarray:
        known = vars(self).setdefault("_known_options", {})
        if scope not in known:
            cards = [self.layout.graph.cards[variable] for variable in scope]
            known[scope] = np.indices(cards, np.int32).reshape(len(scope), -1, 1)
        return known[scope]  # type: ignore[no-any-return]

    def tables(
        self,
        densities: Mapping[str, Density],
        start: int,
        stop: int,
        direct: Sequence[Direct],
        zeros: Mapping[Scope, Floats] | None = None,
    ) -> tuple[dict[Scope, Floats], dict[Scope, Floats]]:
        """By scope, (option, row) log-likelihoods from the systems and these direct terms.

        Where some options of a row have fewer point masses than others, they are `MASS` lower for
        each that they lack. The second result has those amounts. Tables go into any `zeros`.
        """
        tables = dict(zeros or {})
        shortfalls: dict[Scope, Floats] = {}
        for system in self.systems:
            logs, masses = system.logs(densities, start, (self.scopes[system.scope], stop - start))
            if system.scope and masses.any():
                masses *= logs > -np.inf
                shortfalls[system.scope] = MASS * (masses.max(axis=0) - masses)
                logs -= shortfalls[system.scope]
            tables.setdefault(system.scope, logs)[:] = logs
        for term in direct:
            cases, shown = self.cases(term, start, stop)
            if term.scope not in tables:
                tables[term.scope] = np.zeros((cases.options, cases.rows))
            density = densities[term.node.cpd]
            if shown is None:
                density.add_log_density(cases, tables[term.scope])
            elif shown.any():
                tables[term.scope][:, shown] += density.log_density(cases.only(shown))
        return tables, shortfalls


def divided(layout: Layout, rows: CodedRows, question: Question) -> list[Terms]:
    """The rows in as few groups as can each be answered exactly and cheaply."""
    waiting, groups = [rows] if len(rows) else [], []
    while waiting:
        terms = Terms(layout, waiting.pop(), question)
        if (flags := terms.division()) is None:
            terms.require_exact(f" in the data's {terms.rows.row_name(0)}")
            groups.append(terms)
        else:
            waiting += [terms.rows.take(np.flatnonzero(part)) for part in (flags, ~flags)]
    return groups
