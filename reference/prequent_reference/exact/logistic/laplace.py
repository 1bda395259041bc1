"""The mode of a logistic posterior under a standard normal prior, and its curvature there.

A row is an input times the prior's sd, with its sign flipped if its outcome is 0.
"""

import numpy as np
from scipy.special import expit, log_expit

from ...models import Floats

_MOST_STEPS, _BLOCK_ENTRIES = 100, 2**21


def log_posterior(rows: Floats, points: Floats) -> Floats:
    """Up to a constant, at each of the points."""
    logs, block = -(points**2).sum(axis=1) / 2, max(1, _BLOCK_ENTRIES // len(points))
    for start in range(0, len(rows), block):
        logs += log_expit(rows[start : start + block] @ points.T).sum(axis=0)
    return np.asarray(logs)


def mode_and_curvature(rows: Floats, start: Floats) -> tuple[Floats, Floats]:
    """By Newton's method, with steps halved until they gain."""
    point = start
    for _ in range(_MOST_STEPS):
        misses = expit(-rows @ point)
        curvature = np.eye(len(point)) + (rows.T * (misses * (1 - misses))) @ rows
        step = np.linalg.solve(curvature, slope := misses @ rows - point)
        if step @ slope < 1e-6:
            break
        trials = point + np.outer(0.5 ** np.arange(12), step)
        point = trials[np.argmax(log_posterior(rows, trials))]
    return point, curvature
