"""How far to trust an approximate answer."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sepset.core.arrays import Array
from sepset.core.errors import Error, ModelError, counted


@dataclass(frozen=True)
class Diagnostics:
    """What an approximate method says about its own answer.

    `converged` means that messages stopped changing, or that chains mixed, or that the weight is
    spread over enough samples. A fixed point of messages can still be far from the truth.
    """

    method: str
    converged: bool
    iterations: int = 0
    standard_error: float | None = None
    """The largest of any probability, or that of ln Z."""
    r_hat: float | None = None
    """The largest of any state, and of the joint state's score."""
    effective_samples: float | None = None
    """The fewest of any state."""
    notes: tuple[str, ...] = ()
    draws: Mapping[str, Array] | None = field(default=None, repr=False, compare=False)
    """By variable, the chains' thinned (chain, draw) states, as positions in its list of states."""

    def to_arviz(self) -> Any:
        """The draws, as ArviZ's posterior."""
        if self.draws is None:
            raise ModelError("Only chains have draws. Ask with method=Gibbs(), for example.")
        try:
            import arviz
        except ImportError:
            raise Error("This needs ArviZ: pip install arviz") from None
        posterior = dict(self.draws)
        return arviz.from_dict(posterior if arviz.__version__ < "1" else {"posterior": posterior})

    def __str__(self) -> str:
        facts = ["converged" if self.converged else "NOT converged"]
        facts += [counted(self.iterations, "iteration")] if self.iterations else []
        for name, value, form in (
            ("standard error", self.standard_error, ".2g"),
            ("R-hat", self.r_hat, ".3f"),
            ("effective samples", self.effective_samples, ",.0f"),
        ):
            facts += [] if value is None else [f"{name} {value:{form}}"]
        return " ".join([f"Approximate, by {self.method}: {', '.join(facts)}.", *self.notes])


class Diagnosed:
    """An answer. It has `diagnostics` unless it is exact."""

    __slots__ = ()
    diagnostics: Diagnostics | None

    @property
    def exact(self) -> bool:
        return self.diagnostics is None

    @property
    def converged(self) -> bool:
        return self.diagnostics is None or self.diagnostics.converged

    def with_caveat(self, text: str) -> str:
        return text if self.exact else f"{text}\n{self.diagnostics}"


def merged(parts: Sequence[Diagnostics | None], *, adding: bool = False) -> Diagnostics | None:
    """Of an answer made from several. Standard errors add up, or else the largest stands."""
    if len(known := [part for part in parts if part]) < 2:
        return replace(known[0], draws=None) if known else None
    errors = [part.standard_error for part in known if part.standard_error is not None]
    return Diagnostics(
        " and ".join(dict.fromkeys(name for part in known for name in part.method.split(" and "))),
        all(part.converged for part in known),
        max(part.iterations for part in known),
        None if len(errors) < len(known) else math.hypot(*errors) if adding else max(errors),
        max((part.r_hat for part in known if part.r_hat), default=None),
        min(
            (part.effective_samples for part in known if part.effective_samples is not None),
            default=None,
        ),
        tuple(dict.fromkeys(note for part in known for note in part.notes)),
    )
