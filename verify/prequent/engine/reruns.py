"""Run one case again: on balls, or with its numbers moved a little."""

import itertools
import math
import random
import warnings
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from prequent_reference.exact.balls import ball, raised_effort
from prequent_reference.models.base import Description

from . import tolerances
from .comparison import Comparison
from .stand_ins import StandInArray
from .traced import Traced, tracing, widened

# 2,304 bits: a sum keeps the least float64 beside the largest.
FULL_EFFORT = 18
_MOVES, _MOST_TRACED = 6, 2000
_LONG_MOVE = 0.02
# Ends the comparisons of a run that raised.
CUT_SHORT = Comparison(math.nan, math.nan, math.inf)


class Reruns:
    """One case, run again as needed. `compare` gives the comparisons for a case like it."""

    def __init__(
        self,
        compare: Callable[[dict[str, Any]], Iterable[Comparison]],
        case: Callable[[], dict[str, Any]],
    ) -> None:
        self.compare, self.case = compare, case

    def with_one_moved(self, which: int, sign: int) -> list[Comparison]:
        places = itertools.count()

        def moved(number: Any) -> Any:
            return ball(number) + sign * (next(places) == which) * widened(number).rad()

        return self._on_balls(moved, widened)

    def gap(self, place: int, move: float) -> float:
        """left - right, with the floats moved by about this share of themselves."""
        # Far outside its range a parameter can make the code hang. Only tiny ones need to go far.
        reach = math.inf if abs(move) < _LONG_MOVE else tolerances.TINY_INPUT
        if not self.has_float_below(reach):
            return math.nan
        found = finite_at(self._run(partial(_slid, move, reach)), place)
        return found.left - found.right if found else math.nan

    def has_float_below(self, size: float) -> bool:
        return any(isinstance(n, float) and 0 < abs(n) < size for n in self.numbers)

    @cached_property
    def numbers(self) -> list[Any]:
        found: list[Any] = []

        def keep(number: Any) -> Any:
            found.append(number)
            return number

        _changed(self.case(), keep)
        return found

    @cached_property
    def on_exact_inputs(self) -> list[Comparison]:
        return self._on_balls(ball, widened)

    @cached_property
    def on_rounded_inputs(self) -> list[Comparison]:
        return self._on_balls(widened, widened)

    @cached_property
    def on_exact_constants(self) -> list[Comparison]:
        return self._on_balls(ball, ball)

    def _on_balls(
        self, inputs: Callable[[Any], Any], constants: Callable[[Any], Any]
    ) -> list[Comparison]:
        if not 0 < len(self.numbers) <= _MOST_TRACED:
            return []
        with raised_effort(FULL_EFFORT), tracing(constants):
            return self._run(lambda number: Traced(inputs(number)))

    @cached_property
    def on_moved_inputs(self) -> list[list[Comparison]]:
        return [self.moved(attempt) for attempt in range(_MOVES)]

    def moved(self, attempt: int) -> list[Comparison]:
        return self._run(partial(_nudged, attempt))

    @cached_property
    def on_moved_integers(self) -> list[list[Comparison]]:
        def as_float(attempt: int, number: Any) -> Any:
            return _nudged(attempt, number * (1 - tolerances.PLAIN_FLOAT))

        attempts = range(_MOVES if any(isinstance(n, Integral) for n in self.numbers) else 0)
        return [self._run(partial(as_float, attempt)) for attempt in attempts]

    def as_it_is(self) -> list[Comparison]:
        return self._run(lambda number: number)

    def _run(self, change: Callable[[Any], Any]) -> list[Comparison]:
        """As many comparisons as can be had. The claim never promised to take such a case."""
        comparisons = []
        try:
            with warnings.catch_warnings(action="ignore"):
                for comparison in self.compare(_changed(self.case(), change)):
                    comparisons.append(comparison)
        except Exception:
            comparisons.append(CUT_SHORT)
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


def finite_at(comparisons: list[Comparison], place: int) -> Comparison | None:
    if place >= len(comparisons):
        return None
    found = comparisons[place]
    return found if math.isfinite(found.left - found.right + found.error) else None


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
        are_floats = value.dtype.kind in "iu" and any(isinstance(e, float) for e in entries)
        return np.array(entries, dtype=float if are_floats else value.dtype).reshape(value.shape)
    if isinstance(value, Description):
        # The constructor refuses traced numbers, which ends that attempt.
        return type(value)(**_changed(value.fields(), change))
    return value
