"""Checks on what `posterior()` returns."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis.strategies import SearchStrategy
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

from ...engine import Comparison, Verdict, close, tolerances
from ...engine.claim import Case, Comparisons, NotApplicable
from ..driver import BRIEF, Driver
from ..subject import Subject
from .base import Trial, check

_Posterior = MultivariateNormal | Draws | Marginals
# No log-concave law has a larger kurtosis than the exponential's.
_KURTOSIS = 9.0
_FEWEST_DRAWS, _TYPICAL_ROUNDS = 20, 10


def _posteriors(trial: Trial) -> Iterator[tuple[Trial, _Posterior]]:
    """At the prior, along the stream and at its end, each with the rounds seen by then."""
    driver, last = trial.fresh(), len(trial.ys)
    if not driver.offers("posterior"):
        raise NotApplicable("the learner has no posterior")
    for rounds in sorted({0, 1, min(2, last), last // 2, last}):
        while driver.rounds < rounds:
            driver.learn(trial.xs[driver.rounds], trial.ys[driver.rounds])
        yield trial.shortened(rounds, quick=True), _posterior(trial, driver)


def _at_each_time(
    trial: Trial, judge: Callable[[Trial, _Posterior, float], Comparisons]
) -> Comparisons:
    for seen, law in _posteriors(trial):
        rounds = len(seen.ys)
        when = f"after round {rounds}" if rounds else "before round 1"
        for comparison in judge(seen, law, float(trial.yardstick.relative[max(0, rounds - 1)])):
            yield replace(comparison, note=f"{when}, {comparison.note}", rounds=max(1, rounds))


def _posterior(trial: Trial, driver: Driver) -> _Posterior:
    model, law = trial.model, driver.call("posterior", driver.learner.posterior)
    if isinstance(law, Normal):
        law = MultivariateNormal(mean=law.mean, cov=law.var)
    if isinstance(model, BetaBernoulli | SequenceModel):
        if not isinstance(law, Marginals):
            raise driver.fault(f"posterior returned {BRIEF.repr(law)}, where pq.Marginals belongs")
        return law
    if not isinstance(law, MultivariateNormal | Draws):
        raise driver.fault(
            f"posterior returned {BRIEF.repr(law)}, where pq.MultivariateNormal or pq.Draws belongs"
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
    return _at_each_time(trial, _validity)


def _validity(trial: Trial, law: _Posterior, allowed: float) -> Comparisons:
    if isinstance(law, Marginals):
        # A variance may be the difference of two moments, so it is judged beside them.
        moments = np.maximum(law.mean**2 + np.abs(law.var), np.finfo(float).tiny)
        least = (law.var / moments).min(initial=0.0)
        yield _none_above(-least, allowed, "the most negative variance, relative")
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
        outside = np.abs(law.points - inside).max() / (np.abs(inside).max() or 1.0)
        yield _none_above(outside, allowed, "a draw's distance from the domain, relative")


def _obstacle(subject: Subject) -> str:
    if subject.target.contracts_only:
        return "the learner promises contracts only"
    if subject.kind is KernelGP:
        return "this posterior has no finite set of coordinates"
    unbounded = subject.target.budget and not subject.target.w2_budget
    return (
        "an approximate learner's posterior is judged only against a w2_budget" if unbounded else ""
    )


def _streams(subject: Subject) -> SearchStrategy[Case]:
    """A budget is a promise about typical data: no sampler follows an outlier of 24 sds."""
    if subject.target.is_exact:
        return subject.short_streams()
    return subject.seeded_streams(("plain",), _TYPICAL_ROUNDS)


@check(_streams, budget=12, obstacle=_obstacle, own_rounds=40)
def posterior_distance(trial: Trial) -> Comparisons:
    """The posterior is the reference's, in W2; draws, to within their sampling noise."""
    for comparison in _at_each_time(trial, _distance):
        yield replace(comparison, compared=frozenset({"posterior"}))


def _distance(trial: Trial, law: _Posterior, rounding: float) -> Comparisons:
    allowed = 10 * rounding + (trial.subject.target.w2_budget or 0.0)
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
        yield _sampled(trial, scores.mean(), 0.0, allowed, shift, f"mean of {where}")
        yield _sampled(trial, scores.std(ddof=1), 1.0, allowed, stretch, f"sd of {where}")
        if gaussian and trial.subject.target.is_exact:
            gap = np.abs(ndtr(np.sort(scores)) - (np.arange(count) + 0.5) / count).max()
            yield _none_above(gap, tolerances.sampling_gap(count) + allowed, f"CDF gap of {where}")


def _sampled(
    trial: Trial, got: float, exact: float, allowed: float, noise: float, what: str
) -> Comparison:
    """Sampling noise can excuse a gap beyond a declared budget, but cannot make it a pass."""
    comparison = close(got, Enclosure(exact), allowed + noise, what, scale=1.0)
    beyond_budget = trial.subject.target.w2_budget and abs(got - exact) > allowed
    if comparison.verdict == Verdict.VIOLATED or not beyond_budget:
        return comparison
    advice = "that is past the budget but within the noise of so few draws; give more of them"
    return replace(comparison, error=1.0, note=f"{comparison.note}\n{advice}")
