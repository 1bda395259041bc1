"""The forms in which a family gives an exact posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from prequent_reference.models.validation import Floats, Integers

NORMAL_KURTOSIS = 3.0
# No log-concave law has a larger kurtosis than the exponential's.
LOG_CONCAVE_KURTOSIS = 9.0


@dataclass(frozen=True, eq=False)
class Moments:
    """The law of a vector. A learner gives a `MultivariateNormal` with its moments, or `Draws`.

    `kurtosis` bounds that of every projection, and `error` is that of the moments, in sds.
    """

    mean: Floats
    cov: Floats
    kurtosis: float = NORMAL_KURTOSIS
    error: float = 0.0


@dataclass(frozen=True, eq=False)
class Product:
    """A parameter for each integer context. A learner gives `Marginals`.

    `learnt` are the contexts that it must include, and `moments` the mean and variance in any one.
    """

    learnt: Integers
    moments: Callable[[int], tuple[Floats | float, Floats | float]]


@dataclass(frozen=True, eq=False)
class Chances:
    """The law of a label. A learner gives a `Categorical`."""

    p: Floats


@dataclass(frozen=True)
class Undefined:
    """A posterior that no learner can be held to, for this reason."""

    reason: str


Belief: TypeAlias = Moments | Product | Chances | Undefined
