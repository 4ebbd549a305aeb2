"""Settles the split: what names a row, whether a group decides, and the sizes."""

import copy
import math

import numpy as np
import pandas as pd

from deliverycli.arrays import Ints
from deliverycli.data.dataset import Dataset
from deliverycli.data.records import SPLITS
from deliverycli.data.rows import Rows
from deliverycli.data.survey import Survey
from deliverycli.data.units import CHANCE_REPEATS, chance_of_agreeing
from deliverycli.drafting.draft import Draft, Line
from deliverycli.drafting.roles import likeliest_group, propose_group
from deliverycli.profiling.names import names_an_entity
from deliverycli.profiling.probes import GROUPS_FLATTER, Probe
from deliverycli.profiling.statistics import FEWEST_ROWS, codes_of, is_row_number, numbers_of, sample_of

_TRAIN_PERCENT = 60
_MOST_TRAIN_PERCENT = 90  # beyond it, too few rows are left to choose and test by
_KEY_COLUMNS = 12  # more than today's rows may need, so that rows added later are told apart too
_KEY_CHANCE = CHANCE_REPEATS / 100  # so that the split never takes copies for chance, and lets them part


def propose_key(draft: Draft, frame: pd.DataFrame) -> None:
    """Written down once, so that no later edit to the features or to the file's columns moves a row."""
    if draft.with_role("time", "group"):
        return
    protocol = draft.trial()
    target = [name for name in protocol.ancestry([draft.target]) if name in frame]
    features = [
        name
        for name in protocol.ancestry(protocol.features)
        if name in frame and name not in target and not is_row_number(frame[name], len(frame))
    ]
    key = {*target, *_telling_apart(frame, [*target, *features])}
    reason = "rows that agree in these are copies; leave it as it is, or rows change splits"
    draft.data["key"] = Line({"key": [name for name in frame.columns if name in key]}, reason)


def _telling_apart(frame: pd.DataFrame, names: list[str]) -> list[str]:
    """The first columns, until rows will not agree in them by chance; then those that part rows which do."""
    if len(names) <= _KEY_COLUMNS:
        return names
    needed: list[str] = []
    by_chance = float(len(frame))  # how many others a row would agree with, were the columns unrelated
    tied, ties = np.arange(len(frame)), np.zeros(len(frame), np.int64)
    for name in names:
        finer, distinct = pd.factorize(ties * (len(frame) + 1) + codes_of(frame[name].iloc[tied]))
        if len(needed) < _KEY_COLUMNS or by_chance > _KEY_CHANCE or len(distinct) > len(pd.unique(ties)):
            needed.append(name)
            by_chance *= chance_of_agreeing(codes_of(frame[name].iloc[sample_of(len(frame))]))
        still = np.bincount(finer)[finer] > 1
        tied, ties = tied[still], finer[still]
    return needed


def harder_split(draft: Draft, found: Survey) -> Draft:
    """The draft, or a copy that is split by a group whose rows a model would otherwise recognise."""
    time, group = draft.time, _possible_group(draft, found)
    if group is None:
        return draft
    grouped = copy.deepcopy(draft)
    grouped.data.pop("key", None)
    grouped.columns[group].settings["role"] = "group"
    if time:
        line = grouped.columns[time]
        line.settings["role"], line.reason = "ignore", f"new values of {group} are the harder test"
        line.question = f"Will you predict only later rows of the same {group}? Then use role: time."
    rows = _training_rows_of_both(draft, grouped, found)
    if len(rows) < FEWEST_ROWS or not grouped.with_role("feature"):
        return draft
    probe = Probe(rows, draft.target, grouped.with_role("feature"))
    ratio = probe.new_groups_ratio(rows.frame[group])
    if ratio <= GROUPS_FLATTER or (time and ratio <= probe.forward_ratio(numbers_of(rows.frame[time]))):
        return draft
    propose_group(grouped, group, f"a model has {ratio:.1f} times the error on values that it has not seen")
    return grouped


def _possible_group(draft: Draft, found: Survey) -> str | None:
    """A column that does not decide the split yet, and perhaps should."""
    groups = draft.with_role("group")
    if not groups:
        return likeliest_group(draft, found.frame)
    return next(filter(names_an_entity, groups), None) if draft.time else None


def _training_rows_of_both(draft: Draft, grouped: Draft, found: Survey) -> Rows:
    """Whichever wins, none of its held-out rows had a say."""
    first, second = found.split(draft.trial()), found.split(grouped.trial())
    rows = first.rows("train").take(np.isin(first.positions("train"), second.positions("train")))
    # A split by time lets a group's rows part.
    return Rows(rows.frame, np.arange(len(rows))) if draft.time else rows


def propose_sizes(draft: Draft, train_percent: int = _TRAIN_PERCENT, reason: str = "") -> None:
    held_out = (100 - train_percent) / 200
    sizes = {"train": train_percent / 100, "validation": held_out, "test": held_out}
    draft.data["sizes"] = Line({"sizes": sizes}, reason)


def split_again(draft: Draft, found: Survey, seen: Ints) -> Dataset:
    """Rows whose target is a mark leave, which moves the cuts: training grows to hold all `seen`."""
    dataset = found.split(draft.trial())
    train, *held_out = (np.isin(dataset.positions(split), seen) for split in SPLITS)
    percent = math.ceil(100 * np.concatenate([train, *held_out]).mean())
    if not np.concatenate(held_out).any() or percent > _MOST_TRAIN_PERCENT:
        return dataset
    propose_sizes(draft, percent, "so that no row in which init looked for marks is held out")
    return found.split(draft.trial())
