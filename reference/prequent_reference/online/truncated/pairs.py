"""Double-double arithmetic: a pair (high, low) stands for their sum, good to about 32 digits.

Means of natural exponential families are kept this way. With 1e9 counts or a prior of strength
1e18, the gap between a mean and an outcome or a boundary is lost in a single float64.
"""

import math
from typing import TypeAlias

from ..compiling import fma, helper, inlined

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


@inlined
def multiply(a: Pair, b: Pair) -> Pair:
    return add(scale(a, b[0]), (a[0] * b[1], 0.0))


@helper
def _exp(x: Pair) -> Pair:
    """For |x| < 100, to 25 digits: Taylor's series at x / 2^16, squared back up."""
    small, rise = scale(x, 2.0**-16), (0.0, 0.0)
    for order in range(8, 0, -1):
        rise = multiply(divide(small, (float(order), 0.0)), add(rise, (1.0, 0.0)))
    for _ in range(16):
        rise = multiply(rise, add(rise, (2.0, 0.0)))
    return add(rise, (1.0, 0.0))


@helper
def power(base: float, exponent: float) -> Pair:
    """For a base of at least 1, and a result below e^100."""
    rough = math.log(base)
    back = _exp((rough, 0.0))
    return _exp(scale(exact_sum(rough, gap((base, 0.0), back) / back[0]), exponent))
