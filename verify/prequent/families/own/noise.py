"""Measure the rounding error of a formula from outside (after More and Wild, 2011).

Its real inputs are moved along a line in tiny steps. A polynomial through the results takes up the
smooth part, and what it leaves is noise.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from prequent_reference.models.base import stored_fields
from prequent_reference.models.validation import Floats

from ...engine import tolerances
from ...spaces.base import Rows
from .formula import Formula, Number

# The steps are uneven, since the rounding of equal ones can itself be regular.
_PLACES, _DEGREE = np.arange(1, 10) + np.sqrt(np.arange(2, 11) * np.e) % 1 / 2, 4
# A step that a sum absorbs shows nothing, so a close look tries sizes from float32's to float64's.
_USUAL_STEP, _STEPS = 2.0**-28, (2.0**-14, 2.0**-21, 2.0**-28, 2.0**-38)
# Only the largest step can show noise as large as this.
_GROSS = 1e-3


def usual_error(formula: Formula, xs: Rows, ys: Floats) -> float:
    """In the loss of the last round."""
    return tolerances.FORMULA_NOISE * _noise(formula, xs, ys, _USUAL_STEP)


def closer_error(formula: Formula, xs: Rows, ys: Floats, gap: float) -> float:
    """The same, from as many sizes of step as could explain an error of `gap`."""
    steps = _STEPS[:1] if gap > _GROSS else _STEPS
    noise = max(_noise(formula, xs, ys, step) for step in steps)
    return tolerances.FORMULA_NOISE * max(noise, _grain(formula.last_loss(xs, ys)))


def _noise(formula: Formula, xs: Rows, ys: Floats, step: float) -> float:
    for with_fields in (True, False):  # A model may refuse, say, chances that no longer sum to 1.
        with suppress(Exception):
            first, *others = _moved_losses(formula, xs, ys, step, with_fields)
            changes = np.array([0.0, *(float(other - first) for other in others)])
            left = changes - np.polynomial.Chebyshev.fit(_PLACES, changes, _DEGREE)(_PLACES)
            noise = math.sqrt(left @ left / (len(_PLACES) - _DEGREE - 1))
            if math.isfinite(noise):
                return noise
    return 0.0


def _moved_losses(
    formula: Formula, xs: Rows, ys: Floats, step: float, with_fields: bool
) -> Iterator[Number]:
    """The line starts beside the inputs, so that a kink at them is not taken for noise."""
    model = formula.model
    real = {
        name: value
        for name, value in stored_fields(model).items()
        if with_fields and np.asarray(value).dtype.kind == "f"
    }
    for size in step * _PLACES:
        fields = {name: _shrunk(value, size) for name, value in real.items()}
        yield Formula(model.replace(**fields), formula.method).last_loss(
            xs if formula.x_space.is_discrete else _shrunk(xs, size),
            ys if formula.y_space.is_discrete else _shrunk(ys, size),
        )


def _shrunk(value: Any, size: float) -> Any:
    """Equal entries move alike, so ties and symmetry are kept."""
    array = np.asarray(value)
    moved = array * (1 - size * (0.5 + np.sin(1e3 * np.frexp(np.abs(array))[0]) ** 2 / 2))
    if isinstance(value, np.ndarray):
        return moved
    return tuple(moved.tolist()) if isinstance(value, tuple) else moved.tolist()


def _grain(loss: Number) -> float:
    """The last bit that is set. A difference of large terms has none finer than theirs.

    This is all that can be seen of a formula with no real inputs. A short number is taken as exact.
    """
    if not isinstance(loss, float) or not 0 < abs(loss) < math.inf:
        return 0.0
    numerator, denominator = loss.as_integer_ratio()
    grain = (numerator & -numerator) / denominator
    return grain if grain < 2.0**-12 * abs(loss) else 0.0
