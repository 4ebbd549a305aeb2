"""The rivals of `test.compare` as the freeze step keeps them, and their predictions."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.data.columns import read_columns
from deliverycli.data.hashing import Hashes, value_bits
from deliverycli.data.new_rows import conform, read_inputs
from deliverycli.data.rows import stacked
from deliverycli.errors import DataError, ProtocolError
from deliverycli.files.write import with_ids, without_guard
from deliverycli.models.encoding import EncodedFrame
from deliverycli.models.frozen import MODEL, RECIPE, Frozen, open_frozen
from deliverycli.models.kinds import Description, Predictor
from deliverycli.models.records import FixedRival
from deliverycli.protocol.columns import AHEAD, LATE_ROLES, Column
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Reading
from deliverycli.store.arrays import pack, unpack
from deliverycli.store.steps import Step
from deliverycli.store.study import Study
from deliverycli.wording import count, listing

PREDICTIONS = "predictions.npz"
ONE_FOR_EACH = "Ask for one prediction for each row of test_inputs.csv, and no other. None is ever filled in."

_PREDICTION = "prediction"


def read_kept(study: Study, rival: FixedRival, name: str) -> bytes:
    return study.read(Step.FREEZE, rival.file(name))


def rival_predictions(study: Study, rival: FixedRival, frame: pd.DataFrame) -> Floats:
    """A rival's predictions of these rows, from the files that the freeze step kept."""
    read = partial(read_kept, study, rival)
    if rival.kind == "candidate":
        description = Description.model_validate_json(read(RECIPE))
        return Predictor.from_bytes(read(MODEL), description, study.base).outputs(
            EncodedFrame(frame), study.jobs
        )
    if rival.kind == "frozen":
        frozen = open_frozen(read(RECIPE), read, study.base / rival.code_folder)
        return frozen_predictions(study, rival.name, frozen, frame)
    # A file of predictions, sorted by id. Before the claim, every test row's id was found in it.
    given = unpack(read(PREDICTIONS))
    return given[_PREDICTION][given["ids"].searchsorted(id_keys(frame[study.protocol.id]))]


def frozen_predictions(
    study: Study, name: str, frozen: Frozen, frame: pd.DataFrame, is_strict: bool = False
) -> Floats:
    """Predict this study's rows with another study's model.

    Unless `is_strict`, a value that the model cannot read counts as missing.
    """
    columns = _rivals_columns(study.protocol, name, frozen.recipe.columns)
    if not is_strict:  # as nothing may stop a test once it is claimed
        columns |= {
            key: column.model_copy(update={"invalid": "missing", "range": None})
            for key, column in columns.items()
            if column.invalid != "missing"
        }
    typed = conform(frame[list(read_columns(columns))], columns, frozen.recipe.reading) if columns else frame
    if frozen.recipe.model.quantiles == study.protocol.quantiles:
        return frozen.model_outputs(typed, study.jobs)
    return frozen.predicted(typed, study.jobs)


def _rivals_columns(protocol: Protocol, name: str, theirs: dict[str, Column]) -> dict[str, Column]:
    """A frozen rival's columns, as they are to be made from this study's.

    One that both derive alike is taken as it is, with its history. The horizons may differ: the rival then
    gets what is known at ours, as it would in use.
    """
    ours = protocol.columns

    def derivation(column: Column) -> object:
        return column.formula, column.timeline and column.timeline.columns

    def is_shared(key: str) -> bool:
        return key in ours and all(
            one in theirs and derivation(theirs[one]) == derivation(ours[one])
            for one in protocol.ancestry([key])
        )

    columns = {
        key: column.model_copy(update={"formula": None, "timeline": None}) if is_shared(key) else column
        for key, column in theirs.items()
        if key != AHEAD  # which only its intervals need
    }
    used = {key for column in columns.values() for key in column.uses}
    columns = {key: column for key, column in columns.items() if key in used or column.role not in LATE_ROLES}
    # The test rows alone hold too little history to look back from.
    needed = [key for key, column in columns.items() if column.timeline or not column.formula]
    if absent := [key for key in needed if not is_shared(key)]:
        raise ProtocolError(
            f"the rival {name!r} predicts from {listing(absent)}, which this study lacks in that form.",
            "List each under columns as its study did, with role: ignore, and rename your own form of it.\n"
            "If its inputs are not known at this study's horizon, leave that rival out.",
        )
    if late := [key for key in read_columns(columns) if ours[key].role in LATE_ROLES]:
        raise ProtocolError(
            f"the rival {name!r} draws on {listing(late)}, which cannot be known when predicting.",
            "Compare with a model that uses only what is known by then.",
        )
    return columns


def id_keys(ids: "pd.Series[str]") -> Hashes:
    """Hash ids, ignoring the apostrophe that keeps a spreadsheet from running one as a formula."""
    return value_bits(without_guard(ids))


def read_predictions(protocol: Protocol, name: str, path: Path) -> bytes:
    """Check a rival's file of predictions, and pack it in the order of its ids' keys."""
    assert protocol.id is not None
    columns = with_ids(protocol.id, Column(role="id"), {_PREDICTION: Column()})
    id_name, what = next(iter(columns)), f"{path}, the predictions of {name!r},"
    frame = stacked(list(read_inputs(path, columns, Reading())))
    if id_name not in frame:
        raise DataError(f"{what} has no column {id_name!r}.", f"It needs {listing(columns)}.")
    ids, values = frame[id_name], frame[_PREDICTION].to_numpy(np.float64)
    if unnamed := int(ids.isna().sum()):
        raise DataError(f"{what} has {count(unnamed, 'row')} with no {id_name}.", ONE_FOR_EACH)
    keys = id_keys(ids)
    faults = {"repeats an id": pd.Index(keys).duplicated(), "lacks a prediction": np.isnan(values)}
    for fault, rows in faults.items():
        if rows.any():
            first = f"{id_name} {ids[rows].iloc[0]!r}"
            raise DataError(
                f"{what} {fault} in {count(int(rows.sum()), 'row')}, first at {first}.", ONE_FOR_EACH
            )
    order = np.argsort(keys)
    return bytes(pack({"ids": keys[order], _PREDICTION: values[order]}))
