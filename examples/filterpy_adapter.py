"""filterpy 2.0.0's Kalman filters.

prequent check examples/filterpy_adapter.py:Kalman --model state-space        # passes
prequent check examples/filterpy_adapter.py:SquareRoot --model state-space    # passes
prequent check examples/filterpy_adapter.py:Functions --model state-space     # fails
"""

from filterpy import kalman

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
