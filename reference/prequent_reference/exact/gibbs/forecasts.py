"""Forecasts of the Gibbs model, which are losses and nothing more."""

import numpy as np

from ...models import Floats, LinearGibbs
from ..forecasts import Forecasts, batch_loss, forecasts
from . import answers, grid

batch_loss.register(LinearGibbs, answers.total_loss)


@forecasts.register
def _forecasts(
    model: LinearGibbs, xs: Floats, ys: Floats, rank: int | None = None, quick: bool = False
) -> Forecasts:
    losses = (grid.recursive_losses if quick else answers.losses)(model, xs, ys)
    return Forecasts.of_losses(losses, np.ones(len(ys)))
