"""Make a process import the repository's code from one tree, however the project is installed."""

import sys
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

# Where projects keep their packages.
_LAYOUTS = ("", "src", "lib", "python")
# Build tools write these, so no revision has them, and they take no time.
_GENERATED = ("_version", "__version__", "version")


@dataclass(frozen=True)
class Trees:
    """The working tree, and the copy of the old revision."""

    new: Path
    old: Path

    @cached_property
    def _environments(self) -> list[Path]:
        names = ("stdlib", "purelib", "platlib")
        return [Path(sysconfig.get_path(name)).resolve() for name in names]

    def place_of(self, path: str | Path) -> Path | None:
        """Its path within the working tree. A virtual environment that is kept there is no part."""
        real = Path(path).resolve()
        installed = "site-packages" in real.parts or any(
            map(real.is_relative_to, self._environments)
        )
        inside = real.is_relative_to(self.new) and not real.is_relative_to(self.old)
        return real.relative_to(self.new) if inside and not installed else None


def _is_module(folder: Path, name: str) -> bool:
    return (folder / name / "__init__.py").is_file() or (folder / f"{name}.py").is_file()


def _locations(spec: ModuleSpec) -> list[str]:
    """Its folders if it is a package, or else its file."""
    if spec.submodule_search_locations is not None:
        return list(spec.submodule_search_locations)
    return [str(spec.origin)] if spec.has_location else []


class Redirection:
    """A finder that goes first, and takes each of the repository's packages from `tree`.

    Attributes:
        displaced: For each package that it took, where it would otherwise have come from.
    """

    def __init__(self, trees: Trees, tree: Path) -> None:
        self.trees, self.tree = trees, tree
        self.displaced: dict[str, list[str]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        top = name.partition(".")[0]
        if path is not None:
            return self._submodule(name, path) if top in self.displaced else None
        if name in sys.stdlib_module_names:
            return None
        usual = self._usual(name)
        locations = _locations(usual) if usual else []
        places = [place for place in map(self.trees.place_of, locations) if place is not None]
        if places and self.tree == self.trees.new:
            return None
        folders = [self.tree / folder for folder in self._folders(name, places, usual)]
        found = PathFinder.find_spec(name, [str(f) for f in folders if _is_module(f, name)])
        if found is None and usual and places and usual.origin is None:
            found = self._namespace(name, locations)
        if found is None and places:
            raise ModuleNotFoundError(f"{name!r} is not in the old revision", name=name)
        if found is not None:
            self.displaced[name] = locations
        return found

    def _usual(self, name: str) -> ModuleSpec | None:
        finders = (finder for finder in sys.meta_path if finder is not self)
        return next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)

    def _folders(self, name: str, places: list[Path], usual: ModuleSpec | None) -> Iterator[Path]:
        """Where to look, within a tree. The layout may have changed since the revision."""
        yield from (place.parent for place in places)
        if usual is None:  # It may have been deleted since.
            yield from (p for p in map(self.trees.place_of, sys.path) if p is not None)
        # An installed copy of one of the repository's packages is neither version.
        is_copy = any(_is_module(self.trees.new / layout, name) for layout in _LAYOUTS)
        if places or is_copy or usual is None:
            yield from map(Path, _LAYOUTS)

    def _namespace(self, name: str, locations: list[str]) -> ModuleSpec:
        spec = ModuleSpec(name, None, is_package=True)
        places = ((location, self.trees.place_of(location)) for location in locations)
        spec.submodule_search_locations = [
            location if place is None else str(self.tree / place) for location, place in places
        ]
        return spec

    def _submodule(self, name: str, path: Sequence[str]) -> ModuleSpec | None:
        """Only from its package's own folders: an editable install may map it by name."""
        if found := PathFinder.find_spec(name, path):
            return found
        top, *inner = name.split(".")
        homes = [
            *map(Path, self.displaced[top]),
            *(self.trees.new / layout / top for layout in _LAYOUTS),
        ]
        for home in homes if inner[-1] in _GENERATED else ():
            if (file := Path(home, *inner).with_suffix(".py")).is_file():
                return spec_from_file_location(name, file)
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def is_generated(path: Path) -> bool:
    return path.stem in _GENERATED
