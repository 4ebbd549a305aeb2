"""The page's sections on how the result came about: selection, audit, data, declarations and evidence."""

import json
from functools import partial
from typing import Any

from deliverycli.audit.records import AuditResult, Finding
from deliverycli.data.records import DataSummary
from deliverycli.models.records import Leaderboard
from deliverycli.report import tables
from deliverycli.report.charts import BLUE, PALE_BLUE, Bar, bar_chart
from deliverycli.report.claim import models_tried, superseded_result
from deliverycli.report.page import (
    MOST_BARS,
    Block,
    Chart,
    Folded,
    Grid,
    Remark,
    Remarks,
    ShellCommand,
    TableCell,
    TextTable,
)
from deliverycli.report.phrases import (
    amount,
    difference,
    horizon_in_words,
    meaning,
    metric_name,
    percent,
    sentence,
    titled,
    with_unit,
    without_folders,
)
from deliverycli.report.records import Declared, Report, only_waits
from deliverycli.wording import count, listing

_MOST_LETTERS = 200  # of one setting; report.json has it whole
_MOST_LISTED = 100  # candidates, inputs or columns
_MOST_ALIKE = 12  # findings of one check; report.json has the rest
_UNITS = "A unit is the rows that stay together, as a group's do."
_METHODS = {
    "simulation": "Each split was simulated with its own seed",
    "hash": "Rows were split at random, by a hash",
    "group": "Whole groups were split at random, by a hash",
    "time": "Earlier rows were split from later ones",
    "files": "The splits came ready-made",
}


def selection(report: Report, board: Leaderboard) -> list[Block]:
    metric, ranked = board.metric, count(len(board.candidates), "candidate")
    intro = [f"{ranked}, ranked by {metric_name(metric)} on {tables.held_out_rows(board)}."]
    receipt = report.test.ledger if report.test else None
    if receipt and (tried := models_tried(receipt)) and receipt.candidates_compared != len(board.candidates):
        intro = [tried, f"Its last selection had {intro[0]}"]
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
        for one in tables.ranking(board, MOST_BARS)
    ]
    caption = "The dark bar is the selected model; thin grey bars are training scores."
    chart = Chart("Candidates", caption, partial(bar_chart, bars, titled(metric, report.unit)))
    return [
        " ".join(intro),
        *board.notices,
        table if len(board.candidates) <= 2 * MOST_BARS else Folded("All candidates", [table]),
        *([tables.backtest(board, report.unit)] if len(board.windows) > 1 else []),
        Grid([chart, *_importance(report, board)]),
    ]


def _importance(report: Report, board: Leaderboard) -> list[Chart]:
    bars = [
        Bar(item.column, difference(board.metric, item.loss), item.loss) for item in board.importance[:10]
    ]
    caption = "How much worse validation rows score with one input shuffled: reliance, not cause."
    if report.unranked:
        caption += f" With one value in all those rows, {listing(report.unranked, most=4)} cannot be ranked."
    label = f"Loss in {titled(board.metric, report.unit)}"
    return [Chart("Permutation importance", caption, partial(bar_chart, bars, label))] if bars else []


def audit(result: AuditResult) -> list[Block]:
    groups: dict[tuple[str, str, str], list[Finding]] = {}
    for finding in result.findings:
        groups.setdefault((finding.check, finding.severity, finding.accepted or finding.remedy), []).append(
            finding
        )
    outcome = "Passed" if result.passed else "Waiting" if only_waits(result) else "Failed"
    checks = [[passed.check, sentence(passed.statement)] for passed in result.passed_checks]
    checks += [[skipped.check, f"Skipped: {skipped.reason}"] for skipped in result.skipped_checks]
    return [
        f"{outcome}: {tables.audit_tally(result)}. No audit can rule out every leak.",
        Remarks([_findings(alike) for alike in groups.values()]),
        Folded("The checks that found nothing", [TextTable(["check", "outcome"], "ll", checks)]),
    ]


def _findings(alike: list[Finding]) -> Remark:
    """One remark for findings of one check that share a severity and a remedy."""
    first, more = alike[0], len(alike) - _MOST_ALIKE
    text = " ".join(finding.message for finding in alike[:_MOST_ALIKE])
    if more > 0:
        text += f" report.json has {more:,} more."
    note = (
        f"Accepted because: “{first.accepted}”" if first.accepted else "\n".join(tables.remedy_lines(first))
    )
    label, tone = tables.severity_of(first)
    return Remark("Accepted" if first.accepted else label.capitalize(), tone, f"{text} ({first.check})", note)


def _split_method(data: DataSummary) -> str:
    by = f" (decided by {listing(data.by)})" if data.by and data.method != "simulation" else ""
    return f"{_METHODS[data.method]}{by}."


def data(report: Report, data: DataSummary) -> list[Block]:
    rows = [
        [
            name,
            without_folders(split.file or "simulated"),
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
        _split_method(data),
        TextTable(["split", "source", "rows", "units", "missing values"], "llrrr", rows, _UNITS),
        Remarks(left_out + facts),
    ]


def declarations(report: Report, declared: Declared) -> list[Block]:
    """What the protocol fixed before the test."""
    rivals = report.freeze.rivals if report.freeze else None
    fixed = report.freeze.fixed_slices if report.freeze else None
    facts = {
        "Target": with_unit(report.target, report.unit),
        "Exposure": declared.exposure or "",
        "Inputs": listing(declared.inputs, most=_MOST_LISTED),
        "Known only after": listing(declared.after, most=_MOST_LISTED),
        "Split": _split_method(report.data) if report.data else "",
        "Horizon": horizon_in_words(report.horizon, report.farthest) if report.horizon else "",
        "Metric": f"{metric_name(declared.metric)}: {meaning(declared.metric)}",
        "Baseline": f"{report.baseline}: {declared.baseline}",
        "Rivals": "; ".join(f"{rival.name} ({tables.origin(rival)})" for rival in rivals or ()),
        "Ranges": f"{percent(declared.prediction_level)} prediction intervals",
        "Requirements": "; ".join(declared.require) or "none",
        "Slices": "; ".join(f"{name} ({condition})" for name, condition in declared.slices.items()) or "none",
        "Slices by": listing(declared.slices_by, most=_MOST_LISTED),
        "Weak segments": "; ".join(fixed.weak) if fixed else "",
        "Stress": "; ".join(f"{name} ({_spelled(how)})" for name, how in declared.stress.items()) or "none",
        "Seeds": _spelled(declared.seeds),
        "Software": ", ".join(f"{name} {version}" for name, version in declared.versions.items()),
    }
    rows: list[list[str | TableCell]] = [
        [name, TableCell(_spelled(settings), is_code=True)] for name, settings in declared.candidates.items()
    ]
    note = "report.json has the rest." if len(rows) > _MOST_LISTED else ""
    table = TextTable(["candidate", "settings"], "ll", rows[:_MOST_LISTED], note)
    return [
        "The frozen model's hash covers all of this but the stress populations, which do not touch the test."
        if report.freeze
        else "Nothing is frozen yet, so all of this may still change.",
        Remarks([Remark(label, "plain", fact) for label, fact in facts.items() if fact]),
        Folded(f"The settings of {count(len(rows), 'candidate')}", [table]),
    ]


def _spelled(settings: dict[str, Any]) -> str:
    """Settings on one line, as `key: value`, without the empty ones."""
    texts = {
        key: without_folders(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in settings.items()
        if value not in ([], {})
    }
    return ", ".join(
        f"{key}: {text if len(text) <= _MOST_LETTERS else text[:_MOST_LETTERS] + '…'}"
        for key, text in texts.items()
    )


def evidence(report: Report, verify: str) -> list[Block]:
    """Each step's hash, the ledger's entry, and the command that checks them."""
    rows: list[list[str | TableCell]] = [
        [step, found.state, TableCell(found.digest or "", is_code=True)]
        for step, found in report.steps.items()
        if found.state != "missing"
    ]
    earlier = [superseded_result(result) for result in report.superseded]
    if report.test:
        ledger = report.test.ledger
        kind, _, place = ledger.ledger.partition(" ")
        rows.append(
            [
                TableCell("ledger entry", f"{kind} {without_folders(place)}".strip()),
                ledger.date,
                TableCell(ledger.entry, is_code=True),
            ]
        )
        earlier = [f"{result}." for result in ledger.earlier] or earlier
    return [
        "Each hash covers a step's files, its part of the protocol and the steps before it. To check them "
        "and the ledger, run this, with --runs if the study is not under runs/; --replay also recomputes.",
        ShellCommand(verify),
        TextTable(["step", "state", "SHA-256"], "lll", rows),
        Remarks([Remark("Earlier test", "warn", text) for text in earlier]),
    ]
