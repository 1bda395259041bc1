"""Checks on what `posterior()` returns."""

import itertools
import math
from typing import Any

import numpy as np
from scipy.special import gammainccinv, gammaincinv, ndtr, ndtri

from prequent_reference import exact
from prequent_reference.exact import Enclosure, gp, joint
from prequent_reference.exact.balls import midpoints, raised_effort
from prequent_reference.exact.factored import square_root
from prequent_reference.exact.gibbs import grid
from prequent_reference.exact.gibbs.potential import Potential, project
from prequent_reference.models import (
    BetaBernoulli,
    Draws,
    Floats,
    KernelGP,
    LinearGibbs,
    Marginals,
    MultivariateNormal,
    Normal,
    SequenceModel,
    SpectralGP,
)

from ...engine import Comparison, close, tolerances
from ...engine.claim import Comparisons, NotApplicable
from ..subject import Subject
from .base import Trial, check

_Posterior = MultivariateNormal | Draws | Marginals
# No log-concave law has a larger kurtosis than the exponential's.
_KURTOSIS = 9.0
_FEWEST_DRAWS = 20


def _posterior(trial: Trial) -> _Posterior:
    driver, model = trial.fresh(), trial.model
    if not driver.offers("posterior"):
        raise NotApplicable("the learner has no posterior")
    for x, y in zip(trial.xs, trial.ys, strict=True):
        driver.learn(x, y)
    driver.rounds -= 1
    law = driver.call("posterior", driver.learner.posterior)
    if isinstance(law, Normal):
        law = MultivariateNormal(mean=law.mean, cov=law.var)
    if isinstance(model, BetaBernoulli | SequenceModel):
        if not isinstance(law, Marginals):
            raise driver.fault(f"posterior returned {law!r}, where pq.Marginals belongs")
        return law
    if not isinstance(law, MultivariateNormal | Draws):
        raise driver.fault(
            f"posterior returned {law!r}, where a pq.MultivariateNormal or pq.Draws belongs"
        )
    size = len(law.mean) if isinstance(law, MultivariateNormal) else law.points.shape[1]
    due = (
        trial.subject.target.rank
        if isinstance(model, SpectralGP | KernelGP)
        else getattr(model, "dim", None)
    )
    if size != (due or size):
        raise driver.fault(f"the posterior has dimension {size}, where {due} is due")
    return law


def _none_above(excess: float, allowed: float, what: str) -> Comparison:
    return close(max(excess, 0.0), Enclosure(0.0), allowed, what, scale=1.0)


@check(budget=8)
def posterior_valid(trial: Trial) -> Comparisons:
    """The posterior's covariance is symmetric and positive, and its draws lie in the domain."""
    law, allowed = _posterior(trial), float(trial.yardstick.relative[-1])
    if isinstance(law, Marginals):
        yield _none_above(-law.var.min(initial=0.0), allowed, "the most negative variance")
    elif isinstance(law, MultivariateNormal):
        size = float(np.abs(law.cov).max()) or 1.0
        yield _none_above(np.abs(law.cov - law.cov.T).max() / size, allowed, "relative asymmetry")
        least = np.linalg.eigvalsh(law.cov)[0]
        yield _none_above(-least / size, allowed, "the most negative eigenvalue, relative")
    else:
        inside = (
            project(trial.model.domain, law.points)
            if isinstance(trial.model, LinearGibbs)
            else law.points
        )
        yield _none_above(
            np.abs(law.points - inside).max(), allowed, "a draw's distance from the domain"
        )


def _obstacle(subject: Subject) -> str:
    if subject.target.contracts_only:
        return "the learner promises contracts only"
    if subject.kind is KernelGP:
        return "this posterior has no finite set of coordinates"
    unbounded = subject.target.budget and not subject.target.w2_budget
    return (
        "an approximate learner's posterior is judged only against a w2_budget" if unbounded else ""
    )


@check(budget=12, obstacle=_obstacle, own_rounds=40)
def posterior_distance(trial: Trial) -> Comparisons:
    """The posterior is the reference's, in W2; draws, to within their sampling noise."""
    law, budget = _posterior(trial), trial.subject.target.w2_budget or 0.0
    allowed = 10 * float(trial.yardstick.relative[-1]) + budget
    if isinstance(law, Marginals):
        return _marginals(trial, law, allowed)
    if isinstance(law, Draws):
        return _draws(trial, law.points, allowed)
    mean, cov = _moments(trial, len(law.mean))
    jitter = tolerances.JITTER * np.trace(cov) * np.eye(len(cov))
    ours, theirs = (
        MultivariateNormal(mean=centre, factor=square_root((spread + spread.T) / 2 + jitter))
        for centre, spread in ((law.mean, law.cov), (mean, cov))
    )
    spread = math.sqrt(np.trace(cov)) or 1.0
    what = f"W2 from the exact posterior, in units of its spread {spread:.3g}"
    return [_none_above(exact.wasserstein(ours, theirs).mid / spread, allowed, what)]


def _moments(trial: Trial, size: int) -> tuple[Floats, Floats]:
    model, xs, ys, rank = trial.model, trial.xs, trial.ys, trial.subject.target.rank
    if isinstance(model, LinearGibbs):
        points, weights = grid.weighted_points(Potential.of(model, xs, ys))
        mean = weights @ points
        return mean, ((points - mean).T * weights) @ (points - mean)
    if not isinstance(model, SpectralGP):
        assert isinstance(model, joint.Linear)
        return joint.latent_posterior(model, xs, ys)
    with raised_effort(2):
        law = (
            gp.exact_coefficients(model, xs, ys, size)
            if rank is None
            else gp.sparse_coefficients(model, xs, ys, rank, size)
        )
    return midpoints(law[0])[:, 0], midpoints(law[1])


def _marginals(trial: Trial, law: Marginals, allowed: float) -> Comparisons:
    model: Any = trial.model
    rank = trial.subject.target.rank
    learnt = trial.xs <= (np.inf if rank is None else rank)
    absent = np.setdiff1d(trial.xs[learnt], law.coordinates)
    yield _none_above(
        len(absent), 0.5, f"coordinates that were learnt but are left out, {absent.tolist()}"
    )
    for j, mean, var in list(zip(law.coordinates.tolist(), law.mean, law.var, strict=True))[:20]:
        ys = trial.ys[learnt & (trial.xs == j)]
        if isinstance(model, BetaBernoulli):
            ones, zeros = model.alpha + ys.sum(), model.beta + (1 - ys).sum()
            centre = ones / (ones + zeros)
            spread = math.sqrt(centre * zeros / (ones + zeros) / (ones + zeros + 1))
        else:
            moments = exact.coordinate_moments(model, max(j, 1), len(ys), math.fsum(ys))
            centre, spread = moments[0].mid, math.sqrt(moments[1].mid)
        gap = math.hypot(mean - centre, math.sqrt(max(var, 0)) - spread) / spread
        what = f"at x={j}: mean {mean:.10g} and variance {var:.10g}, "
        what += f"exact {centre:.10g} and {spread**2:.10g}"
        yield _none_above(gap, allowed, f"{what}; the gap in sds")


def _draws(trial: Trial, points: Floats, allowed: float) -> Comparisons:
    """On a line, W2 is at least the gap in means, and at least the gap in sds."""
    count = len(points)
    if count < _FEWEST_DRAWS:
        raise NotApplicable(f"fewer than {_FEWEST_DRAWS} draws show nothing")
    mean, cov = _moments(trial, points.shape[1])
    values, vectors = np.linalg.eigh(cov)
    kept = values > tolerances.JITTER * values[-1]
    white = ((points - mean) @ vectors[:, kept] / np.sqrt(values[kept]))[:, -8:]
    axes = list(np.eye(white.shape[1]))
    diagonals = [
        (a + sign * b) / math.sqrt(2)
        for a, b in itertools.combinations(axes, 2)
        for sign in (1, -1)
    ]
    shift, gaussian = (
        -ndtri(tolerances.RANDOM_TAIL) / math.sqrt(count),
        not isinstance(trial.model, LinearGibbs),
    )
    if gaussian:
        tails = (
            inverse((count - 1) / 2, tolerances.RANDOM_TAIL)
            for inverse in (gammaincinv, gammainccinv)
        )
        stretch = max(abs(math.sqrt(2 * tail / (count - 1)) - 1) for tail in tails)
    else:
        stretch = shift * math.sqrt(_KURTOSIS - 1) / 2
    for direction in axes + diagonals:
        scores, where = (
            white @ direction,
            f"{count} draws, whitened, along {direction.round(2).tolist()}",
        )
        yield close(scores.mean(), Enclosure(0.0), shift + allowed, f"mean of {where}")
        yield close(scores.std(ddof=1), Enclosure(1.0), stretch + allowed, f"sd of {where}")
        if gaussian and trial.subject.target.is_exact:
            gap = np.abs(ndtr(np.sort(scores)) - (np.arange(count) + 0.5) / count).max()
            yield _none_above(gap, tolerances.sampling_gap(count) + allowed, f"CDF gap of {where}")
