"""The statistics (N_j, S_j) of the coordinates seen, in a hash table, and the loops over it."""

import math
from typing import NamedTuple

import numpy as np

from ...models import Floats, Integers
from ..compiling import inlined, kernel
from .conjugate import Support, chance, moments, recentred_loss
from .family import BERNOULLI
from .pairs import Pair, add, scale

# A prior this strong is a point mass to every digit, and stronger ones would overflow.
_STRONGEST = 1e200
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
KAPPA, COUNT, SUM, SUM_LOW = range(4)


class Prior(NamedTuple):
    support: Support
    scale: float
    twice_smoothness: float
    rank: int


@inlined
def _strength(prior: Prior, coordinate: int) -> Pair:
    """kappa_j. With Poisson counts near 1e9, each rounding here would cost 7e-13 of the loss."""
    growth = math.pow(coordinate, prior.twice_smoothness)
    if growth * coordinate * prior.scale > _STRONGEST:
        return _STRONGEST, 0.0
    return scale(scale((growth, 0.0), prior.scale), float(coordinate))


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
            keys[slot], rows[slot, KAPPA] = coordinate, _strength(prior, coordinate)[0]
        count, total = rows[slot, COUNT], (rows[slot, SUM], rows[slot, SUM_LOW])
        if support.family != BERNOULLI:
            losses[t] = recentred_loss(support, _strength(prior, coordinate), count, total, y)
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
        keys[slot], rows[slot, KAPPA] = coordinate, _strength(prior, coordinate)[0]
        for column in (COUNT, SUM, SUM_LOW):
            rows[slot, column] = known[i, column]


@kernel
def marginals(
    prior: Prior, keys: Integers, rows: Floats, coordinates: Integers, out: Floats
) -> None:
    for i, coordinate in enumerate(coordinates):
        row = rows[_slot(keys, coordinate)]
        kappa, total = _strength(prior, coordinate), (row[SUM], row[SUM_LOW])
        out[0, i], out[1, i] = moments(prior.support, kappa, row[COUNT], total)
