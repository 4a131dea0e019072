"""The Bayesian network: what it holds, its edits, and its lowered form."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from sepset.core.arrays import Floats, read_only
from sepset.core.errors import ModelError, counted, listing
from sepset.core.factor_graph import Parameters
from sepset.core.graphs import names_in
from sepset.core.states import States
from sepset.core.text import MOST_ROWS
from sepset.models.base import Model, require_model
from sepset.models.cpds.density import Density
from sepset.models.cpds.protocol import CPD
from sepset.models.declarations import Declarations
from sepset.models.family import Family
from sepset.models.layout import Layout
from sepset.models.table import Table
from sepset.models.training import Report, Training

if TYPE_CHECKING:
    import polars as pl


_RULES = ("zeros", "allowed", "tie_rows")


class BayesianNetwork(Declarations):
    """An immutable Bayesian network. `fit` supplies whatever states and tables it lacks.

    graph: arrow text such as `"a, b -> c -> d"`, or a mapping from variable to parents.
    states: by variable, a list of labels, a count or `Bins`.
    cpds: by variable or tie, a mapping from parent states to rows, an array shaped
        `(*parents, child)`, or a CPD such as `NoisyOr` or `Gaussian`.
    tie: by name, the variables that share one CPD.
    tie_rows: by table, groups of rows that share one distribution.
    zeros: by table, the states that each row rules out whatever the data and the prior say, or
        True for the zeros of the table given in `cpds`.
    allowed: the same the other way round: by table, the only states that some rows may take.
    """

    # What the model holds.

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self._parents)

    @property
    def arcs(self) -> tuple[tuple[str, str], ...]:
        return tuple((parent, child) for child, own in self._parents.items() for parent in own)

    @property
    def ties(self) -> dict[str, tuple[str, ...]]:
        return dict(self._ties)

    @property
    def cpds(self) -> dict[str, CPD]:
        """The CPDs that have values, by name."""
        known = self._tables | {n: cpd for n, cpd in self._kinds.items() if cpd.has_values}
        return {name: known[name] for name in self.cpd_names if name in known}

    @cached_property
    def cpd_names(self) -> tuple[str, ...]:
        """The name of every table: a tie's, or else its variable's."""
        return tuple(dict.fromkeys(self._cpd_of.values()))

    @property
    def own_cpd_names(self) -> tuple[str, ...]:
        """Without those of whatever the model is only given."""
        return self.cpd_names

    def versions_of(self, variable: str) -> Sequence[str]:
        """The nodes that stand for it."""
        return [variable]

    def parents(self, variable: str) -> tuple[str, ...]:
        return self._parents[self._variable(variable)]

    def children(self, variable: str) -> tuple[str, ...]:
        return tuple(self._children[self._variable(variable)])

    def states(self, variable: str) -> States:
        if self._variable(variable) in self._numeric:
            raise ModelError(f"{variable!r} is a number, so it has no states.")
        if variable not in self._states:
            raise ModelError(
                f"The states of {variable!r} are not known yet. Declare them in states=, or fit "
                "the model to data."
            )
        return self._states[variable]

    def cpd(self, name: str) -> Any:
        """The CPD of a variable or of a tie: a `Table`, or the kind that it was given."""
        cpd = self._tables.get(self.cpd_name(name)) or self._kinds.get(self.cpd_name(name))
        if cpd is None or not cpd.has_values:
            raise ModelError(
                f"{name!r} has no table yet. Give one in cpds=, or fit the model to data."
                if cpd is None
                else self._incomplete(self.cpd_name(name))
            )
        return cpd

    @property
    def report(self) -> Report:
        return self.training.report

    def counts(self, name: str) -> pl.DataFrame:
        """The counts behind a fitted table, as a frame. With blanks they are expected counts."""
        name = self.cpd_name(name)
        return self.layout.frame(name, self.training.counts)

    # Edits. Each returns a new model that shares the untouched tables and has no fit to report.

    def with_cpd(
        self, name: str, cpd: Any, parents: Sequence[str] | None = None
    ) -> BayesianNetwork:
        """Set a CPD. Naming one variable of a tie takes it out of the tie."""
        self.cpd_name(name)
        if parents is None and (name in self._ties or self._cpd_of[name] == name):
            return self._edited(cpds={name: cpd})
        return self.with_families({name: (self.parents(name) if parents is None else parents, cpd)})

    def with_families(self, families: Mapping[str, tuple[Sequence[str], Any]]) -> BayesianNetwork:
        """Give each of several variables new parents and a table of its own."""
        graph = {name: self._known(parents) for name, (parents, _) in families.items()}
        cpds = {name: cpd for name, (_, cpd) in families.items()}
        return self._edited(graph=graph, reset=list(families), cpds=cpds)

    def without_cpds(self, *names: str) -> BayesianNetwork:
        """Forget these CPDs' values, or all of them, so that `fit` starts afresh."""
        chosen = map(self.cpd_name, names or self.cpd_names)
        return self._edited(cpds={name: self._kind_of(name) for name in chosen})

    def expanded(self) -> BayesianNetwork:
        """The same distribution with a table in place of every other CPD, if all are discrete."""
        tables = {name: self.cpd(name).to_table() for name in self._kinds}
        return self._edited(cpds=tables) if tables else self

    def _kind_of(self, name: str) -> CPD | None:
        cpd = self._kinds.get(self.cpd_name(name))
        return cpd and cpd.forgotten()

    def with_arc(self, parent: str, child: str) -> BayesianNetwork:
        """Add an arc. The child's table ignores the new parent. Another CPD loses its values."""
        if self._variable(parent) in self.parents(child):
            return self
        table, wider = self._tables.get(self._cpd_of[child]), cast(Any, self._kind_of(child))
        if table and parent in self._states:
            wider = table.values[..., None, :].repeat(len(self._states[parent]), axis=-2)
        return self.with_cpd(child, wider, parents=(*self._parents[child], parent))

    def without_arc(self, parent: str, child: str) -> BayesianNetwork:
        """Remove an arc, and with it the values of the child's CPD."""
        if self._variable(parent) not in self.parents(child):
            raise ModelError(f"There is no arc {parent} -> {child}.")
        rest = [each for each in self._parents[child] if each != parent]
        return self.with_cpd(child, self._kind_of(child), parents=rest)

    def with_variable(
        self, name: str, states: Any = None, parents: Sequence[str] = (), cpd: Any = None
    ) -> BayesianNetwork:
        if name in self._parents:
            raise ModelError(f"There is already a variable {name!r}.")
        return self._edited(
            graph={name: self._known(parents)}, states={name: states}, cpds={name: cpd}
        )

    def without_variable(self, name: str) -> BayesianNetwork:
        """Remove a variable and its arcs, and with them its children's tables."""
        graph = {c: [p for p in self._parents[c] if p != name] for c in self.children(name)}
        kinds = {child: self._kind_of(child) for child in graph}
        return self._edited(
            [name, *graph], graph={**graph, name: None}, states={name: None}, cpds=kinds
        )

    def _edited(self, reset: Sequence[str] = (), **changes: Mapping[str, Any]) -> BayesianNetwork:
        """Rebuild with `changes`, where None removes. `reset` variables lose table and tie."""
        arguments = self.arguments()
        for name, members in self._ties.items():
            rest = [member for member in members if member not in reset]
            new_name = rest[0] if rest and name in reset else name
            for key in ("cpds", *_RULES, "tie"):
                value = arguments[key].pop(name, None)
                if rest and value is not None and len(rest) < len(members):
                    if key == "cpds" and value.is_bound:
                        axes = (*self._parents[rest[0]], rest[0])
                        value = value.renamed(Family(new_name, axes, value.family.domains))
                    value = rest if key == "tie" else value
                arguments[key][new_name] = value if rest else None
        for key in ("cpds", *_RULES):
            arguments[key] |= dict.fromkeys(reset)
        for key in ("graph", "states", "cpds", "tie", *_RULES):
            merged = {**arguments[key], **changes.get(key, {})}
            arguments[key] = {name: value for name, value in merged.items() if value is not None}
        return type(self)(**arguments)

    # For the other layers.

    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments for an equal model."""
        rules = {name: each.as_arguments() for name, each in self._constraints.items()}
        return {
            "graph": dict(self._parents),
            "states": self._states | self._binning,
            "cpds": self._tables | self._kinds,
            "tie": self.ties,
        } | {key: {name: own[key] for name, own in rules.items() if own[key]} for key in _RULES}

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        """What data may have: the variables, with one that is several numbers spelt out."""
        return tuple(chain.from_iterable(map(self.columns_of, self.own_variables)))

    @property
    def masked(self) -> tuple[str, ...]:
        return self._training.masked if self._training else ()

    def is_whole(self, column: str) -> bool:
        """Whether a number is a count."""
        density = self.densities.get(self.cpd_name(self.layout.owners[self.layout.columns[column]]))
        return bool(density and density.whole)

    @property
    def is_fitted(self) -> bool:
        return self._training is not None

    @property
    def training(self) -> Training:
        if self._training is None:
            raise ModelError("This model did not come from fit, so it has no counts and no report.")
        return self._training

    def cpd_families(self) -> dict[str, Family]:
        if len(self._states) + len(self._numeric) < len(self._parents):
            self.states(next(name for name in self._parents if self.domain(name) is None))
        return {
            name: self._kinds[name].family if name in self._kinds else self._table_family(name)
            for name in self.cpd_names
        }

    @cached_property
    def layout(self) -> Layout:
        return self._lowered(self.cpd_families())

    def _lowered(self, families: Mapping[str, Family]) -> Layout:
        columns = {name: self.columns_of(name) for name in self._parents if name in self._numeric}
        return Layout(
            self._parents, self._order, self._states, columns, self._cpd_of, families, self._kinds
        )

    def require_values(self) -> None:
        if lacking := [n for n in self.cpd_names if n not in self._tables and n not in self._kinds]:
            raise ModelError(
                f"The model has no table for {listing(lacking)}. Fit it to data first, or give "
                "the tables in cpds=."
            )
        for name in self._kinds:
            self.cpd(name)

    @cached_property
    def parameters(self) -> Parameters:
        self.require_values()
        return self.layout.parameters(self.known_values())

    @cached_property
    def densities(self) -> dict[str, Density]:
        return {name: density for name, cpd in self._kinds.items() if (density := cpd.density)}

    @cached_property
    def sharp(self) -> frozenset[str]:
        """The CPDs that give some number with no noise at all."""
        known = ((name, each) for name, each in self.densities.items() if each.values is not None)
        return frozenset(name for name, each in known if each.linear and not each.is_valid())

    def known_values(self) -> Floats:
        """The vector of values, with NaN where a CPD has none."""
        layout = self.layout
        values = np.full(layout.value_count, np.nan)
        for name, cpd in self.cpds.items():
            if cpd.table:
                values[layout.places[name]] = cpd.table.values.reshape(-1)
            if cpd.density:
                values[layout.value_places[name]] = cpd.density.values
        return values

    def with_states(
        self, states: Mapping[str, Any], kinds: Mapping[str, CPD] | None = None
    ) -> Self:
        """Declare or replace states. A CPD over a variable whose states change loses its values.

        `kinds` are for CPDs that have no values.
        """
        model = self._copy("layout", "column_names")
        model._states, model._binning = dict(self._states), dict(self._binning)
        model._declare(states)
        now = model._states
        changed = {v for v, old in self._states.items() if v not in now or not old.same(now[v])}
        model._tables = {
            n: t for n, t in self._tables.items() if changed.isdisjoint(t.family.variables)
        }
        model._kinds = {
            name: cpd if changed.isdisjoint(self._axes(name)) else cpd.forgotten()
            for name, cpd in self._kinds.items()
        } | dict(kinds or {})
        model._training = None
        model._bind()
        model._check_constraints()
        return model

    def with_values(self, values: Floats, training: Training | None = None) -> Self:
        """The model with a vector of values that a learner vouches for."""
        layout, model, values = self.layout, self._copy(), read_only(values.copy())
        tables = {
            name: Table(family, values[layout.places[name]].reshape(family.shape))
            for name, family in layout.families.items()
        }
        others = {name: values[place] for name, place in layout.value_places.items()}
        model._kinds = {
            name: cpd.with_values(tables.pop(name, None), others.get(name))
            for name, cpd in self._kinds.items()
        }
        model._tables, model._training = tables, training
        return model

    def _copy(self, *stale: str) -> Self:
        model = copy(self)
        for name in ("parameters", "densities", "sharp", *stale):
            vars(model).pop(name, None)
        return model

    def _known(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(self._variable, names_in(names, "The parents")))

    def __copy__(self) -> Self:
        model = object.__new__(type(self))
        vars(model).update(vars(self))
        return model

    def __eq__(self, other: object) -> bool:
        """The same graph, states, ties, zeros and numbers, however they came about."""
        return (
            isinstance(other, BayesianNetwork)
            and self.arguments() == other.arguments()
            and all(states.same(other._states[name]) for name, states in self._states.items())
        )

    def __hash__(self) -> int:
        return hash(frozenset(self._parents.items()))

    def __repr__(self) -> str:
        return self.to_text()

    def to_text(self, most_rows: int = MOST_ROWS) -> str:
        size = f"{counted(len(self._parents), 'variable')} and {counted(len(self.arcs), 'arc')}"
        lines = self.listed({name: name for name in self._parents}, most_rows)
        return f"BayesianNetwork with {size}\n{lines}"


def require_network(model: object, job: str) -> BayesianNetwork:
    require_model(model)
    if not isinstance(model, BayesianNetwork):
        raise ModelError(f"{job} needs a BayesianNetwork, not a {type(model).__name__}.")
    return model


def as_tables(model: Model) -> Model:
    """For work that reads every table."""
    return model.expanded() if isinstance(model, BayesianNetwork) else model
