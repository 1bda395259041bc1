"""A hidden Markov chain with Gaussian outcomes."""

from typing import Any, ClassVar

import numpy as np

from .base import Model
from .gaussian import square_matrix
from .validation import Floats, InputError, frozen_array, no_rows, positive_array, real_rows

MOST_STATES = 64
# Chances that were computed, or printed to 13 digits, sum to 1 within this.
_ROUNDING = 1e-12


class HiddenMarkov(Model):
    """In the hidden state z, y ~ N(means[z], sds[z]^2). There is no input, so x is None.

    Args:
        initial: The law of the state at the first observation.
        transition: Entry [i, j] is the chance of moving from state i to j, and may be 0.
        means, sds: Those of the outcome in each state.
    """

    name: ClassVar[str] = "hmm"

    initial: Floats
    transition: Floats
    means: Floats
    sds: Floats

    def __post_init__(self) -> None:
        initial = frozen_array("initial", self.initial, 1)
        self._store(
            initial=initial,
            transition=square_matrix("transition", self.transition, len(initial)),
            means=frozen_array("means", self.means, 1),
            sds=positive_array("sds", self.sds),
        )
        if self.states > MOST_STATES:
            raise InputError("initial", f"has {self.states} states, and the limit is {MOST_STATES}")
        for name in ("means", "sds"):
            if len(getattr(self, name)) != self.states:
                raise InputError(name, f"needs an entry for each of the {self.states} states")
        for name, what in (("initial", "its entries"), ("transition", "each of its rows")):
            chances = getattr(self, name)
            if chances.min() < 0 or np.abs(chances.sum(axis=-1) - 1).max() > _ROUNDING:
                problem = f"must not be negative, and {what} must sum to 1 within {_ROUNDING:g}"
                raise InputError(name, f"{problem}; the sums are {chances.sum(axis=-1).tolist()}")

    @property
    def states(self) -> int:
        return len(self.initial)

    def inputs(self, xs: Any) -> Floats:
        return no_rows("xs", xs)

    def outcomes(self, ys: Any) -> Floats:
        return real_rows("ys", ys)
