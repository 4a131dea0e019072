"""Checks on the numbers that users pass as options."""

from collections.abc import Collection
from numbers import Integral, Real

import numpy as np

from sepset.core.errors import ModelError, listing


def whole(value: object, name: str, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ModelError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def amount(value: object, name: str, most: float = 1e300) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= most:
        span = f"from 0 to {most:g}" if most < 1e300 else "zero or more"
        raise ModelError(f"{name} must be a number, {span}, not {value!r}.")
    return float(value)


def fraction(value: object, name: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ModelError(f"{name} must be between 0 and 1, not {value!r}.")
    return float(value)


def generator(seed: object) -> np.random.Generator:
    """Random numbers that a seed fixes, or fresh ones for None."""
    if isinstance(seed, np.random.Generator):
        return seed
    return np.random.default_rng(None if seed is None else whole(seed, "seed"))


def choice(value: object, name: str, known: Collection[str]) -> None:
    if not isinstance(value, str) or value not in known:
        raise ModelError(
            f"{name}{'=' * name.isidentifier()} is one of {listing(known, 20)}, not {value!r}."
        )
