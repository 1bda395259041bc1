"""Spaces of whole numbers."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy
from numpy.typing import NDArray

from prequent_reference.exact.enclosure import Enclosure
from prequent_reference.models.validation import Floats, count_rows, index_rows, label_rows, whole

from .base import Loss, Rows, Space
from .integrals import density, sum_over_counts
from .slicing import slice_draw

_MOST_COUNT, _MOST_LABELS, _MOST_PROBES = 2**53, 10_000, 8


@dataclass(frozen=True)
class Counts(Space):
    """The ints from 0 up, such as a number of events. A law on them has a mass function."""

    is_discrete = True

    def rows(self, name: str, values: Any) -> Rows:
        return count_rows(name, values).astype(np.int64)

    def inputs(self) -> SearchStrategy[int]:
        return st.sampled_from([2, 0, 1, 3, 5, 12])

    def outcomes(self) -> SearchStrategy[int]:
        # The factorial of the first overflows an int64, and that of the second a float64.
        return st.one_of(self.inputs(), self.inputs(), st.sampled_from([0, 25, 200]))

    def stream(self, pattern: str, rounds: int, random: np.random.Generator) -> Rows:
        return random.poisson(0.5 if pattern == "repeats" else 3, rounds)

    def level(self, level: int) -> Rows:
        return np.array(level)

    def with_outliers(self, rows: Rows, chosen: NDArray[np.bool_]) -> Rows:
        return np.where(chosen, 2 * rows + 20, rows)

    def probes(self, rows: Rows, reach: float) -> Floats:
        moves = np.column_stack((-rows, np.ceil(-rows / 2), 1 + 0 * rows, rows + 3, 5 * rows + 20))
        return np.asarray(np.minimum(rows[:, None] + np.trunc(reach * moves), _MOST_COUNT - 1))

    def draw(self, loss: Loss, start: Rows, random: np.random.Generator) -> Rows:
        """The count is the whole part of exp(u) - 1, for a real u."""

        def count(u: Floats) -> Rows:
            return np.array(np.floor(np.expm1(u[0])))

        def loss_in_u(u: Floats) -> float:
            return loss(count(u)) - u[0] if 0 <= count(u) < _MOST_COUNT else math.inf

        return count(slice_draw(loss_in_u, np.log([start + 1.5]), random))

    def integral(
        self, loss: Loss, near: Rows, weight: Callable[[float], float] | None = None
    ) -> Enclosure:
        return sum_over_counts(lambda count: loss(np.array(count)), near.tolist(), weight)


@dataclass(frozen=True)
class Labels(Space):
    """The ints from 0 to `count` - 1.

    Args:
        count: How many labels there are, up to 10,000.
    """

    count: int
    is_discrete = True

    def __post_init__(self) -> None:
        whole("count", self.count, high=_MOST_LABELS)

    @property
    def words(self) -> Mapping[str, str]:
        return {"true": "1", "false": "0", "yes": "1", "no": "0"} if self.count == 2 else {}

    def rows(self, name: str, values: Any) -> Rows:
        return label_rows(name, values, self.count).astype(np.int64)

    def inputs(self) -> SearchStrategy[int]:
        return st.integers(1, self.count).map(lambda label: label % self.count)

    def stream(self, pattern: str, rounds: int, random: np.random.Generator) -> Rows:
        return random.integers(
            min(self.count, 2) if pattern == "repeats" else self.count, size=rounds
        )

    def level(self, level: int) -> Rows:
        return np.array(level % self.count)

    def probes(self, rows: Rows, reach: float) -> Floats:
        """All the other labels, or an even spread of them."""
        others = np.linspace(1, self.count - 1, min(max(1, self.count - 1), _MOST_PROBES)).round()
        return (rows[:, None] + others) % self.count

    def draw(self, loss: Loss, start: Rows, random: np.random.Generator) -> Rows:
        losses = np.array([loss(np.array(label)) for label in range(self.count)])
        return np.array(np.argmax(random.gumbel(size=self.count) - losses))

    def integral(
        self, loss: Loss, near: Rows, weight: Callable[[float], float] | None = None
    ) -> Enclosure:
        terms = (
            density(loss(np.array(k))) * (weight(k) if weight else 1) for k in range(self.count)
        )
        return Enclosure.estimate(math.fsum(terms), 0.0)


@dataclass(frozen=True)
class Contexts(Space):
    """Any 64-bit ints, each of which names a problem of its own."""

    is_discrete = True
    # A table of 2^k slots, a 32-bit integer or a float would confuse these with 1 or 2^53.
    _HARD = (1, 2, 0, 3, -1, 1 + 2**16, 1 + 2**32, 2**53, 2**53 + 1)

    def rows(self, name: str, values: Any) -> Rows:
        return index_rows(name, values, low=-(2**63))

    def inputs(self) -> SearchStrategy[int]:
        return st.sampled_from(self._HARD)

    def stream(self, pattern: str, rounds: int, random: np.random.Generator) -> Rows:
        return random.choice(self._HARD[: 2 if pattern == "repeats" else None], rounds)

    def level(self, level: int) -> Rows:
        return np.array(1)
