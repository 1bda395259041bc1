"""Collect claims, from the package or from a user's file, and audit them."""

from collections import Counter
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from prequent_reference.models import InputError

from ..engine import Claim, Report, Result
from ..engine.files import SAVE_TO, Script
from ..engine.runner import Progress, Task, matches, run
from ..engine.search import search

# In the order of the table. They are imported on demand, since most of them load the compiler.
_TOPICS = (
    "sampler",
    "learners",
    "telescoping",
    "real_data",
    "regret",
    "penalty",
    "stability",
    "gibbs_bounds",
    "sequence_bounds",
    "transport",
    "gp_identities",
    "gp_bounds",
    "errata",
)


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
    return [c for topic in _TOPICS for c in _claims_in(import_module(f".{topic}", __package__))]


def _collect(script: Script | None) -> dict[str, Claim]:
    claims = paper_claims() if script is None else _claims_in(script.module())
    where = "the package" if script is None else script.path
    if not claims:
        raise InputError(where, "defines no pq.Claim at its top level")
    if repeated := [name for name, n in Counter(c.id for c in claims).items() if n > 1]:
        raise InputError(where, f"has more than one claim with the id {repeated[0]!r}")
    return {claim.id: claim for claim in claims}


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
    save_to: str | Path | None = SAVE_TO,
    progress: Progress | None = None,
) -> Report:
    """Search the paper's claims, or those in `file`, whose id or source matches `pattern`."""
    script = None if file is None else Script.read(file)
    tasks = [
        Task(claim.id, claim.source, partial(_search, script, claim.id, seed, deep))
        for claim in _collect(script).values()
        if matches(pattern, claim.id, claim.source)
    ]
    settings = {"pattern": pattern, "file": script and script.path, "seed": seed, "deep": deep}
    return run(
        "audit", tasks, settings, jobs=jobs, scheduler=scheduler, save_to=save_to, progress=progress
    )
