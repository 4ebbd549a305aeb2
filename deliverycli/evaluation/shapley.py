"""Shapley effects of a model's inputs, from its predictions alone, so that they suit any kind of model.

An input's effect is how far the prediction moves when it takes the row's value in place of a background
row's, averaged over the background and over the orders in which the inputs can be switched.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats
from deliverycli.data.hashing import mix
from deliverycli.data.rows import frame_of, stacked, taken, values_of

BACKGROUND_ROWS = 32  # each costs two predictions an input for every row that is explained
_MOST_EXACT = 5  # inputs, up to which trying every subset costs at most three times as much
_SAMPLE = 20_000  # rows that the background is made from
_CELLS = 4_000_000  # predicted at a time


class _Design(NamedTuple):
    """Which inputs take the row's own value in each trial, and how the trials add up to effects."""

    is_own: Bools  # (trials, inputs)
    weights: Floats  # (trials, inputs)


def background_of(frame: pd.DataFrame) -> pd.DataFrame:
    """A few rows that stand for all. Their numbers are the means of equal shares of each column, in the
    order of the rows that were picked, so a linear model's effects are measured from the true mean.
    """
    frame = frame.iloc[:: len(frame) // _SAMPLE + 1]
    picked = np.linspace(0, len(frame) - 1, min(len(frame), BACKGROUND_ROWS)).round().astype(np.int64)
    columns = {}
    for name, column in frame.items():
        values = taken(values_of(column), picked)
        # A mean of codes, grades or flags is a value that never occurs.
        if column.dtype.kind == "f" and len(np.unique(ordered := _known_in_order(column))) > BACKGROUND_ROWS:
            known = np.flatnonzero(~np.isnan(values))
            values[known[np.argsort(values[known], kind="stable")]] = _share_means(ordered, len(known))
        columns[str(name)] = values
    return frame_of(columns, len(picked))


def _known_in_order(column: "pd.Series[float]") -> Floats:
    values = column.to_numpy()
    return np.sort(values[~np.isnan(values)])


def _share_means(ordered: Floats, shares: int) -> Floats:
    ends = np.linspace(0, len(ordered), shares + 1)
    totals = np.append(0, np.cumsum(ordered / len(ordered)))
    return np.diff(np.interp(ends, np.arange(len(totals)), totals)) * shares


def shapley_effects(
    predict: Callable[[pd.DataFrame], Floats], frame: pd.DataFrame, background: pd.DataFrame
) -> tuple[float, Floats]:
    """The background's mean prediction, and the effects as (rows, inputs). They sum to the prediction."""
    names, base, predicted = list(background.columns), predict(background), predict(frame)
    effects = np.zeros((len(frame), len(names)))
    if not names or not len(frame):
        return float(base.mean()), effects
    both = stacked([frame[names], background])
    for place, start in enumerate(base):
        is_own, weights = (
            _every_subset(len(names)) if len(names) <= _MOST_EXACT else _two_orders(len(names), place)
        )
        # The first trial is the background row and the last the row itself, whose predictions are known.
        effects += start * weights[0] + predicted[:, None] * weights[-1]
        is_own, weights = is_own[1:-1], weights[1:-1]
        step = max(1, _CELLS // max(is_own.size, 1))
        for first in range(0, len(frame) if len(is_own) else 0, step):
            rows = np.arange(first, min(first + step, len(frame)))
            trials = {
                name: values_of(both[name]).take(np.where(own[:, None], rows, len(frame) + place).ravel())
                for name, own in zip(names, is_own.T, strict=True)
            }
            found = predict(frame_of(trials, len(is_own) * len(rows))).reshape(len(is_own), -1)
            effects[rows] += np.einsum("tr,ti->ri", found, weights)
    return float(base.mean()), effects / len(background)


def _every_subset(inputs: int) -> _Design:
    is_own = (np.arange(2**inputs)[:, None] >> np.arange(inputs) & 1).astype(bool)
    others = is_own.sum(axis=1, keepdims=True) - is_own
    ways = np.array([inputs * math.comb(inputs - 1, size) for size in range(inputs)])
    return _Design(is_own, np.where(is_own, 1, -1) / ways[others])


def _two_orders(inputs: int, seed: int) -> _Design:
    """An order and its reverse, which together are exact wherever inputs act alone or in pairs."""
    place = np.argsort(np.argsort(mix(np.arange(inputs, dtype=np.uint64) + np.uint64((seed + 1) << 32))))
    switched = np.arange(inputs + 1)[:, None]
    forwards, step = place < switched, (place + 1 == switched).astype(float) - (place == switched)
    # The reverse order passes through the complements, and shares both ends.
    is_own = np.concatenate([forwards[:-1], ~forwards[1:-1], forwards[-1:]])
    ends = step[:1] - step[-1:]
    return _Design(is_own, np.concatenate([ends, step[1:-1], -step[1:-1], -ends]) / 2)
