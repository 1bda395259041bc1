"""The mode of a Gibbs posterior on its domain, and of the smoothed potential (20)."""

import numpy as np
import scipy

from ...models import Ball, Floats
from .potential import Potential, corners, minimiser, project

_OPTIONS = {"ftol": 0.0, "gtol": 0.0, "maxiter": 5000}


def constrained_mode(potential: Potential) -> Floats:
    model, free = potential.model, minimiser(potential)
    if np.array_equal(project(model.domain, free), free):
        return free
    if not isinstance(model.domain, Ball):
        bounds = list(zip(*corners(model.domain), strict=True))
        return _descend(potential, project(model.domain, free), None, bounds)
    radius = model.domain.radius

    # On a ball the constraint acts as a stronger prior, of just the strength that reaches it.
    def held(multiplier: float) -> Floats:
        stronger = model.replace(prior_precision=model.prior_precision + multiplier)
        return minimiser(Potential(stronger, potential.xs, potential.ys, potential.counts))

    most = 2 * float(np.linalg.norm(potential.gradient(np.zeros(model.dim)))) / radius
    multiplier = scipy.optimize.brentq(lambda value: np.linalg.norm(held(value)) - radius, 0, most)
    return project(model.domain, held(multiplier))


def smoothed_mode(potential: Potential, smoothing: float) -> Floats:
    return _descend(potential, constrained_mode(potential), smoothing, None)


def _descend(
    potential: Potential,
    start: Floats,
    smoothing: float | None,
    bounds: list[tuple[float, float]] | None,
) -> Floats:
    def objective(point: Floats) -> tuple[float, Floats]:
        value, slope = float(potential.value(point[None])[0]), potential.gradient(point)
        if smoothing is not None:
            beyond = point - project(potential.model.domain, point)
            value, slope = (
                value + float(beyond @ beyond) / (2 * smoothing),
                slope + beyond / smoothing,
            )
        return value / potential.lipschitz, slope / potential.lipschitz

    found = scipy.optimize.minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=_OPTIONS
    )
    return np.array(found.x)
