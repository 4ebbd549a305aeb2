"""Starts a study: drafts a protocol from the rows, or copies a shipped one.

Nothing is overwritten but an unedited draft.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from deliverycli.drafting.examples import shipped_files
from deliverycli.drafting.records import Copied, Drafted
from deliverycli.errors import DataError, UsageError
from deliverycli.expressions.types import is_file_order
from deliverycli.files.location import Location, Query, root_of
from deliverycli.kernels.first_run import FIRST_RUN
from deliverycli.progress import Progress
from deliverycli.protocol.queries import (
    ADDRESS,
    NEEDS_ORDER,
    VARIABLE,
    database_file,
    is_ordered,
    without_secrets,
)
from deliverycli.protocol.sources import Reading
from deliverycli.store.disk import replacing_file
from deliverycli.store.study import DEFAULT_RUNS, usable_cores

if TYPE_CHECKING:
    from deliverycli.drafting.draft import Draft
    from deliverycli.drafting.drafter import Ask

_READING_FLAGS = ("encoding", "separator", "decimal", "sheet")


def draft(
    data: Path | Query,
    target: str,
    output: Path | None,
    reading: Reading,
    progress: Progress,
    flags: Sequence[str] = (),
    ask: "Ask | None" = None,
) -> Drafted:
    """`flags` are the answers given beforehand, and `ask` gets further ones."""
    from deliverycli.drafting.yaml import as_yaml, dropped_answers, is_unedited, summary

    name = study_name(output or _namesake(data))
    output = output or Path(f"{name}.yaml")

    def is_replaceable() -> bool:
        return output.is_file() and is_unedited(output.read_text("utf-8", errors="replace"))

    if not is_replaceable():
        _require_free(output)
    if isinstance(data, Query):
        data = replace(data, is_repeatable=True)
    runs = [DEFAULT_RUNS, output.parent / DEFAULT_RUNS]
    drafted = drafted_from(data, _declared(data, output), name, target, reading, runs, progress, flags, ask)
    if isinstance(data, Query) and (safe := without_secrets(data.address)) != data.address:
        progress.notice(f"A protocol holds no password, so it has {safe}: set that in the environment.")
    if is_replaceable():  # It may have been edited while the questions were answered.
        if dropped := dropped_answers(output.read_text("utf-8"), drafted):
            progress.notice(f"The draft that this replaces also had {dropped}. To keep that, give it again.")
        with replacing_file(output) as file:
            file.write(as_yaml(drafted).encode())
    else:
        _create({output: as_yaml(drafted).encode()})
    return summary(drafted, str(output))


@contextmanager
def _with_flags_in_hints() -> Iterator[None]:
    """Words a hint to set a key under `data` as that key's flag, since there is no protocol yet."""
    try:
        yield
    except DataError as error:
        hint, found = re.subn(rf"\b({'|'.join(_READING_FLAGS)}): ", r"--\1 ", error.hint)
        raise DataError(error.message, hint.replace(" under data", "") if found else hint) from None


@_with_flags_in_hints()
def drafted_from(
    data: Location,
    declared: dict[str, str],
    name: str,
    target: str,
    reading: Reading,
    runs: Sequence[Path],
    progress: Progress,
    flags: Sequence[str],
    ask: "Ask | None" = None,
) -> "Draft":
    """A draft whose `data` starts with the `declared` keys. It reads no row that a study in `runs` seals."""
    # Copying an example needs none of the heavy libraries that these load.
    from deliverycli.drafting.answers import given_by
    from deliverycli.drafting.draft import Line
    from deliverycli.drafting.drafter import Drafter
    from deliverycli.drafting.roles import survey_for
    from deliverycli.seal.guards import sealed_beside

    FIRST_RUN.expect_fits(usable_cores())
    with progress.task(f"Reading {data.name if isinstance(data, Path) else data}"):
        found, formula = survey_for(data, reading, target, usable_cores())
        is_sealed = sealed_beside(found, {folder.resolve() for folder in runs})
    given = given_by(flags, found)
    if is_file_order(given.time) and isinstance(data, Query) and not is_ordered(data.text):
        raise UsageError(f"--time: {NEEDS_ORDER[0]}.", NEEDS_ORDER[1])
    drafted = Drafter(name, str(data), found, formula, is_sealed, progress).draft(given, ask)
    others = {key: line for key, line in drafted.data.items() if key not in ("source", "path")}
    drafted.data = {key: Line({key: value}) for key, value in declared.items()} | others
    return drafted


def _declared(data: Path | Query, protocol: Path) -> dict[str, str]:
    """The keys by which a protocol at this path names the rows."""
    if isinstance(data, Path):
        return {"source": "file", "path": _relative(data, protocol)}
    address = without_secrets(data.address)
    if (file := database_file(address, Path())) and not (file.is_absolute() or VARIABLE.search(address)):
        address = f"{address.partition(':')[0]}:///{_relative(file, protocol)}"
    return {"database": address, "query": data.text}


def _namesake(data: Path | Query) -> Path:
    """The file, folder or database after which a study is named."""
    if isinstance(data, Path):
        return root_of(data.absolute())
    parts = ADDRESS.fullmatch(VARIABLE.sub("", without_secrets(data.address)))
    return Path(parts["rest"].partition("?")[0].partition("/")[2] if parts else "")


def copy_example(name: str, output: Path | None) -> Copied:
    protocol, named = shipped_files(name)
    output = output or Path(f"{name}.yaml")
    files = {output.parent / path: content for path, content in named.items()}
    shipped = {path: content for path, content in files.items() if content is not None}
    # A second copy of an example shares the first one's data.
    new = {
        path: content
        for path, content in shipped.items()
        if not path.is_file() or path.read_bytes() != content
    }
    _create({output: protocol, **new})
    missing = [path for path in files if path not in shipped and not path.exists()]
    return Copied(path=str(output), data_files=tuple(map(str, new)), missing_files=tuple(map(str, missing)))


def study_name(path: Path) -> str:
    stem = Path(path.name.removesuffix(".gz")).stem
    return re.sub(r"\W+", "-", stem)[:80].strip("-") or "study"


def _relative(data: Path, protocol: Path) -> str:
    # `..` climbs from where a linked folder really is.
    place = data.parent.resolve() / data.name
    try:
        return Path(os.path.relpath(place, protocol.parent.resolve())).as_posix()
    except ValueError:  # another drive, on Windows
        return place.as_posix()


def _require_free(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(
            f"{path} exists already, and init writes over nothing but its own unedited draft.",
            "Choose another place with --output, or put the answer in that file.",
        )


def _create(files: dict[Path, bytes]) -> None:
    """All of the files, or none."""
    for path in files:
        _require_free(path)
    created = []
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                created.append(path)
                file.write(content)
    except BaseException:
        for path in created:
            path.unlink()
        raise
