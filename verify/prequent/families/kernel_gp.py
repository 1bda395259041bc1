"""Gaussian processes with a stationary kernel."""

import math
from functools import cached_property

import numpy as np
from hypothesis import strategies as st

from prequent_reference.exact import kernels
from prequent_reference.models import Floats, KernelGP
from prequent_reference.models.gaussian import KERNELS

from ..engine.numbers import away_from_one
from ..spaces import Reals, Space
from .common.fields import Fields, noise_variances, variances
from .common.gaussian import GaussianFamily, normal_draw
from .common.streams import shortened


class KernelGPFamily(GaussianFamily[KernelGP]):
    keeps_history = True
    long_rounds = 60
    screened, wide_sizes = 600, {"dim": (4, 5, 8, 9, 16, 17, 33)}
    units = {"lengthscale": (0, 1), "amplitude": (2, 0), "noise_var": (2, 0)}

    @classmethod
    def choose(cls, fields: Fields) -> None:
        fields.chosen["dim"] = fields.size("dim", 3)
        fields.pick("noise_var", noise_variances, fields.quieter)
        fields.pick("kernel", st.sampled_from(KERNELS))
        # Points lie farther apart in more dimensions.
        fields.pick("lengthscale", away_from_one(-0.5, 0.75), math.isqrt(fields.chosen["dim"]))
        fields.pick("amplitude", variances)

    @classmethod
    def sizes_for(cls, x_entries: int, y_entries: int) -> dict[str, int]:
        return {"dim": x_entries}

    def widened(self, dim: int) -> KernelGP:
        return self.model.replace(dim=dim)

    @cached_property
    def x_space(self) -> Space:
        return Reals(self.model.dim)

    def noise_cov(self, xs: Floats) -> float:
        return self.model.noise_var

    def typical_outcomes(self, xs: Floats, random: np.random.Generator) -> Floats:
        sd = self.model.noise_var**0.5
        noise = sd * random.standard_normal(len(xs))
        gram = kernels.symmetric(kernels.gram(self.model, xs)[0])
        return shortened(normal_draw(gram, random) + noise, sd)

    def most_rows(self, rank: int | None) -> int:
        return 5000
