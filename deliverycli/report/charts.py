"""The charts. Each is a function that draws on axes which it is handed, and `draw` turns them into SVG.

The charts come first, then the marks that they share, then frames and axes.
"""

import io
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from deliverycli.arrays import Floats
from deliverycli.data.rows import numbers_of, numbers_or_levels
from deliverycli.evaluation.records import Effect, Evaluation
from deliverycli.protocol.metrics import METRICS
from deliverycli.report.page import Chart
from deliverycli.report.phrases import printable
from deliverycli.wording import count

# Blue and orange stay apart with every common kind of colour blindness, and no meaning rests on hue alone.
BLUE = "#1f66b0"
PALE_BLUE = "#9cc0e5"
ORANGE = "#d96b00"
_GREY = "#b3bac4"
_INK = "#1c2430"
_MUTED = "#566170"
_CROWDING = ("#a9c9ea", "#8fb8e1", "#74a6d9", "#5a94cf", "#4183c6")
_DASHED: dict[str, Any] = {"color": _INK, "linewidth": 1, "dashes": (4, 3), "zorder": 3}
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser sets the text
    "svg.hashsalt": "deliverycli",  # or else ids are random
    "text.parse_math": False,
    "text.color": _INK,
    "font.size": 11.5,
    "font.family": "DejaVu Sans",
    "path.simplify": False,
    "path.snap": False,
    "axes.labelcolor": _INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": _GREY,
    "axes.axisbelow": True,
    "axes.titley": 1.0,
    "axes.formatter.limits": (-4, 5),
    "grid.color": "#e8ebef",
}

_WIDE = (400, 270)  # points, for two charts side by side
_SMALL = (290, 200)  # for three
_MOST_DOTS = 1_200  # more would hide each other, and swell the page
_CELL = 4.8  # points; with more dots than the most, a scatter has one for each cell
_LARGEST = 1e15  # beyond it an axis is in powers of ten, as matplotlib's own sums overflow near 1e308
_ROWS_IN_BIN = 12  # with fewer, a band's edges are noise
_ROWS_SAMPLED = 40_000  # for a band
_BAND = [0.1, 0.5, 0.9]
ROWS_FOR_BAND = 2 * _ROWS_IN_BIN
MOST_LEVELS = 5  # as many as a small chart holds
MOST_POINTS = 80  # of a line over all the splits
_FEWEST_POINTS = 10  # of its part in any one split
MOST_DAYS = 366  # of a line with a point for each day
_LETTER = 7  # points that a tick's digit takes


def draw(charts: Iterable[Chart]) -> dict[Chart, str]:
    """Each chart's SVG element. One that cannot be drawn is left out, so that it costs no result."""
    defaults = {key: value for key, value in mpl.rcParamsDefault.items() if not key.startswith("backend")}
    drawn = {}
    with mpl.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        # The charts take turns on one pair of axes, since making axes and ticks would double the time.
        figure = Figure(dpi=72, frameon=False)
        axes = figure.add_axes((0, 0, 1, 1), facecolor="none")
        axes.tick_params(bottom=False, left=False, pad=2, labelsize=11, labelcolor=_MUTED)
        for chart in charts:
            buffer = io.StringIO()
            try:
                _wipe(axes)
                chart.plot(axes)
                _thin_ticks(axes)
                metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
                FigureCanvasSVG(figure).print_svg(buffer, metadata=metadata)  # type: ignore[no-untyped-call]
            except (ArithmeticError, LookupError, ValueError):
                continue
            document = buffer.getvalue()
            drawn[chart] = document[document.index("<svg") :]
    return drawn


class Bar(NamedTuple):
    label: str
    note: str  # at the right end of the label's line
    value: float | None
    colour: str = BLUE
    other: float | None = None  # a thinner grey bar beneath


def bar_chart(bars: Sequence[Bar], label: str, axes: Axes) -> None:
    lengths, label = _drawable(np.array([(bar.value, bar.other) for bar in bars], float), label)
    height = 56 + (32 if np.isnan(lengths[:, 1]).all() else 38) * len(bars)
    _frame_rows(axes, (_WIDE[0], height), [(bar.label, bar.note) for bar in bars])
    _number_axis(axes.xaxis, np.append(lengths, 0), label)
    rows = np.arange(len(bars))
    axes.hlines(rows, 0, lengths[:, 0], colors=[bar.colour for bar in bars], linewidth=9)
    axes.hlines(rows + 0.22, 0, lengths[:, 1], colors=_GREY, linewidth=4)


def predicted_against_observed(observed: Floats, predicted: Floats, name: str, axes: Axes) -> None:
    """Draws a scatter with the diagonal, and a band of the observations at each prediction."""
    both, name = _drawable(np.array([observed, predicted]), name)
    is_logarithmic = is_skewed(observed, predicted)
    _frame(axes, _WIDE)
    _number_axis(axes.xaxis, both, f"Observed {name}", is_logarithmic)
    _number_axis(axes.yaxis, both, f"Predicted {name}", is_logarithmic)
    # Rows with a high observation have lucky noise, so bins of it would make any model look biased.
    _band(axes, both[1], both[0], is_upright=True)
    _scatter(axes, *both)
    ends = np.nanmin(both), np.nanmax(both)
    axes.plot(ends, ends, **_DASHED)


def effect_curve(effect: Effect, name: str, heights: Floats, label: str, axes: Axes) -> None:
    """Draws a partial dependence curve. `heights` are those of all the curves, which share one scale."""
    heights, label = _drawable(np.append(effect.predicted, heights), label)
    own = heights[: len(effect.at)]
    if effect.type in ("category", "boolean"):
        levels = [level if isinstance(level, str) else str(bool(level)).lower() for level in effect.at]
        _frame_rows(axes, _SMALL, [(level, "") for level in levels])
        _number_axis(axes.xaxis, heights, label)
        axes.hlines(np.arange(len(own)), *axes.get_xlim(), colors=_GREY, linewidth=1)
        _dots(axes, own, np.arange(len(own)), BLUE, 10)
        return
    _frame(axes, _SMALL)
    at = np.array(effect.at, "datetime64[us]" if effect.type == "datetime" else np.float64)
    x = _any_axis(axes, pd.Series(at), name)
    _number_axis(axes.yaxis, heights, label)
    axes.plot(x, own, color=BLUE, linewidth=2)
    _dots(axes, x, own, BLUE, 5)


def two_lines(x: Floats, ours: Floats, other: Floats, x_label: str, label: str, axes: Axes) -> None:
    """Draws the model's figures in blue, and those that they are compared with in grey, above 0."""
    heights, label = _drawable(np.array([other, ours]), label)
    _frame(axes, _WIDE)
    _number_axis(axes.xaxis, x, x_label)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(10, integer=True))
    _number_axis(axes.yaxis, np.append(heights, 0), label)
    for line, colour in zip(heights, (_MUTED, BLUE), strict=True):
        axes.plot(x, line, color=colour, linewidth=2 if colour == BLUE else 1.2)
        _dots(axes, x, line, colour, 5)


def forecast(lines: pd.DataFrame, name: str, label: str, axes: Axes) -> None:
    """Draws one series. `lines` has its times as the index, then observed, predicted, low and high."""
    _frame(axes, _WIDE)
    x = _any_axis(axes, pd.Series(lines.index), name, may_be_log=False)
    heights, label = _drawable(lines.to_numpy(np.float64).T, label)
    _number_axis(axes.yaxis, heights, label)
    observed, predicted, low, high = heights
    axes.fill_between(x, low, high, color=PALE_BLUE, alpha=0.6, linewidth=0)
    axes.plot(x, observed, color=_MUTED, linewidth=1.2)
    axes.plot(x, predicted, color=BLUE, linewidth=1.8)


class SplitRows(NamedTuple):
    """One split's rows."""

    name: str
    times: "pd.Series[Any]"
    observed: Floats
    predicted: Floats | None


def over_time(
    splits: Sequence[SplitRows], name: str, label: str, axes: Axes, points: int = MOST_POINTS
) -> None:
    """Draws the observed and predicted means over time, in about `points` bins, with the splits marked."""
    _frame(axes, _WIDE)
    times = _any_axis(axes, pd.concat([split.times for split in splits]), name, may_be_log=False)
    ends = np.cumsum([len(split.times) for split in splits])
    lines = [
        _binned_means(x, split.observed, split.predicted, round(points * len(x) / len(times)))
        for split, x in zip(splits, np.split(times, ends[:-1]), strict=True)
    ]
    heights, label = _drawable(np.concatenate([line[1:] for line in lines], axis=1), label)
    _number_axis(axes.yaxis, heights, label)
    parts = np.split(heights, np.cumsum([line.shape[1] for line in lines])[:-1], axis=1)
    for split, (x, *_), (observed, predicted) in zip(splits, lines, parts, strict=True):
        axes.plot(x, observed, color=_MUTED, linewidth=1.2)
        axes.plot(x, predicted, color=BLUE, linewidth=2 if len(x) <= MOST_POINTS else 1.2)
        if split is not splits[0]:
            axes.axvline(x[0], **_DASHED)
        middle = x[0] / 2 + x[-1] / 2
        axes.text(middle, 1.01, split.name, transform=axes.get_xaxis_transform(), ha="center", size=11)


def _binned_means(x: Floats, observed: Floats, predicted: Floats | None, points: int) -> Floats:
    """The means of `x`, `observed` and `predicted` in about `points` bins of equally many distinct times.

    The shape is (3, bins). Without predictions the last row is NaN.
    """
    moments, place = np.unique(x, return_inverse=True)
    run = place * min(max(points, _FEWEST_POINTS), len(moments)) // len(moments)
    share = 1 / np.bincount(run)[run]
    columns = (x, observed, np.full(len(x), np.nan) if predicted is None else predicted)
    return np.array([np.bincount(run, values * share) for values in columns])


def is_skewed(*columns: Floats) -> bool:
    """Whether the values would crowd one end of a linear axis, and allow a logarithmic one."""
    low, high = min(values.min() for values in columns), max(values.max() for values in columns)
    is_ordinary = low > 1 / _LARGEST and high < _LARGEST
    return bool(is_ordinary and high > 10 * low and high > 6 * np.median(columns[0]))


def residual_limit(residual: Floats) -> float:
    """How far a residual axis runs: not to a few extremes, which would flatten all the rest."""
    sizes = np.abs(residual)
    return min(float(sizes.max()), 1.5 * float(np.quantile(sizes, 0.99, method="higher")) or math.inf)


def residual_histogram(residual: Floats, label: str, axes: Axes) -> None:
    """Draws a histogram whose outer bars also hold the farthest 0.5% on their side."""
    low, high = np.quantile(residual, 0.005, method="lower"), np.quantile(residual, 0.995, method="higher")
    residual, label = _drawable(residual.clip(low, high), label)
    bins = int(np.clip(1.6 * np.sqrt(len(residual)), 3, 48))
    edges = np.linspace(np.nanmin(residual), np.nanmax(residual), bins + 1)
    _histogram(axes, edges, np.histogram(residual, edges)[0].tolist(), label, "Rows")


def bootstrap_histogram(evaluation: Evaluation, label: str, axes: Axes) -> None:
    """Draws the resampled improvements, with the ends of their confidence interval."""
    resampled, gain = evaluation.bootstrap, evaluation.improvement
    scale = 100 if METRICS[evaluation.metric].is_share else 1
    places, label = _drawable(scale * np.array([gain.low, gain.high, *resampled.edges]), label)
    _histogram(axes, places[2:], resampled.counts, label, "Resamples", marks=places[:2])


def standardised_residuals(predicted: Floats, residual: Floats, name: str, axes: Axes) -> None:
    scaled = residual / (np.abs(residual).max() or 1)  # so that no square overflows
    if (spread := np.std(scaled)) > 1e-9:
        scaled /= spread
    _frame(axes, _WIDE)
    predicted = _input_axis(axes, predicted, f"Predicted {name}")
    _residuals(axes, predicted, scaled, residual_limit(scaled), "Residual / standard deviation")


def residuals_by_input(
    column: "pd.Series[Any]", is_boolean: bool, residual: Floats, name: str, label: str, axes: Axes
) -> None:
    """Draws the residuals against an input: a scatter for numbers and dates, and ranges for levels."""
    values = numbers_or_levels(column)
    if is_boolean:
        values = pd.Categorical(values, [0.0, 1.0]).rename_categories({0.0: "false", 1.0: "true"})
    if isinstance(values, pd.Categorical) or np.isnan(values).all():
        _residuals_by_level(axes, pd.Categorical(values), residual, label)
        return
    given = ~np.isnan(values)
    _frame(axes, _SMALL)
    _residuals(axes, _any_axis(axes, column[given], name), residual[given], residual_limit(residual), label)


def residuals_over_time(times: "pd.Series[Any]", residual: Floats, name: str, label: str, axes: Axes) -> None:
    given = times.notna().to_numpy()
    _frame(axes, _WIDE)
    x = _any_axis(axes, times[given], name, may_be_log=False)
    _residuals(axes, x, residual[given], residual_limit(residual), label)


def _residuals(axes: Axes, x: Floats, residual: Floats, limit: float, label: str) -> None:
    heights, label = _drawable(np.append(residual.clip(-limit, limit), [-limit, limit]), label)
    _number_axis(axes.yaxis, heights, label)
    _band(axes, x, heights[:-2])
    _scatter(axes, x, heights[:-2])
    axes.axhline(0, **_DASHED)


def _residuals_by_level(axes: Axes, values: pd.Categorical, residual: Floats, label: str) -> None:
    """Draws the median and middle 80% of the residuals for the levels with the largest total error."""
    residual, label = _drawable(residual, label)
    names, codes = ["(missing)", *map(str, values.categories)], values.codes.astype(np.int64) + 1
    sizes, errors = np.bincount(codes), np.bincount(codes, np.abs(residual))
    shown = sorted(np.flatnonzero(sizes), key=lambda code: (-errors[code], names[code]))[:MOST_LEVELS]
    low, middle, high = np.array([np.quantile(residual[codes == code], _BAND) for code in shown]).T
    _frame_rows(axes, _SMALL, [(names[code], count(int(sizes[code]), "row")) for code in shown])
    _number_axis(axes.xaxis, np.concatenate([low, high, -low, -high]), label)
    rows = np.arange(len(shown))
    axes.hlines(rows, low, high, colors=PALE_BLUE, linewidth=7)
    _dots(axes, middle, rows, BLUE, 8)
    axes.axvline(0, **_DASHED)


def _histogram(
    axes: Axes, edges: Floats, counts: Sequence[int], x_label: str, y_label: str, marks: Floats | None = None
) -> None:
    """Bars of `counts` between `edges`, on an axis that also spans a solid line at each of the `marks`."""
    _frame(axes, _WIDE)
    spanned = edges if marks is None else np.append(edges, marks)
    # 0 gets room on the axis, unless it is so far off that the bars would shrink to a line.
    shows_zero = max(spanned.min(), -spanned.max()) <= 2 * np.ptp(spanned)
    _number_axis(axes.xaxis, np.append(spanned, -1e-9 * np.ptp(spanned)) if shows_zero else spanned, x_label)
    _number_axis(axes.yaxis, np.array([0, 4, *counts]), y_label)
    axes.stairs(counts, edges, fill=True, facecolor=PALE_BLUE, edgecolor=PALE_BLUE, linewidth=1)
    if marks is not None:
        axes.vlines(marks, 0, max(counts), colors=ORANGE, linewidth=1.8)
    axes.axvline(0, **_DASHED)


def _scatter(axes: Axes, x: Floats, y: Floats) -> None:
    """Draws a dot for each row; with many rows, one for each occupied cell, darker where they crowd."""
    given = ~np.isnan(x + y)
    x, y = x[given], y[given]
    if len(x) <= _MOST_DOTS:
        _dots(axes, x, y, BLUE, 5.5 if len(x) < 300 else 4, alpha=0.6)
        return
    across, up = (axes.transData.transform(np.column_stack([x, y])) / _CELL).astype(np.int64).T
    cell = across * (up.max() + 1) + up
    rows = np.bincount(cell)
    x, y = (np.bincount(cell, values)[rows > 0] / rows[rows > 0] for values in (x, y))
    shade = (np.sqrt((rows[rows > 0] - 1) / rows.max()) * len(_CROWDING)).astype(np.int64)
    for number, colour in enumerate(_CROWDING):
        _dots(axes, x[shade == number], y[shade == number], colour, _CELL)


def _dots(axes: Axes, x: Floats, y: Any, colour: str, size: float, alpha: float = 1) -> None:
    """Draws dots as one line of strokes without length, which takes a third of the bytes of markers."""
    pen_up = np.full(len(x), np.nan)
    x, y = np.column_stack([x, x, pen_up]).ravel(), np.column_stack([y, y, pen_up]).ravel()
    axes.plot(x, y, color=colour, linewidth=size, alpha=alpha, solid_capstyle="round", clip_on=False)


def _band(axes: Axes, x: Floats, y: Floats, is_upright: bool = False) -> None:
    """Draws the median and the middle 80% of `y`, in quantile bins of `x`. Upright, `x` runs up."""
    given = ~np.isnan(x + y)
    x, y = x[given], y[given]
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
    fill, line = (axes.fill_betweenx, (middle, at)) if is_upright else (axes.fill_between, (at, middle))
    fill(at, low, high, facecolor=(ORANGE, 0.12), edgecolor=ORANGE, linewidth=1, zorder=2.5)
    axes.plot(*line, color=ORANGE, linewidth=2, zorder=4)


def _wipe(axes: Axes) -> None:
    for artist in [*axes.lines, *axes.patches, *axes.collections, *axes.texts]:
        artist.remove()
    axes.set(xlim=(1, 2), ylim=(1, 2), xscale="linear", yscale="linear")


def _frame(axes: Axes, size: tuple[int, int], has_y_axis: bool = True) -> None:
    """Sizes the figure, with fixed margins, since measuring the text takes longer than the drawing."""
    width, height = size
    left, right, bottom, top = (62, 12, 42, 16) if has_y_axis else (4, 12, 42, 6)
    inner_width, inner_height = width - left - right, height - bottom - top
    axes.figure.set(size_inches=(width / 72, height / 72))
    axes.set_position((left / width, bottom / height, inner_width / width, inner_height / height))
    axes.yaxis.set_visible(has_y_axis)
    axes.grid(has_y_axis)
    axes.xaxis.set_label_coords(0.5, -26 / inner_height)
    axes.yaxis.set_label_coords((14 - left) / inner_width, 0.5)


def _frame_rows(axes: Axes, size: tuple[int, int], labels: Sequence[tuple[str, str]]) -> None:
    """Lays out rows 0, 1, ... from the top, each with a name at the left and a note at the right."""
    _frame(axes, size, has_y_axis=False)
    axes.set_ylim(len(labels) - 0.6, -0.65)
    place = axes.get_yaxis_transform()
    for row, (label, note) in enumerate(labels):
        name = _shortened(label, max(int(size[0] / 6.6) - len(note) - 4, 12))
        axes.text(0, row - 0.27, name, transform=place)
        axes.text(1, row - 0.27, note, transform=place, ha="right", color=_MUTED, size=11)


def _drawable(values: Floats, label: str) -> tuple[Floats, str]:
    """The values at a size that an axis can hold, and the label that says so. An infinity becomes NaN."""
    values = np.where(np.isfinite(values), values, np.nan)
    largest = np.fmax.reduce(np.abs(values), axis=None, initial=0)
    if largest < _LARGEST:
        return values, label
    power = math.floor(math.log10(largest))
    return values / 10.0**power, f"{label} / 1e{power}"


def _any_axis(axes: Axes, column: "pd.Series[Any]", name: str, may_be_log: bool = True) -> Floats:
    """Sets the x axis for a column of dates or numbers, and returns the values' places on it."""
    if column.dtype.kind == "M":
        return _date_axis(axes, column, name)
    return _input_axis(axes, numbers_of(column), name, may_be_log)


def _thin_ticks(axes: Axes) -> None:
    """Keeps every second or third tick of the x axis, and so on, until no two labels touch."""
    low, high = axes.get_xlim()
    ticks = np.array([tick for tick in axes.xaxis.get_majorticklocs() if low <= tick <= high])
    for step in range(1, len(ticks)):
        kept = ticks[::step]
        labels = axes.xaxis.get_major_formatter().format_ticks(kept.tolist())
        widths = _LETTER * (np.array([len(label) for label in labels]) + 1)
        places = axes.get_xaxis_transform().transform(np.column_stack([kept, np.zeros(len(kept))]))[:, 0]
        if np.all(np.diff(places) >= (widths[1:] + widths[:-1]) / 2):
            axes.xaxis.set_major_locator(ticker.FixedLocator(kept.tolist()))
            return


def _input_axis(axes: Axes, values: Floats, name: str, may_be_log: bool = True) -> Floats:
    """Sets the x axis, logarithmic if the values are skewed, and returns their places on it."""
    is_logarithmic = may_be_log and is_skewed(values)
    values, name = _drawable(values, f"{name}, log scale" if is_logarithmic else name)
    _number_axis(axes.xaxis, values, name, is_logarithmic)
    return values


def _number_axis(axis: Axis, values: Floats, label: str, is_logarithmic: bool = False) -> None:
    """Spans the values with a margin, but with none below a zero that bars stand on."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    largest = max(-low, high)
    # 200k is shorter than 200000, but 1.7000001G is not, and 500m is no way to write a half.
    has_prefixes = largest >= 1e4 and high - low > largest / 10 and not (is_logarithmic and low < 1)
    if is_logarithmic:
        margin = (high / low) ** 0.04
        _set(axis, label, scale="log", lim=(low / margin, high * margin))
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 150 * low else (1,), numticks=7))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(ticker.NullLocator())
    else:
        margin = (high - low) * 0.04 if high - low > largest * 1e-12 else largest * 0.05 or 1
        _set(axis, label, lim=(low if low == 0 < high else low - margin, high + margin))
        # Short labels leave room for more ticks.
        axis.set_major_locator(ticker.MaxNLocator(6 if 0.1 < high - low < 1e3 else 4, steps=[1, 2, 5, 10]))
    if has_prefixes:
        axis.set_major_formatter(ticker.EngFormatter(sep=""))


def _date_axis(axes: Axes, column: "pd.Series[Any]", name: str) -> Floats:
    days: Floats = dates.date2num(column.to_numpy())  # type: ignore[no-untyped-call]
    # No margin but for a single moment: past 9999-12-31 there are no dates to label.
    _set(axes.xaxis, name, lim=(days.min() if np.ptp(days) else days.min() - 1, days.max()))
    locator = dates.AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return days


def _set(axis: Axis, label: str, **properties: object) -> None:
    """Sets `lim` as the axes' `xlim` or `ylim`, and so on."""
    axes = axis.axes
    name, room = ("x", axes.figure.bbox.width) if axis is axes.xaxis else ("y", axes.figure.bbox.height)
    axes.set(**{name + key: value for key, value in properties.items()})
    axis.set_label_text(_shortened(label, int(room) // 6))


def _shortened(text: str, most: int) -> str:
    return printable(text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}")
