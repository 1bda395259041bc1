"""Options that several commands take, and the way they all end."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

if TYPE_CHECKING:
    from ..engine import Report
    from ..engine.runner import Progress

Json = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Write a JSON report.")]
Junit = Annotated[Path | None, typer.Option("--junit", metavar="FILE", help="Write JUnit XML.")]
Html = Annotated[
    Path | None, typer.Option("--html", metavar="FILE", help="Write a self-contained page.")
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same cases.")]
Deep = Annotated[bool, typer.Option("--deep", help="Try ten times as many cases.")]
Jobs = Annotated[int, typer.Option(min=1, help="Worker processes.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")
]
Decimal = Annotated[
    str | None, typer.Option(metavar="MARK", help="The file's decimal mark, if that is ambiguous.")
]
Pattern = Annotated[
    str | None,
    typer.Option("-k", metavar="PATTERN", help="Only ids or sources that contain or match this."),
]


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse before the work, not after it."""
    from prequent_reference.models import InputError

    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(str(path), "is already an input or another output of this command")
        taken.add(path.resolve())
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if path.is_dir() or not folder.is_dir():
            raise InputError(str(path), "is a folder" if path.is_dir() else f"{folder} is a file")
        if not os.access(path if path.exists() else folder, os.W_OK):
            raise InputError(str(path), "cannot be written: permission denied")


def write(path: Path, text: str) -> None:
    from prequent_reference.models import InputError

    from ..engine.files import write_whole

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, text)
    except OSError as error:
        raise InputError(str(path), f"cannot be written: {error.strerror}") from None


def conclude(
    work: Callable[["Progress"], "Report"],
    json: Path | None,
    junit: Path | None,
    html: Path | None,
    inputs: Iterable[Path | None] = (),
) -> NoReturn:
    """Do the work, show and write its report, and exit with its code."""
    from ..report import machine, terminal

    check_outputs((json, junit, html), inputs)
    with terminal.showing_progress() as progress:
        report = work(progress)
    try:
        if json:
            write(json, machine.to_json(report))
        if junit:
            write(junit, machine.to_junit(report))
        if html:
            from ..report.html import to_html

            write(html, to_html(report))
    finally:
        terminal.show(report)
    raise typer.Exit(report.exit_code)
