"""A number with its error."""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from flint import arb

from .balls import ball, precision, total
from .elementary import FUNCTIONS, power


def _lifted(operation: Callable[..., arb]) -> Callable[..., "Enclosure"]:
    def method(*operands: Any) -> "Enclosure":
        parts = [Enclosure.of(operand) for operand in operands]
        with precision():
            result = operation(*(part.ball() for part in parts))
        return Enclosure.of(result, rigorous=all(part.rigorous for part in parts))

    return method


@dataclass(frozen=True)
class Enclosure:
    """A value that is within `radius` of `mid`: surely if `rigorous`, else by an estimate.

    Arithmetic carries the error along, at Arb's working precision, so `(1 + Enclosure(1e-20)) - 1`
    keeps its digits. Enclosures have no order, since a comparison of two can be undecided; use
    `float()` to let go of the error. numpy's elementary functions work on them, such as `np.exp`,
    `np.tanh` and `np.maximum`, and so do the common ones of `scipy.special`. `sqrt`, `exp`,
    `expm1`, `log`, `log1p` and `lgamma` are methods too. `Enclosure(math.inf)` is surely infinite.

    Args:
        mid: The centre. A large integer or a fraction that float64 cannot hold widens the radius.
        radius: The largest distance of the value from `mid`.
        rigorous: Whether the radius is a bound, and not an estimate.
    """

    mid: float
    radius: float = 0.0
    rigorous: bool = True

    def __post_init__(self) -> None:
        if isinstance(self.mid, float):
            return
        with precision():
            centre = Enclosure.of(self.mid)
            widened = Enclosure.of(centre.ball() + arb(0, self.radius)) if self.radius else centre
        vars(self).update(vars(widened), rigorous=self.rigorous and centre.rigorous)

    @classmethod
    def of(cls, value: Any, rigorous: bool = True) -> "Enclosure":
        """From an Arb ball, or from a number taken as exact."""
        if isinstance(value, Enclosure):
            return value
        if isinstance(value, float | np.float32 | np.float16):
            return Enclosure(float(value), 0.0, rigorous)
        if not isinstance(value, arb):
            with precision():
                value = ball(value)
        mid = float(value.mid())
        if abs(value) == arb.pos_inf():
            return Enclosure(mid, 0.0, rigorous)
        if not value.is_finite():
            return Enclosure(math.nan, math.inf, rigorous)
        if math.isfinite(mid):
            gap = (value - mid).abs_upper()  # An upper bound at any working precision.
            radius = 0.0 if gap == 0 else math.nextafter(float(gap), math.inf)
            result = Enclosure(mid, radius, rigorous)
        else:  # Too large for float64, though its logarithm may not be.
            result = Enclosure(math.nan, math.inf, rigorous)
        vars(result)["_ball"] = value
        return result

    @classmethod
    def estimate(cls, value: float, error: float) -> "Enclosure":
        return cls(float(value), float(error), rigorous=False)

    @classmethod
    def sum(cls, terms: Iterable["Enclosure"]) -> "Enclosure":
        """The sum of many, in one step."""
        parts = list(terms)
        with precision():
            whole = total(part.ball() for part in parts)
        return cls.of(whole, rigorous=all(part.rigorous for part in parts))

    def ball(self) -> arb:
        """The tightest Arb ball that is known, which may have more digits than `mid`."""
        known: arb | None = vars(self).get("_ball")
        if known is not None:
            return known
        return arb(self.mid, self.radius) if self.radius else arb(self.mid)

    def __getstate__(self) -> dict[str, Any]:
        return asdict(self)  # Arb's balls do not pickle.

    def __float__(self) -> float:
        return self.mid

    def __str__(self) -> str:
        too_large = math.isnan(self.mid) and self.ball().is_finite()
        shown = (
            self.ball().str(17).strip("[]") if too_large else f"{self.mid!r} +/- {self.radius:.1e}"
        )
        return shown + ("" if self.rigorous else " (estimate)")

    __add__ = __radd__ = _lifted(operator.add)
    __mul__ = __rmul__ = _lifted(operator.mul)
    __sub__ = _lifted(operator.sub)
    __rsub__ = _lifted(lambda a, b: b - a)
    __truediv__ = _lifted(operator.truediv)
    __rtruediv__ = _lifted(lambda a, b: b / a)
    __pow__ = _lifted(power)
    __rpow__ = _lifted(lambda a, b: power(b, a))
    __neg__ = _lifted(operator.neg)
    __abs__ = _lifted(abs)
    sqrt = _lifted(FUNCTIONS["sqrt"])
    exp = _lifted(FUNCTIONS["exp"])
    expm1 = _lifted(FUNCTIONS["expm1"])
    log = _lifted(FUNCTIONS["log"])
    log1p = _lifted(FUNCTIONS["log1p"])
    lgamma = _lifted(FUNCTIONS["gammaln"])

    def clip(self, low: Any = None, high: Any = None, out: None = None) -> "Enclosure":
        """Held between two limits, as `np.clip` asks."""
        raised = self if low is None else _UFUNCS["maximum"](self, low)
        return raised if high is None else _UFUNCS["minimum"](raised, high)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        """numpy's and scipy's functions of the same meaning. With an array, entry by entry."""
        if method != "__call__" or options or ufunc.__name__ not in _UFUNCS:
            return NotImplemented
        arrays = [np.array(operand, dtype=object) for operand in operands]
        with np.errstate(all="ignore"):  # Arb leaves floating-point flags set.
            return np.frompyfunc(_UFUNCS[ufunc.__name__], len(arrays), 1)(*arrays)


_UFUNCS = {name: _lifted(function) for name, function in FUNCTIONS.items()}
# On an array of objects, numpy calls the method that has its function's name.
for _name in _UFUNCS.keys() - vars(Enclosure).keys():
    if hasattr(np, _name):
        setattr(Enclosure, _name, _UFUNCS[_name])
