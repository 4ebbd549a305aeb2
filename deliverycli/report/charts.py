"""The charts of rows and resamples, each as SVG."""

from typing import Any

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.evaluation.out_of_range.values import values_of
from deliverycli.evaluation.records import Evaluation
from deliverycli.report.canvas import BLUE, INK, NARROW, ORANGE, PALE_BLUE, WIDE, Canvas
from deliverycli.report.scales import dates, linear, logarithmic
from deliverycli.wording import count

MOST_LEVELS = 5
_HEIGHT, _SHORT = 270, 200
_ROWS_IN_BIN = 12
ROWS_FOR_BAND = 2 * _ROWS_IN_BIN
_ROWS_SAMPLED = 40_000  # for a band
_BAND = [0.1, 0.5, 0.9]


def predicted_against_observed(observed: Floats, predicted: Floats, name: str) -> str:
    scale = linear
    if is_skewed(observed, predicted):
        observed, predicted, scale = np.log10(observed), np.log10(predicted), logarithmic
    ends = np.array([min(observed.min(), predicted.min()), max(observed.max(), predicted.max())])
    canvas = Canvas(WIDE, _HEIGHT, (f"Observed {name}", scale(ends)), (f"Predicted {name}", scale(ends)))
    canvas.scatter(observed, predicted)
    _band(canvas, observed, predicted)
    canvas.line(ends, ends, INK, 1, dashes=(4, 3), zorder=3)
    return canvas.svg()


def is_skewed(*columns: Floats) -> bool:
    """Whether the values would crowd one end of a linear axis, and allow a logarithmic one."""
    low, high = min(values.min() for values in columns), max(values.max() for values in columns)
    return bool(low > 0 and high > 10 * low and high > 6 * np.median(columns[0]))


def reach(residual: Floats) -> float:
    """How far a residual axis runs: not to a few extremes, which would flatten all the rest."""
    sizes = np.abs(residual)
    return float(min(sizes.max(), 1.5 * np.quantile(sizes, 0.99, method="higher") or np.inf))


def residual_histogram(residual: Floats, label: str) -> str:
    """The outer bars also hold the farthest 0.5% on their side, which would squeeze the rest."""
    low, high = np.quantile(residual, 0.005, method="lower"), np.quantile(residual, 0.995, method="higher")
    edges = np.linspace(low, high, int(np.clip(1.6 * np.sqrt(len(residual)), 3, 48)) + 1)
    counts = np.histogram(residual.clip(low, high), edges)[0].tolist()
    return _histogram(edges.tolist(), counts, label, "Rows").svg()


def standardised_residuals(predicted: Floats, residual: Floats, name: str) -> str:
    spread = np.std(residual)
    standardised = residual / (spread if spread > 1e-9 * np.abs(residual).max() else abs(residual[0]) or 1)
    label = "Residual / standard deviation"
    return _residual_scatter((WIDE, _HEIGHT), predicted, f"Predicted {name}", standardised, label)


def residuals_by_input(
    column: "pd.Series[Any]", is_boolean: bool, residual: Floats, name: str, label: str
) -> str:
    values = values_of(column)
    if is_boolean:
        values = pd.Categorical(values, [0.0, 1.0]).rename_categories({0.0: "false", 1.0: "true"})
    if isinstance(values, pd.Categorical) or np.isnan(values).all():
        return _residuals_by_level(pd.Categorical(values), residual, label)
    return _residual_scatter((NARROW, _SHORT), values, name, residual, label, column.dtype.kind == "M")


def bootstrap_histogram(evaluation: Evaluation, label: str) -> str:
    canvas = _histogram(evaluation.bootstrap.edges, evaluation.bootstrap.counts, label, "Resamples")
    ends = np.array([evaluation.improvement.low, evaluation.improvement.high])
    canvas.strokes((ends, 0), (ends, max(evaluation.bootstrap.counts)), ORANGE, 1.8)
    return canvas.svg()


def _histogram(edges: list[float], counts: list[int], x_label: str, y_label: str) -> Canvas:
    first, last = edges[0], edges[-1]
    # 0 gets room on the axis, unless it is so far off that the bars would shrink to a line.
    shows_zero = max(first, -last) <= 2 * (last - first)
    across = linear(np.array([first, last, -1e-9 * abs(last) if shows_zero else last]))
    canvas = Canvas(WIDE, _HEIGHT, (x_label, across), (y_label, linear(np.array([0, max(*counts, 4)]))))
    canvas.histogram(edges, counts)
    if shows_zero:
        canvas.guide(x=0)
    return canvas


def _residual_scatter(
    size: tuple[int, int], x: Floats, name: str, residual: Floats, label: str, is_date: bool = False
) -> str:
    edge, given = reach(residual), ~np.isnan(x)
    x, residual = x[given], residual[given].clip(-edge, edge)
    scale = dates if is_date else linear
    if not is_date and is_skewed(x):
        x, scale, name = np.log10(x), logarithmic, f"{name}, log scale"
    canvas = Canvas(*size, (name, scale(x)), (label, linear(np.array([-edge, edge]))))
    canvas.scatter(x, residual)
    _band(canvas, x, residual)
    canvas.guide(y=0)
    return canvas.svg()


def _band(canvas: Canvas, x: Floats, y: Floats) -> None:
    """The median and the middle 80% of `y`, in bins of `x` that have enough rows."""
    if len(x) < ROWS_FOR_BAND:
        return
    if len(x) > _ROWS_SAMPLED:
        sample = np.random.default_rng(0).choice(len(x), _ROWS_SAMPLED, replace=False)
        x, y = x[sample], y[sample]
    bins = int(min(np.sqrt(len(x)) / 1.6, len(x) / _ROWS_IN_BIN, 20))
    # Even shares of the rows, and finer ones in the tails, which take up most of the axis.
    tails = np.array([share for share in (0.002, 0.006, 0.02) if share * len(x) >= _ROWS_IN_BIN])
    ordered = np.sort(x)
    edges = ordered[1:][ordered[1:] > ordered[:-1]]
    if len(edges) > bins:  # else each value gets a bin
        shares = np.concatenate([np.arange(1, bins) / bins, tails, 1 - tails])
        edges = np.unique(ordered[(shares * len(x)).astype(np.int64)])
    place = np.searchsorted(edges, x, side="right").astype(np.uint8)
    members = np.split(np.argsort(place, kind="stable"), np.cumsum(np.bincount(place))[:-1])
    summaries = [[x[rows].mean(), *np.quantile(y[rows], _BAND)] for rows in members if len(rows) >= 4]
    at, low, middle, high = np.array(summaries).T
    canvas.axes.fill(
        np.append(at, at[::-1]), np.append(low, high[::-1]), color=ORANGE, alpha=0.14, lw=0, zorder=1.8
    )
    canvas.line(
        [*at, np.nan, *at, np.nan, *at], [*low, np.nan, *middle, np.nan, *high], "white", 2.6, alpha=0.7
    )
    canvas.line([*at, np.nan, *at], [*low, np.nan, *high], ORANGE, 1)
    canvas.line(at, middle, ORANGE, 2, zorder=4)


def _residuals_by_level(values: pd.Categorical, residual: Floats, label: str) -> str:
    names = ["(missing)", *map(str, values.categories)]
    sizes = np.bincount(values.codes.astype(np.int64) + 1)
    errors = np.bincount(values.codes.astype(np.int64) + 1, np.abs(residual))
    shown = sorted(np.flatnonzero(sizes), key=lambda code: (-errors[code], names[code]))[:MOST_LEVELS]
    low, middle, high = np.array([np.quantile(residual[values.codes == code - 1], _BAND) for code in shown]).T
    canvas = Canvas(NARROW, _SHORT, (label, linear(np.concatenate([low, high, -low, -high]))))
    canvas.row_labels([(names[code], count(int(sizes[code]), "row")) for code in shown])
    rows = np.arange(len(shown))
    canvas.strokes((low, rows), (high, rows), PALE_BLUE, 7)
    canvas.strokes((middle, rows), (middle, rows), BLUE, 8, solid_capstyle="round")
    canvas.guide(x=0)
    return canvas.svg()
