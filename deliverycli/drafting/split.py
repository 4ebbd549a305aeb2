"""Settles the split: what names a row, and the sizes."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from deliverycli.arrays import Ints
from deliverycli.data.dataset import Dataset
from deliverycli.data.records import SPLITS
from deliverycli.data.units import CHANCE_REPEATS
from deliverycli.drafting.draft import Draft, Line
from deliverycli.profiling.statistics import codes_of, is_row_number, sample_of
from deliverycli.stats import collision_probability

TRAIN_PERCENT = 60
_MOST_TRAIN_PERCENT = 90  # beyond it, too few rows are left to choose and test by
_KEY_COLUMNS = 12  # more than today's rows may need, so that rows added later are told apart too
_KEY_CHANCE = CHANCE_REPEATS / 100  # so that the split never takes copies for chance, and lets them part


def propose_key(draft: Draft, frame: pd.DataFrame) -> None:
    """Writes down the columns that tell rows apart, so that no later edit to the features moves a row."""
    if draft.time:
        return
    protocol = draft.trial()
    target = [name for name in protocol.ancestry([draft.target]) if name in frame]
    features = [
        name
        for name in protocol.ancestry(protocol.with_role("feature", "exposure"))
        if name in frame and name not in target and not is_row_number(frame[name], len(frame))
    ]
    key = {*target, *_telling_apart(frame, [*target, *features])}
    reason = "rows that agree in these are copies; leave it as it is, or rows change splits"
    draft.data["key"] = Line({"key": [name for name in frame.columns if name in key]}, reason)


def _telling_apart(frame: pd.DataFrame, names: list[str]) -> list[str]:
    """The first columns, until rows will not agree in them by chance, and any that parts rows which do."""
    if len(names) <= _KEY_COLUMNS:
        return names
    needed: list[str] = []
    by_chance = float(len(frame))  # how many others a row would agree with, were the columns unrelated
    tied, ties = np.arange(len(frame)), np.zeros(len(frame), np.int64)
    for name in names:
        finer, distinct = pd.factorize(ties * (len(frame) + 1) + codes_of(frame[name].iloc[tied]))
        if len(needed) < _KEY_COLUMNS or by_chance > _KEY_CHANCE or len(distinct) > len(pd.unique(ties)):
            needed.append(name)
            by_chance *= collision_probability(codes_of(frame[name].iloc[sample_of(len(frame))]))
        still = np.bincount(finer)[finer] > 1
        tied, ties = tied[still], finer[still]
    return needed


def propose_sizes(draft: Draft, train_percent: int = TRAIN_PERCENT, reason: str = "") -> None:
    held_out = (100 - train_percent) / 200
    sizes = {"train": train_percent / 100, "validation": held_out, "test": held_out}
    draft.data["sizes"] = Line({"sizes": sizes}, reason)


def split_again(draft: Draft, split: Callable[[Draft], Dataset], seen: Ints) -> Dataset:
    """The split once rows with a missing code as their target have left, with all `seen` rows in training."""
    dataset = split(draft)
    train, *held_out = (np.isin(dataset.positions(name), seen) for name in SPLITS)
    percent = math.ceil(100 * np.concatenate([train, *held_out]).mean())
    if not np.concatenate(held_out).any() or percent > _MOST_TRAIN_PERCENT:
        return dataset
    propose_sizes(draft, percent, "so that no row in which init looked for missing codes is held out")
    return split(draft)
