"""The `method=` option."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sepset.core import options
from sepset.core.arrays import ints
from sepset.core.errors import ModelError, listing
from sepset.core.graphs import names_in
from sepset.inference.exact.ordering import RULES
from sepset.inference.exact.planning import AUTOMATIC, DEFAULT_SECONDS, Limits
from sepset.models.base import Numbering


@dataclass(frozen=True)
class Exact:
    """Exact inference, with choices that are otherwise made for you.

    order: the variables in the order of their elimination, with any others last; or one rule:
        "min-fill", "weighted-min-fill", "min-weight", "min-neighbours" or "sweep".
    memory_gb: the most memory to use. Above it, time is traded for memory.
    seconds: refuse a question that is expected to take longer.
    """

    order: str | Sequence[str] | None = None
    memory_gb: float | None = None
    seconds: float = DEFAULT_SECONDS

    def __post_init__(self) -> None:
        if isinstance(self.order, str) and self.order not in RULES:
            raise ModelError(
                f"order= is a list of variables or one of {listing(RULES)}, not {self.order!r}."
            )
        if self.memory_gb is not None and not options.amount(self.memory_gb, "memory_gb", np.inf):
            raise ModelError("memory_gb must be more than zero.")
        options.amount(self.seconds, "seconds", np.inf)


Method = str | Exact


def limits_of(method: Method, layout: Numbering) -> Limits:
    if not isinstance(method, Exact):
        if not isinstance(method, str) or method != "exact":
            raise ModelError(f"Here method= is 'exact' or Exact(...), not {method!r:.60}.")
        return AUTOMATIC
    memory = method.memory_gb and method.memory_gb * 1e9
    if method.order is None or isinstance(method.order, str):
        return Limits(RULES.get(method.order or ""), memory, method.seconds)
    named = ints(
        layout.number(name, "in order=")
        for name in names_in(method.order, "The variables of order=")
    )
    others = np.setdiff1d(np.arange(layout.graph.variable_count), named)
    return Limits(np.concatenate([named, others]), memory, method.seconds)
