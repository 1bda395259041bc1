"""Run code that was written for floats on Arb's balls."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Rational, Real
from typing import Any
from unittest import mock

from flint import arb

from prequent_reference.exact import Enclosure
from prequent_reference.exact.balls import ball, root

from . import tolerances

# numpy applies a function to an unknown object by calling its method of the same name.
_FUNCTIONS: dict[str, Callable[[arb], arb]] = {
    "sqrt": root,
    "fabs": abs,
    "log2": lambda value: value.log_base(2),
    "log10": lambda value: value.log_base(10),
    "exp2": lambda value: 2**value,
    **{
        name: getattr(arb, name)
        for name in ("exp", "expm1", "log", "log1p", "erf", "erfc", "gamma", "lgamma")
    },
    **{name: getattr(arb, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{
        prefix + name: getattr(arb, f"a{name}")
        for prefix in ("a", "arc")
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
}


class Untraceable(Exception):
    """The code needs a float, or takes a branch that the balls do not decide."""


def widened(value: Any) -> arb:
    """A float with room for the roundings that made it. Short binary fractions had none."""
    if isinstance(value, Rational) or (abs(value) < 2**32 and value * 2**10 % 1 == 0):
        return ball(value)
    return ball(value) * arb(1, tolerances.PLAIN_FLOAT)


def _binary(operation: Callable[[arb, arb], Any]) -> Callable[["Traced", Any], Any]:
    def method(self: "Traced", other: Any) -> Any:
        if not isinstance(other, Traced | Real):
            return NotImplemented
        result = operation(self.value, other.value if isinstance(other, Traced) else widened(other))
        return Traced(result) if isinstance(result, arb) else result

    return method


def _decided(yes: Callable[[arb, arb], bool], no: Callable[[arb, arb], bool]) -> Any:
    def branch(first: arb, second: arb) -> bool:
        if not (yes(first, second) or no(first, second)):
            raise Untraceable
        return yes(first, second)

    return _binary(branch)


def _power(base: arb, exponent: arb) -> arb:
    # Arb's power is NaN for a ball that holds 0.
    if exponent.is_integer() and 0 <= exponent <= 64:
        return math.prod([base] * int(float(exponent)), start=arb(1))
    return base**exponent


class Traced:
    """Stands in for a float. Whatever would drop its error raises `Untraceable`."""

    def __init__(self, value: arb) -> None:
        self.value = value

    def ball(self) -> arb:
        return self.value

    def __getattr__(self, name: str) -> Callable[[], "Traced"]:
        if name not in _FUNCTIONS:
            raise AttributeError(name)
        return lambda: Traced(_FUNCTIONS[name](self.value))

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

    __add__ = __radd__ = _binary(operator.add)
    __mul__ = __rmul__ = _binary(operator.mul)
    __sub__ = _binary(operator.sub)
    __rsub__ = _binary(lambda a, b: b - a)
    __truediv__ = _binary(operator.truediv)
    __rtruediv__ = _binary(lambda a, b: b / a)
    __pow__ = _binary(_power)
    __rpow__ = _binary(lambda a, b: _power(b, a))
    __lt__ = _decided(operator.lt, operator.ge)
    __le__ = _decided(operator.le, operator.gt)
    __gt__ = _decided(operator.gt, operator.le)
    __ge__ = _decided(operator.ge, operator.lt)
    __eq__ = _decided(operator.eq, operator.ne)
    __ne__ = _decided(operator.ne, operator.eq)


@contextmanager
def tracing() -> Iterator[None]:
    """Let the `math` module take traced numbers too, and keep enclosures from becoming floats."""

    def accepting(name: str, original: Callable[..., float]) -> Callable[..., Any]:
        return lambda value, *others: (
            getattr(value, name)(*others) if isinstance(value, Traced) else original(value, *others)
        )

    functions = {name: getattr(math, name) for name in _FUNCTIONS if hasattr(math, name)}
    patches: dict[str, Any] = {name: accepting(name, old) for name, old in functions.items()}
    with (
        mock.patch.multiple(math, **patches),
        mock.patch.object(Enclosure, "__float__", Traced.__float__),
    ):
        yield
