"""Write what someone outside the study needs."""

from pathlib import Path

import pandas as pd

from deliverycli.errors import UsageError
from deliverycli.files.write import csv_bytes
from deliverycli.seal.blind import blind_inputs, known_beforehand, refuse_unless_blind
from deliverycli.seal.destination import check_destination
from deliverycli.seal.records import BlindExport
from deliverycli.steps.runner import Options, ensure
from deliverycli.store.disk import replacing_file, sweep
from deliverycli.store.splits import load_split
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

_FILES = ("train.csv", "validation.csv", "test_inputs.csv")
_NEW_FOLDER = "Name a new folder."


def blind(study: Study, folder: Path) -> BlindExport:
    """Writes the development rows with their target, and the test rows without."""
    protocol = study.protocol
    refuse_unless_blind(study)
    check_destination(study, "--blind", folder, _NEW_FOLDER)
    for path in (folder, folder / _FILES[-1]):
        if path.is_file():
            raise _taken(path)
    # A feature that gives the target away would give the test's away too, so the audit must pass.
    for step in (Step.DATA, Step.AUDIT):
        if failure := ensure(study, step, Options()).failure:
            raise failure
    if not (inputs := known_beforehand(protocol)):
        raise UsageError("the study has no input to export.", "List the inputs under columns.")
    if protocol.id not in inputs:
        study.progress.notice("No column is the id, so predictions of these rows cannot be matched to them.")

    labelled = list(dict.fromkeys([*inputs, *protocol.with_role("weight", "target")]))
    frames = [load_split(study, split).frame[labelled] for split in ("train", "validation")]
    contents = [_as_csv(frame) for frame in frames]
    # An export that was killed has left some of these very files, and never the last.
    for name, content in zip(_FILES, contents, strict=False):
        if (path := folder / name).exists() and path.read_bytes() != content:
            raise _taken(path)
    frames.append(blind_inputs(study))
    contents.append(_as_csv(frames[-1]))
    with study.locked():
        folder.mkdir(parents=True, exist_ok=True)
        sweep(folder)
        for name, content in zip(_FILES, contents, strict=True):
            with replacing_file(folder / name) as file:
                file.write(content)
    rows = {name: len(frame) for name, frame in zip(_FILES, frames, strict=True)}
    return BlindExport(folder=str(folder), rows=rows, inputs=tuple(inputs))


def _as_csv(frame: pd.DataFrame) -> bytes:
    return csv_bytes({str(name): column for name, column in frame.items()})


def _taken(path: Path) -> UsageError:
    return UsageError(f"{path} exists already, and export never overwrites.", _NEW_FOLDER)
