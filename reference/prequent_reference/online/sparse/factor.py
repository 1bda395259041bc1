"""The recursion (52) in a form that cannot lose definiteness.

The posterior precision of the J coefficients is U' diag(d) U with U unit upper triangular, and
their mean solves U m = z. A new row [psi, y] of weight 1 / noise is eliminated against [U | z] by
Gentleman's Givens rotations, which need no square roots. Each d_j only ever has a square added to
it. The sweep leaves the residual y - psi'm in the row's last entry, and the row's weight becomes
1 / (noise + psi'V psi), so the prediction (51) comes with it.

The state is one array: d, then the rows of [U | z], each from the group of lanes that holds its
first entry right of the diagonal. A batch takes four rounds through the state in one pass. Every
number meets the same operations in the same order, so it gives the bits of single rounds.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ...models import Floats
from ..compiling import fma, helper, inlined, kernel
from ..lanes import WIDTH, fused, load, padded, store
from .basis import evaluate

# Below this squared cosine the short update r + s x' cancels, and c r + s x is used instead.
_STEEP = 0.25
_BLOCK = 4


def _stored(rank: int) -> NDArray[np.bool_]:
    """Which entries of the padded [U | z] the state holds."""
    firsts = (np.arange(rank) + 1) // WIDTH * WIDTH
    return np.asarray(np.arange(padded(rank + 1)) >= firsts[:, None])


def initial_state(eigenvalues: Floats) -> Floats:
    rank, width = len(eigenvalues), padded(len(eigenvalues) + 1)
    firsts = (np.arange(rank) + 1) // WIDTH * WIDTH
    ends = width + np.cumsum(width - firsts)
    state = np.zeros(ends[-1])
    state[:rank] = 1 / np.maximum(eigenvalues, 1e-300)
    state[(ends - width + np.arange(rank))[firsts <= np.arange(rank)]] = 1
    return aligned_copy(state)


@kernel
def aligned_copy(values: Floats) -> Floats:
    """numba aligns its arrays for SIMD loads, and numpy does not."""
    return values.copy()


def unpack(state: Floats, rank: int) -> tuple[Floats, Floats, Floats]:
    """d, U and z. Only the part of U above its diagonal means anything."""
    rows = np.zeros((rank, padded(rank + 1)))
    rows[_stored(rank)] = state[padded(rank + 1) :]
    return state[:rank], rows[:, :rank], rows[:, rank]


@inlined
def _sizes(waves: Floats, rank: int) -> tuple[int, int]:
    """The padded length of a row, and the room that writing its features takes."""
    return (rank // WIDTH + 1) * WIDTH, 2 * waves.shape[1] + WIDTH


@inlined
def _load(
    waves: Floats,
    constants: Floats,
    rank: int,
    xs: Floats,
    t: int,
    y: float,
    rows: Floats,
    row: int,
) -> float:
    """Write [psi(x), y] from `row` on, and return the prior variance that the rank leaves out."""
    evaluate(waves, xs, t, rows, row)
    # An even rank splits the last pair, whose sine then belongs to the tail.
    tail: float = constants[1] + (constants[2] * rows[row + rank] ** 2 if rank % 2 == 0 else 0.0)
    rows[row + rank] = y
    for k in range(rank + 1, _sizes(waves, rank)[0]):
        rows[row + k] = 0.0
    return tail


@inlined
def _rotation(precision: float, pivot: float, weight: float) -> tuple[float, float, float]:
    """The new d_j, the squared cosine, and the multiplier of the row."""
    weighted = weight * pivot
    grown = fma(weighted, pivot, precision)
    inverse = 1.0 / grown
    return grown, precision * inverse, weighted * inverse


@inlined
def _apply(
    state: Floats, at: int, rows: Floats, row: int, j: int, width: int, cosine: float, sine: float
) -> None:
    """Rotate one row into row j of the factor, whose column 0 would be at `at`."""
    first, minus = (j + 1) // WIDTH * WIDTH, -rows[row + j]
    if cosine > _STEEP:
        for k in range(first, width, WIDTH):
            old = load(state, at + k)
            reduced = fused(minus, old, load(rows, row + k))
            store(rows, row + k, reduced)
            store(state, at + k, fused(sine, reduced, old))
        return
    for k in range(first, width, WIDTH):
        old, entry = load(state, at + k), load(rows, row + k)
        store(rows, row + k, fused(minus, old, entry))
        store(state, at + k, fused(sine, entry, cosine * old))
    if first <= j:
        state[at + j] = 1.0


@helper
def _sweep(state: Floats, rank: int, width: int, rows: Floats, weight: float, learn: bool) -> float:
    at = 0
    for j in range(rank):
        first = (j + 1) // WIDTH * WIDTH
        at += width - first
        grown, cosine, sine = _rotation(state[j], rows[j], weight)
        weight *= cosine
        if learn:
            state[j] = grown
            _apply(state, at, rows, 0, j, width, cosine, sine)
        else:
            minus = -rows[j]
            for k in range(first, width, WIDTH):
                store(rows, k, fused(minus, load(state, at + k), load(rows, k)))
    return weight


@helper
def _sweep_four(
    state: Floats, rank: int, width: int, rows: Floats, step: int, weight: float
) -> tuple[float, float, float, float]:
    """The rows begin `step` apart."""
    at, wa, wb, wc, wd = 0, weight, weight, weight, weight
    for j in range(rank):
        first = (j + 1) // WIDTH * WIDTH
        at += width - first
        pa, pb, pc, pd = rows[j], rows[step + j], rows[2 * step + j], rows[3 * step + j]
        grown, ca, sa = _rotation(state[j], pa, wa)
        grown, cb, sb = _rotation(grown, pb, wb)
        grown, cc, sc = _rotation(grown, pc, wc)
        state[j], cd, sd = _rotation(grown, pd, wd)
        wa, wb, wc, wd = wa * ca, wb * cb, wc * cc, wd * cd
        if min(ca, cb, cc, cd) <= _STEEP:
            for b, (cosine, sine) in enumerate(((ca, sa), (cb, sb), (cc, sc), (cd, sd))):
                _apply(state, at, rows, b * step, j, width, cosine, sine)
            continue
        for k in range(first, width, WIDTH):
            entry = load(state, at + k)
            a = fused(-pa, entry, load(rows, k))
            entry = fused(sa, a, entry)
            b = fused(-pb, entry, load(rows, step + k))
            entry = fused(sb, b, entry)
            c = fused(-pc, entry, load(rows, 2 * step + k))
            entry = fused(sc, c, entry)
            d = fused(-pd, entry, load(rows, 3 * step + k))
            store(state, at + k, fused(sd, d, entry))
            store(rows, k, a)
            store(rows, step + k, b)
            store(rows, 2 * step + k, c)
            store(rows, 3 * step + k, d)
    return wa, wb, wc, wd


@kernel
def one_round(
    state: Floats, waves: Floats, constants: Floats, rank: int, y: float, learn: bool, *x: float
) -> tuple[float, float]:
    """The residual and the predictive variance. `constants` is (noise, tail, last eigenvalue)."""
    width, room = _sizes(waves, rank)
    row = np.empty(room)
    tail = _load(waves, constants, rank, np.array([x]), 0, y, row, 0)
    weight = _sweep(state, rank, width, row, 1.0 / constants[0], learn)
    return row[rank], 1.0 / weight + tail


@kernel
def many_rounds(
    state: Floats, waves: Floats, constants: Floats, rank: int, xs: Floats, ys: Floats, out: Floats
) -> None:
    """Learn every row. `out` gets the residuals, the predictive variances and the losses."""
    width, room = _sizes(waves, rank)
    rows, t, weight = np.empty(_BLOCK * room), 0, 1.0 / constants[0]
    while t < len(ys):
        count = _BLOCK if t + _BLOCK <= len(ys) else 1
        for b in range(count):
            out[1, t + b] = _load(waves, constants, rank, xs, t + b, ys[t + b], rows, b * room)
        if count == 1:
            weights = _sweep(state, rank, width, rows, weight, True), 0.0, 0.0, 0.0
        else:
            weights = _sweep_four(state, rank, width, rows, room, weight)
        for b in range(count):
            residual, variance = rows[b * room + rank], 1.0 / weights[b] + out[1, t]
            out[0, t], out[1, t] = residual, variance
            out[2, t] = 0.5 * (math.log(math.tau * variance) + residual * residual / variance)
            t += 1
