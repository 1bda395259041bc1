"""Online ridge regression, which knows nothing of prequent."""

import numpy as np


class Regressor:
    def __init__(self, features, prior_var, noise_var):
        self.noise_var = noise_var
        self.mean, self.cov = np.zeros(features), prior_var * np.eye(features)

    def forecast(self, x):
        """The mean and variance of the next outcome."""
        return x @ self.mean, x @ self.cov @ x + self.noise_var

    def learn(self, x, y):
        spread = self.cov @ x
        gain = spread / (x @ spread + self.noise_var)
        self.mean = self.mean + gain * (y - x @ self.mean)
        self.cov = self.cov - np.outer(gain, spread)
