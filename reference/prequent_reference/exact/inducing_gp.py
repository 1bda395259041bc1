"""The sparse GP of Titsias. Its posterior is that of a GP whose kernel passes through the inducing
points; what that kernel misses of the prior is added to each predictive variance."""

from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat
from scipy.linalg import cholesky, solve_triangular

from ..models import Floats, InducingGP, InputError, KernelGP
from . import factored, kernels
from .balls import column, diagonal
from .forecasts import ROUNDING, Forecasts, forecasts
from .gaussian import conditioned, innovations, losses_of, refined_moments
from .joint import correlation
from .normal import from_moments, rounded_moments

_CERTIFIED_ROWS, _CERTIFIED_POINTS = 64, 64


def full_model(model: InducingGP) -> KernelGP:
    shared = {
        name: getattr(model, name) for name in ("kernel", "lengthscale", "amplitude", "noise_var")
    }
    return KernelGP(**shared, dim=model.dim)


class Basis(NamedTuple):
    """Features whose weights are independent and standard under the prior."""

    model: InducingGP
    root: Floats

    @classmethod
    def of(cls, model: InducingGP) -> "Basis":
        gram = kernels.stationary(full_model(model), model.inducing, model.inducing)
        try:
            return cls(model, cholesky(gram + model.jitter * np.eye(len(gram)), lower=True))
        except np.linalg.LinAlgError:
            raise InputError("jitter", "is too small for inducing points this close") from None

    def features(self, xs: Floats) -> Floats:
        cross = kernels.stationary(full_model(self.model), self.model.inducing, xs)
        return np.asarray(solve_triangular(self.root, cross, lower=True).T)


def _estimated(model: InducingGP, xs: Floats, ys: Floats) -> factored.Moments:
    basis, sd = Basis.of(model), np.sqrt(model.noise_var)
    features = basis.features(xs)
    unit = factored.regression(lambda part: features[part] / sd, len(basis.root), ys / sd)
    missed = np.maximum(model.amplitude - (features**2).sum(axis=1), 0)
    # A learner may well invert the Gram matrix, and then the precision that is built on it.
    closeness = float(np.linalg.cond(basis.root)) ** 2
    condition = closeness * np.maximum(unit.condition, 1 + model.amplitude / model.noise_var)
    error = unit.error + 4 * ROUNDING * closeness * (
        np.sqrt(unit.condition) + model.amplitude / sd**2
    )
    var = sd**2 * unit.cov + missed
    return factored.Moments(sd * unit.mean[:, None], var[:, None, None], condition, error)


def _covariances(model: InducingGP, first: Floats, second: Floats) -> arb_mat:
    full, others = full_model(model), second.tolist()
    return arb_mat(
        [[model.amplitude * correlation(full, a, b) for b in others] for a in first.tolist()]
    )


def _joint(model: InducingGP, xs: Floats) -> tuple[arb_mat, arb_mat, arb_mat]:
    """The covariance of the inducing values, theirs with the outcomes, and that of the outcomes."""
    points = model.inducing
    gram = _covariances(model, points, points) + diagonal([model.jitter] * len(points))
    cross = _covariances(model, points, xs)
    through = cross.transpose() * gram.solve(cross, nonstop=True)
    return gram, cross, through + diagonal([model.noise_var] * len(xs))


@forecasts.register
def _forecasts(
    model: InducingGP, xs: Floats, ys: Floats, rank: int | None = None, quick: bool = False
) -> Forecasts:
    estimated = _estimated(model, xs, ys)
    if quick or len(ys) > _CERTIFIED_ROWS or len(model.inducing) > _CERTIFIED_POINTS:
        return from_moments(estimated, ys)

    def compute() -> list[tuple[arb, arb]]:
        cov, prior = _joint(model, xs)[2], arb(model.amplitude) + model.noise_var
        laws = innovations(cov, ys.tolist())
        return [(mean, var + prior - cov[t, t]) for t, (mean, var) in enumerate(laws)]

    laws = refined_moments(compute)
    mean, cov, error = rounded_moments([m for m, _ in laws], [v for _, v in laws], len(ys))
    moments = factored.Moments(mean, cov, estimated.condition, error)
    return from_moments(moments, ys, losses_of(laws, ys.tolist()))


def inducing_values(model: InducingGP, xs: Floats, ys: Floats) -> tuple[Floats, Floats]:
    """The posterior mean and covariance of the function at the inducing points."""
    size = len(model.inducing)
    if not len(ys):
        root = Basis.of(model).root
        return np.zeros(size), root @ root.T

    def build() -> tuple[arb_mat, arb_mat, arb_mat, arb_mat, arb_mat]:
        return arb_mat(size, 1), *_joint(model, xs), column(ys)

    return conditioned(build)
