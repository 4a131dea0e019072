"""The distributions of variables of any kind, under one evidence set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np

from sepset.core.arrays import Floats, starts_of
from sepset.core.errors import ModelError, NoExactMethod, TooLarge, listing
from sepset.core.graphs import names_in
from sepset.core.numeric import Law, NumericDistribution
from sepset.core.results import Distribution, Marginals
from sepset.inference.evidence import Given, entries, situation
from sepset.inference.exact.job import make_job
from sepset.inference.exact.solver import solve
from sepset.inference.hybrid.elimination import OPTION
from sepset.inference.hybrid.terms import Direct, Terms
from sepset.inference.methods import Exact, Method
from sepset.inference.queries import impossible, joints, posterior
from sepset.models.base import Model, require_model
from sepset.models.cpds.protocol import Density
from sepset.models.network import BayesianNetwork

Answer = Distribution | NumericDistribution

_SECONDS_FOR_ALL_AT_ONCE = 20.0


def targets_in(model: Model, target: str | Sequence[str]) -> tuple[str, ...]:
    require_model(model)
    names = names_in(target, "The targets")
    if not names:
        raise ModelError("Name at least one target, or use marginals for every variable.")
    return names


def answer(
    model: Model, names: Sequence[str], given: Given | None, do: Given | None, method: Method
) -> Answer:
    layout = model.layout
    if not (layout.columns and any(map(layout.is_numeric, names))):
        numbers = list(map(layout.number, names))
        values = posterior(model, numbers, given, do, method)[0]
        return Distribution(names, [layout.domains[number] for number in numbers], values)
    if discrete := [
        layout.names[layout.number(name)] for name in names if not layout.is_numeric(name)
    ]:
        raise ModelError(
            "One answer is about states or about numbers, not both. Ask about "
            f"{listing(discrete)}, and about the numbers given each of those states."
        )
    return _numeric(model, [names], given, do, method)[0]


def _numeric(
    model: Model,
    groups: Sequence[Sequence[str]],
    given: Given | None,
    do: Given | None,
    method: Method,
) -> list[NumericDistribution]:
    """The joint distribution of each group of numbers."""
    layout = model.layout
    spelt = [
        names_in([c for name in own for c in layout.columns_of.get(name, [name])], "The targets")
        for own in groups
    ]
    wanted = [tuple(layout.columns[name] for name in own) for own in spelt]
    problem, terms, densities = situation(model, given, do, method, numbers=wanted)
    assert terms
    probes = terms.unobserved_direct()
    for own, names in zip(wanted, spelt, strict=True):
        if len(own) > 1 and any(term.node.numbers[-1] in own for term in probes):
            raise NoExactMethod(
                f"Not all of {listing(names)} are Gaussian, so ask about one at a time."
            )
    systems = [system for system in terms.systems if system.wanted]
    scopes = sorted({*(each.scope for each in systems), *(each.scope for each in probes)} - {()})
    totals = (
        joints(problem, scopes)
        if scopes
        else solve(problem, make_job(problem.graph), needs_z=False)
    )
    if totals.log_z[0, 0] == -np.inf:
        raise impossible(model, given, do)
    ends = np.cumsum([terms.scopes[scope] for scope in scopes], dtype=int)
    weights = dict(zip(scopes, np.split(totals.counts[0], ends), strict=False)) | {(): np.ones(1)}
    found = {
        term.node.numbers[-1:]: _probed(terms, term, densities[term.node.cpd], weights[term.scope])
        for term in probes
    }
    for system in systems:
        shares = weights[system.scope]
        records = system.moments(densities, 0, (shares > 0).astype(float).reshape(-1, 1), OPTION)
        for numbers, record in zip(system.wanted, records, strict=True):
            count = len(numbers)
            lower = record[:, 1 + count :].reshape(-1, count, count)
            covariances = lower + np.tril(lower, -1).transpose(0, 2, 1) if count > 1 else lower
            found[tuple(numbers)] = shares, record[:, 1 : 1 + count], covariances, None
    return [
        NumericDistribution(names, *found[own]) for names, own in zip(spelt, wanted, strict=True)
    ]


def _probed(
    terms: Terms, term: Direct, density: Density, weights: Floats
) -> tuple[Floats, Floats, Floats, Law | None]:
    """The mixture of a density that is not Gaussian, over the options that can occur."""
    cases, live = terms.cases(term, 0, 1)[0], weights > 0
    states = [each[live] if len(each) > 1 else each for each in cases.states]
    cases = cases._replace(states=states, options=int(live.sum()))

    def at(function: Callable[..., Floats], x: Floats) -> Floats:
        numbers = [*(np.full(len(x), each[0]) for each in cases.numbers[:-1]), x]
        return function(cases._replace(numbers=numbers, rows=len(x)))

    means, variances = (
        np.broadcast_to(each, (cases.options, 1)) for each in density.moments(cases)
    )
    law = Law(partial(at, density.log_density), partial(at, density.cdf), density.whole)
    return weights[live], means, variances[..., None], law


def all_answers(model: Model, given: Given | None, do: Given | None, method: Method) -> Marginals:
    """Those that bear on the evidence come from one pass. Some others wait until they are read.

    An unobserved effect of many causes ties them together only for its own answer, so in a pass
    with all the other such effects it would make the question far harder than any one of them.
    """
    layout = model.layout
    if layout.only_tables:
        values = posterior(model, None, given, do, method)[0]
        return Marginals(layout.numbers, layout.domains, layout.graph.state_start, values)
    assert isinstance(model, BayesianNetwork)
    given, do = dict(entries(given, "given")), dict(entries(do, "do"))
    situation(model, given, do, method, variables=model.variables, only_check=True)
    layout, kinds, columns = model.layout, model.kinds, list(layout.columns)
    owner = dict(zip(columns, layout.owners, strict=True))
    bearing, later = (
        layout.ancestors(owner.get(name, name) for name in given),
        set(layout.columns_of),
    )
    for name in layout.order:
        structured = model.cpd_name(name) in kinds or not later.isdisjoint(layout.parents[name])
        later.update([name] if structured and name not in bearing else [])
    now = [name for name in layout.names if name not in later]
    numbers, problem = (
        [layout.numbers[name] for name in now],
        situation(model, given, do, method, variables=now)[0],
    )
    totals = solve(problem, make_job(problem.graph, numbers), needs_z=False)
    if totals.log_z[0, 0] == -np.inf:
        raise impossible(model, given, do)

    @cache
    def together() -> dict[str, NumericDistribution]:
        quickly = Exact(seconds=_SECONDS_FOR_ALL_AT_ONCE) if method == "exact" else method
        with suppress(TooLarge):
            found = _numeric(model, [[name] for name in layout.columns_of], given, do, quickly)
            return dict(zip(layout.columns_of, found, strict=True))
        return {}

    @cache
    def other(name: str) -> Answer:
        known = together() if name in layout.columns_of else {}
        return known[name] if name in known else answer(model, [name], given, do, method)

    return Marginals(
        dict.fromkeys(model.variables) | dict(zip(now, range(len(now)), strict=True)),
        [layout.domains[number] for number in numbers],
        starts_of(layout.graph.arrays.cards[numbers]),
        totals.posterior[0, :, 0],
        other=other,
    )
