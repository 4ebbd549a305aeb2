"""The page's section on a forecast: the error by steps ahead, and a few series with their ranges."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from deliverycli.data.origins import series_of
from deliverycli.data.rows import numbers_of, spell
from deliverycli.evaluation.evaluate import Predictions
from deliverycli.evaluation.intervals.conformal import bounds
from deliverycli.evaluation.records import Evaluation, Intervals, Slice
from deliverycli.protocol.schema import Protocol
from deliverycli.report import charts, tables
from deliverycli.report.page import Block, Chart, Folded, Grid, TableCell
from deliverycli.report.phrases import percent, sentence, steps_in_words, titled, total_error, with_unit
from deliverycli.report.records import Report

_SHOWN = {"largest": 1.0, "median": 0.5, "smallest": 0.0}  # series, by their rank in size
_MOST_TIMES = 168  # of one series' predictions, which make a week of hours


def step_blocks(report: Report, shown: Evaluation) -> list[Block]:
    """The error and the coverage at each distance from the origin."""
    if not (steps := shown.steps_ahead):
        return []
    metric, noun = shown.error_metric, f"{steps_in_words(report.horizon or '1').capitalize()} ahead"
    places = np.array([np.mean([float(end) for end in name.split(" to ")]) for name in steps])

    def lines(ours: list[float | None], other: list[float | None], label: str) -> partial[None]:
        return partial(charts.two_lines, places, np.array(ours, float), np.array(other, float), noun, label)

    errors = [[(one.baseline if theirs else one)[metric] for one in steps.values()] for theirs in (0, 1)]
    caption = "Blue: the model. Grey: the baseline."
    drawn = [Chart("Error by steps ahead", caption, lines(errors[0], errors[1], titled(metric, report.unit)))]
    if report.test and shown.coverage is not None:
        level = shown.prediction_intervals.level
        plot = lines(_percentages(steps), [100 * level for _ in steps], "Rows covered (%)")
        drawn.append(Chart("Coverage by steps ahead", f"Grey: the promised {percent(level)}.", plot))
    subsets: tables.Subsets = [(TableCell(name), one) for name, one in steps.items()]
    table = tables.subset_table(noun.lower(), subsets, shown.metric, report.unit)
    text = "Each row is predicted from one origin, with only what was known then."
    if shown.across_series:
        text += f" {sentence(total_error('across all series', shown.across_series))}"
    return [text, Grid(drawn), Folded("The figures at each step", [table])]


def _percentages(steps: dict[str, Slice]) -> list[float | None]:
    return [None if one.coverage is None else 100 * one.coverage for one in steps.values()]


def series_charts(
    protocol: Protocol, before: pd.DataFrame, predictions: Predictions, intervals: Intervals
) -> Iterator[Chart]:
    """The latest predictions and ranges of up to three series. `before` holds the rows that came earlier."""
    frame, time, target = predictions.rows.frame, protocol.time, protocol.target
    low, high = bounds(intervals, predictions.outputs, frame)
    keys = list(protocol.series)
    series = series_of(pd.concat([before[keys], frame[keys]], ignore_index=True), protocol.series)
    earlier, own = np.split(series, [len(before)])
    by_size = pd.Series(np.abs(numbers_of(frame[target]))).groupby(own).mean().sort_values().index
    names = {by_size[round(rank * (len(by_size) - 1))]: name for name, rank in reversed(_SHOWN.items())}
    label = with_unit(target, protocol.columns[target].unit)
    for code, name in reversed(names.items()):
        rows = np.flatnonzero(own == code)
        figures = [numbers_of(frame[target]), predictions.predicted, low, high]
        lines = pd.DataFrame(np.column_stack(figures)[rows]).groupby(frame[time].to_numpy()[rows]).mean()
        past = before[earlier == code].groupby(time)[target].mean().to_frame(0)
        lines = pd.concat([past.tail(max(0, min(2 * len(lines), _MOST_TIMES - len(lines)))), lines])
        title = ", ".join(f"{key} {_level(frame[key].iloc[rows[0]])}" for key in keys) or "The latest rows"
        which = f"The {name} series. " if len(names) > 1 else ""
        caption = f"{which}Grey: observed. Blue: predicted, with its {percent(intervals.level)} range."
        yield Chart(title, caption, partial(charts.forecast, lines.tail(_MOST_TIMES), str(time), label))


def _level(value: object) -> str:
    return spell(value) if isinstance(value, float) else str(value)
