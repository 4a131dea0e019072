"""`plan`: what an exact answer would cost, before any of it is computed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from sepset.core.errors import counted, listing
from sepset.core.text import labelled, quantity
from sepset.graphs.graph import Graph
from sepset.graphs.triangulation import triangulate
from sepset.inference.assignments import numbers_of
from sepset.inference.evidence import Given, condition
from sepset.inference.exact.job import make_job
from sepset.inference.exact.ordering import HOPELESS
from sepset.inference.exact.planning import Route
from sepset.inference.exact.splitting import Split, may_help, split
from sepset.inference.methods import Method
from sepset.inference.queries import impossible, joint_job
from sepset.models.base import Model, require_model
from sepset.models.network import BayesianNetwork


class Plan:
    """How a question would be solved. Observed, pruned and determined variables take no part.

    Past 1e15 entries the search gives up, and the figures are lower bounds.
    """

    def __init__(self, names: Sequence[str], route: Route, passes: Split | None) -> None:
        route = passes.hardest if passes else route
        self.passes = len(passes.groups) if passes else 1
        """With more than one, the figures other than the time are those of the deepest."""
        self.order = tuple(names[number] for number in route.order.variables.tolist())
        self.width = route.order.width
        """The number of variables in the largest clique, less one."""
        self.entries = min(route.order.entries, HOPELESS)
        """In all the cliques together."""
        self.memory = min(route.memory, 8 * HOPELESS)
        """Bytes of tables at the peak."""
        self.seconds = min((passes or route).seconds, HOPELESS)
        """A rough forecast."""
        self.feasible = route.feasible
        self.cutset = tuple(names[number] for number in route.cutset)
        """Variables whose joint states are solved one at a time, to save memory."""
        self.recomputes = bool(route.first and route.first.schedule.recomputes)
        """Whether messages are made twice, to save memory."""
        self._names, self._graph = names, route.graph

    @property
    def lists_cliques_quickly(self) -> bool:
        return self.entries < HOPELESS and len(self.order) * (self.width + 1) < 200_000

    @cached_property
    def cliques(self) -> tuple[tuple[str, ...], ...]:
        """The maximal cliques, in the order in which elimination makes them."""
        kept = set(self.order)
        scopes = ([self._names[v] for v in s if self._names[v] in kept] for s in self._graph.scopes)
        edges = {pair: None for scope in scopes for pair in combinations(sorted(scope), 2)}
        graph = Graph([name for name in self._names if name in kept], edges=edges) if kept else None
        return triangulate(graph, self.order).cliques if graph else ()

    def facts(self) -> dict[str, str]:
        """The plan in a few labelled phrases."""
        if self.entries >= HOPELESS:
            return {"width": f"at least {self.width}", "exact answer": "out of reach"}
        facts = {
            "passes": f"{self.passes:,}; the sizes are those of the deepest" * (self.passes > 1),
            "eliminates": counted(len(self.order), "variable"),
            "width": str(self.width),
            "entries": f"{self.entries:,.0f}",
            "memory": quantity(self.memory, {"GB": 1e9, "MB": 1e6, "kB": 1e3}),
            "expected time": quantity(self.seconds, {"h": 3600, "s": 1, "ms": 1e-3}),
            "recomputes": "messages, to save memory" * self.recomputes,
            "cutset": listing(self.cutset, quoted=False),
            "exact answer": "" if self.feasible else "beyond the limits",
        }
        return {label: text for label, text in facts.items() if text}

    def __repr__(self) -> str:
        return labelled(self.facts().items())


def plan(
    model: Model,
    given: Given | None = None,
    target: str | Sequence[str] | None = None,
    *,
    do: Given | None = None,
    method: Method = "exact",
) -> Plan:
    """The plan for every marginal, or for a query about `target`. It needs no tables."""
    require_model(model)
    if (
        isinstance(model, BayesianNetwork)
        and len(model.cpds) < len(model.cpd_names)
        and not model.kinds
    ):
        widths = model.layout.spread(model.layout.row_length)
        model = model.with_values(
            np.where(np.isnan(known := model.known_values()), 1 / widths, known)
        )
    layout, numbers = model.layout, numbers_of(model, target)
    problem = condition(model, given, do, method, targets=numbers)
    if numbers and len(numbers) > 1:
        problem, job = joint_job(problem, [numbers])
    else:
        job = make_job(problem.graph, numbers)
    route = problem.find_route(job, needs_z=False)
    if route is None:
        raise impossible(model, given, do)
    passes = split(route, problem.parameters, problem.states) if may_help(route) else None
    helpers = (f"(helper {n + 1})" for n in range(problem.graph.variable_count - len(layout.names)))
    return Plan((*layout.names, *helpers), route, passes)
