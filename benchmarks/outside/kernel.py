"""Learners for `kernel-gp`."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

import prequent as pq

from .base import Online


class KernelGP(Online):
    """Right. Grows a Cholesky factor by one row for each observation."""

    def __init__(self, model):
        self.model = model
        self.points = np.empty((0, model.dim))
        self.lower = np.empty((0, 0))
        self.white = np.empty(0)

    def distances(self, x):
        return cdist(self.points, x[None, :])[:, 0]

    def correlation(self, r):
        if self.model.kernel == "rbf":
            return np.exp(-0.5 * r**2)
        if self.model.kernel == "matern32":
            s = np.sqrt(3) * r
            return (1 + s) * np.exp(-s)
        s = np.sqrt(5) * r
        return (1 + s + s**2 / 3) * np.exp(-s)

    def project(self, x):
        if not len(self.white):
            return np.empty(0)
        r = self.distances(np.asarray(x, dtype=float)) / self.model.lengthscale
        return solve_triangular(self.lower, self.model.amplitude * self.correlation(r), lower=True)

    def variance(self, v):
        return max(self.model.amplitude - float(v @ v), 0.0) + self.model.noise_var

    def predict(self, x):
        v = self.project(x)
        return pq.Normal(float(v @ self.white), var=self.variance(v))

    def update(self, x, y):
        v = self.project(x)
        sd = np.sqrt(self.variance(v))
        self.lower = np.pad(self.lower, (0, 1))
        self.lower[-1] = np.append(v, sd)
        self.white = np.append(self.white, (y - v @ self.white) / sd)
        self.points = np.vstack([self.points, x])


class KernelSeparableMatern(KernelGP):
    """The Matern kernels multiply over coordinates, which only the RBF kernel allows."""

    def project(self, x):
        if not len(self.white):
            return np.empty(0)
        r = np.abs(self.points - x) / self.model.lengthscale
        k = self.model.amplitude * self.correlation(r).prod(axis=1)
        return solve_triangular(self.lower, k, lower=True)


class KernelExpandedDistance(KernelGP):
    """Expands the squared distance, which cancels for inputs far from 0, such as timestamps."""

    def distances(self, x):
        squares = (self.points**2).sum(axis=1) - 2 * self.points @ x + x @ x
        return np.sqrt(np.maximum(squares, 0.0))


class KernelNoiseFloor(KernelGP):
    """Silently raises the noise variance to an absolute 1e-6, to protect the factorisation."""

    def __init__(self, model):
        super().__init__(model.replace(noise_var=max(model.noise_var, 1e-6)))


class KernelDropsReplicates(KernelGP):
    """Ignores a second observation at the same input, as only a noiseless process may."""

    def update(self, x, y):
        if not (self.points == x).all(axis=1).any():
            super().update(x, y)


class KernelReusesLastQuery(KernelGP):
    """`update` reuses the projection from the last `predict`, whichever input that was for."""

    last = None

    def predict(self, x):
        self.last = None
        self.last = self.project(x)
        return super().predict(x)

    def project(self, x):
        return super().project(x) if self.last is None else self.last

    def update(self, x, y):
        super().update(x, y)
        self.last = None


class KernelGrowthLosesTarget(KernelGP):
    """Its buffer doubles when 128 rows are outgrown, and the move leaves out the last target."""

    capacity = 128

    def update(self, x, y):
        if len(self.white) == self.capacity:
            moved = np.zeros(self.capacity)
            moved[: self.capacity - 1] = self.white[: self.capacity - 1]
            self.white = moved
            self.capacity *= 2
        super().update(x, y)
