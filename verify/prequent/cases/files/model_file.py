"""Model files: TOML with `model = "name"` and that class's fields."""

import dataclasses
import json
import tomllib
from pathlib import Path
from typing import Any

from prequent_reference.models import Ball, Box, Description, InputError, Model, model_named

from ...engine.files import read_text


def _build(kind: type[Any], fields: dict[str, Any]) -> Any:
    known = {field.name: field for field in dataclasses.fields(kind)}
    if unknown := [name for name in fields if name not in known]:
        raise InputError(unknown[0], f"is not a field of {kind.__name__}: {', '.join(known)}")
    for name, field in known.items():
        if name not in fields and field.default is dataclasses.MISSING:
            raise InputError(name, "is missing")
    return kind(**fields)


def domain_from(fields: Any) -> Any:
    """A table with `radius` and `dim` is a ball; one with `lower` and `upper` is a box."""
    return (
        _build(Ball if "radius" in fields else Box, fields) if isinstance(fields, dict) else fields
    )


def read_model(path: Path) -> Model:
    text = read_text(path)
    try:
        fields = {
            name.lower(): value.strip().lower() if isinstance(value, str) else value
            for name, value in tomllib.loads(text).items()
        }
        kind = model_named(fields.pop("model", None))
        if "domain" in fields:
            fields["domain"] = domain_from(fields["domain"])
        model: Model = _build(kind, fields)
    except (tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(str(path), str(error)) from None
    return model


def model_text(model: Model) -> str:
    def lines(fields: dict[str, Any]) -> list[str]:
        # JSON's numbers, strings and arrays are also TOML's.
        return [
            f"{name} = {{ {', '.join(lines(value.fields()))} }}"
            if isinstance(value, Description)
            else f"{name} = {json.dumps(value)}"
            for name, value in fields.items()
        ]

    return "\n".join(lines({"model": model.name} | model.fields())) + "\n"
