"""What the families with a Gaussian predictive law share."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Protocol, cast

import numpy as np
from scipy.special import gammaincinv

from prequent_reference.exact.enclosure import Enclosure
from prequent_reference.exact.factored import square_root
from prequent_reference.exact.normal import normal_losses
from prequent_reference.models.validation import Floats

from ...spaces import Reals, Space
from ...spaces.base import Loss, Rows
from ...spaces.integrals import near_gaussian
from .family import Family, M
from .laws import LOSSES, Gaussian, Predictive, Track
from .mistakes import AFTER_LEARNING, Mistake, without_two_pi
from .reference import Reference
from .streams import shortened

_MOST_SHRINKINGS = 12


def normal_draw(cov: Floats, random: np.random.Generator) -> Floats:
    return np.asarray(square_root(cov) @ random.standard_normal(len(cov)))


def typical_sd(shape: float, scale: float, random: np.random.Generator) -> float:
    """From an inverse gamma law of the variance, short of a tail that may reach past float64."""
    return math.sqrt(scale / max(gammaincinv(shape, random.uniform(0.05, 1)), 1e-6 * min(shape, 1)))


def regression_rows(features: int) -> int:
    """The longest stream for a reference that takes features^2 a round."""
    return min(2_000_000, 20_000_000 // features, 2_000_000_000 // features**2)


class Linear(Family[M]):
    """Outcomes that are linear in the inputs, so that smaller inputs are better conditioned."""

    def inputs(self, pattern: str, rounds: int, random: np.random.Generator) -> Rows:
        xs = self.x_space.stream(pattern, rounds, random)
        return 4 * xs if pattern == "rescaled" else xs

    def scaled(self, xs: Rows, factor: float) -> Rows:
        return xs * factor

    def tamed_inputs(self, xs: Rows, condition: float) -> Rows:
        """Where smaller inputs do not help, as when variances wind up, the stream is cut short."""
        if condition == math.inf:
            return xs
        best, smaller, ys = xs[:0], xs, np.zeros((len(xs), *self.y_space.shape))
        for _ in range(_MOST_SHRINKINGS):
            with np.errstate(all="ignore"):
                conditions = self.forecasts(smaller, ys, None, quick=True).condition
            sound = smaller[conditions <= condition]
            if len(sound) == len(xs) or 0 < len(sound) <= len(best):
                return max(best, sound, key=len)
            excess = (
                np.nan_to_num(conditions[min(2 * len(sound), len(xs) - 1)], nan=1e30) / condition
            )
            best, smaller = (
                sound,
                self.scaled(smaller, 0.5 ** math.ceil(math.log(min(excess, 1e100), 4))),
            )
        return best if len(best) else xs


class GaussianFamily(Family[M]):
    @abstractmethod
    def noise_cov(self, xs: Rows) -> Floats | float:
        """The noise's variance or covariance; it may have a leading axis of rounds."""

    @cached_property
    def y_space(self) -> Space:
        return Reals()

    @cached_property
    def law(self) -> Predictive:
        return Gaussian(self.y_space)

    def total_probability(self, loss: Loss, reference: Reference) -> Enclosure:
        mean, cov = reference.track["mean"][-1], reference.track["var"][-1]
        shape = self.y_space.shape
        return near_gaussian(lambda y: loss(y.reshape(shape)), mean, np.linalg.cholesky(cov))

    def mistakes(self, reference: Reference) -> Iterator[Mistake]:
        changes: dict[str, Callable[[Floats], Floats]] = {
            "this variance is the exact sd. Is an sd used where a variance belongs?": np.sqrt,
            "this sd is the exact variance. Is a variance used where an sd belongs?": np.square,
            "this variance is the exact precision. Is an inverse missing?": np.linalg.inv,
            "this is the variance without the noise. Is the noise left out?": lambda var: (
                var - self.noise_cov(reference.xs)
            ),
        }
        for hint, change in changes.items():
            yield Mistake(hint, partial(with_variance, reference, change))
        hint = "the residual is taken from the corrected mean. Is it scored after learning?"
        yield Mistake(hint, partial(self._corrected, reference, keep_variance=True))
        yield without_two_pi(reference)

    def after_learning(self, reference: Reference) -> Mistake | None:
        if self.model.exchangeable:
            return None
        return Mistake(AFTER_LEARNING, partial(self._corrected, reference, keep_variance=False))

    def _corrected(self, reference: Reference, keep_variance: bool) -> Track:
        """The law of each outcome after learning it, and before anything moves."""
        noise = np.atleast_2d(self.noise_cov(reference.xs))
        mean, var = reference.track["mean"], reference.track["var"]
        ys, share = reference.ys.reshape(mean.shape), noise @ np.linalg.inv(var)
        mean = ys - (share @ (ys - mean)[:, :, None])[:, :, 0]
        return _normal_track(mean, var if keep_variance else 2 * noise - share @ noise, ys)


class _HasFeatures(Protocol):
    dim: int
    noise_var: float


class Regression(GaussianFamily[M]):
    """A model with a `dim` and a `noise_var`: one noisy number for each vector of features."""

    @classmethod
    def sizes_for(cls, x_entries: int, y_entries: int) -> dict[str, int]:
        return {"dim": x_entries}

    def widened(self, dim: int) -> M:
        return self.model.replace(dim=dim)

    @cached_property
    def x_space(self) -> Space:
        return Reals(cast(_HasFeatures, self.model).dim)

    def noise_cov(self, xs: Rows) -> float:
        return cast(_HasFeatures, self.model).noise_var

    def with_noise(self, signal: Floats, random: np.random.Generator) -> Floats:
        sd = self.noise_cov(signal) ** 0.5
        return shortened(signal + sd * random.standard_normal(len(signal)), sd)

    def most_rows(self, rank: int | None) -> int:
        return regression_rows(self.x_space.size)


def with_variance(reference: Reference, change: Callable[[Floats], Floats]) -> Track:
    return _normal_track(reference.track["mean"], change(reference.track["var"]), reference.ys)


def _normal_track(mean: Floats, var: Floats, ys: Floats) -> Track:
    loss = normal_losses(mean, var, ys.reshape(mean.shape))[0]
    return {"mean": mean, "var": var} | dict.fromkeys(LOSSES, loss)
