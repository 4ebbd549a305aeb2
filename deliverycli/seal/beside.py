"""Finds the rows of a file that studies beside it have sealed, so that a new draft reads none of them."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from deliverycli.arrays import Bools
from deliverycli.data.columns import apply_columns
from deliverycli.data.dataset import gap_marks
from deliverycli.data.survey import Survey
from deliverycli.data.units import input_columns
from deliverycli.errors import Failure
from deliverycli.progress import Progress
from deliverycli.protocol.sources import Files
from deliverycli.seal.guards import is_sealed
from deliverycli.seal.keys import COVERED, frame_hashes
from deliverycli.seal.overlap import keys_of
from deliverycli.seal.sealed_rows import sealed_keys
from deliverycli.store.chain import Chain
from deliverycli.store.splits import load_summary
from deliverycli.store.steps import Step
from deliverycli.store.stored import StoredStudy, study_folders
from deliverycli.store.study import Study


def sealed_beside(found: Survey, runs: Iterable[Path]) -> Bools:
    """For each of the file's rows, whether it is an unscored test row of a study in these folders."""
    is_sealed_row = np.zeros(len(found.frame), bool)
    for folder in (folder for each in runs for folder in study_folders(each)):
        chain = Chain(folder)
        if not (manifest := chain.alone(Step.DATA).manifest):
            continue
        study = StoredStudy.of(chain, manifest, None, 1, Progress())
        protocol = study.protocol
        names = input_columns(protocol)
        if not isinstance(protocol.data, Files) or not names or not set(names) <= set(found.columns):
            continue
        if not is_sealed(study):
            continue
        with suppress(Failure):  # Columns of the same names hold something else, so it is another table.
            is_sealed_row |= _test_rows(found, study, names)
    return is_sealed_row


def _test_rows(found: Survey, study: Study, inputs: list[str]) -> Bools:
    protocol, test = study.protocol, sealed_keys(study).rows.test
    columns = load_summary(study).resolved(protocol.columns)
    typed = apply_columns(found.source, {name: columns[name] for name in inputs}, gap_marks(protocol))
    is_test = np.isin(frame_hashes(typed.frame(inputs), inputs) & COVERED, keys_of(test, "inputs") & COVERED)
    # Where other rows have the same inputs, the study's own split tells them apart.
    if np.count_nonzero(is_test) > test.rows and load_summary(study).method != "files":
        is_test &= np.isin(np.arange(len(is_test)), found.split(protocol).positions("test"))
    return is_test
