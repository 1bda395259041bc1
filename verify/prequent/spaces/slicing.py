"""Draw from a law that is known only through its loss, by slice sampling (Neal, 2003)."""

from collections.abc import Callable

import numpy as np

from prequent_reference.models.validation import Floats

from .integrals import climb_along

# The window about the current point, in a coordinate that is logarithmic far out.
_WINDOW = 8.0
# The chain has arrived once this many sweeps in a row have lowered the least loss by little.
_SETTLED_SWEEPS, _LITTLE, _MOST_SWEEPS = 3, 1.0, 300
_MOST_SHRINKS = 80


def slice_draw(
    loss: Callable[[Floats], float], start: Floats, random: np.random.Generator
) -> Floats:
    """A short chain that needs no scale. Its end is typical of the law, but no exact draw."""
    point = np.array(start, dtype=float)
    for axis in range(len(point)):  # From far out in a tail, the chain would be slow to arrive.
        point = climb_along(loss, point, axis)[0]
    current = least = loss(point)
    settled = 0
    for _ in range(_MOST_SWEEPS):
        for axis in range(len(point)):
            point, current = _step(loss, point, current, axis, random)
        settled = 0 if current < least - _LITTLE * len(point) else settled + 1
        least = min(least, current)
        if settled == _SETTLED_SWEEPS:
            break
    return point


def _step(
    loss: Callable[[Floats], float],
    point: Floats,
    current: float,
    axis: int,
    random: np.random.Generator,
) -> tuple[Floats, float]:
    ceiling = current + random.exponential()
    left = point[axis] - _WINDOW * random.random()
    right, other = left + _WINDOW, point.copy()
    for _ in range(_MOST_SHRINKS):
        other[axis] = random.uniform(left, right)
        if (value := loss(other)) < ceiling:
            return other, value
        left, right = (other[axis], right) if other[axis] < point[axis] else (left, other[axis])
    return point, current
