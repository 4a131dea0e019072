"""The long run of a variable that depends only on its own past."""

from __future__ import annotations

from typing import Any

import numpy as np

from sepset.core.errors import ModelError, listing
from sepset.core.machine import require_memory
from sepset.core.results import Distribution
from sepset.core.states import States
from sepset.models.dynamic import DynamicNetwork, template_of


def stationary(model: DynamicNetwork, variable: str | None = None) -> Distribution:
    """The distribution that a step leaves unchanged. It is an error if there are several.

    `variable` is needed only if the model has several chains.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components
    from scipy.sparse.linalg import spsolve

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
    flows = moves[kept][:, kept]
    # What leaves a state is summed from the moves, since one minus the chance to stay loses digits.
    flows = flows - sparse.diags_array(flows.diagonal())
    balance = (flows - sparse.diags_array(flows.sum(axis=1))).T.tocsr()
    scale = sparse.diags_array(1 / np.maximum(-balance.diagonal()[1:], 1e-300))
    system = sparse.vstack([sparse.csr_array(np.ones((1, len(kept)))), scale @ balance[1:]])
    shares = np.atleast_1d(spsolve(system.tocsc(), np.eye(1, len(kept))[0])).clip(0)
    found = np.bincount(kept % len(states), shares, len(states))
    return Distribution(name, [states], found / found.sum())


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
    chains = [name for name in slices.parents if name in (p.variable for p in slices.parents[name])]
    if variable is None and len(chains) != 1:
        raise ModelError(
            f"Name the variable: {listing(chains) or 'none'} depend on their own past."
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
