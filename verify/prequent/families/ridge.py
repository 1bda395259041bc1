"""Linear regression with an isotropic prior."""

from functools import cached_property

import numpy as np

from prequent_reference.exact.joint import latent_posterior
from prequent_reference.models import Floats, Ridge

from ..spaces import Reals, Space
from .common.beliefs import Belief, Moments
from .common.family import WIDE
from .common.fields import Fields, noise_variances, variances
from .common.gaussian import GaussianFamily, Linear, regression_rows
from .common.streams import shortened


class RidgeFamily(Linear[Ridge], GaussianFamily[Ridge]):
    long_rounds = 400
    screened, wide_sizes = 1200, {"dim": WIDE}
    units = {"prior_var": (2, -2), "noise_var": (2, 0)}

    @classmethod
    def choose(cls, fields: Fields) -> None:
        fields.chosen["dim"] = fields.size("dim", 5)
        fields.pick("noise_var", noise_variances, fields.quieter)
        fields.pick("prior_var", variances)

    @classmethod
    def sizes_for(cls, x_entries: int, y_entries: int) -> dict[str, int]:
        return {"dim": x_entries}

    def widened(self, dim: int) -> Ridge:
        return self.model.replace(dim=dim)

    @cached_property
    def x_space(self) -> Space:
        return Reals(self.model.dim)

    def noise_cov(self, xs: Floats) -> float:
        return self.model.noise_var

    def typical_outcomes(self, xs: Floats, random: np.random.Generator) -> Floats:
        sd = self.model.noise_var**0.5
        noise = sd * random.standard_normal(len(xs))
        weights = self.model.prior_var**0.5 * random.standard_normal(self.model.dim)
        return shortened(xs @ weights + noise, sd)

    def most_rows(self, rank: int | None) -> int:
        return regression_rows(self.x_space.size)

    def posterior(self, xs: Floats, ys: Floats, rank: int | None, size: int) -> Belief:
        return Moments(*latent_posterior(self.model, xs, ys))
