"""The sections that tell how the study was done: candidates, audit, data and evidence."""

from functools import partial

from deliverycli.audit.records import AuditResult, Finding
from deliverycli.data.records import DataSummary
from deliverycli.models.records import Leaderboard
from deliverycli.protocol.metrics import METRICS
from deliverycli.report.canvas import BLUE, PALE_BLUE, Bar, bar_chart
from deliverycli.report.claim import superseded_result
from deliverycli.report.page import Block, Cell, Chart, Command, Folded, Grid, Item, Items, Table, Tone
from deliverycli.report.phrases import amount, sentence, titled
from deliverycli.report.records import Report
from deliverycli.report.result_sections import MOST_BARS
from deliverycli.wording import count, listing

_SEVERITY_TONES: dict[str, Tone] = {"error": "bad", "warning": "warn", "note": "plain"}
_MOST_ALIKE = 12
_METHODS = {
    "simulation": "Each split was simulated with its own seed",
    "hash": "Rows were split at random, by a hash",
    "group": "Whole groups were split at random, by a hash",
    "time": "Earlier rows were split from later ones",
    "files": "The splits came ready-made",
}


def candidates(report: Report, board: Leaderboard) -> list[Block]:
    metric = board.metric
    sign = -1 if METRICS[metric].better == "higher" else 1
    ranked = sorted(board.candidates, key=lambda one: (one.score is None, sign * (one.score or 0)))
    held_out = (
        f"{board.rows:,} rows held out in {board.folds} folds"
        if board.folds
        else count(board.rows, "validation row")
    )
    intro = f"{count(len(ranked), 'candidate')}, ranked by {METRICS[metric].label} on {held_out}."
    if board.tolerance:
        intro += f" Scores within {amount(metric, board.tolerance, report.unit)} of the best count as tied."
    if report.freeze and report.freeze.refit:
        intro += (
            " The winner and the baseline were then fitted again, on training and validation rows together."
        )
    rows: list[list[str | Cell]] = [
        [
            Cell(f"{one.name} (selected)", tone="good")
            if one.name == board.selected
            else Cell(f"{one.name} (tied)" if one.tied else one.name),
            one.model,
            Cell(amount(metric, one.score), one.undefined or ""),
            amount(metric, one.training_score),
        ]
        for one in ranked
    ]
    title = titled(metric, report.unit)
    table = Table(["Candidate", "Model", f"Held-out {title}", f"Training {title}"], "llrr", rows)
    bars = [
        Bar(
            one.name,
            amount(metric, one.score),
            one.score,
            BLUE if one == board.winner else PALE_BLUE,
            one.training_score,
        )
        for place, one in enumerate(ranked)
        if place < MOST_BARS or one == board.winner
    ]
    caption = "The dark bar is the selected model; thin grey bars are training scores."
    chart = Chart("Candidates", caption, partial(bar_chart, bars, title))
    return [
        intro,
        *board.notices,
        table if len(rows) <= 2 * MOST_BARS else Folded("All candidates", [table]),
        Grid([chart, *_importance(report, board)]),
    ]


def _importance(report: Report, board: Leaderboard) -> list[Chart]:
    bars = [Bar(item.column, amount(board.metric, item.loss), item.loss) for item in board.importance[:10]]
    caption = "How much worse validation rows score with one input shuffled: reliance, not cause."
    label = f"Loss in {titled(board.metric, report.unit)}"
    return [Chart("Permutation importance", caption, partial(bar_chart, bars, label))] if bars else []


def audit(result: AuditResult) -> list[Block]:
    severities = [finding.severity for finding in result.findings]
    found = [
        count(severities.count(kind), kind) for kind in ("error", "warning", "note") if kind in severities
    ]
    summary = f"{count(len(result.passed_checks), 'check')} found nothing"
    summary += f"; the others gave {listing(found)}." if found else "."
    groups: dict[tuple[str, str, str], list[Finding]] = {}
    for finding in result.findings:
        groups.setdefault((finding.check, finding.severity, finding.accepted or finding.remedy), []).append(
            finding
        )
    checks = [[passed.check, sentence(passed.statement)] for passed in result.passed_checks]
    checks += [[skipped.check, f"Skipped: {skipped.reason}"] for skipped in result.skipped_checks]
    return [
        f"{'Passed' if result.passed else 'Failed'}. {summary} No audit can rule out every leak.",
        Items([_findings(alike) for alike in groups.values()]),
        Folded("The checks that found nothing", [Table(["Check", "Outcome"], "ll", checks)]),
    ]


def _findings(alike: list[Finding]) -> Item:
    first, more = alike[0], len(alike) - _MOST_ALIKE
    text = " ".join(finding.message for finding in alike[:_MOST_ALIKE])
    text += f" report.json has {more:,} more." * (more > 0)
    note = f"Accepted because: “{first.accepted}”" if first.accepted else first.remedy
    label = "Accepted" if first.accepted else first.severity.capitalize()
    return Item(label, _SEVERITY_TONES[first.severity], text, f"{note} ({first.check})")


def data(report: Report, summary: DataSummary) -> list[Block]:
    rows = [
        [
            name.capitalize(),
            split.file or "simulated",
            f"{split.rows:,}",
            f"{split.units:,}",
            f"{sum(column.gaps for column in split.columns.values()):,}",
        ]
        for name, split in summary.splits.items()
    ]
    facts = [Item(key.replace("_", " ").capitalize(), "plain", fact) for key, fact in report.task if fact]
    left_out = [
        Item(
            "Left out",
            "warn" if left.looks_at_target else "plain",
            f"{count(left.rows, 'row')}, because {left.reason}.",
            "This filters by outcome." * left.looks_at_target,
        )
        for left in summary.left_out
    ]
    return [
        _METHODS[summary.method]
        + (f" (decided by {listing(summary.by)})." if summary.by and summary.method != "simulation" else "."),
        Table(["Split", "Source", "Rows", "Units", "Gaps"], "llrrr", rows),
        Items(left_out + facts),
    ]


def evidence(report: Report, verify: str) -> list[Block]:
    rows: list[list[str | Cell]] = [
        [step, found.state, Cell(found.digest or "", is_code=True)]
        for step, found in report.steps.items()
        if found.state != "missing"
    ]
    earlier = [superseded_result(result) for result in report.superseded]
    if report.test:
        ledger = report.test.ledger
        rows.append([Cell("ledger entry", ledger.ledger), ledger.date, Cell(ledger.entry, is_code=True)])
        earlier = [f"{result}." for result in ledger.earlier] or earlier
    return [
        "Each hash covers a step's files, its part of the protocol and the steps before it. To check them "
        "and the ledger, run this, with --runs if the study is not under runs/; --replay also recomputes.",
        Command(verify),
        Table(["Step", "State", "SHA-256"], "lll", rows),
        Items([Item("Earlier test", "warn", text) for text in earlier]),
    ]
