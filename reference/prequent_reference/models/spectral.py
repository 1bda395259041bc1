"""The Gaussian process of Section 5, on the torus [0, 1)^dim.

The basis is the constant, then sqrt(2) cos(2 pi w_k.x) and sqrt(2) sin(2 pi w_k.x) for k = 1, 2,
... The w_k are the integer vectors whose first non-zero entry is positive, ordered by length and
then lexicographically. The eigenvalues are `amplitude`, then amplitude * k^-(1 + 2 smoothness/dim)
for both members of pair k.
"""

from typing import ClassVar

from numpy.typing import ArrayLike

from .base import Model
from .sequence import MOST_SMOOTHNESS
from .validation import Floats, positive, real_rows, require, whole

# The factor of a rank-20,000 posterior takes 1.6 GB.
MOST_RANK = 20_000


class SpectralGP(Model):
    """A periodic Gaussian process on [0, 1)^dim, given by its Fourier spectrum.

    Args:
        smoothness: The k-th pair of waves has the variance amplitude * k^-(1 + 2 smoothness / dim).
        noise_sd: The standard deviation of the noise.
        dim: The number of entries of x, up to 3.
        amplitude: The variance of the constant term.
    """

    name: ClassVar[str] = "gp"
    exchangeable = True

    smoothness: float
    noise_sd: float
    dim: int = 1
    amplitude: float = 1.0

    def __post_init__(self) -> None:
        self._store(
            smoothness=positive("smoothness", self.smoothness, MOST_SMOOTHNESS),
            noise_sd=positive("noise_sd", self.noise_sd),
            dim=whole("dim", self.dim, high=3),
            amplitude=positive("amplitude", self.amplitude),
        )

    def inputs(self, xs: ArrayLike) -> Floats:
        rows = real_rows("xs", xs, (self.dim,))
        if rows.size and not 0 <= rows.min() <= rows.max() < 1:
            require("xs", rows, (rows >= 0) & (rows < 1), "is outside the domain [0, 1)")
        return rows

    def outcomes(self, ys: ArrayLike) -> Floats:
        return real_rows("ys", ys)
