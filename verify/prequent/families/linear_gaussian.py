"""Linear regression with any Gaussian prior."""

import numpy as np

from prequent_reference.exact.joint import latent_posterior
from prequent_reference.models import Floats, LinearGaussian

from .common.beliefs import Belief, Moments
from .common.family import WIDE
from .common.fields import MOST_MATRIX, Fields, covariances, means, noise_variances
from .common.gaussian import Linear, Regression, normal_draw


class LinearGaussianFamily(Linear[LinearGaussian], Regression[LinearGaussian]):
    sizes = ("dim",)
    long_rounds = 400
    wide_sizes = {"dim": WIDE}
    units = {"prior_mean": (1, -1), "prior_cov": (2, -2), "noise_var": (2, 0)}

    @classmethod
    def choose(cls, fields: Fields) -> None:
        fields.pick("noise_var", noise_variances, fields.quieter)
        dim = fields.size("dim", 4, "prior_mean", "prior_cov", limit=MOST_MATRIX)
        fields.pick("prior_mean", means(dim))
        fields.pick("prior_cov", covariances(dim))

    def widened(self, dim: int) -> LinearGaussian:
        return self.model.replace(prior_mean=np.ones(dim), prior_cov=np.eye(dim) + 1 / dim)

    def typical_outcomes(self, xs: Floats, random: np.random.Generator) -> Floats:
        weights = self.model.prior_mean + normal_draw(self.model.prior_cov, random)
        return self.with_noise(xs @ weights, random)

    def posterior(self, xs: Floats, ys: Floats, rank: int | None, size: int) -> Belief:
        return Moments(*latent_posterior(self.model, xs, ys))
