"""A sparse Gaussian process on fixed inducing points."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .base import Model
from .gaussian import KERNELS
from .validation import Floats, InputError, frozen_array, number, one_of, positive, real_rows

MOST_INDUCING = 2000


class InducingGP(Model):
    """The variational predictive law of Titsias (2009).

    With K the Gram matrix of the inducing points plus jitter, k their covariance with x, and
    N(m, S) the posterior of the function at them, the prediction has the mean k.K^-1 m and the
    variance k.K^-1 S K^-1 k + (amplitude - k.K^-1 k) + noise_var.

    Args:
        kernel, lengthscale, amplitude, noise_var: As for `KernelGP`.
        inducing: The inducing points, one row each.
        jitter: What is added to the diagonal of their Gram matrix.
    """

    name: ClassVar[str] = "inducing-gp"
    exchangeable = True

    kernel: str
    lengthscale: float
    amplitude: float
    noise_var: float
    inducing: Floats
    jitter: float

    def __post_init__(self) -> None:
        one_of("kernel", self.kernel, KERNELS)
        is_flat = np.iterable(self.inducing) and not any(map(np.iterable, self.inducing))
        points = [[point] for point in self.inducing] if is_flat else self.inducing
        self._store(
            lengthscale=positive("lengthscale", self.lengthscale),
            amplitude=positive("amplitude", self.amplitude),
            noise_var=positive("noise_var", self.noise_var),
            inducing=frozen_array("inducing", points, 2),
            jitter=number("jitter", self.jitter, low=0),
        )
        if len(self.inducing) > MOST_INDUCING:
            raise InputError("inducing", f"has more than {MOST_INDUCING:,} rows, the limit")
        if not self.jitter and len(np.unique(self.inducing, axis=0)) < len(self.inducing):
            raise InputError("inducing", "has a repeated row, which needs a positive jitter")

    @property
    def dim(self) -> int:
        return int(self.inducing.shape[1])

    def inputs(self, xs: ArrayLike) -> Floats:
        return real_rows("xs", xs, (self.dim,))

    def outcomes(self, ys: ArrayLike) -> Floats:
        return real_rows("ys", ys)
