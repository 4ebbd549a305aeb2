"""Starts a study: drafts a protocol from a data file, or copies a shipped one. Nothing is overwritten."""

import os
import re
from pathlib import Path

from deliverycli.drafting.examples import shipped_files
from deliverycli.drafting.records import Copied, Drafted
from deliverycli.errors import UsageError
from deliverycli.models.first_run import FIRST_RUN
from deliverycli.progress import Progress
from deliverycli.protocol.sources import Reading
from deliverycli.store.study import usable_cores


def draft(data: Path, target: str, output: Path | None, reading: Reading, progress: Progress) -> Drafted:
    # Copying an example needs none of the heavy libraries that these load.
    from deliverycli.drafting.drafter import make_draft
    from deliverycli.drafting.target import survey_for
    from deliverycli.drafting.yaml import as_yaml, summary

    name = _study_name(output or data)
    output = output or Path(f"{name}.yaml")
    _require_free(output)
    FIRST_RUN.expect_fits(usable_cores())
    with progress.task(f"Reading {data.name}"):
        found, formula = survey_for(data, reading, target, usable_cores())
    with progress.task("Drafting"):
        drafted = make_draft(name, _relative(data, output), found, formula)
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
            f"{path} exists already, and init never overwrites.", "Choose another place with --output."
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
