"""Answers and models as plain data, for `--json`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from sepset.core.diagnostics import Diagnosed, merged
from sepset.core.factor import Factor
from sepset.core.numeric import NumericDistribution
from sepset.core.results import Assignment, Distribution
from sepset.core.states import State
from sepset.formats import native_cpds
from sepset.models.cpds.protocol import CPD
from sepset.models.markov import MarkovNetwork
from sepset.models.network import BayesianNetwork
from sepset.models.table import Table
from sepset.models.template import Template
from sepset.models.training import Report
from sepset.plans import Plan


def _keys(states: Iterable[State]) -> list[str]:
    """JSON keys are text, so states that differ only in type need their quotes."""
    labels = list(states)
    clash = len(set(map(str, labels))) < len(labels)
    return [repr(label) if clash else str(label) for label in labels]


def marginals(answers: Sequence[Any], *asked: Sequence[float]) -> dict[str, Any]:
    """`asked` are the levels and points of `NumericDistribution.summary`."""

    def by_state(values: Any) -> dict[str, Any]:
        return dict(zip(_keys(values), values.values(), strict=True))

    found = {}
    for answer in answers:
        if isinstance(answer, Distribution):
            found[answer.variables[0]] = by_state(answer)
        else:
            found |= {name: _number(answer[name], *asked) for name in answer.variables}
    document: dict[str, Any] = {"marginals": found} | trust(answers)
    if errors := {
        each.variables[0]: by_state(own)
        for each in answers
        if (own := getattr(each, "standard_errors", None))
    }:
        document["standard_errors"] = errors
    if answers[0].has_intervals:
        document["intervals"] = {
            answer.variables[0]: by_state(answer.intervals) for answer in answers
        }
    return document


def _number(answer: NumericDistribution, *asked: Sequence[float]) -> dict[str, Any]:
    facts = answer.summary(*asked) | {"variance": answer.variance}
    spelt = {name: value if np.isfinite(value) else str(value) for name, value in facts.items()}
    if not answer.exact:
        return spelt
    return spelt | {"components": [each._asdict() for each in answer.components]}


def joint(answer: Distribution | NumericDistribution) -> Any:
    if isinstance(answer, NumericDistribution):
        return {
            "variables": answer.variables,
            "mean": answer.mean.tolist(),
            "covariance": answer.covariance.tolist(),
        }
    intervals = answer.intervals if answer.has_intervals else {}
    return [
        {"states": dict(zip(answer.variables, states, strict=True)), "probability": p}
        | ({"interval": intervals[states]} if intervals else {})
        for states, p in answer.items()
    ]


def assignments(best: Sequence[Assignment], chances: Sequence[float | None]) -> dict[str, Any]:
    answers = [
        {"states": dict(each), "log_score": each.log_score, "probability": chance}
        | ({} if each.exact else {"bound": each.bound})
        for each, chance in zip(best, chances, strict=True)
    ]
    return {"assignments": answers} | trust(best)


def trust(answers: Sequence[Diagnosed]) -> dict[str, Any]:
    if not (facts := merged([each.diagnostics for each in answers])):
        return {"exact": True}
    known = {name: value for name, value in vars(facts).items() if value not in (None, np.inf)}
    return {"exact": False, "diagnostics": known}


def max_marginals(scores: Mapping[str, Mapping[State, float]]) -> dict[str, Any]:
    spelt = {
        name: dict(
            zip(_keys(own), (s if s > -np.inf else "-inf" for s in own.values()), strict=True)
        )
        for name, own in scores.items()
    }
    return {"max_marginals": spelt, "exact": True}


def plan(found: Plan) -> dict[str, Any]:
    facts = {name: value for name, value in vars(found).items() if not name.startswith("_")}
    return facts | {"cliques": found.cliques if found.lists_cliques_quickly else None}


def report(fit: Report) -> dict[str, Any]:
    return {**asdict(fit), "bic": fit.bic}


def overview(model: BayesianNetwork, tables: Iterable[str]) -> dict[str, Any]:
    states, own, more = model.declared_states, set(model.own_variables), dict[str, Any]()
    if isinstance(model, Template):
        slices = model.slices
        more = {"kind": "dynamic", "static": slices.static, "inputs": slices.inputs}
    return more | {
        "variables": {
            name: {
                "parents": model.parents(name),
                "states": states.get(name),
                "cpd": model.cpd_name(name),
            }
            for name in model.own_variables
        },
        "arcs": [arc for arc in model.arcs if arc[1] in own],
        "ties": model.ties,
        "cpds": {name: _cpd(name, model.cpd(name)) for name in tables},
        "report": report(model.report) if model.is_fitted else None,
    }


def _cpd(name: str, cpd: CPD) -> Any:
    return cpd.values.tolist() if isinstance(cpd, Table) else native_cpds.to_document(name, cpd)


def markov_overview(model: MarkovNetwork, factors: Iterable[Factor]) -> dict[str, Any]:
    return {
        "variables": {name: {"states": states} for name, states in model.layout.states.items()},
        "edges": model.edges,
        "factor_count": len(model.factors),
        "factors": [_factor(factor) for factor in factors],
    }


def _factor(factor: Factor) -> dict[str, Any]:
    if not factor.in_logs:
        return {"over": factor.variables, "values": factor.values.tolist()}
    logs = factor.log_values
    spelt = np.where(logs == -np.inf, np.array("-inf", object), logs)  # JSON has no infinity.
    return {"over": factor.variables, "logs": spelt.tolist()}
