"""Kalman filters and smoothers with changing matrices and gaps, right and faulty."""

import dataclasses
import math

import numpy as np
from scipy import stats

from prequent_reference.models import MultivariateNormal, StateSpace, Step, VaryingStateSpace

from .specimen import NUDGE, specimens
from .unknown_noise import root

LOG_TWO_PI = math.log(2 * math.pi)


def symmetric(matrix):
    return (matrix + matrix.T) / 2


def present(x, y):
    """The observation matrix, noise covariance and outcome, without the missing entries."""
    there = ~np.isnan(y)
    return x.observation[there], x.noise_cov[there][:, there], y[there]


class Joseph:
    """The covariance form, with Joseph's update. It predicts, and has a posterior."""

    def __init__(self, model):
        self.mean, self.cov = np.array(model.prior_mean), np.array(model.prior_cov)

    def predict(self, x):
        cov = x.observation @ self.cov @ x.observation.T + x.noise_cov
        return MultivariateNormal(x.observation @ self.mean, symmetric(cov))

    def correct(self, x, y):
        rows, noise, y = present(x, y)
        if len(y):
            reach = rows @ self.cov
            gain = np.linalg.solve(reach @ rows.T + noise, reach).T
            kept = np.eye(len(self.mean)) - gain @ rows
            self.mean = self.mean + gain @ (y - rows @ self.mean)
            self.cov = kept @ self.cov @ kept.T + gain @ noise @ gain.T

    def advance(self, x):
        self.mean = x.transition @ self.mean + x.shift
        self.cov = symmetric(x.transition @ self.cov @ x.transition.T + x.process_cov)

    def update(self, x, y):
        self.correct(x, y)
        self.advance(x)

    def posterior(self):
        return MultivariateNormal(self.mean, self.cov)


class EntryByEntry:
    """Whitens the outputs and takes them in turn. It gives losses, and predicts with scipy."""

    def __init__(self, model):
        self.mean, self.factor = np.array(model.prior_mean), root(model.prior_cov)

    def predict(self, x):
        wide = np.hstack([x.observation @ self.factor, np.linalg.cholesky(x.noise_cov)])
        upper = np.linalg.qr(wide.T, mode="r")
        cov = stats.Covariance.from_cholesky(upper.T * np.sign(np.diag(upper)))
        return stats.multivariate_normal(x.observation @ self.mean, cov)

    def corrected(self, x, y):
        rows, noise, y = present(x, y)
        lower = np.linalg.cholesky(noise)
        mean, factor, loss = self.mean, self.factor, np.log(np.diag(lower)).sum()
        for entry in np.linalg.solve(lower, np.column_stack([rows, y])):
            seen, error = entry[:-1] @ factor, entry[-1] - entry[:-1] @ mean
            var, reach = 1 + seen @ seen, factor @ seen
            mean = mean + reach * (error / var)
            factor = factor - np.outer(reach, seen) / (var + math.sqrt(var))
            loss += (LOG_TWO_PI + math.log(var) + error * error / var) / 2
        return mean, factor, float(loss)

    def loss(self, x, y):
        return self.corrected(x, y)[2]

    def process_root(self, cov):
        return root(cov)

    def update(self, x, y):
        mean, factor, loss = self.corrected(x, y)
        wide = np.hstack([x.transition @ factor, self.process_root(x.process_cov)])
        self.mean, self.factor = x.transition @ mean + x.shift, np.linalg.qr(wide.T, mode="r").T
        return loss


class ArraySmoother:
    """A square-root array filter, which smooths by undoing its rotations.

    The state is mean + factor @ z for a standard normal z. Each round records its z as
    offset + back @ (the next z) + spread @ (fresh noise), so no singular matrix is inverted.
    """

    def __init__(self, model):
        self.mean, self.factor = np.array(model.prior_mean), root(model.prior_cov)
        self.history = []

    def step(self, x):
        return x

    def predict(self, x):
        x = self.step(x)
        seen = x.observation @ self.factor
        return MultivariateNormal(x.observation @ self.mean, seen @ seen.T + x.noise_cov)

    def update(self, x, y):
        x = self.step(x)
        rows, noise, y = present(x, y)
        count, dim = rows.shape
        wide = np.hstack([rows @ self.factor, np.linalg.cholesky(noise)])
        turn, upper = np.linalg.qr(wide.T, mode="complete")
        offset = turn[:dim, :count] @ np.linalg.solve(upper[:count].T, y - rows @ self.mean)
        unseen = turn[:dim, count:]
        wide = np.hstack([x.transition @ self.factor @ unseen, root(x.process_cov)])
        turn, upper = np.linalg.qr(wide.T, mode="complete")
        back, spread = unseen @ turn[:dim, :dim], unseen @ turn[:dim, dim:]
        self.history.append((self.mean, self.factor, offset, back, spread))
        self.mean = x.transition @ (self.mean + self.factor @ offset) + x.shift
        self.factor = upper[:dim].T

    def posterior(self):
        return MultivariateNormal(self.mean, factor=self.factor)

    def earlier(self, centre, width, offset, back, spread):
        """The mean of a round's z and a factor of its covariance, from those of the next."""
        wide = np.hstack([back @ width, spread])
        return offset + back @ centre, np.linalg.qr(wide.T, mode="r").T

    def smoothed(self):
        centre, width, laws = np.zeros(len(self.mean)), np.eye(len(self.mean)), []
        for mean, factor, *link in reversed(self.history):
            centre, width = self.earlier(centre, width, *link)
            laws.append(MultivariateNormal(mean + factor @ centre, factor=factor @ width))
        return laws[::-1]


class FixedSmoother(ArraySmoother):
    """The square-root array smoother, with the matrices of a model in which they do not change."""

    def __init__(self, model):
        super().__init__(model)
        self.model = model

    def step(self, x):
        model = self.model
        return Step(x, model.noise_cov, model.transition, model.process_cov, np.zeros(model.dim))


class ProcessNoiseNudged(Joseph):
    """The process noise is too large by one part in a million."""

    def advance(self, x):
        super().advance(dataclasses.replace(x, process_cov=x.process_cov * NUDGE))


class ShiftIgnored(Joseph):
    """The control input is left out."""

    def advance(self, x):
        super().advance(dataclasses.replace(x, shift=np.zeros_like(x.shift)))


class FirstTransitionKept(Joseph):
    """The first round's transition is cached, and used in every round."""

    transition = None

    def advance(self, x):
        if self.transition is None:
            self.transition = x.transition.copy()
        super().advance(dataclasses.replace(x, transition=self.transition))


class GapsAsZeros(Joseph):
    """A missing entry is read as an observed zero."""

    def correct(self, x, y):
        super().correct(x, np.nan_to_num(y))


class PartialGapDropsRound(Joseph):
    """One missing entry discards the others of its round."""

    def correct(self, x, y):
        if not np.isnan(y).any():
            super().correct(x, y)


class GapStopsTime(Joseph):
    """A round with nothing observed skips the transition too."""

    def update(self, x, y):
        if not np.isnan(y).all():
            super().update(x, y)


class ConstantCountsGaps(EntryByEntry):
    """The loss has log(2 pi) / 2 for every output, the missing ones included."""

    def corrected(self, x, y):
        mean, factor, loss = super().corrected(x, y)
        return mean, factor, loss + np.isnan(y).sum() * LOG_TWO_PI / 2


class CholeskyOfProcessNoise(EntryByEntry):
    """The process noise is factored by Cholesky's method, which fails if it is singular."""

    def process_root(self, cov):
        return np.linalg.cholesky(cov)


class SmootherKeepsFilteredCov(ArraySmoother):
    """The backward pass corrects the means, and leaves the covariances as they were filtered."""

    def earlier(self, centre, width, *link):
        return super().earlier(centre, np.eye(len(centre)), *link)


class SmootherLooksOneAhead(FixedSmoother):
    """The backward pass starts from the next filtered law, and not from the next smoothed one."""

    def smoothed(self):
        start = np.zeros(len(self.mean)), np.eye(len(self.mean))
        ahead, laws = start, []
        for mean, factor, *link in reversed(self.history):
            centre, width = self.earlier(*ahead, *link)
            laws.append(MultivariateNormal(mean + factor @ centre, factor=factor @ width))
            ahead = self.earlier(*start, *link)
        return laws[::-1]


RIGHT = (
    *specimens(VaryingStateSpace, Joseph, EntryByEntry, ArraySmoother),
    *specimens(StateSpace, FixedSmoother),
)
FAULTY = (
    *specimens(VaryingStateSpace, ProcessNoiseNudged, ShiftIgnored, FirstTransitionKept),
    *specimens(VaryingStateSpace, GapsAsZeros, PartialGapDropsRound, GapStopsTime),
    *specimens(VaryingStateSpace, ConstantCountsGaps, CholeskyOfProcessNoise),
    *specimens(VaryingStateSpace, SmootherKeepsFilteredCov),
    *specimens(StateSpace, SmootherLooksOneAhead),
)
