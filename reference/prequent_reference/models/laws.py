"""Probability laws: what a learner predicts, and what it believes."""

import math
from typing import Any

import numpy as np

from .base import Description, description
from .validation import Floats, InputError, Integers, frozen_array, index_rows


def _scalar(name: str, value: Any) -> float:
    """Learners often hand back a one-element array where they mean a number."""
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise InputError(name, f"expected one number, got {value!r}")
    if not math.isfinite(result := float(array.item())):
        raise InputError(name, f"must be finite, got {result}")
    return result


@description
class Normal(Description):
    """Give `var` or `sd`. As a prediction it includes the noise."""

    mean: float
    var: float

    def __init__(self, *, mean: float, var: float | None = None, sd: float | None = None) -> None:
        # Built once a round, so plain valid floats take the short way.
        if not (
            type(mean) is type(var) is float
            and sd is None
            and 0.0 <= var < math.inf
            and -math.inf < mean < math.inf
        ):
            if (var is None) == (sd is None):
                raise InputError("var and sd", "give exactly one of them")
            name, given = ("var", var) if sd is None else ("sd", sd)
            mean, spread = _scalar("mean", mean), _scalar(name, given)
            if spread < 0:
                raise InputError(name, f"must not be negative, got {spread}")
            var = _scalar("var", spread if sd is None else spread * spread)
        state = self.__dict__
        state["mean"], state["var"] = mean, var

    @property
    def sd(self) -> float:
        return math.sqrt(self.var)


@description
class MultivariateNormal(Description):
    """Give `cov`, or a `factor` F with cov = F F'.

    Symmetry and definiteness are not enforced here: they are things the gate checks.
    """

    mean: Floats
    cov: Floats
    factor: Floats | None

    def __init__(self, *, mean: Any, cov: Any = None, factor: Any = None) -> None:
        if (cov is None) == (factor is None):
            raise InputError("cov and factor", "give exactly one of them")
        if factor is not None:
            factor = frozen_array("factor", factor, 2)
            cov = factor @ factor.T
        mean = frozen_array("mean", np.squeeze(mean), 1)
        cov = frozen_array("cov", cov, 2)
        if cov.shape != (len(mean), len(mean)):
            raise InputError("cov", f"has shape {cov.shape} but mean has {len(mean)} entries")
        self._store(mean=mean, cov=cov, factor=factor)

    def fields(self) -> dict[str, Any]:
        values = super().fields()
        return {name: values[name] for name in ("mean", "cov" if self.factor is None else "factor")}


@description
class Bernoulli(Description):
    p: float

    def __post_init__(self) -> None:
        p = self.p if type(self.p) is float else _scalar("p", self.p)
        if not 0 <= p <= 1:
            raise InputError("p", f"must be between 0 and 1, got {p}")
        self._store(p=p)


@description
class Point(Description):
    """A prediction with no variance, or a point mass. `mean` is a number or a vector."""

    mean: Any

    def __post_init__(self) -> None:
        mean = frozen_array("mean", np.squeeze(self.mean), 1)
        self._store(mean=float(mean[0]) if len(mean) == 1 else mean)


def _points(value: Any) -> Floats:
    rows = np.reshape(value, (-1, 1)) if np.ndim(value) == 1 else value
    return frozen_array("points", rows, 2)


@description
class Discrete(Description):
    """Mass proportional to `weights` on `points`: numbers, or one row a point."""

    points: Floats
    weights: Floats

    def __init__(self, *, points: Any, weights: Any = None) -> None:
        points = _points(points)
        weights = frozen_array("weights", np.ones(len(points)) if weights is None else weights, 1)
        if len(weights) != len(points):
            raise InputError("weights", f"has {len(weights)} entries for {len(points)} points")
        if weights.min() < 0 or weights.max() == 0:
            raise InputError("weights", f"must be non-negative and not all 0: {weights.tolist()}")
        self._store(points=points, weights=weights)


@description
class Draws(Description):
    """Independent draws from a posterior, one row each."""

    points: Floats

    def __post_init__(self) -> None:
        self._store(points=_points(self.points))


@description
class Marginals(Description):
    """The mean and variance of some coordinates of a product posterior."""

    coordinates: Integers
    mean: Floats
    var: Floats

    def __post_init__(self) -> None:
        coordinates = index_rows("coordinates", self.coordinates, low=-(2**63)).copy()
        coordinates.flags.writeable = False
        self._store(coordinates=coordinates)
        for name in ("mean", "var"):
            values = np.array(getattr(self, name), dtype=np.float64, ndmin=1)
            if values.shape != coordinates.shape or not np.isfinite(values).all():
                raise InputError(name, f"expected a finite number for each coordinate: {values}")
            values.flags.writeable = False
            self._store(**{name: values})
