"""Load a user's Python file as `import` would: once, and under its own name.

Pickles, process pools and caches all find code again by the name of its module.
"""

import ast
import hashlib
import importlib
import linecache
import os
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Self

from prequent_reference.models.validation import InputError

from .errors import describe_error
from .files import read_bytes
from .folders import package_for, without_dots
from .journal import calling

# For the files that a user's file imported, a time before that. For others, the best guess.
_imported_after: dict[str | None, float] = {}
_STARTED = time.time()
# The files of the present run. They keep their names until it ends.
_in_use: dict["Script", ModuleType] = {}
# The folders that files were loaded from, each with its modules that made way for namesakes.
_set_aside: dict[Path, dict[str, ModuleType]] = {}
# Those that have made way in the present run.
_owed: list[Path] = []
_until_released = ExitStack()


@dataclass(frozen=True)
class Script:
    """A user's Python file. Its text travels with it, so that a worker needs no copy.

    Attributes:
        path: As the user gave it.
        root: The folder from which Python imports it, which is above any package that it is in.
    """

    path: str = field(compare=False)
    source: bytes
    file: Path
    root: Path

    @classmethod
    def read(cls, path: str | Path) -> Self:
        source, file = read_bytes(Path(path)), Path(path).resolve()
        return cls(str(path), source, file, _root_of(file, source))

    @property
    def module_name(self) -> str:
        *packages, stem = self.file.relative_to(self.root).with_suffix("").parts
        parts = packages if stem == "__init__" and packages else [*packages, stem]
        return ".".join(map(without_dots, parts))

    def module(self) -> ModuleType:
        if self not in _in_use:
            try:
                with calling("loading it"):
                    _in_use[self] = _load(self)
            except (Exception, SystemExit) as error:
                raise InputError(self.path, f"failed to load: {describe_error(error)}") from None
        return _in_use[self]


def release_names() -> None:
    """A run has ended. What made way for its files comes back, and they may make way in turn."""
    _in_use.clear()
    _until_released.close()
    for root in _owed[::-1]:
        _make_way_for(root)
    _owed.clear()


# --- Where a file belongs


def _root_of(file: Path, source: bytes) -> Path:
    """A folder is a package if it has an `__init__.py`, or if the file's imports treat it so."""
    folders = file.parents
    depth = min(max(_depths_imported(file, source), default=0), len(folders) - 1)
    while folders[depth].name.isidentifier() and (folders[depth] / "__init__.py").is_file():
        depth += 1
    return folders[depth]


def _depths_imported(file: Path, source: bytes) -> Iterator[int]:
    """For each import of a package that holds the file, how many folders up it reaches."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):  # Loading it will say so.
        return
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.level:
            yield node.level
        elif isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for top, *inner in ((prefix + alias.name).split(".") for alias in node.names):
                for depth, folder in enumerate(file.parents, start=1):
                    if inner and folder.name == top and _holds(folder, inner[0]):
                        has_namesake = top != file.stem and _holds(folder, top)
                        if not (has_namesake or _is_installed(top)):
                            yield depth
                        break


def _is_installed(name: str) -> bool:
    """As a module or a regular package, which Python prefers to a plain folder."""
    if name in sys.modules:
        return _attribute(sys.modules[name], "__file__") is not None
    return bool((spec := find_spec(name)) and spec.origin)


def _holds(folder: Path, name: str) -> bool:
    return (folder / name).is_dir() or (folder / f"{name}.py").is_file()


# --- Loading


class _Loader(SourceFileLoader):
    """Runs the text that was read, whatever is on the disk, and writes no bytecode."""

    def __init__(self, name: str, script: Script) -> None:
        super().__init__(name, os.fspath(script.file))
        self.source = script.source

    def get_source(self, fullname: str | None) -> str:
        return decode_source(self.source)

    def get_code(self, fullname: str | None) -> CodeType:
        code = compile(self.source, self.path, "exec", dont_inherit=True)
        # For `inspect.getsource` and tracebacks. With no time, it is never read again.
        lines = self.get_source(fullname).splitlines(keepends=True)
        linecache.cache[self.path] = (len(self.source), None, lines, self.path)
        return code


def _load(script: Script) -> ModuleType:
    importlib.invalidate_caches()
    _make_way_for(script.root)
    has_own_name = _is_free(script)
    name = (
        script.module_name if has_own_name else f"{package_for(script.root)}.{script.module_name}"
    )
    if not (has_own_name and script.root == Path.cwd()):
        _until_released.enter_context(_numba_cache_apart(script.file, name))
    with _importing_from(script, has_own_name):
        if (module := _already_imported(script)) is None:
            with _dating_imports():
                _import_packages(name)
            with _dating_imports():
                module = _already_imported(script) or _execute(name, script)
    # Pickles that were written under release 0.1.0 know the module by this name.
    sys.modules[f"prequent_script_{_digest(script.source)}"] = module
    return module


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _execute(name: str, script: Script) -> ModuleType:
    spec = spec_from_file_location(name, script.file, loader=(loader := _Loader(name, script)))
    assert spec is not None
    module, earlier = module_from_spec(spec), sys.modules.get(name)
    sys.modules[name] = module
    try:
        loader.exec_module(module)
    except BaseException:
        sys.modules.pop(name, None)
        if earlier is not None:
            sys.modules[name] = earlier
        raise
    package, _, last = name.rpartition(".")
    if package and getattr(sys.modules[package], last, earlier) is earlier:
        setattr(sys.modules[package], last, module)
    return module


def _import_packages(name: str) -> None:
    """Those that hold the module. A worker with no copy of one gets an empty one."""
    parts = name.split(".")
    for package in (".".join(parts[:end]) for end in range(1, len(parts))):
        if package in sys.modules or find_spec(package):
            importlib.import_module(package)
        else:
            sys.modules[package] = module_from_spec(ModuleSpec(package, None, is_package=True))


@contextmanager
def _importing_from(script: Script, has_own_name: bool) -> Iterator[None]:
    """Its root comes first in the path, and stays there unless that would hide a namesake.

    The folders that stay serve later imports, and those of the processes that the file starts.
    """
    before, root = list(sys.path), os.fspath(script.root)
    # Run as a script, a file in a package would find its siblings by their bare names.
    hides_package = _holds(script.file.parent, script.module_name.partition(".")[0])
    last = [] if hides_package else [os.fspath(script.file.parent)]
    sys.path[:] = dict.fromkeys([root, *before, *last])
    try:
        yield
    except BaseException:
        sys.path[:] = before
        raise
    if not has_own_name and root in sys.path:
        sys.path.remove(root)
        sys.path.insert(before.index(root) if root in before else len(sys.path), root)


@contextmanager
def _numba_cache_apart(file: Path, name: str) -> Iterator[None]:
    """numba's cache of a file works only under the module name that it was written with, and the
    user's program may know this file by another: `learner` here may be `models.learner` there."""

    def use(folder: str | None) -> None:
        os.environ.pop("NUMBA_CACHE_DIR", None)
        os.environ.update({"NUMBA_CACHE_DIR": folder} if folder is not None else {})
        if config := sys.modules.get("numba.core.config"):
            config.reload_config()

    usual = os.environ.get("NUMBA_CACHE_DIR")
    apart = Path(usual or file.with_name("__pycache__"), f"prequent-{_digest(name.encode())}")
    use(os.fspath(apart) if file.is_file() else usual)
    try:
        yield
    finally:
        use(usual)


# --- Namesakes


def _attribute(module: object, name: str) -> Any:
    """This does not wake a module that loads lazily."""
    is_module = issubclass(type(module), ModuleType)
    return object.__getattribute__(module, "__dict__").get(name) if is_module else None


def _comes_from(root: Path, top: str) -> bool:
    module = sys.modules.get(top)
    places = [*(_attribute(module, "__path__") or ()), _attribute(module, "__file__")]
    return any(place and Path(place).resolve().parent == root for place in places)


def _make_way_for(root: Path) -> None:
    """Set aside the modules of earlier files' folders that have namesakes in this one."""
    kept = {module.__name__.partition(".")[0] for module in _in_use.values()}
    returning = _set_aside.setdefault(root, {})
    names = {path.name.partition(".")[0] for path in root.glob("*")} if len(_set_aside) > 1 else ()
    for top in (sys.modules.keys() & names) - kept:
        spec = PathFinder.find_spec(top, [os.fspath(root)])
        for other in _set_aside.keys() - {root}:
            if spec and _comes_from(other, top):
                leaving = [name for name in sys.modules if name.partition(".")[0] == top]
                _set_aside[other] |= {name: sys.modules.pop(name) for name in leaving}
                _owed.append(other)
    for name in [name for name in returning if name.partition(".")[0] not in sys.modules]:
        sys.modules[name] = returning.pop(name)


def _is_free(script: Script) -> bool:
    """Whether the name is unused, or is held by this same file, or by an earlier text of it that
    was loaded here. A module that the calling program imported is never replaced."""
    top, holder = script.module_name.partition(".")[0], sys.modules.get(script.module_name)
    if top not in sys.modules:
        # Python may mean something else by it, such as a package beside the file.
        spec = PathFinder.find_spec(top, [os.fspath(script.root)])
        is_in_package = script.file.parent != script.root
        is_found = is_in_package or (spec is not None and spec.origin == os.fspath(script.file))
        return top not in sys.builtin_module_names and (is_found or not script.file.exists())
    loaded_here = isinstance(_attribute(holder, "__loader__"), _Loader)
    return _comes_from(script.root, top) and (
        holder is None or loaded_here or _has_text(holder, script)
    )


# --- Modules that are there already


def _already_imported(script: Script) -> ModuleType | None:
    """Under whatever name. A program's main script is not imported, so it does not count."""
    for module in list(sys.modules.values()):
        file, name = _attribute(module, "__file__"), _attribute(module, "__name__")
        is_namesake = isinstance(file, str) and file.endswith(script.file.name)
        if is_namesake and Path(file).resolve() == script.file:
            is_current = name not in ("__main__", "__mp_main__") and sys.modules.get(name) is module
            if is_current and _has_text(module, script):
                return module
    return None


def _has_text(module: ModuleType, script: Script) -> bool:
    """Python keeps no record of the text that it imported, so this looks for signs of an edit."""
    if isinstance(loader := module.__loader__, _Loader):
        return loader.source == script.source
    written = set(_codes_in(compile(script.source, script.file, "exec", dont_inherit=True)))
    values = list(vars(module).values())
    values += [v for kind in values if isinstance(kind, type) for v in vars(kind).values()]
    codes = [v.__code__ for v in values if type(v) is FunctionType]
    return not _is_newer_than(module, script.file) and all(
        code in written or "@pytest_ar" in code.co_names  # pytest rewrites `assert`.
        for code in codes
        if code.co_filename == module.__file__
    )


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


@contextmanager
def _dating_imports() -> Iterator[None]:
    known, start = set(sys.modules), time.time()
    yield
    for name in sys.modules.keys() - known:
        _imported_after[_attribute(sys.modules.get(name), "__file__")] = start


def _is_newer_than(module: ModuleType, file: Path) -> bool:
    """An import writes bytecode, which is then no older than the text."""
    imported = _imported_after.get(module.__file__, _STARTED)
    if not sys.dont_write_bytecode and type(module.__loader__) is SourceFileLoader:
        with suppress(OSError, AttributeError, TypeError):
            imported = Path(module.__spec__.cached).stat().st_mtime  # type: ignore[union-attr, arg-type]
    return not file.is_file() or file.stat().st_mtime > imported
