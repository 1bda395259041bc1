"""Load a user's Python file."""

import hashlib
import os
import sys
import types
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from prequent_reference.models.validation import InputError

from .errors import describe_error
from .files import read_bytes
from .journal import calling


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
        with calling("loading it"):
            exec(compile(script.source, script.path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(script.path, f"failed to load: {describe_error(error)}") from None
    return module
