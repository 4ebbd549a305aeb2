"""The rivals of `test.compare`, for the terminal and the page alike."""

from deliverycli.evaluation.records import Evaluation
from deliverycli.models.records import FixedRival, Freezing
from deliverycli.protocol.schema import PREVIOUS
from deliverycli.report.judgements import OUTCOME_TONES, outcome
from deliverycli.report.page import TableCell, TextTable
from deliverycli.report.phrases import amount, interval, titled


def origin(rival: FixedRival) -> str:
    if rival.is_absent:
        return "none yet"
    if rival.is_recorded:
        return "live before this test; its figures are from the ledger"
    if rival.kind == "frozen":
        return f"{rival.model}, " + ("live until now" if rival.source == PREVIOUS else f"from {rival.source}")
    return f"{'candidate' if rival.kind == 'candidate' else 'from'} {rival.source}"


def rival_tables(freezing: Freezing | None, evaluation: Evaluation, unit: str | None) -> list[TextTable]:
    """One, or none if no declared rival was scored on these rows."""
    metric = evaluation.metric
    origins = {rival.name: origin(rival) for rival in freezing.present_rivals} if freezing else {}
    rows: list[list[str | TableCell]] = [
        [
            TableCell(name, origins[name]),
            amount(metric, rival.model[metric]),
            TableCell(amount(metric, rival.improvement.estimate), interval(evaluation, rival.improvement)),
            TableCell(f"{outcome(evaluation, name)} it", tone=OUTCOME_TONES[outcome(evaluation, name)]),
        ]
        for name, rival in evaluation.compare.items()
        if name in origins
    ]
    rows += [
        [TableCell(name, origins[name]), TableCell("failed", tone="warn"), "", ""]
        for name in evaluation.failed_rivals
    ]
    note = "The intervals are widened, so that all of them hold at once." if len(rows) > 1 else ""
    head = ["rival", titled(metric, unit), "improvement", "the model"]
    return [TextTable(head, "lrrl", rows, note)] if rows else []
