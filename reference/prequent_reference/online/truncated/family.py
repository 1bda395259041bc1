"""The three exponential families, seen from a centre c with mean mu = A'(c).

Everything is written in u = theta - c and the Bregman divergence
D(u) = A(c + u) - A(c) - mu u, in forms that never subtract nearly equal numbers.
"""

import math

from ..compiling import helper, inlined
from .pairs import Pair, gap, subtract

BERNOULLI, POISSON, GAUSSIAN = 0, 1, 2
CODES = {"bernoulli": BERNOULLI, "poisson": POISSON, "gaussian": GAUSSIAN}
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)

_ONE = (1.0, 0.0)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(16, 1, -1))


@inlined
def exp_remainder(x: float) -> float:
    """e^x - 1 - x."""
    if abs(x) >= 0.5:
        return math.exp(x) - 1.0 - x
    total = 0.0
    for coefficient in _EXP_SERIES:
        total = total * x + coefficient
    return total * x * x


@helper
def stirling_error(x: float) -> float:
    """log Gamma(x + 1) - (x log x - x + log(2 pi x) / 2)."""
    if x < 16.0:
        return math.lgamma(x + 1.0) - (x + 0.5) * math.log(x) + x - HALF_LOG_TWO_PI
    r = 1.0 / (x * x)
    return (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188)))) / x


@inlined
def complement(mean: Pair) -> Pair:
    return subtract(_ONE, mean)


@helper
def log_ratio(top: Pair, bottom: Pair) -> float:
    relative = gap(top, bottom) / bottom[0]
    return math.log1p(relative) if abs(relative) < 0.5 else math.log(top[0] / bottom[0])


@helper
def natural_distance(family: int, start: Pair, end: Pair) -> float:
    """The change in theta that takes the mean from `start` to `end`."""
    if family == GAUSSIAN:
        return gap(end, start)
    if family == POISSON:
        return log_ratio(end, start)
    return log_ratio(end, start) - log_ratio(complement(end), complement(start))


@inlined
def information(family: int, mean: float) -> float:
    """A''(c)."""
    if family == GAUSSIAN:
        return 1.0
    return mean if family == POISSON else mean * (1.0 - mean)


@inlined
def divergence(family: int, mean: float, u: float) -> float:
    """D(u). A Bernoulli mean must be at most 1/2, so that 1 - mean keeps its digits."""
    if family == GAUSSIAN:
        return 0.5 * u * u
    if family == POISSON:
        return mean * exp_remainder(u)
    rest = 1.0 - mean
    return math.log1p(rest * exp_remainder(-mean * u) + mean * exp_remainder(rest * u))


@helper
def point_loss(family: int, mean: Pair, y: float) -> float:
    """-log p(y) under the Gaussian or Poisson law with this mean, base measure included."""
    if family == GAUSSIAN:
        return 0.5 * gap((y, 0.0), mean) ** 2 + HALF_LOG_TWO_PI
    if y == 0.0:
        return mean[0]
    deviance = y * exp_remainder(log_ratio(mean, (y, 0.0)))
    return deviance + 0.5 * math.log(y) + HALF_LOG_TWO_PI + stirling_error(y)
