"""Learners that the gate must pass, and learners that it must fail.

A faulty learner is a right one with one thing changed, and its docstring says what. Each module
here lists its own in `RIGHT` and `FAULTY`.
"""

from importlib import import_module
from pkgutil import iter_modules

from .specimen import Specimen

_MODULES = [import_module(module.name) for module in iter_modules(__path__, f"{__name__}.")]
RIGHT = tuple(specimen for module in _MODULES for specimen in getattr(module, "RIGHT", ()))
FAULTY = tuple(specimen for module in _MODULES for specimen in getattr(module, "FAULTY", ()))

__all__ = ["FAULTY", "RIGHT", "Specimen"]
