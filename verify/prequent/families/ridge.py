"""Linear regression with an isotropic prior."""

import numpy as np

from prequent_reference.exact.joint import latent_posterior
from prequent_reference.models import Floats, Ridge

from .common.beliefs import Belief, Moments
from .common.family import WIDE
from .common.fields import Fields, noise_variances, variances
from .common.gaussian import Linear, Regression


class RidgeFamily(Linear[Ridge], Regression[Ridge]):
    long_rounds = 400
    screened, wide_sizes = 1200, {"dim": WIDE}
    units = {"prior_var": (2, -2), "noise_var": (2, 0)}

    @classmethod
    def choose(cls, fields: Fields) -> None:
        fields.chosen["dim"] = fields.size("dim", 5)
        fields.pick("noise_var", noise_variances, fields.quieter)
        fields.pick("prior_var", variances)

    def typical_outcomes(self, xs: Floats, random: np.random.Generator) -> Floats:
        weights = self.model.prior_var**0.5 * random.standard_normal(self.model.dim)
        return self.with_noise(xs @ weights, random)

    def posterior(self, xs: Floats, ys: Floats, rank: int | None, size: int) -> Belief:
        return Moments(*latent_posterior(self.model, xs, ys))
