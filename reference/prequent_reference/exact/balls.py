"""Arb behind a thin wrapper: working precision, conversions, and what `arb_mat` lacks."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np
from flint import acb, arb, arb_mat, ctx, fmpq
from numpy.typing import ArrayLike

from ..models import Floats

# Arb has one precision for all threads.
_LOCK = threading.RLock()
_EFFORT = ContextVar("effort", default=1)
# Integrals aim for 2^-72, well under a float64 rounding, and arithmetic carries 56 bits more.
_GOAL, _SPARE = 72, 56
_ENOUGH = 2.0**-58
_DOUBLINGS = 5

_Number = TypeVar("_Number", arb, fmpq)


def effort() -> int:
    """The factor by which a caller has raised precision and grid sizes."""
    return _EFFORT.get()


@contextmanager
def precision(bits: int = _GOAL + _SPARE) -> Iterator[None]:
    with _LOCK, ctx.workprec(bits * effort()):
        yield


@contextmanager
def raised_effort(factor: int) -> Iterator[None]:
    token = _EFFORT.set(factor)
    try:
        with precision():
            yield
    finally:
        _EFFORT.reset(token)


def refined(
    compute: Callable[[int], Sequence[arb]], *, guard: int = 0, floor: float = 1.0
) -> list[arb]:
    """Run `compute(goal)` with ever more bits until each ball is tight beside max(|it|, floor).

    `guard` is the number of bits that cancellation is known to cost. If more bits stop helping,
    the wide balls are returned as they are: still true, and the caller sees the radius.
    """
    previous = np.inf
    for doubling in range(_DOUBLINGS + 1):
        goal = _GOAL << doubling
        with precision(goal + _SPARE + guard):
            balls = list(compute(goal * effort()))
            width = max((_relative_width(value, floor) for value in balls), default=0.0)
        if width <= _ENOUGH or previous / 2 < width < np.inf:
            break
        previous = width
    return balls


def _relative_width(value: arb, floor: float) -> float:
    if not value.is_finite():
        return np.inf
    if value.is_exact():
        return 0.0
    return float(value.rad() / abs(value.mid()).max(value.rad()).max(arb(floor)))


def ball(value: Any) -> arb:
    """The exact value of a Python or numpy number; a fraction, to the working precision."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, arb):
        return value
    if hasattr(value, "ball"):
        return arb(value.ball())
    if isinstance(value, Fraction | Decimal | np.longdouble):
        return arb(fmpq(*value.as_integer_ratio()))
    return arb(value)


def rational(value: float) -> fmpq:
    return fmpq(*float(value).as_integer_ratio())


def within(bound: arb) -> arb:
    """Any number up to this size."""
    return arb(0, bound.abs_upper())


def disc(bound: arb) -> acb:
    return acb(within(bound), within(bound))


def square(value: arb) -> arb:
    # value**2 is NaN for a ball that holds 0.
    return (value * value).nonnegative_part()


def root(value: arb) -> arb:
    """The square root of a ball whose lower end may dip below 0 only by its error."""
    return arb.nan() if value < 0 else value.nonnegative_part().sqrt()


def total(terms: Any) -> arb:
    return sum(terms, arb(0))


def integrate(function: Callable[[acb, bool], acb], low: Any, high: Any, error: arb) -> arb:
    """A real integral, aiming at this absolute error. Failure shows as a wide ball."""
    return acb.integral(function, low, high, abs_tol=error, rel_tol=arb(2) ** -ctx.prec).real


def matrix(values: Any) -> arb_mat:
    """From a two-dimensional array of floats."""
    return arb_mat(np.asarray(values, dtype=float).tolist())


def column(values: Sequence[Any] | Floats) -> arb_mat:
    return arb_mat(len(values), 1, [ball(value) for value in values])


def diagonal(values: Sequence[Any]) -> arb_mat:
    result = arb_mat(len(values), len(values))
    for i, value in enumerate(values):
        result[i, i] = value
    return result


def midpoints(values: arb_mat) -> Floats:
    return np.array([float(entry) for entry in values.entries()]).reshape(
        values.nrows(), values.ncols()
    )


def dot(left: Sequence[arb], right: Sequence[arb]) -> arb:
    return total(a * b for a, b in zip(left, right, strict=True))


def eliminate(rows: list[list[_Number]], pivots: int) -> list[list[_Number]]:
    """Gaussian elimination of a symmetric matrix's first columns, on its lower triangle.

    Entry (i, j) of the result is the covariance of variables i and j given those before j.
    A pivot that is exactly zero is passed over.
    """
    work = [list(row[: i + 1]) for i, row in enumerate(rows)]
    for j in range(pivots):
        if work[j][j] == 0:
            continue
        ratios = [row[j] / work[j][j] for row in work[j + 1 :]]
        for row in work[j + 1 :]:
            entry = row[j]
            row[j + 1 :] = [old - entry * r for old, r in zip(row[j + 1 :], ratios, strict=False)]
    return work


def cholesky(rows: list[list[_Number]]) -> arb_mat:
    """The lower factor. It holds NaN where positive semidefiniteness could not be shown."""
    size, work = len(rows), eliminate(rows, len(rows))
    factor = arb_mat(size, size)
    for j in range(size):
        scale = arb(work[j][j]).rsqrt()
        for i in range(j, size):
            factor[i, j] = 0 if work[i][j] == 0 else arb(work[i][j]) * scale
    return factor


def normal_loss(y: ArrayLike, mean: arb, variance: arb) -> arb:
    return ((2 * arb.pi() * variance).log() + square(ball(y) - mean) / variance) / 2
