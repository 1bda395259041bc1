"""Linear regression with any Gaussian prior."""

from functools import cached_property

import numpy as np

from prequent_reference.exact.joint import latent_posterior
from prequent_reference.models import Floats, LinearGaussian

from ..spaces import Reals, Space
from .common.beliefs import Belief, Moments
from .common.family import WIDE
from .common.fields import MOST_MATRIX, Fields, covariances, means, noise_variances
from .common.gaussian import GaussianFamily, Linear, normal_draw, regression_rows
from .common.streams import shortened


class LinearGaussianFamily(Linear[LinearGaussian], GaussianFamily[LinearGaussian]):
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

    @classmethod
    def sizes_for(cls, x_entries: int, y_entries: int) -> dict[str, int]:
        return {"dim": x_entries}

    def widened(self, dim: int) -> LinearGaussian:
        return self.model.replace(prior_mean=np.ones(dim), prior_cov=np.eye(dim) + 1 / dim)

    @cached_property
    def x_space(self) -> Space:
        return Reals(self.model.dim)

    def noise_cov(self, xs: Floats) -> float:
        return self.model.noise_var

    def typical_outcomes(self, xs: Floats, random: np.random.Generator) -> Floats:
        sd = self.model.noise_var**0.5
        noise = sd * random.standard_normal(len(xs))
        weights = self.model.prior_mean + normal_draw(self.model.prior_cov, random)
        return shortened(xs @ weights + noise, sd)

    def most_rows(self, rank: int | None) -> int:
        return regression_rows(self.model.dim)

    def posterior(self, xs: Floats, ys: Floats, rank: int | None, size: int) -> Belief:
        return Moments(*latent_posterior(self.model, xs, ys))
