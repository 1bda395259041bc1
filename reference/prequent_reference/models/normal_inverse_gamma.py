"""Linear regression whose noise variance is unknown."""

from typing import ClassVar

from numpy.typing import ArrayLike

from .base import Model
from .gaussian import covariance_matrix
from .validation import Floats, frozen_array, positive, real_rows


class NormalInverseGamma(Model):
    """v ~ InverseGamma(shape, scale), w ~ N(prior_mean, v prior_cov), and y ~ N(x.w, v).

    The predictive law is Student's t, with 2 shape + n degrees of freedom after n rows.

    Args:
        prior_mean: The prior mean of the weights w.
        prior_cov: Their prior covariance, in units of the noise variance v.
        shape, scale: The prior of v, with a density of the form v^-(shape + 1) exp(-scale / v).
    """

    name: ClassVar[str] = "normal-inverse-gamma"
    exchangeable = True

    prior_mean: Floats
    prior_cov: Floats
    shape: float
    scale: float

    def __post_init__(self) -> None:
        mean = frozen_array("prior_mean", self.prior_mean, 1)
        self._store(
            prior_mean=mean,
            prior_cov=covariance_matrix("prior_cov", self.prior_cov, len(mean)),
            shape=positive("shape", self.shape),
            scale=positive("scale", self.scale),
        )

    @property
    def dim(self) -> int:
        return len(self.prior_mean)

    def inputs(self, xs: ArrayLike) -> Floats:
        return real_rows("xs", xs, (self.dim,))

    def outcomes(self, ys: ArrayLike) -> Floats:
        return real_rows("ys", ys)
