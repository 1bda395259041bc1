"""Timing that holds up on a shared machine: CPU time, in interleaved pairs."""

import gc
import time
from collections.abc import Callable
from typing import Any, TypeAlias

from ...engine import Result, Verdict
from .verdicts import Growth, Pair

# Does its untimed preparation, then returns seconds a round.
Sampler: TypeAlias = Callable[[], float]
clock = time.process_time
PAIRS, _MOST_PAIRS = 11, 44
# One stray timing among the first pairs leaves the verdict open, and a faulty learner is slow.
# These seconds let even that one have more pairs.
_PATIENCE = 20.0


def seconds(work: Callable[[], Any]) -> float:
    """A collection would charge this learner for every object in the process."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        start = clock()
        work()
        return clock() - start
    finally:
        if collecting:
            gc.enable()


def compare(
    growth: Growth,
    sizes: tuple[float, float],
    small: Sampler,
    large: Sampler,
    *,
    patience: float = _PATIENCE,
) -> Result:
    """Take more pairs while the verdict is open, and there is time."""
    small(), large()  # Compile, and fill the caches.
    pairs: list[Pair] = []
    start = clock()
    while True:
        pairs += [Pair(*sizes, small(), large()) for _ in range(PAIRS)]
        result = growth.of_times(pairs)
        if (
            result.verdict != Verdict.UNDECIDED
            or len(pairs) >= _MOST_PAIRS
            or clock() - start > patience
        ):
            return result
