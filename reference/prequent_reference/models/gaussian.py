"""Models in which everything is jointly Gaussian: regression, filtering, and stationary kernels."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .base import Model
from .validation import Floats, InputError, frozen_array, one_of, positive, real_rows, whole

KERNELS = ("rbf", "matern32", "matern52")
# A covariance that was computed, or printed to 13 digits, is symmetric and positive to this share.
COVARIANCE_ROUNDING = 1e-12


def square_matrix(name: str, value: Any, size: int | None) -> Floats:
    matrix = frozen_array(name, value, 2)
    if matrix.shape != (size or len(matrix),) * 2:
        expected = f"{size} x {size}" if size else "square"
        raise InputError(name, f"must be {expected}, got shape {matrix.shape}")
    return matrix


def covariance_matrix(name: str, value: Any, size: int | None, definite: bool = False) -> Floats:
    matrix = square_matrix(name, value, size)
    scales = np.sqrt(np.abs(np.diag(matrix)))
    if (np.abs(matrix - matrix.T) > COVARIANCE_ROUNDING * np.outer(scales, scales)).any():
        raise InputError(name, "must be symmetric")
    scales[scales == 0] = 1
    least = np.linalg.eigvalsh(matrix / np.outer(scales, scales))[0]
    if least < (COVARIANCE_ROUNDING if definite else -COVARIANCE_ROUNDING):
        raise InputError(name, f"must be positive {'definite' if definite else 'semidefinite'}")
    return frozen_array(name, (matrix + matrix.T) / 2, 2)


class Ridge(Model):
    """Linear regression: y = x.w + noise, with w ~ N(0, prior_var I).

    Args:
        dim: The number of features.
        prior_var: The prior variance of each weight.
        noise_var: The variance of the noise.
    """

    name: ClassVar[str] = "ridge"
    exchangeable = True

    dim: int
    prior_var: float
    noise_var: float

    def __post_init__(self) -> None:
        self._store(
            dim=whole("dim", self.dim),
            prior_var=positive("prior_var", self.prior_var),
            noise_var=positive("noise_var", self.noise_var),
        )

    @property
    def prior_mean(self) -> Floats:
        return np.zeros(self.dim)

    @property
    def prior_cov(self) -> Floats:
        return self.prior_var * np.eye(self.dim)

    def inputs(self, xs: ArrayLike) -> Floats:
        return real_rows("xs", xs, (self.dim,))

    def outcomes(self, ys: ArrayLike) -> Floats:
        return real_rows("ys", ys)


class LinearGaussian(Model):
    """Linear regression with any Gaussian prior: y = x.w + noise.

    Args:
        prior_mean, prior_cov: The prior of the weights w. The covariance may be singular.
        noise_var: The variance of the noise.
    """

    name: ClassVar[str] = "linear-gaussian"
    exchangeable = True

    prior_mean: Floats
    prior_cov: Floats
    noise_var: float

    def __post_init__(self) -> None:
        mean = frozen_array("prior_mean", self.prior_mean, 1)
        self._store(
            prior_mean=mean,
            prior_cov=covariance_matrix("prior_cov", self.prior_cov, len(mean)),
            noise_var=positive("noise_var", self.noise_var),
        )

    @property
    def dim(self) -> int:
        return len(self.prior_mean)

    def inputs(self, xs: ArrayLike) -> Floats:
        return real_rows("xs", xs, (self.dim,))

    def outcomes(self, ys: ArrayLike) -> Floats:
        return real_rows("ys", ys)


class StateSpace(Model):
    """y = x @ state + N(0, noise_cov), and then state = transition @ state + N(0, process_cov).

    Args:
        prior_mean, prior_cov: The law of the state at the first observation.
        transition, process_cov: How the state moves after each observation.
        noise_cov: The covariance of the noise. Its size is the number of `outputs`.
    """

    name: ClassVar[str] = "state-space"

    prior_mean: Floats
    prior_cov: Floats
    transition: Floats
    process_cov: Floats
    noise_cov: Floats

    def __post_init__(self) -> None:
        mean = frozen_array("prior_mean", self.prior_mean, 1)
        self._store(
            prior_mean=mean,
            prior_cov=covariance_matrix("prior_cov", self.prior_cov, len(mean)),
            transition=square_matrix("transition", self.transition, len(mean)),
            process_cov=covariance_matrix("process_cov", self.process_cov, len(mean)),
            noise_cov=covariance_matrix("noise_cov", self.noise_cov, None, definite=True),
        )

    @property
    def dim(self) -> int:
        return len(self.prior_mean)

    @property
    def outputs(self) -> int:
        return len(self.noise_cov)

    def inputs(self, xs: ArrayLike) -> Floats:
        return real_rows("xs", xs, (self.outputs, self.dim))

    def outcomes(self, ys: ArrayLike) -> Floats:
        return real_rows("ys", ys, (self.outputs,))


class KernelGP(Model):
    """y = f(x) + noise, with f a centred GP of variance `amplitude`.

    Args:
        kernel: With r = |x - x'| / lengthscale, the correlation is exp(-r^2 / 2) for "rbf",
            (1 + a) exp(-a) at a = sqrt(3) r for "matern32", and (1 + a + a^2 / 3) exp(-a) at
            a = sqrt(5) r for "matern52".
        lengthscale: The distance over which f varies.
        amplitude: The prior variance k(x, x).
        noise_var: The variance of the noise.
        dim: The number of entries of x.
    """

    name: ClassVar[str] = "kernel-gp"
    exchangeable = True

    kernel: str
    lengthscale: float
    amplitude: float
    noise_var: float
    dim: int

    def __post_init__(self) -> None:
        one_of("kernel", self.kernel, KERNELS)
        self._store(
            lengthscale=positive("lengthscale", self.lengthscale),
            amplitude=positive("amplitude", self.amplitude),
            noise_var=positive("noise_var", self.noise_var),
            dim=whole("dim", self.dim),
        )

    def inputs(self, xs: ArrayLike) -> Floats:
        return real_rows("xs", xs, (self.dim,))

    def outcomes(self, ys: ArrayLike) -> Floats:
        return real_rows("ys", ys)
