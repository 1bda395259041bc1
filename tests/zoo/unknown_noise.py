"""Learners of regression with unknown noise, right and faulty."""

import math

import numpy as np
from scipy import stats
from scipy.special import poch

from prequent_reference.models import MultivariateNormal, Normal, NormalInverseGamma, StudentT

from .specimen import NUDGE, specimens


def root(cov):
    """A square F with F F' = cov, which may be singular or badly scaled."""
    scales = np.sqrt(np.abs(np.diag(cov)))
    divisors = np.where(scales > 0, scales, 1.0)
    values, vectors = np.linalg.eigh(cov / np.outer(divisors, divisors))
    return scales[:, None] * vectors * np.sqrt(np.maximum(values, 0))


class CovarianceForm:
    """Rank-one updates of the covariance, in Joseph's form. It predicts, and has a posterior."""

    def __init__(self, model):
        self.mean, self.cov = np.array(model.prior_mean), np.array(model.prior_cov)
        self.shape, self.scale = model.shape, model.scale

    def predict(self, x):
        square = self.scale / self.shape * (1 + x @ self.cov @ x)
        return StudentT(2 * self.shape, x @ self.mean, math.sqrt(square))

    def surprise(self, error, spread):
        return error * error / spread

    def update(self, x, y):
        reach = self.cov @ x
        error, spread = y - x @ self.mean, 1 + x @ reach
        gain = reach / spread
        kept = np.eye(len(x)) - np.outer(gain, x)
        cov = kept @ self.cov @ kept.T + np.outer(gain, gain)
        self.mean, self.cov = self.mean + gain * error, (cov + cov.T) / 2
        self.shape += 0.5
        self.scale += self.surprise(error, spread) / 2

    def posterior(self):
        return MultivariateNormal(self.mean, self.scale / (self.shape - 1) * self.cov)


class PotterLoss:
    """Potter's updates of a factor of the covariance. It gives losses, and no prediction."""

    def __init__(self, model):
        self.mean, self.factor = np.array(model.prior_mean), root(model.prior_cov)
        self.shape, self.scale = model.shape, model.scale

    def loss(self, x, y):
        seen = x @ self.factor
        width = 2 * self.scale * (1 + seen @ seen)
        tail = (self.shape + 0.5) * math.log1p((y - x @ self.mean) ** 2 / width)
        return tail + math.log(math.pi * width) / 2 - math.log(poch(self.shape, 0.5))

    def update(self, x, y):
        loss, seen = self.loss(x, y), x @ self.factor
        error, spread, reach = y - x @ self.mean, 1 + seen @ seen, self.factor @ seen
        self.mean = self.mean + reach * (error / spread)
        self.factor = self.factor - np.outer(reach, seen) / (spread + math.sqrt(spread))
        self.shape += 0.5
        self.scale += error * error / spread / 2
        return loss

    def posterior(self):
        sd = math.sqrt(self.scale / (self.shape - 1))
        return MultivariateNormal(self.mean, factor=sd * self.factor)


class LeastSquares:
    """A QR factor of the whitened rows and outcomes. It takes batches, and predicts with scipy."""

    def __init__(self, model):
        self.model, self.basis, self.count = model, root(model.prior_cov), 0
        self.triangle = np.diag(np.append(np.ones(model.dim), math.sqrt(2 * model.scale)))

    def predict(self, x):
        seen = np.linalg.solve(self.triangle[:-1, :-1].T, x @ self.basis)
        df = 2 * self.model.shape + self.count
        scale = abs(self.triangle[-1, -1]) * math.sqrt((1 + seen @ seen) / df)
        return stats.t(df, x @ self.model.prior_mean + seen @ self.triangle[:-1, -1], scale)

    def absorb(self, xs, ys):
        rows = np.column_stack([xs @ self.basis, ys - xs @ self.model.prior_mean])
        self.triangle = np.linalg.qr(np.vstack([self.triangle, rows]), mode="r")
        self.count += len(ys)

    def update(self, x, y):
        self.absorb(x[None], np.array([y]))

    def update_many(self, xs, ys):
        self.absorb(np.reshape(xs, (-1, self.model.dim)), np.asarray(ys))


class ScaleNudged(CovarianceForm):
    """The prior's scale is too large by one part in a million."""

    def __init__(self, model):
        super().__init__(model.replace(scale=model.scale * NUDGE))


class RateForScale(CovarianceForm):
    """The prior's scale is inverted, as if it were that of a Gamma law of the precision."""

    def __init__(self, model):
        super().__init__(model.replace(scale=1 / model.scale))


class SquareForScale(CovarianceForm):
    """Student's t is given the square of its scale."""

    def predict(self, x):
        law = super().predict(x)
        return law.replace(scale=law.scale**2)


class ShapeForDegrees(CovarianceForm):
    """The degrees of freedom are the shape, and not twice the shape."""

    def predict(self, x):
        return super().predict(x).replace(df=self.shape)


class RawResidual(CovarianceForm):
    """The scale grows by the squared error, with no allowance for the weights' uncertainty."""

    def surprise(self, error, spread):
        return error * error


class NormalWhenLarge(CovarianceForm):
    """Beyond 100 degrees of freedom, a normal law stands in for Student's t."""

    def predict(self, x):
        law = super().predict(x)
        return Normal(law.loc, sd=law.scale) if law.df > 100 else law


class ScaleMatrixForCovariance(CovarianceForm):
    """The posterior gives the scale matrix of the weights' t law, and not its covariance."""

    def posterior(self):
        return MultivariateNormal(self.mean, self.scale / self.shape * self.cov)


class PiLeftOut(PotterLoss):
    """The loss lacks the constant log(2 pi) / 2."""

    def loss(self, x, y):
        return super().loss(x, y) - math.log(2 * math.pi) / 2


class BatchCountsOnce(LeastSquares):
    """A batch adds one degree of freedom, however many rows it has."""

    def update_many(self, xs, ys):
        count = self.count
        super().update_many(xs, ys)
        self.count = count + 1


RIGHT = specimens(NormalInverseGamma, CovarianceForm, PotterLoss, LeastSquares)
FAULTY = (
    *specimens(NormalInverseGamma, ScaleNudged, RateForScale, SquareForScale, ShapeForDegrees),
    *specimens(NormalInverseGamma, RawResidual, NormalWhenLarge, ScaleMatrixForCovariance),
    *specimens(NormalInverseGamma, PiLeftOut, BatchCountsOnce),
)
