"""Click rates: an independent Beta(alpha, beta) prior for each integer context."""

from typing import ClassVar

from numpy.typing import ArrayLike

from .base import Model
from .validation import Floats, Integers, binary_rows, index_rows, positive


class BetaBernoulli(Model):
    """Outcomes of 0 or 1, with an independent rate for each integer context x.

    Args:
        alpha, beta: The Beta prior of each rate, as counts of ones and of zeros.
    """

    name: ClassVar[str] = "beta-bernoulli"
    exchangeable = True

    alpha: float
    beta: float

    def __post_init__(self) -> None:
        self._store(alpha=positive("alpha", self.alpha), beta=positive("beta", self.beta))

    def inputs(self, xs: ArrayLike) -> Integers:
        return index_rows("xs", xs, low=-(2**63))

    def outcomes(self, ys: ArrayLike) -> Floats:
        return binary_rows("ys", ys)
