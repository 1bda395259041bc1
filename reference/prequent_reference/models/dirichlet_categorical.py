"""Labels, with chances of their own in each integer context."""

from typing import ClassVar

from numpy.typing import ArrayLike

from .base import Model
from .validation import Floats, InputError, Integers, index_rows, label_rows, positive_array

MOST_LABELS = 10_000


class DirichletCategorical(Model):
    """y is a label from 0 to K - 1, with independent chances for each integer context x.

    Args:
        concentration: The K entries of the Dirichlet prior of each context's chances.
    """

    name: ClassVar[str] = "dirichlet-categorical"
    exchangeable = True

    concentration: Floats

    def __post_init__(self) -> None:
        self._store(concentration=positive_array("concentration", self.concentration))
        if not 2 <= self.labels <= MOST_LABELS:
            problem = f"needs an entry for each of 2 to {MOST_LABELS:,} labels, got {self.labels}"
            raise InputError("concentration", problem)

    @property
    def labels(self) -> int:
        return len(self.concentration)

    def inputs(self, xs: ArrayLike) -> Integers:
        return index_rows("xs", xs, low=-(2**63))

    def outcomes(self, ys: ArrayLike) -> Floats:
        return label_rows("ys", ys, self.labels)
