"""The Beta-Bernoulli model, which needs only counting."""

import numpy as np
from flint import arb

from ..models import BetaBernoulli, Floats, Integers
from .balls import precision, total
from .enclosure import Enclosure


def earlier_sums(xs: Integers, values: Floats) -> Floats:
    """For each round, the sum of `values` over the earlier rounds with the same x."""
    order = np.argsort(xs, kind="stable")
    running = np.cumsum(values[order]) - values[order]
    result = np.empty(len(xs))
    result[order] = running - running[np.searchsorted(xs[order], xs[order])]
    return result


def chances(model: BetaBernoulli, xs: Integers, ys: Floats) -> tuple[Floats, Floats]:
    """Each round's probability of a 1 and of a 0, to three roundings."""
    ones, zeros = model.alpha + earlier_sums(xs, ys), model.beta + earlier_sums(xs, 1 - ys)
    return ones / (ones + zeros), zeros / (ones + zeros)


def losses(model: BetaBernoulli, xs: Integers, ys: Floats) -> list[Enclosure]:
    counts = zip(earlier_sums(xs, ys).tolist(), earlier_sums(xs, 1 - ys).tolist(), strict=True)
    with precision():
        odds = [(arb(model.beta) + zeros) / (arb(model.alpha) + ones) for ones, zeros in counts]
        return [Enclosure.of((r if y else 1 / r).log1p()) for r, y in zip(odds, ys, strict=True)]


def total_loss(model: BetaBernoulli, xs: Integers, ys: Floats) -> Enclosure:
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
