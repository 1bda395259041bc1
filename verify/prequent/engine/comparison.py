"""The numbers that a claim returns, and the one rule that turns them into a verdict."""

import math
import sys
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import StrEnum
from numbers import Rational
from typing import Any

import numpy as np

from prequent_reference.exact import Enclosure
from prequent_reference.models.validation import InputError

from . import tolerances
from .formula import IDENTITY, Formula

# Stands for an infinite ratio, which neither JSON nor Hypothesis's `target` can hold.
HUGE_RATIO = 1e300


class Verdict(StrEnum):
    """The answer for one claim or check. Each equals its own name in lower case.

    Attributes:
        HOLDS: No case that was tried was a violation. That is not a proof.
        PROVED: The inequality is true at every point of its box, to within its slack.
        VIOLATED: A case fails by more than the tolerance and the reference's error. Or a statement
            that is listed as false was not refuted.
        REFUTED: A statement that is listed as false was shown to be so.
        UNDECIDED: The error hides the answer, or what was asked for could not be judged.
        SKIPPED: It does not apply.
    """

    HOLDS = "holds"
    PROVED = "proved"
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
        enclosed: Whether a side came with its error. That cannot cover the rounding of floats that
            went into it.
        ordered: Whether `left` and `right` are the sides as given, and not a gap and a tolerance.
        sampled: Whether `error` is a confidence interval.
        entries: For vector sides, the comparison of each entry. This one is then the worst.
        formulas: The sides, where a proof has traced them and they have no value.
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
    enclosed: bool = False
    ordered: bool = False
    sampled: bool = False
    entries: tuple["Comparison", ...] = ()
    formulas: tuple[Any, Any] | None = field(default=None, compare=False)
    compared: frozenset[str] = frozenset()
    crash: str = ""
    hints: tuple[str, ...] = ()
    figures: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def account(self) -> str:
        """The note and the hints, as a report shows them."""
        return "\n".join([self.note, *(f"hint: {hint}" for hint in self.hints)])

    @property
    def only_floats(self) -> bool:
        """Whether neither side brought an error of its own."""
        return self.plain and self.error <= 3 * tolerances.PLAIN_FLOAT * max(self.size, self.right)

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

    def allowing(self, slack: float) -> "Comparison":
        """The statement left <= right + slack."""
        if not (slack and self.ordered):
            return self
        right = self.right + slack
        error = self.error + (math.ulp(right) if math.isfinite(right) else 0.0)
        note = f"{self.note}, slack {slack:g}"
        return _sized(replace(self, right=right, error=error, note=note, needs_size=0.0))


def severity(comparison: Comparison) -> tuple[bool, bool, float, bool, float, float]:
    """Orders comparisons, from the safest to the most doubtful and then to violations."""
    verdict = comparison.verdict
    undecided = verdict == Verdict.UNDECIDED
    doubt = (comparison.needs_size or math.inf) if undecided else 0.0
    excess = 0.0 if undecided or comparison.tie else comparison.left - comparison.right
    violated = verdict == Verdict.VIOLATED
    return violated, undecided, doubt, not comparison.tie, comparison.ratio, excess


def _sized(comparison: Comparison) -> Comparison:
    """If it is undecided, with the size beside which it would be a tie."""
    finite = math.isfinite(comparison.left - comparison.right)
    if comparison.verdict == Verdict.UNDECIDED and finite:
        return replace(comparison, needs_size=comparison.error / tolerances.TIE)
    return comparison


def _carries_error(side: Any) -> bool:
    return hasattr(side, "rad") or hasattr(side, "ball")


def _enclosed(side: Any) -> tuple[Enclosure, bool]:
    """The side with its error, and whether it was a plain float."""
    if _carries_error(side) or isinstance(side, Rational):
        return Enclosure.of(side), False
    value = float(side)
    error = tolerances.PLAIN_FLOAT * abs(value) if math.isfinite(value) else 0.0
    return Enclosure.estimate(value, error), True


def _beyond_floats(left: Enclosure, right: Enclosure, what: str) -> Comparison | None:
    """Balls that float64 cannot hold may still be plainly in order."""
    ours, theirs = left.ball(), right.ball()
    tied = abs(ours - theirs) < tolerances.TIE * abs(theirs)
    if not (ours < theirs or ours > theirs or tied):
        return None
    note = f"left {ours.str(10, radius=False)}, right {theirs.str(10, radius=False)}"
    sides = (0.0, 1.0) if ours < theirs or tied else (HUGE_RATIO, 1.0)
    return Comparison(*sides, 0.0, f"{what}: {note}" if what else note)


def _is_array(side: Any) -> bool:
    return isinstance(side, np.ndarray | list | tuple) or bool(getattr(side, "shape", ()))


def _by_entry(
    compare: Callable[[Any, Any, str], Comparison], first: Any, second: Any, what: str
) -> Comparison:
    ours, theirs = np.array(first, dtype=object), np.array(second, dtype=object)
    # Broadcasting a row against a column would compare every pair of entries.
    if ours.shape != theirs.shape and ours.size != 1 and theirs.size != 1:
        raise InputError("sides", f"have the shapes {ours.shape} and {theirs.shape}")
    ours, theirs = np.broadcast_arrays(ours, theirs)
    if ours.size == 0:
        raise InputError("sides", "have no entries")
    if ours.size == 1:
        return compare(ours.item(), theirs.item(), what)
    entries = tuple(
        compare(ours[place], theirs[place], f"{what or 'entry'} {list(place)}")
        for place in np.ndindex(ours.shape)
    )
    return replace(max(entries, key=severity), entries=entries)


def at_most(left: Any, right: Any, what: str = "") -> Comparison:
    """The statement left <= right.

    Args:
        left, right: Each an `Enclosure`, an Arb ball or a plain number. In a claim, plain floats
            that are close or violate the statement are examined again for their rounding. Arrays
            or lists of one shape are compared entry by entry, and a number with every entry.
        what: Words for the report, where a case makes several comparisons.
    """
    if _is_array(left) or _is_array(right):
        return _by_entry(at_most, left, right, what)
    if isinstance(left, Formula) or isinstance(right, Formula):
        return Comparison(math.nan, math.nan, math.inf, what, formulas=(left, right))
    enclosed = _carries_error(left) or _carries_error(right)
    (left, left_plain), (right, right_plain) = _enclosed(left), _enclosed(right)
    if math.isnan(left.mid - right.mid) and (huge := _beyond_floats(left, right, what)):
        return huge
    error, gap = left.radius + right.radius, left.mid - right.mid
    shown = f"{left.mid:.10g}", f"{right.mid:.10g}"
    apart = f", left - right {gap:.1e}" if shown[0] == shown[1] else ""
    note = f"left {shown[0]}, right {shown[1]}{apart}, error {error:.1e}"
    comparison = Comparison(
        left.mid,
        right.mid,
        error,
        f"{what}: {note}" if what else note,
        size=max(abs(left.mid), abs(right.mid)) if math.isfinite(gap) else 0.0,
        # Two plain infinities may be overflows of any size. An enclosure's is meant.
        tie=left.mid == right.mid == math.inf and not right_plain,
        plain=left_plain or right_plain,
        enclosed=enclosed,
        ordered=True,
    )
    # Rounding to float64 widens balls that only touch, as 0 does a ball that is never negative.
    if comparison.verdict == Verdict.UNDECIDED and not comparison.plain:
        comparison = replace(comparison, tie=bool(left.ball() <= right.ball()))
    return _sized(comparison)


def close(
    got: Any, exact: Any, tolerance: float, what: str = "", *, scale: float | None = None
) -> Comparison:
    """The statement |got - exact| <= tolerance * scale.

    Args:
        got: The number under test. A plain float has no error of its own, and NaN is a violation.
        exact: What it should be. Arrays are compared entry by entry.
        tolerance: The share of the scale by which they may differ.
        what: Words for the report, where a case makes several comparisons.
        scale: By default |exact|. Near zero that asks too much, so there the scale is the largest
            |exact| among the claim's cases, up to 1. An `exact` of 0 has the scale 1.
    """
    if _is_array(got) or _is_array(exact):
        return _by_entry(lambda a, b, at: close(a, b, tolerance, at, scale=scale), got, exact, what)
    for side in (got, exact):
        if isinstance(side, Formula):
            side.tape.refuse(IDENTITY)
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
