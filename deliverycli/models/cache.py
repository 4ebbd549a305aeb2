"""The study's cache of fits, so that an edit costs only what it touches.

An entry is a file of plain arrays behind a checksum, named by the digest of all that decides it. One that is
missing, cut short or damaged is computed again. Entries come from development rows alone, and are read and
written under the study's lock.
"""

import os
import shutil
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from deliverycli.arrays import Arrays
from deliverycli.models.estimator.user_code import OwnFiles, declared_sources, imports_in
from deliverycli.protocol.candidates import Candidate, Estimator
from deliverycli.store.arrays import pack, unpack
from deliverycli.store.manifest import Content, file_sha256, value_sha256
from deliverycli.store.publishing import library_versions
from deliverycli.store.splits import load_summary
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

CACHE = "cache"

MOST_BYTES = 1_000_000_000  # in one study's cache; the entries that were used longest ago go first
_LARGEST_SHARE = 0.25  # of that for one entry, so that a huge forest cannot push out all the rest
_CHECKSUM = sha256().digest_size
_CHOICE_KEYS = ("ties", "within", "refit")  # of `selection`, which act on fits and shape none


class FitCache:
    """What earlier commands computed from the study's rows. Unless it `is_used`, it holds nothing."""

    def __init__(self, study: Study, own: OwnFiles, is_used: bool = True) -> None:
        self._study, self._own, self._is_used = study, own, is_used
        self._folder = _folder_for_split(study)
        self._size: int | None = None

    def key(self, purpose: Any, candidates: Sequence[Candidate], named: bool = True) -> str:
        """The digest of what is computed for a `purpose` from one fit of these candidates.

        What is not `named` does not hold their own names, and outlives a change of those.
        """
        protocol = self._study.protocol
        parts = [part for candidate in candidates for part in protocol.with_parts(candidate)[1:]]
        settings = [one.model_dump_json(exclude=None if named else {"name"}) for one in candidates]
        settings += [part.model_dump_json() for part in parts]
        is_own = any(isinstance(one, Estimator) for one in (*candidates, *parts))
        digest = value_sha256([purpose, settings, self._shared, self._own_code if is_own else None])
        return f"own-{digest}" if is_own else digest

    def get(self, key: str) -> Arrays | None:
        if self._is_used:
            with suppress(OSError, ValueError):
                content = (self._folder / key).read_bytes()
                if content[:_CHECKSUM] == _checksum(key, payload := content[_CHECKSUM:]):
                    with suppress(OSError):
                        os.utime(self._folder / key)
                    return unpack(payload)
        return None

    def put(self, key: str, arrays: Arrays) -> None:
        """Keeps an entry if there is room for it. A disk that refuses it costs only time."""
        is_small = sum(array.nbytes for array in arrays.values()) <= _LARGEST_SHARE * MOST_BYTES
        if not (self._is_used and is_small) or (key.startswith("own-") and self._has_read_undeclared_files()):
            return
        payload = pack(arrays)
        try:
            self._make_room(_CHECKSUM + len(payload))
            with (self._folder / key).open("wb") as file:
                file.writelines([_checksum(key, payload), payload])
        except OSError:
            with suppress(OSError):
                (self._folder / key).unlink()

    def kept(self, key: str, compute: Callable[[], Sequence[Content]]) -> Sequence[Content]:
        """The bytes of some files, which are computed only if they were not kept."""
        if arrays := self.get(key):
            return [array.data for array in arrays.values()]
        files = compute()
        self.put(key, {str(place): np.frombuffer(file, np.uint8) for place, file in enumerate(files)})
        return files

    @cached_property
    def _shared(self) -> str:
        """The digest of what decides every fit: the rows, the protocol, this program and the machine.

        Whole sections count, less the few keys that are known to move no fit.
        """
        study = self._study
        names = (*Step.DATA.sections, *Step.SELECT.sections)
        sections = {name: study.sections.get(name) for name in names if name != "candidates"}
        sections["selection"] = _without(study.sections["selection"], *_CHOICE_KEYS)
        # A target's range sets the least prediction. Any other's shows in the rows, if it does anything.
        sections["columns"] = {
            name: _without(column, "unit", "range" if name != study.protocol.target else "")
            for name, column in study.sections["columns"].items()
        }
        return value_sha256([study.chain.manifest(Step.DATA).files, sections, _program()])

    @cached_property
    def _declared(self) -> list[str]:
        return declared_sources(self._study, self._study.protocol.candidates)

    @cached_property
    def _own_code(self) -> str:
        """The digest of all estimators' modules and files, and of the libraries that they could use."""
        files = [self._study.base / name for name in self._declared]
        imported = [one.class_path for one in self._study.protocol.candidates if isinstance(one, Estimator)]
        imported += [
            name for file in files if file.suffix == ".py" and file.is_file() for name in imports_in(file)
        ]
        digests = [file.is_file() and file_sha256(file) for file in files]
        editable = sorted(map(file_sha256, _editable_files(imported, self._study.base)))
        installed = {found.name for entry in sys.path for found in Path(entry).glob("*.dist-info")}
        return value_sha256([self._declared, digests, editable, sorted(installed)])

    def _has_read_undeclared_files(self) -> bool:
        """Whether an estimator read a file that no key holds, and that only running it again would show."""
        return not set(self._own.so_far()) <= set(self._declared)

    def _make_room(self, needed: int) -> None:
        if self._size is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder.parent / ".gitignore").write_bytes(b"*\n")
        if self._size is None or self._size + needed > MOST_BYTES:
            entries = {path: path.stat() for path in self._folder.iterdir()}
            self._size = sum(status.st_size for status in entries.values())
            for path in sorted(entries, key=lambda path: entries[path].st_mtime_ns):
                if self._size + needed > MOST_BYTES:
                    path.unlink()
                    self._size -= entries[path].st_size
        self._size += needed


def forget_other_splits(study: Study) -> None:
    """Removes what was computed beside other test rows, since some of its rows may now be sealed."""
    for folder in (study.folder / CACHE).glob("*/"):
        if folder != _folder_for_split(study):
            shutil.rmtree(folder, ignore_errors=True)


def _folder_for_split(study: Study) -> Path:
    summary = load_summary(study)
    return study.folder / CACHE / value_sha256([summary.splits["test"].digest, summary.reserved])[:12]


def _checksum(key: str, payload: Content) -> bytes:
    """With the key in it, so that a file under another's name counts as damaged."""
    digest = sha256(key.encode())
    digest.update(payload)
    return digest.digest()


def _without(section: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in section.items() if key not in keys}


@cache
def _program() -> str:
    """The digest of this package's code and libraries, and of the CPU's instructions, which move digits."""
    code = [file_sha256(file) for file in sorted(Path(__file__).parents[1].rglob("*.py"))]
    instructions = np.show_config(mode="dicts").get("SIMD Extensions")
    return value_sha256([code, library_versions(), sys.platform, instructions])


def _editable_files(modules: list[str], base: Path) -> Iterator[Path]:
    """The source files of those packages that are on Python's path with no version to vouch for them."""
    versioned = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    for name in {module.partition(".")[0] for module in modules} - {"deliverycli"}:
        if (base / name).is_dir() or (base / f"{name}.py").is_file():
            continue  # which is among the declared sources
        with suppress(ImportError, ValueError):
            spec = find_spec(name)
            for place in map(Path, spec.submodule_search_locations or [spec.origin or name] if spec else ()):
                if not any(map(place.is_relative_to, versioned)):
                    yield from [place] if place.is_file() else place.rglob("*.py")
