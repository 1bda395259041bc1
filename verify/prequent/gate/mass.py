"""The integral over y of exp(-loss), for a learner that is known only through its loss."""

import math
from collections.abc import Callable

import numpy as np

from prequent_reference.exact import Enclosure
from prequent_reference.models import Floats, SequenceModel

from ..cases.gate.streams import handed, is_binary
from ..engine.claim import NotApplicable
from .driver import Driver
from .yardstick import Yardstick

_MOST_POINTS = 2000


def total_probability(driver: Driver, yardstick: Yardstick) -> Enclosure:
    """At the stream's last input."""
    model, said = yardstick.model, yardstick.said

    def loss(y: Floats) -> float:
        outcome = handed(model, np.reshape(y, yardstick.ys[-1].shape), outcome=True)
        return driver.loss(handed(model, yardstick.xs[-1]), outcome)

    if said.mean is not None and said.cov is not None:
        return _near_gaussian(loss, said.mean[-1], np.linalg.cholesky(said.cov[-1]))
    low, high, step = 0.0, 2.0, 1.0
    if isinstance(model, SequenceModel) and not is_binary(model):
        # Eight standard deviations past the most extreme parameter.
        rate = math.exp(min(model.bound, 50))
        gaussian = -model.bound - 8, model.bound + 8, 0.5
        low, high, step = (
            gaussian if model.family == "gaussian" else (0, rate + 8 * rate**0.5 + 12, 1)
        )
    if (high - low) / step > _MOST_POINTS:
        raise NotApplicable("the bound allows too many outcomes to sum over")
    return Enclosure(step * sum(_exp(-loss(y)) for y in np.arange(low, high, step)))


def _exp(value: float) -> float:
    return math.exp(min(value, 600))


def _near_gaussian(loss: Callable[[Floats], float], centre: Floats, axes: Floats) -> Enclosure:
    """Gauss-Hermite quadrature about the Gaussian that fits the learner's own loss.

    That is exact if the loss is quadratic, whatever its mean and variance.
    """
    signs = [(i, j) for i in (1, -1) for j in (1, -1)]
    for _ in range(2):
        steps = list(axes.T)
        slope = np.array([loss(centre + step) - loss(centre - step) for step in steps]) / 2
        bend = [
            [sum(i * j * loss(centre + (i * a + j * b) / 2) for i, j in signs) for a in steps]
            for b in steps
        ]
        if np.linalg.eigvalsh(bend)[0] <= 0:
            raise NotApplicable("the loss is not convex in y, so no rule is sure to find its mass")
        centre = centre - axes @ np.linalg.solve(bend, slope)
        axes = axes @ np.linalg.inv(np.linalg.cholesky(bend)).T

    def by_rule(order: int) -> float:
        ticks, weights = np.polynomial.hermite_e.hermegauss(order)
        nodes = np.array(list(np.ndindex((order,) * len(centre))))
        heights = [_exp(z @ z / 2 - loss(centre + axes @ z)) for z in ticks[nodes]]
        return float(abs(np.linalg.det(axes)) * weights[nodes].prod(axis=1) @ heights)

    if 3 ** len(centre) > _MOST_POINTS:
        raise NotApplicable("the outcome has too many entries to integrate over")
    coarse, fine = by_rule(2), by_rule(3)
    if abs(fine - coarse) > 1e-3 * fine:
        raise NotApplicable("the loss is not quadratic in y, so no rule is sure to find its mass")
    return Enclosure.estimate(fine, abs(fine - coarse))
