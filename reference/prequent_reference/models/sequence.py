"""The exponential family sequence model of Section 4.

Coordinate j has natural parameter theta_j in [-bound, bound], and the conjugate prior (30) of
strength kappa_j = prior_scale * j^(1 + 2 smoothness).
"""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .base import Model
from .validation import (
    Floats,
    InputError,
    Integers,
    binary_rows,
    index_rows,
    one_of,
    positive,
    real_rows,
    require,
)

FAMILIES = ("bernoulli", "poisson", "gaussian")
MOST_SMOOTHNESS = 50.0
# exp(2 * bound) has to fit in a float64.
_MOST_BOUND = {"bernoulli": 300.0, "poisson": 300.0, "gaussian": 1e50}
# Beyond this a float64 no longer holds every whole number.
MOST_COUNT = 2.0**53


class SequenceModel(Model):
    """An exponential family with a natural parameter of its own for each coordinate x = 1, 2, ...

    Args:
        family: "bernoulli", "poisson" or "gaussian".
        bound: Each parameter lies in [-bound, bound].
        smoothness, prior_scale: The prior of coordinate j has the strength
            prior_scale * j^(1 + 2 smoothness).
    """

    name: ClassVar[str] = "sequence"
    exchangeable = True

    family: str
    bound: float
    smoothness: float
    prior_scale: float = 1.0

    def __post_init__(self) -> None:
        one_of("family", self.family, FAMILIES)
        self._store(
            bound=positive("bound", self.bound, _MOST_BOUND[self.family]),
            smoothness=positive("smoothness", self.smoothness, MOST_SMOOTHNESS),
            prior_scale=positive("prior_scale", self.prior_scale),
        )

    def inputs(self, xs: ArrayLike) -> Integers:
        return index_rows("xs", xs, low=1)

    def outcomes(self, ys: ArrayLike) -> Floats:
        if self.family == "bernoulli":
            return binary_rows("ys", ys)
        rows = real_rows("ys", ys)
        if self.family == "poisson":
            counts = (rows >= 0) & (rows <= MOST_COUNT) & (rows == np.floor(rows))
            require("ys", rows, counts, "is not a Poisson count, a whole number from 0 to 2^53")
        return rows

    def statistics(self, counts: ArrayLike, sums: ArrayLike) -> tuple[Floats, Floats]:
        """Validated N_j and S_j: ones that some stream of this family could have produced."""
        rounds, totals = index_rows("counts", counts, low=0), real_rows("sums", sums)
        require("counts", rounds, rounds <= MOST_COUNT, "is above 2^53")
        if len(rounds) != len(totals):
            problem = f"counts has {len(rounds)} entries but sums has {len(totals)}"
            raise InputError("sums", problem)
        possible = (rounds > 0) | (totals == 0)
        if self.family != "gaussian":
            possible &= (totals >= 0) & (totals == np.floor(totals))
        if self.family == "bernoulli":
            possible &= totals <= rounds
        require("sums", totals, possible, f"is not a sum of that many {self.family} outcomes")
        return rounds.astype(np.float64), totals
