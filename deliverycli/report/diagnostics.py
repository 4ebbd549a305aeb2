"""The page's charts of how the model behaves: its effects, its predictions over time, and its residuals."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.data.records import SplitName
from deliverycli.data.rows import numbers_of, spell
from deliverycli.evaluation.evaluate import Predictions
from deliverycli.evaluation.records import Effect
from deliverycli.protocol.columns import Column
from deliverycli.report import charts
from deliverycli.report.page import Block, Chart, Grid, TextTable
from deliverycli.report.phrases import percent, with_unit
from deliverycli.report.records import Report
from deliverycli.wording import count, figure, listing, rough

_ONE_WAY = 0.8  # of a curve's height lies between its ends, if it is said to rise or fall
_NAMED_FIRST = 3  # inputs on the first screen
_ALL_INPUTS = 9  # up to which the residuals are drawn against each
_SOME_INPUTS = 6  # are drawn, of more
_FEWEST_DAYS = 14  # for a line of daily means


def main_effects(report: Report) -> str:
    """A sentence on how the prediction moves with the inputs that it relies on most."""
    ways = [_curve_shape(effect) for effect in report.effects[:_NAMED_FIRST]]
    return f"The prediction {listing(ways)}." if ways else ""


def effect_blocks(report: Report, columns: dict[str, Column]) -> list[Block]:
    """The partial dependence curves, all on one scale."""
    if not report.effects:
        return []
    heights = np.array([height for effect in report.effects for height in effect.predicted])
    label = f"Predicted {with_unit(report.target, report.unit)}"
    drawn = [
        Chart(
            effect.column,
            _curve_extremes(effect, report.unit),
            partial(
                charts.effect_curve,
                effect,
                with_unit(effect.column, columns[effect.column].unit),
                heights,
                label,
            ),
        )
        for effect in report.effects
    ]
    before = " before its refit" if report.freeze and report.freeze.refit else ""
    intro = (
        f"The model's average prediction{before}, for a sample of validation rows, as one input is "
        "changed and the others stay as they are. The input that it relies on most comes first. This "
        "shows what the model does, and no cause; where inputs move together, read their curves together."
    )
    return [Grid(drawn, small=True, intro=intro)]


def _curve_shape(effect: Effect) -> str:
    """How a partial dependence curve runs, as words that complete "The prediction ..."."""
    heights, name = effect.predicted, effect.column
    change = heights[-1] - heights[0]
    if effect.type == "boolean":
        return f"is {'higher' if change > 0 else 'lower'} where {name} is true"
    if effect.type == "category":
        return f"depends on {name}"
    if abs(change) >= _ONE_WAY * (max(heights) - min(heights)):
        return f"{'rises' if change > 0 else 'falls'} with {name}"
    peak, trough = max(heights) - max(heights[0], heights[-1]), min(heights[0], heights[-1]) - min(heights)
    if peak > trough:
        return f"peaks where {name} is {_input_value(effect, heights.index(max(heights)))}"
    return f"is lowest where {name} is {_input_value(effect, heights.index(min(heights)))}"


def _curve_extremes(effect: Effect, unit: str | None) -> str:
    """A caption with the lowest and the highest point that is drawn."""
    heights = effect.predicted
    low, high = (
        f"{rough(end, unit)}, where {effect.column} is {_input_value(effect, heights.index(end))}"
        for end in (min(heights), max(heights))
    )
    if effect.type == "category":
        return f"Of its {len(heights)} commonest levels, the lowest is {low}, and the highest {high}."
    return f"Lowest: {low}. Highest: {high}."


def _input_value(effect: Effect, place: int) -> str:
    value = effect.at[place]
    if isinstance(value, str):
        return value.removesuffix(" 00:00:00")
    return str(bool(value)).lower() if effect.type == "boolean" else spell(value)


def time_blocks(
    report: Report,
    time: str,
    frames: Mapping[SplitName, pd.DataFrame],
    predicted: Mapping[SplitName, Floats],
    series: Iterable[Chart],
) -> list[Block]:
    """The target and its held-out predictions over time, and each split's period.

    `frames` holds the splits whose rows may be shown, in order of time.
    """
    splits = [
        charts.SplitRows(split, frame[time], numbers_of(frame[report.target]), predicted.get(split))
        for split, frame in frames.items()
    ]
    caption = "Grey: observed. Blue: predicted by a model that had not seen those rows."
    times = pd.concat([split.times for split in splits])
    if len(times) > charts.MOST_POINTS or not times.is_unique:
        caption += " Each point is the mean of neighbouring rows."
    if report.quantile:
        caption += " A quantile is not meant to follow the mean."
    label = with_unit(report.target, report.unit)
    whole = Chart("Observed and predicted over time", caption, partial(charts.over_time, splits, time, label))
    rows = [
        [split, report.periods[split].start, report.periods[split].end, f"{size:,}"]
        if split in report.periods
        else [split, "later", "not shown" if report.test else "sealed", f"{size:,}"]
        for split, size in (report.rows or {}).items()
    ]
    table = TextTable(["split", "from", "to", "rows"], "lllr", rows)
    return [Grid([whole, table, *_close_ups(report, splits[-1], time, label), *series])]


def _close_ups(report: Report, rows: charts.SplitRows, time: str, label: str) -> Iterator[Chart]:
    """The scored rows alone, with a point for each day."""
    times = rows.times
    if times.dtype.kind == "M" and (days := times.dt.floor("D")).nunique() >= _FEWEST_DAYS:
        plot = partial(charts.over_time, [rows._replace(times=days)], time, label, points=charts.MOST_DAYS)
        each = "a day" if days.nunique() <= charts.MOST_DAYS else "a few days"
        yield Chart(f"The {rows.name} rows, day by day", f"Each point is the mean of {each}.", plot)


def band_caption(rows: int) -> str:
    has_band = rows >= charts.ROWS_FOR_BAND
    return "Orange: the median and middle 80% observed at each prediction." if has_band else ""


def lead_chart(report: Report, observed: Floats, predicted: Floats) -> Chart:
    """The first screen's scatter of predictions against observations."""
    name = with_unit(report.target, report.unit)
    caption = ["Dots are rows. Dashed: a perfect prediction."]
    if quantile := report.quantile:
        caption = [
            f"Dashed: the two are equal. {percent(quantile)} of predictions should reach the observation."
        ]
    caption.append(band_caption(len(observed)))
    if charts.is_skewed(observed, predicted):
        caption.append("The axes are logarithmic.")
    return Chart(
        "Predicted against observed",
        " ".join(filter(None, caption)),
        partial(charts.predicted_against_observed, observed, predicted, name),
    )


def residual_blocks(
    report: Report, observed: Floats, predictions: Predictions, columns: dict[str, Column]
) -> list[Block]:
    """Charts of the residuals: overall, over time and against the most important inputs."""
    with np.errstate(over="ignore"):
        residual = np.nan_to_num(predictions.predicted - observed)
    quantile = report.quantile
    trend = "A" if quantile else "A trend is a bias; a"
    label, target = with_unit("Residual", report.unit), with_unit(report.target, report.unit)
    overall = [
        Chart(
            "Distribution",
            "The outer bars also hold the farthest 0.5% on their side." if len(residual) > 200 else "",
            partial(charts.residual_histogram, residual, label),
        ),
        Chart(
            "Standardised, against the prediction",
            f"{trend} funnel means that the error changes with the prediction.",
            partial(charts.standardised_residuals, predictions.predicted, residual, target),
        ),
    ]
    inputs = _inputs_by_importance(report, columns)
    drawn = inputs if len(inputs) <= _ALL_INPUTS else inputs[:_SOME_INPUTS]
    edge = charts.residual_limit(residual)
    far = int(np.count_nonzero(np.abs(residual) > edge))
    clocks = [name for name, column in columns.items() if column.role == "time"]
    which = "each input" if drawn == inputs else f"{len(drawn)} of the {len(inputs)} inputs"
    if drawn != inputs and report.selection and any(one.loss > 0 for one in report.selection.importance):
        which += ", the most important first"
    intro = (
        "A residual is prediction minus observation: below zero, the model was too low. "
        f"Lines and bands show the median and the middle 80%, overall and against {which}."
    )
    if quantile:
        intro += f" For this quantile, {percent(quantile)} of the residuals should be 0 or above."
    if report.shown and report.shown.weight:
        intro += " The charts draw every row alike, whatever its weight."
    if far:
        intro += f" Drawn at the edge: {count(far, 'residual')} beyond ±{figure(edge, report.unit)}."
    by_input = [
        _input_chart(name, columns[name], predictions.rows.frame[name], residual, label)
        for name in dict.fromkeys(clocks + drawn)
    ]
    return [Grid(overall, intro=intro), Grid(by_input, small=True)]


def _inputs_by_importance(report: Report, columns: dict[str, Column]) -> list[str]:
    ranked = [item.column for item in report.selection.importance] if report.selection else []
    return list(dict.fromkeys([*ranked, *(name for name in columns if columns[name].role == "feature")]))


def _input_chart(name: str, column: Column, values: pd.Series, residual: Floats, label: str) -> Chart:
    caption, axis = "", with_unit(name, column.unit)
    if column.declared_type == "category" and (levels := values.nunique(dropna=False)) > charts.MOST_LEVELS:
        caption = f"The {charts.MOST_LEVELS} of {levels:,} levels with the largest total error."
    elif column.type in ("number", "datetime") and 0 < (missing := int(np.sum(values.isna()))) < len(values):
        caption = f"Not drawn: {count(missing, 'row')} with a missing value."
    draw = partial(charts.residuals_by_input, values, column.type == "boolean", residual, axis, label)
    return Chart(name, caption, draw)
