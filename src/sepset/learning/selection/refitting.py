"""From a fitted network back to what its fit started from, as far as it remembers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sepset.core.bins import Bins, Intervals
from sepset.core.errors import listing
from sepset.data.frames import Frame
from sepset.learning.parameters.rules import fixed_rows
from sepset.models.network import BayesianNetwork
from sepset.models.training import DENSITY


def remembered(network: BayesianNetwork, frame: Frame) -> dict[str, Any]:
    """How its fit read the rows, wherever this table has the same columns."""
    if not network.is_fitted:
        return {}
    training, timing = network.training, network.training.timing
    imposed = training.interventions
    options = {
        "weights": (training.weights, [training.weights]),
        "interventions": (imposed, imposed.values() if isinstance(imposed, dict) else [imposed]),
        "sequence": (timing.sequence, timing.sequence),
        "time": (timing.time, [timing.time]),
        "step": (timing.step, [timing.time]),
    }
    return {
        name: value
        for name, (value, columns) in options.items()
        if value and all(column and frame.header(column) for column in columns)
    }


def without_data(
    network: BayesianNetwork, options: Mapping[str, Any]
) -> tuple[BayesianNetwork, dict[str, Any], list[str]]:
    """The network without what rows gave it, the options that fit it again, and notes."""
    notes, fitted = list[str](), network.is_fitted
    options = _settings(network, options, notes) if fitted else dict(options)
    kept, rules = fixed_rows(network, options.get("fixed")), bin_rules(network)
    held = {v for name in kept for v in network.family(name).variables}
    if stuck := [name for name in rules if name in held]:
        notes.append(f"The bins of {listing(stuck)} came from data, but a fixed CPD needs them.")
    rules = {name: rule for name, rule in rules.items() if name not in held}
    if anew := [name for name in rules if name not in (options.get("types") or ())]:
        notes.append(
            f"The bins of {listing(anew)} came from data, so each fold made as many equally full "
            "ones. types= (--bins) gives another rule."
        )
    if fitted and (loose := [name for name in network.own_cpd_names if name not in kept]):
        network = network.without_cpds(*loose)
    return network.with_states(rules), options, notes


def _settings(
    network: BayesianNetwork, options: Mapping[str, Any], notes: list[str]
) -> dict[str, Any]:
    """These options, and otherwise those of its fit."""
    return {
        "fixed": _fixed(network),
        "hidden": network.masked,
        "blank_state": network.training.blank_state,
        "prior": None if "prior" in options else _priors(network, notes),
        **options,
    }


def bin_rules(network: BayesianNetwork) -> dict[str, Bins]:
    """For bins that were made from data, whose typical values are medians and not middles."""
    return {
        name: as_many(bins)
        for name in network.own_variables
        if isinstance(bins := network.domain(name), Intervals)
        and bins.typical != Intervals.between(bins.edges).typical
    }


def as_many(bins: Intervals) -> Bins:
    return Bins(quantiles=max(2, len(bins.edges) + 1))


def _fixed(network: BayesianNetwork) -> list[Any]:
    found: list[Any] = []
    for name, rows in network.training.fixed.items():
        family = network.cpd(name).rows
        if DENSITY in rows or not family or rows == fixed_rows(network, name)[name]:
            found.append(name)
        else:
            found += [(name, family.configuration(row)) for row in rows]
    return found


def _priors(network: BayesianNetwork, notes: list[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, prior in network.training.priors.items():
        if not isinstance(prior, np.ndarray):
            found[name] = prior
        elif name not in network.kinds:
            found[name] = prior.reshape(network.family(name).shape)
        else:
            notes.append(f"{name!r} was refitted without its own prior. Give it again in prior=.")
    return found
