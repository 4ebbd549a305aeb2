"""What is left of a file's order once its sorts, by the target or by inputs, are accounted for."""

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.profiling.clocks import clocks_in
from deliverycli.profiling.meters import drifts, keeps_time
from deliverycli.profiling.names import names_a_trait, names_an_amount
from deliverycli.profiling.relations import unexplained_by
from deliverycli.profiling.statistics import (
    codes_of,
    complete_numbers,
    is_number,
    is_text,
    rank_scores,
)

_FAR = 3  # spans from 0, where a count of days since some origin lies, and an age or a size does not
_SORTED = 0.98  # of the steps; a few rows may have been added after the sort
_ROWS_IN_A_BLOCK = 10  # with fewer, no order is left to judge within a sort's ties
_FEW_LEVELS = 10  # people put so few in an order of their own, and more by the alphabet


def order_within_sorts(frame: pd.DataFrame) -> Floats | None:
    """Each row's place, from 0 to 1, among those that tie in the columns by which the file is sorted.

    The target comes first, and a sort by what may be a time does not count. The result is None if hardly
    any rows tie, so that the sort is all there is to the order.
    """
    clocks = {clock.columns[0] for clock in clocks_in(frame.iloc[:, 1:])}
    blocks = np.zeros(len(frame), np.int64)
    columns = [frame[name] for name in frame if name not in clocks]
    columns += [_sections(column) for column in columns if _has_few_levels(column)]
    # A sort's first column changes least often.
    steps = sorted(((column, _changes(column)) for column in columns), key=lambda each: np.abs(each[1]).sum())
    for column, changes in steps:
        if _is_sorted(column, changes, blocks) and not _is_a_time(column, frame):
            blocks = np.append(0, np.cumsum((changes != 0) | (np.diff(blocks) > 0)))
    sizes = np.bincount(blocks)
    if len(frame) < _ROWS_IN_A_BLOCK * len(sizes):
        return None
    return np.asarray((np.arange(len(frame)) - (np.cumsum(sizes) - sizes)[blocks]) / sizes[blocks])


def _is_a_time(column: pd.Series, frame: pd.DataFrame) -> bool:
    """Of a column by which the frame is sorted. The target comes first."""
    target, name = frame.iloc[:, 0], str(column.name)
    is_an_input = name != target.name and name in frame and is_number(column)
    if not is_an_input or names_a_trait(name) or names_an_amount(name):
        return False
    others = complete_numbers(frame.drop(columns=[target.name, name]))
    left = unexplained_by(others, rank_scores(target.to_numpy()))
    is_from_afar = column.min() > _FAR * (column.max() - column.min())
    return (is_from_afar and drifts(column.to_numpy(), left)) or keeps_time(column.to_numpy(), left, True)


def _has_few_levels(column: pd.Series) -> bool:
    return is_text(column) and column.nunique() < _FEW_LEVELS


def _sections(column: pd.Series) -> pd.Series:
    """Numbers the stretches of rows that share no level, as a sort by a coarser category leaves them."""
    rows = pd.Series(np.arange(len(column)))
    ends = rows.groupby(codes_of(column)).transform("max").cummax() == rows
    return ends.shift(fill_value=False).cumsum().astype(np.float64)


def _changes(column: pd.Series) -> Floats:
    """From each row to the next: 1 for a rise, -1 for a fall, and 0 for neither or a gap."""
    values = pd.factorize(column, sort=True)[0] if is_text(column) else numbers_of(column)
    return np.asarray(np.nan_to_num(np.sign(np.diff(values))), np.float64)


def _is_sorted(column: pd.Series, changes: Floats, blocks: Ints) -> bool:
    """Whether, within each block, it only rises or only falls, or each of a few levels comes once."""
    changes = changes[np.diff(blocks) == 0]
    if not (total := np.count_nonzero(changes)):
        return False
    if _has_few_levels(column):
        levels = len(pd.unique(blocks * (len(column) + 1) + codes_of(column)))
        return bool(levels - blocks[-1] - 1 >= _SORTED * total)
    return bool(max(np.sum(changes > 0), np.sum(changes < 0)) >= _SORTED * total)
