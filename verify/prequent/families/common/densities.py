"""The loss, moments and draws of any law that user's code may return.

That is one of the package's laws, or anything with scipy's `logpdf` or `logpmf`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np
from scipy.special import betaln, poch, xlog1py

from prequent_reference.exact.factored import square_root
from prequent_reference.exact.normal import normal_losses
from prequent_reference.models import laws
from prequent_reference.models.validation import Floats

from ...spaces.base import Space


@dataclass(frozen=True)
class Density:
    """`losses` takes outcomes, one a row. `moments` are the mean and variance, if they are known;
    one that does not exist is not finite."""

    losses: Callable[[Floats], Floats]
    draw: Callable[[np.random.Generator], Any] | None = None
    moments: Callable[[], tuple[Any, Any]] | None = None


def package_law(law: object) -> object:
    """A frozen scipy law as one of the package's, where that has the same parameters."""
    name = getattr(getattr(law, "dist", None), "name", type(law).__name__)
    if not type(law).__module__.startswith("scipy."):
        return law
    frozen: Any = law
    if name == "multivariate_normal_frozen":
        return laws.MultivariateNormal(frozen.mean, frozen.cov)
    if name not in ("norm", "bernoulli"):
        return law
    order = ("loc", "scale") if name == "norm" else ("p", "loc")
    given = {"loc": 0.0, "scale": 1.0} | dict(zip(order, frozen.args, strict=False)) | frozen.kwds
    if name == "bernoulli":
        return law if np.any(given["loc"]) else laws.Bernoulli(given["p"])
    loc, scale = (np.ravel(part) for part in np.broadcast_arrays(given["loc"], given["scale"]))
    if len(loc) == 1:
        return laws.Normal(loc[0], sd=scale[0])
    return laws.MultivariateNormal(loc, np.diag(scale * np.abs(scale)))


@singledispatch
def density_of(law: object, space: Space) -> Density | None:
    """None if it is no law on that space."""
    other: Any = law
    log_density = getattr(other, "logpmf" if space.is_discrete else "logpdf", None)
    if not callable(log_density):
        return None

    def losses(ys: Floats) -> Floats:
        if type(law).__module__.startswith("scipy.") and not space.shape:
            return -np.reshape(log_density(space.give_many(ys)), len(ys)).astype(float)
        # A law with a parameter for each entry gives a density for each, and they are independent.
        return -np.array([np.sum(log_density(space.give(y))) for y in ys], dtype=float)

    variance = getattr(other, "var", getattr(other, "variance", None))
    return Density(
        losses,
        (lambda random: other.rvs(random_state=random)) if hasattr(other, "rvs") else None,
        (lambda: (other.mean(), variance())) if callable(variance) else None,
    )


@density_of.register
def _normal(law: laws.Normal | laws.MultivariateNormal, space: Space) -> Density | None:
    mean, cov = np.ravel(law.mean), covariance(law)
    if len(mean) != space.size:
        return None

    def losses(ys: Floats) -> Floats:
        means, covs = (np.repeat(part[None], len(ys), axis=0) for part in (mean, cov))
        return normal_losses(means, covs, ys.reshape(means.shape))[0]

    return Density(
        losses,
        lambda random: mean + square_root(cov) @ random.standard_normal(len(mean)),
        lambda: (mean, cov),
    )


def covariance(law: laws.Normal | laws.MultivariateNormal) -> Floats:
    return np.array([[law.var]] if isinstance(law, laws.Normal) else law.cov)


@density_of.register
def _student(law: laws.StudentT, space: Space) -> Density | None:
    if space.is_discrete or space.size != 1:
        return None
    var = law.scale**2 * law.df / (law.df - 2) if law.df > 2 else math.inf
    return Density(
        lambda ys: student_losses(law.df, law.loc, law.scale, ys.ravel()),
        lambda random: law.loc + law.scale * random.standard_t(law.df),
        lambda: (law.loc if law.df > 1 else math.nan, var),
    )


def student_losses(df: Any, loc: Any, scale: Any, ys: Floats) -> Floats:
    height = poch(df / 2, 0.5) / (np.sqrt(np.pi * df) * scale)
    return np.asarray((df + 1) / 2 * np.log1p(((ys - loc) / scale) ** 2 / df) - np.log(height))


@density_of.register
def _negative_binomial(law: laws.NegativeBinomial, space: Space) -> Density | None:
    if not space.is_discrete:
        return None
    n, p = law.n, law.p
    return Density(
        lambda ys: negative_binomial_losses(n, p, ys),
        lambda random: random.negative_binomial(n, p),
        lambda: (n * (1 - p) / p, n * (1 - p) / p**2),
    )


def negative_binomial_losses(n: Any, p: Any, ys: Floats) -> Floats:
    return np.asarray(betaln(n, ys + 1) + np.log(n + ys) - n * np.log(p) - xlog1py(ys, -p))


@density_of.register
def _atoms(law: laws.Bernoulli | laws.Categorical | laws.Discrete, space: Space) -> Density | None:
    if isinstance(law, laws.Discrete):
        points, masses = law.points.ravel(), law.weights / law.weights.sum()
    else:
        masses = np.array([1 - law.p, law.p]) if isinstance(law, laws.Bernoulli) else law.p
        points = np.arange(float(len(masses)))
    if not space.is_discrete or len(points) != len(masses):
        return None
    mean = masses @ points
    return Density(
        lambda ys: np.asarray(-np.log((ys[:, None] == points) @ masses)),
        lambda random: random.choice(points, p=masses / masses.sum()),
        lambda: (mean, masses @ (points - mean) ** 2),
    )
