"""A learner's log, or a bare stream: inputs, outcomes, and what was predicted."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from prequent_reference.models.validation import Floats, InputError, Integers

from ..spaces.base import Rows, Space
from .cells import Format, Numbers
from .log_columns import PREDICTED, group, prediction_groups, required_group, spellings
from .table import Table, listed, normalised

_MOST_STREAMS = 10_000
_MISSING = frozenset({"", "na", "n/a", "#n/a", "null", "none", "missing"})


@dataclass(frozen=True)
class Layout:
    """All that the reader knows of a model.

    `quantities` are the predictions that a log may have, each with its number of columns. With
    none, the file is a bare stream.
    """

    name: str
    x_space: Space
    y_space: Space
    quantities: Mapping[str, int]
    most_rows: int


@dataclass(frozen=True, eq=False)
class Logged:
    """The columns that hold one predicted quantity, such as the mean, the sd or the loss."""

    quantity: str
    labels: list[str]
    values: Floats
    formats: list[Format]


@dataclass(frozen=True, eq=False)
class Log:
    """`input_formats` has an entry for each column of x, and then of y."""

    lines: Integers
    xs: Rows
    ys: Floats
    predictions: list[Logged]
    input_formats: list[Format]
    streams: dict[str, Integers]
    ignored: list[str]
    comments: int


class _Cells:
    """The columns that a log's reader needs, as numbers, with the format of each."""

    def __init__(self, table: Table, layout: Layout, decimal: str | None) -> None:
        self.table, self.layout, self.numbers = table, layout, Numbers(table, decimal)
        self.formats: dict[str, Format] = {}
        self.stream_labels: dict[str, int] = {}

    def read(
        self, inputs: list[str], others: list[str], scored: list[str]
    ) -> tuple[Integers, dict[str, Rows]]:
        """Each row's line, and the columns. `others` are the outcomes and the predictions.

        The `scored` among those are the outcomes and losses, which a gap may leave empty.
        """
        numeric = inputs + others
        names = numeric + [name for name in ("t", "stream") if name in self.table]
        whole = {"t", *(inputs if self.layout.x_space.is_discrete else ())}
        all_lines, parts = [], {name: list[Rows]() for name in names}
        for lines, columns in self.table.chunks(names):
            self.numbers.settle(lines, columns[: len(numeric)])
            all_lines.append(np.array(lines))
            for name, cells in zip(names, columns, strict=True):
                if name == "stream":
                    parts[name].append(self._streams(lines, cells))
                    continue
                cells = self._spelt_out(cells, name in scored) if name in others else cells
                convert = self.numbers.integers if name in whole else self.numbers.floats
                parts[name].append(convert(name, lines, cells))
                self.formats[name] = self.formats.get(name, Format()).seeing(self.numbers, cells)
        return np.concatenate(all_lines), {name: np.concatenate(parts.pop(name)) for name in names}

    def _spelt_out(self, cells: list[str], may_be_gap: bool) -> list[str]:
        space = self.layout.y_space
        words = dict.fromkeys(_MISSING, "nan") if space.has_gaps and may_be_gap else space.words
        return [words.get(cell.lower(), cell) for cell in cells] if words else cells

    def _streams(self, lines: list[int], cells: list[str]) -> Integers:
        if "" in cells:
            raise self.table.error(lines[cells.index("")], "column stream: the cell is empty")
        labels = self.stream_labels
        return np.array([labels.setdefault(cell, len(labels)) for cell in cells])


def read_log(table: Table, layout: Layout, decimal: str | None = None) -> Log:
    x_names, y_names = _names(table, layout.x_space, "x"), _names(table, layout.y_space, "y")
    groups = prediction_groups(table, layout.quantities)
    if layout.quantities and not groups:
        problem = f"there is no prediction to check; a {layout.name} log needs one of the columns"
        present = f"and has {listed(table.labels)}"
        raise table.error(table.header_line, f"{problem} {', '.join(layout.quantities)}, {present}")
    table.refuse_past(layout.most_rows, f"for this {layout.name} model")

    cells = _Cells(table, layout, decimal)
    predicted = [name for names in groups.values() for name in names]
    quantity_of = spellings(layout.quantities)
    losses = [names[0] for stem, names in groups.items() if quantity_of[stem] in ("loss", "logp")]
    inputs = [name for name in x_names if name]
    lines, columns = cells.read(inputs, y_names + predicted, y_names + losses)

    def side_by_side(names: list[str]) -> Rows:
        present = [columns.pop(name) if name else np.zeros(len(lines)) for name in names]
        return np.column_stack(present or [np.zeros((len(lines), 0))])

    def validated(stem: str, space: Space, names: list[str]) -> Rows:
        try:
            values = side_by_side(names).reshape(len(lines), *space.shape)
            return space.rows(stem, space.restored(values))
        except InputError as error:
            raise table.error(lines[error.row or 0], f"{error.argument}: {error.problem}") from None

    xs, ys = validated("x", layout.x_space, x_names), validated("y", layout.y_space, y_names)
    predictions = []
    for stem, names in groups.items():
        values, labels = side_by_side(names), [table.labels[table.place(name)] for name in names]
        # Under a name such as "pred", nothing but 0 and 1 is a decision, and no probability.
        if not (quantity_of[stem] == "p" and stem in PREDICTED and _are_labels(values)):
            formats = [cells.formats[name] for name in names]
            predictions.append(Logged(quantity_of[stem], labels, values, formats))
    if layout.quantities and not predictions:
        problem = "its predictions are all 0 or 1; log the probability of a 1 as p"
        raise table.error(table.header_line, problem)
    used = {"t", "stream", *x_names, *y_names}
    used |= {normalised(label) for logged in predictions for label in logged.labels}
    return Log(
        lines=lines,
        xs=xs,
        ys=np.asarray(ys, dtype=float),
        predictions=predictions,
        input_formats=[cells.formats.get(name, Format()) for name in x_names + y_names],
        streams=_streams(table, lines, columns, list(cells.stream_labels)),
        ignored=[label for label in table.labels if label and normalised(label) not in used],
        comments=table.comments,
    )


def _names(table: Table, space: Space, stem: str) -> list[str]:
    """The column of each entry of a value; "" for one that the log may leave out, and does."""
    names = []
    for part, size in space.columns(stem).items():
        is_optional = part in space.optional_columns
        names += (
            (group(table, part, size) or [""] * size)
            if is_optional
            else required_group(table, part, size)
        )
    return names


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
