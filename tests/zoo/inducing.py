"""Sparse Gaussian processes on fixed inducing points, right and faulty."""

import math

import numpy as np
from scipy import stats
from scipy.linalg import solve_triangular

from prequent_reference.models import InducingGP, MultivariateNormal, Normal

from .specimen import NUDGE, specimens


def covariances(model, xs):
    """The kernel, with a row for each of `xs` and a column for each inducing point."""
    squares = (((xs[:, None] - model.inducing) / model.lengthscale) ** 2).sum(axis=-1)
    if model.kernel == "rbf":
        return model.amplitude * np.exp(-squares / 2)
    if model.kernel == "matern32":
        a = np.sqrt(3 * squares)
        return model.amplitude * (1 + a) * np.exp(-a)
    a = np.sqrt(5 * squares)
    return model.amplitude * (1 + a + a * a / 3) * np.exp(-a)


def gram_root(model):
    jitter = model.jitter * np.eye(len(model.inducing))
    return np.linalg.cholesky(covariances(model, model.inducing) + jitter)


def forward(lower, values):
    return solve_triangular(lower, values, lower=True, check_finite=False)


class Whitened:
    """Potter's updates of the whitened inducing values. It predicts, and has a posterior."""

    def __init__(self, model):
        self.model, self.lower = model, gram_root(model)
        self.mean, self.factor = np.zeros(len(self.lower)), np.eye(len(self.lower))

    def features(self, x):
        return forward(self.lower, covariances(self.model, x[None])[0])

    def missed(self, features):
        return max(self.model.amplitude - features @ features, 0.0)

    def predict(self, x):
        features = self.features(x)
        seen = features @ self.factor
        var = seen @ seen + self.missed(features) + self.model.noise_var
        return Normal(features @ self.mean, var=var)

    def noise(self, features):
        return self.model.noise_var

    def update(self, x, y):
        features = self.features(x)
        seen, noise = features @ self.factor, self.noise(features)
        var, reach = seen @ seen + noise, self.factor @ seen
        self.mean = self.mean + reach * ((y - features @ self.mean) / var)
        self.factor = self.factor - np.outer(reach, seen) / (var + math.sqrt(var * noise))

    def posterior(self):
        return MultivariateNormal(self.lower @ self.mean, factor=self.lower @ self.factor)


class KernelWeights:
    """A QR factor of least squares for the kernels' weights. It gives losses, and no prediction."""

    def __init__(self, model):
        self.model, self.lower = model, gram_root(model)
        self.triangle = np.column_stack([self.lower.T, np.zeros(len(self.lower))])

    def loss(self, x, y):
        model, near = self.model, covariances(self.model, x[None])[0]
        seen, spanned = forward(self.triangle[:, :-1].T, near), forward(self.lower, near)
        var = seen @ seen + max(model.amplitude - spanned @ spanned, 0.0) + model.noise_var
        return (math.log(2 * math.pi * var) + (y - seen @ self.triangle[:, -1]) ** 2 / var) / 2

    def update(self, x, y):
        loss = self.loss(x, y)
        row = np.append(covariances(self.model, x[None]), y) / math.sqrt(self.model.noise_var)
        self.triangle = np.linalg.qr(np.vstack([self.triangle, row]), mode="r")[:-1]
        return loss

    def posterior(self):
        factor = forward(self.triangle[:, :-1].T, self.lower @ self.lower.T).T
        return MultivariateNormal(factor @ self.triangle[:, -1], factor=factor)


class NaturalParameters:
    """Sums the whitened precision and shift. It takes batches, and predicts with scipy."""

    def __init__(self, model):
        self.model, self.lower = model, gram_root(model)
        self.precision, self.shift = np.eye(len(self.lower)), np.zeros(len(self.lower))

    def predict(self, x):
        features = forward(self.lower, covariances(self.model, x[None])[0])
        solved = np.linalg.solve(self.precision, features)
        var = solved @ features + max(self.model.amplitude - features @ features, 0.0)
        return stats.norm(solved @ self.shift, math.sqrt(var + self.model.noise_var))

    def absorb(self, xs, ys):
        features = forward(self.lower, covariances(self.model, xs).T)
        self.precision = self.precision + features @ features.T / self.model.noise_var
        self.shift = self.shift + features @ ys / self.model.noise_var

    def update(self, x, y):
        self.absorb(x[None], np.array([y]))

    def update_many(self, xs, ys):
        self.absorb(np.reshape(xs, (-1, self.model.dim)), np.asarray(ys))


class LengthscaleNudged(Whitened):
    """The lengthscale is too large by one part in a million."""

    def __init__(self, model):
        super().__init__(model.replace(lengthscale=model.lengthscale * NUDGE))


class AmplitudeSquared(Whitened):
    """The amplitude is read as a standard deviation."""

    def __init__(self, model):
        super().__init__(model.replace(amplitude=model.amplitude**2))


class JitterIgnored(Whitened):
    """The Gram matrix is factored without the model's jitter."""

    def __init__(self, model):
        super().__init__(model)
        self.lower = gram_root(model.replace(jitter=0))


class RelativeJitter(Whitened):
    """The jitter is taken as a share of the amplitude."""

    def __init__(self, model):
        super().__init__(model.replace(jitter=model.jitter * model.amplitude))


class SubsetOfRegressors(Whitened):
    """The prior variance that the inducing points miss is left out, so far away it is zero."""

    def missed(self, features):
        return 0.0


class IndependentConditional(Whitened):
    """The update adds the missed variance to the noise, which is FITC and not Titsias's law."""

    def noise(self, features):
        return self.model.noise_var + self.missed(features)


class NoiseLeftOut(Whitened):
    """The prediction is of the function, and not of the outcome."""

    def predict(self, x):
        law = super().predict(x)
        return law.replace(var=law.var - self.model.noise_var)


class PosteriorLeftWhitened(Whitened):
    """The posterior is of the whitened values, and not of the function at the inducing points."""

    def posterior(self):
        return MultivariateNormal(self.mean, factor=self.factor)


class BatchAddsPriorAgain(NaturalParameters):
    """Every batch adds the prior's precision once more."""

    def update_many(self, xs, ys):
        super().update_many(xs, ys)
        self.precision = self.precision + np.eye(len(self.shift))


RIGHT = specimens(InducingGP, Whitened, KernelWeights, NaturalParameters)
FAULTY = (
    *specimens(InducingGP, LengthscaleNudged, AmplitudeSquared, JitterIgnored, RelativeJitter),
    *specimens(InducingGP, SubsetOfRegressors, IndependentConditional, NoiseLeftOut),
    *specimens(InducingGP, PosteriorLeftWhitened, BatchAddsPriorAgain),
)
