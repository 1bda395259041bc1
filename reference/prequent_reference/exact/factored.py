"""Gaussian predictions in float64, for long streams. Errors are estimates, held to Arb in tests.

The condition number of a round bounds how much rounding can be magnified by then: the largest
product, so far, of the posterior's variance and the information in the data. On a short stream it
is 1 + prior variance x |X|^2 / noise variance. On a long and well-spread one it stops growing.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular

from ..models import Floats, InputError, KernelGP, LinearGaussian, Ridge, SpectralGP, StateSpace
from . import kernels
from .conditioning import MEMORY, Conditioning, FilterStep, of_filter, of_regression, triangle

MOST_DENSE = 10_000
_ROUNDING = 16 * np.finfo(float).eps


class Moments(NamedTuple):
    """`error` is in units of the sd, and of the variance, per sd of the largest outcome."""

    mean: Floats
    cov: Floats
    condition: Floats
    error: Floats
    conditioning: Callable[[], Conditioning] | None = None


def square_root(cov: Floats) -> Floats:
    """A factor that keeps the relative accuracy of small variances, and allows zero ones."""
    scales = np.sqrt(np.abs(np.diag(cov)))
    units = np.where(scales > 0, scales, 1.0)
    values, vectors = np.linalg.eigh(cov / np.outer(units, units))
    return np.array(scales[:, None] * vectors * np.sqrt(np.maximum(values, 0)))


def bures_gap(first: Floats, second: Floats) -> Floats:
    """A matrix whose norm is the Bures distance between the covariances with these factors.

    This is Procrustes' form, which does not cancel.
    """
    left, _, right = np.linalg.svd(second.T @ first)
    return np.asarray(first - second @ left @ right)


def regression(design: Callable[[slice], Floats], dim: int, ys: Floats) -> Moments:
    """Unit prior and unit noise. A block of rounds is conditioned at once, by one QR."""
    mean, var, condition = np.empty((3, len(ys)))
    state: Floats = np.eye(dim + 1)
    mass, block = 0.0, max(48, dim // 2)
    for start in range(0, len(ys), block):
        part = slice(start, start + block)
        rows, inverse = design(part), lapack.dtrtri(state[:dim, :dim])[0]
        spread = rows @ inverse
        root = triangle(np.vstack((spread.T, np.eye(len(rows)))))
        news = lapack.dtrtrs(root, ys[part] - spread @ state[:dim, dim], trans=1)[0]
        mean[part], var[part] = ys[part] - news * root.diagonal(), root.diagonal() ** 2
        masses = mass + np.cumsum((rows**2).sum(axis=1))
        condition[part], mass = 1 + min(1.0, (inverse**2).sum()) * masses, masses[-1]
        state = triangle(np.vstack((np.column_stack((rows, ys[part])), state)))
    condition = np.maximum.accumulate(condition)
    growth = np.sqrt(condition + np.arange(len(ys)) / block)
    return Moments(mean, var, condition, _ROUNDING * growth)


def _scalar(mean: Floats, var: Floats, like: Moments) -> Moments:
    return like._replace(mean=mean[:, None], cov=var[:, None, None])


def linear(model: Ridge | LinearGaussian, xs: Floats, ys: Floats) -> Moments:
    if isinstance(model, Ridge) and 4 * len(xs) < model.dim:
        # The prior is the same in every basis, so one that the rows span will do.
        return linear(model.replace(dim=len(xs)), triangle(xs.T).T, ys)
    sd, expected = np.sqrt(model.noise_var), xs @ model.prior_mean
    factor = square_root(model.prior_cov) / sd
    unit = regression(lambda part: xs[part] @ factor, model.dim, (ys - expected) / sd)
    unit = unit._replace(conditioning=partial(of_regression, xs, factor, unit.cov))
    return _scalar(expected + sd * unit.mean, model.noise_var * unit.cov, unit)


def sparse(model: SpectralGP, xs: Floats, ys: Floats, rank: int) -> Moments:
    (eigenvalues, beyond), sd = kernels.spectrum(model, rank), model.noise_sd
    tails = np.full(len(ys), beyond)

    def design(part: slice) -> Floats:
        values = kernels.features(model, rank | 1, xs[part]) * np.sqrt(eigenvalues)
        tails[part] += (values[:, rank:] ** 2).sum(axis=1)
        return np.array(values[:, :rank] / sd)

    def conditioning() -> Conditioning:
        rows = kernels.features(model, rank | 1, xs)[:, :rank] / sd
        return of_regression(rows, np.diag(np.sqrt(eigenvalues[:rank])), unit.cov)

    unit = regression(design, rank, ys / sd)._replace(conditioning=conditioning)
    return _scalar(sd * unit.mean, sd**2 * unit.cov + tails, unit)


def dense_root(model: KernelGP | SpectralGP, xs: Floats) -> tuple[Floats, float, float]:
    """The lower Cholesky factor of K + noise, the noise, and what the kernel leaves out."""
    if len(xs) > MOST_DENSE:
        raise InputError("xs", f"an exact GP is limited to {MOST_DENSE:,} rows, got {len(xs):,}")
    noise = model.noise_var if isinstance(model, KernelGP) else model.noise_sd**2
    cov, left_out = kernels.gram(model, xs)
    cov[np.diag_indices(len(xs))] += noise
    try:
        return cholesky(cov.T, overwrite_a=True, check_finite=False).T, noise, left_out
    except np.linalg.LinAlgError:
        raise InputError("model", "its noise is too small for float64 on this many rows") from None


def dense(model: KernelGP | SpectralGP, xs: Floats, ys: Floats) -> Moments:
    root, noise, left_out = dense_root(model, xs)
    news = solve_triangular(root, ys, lower=True, check_finite=False)
    rounds, sds = np.arange(1, len(ys) + 1), root.diagonal().copy()
    condition = 1 + rounds * (sds[0] ** 2 - noise) / noise
    error = _ROUNDING * condition + np.sqrt(rounds) * left_out / noise
    return Moments((ys - news * sds)[:, None], (sds**2)[:, None, None], condition, error)


def filtering(model: StateSpace, xs: Floats, ys: Floats) -> Moments:
    """The array form of the Kalman filter: one QR a round corrects and advances the factor."""
    size, dim, move = model.outputs, model.dim, model.transition
    mean, root = model.prior_mean, square_root(model.prior_cov).T
    means, roots, spreads = np.empty(ys.shape), np.empty((len(ys), size, size)), np.empty(len(ys))
    array = np.zeros((size + 2 * dim, size + dim))
    array[:size, :size] = square_root(model.noise_cov).T
    array[size + dim :, size:] = square_root(model.process_cov).T
    for t, view in enumerate(xs):
        array[size : size + dim, :size], array[size : size + dim, size:] = (
            root @ view.T,
            root @ move.T,
        )
        means[t], spreads[t], solved = view @ mean, np.vdot(root, root), triangle(array)
        roots[t], root = solved[:size, :size], solved[size:, size:]
        mean = (
            move @ mean
            + lapack.dtrtrs(roots[t], ys[t] - means[t], trans=1)[0] @ solved[:size, size:]
        )
    memory = np.minimum(np.arange(1, len(ys) + 1), MEMORY)
    information = (xs**2).sum(axis=(1, 2)) / np.linalg.eigvalsh(model.noise_cov)[0]
    rough = np.linalg.cond(model.noise_cov) + memory * spreads * information
    condition = np.maximum.accumulate(rough)
    error = _ROUNDING * np.sqrt(condition + np.arange(len(ys)))

    def conditioning() -> Conditioning:
        noise, process = square_root(model.noise_cov).T, square_root(model.process_cov).T
        steps = (FilterStep(view, noise, move, process) for view in xs)
        return of_filter(square_root(model.prior_cov).T, steps, rough)

    return Moments(means, roots.transpose(0, 2, 1) @ roots, condition, error, conditioning)
