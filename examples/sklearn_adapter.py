"""scikit-learn's GaussianProcessRegressor, refitted whenever it is asked after new data.

prequent check examples/sklearn_adapter.py:Refit --model kernel-gp    # passes
"""

from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

import prequent as pq

ORDERS = {"matern32": 1.5, "matern52": 2.5, "rbf": float("inf")}


class Refit:
    def __init__(self, model):
        kernel = ConstantKernel(model.amplitude) * Matern(
            model.lengthscale, nu=ORDERS[model.kernel]
        )
        self.inner = GaussianProcessRegressor(kernel, alpha=model.noise_var, optimizer=None)
        self.xs, self.ys, self.stale = [], [], False

    def predict(self, x):
        if self.stale:
            self.inner, self.stale = self.inner.fit(self.xs, self.ys), False
        mean, sd = self.inner.predict([x], return_std=True)
        return pq.Normal(mean=mean, var=sd**2 + self.inner.alpha)  # Its sd leaves out the noise.

    def update(self, x, y):
        self.xs, self.ys, self.stale = [*self.xs, x.copy()], [*self.ys, y], True
