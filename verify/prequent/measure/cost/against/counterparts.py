"""Find in the old revision what FILE.py:NAME names in the working tree."""

import ast
from pathlib import Path

from ....engine.named import Named
from .trees import Trees


def counterpart(trees: Trees, address: str) -> Named | None:
    """It is in the same file, or else in one that has been moved since. This loads the former."""
    where, _, name = address.rpartition(":")
    if (place := trees.place_of(where)) is None:
        return None
    if (trees.old / place).is_file():
        same = Named.of(f"{trees.old / place}:{name}")
        if same.defines_its_name():
            return same
    gone = (
        f for f in trees.old.rglob("*.py") if not (trees.new / f.relative_to(trees.old)).exists()
    )
    homes = [file for file in gone if name.partition(".")[0] in _definitions(file)]
    homes = [file for file in homes if file.name == place.name] or homes
    return Named.of(f"{homes[0]}:{name}") if len(homes) == 1 else None


def why_not_to_borrow(trees: Trees, address: str) -> str:
    """Both sides may share an adapter that is new, but not what may be the learner itself."""
    where = address.rpartition(":")[0]
    if (place := trees.place_of(where)) is None:
        return ""
    if gone := sorted(_definitions(trees.old / place) - _definitions(trees.new / place)):
        cause = f"{place} has lost {gone[0]} since, so it may have been renamed"
    elif (trees.new / place).with_name("__init__.py").is_file():
        cause = "it is part of a package, whose code both sides would then share"
    else:
        return ""
    return (
        f"{address} is not in that revision, and {cause}. Write an adapter outside the package "
        "that works with both versions"
    )


def _definitions(file: Path) -> set[str]:
    """The classes and functions at its top level."""
    try:
        statements = ast.parse(file.read_bytes()).body
    except (OSError, SyntaxError, ValueError):
        return set()
    return {s.name for s in statements if isinstance(s, ast.ClassDef | ast.FunctionDef)}
