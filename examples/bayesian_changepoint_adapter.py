"""bayesian-changepoint 1.2.1's streaming detector, which works in float32.

prequent check examples/bayesian_changepoint_adapter.py:Detector --model changepoint --float32

It passes.
"""

import copy
import math
from functools import partial

import torch
from bayesian_changepoint_detection import OnlineChangepointDetector, StudentT, constant_hazard

import prequent as pq


class Detector:
    def __init__(self, model):
        prior = StudentT(model.shape, model.scale, model.prior_count, model.prior_mean, "cpu")
        hazard = partial(constant_hazard, 1 / model.hazard if model.hazard else math.inf)
        self.inner = OnlineChangepointDetector(hazard, prior)

    def loss(self, x, y):
        segments = copy.copy(self.inner.likelihood_model)  # Its pdf counts as a round.
        logs = segments.pdf(torch.tensor(y, dtype=torch.float64))
        return -torch.logsumexp(self.inner.run_length_posterior.log() + logs, 0).item()

    def update(self, x, y):
        self.inner.update(torch.tensor(y, dtype=torch.float64))

    def posterior(self):
        return pq.Categorical(self.inner.run_length_posterior.numpy())
