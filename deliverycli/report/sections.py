"""The page's sections, in their order."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.audit.records import AuditResult, Finding
from deliverycli.data.records import DataSummary
from deliverycli.evaluation.evaluate import Predictions
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.evaluation.records import TOO_FEW, Evaluation
from deliverycli.models.records import Leaderboard
from deliverycli.protocol.columns import Column
from deliverycli.protocol.metrics import METRICS
from deliverycli.report import charts, summary, tables
from deliverycli.report.charts import BLUE, ORANGE, PALE_BLUE, Bar, bar_chart
from deliverycli.report.claim import NOTABLY_WORSE, models_tried, superseded_result, times
from deliverycli.report.declared import declared_blocks
from deliverycli.report.effects import EFFECTS, effect_blocks, main_effects
from deliverycli.report.history import history_blocks
from deliverycli.report.outlook import chance_tables, outlook_text
from deliverycli.report.page import (
    Block,
    Chart,
    Folded,
    Grid,
    Page,
    PageSection,
    Remark,
    Remarks,
    ShellCommand,
    TableCell,
    TextTable,
)
from deliverycli.report.phrases import amount, interval, percent, sentence, titled, with_unit
from deliverycli.report.records import Report
from deliverycli.report.rivals import rival_tables
from deliverycli.report.tables import Subsets
from deliverycli.wording import count, figure, listing

# What a page shows at most. report.json has the rest.
_MOST_BARS, _MOST_REASONS, _MOST_SUBSETS, _MOST_ALIKE = 12, 6, 18, 12
_ALL_INPUTS, _SOME_INPUTS = 9, 6
_METHODS = {
    "simulation": "Each split was simulated with its own seed",
    "hash": "Rows were split at random, by a hash",
    "group": "Whole groups were split at random, by a hash",
    "time": "Earlier rows were split from later ones",
    "files": "The splits came ready-made",
}


def build_page(
    report: Report,
    predictions: Predictions | None,
    columns: dict[str, Column],
    verify: str,
    over_time: Sequence[Block] = (),
) -> Page:
    """`predictions` are those behind `report.shown`; `verify` is the command that checks the study."""
    shown, sections, lead_chart = report.shown, [], None
    if shown:
        label = f"{report.split} rows"
        if report.test and report.test.standing != "confirmatory":
            label += f", {report.test.standing}"
        requirements = tables.requirement_table(shown, is_test=report.test is not None)
        sections += [
            PageSection(EFFECTS, effect_blocks(report, columns)),
            PageSection("Where it errs most", _weak_segments(report, shown), label),
            PageSection("Over time", over_time),
            PageSection("Claim", report.claim.split("\n") if report.test else []),
            PageSection("Requirements", [requirements] if shown.requirements else [], label),
            PageSection("Rivals", [*rival_tables(report.freeze, shown, report.unit)], label),
            PageSection("What the test should show", _outlook(report, shown)),
            PageSection("Metrics", _metrics(report, shown), label),
            PageSection("Uncertainty", _uncertainty(report, shown), label),
            PageSection("Slices and range", _slices(report, shown), label),
            PageSection("Stress", _stress(report, shown) if report.stress else []),
        ]
        if predictions:  # which a custodian may have kept back
            observed = numbers_of(predictions.rows.frame[report.target])
            lead_chart = _lead_chart(report, observed, predictions.predicted)
            sections.append(
                PageSection("Residuals", _residuals(report, observed, predictions, columns), label)
            )
    sections += [
        PageSection("History", history_blocks(report)),
        PageSection("Selection", _selection(report, report.selection) if report.selection else []),
        PageSection("Audit", _audit(report.audit) if report.audit else []),
        PageSection("Data", _data(report, report.data) if report.data else []),
        PageSection(
            "Declared beforehand", declared_blocks(report, report.declared) if report.declared else []
        ),
        PageSection("Evidence", _evidence(report, verify)),
    ]
    return Page(
        name=report.name,
        subtitle=summary.subtitle(report),
        standing=list(summary.banners(report)),
        tiles=summary.tiles(report, shown) if shown else [],
        weaknesses=summary.weaknesses(report),
        lead_chart=lead_chart,
        main_effects=main_effects(report) if shown else "",
        sections=[section for section in sections if section.blocks],
    )


def _lead_chart(report: Report, observed: Floats, predicted: Floats) -> Chart:
    name, caption = (
        with_unit(report.target, report.unit),
        ["Dots are rows. Dashed: a perfect prediction."],
    )
    if quantile := report.quantile:
        caption = [
            f"Dashed: the two are equal. {percent(quantile)} of predictions should reach the observation."
        ]
    if len(observed) >= charts.ROWS_FOR_BAND:
        caption.append("Orange: the median and the middle 80%.")
    if charts.is_skewed(observed, predicted):
        caption.append("The axes are logarithmic.")
    return Chart(
        "Predicted against observed",
        " ".join(caption),
        partial(charts.predicted_against_observed, observed, predicted, name),
    )


def _outlook(report: Report, shown: Evaluation) -> list[Block]:
    if report.test or not report.plan:
        return []
    return [outlook_text(report.plan, shown.metric, report.unit), *chance_tables(report.plan)]


def _metrics(report: Report, shown: Evaluation) -> list[Block]:
    names, columns = shown.model.names, tables.beside_rivals(shown, report.model, report.baseline)
    half = len(names) // 2 + 1
    halves = [tables.metric_table(some, columns, report.unit) for some in (names[:half], names[half:])]
    if not shown.quantile:
        return [Grid(halves), tables.SIGN]
    others = "All but met and the pinball loss judge a typical value, which a quantile is not meant to be."
    return [Grid(halves), f"{tables.MET} {others} {tables.SIGN}"]


def _uncertainty(report: Report, shown: Evaluation) -> list[Block]:
    plan, fifths = shown.bootstrap, shown.prediction_intervals.fifths
    text = (
        f"The confidence intervals come from {plan.resamples:,} resamples of {count(plan.units, plan.by)}, "
        "the same for the model and the baseline."
    )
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


def _bootstrap_chart(report: Report, shown: Evaluation) -> Chart:
    label = f"Improvement in {titled(shown.metric, report.unit)}"
    caption = f"Solid lines mark the {interval(shown, shown.improvement)}. Below 0, the baseline wins."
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


def _weak_segments(report: Report, shown: Evaluation) -> list[Block]:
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
    metric, outside, inside = shown.error_metric, shown.outside_range, shown.inside_range
    if not outside.n:
        return []
    text = (
        "A row is out of range if it has a value, or a pair of values, unlike any in training. "
        f"That holds for {outside.n:,} of {count(shown.n, 'row')}"
    )
    if min(inside.n, outside.n) < TOO_FEW:
        return [f"{text}, which leaves too few on one side to say whether it matters."]
    ratio = times(outside[metric], inside[metric])
    how = f"{ratio:.1f} times as large as" if ratio >= NOTABLY_WORSE else "no worse, to speak of, than"
    return [f"{text}, and the error there is {how} on the rest."]


def _slices(report: Report, shown: Evaluation) -> list[Block]:
    subsets = [(TableCell("all rows"), shown.all_rows)]
    for name, subset in shown.slices.items():
        condition = "" if subset.by or subset.condition == name else subset.condition
        subsets.append(
            (TableCell(f"{name} (exploratory)" if subset.exploratory else name, condition), subset)
        )
    subsets += tables.by_range(shown)
    if len(subsets) == 1:
        return [] if shown.out_of_range else ["There are no slices to show, and no row is out of range."]
    table = tables.subset_table("slice", subsets, shown.metric, report.unit)
    return [
        table if len(subsets) <= 2 * _MOST_SUBSETS else Folded(f"All {len(subsets) - 1:,} slices", [table]),
        *_range_in_words(shown),
        Grid([_subset_chart(report, shown, "Error by slice", subsets, BLUE), *_reasons(shown.range_reasons)]),
        _every_metric(report, subsets[1:]),
    ]


def _stress(report: Report, shown: Evaluation) -> list[Block]:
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
    """The first of the `subsets` is what the others are compared with."""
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
    ]
    caption = f"The thin grey bar is the baseline ({report.baseline})."
    if len(bars) > _MOST_BARS:
        bars = [bars[0], *sorted(bars[1:], key=lambda bar: -(bar.value or 0))[: _MOST_BARS - 1]]
        caption += f" Only the {_MOST_BARS - 1} largest errors are drawn."
    return Chart(title, caption, partial(bar_chart, bars, titled(metric, report.unit)))


def _reasons(reasons: dict[str, int]) -> list[TextTable]:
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


def _residuals(
    report: Report, observed: Floats, predictions: Predictions, columns: dict[str, Column]
) -> list[Block]:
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
    elif column.type in ("number", "datetime") and 0 < (gaps := int(np.sum(values.isna()))) < len(values):
        caption = f"Not drawn: {count(gaps, 'row')} with a gap."
    draw = partial(charts.residuals_by_input, values, column.type == "boolean", residual, axis, label)
    return Chart(name, caption, draw)


def _selection(report: Report, board: Leaderboard) -> list[Block]:
    metric, ranked = board.metric, count(len(board.candidates), "candidate")
    intro = [f"{ranked}, ranked by {METRICS[metric].label} on {tables.held_out_rows(board)}."]
    if report.test and (tried := models_tried(report.test.ledger)):
        intro = [tried, f"Its last selection had {intro[0]}"]
    if board.tolerance:
        intro.append(
            f"Scores within {amount(metric, board.tolerance, report.unit)} of the best count as tied."
        )
    if report.freeze and report.freeze.refit:
        intro.append(
            "The winner and the baseline were then fitted again, on training and validation rows together."
        )
    elif report.freeze and report.periods and not report.test:
        intro.append("With refit: true under selection, the model would learn from the later rows too.")
    table = tables.leaderboard(board, report.unit, "kind", {one.name: one.model for one in board.candidates})
    bars = [
        Bar(
            one.name,
            amount(metric, one.score),
            one.score,
            BLUE if one == board.winner else PALE_BLUE,
            one.training_score,
        )
        for one in tables.ranking(board, _MOST_BARS)
    ]
    caption = "The dark bar is the selected model; thin grey bars are training scores."
    chart = Chart("Candidates", caption, partial(bar_chart, bars, titled(metric, report.unit)))
    return [
        " ".join(intro),
        *board.notices,
        table if len(board.candidates) <= 2 * _MOST_BARS else Folded("All candidates", [table]),
        *([tables.backtest(board, report.unit)] if len(board.windows) > 1 else []),
        Grid([chart, *_importance(report, board)]),
    ]


def _importance(report: Report, board: Leaderboard) -> list[Chart]:
    bars = [Bar(item.column, amount(board.metric, item.loss), item.loss) for item in board.importance[:10]]
    caption = "How much worse validation rows score with one input shuffled: reliance, not cause."
    if report.unranked:
        caption += f" With one value in all those rows, {listing(report.unranked, most=4)} cannot be ranked."
    label = f"Loss in {titled(board.metric, report.unit)}"
    return [Chart("Permutation importance", caption, partial(bar_chart, bars, label))] if bars else []


def _audit(result: AuditResult) -> list[Block]:
    groups: dict[tuple[str, str, str], list[Finding]] = {}
    for finding in result.findings:
        groups.setdefault((finding.check, finding.severity, finding.accepted or finding.remedy), []).append(
            finding
        )
    outcome = "Passed" if result.passed else "Failed"
    checks = [[passed.check, sentence(passed.statement)] for passed in result.passed_checks]
    checks += [[skipped.check, f"Skipped: {skipped.reason}"] for skipped in result.skipped_checks]
    return [
        f"{outcome}: {tables.audit_tally(result)}. No audit can rule out every leak.",
        Remarks([_findings(alike) for alike in groups.values()]),
        Folded("The checks that found nothing", [TextTable(["check", "outcome"], "ll", checks)]),
    ]


def _findings(alike: list[Finding]) -> Remark:
    first, more = alike[0], len(alike) - _MOST_ALIKE
    text = " ".join(finding.message for finding in alike[:_MOST_ALIKE])
    if more > 0:
        text += f" report.json has {more:,} more."
    note = f"Accepted because: “{first.accepted}”" if first.accepted else first.remedy
    label = "Accepted" if first.accepted else first.severity.capitalize()
    return Remark(label, tables.SEVERITY_TONES[first.severity], text, f"{note} ({first.check})")


def _data(report: Report, data: DataSummary) -> list[Block]:
    rows = [
        [
            name,
            split.file or "simulated",
            f"{split.rows:,}",
            f"{split.units:,}",
            "not counted"
            if data.custodian and name == "test"
            else f"{sum(column.gaps for column in split.columns.values()):,}",
        ]
        for name, split in data.splits.items()
    ]
    facts = [Remark(key.replace("_", " ").capitalize(), "plain", fact) for key, fact in report.task if fact]
    left_out = [
        Remark(
            "Left out",
            "warn" if left.looks_at_target else "plain",
            f"{count(left.rows, 'row')}, because {left.reason}.",
            "This filters by outcome." if left.looks_at_target else "",
        )
        for left in data.left_out
    ]
    return [
        _METHODS[data.method]
        + (f" (decided by {listing(data.by)})." if data.by and data.method != "simulation" else "."),
        TextTable(["split", "source", "rows", "units", "gaps"], "llrrr", rows),
        Remarks(left_out + facts),
    ]


def _evidence(report: Report, verify: str) -> list[Block]:
    rows: list[list[str | TableCell]] = [
        [step, found.state, TableCell(found.digest or "", is_code=True)]
        for step, found in report.steps.items()
        if found.state != "missing"
    ]
    earlier = [superseded_result(result) for result in report.superseded]
    if report.test:
        ledger = report.test.ledger
        rows.append(
            [TableCell("ledger entry", ledger.ledger), ledger.date, TableCell(ledger.entry, is_code=True)]
        )
        earlier = [f"{result}." for result in ledger.earlier] or earlier
    return [
        "Each hash covers a step's files, its part of the protocol and the steps before it. To check them "
        "and the ledger, run this, with --runs if the study is not under runs/; --replay also recomputes.",
        ShellCommand(verify),
        TextTable(["step", "state", "SHA-256"], "lll", rows),
        Remarks([Remark("Earlier test", "warn", text) for text in earlier]),
    ]
