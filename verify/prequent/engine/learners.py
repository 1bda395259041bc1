"""Find a user's `make(model)`, here or in a worker."""

import importlib
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, Self, cast

from prequent_reference.models import InputError, Model

from .files import Script
from .search import describe_error


@dataclass(frozen=True)
class Maker:
    """`address` is FILE.py:NAME or package.module:NAME, if there is one that a replay can use."""

    address: str | None
    source: Script | Callable[[Any], Any] | None

    @classmethod
    def of(cls, make: str | Callable[[Any], Any]) -> Self:
        if callable(make):
            return cls(_address_of(make), make)
        where, _, name = str(make).rpartition(":")
        if not (where and name):
            raise InputError(
                "learner", f"expected FILE.py:NAME or package.module:NAME, got {make!r}"
            )
        maker = cls(make, Script.read(where) if where.endswith(".py") else None)
        maker.resolve()
        return maker

    def resolve(self) -> Callable[[Any], Any]:
        if callable(self.source):
            return self.source
        where, _, name = str(self.address).rpartition(":")
        module = self.source.module() if self.source else _import(where)
        try:
            found: Any = reduce(getattr, name.split("."), module)
        except AttributeError:
            own = [
                k
                for k, v in vars(module).items()
                if getattr(v, "__module__", "") == module.__name__
            ]
            raise InputError(
                where, f"has no {name!r}; it defines {', '.join(own) or 'nothing'}"
            ) from None
        if not callable(found):
            raise InputError(str(self.address), "must be a class or a function of the model")
        return cast(Callable[[Any], Any], found)

    def __call__(self, model: Model) -> Any:
        return self.resolve()(model)


def _import(name: str) -> Any:
    if "" not in sys.path:
        sys.path.append("")
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise InputError(name, f"failed to import: {describe_error(error)}") from None


def _address_of(make: Callable[[Any], Any]) -> str | None:
    name, module = getattr(make, "__qualname__", "<"), inspect.getmodule(make)
    file = getattr(module, "__file__", None)
    if "<" in name or module is None or not str(file).endswith(".py"):
        return None
    path = Path(str(file)).resolve()
    local = path.is_relative_to(Path.cwd()) and "site-packages" not in path.parts
    if module.__package__ and (path.parent / "__init__.py").exists():
        return f"{module.__name__}:{name}"
    return f"{path.relative_to(Path.cwd()) if local else path}:{name}"
