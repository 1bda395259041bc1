"""Let numpy, scipy.special and `math` take objects that stand in for floats.

On a plain array of objects numpy calls methods, which floats among them lack, and scipy refuses.
So arrays that hold a stand-in are of a class that applies each function entry by entry.
"""

import math
import sys
import sysconfig
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial, reduce
from types import ModuleType
from typing import Any

import numpy as np
from scipy import special

from prequent_reference.exact.elementary import FUNCTIONS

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
_ARRAY_MAKERS = ("array", "asarray", "stack", "concatenate", "hstack", "append", "outer", "diag")
_STANDARD_LIBRARY, _OUR_PACKAGES = sysconfig.get_path("stdlib"), ("prequent", "prequent_reference")
_NUMPY_UFUNCS = frozenset(name for name, value in vars(np).items() if isinstance(value, np.ufunc))


def _by_entry(_: Any, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
    arrays = [_PLAIN_ARRAY(operand, dtype=object) for operand in operands]
    if "out" in options:
        options["out"] = tuple(array.view(np.ndarray) for array in options["out"])
    first = next((entry for a in arrays for entry in a.flat if isinstance(entry, StandIn)), None)
    if first is not None and ufunc.signature is None:  # A matrix product has a signature.
        ufunc = np.frompyfunc(partial(first.apply_ufunc, ufunc), ufunc.nin, 1, identity=None)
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
        if name not in _NUMPY_UFUNCS:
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
    with _rebound(vars(math), patches):
        yield


def _kept(value: Any) -> Any:
    """As an array of the right class, if it is a list or an array that holds a stand-in."""
    array = _PLAIN_ARRAY(value) if isinstance(value, list | tuple) else value
    if not (isinstance(array, np.ndarray) and array.dtype == object):
        return value
    return array.view(StandInArray) if any(isinstance(e, StandIn) for e in array.flat) else value


def _keeping(make: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, **options: _kept(make(*arguments, **options))


class _TakingLists:
    """A ufunc makes a plain array of a list before any stand-in in it is asked."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc = ufunc

    def __call__(self, *operands: Any, **options: Any) -> Any:
        return self._ufunc(*map(_kept, operands), **options)

    def reduce(self, operand: Any, *arguments: Any, **options: Any) -> Any:
        return self._ufunc.reduce(_kept(operand), *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ufunc, name)


def _taking_lists(module: Any) -> dict[str, Any]:
    ufuncs = {name: value for name, value in vars(module).items() if isinstance(value, np.ufunc)}
    return {name: _TakingLists(f) for name, f in ufuncs.items() if f.__name__ in FUNCTIONS}


_IN_NUMPY = _taking_lists(np) | {name: _keeping(getattr(np, name)) for name in _ARRAY_MAKERS}
_IN_SPECIAL = _taking_lists(special)
# Where each function that is replaced lives, by its identity.
_HOMES = {
    id(getattr(module, name)): (module, name)
    for module, names in ((math, _MATH), (np, _IN_NUMPY), (special, _IN_SPECIAL))
    for name in names
}


@contextmanager
def _rebound(namespace: dict[str, Any], values: dict[str, Any]) -> Iterator[None]:
    """`mock.patch.dict` would empty the namespace for a moment as it puts it back."""
    before = {name: namespace[name] for name in values}
    namespace.update(values)
    try:
        yield
    finally:
        namespace.update(before)


@lru_cache(maxsize=1)
def _imported_by_name(modules: tuple[ModuleType, ...]) -> list[tuple[dict[str, Any], list[str]]]:
    """For each of the user's modules that has such functions, its namespace and their names."""
    found = []
    for namespace in map(vars, modules):
        file, package = str(namespace.get("__file__") or ""), str(namespace.get("__package__"))
        is_library = "-packages" in file or file.startswith(_STANDARD_LIBRARY)
        if file and not is_library and package.partition(".")[0] not in _OUR_PACKAGES:
            found.append((namespace, [k for k, value in namespace.items() if id(value) in _HOMES]))
    return [(namespace, names) for namespace, names in found if names]


@contextmanager
def standing_in() -> Iterator[None]:
    """While the user's code runs on stand-ins, its calls of `math`, numpy and scipy keep them.

    That includes the functions that it has imported by name.
    """
    modules = tuple(module for module in list(sys.modules.values()) if type(module) is ModuleType)
    with math_taking(StandIn), ExitStack() as stack:
        stack.enter_context(_rebound(vars(np), _IN_NUMPY))
        stack.enter_context(_rebound(vars(special), _IN_SPECIAL))
        for namespace, names in _imported_by_name(modules):
            homes = {name: _HOMES.get(id(namespace.get(name))) for name in names}
            substitutes = {name: getattr(*home) for name, home in homes.items() if home}
            stack.enter_context(_rebound(namespace, substitutes))
        yield
