"""The quadratic Wasserstein distance between the package's laws."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from flint import arb, arb_mat, fmpq

from ..models import (
    Bernoulli,
    Categorical,
    Discrete,
    Draws,
    Floats,
    InputError,
    MultivariateNormal,
    NegativeBinomial,
    Normal,
    Point,
    StudentT,
)
from ..models.validation import frozen_array
from .balls import cholesky, matrix, precision, rational, refined, root, square, total
from .bures import squared_bures
from .divergences.coupling import monotone_cost, with_tails
from .divergences.forms import Atomic, Law, atoms_of, check_pair, dimension, form_of
from .enclosure import Enclosure
from .line import LineLaw, line_wasserstein, quantiles_of
from .simplex import least_cost

_Gaussian: TypeAlias = Normal | MultivariateNormal | Point
_Tailed: TypeAlias = StudentT | NegativeBinomial
# The linear programme has this many unknowns at most, one for each pair of atoms.
MOST_PAIRS = 250_000
_ROUNDING = 2.0**-52


def wasserstein(first: Law, second: Law) -> Enclosure:
    """The quadratic Wasserstein distance W2: the least root mean square distance of a coupling.

    It is rigorous between Gaussians and between discrete laws, and a `Point` is both. `Bernoulli`,
    `Categorical` and `NegativeBinomial` are discrete laws on 0, 1, and so on. It is rigorous too
    from a `StudentT` to a point or to another with the same df. Other laws must be on the line,
    and then the error is an estimate.

    A `StudentT` with df <= 2 is at `Enclosure(math.inf)` from every law but its own shifts.

    Example:
        >>> wasserstein(Bernoulli(0.25), Bernoulli(0.5)).mid
        0.5
    """
    check_pair(first, second)
    distance, drift = _between(first, second), _drift(first) + _drift(second)
    return distance + Enclosure(0.0, drift) if drift and distance.mid != math.inf else distance


def _drift(law: Law) -> float:
    """A bound on W2 from the law as it was given to the float64 one that is stored."""
    if isinstance(law, LineLaw | Bernoulli | _Tailed) or not law.rounded:
        return 0.0
    if isinstance(law, Categorical):
        return 2 * math.sqrt(_ROUNDING) * (len(law.p) - 1)
    size = float(np.linalg.norm(law.points if isinstance(law, Discrete | Draws) else law.mean))
    if law.rounded <= {"points", "mean"}:
        return _ROUNDING * size
    # A rounded weight moves a little mass a long way, and a root magnifies a rounded covariance.
    spread = 2 * size
    if isinstance(law, Normal | MultivariateNormal):
        spread = (
            law.sd if isinstance(law, Normal) else math.sqrt(dimension(law) * np.trace(law.cov))
        )
    return _ROUNDING * size + 2 * math.sqrt(_ROUNDING) * spread


def _between(first: Law, second: Law) -> Enclosure:
    if isinstance(first, _Tailed) or isinstance(second, _Tailed):
        return with_tails(form_of("first", first), form_of("second", second))
    if isinstance(first, _Gaussian) and isinstance(second, _Gaussian):
        return Enclosure.of(refined(lambda _: [_between_gaussians(first, second)], floor=0.0)[0])
    with precision():
        if isinstance(first, Atomic) and isinstance(second, Atomic):
            return Enclosure.of(root(squared_discrete(first, second)))
    if dimension(first) != 1:
        raise InputError("second", "past one dimension, both laws must be Gaussian or discrete")
    return line_wasserstein(quantiles_of(_on_line(first)), quantiles_of(_on_line(second)))


def _between_gaussians(first: _Gaussian, second: _Gaussian) -> arb:
    gaps = zip(np.ravel(first.mean).tolist(), np.ravel(second.mean).tolist(), strict=True)
    ours, theirs = _factor("first", first), _factor("second", second)
    if _same_spread(first, second):
        spread = arb(0)
    elif dimension(first) == 1:  # The general form cancels when the spreads are close.
        spread = square(_length(ours) - _length(theirs))
    else:
        spread = squared_bures(ours, theirs)
    return root(total(square(arb(a) - b) for a, b in gaps) + spread)


def _length(factor: arb_mat) -> arb:
    return root(total(map(square, factor.entries())))


def _same_spread(first: _Gaussian, second: _Gaussian) -> bool:
    return first.fields() | {"mean": 0} == second.fields() | {"mean": 0}


def squared_discrete(first: Atomic, second: Atomic) -> arb:
    if dimension(first) == 1:
        return arb(monotone_cost(atoms_of(first), atoms_of(second)))
    return _programme_cost(_atoms(first), _atoms(second), [1.0] * dimension(first))


def transport_cost(first: Discrete, second: Discrete, axis_weights: Any = None) -> Enclosure:
    """W2 squared by linear programming, with cost sum_j axis_weights[j] (x_j - y_j)^2."""
    dim = dimension(first)
    scales = frozen_array("axis_weights", np.ones(dim) if axis_weights is None else axis_weights, 1)
    if not dimension(second) == len(scales) == dim or scales.min() < 0:
        raise InputError("axis_weights", "both laws and the weights need one dimension, all >= 0")
    with precision():
        cost = Enclosure.of(_programme_cost(first, second, scales.tolist()))
    drift = (_drift(first) + _drift(second)) * math.sqrt(scales.max())
    return (cost.sqrt() + Enclosure(0.0, drift)) ** 2 if drift else cost


def masses(law: Discrete) -> list[fmpq]:
    weights = [rational(weight) for weight in law.weights]
    whole = sum(weights, fmpq(0))
    return [weight / whole for weight in weights]


def _programme_cost(first: Discrete, second: Discrete, scales: Sequence[float]) -> arb:
    if len(first.points) * len(second.points) > MOST_PAIRS:
        raise InputError("second", f"the two laws may have at most {MOST_PAIRS} pairs of atoms")
    coordinates, unit = _whole(np.vstack((first.points, second.points)))
    ours, theirs = coordinates[: len(first.points)], coordinates[len(first.points) :]
    weights, weight_unit = _whole(np.array(scales))
    cost: Any = sum(
        weight * np.subtract.outer(ours[:, axis], theirs[:, axis]) ** 2
        for axis, weight in enumerate(weights)
    )
    supply, demand = _whole(first.weights)[0], _whole(second.weights)[0]
    least = least_cost(cost, (supply * demand.sum()).tolist(), (demand * supply.sum()).tolist())
    return arb(fmpq(least, supply.sum() * demand.sum() * unit**2 * weight_unit))


def _whole(values: Floats) -> tuple[Any, int]:
    """Python integers, and the power of two that they are to be divided by."""
    ratios = [value.as_integer_ratio() for value in values.ravel().tolist()]
    unit = max(denominator for _, denominator in ratios)
    scaled = [numerator * (unit // denominator) for numerator, denominator in ratios]
    return np.array(scaled, dtype=object).reshape(values.shape), unit


def _atoms(law: Atomic) -> Discrete:
    if isinstance(law, Discrete):
        return law
    if isinstance(law, Bernoulli | Categorical):
        weights = [1 - law.p, law.p] if isinstance(law, Bernoulli) else law.p
        return Discrete(points=np.arange(len(weights)), weights=weights)
    return Discrete(points=[np.ravel(law.mean)] if isinstance(law, Point) else law.points)


def _on_line(law: Atomic | _Gaussian | LineLaw) -> LineLaw | Normal | Discrete:
    if isinstance(law, MultivariateNormal):
        return Normal(mean=law.mean[0], var=law.cov[0, 0])
    return law if isinstance(law, LineLaw | Normal) else _atoms(law)


def _factor(name: str, law: _Gaussian) -> arb_mat:
    if isinstance(law, Point):
        return arb_mat(dimension(law), 1)
    if isinstance(law, Normal):
        return arb_mat([[arb(law.sd) if "sd" in law.fields() else arb(law.var).sqrt()]])
    if law.factor is not None:
        return matrix(law.factor)
    # Rational pivots tell a singular covariance from an indefinite one.
    factor = cholesky([[rational(entry) for entry in row] for row in law.cov])
    if not (law.cov == law.cov.T).all() or not all(e.is_finite() for e in factor.entries()):
        raise InputError(name, "cov is not exactly symmetric positive semidefinite; give a factor")
    return factor
