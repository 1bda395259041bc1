"""Probability laws: what a learner predicts, and what it believes."""

import math
from numbers import Rational
from typing import Any, Self

import numpy as np

from .base import Description, description
from .validation import Floats, InputError, Integers, frozen_array, index_rows

# Loose enough for float32. Anything finer is for the gate to find.
_SUM_TO_ONE = 1e-4


def _scalar(name: str, value: Any) -> float:
    """Learners often hand back a one-element array where they mean a number."""
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf" or np.ma.is_masked(value):
        raise InputError(name, f"expected one number, got {value!r}")
    if not math.isfinite(result := float(array.item())):
        raise InputError(name, f"must be finite, got {result}")
    return result


def _positive(name: str, value: Any) -> float:
    if (result := _scalar(name, value)) <= 0:
        raise InputError(name, f"must be positive, got {result}")
    return result


@description
class Law(Description):
    """A probability law, whose numbers are stored as float64."""

    @property
    def rounded(self) -> frozenset[str]:
        """The fields that were given as fractions or large integers which float64 cannot hold."""
        return frozenset(self.__dict__.get("_rounded", ()))

    def _note_rounding(self, **given: Any) -> None:
        if names := [name for name, value in given.items() if _needs_rounding(value)]:
            self._store(_rounded=names)


def _needs_rounding(value: Any) -> bool:
    array = np.asarray(value)
    if value is None or (array.dtype.kind in "bf" and array.itemsize <= 8):
        return False
    return any(float(entry) != entry for entry in array.ravel().tolist())


@description
class Normal(Law):
    """A normal law on the line. As a prediction it includes the noise.

    Args:
        mean: The mean.
        var: The variance. Give this or `sd`, by name, since a bare number could be either.
        sd: The standard deviation. It is kept as given, so references do not round its square.
    """

    mean: float
    var: float

    def __init__(self, mean: float, *, var: float | None = None, sd: float | None = None) -> None:
        state = self.__dict__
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
            centre, spread = _scalar("mean", mean), _scalar(name, given)
            if not (isinstance(mean, float) and isinstance(given, float)):
                self._note_rounding(**{"mean": mean, name: given})
            mean = centre
            if spread < 0:
                raise InputError(name, f"must not be negative, got {spread}")
            var = _scalar("var", spread if sd is None else spread * spread)
            if sd is not None:
                state["_sd"] = spread
        state["mean"], state["var"] = mean, var

    @property
    def sd(self) -> float:
        return float(self.__dict__.get("_sd", math.sqrt(self.var)))

    def fields(self) -> dict[str, Any]:
        spread = {"sd": self.sd} if "_sd" in self.__dict__ else {"var": self.var}
        return {"mean": self.mean} | spread

    def replace(self, **changes: Any) -> Self:
        kept = {"mean": self.mean} if changes.keys() & {"var", "sd"} else self.fields()
        return type(self)(**kept | changes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Normal) and (self.mean, self.var) == (other.mean, other.var)

    def __hash__(self) -> int:
        return hash((self.mean, self.var))


@description
class MultivariateNormal(Law):
    """A normal law of a vector. Symmetry and definiteness are left for the gate to check.

    Args:
        mean: The mean.
        cov: The covariance. Give this or `factor`.
        factor: A matrix F with cov = F F'.
    """

    mean: Floats
    cov: Floats
    factor: Floats | None

    def __init__(self, mean: Any, cov: Any = None, *, factor: Any = None) -> None:
        if (cov is None) == (factor is None):
            raise InputError("cov and factor", "give exactly one of them")
        given = {"mean": mean, "cov": cov, "factor": factor}
        if factor is not None:
            factor = frozen_array("factor", factor, 2)
            cov = factor @ factor.T
        mean = frozen_array("mean", np.squeeze(mean), 1)
        cov = frozen_array("cov", cov, 2)
        if cov.shape != (len(mean), len(mean)):
            raise InputError("cov", f"has shape {cov.shape} but mean has {len(mean)} entries")
        self._store(mean=mean, cov=cov, factor=factor)
        self._note_rounding(**given)

    def fields(self) -> dict[str, Any]:
        values = super().fields()
        return {name: values[name] for name in ("mean", "cov" if self.factor is None else "factor")}


@description
class Bernoulli(Law):
    """The law of an outcome that is 0 or 1.

    Args:
        p: The probability of a 1.
    """

    p: float

    def __init__(self, p: float) -> None:
        p = p if type(p) is float else _scalar("p", p)
        if not 0 <= p <= 1:
            raise InputError("p", f"must be between 0 and 1, got {p}")
        self._store(p=p)


@description
class Categorical(Law):
    """The law of a label from 0 to K - 1.

    Args:
        p: The K probabilities. They must sum to 1, and are kept as given.
    """

    p: Floats

    def __init__(self, p: Any) -> None:
        chances = frozen_array("p", np.squeeze(p), 1)
        if chances.min() < 0 or abs(chances.sum() - 1) > _SUM_TO_ONE:
            raise InputError("p", f"must be non-negative and sum to 1, got {chances.tolist()}")
        self._store(p=chances)
        self._note_rounding(p=p)


@description
class StudentT(Law):
    """Student's t law, as `scipy.stats.t` has it.

    Args:
        df: The degrees of freedom.
        loc: The centre.
        scale: The scale, which is not its square and not the sd: the variance is
            scale^2 df / (df - 2).
    """

    df: float
    loc: float
    scale: float

    def __init__(self, df: float, loc: float = 0.0, scale: float = 1.0) -> None:
        self._store(df=_positive("df", df), loc=_scalar("loc", loc))
        self._store(scale=_positive("scale", scale))


@description
class NegativeBinomial(Law):
    """The number of failures before the n-th success, as `scipy.stats.nbinom` has it.

    Args:
        n: The number of successes; it need not be whole.
        p: The chance of a success, so that the mean is n (1 - p) / p.
    """

    n: float
    p: float

    def __init__(self, n: float, p: float) -> None:
        if (chance := _positive("p", p)) > 1:
            raise InputError("p", f"must be at most 1, got {chance}")
        self._store(n=_positive("n", n), p=chance)


@description
class Point(Law):
    """A prediction with no variance, or a point mass.

    Args:
        mean: A number or a vector.
    """

    mean: Any

    def __init__(self, mean: Any) -> None:
        entries = frozen_array("mean", np.squeeze(mean), 1)
        self._store(mean=float(entries[0]) if len(entries) == 1 else entries)
        self._note_rounding(mean=mean)


def _points(value: Any) -> Floats:
    rows = np.reshape(value, (-1, 1)) if np.ndim(value) == 1 else value
    return frozen_array("points", rows, 2)


def _without_fractions(weights: Any) -> Any:
    """Only the ratios of weights matter, and as whole numbers 1/3 and 2/3 need no rounding."""
    if not (np.iterable(weights) and all(isinstance(weight, Rational) for weight in weights)):
        return weights
    common = math.lcm(*(weight.denominator for weight in weights))
    return [weight * common for weight in weights] if 1 < common <= 2**53 else weights


@description
class Discrete(Law):
    """A law with finitely many atoms.

    Args:
        points: Numbers, or one row a point.
        weights: The mass on each is proportional to these; by default they are equal.
    """

    points: Floats
    weights: Floats

    def __init__(self, points: Any, weights: Any = None) -> None:
        given = {"points": points, "weights": _without_fractions(weights)}
        points = _points(points)
        weights = np.ones(len(points)) if weights is None else given["weights"]
        weights = frozen_array("weights", weights, 1)
        if len(weights) != len(points):
            raise InputError("weights", f"has {len(weights)} entries for {len(points)} points")
        if weights.min() < 0 or weights.max() == 0:
            raise InputError("weights", f"must be non-negative and not all 0: {weights.tolist()}")
        self._store(points=points, weights=weights)
        self._note_rounding(**given)


@description
class Draws(Law):
    """A posterior that is known through a sample.

    Args:
        points: Independent draws with equal weights, one row each.
    """

    points: Floats

    def __init__(self, points: Any) -> None:
        self._store(points=_points(points))
        self._note_rounding(points=points)


@description
class Marginals(Law):
    """The moments of a posterior that is a product over integer contexts.

    Args:
        coordinates: The contexts, which include all that were seen.
        mean, var: The parameter's mean and variance in each. Where the parameter is a vector, they
            have a row for each context.
    """

    coordinates: Integers
    mean: Floats
    var: Floats

    def __init__(self, coordinates: Any, mean: Any, var: Any) -> None:
        coordinates = index_rows("coordinates", coordinates, low=-(2**63)).copy()
        coordinates.flags.writeable = False
        self._store(coordinates=coordinates)
        for name, given in (("mean", mean), ("var", var)):
            values = np.array(given, dtype=np.float64, ndmin=1)
            if values.shape[:1] != coordinates.shape or not np.isfinite(values).all():
                raise InputError(name, f"expected a finite number for each coordinate: {values}")
            values.flags.writeable = False
            self._store(**{name: values})
