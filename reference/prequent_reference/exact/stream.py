"""What exact Bayes does on a whole stream, for any model."""

from typing import Any

from ..models import BetaBernoulli, InputError, LinearGibbs, Model, SequenceModel, SpectralGP
from ..models.spectral import MOST_RANK
from ..models.validation import instance, whole
from . import batch, beta, conjugate, joint
from .enclosure import Enclosure
from .forecasts import CERTIFIED_OUTCOMES, forecasts
from .gibbs import answers as gibbs


def checked_rank(model: Model, rank: int | None) -> int | None:
    if rank is None:
        return None
    if not isinstance(model, SequenceModel | SpectralGP):
        raise InputError("rank", f"the {model.name} model has no rank-limited posterior")
    if isinstance(model, SequenceModel):
        return whole("rank", rank, low=0)
    return whole("rank", rank, high=MOST_RANK)


def losses(model: Model, xs: Any, ys: Any, rank: int | None = None) -> list[Enclosure]:
    """Each round's predictive loss (2): of exact Bayes, or of the posterior limited to `rank`."""
    instance("model", model, Model)
    xs, ys = model.rows(xs, ys)
    rank = checked_rank(model, rank)
    if not len(ys):
        return []
    if isinstance(model, BetaBernoulli):
        return beta.losses(model, xs, ys)
    said = forecasts(model, xs, ys, rank)
    pairs = zip(said.loss.tolist(), said.loss_error.tolist(), strict=True)
    return [Enclosure(loss, error, said.rigorous) for loss, error in pairs]


def total_loss(model: Model, xs: Any, ys: Any) -> Enclosure:
    """-log(Z_T) / eta, from one integral over all the data and not from the sum of `losses`."""
    instance("model", model, Model)
    xs, ys = model.rows(xs, ys)
    if not len(ys):
        return Enclosure(0.0)
    if isinstance(model, LinearGibbs):
        return gibbs.total_loss(model, xs, ys)
    if isinstance(model, SequenceModel):
        return conjugate.total_loss(model, xs, ys)
    if isinstance(model, BetaBernoulli):
        return beta.total_loss(model, xs, ys)
    assert isinstance(model, joint.Gaussian)
    if ys.size <= CERTIFIED_OUTCOMES:
        return joint.total_loss(model, xs, ys)
    return batch.total_loss(model, xs, ys)
