"""The states of hidden variables after a fit: their order, and whether they differ."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set

import numpy as np

from sepset.core.arrays import Floats, Ints
from sepset.core.states import State
from sepset.models.cpds.density import Density
from sepset.models.network import BayesianNetwork

_ALIKE = 2e-3
"""States act alike if no probability differs by more under them, on average over the rows."""


def _is_explained(model: BayesianNetwork, variable: str) -> bool:
    cpd = model.kinds.get(model.cpd_name(variable))
    return not (cpd and cpd.is_input)


def _axes(model: BayesianNetwork, variables: Sequence[str]) -> Iterator[tuple[str, int]]:
    """Each (table, axis) at which one of these variables stands, once."""
    places: dict[tuple[str, int], None] = {}
    for variable in variables:
        if _is_explained(model, variable):
            places[model.cpd_name(variable), len(model.parents(variable))] = None
        for child in model.children(variable):
            places[model.cpd_name(child), model.parents(child).index(variable)] = None
    return iter(places)


def _by_state(
    model: BayesianNetwork, vector: np.ndarray, name: str, axis: int, counts: bool = False
) -> np.ndarray:
    """A view of one CPD's part of a vector of values or of counts, with `axis` first."""
    layout = model.layout
    if name not in layout.densities:
        return np.moveaxis(
            vector[layout.places[name]].reshape(layout.families[name].shape), axis, 0
        )
    density, places = (
        layout.densities[name],
        layout.statistic_places if counts else layout.value_places,
    )
    axis = sum(map(bool, density.family.domains[:axis]))
    return np.moveaxis(vector[places[name]].reshape(*density.cards, -1), axis, 0)


def _has_axes(model: BayesianNetwork, name: str) -> bool:
    """Whether `_by_state` applies."""
    cpd = model.kinds.get(name)
    return cpd is None or (isinstance(cpd, Density) and cpd.by_configuration)


def _usage(model: BayesianNetwork, counts: Floats, variables: Sequence[str]) -> Floats:
    names = dict.fromkeys(model.cpd_name(v) for v in variables if _is_explained(model, v))
    usage: Floats = np.sum(
        [model.layout.rows_of(name, counts).sum(axis=0) for name in names], axis=0
    )
    return usage


def stable_order(
    model: BayesianNetwork,
    hidden: Sequence[str],
    anchored: Set[str],
    values: Floats,
    counts: Floats,
) -> tuple[Ints, Ints]:
    """Permutations of values and counts that put each hidden variable's commonest state first.

    A variable keeps its order if a table that it stands in is `anchored`, for that table gives its
    states a meaning. Equally common states go by what they predict.
    """
    permutations = np.arange(len(values)), np.arange(len(counts))
    waiting = set(hidden)
    for variable in filter(model.domain, hidden):
        group = model.same_states_as(variable)
        places = list(_axes(model, group)) if waiting.issuperset(group) else []
        waiting -= set(group)
        if not places or any(name in anchored or not _has_axes(model, name) for name, _ in places):
            continue
        usage = _usage(model, counts, group)
        effects = [
            _by_state(model, values, name, axis).reshape(len(usage), -1)[:, :8]
            for name, axis in places
            if model.family(name).variables[-1] not in hidden
        ]
        keys = np.column_stack([usage / (usage.sum() or 1), *effects[:8]]).round(3)
        order = np.lexsort([-usage, *-keys.T[::-1]])
        for name, axis in places:
            for of_counts, permutation in enumerate(permutations):
                view = _by_state(model, permutation, name, axis, bool(of_counts))
                view[:] = view[order]
    return permutations


def collapsed_states(
    model: BayesianNetwork, variable: str, values: Floats, counts: Floats
) -> tuple[tuple[State, ...], ...]:
    """Groups of states that the children cannot tell apart, and unused states, each on its own."""
    layout, states = model.layout, model.states(variable)
    if model.cpd_name(variable) not in layout.families:
        return ()
    usage = _usage(model, counts, [variable])
    unused = usage < min(0.5, 1e-3 * usage.sum() / len(states))
    difference = np.zeros((len(states), len(states)))
    for child in model.children(variable):
        place = model.cpd_name(child), model.parents(child).index(variable)
        if not _has_axes(model, place[0]):
            difference[:] = 1 - np.eye(len(states))
            continue
        if density := layout.densities.get(place[0]):
            own, scaled = layout.value_places[place[0]], values.copy()
            units = density.at(values[own]).units(counts[layout.statistic_places[place[0]]])
            scaled[own] /= np.tile(
                units.reshape(density.configuration_count, -1).min(axis=0),
                density.configuration_count,
            )
            parts = _by_state(model, scaled, *place).reshape(len(states), -1)
            difference = np.maximum(
                difference, np.abs(parts - parts[:, None]).max(axis=2, initial=0)
            )
            continue
        width = len(model.states(child))
        table = _by_state(model, values, *place).reshape(len(states), -1, width)
        support = _by_state(model, counts, *place).reshape(table.shape).sum(axis=(0, 2))
        for state, rows in enumerate(table):
            apart = np.abs(table - rows).sum(axis=2) / 2 @ (support / (support.sum() or 1))
            difference[state] = np.maximum(difference[state], apart)
    groups: list[tuple[State, ...]] = [(states[state],) for state in np.flatnonzero(unused)]
    ungrouped = ~unused
    for state in range(len(states)):
        alike = np.flatnonzero(ungrouped & (difference[state] < _ALIKE))
        if ungrouped[state] and len(alike) > 1:
            groups.append(tuple(states[each] for each in alike))
            ungrouped[alike] = False
    return tuple(groups)
