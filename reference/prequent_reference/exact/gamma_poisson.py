"""The Gamma-Poisson model, which needs only counting."""

import numpy as np
from flint import arb
from scipy.special import gammaln

from ..models import Floats, GammaPoisson, Integers
from .balls import precision, refined, total
from .beta import earlier_sums
from .conditioning import Conditioning
from .enclosure import Enclosure
from .forecasts import (
    ROUNDING,
    Forecasts,
    Losses,
    batch_loss,
    forecasts,
    largest_so_far,
    scalar_moments,
)

_CERTIFIED_ROWS = 10_000
# From here on, five terms of Stirling's series are exact to rounding.
_SERIES_FROM = 20.0


def _stirling_rest(x: Floats) -> Floats:
    """log(x!) less Stirling's formula for it."""
    small, large = np.minimum(x, _SERIES_FROM), np.maximum(x, _SERIES_FROM)
    direct = gammaln(small + 1) - (small + 0.5) * np.log(small) + small - np.log(2 * np.pi) / 2
    series = np.polyval([1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12], large**-2) / large
    return np.where(x < _SERIES_FROM, direct, series)


def _deviance(x: Floats, expected: Floats, gap: Floats) -> Floats:
    """x log(x / expected) + expected - x, given that last difference to full accuracy."""
    share = gap / x
    logs = np.where(np.abs(share) < 0.5, np.log1p(np.maximum(share, -0.5)), np.log(expected / x))
    return np.asarray(x * (share - logs))


def _losses(shape: Floats, rate: Floats, counts: Floats) -> Floats:
    """The negative binomial's, in the saddle-point form of Loader (2000), which does not cancel."""
    y = np.maximum(counts, 1)
    total, gap = shape + y, (y * rate - shape) / (rate + 1)
    fit = _deviance(shape, total * rate / (rate + 1), gap) + _deviance(y, total / (rate + 1), -gap)
    rests = _stirling_rest(shape) + _stirling_rest(y) - _stirling_rest(total)
    loss = fit + rests + np.log(2 * np.pi * y * total / shape) / 2
    return np.where(counts > 0, loss, shape * np.log1p(1 / rate))


@forecasts.register
def _forecasts(
    model: GammaPoisson, xs: Integers, ys: Floats, rank: int | None = None, quick: bool = False
) -> Forecasts:
    visits, sums = earlier_sums(xs, np.ones(len(ys))), earlier_sums(xs, ys)
    shape, rate = model.shape + sums, model.rate + visits

    def losses_at(outcomes: Floats) -> Losses:
        losses = _losses(shape, rate, outcomes.T)
        gaps = np.abs(outcomes.T * rate - shape) / (rate + 1)
        return Losses(
            losses.T, np.transpose(8 * ROUNDING * (gaps + np.abs(losses) + 2 * _SERIES_FROM))
        )

    observed, mean = losses_at(ys[:, None]), shape / rate
    # A learner subtracts log gammas, or means, of about this size. Only its counts are kept.
    sizes = np.maximum(largest_so_far(np.maximum(shape + ys, rate)), mean)
    result = Forecasts(
        loss=observed.values[:, 0],
        loss_error=observed.errors[:, 0],
        parameters=scalar_moments(mean, mean * (1 + 1 / rate)),
        error=4 * ROUNDING * np.sqrt(1 + mean),
        losses_at=losses_at,
        condition=largest_so_far(sizes),
        conditioning=lambda: Conditioning.persistent(sizes),
        rigorous=False,
    )
    if quick or len(ys) > _CERTIFIED_ROWS or ys.sum() >= 2**53:
        return result

    def losses(_: int) -> list[arb]:
        rounds = zip(visits.tolist(), sums.tolist(), ys.tolist(), strict=True)
        return [
            _log_normaliser(model, n, s)
            - _log_normaliser(model, n + 1, s + y)
            + arb(y + 1).lgamma()
            for n, s, y in rounds
        ]

    return result.certified_by(refined(losses))


def _log_normaliser(model: GammaPoisson, visits: float, events: float) -> arb:
    """Of the Gamma density that so many visits and events leave."""
    shape = arb(model.shape) + events
    return shape.lgamma() - shape * (arb(model.rate) + visits).log()


@batch_loss.register
def _batch_loss(model: GammaPoisson, xs: Integers, ys: Floats) -> Enclosure:
    """One integral for each context."""
    context, counts = np.unique(xs, return_inverse=True)[1], np.unique(ys, return_counts=True)
    totals = zip(np.bincount(context).tolist(), np.bincount(context, ys).tolist(), strict=True)
    with precision(320):
        loss = total(
            _log_normaliser(model, 0, 0) - _log_normaliser(model, *pair) for pair in totals
        )
        loss += total(
            int(times) * arb(float(y) + 1).lgamma() for y, times in zip(*counts, strict=True)
        )
        return Enclosure.of(loss, rigorous=bool(ys.sum() < 2**53))
