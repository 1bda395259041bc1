"""The statistics (N_j, S_j) of the coordinates seen, in a hash table, and the loops over it."""

import math
from typing import NamedTuple

import numpy as np

from ...models import Floats, Integers
from ..compiling import helper, inlined, kernel
from .conjugate import Support, chance, moments, recentred_loss
from .family import BERNOULLI
from .pairs import Pair, add, power, scale

# A prior this strong is a point mass to every digit, and stronger ones would overflow.
_STRONGEST = 1e200
# No data within the stated limits can move a prior this strong to the boundary.
_IMMOVABLE = 1e24
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
KAPPA, KAPPA_LOW, COUNT, SUM, SUM_LOW, COLUMNS = range(6)


class Prior(NamedTuple):
    support: Support
    scale: float
    twice_smoothness: float
    rank: int


@inlined
def _rough_strength(prior: Prior, coordinate: int) -> Pair:
    """kappa_j to a rounding or two, which is enough for a coordinate that has seen nothing."""
    growth = math.pow(coordinate, prior.twice_smoothness)
    return min(growth * coordinate * prior.scale, _STRONGEST), 0.0


@helper
def _open(prior: Prior, keys: Integers, rows: Floats, slot: int, coordinate: int) -> None:
    """Where 1e9 counts balance the prior, one rounding of kappa_j moves the answer by 1e-12."""
    kappa = _rough_strength(prior, coordinate)
    if kappa[0] < _IMMOVABLE and prior.twice_smoothness * math.log(coordinate) < 100:
        growth = power(float(coordinate), prior.twice_smoothness)
        kappa = scale(scale(growth, prior.scale), float(coordinate))
    keys[slot], rows[slot, KAPPA], rows[slot, KAPPA_LOW] = coordinate, kappa[0], kappa[1]


@inlined
def _strength(prior: Prior, rows: Floats, slot: int, coordinate: int) -> Pair:
    if rows[slot, KAPPA]:
        return rows[slot, KAPPA], rows[slot, KAPPA_LOW]
    return _rough_strength(prior, coordinate)


@inlined
def _slot(keys: Integers, coordinate: int) -> int:
    """Where the coordinate is, or would go. Key 0 marks an empty slot, whose row is all zero."""
    mask = len(keys) - 1
    mixed = np.uint64(coordinate) * _GOLDEN
    mixed = (mixed ^ (mixed >> np.uint64(32))) * _GOLDEN
    slot = int(np.int64(mixed >> np.uint64(32))) & mask
    while keys[slot] != coordinate and keys[slot] != 0:
        slot = (slot + 1) & mask
    return slot


@kernel
def play(
    prior: Prior,
    keys: Integers,
    rows: Floats,
    room: int,
    xs: Integers,
    ys: Floats,
    losses: Floats,
    learn: bool,
) -> tuple[int, int]:
    """Score rounds, and learn them if asked, until more than `room` new slots are needed.

    Returns the number of rounds done and the room left.
    """
    support = prior.support
    for t in range(len(xs)):
        coordinate, y = xs[t], ys[t]
        kept = learn and coordinate <= prior.rank
        slot = _slot(keys, coordinate)
        if keys[slot] == 0 and kept:
            if room == 0:
                return t, room
            room -= 1
            _open(prior, keys, rows, slot, coordinate)
        count, total = rows[slot, COUNT], (rows[slot, SUM], rows[slot, SUM_LOW])
        if support.family != BERNOULLI:
            kappa = _strength(prior, rows, slot, coordinate)
            losses[t] = recentred_loss(support, kappa, count, total, y)
        else:
            losses[t] = -math.log(chance(support, rows[slot, KAPPA], count, total[0], y))
        if kept:
            rows[slot, COUNT] = count + 1.0
            rows[slot, SUM], rows[slot, SUM_LOW] = add(total, (y, 0.0))
    return len(xs), room


@kernel
def fill(prior: Prior, keys: Integers, rows: Floats, coordinates: Integers, known: Floats) -> None:
    """Insert coordinates with the statistics in `known`."""
    for i, coordinate in enumerate(coordinates):
        slot = _slot(keys, coordinate)
        keys[slot], rows[slot] = coordinate, known[i]
        if not known[i, KAPPA]:
            _open(prior, keys, rows, slot, coordinate)


@kernel
def marginals(
    prior: Prior, keys: Integers, rows: Floats, coordinates: Integers, out: Floats
) -> None:
    for i, coordinate in enumerate(coordinates):
        slot = _slot(keys, coordinate)
        row, kappa = rows[slot], _strength(prior, rows, slot, coordinate)
        total = row[SUM], row[SUM_LOW]
        out[0, i], out[1, i] = moments(prior.support, kappa, row[COUNT], total)
