"""The page's sections, in their order."""

from collections.abc import Sequence

from deliverycli.data.rows import numbers_of
from deliverycli.evaluation.evaluate import Predictions
from deliverycli.protocol.columns import Column
from deliverycli.report import provenance, residuals, scores, summary, tables
from deliverycli.report.declared import declared_blocks
from deliverycli.report.effects import EFFECTS, effect_blocks, main_effects
from deliverycli.report.history import history_blocks
from deliverycli.report.page import Block, Page, PageSection
from deliverycli.report.records import Report
from deliverycli.report.rivals import rival_tables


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
            PageSection("Where it errs most", scores.weak_segments(report, shown), label),
            PageSection("Over time", over_time),
            PageSection("Claim", report.claim.split("\n") if report.test else []),
            PageSection("Requirements", [requirements] if shown.requirements else [], label),
            PageSection("Rivals", [*rival_tables(report.freeze, shown, report.unit)], label),
            PageSection("What the test should show", scores.outlook(report, shown)),
            PageSection("Metrics", scores.metrics(report, shown), label),
            PageSection("Uncertainty", scores.uncertainty(report, shown), label),
            PageSection("Slices and range", scores.slices(report, shown), label),
            PageSection("Stress", scores.stress(report, shown) if report.stress else []),
        ]
        if predictions:  # which a custodian may have kept back
            observed = numbers_of(predictions.rows.frame[report.target])
            lead_chart = residuals.lead_chart(report, observed, predictions.predicted)
            blocks = residuals.residual_blocks(report, observed, predictions, columns)
            sections.append(PageSection("Residuals", blocks, label))
    sections += [
        PageSection("History", history_blocks(report)),
        PageSection("Selection", provenance.selection(report, report.selection) if report.selection else []),
        PageSection("Audit", provenance.audit(report.audit) if report.audit else []),
        PageSection("Data", provenance.data(report, report.data) if report.data else []),
        PageSection(
            "Declared beforehand", declared_blocks(report, report.declared) if report.declared else []
        ),
        PageSection("Evidence", provenance.evidence(report, verify)),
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
