"""Regression with unknown noise. Given the noise it is the Gaussian model."""

import numpy as np
from flint import arb

from ..models import Floats, LinearGaussian, NormalInverseGamma
from . import factored, joint, student
from .balls import eliminate, precision, refined, square
from .enclosure import Enclosure
from .forecasts import (
    ROUNDING,
    Forecasts,
    Losses,
    batch_loss,
    falls,
    forecasts,
    largest_so_far,
    scalar_moments,
)
from .normal import CERTIFIED_OUTCOMES


def at_unit_noise(model: NormalInverseGamma) -> LinearGaussian:
    return LinearGaussian(prior_mean=model.prior_mean, prior_cov=model.prior_cov, noise_var=1.0)


@forecasts.register
def _forecasts(
    model: NormalInverseGamma, xs: Floats, ys: Floats, rank: int | None = None, quick: bool = False
) -> Forecasts:
    unit = factored.linear(at_unit_noise(model), xs, ys)
    centre, growth = unit.mean[:, 0], unit.cov[:, 0, 0]
    misfits = np.cumsum((ys - centre) ** 2 / growth, dtype=np.longdouble).astype(float)
    shape = model.shape + np.arange(len(ys)) / 2
    spread = (model.scale + np.r_[0, misfits[:-1]] / 2) * growth
    scale = np.sqrt(spread / shape)
    magnitude = np.maximum(1, np.maximum.accumulate(np.maximum(np.abs(ys), np.abs(centre))) / scale)
    error = unit.error * magnitude

    def losses_at(outcomes: Floats) -> Losses:
        losses = -student.log_density(shape, centre, spread, outcomes.T)
        misses = np.abs(outcomes.T - centre) / scale
        # The loss grows as the square of a miss at first, and then only as its log.
        sensitivity = 1 + (2 * shape + 1) * (misses + misses**2) / (2 * shape + misses**2)
        errors = error * sensitivity + ROUNDING * (student.roundings(shape) + 4 * np.abs(losses))
        return Losses(losses.T, errors.T)

    with np.errstate(divide="ignore"):
        var = np.where(shape > 1, spread / (shape - 1), np.nan)
    observed = losses_at(ys[:, None])
    result = Forecasts(
        loss=observed.values[:, 0],
        loss_error=observed.errors[:, 0],
        parameters=scalar_moments(np.where(shape > 0.5, centre, np.nan), var)
        | {"df": 2 * shape, "loc": centre, "scale": scale},
        error=error,
        losses_at=losses_at,
        condition=largest_so_far(np.maximum(unit.condition, shape)),
        conditioning=unit.conditioning,
        magnitude=magnitude,
        surprise=np.minimum(np.abs(ys - centre) / scale, np.sqrt(2 * shape)),
        rigorous=False,
    )
    if quick or len(ys) > CERTIFIED_OUTCOMES:
        return result
    return result.certified_by(refined(lambda _: falls(_log_evidences(model, xs, ys))))


def _log_evidences(model: NormalInverseGamma, xs: Floats, ys: Floats) -> list[arb]:
    """The joint t density of each beginning of the stream, from one elimination."""
    law = joint.outcomes(at_unit_noise(model), xs)
    *work, news = eliminate([*law.cov.tolist(), [*joint.residuals(law, ys), arb(0)]], len(ys))
    log_det, misfit, evidences = arb(0), arb(0), []
    for t in range(len(ys)):
        log_det, misfit = log_det + work[t][t].log(), misfit + square(news[t]) / work[t][t]
        evidences.append(student.log_evidence(model.shape, model.scale, t + 1, log_det, misfit))
    return evidences


def _determinant_and_misfit(
    model: NormalInverseGamma, xs: Floats, ys: Floats
) -> tuple[Enclosure, Enclosure]:
    """The Gaussian model's loss is a sum of the two, and at its prior mean the misfit is 0."""
    unit = at_unit_noise(model)
    centred = batch_loss(unit.replace(prior_mean=np.zeros(model.dim)), xs, np.zeros(len(ys)))
    with precision():
        constant = Enclosure.of(len(ys) * (2 * arb.pi()).log())
    return 2 * centred - constant, 2 * (batch_loss(unit, xs, ys) - centred)


@batch_loss.register
def _batch_loss(model: NormalInverseGamma, xs: Floats, ys: Floats) -> Enclosure:
    log_det, misfit = _determinant_and_misfit(model, xs, ys)
    with precision():
        evidence = student.log_evidence(
            model.shape, model.scale, len(ys), log_det.ball(), misfit.ball()
        )
        return Enclosure.of(-evidence, rigorous=misfit.rigorous)


def weights(model: NormalInverseGamma, xs: Floats, ys: Floats) -> tuple[Floats, Floats]:
    """Their posterior mean and covariance, once the shape has passed 1."""
    mean, cov = joint.latent_posterior(at_unit_noise(model), xs, ys)
    misfit = _determinant_and_misfit(model, xs, ys)[1].mid if len(ys) else 0.0
    return mean, cov * (model.scale + misfit / 2) / (model.shape + len(ys) / 2 - 1)
