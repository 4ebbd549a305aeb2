"""A dated study along its time column."""

from collections.abc import Mapping
from functools import partial

import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.data.records import SplitName
from deliverycli.data.rows import numbers_of
from deliverycli.evaluation.monitor.periods import ends_of
from deliverycli.report import charts
from deliverycli.report.page import Block, Chart, Grid, TextTable
from deliverycli.report.phrases import with_unit
from deliverycli.report.records import Period, Report


def periods(time: str, frames: Mapping[SplitName, pd.DataFrame]) -> dict[SplitName, Period]:
    found = {}
    for split, frame in frames.items():
        start, end = ends_of(frame, time)
        found[split] = Period(start=start, end=end)
    return found


def time_blocks(
    report: Report, time: str, frames: Mapping[SplitName, pd.DataFrame], predicted: Mapping[SplitName, Floats]
) -> list[Block]:
    """`frames` holds the splits whose rows may be shown, and `predicted` their held-out predictions."""
    stretches = [
        charts.Stretch(split, frame[time], numbers_of(frame[report.target]), predicted.get(split))
        for split, frame in frames.items()
    ]
    caption = "Grey: observed. Blue: predicted by a model that had not seen those rows."
    times = pd.concat([stretch.times for stretch in stretches])
    if len(times) > charts.MOST_POINTS or not times.is_unique:
        caption += " Each point is the mean of neighbouring rows."
    if report.quantile:
        caption += " A quantile is not meant to follow the mean."
    plot = partial(charts.over_time, stretches, time, with_unit(report.target, report.unit))
    rows = [
        [split, report.periods[split].start, report.periods[split].end, f"{size:,}"]
        if split in report.periods
        else [split, "later", "not shown" if report.test else "sealed", f"{size:,}"]
        for split, size in (report.rows or {}).items()
    ]
    table = TextTable(["split", "from", "to", "rows"], "lllr", rows)
    return [Grid([Chart("Observed and predicted over time", caption, plot), table])]
