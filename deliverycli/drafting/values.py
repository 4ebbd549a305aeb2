"""Proposes marks for gaps and categories for codes, from the training rows."""

from collections import defaultdict

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.data.rows import Rows
from deliverycli.drafting.draft import Draft, Line
from deliverycli.profiling.extremes import odd_extremes, spelled
from deliverycli.profiling.names import names_a_code
from deliverycli.profiling.statistics import is_number, is_text, is_whole, present, ranks, share_explained
from deliverycli.wording import count

_FEWEST_CODES = 8
_ROWS_PER_CODE = 20
_LEAST_EFFECT = 0.1
_JAGGED = 0.5


def propose_marks(draft: Draft, train: pd.DataFrame) -> bool:
    """Says whether it added any, since a row whose target is a mark leaves the study."""
    names = [
        name for name in draft.with_role("target", "feature") if "formula" not in draft.columns[name].settings
    ]
    numbers = {name: train[name].to_numpy() for name in names if is_number(train[name])}
    marked = defaultdict(list)
    for name, values in numbers.items():
        for extreme in odd_extremes(values):
            if extreme.is_sentinel and extreme.is_customary:
                marked[extreme.value].append(name)
            elif extreme.is_sentinel:
                mark = spelled(extreme.value)
                draft.columns[name].ask(
                    f"Does {mark}, far from the rest, mark a gap? Then add missing: [{mark}]."
                )
    for value, columns in marked.items():
        others = (values for name, values in numbers.items() if name not in columns)
        is_shared = len(columns) > 1 and not any(
            (values < value).any() and (values > value).any() for values in others
        )
        lines = (
            [draft.data.setdefault("missing", Line())]
            if is_shared
            else [draft.columns[name] for name in columns]
        )
        for line in lines:
            where = f" in {count(len(columns), 'column')}" * is_shared
            marks = [*line.settings.get("missing", ()), int(value) if value.is_integer() else value]
            line.propose(f"{spelled(value)} recurs far from the other values{where}", missing=marks)
    return bool(marked)


def propose_categories(draft: Draft, train: Rows) -> None:
    # The rows of one group would make any of its traits look like a code.
    frame = train.frame[~pd.Index(train.units).duplicated()]
    target = ranks(frame[draft.target].to_numpy())
    for name in draft.with_role("feature"):
        line, values = draft.columns[name], train.frame[name].to_numpy()
        if {"type", "formula"} & set(line.settings) or not is_whole(values):
            continue
        if names_a_code(name) and 2 < len(np.unique(present(values))) <= len(values) / 2:
            line.propose("named like a code, so its order means nothing", type="category")
        elif _is_jagged(frame[name].to_numpy(), target):
            line.propose("neighbouring values differ as much as distant ones, as codes do", type="category")


def _is_jagged(values: Floats, target: Floats) -> bool:
    """Whether each value has its own level of the target, which its neighbours' levels hardly foretell."""
    filled = ~np.isnan(values)
    _, codes, sizes = np.unique(values[filled], return_inverse=True, return_counts=True)
    if not 0 < _ROWS_PER_CODE * len(sizes) <= len(codes) or sizes.max() > len(codes) / _FEWEST_CODES:
        return False
    target = target[filled]
    if (own := share_explained(codes, target)) < _LEAST_EFFECT:
        return False
    means, weights = np.bincount(codes, target) / sizes, np.minimum(sizes[1:], sizes[:-1])
    return bool(np.average(np.diff(means) ** 2, weights=weights) / 2 > _JAGGED * own * target.var())


def describe_values(draft: Draft, train: pd.DataFrame) -> None:
    """A declared range binds every row, so the training range is only shown, for the user to judge."""
    for name in draft.with_role("target", "feature"):
        column, line = train[name], draft.columns[name]
        if column.count() and is_text(column):
            line.seen = count(column.nunique(), "level")
        elif column.count() and is_number(column) and line.settings.get("type") != "boolean":
            line.seen = f"{column.min():.7g} to {column.max():.7g}"
        if gaps := len(column) - column.count():
            line.seen = ", ".join(filter(None, [line.seen, count(gaps, "gap")]))
