"""Show that each side ran its own code. Timing the same code twice would be a false pass."""

import filecmp
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple
from urllib.parse import urlparse
from urllib.request import url2pathname

from .importing import Redirection, is_generated
from .trees import Trees

_BINARY = (*EXTENSION_SUFFIXES, ".dll", ".dylib")


class Provenance(NamedTuple):
    """Real paths of what a side used.

    Attributes:
        ran: Files whose functions ran while the learner was made and played.
        in_rounds: Those whose functions ran while it was played.
        read: Files that were imported or opened.
        built: Libraries that were loaded and programs that were started.
        installed: Compiled files that were built from the repository and installed elsewhere.
        copies: Python files that were installed from the repository, and ran from there.
    """

    ran: set[Path]
    in_rounds: set[Path]
    read: set[Path]
    built: set[Path]
    installed: set[Path]
    copies: set[Path]


class Witness:
    """Notes what this process uses, from when it is made. An audit hook cannot be removed."""

    def __init__(self) -> None:
        self._before = set(sys.modules)
        self._making: set[str] = set()
        self._playing: set[str] = set()
        self._noting: set[str] | None = None
        self._opened: set[str] = set()
        self._started: set[str] = set()
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "sqlite3.connect" or (event == "open" and not arguments[2] & os.O_WRONLY):
            self._opened.update(_paths(arguments[:1]))
        elif event == "ctypes.dlopen":
            self._started.update(_paths(arguments))
        elif event == "subprocess.Popen":
            words = arguments[1] if isinstance(arguments[1], list | tuple) else arguments[1:2]
            self._started.update(_paths([arguments[0], *words]))

    def _note(self, frame: FrameType, event: str, _: Any) -> None:
        if (files := self._noting) is None:  # Each thread stops being traced at its next call.
            sys.setprofile(None)
        elif event == "call" and frame.f_code.co_name != "<module>":
            files.add(frame.f_code.co_filename)
            # A function under numba has no frame, but its first call has it compiled.
            if frame.f_code.co_qualname == "_DispatcherBase._compile_for_args":
                files.add(frame.f_locals["self"].py_func.__code__.co_filename)

    @contextmanager
    def tracing_calls(self) -> Iterator[Callable[[], None]]:
        """It gives a function to call when the learner has been made, and its rounds begin."""

        def begin_rounds() -> None:
            self._noting = self._playing

        self._noting = self._making
        threading.setprofile(self._note)
        sys.setprofile(self._note)
        try:
            yield begin_rounds
        finally:
            self._noting = None
            threading.setprofile(None)

    def provenance(self, redirection: Redirection) -> Provenance:
        modules = [module for name, module in list(sys.modules.items()) if name not in self._before]
        files = [getattr(module, "__dict__", {}).get("__file__") for module in modules]
        in_rounds, started = _real(self._playing), _real(self._started)
        ran, read = in_rounds | _real(self._making), _real([*_paths(files), *self._opened])
        built = started | {path for path in read if path.name.endswith(_BINARY)}
        copies = (Path(place) for places in redirection.displaced.values() for place in places)
        outside = (copy for copy in copies if redirection.trees.place_of(copy) is None)
        installed = {
            file for copy in outside for file in copy.rglob("*") if file.name.endswith(_BINARY)
        }
        # The harness was imported before, and may itself have been installed from this repository.
        ours = _installed_from(redirection.trees.new, built | (ran & _real(_paths(files))))
        return Provenance(ran, in_rounds, read, built, installed | (ours & built), ours - built)


def _paths(values: Any) -> list[str]:
    return [os.fsdecode(value) for value in values if isinstance(value, str | bytes | os.PathLike)]


def _real(paths: Any) -> set[Path]:
    return {Path(path).resolve() for path in list(paths) if os.path.isfile(path)}  # noqa: PTH113


def _installed_from(repository: Path, files: set[Path]) -> set[Path]:
    """Those of these files that pip or uv installed from this repository."""
    names, found = {file.name for file in files}, set[Path]()
    for distribution in metadata.distributions():
        with suppress(ValueError, KeyError, TypeError):
            url = urlparse(json.loads(distribution.read_text("direct_url.json") or "")["url"])
            source = Path(url2pathname(url.path)).resolve()
            if url.scheme == "file" and source.is_relative_to(repository):
                alike = (file for file in distribution.files or () if file.name in names)
                found |= {Path(str(file.locate())).resolve() for file in alike}
    return found & files


def _differs(trees: Trees, place: Path) -> bool:
    old, new = trees.old / place, trees.new / place
    return not (old.is_file() and new.is_file() and filecmp.cmp(old, new, shallow=False))


def objection(trees: Trees, new: Provenance, old: Provenance | None, shared: set[Path]) -> str:
    """Why the two sides cannot be compared, if they cannot. Both are meant to use `shared`."""
    places = [place for place in map(trees.place_of, sorted(new.built)) if place is not None]
    compiled = [*sorted(new.installed), *(p for p in places if not (trees.old / p).is_file())]
    if compiled:
        return (
            f"the learner uses {compiled[0]}, which was built from the working tree. The revision "
            "would need a build of its own: use `asv continuous`, with pq.asv_benchmarks"
        )
    if copies := sorted(new.copies | (old.copies if old else set())):
        return (
            f"the learner runs {copies[0]}, an installed copy whose source was not found in both "
            "trees. Install the project with `pip install -e`"
        )
    if old is None:
        return ""
    for path in sorted((old.ran | old.read | old.built) - shared):
        place = trees.place_of(path)
        if place is None or is_generated(path):
            continue
        # A file of data that git does not track is the same for both sides.
        is_data = not (trees.old / place).exists() and path.suffix != ".py"
        if not is_data and _differs(trees, place):
            return (
                f"the old code reads {place} from the working tree, where it has changed. "
                "Open such a file by a path that starts from __file__"
            )
    # A helper that only sets the learner up says nothing about the time of its rounds.
    if not any(path.is_relative_to(trees.old) for path in (old.in_rounds if shared else old.ran)):
        return "none of the learner's code is in that revision, so both sides would be the same"
    return ""


def changed_files(trees: Trees, new: Provenance, old: Provenance) -> list[str]:
    """Those that either side used, and that differ between the two."""
    ours = {trees.place_of(path) for path in new.ran | new.read if path.suffix != ".pyc"}
    theirs = {p.relative_to(trees.old) for p in old.ran | old.read if p.is_relative_to(trees.old)}
    places = (place for place in ours | theirs if place is not None)
    return sorted(str(p) for p in places if _differs(trees, p) and not is_generated(p))
