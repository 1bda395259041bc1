"""Reading and writing users' files: saved cases, and Python source."""

import hashlib
import json
import os
import re
import sys
import types
import uuid
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from prequent_reference.models import InputError

from .codec import decode
from .comparison import Verdict
from .result import FORMAT, Result
from .search import describe_error

SAVE_TO = ".prequent"


def write_whole(path: Path, text: str) -> None:
    """Either the whole text is there afterwards, or the old file is."""
    if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
        path.write_text(text, encoding="utf-8")
        return
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(str(path), f"cannot be read: {error.strerror}") from None


def save_failure(result: Result, folder: str | Path | None) -> Result:
    """Keep the case of a result that went wrong, and note where."""
    failed = result.verdict in (Verdict.VIOLATED, Verdict.UNDECIDED)
    if folder is None or result.case is None or not failed:
        return result
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", result.id).lstrip(".")[:100]
    if name != result.id:
        name += "-" + hashlib.sha256(result.id.encode()).hexdigest()[:8]
    path = Path(folder) / f"{name}.json"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, json.dumps(result.case, indent=1) + "\n")
    except OSError as error:
        return replace(result, detail=f"{result.detail}\nnot saved to {path}: {error.strerror}")
    return replace(result, saved=str(path))


def load_case(path: Path) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The claim's id, its origin and the arguments."""
    try:
        saved = json.loads(read_bytes(path))
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(str(path), f"is not valid JSON: {error}") from None
    if isinstance(saved, dict) and saved.get("format", FORMAT) != FORMAT:
        problem = f"has format {saved['format']!r}, and this release reads format {FORMAT}"
        raise InputError(str(path), problem)
    for key, kind in {"format": int, "id": str, "origin": dict, "arguments": dict}.items():
        if not isinstance(saved, dict) or not isinstance(saved.get(key), kind):
            raise InputError(str(path), f'is not a saved case: it has no valid "{key}"')
    try:
        return saved["id"], saved["origin"], decode(saved["arguments"])
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(str(path), f"holds a bad case: {error}") from None


@dataclass(frozen=True)
class Script:
    """A user's Python file. Its text travels with it, so that a worker needs no copy."""

    path: str
    source: bytes

    @classmethod
    def read(cls, path: str | Path) -> Self:
        return cls(str(path), read_bytes(Path(path)))

    def module(self) -> types.ModuleType:
        return _execute(self)


@cache
def _execute(script: Script) -> types.ModuleType:
    path = Path(script.path).resolve()
    # Registered under a name, so that the classes it defines can be pickled.
    name = "prequent_script_" + hashlib.sha256(script.source).hexdigest()[:12]
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = os.fspath(path)
    if (folder := os.fspath(path.parent)) not in sys.path:
        sys.path.insert(0, folder)
    try:
        exec(compile(script.source, script.path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(script.path, f"failed to load: {describe_error(error)}") from None
    return module
