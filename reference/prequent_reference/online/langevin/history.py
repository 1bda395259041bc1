"""The observations that make up the potential, as weighted rows [x, y, weight]."""

import math

import numpy as np

from ...models import Floats
from ..compiling import kernel


class DistinctRows:
    """Every distinct observation, with how often it was seen."""

    def __init__(self, dim: int) -> None:
        self._buffer = np.zeros((1, dim + 2))
        self._places: dict[bytes, int] = {}

    @property
    def rows(self) -> Floats:
        return self._buffer[: len(self._places)]

    def add(self, observation: Floats) -> None:
        place = self._places.setdefault(observation.tobytes(), len(self._places))
        if place == len(self._buffer):
            self._buffer = np.concatenate((self._buffer, np.zeros_like(self._buffer)))
        self._buffer[place, :-1] = observation
        self._buffer[place, -1] += 1

    def __copy__(self) -> "DistinctRows":
        twin = DistinctRows(0)
        twin._buffer, twin._places = self._buffer.copy(), self._places.copy()
        return twin


class RotatedRows:
    """For square loss: `dim` rows with the same gradient as all that were seen, by QR."""

    def __init__(self, dim: int) -> None:
        self.rows = np.zeros((dim, dim + 2))
        self.rows[:, -1] = 1

    def add(self, observation: Floats) -> None:
        _rotate_in(self.rows, observation.copy())

    def __copy__(self) -> "RotatedRows":
        twin = RotatedRows(0)
        twin.rows = self.rows.copy()
        return twin


@kernel
def _rotate_in(rows: Floats, new: Floats) -> None:
    for j in range(len(rows)):
        length = math.hypot(rows[j, j], new[j])
        if length > 0.0:
            cosine, sine = rows[j, j] / length, new[j] / length
            for k in range(j, len(new)):
                old = rows[j, k]
                rows[j, k], new[k] = cosine * old + sine * new[k], cosine * new[k] - sine * old
