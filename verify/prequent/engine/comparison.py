"""The numbers that a claim returns, and the one rule that turns them into a verdict."""

import math
import sys
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import StrEnum
from numbers import Rational
from typing import Any

import numpy as np

from prequent_reference.exact import Enclosure

from . import tolerances

# Stands for an infinite ratio, which neither JSON nor Hypothesis's `target` can hold.
HUGE_RATIO = 1e300


class Verdict(StrEnum):
    """The answer for one claim or check. Each equals its own name in lower case.

    Attributes:
        HOLDS: No case that was tried was a violation. That is not a proof.
        VIOLATED: A case fails by more than the tolerance and the reference's error. Or a statement
            that is listed as false was not refuted.
        REFUTED: A statement that is listed as false was shown to be so.
        UNDECIDED: The error hides the answer, or what was asked for could not be judged.
        SKIPPED: It does not apply.
    """

    HOLDS = "holds"
    VIOLATED = "violated"
    REFUTED = "refuted"
    UNDECIDED = "undecided"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Comparison:
    """The statement left <= right, where left - right is known to within `error`.

    `at_most` and `close` are the usual ways to make one.

    Attributes:
        note: The numbers in words.
        rounds: How much of a stream it takes to see this, if that is known.
        size: The size of the quantities that were compared.
        needs_size: If not 0, the doubt here is negligible only beside sides of this size. Nothing
            in a single case says what is negligible, so the claim's other cases settle it.
        tie: Whether they did, so that this case satisfies the statement.
        plain: Whether a side was a plain float, so that `error` is only its last rounding.
        compared: The learner's quantities that were held against a reference.
        crash: The error, if the learner raised one.
        hints: Known mistakes that reproduce the learner's numbers.
        figures: Whatever else was measured, for the report.
    """

    left: float
    right: float
    error: float = 0.0
    note: str = ""
    rounds: int | None = None
    _: KW_ONLY
    size: float = 0.0
    needs_size: float = 0.0
    tie: bool = False
    plain: bool = False
    compared: frozenset[str] = frozenset()
    crash: str = ""
    hints: tuple[str, ...] = ()
    figures: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def account(self) -> str:
        """The note and the hints, as a report shows them."""
        return "\n".join([self.note, *(f"hint: {hint}" for hint in self.hints)])

    @property
    def verdict(self) -> Verdict:
        excess = self.left - self.right
        if excess > self.error:
            return Verdict.VIOLATED
        if self.tie or self.needs_size:
            return Verdict.HOLDS if self.tie else Verdict.UNDECIDED
        # Below the least normal number, float64 itself has no more digits to give.
        sharp = max(tolerances.TIE * max(abs(self.left), abs(self.right)), sys.float_info.min)
        if excess <= -self.error or (excess <= self.error <= sharp and self.error < math.inf):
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

    def beside(self, size: float) -> "Comparison":
        """As a tie, if its doubt is negligible beside decided sides of this size.

        Sizes above 1 excuse no more, or one huge case would excuse everything.
        """
        return replace(self, tie=True) if 0 < self.needs_size <= min(size, 1.0) else self


def _carries_error(side: Any) -> bool:
    return hasattr(side, "rad") or hasattr(side, "ball")


def _enclosed(side: Any) -> tuple[Enclosure, bool]:
    """The side with its error, and whether it was a plain float."""
    if isinstance(side, np.ndarray) and side.dtype == object:
        side = side.item()
    if _carries_error(side) or isinstance(side, Rational):
        return Enclosure.of(side), False
    value = float(side)
    error = tolerances.PLAIN_FLOAT * abs(value) if math.isfinite(value) else 0.0
    return Enclosure.estimate(value, error), True


def at_most(left: Any, right: Any, what: str = "") -> Comparison:
    """The statement left <= right.

    Args:
        left, right: Each an `Enclosure`, an Arb ball or a plain number. In a claim, plain floats
            that are close or violate the statement are examined again for their rounding.
        what: Words for the report, where a case makes several comparisons.
    """
    (left, left_plain), (right, right_plain) = _enclosed(left), _enclosed(right)
    error, gap = left.radius + right.radius, left.mid - right.mid
    shown = f"{left.mid:.10g}", f"{right.mid:.10g}"
    apart = f", left - right {gap:.1e}" if shown[0] == shown[1] else ""
    note = f"left {shown[0]}, right {shown[1]}{apart}, error {error:.1e}"
    comparison = Comparison(
        left.mid,
        right.mid,
        error,
        f"{what}: {note}" if what else note,
        size=max(abs(left.mid), abs(right.mid)),
        plain=left_plain or right_plain,
    )
    if comparison.verdict == Verdict.UNDECIDED and math.isfinite(gap):
        return replace(comparison, needs_size=error / tolerances.TIE)
    return comparison


def close(
    got: Any, exact: Any, tolerance: float, what: str = "", *, scale: float | None = None
) -> Comparison:
    """The statement |got - exact| <= tolerance * scale.

    Args:
        got: The number under test. A plain float has no error of its own, and NaN is a violation.
        exact: What it should be.
        tolerance: The share of the scale by which they may differ.
        what: Words for the report, where a case makes several comparisons.
        scale: By default |exact|. Near zero that asks too much, so there the scale is the largest
            |exact| among the claim's cases, up to 1. An `exact` of 0 has the scale 1.
    """
    under_test = not _carries_error(got)
    got, exact = Enclosure(float(got)) if under_test else Enclosure.of(got), Enclosure.of(exact)
    size = abs(exact.mid) if scale is None else scale
    allowed = tolerance * (max(1.0, size) if scale is None else scale)
    gap, error = abs(got.mid - exact.mid), got.radius + exact.radius
    note = f"got {got.mid!r}, exact {exact.mid!r} (tolerance {allowed:.1e}, error {error:.1e})"
    note = f"{what}: {note}" if what else note
    if under_test and not math.isfinite(got.mid):
        return Comparison(math.inf, 1.0, 0.0, note)
    if allowed == 0:
        return Comparison(gap, 0.0, error, note, size=size)
    comparison = Comparison(gap / allowed, 1.0, error / allowed, note, size=size)
    too_small = scale is None and exact.radius < size < (gap + error) / tolerance
    if too_small and comparison.verdict == Verdict.HOLDS:
        return replace(comparison, size=0.0, needs_size=(gap + error) / tolerance)
    return comparison


def finding(note: str, rounds: int | None = None, crash: str = "") -> Comparison:
    """A fault with no size, such as an exception."""
    return Comparison(math.inf, 1.0, 0.0, note, rounds, crash=crash)


def dense(value: float) -> Enclosure:
    """A result of float64 linear algebra or quadrature that came with no error of its own."""
    return Enclosure.estimate(value, tolerances.QUADRATURE * abs(value) + tolerances.CANCELLED)
