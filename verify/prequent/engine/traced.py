"""Run code that was written for floats on Arb's balls."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from numbers import Rational, Real
from typing import Any
from unittest import mock

import numpy as np
from flint import arb

from prequent_reference.exact import Enclosure
from prequent_reference.exact.balls import ball
from prequent_reference.exact.elementary import FUNCTIONS, power

from . import tolerances

# The functions of `math`, where numpy and scipy have other names for them.
_RENAMED = {"lgamma": "gammaln", "pow": "power"} | {
    f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
}


class Untraceable(Exception):
    """The code needs a float, or takes a branch that the balls do not decide."""


def widened(value: Any) -> arb:
    """A float with room for the roundings that made it. Short binary fractions had none."""
    if isinstance(value, Rational) or (abs(value) < 2**32 and value * 2**10 % 1 == 0):
        return ball(value)
    return ball(value) * arb(1, tolerances.PLAIN_FLOAT)


_CONSTANTS: ContextVar[Callable[[Any], arb]] = ContextVar("constants", default=widened)


def _ball_of(operand: Any) -> arb:
    if isinstance(operand, Traced | Enclosure):
        return operand.ball()
    return _CONSTANTS.get()(operand)


def _applied(function: Callable[..., arb], *operands: Any) -> "Traced":
    return Traced(function(*map(_ball_of, operands)))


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


def _ufunc(_: Any, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
    """scipy's functions refuse arrays of objects, so they are applied here, entry by entry."""
    arrays = [np.asarray(operand, dtype=object) for operand in operands]
    if "out" in options:
        options["out"] = tuple(np.asarray(array) for array in options["out"])
    if ufunc.__name__ in FUNCTIONS and method in ("__call__", "reduce") and "out" not in options:
        known = partial(_applied, FUNCTIONS[ufunc.__name__])
        ufunc = np.frompyfunc(known, ufunc.nin, 1, identity=ufunc.identity)
    elif not any("O" in loop for loop in ufunc.types) and "d" * ufunc.nin + "->d" in ufunc.types:
        ufunc = np.frompyfunc(partial(_estimated, ufunc), ufunc.nin, 1)
    result = getattr(ufunc, method)(*arrays, **options)
    is_traced = isinstance(result, np.ndarray) and result.dtype == object
    return result.view(TracedArray) if is_traced else result


class TracedArray(np.ndarray[Any, Any]):
    """An array of `Traced` numbers."""

    __array_ufunc__ = _ufunc


class Traced:
    """Stands in for a float. Whatever would drop its error raises `Untraceable`."""

    def __init__(self, value: arb) -> None:
        self.value = value

    def ball(self) -> arb:
        return self.value

    def __getattr__(self, name: str) -> Callable[..., "Traced"]:
        # On a plain array of objects, numpy calls the method that has its function's name.
        if name not in FUNCTIONS:
            raise AttributeError(name)
        return partial(_applied, FUNCTIONS[name], self)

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

    def conjugate(self) -> "Traced":
        return self

    __array_ufunc__ = _ufunc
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
def math_taking(kind: Any) -> Iterator[None]:
    """Let the functions of `math` take a stand-in, which has them as methods by numpy's names."""

    def accepting(name: str, original: Callable[..., float]) -> Callable[..., Any]:
        def function(*operands: Any) -> Any:
            if not isinstance(operands[0], kind):
                return original(*operands)
            if name == "log" and len(operands) == 2:
                return function(operands[0]) / function(0 * operands[0] + operands[1])
            return getattr(operands[0], _RENAMED.get(name, name))(*operands[1:])

        return function

    names = [name for name in (*FUNCTIONS, *_RENAMED) if hasattr(math, name)]
    patches: dict[str, Any] = {name: accepting(name, getattr(math, name)) for name in names}
    with mock.patch.multiple(math, **patches):
        yield


@contextmanager
def tracing(constants: Callable[[Any], arb]) -> Iterator[None]:
    """`constants` encloses the code's own floats. Enclosures are kept from becoming floats."""
    token = _CONSTANTS.set(constants)
    try:
        with math_taking(Traced), mock.patch.object(Enclosure, "__float__", Traced.__float__):
            yield
    finally:
        _CONSTANTS.reset(token)
