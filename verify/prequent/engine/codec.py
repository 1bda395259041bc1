"""Cases as JSON, to the last bit. What JSON has no form for is tagged with "$type"."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from prequent_reference import models
from prequent_reference.models import Description, InputError

_TAG = "$type"


def encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {_TAG: "float", "value": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {_TAG: "tuple", "value": encode(list(value))}
    if isinstance(value, Fraction):
        return {_TAG: "fraction", "value": str(value)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        layout = {"dtype": value.dtype.name, "shape": list(value.shape)}
        return {_TAG: "array", "value": encode(value.tolist()), **layout}
    if isinstance(value, Description):
        return {_TAG: type(value).__name__, **encode(value.fields())}
    if isinstance(value, dict) and all(isinstance(key, str) and key != _TAG for key in value):
        return {key: encode(item) for key, item in value.items()}
    raise InputError(
        "case",
        f"cannot save a {type(value).__name__}; use numbers, strings, lists, tuples, arrays, "
        "dicts with string keys, and the package's models and laws",
    )


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {key: decode(item) for key, item in value.items() if key != _TAG}
    match value.get(_TAG):
        case None:
            return fields
        case "float":
            return float(fields["value"])
        case "tuple":
            return tuple(fields["value"])
        case "fraction":
            return Fraction(fields["value"])
        case "array":
            return np.array(fields["value"], dtype=fields["dtype"]).reshape(fields["shape"])
        case name:
            kind = getattr(models, str(name), None)
            if not (isinstance(kind, type) and issubclass(kind, Description)):
                raise InputError("case", f"unknown {_TAG} {name!r}")
            return kind(**fields)
