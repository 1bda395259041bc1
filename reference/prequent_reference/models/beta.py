"""Click rates: an independent Beta(alpha, beta) prior for each integer context."""

from typing import Any, ClassVar

from .base import Model, description
from .validation import Floats, Integers, binary_rows, index_rows, positive


@description
class BetaBernoulli(Model):
    name: ClassVar[str] = "beta-bernoulli"

    alpha: float
    beta: float

    def __post_init__(self) -> None:
        self._store(alpha=positive("alpha", self.alpha), beta=positive("beta", self.beta))

    def inputs(self, xs: Any) -> Integers:
        return index_rows("xs", xs, low=-(2**63))

    def outcomes(self, ys: Any) -> Floats:
        return binary_rows("ys", ys)
