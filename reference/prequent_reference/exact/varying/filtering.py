"""The float64 reference for long streams: a square-root filter, run on many stretches at once.

Each stretch is first summed up as a function of the state at its start (Sarkka and
Garcia-Fernandez, 2021), which tells where the next one starts. The filter then runs from those
starts. The gap between its end and the next stretch's start is a measured error.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...models import Floats, VaryingStateSpace
from ...models.varying_state_space import Step, unpacked
from ..conditioning import MEMORY, Conditioning, FilterStep, of_filter
from ..factored import Moments
from ..forecasts import ROUNDING

# Up to here one pass in order is as quick. Past this gap, it is the only one to trust.
_ONE_STRETCH, _LARGEST_GAP = 2000, 1e-11


class States(NamedTuple):
    """Normal laws, with a leading axis of stretches."""

    mean: Floats
    cov: Floats


def roots(covs: Floats) -> Floats:
    """R with R'R = cov for each of a stack, which may be singular."""
    if len(covs) > 1 and (covs == covs[0]).all():
        return np.broadcast_to(roots(covs[:1]), covs.shape)
    scales = np.sqrt(np.abs(np.diagonal(covs, axis1=1, axis2=2)))
    units = np.where(scales > 0, scales, 1.0)
    values, vectors = np.linalg.eigh(covs / (units[:, :, None] * units[:, None]))
    return np.asarray(np.sqrt(np.maximum(values, 0))[:, :, None] * vectors.mT * scales[:, None])


def _apply(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray((matrices @ vectors[..., None])[..., 0])


def _without_gaps(step: Step, ys: Floats) -> tuple[Floats, Floats, Floats]:
    """A missing entry becomes a 0 that is pure noise, which teaches nothing."""
    seen = ~np.isnan(ys)
    noise = np.where(seen[:, :, None] & seen[:, None], step.noise_cov, np.eye(ys.shape[1]))
    return step.observation * seen[:, :, None], noise, np.where(seen, ys, 0.0)


def _starts(model: VaryingStateSpace, xs: Floats, ys: Floats) -> States:
    """`xs` and `ys` have the axes round within a stretch, and stretch."""
    count, dim = xs.shape[1], model.dim
    # Given a start s, the state is N(slope s + mean, cov), and s has the likelihood of a normal
    # law with this precision and pull.
    slope = np.repeat(np.eye(dim)[None], count, axis=0)
    (mean, pull), (cov, precision) = np.zeros((2, count, dim)), np.zeros((2, count, dim, dim))
    for rows, outcomes in zip(xs, ys, strict=True):
        step = unpacked(rows, dim, model.outputs)
        (view, noise, y), move = _without_gaps(step, outcomes), step.transition
        inverse = np.linalg.inv(view @ cov @ view.mT + noise)
        gain, seen, miss = cov @ view.mT @ inverse, view @ slope, y - _apply(view, mean)
        precision, pull = (
            precision + seen.mT @ inverse @ seen,
            pull + _apply(seen.mT @ inverse, miss),
        )
        kept, gain = move @ (np.eye(dim) - gain @ view), move @ gain
        slope, mean = kept @ slope, _apply(move, mean) + _apply(gain, miss) + step.shift
        cov = kept @ cov @ kept.mT + gain @ noise @ gain.mT + step.process_cov
    means, covs = [model.prior_mean], [model.prior_cov]
    for k in range(count - 1):
        through = slope[k] @ np.linalg.inv(np.eye(dim) + covs[k] @ precision[k])
        means.append(through @ (means[k] + covs[k] @ pull[k]) + mean[k])
        covs.append(through @ covs[k] @ slope[k].T + cov[k])
    return States(np.array(means), np.array(covs))


def _filtered(
    model: VaryingStateSpace, xs: Floats, ys: Floats, start: States
) -> tuple[States, Floats, States]:
    """Each round's predictions and trace of the state's covariance; and the last states."""
    size, dim = model.outputs, model.dim
    mean, root = start.mean, roots(start.cov)
    predicted = States(np.empty(ys.shape), np.empty((*ys.shape, size)))
    spreads, array = np.empty(ys.shape[:2]), np.zeros((len(mean), size + 2 * dim, size + dim))
    for t, (rows, outcomes) in enumerate(zip(xs, ys, strict=True)):
        step = unpacked(rows, dim, size)
        seen = root @ step.observation.mT
        predicted.mean[t], predicted.cov[t] = (
            _apply(step.observation, mean),
            seen.mT @ seen + step.noise_cov,
        )
        spreads[t] = (root**2).sum(axis=(1, 2))
        view, noise, y = _without_gaps(step, outcomes)
        array[:, :size, :size] = np.linalg.cholesky(noise).mT
        array[:, size : size + dim] = root @ np.concatenate((view, step.transition), axis=1).mT
        array[:, size + dim :, size:] = roots(step.process_cov)
        solved = np.asarray(np.linalg.qr(array, mode="r"))
        news = np.linalg.solve(solved[:, :size, :size].mT, (y - _apply(view, mean))[:, :, None])
        mean = (
            _apply(step.transition, mean)
            + step.shift
            + (solved[:, :size, size:].mT @ news)[:, :, 0]
        )
        root = solved[:, size:, size:]
    return predicted, spreads, States(mean, root.mT @ root)


def _gap(ends: States, starts: States) -> float:
    """Between each stretch's end and the next one's start, relative to the state's size."""
    sds = np.sqrt(np.diagonal(ends.cov[:-1], axis1=1, axis2=2))
    sds = np.maximum(sds, 1e-3 * sds.max(initial=1e-100))
    means = np.abs(ends.mean[:-1] - starts.mean[1:]) / (
        sds + np.abs(ends.mean[:-1]).max(axis=1, keepdims=True)
    )
    covs = np.abs(ends.cov[:-1] - starts.cov[1:]) / (sds[:, :, None] * sds[:, None])
    return float(np.maximum(means.max(initial=0), covs.max(initial=0)))


def _in_stretches(
    model: VaryingStateSpace, xs: Floats, ys: Floats, length: int
) -> tuple[list[Floats], float]:
    def cut(rows: Floats) -> Floats:
        padded = np.pad(rows, ((0, -len(rows) % length), (0, 0)), mode="edge")
        return padded.reshape(-1, length, rows.shape[1]).swapaxes(0, 1)

    parts = cut(xs), cut(ys)
    prior = States(model.prior_mean[None], model.prior_cov[None])
    starts = _starts(model, *parts) if length < len(ys) else prior
    predicted, spreads, ends = _filtered(model, *parts, starts)
    joined = [a.swapaxes(0, 1).reshape(-1, *a.shape[2:])[: len(ys)] for a in (*predicted, spreads)]
    return joined, _gap(ends, starts)


def moments(model: VaryingStateSpace, xs: Floats, ys: Floats) -> Moments:
    gap = math.inf
    if len(ys) > _ONE_STRETCH:
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            (mean, cov, spreads), gap = _in_stretches(model, xs, ys, math.isqrt(len(ys)) // 2)
    if not gap <= _LARGEST_GAP:
        (mean, cov, spreads), gap = _in_stretches(model, xs, ys, len(ys))
    step, rounds = unpacked(xs, model.dim, model.outputs), np.arange(1, len(ys) + 1)
    noises = np.linalg.eigvalsh(step.noise_cov)
    information = (step.observation**2).sum(axis=(1, 2)) / noises[:, 0]
    rough = noises[:, -1] / noises[:, 0] + np.minimum(rounds, MEMORY) * spreads * information
    condition = np.maximum.accumulate(rough)

    def followed(t: int) -> FilterStep:
        one = unpacked(xs[t : t + 1], model.dim, model.outputs)
        view, noise, _ = _without_gaps(one, ys[t : t + 1])
        return FilterStep(view[0], roots(noise)[0], one.transition[0], roots(one.process_cov)[0])

    def conditioning() -> Conditioning:
        return of_filter(roots(model.prior_cov[None])[0], map(followed, range(len(ys))), rough)

    error = 16 * ROUNDING * np.sqrt(condition + rounds) + 4 * gap
    return Moments(mean, cov, condition, error, conditioning)
