"""Learners of logistic regression: exact on a line, approximate in general, and faulty."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_expit

from prequent_reference.models import Bernoulli, Logistic, MultivariateNormal

from .specimen import NUDGE, specimens

# The most that 150 rows of size 5 can add to the curvature of the log posterior.
MOST_CURVATURE = 150 * 5**2 / 4
# A rule for means under the standard normal law.
NODES = np.linspace(-8, 8, 161)
MASSES = np.exp(-(NODES**2) / 2) / np.exp(-(NODES**2) / 2).sum()


class Grid:
    """The trapezoid rule for one weight, on a grid that is finer than the posterior can get."""

    def __init__(self, model):
        self.points = self.grid(model.prior_var)
        self.log_weights = -(self.points**2) / (2 * model.prior_var)
        self.normalise()

    def grid(self, var):
        step = 0.6 * math.sqrt(var / (1 + 6 * MOST_CURVATURE))  # In sds, so in any units.
        half = math.ceil(15 * math.sqrt(var) / step)
        return step * np.arange(-half, half + 1)

    def normalise(self):
        self.log_weights -= self.log_weights.max()
        weights = np.exp(self.log_weights)
        self.weights = weights / weights.sum()

    def predict(self, x):
        return Bernoulli(min(self.weights @ expit(x[0] * self.points), 1.0))

    def loss(self, x, y):
        return -math.log(self.weights @ expit((2 * y - 1) * x[0] * self.points))

    def update(self, x, y):
        self.log_weights += log_expit((2 * y - 1) * x[0] * self.points)
        self.normalise()

    def posterior(self):
        mean = self.weights @ self.points
        return MultivariateNormal([mean], [[self.weights @ (self.points - mean) ** 2]])


class GaussianFilter:
    """A normal belief. `site` gives the step along cov @ x, and the precision gained along x."""

    def __init__(self, model):
        self.mean, self.cov = np.zeros(model.dim), model.prior_var * np.eye(model.dim)

    def predict(self, x):
        scores = x @ self.mean + math.sqrt(max(x @ self.cov @ x, 0)) * NODES
        return Bernoulli(min(MASSES @ expit(scores), 1.0))

    def update(self, x, y):
        reach, sign = self.cov @ x, 2 * y - 1
        if (var := float(x @ reach)) > 0:
            step, gained = self.site(sign * float(x @ self.mean), var)
            self.mean = self.mean + sign * step * reach
            self.cov = self.cov - gained / (1 + gained * var) * np.outer(reach, reach)

    def posterior(self):
        return MultivariateNormal(self.mean, self.cov)


class Laplace(GaussianFilter):
    """Each round moves to the mode of the belief times the likelihood, and takes its curvature."""

    def site(self, margin, var):
        step = brentq(lambda step: step - expit(-margin - var * step), 0, 1)
        return step, step * (1 - step)


class AssumedDensity(GaussianFilter):
    """Each round matches the mean and variance of the belief times the likelihood."""

    def site(self, margin, var):
        scores = margin + math.sqrt(var) * NODES
        logs = log_expit(scores)
        tilted, misses = MASSES * np.exp(logs - logs.max()), expit(-scores)
        tilted /= tilted.sum()
        step = tilted @ misses
        bend = tilted @ (misses * (1 - misses) - (misses - step) ** 2)
        return step, bend / (1 - bend * var)


class JaakkolaJordan(GaussianFilter):
    """Each round bounds the likelihood from below by the Gaussian that fits best."""

    def site(self, margin, var):
        touch = math.sqrt(margin * margin + var)
        for _ in range(50):
            gained = math.tanh(touch / 2) / (2 * touch)
            step = (0.5 - gained * margin) / (1 + gained * var)
            last, touch = touch, math.sqrt((margin + var * step) ** 2 + var / (1 + gained * var))
            if abs(touch - last) <= 1e-6 * last:
                break
        return step, gained


class PriorNudged(Grid):
    """The prior variance is too large by one part in a million."""

    def __init__(self, model):
        super().__init__(model.replace(prior_var=model.prior_var * NUDGE))


class VarianceForSd(Grid):
    """The prior variance is used as a standard deviation."""

    def __init__(self, model):
        super().__init__(model.replace(prior_var=model.prior_var**2))


class NarrowGrid(Grid):
    """The grid stops at four prior standard deviations."""

    def grid(self, var):
        points = super().grid(var)
        return points[points**2 <= 16 * var]


class PlugInMean(Grid):
    """The prediction is the sigmoid at the posterior mean, and not the mean of the sigmoid."""

    def predict(self, x):
        return Bernoulli(expit(x[0] * (self.weights @ self.points)))


class ProbitShortcut(Grid):
    """The prediction uses the probit approximation, from the posterior's mean and variance."""

    def predict(self, x):
        law = self.posterior()
        return Bernoulli(expit(x @ law.mean / math.sqrt(1 + math.pi * (x @ law.cov @ x) / 8)))


class ModeForMean(Grid):
    """The posterior is centred on the mode, and not on the mean."""

    def posterior(self):
        return super().posterior().replace(mean=[self.points[self.weights.argmax()]])


class SignsInResidual(Laplace):
    """Labels of -1 and 1 go into the residual y - p, so each 0 pushes the mean a unit too far."""

    def update(self, x, y):
        super().update(x, y)
        self.mean = self.mean - (1 - y) * (self.cov @ x)


class GradientFlipped(AssumedDensity):
    """The mean moves down the gradient of the log likelihood."""

    def site(self, margin, var):
        step, gained = super().site(margin, var)
        return -step, gained


class CurvatureSubtracted(Laplace):
    """The covariance grows by the term by which it should shrink."""

    def update(self, x, y):
        before = self.cov
        super().update(x, y)
        self.cov = 2 * before - self.cov


LINE = {"dim": 1}
RIGHT = (
    *specimens(Logistic, Grid, params=LINE),
    *specimens(Logistic, Laplace, AssumedDensity, JaakkolaJordan, budget=0.05),
)
FAULTY = (
    *specimens(Logistic, PriorNudged, VarianceForSd, NarrowGrid, params=LINE),
    *specimens(Logistic, PlugInMean, ProbitShortcut, ModeForMean, params=LINE),
    # It costs about 0.02 nats a round unless the prior is wide, so five streams can miss it.
    *specimens(Logistic, SignsInResidual, budget=0.05, deep=True),
    *specimens(Logistic, GradientFlipped, CurvatureSubtracted, budget=0.05),
)
