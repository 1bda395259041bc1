"""Tell a violation in plain floats from their rounding.

The floats for x / 2 <= log(1 + x) and for 2 x <= x both fail at x = 1e-17, and by about as much.
No tolerance can separate the two, so such a case is run again. Where the code allows, that is done
on balls, which decide it. Otherwise the inputs are moved a little, and the spread of the sides
measures the rounding. That cannot see a term that is absorbed whole, so a gap that the rounding of
numbers of size 1 could explain is then left open, and so is one that is noisy over longer moves.

A violation between enclosures is run again too, as they know nothing of how the floats that went
into them were rounded: w p + (1 - w) p is not quite p.
"""

import math
import sys
from dataclasses import replace
from functools import partial
from operator import attrgetter

import numpy as np

from . import tolerances
from .comparison import Comparison, Verdict
from .reruns import CUT_SHORT, Reruns, finite_at
from .roughness import roughness
from .traced import widened

_MOST_MOVED_SINGLY = 12
# What rounding leaves of a zero takes few values, so it can repeat in several runs by chance.
_MOVES_AT_INFINITY = 32
_MAY_BE_ROUNDED = (
    "but rounding may have made that infinite. Keep the cases further from 0, or work with logs"
)
_NO_DIGITS = "but the floats have lost their digits here. Keep the cases better conditioned"
_BELOW_THE_FLOOR = (
    "but floats could lose so small a gap beside numbers of size 1. Compare the logs of the sides"
)


def is_doubtful(comparison: Comparison) -> bool:
    """Whether the verdict could be the work of rounding in plain floats."""
    excess = comparison.left - comparison.right
    if not comparison.plain:
        return comparison.enclosed and excess > comparison.error
    if not math.isfinite(excess + comparison.error):
        return excess != -math.inf  # It may be an overflow.
    if comparison.size and abs(excess) <= comparison.error:
        return False  # The sides agree to their last digits, which no rounding arranges by chance.
    return excess > -tolerances.PLAIN_FLOAT


class Examiner:
    """For one case. One with `exact_inputs` is a point of a box, and so meant to its last bit."""

    def __init__(self, reruns: Reruns, exact_inputs: bool) -> None:
        self.reruns, self.exact_inputs = reruns, exact_inputs

    def examine(self, place: int, comparison: Comparison) -> Comparison:
        """The comparison at this place in the case's list, with its rounding counted."""
        if on_balls := self._as_balls_have_it(place):
            return on_balls
        if not math.isfinite(comparison.left - comparison.right + comparison.error):
            return self._infinite(place, comparison)
        return self._with_measured_rounding(place, comparison)

    def from_place(self, start: int) -> list[Comparison]:
        """Where floats raise, the rest of the comparisons on balls; none unless all can be had."""
        found = [self._as_balls_have_it(k) for k in range(start, len(self.reruns.on_exact_inputs))]
        return [each for each in found if each] if all(found) else []

    def _as_balls_have_it(self, place: int) -> Comparison | None:
        exact = finite_at(self.reruns.on_exact_inputs, place)
        if exact is not None and exact.verdict == Verdict.VIOLATED and not self.exact_inputs:
            exact = self._with_rounded_inputs(place, exact)
        if self.exact_inputs and (exact is None or exact.verdict == Verdict.UNDECIDED):
            literal = finite_at(self.reruns.on_exact_constants, place)
            if literal is not None and _is_gross(literal):
                return literal
        return _within_rounding(exact) if exact and exact.verdict == Verdict.UNDECIDED else exact

    def _with_rounded_inputs(self, place: int, violation: Comparison) -> Comparison | None:
        """Inputs are often rounded too, such as probabilities that should sum to 1.

        A ball about p counts it twice in 1 - p + p e^t, so where balls leave the case open, the
        inputs are moved one at a time.
        """
        wide = finite_at(self.reruns.on_rounded_inputs, place)
        rounded = [
            k for k, number in enumerate(self.reruns.numbers) if not widened(number).is_exact()
        ]
        if wide is None or wide.verdict == Verdict.VIOLATED or len(rounded) > _MOST_MOVED_SINGLY:
            return wide
        gap, error = violation.left - violation.right, violation.error
        for which in rounded:
            ends = [finite_at(self.reruns.with_one_moved(which, sign), place) for sign in (-1, 1)]
            error += max(abs(c.left - c.right - gap) + c.error if c else math.inf for c in ends)
            if error >= gap:
                return wide
        return replace(violation, error=error)

    def _infinite(self, place: int, comparison: Comparison) -> Comparison:
        """A side is infinite, which counts only if float64's limits did not make it so."""
        # The references' own arithmetic leaves those flags set.
        in_range = not comparison.plain or self._is_in_range(place)
        if comparison.verdict != Verdict.VIOLATED:
            return replace(comparison, tie=in_range and comparison.left == comparison.right)
        is_tame = all(
            n == 0 or tolerances.TINY_INPUT <= abs(n) <= tolerances.LARGE_INPUT
            for n in self.reruns.numbers
        )
        if in_range and is_tame and self._finite_side_is_steady(place, comparison):
            return comparison
        cause = _MAY_BE_ROUNDED if in_range else "after an overflow"
        return replace(comparison, error=math.inf, note=f"{comparison.note}, {cause}")

    def _finite_side_is_steady(self, place: int, comparison: Comparison) -> bool:
        """If not, it may be what rounding has left of an infinity, as in log det of rank 1."""
        side = attrgetter("left" if math.isfinite(comparison.left) else "right")
        moved = map(self.reruns.moved, range(_MOVES_AT_INFINITY))
        runs = (run[place] for run in moved if len(run) > place)
        return all(_is_near(side(c), side(comparison)) for c in runs if c is not CUT_SHORT)

    def _with_measured_rounding(self, place: int, comparison: Comparison) -> Comparison:
        # Kept apart, since code may take the floor of a whole number that was moved.
        spreads, of_integers = (
            _spreads(runs, place)
            for runs in (self.reruns.on_moved_inputs, self.reruns.on_moved_integers)
        )
        largest = max(
            (abs(n) for n in self.reruns.numbers if abs(n) <= sys.float_info.max), default=0
        )
        rounding = tolerances.ROUNDING_SPREADS * max(sum(spreads), sum(of_integers))
        rounding += tolerances.PLAIN_FLOAT * max(1.0, float(largest))
        has_tiny_input = self.reruns.has_float_below(tolerances.TINY_INPUT)
        # Between enclosures only arguments are rounded, and the moves miss just what is absorbed.
        may_be_rough = comparison.plain or has_tiny_input
        if may_be_rough and comparison.left - comparison.right > comparison.error + rounding:
            rounding += tolerances.ROUGHNESS * roughness(partial(self.reruns.gap, place))
        measured = replace(
            comparison,
            error=comparison.error + rounding,
            note=f"{comparison.note}, rounding up to {rounding:.1e}",
            needs_size=0.0,
        )
        if measured.verdict == Verdict.VIOLATED:
            if self._has_lost_its_digits(place, comparison, spreads):
                return replace(measured, error=math.inf, note=f"{comparison.note}, {_NO_DIGITS}")
            return measured
        if _fails_smoothly(comparison, spreads) and not has_tiny_input:
            return replace(measured, note=f"{comparison.note}, {_BELOW_THE_FLOOR}")
        return _within_rounding(measured)

    def _has_lost_its_digits(
        self, place: int, comparison: Comparison, spreads: list[float]
    ) -> bool:
        """The log of pure rounding noise varies little, and says nothing of the true value."""
        moved = (run[place] for run in self.reruns.on_moved_inputs if len(run) > place)
        if any(math.isinf(c.left) or math.isinf(c.right) for c in moved):
            return True
        if not comparison.plain:
            return False  # Enclosures vouch for their digits. They may vary as a sampler's do.
        if sum(spreads) > tolerances.UNSTABLE * max(1.0, comparison.size):
            return True
        may_underflow = self.reruns.has_float_below(tolerances.UNDERFLOWING_INPUT)
        return may_underflow and not self._is_in_range(place)

    def _is_in_range(self, place: int) -> bool:
        """Whether the floats get as far as this comparison with no overflow or underflow."""
        with np.errstate(over="raise", under="raise"):
            run = self.reruns.as_it_is()
        return len(run) > place and run[place] is not CUT_SHORT


def _spreads(runs: list[list[Comparison]], place: int) -> list[float]:
    """How far each side varies among these runs."""
    sides = [(found.left, found.right) for run in runs if (found := finite_at(run, place))]
    return list(np.ptp(sides, axis=0).tolist()) if sides else [0.0, 0.0]


def _is_near(moved: float, value: float) -> bool:
    return moved == value or abs(moved - value) <= tolerances.ROUNDING_TIE * max(1.0, abs(value))


def _fails_smoothly(comparison: Comparison, spreads: list[float]) -> bool:
    """Whether small sides, such as two tail probabilities, are out of order with no sign of noise.

    A term may still have been absorbed, so that is no violation. But neither is it a tie.
    """
    sides, excess = (comparison.left, comparison.right), comparison.left - comparison.right
    may_be_residue = any(
        side == 0 or (not spread and abs(side) >= tolerances.LEAST_RESIDUE)
        for side, spread in zip(sides, spreads, strict=True)
    )
    is_clear = excess > max(tolerances.ROUNDING_TIE * comparison.size, sys.float_info.min)
    return is_clear and not may_be_residue and sum(spreads) < tolerances.ROUNDING_TIE * excess


def _is_gross(comparison: Comparison) -> bool:
    """Whether it fails by more than any rounding of the code's constants would explain."""
    excess = comparison.left - comparison.right - comparison.error
    return excess > tolerances.ROUNDING_TIE * max(1.0, comparison.size)


def _within_rounding(comparison: Comparison) -> Comparison:
    slight = comparison.error <= tolerances.ROUNDING_TIE * comparison.size
    needed = sys.float_info.min if slight else comparison.error / tolerances.ROUNDING_TIE
    return replace(comparison, needs_size=needed)
