"""What the test is likely to show, in words."""

from deliverycli.evaluation.records import Chance, Outlook
from deliverycli.report.page import TableCell, TextTable
from deliverycli.report.phrases import amount, metric_name
from deliverycli.wording import count


def outlook_text(outlook: Outlook, metric: str, unit: str | None) -> str:
    if outlook.undefined:
        return f"The held-out rows do not tell how sure the test will be: {outlook.undefined}."
    text = (
        f"On {count(outlook.rows, 'test row')}, the interval of {metric_name(metric)} should be about "
        f"{amount(metric, outlook.width, unit)} wide."
    )
    if outlook.detectable is not None:
        text += (
            f" If the model truly beats {outlook.baseline} by {amount(metric, outlook.detectable, unit)} "
            "or more, the test is likely to show an improvement."
        )
    if outlook.by == "time block":
        text += " This assumes that later rows are like the held-out ones."
    return text


def chance_tables(outlook: Outlook) -> list[TextTable]:
    """One, or none if there is no requirement."""
    rows: list[list[str | TableCell]] = [
        [TableCell(line.condition, is_code=True), _chance(line), _remark(line)]
        for line in outlook.requirements
    ]
    return [TextTable(["requirement", "chance", ""], "lrl", rows)] if rows else []


def _chance(line: Chance) -> str:
    if line.chance is None:
        return "unknown"
    return "over 95%" if line.chance > 0.95 else "under 5%" if line.chance < 0.05 else f"{line.chance:.0%}"


def _remark(line: Chance) -> str:
    if not line.is_close:
        return line.undefined or ""
    if line.more_rows is None:
        return "too close for 100 times the test rows to settle"
    if not line.more_rows:
        return "the test is large enough; the doubt is in the held-out rows"
    return f"close: about {count(line.more_rows, 'more test row')} would settle it"
