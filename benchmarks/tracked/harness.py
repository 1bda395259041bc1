"""The references' speed, the screen's, the audit's, and the fitted exponents."""

import time
from typing import ClassVar

import numpy as np

import prequent as pq

from . import streams


class References:
    def setup(self):
        self.ridge = pq.Ridge(dim=4, prior_var=2, noise_var=0.5)
        pq.exact.losses(streams.logistic(2), *streams.signs(11, 2))

    def time_sequence_losses(self):
        pq.exact.losses(streams.COINS, *streams.flips(100))

    def time_full_gp_evidence(self):
        pq.exact.total_loss(streams.GP, *streams.wave(16))

    def time_certified_gibbs_integral(self):
        pq.exact.total_loss(streams.logistic(1), *streams.signs(30, 1))

    def time_gibbs_losses_on_a_grid(self):
        pq.exact.losses(streams.logistic(2), *streams.signs(100, 2))

    def time_long_ridge_losses(self):
        pq.exact.losses(self.ridge, *streams.signs(10**4, 4))


class Screen:
    unit = "cases a second"

    def track_cases_a_second(self):
        start = time.process_time()
        (result,) = pq.check(_Ridge, pq.Ridge, pattern="agreement", save_to=None).results
        return result.cases / (time.process_time() - start)


class _Ridge:
    def __init__(self, model):
        self.noise = model.noise_var
        self.mean, self.cov = np.zeros(model.dim), model.prior_var * np.eye(model.dim)

    def predict(self, x):
        return pq.Normal(x @ self.mean, var=x @ self.cov @ x + self.noise)

    def update(self, x, y):
        gain = self.cov @ x / (x @ self.cov @ x + self.noise)
        self.mean = self.mean + gain * (y - x @ self.mean)
        self.cov = self.cov - np.outer(gain, x @ self.cov)


class Exponents:
    """These are charted and never compared: `prequent cost` gates them against fixed limits."""

    params: ClassVar = [
        "langevin.time_in_t",
        "truncated.time_in_m",
        "sparse.time_in_t",
        "sparse.time_in_J",
    ]
    param_names: ClassVar = ["cost"]
    unit = "exponent"

    def track_exponent(self, name):
        return pq.cost(pattern=name)[name].measured


class Audit:
    timeout = 600
    unit = "seconds"

    def track_total_time(self):
        start = time.process_time()
        pq.audit(save_to=None)
        return time.process_time() - start
