"""Gamma-Poisson learners, right and faulty."""

import math

import numpy as np
from scipy import stats
from scipy.special import gamma

from prequent_reference.models import GammaPoisson, Marginals, NegativeBinomial

from .specimen import NUDGE, specimens


def stirling_error(n):
    """What Stirling's formula misses of log n!."""
    if n < 30:
        return math.lgamma(n + 1) - (n + 0.5) * math.log(n) + n - math.log(2 * math.pi) / 2
    small = 1 / (n * n)
    return (1 / 12 - small * (1 / 360 - small * (1 / 1260 - small / 1680))) / n


def deviance(count, mean):
    gap = count - mean
    log_ratio = math.log1p(gap / mean) if abs(gap) < mean / 2 else math.log(count / mean)
    return count * log_ratio - gap


class Totals:
    """Keeps the sum and the number of each context's counts. It predicts, and has a posterior."""

    def __init__(self, model):
        self.model, self.totals = model, {0: (0, 0)}

    def belief(self, x):
        total, rounds = self.totals.get(x, (0, 0))
        return self.model.shape + total, self.model.rate + rounds

    def predict(self, x):
        shape, rate = self.belief(x)
        return NegativeBinomial(shape, rate / (rate + 1))

    def added(self, total, y):
        return total + y

    def update(self, x, y):
        total, rounds = self.totals.get(x, (0, 0))
        self.totals[x] = self.added(total, int(y)), rounds + 1

    def posterior(self):
        contexts = sorted(self.totals)
        shape, rate = np.transpose([self.belief(x) for x in contexts])
        return Marginals(coordinates=contexts, mean=shape / rate, var=shape / rate**2)


class RunningMean:
    """Moves each context's mean towards every count by a shrinking step. It predicts with scipy."""

    def __init__(self, model):
        self.prior, self.means = (model.shape / model.rate, model.rate), {}

    def predict(self, x):
        mean, weight = self.means.get(x, self.prior)
        return stats.nbinom(mean * weight, weight / (weight + 1))

    def update(self, x, y):
        mean, weight = self.means.get(x, self.prior)
        self.means[x] = mean + (y - mean) / (weight + 1), weight + 1


class SaddlePoint:
    """Gives only losses, in a saddle-point form that keeps its digits at large counts."""

    def __init__(self, model):
        self.prior, self.beliefs = (model.shape, model.rate), {}

    def loss(self, x, y):
        shape, rate = self.beliefs.get(x, self.prior)
        if y == 0:
            return shape * math.log1p(1 / rate)
        total = shape + y
        mean = total / (rate + 1)
        errors = stirling_error(shape) + stirling_error(y) - stirling_error(total)
        width = math.log(2 * math.pi * y * total / shape) / 2
        return deviance(shape, mean * rate) + deviance(y, mean) + errors + width

    def update(self, x, y):
        loss, (shape, rate) = self.loss(x, y), self.beliefs.get(x, self.prior)
        self.beliefs[x] = shape + y, rate + 1
        return loss

    def update_many(self, xs, ys):
        return np.array([self.update(int(x), int(y)) for x, y in zip(xs, ys, strict=True)])


class RateNudged(Totals):
    """The prior's rate is too large by one part in a million."""

    def __init__(self, model):
        super().__init__(model.replace(rate=model.rate * NUDGE))


class ScaleForRate(Totals):
    """The prior's rate is read as a scale."""

    def __init__(self, model):
        super().__init__(model.replace(rate=1 / model.rate))


class ChanceFlipped(Totals):
    """The negative binomial is given the chance of a failure, and not of a success."""

    def predict(self, x):
        law = super().predict(x)
        return law.replace(p=1 - law.p)


class ZerosSkipped(Totals):
    """A count of zero is taken for no observation."""

    def update(self, x, y):
        self.totals.setdefault(x, (0, 0))
        if y:
            super().update(x, y)


class ShortTotal(Totals):
    """The sum of the counts is held in 16 bits, and wraps at 65,536."""

    def added(self, total, y):
        return (total + y) % 2**16


class CountVariance(Totals):
    """The posterior gives the variance of the next count, and not of the rate."""

    def posterior(self):
        law = super().posterior()
        return law.replace(var=law.var + law.mean)


class PlugInPoisson(RunningMean):
    """The prediction is Poisson at the posterior mean, with no allowance for its uncertainty."""

    def predict(self, x):
        return stats.poisson(self.means.get(x, self.prior)[0])


class FactorialLeftOut(SaddlePoint):
    """The loss lacks log y!."""

    def loss(self, x, y):
        return super().loss(x, y) - math.lgamma(y + 1)


class GammaOverflows(SaddlePoint):
    """The loss uses a ratio of gamma functions, which overflow once the counts add up to 170."""

    def loss(self, x, y):
        shape, rate = self.beliefs.get(x, self.prior)
        with np.errstate(all="ignore"):
            log_ways = np.log(gamma(shape + y) / gamma(shape) / gamma(y + 1))
        return float(shape * math.log1p(1 / rate) + y * math.log1p(rate) - log_ways)


RIGHT = specimens(GammaPoisson, Totals, RunningMean, SaddlePoint)
FAULTY = (
    *specimens(GammaPoisson, RateNudged, ScaleForRate, ChanceFlipped, ZerosSkipped, ShortTotal),
    *specimens(GammaPoisson, CountVariance, PlugInPoisson, FactorialLeftOut, GammaOverflows),
)
