"""The steps up to freeze."""

from rich.text import Text

from deliverycli.audit.records import AuditResult, Finding
from deliverycli.cli.layout import Parts, heading, paragraph, result_table, styled, table
from deliverycli.data.records import DataSummary
from deliverycli.models.records import Freezing, Leaderboard, candidate_seconds
from deliverycli.report import tables
from deliverycli.report.outlook import chance_tables, outlook_text
from deliverycli.report.phrases import metric_name, rows_left_out
from deliverycli.report.rivals import origin
from deliverycli.store.steps import Step
from deliverycli.store.study import Study
from deliverycli.wording import count, listing

MOST_CANDIDATES = 15

_SEVERITY_STYLES = {"error": "bold red", "warning": "yellow", "note": "dim"}


def target_unit(study: Study) -> str | None:
    return study.protocol.columns[study.protocol.target].unit


def data(study: Study, note: str) -> Parts:
    summary = study.result(Step.DATA, DataSummary)
    by = listing(summary.by)
    how = {
        "simulation": "simulated",
        "files": "from ready-made files",
        "hash": f"split by a hash of {by or 'each row'}",
        "group": f"split by {by}, keeping each group whole",
        "time": f"split by {by}, past from future",
    }[summary.method]
    rows = summary.rows
    return [
        heading("Data", f"{count(sum(rows.values()), 'row')}, {how}", note),
        paragraph(
            f"{rows['train']:,} train, {rows['validation']:,} validation, {rows['test']:,} test (sealed)"
        ),
        *(paragraph(rows_left_out(left)) for left in summary.left_out),
        *(paragraph(notice, "yellow") for notice in summary.notices),
    ]


def audit(study: Study, note: str) -> Parts:
    result = study.result(Step.AUDIT, AuditResult)
    verdict = styled("passed", "green") if result.passed else styled("failed", "bold red")
    rows = [(styled(f.severity, _SEVERITY_STYLES[f.severity]), _finding(f)) for f in result.findings]
    return [
        heading("Audit", Text.assemble(verdict, ": ", tables.audit_tally(result)), note),
        *([table([], rows)] if rows else []),
    ]


def _finding(finding: Finding) -> Text:
    text = Text.assemble(styled(f"{finding.check}: ", "bold"), styled(finding.message))
    if finding.accepted:
        return text + styled(f"\nAccepted: {finding.accepted}", "dim")
    if finding.severity == "note" or not finding.remedy:
        return text
    return text + styled(f"\n{finding.remedy}", "" if finding.severity == "error" else "dim")


def select(study: Study, note: str) -> Parts:
    board = study.result(Step.SELECT, Leaderboard).against(study.protocol.baseline.name)
    times = {name: f"{seconds:.2f} s" for name, seconds in candidate_seconds(study).items()}
    wins = "wins a tie" if tables.outscored_by(board) else "wins"
    return [
        heading("Select", f"{board.selected} {wins} on {tables.held_out_rows(board)}", note),
        *result_table(tables.leaderboard(board, target_unit(study), "fit", times, MOST_CANDIDATES)),
        *(result_table(tables.backtest(board, target_unit(study))) if len(board.windows) > 1 else []),
        *(paragraph(notice, "yellow") for notice in board.notices),
    ]


def freeze(study: Study, note: str) -> Parts:
    frozen = study.result(Step.FREEZE, Freezing)
    rows = count(frozen.fitted_rows, "training and validation row" if frozen.refit else "training row")
    plan = [f"{metric_name(frozen.metric)} against {frozen.baseline}"]
    if frozen.rivals:
        plan.append(f"compares {listing(f'{rival.name} ({origin(rival)})' for rival in frozen.rivals)}")
    if frozen.slices:
        plan.append(count(len(frozen.slices), "slice"))
    if (fixed := frozen.fixed_slices) and fixed.by:
        plan.append(f"slices by {listing(fixed.by)}")
    if fixed and fixed.weak:
        plan.append(count(len(fixed.weak), "weak segment"))
    if frozen.require:
        plan.append(f"requires {listing(frozen.require)}")
    parts: Parts = [
        heading("Freeze", f"{frozen.model}, {'refitted' if frozen.refit else 'as fitted'} on {rows}", note),
        table([], [("plan", "; ".join(plan)), ("hash", study.chain.manifest(Step.FREEZE).digest)]),
    ]
    if frozen.outlook and not study.is_done(Step.TEST):
        parts.append(paragraph(outlook_text(frozen.outlook, frozen.metric, target_unit(study))))
        for chances in chance_tables(frozen.outlook):
            parts += result_table(chances)
    return parts
