"""Coordinates in which two normal laws are both products, with a bound on what that leaves out.

Any change of basis is valid, so float64 may choose it, and no eigenvalue has to be isolated.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from flint import arb, arb_mat, fmpq_mat

from ..balls import cholesky, diagonal, matrix, midpoints, root, square, total

# Up to this dimension, Jacobi's rotations supply the digits that float64 lacks.
_MOST_POLISHED = 12
_MOST_SWEEPS = 8


@dataclass(frozen=True)
class Axis:
    """N(0, 1) against N(m, var), with excess = var - 1 and shift = m^2 / 2."""

    var: arb
    log_var: arb
    excess: arb
    shift: arb


def diagonalised(
    gap: fmpq_mat, ours: fmpq_mat, theirs: fmpq_mat, tolerance: arb
) -> tuple[list[Axis], arb]:
    """The axes, and a bound on the total variation that is lost by taking them as independent."""
    both, difference = arb_mat(ours + theirs), arb_mat(theirs - ours)
    basis = _whitened(diagonal([1] * gap.nrows()), both)
    rotated = _seen_in(basis, difference)
    scaled = midpoints(rotated * (1 / total(map(abs, rotated.entries())).mid()))
    if not np.isfinite(scaled).all():
        return [], arb.pos_inf()
    basis = _whitened(matrix(np.linalg.eigh(scaled)[1].T) * basis, both)
    for sweep in range(_MOST_SWEEPS + 1):
        if sweep:
            basis = _swept(basis, difference)
        first, second = _seen_in(basis, arb_mat(ours)), _seen_in(basis, arb_mat(theirs))
        fault = _cost_of_independence(first) + _cost_of_independence(second)
        if fault < tolerance or gap.nrows() > _MOST_POLISHED:
            break
    means, axes = basis * arb_mat(gap), []
    for i in range(gap.nrows()):
        var = second[i, i] / first[i, i]
        axes.append(Axis(var, var.log(), var - 1, square(means[i, 0]) / first[i, i] / 2))
    return axes, fault


def _seen_in(basis: arb_mat, cov: arb_mat) -> arb_mat:
    return basis * cov * basis.transpose()


def _swept(basis: arb_mat, cov: arb_mat) -> arb_mat:
    """One rotation for each pair of rows, towards a basis in which `cov` is diagonal."""
    for i, j in combinations(range(basis.nrows()), 2):
        seen = _seen_in(basis, cov).mid()
        if seen[i, j] == 0:
            continue
        spread = seen[i, i] - seen[j, j]
        angle = arb.pi() / 4 if spread == 0 else (2 * seen[i, j] / spread).atan() / 2
        rotation = diagonal([1] * basis.nrows())
        rotation[i, i] = rotation[j, j] = angle.cos()
        rotation[i, j], rotation[j, i] = angle.sin(), -angle.sin()
        basis = (rotation * basis).mid()
    return basis


def _whitened(basis: arb_mat, cov: arb_mat) -> arb_mat:
    factor = cholesky(_seen_in(basis, cov).mid().tolist())
    return factor.mid().solve(basis, nonstop=True).mid()


def _cost_of_independence(cov: arb_mat) -> arb:
    """By Pinsker's inequality: while their norm r is below 1/2, correlations cost r^2 / 2 in KL."""
    size = range(cov.nrows())
    squares = (square(cov[i, j]) / (cov[i, i] * cov[j, j]) for i in size for j in range(i))
    norm = root(2 * total(squares))
    return norm / 2 if norm < 0.5 else arb.pos_inf()
