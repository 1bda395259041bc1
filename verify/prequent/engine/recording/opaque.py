"""How far off a call may be, when it could not be followed and is known only by its results."""

import itertools
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from numbers import Rational
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from prequent_reference.exact import Enclosure
from prequent_reference.exact.balls import precision
from prequent_reference.exact.elementary import Interval, float_ends, hull
from prequent_reference.models.validation import Floats

from .. import tolerances
from ..noise import grain, noise, shrunk

WHOLE_LINE: Interval = arb.neg_inf(), arb.pos_inf()
# Long enough to cross a few steps of a number that has lost nine digits, and too short to bend.
_STEP = 2.0**-20
_LONG_STEP, _CORNERS = 2.0**-6, 6
# Extreme arguments are brought in to these sizes, or to their inverses. At one of them x, x^2, x^3,
# e^-x or a normal tail has lost some of its digits beside 1, but not yet all.
_MILDER = (1e7, 3e3, 60.0, 14.0, 5.0)


class _Milder(NamedTuple):
    """Arguments nearer to 1, by `distance` in the log of the most extreme; and their results."""

    distance: float
    point: Floats
    sizes: Floats


class Opaque:
    """`again` repeats the call with other `arguments`, and gives the numbers in its result.

    Attributes:
        tolerance: For a solver, its absolute and relative error at the most.
        can_repeat: Whether `again` may be used.
        is_library: If not, it is the user's code, which is likelier to lose digits unseen.
    """

    def __init__(
        self,
        again: Callable[[Sequence[Any]], list[Any]],
        arguments: list[Any],
        results: list[Any],
    ) -> None:
        self.results = results
        self.tolerance, self.can_repeat, self.is_library = 0.0, True, True
        self._again, self._arguments = again, arguments
        self._at, self._values = as_floats(arguments), as_floats(results)
        self._is_real = np.array([not isinstance(a, Rational) for a in arguments], dtype=bool)
        # An enclosure vouches for its own digits, and a whole number has none to lose.
        self._is_rounded = np.array(
            [isinstance(r, float | np.floating) for r in results], dtype=bool
        )
        self._are_enclosures = all(isinstance(r, Enclosure | arb) for r in results)
        self._responses: dict[bytes, Floats] = {}

    def ranges(self, operands: Sequence[Interval], generous: bool) -> list[Interval]:
        """Where each true result lies, if the true arguments lie in `operands`.

        A violation must survive the `generous` ranges, which allow for all that could be wrong.
        """
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            doubt = self._response(operands)
            if self._is_rounded.any():
                doubt = doubt + np.where(self._is_rounded, self._own_error(generous), 0)
        return [_around(*pair) for pair in zip(self.results, doubt.tolist(), strict=True)]

    def _own_error(self, generous: bool) -> Floats:
        sizes = np.abs(self._values)
        share = tolerances.LIBRARY_ERROR if generous else tolerances.PLAIN_FLOAT
        error: Floats = share * sizes + sys.float_info.min + self._noise
        is_zero = sizes == 0  # It has no digits to be right in.
        if generous or is_zero.any() or not self.is_library:
            error += self._lost_digits + np.where(is_zero, self._vanished, 0)
        error += np.where(is_zero | generous, self.tolerance * (1 + sizes), 0)
        return error + sizes * self._coarseness if generous else error

    def _results_at(self, point: Floats) -> Floats:
        """NaN where the call fails. It never promised to take such arguments."""
        moved = [
            old if new == was else type(old)(new) if isinstance(old, np.floating) else new
            for old, was, new in zip(self._arguments, self._at, point.tolist(), strict=True)
        ]
        try:
            with precision():
                found = as_floats(self._again(moved)) if self.can_repeat else np.empty(0)
        except Exception:
            found = np.empty(0)
        return found if len(found) == len(self.results) else np.full(len(self.results), np.nan)

    def _response(self, operands: Sequence[Interval]) -> Floats:
        """To the arguments' own errors; and to their last digits, which any float code disturbs."""
        low, high = np.array([float_ends(each) for each in operands]).reshape(-1, 2).T
        is_exact = (low == self._at) & (high == self._at)
        stays = is_exact & ((self._at == np.rint(self._at)) | self._are_enclosures)
        if stays.all():
            return np.zeros(len(self.results))
        reach = np.where(stays | ~np.isfinite(self._at), 0, tolerances.PLAIN_FLOAT * abs(self._at))
        low, high = np.minimum(low, self._at - reach), np.maximum(high, self._at + reach)
        if (key := low.tobytes() + high.tobytes()) not in self._responses:
            # Equal entries move alike, so that a symmetric matrix stays so.
            _, alike = np.unique(np.abs(self._at), return_inverse=True)
            sides = np.random.default_rng(0).random((_CORNERS // 2, len(alike)))[:, alike] < 0.5
            sides[0] = self._at > 0
            found = np.array([self._results_at(np.where(s, low, high)) for s in (*sides, *~sides)])
            changes = np.where(found == self._values, 0, np.abs(found - self._values))
            unmeasured = 0 if (high - low <= 1e3 * reach).all() or self.tolerance else np.inf
            spread = np.nan_to_num(np.fmax.reduce(changes), nan=unmeasured, posinf=np.inf)
            self._responses[key] = tolerances.ROUNDING_SPREADS * spread
        return self._responses[key]

    @cached_property
    def _noise(self) -> Floats:
        """Whole numbers are moved only if there is nothing else, as few functions will have it."""
        for movable in (self._is_real, np.ones_like(self._is_real)):
            if (self._at[movable] != 0).any():
                found = self._noise_at(self._at, movable, self._values)
                if not np.isnan(found).all():
                    return np.nan_to_num(found, posinf=np.inf)
        return tolerances.NOISE_MULTIPLE * np.array([grain(v) for v in self._values.tolist()])

    def _noise_at(self, point: Floats, movable: Any, values: Floats) -> Floats:
        def along(share: float) -> Floats:
            return self._results_at(np.where(movable, shrunk(point, share), point))

        found = noise(along, _STEP)
        # Noise lies on both sides of the point, and a kink on one.
        if not (found <= tolerances.PLAIN_FLOAT * np.abs(values)).all():
            found = np.fmin(found, noise(along, -_STEP))
        return tolerances.NOISE_MULTIPLE * found

    @cached_property
    def _logs(self) -> Floats:
        """Of the sizes of the real arguments, and 0 for those that cannot be moved."""
        is_movable = self._is_real & (self._at != 0) & np.isfinite(self._at)
        return np.asarray(np.log(np.abs(np.where(is_movable, self._at, 1))))

    @cached_property
    def _milder(self) -> list[_Milder]:
        """The arguments' logs are scaled down together, in stages."""
        farthest, stages = np.abs(self._logs).max(initial=0), []
        for reach in (reach for reach in map(math.log, _MILDER) if reach < farthest):
            sizes = np.exp(self._logs * reach / farthest)
            point = np.where(self._logs != 0, np.copysign(sizes, self._at), self._at)
            stages.append(_Milder(farthest - reach, point, np.abs(self._results_at(point))))
        return stages

    @cached_property
    def _lost_digits(self) -> Floats:
        """A term that is absorbed whole, as x is in 1 + x, makes no noise. At a milder x it does.

        If that noise grows as a power of the arguments, it is taken to go on growing.
        """
        doubt = np.zeros(len(self.results))
        noises = [self._noise_at(at.point, self._logs != 0, at.sizes) for at in self._milder]
        for at, found, growth in zip(self._milder, noises, self._growths(noises), strict=True):
            grown = found * np.exp(np.floor(growth.clip(0) + 0.25) * at.distance)
            doubt = np.fmax(doubt, np.where(found > tolerances.LIBRARY_ERROR * at.sizes, grown, 0))
        return doubt

    @cached_property
    def _vanished(self) -> Floats:
        """A 0 may come of an underflow on the way, as in a norm. So its trend is continued."""
        doubt, sizes = np.zeros(len(self.results)), [at.sizes for at in self._milder]
        for at, growth in reversed(list(zip(self._milder, self._growths(sizes), strict=True))):
            doubt = np.where(at.sizes > 0, at.sizes * np.exp(0.9 * growth * at.distance), doubt)
        return doubt

    def _growths(self, figures: list[Floats]) -> Iterator[Floats]:
        """The power of the arguments' size at which a figure comes to each stage from the next."""
        for (near, ours), (far, theirs) in itertools.pairwise(
            zip(self._milder, figures, strict=True)
        ):
            growth = np.log(ours / theirs) / (far.distance - near.distance)
            yield np.nan_to_num(growth, posinf=0, neginf=0)
        yield from [np.zeros(len(self.results))] * bool(figures)

    @cached_property
    def _coarseness(self) -> Floats:
        """Relative noise over long moves of extreme arguments, whose powers may be subnormal."""
        is_extreme = np.abs(self._logs) > math.log(_MILDER[0])

        def along(share: float) -> Floats:
            point = np.where(is_extreme, shrunk(self._at, share), self._at)
            return np.log(np.abs(self._results_at(point)) + sys.float_info.min)

        found = noise(along, _LONG_STEP) if is_extreme.any() else np.zeros(len(self.results))
        return tolerances.NOISE_MULTIPLE * np.nan_to_num(found)


def as_floats(numbers: Sequence[Any]) -> Floats:
    return np.array([n if isinstance(n, float) else Enclosure.of(n).mid for n in numbers], float)


def _around(result: Any, doubt: float) -> Interval:
    ball = Enclosure.of(result).ball()
    return (
        hull(ball + arb(0, doubt) if doubt else ball)
        if doubt < math.inf and not ball.is_nan()
        else WHOLE_LINE
    )
