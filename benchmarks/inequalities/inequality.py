"""The form in which the benchmark states an inequality."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Inequality:
    """The statement `left <= right`, made at every point in `ranges` that passes `keep`.

    Attributes:
        name: Unique in the benchmark.
        kind: "tight" if the statement is true. Otherwise the way it is false: "constant",
            "thin", "margin" or "condition".
        ranges: The closed, finite range of each argument. A third entry makes the argument a
            numpy array of that shape whose entries lie in the range.
        sides: Takes the arguments by keyword and returns `(left, right)`.
        keep: Takes the same arguments and says whether the statement is made there.
        witness: For a false statement, a point in range that passes `keep` and violates it in
            exact arithmetic.
    """

    name: str
    kind: str
    ranges: dict[str, tuple[float, float] | tuple[float, float, tuple[int, ...]]]
    sides: Callable[..., tuple[float, float]]
    keep: Callable[..., bool] | None = None
    witness: dict[str, Any] | None = None
