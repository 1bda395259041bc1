"""Make a process import the repository's code from one tree, however the project is installed."""

import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

from .trees import Trees

# Build tools write these, so no revision has them, and they take no time.
_GENERATED = ("_version", "__version__", "version")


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
        if usual and usual.origin is None and (found := self._namespace(name, locations)):
            self.displaced[name] = [where for where in locations if self.trees.place_of(where)]
            return found
        folders = [self.tree / folder for folder in self._folders(name, places, usual)]
        found = self._same_file(usual) or PathFinder.find_spec(
            name, [str(folder) for folder in folders if _is_module(folder, name)]
        )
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
        if places or usual is None:
            yield from self.trees.package_folders
        else:  # An installed copy of one of the repository's packages is neither version.
            sources = self.trees.sources_of(name)
            yield from sources if any(_is_module(self.trees.new / f, name) for f in sources) else ()

    def _same_file(self, usual: ModuleSpec | None) -> ModuleSpec | None:
        """An editable install may map a name to a folder that is called something else."""
        if not (usual and usual.origin and usual.origin.endswith(".py")):
            return None
        place = self.trees.place_of(usual.origin)
        if place is None or not (self.tree / place).is_file():
            return None
        return spec_from_file_location(usual.name, self.tree / place)

    def _namespace(self, name: str, locations: list[str]) -> ModuleSpec | None:
        """The repository's parts of it go before those that are installed, which may be copies."""
        places = {location: self.trees.place_of(location) for location in locations}
        known = [place for place in places.values() if place is not None]
        usual = [folder / name for folder in self.trees.sources_of(name)]
        ours = [self.tree / place for place in (*known, *usual) if (self.tree / place).is_dir()]
        if not (known or ours) or any(_is_module(folder.parent, name) for folder in ours):
            return None
        spec = ModuleSpec(name, None, is_package=True)
        others = [location for location, place in places.items() if place is None]
        spec.submodule_search_locations = [*dict.fromkeys(map(str, ours)), *others]
        return spec

    def _submodule(self, name: str, path: Sequence[str]) -> ModuleSpec | None:
        """Only from its package's own folders: an editable install may map it by name."""
        if found := PathFinder.find_spec(name, path):
            return found
        top, *inner = name.split(".")
        homes = [
            *map(Path, self.displaced[top]),
            *(self.trees.new / folder / top for folder in self.trees.package_folders),
        ]
        files = (Path(home, *inner).with_suffix(".py") for home in homes)
        file = next(filter(Path.is_file, files), None)
        if file and is_generated(file):
            return spec_from_file_location(name, file)
        if file is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        # With a `name`, `from package import module` would put its own words in place of these.
        raise ModuleNotFoundError(
            f"No module named {name!r}, though there is a {file}. If a build writes it, each "
            "revision needs a build of its own: use `asv continuous`, with pq.asv_benchmarks"
        )


def is_generated(path: Path) -> bool:
    return path.stem in _GENERATED
