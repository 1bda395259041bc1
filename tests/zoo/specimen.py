"""A learner, with what the gate has to be told about it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from prequent_reference.models import Model

# The factor by which the subtlest faults miss a parameter.
NUDGE = 1 + 1e-6


@dataclass(frozen=True, kw_only=True)
class Specimen:
    """`make(model)` gives a fresh learner. `options` are keyword arguments for the gate."""

    name: str
    make: Callable[[Any], Any]
    model: type[Model]
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def fault(self) -> str:
        """What is wrong with the learner or, if nothing is, how it works."""
        return self.make.__doc__ or ""


def specimens(model: type[Model], *learners: type, **options: Any) -> list[Specimen]:
    """One for each class, named after it: `NoiseLeftOut` gives `ridge.noise_left_out`."""
    return [
        Specimen(name=f"{model.name}.{_snake(make)}", make=make, model=model, options=dict(options))
        for make in learners
    ]


def _snake(learner: type) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", learner.__name__).lower()
