"""The transitions (21) and the predictive loss (2), for many particles at once.

Particles are columns, so every inner loop runs along them and vectorises.
"""

import math
from typing import NamedTuple

import numpy as np

from ...models import Floats
from ..compiling import fma, helper, inlined, kernel, low_bits_as_exponent

SQUARE, LOGISTIC, HUBER, SMOOTHED_HINGE = range(4)
CODES = {"square": SQUARE, "logistic": LOGISTIC, "huber": HUBER, "smoothed_hinge": SMOOTHED_HINGE}

# Particles move in groups that fit the first-level cache.
_GROUP = 128
_LOG_TWO, _LOG_TWO_LOW = 0.6931471805599453, 2.3190468138462996e-17
# Adding this rounds to a whole number n and leaves n + 1023 in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))


class Problem(NamedTuple):
    """A model as the kernels take it. A box has radius 0; a ball has no use for the corners."""

    loss: int
    delta: float
    eta: float
    penalty: float
    radius: float
    lower: Floats
    upper: Floats


@inlined
def _exp(x: float) -> float:
    """e^x to a rounding for |x| <= 700. A call to the C library would stop the vectoriser."""
    shifted = fma(x, 1 / _LOG_TWO, _ROUNDER)
    doublings = shifted - _ROUNDER
    rest = fma(-doublings, _LOG_TWO_LOW, fma(-doublings, _LOG_TWO, x))
    total = 0.0
    for coefficient in _EXP_SERIES:
        total = fma(total, rest, coefficient)
    return total * low_bits_as_exponent(shifted)


@inlined
def _clip(value: float, low: float, high: float) -> float:
    raised = value if value > low else low
    return raised if raised < high else high


@inlined
def _to_slopes(problem: Problem, y: float, weight: float, scores: Floats) -> None:
    """Replace each score u by weight * phi'(y, u)."""
    delta = problem.delta
    if problem.loss == LOGISTIC:
        for m in range(len(scores)):
            scores[m] = -y * weight / (1.0 + _exp(_clip(y * scores[m], -700.0, 700.0)))
    elif problem.loss == HUBER:
        for m in range(len(scores)):
            scores[m] = weight * _clip(scores[m] - y, -delta, delta)
    elif problem.loss == SMOOTHED_HINGE:
        scale = -y * weight / delta
        for m in range(len(scores)):
            scores[m] = scale * _clip(1.0 - y * scores[m], 0.0, delta)
    else:
        for m in range(len(scores)):
            scores[m] = 2.0 * weight * (scores[m] - y)


@helper
def _data_gradient(problem: Problem, rows: Floats, theta: Floats, out: Floats) -> None:
    """Each row is [x, y, how often it was seen]."""
    dim, count = theta.shape
    scores = np.empty(count)
    out[:] = 0.0
    for i in range(len(rows)):
        scores[:] = 0.0
        for k in range(dim):
            entry = rows[i, k]
            for m in range(count):
                scores[m] = fma(entry, theta[k, m], scores[m])
        _to_slopes(problem, rows[i, dim], rows[i, dim + 1], scores)
        for k in range(dim):
            entry = rows[i, k]
            for m in range(count):
                out[k, m] = fma(entry, scores[m], out[k, m])


@helper
def _project(problem: Problem, theta: Floats, out: Floats) -> None:
    dim, count = theta.shape
    for m in range(count):
        if problem.radius:
            square = 0.0
            for k in range(dim):
                square += theta[k, m] ** 2
            scale = min(1.0, problem.radius / math.sqrt(square))
            for k in range(dim):
                out[k, m] = scale * theta[k, m]
        else:
            for k in range(dim):
                out[k, m] = _clip(theta[k, m], problem.lower[k], problem.upper[k])


@kernel
def run(
    problem: Problem,
    rows: Floats,
    convexity: float,
    step_size: float,
    smoothing: float,
    steps: int,
    particles: Floats,
    random: np.random.Generator,
) -> None:
    """Move the particles `steps` times, then project them."""
    dim, total = particles.shape
    noise = math.sqrt(2.0 * step_size)
    for first in range(0, total, _GROUP):
        count = min(_GROUP, total - first)
        theta, gradient, nearest = np.empty((3, dim, count))
        for k in range(dim):
            for m in range(count):
                theta[k, m] = particles[k, first + m]
        for _ in range(steps):
            _data_gradient(problem, rows, theta, gradient)
            _project(problem, theta, nearest)
            for k in range(dim):
                for m in range(count):
                    force = problem.eta * gradient[k, m] + convexity * theta[k, m]
                    force += (theta[k, m] - nearest[k, m]) / smoothing
                    theta[k, m] += noise * random.standard_normal() - step_size * force
        _project(problem, theta, nearest)
        for k in range(dim):
            for m in range(count):
                particles[k, first + m] = nearest[k, m]


@inlined
def _phi(problem: Problem, y: float, score: float) -> float:
    if problem.loss == SQUARE:
        return (y - score) ** 2
    if problem.loss == LOGISTIC:
        return max(-y * score, 0.0) + math.log1p(math.exp(-abs(score)))
    delta = problem.delta
    miss = abs(y - score) if problem.loss == HUBER else max(1.0 - y * score, 0.0)
    huber = 0.5 * miss * miss if miss <= delta else delta * (miss - 0.5 * delta)
    return huber if problem.loss == HUBER else huber / delta


@kernel
def mix_loss(problem: Problem, particles: Floats, x: Floats, y: float) -> float:
    dim, count = particles.shape
    losses = np.empty(count)
    least = math.inf
    for m in range(count):
        score = square = 0.0
        for k in range(dim):
            score += x[k] * particles[k, m]
            square += particles[k, m] ** 2
        losses[m] = _phi(problem, y, score) + 0.5 * problem.penalty * square
        least = min(least, losses[m])
    # expm1 keeps the digits when eta is small; the plain sum keeps them when few particles count.
    shortfall = mass = 0.0
    for m in range(count):
        shortfall += math.expm1(problem.eta * (least - losses[m]))
        mass += math.exp(problem.eta * (least - losses[m]))
    log_mean = math.log1p(shortfall / count) if 2.0 * mass > count else math.log(mass / count)
    return least - log_mean / problem.eta
