"""From observations to rows for the factor, and from what its sweep leaves to predictions."""

import math

import numpy as np

from ...models import Floats
from ..compiling import helper, inlined, kernel
from ..lanes import WIDTH
from .basis import evaluate
from .factor import Block, blank, sweep

# Enough rounds to share the cost of fetching a panel from main memory.
_BLOCK = 24


@helper
def _empty_block(waves: Floats, rank: int, count: int) -> Block:
    # Features are written in whole lanes, which can run past the row's end.
    room, last = 2 * (waves.shape[1] + WIDTH), blank(rank) + rank
    return Block(
        rows=np.zeros((count, room)),
        weights=np.empty(count),
        rotations=np.zeros((count, 2 * last)),
        cosines=np.empty((count, last)),
        steep=np.empty(count, np.bool_),
    )


@inlined
def _enter(
    waves: Floats, constants: Floats, rank: int, xs: Floats, t: int, y: float, block: Block, b: int
) -> float:
    """Make [psi(xs[t]), y] row b, and return the prior variance that the rank leaves out."""
    rows, last = block.rows, blank(rank) + rank
    evaluate(waves, xs, t, rows, b * rows.shape[1] + blank(rank))
    # An even rank splits the last pair, whose sine then belongs to the tail.
    tail: float = constants[1] + (constants[2] * rows[b, last] ** 2 if rank % 2 == 0 else 0.0)
    rows[b, last], block.weights[b], block.steep[b] = y, 1.0 / constants[0], False
    return tail


@kernel
def one_round(
    state: Floats, waves: Floats, constants: Floats, rank: int, y: float, learn: bool, *x: float
) -> tuple[float, float]:
    """The residual and the predictive variance. `constants` is (noise, tail, last eigenvalue)."""
    block = _empty_block(waves, rank, 1)
    tail = _enter(waves, constants, rank, np.array([x]), 0, y, block, 0)
    sweep(state, rank, block, 1, learn)
    return block.rows[0, blank(rank) + rank], 1.0 / block.weights[0] + tail


@kernel
def many_rounds(
    state: Floats, waves: Floats, constants: Floats, rank: int, xs: Floats, ys: Floats, out: Floats
) -> None:
    """Learn every row. `out` gets the residuals, the predictive variances and the losses."""
    block = _empty_block(waves, rank, min(_BLOCK, len(ys)))
    for start in range(0, len(ys), _BLOCK):
        times = range(start, min(start + _BLOCK, len(ys)))
        for b, t in enumerate(times):
            out[1, t] = _enter(waves, constants, rank, xs, t, ys[t], block, b)
        sweep(state, rank, block, len(times), True)
        for b, t in enumerate(times):
            residual = block.rows[b, blank(rank) + rank]
            variance = 1.0 / block.weights[b] + out[1, t]
            out[0, t], out[1, t] = residual, variance
            out[2, t] = 0.5 * (math.log(math.tau * variance) + residual * residual / variance)
