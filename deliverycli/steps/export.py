"""Write what someone outside the study needs."""

from pathlib import Path

import pandas as pd

from deliverycli.errors import UsageError
from deliverycli.files.write import csv_bytes
from deliverycli.seal.blind import blind_inputs, known_beforehand, refuse_unless_blind
from deliverycli.seal.destination import check_destination
from deliverycli.seal.records import BlindExport
from deliverycli.steps.runner import Options, ensure
from deliverycli.store.disk import replacing_file
from deliverycli.store.splits import load_split
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

_FILES = ("train.csv", "validation.csv", "test_inputs.csv")


def blind(study: Study, folder: Path) -> BlindExport:
    """The development rows with their target, and the test rows without."""
    protocol = study.protocol
    refuse_unless_blind(study)
    hint = "Name a new folder."
    check_destination(study, "--blind", folder, hint)
    taken = [folder] if folder.is_file() else [folder / name for name in _FILES if (folder / name).exists()]
    if taken:
        raise UsageError(f"{taken[0]} exists already, and export never overwrites.", hint)
    # A feature that gives the target away would give the test's away too, so the audit must pass.
    for step in (Step.DATA, Step.AUDIT):
        if failure := ensure(study, step, Options()).failure:
            raise failure
    if not (inputs := known_beforehand(protocol)):
        raise UsageError("the study has no input to export.", "List the inputs under columns.")
    if protocol.id not in inputs:
        study.progress.notice("No column is the id, so predictions of these rows cannot be matched to them.")

    folder.mkdir(parents=True, exist_ok=True)
    labelled = list(dict.fromkeys([*inputs, *protocol.with_role("weight", "target")]))
    frames = [load_split(study, split).frame[labelled] for split in ("train", "validation")]
    frames.append(blind_inputs(study))
    for name, frame in zip(_FILES, frames, strict=True):
        _write(folder / name, frame)
    rows = {name: len(frame) for name, frame in zip(_FILES, frames, strict=True)}
    return BlindExport(folder=str(folder), rows=rows, inputs=tuple(inputs))


def _write(path: Path, frame: pd.DataFrame) -> None:
    with replacing_file(path) as file:
        file.write(csv_bytes({str(name): column for name, column in frame.items()}))
