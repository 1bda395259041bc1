"""A block with too many dimensions for a grid, by importance sampling. This is only an estimate."""

import numpy as np
from scipy.special import expit

from ...models import Floats
from .laplace import log_posterior, mode_and_curvature

_PAIRS = 4096
# The stated error is this many standard errors.
_STANDARD_ERRORS = 4.0
# With fewer effective pairs than this, the standard error itself means nothing.
_FEWEST_EFFECTIVE = 25


def _draws(
    seen: Floats, mode: Floats, curvature: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Mirrored pairs from a Student law, with their weights. It begins as Laplace's, and is moved
    to the weighted mean, since a skewed posterior has its mass well away from its mode."""
    dim = len(mode)
    factor, centre, df = np.linalg.inv(np.linalg.cholesky(curvature)), mode, 8 + 2 * dim
    for _ in range(2):
        half = random.standard_normal((_PAIRS, dim)) * np.sqrt(
            df / random.chisquare(df, (_PAIRS, 1))
        )
        scores = np.vstack((half, -half))
        points = centre + scores @ factor
        logs = log_posterior(seen, points) + (df + dim) / 2 * np.log1p((scores**2).sum(axis=1) / df)
        weights = np.exp(logs - logs.max())
        centre = weights @ points / weights.sum()
    return points, weights / weights.sum()


def chances(rows: Floats) -> tuple[Floats, Floats, Floats]:
    """As `grid.chances` gives them. The draws are made afresh as the posterior narrows."""
    random, dim = np.random.default_rng(0), rows.shape[1]
    result, t = np.empty((3, len(rows))), 0
    mode: Floats = np.zeros(dim)
    while t < len(rows):
        mode, curvature = mode_and_curvature(rows[:t], mode)
        points, weights = _draws(rows[:t], mode, curvature, random)
        fresh = (weights**2).sum()
        while t < len(rows) and (weights**2).sum() <= 3 * fresh:
            likelihoods = expit(points @ rows[t])
            chance = weights @ likelihoods
            pairs = (weights * (likelihoods - chance)).reshape(2, -1).sum(axis=0)
            error = _STANDARD_ERRORS * np.sqrt(pairs @ pairs) / min(chance, 1 - chance)
            is_thin = (weights**2).sum() * 2 * _FEWEST_EFFECTIVE > 1
            result[:, t] = chance, 1 - chance, 1.0 if is_thin else error
            weights, t = weights * likelihoods / chance, t + 1
            if is_thin:
                break
    return result[0], result[1], result[2]
