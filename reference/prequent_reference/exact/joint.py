"""The joint law of all outcomes of a Gaussian model, in ball arithmetic.

Nothing here is recursive: a filter's answers come from conditioning one large Gaussian vector.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from flint import arb, arb_mat

from ..models import Floats, KernelGP, LinearGaussian, Ridge, SpectralGP, StateSpace
from . import gp
from .balls import column, diagonal, eliminate, matrix, refined, root, square, total
from .enclosure import Enclosure
from .gaussian import conditioned, log_evidence

Linear: TypeAlias = Ridge | LinearGaussian | StateSpace
Gaussian: TypeAlias = Linear | KernelGP | SpectralGP


class Joint(NamedTuple):
    """Outcomes in order, a round's entries together."""

    mean: list[arb]
    cov: arb_mat


class Latent(NamedTuple):
    """The prior of the weights, or of the next state; and their covariance with the outcomes."""

    mean: arb_mat
    cov: arb_mat
    cross: arb_mat


def _linear(model: Linear, xs: Floats) -> tuple[Joint, Latent]:
    mean, cov = column(model.prior_mean), matrix(model.prior_cov)
    if not isinstance(model, StateSpace):
        design = matrix(xs)
        cross = cov * design.transpose()
        observed = design * cross + diagonal([model.noise_var] * len(xs))
        return Joint((design * mean).entries(), observed), Latent(mean, cov, cross)
    move, process, noise = map(matrix, (model.transition, model.process_cov, model.noise_cov))
    size, means = model.outputs, []
    observed, crosses = arb_mat(len(xs) * size, len(xs) * size), []
    for t, view in enumerate(map(matrix, xs)):
        means += (view * mean).entries()
        crosses.append(cov * view.transpose())
        for s, cross in enumerate(crosses):
            block = view * cross + noise if s == t else view * cross
            for i, j in np.ndindex(size, size):
                observed[t * size + i, s * size + j] = observed[s * size + j, t * size + i] = block[
                    i, j
                ]
        mean, cov = move * mean, move * cov * move.transpose() + process
        crosses = [move * cross for cross in crosses]
    stacked = arb_mat([row for cross in crosses for row in cross.transpose().tolist()])
    return Joint(means, observed), Latent(mean, cov, stacked.transpose())


def correlation(model: KernelGP, first: list[float], second: list[float]) -> arb:
    gap = total(square(arb(a) - b) for a, b in zip(first, second, strict=True))
    gap /= square(arb(model.lengthscale))
    if model.kernel == "rbf":
        return (-gap / 2).exp()
    a = root((3 if model.kernel == "matern32" else 5) * gap)
    return (1 + a + (a * a / 3 if model.kernel == "matern52" else 0)) * (-a).exp()


def outcomes(model: Gaussian, xs: Floats) -> Joint:
    if isinstance(model, SpectralGP):
        return Joint([arb(0)] * len(xs), gp.observed_covariance(model, xs))
    if isinstance(model, Ridge):  # With no dim x dim matrix, since dim may be in the thousands.
        design = matrix(xs)
        cov = design * design.transpose() * arb(model.prior_var)
        return Joint([arb(0)] * len(xs), cov + diagonal([model.noise_var] * len(xs)))
    if not isinstance(model, KernelGP):
        return _linear(model, xs)[0]
    points, cov = xs.tolist(), diagonal([arb(model.amplitude) + model.noise_var] * len(xs))
    for i, j in zip(*(ends.tolist() for ends in np.tril_indices(len(xs), -1)), strict=True):
        cov[i, j] = cov[j, i] = model.amplitude * correlation(model, points[i], points[j])
    return Joint([arb(0)] * len(xs), cov)


def residuals(law: Joint, ys: Floats) -> list[arb]:
    return [y - mean for y, mean in zip(ys.ravel().tolist(), law.mean, strict=True)]


def rounds(model: Gaussian, xs: Floats, ys: Floats) -> tuple[list[arb], list[arb], list[arb]]:
    """Each round's loss; and its predictive mean and covariance, flattened."""
    size, values = ys[0].size, ys.ravel().tolist()
    means: list[arb] = []
    covs: list[arb] = []

    def compute(_: int) -> list[arb]:
        law = outcomes(model, xs)
        *work, news = eliminate([*law.cov.tolist(), [*residuals(law, ys), arb(0)]], len(values))
        losses = []
        means.clear()
        covs.clear()
        for first in range(0, len(values), size):
            # Undo the conditioning of a round's entries on one another.
            own = range(first, first + size)
            shares = [[work[a][j] / work[j][j] for j in range(first, a + 1)] for a in own]
            for a, row in zip(own, shares, strict=True):
                means.append(
                    values[a] - total(s * e for s, e in zip(row, news[first:], strict=False))
                )
                covs.extend(
                    total(s * c for s, c in zip(row, work[b][first:], strict=False)) for b in own
                )
            terms = ((2 * arb.pi() * work[j][j]).log() + square(news[j]) / work[j][j] for j in own)
            losses.append(total(terms) / 2)
        return losses

    return refined(compute), means, covs


def total_loss(model: Gaussian, xs: Floats, ys: Floats) -> Enclosure:
    def compute(_: int) -> list[arb]:
        law = outcomes(model, xs)
        return [-log_evidence(law.cov, residuals(law, ys))]

    return Enclosure.of(refined(compute)[0])


def latent_posterior(model: Linear, xs: Floats, ys: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of the weights, or of the state at the next observation."""
    if not len(ys):
        return model.prior_mean, model.prior_cov

    def build() -> tuple[arb_mat, arb_mat, arb_mat, arb_mat, arb_mat]:
        law, prior = _linear(model, xs)
        return prior.mean, prior.cov, prior.cross, law.cov, column(residuals(law, ys))

    return conditioned(build)
