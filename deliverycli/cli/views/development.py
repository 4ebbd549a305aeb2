"""The steps up to freeze."""

from rich.text import Text

from deliverycli.audit.records import AuditResult, Finding
from deliverycli.cli.layout import Cell, Parts, heading, paragraph, styled, table
from deliverycli.data.records import DataSummary
from deliverycli.models.records import Freezing, Leaderboard, Ranked, candidate_seconds
from deliverycli.protocol.metrics import METRICS
from deliverycli.report.phrases import amount, rows_left_out, titled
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
    severities = [finding.severity for finding in result.findings]
    tally = [count(severities.count(kind), kind) for kind in _SEVERITY_STYLES if kind in severities]
    verdict = styled("passed", "green") if result.passed else styled("failed", "bold red")
    summary = ", ".join([f"{count(len(result.passed_checks), 'check')} clear", *tally])
    rows = [(styled(f.severity, _SEVERITY_STYLES[f.severity]), _finding(f)) for f in result.findings]
    return [
        heading("Audit", Text.assemble(verdict, ": ", summary), note),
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
    board, seconds = study.result(Step.SELECT, Leaderboard), candidate_seconds(study)
    sign = 1 if METRICS[board.metric].better == "lower" else -1
    ranked = sorted(board.candidates, key=lambda entry: (entry.score is None, sign * (entry.score or 0)))
    shown = [c for place, c in enumerate(ranked) if place < MOST_CANDIDATES or c.name == board.selected]
    rows = count(board.rows, "validation row")
    rows = f"{count(board.rows, 'row')} in {board.folds} folds" if board.folds else rows
    header = [
        "candidate",
        titled(board.metric, target_unit(study)),
        "on training rows",
        "fit",
        "",
    ]
    remarks = [f"{entry.name} has no score: {entry.undefined}." for entry in shown if entry.undefined]
    remarks += [f"{len(ranked) - len(shown):,} more are in the report."] * (len(ranked) > len(shown))
    return [
        heading("Select", f"{board.selected} wins on {rows}", note),
        table(header, (_leader(entry, board, seconds) for entry in shown), numbers=(1, 2, 3)),
        *(paragraph(remark, "dim") for remark in remarks),
        *(paragraph(notice, "yellow") for notice in board.notices),
    ]


def _leader(entry: Ranked, board: Leaderboard, seconds: dict[str, float]) -> list[Cell]:
    won = entry.name == board.selected
    time = f"{seconds[entry.name]:.2f} s" if entry.name in seconds else ""
    mark = "selected" if won else "tied" if entry.tied else ""
    cells = (
        entry.name,
        amount(board.metric, entry.score),
        amount(board.metric, entry.training_score),
        time,
        mark,
    )
    return [styled(cell, "bold green" if won else "") for cell in cells]


def freeze(study: Study, note: str) -> Parts:
    frozen = study.result(Step.FREEZE, Freezing)
    rows = count(frozen.fitted_rows, "training and validation row" if frozen.refit else "training row")
    plan = [f"{METRICS[frozen.metric].label} against {frozen.baseline}"]
    plan += [count(len(frozen.slices), "slice")] * bool(frozen.slices)
    plan += [f"requires {listing(frozen.require)}"] * bool(frozen.require)
    return [
        heading("Freeze", f"{frozen.model}, {'refitted' if frozen.refit else 'as fitted'} on {rows}", note),
        table([], [("plan", "; ".join(plan)), ("hash", study.chain.manifest(Step.FREEZE).digest)]),
    ]
