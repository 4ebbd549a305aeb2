"""The page's sections on the scores: of all rows, of slices and under stress."""

from functools import partial

from deliverycli.evaluation.records import FEW, Evaluation
from deliverycli.protocol.metrics import METRICS
from deliverycli.report import charts, tables
from deliverycli.report.charts import BLUE, ORANGE, Bar, bar_chart
from deliverycli.report.page import MOST_BARS, Block, Chart, Folded, Grid, TableCell, TextTable
from deliverycli.report.phrases import amount, interval, percent, titled, unit_nouns
from deliverycli.report.records import Report
from deliverycli.report.tables import Subsets
from deliverycli.wording import count, figure

_MOST_REASONS = 6  # for being out of range; report.json has the rest
_MOST_SUBSETS = 18  # with every metric, which makes three tables


def outlook(report: Report, shown: Evaluation) -> list[Block]:
    if report.test or not report.plan:
        return []
    return [tables.outlook_text(report.plan, shown.metric, report.unit), *tables.chance_tables(report.plan)]


def metrics(report: Report, shown: Evaluation) -> list[Block]:
    names, columns = shown.model.names, tables.beside_rivals(shown, report.model, report.baseline)
    half = len(names) // 2 + 1
    halves = [tables.metric_table(some, columns, report.unit) for some in (names[:half], names[half:])]
    if not shown.quantile:
        return [Grid(halves), tables.SIGN]
    others = "All but met and the pinball loss judge a typical value, which a quantile is not meant to be."
    return [Grid(halves), f"{tables.MET} {others} {tables.SIGN}"]


def uncertainty(report: Report, shown: Evaluation) -> list[Block]:
    plan, fifths = shown.bootstrap, shown.prediction_intervals.fifths
    text = _interval_method(report, shown)
    drawn = [_bootstrap_chart(report, shown)] if plan.counts else []
    if report.test and fifths:
        drawn.append(_coverage_chart(report, shown))
        text += (
            f" The prediction intervals covered {percent(shown.coverage)} of the rows, and "
            f"{percent(min(fifth.coverage for fifth in fifths))} in the weakest fifth of the predictions."
        )
    if shown.quantile:
        text += (
            " The prediction intervals are for the observation, so the quantile need not be in their middle."
        )
    return [text, Grid(drawn)] if drawn else []


def _interval_method(report: Report, shown: Evaluation) -> str:
    """How the confidence intervals were found, with each widening that applies to these rows."""
    plan = shown.bootstrap
    sentences = [
        f"The confidence intervals start from {plan.resamples:,} resamples of "
        f"{count(plan.units, *unit_nouns(plan.by))}, the same for the model and the baseline.",
        "Where the errors have a long tail, they are widened for larger ones than any resample can hold.",
    ]
    if plan.by != "row":
        sentences.append(f"They are widened for the number of {unit_nouns(plan.by)[1]}, as by Student's t.")
    if report.test:
        has_few_clusters = plan.by != "row" and plan.units < FEW
        where = "" if has_few_clusters else ", if that is far wider"
        sentences.append(
            f"The score's interval is widened on its worse side to what held-out rows foretold{where}."
        )
    if plan.by == "time block":
        sentences.append("If the latest rows are clearly worse, the score's interval reaches out to them.")
    return " ".join(sentences)


def _bootstrap_chart(report: Report, shown: Evaluation) -> Chart:
    label = f"Improvement in {titled(shown.metric, report.unit)}"
    label += ", in points" if METRICS[shown.metric].is_share else ""
    caption = (
        f"Bars are the resamples. Solid lines mark the {interval(shown, shown.improvement, is_gain=True)}, "
        "after any widening. Below 0, the baseline wins."
    )
    return Chart("Improvement over the baseline", caption, partial(charts.bootstrap_histogram, shown, label))


def _coverage_chart(report: Report, shown: Evaluation) -> Chart:
    intervals = shown.prediction_intervals
    bars = [
        Bar(
            f"{figure(fifth.low)} to {figure(fifth.high, report.unit)}",
            f"{percent(fifth.coverage)} of {count(fifth.n, 'row')}",
            100 * fifth.coverage,
            other=100 * intervals.level,
        )
        for fifth in intervals.fifths
    ]
    caption = (
        f"For each fifth of the predictions. The thin grey bar is the promised {percent(intervals.level)}."
    )
    return Chart(
        "Coverage of the prediction intervals", caption, partial(bar_chart, bars, "Rows covered (%)")
    )


def weak_segments(report: Report, shown: Evaluation) -> list[Block]:
    if not shown.weak_segments:
        return []
    subsets: Subsets = [(TableCell(name, one.condition), one) for name, one in shown.weak_segments.items()]
    found = "These segments had the largest mean error among the rows that chose the model"
    then = (
        ". They were frozen before the test, which measured them afresh."
        if report.test
        else ", so these figures overstate it."
    )
    subsets.insert(0, (TableCell("all rows"), shown.all_rows))
    return [found + then, tables.subset_table("segment", subsets, shown.metric, report.unit)]


def _range_in_words(shown: Evaluation) -> list[str]:
    text = (
        "A row is out of range if it has a value, or a pair of values, unlike any in training. "
        f"That holds for {shown.out_of_range:,} of {count(shown.n, 'row')}."
    )
    return [text] if shown.out_of_range else []


def slices(report: Report, shown: Evaluation) -> list[Block]:
    subsets = [(TableCell("all rows"), shown.all_rows)]
    for name, subset in shown.slices.items():
        condition = "" if subset.by or subset.condition == name else subset.condition
        subsets.append(
            (TableCell(f"{name} (exploratory)" if subset.exploratory else name, condition), subset)
        )
    subsets += tables.by_range(shown)
    if len(subsets) == 1:
        return [*_range_in_words(shown)] or ["There are no slices to show, and no row is out of range."]
    table = tables.subset_table("slice", subsets, shown.metric, report.unit)
    return [
        table if len(subsets) <= 2 * _MOST_SUBSETS else Folded(f"All {len(subsets) - 1:,} slices", [table]),
        *_range_in_words(shown),
        Grid([_subset_chart(report, shown, "Error by slice", subsets, BLUE), *_reasons(shown.range_reasons)]),
        _every_metric(report, subsets[1:]),
    ]


def stress(report: Report, shown: Evaluation) -> list[Block]:
    reference = (TableCell(f"{report.split} rows"), shown.all_rows)
    wholes, subsets = [reference], [reference]
    reasons: dict[str, int] = {}
    for name, result in report.stress.items():
        note = interval(result, result.score)
        if result.coverage is not None:
            note += f"; prediction intervals cover {percent(result.coverage)}"
        wholes.append((TableCell(name, note), result.all_rows))
        subsets += [wholes[-1], *tables.by_range(result, f"{name}, ")]
        reasons |= {f"{name}: {reason}": rows for reason, rows in result.range_reasons.items()}
    chart = _subset_chart(report, shown, f"Stress beside {report.split}", wholes, ORANGE)
    return [
        tables.subset_table("population", subsets, shown.metric, report.unit),
        *tables.left_out_of_stress(report.stress),
        Grid([chart, *_reasons(reasons)]),
        _every_metric(report, wholes[1:]),
    ]


def _subset_chart(report: Report, shown: Evaluation, title: str, subsets: Subsets, colour: str) -> Chart:
    """A bar for each subset's error. The first of the `subsets` is what the others are compared with."""
    metric = shown.error_metric
    bars = [
        Bar(
            name.text,
            f"{amount(metric, subset[metric])} · {count(subset.n, 'row')}",
            subset[metric],
            colour if place else BLUE,
            subset.baseline[metric],
        )
        for place, (name, subset) in enumerate(subsets)
        if subset.n
    ]
    caption = f"The thin grey bar is the baseline ({report.baseline})."
    if len(bars) > MOST_BARS:
        bars = [bars[0], *sorted(bars[1:], key=lambda bar: -(bar.value or 0))[: MOST_BARS - 1]]
        caption += f" Only the {MOST_BARS - 1} largest errors are drawn."
    return Chart(title, caption, partial(bar_chart, bars, titled(metric, report.unit)))


def _reasons(reasons: dict[str, int]) -> list[TextTable]:
    """A table of the commonest reasons for being out of range, or no table if there is none."""
    rows = [
        [reason, f"{reasons[reason]:,}"] for reason in sorted(reasons, key=lambda reason: -reasons[reason])
    ]
    more = f"report.json lists all {len(rows)} reasons." if len(rows) > _MOST_REASONS else ""
    return (
        [TextTable(["why rows are out of range", "rows"], "lr", rows[:_MOST_REASONS], more)] if rows else []
    )


def _every_metric(report: Report, subsets: Subsets) -> Folded:
    columns = [
        column
        for name, subset in subsets[:_MOST_SUBSETS]
        for column in [(name.text, subset), *subset.rivals.items()]
    ]
    # A few columns at a time, so that a printed page holds them.
    blocks: list[Block] = [
        tables.metric_table(columns[0][1].names, columns[at : at + 6], report.unit)
        for at in range(0, len(columns), 6)
    ]
    if len(subsets) > _MOST_SUBSETS:
        blocks.append("report.json has the rest.")
    return Folded("Every metric for these rows", blocks)
