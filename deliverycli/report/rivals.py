"""The rivals of `test.compare`, for the terminal and the page alike."""

from deliverycli.evaluation.records import Evaluation
from deliverycli.models.records import FixedRival, Freezing
from deliverycli.protocol.schema import PREVIOUS
from deliverycli.report.judgements import (
    outcome,
)
from deliverycli.report.page import TableCell, TextTable, Tone
from deliverycli.report.phrases import amount, interval, titled

_TONES: dict[str, Tone] = {"beats": "good", "is not shown to beat": "warn", "does not beat": "bad"}


def origin(rival: FixedRival) -> str:
    if rival.is_absent:
        return "none was scored before"
    if rival.kind == "frozen":
        return f"{rival.model}, " + ("scored before" if rival.source == PREVIOUS else f"from {rival.source}")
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
            TableCell(f"{outcome(evaluation, name)} it", tone=_TONES[outcome(evaluation, name)]),
        ]
        for name, rival in evaluation.compare.items()
        if name in origins
    ]
    note = "The intervals are widened to hold all at once." if len(rows) > 1 else ""
    head = ["rival", titled(metric, unit), "improvement", "the model"]
    return [TextTable(head, "lrrl", rows, note)] if rows else []
