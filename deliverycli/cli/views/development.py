"""The steps up to freeze."""

from rich.text import Text

from deliverycli.audit.records import AuditResult, Finding
from deliverycli.cli.layout import Parts, heading, paragraph, result_table, styled, table, unbroken
from deliverycli.data.records import DataSummary
from deliverycli.models.records import Freezing, Leaderboard, candidate_seconds
from deliverycli.report import tables
from deliverycli.report.observations import is_question
from deliverycli.report.phrases import metric_name, rows_left_out
from deliverycli.report.records import only_waits
from deliverycli.store.steps import Step
from deliverycli.store.study import Study
from deliverycli.wording import count, listing

_MOST_CANDIDATES = 15  # the report has the rest
_SEVERITY_STYLES = {"error": "bold red", "question": "bold yellow", "warning": "yellow", "note": "dim"}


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
    """The findings, errors first. If they stop the study, the file to edit and the next command lead."""
    result = study.result(Step.AUDIT, AuditResult)
    state = styled("passed", "green") if result.passed else styled("failed", "bold red")
    if only_waits(result):
        state = styled("waiting", "bold yellow")
    parts: Parts = [heading("Audit", Text.assemble(state, ": ", tables.audit_tally(result)), note)]
    if not result.passed:
        parts.append(unbroken(f"  Edit {study.path} as shown below, then:", study.command("run")))
    words = [tables.severity_of(finding)[0] for finding in result.findings]
    rows = [
        (styled(word, _SEVERITY_STYLES[word]), _finding(finding))
        for word, finding in zip(words, result.findings, strict=True)
    ]
    return [*parts, table([], rows)] if rows else parts


def _finding(finding: Finding) -> Text:
    """A finding's message, with its remedy unless it is a note. Each answer to a question has a line."""
    text = Text.assemble(styled(f"{finding.check}: ", "bold"), styled(finding.message))
    if finding.accepted:
        return text + styled(f"\nAccepted: {finding.accepted}", "dim")
    if finding.severity == "note":
        return text
    for place, line in enumerate(tables.remedy_lines(finding)):
        if is_question(finding):
            answer, _, edit = line.partition(": ")
            text += styled(f"\n- {answer}: ", "bold") + styled(edit)
        else:
            text += styled(f"\n{line}", "" if finding.severity == "error" and not place else "dim")
    return text


def select(study: Study, note: str) -> Parts:
    board = study.result(Step.SELECT, Leaderboard).against(study.protocol.baseline.name)
    times = {
        name: "cached" if seconds is None else f"{seconds:.2f} s"
        for name, seconds in candidate_seconds(study).items()
    }
    wins = "wins a tie" if tables.outscored_by(board) else "wins"
    return [
        heading("Select", f"{board.selected} {wins} on {tables.held_out_rows(board)}", note),
        *result_table(tables.leaderboard(board, target_unit(study), "fit", times, _MOST_CANDIDATES)),
        *(result_table(tables.backtest(board, target_unit(study))) if len(board.windows) > 1 else []),
        *(paragraph(notice, "yellow") for notice in board.notices),
    ]


def freeze(study: Study, note: str) -> Parts:
    frozen = study.result(Step.FREEZE, Freezing)
    rows = count(frozen.fitted_rows, "training and validation row" if frozen.refit else "training row")
    plan = [f"{metric_name(frozen.metric)} against {frozen.baseline}"]
    if frozen.rivals:
        plan.append(
            f"compares {listing(f'{rival.name} ({tables.origin(rival)})' for rival in frozen.rivals)}"
        )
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
        parts.append(paragraph(tables.outlook_text(frozen.outlook, frozen.metric, target_unit(study))))
        for chances in tables.chance_tables(frozen.outlook):
            parts += result_table(chances)
    return parts
