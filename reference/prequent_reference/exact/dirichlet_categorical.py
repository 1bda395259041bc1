"""The Dirichlet-categorical model, which needs only counting."""

from collections import Counter

import numpy as np
from flint import arb

from ..models import DirichletCategorical, Floats, Integers
from .balls import precision, total
from .beta import earlier_sums
from .enclosure import Enclosure
from .forecasts import ROUNDING, Forecasts, batch_loss, forecasts, largest_so_far

_CERTIFIED_ROWS = 100_000


@forecasts.register
def _forecasts(
    model: DirichletCategorical,
    xs: Integers,
    ys: Floats,
    rank: int | None = None,
    quick: bool = False,
) -> Forecasts:
    rounds, labels = np.arange(len(ys)), ys.astype(int)
    counts = earlier_sums(xs, 1.0 * (labels[:, None] == np.arange(model.labels)))
    weights = model.concentration + counts
    p = weights / (strength := weights.sum(axis=1))[:, None]
    loss, error = (
        -np.log(p[rounds, labels]),
        np.full(len(ys), (4 + np.log2(model.labels)) * ROUNDING),
    )
    result = Forecasts(
        loss=loss,
        loss_error=error * (1 + loss),
        parameters={"p": p[:, 1] if model.labels == 2 else p},
        error=error,
        condition=largest_so_far(strength),
        rigorous=False,
    )
    if quick or len(ys) > _CERTIFIED_ROWS:
        return result
    with precision():
        prior = [arb(entry) for entry in model.concentration.tolist()]
        seen = zip(
            labels.tolist(),
            counts[rounds, labels].tolist(),
            counts.sum(axis=1).tolist(),
            strict=True,
        )
        whole = total(prior)
        return result.certified_by(
            ((whole + visits) / (prior[y] + same)).log() for y, same, visits in seen
        )


@batch_loss.register
def _batch_loss(model: DirichletCategorical, xs: Integers, ys: Floats) -> Enclosure:
    """From ratios of multivariate Beta functions."""

    def log_rising(base: arb, count: int) -> arb:
        return (base + count).lgamma() - base.lgamma()

    cells = Counter(zip(xs.tolist(), ys.astype(int).tolist(), strict=True))
    with precision(320):
        prior = [arb(entry) for entry in model.concentration.tolist()]
        loss = total(log_rising(total(prior), visits) for visits in Counter(xs.tolist()).values())
        return Enclosure.of(loss - total(log_rising(prior[y], n) for (_, y), n in cells.items()))
