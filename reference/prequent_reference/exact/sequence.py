"""Forecasts of the sequence model, from the integrals in `conjugate`."""

from dataclasses import replace

import numpy as np

from ..models import Floats, Integers, SequenceModel
from ..models.validation import whole
from . import conjugate
from .beta import earlier_sums
from .forecasts import Forecasts, batch_loss, checked_rank, forecasts, largest_so_far

batch_loss.register(SequenceModel, conjugate.total_loss)


@forecasts.register
def _forecasts(
    model: SequenceModel, xs: Integers, ys: Floats, rank: int | None = None, quick: bool = False
) -> Forecasts:
    with np.errstate(over="ignore"):
        strength = model.prior_scale * xs ** (1.0 + 2 * model.smoothness)
    strength += earlier_sums(xs, 1 + np.abs(ys))
    result = Forecasts.of_losses(conjugate.losses(model, xs, ys, rank), largest_so_far(strength))
    if model.family != "bernoulli":
        return result
    p = np.where(ys, np.exp(-result.loss), -np.expm1(-result.loss))
    return replace(result, parameters={"p": p})


@checked_rank.register
def _checked_rank(model: SequenceModel, rank: int) -> int:
    return whole("rank", rank, low=0)
