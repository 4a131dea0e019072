"""The usual dynamic networks, from the terms in which people describe them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sepset.core import options
from sepset.core.arrays import Floats
from sepset.core.errors import ModelError, listing
from sepset.core.graphs import names_in
from sepset.core.states import States
from sepset.models.cpds.gaussian import Gaussian
from sepset.models.cpds.noise import Noise
from sepset.models.cpds.poisson import Poisson
from sepset.models.cpds.protocol import CPD
from sepset.models.dynamic import DynamicNetwork
from sepset.models.family import by_labels, in_order
from sepset.models.slices import Lagged, at_step

_KINDS = {"categorical": None, "gaussian": Gaussian, "poisson": Poisson}
Names = int | str | Sequence[str]


def hmm(
    states: Any,
    outputs: str | Sequence[str] | Mapping[str, Any] = "y",
    *,
    start: Any = None,
    transitions: Any = None,
    moves: Any = None,
    symbols: Mapping[str, Any] | None = None,
    name: str = "x",
) -> DynamicNetwork:
    """A hidden Markov model, whose state is the variable `name`.

    states: their labels, or their number.
    outputs: columns' names, whose types come from the data; or by name an emission: "gaussian",
        "poisson", "categorical", a CPD such as `Mixture([Gaussian()] * 3)`, or a table.
    start, transitions: the chain's probabilities, if known. Their zeros stay zero in a fit.
    moves: the only transitions there are: "left-to-right", which starts in the first state and
        stays or moves on by one; a mapping from each state to the next ones; or a boolean matrix.
    symbols: by categorical output, its states. A table given as an array has 0, 1 and on.
    """
    if not isinstance(symbols, Mapping | None):
        raise ModelError("symbols= maps each output to its states, such as {'y': ['a', 'b']}.")
    emissions = (
        outputs if isinstance(outputs, Mapping) else dict.fromkeys(names_in(outputs, "The outputs"))
    )
    if name in emissions:
        raise ModelError(f"{name!r} is the name of the state. Choose another with name=.")
    declared, cpds = dict(symbols or {}), dict[str, Any]()
    for output, emission in emissions.items():
        emission = by_labels(emission)
        if isinstance(emission, str):
            if emission.lower() not in _KINDS:
                raise ModelError(
                    f"An emission is {listing(_KINDS)}, a CPD or a table, not {emission!r}."
                )
            emission = (kind := _KINDS[emission.lower()]) and kind()
        elif emission is not None and not isinstance(emission, CPD) and np.iterable(emission):
            row = next(iter(emission.values() if isinstance(emission, Mapping) else emission), ())
            if output not in declared and np.iterable(row) and not isinstance(row, Mapping):
                declared[output] = len(list(row))
        cpds |= {} if emission is None else {output: emission}
    chain = _chain(name, states, start, transitions, moves)
    chain["states"] |= declared
    chain["cpds"] |= cpds
    graph = {name: [Lagged(name, 1).name]} | {output: [name] for output in emissions}
    model = DynamicNetwork(graph, **chain)
    labelled = [n for n, each in emissions.items() if isinstance(each, str) and n not in cpds]
    return DynamicNetwork.of(model.template.with_discrete(labelled))


def markov_chain(
    states: Any = None,
    transitions: Any = None,
    start: Any = None,
    *,
    order: int = 1,
    moves: Any = None,
    name: str = "x",
) -> DynamicNetwork:
    """A chain that depends on its last `order` states, the earliest first.

    Given `transitions`, the `start` is uniform by default. The other arguments are as for `hmm`.
    """
    if states is None and order == 1 and isinstance(transitions := by_labels(transitions), Mapping):
        states = list(transitions)
    lags = range(options.whole(order, "order", 1), 0, -1)
    if moves is not None and order > 1:
        raise ModelError("moves= is for a chain of order 1. Give zeros in transitions= instead.")
    if (
        start is None
        and transitions is not None
        and states is not None
        and not isinstance(moves, str)
    ):
        start = np.ones(count := len(States.declare(name, states))) / count
    chain = _chain(name, states, start, transitions, moves)
    if transitions is None:
        chain["initial"] |= dict.fromkeys(at_step(name, step) for step in range(1, order))
    return DynamicNetwork({name: [Lagged(name, lag).name for lag in lags]}, **chain)


def _chain(name: str, states: Any, start: Any, transitions: Any, moves: Any) -> dict[str, Any]:
    first = at_step(name, 0)
    cpds = {key: each for key, each in ((name, transitions), (first, start)) if each is not None}
    zeros = {
        key: True for key, each in cpds.items() if not isinstance(each, CPD) or each.table is each
    }
    allowed: dict[str, Any] = {}
    labels = None if states is None and moves is None else States.declare(name, states)
    if labels and isinstance(moves, str) and moves == "left-to-right":
        allowed[name] = {state: labels[i : i + 2] for i, state in enumerate(labels)}
        allowed |= {first: labels[:1]} if start is None else {}
        cpds |= (
            {first: np.eye(1, len(labels))[0]} if start is None and transitions is not None else {}
        )
    elif labels and (moves := by_labels(moves)) is not None:
        if not isinstance(moves, Mapping):
            rows = list(moves) if np.iterable(moves) and not isinstance(moves, str) else []
            if [np.shape(row) for row in rows] != [(len(labels),)] * len(labels):
                raise ModelError(
                    "moves= is 'left-to-right', a mapping from each state to the next ones, or a "
                    f"matrix of {len(labels)} by {len(labels)}, not {moves!r:.80}."
                )
            moves = {
                s: [labels[i] for i in np.flatnonzero(row)]
                for s, row in zip(labels, moves, strict=True)
            }
        moves = {
            s: [n for n in row if row[n]] if isinstance(row, Mapping) else row
            for s, row in moves.items()
        }
        if stuck := [
            s
            for s in labels
            if s not in moves
            or not np.size(list(moves[s]) if isinstance(moves[s], set) else moves[s])
        ]:
            raise ModelError(f"In moves=, {listing(stuck)} has no state to go to, not even itself.")
        allowed[name] = moves
    declared = {} if labels is None else {name: labels}
    return {"states": declared, "cpds": cpds, "initial": {}, "zeros": zeros, "allowed": allowed}


def linear_system(
    states: Names,
    outputs: Names = "y",
    *,
    transition: Any = None,
    transition_noise: Any = None,
    emission: Any = None,
    emission_noise: Any = None,
    start_mean: Any = None,
    start_covariance: Any = None,
    diagonal: bool = False,
) -> DynamicNetwork:
    """The state is `transition @ last state + noise`, and the outputs `emission @ state + noise`.

    states, outputs: the numbers' names, or a count for `x0`, `x1`, ... and `y0`, `y1`, ....
    A noise is a covariance, a list of variances or one variance. A matrix with its noise is where
    `fit` starts. A matrix alone is known, and independent noises are learned around it. With
    neither, both are learned, and an offset too.
    diagonal: the outputs' noises are independent of each other.
    """
    hidden, shown = _names(states, "x", "states"), _names(outputs, "y", "outputs")
    past, graph = [Lagged(name, 1).name for name in hidden], dict[str, list[str]]()
    names_in([*hidden, *shown], "The states and the outputs")
    for index, name in enumerate(hidden):
        graph[name] = [*past, *hidden[:index]]
    for index, name in enumerate(shown):
        graph[name] = [*hidden, *shown[: index * (not diagonal)]]
    cpds = _regressions(
        graph, hidden, past, transition, transition_noise, ("transition", "transition_noise")
    )
    cpds |= _regressions(
        graph, shown, hidden, emission, emission_noise, ("emission", "emission_noise")
    )
    inside = {name: hidden[:index] for index, name in enumerate(hidden)}
    initial = _regressions(
        inside, hidden, None, start_mean, start_covariance, ("start_mean", "start_covariance")
    )
    return DynamicNetwork(graph, cpds=cpds, initial=initial)


def _names(names: Names, letter: str, option: str) -> list[str]:
    if isinstance(names, int | np.integer):
        return [f"{letter}{index}" for index in range(options.whole(names, option, 1))]
    if not (listed := list(names_in(names, f"The {option}"))):
        raise ModelError(f"{option}= needs at least one name.")
    return listed


def _regressions(
    graph: Mapping[str, list[str]],
    names: list[str],
    causes: list[str] | None,
    matrix: Any,
    noise: Any,
    labels: tuple[str, str],
) -> dict[str, Gaussian]:
    """Each number on the causes, or on a one, and on the numbers before it."""
    if matrix is None and noise is None:
        return {name: Gaussian() for name in names}
    if matrix is None:
        raise ModelError(f"{labels[1]}= needs {labels[0]}= too.")
    count, columns = len(names), [Lagged.of(each).variable for each in causes or ()]
    matrix = in_order(matrix, f"{labels[0]}=", *filter(None, (names, columns)))
    noise = in_order(noise, f"{labels[1]}=", names, names)
    effects = _matrix(matrix, labels[0], (count, len(causes or [1])))
    if noise is None:
        known = (dict(zip(causes or (), row.tolist(), strict=False)) for row in effects)
        return {
            name: Noise(0.0 if causes else row[0], None, {p: own.get(p, 0.0) for p in graph[name]})
            for name, row, own in zip(names, effects, known, strict=True)
        }
    covariance = _matrix(noise, labels[1], (count, count), diagonal=True)
    sd = np.sqrt(np.abs(covariance.diagonal()))
    sd[sd == 0] = 1
    correlation = covariance / sd / sd[:, None]
    if not np.allclose(correlation, correlation.T) or np.linalg.eigvalsh(correlation).min() < -1e-9:
        raise ModelError(f"{labels[1]}= is not symmetric and positive semidefinite.")
    found = {}
    for index, name in enumerate(names):
        own = np.linalg.lstsq(correlation[:index, :index], correlation[:index, index], rcond=1e-13)[
            0
        ]
        left = correlation[index, index] - own @ correlation[:index, index]
        own = own * sd[index] / sd[:index]
        if own.any() and not set(names[:index]) <= set(graph[name]):
            raise ModelError(f"With diagonal=True, {labels[1]}= must be diagonal.")
        direct = effects[index] - own @ effects[:index]
        slopes = dict(
            zip([*(causes or ()), *names], [*(direct if causes else ()), *own], strict=False)
        )
        variance = left * sd[index] ** 2 if left > 1e-14 else 0.0
        found[name] = Gaussian(
            0.0 if causes else direct[0], variance, {p: slopes[p] for p in graph[name]}
        )
    return found


def _matrix(entries: Any, option: str, shape: tuple[int, int], *, diagonal: bool = False) -> Floats:
    try:
        array = np.array(entries, np.float64)
    except (TypeError, ValueError):
        array = np.empty(0)
    if diagonal and array.ndim < 2 and array.size in (1, shape[0]):
        array = np.eye(shape[0]) * array
    flat = array.ndim < 2 and 1 in shape and array.size == shape[0] * shape[1]
    if not (flat or array.shape == shape) or not np.isfinite(array).all():
        raise ModelError(f"{option}= must be finite numbers, {shape[0]} by {shape[1]}.")
    return array.reshape(shape)
