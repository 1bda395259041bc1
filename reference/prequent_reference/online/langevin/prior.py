"""Exact draws from the prior, which is Q_0."""

import numpy as np
from scipy.special import gammainc, gammaincinv

from ...models import Box, Floats, LinearGibbs

# A Gaussian that varies by less than a rounding across the domain is uniform there.
_FLAT = 1e-16


def draw_prior(model: LinearGibbs, count: int, random: np.random.Generator) -> Floats:
    """One column a draw."""
    domain, precision = model.domain, model.prior_precision
    if isinstance(domain, Box):
        lower, upper = domain.lower[:, None], domain.upper[:, None]
        levels = random.random((domain.dim, count))
        if precision * max(-lower.min(), upper.max()) ** 2 < _FLAT:
            return lower + levels * (upper - lower)
        from scipy.stats import truncnorm

        root = np.sqrt(precision)
        return np.array(
            np.clip(truncnorm.ppf(levels, lower * root, upper * root) / root, lower, upper)
        )
    directions = random.standard_normal((domain.dim, count))
    directions /= np.linalg.norm(directions, axis=0)
    return np.array(directions * domain.radius * _radii(model, domain.radius, count, random))


def _radii(model: LinearGibbs, radius: float, count: int, random: np.random.Generator) -> Floats:
    """Lengths in units of the radius. Their squares v have density v^(shape-1) e^(-rate v)."""
    shape, rate = model.dim / 2, model.prior_precision * radius**2 / 2
    if rate > shape / 2:
        inside = gammainc(shape, rate)
        if inside > np.finfo(float).tiny ** 0.5:
            return np.array(np.sqrt(gammaincinv(shape, random.random(count) * inside) / rate))
    # The Gaussian's mass in the ball may underflow. As log v <= v - 1, the power law of shape
    # `shape - rate` is an envelope, and a close one here.
    squares = np.empty(0)
    while len(squares) < count:
        proposed = (1 - random.random(count)) ** (1 / (shape - rate))
        accepted = random.random(count) < np.exp(rate * (np.log(proposed) + 1 - proposed))
        squares = np.concatenate((squares, proposed[accepted]))
    return np.sqrt(squares[:count])
