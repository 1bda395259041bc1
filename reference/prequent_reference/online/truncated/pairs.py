"""Double-double arithmetic: a pair (high, low) stands for their sum, good to about 32 digits.

Means of natural exponential families are kept this way. With 1e9 counts or a prior of strength
1e18, the gap between a mean and an outcome or a boundary is lost in a single float64.
"""

from typing import TypeAlias

from ..compiling import fma, inlined

Pair: TypeAlias = tuple[float, float]


@inlined
def exact_sum(a: float, b: float) -> Pair:
    high = a + b
    from_b = high - a
    return high, (a - (high - from_b)) + (b - from_b)


@inlined
def add(a: Pair, b: Pair) -> Pair:
    high, low = exact_sum(a[0], b[0])
    return exact_sum(high, low + (a[1] + b[1]))


@inlined
def subtract(a: Pair, b: Pair) -> Pair:
    return add(a, (-b[0], -b[1]))


@inlined
def scale(a: Pair, factor: float) -> Pair:
    high = a[0] * factor
    return exact_sum(high, fma(a[0], factor, -high) + a[1] * factor)


@inlined
def divide(a: Pair, b: Pair) -> Pair:
    high = a[0] / b[0]
    return exact_sum(high, (fma(-high, b[0], a[0]) + (a[1] - high * b[1])) / b[0])


@inlined
def gap(a: Pair, b: Pair) -> float:
    """a - b, rounded once it is small."""
    return subtract(a, b)[0]
