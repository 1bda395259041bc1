"""Ridge regression that forgets: a weighted fit to all the rows so far, in each round."""

import numpy as np
from flint import arb, arb_mat

from ..models import DiscountedRidge, Floats
from .balls import column, diagonal, matrix
from .conditioning import Conditioning, of_weights
from .factored import Moments
from .forecasts import ROUNDING, Forecasts, forecasts, largest_so_far
from .gaussian import conditioned, losses_of, refined_moments
from .normal import from_moments, rounded_moments

# Each round solves a system of its own, with a row for each round before.
_CERTIFIED_ROWS = 40
_BLOCK_ENTRIES = 2**20


@forecasts.register
def _forecasts(
    model: DiscountedRidge, xs: Floats, ys: Floats, rank: int | None = None, quick: bool = False
) -> Forecasts:
    estimated = _from_sums(model, xs, ys)
    if quick or len(ys) > _CERTIFIED_ROWS:
        return from_moments(estimated, ys)
    laws = refined_moments(
        lambda: [_prediction(model, xs[: t + 1], ys[:t]) for t in range(len(ys))]
    )
    mean, cov, error = rounded_moments([m for m, _ in laws], [v for _, v in laws], len(ys))
    moments = estimated._replace(mean=mean, cov=cov, error=error)
    return from_moments(moments, ys, losses_of(laws, ys.tolist()))


def _from_sums(model: DiscountedRidge, xs: Floats, ys: Floats) -> Moments:
    """The normal equations of every round, from discounted sums of x x' and x y."""
    from scipy.signal import lfilter

    dim, keep = model.dim, model.forgetting
    mean, var, condition = np.empty((3, len(ys)))
    variances = np.empty(xs.shape)
    carried, block = np.zeros((1, dim, dim + 1)), max(1, _BLOCK_ENTRIES // dim**2)
    for start in range(0, len(ys), block):
        part = slice(start, start + block)
        rows, rounds = xs[part], np.arange(len(ys))[part]
        terms = rows[:, :, None] * np.column_stack((rows, ys[part]))[:, None] / model.noise_var
        sums, carried = lfilter([0, 1], [1, -keep], terms, axis=0, zi=carried)
        prior = (keep**rounds if model.prior_fades else np.ones(len(rows))) / model.prior_var
        precision = sums[:, :, :dim] + prior[:, None, None] * np.eye(dim)
        mass = np.trace(precision, axis1=1, axis2=2)
        # A faded prior can leave a direction with no precision at all. The condition shows it.
        floor = np.maximum(dim * ROUNDING * mass - prior, 0) + 1e-280
        cov = np.linalg.inv(precision + floor[:, None, None] * np.eye(dim))
        spread = (cov @ rows[:, :, None])[:, :, 0]
        mean[part] = (spread * sums[:, :, dim]).sum(axis=1)
        var[part] = np.abs((spread * rows).sum(axis=1)) + model.noise_var
        information = mass + (rows**2).sum(axis=1) / model.noise_var
        condition[part] = np.abs(np.trace(cov, axis1=1, axis2=2)) / dim * information
        variances[part] = np.abs(np.diagonal(cov, axis1=1, axis2=2))
    memory = np.minimum(np.arange(1, len(ys) + 1), 1 / max(1 - keep, ROUNDING))
    error = 4 * ROUNDING * (4 + condition) * (1 + np.sqrt(memory) / 8)

    def conditioning() -> Conditioning:
        held = lfilter([1], [1, -keep], xs**2 / model.noise_var, axis=0)
        return of_weights(variances, held, var / model.noise_var, keep)

    return Moments(
        mean[:, None], var[:, None, None], largest_so_far(condition), error, conditioning
    )


def _joint(model: DiscountedRidge, xs: Floats) -> tuple[arb, arb_mat]:
    """A row's weight divides its noise, and the prior's weight its variance. This gives that
    variance, and the covariance of the outcomes."""
    keep, design = arb(model.forgetting), matrix(xs)
    prior_var = model.prior_var / keep ** (len(xs) if model.prior_fades else 0)
    noises = [model.noise_var / keep**age for age in reversed(range(len(xs)))]
    return prior_var, design * design.transpose() * prior_var + diagonal(noises)


def _prediction(model: DiscountedRidge, xs: Floats, ys: Floats) -> tuple[arb, arb]:
    """At the last of `xs`."""
    point = column(xs[-1])
    length = (point.transpose() * point)[0, 0]
    if not len(ys):
        return arb(0), length * model.prior_var + model.noise_var
    prior_var, cov = _joint(model, xs[:-1])
    cross = matrix(xs[:-1]) * point * prior_var
    gain = cov.solve(cross, nonstop=True).transpose()
    return (gain * column(ys))[0, 0], prior_var * length - (gain * cross)[0, 0] + model.noise_var


def weights(model: DiscountedRidge, xs: Floats, ys: Floats) -> tuple[Floats, Floats]:
    """Their posterior mean and covariance."""
    if not len(ys):
        return np.zeros(model.dim), model.prior_var * np.eye(model.dim)

    def build() -> tuple[arb_mat, arb_mat, arb_mat, arb_mat, arb_mat]:
        prior_var, cov = _joint(model, xs)
        prior, cross = diagonal([prior_var] * model.dim), matrix(xs.T) * prior_var
        return arb_mat(model.dim, 1), prior, cross, cov, column(ys)

    return conditioned(build)
