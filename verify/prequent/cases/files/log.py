"""A learner's log, or a bare stream: inputs, outcomes, and what was predicted."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from prequent_reference.models import Floats, InputError, Integers, Model, SpectralGP

from ..gate.streams import input_shape, is_binary, outcome_shape
from .cells import Format, Numbers
from .table import Table

_MOST_STREAMS = 10_000
_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


@dataclass(frozen=True, eq=False)
class Log:
    """`said` maps mean, var, sd, p, loss or logp to one row a round; `formats` has a list for each
    of those, and for x and y, with one entry a column."""

    lines: Integers
    xs: Any
    ys: Floats
    said: dict[str, Floats]
    formats: dict[str, list[Format]]
    streams: dict[str, Integers]


def column_names(stem: str, size: int) -> list[str]:
    return [stem] if size == 1 else [f"{stem}{k}" for k in range(size)]


def _group(table: Table, stem: str, size: int) -> list[str]:
    """The columns that hold one quantity: `x`, or `x0, x1, ...`; none if it is absent."""
    numbered = {
        int(match[1]): name
        for name in table.names
        if (match := re.fullmatch(rf"{stem}_?(\d+)", name))
    }
    if size == 1 and stem in table.names:
        return [stem]
    if (
        sorted(numbered) in ([], list(range(size)), list(range(1, size + 1)))
        and stem not in table.names
    ):
        return [numbered[k] for k in sorted(numbered)]
    if sorted(numbered) == list(range(size)):
        return [numbered[k] for k in range(size)]
    found = ", ".join(name for name in table.names if name == stem or name in numbered.values())
    wanted = ", ".join(column_names(stem, size))
    raise table.error(
        table.header_line, f"the model needs the columns {wanted}, but there are {found}"
    )


def read_log(
    path: Path,
    model: Model,
    quantities: tuple[str, ...],
    most_rows: int,
    decimal: str | None = None,
) -> Log:
    """With no `quantities` it is a bare stream; otherwise at least one must be there."""
    inputs, outputs = (int(np.prod(shape(model))) for shape in (input_shape, outcome_shape))
    table = Table.open(path, ["x", "x0", "x1", "y", "y0", *quantities])
    sizes = {"x": inputs, "y": outputs} | {
        name: outputs if name in ("mean", "var", "sd") else 1 for name in quantities
    }
    groups = {stem: names for stem, size in sizes.items() if (names := _group(table, stem, size))}
    for stem in ("x", "y"):
        if stem not in groups:
            table.place(column_names(stem, sizes[stem])[0])
    if quantities and len(groups) == 2:
        problem = f"there is no prediction to check; a {model.name} log needs one of the columns"
        raise table.error(table.header_line, f"{problem} {', '.join(quantities)}")
    table.refuse_past(most_rows, f"for this {model.name} model")

    numeric = [name for names in groups.values() for name in names]
    names = numeric + [name for name in ("t", "stream") if name in table.names]
    whole = {"t", *(groups["x"] if not input_shape(model) else ())}
    numbers, formats = Numbers(table, decimal), dict.fromkeys(numeric, Format())
    labels: dict[str, int] = {}
    parts: dict[str, list[Any]] = {name: [] for name in ["", *names]}
    for lines, columns in table.chunks(names):
        numbers.settle(lines, columns[: len(numeric)])
        parts[""].append(np.array(lines))
        for name, cells in zip(names, columns, strict=True):
            if name == "stream":
                if "" in cells:
                    raise table.error(lines[cells.index("")], "column stream: the cell is empty")
                parts[name].append(
                    np.array([labels.setdefault(cell, len(labels)) for cell in cells])
                )
                continue
            if name in groups["y"] and is_binary(model):
                cells = [_WORDS.get(cell.lower(), cell) for cell in cells]
            parts[name].append(
                (numbers.integers if name in whole else numbers.floats)(name, lines, cells)
            )
            if name in formats:
                formats[name] = formats[name].seeing(numbers, cells)

    all_lines = np.concatenate(parts.pop(""))
    values = {
        stem: np.column_stack([np.concatenate(parts.pop(name)) for name in names])
        for stem, names in groups.items()
    }
    xs = values.pop("x").reshape(-1, *input_shape(model))
    if isinstance(model, SpectralGP):  # 0.99996 prints as 1.0000, which on the torus is 0.
        xs[xs == 1] = 0
    try:
        xs, ys = model.rows(xs, values.pop("y").reshape(-1, *outcome_shape(model)))
    except InputError as error:
        raise table.error(
            all_lines[error.row or 0], f"{error.argument[0]}: {error.problem}"
        ) from None
    streams = _streams(
        table, all_lines, {name: np.concatenate(part) for name, part in parts.items()}, list(labels)
    )
    by_stem = {stem: [formats[name] for name in names] for stem, names in groups.items()}
    return Log(all_lines, xs, ys, values, by_stem, streams)


def _streams(
    table: Table, lines: Integers, extras: dict[str, Integers], labels: list[str]
) -> dict[str, Integers]:
    """The rows of each stream. A `t` column must count them from 0 or 1."""
    if len(labels) > _MOST_STREAMS:
        raise InputError(str(table.path), f"has more than {_MOST_STREAMS:,} streams, the limit")
    streams = {"": np.arange(len(lines))}
    if labels:
        order, sizes = np.argsort(extras["stream"], kind="stable"), np.bincount(extras["stream"])
        streams = dict(zip(labels, np.split(order, np.cumsum(sizes)[:-1]), strict=True))
    for rows in streams.values() if "t" in extras else ():
        times = extras["t"][rows]
        expected = np.arange(len(rows)) + (times[0] != 0)
        if len(wrong := np.flatnonzero(times != expected)):
            got, due = times[wrong[0]], expected[wrong[0]]
            cause = "missing or out of order" if got > due else "repeated or out of order"
            raise table.error(
                lines[rows[wrong[0]]], f"t is {got} where {due} is due; a row is {cause}"
            )
    return streams
