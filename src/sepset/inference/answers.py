"""The distributions of variables of any kind, under one evidence set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from sepset.core.arrays import Floats, Ints, starts_of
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
from sepset.models.cpds.density import Density
from sepset.models.network import BayesianNetwork

Answer = Distribution | NumericDistribution

_SECONDS_FOR_ALL_NUMBERS, _SECONDS_FOR_A_PASS = 20.0, 0.1


def targets_in(model: Model, target: str | Sequence[str]) -> tuple[str, ...]:
    require_model(model)
    names = names_in(target, "The targets")
    if not names:
        raise ModelError("Name at least one target, or use marginals for every variable.")
    return names


def answer(
    model: Model, names: Sequence[str], given: Given | None, do: Given | None, method: Method
) -> Answer:
    if are_numbers(model, names):
        return _numeric(model, [names], given, do, method)[0]
    numbers = list(map(model.layout.number, names))
    values = posterior(model, numbers, given, do, method)[0]
    return Distribution(names, [model.layout.domains[number] for number in numbers], values)


def are_numbers(model: Model, names: Sequence[str]) -> bool:
    """All of them, or else none."""
    layout = model.layout
    if not (layout.columns and any(map(layout.is_numeric, names))):
        return False
    if discrete := [
        layout.names[layout.number(name)] for name in names if not layout.is_numeric(name)
    ]:
        raise ModelError(
            "One answer is about states or about numbers, not both. Ask about "
            f"{listing(discrete)}, and about the numbers given each of those states."
        )
    return True


def _numeric(
    model: Model,
    groups: Sequence[Sequence[str]],
    given: Given | None,
    do: Given | None,
    method: Method,
) -> list[NumericDistribution]:
    """The joint distribution of each group of numbers."""
    layout = model.layout
    spelt = [names_in(layout.spelt_out(own), "The targets") for own in groups]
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
    layout, kinds = model.layout, model.kinds
    owner = dict(zip(layout.columns, layout.owners, strict=True))
    bearing, later = (
        layout.ancestors(owner.get(name, name) for name in given),
        set(layout.columns_of),
    )
    for name in (each for each in layout.order if each not in bearing):
        if model.cpd_name(name) in kinds or not later.isdisjoint(layout.parents[name]):
            later.add(name)
    now = [name for name in layout.names if name not in later]
    start, values = _states(model, now, given, do, method)
    places = dict.fromkeys(model.variables) | dict(zip(now, range(len(now)), strict=True))
    waiting = _Waiting(
        model, [name for name in model.variables if name in later], given, do, method
    )
    return Marginals(places, list(map(model.states, now)), start, values, other=waiting.answer)


def _states(
    model: Model, names: Sequence[str], given: Given, do: Given, method: Method
) -> tuple[Ints, Floats]:
    """Where each variable's posterior starts, and all of them end to end."""
    problem = situation(model, given, do, method, variables=names).problem
    numbers = list(map(model.layout.number, names))
    totals = solve(problem, make_job(problem.graph, numbers), needs_z=False)
    if totals.log_z[0, 0] == -np.inf:
        raise impossible(model, given, do)
    return starts_of(problem.graph.arrays.cards[numbers]), totals.posterior[0, :, 0]


class _Waiting:
    """Answers that are worked out when they are read, with as many others as a cheap pass holds."""

    def __init__(
        self, model: Model, names: Sequence[str], given: Given, do: Given, method: Method
    ) -> None:
        self._model, self._evidence, self._method = model, (given, do), method
        self._numbers = [name for name in names if model.layout.is_numeric(name)]
        self._states = [name for name in names if not model.layout.is_numeric(name)]
        self._found: dict[str, Answer] = {}
        self._at_once, self._growth = 1, 2

    def answer(self, name: str) -> Answer:
        if name not in self._found:
            with suppress(TooLarge):
                self._all_numbers() if self._model.layout.is_numeric(name) else self._some_states(
                    name
                )
        if name not in self._found:
            self._found[name] = answer(self._model, [name], *self._evidence, self._method)
        return self._found[name]

    def _within(self, seconds: float) -> Method:
        method = self._method if isinstance(self._method, Exact) else Exact()
        return replace(method, seconds=min(seconds, method.seconds))

    def _all_numbers(self) -> None:
        if names := self._numbers:
            self._numbers, method = [], self._within(_SECONDS_FOR_ALL_NUMBERS)
            found = _numeric(self._model, [[name] for name in names], *self._evidence, method)
            self._found |= zip(names, found, strict=True)

    def _some_states(self, name: str) -> None:
        """Twice as many each time, until that first proves too many."""
        others = (each for each in self._states if each not in self._found and each != name)
        names, growth = [name, *islice(others, self._at_once - 1)], self._growth
        if len(names) > 1:
            self._at_once, self._growth = max(1, self._at_once * 3 // 4), 1
            start, values = _states(
                self._model, names, *self._evidence, self._within(_SECONDS_FOR_A_PASS)
            )
            for each, own in zip(names, np.split(values, start[1:-1]), strict=True):
                self._found[each] = Distribution(each, [self._model.states(each)], own)
        self._at_once, self._growth = len(names) * growth, growth
