"""Learners for `ridge` and `linear-gaussian`."""

import numpy as np

import prequent as pq

from .base import SquareRoot, triangle


class Gaussian(SquareRoot):
    """Regression with known noise."""

    def predict(self, x):
        x = np.asarray(x, dtype=float)
        return pq.Normal(float(x @ self.mean()), var=self.spread(x) + self.noise_var)

    def posterior(self):
        factor = self.factor()
        return pq.MultivariateNormal(self.mean(), factor @ factor.T)


class Ridge(Gaussian):
    """Right."""

    def __init__(self, model):
        self.start(np.zeros(model.dim), model.prior_var * np.eye(model.dim), model.noise_var)


class RidgePenaltyWithoutNoise(Ridge):
    """Takes 1 / prior_var for the ridge penalty, which is right only for unit noise."""

    def __init__(self, model):
        cov = model.prior_var * model.noise_var * np.eye(model.dim)
        self.start(np.zeros(model.dim), cov, model.noise_var)


class RidgeSquareBatch(Ridge):
    """Guesses a batch's orientation from its first axis, and so transposes a square batch."""

    def update_many(self, xs, ys):
        xs = np.asarray(xs, dtype=float)
        self.absorb(xs.T if len(xs) == self.dim else xs, ys)


class RidgeDropsSmallEntries(Ridge):
    """Sparsifies rows at an absolute 1e-8, which erases features given in small units."""

    def update(self, x, y):
        super().update(np.where(np.isclose(x, 0.0), 0.0, x), y)


class RidgeKeepsCallersRows(Ridge):
    """Queues rows uncopied until the next read, so a reused input buffer overwrites them."""

    def __init__(self, model):
        super().__init__(model)
        self.queue = []

    def update(self, x, y):
        self.queue.append((np.asarray(x), y))

    def flush(self):
        queue, self.queue = self.queue, []
        for x, y in queue:
            super().update(x, y)

    def predict(self, x):
        self.flush()
        return super().predict(x)

    def posterior(self):
        self.flush()
        return super().posterior()


class RidgeChunkTail(Ridge):
    """Splits a long batch into chunks of 256 rows and loses the last, partial chunk."""

    def update_many(self, xs, ys):
        for chunk in range(max(1, len(ys) // 256)):
            part = slice(256 * chunk, 256 * (chunk + 1))
            self.absorb(xs[part], ys[part])


class RidgeSkipsExactFit(Ridge):
    """Skips a row whose residual is zero, though it should still shrink the covariance."""

    def update(self, x, y):
        if y != np.dot(x, self.mean()):
            super().update(x, y)


class LinearGaussian(Gaussian):
    """Right."""

    def __init__(self, model):
        self.start(model.prior_mean, model.prior_cov, model.noise_var)


class LinearUpperCholesky(LinearGaussian):
    """Uses the prior's upper Cholesky factor as the lower, which a diagonal prior hides."""

    def __init__(self, model):
        super().__init__(model)
        self.basis = self.basis.T


class LinearBatchUncentred(LinearGaussian):
    """The batch path does not subtract the prior mean's prediction from the targets."""

    def update_many(self, xs, ys):
        rows = self.rows(xs, ys)
        rows[:, -1] = np.asarray(ys) / np.sqrt(self.noise_var)
        self.table = triangle(self.table, rows)


class LinearDiagonalShortcut(LinearGaussian):
    """Tests for a diagonal prior with `allclose`, so a small prior loses its correlations."""

    def __init__(self, model):
        diagonal = np.diag(np.diag(model.prior_cov))
        cov = diagonal if np.allclose(model.prior_cov, diagonal) else model.prior_cov
        self.start(model.prior_mean, cov, model.noise_var)


class LinearStaleAfterBatch(LinearGaussian):
    """Caches the mean, and only `update` clears the cache, not `update_many`."""

    cached = None

    def mean(self):
        if self.cached is None:
            self.cached = super().mean()
        return self.cached.copy()

    def update(self, x, y):
        self.cached = None
        super().update(x, y)

    def update_many(self, xs, ys):
        self.absorb(xs, ys)


class LinearTargetTakesRowDtype(LinearGaussian):
    """Packs x and y into one array of x's dtype, so integer features truncate the target."""

    def update(self, x, y):
        row = np.empty(self.dim + 1, dtype=np.asarray(x).dtype)
        row[:-1], row[-1] = x, y
        super().update(row[:-1], row[-1])


class LinearCentresInPlace(LinearGaussian):
    """The batch path centres the caller's array of targets in place."""

    def update_many(self, xs, ys):
        xs = np.asarray(xs, dtype=float).reshape(-1, self.dim)
        ys = np.asarray(ys, dtype=float)
        ys -= xs @ self.origin
        rows = np.column_stack([xs @ self.basis, ys]) / np.sqrt(self.noise_var)
        self.table = triangle(self.table, rows)
