"""Proposes what names a row, and what ties rows together, from names and repeats alone."""

import numpy as np
import pandas as pd

from deliverycli.arrays import Ints
from deliverycli.audit.dependence import FEWEST_GROUPS, FEWEST_NAMED_GROUPS
from deliverycli.drafting.draft import Draft, Line
from deliverycli.profiling.names import names_a_numbering, names_a_unit, names_an_entity, words_of
from deliverycli.profiling.statistics import can_be_a_label, codes_of, is_number, is_text, sample_of
from deliverycli.wording import count

_FEWEST_IN_A_COUNT = 30
_LEARNABLE_REPEATS = 10
_MOST_IN_ONE_GROUP = 0.25
_NEARLY_AS_MANY = 0.9
_FIRST_ROWS = 20_000
_MOST_COMPARED = 100


def propose_units(draft: Draft, frame: pd.DataFrame) -> None:
    sample = frame.iloc[sample_of(len(frame))]
    labels = [name for name in draft.with_role("feature") if name in frame and can_be_a_label(sample[name])]
    ids = [name for name in labels if sample[name].is_unique and _is_an_id(name, frame)]
    # A row number changes when the file is sorted or cut, so any other id is better.
    ids.sort(key={name: _is_counter(frame[name]) for name in ids}.__getitem__)
    if len(ids) == len(draft.with_role("feature")):
        ids = [name for name in ids if names_a_unit(name)]
    for name in ids:
        if name == ids[0]:
            _label(draft, name, "names each row", role="id")
        else:
            draft.columns[name].propose(f"names each row, as {ids[0]} does", role="ignore")
    _propose_named_group(draft, frame, [name for name in labels if name not in ids and names_a_unit(name)])
    for name in labels:
        column = sample[name]
        if (
            draft.columns[name].role == "feature"
            and is_text(column)
            and column.nunique() > 0.9 * column.count()
        ):
            draft.columns[name].propose("text that hardly ever repeats", role="ignore")


def _label(draft: Draft, name: str, reason: str, question: str = "", *, role: str) -> None:
    """An id or group is read as text, whatever was proposed for its values."""
    draft.columns[name] = Line({"role": role}, reason, question)


def _is_counter(column: pd.Series) -> bool:
    return is_number(column) and column.is_monotonic_increasing


def _is_an_id(name: str, frame: pd.DataFrame) -> bool:
    column = frame[name]
    if column.hasnans or not column.is_unique:
        return False
    if names_a_unit(name) or is_text(column):
        return True
    if len(column) < _FEWEST_IN_A_COUNT or {"year", "yr"} & set(words_of(name)):
        return False
    has_no_hole = bool(column.max() - column.min() + 1 == len(column))
    return has_no_hole or names_a_numbering(name) or (name == frame.columns[0] and _is_counter(column))


def _propose_named_group(draft: Draft, frame: pd.DataFrame, named: list[str]) -> None:
    sizes = {name: frame[name].value_counts(dropna=False) for name in named}
    # The coarsest keeps together whatever is nested in it.
    named.sort(
        key=lambda name: (not names_an_entity(name), len(sizes[name]) < FEWEST_GROUPS, len(sizes[name]))
    )
    for name in named:
        values, line = len(sizes[name]), draft.columns[name]
        is_learnable = len(frame) >= _LEARNABLE_REPEATS * values
        can_group = values >= FEWEST_NAMED_GROUPS and sizes[name].iloc[0] <= _MOST_IN_ONE_GROUP * len(frame)
        is_a_series = is_learnable and draft.with_role("time") and not names_an_entity(name)
        if can_group and not is_a_series and not draft.with_role("group"):
            propose_group(
                draft,
                name,
                f"named like an id, with {count(values, 'value')} in {len(frame):,} rows",
                is_learnable,
            )
        elif is_learnable:
            question = "Will you predict for values of it that are not in this file? Then use role: group."
            line.propose("named like an id, so not an amount", question if can_group else "", type="category")
        else:
            line.propose("named like an id, and seldom repeats", role="ignore")


def propose_group(draft: Draft, name: str, reason: str, is_learnable: bool = True) -> None:
    question = "Will you predict for new ones? If only ever for these same ones, use type: category instead."
    _label(draft, name, reason, question * (is_learnable and not draft.with_role("time")), role="group")


def propose_aliases(draft: Draft, frame: pd.DataFrame) -> None:
    """Text that is one to one with the group, as an e-mail address is, tells a model only who it is."""
    first = frame.iloc[:_FIRST_ROWS]
    for group in draft.with_role("group"):
        groups = codes_of(first[group]) + 1
        for name in draft.with_role("feature"):
            if name in first and is_text(first[name]) and len(draft.with_role("feature")) > 1:
                codes = codes_of(first[name]) + 1
                if codes.max() > _NEARLY_AS_MANY * groups.max() and _follows(codes, groups):
                    draft.columns[name].propose(f"another name for {group}", role="ignore")


def likeliest_group(draft: Draft, frame: pd.DataFrame) -> str | None:
    """The feature most like a subject's number: its rows lie together, and other columns follow from it."""
    names = [name for name in draft.with_role("feature") if name in frame][:_MOST_COMPARED]
    first = frame[names].iloc[:_FIRST_ROWS]
    coded = {name: codes_of(first[name]) + 1 for name in names}
    varied = [codes for codes in coded.values() if np.bincount(codes).max() < 0.9 * len(codes)]
    signs = {}
    for name, codes in coded.items():
        sizes = np.bincount(codes)
        is_even = sizes.max() <= _MOST_IN_ONE_GROUP * len(codes)
        # Beside a date, a value with many rows is a series, as a shop's sales are, which time splits well.
        fewest = max(FEWEST_GROUPS, len(codes) / _LEARNABLE_REPEATS * bool(draft.with_role("time")))
        if is_even and fewest < len(sizes) <= len(codes) / 2 and can_be_a_label(first[name]):
            lies_together = np.count_nonzero(np.diff(codes)) < len(sizes)
            signs[name] = lies_together + sum(
                _follows(other, codes) for other in varied if other is not codes
            )
    return max((name for name in signs if signs[name]), key=signs.__getitem__, default=None)


def _follows(codes: Ints, groups: Ints) -> bool:
    """Whether `codes` is the same throughout each group."""
    of_group = np.zeros(groups.max() + 1, np.int64)
    of_group[groups] = codes
    return np.array_equal(of_group[groups], codes)
