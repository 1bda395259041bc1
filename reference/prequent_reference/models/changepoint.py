"""Segments of Gaussian outcomes, with changes between them at random times."""

from typing import Any, ClassVar

from .base import Model
from .validation import Floats, no_rows, number, positive, real_rows


class Changepoint(Model):
    """In each segment v ~ InverseGamma(shape, scale), m ~ N(prior_mean, v / prior_count), and
    y ~ N(m, v). There is no input, so x is None.

    Args:
        hazard: The chance that a new segment begins after any one round.
        prior_mean, prior_count: The prior of a segment's mean, and how many rows it is worth.
        shape, scale: The prior of a segment's variance.
    """

    name: ClassVar[str] = "changepoint"

    hazard: float
    prior_mean: float
    prior_count: float
    shape: float
    scale: float

    def __post_init__(self) -> None:
        self._store(
            hazard=number("hazard", self.hazard, 0, 1),
            prior_mean=number("prior_mean", self.prior_mean),
            prior_count=positive("prior_count", self.prior_count),
            shape=positive("shape", self.shape),
            scale=positive("scale", self.scale),
        )

    def inputs(self, xs: Any) -> Floats:
        return no_rows("xs", xs)

    def outcomes(self, ys: Any) -> Floats:
        return real_rows("ys", ys)
