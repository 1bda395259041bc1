"""bocd 0.1.2's online changepoint detection.

prequent check examples/bocd_adapter.py:Detector --model changepoint    # fails
"""

import bocd
import numpy as np

import prequent as pq


class Detector:
    """A segment's scale is updated from its count, where the old scale belongs."""

    def __init__(self, model):
        prior = bocd.StudentT(model.prior_mean, model.prior_count, model.shape, model.scale)
        hazard = bocd.ConstantHazard(1 / model.hazard if model.hazard else np.inf)
        self.inner = bocd.BayesianOnlineChangePointDetection(hazard, prior)

    def loss(self, x, y):
        return -np.log(self.inner.belief @ self.inner.distribution.pdf(y))

    def update(self, x, y):
        self.inner.update(y)

    def posterior(self):
        return pq.Categorical(self.inner.belief)
