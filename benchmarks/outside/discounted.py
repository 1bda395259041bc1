"""Learners for `discounted-ridge`."""

import numpy as np
from scipy.linalg import solve_triangular

import prequent as pq

from .base import Online, triangle


class Discounted(Online):
    """Right. Keeps a QR factor of the weighted data, and adds the prior when it is read."""

    def __init__(self, model):
        self.model = model
        self.forgetting = model.forgetting
        self.table = np.zeros((model.dim + 1, model.dim + 1))
        self.count = 0

    def prior_weight(self):
        return self.forgetting**self.count if self.model.prior_fades else 1.0

    def rows(self, xs, ys):
        xs = np.asarray(xs, dtype=float).reshape(-1, self.model.dim)
        return np.column_stack([xs, ys]) / np.sqrt(self.model.noise_var)

    def update(self, x, y):
        self.table = triangle(np.sqrt(self.forgetting) * self.table, self.rows([x], [y]))
        self.count += 1

    def moments(self):
        """The mean, and a factor of the covariance."""
        dim = self.model.dim
        prior = np.sqrt(self.prior_weight() / self.model.prior_var) * np.eye(dim, dim + 1)
        table = triangle(self.table, prior)
        root = table[:-1, :-1]
        return solve_triangular(root, table[:-1, -1]), solve_triangular(root, np.eye(dim))

    def predict(self, x):
        mean, factor = self.moments()
        v = np.dot(x, factor)
        return pq.Normal(float(np.dot(x, mean)), var=float(v @ v) + self.model.noise_var)

    def posterior(self):
        mean, factor = self.moments()
        return pq.MultivariateNormal(mean, factor @ factor.T)


class DiscountedPriorAlwaysFades(Discounted):
    """Ignores `prior_fades`, and fades the prior as recursive least squares does."""

    def prior_weight(self):
        return self.forgetting**self.count


class DiscountedBatchAgesOnce(Discounted):
    """A batch weights its own rows rightly, but ages earlier data by one step in all."""

    def update_many(self, xs, ys):
        if len(ys):
            weights = np.sqrt(self.forgetting) ** np.arange(len(ys))[::-1]
            old = np.sqrt(self.forgetting) * self.table
            self.table = triangle(old, weights[:, None] * self.rows(xs, ys))
            self.count += len(ys)


class DiscountedSkipsZeroRows(Discounted):
    """Returns early on a row of zeros, which should still age the earlier rows."""

    def update(self, x, y):
        if np.any(x):
            super().update(x, y)


class DiscountedNearOne(Discounted):
    """Turns forgetting off when `isclose` takes the factor for 1, as it does 0.999995."""

    def __init__(self, model):
        super().__init__(model)
        if np.isclose(self.forgetting, 1.0):
            self.forgetting = 1.0


class DiscountedWindupGuard(Discounted):
    """Floors the prior's weight at 1e-6, which shows once a feature has long been idle."""

    def prior_weight(self):
        return max(super().prior_weight(), 1e-6)


class DiscountedPickleLosesAge(Discounted):
    """A pickle or copy leaves out the row count, so a faded prior returns at full weight."""

    def __getstate__(self):
        return {"model": self.model, "table": self.table}

    def __setstate__(self, state):
        self.__init__(state["model"])
        self.table = state["table"]
