"""The transitions (21) and the predictive loss (2), for particles that are columns."""

import math
from typing import NamedTuple

import numpy as np

from ...models import Floats
from ..compiling import helper, inlined, kernel
from ..lanes import WIDTH
from . import interpolant
from .gradient import HUBER, LOGISTIC, SQUARE, data_gradient, terms

# Particles move in groups that fit the first-level cache.
_GROUP = 128
# Room around them for an interpolant's box, in units of the widest posterior sd.
_MARGIN = 6.0


class Problem(NamedTuple):
    """A model as the kernels take it. A box has radius 0; a ball has no use for the corners."""

    loss: int
    delta: float
    eta: float
    penalty: float
    radius: float
    lower: Floats
    upper: Floats


@helper
def project(problem: Problem, theta: Floats, out: Floats) -> None:
    dim, count = theta.shape
    if not problem.radius:
        for k in range(dim):
            for m in range(count):
                out[k, m] = min(max(theta[k, m], problem.lower[k]), problem.upper[k])
        return
    for m in range(count):
        square = 0.0
        for k in range(dim):
            square += theta[k, m] ** 2
        scale = 1.0 if square <= problem.radius**2 else problem.radius / math.sqrt(square)
        for k in range(dim):
            out[k, m] = scale * theta[k, m]


@helper
def _widen(box: Floats, theta: Floats, count: int, margin: float) -> bool:
    """If a particle is outside the box, grow the box well past them all."""
    escaped = False
    for k in range(len(theta)):
        for m in range(count):
            escaped |= not box[0, k] <= theta[k, m] <= box[1, k]
    for k in range(len(theta) if escaped else 0):
        box[0, k] = min(box[0, k], theta[k, :count].min() - margin)
        box[1, k] = max(box[1, k], theta[k, :count].max() + margin)
    return escaped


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
    table = terms(problem.loss, problem.delta, rows)
    box = np.empty((2, dim))
    polynomial: Floats = np.empty((0, 0, 0))
    box[0], box[1] = math.inf, -math.inf
    interpolating = table.logistic and dim <= 2
    for first in range(0, total, _GROUP):
        count = min(_GROUP, total - first)
        theta, gradient, nearest = np.zeros((3, dim, -(-count // WIDTH) * WIDTH))
        for k in range(dim):
            for m in range(count):
                theta[k, m] = particles[k, first + m]
        for _ in range(steps):
            if interpolating and _widen(box, theta, count, _MARGIN / math.sqrt(convexity)):
                interpolating = interpolant.pays(table, box, (total - first) * steps)
                if interpolating:
                    polynomial = interpolant.fit(table, box)
            if interpolating:
                interpolant.evaluate(polynomial, box, theta, gradient)
            else:
                data_gradient(table, theta, gradient)
            project(problem, theta, nearest)
            for k in range(dim):
                for m in range(count):
                    force = problem.eta * gradient[k, m] + convexity * theta[k, m]
                    force += (theta[k, m] - nearest[k, m]) / smoothing
                    theta[k, m] += noise * random.standard_normal() - step_size * force
        project(problem, theta, nearest)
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
