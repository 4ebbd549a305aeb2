"""A study's test results over time, as it is trained again on newer rows."""

from deliverycli.data.rows import rows_from_parquet
from deliverycli.evaluation.monitor.periods import ends_of
from deliverycli.models.records import Freezing
from deliverycli.models.scoring import ROWS
from deliverycli.protocol.metrics import METRICS
from deliverycli.report.page import Block, TextTable
from deliverycli.report.phrases import amount, day_of, percent
from deliverycli.report.records import PastResult, Report
from deliverycli.seal.records import TestResult
from deliverycli.store.archive import kept_chains
from deliverycli.store.chain import Chain
from deliverycli.store.steps import Step
from deliverycli.store.study import Study


def past_results(study: Study) -> list[PastResult]:
    """Oldest first, with the current one. A replay shares its ledger entry, and counts once."""
    chains = (*kept_chains(study.folder), study.chain)
    results = [_result_in(chain) for chain in chains if chain.link(Step.TEST).state == "done"]
    return list({result.entry: result for result in results}.values())


def history_blocks(report: Report) -> list[Block]:
    if len(history := report.history or []) < 2:
        return []
    rows = [
        [
            f"{day_of(result.start)} to {day_of(result.end)}" if result.start and result.end else result.date,
            f"{result.n:,}",
            result.candidate,
            METRICS[result.metric].label,
            amount(result.metric, result.score.estimate),
            amount(result.metric, result.baseline),
            "" if result.previous is None else amount(result.metric, result.previous),
            percent(result.coverage),
            result.standing if result.passed else f"{result.standing}, failed",
        ]
        for result in history
    ]
    head = ["test", "rows", "model", "metric", "score", "baseline", "previous model", "coverage", "standing"]
    note = "Each line has its own test rows, so compare figures along a line before those down a column."
    return [TextTable(head, "lrllrrrrl", rows, note)]


def _result_in(chain: Chain) -> PastResult:
    result = chain.result(Step.TEST, TestResult)
    freezing = chain.result(Step.FREEZE, Freezing)
    test, receipt = result.evaluation, result.receipt
    previous = test.compare.get(freezing.previous.name) if freezing.previous else None
    columns = chain.manifest(Step.FREEZE).sections["columns"].values
    time = next((name for name, column in columns.items() if column.get("role") == "time"), None)
    start = end = None
    if time and result.has_rows:
        start, end = ends_of(rows_from_parquet(chain.read(Step.TEST, ROWS)).frame, time)
    return PastResult(
        date=receipt.date,
        entry=receipt.entry,
        standing=receipt.standing,
        passed=test.passed,
        candidate=result.candidate,
        start=start,
        end=end,
        n=test.n,
        metric=test.metric,
        score=test.score,
        baseline=test.baseline[test.metric],
        previous=previous.model[test.metric] if previous else None,
        coverage=test.coverage,
    )
