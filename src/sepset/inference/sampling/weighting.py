"""Rejection and likelihood weighting. They draw from a network's own CPDs, so any kind will do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from sepset.core.arrays import Array, Floats, ints, log, starts_of
from sepset.core.errors import ModelError, TooLarge
from sepset.core.machine import require_memory, run_in_parallel, spans
from sepset.inference.approximate.budget import Budget
from sepset.inference.approximate.engine import Approximation, Estimate
from sepset.inference.evidence import Given, Marginal, intervened, numbers_in, weights_of
from sepset.inference.row_engines import drawn_rows, log_weights
from sepset.inference.sampling.forward import draw_codes
from sepset.inference.sampling.weights import PRECISION, Weighted, is_enough, tally
from sepset.models.base import Model
from sepset.models.network import BayesianNetwork, require_network

_CELLS_IN_A_ROUND, _MOST_NUMBERS_KEPT = 1 << 23, 1 << 23


class Sampled(NamedTuple):
    estimate: Estimate
    weights: Floats
    numbers: Floats
    """(sample, number), for those samples that have a weight."""


@dataclass(frozen=True, kw_only=True)
class LikelihoodWeighting(Approximation):
    """Draw a network's unobserved variables parents first, and weigh each sample by the evidence.

    It serves any CPDs, numbers included, but needs many samples where the evidence is unlikely. An
    iteration is a sample. Without `max_iter` it stops once every standard error is below 0.001,
    which for a number's mean is in standard deviations.
    """

    name: ClassVar[str] = "likelihood weighting"
    clamps: ClassVar[bool] = True

    def sampled(
        self,
        model: Model,
        given: Given,
        do: Given,
        budget: Budget,
        groups: Sequence[Sequence[int]],
        numbers: Sequence[int],
    ) -> Sampled:
        """The joint distribution of each group, end to end, and samples of the numbers.

        With neither, it is ln P(given) that the diagnostics are about.
        """
        network, imposed = intervened(require_network(model, type(self).__name__), do, given)
        layout, (clamped, soft) = network.layout, self._evidence(network, given)
        free = [name for name in network.variables if name not in clamped]
        cards = layout.graph.arrays.cards
        require_memory(
            100.0 * sum(layout.graph.sizes_of(groups)),
            "This joint distribution",
            "Ask about fewer variables.",
        )
        first = starts_of(ints(layout.graph.sizes_of(groups)))
        found, kept, count = Weighted(int(first[-1])), list[tuple[Floats, Floats]](), 1 << 12
        each = 4e-9 * (len(layout.names) + 8 * len(layout.columns))
        precision, most = (
            PRECISION * (budget.iterations == math.inf),
            max(1, int(_CELLS_IN_A_ROUND * 4e-9 / each)),
        )
        while True:
            count = int(min(most, budget.iterations - found.count, count if precision else most))
            codes, columns = draw_codes(network, count, None, {**imposed, **clamped}, budget.random)
            logs = (
                log_weights(network, drawn_rows(network, codes, columns), free)
                if clamped
                else np.zeros(count)
            )
            for number, own in soft.items():
                logs += own[codes[number]]
            if not (logs < np.inf).all():
                raise ModelError("Samples cannot be weighed by a number whose variance is zero.")
            if any(len(group) > 1 for group in groups) or len(groups) < len(codes):
                joined = [
                    np.ravel_multi_index(tuple(codes[list(g)]), tuple(cards[list(g)]))
                    for g in groups
                ]
                codes = np.array(joined, np.uint32).reshape(len(groups), count)
            found.add_samples(_tallied(codes, found.relative(logs), first))
            if numbers:
                kept.append(
                    (
                        logs[logs > -np.inf],
                        np.column_stack([columns[each] for each in numbers])[logs > -np.inf],
                    )
                )
            budget.charge(count * each)
            estimate = found.estimate(self.name, 200, of_log_z=not (groups or numbers))
            if numbers and found.effective:  # The error of a mean, in standard deviations.
                error = max(estimate.facts.standard_error or 0, found.effective**-0.5)
                estimate = estimate.amended(standard_error=error)
            full = sum(values.size for _, values in kept) > _MOST_NUMBERS_KEPT
            if (
                is_enough(estimate, precision)
                or full
                or found.count >= budget.iterations
                or not budget.left
            ):
                break
            count = min(2 * count, budget.affords(2 * each))
        if not found.effective:
            raise TooLarge(
                f"None of {found.count:,} samples agrees with the evidence, which is impossible or "
                "too unlikely for this method. Check it, or try Gibbs or ImportanceSampling."
            )
        logs, values = (
            (np.concatenate(part) for part in zip(*kept, strict=True))
            if kept
            else (np.zeros(1), np.empty(0))
        )
        return Sampled(estimate, np.exp(logs - logs.max()), values)

    def _evidence(self, network: BayesianNetwork, given: Given) -> tuple[Given, dict[int, Floats]]:
        """What the samples are held to, and by variable the logarithms that weigh the others."""
        layout, columns = network.layout, numbers_in(network, given)
        clamped: dict[str, object] = {}
        soft = {}
        for name, own in layout.columns_of.items():
            known = [
                column[0] for each in own if (column := columns[layout.columns[each]]) is not None
            ]
            if known and not (self.clamps and len(known) == len(own)):
                reason = (
                    "only some of its numbers are observed"
                    if self.clamps
                    else "no sample would equal it"
                )
                raise ModelError(
                    f"{type(self).__name__} cannot take {name!r} as evidence, since {reason}."
                )
            clamped |= {name: known[0] if name in layout.columns else known} if known else {}
        for name in (each for each in given if not layout.is_numeric(each)):
            if isinstance(given[name], Marginal):
                raise ModelError(
                    f"{type(self).__name__} cannot fix the marginal of {name!r}. Give it a "
                    "Likelihood."
                )
            number = layout.number(name, "in given=")
            weights = weights_of(given[name], name, layout.domains[number])
            if self.clamps and np.count_nonzero(weights) == weights.max() == 1:
                clamped[name] = layout.domains[number][int(weights.argmax())]
            else:
                soft[number] = log(weights)
        return clamped, soft


@dataclass(frozen=True, kw_only=True)
class Rejection(LikelihoodWeighting):
    """Draw whole rows from a network, and keep those that agree with the evidence."""

    name = "rejection sampling"
    clamps = False


def _tallied(codes: Array, weights: Floats, first: Array) -> Floats:
    sums = np.zeros((first[-1], 2))

    def run(span: tuple[int, int]) -> None:
        tally(codes[slice(*span)], weights, first[span[0] :], sums)

    run_in_parallel(run, spans(len(codes), (1 << 20) // len(weights)))
    return sums
