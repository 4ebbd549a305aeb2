"""The data step's files, read back after their hashes are checked."""

from typing import Literal

import numpy as np
import pandas as pd

from deliverycli.arrays import Ints
from deliverycli.data.folds import without_latest
from deliverycli.data.records import DataSummary, SplitName
from deliverycli.data.rows import Rows, frame_from_parquet, frame_of, joined, rows_from_parquet
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

FILES: dict[SplitName, str] = {"train": "train.parquet", "validation": "validation.parquet"}
UNLISTED = "unlisted.parquet"
POSITIONS = "positions.parquet"


def load_summary(study: Study) -> DataSummary:
    return study.result(Step.DATA, DataSummary)


def column_kinds(study: Study) -> dict[str, str]:
    columns = load_summary(study).resolved(study.protocol.columns)
    return {name: column.type or "category" for name, column in columns.items()}


def load_split(study: Study, name: Literal["train", "validation"]) -> Rows:
    return study.parsed(Step.DATA, FILES[name], rows_from_parquet)


def load_development(study: Study) -> Rows:
    """The training rows, then the validation rows."""
    return joined(load_split(study, "train"), load_split(study, "validation"))


def load_fitted(study: Study, refit: bool = False) -> Rows:
    """The training rows, or for a refit the development rows, as far as known when the next are predicted."""
    late = {(pair.earlier, pair.later): pair.within_horizon for pair in load_summary(study).overlaps}
    if refit:
        rows, unknown = load_development(study), late["train", "test"] + late["validation", "test"]
    else:
        rows, unknown = load_split(study, "train"), max(late["train", "validation"], late["train", "test"])
    return without_latest(rows, study.protocol.time, unknown, study.protocol.known_at)


def load_positions(study: Study) -> Ints | None:
    """Where the training rows stand in their file; None if that was not recorded, as for a simulation."""
    if POSITIONS not in study.chain.manifest(Step.DATA).files:
        return None
    return frame_from_parquet(study.read(Step.DATA, POSITIONS))["position"].to_numpy(np.int64)


def load_unlisted(study: Study) -> pd.DataFrame:
    """The source's other columns, for each training row."""
    frame = frame_from_parquet(study.read(Step.DATA, UNLISTED))
    return frame if len(frame.columns) else frame_of({}, load_summary(study).rows["train"])
