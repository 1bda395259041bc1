"""Linear regression that forgets."""

from typing import ClassVar

from numpy.typing import ArrayLike

from .base import Model
from .validation import Floats, InputError, positive, real_rows, whole


class DiscountedRidge(Model):
    """Ridge regression in which, after n rows, row i has the weight forgetting^(n - i).

    With the weighted posterior N(m, P), the prediction at x is N(x.m, x.P x + noise_var).

    Args:
        dim: The number of features.
        prior_var: The prior variance of each weight.
        noise_var: The variance of the noise.
        forgetting: Above 0 and at most 1, which forgets nothing.
        prior_fades: Whether the prior's precision has the weight forgetting^n, as in recursive
            least squares. Otherwise it has the weight 1.
    """

    name: ClassVar[str] = "discounted-ridge"

    dim: int
    prior_var: float
    noise_var: float
    forgetting: float
    prior_fades: bool

    def __post_init__(self) -> None:
        if self.prior_fades not in (True, False):
            raise InputError("prior_fades", f"must be true or false, got {self.prior_fades!r}")
        self._store(
            dim=whole("dim", self.dim),
            prior_var=positive("prior_var", self.prior_var),
            noise_var=positive("noise_var", self.noise_var),
            forgetting=positive("forgetting", self.forgetting, high=1),
            prior_fades=bool(self.prior_fades),
        )

    def inputs(self, xs: ArrayLike) -> Floats:
        return real_rows("xs", xs, (self.dim,))

    def outcomes(self, ys: ArrayLike) -> Floats:
        return real_rows("ys", ys)
