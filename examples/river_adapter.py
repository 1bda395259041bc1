"""river's BayesianLinearRegression, at version 0.27.0 unless a class says otherwise.

prequent check examples/river_adapter.py:OneByOne --model ridge                     # passes
prequent check examples/river_adapter.py:WithBatches --model ridge                  # fails
prequent check examples/river_adapter.py:Smoothed --model ridge --contracts-only    # fails
"""

import pandas as pd
from river.linear_model import BayesianLinearRegression

import prequent as pq


class OneByOne:
    smoothing = None

    def __init__(self, model):
        precisions = {"alpha": 1 / model.prior_var, "beta": 1 / model.noise_var}
        self.inner = BayesianLinearRegression(**precisions, smoothing=self.smoothing)

    def predict(self, x):
        law = self.inner.predict_dist_one(dict(enumerate(x)))
        return pq.Normal(mean=law.mu, sd=law.sigma)

    def update(self, x, y):
        self.inner.learn_one(dict(enumerate(x)), y)


class WithBatches(OneByOne):
    """learn_many starts from the prior variance where the precision belongs."""

    def update_many(self, xs, ys):
        self.inner.learn_many(pd.DataFrame(xs), pd.Series(ys))


class Smoothed(OneByOne):
    """With forgetting, a constant stream ends in NaN."""

    smoothing = 0.8


class Before026(OneByOne):
    """For river 0.21.2 to 0.25.0, whose predictive sd is the root of the right one."""

    def predict(self, x):
        law = self.inner.predict_one(dict(enumerate(x)), with_dist=True)
        return pq.Normal(mean=law.mu, sd=law.sigma)
