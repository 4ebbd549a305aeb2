"""The rows behind a frozen model of format 1, which carries no keys of them."""

from pathlib import Path

import pandas as pd

from deliverycli.data.parquet import rows_from_parquet
from deliverycli.store.chain import Chain
from deliverycli.store.manifest import Damaged, Manifest
from deliverycli.store.splits import FILES
from deliverycli.store.steps import Step


def development_frames(freeze_folder: Path, freeze: Manifest) -> list[pd.DataFrame] | None:
    """The training and validation rows, if the folder around the model still holds those very ones."""
    chain = Chain(freeze_folder.parent)
    try:
        select, data = chain.manifest(Step.SELECT), chain.manifest(Step.DATA)
        if (freeze.parents.get(Step.SELECT), select.parents.get(Step.DATA)) != (select.digest, data.digest):
            return None
        return [rows_from_parquet(chain.read(Step.DATA, file)).frame for file in FILES.values()]
    except Damaged:
        return None
