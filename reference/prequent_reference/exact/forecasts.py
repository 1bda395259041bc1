"""Everything exact Bayes says about each round of a stream, as arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from flint import arb

from ..models import (
    BetaBernoulli,
    Floats,
    KernelGP,
    LinearGibbs,
    Model,
    SequenceModel,
    SpectralGP,
    StateSpace,
)
from . import beta, conjugate, factored, gp, joint
from .enclosure import Enclosure
from .gaussian import losses_of
from .gibbs import answers, grid

# Ball arithmetic is cubic in the outcomes, or in the rank each round. These take about a second.
CERTIFIED_OUTCOMES, _CERTIFIED_WORK = 128, 3e7
_ROUNDING = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Forecasts:
    """One entry a round. A Gaussian model has `mean` and `cov`; a Bernoulli one has `p`.

    `error` is that of those: in units of the sd, of the variance, or of min(p, 1 - p).
    `condition` is the factor by which a learner's rounding can be magnified, and `magnitude` the
    largest outcome so far, in sds. `surprise` is how far the outcome is from the mean, in sds.
    """

    loss: Floats
    loss_error: Floats
    error: Floats
    condition: Floats
    rigorous: bool
    magnitude: Floats | float = 1.0
    surprise: Floats | float = 0.0
    mean: Floats | None = None
    cov: Floats | None = None
    p: Floats | None = None


def is_certified(outcomes: int, rank: int | None) -> bool:
    """Whether a Gaussian model's stream is short enough for ball arithmetic."""
    return outcomes <= CERTIFIED_OUTCOMES if rank is None else outcomes * rank**3 <= _CERTIFIED_WORK


def forecasts(
    model: Model, xs: Any, ys: Floats, rank: int | None = None, quick: bool = False
) -> Forecasts:
    """For validated rows, at least one. `quick` prefers float64 wherever there is a choice."""
    if isinstance(model, BetaBernoulli):
        one, zero = beta.chances(model, xs, ys)
        loss, error = -np.log(np.where(ys, one, zero)), np.full(len(ys), 4 * _ROUNDING)
        strength = model.alpha + model.beta + beta.earlier_sums(xs, np.ones(len(ys)))
        return Forecasts(loss, error * (1 + loss), error, _so_far(strength), False, p=one)
    if isinstance(model, SequenceModel):
        with np.errstate(over="ignore"):
            strength = model.prior_scale * xs ** (1.0 + 2 * model.smoothness)
        strength += beta.earlier_sums(xs, 1 + np.abs(ys))
        result = _from_losses(conjugate.losses(model, xs, ys, rank), _so_far(strength))
        p = np.where(ys, np.exp(-result.loss), -np.expm1(-result.loss))
        return replace(result, p=p) if model.family == "bernoulli" else result
    if isinstance(model, LinearGibbs):
        losses = (grid.recursive_losses if quick else answers.losses)(model, xs, ys)
        return _from_losses(losses, np.ones(len(ys)))
    assert isinstance(model, joint.Gaussian)
    return _gaussian(model, xs, ys, rank, certify=not quick and is_certified(ys.size, rank))


def _so_far(values: Floats) -> Floats:
    return np.maximum.accumulate(np.maximum(values, 1))


def _from_losses(losses: list[Enclosure], condition: Floats) -> Forecasts:
    loss, radius = np.array([(value.mid, value.radius) for value in losses]).T
    error = radius / np.clip(loss, 1e-300, 1) + 4 * _ROUNDING
    return Forecasts(loss, radius, error, condition, all(value.rigorous for value in losses))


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
) -> tuple[factored.Moments, list[Enclosure]]:
    if isinstance(model, SpectralGP) and rank is not None:
        laws = gp.round_moments(model, xs, ys, rank)
        losses, (means, covs) = losses_of(laws, ys.tolist()), map(list, zip(*laws, strict=True))
    else:
        balls, means, covs = joint.rounds(model, xs, ys)
        losses = [Enclosure.of(value) for value in balls]
    (mean, mean_error), (cov, cov_error) = (_split(part, len(ys)) for part in (means, covs))
    cov = cov.reshape(len(ys), mean.shape[1], -1)
    least = np.diagonal(cov, axis1=1, axis2=2).min(axis=1)
    error = np.maximum(mean_error.max(axis=1) / np.sqrt(least), cov_error.max(axis=1) / least)
    if isinstance(model, SpectralGP | KernelGP) and rank is None:
        noise = model.noise_var if isinstance(model, KernelGP) else model.noise_sd**2
        condition = 1 + np.arange(1, len(ys) + 1) * (cov[0, 0, 0] - noise) / noise
    else:
        condition = _estimated(model, xs, ys, rank).condition
    return factored.Moments(mean, cov, condition, error), losses


def _split(balls: list[arb], rounds: int) -> tuple[Floats, Floats]:
    mids, radii = np.array([(float(value), float(value.rad())) for value in balls]).T
    return mids.reshape(rounds, -1), (radii + _ROUNDING * np.abs(mids)).reshape(rounds, -1)


def _gaussian(
    model: joint.Gaussian, xs: Floats, ys: Floats, rank: int | None, certify: bool
) -> Forecasts:
    losses = None
    if certify:
        (mean, cov, condition, error), losses = _certified(model, xs, ys, rank)
    else:
        mean, cov, condition, error = _estimated(model, xs, ys, rank)
    outcomes = ys.reshape(mean.shape)
    loss, surprise = normal_losses(mean, cov, outcomes)
    largest = np.maximum.accumulate(np.maximum(np.abs(outcomes), np.abs(mean)).max(axis=1))
    magnitude = np.maximum(1, largest / np.sqrt(np.diagonal(cov, axis1=1, axis2=2).min(axis=1)))
    if losses:
        loss, loss_error = np.array([(value.mid, value.radius) for value in losses]).T
    else:
        error = error * magnitude
        loss_error = error * (1 + surprise) ** 2 + _ROUNDING * np.abs(loss)
    return Forecasts(loss, loss_error, error, condition, certify, magnitude, surprise, mean, cov)


def normal_losses(mean: Floats, cov: Floats, ys: Floats) -> tuple[Floats, Floats]:
    """-log densities and Mahalanobis distances, a row each. NaN where a law has no density."""
    misses, work, (logs, squares) = ys - mean, np.array(cov), np.zeros((2, len(ys)))
    with np.errstate(all="ignore"):
        for j in range(mean.shape[1]):
            pivot = work[:, j, j].copy()
            logs, squares = logs + np.log(2 * np.pi * pivot), squares + misses[:, j] ** 2 / pivot
            shares = work[:, :, j] / pivot[:, None]
            misses = misses - shares * misses[:, j, None]
            work -= shares[:, :, None] * work[:, None, j]
        return np.array((logs + squares) / 2), np.sqrt(squares)
