"""Each law in one exact form, so that laws which are equal compare equal."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from flint import arb, fmpq, fmpq_mat

from ...models import (
    Bernoulli,
    Categorical,
    Discrete,
    Draws,
    Floats,
    InputError,
    Marginals,
    MultivariateNormal,
    NegativeBinomial,
    Normal,
    Point,
    StudentT,
)
from ..balls import eliminate, precision, rational
from ..line import LineLaw

Atomic: TypeAlias = Point | Discrete | Draws | Bernoulli | Categorical
Law: TypeAlias = Atomic | Normal | MultivariateNormal | NegativeBinomial | StudentT | LineLaw
MOST_DIMENSIONS = 100


@dataclass(frozen=True)
class Atoms:
    """Positive masses that sum to exactly 1."""

    masses: dict[tuple[float, ...], fmpq]

    def ordered(self) -> list[tuple[fmpq, fmpq]]:
        """The places and masses of a law on the line, from left to right."""
        return [(rational(x), mass) for (x,), mass in sorted(self.masses.items())]

    def moments(self) -> tuple[fmpq, fmpq]:
        """The mean and variance of a law on the line."""
        atoms = self.ordered()
        mean = sum((x * mass for x, mass in atoms), fmpq(0))
        return mean, sum(((x - mean) ** 2 * mass for x, mass in atoms), fmpq(0))


@dataclass(frozen=True)
class Gaussian:
    """The mean is a column, and the covariance is positive semidefinite but not 0."""

    mean: fmpq_mat
    cov: fmpq_mat


Form: TypeAlias = Atoms | Gaussian | NegativeBinomial | StudentT | LineLaw


def check_pair(first: Law, second: Law) -> None:
    for name, law in (("first", first), ("second", second)):
        if isinstance(law, Marginals):
            raise InputError(name, "Marginals holds only moments, which do not determine a law")
        if not isinstance(law, Law):
            raise InputError(name, f"expected a law, got {law!r}")
    if dimension(first) != dimension(second):
        raise InputError(
            "second", f"has dimension {dimension(second)}, but first has {dimension(first)}"
        )


def dimension(law: Law) -> int:
    if isinstance(law, Discrete | Draws):
        return int(law.points.shape[1])
    return int(np.size(law.mean)) if isinstance(law, Point | MultivariateNormal) else 1


def form_of(name: str, law: Law) -> Form:
    if isinstance(law, Atomic):
        return atoms_of(law)
    if isinstance(law, Normal):
        var = rational(law.sd) ** 2 if "sd" in law.fields() else rational(law.var)
        if var == 0:
            return Atoms({(law.mean,): fmpq(1)})
        return Gaussian(fmpq_mat(1, 1, [rational(law.mean)]), fmpq_mat(1, 1, [var]))
    if isinstance(law, MultivariateNormal):
        return _multivariate(name, law)
    if isinstance(law, NegativeBinomial) and law.p == 1:
        return Atoms({(0.0,): fmpq(1)})
    return law


def atoms_of(law: Atomic) -> Atoms:
    if isinstance(law, Point):
        return Atoms({tuple(np.ravel(law.mean).tolist()): fmpq(1)})
    if isinstance(law, Bernoulli):
        return merged([(0.0,), (1.0,)], [1 - rational(law.p), rational(law.p)])
    if isinstance(law, Categorical):
        return merged([(float(k),) for k in range(len(law.p))], list(map(rational, law.p)))
    points = list(map(tuple, law.points.tolist()))
    if isinstance(law, Draws):
        return merged(points, [fmpq(1)] * len(points))
    return merged(points, list(map(rational, law.weights)))


def merged(points: list[tuple[float, ...]], weights: list[fmpq]) -> Atoms:
    sums: dict[tuple[float, ...], fmpq] = {}
    for point, weight in zip(points, weights, strict=True):
        if weight:
            sums[point] = sums[point] + weight if point in sums else weight
    whole = sum(sums.values(), fmpq(0))
    return Atoms({point: weight / whole for point, weight in sums.items()})


def _multivariate(name: str, law: MultivariateNormal) -> Atoms | Gaussian:
    if not (law.cov if law.factor is None else law.factor).any():
        return Atoms({tuple(law.mean.tolist()): fmpq(1)})
    if dimension(law) > MOST_DIMENSIONS:
        raise InputError(
            name, f"has dimension {dimension(law)}, past the limit of {MOST_DIMENSIONS}"
        )
    mean = _exact(law.mean[:, None])
    if law.factor is not None:
        factor = _exact(law.factor)
        return Gaussian(mean, factor * factor.transpose())
    cov = _exact(law.cov)
    if not ((law.cov == law.cov.T).all() and definite(restricted(cov, pivots(cov)))):
        raise InputError(name, "cov is not exactly symmetric positive semidefinite; give a factor")
    return Gaussian(mean, cov)


def _exact(values: Floats) -> fmpq_mat:
    return fmpq_mat(len(values), values.shape[1], list(map(rational, values.ravel().tolist())))


def pivots(values: fmpq_mat) -> list[int]:
    """The first columns that span all the others."""
    echelon, rank = values.rref()
    if rank == values.ncols():
        return list(range(rank))
    return [next(j for j, entry in enumerate(row) if entry) for row in echelon.tolist()[:rank]]


def restricted(values: fmpq_mat, kept: list[int]) -> fmpq_mat:
    return fmpq_mat([[values[i, j] for j in kept] for i in kept])


def definite(values: fmpq_mat) -> bool:
    """Whether a symmetric matrix is positive definite, decided exactly."""
    rows = values.tolist()
    # Balls nearly always decide, and rational elimination is slow on a large matrix.
    for bits in (128, 1024):
        with precision(bits):
            work = eliminate([list(map(arb, row)) for row in rows], len(rows))
        doubtful = next((row[-1] for row in work if not row[-1] > 0), None)
        if doubtful is None or doubtful <= 0:
            return doubtful is None
    return values.rank() == len(rows) and all(row[-1] > 0 for row in eliminate(rows, len(rows)))
