"""The test, the stress populations and the report."""

from rich.text import Text

from deliverycli.cli.layout import Cell, Parts, heading, paragraph, result_table, styled, table, toned
from deliverycli.cli.views.development import target_unit
from deliverycli.evaluation.records import Evaluation, Stress
from deliverycli.models.records import Freezing
from deliverycli.report import tables
from deliverycli.report.observations import observe
from deliverycli.report.page import FIRST_WORRIES, TableCell
from deliverycli.report.phrases import (
    gain_with_interval,
    met_share,
    percent,
    sentence,
    total_error,
    total_share,
)
from deliverycli.report.records import Report
from deliverycli.report.scope import where_it_holds
from deliverycli.report.verdict import scored_before, verdict, weaknesses
from deliverycli.seal.records import TestResult
from deliverycli.store.steps import Step
from deliverycli.store.study import Study
from deliverycli.wording import count

_STANDING_STYLES = {"confirmatory": "bold green", "qualified": "bold yellow", "exploratory": "bold red"}


def opening(report: Report) -> Parts:
    """The verdict, where it holds and the gravest worries, as the page opens with them."""
    observations = observe(report)
    found, worries = verdict(report, observations), [*scored_before(report), *weaknesses(observations)]
    rows = [
        (toned(worry.label, worry.tone), f"{worry.text} {worry.note}") for worry in worries[:FIRST_WORRIES]
    ]
    if more := worries[FIRST_WORRIES:]:
        rows.append((toned("", "plain"), f"The report has {len(more):,} more."))
    parts = [heading("Verdict", toned(found.label, found.tone)), paragraph(found.text)]
    parts += [paragraph(scope.text)] if (scope := where_it_holds(report)) else []
    # A failed audit has just listed its findings.
    return [*parts, "", table([], rows), ""] if rows and report.shown else [*parts, ""]


def test(study: Study, note: str) -> Parts:
    result, frozen = study.result(Step.TEST, TestResult), study.result(Step.FREEZE, Freezing)
    receipt, scores = result.receipt, result.evaluation
    when = f"a replay of the result of {receipt.date}" if receipt.replay else f"scored {receipt.date}"
    summary = Text.assemble(
        styled(receipt.standing, _STANDING_STYLES[receipt.standing]), f", {count(scores.n, 'row')}, {when}"
    )
    parts: Parts = [heading("Test", summary, note and "not scored again")]
    if receipt.first:
        parts.append(paragraph(f"First result on these rows: {receipt.first}.", "yellow"))
    if receipt.first_round:
        parts.append(paragraph(f"This is round 2. Round 1: {receipt.first_round}."))
    if receipt.disclosure:
        parts.append(paragraph(f"Disclosed: {receipt.disclosure}", "yellow"))
    parts += [paragraph(sentence(str(one)), "red") for one in scores.incomplete]
    usual = ["mae", "rmse", *(["total_ratio", "gini"] if scores.totals else ["signed_mean_error", "r2"])]
    if scores.steps_ahead:
        usual = ["mae", "mase", "wape", "total_ratio" if scores.totals else "signed_mean_error"]
    if scores.quantile:
        usual = ["pinball"] if scores.quantiles else ["pinball", "met"]
    unit, names = target_unit(study), dict.fromkeys([scores.metric, *usual])
    columns = tables.beside_rivals(scores, frozen.model, frozen.baseline)
    parts += result_table(tables.metric_table(list(names), columns, unit))
    parts += ["", *result_table(tables.quantile_table(scores, unit))] if scores.quantiles else []
    parts += ["", table([], _headlines(scores, unit))]
    for rivals in tables.rival_tables(frozen, scores, unit):
        parts += ["", *result_table(rivals)]
    if scores.requirements:
        parts += ["", *result_table(tables.requirement_table(scores, is_test=True))]
    if not scores.slices:
        return parts if scores.quantile or scores.totals else [*parts, paragraph(tables.SIGN, "dim")]
    slices: tables.Subsets = [(TableCell(name), subset) for name, subset in scores.slices.items()]
    return [*parts, "", *result_table(tables.subset_table("slice", slices, scores.metric, unit))]


def _headlines(scores: Evaluation, unit: str | None) -> list[tuple[Cell, Cell]]:
    rows: list[tuple[Cell, Cell]] = [("Improvement", gain_with_interval(scores, scores.improvement, unit))]
    if scores.met and not scores.quantiles:
        rows.append(("Met", met_share(scores, scores.each_quantile[0])))
    if scores.totals:
        rows.append(("Total", total_share(scores)))
        rows += [("", total_error(f"by {name}", by)) for name, by in scores.totals.by.items()]
    if scores.across_series:
        rows.append(("Totals", total_error("across all series", scores.across_series)))
    if scores.weight:
        rows.append(("Weights", f"every score and share weighs the rows by {scores.weight}"))
    if scores.coverage is not None:
        level = percent(scores.prediction_intervals.level)
        rows.append(
            ("Coverage", f"{percent(scores.coverage)} of rows are in their {level} prediction interval")
        )
    rows.append(("Out of range", f"{scores.out_of_range:,} of {count(scores.n, 'row')}"))
    return rows


def stress(study: Study, note: str) -> Parts:
    populations = study.result(Step.STRESS, Stress).populations
    if not populations:
        return [heading("Stress", "the protocol declares no population", note)]
    subsets: tables.Subsets = []
    for name, scores in populations.items():
        subsets += [(TableCell(name), scores.all_rows), *tables.by_range(scores, f"{name}, ")]
    if study.is_done(Step.TEST):
        result = study.result(Step.TEST, TestResult)
        subsets.append((TableCell("test", result.receipt.standing), result.evaluation.all_rows))
    metric = study.protocol.selection.metric
    return [
        heading("Stress", count(len(populations), "population"), note),
        *result_table(tables.subset_table("population", subsets, metric, target_unit(study))),
        *map(paragraph, tables.left_out_of_stress(populations)),
    ]
