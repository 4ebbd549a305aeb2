"""Which way each input moves the prediction: partial dependence, with the other inputs as they are."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats, Ints
from deliverycli.data.rows import BareFrame, sample_of, values_of
from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.evaluation.records import Effect

MOST_EFFECTS = 6
_FITTED_ROWS = 50_000  # enough to place the values to try
_ROWS = 60  # they are the same at every value, so the curve's shape is far surer than its height
_MOST_VALUES, _MOST_LEVELS = 24, 5
_SHARES = np.linspace(0.02, 0.98, 15)


def effects(
    predict: Callable[[BareFrame], Floats],
    frame: pd.DataFrame,
    fitted: pd.DataFrame,
    kinds: Mapping[str, str],
    loss: Loss,
) -> list[Effect]:
    """For the first columns in `kinds` that move it: the mean prediction of `frame` at `fitted` values."""
    sample = sample_of(len(frame), _ROWS)
    weights, found = loss.take(sample).normalised().weights, []
    fitted = fitted.iloc[:: len(fitted) // _FITTED_ROWS + 1]
    columns = {str(name): values_of(column).take(sample) for name, column in frame.items()}
    for name in [name for name, kind in kinds.items() if kind != "text"][:MOST_EFFECTS]:
        values = fitted[name].iloc[_places(fitted[name])]
        if len(values) < 2:
            continue
        rows = np.tile(np.arange(len(sample)), len(values))
        others = {other: column.take(rows) for other, column in columns.items()}
        trial = BareFrame(others | {name: values_of(values).repeat(len(sample))}, len(rows))
        # Divided first, as the sum may overflow.
        shares = predict(trial).reshape(len(values), -1) / len(sample)
        means = (shares if weights is None else shares * weights).sum(axis=1)
        if means.min() < means.max():
            found.append(Effect(column=name, type=kinds[name], at=_shown(values), predicted=tuple(means)))
    return found


def _places(values: "pd.Series[Any]") -> Ints:
    """Rows that hold the values to try: the commonest levels, or numbers in order."""
    numbers = numbers_of(values)
    given = np.flatnonzero(~np.isnan(numbers))
    distinct, first, counts = np.unique(numbers[given], return_index=True, return_counts=True)
    if values.dtype.kind not in "fiubM":
        return given[first[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]]
    if len(distinct) > _MOST_VALUES:
        first = first[np.unique(np.searchsorted(np.cumsum(counts), _SHARES * len(given)))]
    return given[first]


def _shown(values: "pd.Series[Any]") -> tuple[float | str, ...]:
    return tuple(values.tolist() if values.dtype.kind in "fiub" else map(str, values))
