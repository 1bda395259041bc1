"""Find the header of a delimited file, and hand out its cells with their line numbers."""

import csv
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TextIO

from prequent_reference.models import InputError

_DELIMITERS = ",;\t| "
_PREAMBLE, _CHUNK = 100, 20_000


def normalised(name: str) -> str:
    """Case, spacing and a comment mark make no difference to a column's name."""
    return re.sub(r"[\s_-]+", "_", name.strip().lstrip("#").strip().casefold())


@contextmanager
def _text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open("rb") as raw:
            encoding = json.detect_encoding(raw.read(4))
        with path.open(encoding=encoding, errors="backslashreplace", newline="") as text:
            yield text
    except OSError as error:
        raise InputError(str(path), f"cannot be read: {error.strerror}") from None


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", cell.strip()))


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    header_line: int
    labels: tuple[str, ...]

    @classmethod
    def open(cls, path: Path, wanted: Sequence[str]) -> Self:
        """The header is the first line that names the most of the `wanted` columns."""
        with _text(path) as text:
            opening = list(itertools.islice(text, _PREAMBLE))
        if any("\0" in line for line in opening):
            raise InputError(str(path), "is not a text file; save it as CSV")
        keys, candidates = {normalised(name) for name in wanted}, []
        for number, line in enumerate(opening, start=1):
            for delimiter in _DELIMITERS:
                reader = csv.reader(
                    [line.lstrip("# ")[:100_000]], delimiter=delimiter, skipinitialspace=True
                )
                cells = [cell.strip() for cell in next(reader, [])]
                named = [cell for cell in cells if cell and not is_number(cell)]
                found = len(keys & set(map(normalised, cells)))
                # A title may mention a column too, but is not cut by a real delimiter.
                merit = found, delimiter != " " and len(cells) > 1, len(named), -number
                candidates.append((merit, cls(path, delimiter, number, tuple(cells))))
        if not candidates or not any(max(candidates, key=lambda pair: pair[0])[1].labels):
            raise InputError(str(path), "is empty")
        return max(candidates, key=lambda pair: pair[0])[1]

    @property
    def names(self) -> list[str]:
        return [normalised(label) for label in self.labels]

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line}", problem)

    def place(self, name: str) -> int:
        places = [i for i, known in enumerate(self.names) if known == normalised(name)]
        exact = [i for i in places if self.labels[i] == name]
        if len(places) == 1 or len(exact) == 1:
            return (exact or places)[0]
        if places:
            raise self.error(self.header_line, f"more than one column is named {name!r}")
        known = ", ".join(filter(None, self.labels))
        raise self.error(self.header_line, f"no column is named {name!r}; the columns are {known}")

    def refuse_past(self, rows: int, why: str) -> None:
        """Counting lines is much quicker than reading them."""
        with _text(self.path) as text:
            body = itertools.islice(text, self.header_line, None)
            filled = (line for line in body if line.strip(_DELIMITERS + "\r\n"))
            if next(itertools.islice(filled, rows, None), None) is not None:
                raise InputError(str(self.path), f"has more than {rows:,} rows, the limit {why}")

    def chunks(self, names: Sequence[str]) -> Iterator[tuple[list[int], list[list[str]]]]:
        """Line numbers, and the cells of each named column. Blanks and comments are left out."""
        places = [self.place(name) for name in names]
        records, empty = self._records(max(places) + 1), True
        while chunk := list(itertools.islice(records, _CHUNK)):
            empty = False
            yield (
                [line for line, _ in chunk],
                [[row[i].strip() for _, row in chunk] for i in places],
            )
        if empty:
            raise InputError(str(self.path), "has no rows below its header")

    def _records(self, needed: int) -> Iterator[tuple[int, list[str]]]:
        width = len(self.labels)
        with _text(self.path) as text:
            body = itertools.islice(text, self.header_line, None)
            reader = csv.reader(body, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            line = self.header_line + 1
            try:
                for row in reader:
                    if len(row) == width and row[0] and row[0][0] != "#":
                        yield line, row
                    elif "".join(row).strip(" \t\x1a") and not self._is_comment(row):
                        if "".join(row[width:]).strip() or len(row) < needed:
                            raise self.error(
                                line, f"has {len(row)} fields, but the header has {width}"
                            )
                        yield line, row
                    line = self.header_line + reader.line_num + 1
            except csv.Error as error:
                raise self.error(line, f"bad quoting: {error}") from None

    def _is_comment(self, row: list[str]) -> bool:
        """A label may begin with #, so a full row is a comment only if a space follows it."""
        return row[0].startswith("#") and (len(row) != len(self.labels) or row[0][1:2] in (" ", ""))
