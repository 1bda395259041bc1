"""The two versions of a repository, and where packages lie in them."""

import re
import sysconfig
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path

# Where a project keeps its packages.
_LAYOUTS = ("", "src", "lib", "python")
BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


@dataclass(frozen=True)
class Trees:
    """The working tree, and the copy of the old revision.

    Attributes:
        projects: The folders that have a build file in either, as a monorepo has several.
    """

    new: Path
    old: Path
    projects: tuple[Path, ...] = ()

    @cached_property
    def package_folders(self) -> list[Path]:
        """Paths within either tree, the top project's first."""
        return [folder for _, folder in self._folders_by_project]

    @cached_property
    def _folders_by_project(self) -> list[tuple[Path, Path]]:
        projects = dict.fromkeys([Path(), *self.projects])
        return [(project, project / layout) for project in projects for layout in _LAYOUTS]

    def sources_of(self, installed: str) -> list[Path]:
        """The folders that an installed top-level package may have been copied from.

        A project below the top must have the name of the distribution that has that package.
        """
        return [
            folder
            for project, folder in self._folders_by_project
            if self._has(folder, installed)
            and (project == Path() or self._builds(project, installed))
        ]

    def _has(self, folder: Path, name: str) -> bool:
        places = (tree / folder / name for tree in (self.new, self.old))
        return any(place.is_dir() or place.with_suffix(".py").is_file() for place in places)

    def _builds(self, project: Path, package: str) -> bool:
        files = (tree / project / name for tree in (self.new, self.old) for name in BUILD_FILES)
        text = "\n".join(file.read_text(errors="replace") for file in files if file.is_file())
        declared = re.findall(r"""\bname\s*=\s*["']?([\w.-]+)""", text)
        owners = metadata.packages_distributions().get(package, [])
        return bool({*map(_normalised, declared)} & {*map(_normalised, owners)})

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


def _normalised(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()
