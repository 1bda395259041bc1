"""What every description shares: equality by value, and a plain form for files."""

import dataclasses
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import NDArray

from .validation import Floats, InputError, real_rows, single

_Class = TypeVar("_Class", bound=type)


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
def description(cls: _Class) -> _Class:
    dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)
    return cls


@description
class Description:
    def fields(self) -> dict[str, Any]:
        """The constructor's arguments, with arrays as lists."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {
            name: value.tolist() if isinstance(value, np.ndarray) else value
            for name, value in values.items()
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
        return hash((type(self), *(v for v in self.fields().values() if not isinstance(v, list))))

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickle and deepcopy hand arrays back writable.
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        self._store(**state)


@description
class Model(Description, ABC):
    """A learning problem. It knows which observations it admits."""

    name: ClassVar[str]

    @abstractmethod
    def inputs(self, xs: Any) -> NDArray[Any]:
        """The validated inputs, one row a round."""

    def outcomes(self, ys: Any) -> Floats:
        return real_rows("ys", ys)

    def rows(self, xs: Any, ys: Any) -> tuple[NDArray[Any], Floats]:
        inputs, outcomes = self.inputs(xs), self.outcomes(ys)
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
