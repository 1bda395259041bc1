"""One coordinate's posterior (31): exp(a theta - n A(theta)) on [-B, B].

Closed forms for its normaliser overflow or cancel. Instead the density is centred at its mode,
clipped to the interval, where its logarithm is g(u) = slope u - n D(u) <= 0, and integrated over
the window where g matters. The untruncated closed form is used only where the boundary lies
beyond that window.
"""

import math
from decimal import Decimal, localcontext
from typing import NamedTuple

import numpy as np

from ...models import SequenceModel
from ..compiling import helper, inlined
from .family import (
    BERNOULLI,
    CODES,
    GAUSSIAN,
    HALF_LOG_TWO_PI,
    complement,
    divergence,
    information,
    log_ratio,
    natural_distance,
    point_loss,
    stirling_error,
)
from .pairs import Pair, add, divide, gap, scale, subtract

# A log-concave density has less than e^-42 = 6e-19 of its mass beyond the point where it has
# fallen by this much, on either side.
_DROP = 42.0
# With the poles of the logistic function pi away, 48 nodes are exact to rounding on this length.
_PANEL = 8.0
_MILD = 1000.0
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)


class Support(NamedTuple):
    """A family, and the means at theta = -B, 0 and B."""

    family: int
    lowest: Pair
    neutral: Pair
    highest: Pair


class Centred(NamedTuple):
    """A posterior seen from its clipped mode; u runs from `low` to `high`."""

    family: int
    mean: Pair
    strength: float
    slope: float
    low: float
    high: float


def support_of(model: SequenceModel) -> Support:
    def mean_at(theta: float) -> Pair:
        with localcontext(prec=60):
            mean = Decimal(theta) if model.family == "gaussian" else Decimal(theta).exp()
            if model.family == "bernoulli":
                mean /= 1 + mean
            return float(mean), float(mean - Decimal(float(mean)))

    return Support(CODES[model.family], mean_at(-model.bound), mean_at(0.0), mean_at(model.bound))


@helper
def _centre(support: Support, kappa: Pair, count: float, total: Pair) -> Centred:
    """A Bernoulli posterior must lean towards 0; see `_leaning`."""
    family = support.family
    strength = add(kappa, (count, 0.0))
    mode = mean = divide(add(scale(kappa, support.neutral[0]), total), strength)
    if gap(mode, support.lowest) < 0.0:
        mean = support.lowest
    elif gap(mode, support.highest) > 0.0:
        mean = support.highest
    if family == BERNOULLI:  # By symmetry, since 1 - highest may have no digits left.
        high = log_ratio(complement(mean), support.lowest)
        high += log_ratio(complement(support.lowest), mean)
    else:
        high = natural_distance(family, mean, support.highest)
    low = natural_distance(family, mean, support.lowest)
    return Centred(family, mean, strength[0], strength[0] * gap(mode, mean), low, high)


@inlined
def _leaning(count: float, total: Pair) -> tuple[bool, Pair]:
    """Swap the two Bernoulli outcomes if that brings the mean below 1/2."""
    swapped = 2.0 * total[0] > count
    return swapped, subtract((count, 0.0), total) if swapped else total


@inlined
def _exponent(law: Centred, u: float) -> float:
    return law.slope * u - law.strength * divergence(law.family, law.mean[0], u)


@helper
def _reach(law: Centred, limit: float) -> float:
    """How far from the centre, towards `limit`, the density matters."""
    if _exponent(law, limit) >= -_DROP:
        return limit
    curvature = law.strength * information(law.family, law.mean[0])
    guess = 2.0 * _DROP / (abs(law.slope) + math.sqrt(law.slope**2 + 2.0 * _DROP * curvature))
    far = math.copysign(min(guess, abs(limit)), limit)
    while _exponent(law, far) > -_DROP:
        far = math.copysign(min(2.0 * abs(far), abs(limit)), limit)
    while _exponent(law, 0.9 * far) < -_DROP:
        far *= 0.9
    return far


@inlined
def _is_untruncated(law: Centred) -> bool:
    return _exponent(law, law.low) < -_DROP and _exponent(law, law.high) < -_DROP


@inlined
def _node_count(law: Centred, end: float) -> int:
    return len(_NODES) * (1 if law.family == GAUSSIAN else math.ceil(abs(end) / _PANEL))


@inlined
def _node(law: Centred, end: float, index: int) -> tuple[float, float]:
    """A node and its weight, of the composite rule from 0 to `end`."""
    panel, node = divmod(index, len(_NODES))
    half = 0.5 * end * len(_NODES) / _node_count(law, end)
    return half * (2 * panel + 1 + _NODES[node]), abs(half) * _WEIGHTS[node]


@helper
def _integrate(law: Centred, shift: float) -> tuple[float, float, float]:
    """The mass, and the means of u and of (u - shift)^2."""
    mass = first = second = 0.0
    for end in (_reach(law, law.low), _reach(law, law.high)):
        for node in range(_node_count(law, end)):
            u, share = _node(law, end, node)
            weight = share * math.exp(_exponent(law, u))
            mass, first, second = (
                mass + weight,
                first + weight * u,
                second + weight * (u - shift) ** 2,
            )
    return mass, first / mass, second / mass


@helper
def _log_mass(law: Centred) -> float:
    """log of the integral of e^g, for the Gaussian and Poisson families."""
    if not _is_untruncated(law):
        return math.log(_integrate(law, 0.0)[0])
    if law.family == GAUSSIAN:
        return HALF_LOG_TWO_PI - 0.5 * math.log(law.strength)
    shape = law.strength * law.mean[0]
    return HALF_LOG_TWO_PI - 0.5 * math.log(shape) + stirling_error(shape)


@inlined
def _after_a_one(support: Support, kappa: Pair, count: float, total: Pair) -> Centred:
    """Seeing a 1 tilts the density by up to e^u, which can bring the boundary into play."""
    return _centre(support, kappa, count + 1.0, _leaning(count + 1.0, add(total, (1.0, 0.0)))[1])


@helper
def _mean_chance(law: Centred) -> float:
    """A Bernoulli's predictive probability of 1."""
    mean, mass, hits = law.mean[0], 0.0, 0.0
    for end in (_reach(law, law.low), _reach(law, law.high)):
        for node in range(_node_count(law, end)):
            u, share = _node(law, end, node)
            odds = mean * math.exp(u)
            whole = 1.0 - mean + odds
            # The plain exponent is off by about n roundings, which the ratio then all but cancels.
            plain = law.strength < _MILD
            drop = (
                law.slope * u - law.strength * (math.log(whole) - mean * u)
                if plain
                else _exponent(law, u)
            )
            weight = share * math.exp(drop)
            mass, hits = mass + weight, hits + weight * odds / whole
    return hits / mass


@helper
def _chance_near_boundary(
    support: Support, kappa: Pair, count: float, ones: float, y: float
) -> float:
    swapped, total = _leaning(count, (ones, 0.0))
    law = _centre(support, kappa, count, total)
    if _is_untruncated(law) and _is_untruncated(_after_a_one(support, kappa, count, total)):
        rarer = law.mean[0]
    else:
        rarer = _mean_chance(law)
    return 1.0 - rarer if swapped == (y == 1.0) else rarer


@inlined
def chance(support: Support, kappa: float, count: float, ones: float, y: float) -> float:
    """The predictive probability of the Bernoulli outcome y."""
    strength = kappa + count
    # A Beta law is sub-Gaussian with variance proxy 1 / (4 n): a cheap test for the usual case.
    margin = 0.5 * kappa + min(ones, count - ones) - support.lowest[0] * strength - 1.0
    if margin > 0.0 and margin * (margin / strength) > 0.5 * _DROP:
        return (0.5 * kappa + (count - ones) + y * (2.0 * ones - count)) / strength
    if count == 0.0:
        return 0.5
    return _chance_near_boundary(support, (kappa, 0.0), count, ones, y)


@helper
def recentred_loss(support: Support, kappa: Pair, count: float, total: Pair, y: float) -> float:
    """-log of the Gaussian or Poisson predictive density, as a ratio of two centred integrals."""
    before = _centre(support, kappa, count, total)
    after = _centre(support, kappa, count + 1.0, add(total, (y, 0.0)))
    move = natural_distance(support.family, before.mean, after.mean)
    fit = point_loss(support.family, after.mean, y)
    return fit - _exponent(before, move) + (_log_mass(before) - _log_mass(after))


@helper
def moments(support: Support, kappa: Pair, count: float, total: Pair) -> tuple[float, float]:
    """The mean and variance of theta."""
    swapped = False
    if support.family == BERNOULLI:
        swapped, total = _leaning(count, total)
    law = _centre(support, kappa, count, total)
    shift = _integrate(law, 0.0)[1]
    mean = natural_distance(support.family, support.neutral, law.mean) + shift
    return -mean if swapped else mean, _integrate(law, shift)[2]
