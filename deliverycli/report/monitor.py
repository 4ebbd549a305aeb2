"""What `monitor` found, in words, tables and a page."""

from collections.abc import Iterator
from functools import partial

from deliverycli.data.records import LeftOut
from deliverycli.data.rows import numbers_of
from deliverycli.evaluation.evaluate import Predictions
from deliverycli.evaluation.monitor.decay import Rise, Sign, Status
from deliverycli.evaluation.monitor.periods import PeriodScores
from deliverycli.evaluation.monitor.shifts import MISSING, Shift
from deliverycli.ledger.records import Standing
from deliverycli.models.records import model_label
from deliverycli.protocol.metrics import METRICS
from deliverycli.records import Record
from deliverycli.report import charts
from deliverycli.report.charts import BLUE, ORANGE, PALE_BLUE, Bar, bar_chart
from deliverycli.report.diagnostics import band_caption
from deliverycli.report.page import Block, Chart, Grid, Page, PageSection, Remark, TextTable, Tile, Tone
from deliverycli.report.phrases import (
    amount,
    day_of,
    metric_name,
    percent,
    period_in_words,
    printable,
    rows_left_out,
    titled,
    with_unit,
)
from deliverycli.wording import count, listing

MONITOR = "monitor"  # the folder, within the study's
PAGE = "monitor.html"
LOOK = (
    "It was recorded that these rows' scores have been seen. A test on them is confirmatory only if its "
    "model, rows and requirements stay as the protocol has them now."
)
OUTCOMES: dict[Status, tuple[str, Tone]] = {
    "steady": ("steady", "good"),
    "decayed": ("decayed", "bad"),
    "too_few_rows": ("too few rows to tell", "warn"),
}

_SIGNS: dict[Sign, str] = {
    "error": "the mean error",
    "scatter": "the scatter among rows of one time",
    "coverage": "the intervals' coverage",
}
_MOST_SHIFTS = 8  # the JSON has the rest
_MOST_IN_VERDICT = 3  # of the inputs that moved


class Reference(Record):
    """The error that new rows are held to: the test's, pooled with that of the latest backtest rows."""

    error: float
    backtest_rows: int


class Monitoring(Record):
    """How the live model did on new rows, beside its test."""

    name: str
    status: Status
    verdict: str = ""
    decayed: bool
    since: str | None  # the time from which a decayed model's error is higher
    more_rows: int | None  # that too few rows need; None if it is the test that is too small
    model: str
    untested: bool  # it is a refit, and `test` is the result of the model that it was made from
    folder: str  # of the model, within the study's
    target: str
    unit: str | None
    time: str | None
    metric: str  # the declared one
    error: str  # the one that is judged
    level: float  # of the prediction intervals
    standing: Standing
    tested_on: str
    test: PeriodScores
    new: PeriodScores
    periods: tuple[PeriodScores, ...]
    reference: Reference
    rises: tuple[Rise, ...]  # of all the new rows, then of ever fewer of the latest
    moved: tuple[Shift, ...]
    moved_since: str  # the rows that the inputs were compared with
    left_out: tuple[LeftOut, ...]
    page: str

    @property
    def subject(self) -> str:
        return model_label(self.model, self.untested, self.standing == "exploratory")

    @property
    def earlier_rows(self) -> str:
        held_out = "backtests" if self.time else "validation"
        return f"the test and {held_out}" if self.reference.backtest_rows else "the test"


def verdict(found: Monitoring) -> str:
    """Sentences on since when the model is worse, which inputs moved, the evidence, and what to do."""
    since = [f"Worse since {period_in_words(found.since, found.since)}."] if found.since else []
    moved = [f"The input {_movement(shift)}." for shift in found.moved[:_MOST_IN_VERDICT]]
    if found.decayed:
        causes = moved or ["No input has moved, so the cause lies outside them."]
        return printable(" ".join([*since, *causes, *_evidence(found), _advice(found)]))
    return printable(" ".join([*_evidence(found), *moved, _advice(found)]))


def _evidence(found: Monitoring) -> Iterator[str]:
    """The figures of the largest set of latest rows that shows decay, or else of all the new rows."""
    rise = next((rise for rise in found.rises if rise.signs), found.rises[0])
    rows = count(rise.n, "new row") if rise is found.rises[0] else f"the latest {count(rise.n, 'row')}"
    now, then = (amount(found.error, value, found.unit) for value in (rise.error, found.reference.error))
    score, change = f"{metric_name(found.error)} {now}", _change(rise.ratio)
    yield f"On {rows}, {found.subject} has {score}, against {then} in {found.earlier_rows} ({change})."
    if rise.signs and "error" not in rise.signs:
        yield f"The decay shows in {listing(_SIGNS[sign] for sign in rise.signs)}."
    elif rise.limit:
        yield f"Chance explains up to {_change(rise.limit)}."
    if found.status != "steady" and found.new.coverage is not None:
        yield f"Its {percent(found.level)} intervals held {percent(found.new.coverage)} of the new outcomes."


def _advice(found: Monitoring) -> str:
    if found.status == "steady":
        return "Keep using it."
    if found.status == "too_few_rows":
        if found.more_rows is None:
            return "Its test was too small for any number of new rows to tell: test it again on more rows."
        return (
            f"It takes about {count(found.more_rows, 'more row')} to tell: monitor again when they have come."
        )
    if lost := [shift.column for shift in found.moved if shift.values == MISSING]:
        return f"Find out why {listing(lost)} went missing. If that will last, train the model again."
    return "Train it again on the newer rows, and test it before you change the protocol."


def _movement(shift: Shift) -> str:
    if shift.means and shift.values != MISSING:
        return f"{shift.column} {shift.direction}, from {shift.means[0]} to {shift.means[1]} on average"
    now, then = percent(shift.after), percent(shift.before)
    return f"{shift.column} is now {shift.values} in {now} of rows, up from {then}"


def period_table(found: Monitoring) -> TextTable:
    metrics = _metrics(found)
    labelled = [("test", found.test), *((_label(period), period) for period in found.periods)]
    if len(found.periods) > 1:
        labelled.append(("all new rows", found.new))
    rows = [
        [
            label,
            f"{period.n:,}",
            *(amount(name, period[name]) for name in metrics),
            percent(period.coverage),
            f"{period.out_of_range:,}",
        ]
        for label, period in labelled
    ]
    titles = ["signed error" if name == "signed_mean_error" else metric_name(name) for name in metrics]
    head = ["period", "rows", *titles, "coverage", "out of range"]
    return TextTable(head, "l" + "r" * (len(head) - 1), rows)


def shift_table(found: Monitoring) -> TextTable:
    rows = [
        [
            shift.column,
            percent(round(shift.moved, 2)),
            shift.values,
            percent(shift.before),
            percent(shift.after),
        ]
        for shift in found.moved[:_MOST_SHIFTS]
    ]
    more = f"{count(len(found.moved) - len(rows), 'more input')} moved." if found.moved[len(rows) :] else ""
    head = ["input", "rows moved", "mostly to", f"share in {found.moved_since}", "share now"]
    return TextTable(head, "lrlrr", rows, more)


def no_shifts(found: Monitoring) -> str:
    return f"No input has moved notably from the {found.moved_since} rows."


def monitor_page(found: Monitoring, new: Predictions) -> Page:
    observed, name = numbers_of(new.rows.frame[found.target]), with_unit(found.target, found.unit)
    scatter = Chart(
        "Predicted against observed",
        f"Dashed: the two are equal. {band_caption(len(observed))}".strip(),
        partial(charts.predicted_against_observed, observed, new.predicted, name),
    )
    by_period = [_bars(found, metric) for metric in (found.error, "met" if found.new.met else "coverage")]
    inputs: list[Block] = [shift_table(found) if found.moved else no_shifts(found)]
    return Page(
        name=found.name,
        subtitle=f"Monitoring {found.subject}, from {found.folder}/",
        standing=[_banner(found)],
        tiles=_tiles(found),
        weaknesses=[],
        lead_chart=None,
        sections=[
            PageSection("Periods", [period_table(found), Grid(by_period)], "new rows"),
            PageSection("Residuals", [Grid([scatter, _residuals(found, new)])], "new rows"),
            PageSection("Inputs that moved", inputs),
            PageSection("Decay or chance", _judgement(found)),
            PageSection("Rows", [*map(rows_left_out, found.left_out), LOOK]),
        ],
    )


def _banner(found: Monitoring) -> Remark:
    label, tone = OUTCOMES[found.status]
    return Remark(label.capitalize(), tone, found.verdict)


def _tiles(found: Monitoring) -> list[Tile]:
    tiles = [
        Tile(
            METRICS[name].label,
            amount(name, found.new[name]),
            (found.unit or "") if METRICS[name].in_target_unit else "",
            [f"{amount(name, found.test[name])} in the test"],
            "bad" if name == found.error and found.rises[0].signs else "plain",
        )
        for name in _metrics(found)
    ]
    lines = [f"{percent(found.test.coverage)} in the test"]
    return [
        *tiles,
        Tile(f"Coverage of the {percent(found.level)} intervals", percent(found.new.coverage), "", lines),
    ]


def _bars(found: Monitoring, metric: str) -> Chart:
    """A chart of one metric by period, in orange where the error is beyond chance."""
    is_error = metric == found.error
    title = "Coverage" if metric == "coverage" else METRICS[metric].label
    worst = found.reference.error * (found.rises[0].limit or 0) if is_error and found.decayed else None

    def bar(label: str, period: PeriodScores, colour: str) -> Bar:
        value = period[metric]
        if is_error or value is None:
            return Bar(label, amount(found.error, value), value, colour)
        return Bar(label, percent(value), 100 * value, colour)

    bars = [bar("test", found.test, PALE_BLUE)]
    for period in found.periods:
        bars.append(bar(_label(period), period, ORANGE if worst and (period[metric] or 0) > worst else BLUE))
    axis = titled(metric, found.unit) if is_error else f"{title} (%)"
    return Chart(f"{title} by period", "", partial(bar_chart, bars, axis))


def _residuals(found: Monitoring, new: Predictions) -> Chart:
    residual = new.predicted - numbers_of(new.rows.frame[found.target])
    label, caption = with_unit("Residual", found.unit), "Predicted minus observed."
    if found.time is None:
        return Chart("Residuals", caption, partial(charts.residual_histogram, residual, label))
    plot = partial(charts.residuals_over_time, new.rows.frame[found.time], residual, found.time, label)
    return Chart("Residuals over time", caption, plot)


def _judgement(found: Monitoring) -> list[Block]:
    """The section that sets each rise in the error against what chance explains."""
    rows = [
        [
            f"all {rise.n:,}" if rise is found.rises[0] else f"the latest {rise.n:,}",
            amount(found.error, rise.error),
            _change(rise.ratio),
            "not known" if rise.limit is None else _change(rise.limit),
            listing(_SIGNS[sign] for sign in rise.signs),
        ]
        for rise in found.rises
    ]
    head = ["new rows", titled(found.error, found.unit), "change", "chance explains", "decay shows in"]
    whose = "the model that the refit was made from" if found.untested else "this model"
    usual, pooled = amount(found.error, found.reference.error, found.unit), found.reference.backtest_rows
    before = f" and the {count(pooled, 'held-out row')} before it that agree with it" if pooled else ""
    return [
        f"The change is from {usual}, the error in the test{before}. "
        f"The test is that of {whose}, on {found.tested_on}, and is {found.standing}. What chance explains "
        "allows for the noise in both figures, for rows that err together, and for a year of monthly checks.",
        TextTable(head, "lrrrl", rows),
    ]


def _metrics(found: Monitoring) -> list[str]:
    bias = "signed_mean_error" if found.new.met is None else "met"
    return list(dict.fromkeys([found.error, found.metric, bias]))


def _label(period: PeriodScores) -> str:
    """A period's first and last day; times of day are left to the JSON."""
    start, end = day_of(period.start), day_of(period.end)
    return start if start == end else f"{start} to {end.removeprefix('row ')}"


def _change(ratio: float) -> str:
    return f"{ratio - 1:+,.0%}" if ratio < 10 else f"{ratio:,.3g} times as much"
