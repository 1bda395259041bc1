"""Forecasts of the jointly Gaussian models: in ball arithmetic if they are short, else float64."""

import numpy as np
from flint import arb

from ..models import Floats, KernelGP, SpectralGP, StateSpace
from ..models.spectral import MOST_RANK
from ..models.validation import whole
from . import batch, factored, gp, joint
from .enclosure import Enclosure
from .forecasts import ROUNDING, Forecasts, batch_loss, checked_rank, forecasts
from .gaussian import losses_of

# Ball arithmetic is cubic in the outcomes, or in the rank each round. These take about a second.
CERTIFIED_OUTCOMES, _CERTIFIED_WORK = 128, 3e7


def _estimated(model: joint.Gaussian, xs: Floats, ys: Floats, rank: int | None) -> factored.Moments:
    if isinstance(model, SpectralGP) and rank is not None:
        return factored.sparse(model, xs, ys, rank)
    if isinstance(model, SpectralGP | KernelGP):
        return factored.dense(model, xs, ys)
    return (
        factored.filtering(model, xs, ys)
        if isinstance(model, StateSpace)
        else factored.linear(model, xs, ys)
    )


def _certified(
    model: joint.Gaussian, xs: Floats, ys: Floats, rank: int | None
) -> tuple[factored.Moments, Floats, list[Enclosure]]:
    if isinstance(model, SpectralGP) and rank is not None:
        laws = gp.round_moments(model, xs, ys, rank)
        losses, (means, covs) = losses_of(laws, ys.tolist()), map(list, zip(*laws, strict=True))
    else:
        balls, means, covs = joint.rounds(model, xs, ys)
        losses = [Enclosure.of(value) for value in balls]
    mean, cov, error = rounded_moments(means, covs, len(ys))
    if isinstance(model, SpectralGP | KernelGP) and rank is None:
        noise = model.noise_var if isinstance(model, KernelGP) else model.noise_sd**2
        condition = 1 + np.arange(1, len(ys) + 1) * (cov[0, 0, 0] - noise) / noise
        return factored.Moments(mean, cov, condition, error), ys, losses
    return _estimated(model, xs, ys, rank)._replace(mean=mean, cov=cov, error=error), ys, losses


def rounded_moments(
    means: list[arb], covs: list[arb], rounds: int
) -> tuple[Floats, Floats, Floats]:
    """Flattened balls as float64 means and covariances, and their error as `Moments` has it."""
    (mean, mean_error), (cov, cov_error) = _split(means, rounds), _split(covs, rounds)
    cov = cov.reshape(rounds, mean.shape[1], -1)
    least = np.diagonal(cov, axis1=1, axis2=2).min(axis=1)
    error = np.maximum(mean_error.max(axis=1) / np.sqrt(least), cov_error.max(axis=1) / least)
    return mean, cov, error


def _split(balls: list[arb], rounds: int) -> tuple[Floats, Floats]:
    mids, radii = np.array([(float(value), float(value.rad())) for value in balls]).T
    return mids.reshape(rounds, -1), (radii + ROUNDING * np.abs(mids)).reshape(rounds, -1)


@forecasts.register
def _forecasts(
    model: joint.Gaussian, xs: Floats, ys: Floats, rank: int | None = None, quick: bool = False
) -> Forecasts:
    work = ys.size * rank**3 / _CERTIFIED_WORK if rank else ys.size / CERTIFIED_OUTCOMES
    if quick or work > 1:
        return from_moments(_estimated(model, xs, ys, rank), ys)
    return from_moments(*_certified(model, xs, ys, rank))


@batch_loss.register
def _batch_loss(model: joint.Gaussian, xs: Floats, ys: Floats) -> Enclosure:
    route = joint if ys.size <= CERTIFIED_OUTCOMES else batch
    loss: Enclosure = route.total_loss(model, xs, ys)
    return loss


@checked_rank.register
def _checked_rank(model: SpectralGP, rank: int) -> int:
    return whole("rank", rank, high=MOST_RANK)


def from_moments(
    moments: factored.Moments, ys: Floats, certified: list[Enclosure] | None = None
) -> Forecasts:
    """With `certified` losses, the moments' error is a bound too."""
    mean, cov, condition, error, conditioning = moments
    outcomes = ys.reshape(mean.shape)
    loss, surprise = normal_losses(mean, cov, outcomes)
    largest = np.maximum.accumulate(np.fmax(np.abs(outcomes), np.abs(mean)).max(axis=1))
    magnitude = np.maximum(1, largest / np.sqrt(np.diagonal(cov, axis1=1, axis2=2).min(axis=1)))
    if certified:
        loss, loss_error = np.array([(value.mid, value.radius) for value in certified]).T
    else:
        error = error * magnitude
        loss_error = (error + _rounded_covariance(cov)) * (1 + surprise) ** 2 + ROUNDING * np.abs(
            loss
        )
    return Forecasts(
        loss=loss,
        loss_error=loss_error,
        parameters={"mean": mean, "var": cov},
        error=error,
        condition=condition,
        conditioning=conditioning,
        magnitude=magnitude,
        surprise=surprise,
        rigorous=bool(certified),
    )


def _rounded_covariance(cov: Floats) -> Floats | float:
    """Outputs that are all but collinear leave a small eigenvalue, which float64 holds coarsely."""
    if cov.shape[1] == 1 or not np.isfinite(cov).all():
        return 0.0
    sds = np.sqrt(np.diagonal(cov, axis1=1, axis2=2))
    least = np.linalg.eigvalsh(cov / (sds[:, :, None] * sds[:, None]))[:, 0]
    return np.asarray(cov.shape[1] * ROUNDING / np.maximum(least, ROUNDING))


def normal_losses(mean: Floats, cov: Floats, ys: Floats) -> tuple[Floats, Floats]:
    """-log densities and Mahalanobis distances, a row each. NaN where a law has no density.

    An entry of y that is NaN is missing, and the density is that of the others.
    """
    missing, work, (logs, squares) = np.isnan(ys), np.array(cov), np.zeros((2, len(ys)))
    misses = np.where(missing, 0.0, ys - mean)
    with np.errstate(all="ignore"):
        for j in range(mean.shape[1]):
            pivot = np.where(missing[:, j], np.inf, work[:, j, j])
            logs = logs + np.where(missing[:, j], 0.0, np.log(2 * np.pi * pivot))
            squares = squares + misses[:, j] ** 2 / pivot
            shares = work[:, :, j] / pivot[:, None]
            misses = misses - shares * misses[:, j, None]
            work -= shares[:, :, None] * work[:, None, j]
        return np.array((logs + squares) / 2), np.sqrt(squares)
