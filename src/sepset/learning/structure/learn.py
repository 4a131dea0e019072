"""`learn`: a network's arcs and CPDs from a table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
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
from sepset.learning.structure.dags import arcs_of
from sepset.learning.structure.effort import Deadline
from sepset.learning.structure.limits import ArcPrior, Arcs, Knowledge, Limits, Tiers
from sepset.learning.structure.material import Material, Reading, binned, cases_of, read_material
from sepset.learning.structure.methods import HillClimb, Search, Task, search_of
from sepset.learning.structure.scores import Score
from sepset.learning.structure.structural_em import Found, StructuralEM
from sepset.models.dynamic import as_model
from sepset.models.training import BDe, Structure

_LAST_STEPS = Settings(tol=1e-5)
"""Learned tables can have rows that only blanks bear on, and that creep for ever to no gain."""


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
        frame = reading.timing.frame_of(data, ())

        def job_for(reading: Reading) -> Job:
            material = read_material(
                frame,
                reading,
                lambda names, own: knowledge.limits(names, own, score.odds(len(names)), search.hub),
            )
            return cls(material, search, score, given["time_limit"], given["prior"], random)

        return job_for(reading)._with_past_binned(job_for)

    def _with_past_binned(self, job_for: Callable[[Reading], Job]) -> Job:
        """An arc from a past number to states cannot be reversed. A trial shows if one pays."""
        material, reading, model = (
            self.material,
            self.material.reading,
            self.material.observations.model,
        )
        types, notes, rows = (
            dict(reading.types or {}),
            material.observations.notes,
            material.observations.size["weight"],
        )
        numbers = [v for v in material.variables if not model.domain(v) and v not in types]
        if not reading.depth or not numbers or not model.declared_states:
            return self
        trial = job_for(
            replace(reading, types=types | {v: binned(v, "", rows, []) for v in numbers})
        )
        names, size = material.names, len(material.variables)
        impossible = material.known.allowed & ~material.limits.allowed
        limits = trial.material.limits.without(impossible & (np.arange(len(names)) < size))
        trial = replace(
            trial,
            material=replace(trial.material, limits=limits),
            search=HillClimb(),
            score=Score.of("auto"),
        )
        found = arcs_of(trial.find(Deadline(None)).parents & impossible)
        needed = {names[parent % size]: names[child] for child, parent in found}
        if not (needed := {name: needed[name] for name in numbers if name in needed}):
            return self
        types |= {v: binned(v, f"its past tells about {needed[v]!r}", rows, notes) for v in needed}
        job = job_for(replace(reading, types=types))
        job.material.observations.notes.extend(notes)
        return job

    def find(self, deadline: Deadline) -> Found:
        material, search, rows = self.material, self.search, self.material.observations

        def task_for(cases: Cases, limits: Limits) -> Task:
            return Task(cases, limits, self.score, rows.model, deadline, self.random)

        if material.reading.hidden and not search.scored:
            raise ModelError("PC cannot test a hidden variable. Use a search by score.")
        cases = None if material.reading.hidden else cases_of(rows, material.reading.depth)
        if cases is None or (search.scored and cases.blanks.any()):
            deadline.to_be_used = False
            return StructuralEM(material, task_for, self.random).run(search, deadline)
        parents = search.find(task := task_for(cases, material.limits))
        return Found(parents, task.scorer.total(parents) if search.scored else None)

    def open_arcs(self, parents: Flags) -> tuple[Pair, ...]:
        """Those whose direction neither the data nor the user's limits settle."""
        names, known = self.material.names, self.material.known
        settled, arcs = known.required | ~known.allowed.T, arcs_of(parents)
        if self.material.reading.interventions is not None:
            # An arc is settled by a row that sets one of its ends and not the other.
            cases = cases_of(self.material.observations, self.material.reading.depth)
            for child, parent in (arc for arc in arcs if cases.imposed.keys() & set(arc)):
                settled[child, parent] |= (
                    cases.weights_for(child) != cases.weights_for(parent)
                ).any()
        pairs = {(names[parent], names[child]): settled[child, parent] for child, parent in arcs}
        return tuple(undirected_arcs(list(pairs), filter(pairs.get, pairs)))

    def fitted(self, found: Found, title: str, deadline: Deadline) -> Any:
        material, reading = self.material, self.material.reading
        network = material.network(found.parents, material.variables)
        if found.start is not None:
            arguments = network.arguments() | {"cpds": found.start.arguments()["cpds"]}
            network = type(network)(**arguments)
        learner = prepare(material.observations.under(network), self.prior, None)
        learner.notes += found.notes
        if deadline.cut_short:
            learner.notes.append("The search was stopped by time_limit before it had finished.")
        fitted = trained(
            learner,
            learner.run(Settings() if found.start is None else _LAST_STEPS, self.random),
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
