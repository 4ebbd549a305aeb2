"""What a model leans on: permutation importance, partial dependence and Shapley values, in that order."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.hashing import mix
from deliverycli.data.rows import BareFrame, frame_of, numbers_of, sample_of, stacked, taken, values_of
from deliverycli.evaluation.loss import PLAIN, Loss
from deliverycli.evaluation.metrics import gain, score
from deliverycli.evaluation.records import Effect, Importance
from deliverycli.progress import Progress

_PREDICTIONS = 20_000  # in all, so that the cost stays small for a slow model
_FEWEST_SHUFFLED = 200  # rows; with fewer, the order of the columns is noise
_MOST_SHUFFLED = 2_000  # rows; more would hardly change that order
_MOST_SHUFFLES = 5  # of a table with fewer rows than that
_MOST_COLUMNS = 100  # of more, only the most important are measured one by one
_GROUPS = 40  # of columns, shuffled together to find those
_SHUFFLED_CELLS = 10_000_000  # in one call of `predict`

_MOST_CURVES = 6
_FITTED_ROWS = 50_000  # enough to place the values to try
_CURVE_ROWS = 60  # they are the same at every value, so the curve's shape is far surer than its height
_MOST_VALUES = 24  # a number with more is tried at its quantiles
_MOST_LEVELS = 5  # the commonest, as many as a small chart can label
_CURVE_QUANTILES = np.linspace(0.02, 0.98, 15)

_BACKGROUND_ROWS = 32  # each costs two predictions an input for every row that is explained
_BACKGROUND_CELLS = 2_048  # a wider table gets fewer rows, so that the time grows only as its width
_FEWEST_IN_BACKGROUND = 8  # fewer would misstate what is typical of a category
_MOST_EXACT = 5  # inputs, up to which trying every subset costs at most three times as much
_BACKGROUND_SAMPLE = 20_000  # rows that the background is made from
_SHAPLEY_CELLS = 4_000_000  # predicted at a time


def permutation_importance(
    predict: Callable[[BareFrame], Floats],
    frame: pd.DataFrame,
    columns: list[str],
    observed: Floats,
    metric: str,
    loss: Loss = PLAIN,
) -> list[Importance]:
    """How much the metric worsens when each column is shuffled, on a sample of the rows, largest first.

    A column for which the metric is undefined is left out.
    """
    if not columns:
        return []
    generator = np.random.default_rng(0)
    budget = min(max(_PREDICTIONS // len(columns), _FEWEST_SHUFFLED), _MOST_SHUFFLED)
    sample = np.sort(generator.choice(len(frame), min(budget, len(frame)), replace=False))
    shuffles = min(budget // len(sample), _MOST_SHUFFLES)
    kept = np.tile(sample, shuffles)
    shuffled = np.concatenate([generator.permutation(sample) for _ in range(shuffles)])

    values = {str(name): values_of(column) for name, column in frame.items()}

    def losses(groups: list[list[str]]) -> list[float | None]:
        """How much the metric worsens when each group of columns is shuffled together."""
        trials = [[], *groups]
        together = max(1, _SHUFFLED_CELLS // (len(kept) * frame.shape[1]))
        scores: list[float | None] = []
        for start in range(0, len(trials), together):
            batch = trials[start : start + together]
            rows_of: dict[str, Ints] = {}
            for trial in batch:
                rows = np.concatenate([shuffled if other is trial else kept for other in batch])
                rows_of |= dict.fromkeys(trial, rows)
            unmoved = np.tile(kept, len(batch))
            stacked = {name: column.take(rows_of.get(name, unmoved)) for name, column in values.items()}
            predictions = np.split(predict(BareFrame(stacked, len(unmoved))), len(batch))
            scores += [score(metric, observed[kept], predicted, loss.take(kept)) for predicted in predictions]
        intact, *damaged = scores
        return [None if intact is None or worse is None else gain(metric, intact, worse) for worse in damaged]

    # A trial for each column would cost the square of their number, so the idlest groups are dropped first.
    while len(columns) > _MOST_COLUMNS:
        groups = [columns[start::_GROUPS] for start in range(_GROUPS)]
        busiest = np.argsort([-(lost or 0.0) for lost in losses(groups)], kind="stable")[: _GROUPS // 4]
        columns = [name for group in busiest for name in groups[group]]

    alone = zip(columns, losses([[name] for name in columns]), strict=True)
    found = [Importance(column=column, loss=lost) for column, lost in alone if lost is not None]
    return sorted(found, key=lambda importance: -importance.loss)


def effects(
    predict: Callable[[BareFrame], Floats],
    frame: pd.DataFrame,
    fitted: pd.DataFrame,
    kinds: Mapping[str, str],
    loss: Loss,
) -> list[Effect]:
    """Partial dependence curves: the mean prediction of `frame` as one input takes values seen in `fitted`.

    Only the first few columns of `kinds` are tried. Text columns and flat curves are left out.
    """
    sample = sample_of(len(frame), _CURVE_ROWS)
    weights, found = loss.take(sample).normalised().weights, []
    fitted = fitted.iloc[:: len(fitted) // _FITTED_ROWS + 1]
    columns = {str(name): values_of(column).take(sample) for name, column in frame.items()}
    for name in [name for name, kind in kinds.items() if kind != "text"][:_MOST_CURVES]:
        values = fitted[name].iloc[_grid_rows(fitted[name])]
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


def _grid_rows(values: "pd.Series[Any]") -> Ints:
    """The positions of the values at which to draw a curve: the commonest levels, or numbers in order."""
    numbers = numbers_of(values)
    given = np.flatnonzero(~np.isnan(numbers))
    distinct, first, counts = np.unique(numbers[given], return_index=True, return_counts=True)
    if values.dtype.kind not in "fiubM":
        return given[first[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]]
    if len(distinct) > _MOST_VALUES:
        first = first[np.unique(np.searchsorted(np.cumsum(counts), _CURVE_QUANTILES * len(given)))]
    return given[first]


def _shown(values: "pd.Series[Any]") -> tuple[float | str, ...]:
    return tuple(values.tolist() if values.dtype.kind in "fiub" else map(str, values))


class _Design(NamedTuple):
    """Which inputs take the row's own value in each trial, and how the trials add up to effects."""

    is_own: Bools  # (trials, inputs)
    weights: Floats  # (trials, inputs)


def background_of(frame: pd.DataFrame) -> pd.DataFrame:
    """The background rows for Shapley values: a few that stand for all.

    Their numbers are the means of equal shares of each column, in the order of the rows that were picked, so
    a linear model's effects are measured from the true mean.
    """
    frame = frame.iloc[:: len(frame) // _BACKGROUND_SAMPLE + 1]
    rows = np.clip(_BACKGROUND_CELLS // (frame.shape[1] or 1), _FEWEST_IN_BACKGROUND, _BACKGROUND_ROWS)
    picked = np.linspace(0, len(frame) - 1, min(len(frame), rows)).round().astype(np.int64)
    columns = {}
    for name, column in frame.items():
        values = taken(values_of(column), picked)
        # A mean of codes, grades or flags is a value that never occurs.
        if column.dtype.kind == "f" and len(np.unique(ordered := _known_in_order(column))) > _BACKGROUND_ROWS:
            known = np.flatnonzero(~np.isnan(values))
            values[known[np.argsort(values[known], kind="stable")]] = _share_means(ordered, len(known))
        columns[str(name)] = values
    return frame_of(columns, len(picked))


def _known_in_order(column: "pd.Series[float]") -> Floats:
    values = column.to_numpy()
    return np.sort(values[~np.isnan(values)])


def _share_means(ordered: Floats, shares: int) -> Floats:
    """The mean of each of `shares` equal parts of the sorted values."""
    ends = np.linspace(0, len(ordered), shares + 1)
    totals = np.append(0, np.cumsum(ordered / len(ordered)))
    return np.diff(np.interp(ends, np.arange(len(totals)), totals)) * shares


def shapley_effects(
    predict: Callable[[pd.DataFrame], Floats],
    frame: pd.DataFrame,
    background: pd.DataFrame,
    progress: Progress | None = None,
) -> tuple[float, Floats]:
    """The background's mean prediction, and interventional Shapley values as (rows, inputs).

    An input's value is how far the prediction moves when it takes the row's value in place of a background
    row's, averaged over the background and the orders of switching. With the mean, they sum to the
    prediction.
    """
    names, base, predicted = list(background.columns), predict(background), predict(frame)
    effects = np.zeros((len(frame), len(names)))
    if not names or not len(frame):
        return float(base.mean()), effects
    both = {name: values_of(column) for name, column in stacked([frame[names], background]).items()}
    with (progress or Progress()).task("Explaining", len(frame) * len(background)) as advance:
        for place, start in enumerate(base):
            is_own, weights = (
                _every_subset(len(names))
                if len(names) <= _MOST_EXACT
                else _antithetic_orders(len(names), place)
            )
            # The first trial is the background row and the last the row itself, whose predictions are known.
            effects += start * weights[0] + predicted[:, None] * weights[-1]
            is_own, weights = is_own[1:-1], weights[1:-1]
            step = max(1, _SHAPLEY_CELLS // max(is_own.size, 1))
            for first in range(0, len(frame) if len(is_own) else 0, step):
                rows = np.arange(first, min(first + step, len(frame)))
                trials = {
                    str(name): column.take(np.where(own[:, None], rows, len(frame) + place).ravel())
                    for (name, column), own in zip(both.items(), is_own.T, strict=True)
                }
                found = predict(frame_of(trials, len(is_own) * len(rows))).reshape(len(is_own), -1)
                effects[rows] += np.einsum("tr,ti->ri", found, weights)
                advance(len(rows))
    return float(base.mean()), effects / len(background)


def _every_subset(inputs: int) -> _Design:
    """The design of exact Shapley values, which tries every subset of the inputs."""
    is_own = (np.arange(2**inputs)[:, None] >> np.arange(inputs) & 1).astype(bool)
    others = is_own.sum(axis=1, keepdims=True) - is_own
    ways = np.array([inputs * math.comb(inputs - 1, size) for size in range(inputs)])
    return _Design(is_own, np.where(is_own, 1, -1) / ways[others])


def _antithetic_orders(inputs: int, seed: int) -> _Design:
    """The design of one random order and its reverse, exact wherever inputs act alone or in pairs."""
    place = np.argsort(np.argsort(mix(np.arange(inputs, dtype=np.uint64) + np.uint64((seed + 1) << 32))))
    switched = np.arange(inputs + 1)[:, None]
    forwards, step = place < switched, (place + 1 == switched).astype(float) - (place == switched)
    # The reverse order passes through the complements, and shares both ends.
    is_own = np.concatenate([forwards[:-1], ~forwards[1:-1], forwards[-1:]])
    ends = step[:1] - step[-1:]
    return _Design(is_own, np.concatenate([ends, step[1:-1], -step[1:-1], -ends]) / 2)
