"""Kalman filtering with matrices that change, a control input, and missing observations."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from .base import Model
from .gaussian import COVARIANCE_ROUNDING, covariance_matrix
from .validation import (
    Floats,
    InputError,
    frozen_array,
    gapped_rows,
    one_of,
    real_rows,
    require,
    whole,
)

GAPS = ("none", "rounds", "entries")
MOST_SIZE = 64


@dataclasses.dataclass(eq=False)
class Step:
    """The input x of one round of a `VaryingStateSpace` model.

    Attributes:
        observation, noise_cov: y ~ N(observation @ state, noise_cov).
        transition, shift, process_cov: After that, the state becomes
            transition @ state + shift + N(0, process_cov). A control input u goes in as
            shift = B @ u, and a time step through all three. `process_cov` may be singular.
    """

    observation: Floats
    noise_cov: Floats
    transition: Floats
    process_cov: Floats
    shift: Floats


ATTRIBUTES = tuple(field.name for field in dataclasses.fields(Step))


def shapes_of(dim: int, outputs: int) -> dict[str, tuple[int, ...]]:
    sizes = (outputs, dim), (outputs, outputs), (dim, dim), (dim, dim), (dim,)
    return dict(zip(ATTRIBUTES, sizes, strict=True))


def unpacked(rows: Floats, dim: int, outputs: int) -> Step:
    """Views of the attributes in rows that hold them side by side. Leading axes are kept."""
    parts, start = [], 0
    for shape in shapes_of(dim, outputs).values():
        end = start + int(np.prod(shape))
        parts.append(rows[..., start:end].reshape(*rows.shape[:-1], *shape))
        start = end
    return Step(*parts)


def step_rows(name: str, steps: Any, dim: int, outputs: int) -> Floats:
    """Validated rows, from objects or dicts with the five attributes, or from such rows."""
    shapes = shapes_of(dim, outputs)
    sizes = [int(np.prod(shape)) for shape in shapes.values()]
    if isinstance(steps, np.ndarray) and steps.dtype != object:
        rows = real_rows(name, steps, (sum(sizes),))
    else:
        parts = [
            real_rows(f"{name}.{key}", _attribute(name, steps, key), shape).reshape(-1, size)
            for (key, shape), size in zip(shapes.items(), sizes, strict=True)
        ]
        rows = np.hstack(parts)
    step = unpacked(rows, dim, outputs)
    _require_covariances(f"{name}.noise_cov", step.noise_cov, definite=True)
    _require_covariances(f"{name}.process_cov", step.process_cov, definite=False)
    return rows


def _attribute(name: str, steps: Any, key: str) -> list[Any]:
    values = []
    for row, step in enumerate(steps):
        try:
            values.append(step[key] if isinstance(step, Mapping) else getattr(step, key))
        except (KeyError, AttributeError):
            raise InputError(name, f"has no {key}; an input is a pq.Step or a dict", row) from None
    return values


def _require_covariances(name: str, covs: Floats, definite: bool) -> None:
    scales = np.sqrt(np.abs(np.diagonal(covs, axis1=1, axis2=2)))
    scales = np.where(scales > 0, scales, 1.0)
    scaled = covs / (scales[:, :, None] * scales[:, None, :])
    require(name, covs, np.abs(scaled - scaled.mT) <= COVARIANCE_ROUNDING, "is not symmetric")
    least = np.linalg.eigvalsh(scaled[:1] if (covs == covs[:1]).all() else scaled)[:, 0]
    limit = COVARIANCE_ROUNDING if definite else -COVARIANCE_ROUNDING
    require(name, covs, least >= limit, f"is not positive {'' if definite else 'semi'}definite")


class VaryingStateSpace(Model):
    """A linear Gaussian state-space model whose matrices come with each round, as a `Step`.

    Args:
        prior_mean, prior_cov: The law of the state at the first observation.
        outputs: The number of entries of y, which is always an array.
        varying: The attributes of a `Step` that change between rounds in generated streams.
        gaps: "none"; "rounds", where a whole y may be missing; or "entries", where any entry may.
            A missing entry is NaN. A prediction still covers every output, and the loss is that of
            the entries that are there.
    """

    name: ClassVar[str] = "varying-state-space"

    prior_mean: Floats
    prior_cov: Floats
    outputs: int
    varying: tuple[str, ...] = ATTRIBUTES
    gaps: str = "none"

    def __post_init__(self) -> None:
        mean = frozen_array("prior_mean", self.prior_mean, 1)
        whole("the size of prior_mean", len(mean), high=MOST_SIZE)
        listed = self.varying if isinstance(self.varying, list | tuple | set) else [self.varying]
        named = {one_of("varying", name, ATTRIBUTES) for name in listed}
        one_of("gaps", self.gaps, GAPS)
        self._store(
            prior_mean=mean,
            prior_cov=covariance_matrix("prior_cov", self.prior_cov, len(mean)),
            outputs=whole("outputs", self.outputs, high=MOST_SIZE),
            varying=tuple(name for name in ATTRIBUTES if name in named),
        )

    @property
    def dim(self) -> int:
        return len(self.prior_mean)

    def inputs(self, xs: Any) -> Floats:
        return step_rows("xs", xs, self.dim, self.outputs)

    def outcomes(self, ys: Any) -> Floats:
        return outcome_rows("ys", ys, self.outputs, self.gaps)


def outcome_rows(name: str, values: Any, outputs: int, gaps: str) -> Floats:
    rows = gapped_rows(name, values, (outputs,))
    missing = np.isnan(rows)
    if gaps == "none":
        require(name, rows, ~missing, 'has a gap, and the model has gaps = "none"')
    if gaps == "rounds":
        whole_or_none = missing == missing[:, :1]
        require(name, rows, whole_or_none, 'is partly missing, which needs gaps = "entries"')
    return rows
