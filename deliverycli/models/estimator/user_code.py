"""The user's own code: importing its modules, and making them and the files it reads a step's sources.

First comes importing from beside a protocol, then `FileWatch`, which sees the files that are opened, then
`OwnFiles` and the functions that steps call. `isolation` keeps all this out of a notebook's process.
"""

import ast
import importlib
import os
import site
import sys
import sysconfig
import tempfile
import threading
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from deliverycli.errors import CandidateError, ChainError
from deliverycli.protocol.candidates import Candidate, Estimator
from deliverycli.protocol.sources import Files
from deliverycli.store.manifest import Manifest, file_sha256, is_unchanged
from deliverycli.store.publishing import Output
from deliverycli.store.steps import SEALED
from deliverycli.store.study import Study

_PACKAGE = Path(__file__).parents[2]
_SYSTEM_FOLDERS = ("/dev", "/etc", "/lib", "/proc", "/run", "/sys", "/usr", "/var", "/Library", "/System")
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_INSTALLED_PATH = tuple(sys.path)  # before the user's code can add folders of its own

_importing = threading.RLock()
_folders: list[str] = []  # that modules were imported from, the latest first; they end `sys.path`
_imported: dict[Path, tuple[Path, str]] = {}  # a module's file within its folder: that folder, and its digest
_running: list[None] = []  # an item for each call of the user's code that is under way
_watches: list["FileWatch"] = []


def own_modules(module: str, base: Path) -> list[Path]:
    """The files under `base` that importing the module runs, found without running them."""
    files: set[Path] = set()
    waiting = [module]
    while waiting:
        for file in _files_of(waiting.pop(), base):
            if file not in files:
                files.add(file)
                waiting += imports_in(file)
    return sorted(files)


def _files_of(module: str, base: Path) -> list[Path]:
    """The files under `base` that hold a module: all those of its package, for relative imports."""
    top = base / module.partition(".")[0]
    single = base.joinpath(*module.split(".")).with_suffix(".py")
    if top.name == "deliverycli":
        return []
    if top.is_dir() and (single.is_file() or (top / "__init__.py").is_file()):
        return list(top.rglob("*.py"))
    return [single] if single.is_file() else []


def imports_in(file: Path) -> list[str]:
    """The modules that a file imports by absolute name, anywhere in it."""
    names = []
    with suppress(SyntaxError, ValueError):  # the import itself will say what is wrong
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return names


def import_beside(module: str, base: Path | None) -> ModuleType:
    """Import a module, looking in `base` first, and afresh unless it is known to match its files."""
    if base is None or not (files := own_modules(module, base := base.resolve())):
        return importlib.import_module(module)
    found = {file.relative_to(base): (base, file_sha256(file)) for file in files}
    with _importing:
        if any(_is_outdated(file, version) for file, version in found.items()):
            _forget_modules(base)
        _imported.update(found)
        sys.path[:] = [entry for entry in sys.path if entry in _INSTALLED_PATH or entry not in _folders]
        _folders[:] = dict.fromkeys([str(base), *_folders])
        # Cached bytecode is matched by a file's size and second, which a quick edit can leave unchanged.
        was_off, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        sys.path.insert(0, str(base))
        try:
            importlib.invalidate_caches()
            return importlib.import_module(module)
        finally:
            sys.dont_write_bytecode = was_off
            # The folders stay at the end of the path, for imports that a module makes later.
            sys.path.remove(str(base))
            sys.path += [folder for folder in _folders if folder not in sys.path]


def _is_outdated(file: Path, version: tuple[Path, str]) -> bool:
    """Whether a module was imported from another version of this file, or by others from an unknown one."""
    if file in _imported:
        return _imported[file] != version
    return ".".join(file.with_suffix("").parts).removesuffix(".__init__") in sys.modules


def _beside_protocols(modules: dict[str, ModuleType], folders: Iterable[Path | str]) -> dict[str, ModuleType]:
    """The modules that lie directly in one of these folders, or in a package that does."""
    places = tuple(f"{folder}{os.sep}" for folder in folders)
    own = {
        top
        for name, module in modules.items()
        if (file := str(getattr(module, "__dict__", {}).get("__file__"))).startswith(places)
        and (top := name.partition(".")[0]) != "deliverycli"
        and file.startswith(tuple(place + top + end for place in places for end in (".py", os.sep)))
    }
    return {name: module for name, module in modules.items() if name.partition(".")[0] in own}


def _forget_modules(base: Path) -> None:
    """Have the modules beside any protocol run again, and read their files again, when next imported."""
    with _importing:
        for name in _beside_protocols(sys.modules.copy(), [base, *_folders]):
            del sys.modules[name]
        _imported.clear()


@contextmanager
def keeping_modules() -> Iterator[None]:
    """Put back after the block any module that was imported afresh in it, since the caller may hold it."""
    before = sys.modules.copy()
    try:
        yield
    finally:
        with _importing:
            own = _beside_protocols(before, _folders)
            if any(sys.modules.get(name) is not module for name, module in own.items()):
                sys.modules.update(own)
                _imported.clear()


@contextmanager
def running_own_code() -> Iterator[None]:
    """Put the files that are opened in the block down to the user's code, in any thread it may start."""
    _running.append(None)
    try:
        yield
    finally:
        _running.pop()


def own_traceback(error: BaseException) -> str:
    """The text that follows an error's message: its line, and the user's calls that led there."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(_PACKAGE) and "importlib" not in frame.filename
    ]
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    own = [
        frame
        for frame in frames
        if (file := Path(frame.filename)).is_file() and not any(map(file.is_relative_to, installed))
    ]
    if not frames:
        return ""
    last = (own or frames)[-1]
    place = f" ({Path(last.filename).name}, line {last.lineno})"
    if not own:
        return place
    calls = traceback.format_list(own if last is frames[-1] else [*own, frames[-1]])
    return f"{place}\nTraceback (most recent call last):\n{''.join(calls).rstrip()}"


class FileWatch:
    """The files that the user's code opens through Python, inside a `with` block."""

    def __init__(self, base: Path, ignored: Path) -> None:
        self.base, self._ignored = base, ignored.resolve()
        self._opened: dict[str, Path] = {}  # for reading, by the path as it was given
        self._written: set[Path] = set()

    def __enter__(self) -> "FileWatch":
        _add_audit_hook()
        _watches.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _watches.remove(self)

    def note(self, given: str, writes: bool) -> None:
        file = Path(os.path.abspath(given))  # noqa: PTH100 - a link keeps its own name
        if writes:
            self._written.add(file)
        else:
            self._opened[given] = file

    def files_read(self) -> dict[str, Path]:
        """The user's files that were read and not written, and any sealed file, by the path as given.

        A module counts by its source, never its bytecode.
        """
        owners, read = self._owners(), {}
        for given, file in list(self._opened.items()):
            if file.parent.name == "__pycache__" and file.suffix == ".pyc":
                # Some tools add dots to the name, which `importlib.util.source_from_cache` refuses.
                file = file.parent.with_name(file.name.partition(".")[0] + ".py")
                given = str(file)
            if file in self._written or not file.is_file():
                continue
            if not file.is_relative_to(self.base):
                file = file.parent.resolve() / file.name
            is_users = next((owners[folder] for folder in file.parents if folder in owners), True)
            is_generated = file.parent.name.endswith(("__pycache__", ".egg-info"))
            if (is_users and not is_generated) or file.resolve().name == SEALED:
                read[given] = file
        return read

    def _owners(self) -> dict[Path, bool]:
        """Folders mapped to whether their files are the user's. The one nearest to a file decides."""
        others: list[str | Path] = [
            *_SYSTEM_FOLDERS,
            tempfile.gettempdir(),
            *Path.home().glob(".*"),  # settings and caches
            sys.prefix,
            sys.base_prefix,
            *site.getsitepackages(),
            site.getusersitepackages(),
            *(entry for entry in _INSTALLED_PATH if not Path(entry).resolve().is_relative_to(self.base)),
            _PACKAGE,
            self._ignored,
        ]
        return {Path(folder).resolve(): False for folder in others} | {Path.cwd(): True, self.base: True}


@cache
def _add_audit_hook() -> None:
    """Report opened files to every watch, by a hook that is added once and idles outside the user's code."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if not _running or event not in ("open", "os.rename"):
            return
        path, writes = (arguments[0], arguments[2] & _WRITING) if event == "open" else (arguments[1], True)
        if not isinstance(path, int):
            for watch in list(_watches):
                watch.note(os.fsdecode(path), bool(writes))

    sys.addaudithook(hook)


class OwnFiles:
    """The sources that the estimators among some candidates bring to a step."""

    def __init__(self, study: Study, output: Output, watch: FileWatch) -> None:
        self.base, self.watch = watch.base, watch
        self.libraries: list[str] = []  # whose versions decide what the estimators learn
        self._output = output
        self._files: dict[str, Path] = {}
        data = study.protocol.data
        paths = study.paths_of(data.test_path or data.main) if isinstance(data, Files) else []
        self._hold_test_rows = {path.resolve() for path in paths}

    def add(self, names: Iterable[str]) -> None:
        """Record files by their paths from the protocol's folder, and refuse any that holds test rows."""
        for name in names:
            file = (self.base / name).resolve()
            if file.name == SEALED or file in self._hold_test_rows:
                raise CandidateError(
                    f"an estimator reads {name}, which holds the test rows.",
                    "Let it learn from the rows that it is given, and put other inputs in their own file.",
                )
            if name not in self._files:
                self._output.source(name)
                self._files[name] = file

    def so_far(self) -> list[str]:
        """Record the files that were read until now, and return the names of all the sources."""
        known = set(self._files.values())
        read = [file for file in self.watch.files_read().values() if file.resolve() not in known]
        self.add(sorted(map(self._name_of, read)))
        return sorted(self._files)

    def _name_of(self, file: Path) -> str:
        """A file's path from the protocol's folder, or in full if it would not move with the project."""
        moves_along = file.parts[:2] == self.base.parts[:2]
        return (Path(os.path.relpath(file, self.base)) if moves_along else file).as_posix()


def declared_sources(study: Study, candidates: Iterable[Candidate]) -> list[str]:
    """The estimators' modules and `files`, which are known without running anything."""
    names: set[str] = set()
    for estimator in _estimators(candidates):
        modules = own_modules(estimator.class_path.rpartition(".")[0], study.base)
        names |= {*(estimator.files or ()), *(file.relative_to(study.base).as_posix() for file in modules)}
    return sorted(names)


def refuse_changed_code(study: Study, model: Candidate, manifest: Manifest) -> None:
    """Raise if the code of a model that is given by its folder has changed since it was fitted."""
    for name in declared_sources(study, study.protocol.with_parts(model)):
        path = study.base / name
        if name in manifest.sources and path.is_file() and not is_unchanged(path, manifest.sources[name]):
            raise ChainError(
                f"{path} is not as it was when this model was fitted.",
                "Put it back, and keep newer code in a module of another name.",
            )


@contextmanager
def recording_own_files(study: Study, candidates: Sequence[Candidate], output: Output) -> Iterator[OwnFiles]:
    """Make the estimators' modules, and all that they read in the block, sources of the step."""
    own = OwnFiles(study, output, FileWatch(study.base.resolve(), study.runs))
    if not (estimators := _estimators(study.protocol.with_parts(*candidates))):
        yield own
        return
    own.add(declared_sources(study, estimators))
    packages = {estimator.class_path.partition(".")[0] for estimator in estimators}
    installed = [name for name in packages - {"sklearn"} if not _files_of(name, own.base)]
    own.libraries = sorted({"scikit-learn", "skops"}.union(*map(_distributions_of, installed)))
    output.versions |= {name: metadata.version(name) for name in own.libraries}
    _forget_modules(own.base)
    with own.watch:
        yield own
    own.so_far()


@cache
def _distributions_of(package: str) -> list[str]:
    return metadata.packages_distributions().get(package, [])  # which reads every installed one's files


def _estimators(candidates: Iterable[Candidate]) -> list[Estimator]:
    return [candidate for candidate in candidates if isinstance(candidate, Estimator)]
