"""Rank-5 spectral Gaussian processes on the circle, right and faulty."""

import math

import numpy as np
from scipy.special import zeta

from prequent_reference.models import Floats, LinearGaussian, MultivariateNormal, Normal, SpectralGP

from .linear import Potter
from .specimen import NUDGE, specimens

_PAIRS = 2
_RANK = 2 * _PAIRS + 1
_FREQUENCIES = np.arange(1.0, _PAIRS + 1)


class Sparse:
    """Regression on the leading basis functions; the rest keep their prior variance."""

    def __init__(self, model: SpectralGP) -> None:
        decay = 1 + 2 * model.smoothness
        eigenvalues = model.amplitude * np.append(1, np.repeat(_FREQUENCIES**-decay, 2))
        head = LinearGaussian(
            prior_mean=np.zeros(_RANK), prior_cov=np.diag(eigenvalues), noise_var=model.noise_sd**2
        )
        self.head, self.tail = Potter(head), model.amplitude * self.unit_tail(decay)

    def unit_tail(self, decay: float) -> float:
        return 2 * float(zeta(decay, _PAIRS + 1))

    def features(self, x: Floats) -> Floats:
        waves = math.sqrt(2) * np.exp(2j * math.pi * x[0] * _FREQUENCIES)
        return np.append(1, np.column_stack([waves.real, waves.imag]))

    def predict(self, x: Floats) -> Normal:
        law = self.head.predict(self.features(x))
        return Normal(mean=law.mean, var=law.var + self.tail)

    def update(self, x: Floats, y: float) -> None:
        self.head.update(self.features(x), y)

    def posterior(self) -> MultivariateNormal:
        return self.head.posterior()


class MissingTail(Sparse):
    """The predictive variance leaves out the prior tail."""

    def unit_tail(self, decay: float) -> float:
        return 0.0


class ShortTail(Sparse):
    """The tail's series is cut off at frequency 1,000."""

    def unit_tail(self, decay: float) -> float:
        return super().unit_tail(decay) - 2 * float(zeta(decay, 1001))


class TailAsNoise(Sparse):
    """The tail is treated as extra noise when learning, and not only when predicting."""

    def __init__(self, model: SpectralGP) -> None:
        super().__init__(model)
        self.head.noise_var += self.tail
        self.tail = 0.0


class NoiseSdAsVariance(Sparse):
    """The noise sd is read as a variance."""

    def __init__(self, model: SpectralGP) -> None:
        super().__init__(model.replace(noise_sd=math.sqrt(model.noise_sd)))


class SmoothnessNudged(Sparse):
    """The smoothness is too large by one part in a million."""

    def __init__(self, model: SpectralGP) -> None:
        super().__init__(model.replace(smoothness=model.smoothness * NUDGE))


class UnscaledBasis(Sparse):
    """The cosines and sines lack their factor sqrt(2)."""

    def features(self, x: Floats) -> Floats:
        return np.append(1, super().features(x)[1:] / math.sqrt(2))


class SinesFirst(Sparse):
    """Each sine comes before its cosine, which shows only in the posterior."""

    def features(self, x: Floats) -> Floats:
        return super().features(x)[[0, 2, 1, 4, 3]]


_OPTIONS = {"rank": _RANK, "params": {"dim": 1}}
RIGHT = specimens(SpectralGP, Sparse, **_OPTIONS)
FAULTY = (
    *specimens(SpectralGP, MissingTail, ShortTail, TailAsNoise, NoiseSdAsVariance, **_OPTIONS),
    *specimens(SpectralGP, SmoothnessNudged, UnscaledBasis, SinesFirst, **_OPTIONS),
)
