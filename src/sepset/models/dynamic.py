"""The dynamic Bayesian network: one slice of variables, repeated over time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from sepset.core import options
from sepset.core.errors import ModelError, counted, unknown
from sepset.core.graphs import GraphLike
from sepset.core.machine import require_memory
from sepset.core.states import States
from sepset.core.text import MOST_ROWS
from sepset.models.base import Immutable
from sepset.models.cpds.gaussian import Gaussian, MultivariateGaussian
from sepset.models.cpds.mixture import Mixture
from sepset.models.cpds.protocol import CPD
from sepset.models.family import Family
from sepset.models.network import BayesianNetwork, require_network
from sepset.models.slices import at_step
from sepset.models.template import Template
from sepset.models.training import Report
from sepset.models.window import families

if TYPE_CHECKING:
    import polars as pl


class DynamicNetwork(Immutable):
    """An immutable model of sequences. `fit` supplies whatever states and CPDs it lacks.

    graph: as for `BayesianNetwork`, with `x[t-1]`, `x[t-2]` and so on for parents in the past.
    initial: for a variable with parents in the past, its CPD over those inside the slice. It is
        named `x[0]`, and serves until all the parents exist. An entry such as `"x[1]"` gives that
        step a CPD of its own, over the parents that exist by then, or with None has one learned.
    static: variables that keep one value through a sequence.
    inputs: variables that are always given, and have no CPD. Likelihoods are conditional on them.

    The other arguments are those of `BayesianNetwork`.
    """

    def __init__(
        self,
        graph: GraphLike,
        states: Mapping[str, Any] | None = None,
        cpds: Mapping[str, Any] | None = None,
        *,
        initial: Mapping[str, Any] | None = None,
        static: str | Sequence[str] = (),
        inputs: str | Sequence[str] = (),
        tie: Mapping[str, Sequence[str]] | None = None,
        tie_rows: Mapping[str, Any] | None = None,
        zeros: Mapping[str, Any] | None = None,
        allowed: Mapping[str, Any] | None = None,
    ) -> None:
        for option, entries in (("cpds", cpds), ("initial", initial)):
            if not isinstance(entries, Mapping | None):
                raise ModelError(
                    f"{option}= takes a mapping by name, not a {type(entries).__name__}."
                )
        given = dict(cpds or {})
        early = [name for name in (*given, *(initial or ())) if isinstance(name, str)]
        parts = {"tie": tie, "static": static, "inputs": inputs, "early": early}
        shape = Template(graph, **parts)  # type: ignore[arg-type]
        for key, cpd in (initial or {}).items():
            if (name := _initial_name(shape, key)) in given:
                raise ModelError(f"The CPD {name!r} is given twice.")
            given |= {} if cpd is None else {name: cpd}
        parts |= {"tie_rows": tie_rows, "zeros": zeros, "allowed": allowed}
        self._template = Template(graph, states, given, **parts)  # type: ignore[arg-type]

    @classmethod
    def of(cls, template: BayesianNetwork) -> DynamicNetwork:
        model = object.__new__(cls)
        model._template = cast(Template, template)
        return model

    @property
    def template(self) -> Template:
        """For the other layers."""
        return self._template

    @property
    def variables(self) -> tuple[str, ...]:
        return self._template.own_variables

    @property
    def column_names(self) -> tuple[str, ...]:
        """What data may have."""
        return self._template.column_names

    @property
    def arcs(self) -> tuple[tuple[str, str], ...]:
        return tuple((parent, child) for child in self.variables for parent in self.parents(child))

    @property
    def static(self) -> tuple[str, ...]:
        return self._template.slices.static

    @property
    def inputs(self) -> tuple[str, ...]:
        return self._template.slices.inputs

    @property
    def ties(self) -> dict[str, tuple[str, ...]]:
        return self._template.ties

    @property
    def cpd_names(self) -> tuple[str, ...]:
        return self._template.own_cpd_names

    @property
    def cpds(self) -> dict[str, CPD]:
        """The CPDs that have values, by name."""
        return {name: cpd for name, cpd in self._template.cpds.items() if not cpd.is_input}

    @property
    def masked(self) -> tuple[str, ...]:
        """The variables whose columns are never read, since the fit was told to hide them."""
        return self._template.masked

    @property
    def is_fitted(self) -> bool:
        return self._template.is_fitted

    @property
    def report(self) -> Report:
        return self._template.report

    def parents(self, variable: str) -> tuple[str, ...]:
        return self._template.parents(variable)

    def states(self, variable: str) -> States:
        return self._template.states(variable)

    def cpd(self, name: str) -> Any:
        """The CPD of a variable or of a tie, or an initial one such as `x[0]`."""
        if self._template.cpd_name(name) not in self.cpd_names:
            raise ModelError(f"{name!r} is given to the model, so it has no CPD.")
        return self._template.cpd(name)

    def initial(self, variable: str) -> Any:
        """A variable's CPD in the first slice."""
        slices = self._template.slices
        lagless = variable in slices.parents and not slices.reach(variable)
        return self.cpd(variable if lagless else _initial_name(self._template, variable))

    def counts(self, name: str) -> pl.DataFrame:
        """The counts behind a fitted table, as a frame. With blanks they are expected counts."""
        return self._template.counts(name)

    def with_cpd(self, name: str, cpd: Any) -> DynamicNetwork:
        """Set a CPD, for all the variables that share it."""
        return self.of(self._template.with_cpd(self._template.cpd_name(name), cpd))

    def without_cpds(self, *names: str) -> DynamicNetwork:
        """Forget these CPDs' values, or all of them, so that `fit` starts afresh."""
        return self.of(self._template.without_cpds(*(names or self.cpd_names)))

    def unroll(self, steps: int) -> BayesianNetwork:
        """The equal tied network, over `x[0]`, `x[1]` and on. A static variable keeps its name.

        An input becomes a root that is uniform, or standard normal. Set it with `do=`.
        """
        template, slices = self._template, self._template.slices
        size = options.whole(steps, "steps", 1) * len(self.variables)
        require_memory(2000.0 * size, f"A network of {size:,} variables", "Unroll fewer steps.")

        def name_of(variable: str, step: int) -> str:
            return variable if variable in slices.static else at_step(variable, step)

        graph, states, users = {}, {}, dict[str, list[str]]()
        arguments = template.arguments()
        for place, source, parents in families(slices, self.variables, 0, steps):
            graph[name := name_of(*place)] = [name_of(*each) for each in parents]
            users.setdefault(template.cpd_name(source), []).append(name)
            if place[0] in arguments["states"]:
                states[name] = arguments["states"][place[0]]
        cpds: dict[str, Any] = {}
        for name, (first, *_) in users.items():
            if name in slices.inputs and (domain := template.domain(name)) is not None:
                cpds[name] = np.ones(len(domain)) / len(domain) if domain else Gaussian(0, 1)
            elif (cpd := arguments["cpds"].get(name)) is not None:
                if cpd.is_bound:
                    cpd = cpd.renamed(Family(name, (*graph[first], first), cpd.family.domains))
                cpds[name] = _with_columns_by_step(cpd)
        rules = {
            key: {name: each for name, each in arguments[key].items() if name in users}
            for key in ("zeros", "allowed", "tie_rows")
        }
        ties = {name: members for name, members in users.items() if members != [name]}
        return BayesianNetwork(graph, states, cpds, tie=ties, **rules)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DynamicNetwork) and self._template == other._template

    def __hash__(self) -> int:
        return hash(self._template)

    def __repr__(self) -> str:
        return self.to_text()

    def to_text(self, most_rows: int = MOST_ROWS) -> str:
        slices = self._template.slices
        size = f"{counted(len(self.variables), 'variable')} and {counted(len(self.arcs), 'arc')}"
        labels = {
            name: f"{name} (static)" if name in slices.static else name for name in slices.parents
        }
        lines = self._template.listed(labels | {name: name for name in slices.early}, most_rows)
        return f"DynamicNetwork with {size}\n{lines}"


def _initial_name(template: Template, key: object) -> str:
    slices = template.slices
    for name in (key, at_step(key, 0)) if isinstance(key, str) else ():
        if template.ties.get(name, [name])[0] in slices.early:
            return name
    if key in slices.parents:
        raise ModelError(
            f"{key!r} has no parent in the past, so one CPD serves every step. Give it in cpds=."
        )
    raise unknown("initial CPD", key, slices.early, "in initial=")


def _with_columns_by_step(cpd: CPD) -> CPD:
    """Each step needs its own names for the columns of a variable that is several numbers."""
    if len({*cpd.number_names("a"), *cpd.number_names("b")}) == 2 * len(cpd.number_names("a")):
        return cpd
    arguments = cpd.arguments()
    if isinstance(cpd, Mixture):
        parts = list(map(_with_columns_by_step, arguments["components"]))
        return Mixture(parts, arguments.get("weights"))
    columns = [name if "{}" in name else f"{{}}.{name}" for name in arguments["columns"]]
    return MultivariateGaussian(columns, **{k: v for k, v in arguments.items() if k != "columns"})


def template_of(model: object, job: str) -> Template:
    if not isinstance(model, DynamicNetwork):
        raise ModelError(
            f"{job} needs a DynamicNetwork, such as one with the arc x[t-1] -> x, not a "
            f"{type(model).__name__}."
        )
    return model.template


Fitted = TypeVar("Fitted", BayesianNetwork, DynamicNetwork)


def network_of(model: object) -> BayesianNetwork:
    """What holds the CPDs of a model that is to be fitted."""
    return (
        model.template if isinstance(model, DynamicNetwork) else require_network(model, "Fitting")
    )


def as_model(network: BayesianNetwork) -> Any:
    """The inverse of `network_of`."""
    return DynamicNetwork.of(network) if isinstance(network, Template) else network
