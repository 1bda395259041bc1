"""The longest stream that each reference takes on. Each limit is about a minute of work."""

from prequent_reference.exact.gibbs.regions import MOST_DIM
from prequent_reference.models import (
    BetaBernoulli,
    InputError,
    KernelGP,
    LinearGibbs,
    Model,
    Ridge,
    SequenceModel,
    SpectralGP,
    StateSpace,
)

_ROWS = {BetaBernoulli: 5_000_000, SequenceModel: 200_000, StateSpace: 200_000, KernelGP: 5000}
_MOST_FEATURES = 20_000
_GIBBS_ROWS = {1: 20_000, 2: 5000, 3: 500}


def most_rows(model: Model, rank: int | None) -> int:
    if isinstance(model, LinearGibbs):
        if model.dim > MOST_DIM:
            raise InputError("model", f"the Gibbs reference stops at dimension {MOST_DIM}")
        return _GIBBS_ROWS[model.dim]
    if isinstance(model, SpectralGP) and rank is None:
        return _ROWS[KernelGP]
    features = rank or getattr(model, "dim", 1)
    if isinstance(model, Ridge | KernelGP) and features > _MOST_FEATURES:
        raise InputError("dim", f"is {features:,}, and the limit is {_MOST_FEATURES:,}")
    return _ROWS.get(
        type(model), min(2_000_000, 20_000_000 // features, 2_000_000_000 // features**2)
    )
