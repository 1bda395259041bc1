"""Split a stream into the orthogonal subspaces in which its inputs lie."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import qr

from ...models import Floats

# An angle below this is the rounding of a right angle, or of a row that lies in the others' span.
_FLAT = 1e-13


class Block(NamedTuple):
    """`rounds` are the places of its rows. `spanning` are some of them, which span its subspace,
    and `basis` has orthonormal columns that do."""

    rounds: NDArray[np.intp]
    spanning: NDArray[np.intp]
    basis: Floats

    @property
    def rank(self) -> int:
        return len(self.spanning)


def blocks_of(xs: Floats) -> list[Block]:
    """Rows of zeros are in none."""
    from scipy.sparse.csgraph import connected_components

    sizes = np.abs(xs).max(axis=1, initial=0)
    if not len(rounds := np.flatnonzero(sizes)):
        return []
    directions = xs[rounds] / sizes[rounds, None]
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    triangle, order = qr(directions.T, mode="r", pivoting=True)
    pivots = order[: int((np.abs(triangle.diagonal()) > _FLAT).sum())]
    # A row that is orthogonal to a block's spanning rows has no part in that block.
    touches = np.abs(directions @ directions[pivots].T) > _FLAT
    count, labels = connected_components(touches.T.astype(float) @ touches)
    label_of_row = labels[touches.argmax(axis=1)]
    return [
        Block(
            rounds[label_of_row == k],
            rounds[own := pivots[labels == k]],
            np.linalg.qr(directions[own].T)[0],
        )
        for k in range(count)
    ]
