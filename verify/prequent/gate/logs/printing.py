"""What the printed digits of a log hide, and how far that can move a comparison."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import or_

import numpy as np
import scipy

from prequent_reference.models.validation import Floats

from ...engine import tolerances
from ...families.common.laws import Track
from ...files.cells import Format
from ...files.log import Log
from ..yardstick import Yardstick

# Rounding that is smaller than this share of a value is within the formula tolerance anyway.
_INVISIBLE = 1e-15
_NEIGHBOURS = 17
# What %g prints, for a log whose numbers are all too short to show their format.
_USUAL = Format(decimals=400, digits=6)


def _is_exact(values: Floats) -> bool:
    """Whole numbers and short binary fractions do not come about by rounding to decimals."""
    finite = values[np.isfinite(values)]
    return bool((finite * 2**10 % 1 == 0).all())


def output_formats(log: Log) -> list[list[Format]]:
    """For each prediction. A column of short numbers, such as all 0, takes the others' format."""
    own = [
        [
            form if form.padded or not _is_exact(column) else None
            for form, column in zip(logged.formats, logged.values.T, strict=True)
        ]
        for logged in log.predictions
    ]
    evident = [form for forms in own for form in forms if form]
    shared = reduce(or_, evident) if evident else _USUAL
    return [[form or shared for form in forms] for forms in own]


def rounding(values: Floats, formats: list[Format]) -> Floats:
    return np.column_stack(
        [form.rounding(column) for form, column in zip(formats, values.T, strict=True)]
    )


class InputRounding:
    """Inputs printed with fewer digits than the predictions may be rounded, or may be exact.

    They are `surely` allowed the rounding of the predictions' format, and `perhaps` their own.
    """

    def __init__(self, log: Log, exact_inputs: bool) -> None:
        columns = zip(_columns(log.xs, log.ys), log.input_formats, strict=True)
        outputs = reduce(or_, (form for forms in output_formats(log) for form in forms))
        self.perhaps = [
            None if exact_inputs or _is_exact(values) else form for values, form in columns
        ]
        # %g drops trailing zeros, so a column can look a digit or two shorter than its format.
        self.surely = [
            form
            and (
                form
                if form.decimals >= outputs.decimals or form.digits >= outputs.digits
                else form | outputs
            )
            for form in self.perhaps
        ]


def _columns(xs: Floats, ys: Floats) -> list[Floats]:
    return [c for rows in (xs, ys) for c in rows.reshape(len(rows), rows[0].size).T]


def input_effects(yardstick: Yardstick, formats: list[Format | None]) -> Iterator[Track]:
    """How far the reference can move when the inputs move within their rounding.

    It is run again on inputs rounded at random, and the largest change nearby is taken. Each run
    gives a new estimate, no smaller than the last, so a caller may stop once one is enough.
    """
    reference = yardstick.reference
    xs, ys, family = reference.xs, reference.ys, reference.family
    rounds, columns = len(ys), [np.nan_to_num(column) for column in _columns(xs, ys)]
    loose = [
        (k, form)
        for k, form in enumerate(formats)
        if form and (form.rounding(columns[k]) > _INVISIBLE * np.abs(columns[k]).max()).any()
    ]
    if not loose:
        yield {}
        return
    random, names = np.random.default_rng(0), ["loss", *reference.forecasts.parameters]
    largest = dict.fromkeys(names, np.zeros(rounds))
    for attempt in range(12 if rounds <= 2000 else 4):
        changes = np.zeros((rounds, len(columns)))
        for k, form in loose:
            signs = random.choice([-1.0, 1.0], rounds)
            if attempt % 2:  # A repeated value is rounded the same way each time.
                signs = signs[np.unique(columns[k], return_inverse=True)[1]]
            changes[:, k] = signs * form.rounding(columns[k])
        other = replace(
            reference,
            xs=family.x_space.moved(xs, changes[:, : xs[0].size].reshape(xs.shape)),
            ys=family.y_space.moved(ys, changes[:, xs[0].size :].reshape(ys.shape)),
            quick=True,
        ).track
        for name in names:
            change = np.abs(other[name] - reference.track[name]) / yardstick.unit(name)
            largest[name] = np.fmax(largest[name], change.reshape(rounds, -1).max(axis=1))
        nearby = {
            name: scipy.ndimage.maximum_filter1d(change, _NEIGHBOURS)
            for name, change in largest.items()
        }
        yield {
            name: yardstick.allowed(name, tolerances.ROUNDED_INPUTS * nearby[name])
            for name in names
        }
