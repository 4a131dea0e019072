"""`learn`: a network's arcs and CPDs from a table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from inspect import signature
from typing import Any

import numpy as np

from sepset.core import options
from sepset.core.arrays import Flags
from sepset.core.errors import ModelError
from sepset.core.errors import unknown as unknown_name
from sepset.data.clock import Step
from sepset.data.coding import Unknown
from sepset.data.tables import Data
from sepset.data.timeline import SequenceColumns, Timing
from sepset.graphs.equivalence import undirected_arcs
from sepset.graphs.graph import Pair
from sepset.learning.parameters.column_types import Types
from sepset.learning.parameters.fit import named_variables, prepare, trained
from sepset.learning.parameters.interventions import Interventions
from sepset.learning.parameters.learner import Settings
from sepset.learning.parameters.priors import Prior
from sepset.learning.structure.cases import Cases
from sepset.learning.structure.effort import Deadline
from sepset.learning.structure.limits import ArcPrior, Arcs, Knowledge, Limits, Tiers
from sepset.learning.structure.material import Material, Reading, cases_of, read_material
from sepset.learning.structure.methods import Search, Task, search_of
from sepset.learning.structure.scores import Score
from sepset.learning.structure.structural_em import Found, structural_em
from sepset.models.dynamic import as_model
from sepset.models.training import BDe, Structure


def learn(
    data: Data,
    method: str | Search = "orders",
    score: str | BDe = "auto",
    *,
    require: Arcs = None,
    forbid: Arcs = None,
    tiers: Tiers = None,
    max_parents: int | None = None,
    start: Arcs = None,
    arc_prior: ArcPrior = None,
    time_limit: float | None = None,
    states: Mapping[str, Any] | None = None,
    types: Types = None,
    ignore: str | Iterable[str] | None = None,
    hidden: Mapping[str, Any] | None = None,
    weights: str | None = None,
    interventions: Interventions = None,
    sequence: SequenceColumns = None,
    time: str | None = None,
    step: Step = None,
    lags: int | None = None,
    prior: Prior = "auto",
    blank_state: bool | str | Iterable[str] = False,
    unknown: Unknown = "error",
    seed: int | None = 0,
) -> Any:
    """Learn a network over the columns: its arcs, and then its CPDs as `fit` would.

    Blanks and hidden variables call for structural EM. With `sequence`, `time` or `lags` the result
    is a `DynamicNetwork`. `.report.structure` says which directions the data leave open.

    method: "orders", "hill-climb", "tabu", "tree", "forest", "exact" or "pc", or for their options
        `OrderSearch`, `HillClimb`, `TAN` or `PC`.
    score: "auto", "bic", "aic", "likelihood", "bdeu", "k2", "bge", or `BDe(size, network)`.
    require, forbid: arcs, as arrow text or pairs. `*` is every variable.
    tiers: lists of variables. No arc leads from a later tier to an earlier one.
    start: a network or arcs, from which the search and structural EM begin.
    arc_prior: the probability of any one arc before the data, or a mapping from arcs to theirs.
    time_limit: seconds for the search. The default one then restarts for as long as that pays.
    ignore: columns to leave out. So are those that are empty or look like identifiers.
    hidden: variables that have no column, and their states.
    lags: how many steps back a parent may lie; by default one.

    The other options are those of `fit` and of `BayesianNetwork`.
    """
    job = Job.of(**locals())
    deadline = Deadline(time_limit)
    return job.fitted(job.find(deadline), job.search.title, deadline)


_DEFAULTS = {name: each.default for name, each in list(signature(learn).parameters.items())[1:]}


@dataclass(frozen=True)
class Job:
    """A call of `learn`, with its table read."""

    material: Material
    search: Search
    score: Score
    time_limit: float | None
    prior: Prior
    random: np.random.Generator

    @classmethod
    def of(cls, data: Data, **given: Any) -> Job:
        """From the arguments of `learn`."""
        if odd := given.keys() - _DEFAULTS.keys():
            raise unknown_name("option", min(odd), _DEFAULTS)
        given = _DEFAULTS | given
        given["timing"] = Timing.of(given["sequence"], given["time"], given["step"])
        knowledge = Knowledge(**{each.name: given[each.name] for each in fields(Knowledge)})
        reading = Reading(**{each.name: given[each.name] for each in fields(Reading)})
        search, random = search_of(given["method"]), options.generator(given["seed"])
        if not search.scored and (given["score"] != "auto" or knowledge.arc_prior is not None):
            raise ModelError("PC goes by tests, so it takes no score. PC(test=) chooses the test.")
        score = search.usual_score if given["score"] == "auto" else Score.of(given["score"])
        material = read_material(
            data,
            reading,
            lambda names, own: knowledge.limits(names, own, score.odds(len(names)), search.hub),
        )
        return cls(material, search, score, given["time_limit"], given["prior"], random)

    def find(self, deadline: Deadline) -> Found:
        material, search, rows = self.material, self.search, self.material.observations

        def task_for(cases: Cases, limits: Limits) -> Task:
            return Task(
                cases, limits, self.score, rows.model, deadline, self.random, search.most_cells
            )

        if material.reading.hidden and not search.scored:
            raise ModelError("PC cannot test a hidden variable. Use a search by score.")
        cases = None if material.reading.hidden else cases_of(rows, material.reading.depth)
        if cases is None or (search.scored and cases.blanks.any()):
            deadline.to_be_used = False
            return structural_em(material, search, task_for, self.random)
        parents = search.run(task := task_for(cases, material.limits))
        return Found(parents, task.scorer.total(parents) if search.scored else None)

    def open_arcs(self, parents: Flags) -> tuple[Pair, ...]:
        """Those whose direction neither the data nor the user's limits settle."""
        names, known = self.material.names, self.material.known
        imposed = np.isin(names, list(self.material.observations.set_variables))
        settled = known.required | ~known.allowed.T | imposed | imposed[:, None]
        arcs, fixed = (
            [(names[p], names[c]) for c, p in np.argwhere(each).tolist()]
            for each in (parents, parents & settled)
        )
        return tuple(undirected_arcs(arcs, fixed))

    def fitted(self, found: Found, title: str, deadline: Deadline) -> Any:
        material, reading = self.material, self.material.reading
        network = material.network(found.parents, material.variables)
        if found.start is not None:
            arguments = network.arguments() | {"cpds": found.start.arguments()["cpds"]}
            network = type(network)(**arguments)
        learner = prepare(material.observations.under(network), self.prior, None)
        if deadline.cut_short:
            learner.notes.append("The search was stopped by time_limit before it had finished.")
        fitted = trained(
            learner,
            learner.run(Settings(), self.random),
            {**(reading.states or {}), **(reading.hidden or {})},
            keep_rows=not reading.depth,
            weights=reading.weights,
            interventions=reading.interventions,
            masked=material.masked,
            blank_state=named_variables(network, reading.blank_state, "blank_state="),
            structure=Structure(
                title,
                self.score.title if self.search.scored else "",
                int(found.parents.sum()),
                self.open_arcs(found.parents),
                found.score,
            ),
        )
        return as_model(fitted)
