"""The Gamma-Poisson model, which needs only counting."""

import numpy as np
from flint import arb
from scipy.special import gammaln

from ..models import Floats, GammaPoisson, Integers
from .balls import precision, refined, total
from .beta import earlier_sums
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


@forecasts.register
def _forecasts(
    model: GammaPoisson, xs: Integers, ys: Floats, rank: int | None = None, quick: bool = False
) -> Forecasts:
    visits, sums = earlier_sums(xs, np.ones(len(ys))), earlier_sums(xs, ys)
    shape, rate = model.shape + sums, model.rate + visits

    def losses_at(outcomes: Floats) -> Losses:
        counts = outcomes.T
        gammas = gammaln(shape), gammaln(counts + 1), -gammaln(shape + counts)
        terms = *gammas, shape * np.log1p(1 / rate), counts * np.log1p(rate)
        sizes = sum(np.abs(term) for term in terms) + 1
        return Losses(np.transpose(sum(terms)), np.transpose(4 * ROUNDING * sizes))

    observed, mean = losses_at(ys[:, None]), shape / rate
    result = Forecasts(
        loss=observed.values[:, 0],
        loss_error=observed.errors[:, 0],
        parameters=scalar_moments(mean, mean * (1 + 1 / rate)),
        error=4 * ROUNDING * np.sqrt(1 + mean),
        losses_at=losses_at,
        # A learner subtracts log gammas, or means, of about this size.
        condition=largest_so_far(np.max([shape + ys, rate, mean], axis=0)),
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
