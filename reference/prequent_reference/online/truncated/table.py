"""The statistics (N_j, S_j) of the coordinates seen, in a hash table, and the loops over it."""

import math
from typing import NamedTuple

import numpy as np

from ...models import Floats, Integers, SequenceModel
from ..compiling import helper, inlined, kernel
from .conjugate import Support, chance, moments, recentred_loss, support_of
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


def packed(model: SequenceModel) -> Floats:
    """numba takes longer to accept a nested tuple than a round takes, so kernels get an array."""
    family, lowest, neutral, highest = support_of(model)
    return np.array([family, *lowest, *neutral, *highest, model.prior_scale, 2 * model.smoothness])


@inlined
def _unpacked(p: Floats) -> Prior:
    return Prior(Support(int(p[0]), (p[1], p[2]), (p[3], p[4]), (p[5], p[6])), p[7], p[8])


@inlined
def _rough_strength(prior: Prior, coordinate: int) -> Pair:
    """kappa_j to a rounding or two, which is enough for a coordinate that has seen nothing."""
    growth = math.pow(coordinate, prior.twice_smoothness)
    return min(growth * coordinate * prior.scale, _STRONGEST), 0.0


@helper
def _fine_strength(prior: Prior, coordinate: int) -> Pair:
    """Where 1e9 counts balance the prior, one rounding of kappa_j moves the answer by 1e-12."""
    kappa = _rough_strength(prior, coordinate)
    if kappa[0] > _IMMOVABLE or prior.twice_smoothness * math.log(coordinate) > 100:
        return kappa
    growth = power(float(coordinate), prior.twice_smoothness)
    return scale(scale(growth, prior.scale), float(coordinate))


@inlined
def _slot(keys: Integers, coordinate: int) -> int:
    """Where the coordinate is, or would go. Key 0 marks an empty slot, whose row is all zero."""
    mask = np.uint64(len(keys) - 1)
    mixed = np.uint64(coordinate) * _GOLDEN
    slot = ((mixed ^ (mixed >> np.uint64(32))) * _GOLDEN >> np.uint64(32)) & mask
    while keys[slot] != coordinate and keys[slot] != 0:
        slot = (slot + np.uint64(1)) & mask
    return slot  # type: ignore[return-value]


@kernel
def play(
    constants: Floats,
    rank: int,
    keys: Integers,
    rows: Floats,
    room: int,
    xs: Integers,
    ys: Floats,
    losses: Floats,
) -> tuple[int, int]:
    """Score rounds, and learn those within the rank, until more than `room` new slots are needed.

    Returns the number of rounds done and the room left.
    """
    prior, done = _unpacked(constants), len(xs)
    support = prior.support
    for t in range(len(xs)):
        coordinate, y = xs[t], ys[t]
        slot = _slot(keys, coordinate)
        if keys[slot] == 0 and coordinate <= rank:
            if room == 0:
                done = t
                break
            room, keys[slot] = room - 1, coordinate
            rows[slot, KAPPA], rows[slot, KAPPA_LOW] = _fine_strength(prior, coordinate)
        kappa, count = (rows[slot, KAPPA], rows[slot, KAPPA_LOW]), rows[slot, COUNT]
        total = rows[slot, SUM], rows[slot, SUM_LOW]
        if support.family == BERNOULLI:
            losses[t], total = chance(support, kappa[0], count, total[0], y), (total[0] + y, 0.0)
        else:
            kappa = kappa if keys[slot] else _rough_strength(prior, coordinate)
            losses[t], total = recentred_loss(support, kappa, count, total, y), add(total, (y, 0.0))
        if coordinate <= rank:
            rows[slot, COUNT], (rows[slot, SUM], rows[slot, SUM_LOW]) = count + 1.0, total
    for t in range(done if support.family == BERNOULLI else 0):
        losses[t] = -math.log(losses[t])
    return done, room


@kernel
def one_round(
    constants: Floats, rank: int, keys: Integers, rows: Floats, room: int, x: int, y: float
) -> tuple[int, int, float]:
    loss = np.empty(1)
    done, room = play(constants, rank, keys, rows, room, np.array([x]), np.array([y]), loss)
    return done, room, loss[0]


@kernel
def fill(
    constants: Floats, keys: Integers, rows: Floats, coordinates: Integers, known: Floats
) -> None:
    """Insert coordinates with the statistics in `known`."""
    for i, coordinate in enumerate(coordinates):
        slot = _slot(keys, coordinate)
        keys[slot] = coordinate
        for column in range(COLUMNS):
            rows[slot, column] = known[i, column]
        if not known[i, KAPPA]:
            rows[slot, KAPPA], rows[slot, KAPPA_LOW] = _fine_strength(
                _unpacked(constants), coordinate
            )


@kernel
def marginals(
    constants: Floats, keys: Integers, rows: Floats, coordinates: Integers, out: Floats
) -> None:
    prior = _unpacked(constants)
    for i, coordinate in enumerate(coordinates):
        row = rows[_slot(keys, coordinate)]
        kappa = (row[KAPPA], row[KAPPA_LOW]) if row[KAPPA] else _rough_strength(prior, coordinate)
        out[0, i], out[1, i] = moments(prior.support, kappa, row[COUNT], (row[SUM], row[SUM_LOW]))
