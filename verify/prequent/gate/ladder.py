"""The sizes at which a learner that should converge is tried."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from prequent_reference.models.validation import InputError, whole

_USUAL, _STEP = (256, 16_384), 4


@dataclass(frozen=True)
class Ladder:
    """`name` is the keyword under which `make` takes the size."""

    name: str
    low: int
    high: int

    @classmethod
    def of(cls, asked: object) -> Self:
        """From "particles", "particles=256..16384" or {"particles": (256, 16384)}."""
        if isinstance(asked, cls):
            return asked
        if isinstance(asked, str) and (
            match := re.fullmatch(r"(\w+)(?:=(\d+)\.\.(\d+))?", asked.replace(" ", ""))
        ):
            asked = {match[1]: (int(match[2]), int(match[3])) if match[2] else _USUAL}
        if isinstance(asked, Mapping) and len(asked) == 1:
            ((name, ends),) = asked.items()
            if str(name).isidentifier() and name != "seed" and np.shape(ends) == (2,):
                low, high = (whole("converges", end) for end in ends)
                if high < _STEP * low:
                    problem = f"the largest size must be at least {_STEP} times the smallest"
                    raise InputError("converges", f"{problem}, got {low} and {high}")
                return cls(name, low, high)
        problem = (
            f"expected the name of a size, as in particles or particles=256..16384; got {asked!r}"
        )
        raise InputError("converges", problem)

    @property
    def sizes(self) -> list[int]:
        """Each about four times the last."""
        steps = max(2, round(math.log(self.high / self.low, _STEP)))
        return sorted(
            set(np.geomspace(self.low, self.high, steps + 1).round().astype(int).tolist())
        )
