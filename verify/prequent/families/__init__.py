"""All that the harness knows of each model, one file a model.

A file here defines a `Family[SomeModel]`, and is found with no list to edit. `common` has what they
are made of, and `own` makes a family from a user's formula.
"""

from importlib import import_module
from pkgutil import iter_modules

from .choice import Choice, ModelLike, family_of
from .common.family import Family

for _module in iter_modules(__path__, f"{__name__}."):
    import_module(_module.name)

__all__ = ["Choice", "Family", "ModelLike", "family_of"]
