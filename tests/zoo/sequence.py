"""Learners of the sequence model by quadrature, right and faulty.

With D(t) = A(t) - A(0) - A'(0) t, the posterior (31) of a coordinate has density proportional to
exp(shift t - strength D(t)), where strength = kappa + N and shift = S - N A'(0).
"""

import functools
import math

import numpy as np
from scipy.special import factorial

from prequent_reference.models import Bernoulli, Floats, Marginals, SequenceModel

from .numerics import LOG_2PI, Integral, integrate
from .specimen import NUDGE, specimens

_RANK = 3
_MEAN_AT_ZERO = {"bernoulli": 0.5, "poisson": 1.0, "gaussian": 0.0}
_EXP_SERIES = 1 / factorial(np.arange(7, 1, -1))


def _divergence(family: str, t: Floats) -> Floats:
    """D(t), without cancellation near zero, where a strong prior magnifies it."""
    if family == "bernoulli":
        return np.asarray(np.log1p(2 * np.sinh(t / 4) ** 2))
    if family == "poisson":
        return np.where(np.abs(t) < 0.01, t * t * np.polyval(_EXP_SERIES, t), np.expm1(t) - t)
    return t * t / 2


@functools.lru_cache(maxsize=1024)
def _tilted(family: str, bound: float, strength: float, shift: float) -> Integral:
    return integrate(lambda t: strength * _divergence(family, t) - shift * t, -bound, bound)


class Quadrature:
    """Exact Bayes: the loss is a ratio of two normalisers."""

    rank: float = math.inf

    def __init__(self, model: SequenceModel) -> None:
        self.model = model
        self.statistics = {1: (0, 0.0)}

    def kappa(self, x: int) -> float:
        return self.model.prior_scale * math.pow(x, 1 + 2 * self.model.smoothness)

    def belief(self, x: int, *outcomes: float) -> Integral:
        """The posterior of coordinate x, after some further outcomes."""
        count, total = self.statistics.get(x, (0, 0.0))
        count, total = count + len(outcomes), total + sum(outcomes)
        shift = total - count * _MEAN_AT_ZERO[self.model.family]
        return _tilted(self.model.family, self.model.bound, self.kappa(x) + count, shift)

    def loss_at_zero(self, y: float) -> float:
        """A(0) less the log of the base measure."""
        if self.model.family == "bernoulli":
            return math.log(2)
        return 1 + math.lgamma(y + 1) if self.model.family == "poisson" else (LOG_2PI + y * y) / 2

    def loss(self, x: int, y: float) -> float:
        return self.loss_at_zero(y) + self.belief(x).log_mass - self.belief(x, y).log_mass

    def update(self, x: int, y: float) -> None:
        if x <= self.rank:
            count, total = self.statistics.get(x, (0, 0.0))
            self.statistics[x] = count + 1, total + y

    def posterior(self) -> Marginals:
        coordinates = np.array(sorted(self.statistics))
        _, mean, var = np.transpose([self.belief(x) for x in coordinates.tolist()])
        return Marginals(coordinates=coordinates, mean=mean, var=var)


class Truncated(Quadrature):
    """Learns the first three coordinates, and leaves the rest at their prior."""

    rank: float = _RANK


class Coin(Quadrature):
    """Also predicts, for the Bernoulli family."""

    def predict(self, x: int) -> Bernoulli:
        return Bernoulli(p=math.exp(-self.loss(x, 1)))


class PlugIn(Quadrature):
    """The prediction plugs in the posterior mean, though the loss integrates over it."""

    def predict(self, x: int) -> Bernoulli:
        return Bernoulli(p=1 / (1 + math.exp(-self.belief(x).mean)))


class Unbounded(Quadrature):
    """The prior is not truncated to [-bound, bound]."""

    def __init__(self, model: SequenceModel) -> None:
        super().__init__(model.replace(bound=300.0))


class NoBaseMeasure(Quadrature):
    """The Poisson loss leaves out log(y!), which vanishes for counts of 0 and 1."""

    def loss_at_zero(self, y: float) -> float:
        return super().loss_at_zero(0 if self.model.family == "poisson" else y)


class ScaleNudged(Quadrature):
    """The prior's strength is too large by one part in a million."""

    def kappa(self, x: int) -> float:
        return super().kappa(x) * NUDGE


class WrongExponent(Quadrature):
    """The prior's strength grows as j^(2s), which is right only at the first coordinate."""

    def kappa(self, x: int) -> float:
        return super().kappa(x) / x


class RankOffByOne(Truncated):
    """The last coordinate within the rank is never learnt."""

    rank = _RANK - 1


class IgnoresRank(Truncated):
    """Coordinates beyond the declared rank are learnt too."""

    rank: float = math.inf


_COINS = {"family": "bernoulli"}
RIGHT = (
    *specimens(SequenceModel, Quadrature),
    *specimens(SequenceModel, Truncated, rank=_RANK),
    *specimens(SequenceModel, Coin, params=_COINS),
)
FAULTY = (
    *specimens(SequenceModel, Unbounded, NoBaseMeasure, ScaleNudged, WrongExponent),
    *specimens(SequenceModel, RankOffByOne, IgnoresRank, rank=_RANK),
    *specimens(SequenceModel, PlugIn, params=_COINS),
)
