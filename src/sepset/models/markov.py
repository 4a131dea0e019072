"""The Markov network: a product of factors, held as arrays."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np

from sepset.core.arrays import Floats, Ints, ints, starts_of
from sepset.core.errors import ModelError, counted, listing
from sepset.core.factor import Factor, factor_of
from sepset.core.factor_graph import NO_CHILD, FactorGraph, Parameters
from sepset.core.graphs import names_in
from sepset.core.states import MOST_STATES, States
from sepset.core.text import MOST_ROWS, grid
from sepset.models.base import Model, Numbering
from sepset.models.network import BayesianNetwork, require_network
from sepset.models.potentials import Potentials


class MarkovNetwork(Model):
    """An immutable Markov network. A joint state weighs the product of its factors' entries.

    states: by variable, a list of labels or a count. The factors supply any that it lacks.
    factors: `Factor`s. An axis with labels is matched by label, and one without by position.

    >>> MarkovNetwork({"p": 2, "q": 2}, [Factor(["p", "q"], [[3, 1], [2, 5]])]).edges
    (('p', 'q'),)
    """

    def __init__(
        self, states: Mapping[str, Any] | None = None, factors: Iterable[Factor] = ()
    ) -> None:
        if states is not None and not isinstance(states, Mapping):
            raise ModelError(
                f"states= takes a mapping by name, not a {type(states).__name__}. Give the factors "
                "as factors=[...]."
            )
        listed = _checked_factors(factors)
        names = names_in(list(states or ()), "The variables")
        declared = dict(zip(names, declared_domains(names, (states or {}).values()), strict=True))
        known = _with_states_of(listed, declared)
        if not known:
            raise ModelError("A network needs at least one variable. Give states= or factors=.")
        self._names, self._domains = tuple(known), tuple(known.values())
        self._potentials = Potentials.of(listed, known, Numbering(known).numbers)

    @classmethod
    def from_network(cls, network: BayesianNetwork) -> MarkovNetwork:
        """The same distribution, with a factor for each variable. Tied tables stay shared."""
        require_network(network, "from_network")
        shared = {name: network.cpd(name).to_table().to_factor() for name in network.cpd_names}
        return cls(
            {name: network.states(name) for name in network.variables},
            [
                shared[network.cpd_name(name)].over((*network.parents(name), name))
                for name in network.variables
            ],
        )

    # What the model holds.

    @property
    def variables(self) -> tuple[str, ...]:
        return self._names

    def states(self, variable: str) -> States:
        return self._domains[self.layout.number(variable)]

    @property
    def factors(self) -> Sequence[Factor]:
        """The factors in their order, each made when it is asked for."""
        return _Factors(self._names, self._domains, self._potentials)

    def factors_over(self, variables: str | Sequence[str]) -> list[Factor]:
        """The factors whose scope has any of these variables."""
        flags, factors = np.zeros(len(self._names), bool), self.factors
        flags[ints(map(self.layout.number, names_in(variables, "The variables")))] = True
        touching = self.layout.graph.touching(flags)[: len(factors)]
        return [factors[int(f)] for f in np.flatnonzero(touching)]

    @cached_property
    def edges(self) -> tuple[tuple[str, str], ...]:
        """Each pair of variables that share a factor, once, in the order of the variables."""
        lower, higher = np.array(self._names, object)[self._potentials.pairs().T].tolist()
        return tuple(zip(lower, higher, strict=True))

    def neighbours(self, variable: str) -> tuple[str, ...]:
        number, (start, others) = self.layout.number(variable), self.adjacency
        return tuple(self._names[other] for other in others[start[number] : start[number + 1]])

    def with_factor(self, *factors: Factor) -> MarkovNetwork:
        """The model with more factors, and with any new variables that they bring."""
        listed, numbers = _checked_factors(factors), self.layout.numbers
        scope = [name for factor in listed for name in factor.variables]
        known = _with_states_of(listed, {n: self.states(n) for n in scope if n in numbers})
        new = [name for name in known if name not in numbers]
        places = {name: numbers[name] for name in known if name in numbers}
        places |= {name: len(numbers) + index for index, name in enumerate(new)}
        return MarkovNetwork.from_potentials(
            (*self._names, *new),
            (*self._domains, *(known[name] for name in new)),
            Potentials.joined([self._potentials, Potentials.of(listed, known, places)]),
        )

    # For the other layers. Cached values have public names, which keeps them out of a pickle.

    @classmethod
    def from_potentials(
        cls, names: Sequence[str], domains: Sequence[States], potentials: Potentials
    ) -> MarkovNetwork:
        """The model with arrays that a builder or a reader vouches for."""
        model = object.__new__(cls)
        model._names, model._domains, model._potentials = tuple(names), tuple(domains), potentials
        return model

    @property
    def potentials(self) -> Potentials:
        return self._potentials

    @cached_property
    def layout(self) -> Numbering:
        return _Layout(self._names, self._domains, self.lowered)

    @property
    def parameters(self) -> Parameters:
        return self.scaled_tables[0]

    @property
    def log_scale(self) -> float:
        return self.scaled_tables[1]

    @cached_property
    def lowered(self) -> Potentials:
        """With a factor of ones for each variable in no factor, whose states count towards Z."""
        lone = np.flatnonzero(
            np.bincount(self._potentials.variable, minlength=len(self._names)) == 0
        )
        if not lone.size:
            return self._potentials
        cards = ints(len(self._domains[number]) for number in lone.tolist())
        ones = (
            Potentials.block(lone[cards == card, None], np.zeros((1, card)), True)
            for card in np.unique(cards)
        )
        return Potentials.joined([self._potentials, *ones])

    @cached_property
    def scaled_tables(self) -> tuple[Parameters, float]:
        own = self.lowered
        parameters, tops = Parameters.scaled(own.logs(), own.table_start[:-1])
        return parameters, float(tops[own.table].sum())

    @cached_property
    def adjacency(self) -> tuple[Ints, Ints]:
        """Where each variable's neighbours start, and all those lists end to end."""
        lower, higher = self._potentials.pairs().T
        own, others = np.concatenate([higher, lower]), np.concatenate([lower, higher])
        start = starts_of(np.bincount(own, minlength=len(self._names)))
        return start, others[np.argsort(own, kind="stable")]

    def __eq__(self, other: object) -> bool:
        """The same variables, states and factors in the same order, with the same tables shared."""
        return (
            isinstance(other, MarkovNetwork)
            and self._names == other._names
            and all(map(States.same, self._domains, other._domains))
            and self._potentials.same(other._potentials)
        )

    def __hash__(self) -> int:
        return hash((self._names, len(self._potentials.table)))

    def __repr__(self) -> str:
        return self.to_text()

    def to_text(self, most_rows: int = MOST_ROWS) -> str:
        rows = (
            (
                name,
                listing(states, 6, quoted=False),
                listing(self.neighbours(name), 6, quoted=False),
            )
            for name, states in zip(self._names, self._domains, strict=True)
        )
        count = len(self._names)
        size = f"{counted(count, 'variable')} and {counted(len(self.factors), 'factor')}"
        table = grid(["variable", "states", "neighbours"], rows, count, most_rows)
        return f"MarkovNetwork with {size}\n{table}"


class _Layout(Numbering):
    """Makes its mappings by name only on demand: they cost more than all the arrays do."""

    def __init__(
        self, names: tuple[str, ...], domains: tuple[States, ...], potentials: Potentials
    ) -> None:
        self.names, self.domains = names, domains
        offset = potentials.table_start[potentials.table]
        self.graph = FactorGraph(
            ints(map(len, domains)),
            potentials.start,
            potentials.variable,
            offset,
            np.full(len(offset), NO_CHILD),
        )

    @cached_property
    def states(self) -> Mapping[str, States]:  # type: ignore[override]
        return dict(zip(self.names, self.domains, strict=True))

    @cached_property
    def numbers(self) -> dict[str, int]:  # type: ignore[override]
        return dict(zip(self.names, range(len(self.names)), strict=True))


class _Factors(Sequence[Factor]):
    def __init__(
        self, names: tuple[str, ...], domains: tuple[States, ...], potentials: Potentials
    ) -> None:
        self._names, self._domains, self._potentials = names, domains, potentials
        # One array for each table, so that a model built from these factors shares them too.
        self._tables: dict[int, Floats] = {}

    def __len__(self) -> int:
        return len(self._potentials.table)

    @overload
    def __getitem__(self, index: int) -> Factor: ...

    @overload
    def __getitem__(self, index: slice) -> list[Factor]: ...

    def __getitem__(self, index: int | slice) -> Factor | list[Factor]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        own, factor = self._potentials, range(len(self))[index]
        domains = {self._names[member]: self._domains[member] for member in own.scope(factor)}
        table = int(own.table[factor])
        entries = own.entries_of(table).reshape([len(states) for states in domains.values()])
        entries = self._tables.setdefault(table, entries)
        return factor_of(domains, entries, bool(own.in_logs[table]), domains)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'factor')}>"


def declared_domains(names: Iterable[str], declarations: Iterable[Any]) -> list[States]:
    """Each variable's states. Equal counts share their labels, and absurd ones make none."""
    listed = list(declarations)
    counts = {each for each in listed if type(each) is int and 0 < each <= MOST_STATES}
    if sum(counts) > MOST_STATES:
        raise ModelError(f"The variables have more than the limit of {MOST_STATES:,} states.")
    shared = {count: States(range(count)) for count in counts}
    return [
        shared[each] if type(each) is int and each in shared else States.declare(name, each)
        for name, each in zip(names, listed, strict=True)
    ]


def _checked_factors(factors: object) -> list[Factor]:
    listed: list[Any] = list(factors) if isinstance(factors, Iterable) else [factors]
    for factor in listed:
        if not isinstance(factor, Factor):
            raise ModelError(
                f"A Markov network is made of Factor objects, not of a {type(factor).__name__}. "
                "Build each with Factor(variables, values)."
            )
    return listed


def _with_states_of(factors: Sequence[Factor], declared: Mapping[str, States]) -> dict[str, States]:
    """The declared states, and then those that the factors tell. Labels go before mere lengths."""
    known, settled = dict(declared), set(declared)
    for factor in factors:
        for name in factor.variables:
            if name not in settled and factor.is_labelled(name):
                known[name] = factor.states(name)
                settled.add(name)
            known.setdefault(name, factor.states(name))
    return known
