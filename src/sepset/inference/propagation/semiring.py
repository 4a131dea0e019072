"""Sums and products of weights, in one of three ways, so that each message is written once."""

from sepset.core.compiler import helper, routine
from sepset.core.exponential import exp
from sepset.core.logarithms import ln
from sepset.core.vectors import Value, larger, smaller

SCALED, LOGS, MAXIMA = range(3)
"""Weights as they are; their logarithms, for extreme ones; and logarithms with max for sum."""

NOTHING = -1e30
"""The logarithm of zero. Unlike -inf, it can be subtracted."""


@helper
def zero(mode: int) -> float:
    return 0.0 if mode == SCALED else NOTHING


@helper
def one(mode: int) -> float:
    return 1.0 if mode == SCALED else 0.0


@helper
def times(mode: int, a: Value, b: Value) -> Value:
    return a * b if mode == SCALED else a + b


@helper
def plus(mode: int, a: Value, b: Value) -> Value:
    if mode == SCALED:
        return a + b
    return larger(a, b) if mode == MAXIMA else _log_sum(a, b)


@routine
def _log_sum(a: Value, b: Value) -> Value:
    return larger(a, b) + ln(exp(smaller(a, b) - larger(a, b)) + 1.0)
