"""Progress on stderr, then one table on stdout."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..engine import Report, Result, Verdict
from ..engine.runner import Progress
from .cells import cells, headings, own_table

_COLOURS = {
    Verdict.HOLDS: "green",
    Verdict.VIOLATED: "bold red",
    Verdict.REFUTED: "cyan",
    Verdict.UNDECIDED: "yellow",
    Verdict.SKIPPED: "dim",
}


def console() -> Console:
    # A log has no width, and wrapped names cannot be searched for.
    width = None if sys.stdout.isatty() else 240
    return Console(width=width, markup=False, highlight=False, emoji=False)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A bar on a terminal; in a log, a line for each finished task."""
    errors = Console(stderr=True, markup=False, highlight=False, emoji=False)
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    hidden = not errors.is_terminal
    with progress.Progress(*columns, console=errors, transient=True, disable=hidden) as bar:
        task = bar.add_task("starting", total=None)

        def advance(done: int, total: int, results: Sequence[Result]) -> None:
            bar.update(task, completed=done, total=total, description=results[-1].id)
            if hidden:
                print(f"[{done}/{total}] {results[-1].id}", file=sys.stderr, flush=True)

        yield advance


def new_table(names: Sequence[str], text_columns: int) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, name in enumerate(names):
        table.add_column(name, justify="left" if place < text_columns else "right", overflow="fold")
    return table


def _ledger(report: Report) -> Table:
    if own := own_table(report):
        table = new_table(own["headings"], text_columns=1)
        for row in own["rows"]:
            table.add_row(*map(Text, row))
        return table
    table = new_table(headings(report), text_columns=3)
    for result in report.results:
        row = [Text(cell) for cell in cells(report, result)]
        row[2].stylize(_COLOURS[result.verdict])
        table.add_row(*row)
    return table


def show(report: Report) -> None:
    out = console()
    out.print(_ledger(report))
    if own_table(report):
        out.print("\n" + report.results[0].detail, soft_wrap=True)
        return
    notes = [
        f"{result.id}: {result.detail}"
        for result in report.results
        if result not in report.failures
        and (result.verdict == Verdict.SKIPPED or result.figures.get("notable"))
    ]
    unfinished = not report.complete
    failures = [r for r in report.failures if not (unfinished and r.case is None and not r.cases)]
    if report.command == "replay":
        failures = report.results
    for block in ["\n".join(notes), *map(str, failures), report.summary()]:
        if block:
            out.print("\n" + block, soft_wrap=True)
