"""The Beta-Bernoulli model, which needs only counting."""

import numpy as np
from flint import arb

from ..models import BetaBernoulli, Floats, Integers
from .balls import precision, total
from .enclosure import Enclosure
from .forecasts import ROUNDING, Forecasts, batch_loss, forecasts, largest_so_far


def earlier_sums(xs: Integers, values: Floats) -> Floats:
    """For each round, the sum of `values` over the earlier rounds with the same x."""
    order = np.argsort(xs, kind="stable")
    running = np.cumsum(values[order], axis=0) - values[order]
    result = np.empty(values.shape)
    result[order] = running - running[np.searchsorted(xs[order], xs[order])]
    return result


@forecasts.register
def _forecasts(
    model: BetaBernoulli, xs: Integers, ys: Floats, rank: int | None = None, quick: bool = False
) -> Forecasts:
    counts = earlier_sums(xs, ys), earlier_sums(xs, 1 - ys)
    ones, zeros = model.alpha + counts[0], model.beta + counts[1]
    error = np.full(len(ys), 4 * ROUNDING)
    if quick:
        loss = -np.log(np.where(ys, ones, zeros) / (ones + zeros))
        loss_error = error * (1 + loss)
    else:
        loss, loss_error = np.array(
            [(one.mid, one.radius) for one in _losses(model, ys, *counts)]
        ).T
    return Forecasts(
        loss=loss,
        loss_error=loss_error,
        parameters={"p": ones / (ones + zeros)},
        error=error,
        condition=largest_so_far(ones + zeros),
        rigorous=not quick,
    )


def _losses(model: BetaBernoulli, ys: Floats, ones: Floats, zeros: Floats) -> list[Enclosure]:
    counts = zip(ones.tolist(), zeros.tolist(), strict=True)
    with precision():
        odds = [(arb(model.beta) + zero) / (arb(model.alpha) + one) for one, zero in counts]
        return [Enclosure.of((r if y else 1 / r).log1p()) for r, y in zip(odds, ys, strict=True)]


@batch_loss.register
def _batch_loss(model: BetaBernoulli, xs: Integers, ys: Floats) -> Enclosure:
    """From ratios of Beta functions."""

    def log_beta(ones: float, zeros: float) -> arb:
        a, b = arb(model.alpha) + ones, arb(model.beta) + zeros
        return a.lgamma() + b.lgamma() - (a + b).lgamma()

    context = np.unique(xs, return_inverse=True)[1]
    counts = zip(
        np.bincount(context, ys).tolist(), np.bincount(context, 1 - ys).tolist(), strict=True
    )
    with precision(320):
        return Enclosure.of(total(log_beta(0, 0) - log_beta(*pair) for pair in counts))
