"""What exact Bayes does on a whole stream, for any built-in model."""

from typing import Any

from ..models.base import Model
from ..models.validation import instance
from .enclosure import Enclosure
from .forecasts import batch_loss, checked_rank, forecasts


def losses(model: Model, xs: Any, ys: Any, rank: int | None = None) -> list[Enclosure]:
    """Each round's predictive loss: -log of the density of y, given x and the rounds before.

    Args:
        model: A built-in model.
        xs, ys: The inputs and outcomes, one row a round.
        rank: For the sequence and GP models, use the posterior limited to this rank.
    """
    instance("model", model, Model)
    xs, ys = model.rows(xs, ys)
    rank = None if rank is None else checked_rank(model, rank)
    if not len(ys):
        return []
    answer = forecasts(model, xs, ys, rank)
    pairs = zip(answer.loss.tolist(), answer.loss_error.tolist(), strict=True)
    return [Enclosure(loss, error, answer.rigorous) for loss, error in pairs]


def total_loss(model: Model, xs: Any, ys: Any) -> Enclosure:
    """-log of the evidence, from one integral over all the data and not from the sum of `losses`.

    For a Gibbs model it is divided by eta.

    Args:
        model: A built-in model.
        xs, ys: The inputs and outcomes, one row a round.
    """
    instance("model", model, Model)
    xs, ys = model.rows(xs, ys)
    return batch_loss(model, xs, ys) if len(ys) else Enclosure(0.0)
