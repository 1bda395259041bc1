"""Dates into seconds since 1970. An order of day and month is shown by the data, never guessed."""

import re
from collections.abc import Sequence

import numpy as np

from prequent_reference.models.validation import Floats

from .table import Table, as_seen

ORDERS = ("day-first", "month-first")
_NUMERIC = re.compile(r"(\d{1,2})([./-])\s?(\d{1,2})\2\s?(\d{4}|\d{2})(\s.*|T.*)?")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_OTHER = re.compile(
    rf"\d{{4}}([/-]\d{{1,2}}\b|\.\d{{1,2}}\.).*|.*\b({_MONTH})[a-z]*\b.*\d.*", re.IGNORECASE
)
_COMPACT = re.compile(r"(1[6-9]|2[01])\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
# An offset as JavaScript and calendars write it. pandas would reverse its sign, as POSIX does.
_OFFSET = re.compile(r" ?\(?(?:GMT|UTC?) ?([-+\u2212])(\d\d??):?(\d\d)?\)?(?!\d)( \(.*\))?")


def _with_plain_offset(cell: str) -> str:
    return _OFFSET.sub(
        lambda found: f" {'+' if found[1] == '+' else '-'}{found[2]:0>2}{found[3] or '00'}", cell
    )


def are_dates(cells: Sequence[str]) -> bool:
    first = as_seen(cells[0])
    return bool(_NUMERIC.fullmatch(first) or _OTHER.fullmatch(first)) or all(
        map(_COMPACT.fullmatch, cells)
    )


def _seconds(cells: Sequence[str]) -> Floats:
    import pandas as pd

    texts = pd.Series(cells)
    times = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    seconds = np.array((times - pd.Timestamp(0, tz="UTC").as_unit("s")).dt.total_seconds())
    # Only a leading year or a month's name leaves nothing to guess.
    rest = texts[np.isnan(seconds)]
    rest = rest[
        rest.str.contains(rf"^\d{{4}}\D(?:0?\d|1[0-2])\D|(?:{_MONTH}).*\d{{4}}", case=False)
    ]
    times = pd.to_datetime(rest, format="mixed", errors="coerce", utc=True)
    seconds[rest.index] = (times - pd.Timestamp(0, tz="UTC").as_unit("s")).dt.total_seconds()
    return seconds


def seconds_of(
    table: Table, name: str, lines: Sequence[int], cells: Sequence[str], order: str | None
) -> Floats:
    cells = [_with_plain_offset(as_seen(cell)) for cell in cells]
    parts = [_NUMERIC.fullmatch(cell) for cell in cells]
    for line, cell, part in zip(lines, cells, parts, strict=True):
        if not re.search(r"\d{4}", cell) and (part or _OTHER.fullmatch(cell)):
            raise table.error(
                line, f"column {name}: {cell!r} does not say its century; write the year in full"
            )

    def reading(day: int, month: int) -> Floats:
        return _seconds(
            [
                f"{p[4]}-{p[month]:0>2}-{p[day]:0>2}{p[5] or ''}" if p else cell
                for cell, p in zip(cells, parts, strict=True)
            ]
        )

    readings = {"day-first": (1, 3), "month-first": (3, 1)}
    options = [
        reading(*readings[o]) for o in ([order] if order else ORDERS if any(parts) else ORDERS[:1])
    ]
    valid = [seconds for seconds in options if not np.isnan(seconds).any()]
    if not valid:
        row = int(np.argmax(np.isnan(min(options, key=lambda seconds: np.isnan(seconds).sum()))))
        raise table.error(
            lines[row], f"column {name}: {cells[row]!r} is not a date like the others"
        )
    if len(differing := np.flatnonzero(valid[0] != valid[-1])):
        problem = (
            "could have the day or the month first; give --dates day-first or --dates month-first"
        )
        raise table.error(lines[differing[0]], f"column {name}: {cells[differing[0]]!r} {problem}")
    return valid[0]
