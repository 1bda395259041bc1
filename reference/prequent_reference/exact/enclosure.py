"""A number with its error."""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from flint import arb

from .balls import ball, precision, root, total


def _lifted(operation: Callable[..., arb]) -> Callable[..., "Enclosure"]:
    def method(*operands: Any) -> "Enclosure":
        parts = [Enclosure.of(operand) for operand in operands]
        with precision():
            result = operation(*(part.ball() for part in parts))
        return Enclosure.of(result, rigorous=all(part.rigorous for part in parts))

    return method


@dataclass(frozen=True)
class Enclosure:
    """The value is within `radius` of `mid`: surely if `rigorous`, else by an estimate.

    Arithmetic carries the error along. Enclosures have no order, since a comparison of two can
    be undecided; use `float()` to let go of the error.
    """

    mid: float
    radius: float = 0.0
    rigorous: bool = True

    @classmethod
    def of(cls, value: Any, rigorous: bool = True) -> "Enclosure":
        """From an Arb ball, or from a number taken as exact."""
        if isinstance(value, Enclosure):
            return value
        if isinstance(value, float):
            return cls(float(value), 0.0, rigorous)
        exact = ball(value)
        mid = float(exact.mid())
        if not (exact.is_finite() and math.isfinite(mid)):
            return cls(math.nan, math.inf, rigorous)
        radius = (exact - mid).abs_upper()  # An upper bound at any working precision.
        return cls(mid, 0.0 if radius == 0 else math.nextafter(float(radius), math.inf), rigorous)

    @classmethod
    def estimate(cls, value: float, error: float) -> "Enclosure":
        return cls(float(value), float(error), rigorous=False)

    @classmethod
    def sum(cls, terms: Iterable["Enclosure"]) -> "Enclosure":
        """With one rounding at the end, where the built-in `sum` makes one a term."""
        parts = list(terms)
        with precision():
            whole = total(part.ball() for part in parts)
        return cls.of(whole, rigorous=all(part.rigorous for part in parts))

    def ball(self) -> arb:
        return arb(self.mid, self.radius) if self.radius else arb(self.mid)

    def __float__(self) -> float:
        return self.mid

    def __str__(self) -> str:
        return f"{self.mid!r} +/- {self.radius:.1e}" + ("" if self.rigorous else " (estimate)")

    def __pow__(self, power: float) -> "Enclosure":
        if isinstance(power, int) and power >= 0:
            return _lifted(lambda base: math.prod([base] * power, start=arb(1)))(self)
        return _lifted(operator.pow)(self, power)

    __add__ = __radd__ = _lifted(operator.add)
    __mul__ = __rmul__ = _lifted(operator.mul)
    __sub__ = _lifted(operator.sub)
    __rsub__ = _lifted(lambda a, b: b - a)
    __truediv__ = _lifted(operator.truediv)
    __rtruediv__ = _lifted(lambda a, b: b / a)
    __neg__ = _lifted(operator.neg)
    __abs__ = _lifted(abs)
    sqrt = _lifted(root)
    exp = _lifted(arb.exp)
    log = _lifted(arb.log)
    # Makes a numpy scalar on the left hand the operation over.
    __array_ufunc__ = None
