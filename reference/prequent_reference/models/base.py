"""What every description shares: equality by value, and a plain form for files."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import NDArray

from .annotations import annotations_of, as_declared, outline
from .validation import Floats, InputError, single

_Class = TypeVar("_Class", bound=type)
# The package's own models, domains and laws, by the name of their class.
BUILT_IN: dict[str, type["Description"]] = {}
_SETTINGS = ("ranges", "x_space", "y_space", "exchangeable")


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
def description(cls: _Class) -> _Class:
    dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)
    return cls


def is_built_in(kind: type) -> bool:
    return BUILT_IN.get(kind.__name__) is kind


@description
class Description:
    """An immutable record that is compared by value."""

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith(f"{__package__}."):
            BUILT_IN[cls.__name__] = cls

    def fields(self) -> dict[str, Any]:
        """The constructor's arguments, with arrays as lists."""
        return {
            name: map_arrays(np.ndarray.tolist, value)
            for name, value in stored_fields(self).items()
            if value is not None
        }

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return type(self)(**self.fields() | changes)

    def _store(self, **values: object) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.fields().items())
        return f"{type(self).__name__}({arguments})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.fields() == other.fields()

    def __hash__(self) -> int:
        simple = (v for v in self.fields().values() if isinstance(v, int | float | str))
        return hash((type(self), *simple))

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickle and deepcopy hand arrays back writable.
        map_arrays(lambda array: array.setflags(write=False), state)
        self._store(**state)


def map_arrays(change: Callable[[NDArray[Any]], object], value: Any) -> Any:
    """The value with each array changed, however deep it lies in lists, tuples and dicts."""
    if isinstance(value, np.ndarray):
        return change(value)
    if isinstance(value, dict):
        return {key: map_arrays(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [map_arrays(change, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def stored_fields(record: Description) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def declared_type(field: "dataclasses.Field[Any]") -> type:
    """float, int, np.ndarray, tuple or list, if the annotation says so; otherwise object."""
    kind: type = outline(field.type)[0]
    return kind if kind in (float, int, np.ndarray, tuple, list) else object


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
@description
class Model(Description):
    """A learning problem. Subclass it to gate learners of a model of your own.

    A subclass is frozen and keyword-only, with no decorator, and its annotated attributes are its
    fields. It needs one batch formula, with no recursion in it:

        class Waits(pq.Model):
            shape: float
            rate: float

            ranges = {"shape": (0.3, 20), "rate": (0.1, 5)}
            x_space = pq.spaces.Nothing()
            y_space = pq.spaces.Reals(low=0)
            exchangeable = True

            def log_evidence(self, xs, ys):
                a, b, n = self.shape, self.rate, len(ys)
                return gammaln(a + n) - gammaln(a) + a * log(b) - (a + n) * log(b + ys.sum())

    `log_evidence(xs, ys)` is log p(ys | xs) for one row or more, as a float or an `Enclosure`. In
    its place or beside it, `predictive(xs, ys, x)` returns the law of the next y, fitted afresh
    from zero or more rows: one of the package's laws, or a frozen `scipy.stats` distribution.

    Attributes:
        ranges: For each field without a default, what to try: a range `(low, high)`, a list of
            values, or a Hypothesis strategy.
        x_space, y_space: What an input and an outcome can be, from `pq.spaces`. Either may be a
            property of the fields.
        exchangeable: Whether the order of the rows makes no difference.
        name: The model's name in reports; by default that of the class.
    """

    name: ClassVar[str]
    ranges: ClassVar[Mapping[str, Any]] = {}
    x_space: ClassVar[Any] = None
    y_space: ClassVar[Any] = None
    exchangeable: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not is_built_in(cls):
            cls.__annotations__ = _field_annotations(cls)
            cls.name = vars(cls).get("name", cls.__name__)
        description(cls)
        if not is_built_in(cls):
            _convert_arguments(cls)

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def inputs(self, xs: Any) -> NDArray[Any]:
        """The validated inputs, one row a round."""
        return np.asarray(self.x_space.rows("xs", xs))

    def outcomes(self, ys: Any) -> Floats:
        """The validated outcomes, one row a round."""
        return np.asarray(self.y_space.rows("ys", ys), dtype=float)

    def rows(self, xs: Any, ys: Any) -> tuple[NDArray[Any], Floats]:
        """A validated stream. `xs` may be None for a model that has no inputs."""
        outcomes = self.outcomes(ys)
        inputs = self.inputs([None] * len(outcomes) if xs is None else xs)
        if len(inputs) != len(outcomes):
            problem = f"xs has {len(inputs)} rows but ys has {len(outcomes)}"
            raise InputError("ys", problem, min(len(inputs), len(outcomes)))
        return inputs, outcomes

    def input(self, x: Any) -> NDArray[Any]:
        """One validated input, as a stream of one row."""
        return single("x", x, self.inputs)

    def row(self, x: Any, y: Any) -> tuple[NDArray[Any], Floats]:
        """One validated observation, as a stream of one row."""
        return self.input(x), single("y", y, self.outcomes)


def _field_annotations(kind: type[Model]) -> dict[str, Any]:
    """An annotation would turn a setting into a field, so those are left out."""
    annotations = {
        name: annotation
        for name, annotation in annotations_of(kind).items()
        if name not in _SETTINGS and "ClassVar" not in str(annotation)
    }
    for name in annotations:
        if name == "name" or hasattr(Model, name):
            problem = f"pq.Model uses this name itself, so call the field `{name}_` or the like"
            raise InputError(f"{kind.__name__}.{name}", problem)
    return annotations


def _convert_arguments(kind: type[Model]) -> None:
    declared = {field.name: field.type for field in dataclasses.fields(kind)}
    initialise = kind.__init__

    @functools.wraps(initialise)
    def converting(self: Model, *positional: Any, **given: Any) -> None:
        values = {name: as_declared(value, declared.get(name)) for name, value in given.items()}
        initialise(self, *positional, **values)

    kind.__init__ = converting  # type: ignore[assignment, method-assign]
