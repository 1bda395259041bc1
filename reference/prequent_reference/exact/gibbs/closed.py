"""Laws of Algorithm 1 that have a closed form in any dimension."""

import numpy as np
from scipy.special import hyp1f1

from ...models import Floats, Schedule
from .potential import Potential, hessian


def linear_chain(potential: Potential, schedule: Schedule, starts: Floats) -> tuple[Floats, Floats]:
    """The chain (21) for square loss, if it never meets the boundary, is Gaussian. Returns its mean
    from each start, and a matrix W such that (state - mean) @ W is standard normal.

    Along an eigenvector of the Hessian a step multiplies the gap from the mode by
    a = 1 - gamma h, so N steps leave a^N of it, and the variance 2 gamma (1 - a^2N) / (1 - a^2).
    """
    origin = np.zeros(potential.model.dim)
    bends, axes = np.linalg.eigh(hessian(potential, origin))
    mode = -axes @ (potential.gradient(origin) @ axes / bends)
    shrink = 1 - schedule.step_size * bends
    left = shrink**schedule.steps
    variances = 2 * schedule.step_size * (1 - left**2) / (1 - shrink**2)
    return mode + ((starts - mode) @ axes * left) @ axes.T, axes / np.sqrt(variances)


def prior_within(lengths: Floats, radius: float, dim: int, precision: float) -> Floats:
    """The share of the prior on a ball that lies within each length, by Kummer's function."""

    def mass(length: Floats | float) -> Floats:
        return np.asarray(length**dim * hyp1f1(dim / 2, dim / 2 + 1, -precision * length**2 / 2))

    return mass(lengths) / mass(radius)
