"""Which sections a report has, and in what order."""

from deliverycli.evaluation.evaluate import Scored
from deliverycli.protocol.columns import Column
from deliverycli.report import glance, result_sections, row_sections, study_sections
from deliverycli.report.page import Page, Section
from deliverycli.report.records import Report
from deliverycli.report.weaknesses import weaknesses


def lay_out(report: Report, scored: Scored | None, columns: dict[str, Column], verify: str) -> Page:
    """`scored` are the rows behind `report.shown`; `verify` is the command that checks the study."""
    shown, sections = report.shown, []
    if shown and scored:
        label = f"{report.split} rows"
        if report.test and report.test.standing != "confirmatory":
            label += f", {report.test.standing}"
        sections += [
            Section("Claim", report.claim.split("\n") if report.test else []),
            Section("Requirements", result_sections.requirements(report, shown), label),
            Section("Metrics", result_sections.metrics(report, shown), label),
            Section("Uncertainty", result_sections.uncertainty(report, shown), label),
            Section("Slices and range", result_sections.slices(report, shown), label),
            Section("Stress", result_sections.stress(report, shown)),
            Section("Residuals", row_sections.residuals(report, scored, columns), label),
        ]
    sections += [
        Section("Selection", study_sections.candidates(report, report.selection) if report.selection else []),
        Section("Audit", study_sections.audit(report.audit) if report.audit else []),
        Section("Data", study_sections.data(report, report.data) if report.data else []),
        Section("Evidence", study_sections.evidence(report, verify)),
    ]
    return Page(
        name=report.name,
        subtitle=glance.subtitle(report),
        standing=list(glance.banners(report)),
        tiles=glance.tiles(report, shown) if shown else [],
        weaknesses=weaknesses(report, shown) if shown else [],
        lead_chart=row_sections.lead_chart(report, scored) if scored else None,
        sections=[section for section in sections if section.blocks],
    )
