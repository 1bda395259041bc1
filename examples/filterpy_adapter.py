"""filterpy 2.0.0's Kalman filters.

prequent check examples/filterpy_adapter.py:Kalman --model state-space        # passes
prequent check examples/filterpy_adapter.py:SquareRoot --model state-space    # passes
prequent check examples/filterpy_adapter.py:Functions --model state-space     # fails

Ensemble and Resampled pass with --converges particles.
"""

import numpy as np
from filterpy import kalman, monte_carlo

import prequent as pq


class Kalman:
    kind = kalman.KalmanFilter

    def __init__(self, model):
        f = self.inner = self.kind(dim_x=model.dim, dim_z=model.outputs)
        f.x, f.P = model.prior_mean.copy(), model.prior_cov.copy()
        f.F, f.Q, f.R = model.transition, model.process_cov, model.noise_cov

    def predict(self, x):
        f = self.inner
        return pq.MultivariateNormal(mean=x @ f.x, cov=x @ f.P @ x.T + f.R)

    def update(self, x, y):
        self.inner.H = x
        self.inner.update(y)
        self.inner.predict()

    def posterior(self):
        return pq.MultivariateNormal(mean=self.inner.x, cov=self.inner.P)


class SquareRoot(Kalman):
    kind = kalman.SquareRootKalmanFilter


class Functions(Kalman):
    """The log-likelihood that the function `update` returns is taken after learning."""

    def update(self, x, y):
        f = self.inner
        mean, cov, *_, log_likelihood = kalman.update(f.x, f.P, y, f.R, x, return_all=True)
        f.x, f.P = kalman.predict(mean, cov, f.F, f.Q)
        return -log_likelihood


class Ensemble:
    """It loops over its members in Python, so a check takes a minute or more."""

    def __init__(self, model, particles, seed):
        np.random.seed(seed)  # noqa: NPY002 - the library draws from numpy's global generator
        self.model, prior = model, (model.prior_mean.copy(), model.prior_cov.copy())
        f = kalman.EnsembleKalmanFilter(*prior, model.outputs, 1, particles, self.seen, self.moved)
        self.inner, f.Q, f.R = f, model.process_cov, model.noise_cov

    def seen(self, state):
        return self.view @ state

    def moved(self, state, dt):
        return self.model.transition @ state

    predict, posterior = Kalman.predict, Kalman.posterior

    def update(self, x, y):
        self.view = x
        self.inner.update(y)
        self.inner.predict()


class Resampled:
    """filterpy has no particle filter, only the resampling step, so this is the least around it."""

    def __init__(self, model, particles, seed):
        np.random.seed(seed)  # noqa: NPY002
        self.model, self.size, self.random = model, particles, np.random.default_rng(seed)
        self.points = model.prior_mean + self.noise(model.prior_cov)

    def noise(self, cov):
        return self.random.standard_normal((self.size, len(cov))) @ np.linalg.cholesky(cov).T

    def predict(self, x):
        seen = self.points @ x.T
        return pq.MultivariateNormal(seen.mean(axis=0), np.cov(seen.T) + self.model.noise_cov)

    def update(self, x, y):
        misses = y - self.points @ x.T
        logs = -np.einsum("ij,ij->i", misses @ np.linalg.inv(self.model.noise_cov), misses) / 2
        weights = np.exp(logs - logs.max())
        kept = self.points[monte_carlo.multinomial_resample(weights / weights.sum())]
        self.points = kept @ self.model.transition.T + self.noise(self.model.process_cov)
