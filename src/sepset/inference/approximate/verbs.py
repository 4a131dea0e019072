"""From a model and its evidence to a field, and from an engine's numbers back to names."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import product
from typing import Any, TypeVar

import numpy as np

from sepset.core.arrays import Array, ints, log
from sepset.core.diagnostics import merged
from sepset.core.errors import ModelError, NoExactMethod, TooLarge, listing
from sepset.core.factor_graph import FactorGraph
from sepset.core.numeric import NumericDistribution
from sepset.core.results import Assignment, Distribution, Marginals, Nats
from sepset.inference import answers, assignments, queries
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.chooser import Approximate
from sepset.inference.approximate.engine import Approximation, Estimate
from sepset.inference.approximate.field import Contradiction, Field
from sepset.inference.evidence import Given, Likelihood, condition, entries, numbers_in
from sepset.inference.exact.job import MAXIMISED
from sepset.inference.exact.solver import Problem
from sepset.inference.methods import Exact
from sepset.inference.optimisation.search import possible_state
from sepset.inference.sampling.weighting import LikelihoodWeighting
from sepset.models.base import Model
from sepset.models.network import BayesianNetwork

Answer = TypeVar("Answer")

_SECONDS_TO_CHECK, _MOST_ENTRIES_TO_EXPAND = 0.3, 4e6
_MOST_RUNS = 256
"""For a joint distribution by a method that gives only marginals."""


class Question:
    """One call of a verb. The clock starts when it is made."""

    def __init__(
        self, model: Model, given: Given | None, do: Given | None, method: Approximation
    ) -> None:
        self.model, self.method, self.budget = model, method, method.budget()
        self.given, self.do = dict(entries(given, "given")), dict(entries(do, "do"))

    def _exactly(self, verb: Callable[[Exact], Answer]) -> Answer | None:
        """Where the method is the chooser, and that is cheap."""
        planning = 1.5e-6 * self.model.layout.graph.variable_count
        if isinstance(self.method, Approximate) and 3 * planning < self.budget.left:
            with suppress(TooLarge, NoExactMethod):
                return verb(
                    Exact(seconds=0.4 * min(self.budget.left, self.method.time_limit or 10))
                )
        return None

    @contextmanager
    def _naming_conflicts(self) -> Iterator[None]:
        try:
            yield
        except Contradiction:
            raise queries.impossible(self.model, self.given, self.do) from None

    def _problem(
        self, targets: Sequence[int] | None, numbers: Sequence[str] = ()
    ) -> Problem | None:
        """None where only weighted samples can answer, and they are allowed to."""
        if isinstance(self.method, LikelihoodWeighting) or (
            numbers and isinstance(self.method, Approximate)
        ):
            return None
        if numbers:
            raise ModelError(
                f"{type(self.method).__name__} answers about variables with states, and not about "
                f"{listing(numbers, 5)}. Query those with states, or use LikelihoodWeighting."
            )
        try:
            return condition(self.model, self.given, self.do, targets=targets)
        except (NoExactMethod, TooLarge):
            if not (self.model.layout.nodes and isinstance(self.method, Approximate)):
                raise
            return None

    def _sampled(
        self, groups: Sequence[Sequence[int]], numbers: Sequence[str]
    ) -> tuple[Estimate, NumericDistribution | None]:
        method = (
            self.method if isinstance(self.method, LikelihoodWeighting) else LikelihoodWeighting()
        )
        budget = replace(
            self.budget, iterations=self.budget.iterations * (1 if method is self.method else 1000)
        )
        columns = [self.model.layout.columns[name] for name in numbers]
        estimate, weights, values = method.sampled(
            self.model, self.given, self.do, budget, groups, columns
        )
        if not numbers:
            return estimate, None
        none = np.broadcast_to(0.0, (len(values), len(numbers), len(numbers)))
        return estimate, NumericDistribution(
            numbers, weights, values, none, None, estimate.diagnostics
        )

    def _marginals(
        self, problem: Problem, wanted: Sequence[int] | None, budget: Budget
    ) -> Estimate:
        """Over all the problem's states."""
        field = Field.of(problem, wanted, self.model.layout)
        if not field.count:
            return Estimate(None, field.source_vector(np.empty(0)))
        found = _if_possible(field, self.method.marginals(field, budget))
        if found.draws is not None:
            found = found.amended(draws=_Draws(field, found.draws))
        assert found.marginals is not None
        errors = None if found.errors is None else field.source_vector(found.errors, 0.0)
        return found._replace(marginals=field.source_vector(found.marginals), errors=errors)

    def marginals(self) -> Marginals:
        model, layout = self.model, self.model.layout

        def all_now(method: Exact) -> Marginals:
            found = answers.all_answers(model, self.given, self.do, method)
            allowed = self.budget.share(0.5)
            for name in () if layout.only_tables else found:
                _ = found[name]  # It is worked out when it is read, and may prove too large.
                if not allowed.left:
                    raise TooLarge
            return found

        if (exact := self._exactly(all_now)) is not None:
            return exact
        known = (
            numbers_in(model, self.given | self.do) if isinstance(model, BayesianNetwork) else []
        )
        unknown = [name for name, number in layout.columns.items() if known[number] is None]
        with self._naming_conflicts():
            problem, numeric = self._problem(None, unknown), None
            if problem:
                found = self._marginals(problem, range(len(layout.names)), self.budget)
            else:
                found, numeric = self._sampled(
                    list(zip(range(len(layout.names)))), list(layout.columns)
                )

        def number(name: str) -> NumericDistribution:
            own = layout.columns_of[name]
            if numeric:
                return numeric.over(own)
            values = np.array([[known[layout.columns[each]] for each in own]]).reshape(1, -1)
            return NumericDistribution(own, np.ones(1), values, np.zeros((1, len(own), len(own))))

        assert found.marginals is not None
        places = (
            {name: layout.numbers.get(name) for name in model.variables}
            if layout.columns
            else layout.numbers
        )
        return Marginals(
            places,
            layout.domains,
            layout.graph.state_start,
            found.marginals,
            errors=found.errors,
            diagnostics=found.diagnostics,
            other=number,
        )

    def query(self, names: Sequence[str]) -> Distribution | NumericDistribution:
        layout = self.model.layout
        if (
            exact := self._exactly(
                lambda method: answers.answer(self.model, names, self.given, self.do, method)
            )
        ) is not None:
            return exact
        if answers.are_numbers(self.model, names):
            self._problem((), names)
            numeric = self._sampled((), layout.spelt_out(names))[1]
            assert numeric
            return numeric
        targets = list(map(layout.number, names))
        with self._naming_conflicts():
            problem = self._problem(targets)
            if not problem:
                found = self._sampled([targets], ())[0]
            elif self.method.draws_samples and len(targets) > 1:
                found = self._one(
                    _with_joint(problem, targets), problem.graph.variable_count, self.budget
                )
            else:
                found = self._by_chain_rule(problem, targets)
        assert found.marginals is not None
        domains = [layout.domains[target] for target in targets]
        return Distribution(
            names, domains, found.marginals, errors=found.errors, diagnostics=found.diagnostics
        )

    def _one(self, problem: Problem, target: int, budget: Budget) -> Estimate:
        found, own = (
            self._marginals(problem, [target], budget),
            slice(*problem.graph.state_start[target : target + 2]),
        )
        assert found.marginals is not None
        return found._replace(
            marginals=found.marginals[own],
            errors=None if found.errors is None else found.errors[own],
        )

    def _by_chain_rule(self, problem: Problem, targets: Sequence[int]) -> Estimate:
        """Each target's marginal, given each joint state of those before it."""
        if len(targets) == 1:
            return self._one(problem, targets[0], self.budget)
        cards = [problem.graph.cards[target] for target in targets]
        runs = sum(math.prod(cards[:count]) for count in range(len(cards)))
        if runs > _MOST_RUNS:
            raise TooLarge(
                f"This joint distribution needs {runs:,} runs of the method. Ask about fewer "
                "variables, or use Gibbs."
            )
        joint, parts = np.ones(1), []
        for count, target in enumerate(targets):
            rows = np.zeros((len(joint), cards[count]))
            for row, states in enumerate(product(*map(range, cards[:count]))):
                held, runs = problem.states.copy(), runs - 1
                held[list(targets[:count])] = states
                if not joint[row]:
                    continue
                try:
                    budget = self.budget.share_of_time(1 / (runs + 1))
                    parts.append(self._one(problem._replace(states=held), target, budget))
                except Contradiction:
                    continue  # Its row stays zero. If all do, the evidence is impossible.
                rows[row] = parts[-1].marginals
            joint = (joint[:, None] * rows).reshape(-1)
        if not joint.any():
            raise Contradiction
        return Estimate(merged([each.diagnostics for each in parts]), joint / joint.sum())

    def log_partition(self) -> Nats:
        queries.require_event(self.given)
        if (
            exact := self._exactly(
                lambda method: queries.log_partition(
                    self.model, self.given, do=self.do, method=method
                )
            )
        ) is not None:
            return exact
        try:
            if not (problem := self._problem(())):
                found = self._sampled((), ())[0]
            elif (field := Field.of(problem, (), self.model.layout)).count:
                found = _if_possible(field, self.method.log_partition(field, self.budget))
            else:
                return Nats(field.constant)
        except Contradiction:
            return Nats(-math.inf)
        bounds = (found.lower, found.upper) if found.diagnostics else None
        return Nats(found.log_z, bounds, found.diagnostics)

    def log_evidence(self) -> Nats:
        if isinstance(self.model, BayesianNetwork):
            return self.log_partition()
        if not self.given:
            return Nats(0.0)
        first, second = (
            Question(self.model, given, self.do, self.method) for given in (self.given, None)
        )
        first.budget, second.budget = self.budget.share_of_time(0.5), self.budget
        part, whole = first.log_partition(), second.log_partition()
        if whole == -math.inf and whole.exact:
            raise queries.impossible(self.model, {})
        if part == -math.inf and part.exact:
            return part
        most = math.inf if any(isinstance(each, Likelihood) for each in self.given.values()) else 0
        bounds = part.bounds[0] - whole.bounds[1], min(part.bounds[1] - whole.bounds[0], most)
        facts = merged([part.diagnostics, whole.diagnostics], adding=True)
        return Nats(min(part - whole, most), bounds if facts else None, facts)

    def most_likely(self, over: assignments.Over) -> Assignment:
        model = self.model
        if (
            isinstance(model, BayesianNetwork)
            and model.kinds
            and not (over or model.layout.columns)
        ):
            # Tables need no helpers to be summed out, which would make this marginal MAP.
            size = sum(model.cpd(name).family.size for name in model.variables)
            model = model.expanded() if size < _MOST_ENTRIES_TO_EXPAND else model
        numbers = assignments.chosen_numbers(model, over)
        problem = condition(model, self.given, self.do, targets=numbers)
        job = assignments.choosing_job(model, problem.graph, numbers)
        if not job.in_logs or assignments.is_narrow(model):
            seconds = 0.01 if job.in_logs else math.inf
            exact = self._exactly(
                lambda method: assignments.most_likely(
                    model,
                    self.given,
                    over,
                    replace(method, seconds=min(method.seconds, seconds)),
                    do=self.do,
                )
            )
            if exact is not None:
                return exact
        with self._naming_conflicts():
            field = Field.of(problem, None if job.in_logs else numbers, model.layout)
            if not field.count:
                return assignments.assignment(
                    model, numbers, field.source_states(ints(())), field.constant
                )
            chosen = np.isin(field.source.variables, np.flatnonzero(job.roles & MAXIMISED))
            if chosen.all():
                found = self.method.most_likely(field, self.budget)
            else:
                found = self.method.marginal_map(field, self.budget, chosen)
        more = () if found.proved else (found.bound, found.diagnostics)
        return assignments.assignment(
            model, numbers, field.source_states(found.states), found.score, *more
        )


def _if_possible(field: Field, found: Estimate) -> Estimate:
    """Messages can settle although zeros rule out every joint state, so look for one."""
    if (
        field.positive.size
        and found.diagnostics
        and found.errors is None
        and found.lower == -math.inf
    ):
        try:
            possible_state(field, _SECONDS_TO_CHECK)
        except TooLarge:
            return found.noted("No possible joint state was found.", converged=False)
    return found


def _with_joint(problem: Problem, targets: Sequence[int]) -> Problem:
    """With one more variable, a barren one, whose state is the targets' joint state."""
    graph, own = problem.graph, problem.graph.arrays
    cards = own.cards[list(targets)]
    size = math.prod(cards.tolist())
    if size > 1 << 14:
        raise TooLarge(
            f"A joint distribution over {size:,} states is too large to sample. Ask about fewer "
            "variables."
        )
    digits = np.unravel_index(np.arange(size), cards)
    tables = [
        log(1.0 * (np.arange(card)[:, None] == each)).reshape(-1)
        for card, each in zip(cards, digits, strict=True)
    ]
    wider = FactorGraph(np.append(own.cards, size), own.start, own.variable, own.offset, own.child)
    problem = problem._replace(graph=wider, states=np.append(problem.states, -1))
    problem = problem.plus(
        [(target, graph.variable_count) for target in targets], np.concatenate(tables)
    )
    problem.graph.arrays.child[-len(targets) :] = graph.variable_count
    return problem


class _Draws(Mapping[str, Array]):
    """Those of the model's variables that were drawn, each looked up when it is read."""

    def __init__(self, field: Field, draws: Array) -> None:
        assert field.layout
        self._field, self._draws, names = field, draws, field.layout.names
        self._numbers = {
            names[number]: own
            for own, number in enumerate(field.source.variables.tolist())
            if number < len(names)
        }

    def __getitem__(self, name: str) -> Any:
        own, source = self._numbers[name], self._field.source
        places = source.places[self._field.first[own] + self._draws[:, :, own].astype(np.int64)]
        return places - source.graph.state_start[source.variables[own]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)
