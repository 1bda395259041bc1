"""A learner's log, or a bare stream: inputs, outcomes, and what was predicted."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from prequent_reference.models import Floats, InputError, Integers, Model, SpectralGP

from ..gate.streams import input_shape, is_binary, outcome_shape
from .cells import Format, Numbers
from .table import Table, listed, normalised

_MOST_STREAMS = 10_000
_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_PREDICTED = "pred prediction predicted forecast yhat y_hat ypred y_pred y_predicted"
# What people call each quantity. These may follow a word such as "pred_", or precede one.
_USUAL_NAMES = {
    "mean": "mean mu",
    "var": "var variance sigma2 sigma_sq",
    "sd": "sd std stdev stddev std_dev sigma standard_deviation",
    "p": "p prob proba probability phat p_hat",
    "loss": "loss nll logloss log_loss neg_log_lik negative_log_likelihood",
    "logp": "logp log_p logprob log_prob logpdf log_pdf loglik log_lik log_likelihood",
}
_QUALIFIERS = ("pred", "predicted", "predictive", "forecast", "y")


@dataclass(frozen=True, eq=False)
class Logged:
    """The columns that hold one predicted quantity: mean, var, sd, p, loss or logp."""

    quantity: str
    labels: list[str]
    values: Floats
    formats: list[Format]


@dataclass(frozen=True, eq=False)
class Log:
    """`input_formats` has an entry for each column of x, and then of y."""

    lines: Integers
    xs: Any
    ys: Floats
    predictions: list[Logged]
    input_formats: list[Format]
    streams: dict[str, Integers]
    ignored: list[str]
    comments: int


def _spellings(quantities: Collection[str]) -> dict[str, str]:
    """Each name that a column may have, and the quantity that it then holds."""
    names = {}
    for quantity in quantities:
        for name in _USUAL_NAMES[quantity].split():
            names[name] = quantity
            names |= {f"{word}_{name}": quantity for word in _QUALIFIERS}
            names[f"{name}_pred"] = quantity
    for centre in {"mean", "p"}.intersection(quantities):  # The mean of a 0/1 outcome is p.
        names |= dict.fromkeys([*_PREDICTED.split(), "mean"], centre)
    return names


def open_log(path: Path, quantities: Collection[str] = ()) -> Table:
    return Table(path, ["x", "x0", "x1", "y", "y0", *_spellings(quantities)])


def column_names(stem: str, size: int) -> list[str]:
    return [stem] if size == 1 else [f"{stem}{k}" for k in range(size)]


def _group(table: Table, stem: str, size: int) -> list[str]:
    """The columns that hold one quantity: `x`, or `x0, x1, ...`; none if it is absent."""
    if size == 1 and stem in table:
        return [stem]
    pattern = re.compile(rf"{stem}_?(\d+)")
    matches = [match for match in map(pattern.fullmatch, table.names) if match]
    numbered: dict[int, str] = {}
    for match in matches:
        if int(match[1]) in numbered:
            raise table.error(table.header_line, f"more than one column is named {match[0]!r}")
        numbered[int(match[1])] = match[0]
    from_zero, from_one = list(range(size)), list(range(1, size + 1))
    if sorted(numbered) == from_zero or (sorted(numbered) in ([], from_one) and stem not in table):
        return [numbered[k] for k in sorted(numbered)]
    found = listed([stem] * (stem in table) + list(numbered.values()))
    problem = (
        f"the model needs the columns {listed(column_names(stem, size))}, but there are {found}"
    )
    raise table.error(table.header_line, problem)


def _prediction_groups(
    table: Table, quantities: Collection[str], outputs: int
) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    spellings = _spellings(quantities)
    stems = {re.sub(r"_?\d+$", "", name) for name in table.names}.union(table.names)
    for stem in (stem for stem in spellings if stem in stems):
        size = outputs if spellings[stem] in ("mean", "var", "sd") else 1
        # sigma2 is a variance, unless it stands among sigma1 and the like.
        numbered = stem[-1].isdigit() and stem[:-1] + "1" in table
        if stem in quantities or (not numbered and _has_columns(table, stem, size)):
            groups[stem] = _group(table, stem, size)
    return {stem: names for stem, names in groups.items() if names}


def _has_columns(table: Table, stem: str, size: int) -> bool:
    return stem in table if size == 1 else f"{stem}1" in table or f"{stem}_1" in table


def read_log(
    table: Table,
    model: Model,
    quantities: tuple[str, ...],
    most_rows: int,
    decimal: str | None = None,
) -> Log:
    """With no `quantities` it is a bare stream; otherwise at least one must be there."""
    sizes = {"x": int(np.prod(input_shape(model))), "y": int(np.prod(outcome_shape(model)))}
    groups = {stem: _group(table, stem, size) for stem, size in sizes.items()}
    for stem, size in sizes.items():
        if not groups[stem]:
            table.place(column_names(stem, size)[0])
    groups |= _prediction_groups(table, quantities, sizes["y"])
    if quantities and len(groups) == 2:
        problem = f"there is no prediction to check; a {model.name} log needs one of the columns"
        present = f"and has {listed(table.labels)}"
        raise table.error(table.header_line, f"{problem} {', '.join(quantities)}, {present}")
    table.refuse_past(most_rows, f"for this {model.name} model")

    numeric = [name for names in groups.values() for name in names]
    names = numeric + [name for name in ("t", "stream") if name in table]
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
            if name not in whole and is_binary(model):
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
    spellings = _spellings(quantities)
    predictions = [
        Logged(
            spellings[stem],
            [table.labels[table.place(name)] for name in groups[stem]],
            columns,
            [formats[name] for name in groups[stem]],
        )
        for stem, columns in values.items()
        # Under a name such as "pred", nothing but 0 and 1 is a decision, and no probability.
        if not (spellings[stem] == "p" and stem in _PREDICTED.split() and _are_labels(columns))
    ]
    if quantities and not predictions:
        problem = "its predictions are all 0 or 1; log the probability of a 1 as p"
        raise table.error(table.header_line, problem)
    used = {"t", "stream", *groups["x"], *groups["y"]}
    used |= {normalised(label) for logged in predictions for label in logged.labels}
    ignored = [label for label in table.labels if label and normalised(label) not in used]
    input_formats = [formats[name] for stem in "xy" for name in groups[stem]]
    return Log(all_lines, xs, ys, predictions, input_formats, streams, ignored, table.comments)


def _are_labels(values: Floats) -> bool:
    return bool(np.isin(values, (0, 1)).all())


def _streams(
    table: Table, lines: Integers, extras: dict[str, Integers], labels: list[str]
) -> dict[str, Integers]:
    """The rows of each stream. A `t` column must count them from 0 or 1."""
    if len(labels) > _MOST_STREAMS:
        raise InputError(table.name, f"has more than {_MOST_STREAMS:,} streams, the limit")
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
