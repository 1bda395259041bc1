"""Where the posterior's mode is, and how hard the data press it against the boundary."""

import math

import numpy as np

from ...models import Floats
from ..compiling import helper, kernel
from ..lanes import WIDTH
from .chain import Problem, project
from .gradient import data_gradient, terms

# The search ends when a step is this share of the posterior's least width, or is mere rounding.
_SETTLED, _ROUNDING = 1e-9, 1e-15
_MOST_STEPS = 20_000


@helper
def _clearance(problem: Problem, theta: Floats) -> float:
    """The distance of the first column from the boundary; negative outside."""
    if problem.radius:
        return problem.radius - math.sqrt(np.sum(theta[:, 0] ** 2))
    least = math.inf
    for k in range(len(theta)):
        least = min(least, theta[k, 0] - problem.lower[k], problem.upper[k] - theta[k, 0])
    return least


@kernel
def descend(
    problem: Problem,
    rows: Floats,
    convexity: float,
    lipschitz: float,
    smoothing: float,
    point: Floats,
) -> float:
    """Move `point` to the minimiser of U + distance^2 / (2 smoothing), and return the force with
    which the boundary holds it there. A smoothing of 0 is the constraint itself.

    The method is the accelerated proximal gradient, with restarts. It stops early, and returns 0,
    once strong convexity proves that the minimiser is inside the domain.
    """
    dim, table = len(point), terms(problem.loss, problem.delta, rows)
    ahead, gradient, stepped, nearest = np.zeros((4, dim, WIDTH))
    give = lipschitz * smoothing / (1.0 + lipschitz * smoothing)
    force, run = 0.0, 0
    for k in range(dim):
        ahead[k, 0] = point[k]
    for _ in range(_MOST_STEPS):
        data_gradient(table, ahead, gradient)
        steepness = 0.0
        for k in range(dim):
            slope = problem.eta * gradient[k, 0] + convexity * ahead[k, 0]
            stepped[k, 0], steepness = ahead[k, 0] - slope / lipschitz, steepness + slope * slope
        inside = math.sqrt(steepness) < convexity * _clearance(problem, ahead)
        project(problem, stepped, nearest)
        held = moved = uphill = size = 0.0
        for k in range(dim):
            new = nearest[k, 0] + give * (stepped[k, 0] - nearest[k, 0])
            held += (stepped[k, 0] - new) ** 2
            moved += (new - ahead[k, 0]) ** 2
            uphill += (ahead[k, 0] - new) * (new - point[k])
            size += stepped[k, 0] ** 2
            nearest[k, 0] = new
        run = 0 if uphill > 0.0 else run + 1
        for k in range(dim):
            ahead[k, 0] = nearest[k, 0] + run / (run + 3.0) * (nearest[k, 0] - point[k])
            point[k] = nearest[k, 0]
        force = 0.0 if inside else lipschitz * math.sqrt(held)
        if inside or moved <= max(_SETTLED**2 / lipschitz, _ROUNDING**2 * size):
            break
    return force
