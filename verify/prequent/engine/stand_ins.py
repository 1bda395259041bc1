"""Let numpy, scipy.special and `math` take objects that stand in for floats.

On a plain array of objects numpy calls methods, which floats among them lack, and scipy refuses.
So arrays that hold a stand-in are of a class that applies each function entry by entry.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any
from unittest import mock

import numpy as np
from scipy import special

_CIRCULAR = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_SAME = ("exp", "expm1", "exp2", "log", "log1p", "log2", "log10", "sqrt", "cbrt", "fabs", "hypot")
# The functions of `math`, as ufuncs.
_MATH: dict[str, Any] = {
    **{name: getattr(np, name) for name in (*_SAME, *_CIRCULAR)},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _CIRCULAR},
    **{name: getattr(special, name) for name in ("erf", "erfc", "gamma")},
    "lgamma": special.gammaln,
    "pow": np.power,
}
_PLAIN_ARRAY = np.array


def _by_entry(_: Any, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
    arrays = [_PLAIN_ARRAY(operand, dtype=object) for operand in operands]
    if "out" in options:
        options["out"] = tuple(array.view(np.ndarray) for array in options["out"])
    first = next((entry for a in arrays for entry in a.flat if isinstance(entry, StandIn)), None)
    if first is not None and ufunc.signature is None:  # A matrix product has a signature.
        ufunc = np.frompyfunc(partial(first.apply_ufunc, ufunc), ufunc.nin, 1)
    result = getattr(ufunc, method)(*arrays, **options)
    is_held = isinstance(result, np.ndarray) and result.dtype == object
    return result.view(StandInArray) if is_held else result


class StandInArray(np.ndarray[Any, Any]):
    """An array of stand-ins, and perhaps of plain numbers."""

    __array_ufunc__ = _by_entry


class StandIn(ABC):
    """A subclass says what a ufunc does to it, and has Python's operators."""

    __array_ufunc__ = _by_entry

    @abstractmethod
    def apply(self, name: str, *operands: Any) -> Any:
        """The function of this name, as numpy or scipy.special has it."""

    def apply_ufunc(self, ufunc: np.ufunc, *operands: Any) -> Any:
        if ufunc.__name__ == "clip":
            return self._clipped(*operands)
        if ufunc.__name__ == "conjugate":
            return operands[0]
        return self.apply(ufunc.__name__, *operands)

    def _clipped(self, value: Any, low: Any, high: Any) -> Any:
        raised = value if low is None else self.apply("maximum", value, low)
        return raised if high is None else self.apply("minimum", raised, high)

    def clip(self, low: Any = None, high: Any = None, out: None = None) -> Any:
        return self._clipped(self, low, high)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        # For plain arrays of objects, such as numpy's own functions make.
        if not isinstance(getattr(np, name, None), np.ufunc):
            raise AttributeError(f"a number has no {name!r}")
        return partial(self.apply, name, self)

    def conjugate(self) -> "StandIn":
        return self

    def __pos__(self) -> "StandIn":
        return self

    def __deepcopy__(self, _: Any) -> "StandIn":
        return self

    def __format__(self, _: str) -> str:
        return "..."


@contextmanager
def math_taking(kind: Any) -> Iterator[None]:
    """Let the functions of `math` take objects of this kind, which have `__array_ufunc__`."""

    def accepting(name: str, original: Callable[..., float]) -> Callable[..., Any]:
        def function(*operands: Any) -> Any:
            if not any(isinstance(operand, kind) for operand in operands):
                return original(*operands)
            if name == "log" and len(operands) == 2:
                value, base = (operand + 0 * sum(operands) for operand in operands)
                return np.log(value) / np.log(base)
            return reduce(np.hypot, operands, 0) if name == "hypot" else _MATH[name](*operands)

        return function

    patches: dict[str, Any] = {name: accepting(name, getattr(math, name)) for name in _MATH}
    with mock.patch.multiple(math, **patches):
        yield


@contextmanager
def standing_in() -> Iterator[None]:
    """While the user's code runs on stand-ins, its calls of `math` and `np.array` keep them."""

    def keeping(original: Callable[..., Any]) -> Callable[..., Any]:
        def function(*arguments: Any, **options: Any) -> Any:
            array = original(*arguments, **options)
            held = array.dtype == object and any(isinstance(e, StandIn) for e in array.flat)
            return array.view(StandInArray) if held else array

        return function

    makers = ("array", "asarray", "stack", "concatenate", "hstack", "append", "outer", "diag")
    patches: dict[str, Any] = {name: keeping(getattr(np, name)) for name in makers}
    with math_taking(StandIn), mock.patch.multiple(np, **patches):
        yield
