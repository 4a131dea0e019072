"""The long run of a variable that depends only on its own past."""

from __future__ import annotations

from typing import Any

import numpy as np

from sepset.core.arrays import Floats, log, log_sum
from sepset.core.compiler import kernel
from sepset.core.errors import ModelError, listing
from sepset.core.machine import require_memory
from sepset.core.results import Distribution
from sepset.core.states import States
from sepset.models.dynamic import DynamicNetwork, template_of


def stationary(model: DynamicNetwork, variable: str | None = None) -> Distribution:
    """The distribution that a step leaves unchanged. It is an error if there are several.

    `variable` is needed only if the model has several chains.
    """
    from scipy.sparse.csgraph import connected_components

    name, states, moves = _moves(model, variable, "stationary")
    count, labels = connected_components(moves, connection="strong")
    sources, targets = moves.nonzero()
    closed = np.setdiff1d(range(count), labels[sources[labels[sources] != labels[targets]]])
    if len(closed) > 1:
        examples = (states[int((labels == each).argmax()) % len(states)] for each in closed)
        raise ModelError(
            f"{name!r} has no single stationary distribution: where it ends up depends on where it "
            f"starts. It can be caught for good near {listing(examples)}."
        )
    kept = np.flatnonzero(labels == closed[0])
    require_memory(
        8.0 * len(kept) ** 2, f"The stationary distribution of {name!r}", "Use shorter lags."
    )
    flows, logs = moves[kept][:, kept].toarray(order="C"), np.zeros(len(kept))
    _censor(flows)
    for state in range(1, len(kept)):
        logs[state] = log_sum(logs[:state] + log(flows[:state, state])) - np.log(
            flows[state, state]
        )
    shares = np.exp(logs - logs.max())
    found = np.bincount(kept % len(states), shares, len(states))
    return Distribution(name, [states], found / found.sum())


@kernel
def _censor(flows: Floats) -> None:
    """Take out the states from the last, by the method of Grassmann, Taksar and Heyman (1985).

    It never subtracts, so the rarest moves keep their digits. A diagonal entry becomes the chance
    to move to an earlier state.
    """
    for last in range(len(flows) - 1, 0, -1):
        onward, leaving = flows[last], 1e-308
        for state in range(last):
            leaving += onward[state]
        onward[last] = leaving
        for source in range(last):
            row, share = flows[source], flows[source, last] / leaving
            for state in range(last if share else 0):
                row[state] += share * onward[state]


def is_regular(model: DynamicNetwork, variable: str | None = None) -> bool:
    """Whether some number of steps can lead from every state to every state.

    The chain then tends to its stationary distribution from any start.
    """
    from scipy.sparse.csgraph import connected_components, shortest_path

    moves = _moves(model, variable, "is_regular")[2]
    if connected_components(moves, connection="strong")[0] > 1:
        return False
    depth, (sources, targets) = shortest_path(moves, unweighted=True, indices=0), moves.nonzero()
    return bool(np.gcd.reduce((depth[sources] + 1 - depth[targets]).astype(int)) == 1)


def _moves(model: DynamicNetwork, variable: str | None, job: str) -> tuple[str, States, Any]:
    """The sparse transition matrix over its last few states, of which the latest varies fastest."""
    from scipy import sparse

    template = template_of(model, job)
    slices = template.slices
    chains = [name for name, own in slices.parents.items() if {p.variable for p in own} == {name}]
    if variable is None and len(chains) != 1:
        raise ModelError(
            f"Name the variable: {listing(chains) or 'none'} depend only on their past."
        )
    name = chains[0] if variable is None else template.own_variable(variable)
    if not slices.parents[name] or any(p.variable != name for p in slices.parents[name]):
        raise ModelError(
            f"{name!r} is not a Markov chain of its own: its parents are "
            f"{listing(template.parents(name)) or 'none'}. forecast shows where it is heading."
        )
    states, depth = template.states(name), slices.reach(name)
    card = len(states)
    require_memory(
        40.0 * float(card) ** min(depth + 1, 100), f"The chain {name!r}", "Use shorter lags."
    )
    past = np.arange(card**depth)
    table = template.cpd(name).to_table().values
    rows = table[tuple(past // card ** (lag - 1) % card for _, lag in slices.parents[name])]
    sources, following = rows.nonzero()
    targets = (sources * card + following) % len(past)
    return (
        name,
        states,
        sparse.csr_array((rows[sources, following], (sources, targets)), (len(past),) * 2),
    )
