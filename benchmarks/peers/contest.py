"""One piece of work done two ways."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Contest:
    """Both sides return numbers, which must agree within `tolerance` before any timing counts."""

    work: str
    peer: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    tolerance: float
    goal: float
    rounds: int = 1
    # Where the peer is random: the same work, made to give our numbers.
    comparable: Callable[[], Any] | None = None
    # Those of the matrix products in the work, where they set a limit on any implementation.
    multiply_adds: int = 0

    def disagreement(self) -> float:
        ours, theirs = np.asarray(self.ours(), float), np.asarray(self.theirs(), float)
        if self.comparable:
            theirs = np.asarray(self.comparable(), float)
        return float((np.abs(ours - theirs) / np.maximum(1, np.abs(theirs))).max())

    def seconds(self, repeats: int = 9) -> np.ndarray:
        """Our CPU times a round, and the peer's. The sides take turns, so that drift hits both."""
        pairs = [[timed(self.ours), timed(self.theirs)] for _ in range(repeats)]
        return np.transpose(pairs) / self.rounds


def timed(work: Callable[[], Any]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start
