"""Tell a violation in plain floats from their rounding.

The floats for x / 2 <= log(1 + x) and for 2 x <= x both fail at x = 1e-17, and by about as much.
No tolerance can separate the two, so such a case is run again. Where the code allows, that is done
on balls, which decide it. Otherwise the inputs are moved a little, and the spread of the sides
measures the rounding. That cannot see a term that is absorbed whole, so a gap that the rounding of
numbers of size 1 could explain is then left open, and so is one that is noisy over longer moves.

A violation between enclosures is run again too, as they know nothing of how the floats that went
into them were rounded: w p + (1 - w) p is not quite p.
"""

import itertools
import math
import random
import sys
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from prequent_reference.exact.balls import ball, raised_effort
from prequent_reference.models.base import Description

from . import tolerances
from .comparison import Comparison, Verdict
from .roughness import roughness
from .stand_ins import StandInArray
from .traced import Traced, tracing, widened

# 2,304 bits: a sum keeps the least float64 beside the largest.
FULL_EFFORT = 18
_MOVES, _MOST_TRACED, _MOST_MOVED_SINGLY = 6, 2000, 12
_LONG_MOVE, _TINY = 0.02, 1e-3
# Ends the comparisons of a run that raised.
_CUT_SHORT = Comparison(math.nan, math.nan, math.inf)


def is_doubtful(comparison: Comparison) -> bool:
    """Whether the verdict could be the work of rounding in plain floats."""
    excess = comparison.left - comparison.right
    if not comparison.plain:
        return comparison.enclosed and comparison.error < excess < math.inf
    if not math.isfinite(excess + comparison.error):
        return excess != -math.inf  # It may be an overflow.
    if comparison.size and abs(excess) <= comparison.error:
        return False  # The sides agree to their last digits, which no rounding arranges by chance.
    return excess > -tolerances.PLAIN_FLOAT


class Reruns:
    """One case, run again as needed. `compare` calls `sides` on a case like it.

    A case with `exact_inputs` is a point of a box, and so meant to its last bit.
    """

    def __init__(
        self,
        sides: Callable[..., Any],
        compare: Callable[[dict[str, Any]], Iterable[Comparison]],
        case: Callable[[], dict[str, Any]],
        exact_inputs: bool = False,
    ) -> None:
        self.sides, self.compare = sides, compare
        self.case, self.exact_inputs = case, exact_inputs

    def examine(self, place: int, comparison: Comparison) -> Comparison:
        """The comparison at this place in the case's list, with its rounding counted."""
        if on_balls := self._as_balls_have_it(place):
            return on_balls
        if not math.isfinite(comparison.left - comparison.right + comparison.error):
            return self._infinite(place, comparison)
        return self._with_measured_rounding(place, comparison)

    def from_place(self, start: int) -> list[Comparison]:
        """Where floats raise, the rest of the comparisons on balls; none unless all can be had."""
        found = [self._as_balls_have_it(k) for k in range(start, len(self._on_exact_inputs))]
        return [each for each in found if each] if all(found) else []

    def _as_balls_have_it(self, place: int) -> Comparison | None:
        exact = _at(self._on_exact_inputs, place)
        if exact is not None and exact.verdict == Verdict.VIOLATED and not self.exact_inputs:
            exact = self._with_rounded_inputs(place, exact)
        if self.exact_inputs and (exact is None or exact.verdict == Verdict.UNDECIDED):
            literal = _at(self._on_exact_constants, place)
            if literal is not None and _is_gross(literal):
                return literal
        return _within_rounding(exact) if exact and exact.verdict == Verdict.UNDECIDED else exact

    def _with_rounded_inputs(self, place: int, violation: Comparison) -> Comparison | None:
        """Inputs are often rounded too, such as probabilities that should sum to 1.

        A ball about p counts it twice in 1 - p + p e^t, so where balls leave the case open, the
        inputs are moved one at a time.
        """
        wide = _at(self._on_rounded_inputs, place)
        rounded = [k for k, number in enumerate(self._numbers) if not widened(number).is_exact()]
        if wide is None or wide.verdict == Verdict.VIOLATED or len(rounded) > _MOST_MOVED_SINGLY:
            return wide
        gap, error = violation.left - violation.right, violation.error
        for which in rounded:
            ends = [_at(self._with_one_moved(which, sign), place) for sign in (-1, 1)]
            error += max(abs(c.left - c.right - gap) + c.error if c else math.inf for c in ends)
            if error >= gap:
                return wide
        return replace(violation, error=error)

    def _with_one_moved(self, which: int, sign: int) -> list[Comparison]:
        places = itertools.count()

        def moved(number: Any) -> Any:
            return ball(number) + sign * (next(places) == which) * widened(number).rad()

        return self._on_balls(moved, widened)

    def _infinite(self, place: int, comparison: Comparison) -> Comparison:
        """A side is infinite, which counts only if no overflow or underflow made it so."""
        with np.errstate(over="raise", under="raise"):
            run = self._run(lambda number: number)
        if len(run) > place and run[place] is not _CUT_SHORT:
            return replace(comparison, tie=comparison.left == comparison.right)
        if comparison.verdict != Verdict.VIOLATED:
            return comparison
        return replace(comparison, error=math.inf, note=f"{comparison.note}, after an overflow")

    def _with_measured_rounding(self, place: int, comparison: Comparison) -> Comparison:
        moved = [other for run in self._on_moved_inputs if (other := _at(run, place))]
        spread = np.ptp([(c.left, c.right) for c in moved], axis=0).sum() if moved else 0.0
        largest = max(
            (abs(n) for n in self._numbers if isinstance(n, float) and math.isfinite(n)), default=0
        )
        rounding = tolerances.ROUNDING_SPREADS * float(spread)
        rounding += tolerances.PLAIN_FLOAT * max(1.0, largest)
        # Between enclosures only arguments are rounded, and the moves miss just what is absorbed.
        may_be_rough = comparison.plain or self._has_float_below(_TINY)
        if may_be_rough and comparison.left - comparison.right > comparison.error + rounding:
            rounding += tolerances.ROUGHNESS * roughness(partial(self._gap, place))
        measured = replace(
            comparison,
            error=comparison.error + rounding,
            note=f"{comparison.note}, rounding up to {rounding:.1e}",
            needs_size=0.0,
        )
        return measured if measured.verdict == Verdict.VIOLATED else _within_rounding(measured)

    def _gap(self, place: int, move: float) -> float:
        # Far outside its range a parameter can make the code hang. Only tiny ones need to go far.
        reach = math.inf if abs(move) < _LONG_MOVE else _TINY
        if not self._has_float_below(reach):
            return math.nan
        found = _at(self._run(partial(_slid, move, reach)), place)
        return found.left - found.right if found else math.nan

    def _has_float_below(self, size: float) -> bool:
        return any(isinstance(n, float) and 0 < abs(n) < size for n in self._numbers)

    @cached_property
    def _numbers(self) -> list[Any]:
        found: list[Any] = []

        def keep(number: Any) -> Any:
            found.append(number)
            return number

        _changed(self.case(), keep)
        return found

    @cached_property
    def _on_exact_inputs(self) -> list[Comparison]:
        return self._on_balls(ball, widened)

    @cached_property
    def _on_rounded_inputs(self) -> list[Comparison]:
        return self._on_balls(widened, widened)

    @cached_property
    def _on_exact_constants(self) -> list[Comparison]:
        return self._on_balls(ball, ball)

    def _on_balls(
        self, inputs: Callable[[Any], Any], constants: Callable[[Any], Any]
    ) -> list[Comparison]:
        if not 0 < len(self._numbers) <= _MOST_TRACED:
            return []
        with raised_effort(FULL_EFFORT), tracing(self.sides, constants):
            return self._run(lambda number: Traced(inputs(number)))

    @cached_property
    def _on_moved_inputs(self) -> list[list[Comparison]]:
        return [self._run(partial(_nudged, attempt)) for attempt in range(_MOVES)]

    def _run(self, change: Callable[[Any], Any]) -> list[Comparison]:
        """As many comparisons as can be had. The claim never promised to take such a case."""
        comparisons = []
        try:
            with warnings.catch_warnings(action="ignore"):
                for comparison in self.compare(_changed(self.case(), change)):
                    comparisons.append(comparison)
        except Exception:
            comparisons.append(_CUT_SHORT)
        return comparisons


def _share(attempt: int, number: Any) -> float:
    # Equal entries move alike, so that a symmetric matrix stays so.
    return random.Random(f"{attempt} {abs(number)}").random()


def _nudged(attempt: int, number: Any) -> Any:
    shrunk = number * (1 - tolerances.PLAIN_FLOAT * _share(attempt, number))
    return shrunk if isinstance(number, float) else number


def _slid(move: float, reach: float, number: Any) -> Any:
    if not (isinstance(number, float) and abs(number) < reach):
        return number
    return number * math.exp(move * (1 + _share(0, number)) / 2)


def _is_gross(comparison: Comparison) -> bool:
    """Whether it fails by more than any rounding of the code's constants would explain."""
    excess = comparison.left - comparison.right - comparison.error
    return excess > tolerances.ROUNDING_TIE * max(1.0, comparison.size)


def _at(comparisons: list[Comparison], place: int) -> Comparison | None:
    if place >= len(comparisons):
        return None
    found = comparisons[place]
    return found if math.isfinite(found.left - found.right + found.error) else None


def _within_rounding(comparison: Comparison) -> Comparison:
    slight = comparison.error <= tolerances.ROUNDING_TIE * comparison.size
    needed = sys.float_info.min if slight else comparison.error / tolerances.ROUNDING_TIE
    return replace(comparison, needs_size=needed)


def _changed(value: Any, change: Callable[[Any], Any]) -> Any:
    """A case with each of its numbers changed."""
    if isinstance(value, Real) and not isinstance(value, bool):
        return change(value)
    if isinstance(value, list | tuple):
        return type(value)(_changed(item, change) for item in value)
    if isinstance(value, dict):
        return {key: _changed(item, change) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind != "b":
        entries = [change(entry) for entry in value.ravel().tolist()]
        if any(isinstance(entry, Traced) for entry in entries):
            return np.array(entries, dtype=object).reshape(value.shape).view(StandInArray)
        return np.array(entries, dtype=value.dtype).reshape(value.shape)
    if isinstance(value, Description):
        # The constructor refuses traced numbers, which ends that attempt.
        return type(value)(**_changed(value.fields(), change))
    return value
