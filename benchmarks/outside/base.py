"""What the learners share."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular


class Online:
    """Learns a batch row by row."""

    def update_many(self, xs, ys):
        for x, y in zip(xs, ys, strict=True):
            self.update(x, y)


def triangle(*blocks):
    """The R of a QR decomposition of the stacked rows."""
    return np.linalg.qr(np.vstack(blocks), mode="r")


class SquareRoot(Online):
    """Regression on weights `origin + basis @ u`, with a square-root information filter for u.

    `table` is [[R, z], [0, e]]: u has the precision R'R and the mean R^-1 z, and e^2 is the
    penalised sum of squared residuals.
    """

    def start(self, mean, cov, noise_var):
        self.origin = np.array(mean, dtype=float)
        self.basis = cholesky(cov, lower=True)
        self.noise_var = noise_var
        self.dim = len(self.origin)
        self.table = np.diag([1.0] * self.dim + [0.0])
        self.count = 0

    def rows(self, xs, ys):
        xs = np.asarray(xs, dtype=float).reshape(-1, self.dim)
        residuals = np.asarray(ys, dtype=float) - xs @ self.origin
        return np.column_stack([xs @ self.basis, residuals]) / np.sqrt(self.noise_var)

    def absorb(self, xs, ys):
        self.table = triangle(self.table, self.rows(xs, ys))
        self.count += len(ys)

    def update(self, x, y):
        self.absorb([x], [y])

    def mean(self):
        u = solve_triangular(self.table[:-1, :-1], self.table[:-1, -1])
        return self.origin + self.basis @ u

    def factor(self):
        return solve_triangular(self.table[:-1, :-1], self.basis.T, trans="T").T

    def spread(self, x):
        v = solve_triangular(self.table[:-1, :-1], x @ self.basis, trans="T")
        return float(v @ v)
