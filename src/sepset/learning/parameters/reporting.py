"""What a fit tells its user."""

from __future__ import annotations

from itertools import compress

import numpy as np

from sepset.core.arrays import Floats
from sepset.core.errors import counted, listing
from sepset.core.states import NUMBERS, Configuration, State, configurations, describe
from sepset.learning.parameters.column_types import describe_types
from sepset.learning.parameters.hidden import collapsed_states
from sepset.learning.parameters.learner import Learner, Outcome
from sepset.models.network import BayesianNetwork
from sepset.models.training import Report


def make_report(learner: Learner, outcome: Outcome) -> Report:
    model, observations, best = learner.model, learner.observations, outcome.best
    uninformed = learner.starts.untaught if observations.hidden and len(observations.rows) else []
    unsupported = _unsupported(learner, best.end.counts, uninformed)
    collapsed = {
        name: groups
        for name in (observations.hidden if len(observations.rows) else ())
        if model.cpd_name(name) not in uninformed
        and name in model.own_variables
        and model.children(name)
        and model.domain(name)
        and (groups := collapsed_states(model, name, best.end.values, best.end.counts))
    }
    notes = list(dict.fromkeys(learner.notes))
    rows = observations.rows
    if learner.rules.densities and rows.total_weight < len(rows) / 2 and outcome.pseudocounts.any():
        notes.append("Weights count as rows, and these are small, so the prior has more say.")
    if not best.converged:
        notes.append(
            f"The fit stopped after {counted(best.iterations, 'iteration')} without converging."
        )
    if len(outcome.merits) > 1 and outcome.agreeing == 1 and not best.validation_trace:
        notes.append(
            "Only one start reached the best optimum, so more restarts may find a better one."
        )
    if uninformed:
        notes.append(
            f"Nothing was learned about {listing(uninformed)}: no row shows it or any descendant."
        )
    notes += [_collapse_note(name, group) for name in collapsed for group in collapsed[name]]
    layout, counts = model.layout, best.end.counts
    half_a_row = 0.5 * min(1, observations.rows.total_weight / (len(observations.rows) or 1))
    for name in learner.rules.densities:
        density = layout.densities[name].at(best.end.values[layout.value_places[name]])
        statistics = counts[layout.statistic_places[name]]
        notes += density.notes(statistics)
        lacking = [weight <= half_a_row for weight in density.support(statistics).tolist()]
        if density.by_configuration and any(lacking) and name not in layout.families:
            keys = configurations([each for each in density.family.domains[:-1] if each])
            unsupported[name] = tuple(compress(keys, lacking))
    if unsupported:
        notes.append(_unsupported_note(model, unsupported))
    return Report(
        method=outcome.method,
        **observations.size,
        hidden=tuple(filter(model.own_variables.__contains__, observations.hidden))
        if len(observations.rows)
        else (),
        prior=learner.priors.describe(outcome.pseudocounts),
        log_likelihood=float(best.end.log_likelihood),
        free_parameters=learner.rules.free_parameters(),
        trace=tuple(best.trace),
        iterations=best.iterations,
        converged=best.converged,
        restarts=tuple(outcome.merits),
        agreeing=outcome.agreeing,
        validation_trace=tuple(best.validation_trace),
        unsupported=unsupported,
        collapsed=collapsed,
        notes=tuple(notes),
        types=describe_types(model),
    )


def _unsupported(
    learner: Learner, counts: Floats, uninformed: list[str]
) -> dict[str, tuple[Configuration, ...]]:
    rules, statistics, layout = learner.rules, learner.statistics, learner.model.layout
    lacking = layout.row_sums(rules.pool(statistics.seen + statistics.carried)) == 0
    if not lacking.any():
        return {}
    # Blanks spread a trace of weight over every configuration, which is not support.
    rows = learner.observations.rows
    lacking &= layout.row_sums(rules.pool(counts)) <= 0.5 * min(
        1, rows.total_weight / (len(rows) or 1)
    )
    lacking |= np.repeat(
        np.array([name in uninformed for name in layout.families], bool), np.diff(layout.first_row)
    )
    lacking &= layout.row_sums(rules.learned) > 1
    flags, bounds = lacking.tolist(), layout.first_row.tolist()
    return {
        family.name: tuple(compress(configurations(family.domains[:-1]), flags[first:stop]))
        for family, first, stop in zip(layout.families.values(), bounds, bounds[1:], strict=False)
        if any(flags[first:stop])
    }


def _unsupported_note(
    model: BayesianNetwork, unsupported: dict[str, tuple[Configuration, ...]]
) -> str:
    def axes(name: str) -> tuple[str, ...]:
        rows = model.layout.families.get(name) or model.family(name).by_discrete_parents(NUMBERS)
        return rows.variables[:-1]

    examples = [
        f"{name} given {describe(axes(name), row)}" if row else name
        for name in list(unsupported)[:4]
        for row in unsupported[name][: max(1, 4 // len(unsupported))]
    ]
    total = sum(map(len, unsupported.values()))
    more = "; ... (report.unsupported has all)" if total > len(examples) else ""
    return (
        f"The data says nothing about {counted(total, 'table row')}, left to the prior (uniform if "
        f"there is none): {'; '.join(examples)}{more}."
    )


def _collapse_note(name: str, group: tuple[State, ...]) -> str:
    if len(group) == 1:
        return f"The hidden variable {name!r} has collapsed: it never takes the state {group[0]!r}."
    return (
        f"The hidden variable {name!r} has collapsed: its states {listing(group)} act alike. Use "
        "fewer states, or start from tables that are not symmetric."
    )
