"""Give the fields of a user's model the types that its class declares.

Files and strategies give lists and ints, where a formula expects arrays, tuples and floats.
"""

import builtins
import sys
import types
import typing
from collections import ChainMap, abc
from numbers import Real
from typing import Any, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from .validation import Floats

_USUAL_NAMES = {
    **{name: getattr(typing, name) for name in ("Annotated", "ClassVar", "Optional", "Union")},
    **{"Dict": dict, "List": list, "Tuple": tuple, "Mapping": dict, "Sequence": list},
    "ndarray": np.ndarray,
    "NDArray": NDArray,
    "Floats": Floats,
}
_CONTAINERS: dict[type, type] = {abc.Sequence: list, abc.MutableSequence: list, abc.Mapping: dict}


def annotations_of(kind: type) -> dict[str, Any]:
    """The class's own. One that names something undefined does no harm."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        written = get_annotations(kind, format=Format.FORWARDREF)
    else:
        written = vars(kind).get("__annotations__", {})
    module = getattr(sys.modules.get(kind.__module__), "__dict__", {})
    return {name: _evaluated(annotation, module) for name, annotation in written.items()}


class _Undefined(type):
    """Stands for a name that a module imports only for its type checker, such as `npt`."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Names()[name]

    def __getitem__(cls, _: object) -> type:
        return cls


class _Names(ChainMap[str, Any]):
    def __missing__(self, name: str) -> Any:
        return _USUAL_NAMES.get(name) or _Undefined(name, (), {})


def _evaluated(annotation: Any, module: dict[str, Any]) -> Any:
    text = getattr(annotation, "__forward_arg__", annotation)
    if not isinstance(text, str):
        return annotation
    try:
        return eval(text, {}, _Names(module, vars(builtins)))
    except Exception:
        return annotation


def outline(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """The outermost type, and those of its parts. Of a union, an array or else the first type."""
    annotation = _evaluated(annotation, {})
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if hasattr(origin, "__value__"):  # An alias from a `type` statement.
        return outline(origin.__value__)
    if origin in (typing.Annotated, typing.Final) and parts:
        return outline(parts[0])
    if origin in (typing.Union, types.UnionType):
        members = [outline(part) for part in parts if part is not types.NoneType]
        return next((member for member in members if member[0] is np.ndarray), members[0])
    if not isinstance(origin, type):
        return object, ()
    is_array = "ndarray" in origin.__name__  # As in jaxtyping's Float[np.ndarray, "n"].
    return np.ndarray if is_array else _CONTAINERS.get(origin, origin), parts


def as_declared(value: Any, annotation: Any) -> Any:
    """What does not fit the annotation is left as it is."""
    kind, parts = outline(annotation)
    if kind is float and isinstance(value, Real):
        return float(value)
    if kind is dict and type(value) is dict and len(parts) == 2:
        return {key: as_declared(item, parts[1]) for key, item in value.items()}
    if not isinstance(value, list | tuple | np.ndarray):
        return value
    if kind is np.ndarray:
        array = np.array(value, dtype=float)
        array.flags.writeable = False
        return array
    if not np.iterable(value):
        return value
    if kind is list or (kind is tuple and parts[1:] == (...,)):
        return kind(as_declared(item, parts[0] if parts else object) for item in value)
    if kind is tuple:
        return tuple(map(as_declared, value, parts) if len(parts) == len(value) else value)
    if issubclass(kind, tuple) and len(getattr(kind, "_fields", ())) == len(value) > 0:
        declared = annotations_of(kind)
        return kind(*map(as_declared, value, map(declared.get, kind._fields)))
    return value
