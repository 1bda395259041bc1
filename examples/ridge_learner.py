"""Bayesian ridge regression, right and wrong.

prequent check examples/ridge_learner.py:Ridge --model ridge
prequent check examples/ridge_learner.py:Swapped --model ridge
"""

import numpy as np

import prequent as pq


class Ridge:
    def __init__(self, model):
        self.noise = model.noise_var
        self.mean, self.cov = np.zeros(model.dim), model.prior_var * np.eye(model.dim)

    def predict(self, x):
        return pq.Normal(mean=x @ self.mean, var=x @ self.cov @ x + self.noise)

    def update(self, x, y):
        gain = self.cov @ x / (x @ self.cov @ x + self.noise)
        self.mean = self.mean + gain * (y - x @ self.mean)
        self.cov = self.cov - np.outer(gain, x @ self.cov)


class Swapped(Ridge):
    """Reads the prior variance as a precision."""

    def __init__(self, model):
        super().__init__(model)
        self.cov = np.eye(model.dim) / model.prior_var
