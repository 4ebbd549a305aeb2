"""Starts a study: drafts a protocol from a data file, or copies a shipped one.

Nothing is overwritten but an unedited draft.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from deliverycli.drafting.examples import shipped_files
from deliverycli.drafting.records import Copied, Drafted
from deliverycli.errors import UsageError
from deliverycli.models.runtime.first_run import FIRST_RUN
from deliverycli.progress import Progress
from deliverycli.protocol.sources import Reading
from deliverycli.store.disk import replacing_file
from deliverycli.store.study import DEFAULT_RUNS, usable_cores

if TYPE_CHECKING:
    from deliverycli.drafting.drafter import Ask


def draft(
    data: Path,
    target: str,
    output: Path | None,
    reading: Reading,
    progress: Progress,
    flags: Sequence[str] = (),
    ask: "Ask | None" = None,
) -> Drafted:
    """`flags` are the answers given beforehand, and `ask` gets further ones."""
    # Copying an example needs none of the heavy libraries that these load.
    from deliverycli.drafting.answers import given_by
    from deliverycli.drafting.drafter import Drafter
    from deliverycli.drafting.roles import survey_for
    from deliverycli.drafting.yaml import as_yaml, dropped_answers, is_unedited, summary
    from deliverycli.seal.guards import sealed_beside

    name = _study_name(output or data)
    output = output or Path(f"{name}.yaml")

    def is_replaceable() -> bool:
        return output.is_file() and is_unedited(output.read_text("utf-8", errors="replace"))

    if not is_replaceable():
        _require_free(output)
    FIRST_RUN.expect_fits(usable_cores())
    with progress.task(f"Reading {data.name}"):
        found, formula = survey_for(data, reading, target, usable_cores())
        is_sealed = sealed_beside(found, {DEFAULT_RUNS.resolve(), (output.parent / DEFAULT_RUNS).resolve()})
    drafter = Drafter(name, _relative(data, output), found, formula, is_sealed, progress)
    drafted = drafter.draft(given_by(flags, found), ask)
    if is_replaceable():  # It may have been edited while the questions were answered.
        if dropped := dropped_answers(output.read_text("utf-8"), drafted):
            progress.notice(f"The draft that this replaces also had {dropped}. To keep that, give it again.")
        with replacing_file(output) as file:
            file.write(as_yaml(drafted).encode())
    else:
        _create({output: as_yaml(drafted).encode()})
    return summary(drafted, str(output))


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


def _study_name(path: Path) -> str:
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
