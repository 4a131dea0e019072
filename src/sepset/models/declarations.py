"""What a network's constructor is told, and the checks that it all fits together."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, cast

from sepset.core.bins import Bins, Intervals
from sepset.core.errors import ModelError, listing, unknown
from sepset.core.graphs import GraphLike, children_of, parents_from, topological_order
from sepset.core.states import NUMBERS, States
from sepset.core.text import grid
from sepset.models.base import Model
from sepset.models.constraints import Constraints, checked_ties, share_states, sharing_states
from sepset.models.cpds.protocol import CPD
from sepset.models.family import Family, by_labels
from sepset.models.table import Table
from sepset.models.training import Training


class Declarations(Model):
    """The part of `BayesianNetwork` that settles states, ties and CPDs."""

    _discrete: tuple[str, ...] = ()

    def __init__(
        self,
        graph: GraphLike,
        states: Mapping[str, Any] | None = None,
        cpds: Mapping[str, Any] | None = None,
        *,
        tie: Mapping[str, Sequence[str]] | None = None,
        tie_rows: Mapping[str, Any] | None = None,
        zeros: Mapping[str, Any] | None = None,
        allowed: Mapping[str, Any] | None = None,
    ) -> None:
        self._parents = parents_from(graph)
        if not self._parents:
            raise ModelError('A network needs at least one variable. Write its graph as "a -> b".')
        self._order = topological_order(self._parents)
        self._ties = checked_ties(tie or {}, self._parents)
        self._cpd_of = {name: name for name in self._parents}
        self._cpd_of |= {member: name for name in self._ties for member in self._ties[name]}
        self._shared_states = sharing_states(self._ties, self._parents, self._alike())
        self._states: dict[str, States] = {}
        self._binning: dict[str, Bins] = {}
        self._declare(_mapping(states, "states"))
        given = self.by_cpd(cpds, "cpds")
        self._kinds: dict[str, CPD] = {}
        for name, entries in list(given.items()):
            if isinstance(entries, type) and issubclass(entries, CPD):
                raise ModelError(f"The CPD of {name!r} is a class. Write {entries.__name__}(...).")
            if isinstance(entries, CPD) and not isinstance(entries, Table):
                self._kinds[name] = given.pop(name)
            else:
                self._take_states_from(self._users(name)[0], by_labels(entries))
        self._bind()
        self._tables = {
            name: Table.checked(self._table_family(name), given[name]) for name in given
        }
        zeros, tie_rows = self.by_cpd(zeros, "zeros"), self.by_cpd(tie_rows, "tie_rows")
        allowed = self.by_cpd(allowed, "allowed")
        parsed = {
            name: Constraints.parse(
                name,
                zeros.get(name, {}),
                tie_rows.get(name, ()),
                allowed.get(name, {}),
                self._tables.get(name),
            )
            for name in {**zeros, **tie_rows, **allowed}
        }
        self._constraints = {name: each for name, each in parsed.items() if each != Constraints()}
        self._check_constraints()
        self._training: Training | None = None

    def _alike(self) -> Iterable[tuple[str, str]]:
        """Pairs of variables that share their states, whatever the ties."""
        return ()

    def _declare(self, states: Mapping[str, Any]) -> None:
        new: dict[str, States] = {}
        for name, labels in states.items():
            self._binning.pop(self._variable(name, "in states="), None)
            if isinstance(labels, Bins) and labels.edges is None:
                self._binning[name] = labels
                self._states.pop(name, None)
            elif isinstance(labels, Bins):
                new[name] = Intervals.between(labels.edges)
            else:
                new[name] = States.declare(name, labels)
        share_states(new, self._shared_states)
        self._states |= new

    def _bind(self) -> None:
        """Check each CPD whose family is known, and take any states that it implies."""
        share_states(self._states, self._shared_states)
        self._numeric = {
            v for name, cpd in self._kinds.items() if cpd.numeric for v in self._users(name)
        }
        for variable in self._order if self._kinds else ():
            name = self._cpd_of[variable]
            if (cpd := self._kinds.get(name)) is None:
                continue
            if cpd.numeric and (variable in self._states or variable in self._binning):
                raise ModelError(
                    f"{variable!r} has states, but a {type(cpd).__name__} is for a number."
                )
            inputs = {parent: self.domain(parent) for parent in self._parents[variable]}
            known = {parent: states for parent, states in inputs.items() if states is not None}
            if (
                len(known) == len(inputs)
                and self.domain(variable) is None
                and variable not in self._binning
            ):
                implied = cpd.states if cpd.is_bound else cpd.implied_states(known)
                self._states |= (
                    dict.fromkeys(self.same_states_as(variable), implied) if implied else {}
                )
            if None not in map(self.domain, self._axes(name)):
                self._kinds[name] = cpd.bind(self.family(name))
        if self._numeric:
            self._check_numbers()

    def _check_numbers(self) -> None:
        owners: dict[str, str] = {}
        for variable in (each for each in self._parents if each in self._numeric):
            names = self._kinds[self._cpd_of[variable]].number_names(variable)
            if names != (variable,) and self._children[variable]:
                raise ModelError(f"{variable!r} is several numbers, so it cannot have children.")
            for name in names:
                if owners.setdefault(name, variable) != variable or (
                    name in self._parents and names != (variable,)
                ):
                    raise ModelError(
                        f"The column {name!r} of {variable!r} needs a name of its own. In a tied "
                        "CPD, write {} for the variable's name."
                    )
            if odd := [v for v in self.same_states_as(variable) if v in self._states]:
                raise ModelError(
                    f"{variable!r} and {odd[0]!r} have the same place in a tied CPD, but only one "
                    "is a number."
                )

    def _take_states_from(self, variable: str, entries: Any) -> None:
        """A table whose rows name their states declares them."""
        if not self._states.keys().isdisjoint(self.same_states_as(variable)):
            return
        if isinstance(entries, Table):
            self._states[variable] = entries.states
        elif isinstance(entries, Mapping) and entries:
            row = next(iter(entries.values())) if self._parents[variable] else entries
            if isinstance(row, Mapping):
                self._states[variable] = States.declare(variable, list(row))

    def _check_constraints(self) -> None:
        for name, constraints in self._constraints.items():
            if name in self._kinds:
                raise ModelError(f"zeros= and tie_rows= are for tables, and {name!r} has none.")
            if all(variable in self._states for variable in self._axes(name)):
                constraints.check(self.family(name), self._tables.get(name))

    def _incomplete(self, name: str) -> str:
        cpd, unknown_ones = (
            self._kinds[name],
            [v for v in self._axes(name) if self.domain(v) is None],
        )
        if unknown_ones:
            return (
                f"The {type(cpd).__name__} of {name!r} needs the states of "
                f"{listing(unknown_ones)}, or a numeric CPD for each that is a number. Declare "
                "them, or fit the model to data."
            )
        return (
            f"The {type(cpd).__name__} of {name!r} has no values yet. Give them, or fit the model."
        )

    @property
    def declared_states(self) -> dict[str, States]:
        return dict(self._states)

    @property
    def order(self) -> tuple[str, ...]:
        """The variables, parents first."""
        return self._order

    @property
    def kinds(self) -> Mapping[str, CPD]:
        """The CPDs other than tables, with or without values."""
        return MappingProxyType(self._kinds)

    @property
    def discrete(self) -> tuple[str, ...]:
        """The variables that are known to have states, though not yet which."""
        return tuple(name for name in self._discrete if name not in self._states)

    @property
    def binning(self) -> dict[str, Bins]:
        """The bins that wait for data."""
        return dict(self._binning)

    def columns_of(self, variable: str) -> tuple[str, ...]:
        numeric = variable in self._numeric
        return (
            self._kinds[self._cpd_of[variable]].number_names(variable) if numeric else (variable,)
        )

    def domain(self, variable: str) -> States | None:
        """Its states, `NUMBERS`, or None if that is not known yet."""
        return NUMBERS if variable in self._numeric else self._states.get(variable)

    @property
    def constraints(self) -> dict[str, Constraints]:
        return dict(self._constraints)

    def own_name(self, variable: str) -> str:
        """The one of `own_variables` that it stands for."""
        return variable

    def same_states_as(self, variable: str) -> list[str]:
        """The variables, this one included, that ties force to have the same states."""
        return self._shared_states.get(variable, [variable])

    def cpd_name(self, name: object, where: str = "") -> str:
        if isinstance(name, str) and name in self._ties:
            return name
        if isinstance(name, str) and name in self._cpd_of:
            return self._cpd_of[name]
        raise unknown("table", name, {**self._ties, **self._cpd_of}, where)

    def by_cpd(self, entries: Mapping[str, Any] | None, option: str) -> dict[str, Any]:
        """A user's mapping, with a tied variable's name replaced by its table's."""
        found: dict[str, Any] = {}
        for key, value in _mapping(entries, option).items():
            name = self.cpd_name(key, f"in {option}=")
            if name in found:
                raise ModelError(f"{option}= has two entries for the tied table {name!r}.")
            found[name] = value
        return found

    def family(self, name: str) -> Family:
        axes = self._axes(name)
        domains = tuple(map(self.domain, axes))
        if None in domains:
            raise ModelError(
                self._incomplete(name)
                if name in self._kinds
                else f"The table of {name!r} needs the states of "
                f"{self.own_name(axes[domains.index(None)])!r}. Declare them in states=."
            )
        return Family(name, axes, cast(tuple[States, ...], domains))

    def _table_family(self, name: str) -> Family:
        family = self.family(name)
        if self._numeric and family.numeric_parents:
            raise ModelError(
                f"{name!r} cannot have a table, since its parent {family.numeric_parents[0]!r} is "
                "a number. Give it a Logistic or a Softmax, or bin the parent."
            )
        return family

    def listed(self, labels: Mapping[str, str], most_rows: int) -> str:
        """A line for each of these variables, under its label."""

        def line(name: str) -> tuple[str, ...]:
            table = self._cpd_of[name]
            cpd = self._kinds.get(table)
            known = table in self._tables or (cpd and cpd.has_values)
            source = ("fitted" if self._training else "given") if known else "none"
            source = f"{type(cpd).__name__}, {source if known else 'no values'}" if cpd else source
            source = "input" if cpd and cpd.is_input else source
            numbers = self.columns_of(name) if name in self._numeric else ()
            states = listing(self._states.get(name, "?"), 6, quoted=False)
            if numbers:
                states = (
                    f"(numbers {listing(numbers, 6, quoted=False)})"
                    if numbers != (name,)
                    else "(number)"
                )
            return (
                labels[name],
                listing(self._parents[name], 6, quoted=False),
                states,
                f"{source}, tied as {table}" if table in self._ties else source,
            )

        only_tables = all(cpd.is_input for cpd in self._kinds.values())
        header = ["variable", "parents", "states", "table" if only_tables else "CPD"]
        return grid(header, map(line, labels), len(labels), most_rows)

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        return children_of(self._parents)

    def _users(self, name: str) -> tuple[str, ...]:
        return self._ties.get(name, (name,))

    def _axes(self, name: str) -> tuple[str, ...]:
        variable = self._users(name)[0]
        return (*self._parents[variable], variable)

    def _variable(self, name: object, where: str = "") -> str:
        if not isinstance(name, str) or name not in self._parents:
            raise unknown("variable", name, self._parents, where)
        return name


def _mapping(entries: Mapping[str, Any] | None, option: str) -> Mapping[str, Any]:
    if entries is not None and not isinstance(entries, Mapping):
        raise ModelError(f"{option}= takes a mapping by name, not a {type(entries).__name__}.")
    return entries or {}
