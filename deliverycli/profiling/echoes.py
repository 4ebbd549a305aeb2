"""Finds inputs that are effects of the target, in a table whose other inputs are its causes.

A cause, or an estimate made from causes, goes with the other inputs even among rows that have the same
target. An effect does not. Where all inputs are effects, as sensors' readings are, none is singled out.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.profiling.statistics import (
    codes_of,
    is_number,
    is_text,
    normal_scores,
    sample_of,
    standardised,
)

_FEWEST_ROWS, _MOST_ROWS = 200, 2_000  # fewer cannot show that a relation is absent; more cost time
_MOST_COLUMNS, _ROWS_PER_TERM = 40, 10
_CLOSE = 0.7  # a correlation; a looser echo tells little that the causes do not
_EXPLAINED = 0.2  # of the target's variance, by the other inputs: the least whose absence would show
_FLATTERS = 1.25  # the error without the echo, over that with it
_RELATED, _UNRELATED = 3.5, 2.5  # standard errors: of one correlation among many, and of a single one


def echoes(inputs: pd.DataFrame, target: Floats) -> Iterator[str]:
    rows = sample_of(len(target), _MOST_ROWS)
    inputs, target = inputs.iloc[rows, :_MOST_COLUMNS], normal_scores(target[rows])
    names = [name for name in inputs.columns if is_number(inputs[name]) or is_text(inputs[name])]
    if len(rows) < max(_FEWEST_ROWS, _ROWS_PER_TERM * len(names)) or len(names) < 3:
        return
    table = np.array([_scores(inputs[name], target) for name in names]).T
    closeness = np.abs(target @ table) / len(rows)
    # Two echoes would vouch for each other, so each is judged without the inputs that are closer.
    for place in np.flatnonzero(closeness > _CLOSE):
        closer = closeness >= closeness[place]
        if _is_an_echo(table[:, place], table[:, ~closer], target):
            yield names[place]


def _scores(column: pd.Series, target: Floats) -> Floats:
    """Of a category, each level's mean of the target in the other half of the rows.

    A mean of all the other rows would fall as the row's own target rises, and so be taken for its echo.
    """
    if is_number(column):
        return normal_scores(column.to_numpy())
    cells = 2 * (codes_of(column) + 1) + np.arange(len(column)) % 2
    sums, sizes = (np.bincount(cells, weights, cells.max() + 2) for weights in (target, None))
    return standardised((sums / (sizes + 1))[cells ^ 1])


def _is_an_echo(column: Floats, others: Floats, target: Floats) -> bool:
    left = _residuals(others, target)
    with_it = _residuals(np.column_stack([others, column]), target)
    if left.var() > 1 - _EXPLAINED or left.std() < _FLATTERS * with_it.std():
        return False
    curve = np.column_stack([target, target**2, target**3])
    beside = standardised(_residuals(curve, np.column_stack([column, target - left, others])))
    with_all, *with_each = np.abs(_standard_errors(beside)[0, 1:])
    if with_all > _UNRELATED or max(with_each) > _RELATED:
        return False
    # Two causes are unrelated until the target is known. Then more of one means less of the other.
    ways = np.sign(target @ others)
    together = _standard_errors(beside[:, 2:]) * np.outer(ways, ways)
    return bool(np.any((together < -_RELATED) & (np.abs(_standard_errors(others)) < _RELATED)))


def _residuals(terms: Floats, values: Floats) -> Floats:
    terms = np.column_stack([np.ones(len(terms)), terms])
    return np.asarray(values - terms @ np.linalg.lstsq(terms, values)[0])


def _standard_errors(table: Floats) -> Floats:
    """Each correlation of standardised columns, in multiples of what chance gives."""
    return np.asarray(table.T @ table / np.sqrt(len(table)))
