"""Exact, independent samples, drawn parents first."""

from __future__ import annotations

from collections.abc import Container, Mapping

import numpy as np

from sepset.core.arrays import Array, Flags, Floats
from sepset.core.compiler import kernel
from sepset.core.factor_graph import NO_CHILD, Factors
from sepset.core.machine import require_memory, run_in_parallel, spans
from sepset.core.random import stream_keys, uniform_at
from sepset.inference.evidence import Given, entries, intervened, replaces, situation
from sepset.inference.exact.draws import draw_posterior
from sepset.inference.hybrid.terms import Terms
from sepset.inference.methods import Method
from sepset.inference.queries import impossible
from sepset.models.base import Model
from sepset.models.cpds.density import Density
from sepset.models.cpds.protocol import Cases
from sepset.models.network import BayesianNetwork, require_network

_BLOCK = 1024


def draw_columns(
    model: Model,
    n: int,
    given: Given | None,
    do: Given | None,
    random: np.random.Generator,
    method: Method = "exact",
) -> dict[str, Array]:
    """By column, `n` states' positions or numbers."""
    codes, numbers = draw_codes(model, n, given, do, random, method)
    columns = dict(zip(model.layout.names, codes, strict=False))
    return columns | {name: numbers[number] for name, number in model.layout.columns.items()}


def draw_codes(
    model: Model,
    n: int,
    given: Given | None,
    do: Given | None,
    random: np.random.Generator,
    method: Method = "exact",
) -> tuple[Array, dict[int, Array]]:
    """The (variable, row) states, and each number's column."""
    model = intervened(model, do or {}, given)[0] if entries(do, "do") else model
    do = {name: value for name, value in entries(do, "do") if not replaces(model, name, value)}
    problem, terms, densities = situation(model, given, do, method)
    graph, layout, observed = problem.graph, model.layout, problem.states >= 0
    conditioned = bool(given) or not isinstance(model, BayesianNetwork)
    count = graph.variable_count if conditioned else len(layout.names)
    require_memory(
        9 * n * (count + 2 * len(layout.columns)), f"A sample of {n:,} rows", "Draw it in parts."
    )
    keys = stream_keys(random, count)
    codes = np.empty((count, n), np.min_scalar_type(graph.arrays.cards.max()))
    codes[observed[:count]] = problem.states[observed, None]
    numbers: dict[int, Array] = {}
    if conditioned:
        drawn = draw_posterior(problem, random, codes)
        if drawn is None:
            raise impossible(model, given, do)
        observed |= drawn
    if terms:
        numbers = _known_numbers(terms, densities, codes, random)
    waiting = (graph.arrays.child != NO_CHILD) & ~observed[graph.arrays.child]
    rest = (
        _after_other_kinds(model, observed, numbers) if isinstance(model, BayesianNetwork) else []
    )
    if not layout.only_tables:
        later = [layout.numbers[name] for name in rest if name in layout.numbers]
        waiting &= (graph.arrays.child < len(layout.names)) & ~np.isin(graph.arrays.child, later)
    _draw_forwards(graph.only(waiting).arrays, problem.parameters.values[0], keys, codes)
    for name in rest:
        draw_by_cpd(require_network(model, "This"), name, codes, numbers, random)
    return codes, numbers


def _known_numbers(
    terms: Terms, densities: Mapping[str, Density], codes: Array, random: np.random.Generator
) -> dict[int, Array]:
    """Those that are given, and draws of those that bear on them, given the discrete draws."""
    count, cards = codes.shape[1], terms.layout.graph.arrays.cards
    given = enumerate(terms.rows.numbers)
    numbers: dict[int, Array] = {
        number: own.repeat(count) for number, own in given if own is not None
    }
    for system in terms.systems:
        scope = list(system.scope)
        chosen = np.ravel_multi_index((np.zeros(count, int), *codes[scope]), (1, *cards[scope]))
        numbers |= dict(
            zip(system.unknowns, system.draw(densities, np.asarray(chosen), random), strict=True)
        )
    return numbers


def _after_other_kinds(model: BayesianNetwork, known: Flags, numbers: Container[int]) -> list[str]:
    """The variables yet to be drawn that have no table, or descend from such a one."""
    layout, kinds, rest = model.layout, model.kinds, dict[str, None]()
    for name in layout.order if kinds else ():
        own = layout.columns_of.get(name)
        if not (layout.columns[own[0]] in numbers if own else known[layout.numbers[name]]) and (
            model.cpd_name(name) in kinds or not rest.keys().isdisjoint(layout.parents[name])
        ):
            rest[name] = None
    return list(rest)


def draw_by_cpd(
    model: BayesianNetwork,
    name: str,
    codes: Array,
    numbers: dict[int, Array],
    random: np.random.Generator,
) -> None:
    layout, parents = model.layout, model.parents(name)
    states = [codes[None, layout.numbers[each]] for each in parents if each in layout.numbers]
    inputs = [
        np.ascontiguousarray(numbers[layout.columns[each]], float)
        for each in parents
        if each in layout.columns
    ]
    drawn = model.cpd(name).draw(Cases(states, inputs, 1, codes.shape[1]), random)
    if name in layout.numbers:
        codes[layout.numbers[name]] = drawn[0]
    else:
        numbers |= dict(
            zip(map(layout.columns.__getitem__, layout.columns_of[name]), drawn, strict=True)
        )


def _draw_forwards(network: Factors, values: Floats, keys: Array, codes: Array) -> None:
    """Fill in the children of these factors, each from its own table."""
    thresholds = np.empty_like(values)
    tables = zip(network.offset, network.size, network.cards[network.child], strict=True)
    for offset, size, card in set(tables):
        thresholds[offset:][:size] = _thresholds(values[offset:][:size].reshape(-1, card))

    def draw(span: tuple[int, int]) -> None:
        places, uniform = np.empty((2, _BLOCK), np.uint32), np.empty(_BLOCK)
        _draw(network, thresholds, keys, *span, places, uniform, codes)

    rows = codes.shape[1] if network.offset.size else 0
    run_in_parallel(draw, spans(rows, max(_BLOCK, (1 << 20) // max(1, len(codes)))))


def _thresholds(rows: Floats) -> Floats:
    # Dividing by the last sum makes it exactly one, so a state of probability zero is never drawn.
    sums = rows.cumsum(axis=1)
    scaled: Floats = sums / np.where(sums[:, -1:] > 0, sums[:, -1:], 1.0)
    return scaled.reshape(-1)


@kernel
def _draw(
    network: Factors,
    thresholds: Floats,
    keys: Array,
    start: int,
    stop: int,
    places: Array,
    uniform: Floats,
    codes: Array,
) -> None:
    first, entry = places[0], places[1]
    for row in range(start, stop, _BLOCK):
        rows = min(_BLOCK, stop - row)
        for factor in range(network.offset.size):
            child = network.child[factor]
            table, card, out = (
                thresholds[network.offset[factor] :],
                network.cards[child],
                codes[child, row:],
            )
            key = keys[child]
            for i in range(rows):
                uniform[i] = uniform_at(key, row + i)
                entry[i] = 0
            for member in range(network.start[factor], network.start[factor + 1] - 1):
                parent, stride = (
                    codes[network.variable[member], row:],
                    np.uint32(network.stride[member]),
                )
                for i in range(rows):
                    entry[i] += parent[i] * stride
            for i in range(rows):
                first[i] = entry[i]
            while card > 1:  # A binary search, in step across the block.
                half = np.uint32(card // 2)
                probe = table[half - 1 :]
                for i in range(rows):
                    entry[i] += half if probe[entry[i]] <= uniform[i] else np.uint32(0)
                card -= half
            for i in range(rows):
                out[i] = entry[i] - first[i]
