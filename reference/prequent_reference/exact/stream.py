"""What exact Bayes does on a whole stream, for any model."""

from typing import Any

from ..models import InputError, LinearGibbs, Model, SequenceModel, SpectralGP
from ..models.validation import instance, whole
from . import conjugate, gp
from .enclosure import Enclosure
from .gaussian import losses_of
from .gibbs import answers as gibbs


def checked_rank(model: Model, rank: int | None) -> int | None:
    if rank is None:
        return None
    if not isinstance(model, SequenceModel | SpectralGP):
        raise InputError("rank", f"the {model.name} model has no rank-limited posterior")
    return whole("rank", rank, low=0 if isinstance(model, SequenceModel) else 1)


def losses(model: Model, xs: Any, ys: Any, rank: int | None = None) -> list[Enclosure]:
    """Each round's predictive loss (2): of exact Bayes, or of the posterior limited to `rank`."""
    instance("model", model, Model)
    xs, ys = model.rows(xs, ys)
    rank = checked_rank(model, rank)
    if isinstance(model, LinearGibbs):
        return gibbs.losses(model, xs, ys)
    if isinstance(model, SequenceModel):
        return conjugate.losses(model, xs, ys, rank)
    assert isinstance(model, SpectralGP)
    return losses_of(gp.round_moments(model, xs, ys, rank), ys.tolist())


def total_loss(model: Model, xs: Any, ys: Any) -> Enclosure:
    """-log(Z_T) / eta, from one integral over all the data and not from the sum of `losses`."""
    instance("model", model, Model)
    xs, ys = model.rows(xs, ys)
    if isinstance(model, LinearGibbs):
        return gibbs.total_loss(model, xs, ys)
    if isinstance(model, SequenceModel):
        return conjugate.total_loss(model, xs, ys)
    assert isinstance(model, SpectralGP)
    return gp.total_loss(model, xs, ys)
