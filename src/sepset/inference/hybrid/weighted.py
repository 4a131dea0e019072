"""What follows for the numbers, once the discrete variables' posteriors are known.

`weights` are those posteriors by scope, shaped (option, row). An empty array stands for ones.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sepset.core.arrays import Floats
from sepset.inference.hybrid.elimination import ROW
from sepset.inference.hybrid.terms import Direct, Scope, Terms
from sepset.models.cpds.density import Density

Span = tuple[int, int]


def statistics(terms: Terms, term: Direct, density: Density, span: Span, weights: Floats) -> Floats:
    cases, shown = terms.cases(term, *span)
    if shown is not None:
        cases, weights = cases.only(shown), weights[:, shown] if weights.size else weights
    return density.statistics(cases, weights) if cases.rows else np.zeros(density.statistics_size)


def add_statistics(
    terms: Terms,
    direct: Sequence[Direct],
    densities: Mapping[str, Density],
    span: Span,
    weights: Mapping[Scope, Floats],
    counts: Floats,
) -> None:
    """Of the systems, and of these direct terms."""
    layout = terms.layout
    for system in terms.systems:
        shares = _spelt_out(weights[system.scope], span)
        counts[:] = layout.combined(counts, system.statistics(densities, span[0], shares))
    for term in direct:
        found = statistics(terms, term, densities[term.node.cpd], span, weights[term.scope])
        layout.add_statistics(counts, term.node.cpd, found)


def moments(
    terms: Terms, densities: Mapping[str, Density], span: Span, weights: Mapping[Scope, Floats]
) -> Iterator[tuple[int, Floats, Floats]]:
    """Each wanted number, and its mean and its variance in each row."""
    for system in (each for each in terms.systems if each.wanted):
        found = system.moments(densities, span[0], _spelt_out(weights[system.scope], span), ROW)
        for (number,), records in zip(system.wanted, found, strict=True):
            yield number, records[:, 1], records[:, 2] / np.maximum(records[:, 0], 1e-300)
    for term in terms.unobserved_direct():
        shares = _spelt_out(weights[term.scope], span)
        cases, shown = terms.cases(term, *span)
        assert shown is not None
        mean, variance = cases.numbers[-1].copy(), np.zeros(cases.rows)
        if not shown.all():
            means, variances = densities[term.node.cpd].moments(cases.only(~shown))
            shares = shares[:, ~shown]
            mean[~shown] = (shares * means).sum(axis=0)
            variance[~shown] = (shares * (variances + (means - mean[~shown]) ** 2)).sum(axis=0)
        yield term.node.numbers[-1], mean, variance


def _spelt_out(weights: Floats, span: tuple[int, int]) -> Floats:
    return weights if weights.size else np.ones((1, span[1] - span[0]))
