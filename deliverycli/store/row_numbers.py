"""Where the rows that a study predicts stand in their source, for studies without an id."""

from deliverycli.arrays import Ints
from deliverycli.data.dataset import Dataset
from deliverycli.data.records import SplitName
from deliverycli.protocol.sources import Files
from deliverycli.store.arrays import pack, unpack
from deliverycli.store.publishing import Output
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

_FILE = "row_numbers.npz"
_SPLITS: tuple[SplitName, ...] = ("validation", "test")


def write_row_numbers(dataset: Dataset, output: Output) -> None:
    """Records each validation and test row's number, from 1 as `row_number()` counts."""
    if isinstance(dataset.protocol.data, Files) and dataset.protocol.id is None:
        splits = (split for split in _SPLITS if split in dataset.selections)
        output.write(_FILE, pack({split: dataset.positions(split) + 1 for split in splits}))


def load_row_numbers(study: Study, split: SplitName) -> Ints | None:
    """A split's row numbers; None if none were recorded, or if its rows come from a custodian."""
    if _FILE not in study.chain.manifest(Step.DATA).files or (split == "test" and study.has_custodian):
        return None
    return study.parsed(Step.DATA, _FILE, unpack).get(split)
