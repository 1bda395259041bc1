"""Learners for `beta-bernoulli` and `normal-inverse-gamma`."""

import copy

import numpy as np

import prequent as pq

from .base import Online, SquareRoot


class BetaBernoulli(Online):
    """Right. Counts the zeros and ones of each context."""

    def __init__(self, model):
        self.model = model
        self.counts = {}

    def cell(self, x):
        return self.counts.setdefault(int(x), [0, 0])

    def parameters(self, x):
        zeros, ones = self.counts.get(int(x), (0, 0))
        return self.model.alpha + int(ones), self.model.beta + int(zeros)

    def predict(self, x):
        a, b = self.parameters(x)
        return pq.Bernoulli(a / (a + b))

    def update(self, x, y):
        self.cell(x)[int(y)] += 1

    def variance(self, a, b):
        return a * b / ((a + b) ** 2 * (a + b + 1))

    def posterior(self):
        contexts = sorted(self.counts) or [0]
        a, b = np.array([self.parameters(x) for x in contexts], dtype=float).T
        return pq.Marginals(contexts, a / (a + b), self.variance(a, b))


class BetaFancyIndex(BetaBernoulli):
    """A batch adds with `+=` on a fancy index, which counts a repeated pair only once."""

    def update_many(self, xs, ys):
        contexts, index = np.unique(xs, return_inverse=True)
        added = np.zeros((len(contexts), 2), dtype=int)
        added[index, np.asarray(ys, dtype=int)] += 1
        for x, (zeros, ones) in zip(contexts, added.tolist(), strict=True):
            self.cell(x)[0] += zeros
            self.cell(x)[1] += ones


class BetaVarianceOfProportion(BetaBernoulli):
    """The posterior variance divides by a + b, not by a + b + 1."""

    def variance(self, a, b):
        return a * b / (a + b) ** 3


class BetaShortCounts(BetaBernoulli):
    """Keeps the counts in 16 bits, so they wrap round after 65,535 equal outcomes."""

    def update(self, x, y):
        cell = self.counts.setdefault(int(x), np.zeros(2, dtype=np.uint16))
        cell += np.array([1 - y, y], dtype=np.uint16)


class BetaClipped(BetaBernoulli):
    """Clips the probability to [1e-5, 1 - 1e-5], which overstates rare events."""

    def predict(self, x):
        return pq.Bernoulli(float(np.clip(super().predict(x).p, 1e-5, 1 - 1e-5)))


class BetaContextsAsFloats(BetaBernoulli):
    """A batch is stacked as float32, so contexts above 2**24 merge with their neighbours."""

    def update_many(self, xs, ys):
        for x, y in np.column_stack([xs, ys]).astype(np.float32):
            self.update(x, y)


class BetaCopySharesCells(BetaBernoulli):
    """A deep copy has its own dictionary but shares the counts of contexts already seen."""

    def __deepcopy__(self, memo):
        twin = copy.copy(self)
        twin.counts = dict(self.counts)
        return twin


class NormalInverseGamma(SquareRoot):
    """Right."""

    def __init__(self, model):
        self.model = model
        self.start(model.prior_mean, model.prior_cov, 1.0)

    def shape(self):
        return self.model.shape + self.count / 2

    def scale(self):
        return self.model.scale + float(self.table[-1, -1]) ** 2 / 2

    def predict(self, x):
        x = np.asarray(x, dtype=float)
        square = self.scale() / self.shape() * (1 + self.spread(x))
        return pq.StudentT(2 * self.shape(), float(x @ self.mean()), float(np.sqrt(square)))

    def posterior(self):
        factor = self.factor()
        noise = self.scale() / (self.shape() - 1)
        return pq.MultivariateNormal(self.mean(), noise * (factor @ factor.T))


class GammaPosteriorScale(NormalInverseGamma):
    """The posterior gives the t law's scale matrix in place of its covariance."""

    def posterior(self):
        factor = self.factor()
        return pq.MultivariateNormal(self.mean(), self.scale() / self.shape() * (factor @ factor.T))


class GammaBatchFloorDivision(NormalInverseGamma):
    """A batch adds n // 2 to the shape, so one of odd length loses a half."""

    def update_many(self, xs, ys):
        self.absorb(xs, ys)
        self.count -= len(ys) % 2


class GammaNormalForLargeDf(NormalInverseGamma):
    """Replaces the t law by a normal one beyond 200 degrees of freedom."""

    def predict(self, x):
        law = super().predict(x)
        if law.df > 200:
            return pq.Normal(law.loc, var=law.scale**2 * law.df / (law.df - 2))
        return law


class GammaRawSquares(NormalInverseGamma):
    """Takes the residual sum as a difference of raw squares, which cancels on a large offset."""

    squares = 0.0

    def absorb(self, xs, ys):
        self.squares += float(np.sum(self.rows(xs, ys)[:, -1] ** 2))
        super().absorb(xs, ys)

    def scale(self):
        explained = float(np.sum(self.table[:-1, -1] ** 2))
        return self.model.scale + max(self.squares - explained, 0.0) / 2


class GammaScaleEpsilon(NormalInverseGamma):
    """Adds an absolute 1e-12 to the noise scale, which swamps targets in small units."""

    def scale(self):
        return super().scale() + 1e-12


class GammaSkipsZeroRows(NormalInverseGamma):
    """Skips a row of zero features, though its target still tells about the noise."""

    def update(self, x, y):
        if np.any(x):
            super().update(x, y)
