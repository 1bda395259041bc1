"""One block's posterior on a grid that follows it, in float64. Errors are estimates.

The integrand is analytic, so the trapezoid rule converges geometrically once the spacing is below
the posterior's narrowest width and the distance to the logistic function's poles.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ...models import Floats, InputError
from .laplace import log_posterior, mode_and_curvature

# The grid reaches until the log density has fallen by this, which leaves room for it to drift.
_DEPTH, _EDGE_MASS = 44.0, 1e-14
# Each alone leaves an error of about exp(-40).
_SPACING_IN_SDS, _SPACING_IN_SCORE = 0.7, 0.45
_MOST_POINTS = 4_000_000
_ROUNDING = 64 * float(np.finfo(float).eps)


class TooFine(InputError):
    """The grid would need too many points."""


class Grid(NamedTuple):
    points: Floats
    weights: Floats
    is_edge: NDArray[np.bool_]
    log_evidence: float

    def moments(self) -> tuple[Floats, Floats]:
        gaps = self.points - (mean := self.weights @ self.points)
        return mean, (gaps.T * self.weights) @ gaps


def grid_of(seen: Floats, coming: Floats) -> Grid:
    """The posterior after the rows `seen`, on a grid that is fine enough for those to come too."""
    dim = seen.shape[1]
    mode, curvature = mode_and_curvature(seen, np.zeros(dim))
    rows = np.vstack((seen, coming))
    # No posterior of these rows is narrower than 1 along these axes.
    axes = np.linalg.inv(np.linalg.cholesky(np.eye(dim) + rows.T @ rows / 4))
    steepest = np.abs(rows @ axes.T).max(axis=0, initial=0)
    steps = axes / np.hypot(1 / _SPACING_IN_SDS, steepest / _SPACING_IN_SCORE)[:, None]
    sds = np.sqrt(np.diag(np.linalg.inv(steps @ curvature @ steps.T)))
    reach = np.ceil(math.sqrt(2 * _DEPTH) * np.array([sds, sds])).astype(int)
    while math.prod(shape := (reach.sum(axis=0) + 1).tolist()) <= _MOST_POINTS:
        places = np.indices(shape).reshape(dim, -1).T - reach[0]
        logs = log_posterior(seen, points := mode + places @ steps)
        logs -= (top := logs.max())
        faces = np.array([places == -reach[0], places == reach[1]])
        short = (faces & (logs > -_DEPTH)[:, None]).any(axis=1)
        if not short.any():
            kept, weights = logs > -_DEPTH, np.exp(logs)
            mass = weights.sum() * abs(np.linalg.det(steps)) / (2 * math.pi) ** (dim / 2)
            is_edge = logs[kept] < 6 - _DEPTH
            return Grid(points[kept], weights[kept] / weights.sum(), is_edge, top + math.log(mass))
        reach = np.where(short, reach * 3 // 2 + 1, reach)
    raise TooFine("xs", "are too long beside the prior's sd for a grid to follow")


def chances(rows: Floats) -> tuple[Floats, Floats, Floats]:
    """For each row, given those before it: the chance of its outcome, of the other, and their
    relative error. The grid is laid afresh whenever the rows double, or mass nears its edge."""
    result, t = np.empty((3, len(rows))), 0
    while t < len(rows):
        start, end = t, min(len(rows), 2 * t + 8)
        points, weights, is_edge, _ = grid_of(rows[:t], rows[t:end])
        while t < end:
            scores = points @ rows[t]
            after, other = weights * expit(scores), weights * expit(-scores)
            chance, rest = after.sum(), other.sum()
            edge = after[is_edge].sum() / chance + other[is_edge].sum() / rest
            if edge > _EDGE_MASS and t > start:
                break
            result[:, t] = chance, rest, edge + _ROUNDING * (1 + t**0.5)
            weights, t = after / chance, t + 1
    return result[0], result[1], result[2]
