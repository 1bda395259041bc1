"""What exact Bayes says about each round of a stream.

Each model's module registers its own answers with the three functions here.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from ..models.base import Model, is_built_in
from ..models.validation import Floats, InputError
from .conditioning import Conditioning
from .enclosure import Enclosure

ROUNDING = float(np.finfo(float).eps)


class Losses(NamedTuple):
    values: Floats
    errors: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Forecasts:
    """Arrays with one entry a round.

    Attributes:
        loss, loss_error: The predictive loss at the outcome that was observed, and its error.
        parameters: Those of the predictive law, such as "mean", "var" or "p". A moment that does
            not exist is NaN.
        error: That of the parameters, in units of the sd, of the variance, or of min(p, 1 - p).
        losses_at: The losses at other outcomes, from an array with several of them a round.
        condition: The factor by which a learner's rounding can have been magnified so far.
        conditioning: Works out how much of that still bears on each round, if it can be less.
        magnitude: The largest outcome so far, in sds.
        surprise: How far the outcome is from the mean, in sds.
        rigorous: Whether `loss_error` is a bound, and not an estimate.
    """

    loss: Floats
    loss_error: Floats
    error: Floats
    condition: Floats
    rigorous: bool
    parameters: Mapping[str, Floats] = field(default_factory=dict)
    losses_at: Callable[[Floats], Losses] | None = None
    conditioning: Callable[[], Conditioning] | None = None
    magnitude: Floats | float = 1.0
    surprise: Floats | float = 0.0

    def certified_by(self, losses: Iterable[arb]) -> "Forecasts":
        """With the same losses from ball arithmetic in place of its own."""
        enclosed = [Enclosure.of(loss) for loss in losses]
        loss, radius = np.array([(value.mid, value.radius) for value in enclosed]).T
        return replace(self, loss=loss, loss_error=radius, rigorous=True)

    @classmethod
    def of_losses(cls, losses: list[Enclosure], condition: Floats) -> "Forecasts":
        loss, radius = np.array([(value.mid, value.radius) for value in losses]).T
        return cls(
            loss=loss,
            loss_error=radius,
            error=radius / np.clip(loss, 1e-300, 1) + 4 * ROUNDING,
            condition=condition,
            rigorous=all(value.rigorous for value in losses),
        )


@singledispatch
def forecasts(
    model: Model, xs: Any, ys: Floats, rank: int | None = None, quick: bool = False
) -> Forecasts:
    """For validated rows, at least one. `quick` prefers float64 wherever there is a choice."""
    raise _not_built_in(model)


@singledispatch
def batch_loss(model: Model, xs: Any, ys: Floats) -> Enclosure:
    """-log of the evidence, from all the validated rows at once and never from `forecasts`."""
    if is_built_in(type(model)):
        raise InputError("model", f"the predictions of {model.name} are not those of one joint law")
    raise _not_built_in(model)


def has_evidence(model: Model) -> bool:
    """Whether its losses telescope, so that there is a `batch_loss`."""
    return type(model) in batch_loss.registry


@singledispatch
def checked_rank(model: Model, rank: int) -> int:
    raise InputError("rank", f"the {model.name} model has no rank-limited posterior")


def _not_built_in(model: Model) -> InputError:
    return InputError("model", f"{model.name} is not built in; its own formula is its reference")


def largest_so_far(values: Floats) -> Floats:
    """As a condition number: it starts at 1, and never falls."""
    return np.maximum.accumulate(np.maximum(values, 1))


def falls(log_evidences: list[arb]) -> list[arb]:
    """Each round's loss, from the log evidence after each round: the identity (5)."""
    return [before - after for before, after in itertools.pairwise([arb(0), *log_evidences])]


def scalar_moments(mean: Floats, var: Floats) -> dict[str, Floats]:
    """As `Forecasts.parameters` holds them."""
    return {"mean": mean[:, None], "var": var[:, None, None]}


def log_sum(logs: Floats, axis: int = -1) -> Floats:
    """It is minus infinity where every term is."""
    top = np.maximum(logs.max(axis=axis, keepdims=True), -np.finfo(float).max)
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis))
