"""Where a command's output may go: never among what a study or a ledger keeps, or over what they read."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from deliverycli.errors import UsageError
from deliverycli.ledger.local_state import LocalState, shared_folder
from deliverycli.models.runs import HISTORY
from deliverycli.seal.looks import LOOKS
from deliverycli.seal.tried import TRIED
from deliverycli.store.archive import SCORED
from deliverycli.store.manifest import Damaged, read_manifest
from deliverycli.store.steps import Step
from deliverycli.store.stored import study_folders
from deliverycli.store.study import Study


def check_destination(study: Study, option: str, output: Path, hint: str, *inputs: Path) -> None:
    """Raises `UsageError` if the output would lie in a study or a ledger, or over any of `inputs`."""
    studies = [study.folder, *study_folders(study.runs)]
    protected = [folder / name for folder in studies for name in (*Step, SCORED, LOOKS, TRIED, HISTORY)]
    protected += filter(None, [LocalState().path, shared_folder(study)])
    protected += [
        *inputs,
        study.path,
        *(path for source in _sources(study) if source for path in study.paths_of(source)),
    ]
    if any(_is_within(output, path) for path in protected):
        raise UsageError(
            f"{option} {output} would write among a study's files or a ledger's, or over its input.", hint
        )


def _sources(study: Study) -> Iterator[str | None]:
    """The paths of the files that the steps have read, or will read."""
    for step in Step:
        with suppress(Damaged):
            yield from read_manifest(study.folder / step).sources
    yield from (value for key, value in study.protocol.data if key.endswith("path"))
    yield from (population.path for population in study.protocol.stress.values())


def _is_within(output: Path, path: Path) -> bool:
    is_same_file = output.exists() and path.exists() and output.samefile(path)
    return is_same_file or output.resolve().is_relative_to(path.resolve())
