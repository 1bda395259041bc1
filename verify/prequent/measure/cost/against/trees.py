"""The two versions of a repository, and where packages lie in them."""

import sysconfig
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

# Where a project keeps its packages.
_LAYOUTS = ("", "src", "lib", "python")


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
        projects = dict.fromkeys([Path(), *self.projects])
        return [project / layout for project in projects for layout in _LAYOUTS]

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
