"""Ridge regression that forgets, as recursive least squares does."""

from collections.abc import Iterator

import numpy as np
from hypothesis import strategies as st

from prequent_reference.exact.discounted_ridge import weights
from prequent_reference.models import DiscountedRidge, Floats

from .common.beliefs import Belief, Moments
from .common.family import WIDE, rounds_until
from .common.fields import Fields, noise_variances, variances
from .common.gaussian import Linear, Regression
from .common.mistakes import Misreading


class DiscountedRidgeFamily(Linear[DiscountedRidge], Regression[DiscountedRidge]):
    long_rounds = 400
    screened, wide_sizes = 700, {"dim": WIDE[:12]}
    units = {"prior_var": (2, -2), "noise_var": (2, 0)}

    def __init__(self, model: DiscountedRidge) -> None:
        super().__init__(model)
        if model.prior_fades:  # The exact variance then grows wherever the inputs do not go.
            self.quiet_rounds = rounds_until(1 / model.forgetting)

    @classmethod
    def choose(cls, fields: Fields) -> None:
        fields.chosen["dim"] = fields.size("dim", 5)
        fields.pick("noise_var", noise_variances, fields.quieter)
        fields.pick("prior_var", variances)
        fields.pick("forgetting", st.sampled_from([0.8, 0.9, 0.95, 0.99, 0.7, 1.0]))
        fields.pick("prior_fades", st.sampled_from([True, False]))

    def typical_outcomes(self, xs: Floats, random: np.random.Generator) -> Floats:
        """The weights drift about as fast as the model forgets them."""
        model, sd = self.model, self.model.noise_var**0.5
        drift = random.standard_normal(xs.shape) * (1 - model.forgetting) * sd
        path = model.prior_var**0.5 * random.standard_normal(model.dim) + np.cumsum(drift, axis=0)
        return self.with_noise((xs * path).sum(axis=1), random)

    def most_rows(self, rank: int | None) -> int:
        return min(super().most_rows(rank), 6_000_000_000 // self.model.dim**3)

    def posterior(self, xs: Floats, ys: Floats, rank: int | None, size: int) -> Belief:
        return Moments(*weights(self.model, xs, ys))

    def misreadings(self) -> Iterator[Misreading]:
        model = self.model
        yield Misreading({"prior_fades": not model.prior_fades}, "Should the prior fade?")
        yield Misreading({"forgetting": 1 - model.forgetting}, "Is it read as what is lost?")
        yield Misreading(
            {"prior_var": model.prior_var / model.forgetting},
            "Is the prior discounted once too often?",
        )
        yield from super().misreadings()
