"""Run code that was written for floats on Arb's balls."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Rational, Real
from typing import Any
from unittest import mock

import numpy as np
from flint import arb

from prequent_reference.exact import Enclosure
from prequent_reference.exact.balls import ball
from prequent_reference.exact.elementary import FUNCTIONS, power

from . import tolerances
from .stand_ins import StandIn, standing_in


class Untraceable(Exception):
    """The code needs a float, or takes a branch that the balls do not decide."""


def widened(value: Any) -> arb:
    """A float with room for the roundings that made it. Short binary fractions had none."""
    if (
        isinstance(value, Rational)
        or math.isinf(value)
        or (abs(value) < 2**32 and value * 2**10 % 1 == 0)
    ):
        return ball(value)
    return ball(value) * arb(1, tolerances.PLAIN_FLOAT)


_CONSTANTS: ContextVar[Callable[[Any], arb]] = ContextVar("constants", default=widened)


def _ball_of(operand: Any) -> arb:
    if isinstance(operand, Traced | Enclosure):
        return operand.ball()
    return _CONSTANTS.get()(operand)


def _binary(operation: Callable[[arb, arb], Any]) -> Callable[["Traced", Any], Any]:
    def method(self: "Traced", other: Any) -> Any:
        if not isinstance(other, Traced | Real):
            return NotImplemented
        result = operation(self.value, _ball_of(other))
        return Traced(result) if isinstance(result, arb) else result

    return method


def _decided(yes: Callable[[arb, arb], bool], no: Callable[[arb, arb], bool]) -> Any:
    def branch(first: arb, second: arb) -> bool:
        if not (yes(first, second) or no(first, second)):
            raise Untraceable
        return yes(first, second)

    return _binary(branch)


def _estimated(ufunc: np.ufunc, *operands: Any) -> "Traced":
    """A function that Arb lacks, in floats. Its rounding then follows through what comes after."""
    middles = [float(_ball_of(operand)) for operand in operands]
    value = float(ufunc(*middles))
    error = tolerances.PLAIN_FLOAT * abs(value)
    for place, (operand, middle) in enumerate(zip(operands, middles, strict=True)):
        if doubt := float((_ball_of(operand) - middle).abs_upper()):
            reach = max(doubt, math.ulp(middle))
            moved = ([*middles[:place], middle + k * reach, *middles[place + 1 :]] for k in (-1, 1))
            error += np.max([abs(ufunc(*arguments) - value) for arguments in moved])
    return Traced(arb(value, error) if math.isfinite(value + error) else arb.nan())


class Traced(StandIn):
    """Stands in for a float. Whatever would drop its error raises `Untraceable`."""

    def __init__(self, value: arb) -> None:
        self.value = value

    def ball(self) -> arb:
        return self.value

    def apply(self, name: str, *operands: Any) -> "Traced":
        if name not in FUNCTIONS:
            raise Untraceable
        return Traced(FUNCTIONS[name](*map(_ball_of, operands)))

    def apply_ufunc(self, ufunc: np.ufunc, *operands: Any) -> Any:
        if ufunc.__name__ in FUNCTIONS or ufunc.__name__ in ("clip", "conjugate"):
            return super().apply_ufunc(ufunc, *operands)
        if any("O" in loop for loop in ufunc.types):  # Such as a comparison, which has an operator.
            return ufunc(*(np.full((), operand, dtype=object) for operand in operands))
        return _estimated(ufunc, *operands)

    def __float__(self) -> float:
        raise Untraceable

    def __index__(self) -> int:
        if not self.value.is_integer():
            raise Untraceable
        return int(self.value.fmpq().p)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> "Traced":
        return Traced(-self.value)

    def __abs__(self) -> "Traced":
        return Traced(abs(self.value))

    __add__ = __radd__ = _binary(operator.add)
    __mul__ = __rmul__ = _binary(operator.mul)
    __sub__ = _binary(operator.sub)
    __rsub__ = _binary(lambda a, b: b - a)
    __truediv__ = _binary(operator.truediv)
    __rtruediv__ = _binary(lambda a, b: b / a)
    __pow__ = _binary(power)
    __rpow__ = _binary(lambda a, b: power(b, a))
    __lt__ = _decided(operator.lt, operator.ge)
    __le__ = _decided(operator.le, operator.gt)
    __gt__ = _decided(operator.gt, operator.le)
    __ge__ = _decided(operator.ge, operator.lt)
    __eq__ = _decided(operator.eq, operator.ne)
    __ne__ = _decided(operator.ne, operator.eq)


@contextmanager
def tracing(constants: Callable[[Any], arb]) -> Iterator[None]:
    """`constants` encloses the code's own floats. Enclosures are kept from becoming floats."""
    enclosed = Enclosure.of

    def with_rounding(value: Any, rigorous: bool = True) -> Enclosure:
        is_constant = isinstance(value, float) and math.isfinite(value)
        return enclosed(constants(value) if is_constant else value, rigorous)

    token = _CONSTANTS.set(constants)
    try:
        with (
            standing_in(),
            mock.patch.multiple(Enclosure, __float__=Traced.__float__, of=with_rounding),
        ):
            yield
    finally:
        _CONSTANTS.reset(token)
