"""Conditioning a jointly Gaussian vector, in ball arithmetic."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from flint import arb, arb_mat

from ..models import Floats
from .balls import column, eliminate, midpoints, normal_loss, precision, refined
from .enclosure import Enclosure


class Prediction(NamedTuple):
    """A Normal predictive law; `var` includes the noise."""

    mean: Enclosure
    var: Enclosure


def innovations(cov: arb_mat, ys: Sequence[float]) -> list[tuple[arb, arb]]:
    """The mean and variance of each centred variable, given the values of those before it."""
    size = len(ys)
    work = eliminate([*cov.tolist(), [*map(arb, ys), arb(0)]], size)
    return [(ys[t] - work[size][t], work[t][t]) for t in range(size)]


def log_evidence(cov: arb_mat, residuals: Sequence[float] | Sequence[arb]) -> arb:
    """The joint log density, by Arb's own determinant and solver."""
    if not residuals:
        return arb(0)
    vector = column(residuals)
    quadratic = (vector.transpose() * cov.solve(vector, nonstop=True))[0, 0]
    return -(len(residuals) * (2 * arb.pi()).log() + cov.det().log() + quadratic) / 2


def refined_moments(compute: Callable[[], list[tuple[arb, arb]]]) -> list[tuple[arb, arb]]:
    """Raise the precision until each mean is tight beside its sd, and each variance itself."""
    latest: list[tuple[arb, arb]] = []

    def widths(_: int) -> list[arb]:
        latest[:] = compute()
        return [part for mean, var in latest for part in (mean / var.sqrt(), var.log())]

    refined(widths)
    return latest


def conditioned(
    build: Callable[[], tuple[arb_mat, arb_mat, arb_mat, arb_mat, arb_mat]],
) -> tuple[Floats, Floats]:
    """The mean and covariance of a latent vector, given some outcomes.

    `build` returns its prior mean and covariance, its covariance with the outcomes, their own
    covariance, and their misses from their mean.
    """

    def compute(_: int) -> list[arb]:
        mean, cov, cross, observed, misses = build()
        gain = observed.solve(cross.transpose(), nonstop=True).transpose()
        return [*(mean + gain * misses).entries(), *(cov - gain * cross.transpose()).entries()]

    values = midpoints(column(refined(compute)))[:, 0]
    size = math.isqrt(len(values))
    return values[:size], values[size:].reshape(size, size)


def predictions_of(moments: list[tuple[arb, arb]]) -> list[Prediction]:
    return [Prediction(Enclosure.of(mean), Enclosure.of(var)) for mean, var in moments]


def losses_of(moments: list[tuple[arb, arb]], ys: Sequence[float]) -> list[Enclosure]:
    with precision():
        return [Enclosure.of(normal_loss(y, *law)) for y, law in zip(ys, moments, strict=True)]
