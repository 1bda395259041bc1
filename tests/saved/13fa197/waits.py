"""A model of your own, from one batch formula, and a learner to gate against it.

prequent check examples/waits.py:Learner --model examples/waits.py:Waits
"""

import numpy as np
from scipy import stats
from scipy.special import gammaln

import prequent as pq


class Waits(pq.Model):
    """Exponential waits, with a Gamma prior on their rate."""

    shape: float
    rate: float

    ranges = {"shape": (0.3, 20), "rate": (0.1, 5)}
    x_space = pq.spaces.Nothing()
    y_space = pq.spaces.Reals(low=0)
    exchangeable = True

    def log_evidence(self, xs, ys):
        a, b, n = self.shape, self.rate, len(ys)
        return gammaln(a + n) - gammaln(a) + a * np.log(b) - (a + n) * np.log(b + ys.sum())


class Learner:
    """Keeps the Gamma posterior of the rate, whose predictive law is a Lomax."""

    def __init__(self, model):
        self.shape, self.rate = model.shape, model.rate

    def predict(self, x):
        return stats.lomax(self.shape, scale=self.rate)

    def update(self, x, y):
        self.shape += 1
        self.rate += y


class RateForScale(Learner):
    """A usual mistake: the prior's rate is read as a scale."""

    def __init__(self, model):
        self.shape, self.rate = model.shape, 1 / model.rate
