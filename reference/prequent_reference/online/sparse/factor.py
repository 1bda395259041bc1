"""The recursion (52) in a form that cannot lose definiteness.

The posterior precision of the J coefficients is U' diag(1/e) U with U unit upper triangular, and
their mean solves U m = z. A new row [psi, y] is eliminated against [U | z] by Givens rotations
without square roots. Each e_j is only ever multiplied by a ratio of positive sums. The sweep
leaves the residual y - psi'm in the row's last entry, and its running sum is
noise + psi'V psi, so predicting (51) comes with it.

The state is one array: e, then the rows of [U | z] to the right of the diagonal.
"""

import math

import numpy as np

from ...models import Floats
from ..compiling import fma, helper, inlined, kernel
from .basis import evaluate

# Below this squared cosine the short update r + s x' cancels, and c r + s x is used instead.
_STEEP = 0.25


def initial_state(eigenvalues: Floats) -> Floats:
    rank = len(eigenvalues)
    return np.concatenate((eigenvalues, np.zeros(rank * (rank + 1) // 2)))


def unpack(state: Floats, rank: int) -> tuple[Floats, Floats, Floats]:
    """e, U and z."""
    rows = np.eye(rank, rank + 1)
    rows[np.triu_indices(rank, 1, rank + 1)] = state[rank:]
    return state[:rank], rows[:, :rank], rows[:, rank]


@inlined
def _load(waves: Floats, constants: Floats, rank: int, x: Floats, y: float, row: Floats) -> float:
    """Fill `row` with [psi(x), y], and return the prior variance that the rank leaves out."""
    evaluate(waves, x, row)
    # An even rank splits the last pair, whose sine then belongs to the tail.
    tail: float = constants[1] + (constants[2] * row[rank] ** 2 if rank % 2 == 0 else 0.0)
    row[rank] = y
    return tail


@helper
def _sweep(state: Floats, rank: int, row: Floats, variance: float, learn: bool) -> float:
    start = rank
    for j in range(rank):
        pivot, length = row[j], rank - j
        stored, rest = state[start : start + length], row[j + 1 :]
        start += length
        weighted = pivot * state[j]
        grown = fma(pivot, weighted, variance)
        if not learn:
            for k in range(length):
                rest[k] = fma(-pivot, stored[k], rest[k])
        else:
            cosine, sine = variance / grown, weighted / grown
            state[j] *= cosine
            if cosine > _STEEP:
                for k in range(length):
                    rest[k] = reduced = fma(-pivot, stored[k], rest[k])
                    stored[k] = fma(sine, reduced, stored[k])
            else:
                for k in range(length):
                    old, entry = stored[k], rest[k]
                    rest[k] = fma(-pivot, old, entry)
                    stored[k] = fma(sine, entry, cosine * old)
        variance = grown
    return variance


@kernel
def one_round(
    state: Floats, waves: Floats, constants: Floats, rank: int, x: Floats, y: float, learn: bool
) -> tuple[float, float]:
    """The residual and the predictive variance. `constants` is (noise, tail, last eigenvalue)."""
    row = np.empty(rank + 1)
    tail = _load(waves, constants, rank, x, y, row)
    variance = _sweep(state, rank, row, constants[0], learn)
    return row[rank], variance + tail


@kernel
def many_rounds(
    state: Floats, waves: Floats, constants: Floats, rank: int, xs: Floats, ys: Floats, out: Floats
) -> None:
    """Learn every row. `out` gets the residuals, the predictive variances and the losses."""
    row = np.empty(rank + 1)
    for t in range(len(ys)):
        tail = _load(waves, constants, rank, xs[t], ys[t], row)
        variance = _sweep(state, rank, row, constants[0], True) + tail
        residual = row[rank]
        out[0, t], out[1, t] = residual, variance
        out[2, t] = 0.5 * (math.log(math.tau * variance) + residual * residual / variance)
