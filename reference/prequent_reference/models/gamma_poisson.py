"""Counts, with a rate for each integer context."""

from typing import ClassVar

from numpy.typing import ArrayLike

from .base import Model
from .validation import Floats, Integers, count_rows, index_rows, positive


class GammaPoisson(Model):
    """y ~ Poisson, with an independent rate for each integer context x.

    After n counts with the sum s in a context, the predictive law there is
    `NegativeBinomial(n=shape + s, p=(rate + n) / (rate + n + 1))`.

    Args:
        shape, rate: The Gamma prior of each context's rate, whose mean is shape / rate.
    """

    name: ClassVar[str] = "gamma-poisson"
    exchangeable = True

    shape: float
    rate: float

    def __post_init__(self) -> None:
        self._store(shape=positive("shape", self.shape), rate=positive("rate", self.rate))

    def inputs(self, xs: ArrayLike) -> Integers:
        return index_rows("xs", xs, low=-(2**63))

    def outcomes(self, ys: ArrayLike) -> Floats:
        return count_rows("ys", ys)
