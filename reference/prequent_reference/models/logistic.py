"""Logistic regression, the usual model of a contextual bandit."""

from typing import ClassVar

from numpy.typing import ArrayLike

from .base import Model
from .validation import Floats, binary_rows, positive, real_rows, whole

MOST_DIM = 50


class Logistic(Model):
    """w ~ N(0, prior_var I), and y is 1 with probability 1 / (1 + exp(-x.w)), and otherwise 0.

    Args:
        dim: The number of features, up to 50.
        prior_var: The prior variance of each weight.
    """

    name: ClassVar[str] = "logistic"
    exchangeable = True

    dim: int
    prior_var: float

    def __post_init__(self) -> None:
        self._store(
            dim=whole("dim", self.dim, high=MOST_DIM),
            prior_var=positive("prior_var", self.prior_var),
        )

    def inputs(self, xs: ArrayLike) -> Floats:
        return real_rows("xs", xs, (self.dim,))

    def outcomes(self, ys: ArrayLike) -> Floats:
        return binary_rows("ys", ys)
