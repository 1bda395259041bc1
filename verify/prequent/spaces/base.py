"""What every space provides, and the space with nothing in it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy
from numpy.typing import NDArray

from prequent_reference.exact.enclosure import Enclosure
from prequent_reference.models.validation import Floats, InputError, no_rows

# Values as the harness holds them: a numeric array, with one row a round.
Rows: TypeAlias = NDArray[Any]
# -log of a density at one stored value; infinite outside its support.
Loss: TypeAlias = Callable[[Rows], float]


class Space(ABC):
    """A set of values. The harness stores them as arrays, and hands out the users' own types.

    Attributes:
        is_discrete: Whether a law on it has a mass function, and a value is an int.
        words: What a log may write in place of a number.
        has_gaps: Whether an entry may be missing, and is then NaN.
    """

    is_discrete: ClassVar[bool] = False
    has_gaps: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one stored value."""
        return ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def words(self) -> Mapping[str, str]:
        return {}

    @abstractmethod
    def rows(self, name: str, values: Any) -> Rows:
        """The values as they are stored, or an `InputError` that names the row."""

    def holds(self, value: Rows) -> bool:
        try:
            self.rows("value", [value])
        except InputError:
            return False
        return True

    def give(self, value: Rows) -> Any:
        """A fresh copy of one value, for the user's code."""
        return self.give_many(value) if self.shape else (int if self.is_discrete else float)(value)

    def give_many(self, rows: Rows) -> Any:
        return np.array(rows, dtype=np.int64 if self.is_discrete else float)

    def plain(self, rows: Rows) -> list[Any]:
        """As a saved case shows them. `rows` reads this back."""
        values: list[Any] = self.give_many(rows).tolist()
        return values

    def arrays_in(self, given: Any) -> list[Rows]:
        """The arrays that the user's code could change, in what `give` or `give_many` made."""
        return [given] if isinstance(given, np.ndarray) and given.dtype != object else []

    # --- In a log

    def columns(self, stem: str) -> dict[str, int]:
        """The groups of columns that hold a value, each with its number of entries."""
        return {stem: self.size}

    @property
    def optional_columns(self) -> frozenset[str]:
        """The groups that are 0 if a log leaves them out."""
        return frozenset()

    def restored(self, rows: Rows) -> Rows:
        """Values that rounding has moved just outside the space, put back."""
        return rows

    # --- As generated data

    @abstractmethod
    def inputs(self) -> SearchStrategy[Any]:
        """Plain values for a short stream, which shrink to a simple one."""

    def outcomes(self) -> SearchStrategy[Any]:
        """The same, now and then with an outlier."""
        return self.inputs()

    @abstractmethod
    def stream(self, pattern: str, rounds: int, random: np.random.Generator) -> Rows:
        """Inputs in one of the `PATTERNS`."""

    @abstractmethod
    def level(self, level: int) -> Rows:
        """An ordinary value for 1, and for 0 the one that carries least signal."""

    def moved(self, rows: Rows, change: Floats) -> Rows:
        """The values with a small change to each real entry, kept within the space."""
        return rows

    def varied(self, rows: Rows, random: np.random.Generator) -> Rows:
        """Values close to these, of which no real one repeats."""
        return self.moved(rows, random.random(rows.shape) / 128)

    def parallel(self, value: Rows) -> Rows:
        """An input that tells nothing new beside this one."""
        return value

    def with_outliers(self, rows: Rows, chosen: NDArray[np.bool_]) -> Rows:
        return rows

    # --- As the outcomes of a law that is known only through its loss

    def probes(self, rows: Rows, reach: float) -> Floats:
        """Several other outcomes for each row, closer to it as `reach` falls from 1."""
        raise _no_outcomes(self)

    def draw(self, loss: Loss, start: Rows, random: np.random.Generator) -> Rows:
        """A typical outcome. `start` is one with a finite loss."""
        raise _no_outcomes(self)

    def integral(
        self, loss: Loss, near: Rows, weight: Callable[[float], float] | None = None
    ) -> Enclosure:
        """The sum or integral of exp(-loss), or of its product with `weight`.

        `near` are outcomes at which to look for the mass. With a weight the result is NaN if the
        tails do not die away. It raises `NotApplicable` if it has no rule for this space.
        """
        raise _no_outcomes(self)


def _no_outcomes(space: Space) -> InputError:
    return InputError("y_space", f"{space!r} is a space of inputs, and not of outcomes")


@dataclass(frozen=True)
class Nothing(Space):
    """The inputs of a model that has none. A value is `None`, and a log has no column for it."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (0,)

    def rows(self, name: str, values: Any) -> Rows:
        return no_rows(name, values)

    def give(self, value: Rows) -> None:
        return None

    def give_many(self, rows: Rows) -> Rows:
        return np.full(len(rows), None)

    def columns(self, stem: str) -> dict[str, int]:
        return {}

    def inputs(self) -> SearchStrategy[None]:
        return st.none()

    def stream(self, pattern: str, rounds: int, random: np.random.Generator) -> Rows:
        return np.zeros((rounds, 0))

    def level(self, level: int) -> Rows:
        return np.zeros(0)
