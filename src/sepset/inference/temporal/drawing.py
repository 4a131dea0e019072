"""Filling in blanks that no observation bears on: each from its CPD, parents first."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from math import prod

import numpy as np

from sepset.core.arrays import Array, Floats, Ints, ints, starts_of
from sepset.core.compiler import kernel
from sepset.core.graphs import topological_order
from sepset.inference.temporal.steps import Steps
from sepset.models.cpds.gaussian import Gaussian
from sepset.models.cpds.protocol import Cases
from sepset.models.slices import Slices
from sepset.models.template import Template

_MOST_ENTRIES = 1 << 22
_ROW, _CARD, _OFFSET = range(3)
_LAG, _STRIDE = 1, 2


def fill_forwards(
    steps: Steps, variables: Collection[str], random: np.random.Generator | None
) -> Steps:
    """With draws in these variables' blanks, or without `random` their most probable states."""
    template, timeline = steps.template, steps.timeline
    lacking = list(filter(steps.has_blanks, variables))
    if not lacking or not timeline.size:
        return steps
    slices, positions = template.slices, timeline.positions()
    needed = {p.variable for name in lacking for p in slices.parents[name]}.union(lacking)
    cells = {c: np.array(steps.column(c)) for name in needed for c in template.columns_of(name)}
    for group, recurs in _groups(slices, lacking):
        if recurs and random and _fill_in_turn(template, group, cells, timeline.starts, random):
            continue
        for step, at in _waves(steps, positions, recurs):
            for name in group:
                _fill(template, name, step, at, cells, random)
        for name in (c for v in group if v in slices.static for c in template.columns_of(v)):
            cells[name] = cells[name][timeline.starts[:-1]].repeat(timeline.lengths)
    return steps.with_columns({c: cells[c] for name in lacking for c in template.columns_of(name)})


def _groups(slices: Slices, variables: Sequence[str]) -> Iterator[tuple[list[str], bool]]:
    """Ancestors first, and whether they are their own, so that they must go step by step."""
    inside = {
        name: tuple(p.variable for p in own if not p.lag) for name, own in slices.parents.items()
    }
    above = {name: slices.ancestors(p.variable for p in slices.parents[name]) for name in variables}
    groups: dict[frozenset[str], list[str]] = {}
    for name in filter(above.__contains__, topological_order(inside)):
        groups.setdefault(frozenset({name, *above[name]}), []).append(name)
    for key in sorted(groups, key=len):
        yield groups[key], groups[key][0] in above[groups[key][0]]


def _waves(steps: Steps, positions: Ints, in_turn: bool) -> Iterator[tuple[int, Ints]]:
    """The first steps of all sequences, the second ones and so on; or all the later at once."""
    starts, lengths = steps.timeline.starts[:-1], steps.timeline.lengths
    order = steps.template.slices.order
    for step in range(int(lengths.max()) if in_turn else order):
        yield step, starts[lengths > step] + step
    if not in_turn:
        yield order, np.flatnonzero(positions >= order)


def _fill(
    template: Template,
    name: str,
    step: int,
    at: Ints,
    cells: dict[str, Array],
    random: np.random.Generator | None,
) -> None:
    slices, columns = template.slices, template.columns_of(name)
    own = cells[columns[0]][at]
    at = at[own < 0 if template.domain(name) else np.isnan(own)]
    if step and name in slices.static:
        return
    cpd = template.cpd(source := slices.source(name, step))
    for start in range(0, len(at), most := _MOST_ENTRIES // max(16, len(cpd.states)) + 1):
        part = at[start : start + most]
        parents = [
            (bool(template.domain(v)), cells[v][part - lag]) for v, lag in slices.parents_at(source)
        ]
        states = [each[None] for discrete, each in parents if discrete]
        cases = Cases(states, [each for discrete, each in parents if not discrete], 1, len(part))
        found = cpd.draw(cases, random) if random else [cpd.conditional(cases).argmax(axis=1)]
        for column, each in zip(columns, found, strict=True):
            cells[column][part] = each


def _fill_in_turn(
    template: Template,
    group: Sequence[str],
    cells: dict[str, Array],
    starts: Ints,
    random: np.random.Generator,
) -> bool:
    """In one compiled loop, if all the CPDs are Gaussians or can be tables."""
    slices = template.slices
    names = list(dict.fromkeys([*group, *(p.variable for v in group for p in slices.parents[v])]))
    nodes, parents, tables, places = [], list[list[tuple[int, int, int]]](), list[Floats](), {}
    for step in range(slices.order + 1):
        for name in group:
            cpd = template.cpd(source := slices.source(name, step))
            domains = cpd.family.domains
            if source not in places:
                places[source] = sum(map(len, tables))
                if isinstance(cpd, Gaussian):
                    tables.append(cpd.parts.reshape(-1))
                elif all(domains) and (
                    cpd.table is cpd or prod(map(len, domains)) <= _MOST_ENTRIES
                ):
                    sums = cpd.to_table().values.cumsum(axis=-1)
                    tables.append((sums / sums[..., -1:]).reshape(-1))
                else:
                    return False
            stride, own = len(cpd.states) or cpd.parts.shape[1], []
            for (parent, lag), states in reversed(
                list(zip(slices.parents_at(source), domains, strict=False))
            ):
                own.append((names.index(parent), lag, stride if states else 0))
                stride *= len(states) or 1
            nodes.append((names.index(name), len(cpd.states), places[source]))
            parents.append(own[::-1])
    block = np.array([cells[name] for name in names], np.float64)
    noise = np.array([
        (random.random if template.domain(name) else random.standard_normal)(block.shape[1])
        for name in group
    ])  # fmt: skip
    links = np.array([each for own in parents for each in own], np.int64).reshape(-1, 3)
    _draw(
        np.array(nodes),
        starts_of(ints(map(len, parents))),
        links,
        np.concatenate(tables),
        starts,
        noise,
        block,
    )
    for name, row in zip(group, block, strict=False):
        cells[name][:] = row
    return True


@kernel
def _draw(
    nodes: Ints,
    first_link: Ints,
    links: Ints,
    tables: Floats,
    starts: Ints,
    noise: Floats,
    cells: Floats,
) -> None:
    """A table's rows are cumulative. A Gaussian's are its intercept, slopes and variance."""
    count = len(noise)
    for sequence in range(len(starts) - 1):
        for step in range(starts[sequence], starts[sequence + 1]):
            first = min(step - starts[sequence], len(nodes) // count - 1) * count
            for node in range(first, first + count):
                row, card, at = nodes[node, _ROW], nodes[node, _CARD], nodes[node, _OFFSET]
                if cells[row, step] >= 0 if card else not np.isnan(cells[row, step]):
                    continue
                own = links[first_link[node] : first_link[node + 1]]
                for link in own:
                    if link[_STRIDE]:
                        at += int(cells[link[_ROW], step - link[_LAG]]) * link[_STRIDE]
                if card:
                    state = 0
                    while card > 1:
                        half = card // 2
                        state += half if tables[at + state + half - 1] <= noise[row, step] else 0
                        card -= half
                    cells[row, step] = state
                    continue
                value = tables[at]
                for link in own:
                    if not link[_STRIDE]:
                        at += 1
                        value += tables[at] * cells[link[_ROW], step - link[_LAG]]
                cells[row, step] = value + np.sqrt(tables[at + 1]) * noise[row, step]
