"""tinyridge, as prequent calls a learner."""

from tinyridge import Regressor

import prequent as pq


class Ridge:
    def __init__(self, model):
        self.inner = Regressor(model.dim, model.prior_var, model.noise_var)

    def predict(self, x):
        mean, var = self.inner.forecast(x)
        return pq.Normal(mean=mean, var=var)

    def update(self, x, y):
        self.inner.learn(x, y)

    def update_many(self, xs, ys):
        for x, y in zip(xs, ys, strict=True):
            self.inner.learn(x, y)
