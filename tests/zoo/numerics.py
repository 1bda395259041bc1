"""The numerical tools that several families of learner share."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from prequent_reference.models import Floats, Normal

LOG_2PI = math.log(2 * math.pi)

_PANELS = 48
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)
_UNIT_NODES = ((np.arange(_PANELS)[:, None] + (_NODES + 1) / 2) / _PANELS).ravel()
_UNIT_WEIGHTS = np.tile(_WEIGHTS / (2 * _PANELS), _PANELS)
_UNIT_PROBES = np.linspace(0, 1, 65)
# Where the potential is this far above its minimum, the density is below rounding.
_NEGLIGIBLE = 50.0


def surprise(law: Normal, y: float) -> float:
    """Minus the log density at y."""
    return (LOG_2PI + math.log(law.var) + (y - law.mean) ** 2 / law.var) / 2


def root(cov: Floats) -> Floats:
    """A square F with F F' = cov, which may be singular or badly scaled."""
    scales = np.sqrt(np.diag(cov))
    divisors = np.where(scales > 0, scales, 1)
    values, vectors = np.linalg.eigh(cov / np.outer(divisors, divisors))
    factor: Floats = scales[:, None] * vectors * np.sqrt(values.clip(min=0))
    return factor


def triangle(rows: Floats) -> Floats:
    """An upper triangular R with R'R = rows' rows."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


class Integral(NamedTuple):
    log_mass: float
    mean: float
    var: float


def integrate(potential: Callable[[Floats], Floats], low: float, high: float) -> Integral:
    """The mass and moments of exp(-potential) on [low, high], for a smooth convex potential.

    The interval closes in on the mass, and composite Gauss-Legendre covers what is left.
    """
    width = math.inf
    while high - low < width / 2:
        width = high - low
        probes = low + width * _UNIT_PROBES
        heights = potential(probes)
        kept = np.flatnonzero(heights <= heights.min() + _NEGLIGIBLE)
        low, high = probes.take([kept[0] - 1, kept[-1] + 1], mode="clip")
    points = low + (high - low) * _UNIT_NODES
    heights = potential(points)
    masses = _UNIT_WEIGHTS * np.exp(heights.min() - heights)
    total = masses.sum()
    mean = masses @ points / total
    var = masses @ (points - mean) ** 2 / total
    return Integral(float(math.log(total * (high - low)) - heights.min()), float(mean), float(var))
