"""Collect claims, from the package or from a user's file, and audit them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, wraps
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from typing import Any

from prequent_reference.models import InputError

from ..engine import Claim, Comparison, Report, Result, Verdict
from ..engine.claim import comparisons_in
from ..engine.journal import calling
from ..engine.runner import Progress, consult, run
from ..engine.saved import SAVE_TO
from ..engine.scripts import Script
from ..engine.search import search
from ..engine.task import TIMEOUT, Author, Task, matches


def _claims_in(module: ModuleType) -> list[Claim]:
    """Claims bound to a name at the top level, alone or in a list, tuple or dict."""
    found: dict[int, Claim] = {}
    for value in vars(module).values():
        items = list(value.values()) if isinstance(value, dict) else value
        for item in items if isinstance(items, list | tuple) else [items]:
            if isinstance(item, Claim):
                found[id(item)] = item
    return list(found.values())


def paper_claims() -> list[Claim]:
    """Those of every module here. They are imported on demand, since most load the compiler."""
    topics = [module.name for module in iter_modules([str(Path(__file__).parent)])]
    return [c for topic in topics for c in _claims_in(import_module(f".{topic}", __package__))]


def _collect(script: Script | None) -> dict[str, Claim]:
    claims = paper_claims() if script is None else _claims_in(script.module())
    where = "the package" if script is None else script.path
    if not claims:
        raise InputError(where, "defines no pq.Claim at its top level")
    if repeated := [name for name, n in Counter(c.id for c in claims).items() if n > 1]:
        raise InputError(where, f"has more than one claim with the id {repeated[0]!r}")
    return {claim.id: claim if script is None else _watched(claim) for claim in claims}


def _watched(claim: Claim) -> Claim:
    """A user's claim, with its calls marked for the supervisor. Its sides may be a generator."""

    @wraps(claim.sides)
    def sides(**case: Any) -> Iterator[Comparison]:
        with calling("sides"):
            comparisons = comparisons_in(claim.sides(**case))
        while True:
            with calling("sides"):
                comparison = next(comparisons, None)
            if comparison is None:
                return
            yield comparison

    return replace(claim, sides=sides)


def _sources(script: Script | None) -> dict[str, str]:
    return {name: claim.source for name, claim in _collect(script).items()}


def find(name: str, origin: dict[str, Any]) -> Claim:
    """The claim that a saved case belongs to."""
    if origin.get("kind") not in ("paper", "file"):
        raise InputError("origin", f"unknown kind {origin.get('kind')!r}")
    claims = _collect(Script.read(str(origin.get("path"))) if origin["kind"] == "file" else None)
    if name not in claims:
        raise InputError("id", f"there is no claim {name!r} in {origin.get('path', 'the package')}")
    return claims[name]


def _search(script: Script | None, name: str, seed: int, deep: bool) -> Result:
    origin = {"kind": "paper"} if script is None else {"kind": "file", "path": script.path}
    return search(_collect(script)[name], origin, seed, deep)


def audit(
    pattern: str | None = None,
    file: str | Path | None = None,
    *,
    seed: int = 0,
    deep: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    timeout: float | None = TIMEOUT,
    save_to: str | Path | None = SAVE_TO,
    progress: Progress | None = None,
) -> Report:
    """Search for counterexamples to the paper's claims, or to your own.

    Args:
        pattern: Only claims whose id or source contains this. Shell wildcards work.
        file: A Python file with `Claim`s at its top level, to audit in place of the paper.
        seed: The same seed gives the same cases.
        deep: Try ten times as many cases.
        jobs, scheduler: Use this many processes, or the Dask cluster at this address.
        timeout: The seconds that one call into your code may take; None for no limit.
        save_to: The folder for failing cases; None saves nothing.
        progress: Called with the number of claims done, their total, and the new results.

    Returns:
        A `Report` with one result for each claim.
    """
    script = None if file is None else Script.read(file)
    if script is None:
        author, sources = Author.HARNESS, _sources(None)
    else:
        author, sources = Author.USER, consult(script.path, partial(_sources, script), timeout)
    tasks = [
        Task(name, source, partial(_search, script, name, seed, deep), author)
        for name, source in sources.items()
        if matches(pattern, name, source)
    ]
    settings = {"pattern": pattern, "file": script and script.path, "seed": seed, "deep": deep}
    where: dict[str, Any] = {"jobs": jobs, "scheduler": scheduler, "timeout": timeout}
    report = run("audit", tasks, settings, save_to=save_to, progress=progress, **where)
    judged = sum(r.verdict not in (Verdict.SKIPPED, Verdict.UNDECIDED) for r in report.results)
    scope = f"Both sides were compared for {judged} of the {len(sources)} claims in "
    return replace(report, scope=(scope + ("the package." if script is None else f"{file}."),))
