"""The sections that tell how the model did, from the recorded analysis."""

from collections.abc import Sequence
from functools import partial

from deliverycli.evaluation.records import TOO_FEW, Evaluation, Metrics, Part
from deliverycli.protocol.metrics import METRICS
from deliverycli.report.canvas import BLUE, ORANGE, Bar, bar_chart
from deliverycli.report.charts import bootstrap_histogram
from deliverycli.report.judging import error_metric
from deliverycli.report.page import Block, Cell, Chart, Folded, Grid, Table
from deliverycli.report.phrases import amount, gate_values, interval, percent, rows_left_out, titled
from deliverycli.report.records import Report
from deliverycli.wording import count, figure, listing

MOST_BARS = 12
_MOST_REASONS = 6
_MOST_PARTS = 19
_SIGN = "Signed error is prediction minus observation: negative means too low."

Parts = list[tuple[Cell, Part]]  # the first is what the others are compared with


def requirements(report: Report, shown: Evaluation) -> list[Block]:
    if not shown.gates:
        return []
    passed, failed = ("Passed", "Failed") if report.test else ("Would pass", "Would fail")
    rows: list[list[str | Cell]] = [
        [
            Cell(gate.condition, is_code=True),
            gate_values(gate),
            Cell(passed, tone="good") if gate.passed else Cell(failed, tone="bad"),
        ]
        for gate in shown.gates
    ]
    return [Table(["Requirement", "Values", "Outcome"], "llr", rows)]


def metrics(report: Report, shown: Evaluation) -> list[Block]:
    names, columns = list(METRICS), [(report.model, shown.model), ("Baseline", shown.baseline)]
    half = len(names) // 2 + 1
    return [
        Grid(
            [
                _metric_table(report, names[:half], columns, _SIGN),
                _metric_table(report, names[half:], columns),
            ]
        )
    ]


def uncertainty(report: Report, shown: Evaluation) -> list[Block]:
    plan, fifths = shown.bootstrap, shown.prediction_intervals.fifths
    text = (
        f"The confidence intervals come from {plan.resamples:,} resamples of {count(plan.units, plan.by)}, "
        "the same for the model and the baseline."
    )
    charts = [_bootstrap_chart(report, shown)] if plan.counts else []
    if report.test and fifths:
        charts.append(_coverage_chart(report, shown))
        text += (
            f" The prediction intervals covered {percent(shown.coverage)} of the rows, and "
            f"{percent(min(band.coverage for band in fifths))} in the weakest fifth of the predictions."
        )
    return [text, Grid(charts)] if charts else []


def _bootstrap_chart(report: Report, shown: Evaluation) -> Chart:
    label = f"Improvement in {titled(shown.metric, report.unit)}"
    caption = f"Solid lines mark the {interval(shown, shown.improvement)}. Below 0, the baseline wins."
    return Chart("Improvement over the baseline", caption, partial(bootstrap_histogram, shown, label))


def _coverage_chart(report: Report, shown: Evaluation) -> Chart:
    intervals = shown.prediction_intervals
    bars = [
        Bar(
            f"{figure(band.low)} to {figure(band.high, report.unit)}",
            f"{percent(band.coverage)} of {count(band.n, 'row')}",
            100 * band.coverage,
            other=100 * intervals.level,
        )
        for band in intervals.fifths
    ]
    caption = (
        f"For each fifth of the predictions. The thin grey bar is the promised {percent(intervals.level)}."
    )
    return Chart(
        "Coverage of the prediction intervals", caption, partial(bar_chart, bars, "Rows covered (%)")
    )


def slices(report: Report, shown: Evaluation) -> list[Block]:
    parts = [(Cell("All rows"), _whole(shown))]
    for name, part in shown.slices.items():
        condition = part.condition if part.condition != name else ""
        parts.append((Cell(f"{name} (exploratory)" if part.exploratory else name, condition), part))
    parts += _by_range(shown, "In range", "Out of range")
    if len(parts) == 1:
        return ["No slices are declared, and every row is within the range of the training rows."]
    return [
        _part_table(report, shown, parts),
        Grid([_comparison(report, shown, "Error by slice", parts), *_reasons(shown.range_reasons)]),
        _every_metric(report, parts),
    ]


def stress(report: Report, shown: Evaluation) -> list[Block]:
    if not report.stress:
        return []
    reference = (Cell(f"{report.split.capitalize()} rows"), _whole(shown))
    wholes, parts = [reference], [reference]
    reasons: dict[str, int] = {}
    for name, result in report.stress.items():
        covered = f"; prediction intervals cover {percent(result.coverage)}" * (result.coverage is not None)
        wholes.append((Cell(name, interval(result, result.score) + covered), _whole(result)))
        parts += [wholes[-1], *_by_range(result, f"{name}, in range", f"{name}, out of range")]
        reasons |= {f"{name}: {reason}": rows for reason, rows in result.range_reasons.items()}
    chart = _comparison(report, shown, f"Stress beside {report.split}", wholes, ORANGE)
    return [
        _part_table(report, shown, parts),
        *(rows_left_out(left, name) for name, result in report.stress.items() for left in result.left_out),
        Grid([chart, *_reasons(reasons)]),
        _every_metric(report, wholes),
    ]


def _by_range(evaluation: Evaluation, inside: str, outside: str) -> Parts:
    parts = [(Cell(inside), evaluation.inside_range), (Cell(outside), evaluation.outside_range)]
    return [(name, part) for name, part in parts if part.n and evaluation.out_of_range]


def _whole(evaluation: Evaluation) -> Part:
    return Part(**dict(evaluation.model), n=evaluation.n, baseline=evaluation.baseline)


def _part_table(report: Report, shown: Evaluation, parts: Parts) -> Table:
    metric = shown.metric
    others = [name for name in ("mae", "signed_mean_error") if name != metric]
    rows: list[list[str | Cell]] = [
        [
            name,
            Cell(f"{part.n:,}", "too few to conclude" if part.n < TOO_FEW else ""),
            *(amount(metric, metrics[metric]) for metrics in (part, part.baseline)),
            *(amount(other, part[other]) for other in others),
        ]
        for name, part in parts
    ]
    head = [titled(metric, report.unit), "Baseline", *(titled(other, report.unit) for other in others)]
    return Table(["Rows", "Count", *head], "lr" + "r" * len(head), rows, _SIGN)


def _comparison(report: Report, shown: Evaluation, title: str, parts: Parts, colour: str = BLUE) -> Chart:
    metric = error_metric(shown)
    bars = [
        Bar(
            name.text,
            f"{amount(metric, part[metric])} · {count(part.n, 'row')}",
            part[metric],
            colour if place else BLUE,
            part.baseline[metric],
        )
        for place, (name, part) in enumerate(parts)
    ]
    caption = f"The thin grey bar is the baseline ({report.baseline})."
    if len(bars) > MOST_BARS:
        bars = [bars[0], *sorted(bars[1:], key=lambda bar: -(bar.value or 0))[: MOST_BARS - 1]]
        caption += f" Only the {MOST_BARS - 1} largest errors are drawn."
    return Chart(title, caption, partial(bar_chart, bars, titled(metric, report.unit)))


def _reasons(reasons: dict[str, int]) -> list[Table]:
    rows = [
        [reason, f"{reasons[reason]:,}"] for reason in sorted(reasons, key=lambda reason: -reasons[reason])
    ]
    more = f"report.json lists all {len(rows)} reasons." if len(rows) > _MOST_REASONS else ""
    return [Table(["Why rows are out of range", "Rows"], "lr", rows[:_MOST_REASONS], more)] if rows else []


def _every_metric(report: Report, parts: Parts) -> Folded:
    columns = [
        pair
        for name, part in parts[1:_MOST_PARTS]
        for pair in [(name.text, part), ("Baseline", part.baseline)]
    ]
    # A few columns at a time, so that a printed page holds them.
    tables = [_metric_table(report, list(METRICS), columns[at : at + 6]) for at in range(0, len(columns), 6)]
    return Folded(
        "Every metric for these rows", [*tables, *["report.json has the rest."] * (len(parts) > _MOST_PARTS)]
    )


def _metric_table(
    report: Report, names: list[str], columns: Sequence[tuple[str, Metrics]], note: str = ""
) -> Table:
    """Each reason for an undefined value is given once, under the table."""
    rows = [
        [titled(name, report.unit), *(amount(name, scores[name]) for _, scores in columns)] for name in names
    ]
    undefined: dict[str, dict[str, None]] = {}
    for title, scores in columns:
        for name in filter(scores.undefined.__contains__, names):
            reason = scores.undefined[name]
            is_shared = all(other.undefined.get(name) == reason for _, other in columns)
            undefined.setdefault(reason, {})[METRICS[name].label + f" ({title})" * (not is_shared)] = None
    notes = [f"Undefined where {reason}: {listing(labels, most=5)}." for reason, labels in undefined.items()]
    head = ["Metric", *(title for title, _ in columns)]
    return Table(head, "l" + "r" * len(columns), rows, " ".join([note, *notes]).strip())
