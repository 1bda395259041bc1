"""The numbers that a claim returns, and the one rule that turns them into a verdict."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from prequent_reference.exact import Enclosure

from . import tolerances

# Stands for an infinite ratio, which neither JSON nor Hypothesis's `target` can hold.
HUGE_RATIO = 1e300


class Verdict(StrEnum):
    HOLDS = "holds"
    VIOLATED = "violated"
    REFUTED = "refuted"
    UNDECIDED = "undecided"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Comparison:
    """The statement left <= right, where left - right is known to within `error`.

    `rounds`, if it is known, is how much of a stream it takes to see this.
    """

    left: float
    right: float
    error: float = 0.0
    note: str = ""
    rounds: int | None = None

    @property
    def verdict(self) -> Verdict:
        excess = self.left - self.right
        if excess > self.error:
            return Verdict.VIOLATED
        tie = self.error <= tolerances.TIE * max(1.0, abs(self.left), abs(self.right))
        if excess <= -self.error or (tie and excess <= self.error < math.inf):
            return Verdict.HOLDS
        return Verdict.UNDECIDED

    @property
    def ratio(self) -> float:
        """left / right with the error taken off, so that it passes 1 just when violated."""
        left = self.left - self.error
        if math.isnan(left - self.right):
            return 0.0
        if self.right > 0:
            return max(-HUGE_RATIO, min(left / self.right, HUGE_RATIO))
        if left > self.right:
            return HUGE_RATIO if left >= 0 else min(self.right / left, HUGE_RATIO)
        return self.right / left if left < 0 else 0.0


def _enclosed(side: Any) -> Enclosure:
    if hasattr(side, "rad") or isinstance(side, Enclosure):
        return Enclosure.of(side)
    value = float(side)
    error = tolerances.PLAIN_FLOAT * max(1.0, abs(value)) if math.isfinite(value) else 0.0
    return Enclosure.estimate(value, error)


def at_most(left: Any, right: Any, what: str = "") -> Comparison:
    """left <= right. Each side is an `Enclosure`, an Arb ball or a plain number."""
    left, right = _enclosed(left), _enclosed(right)
    error = left.radius + right.radius
    note = f"left {left.mid:.10g}, right {right.mid:.10g}, error {error:.1e}"
    return Comparison(left.mid, right.mid, error, f"{what}: {note}" if what else note)


def close(
    got: Any, exact: Any, tolerance: float, what: str = "", *, scale: float | None = None
) -> Comparison:
    """|got - exact| <= tolerance * scale, where the scale defaults to max(1, |exact|).

    A plain `got` is the number under test, so it has no error of its own, and NaN is a violation.
    """
    under_test = not (hasattr(got, "rad") or isinstance(got, Enclosure))
    got, exact = Enclosure(float(got)) if under_test else Enclosure.of(got), Enclosure.of(exact)
    allowed = tolerance * (max(1.0, abs(exact.mid)) if scale is None else scale)
    gap, error = abs(got.mid - exact.mid), got.radius + exact.radius
    note = f"got {got.mid!r}, exact {exact.mid!r} (tolerance {allowed:.1e}, error {error:.1e})"
    note = f"{what}: {note}" if what else note
    if under_test and not math.isfinite(got.mid):
        return Comparison(math.inf, 1.0, 0.0, note)
    if allowed == 0:
        return Comparison(gap, 0.0, error, note)
    return Comparison(gap / allowed, 1.0, error / allowed, note)


def finding(note: str, rounds: int | None = None) -> Comparison:
    """A fault with no size, such as an exception."""
    return Comparison(math.inf, 1.0, 0.0, note, rounds)


def dense(value: float) -> Enclosure:
    """A result of float64 linear algebra or quadrature that came with no error of its own."""
    return Enclosure.estimate(value, tolerances.QUADRATURE * abs(value) + tolerances.PLAIN_FLOAT)
