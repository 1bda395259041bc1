"""Estimates of W2 from a t law with df > 2, or a normal law, through float64 quantiles."""

import math
from itertools import accumulate, pairwise

import numpy as np
from flint import arb, fmpq
from scipy.special import ndtri, stdtr, stdtrit

from ...models import Floats
from ..balls import ball, effort, root, square, total, within
from ..enclosure import Enclosure
from ..line import LineLaw, gauss_rule, subdivided
from .bells import Bell
from .forms import Atoms

_ROUNDING = 64 * float(np.finfo(float).eps)
# Below the level e^-70 a quantile is a power of the level, or adds nothing.
_DEPTH = 70


def _quantiles(law: Bell, levels: Floats) -> Floats:
    """Of the law with centre 0 and scale 1, at levels up to 1/2."""
    if law.df is None:
        return np.array(ndtri(levels))
    df = float(law.df)
    guess = stdtrit(df, levels)
    # Some versions of scipy invert to only eight digits, which a Newton step doubles.
    return np.array(guess - (stdtr(df, guess) - levels) / _density(law, guess))


def _density(law: Bell, z: Floats) -> Floats:
    peak = float(Bell(law.df, fmpq(0), fmpq(1)).log_peak())
    if law.df is None:
        return np.array(np.exp(peak - z**2 / 2))
    return np.array(np.exp(peak - float(law.df + 1) / 2 * np.log1p(z**2 / float(law.df))))


def bell_to_bell(first: Bell, second: Bell) -> Enclosure:
    """Both laws are symmetric, so the lower halves of their quantile functions are enough."""
    unit = max(first.squared_scale, second.squared_scale)
    laws = (first, second)
    scales = [float(arb(law.squared_scale / unit).sqrt()) for law in laws]

    def quantiles(levels: Floats) -> list[Floats]:
        return [scale * _quantiles(law, levels) for scale, law in zip(scales, laws, strict=True)]

    def body(parts: int) -> float:
        depths, weights = gauss_rule(subdivided(np.arange(0.0, _DEPTH + 1, 2), parts))
        levels = np.exp(-depths) / 2
        return 2 * float(np.subtract(*quantiles(levels)) ** 2 @ (levels * weights))

    last = math.exp(-_DEPTH) / 2
    x, y = (arb(float(values[0])) for values in quantiles(np.array([last])))
    a, b = (fmpq(0) if law.df is None else 1 / law.df for law in laws)
    tail = 2 * last * (x * x / (1 - 2 * a) - 2 * x * y / (1 - a - b) + y * y / (1 - 2 * b))
    fine = body(2 * effort())
    spread = root(tail + arb(fine, abs(fine - body(1)))) * arb(unit).sqrt()
    spread += within(_ROUNDING * arb(first.moments()[1] + second.moments()[1]).sqrt())
    return Enclosure.of(root(square(spread) + (first.loc - second.loc) ** 2), rigorous=False)


def bell_to_bounded(first: Bell, second: Atoms | LineLaw) -> Enclosure:
    """From the moments and the covariance of the monotone coupling, as heavy tails are exact there.

    The covariance is the integral over x of the first law's partial mean above the level F(x).
    """
    mean, var = first.moments()
    if isinstance(second, Atoms):
        other_mean, other_var = map(arb, second.moments())
        covariance, error = _covariance_with_atoms(first, second), 0.0
    else:
        fine, coarse = (_line_moments(first, second, parts * effort()) for parts in (4, 2))
        other_mean, other_var, covariance = (
            value + within(value - other) for value, other in zip(fine, coarse, strict=True)
        )
        error = second.error
    covariance *= arb(first.squared_scale).sqrt() * arb(1, _ROUNDING)
    distance = root(square(other_mean - mean) + other_var + var - 2 * covariance)
    return Enclosure.of(distance + arb(0, error), rigorous=False)


def _partial_mean(law: Bell, levels: Floats) -> Floats:
    """The integral of the standard quantile function from each level to 1."""
    z = _quantiles(law, np.clip(levels, 1e-100, 0.5))
    stretch = 1.0 if law.df is None else (float(law.df) + z**2) / float(law.df - 1)
    return np.where(levels > 1e-100, _density(law, z) * stretch, 0.0)


def _covariance_with_atoms(first: Bell, second: Atoms) -> arb:
    places, masses = zip(*second.ordered(), strict=True)
    levels = np.array([float(min(below, 1 - below)) for below in accumulate(masses[:-1])])
    means = _partial_mean(first, levels).tolist()
    # A level that is too small for its quantile has a partial mean below 1e-49.
    terms = zip(pairwise(places), means, strict=True)
    return total(arb(mean, 1e-49) * (high - low) for (low, high), mean in terms)


def _line_moments(first: Bell, second: LineLaw, parts: int) -> tuple[arb, arb, arb]:
    """The line law's mean and variance, and its covariance with the standard form of `first`."""
    walls = np.array(second.clip) - second.centre
    centred = LineLaw(second.shape, second.edges, clip=(walls[0], walls[1]))
    points, chances = centred.atoms(parts)
    mean = float(chances @ points)
    var = float(chances @ (points - mean) ** 2)
    edges = np.unique(np.clip(second.edges, *walls))
    # The partial mean is not smooth at the levels 0 and 1, so panels shrink towards the ends.
    graded = (edges[-1] - edges[0]) * 2.0 ** -np.arange(2, 40)
    edges = np.union1d(edges, np.concatenate((edges[0] + graded, edges[-1] - graded)))
    nodes, weights = gauss_rule(subdivided(edges, parts))
    levels = np.minimum(centred.cdf(nodes), 1 - centred.cdf(nodes))
    covariance, raised = (
        float(weights @ _partial_mean(first, levels + slack)) for slack in (0.0, _ROUNDING / 8)
    )
    return (
        ball(second.centre) + arb(mean, _ROUNDING * (abs(mean) + math.sqrt(var))),
        arb(var, _ROUNDING * var),
        arb(covariance, abs(raised - covariance)),
    )
