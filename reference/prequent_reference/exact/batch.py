"""The evidence of a long Gaussian stream from one float64 solve. Errors are estimates."""

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from ..models import Floats, InputError, KernelGP, SpectralGP, StateSpace
from . import kernels
from .enclosure import Enclosure
from .factored import MOST_DENSE, square_root
from .joint import Gaussian

_ROUNDING = 16 * np.finfo(float).eps
_MOST_FILTERED = 2000


def total_loss(model: Gaussian, xs: Floats, ys: Floats) -> Enclosure:
    limit = _MOST_FILTERED if isinstance(model, StateSpace) else MOST_DENSE
    if isinstance(model, StateSpace | KernelGP | SpectralGP) and ys.size > limit:
        raise InputError("ys", f"one batch is limited to {limit:,} outcomes, got {ys.size:,}")
    if isinstance(model, KernelGP | SpectralGP):
        noise = model.noise_var if isinstance(model, KernelGP) else model.noise_sd**2
        lower, left_out = kernels.gram(model, xs)
        cov = kernels.symmetric(lower) + noise * np.eye(len(ys))
        return _from_covariance(cov, ys, noise, left_out)
    if isinstance(model, StateSpace):
        mean, spread = _filter_law(model, xs)
        return _from_covariance(
            spread, ys.ravel() - mean, np.linalg.eigvalsh(model.noise_cov)[0], 0.0
        )
    sd = np.sqrt(model.noise_var)
    design, misses = xs @ square_root(model.prior_cov) / sd, (ys - xs @ model.prior_mean) / sd
    left, values, _ = np.linalg.svd(design, full_matrices=False)
    seen = left.T @ misses
    fit = ((misses - left @ seen) ** 2).sum() + (seen**2 / (1 + values**2)).sum()
    loss = (len(ys) * np.log(2 * np.pi * model.noise_var) + np.log1p(values**2).sum() + fit) / 2
    size = abs(loss) + len(ys) + (1 + values[0] / (1 + values[-1])) * np.sqrt(fit * misses @ misses)
    return Enclosure.estimate(loss, _ROUNDING * size)


def _from_covariance(cov: Floats, misses: Floats, noise: float, left_out: float) -> Enclosure:
    shift = _ROUNDING * np.trace(cov) + np.sqrt(len(cov)) * left_out
    solver = lu_factor(cov)
    fit = misses @ lu_solve(solver, misses)
    loss = (np.log(2 * np.pi * np.abs(solver[0].diagonal())).sum() + fit) / 2
    return Enclosure.estimate(loss, shift / noise * (len(cov) + fit))


def _filter_law(model: StateSpace, xs: Floats) -> tuple[Floats, Floats]:
    size, move = model.outputs, model.transition
    state, spread, cross = model.prior_mean, model.prior_cov, np.zeros((model.dim, 0))
    mean, lower = np.empty((len(xs), size)), np.zeros((len(xs) * size,) * 2)
    for t, view in enumerate(xs):
        cross = np.hstack((cross, spread @ view.T))
        mean[t], lower[t * size : (t + 1) * size, : (t + 1) * size] = view @ state, view @ cross
        state, spread, cross = (
            move @ state,
            move @ spread @ move.T + model.process_cov,
            move @ cross,
        )
    noise = np.kron(np.eye(len(xs)), model.noise_cov)
    return mean.ravel(), kernels.symmetric(lower) + noise
