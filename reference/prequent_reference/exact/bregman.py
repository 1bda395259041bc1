"""The exponential families in float64, on arrays."""

import numpy as np
from scipy.special import expit

from ..models import Floats

# Below this the closed form loses more to cancellation than the series does to truncation: 4e-14.
_SERIES = 0.01


def mean(family: str, theta: Floats) -> Floats:
    """A'."""
    if family == "gaussian":
        return theta
    return np.array(np.exp(theta) if family == "poisson" else expit(theta))


def natural_at_lift(family: str, lift: Floats) -> Floats:
    """The theta at which A'(theta) - A'(0) is `lift`."""
    if family == "gaussian":
        return lift
    return np.log1p(lift) if family == "poisson" else 2 * np.arctanh(2 * lift)


def information(family: str, theta: Floats) -> Floats:
    """A''."""
    if family == "gaussian":
        return np.ones_like(theta)
    return np.array(np.exp(theta) if family == "poisson" else expit(theta) * expit(-theta))


def divergence(family: str, centre: Floats, u: Floats) -> Floats:
    """A(centre + u) - A(centre) - A'(centre) u."""
    if family == "gaussian":
        return u * u / 2
    bend = information(family, centre)
    if family == "poisson":
        third = fourth = fifth = sixth = np.ones_like(bend)
        far = bend * (np.expm1(u) - u)
    else:
        third = -np.tanh(centre / 2)
        fourth, fifth = 1 - 6 * bend, third * (1 - 12 * bend)
        sixth = 1 - 30 * bend + 120 * bend**2
        rarer, towards = expit(-np.abs(centre)), np.where(centre > 0, -u, u)
        far = np.log1p(rarer * np.expm1(towards)) - rarer * towards
    series = 1 / 2 + u * (third / 6 + u * (fourth / 24 + u * (fifth / 120 + u * sixth / 720)))
    return np.where(np.abs(u) < _SERIES, bend * u * u * series, far)
