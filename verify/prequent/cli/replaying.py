"""Run a saved case again, whichever command saved it."""

import inspect
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from prequent_reference.models import InputError

from .. import claims
from ..engine import Claim, Report, Result
from ..engine.runner import consult, run
from ..engine.saved import SavedCase
from ..engine.search import rerun
from ..engine.task import Author, Task
from ..gate import logs, running

_AUTHORS = {"learner": Author.LEARNER, "file": Author.USER}


def code_of(saved: SavedCase, learner: str | None) -> str | None:
    """The user's learner or file of claims that the case runs, if any."""
    kind = saved.origin.get("kind")
    if kind != "learner":
        if learner:
            raise InputError("--learner", "this case is not one of a learner, so none would be run")
        return str(saved.origin.get("path")) if kind == "file" else None
    if not (address := learner or saved.origin.get("learner")):
        problem = "the case was made by an unnamed function; give --learner FILE.py:NAME"
        raise InputError("learner", problem)
    return str(address)


def replay(path: Path, saved: SavedCase, code: str | None, timeout: float) -> Report:
    running_what = f"{saved.id} on {code or 'the numbers in the case'}"
    print(f"Replaying {running_what}", file=sys.stderr, flush=True)
    author = _AUTHORS.get(str(saved.origin.get("kind")), Author.HARNESS)
    if code:
        consult(code, partial(_check_fit, path, saved, code), timeout)
    else:
        _check_fit(path, saved, code)
    task = Task(saved.id, "", partial(_rerun, saved, code), author)
    report = run("replay", [task], {"case": str(path), "code": code}, timeout=timeout, save_to=None)
    return replace(report, scope=(f"Replayed {running_what}: one case, and no search.",))


def _claim(saved: SavedCase, code: str | None) -> Claim:
    kind = saved.origin.get("kind")
    if kind == "learner":
        return running.find(saved.id, saved.origin, str(code))
    find = logs.find if kind == "trace" else claims.find
    return find(saved.id, saved.origin)


def _check_fit(path: Path, saved: SavedCase, code: str | None) -> None:
    claim = _claim(saved, code)
    try:
        inspect.signature(claim.sides).bind(**saved.arguments)
    except TypeError as error:
        raise InputError(str(path), f"does not fit {saved.id}: {error}") from None


def _rerun(saved: SavedCase, code: str | None) -> Result:
    return rerun(_claim(saved, code), saved.origin, saved.arguments, from_file=True)
