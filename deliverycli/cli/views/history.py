"""The development runs."""

from deliverycli.cli.layout import Parts, heading, paragraph, result_table, table, unbroken
from deliverycli.report.phrases import amount, metric_name
from deliverycli.report.runs import gain_in_words, run_tables
from deliverycli.steps.history import Difference, History, Listing, Restoring
from deliverycli.wording import count, listing

_LINE_STYLES = {"+": "green", "-": "red", "@": "dim"}


def shown(found: Listing, history: History) -> Parts:
    if found.diff:
        return _difference(found, found.diff)
    return _restored(found.restored) if found.restored else _runs(found, history)


def _runs(found: Listing, history: History) -> Parts:
    parts: Parts = [heading("History", count(len(found.runs), "run"))]
    for runs in run_tables(found.runs):
        parts += [*result_table(runs), ""]
    if found.unreadable:
        parts.append(
            paragraph(f"The record of run {listing(map(str, found.unreadable))} cannot be read.", "yellow")
        )
    if not found.runs:
        return [*parts, unbroken("Next:", history.command("run"))]
    best = next(run for run in found.runs if run.best and run.group == found.runs[-1].group)
    if best.score != found.runs[-1].score:
        parts.append(
            unbroken("To go back to the best:", history.command("history", "--restore", str(best.number)))
        )
    return parts


def _difference(found: Listing, difference: Difference) -> Parts:
    first, second = found.runs
    if difference.gain:
        verdict = f"On the same rows, run {second.number} is {gain_in_words(first.metric, difference.gain)}."
    elif first.group != second.group:
        verdict = "They have other held-out rows or another metric, so their scores cannot be compared."
    else:
        verdict = "They were not compared row by row, so the difference may be chance."
    scores = [
        (f"run {run.number}", run.model, f"{metric_name(run.metric)} {amount(run.metric, run.score)}")
        for run in found.runs
    ]
    return [
        heading("History", f"from run {first.number} to run {second.number}"),
        table([], scores),
        paragraph(verdict),
        "",
        *map(paragraph, difference.changes),
        *([""] if difference.lines else []),
        *(paragraph(line, _LINE_STYLES.get(line[0], "")) for line in difference.lines),
    ]


def _restored(restored: Restoring) -> Parts:
    parts: Parts = [heading("History", f"{restored.file} is as it was in run {restored.number}")]
    if restored.changed_since:
        warning = (
            f"{listing(restored.changed_since)} changed since then, and the history keeps only protocols."
        )
        parts.append(paragraph(warning, "yellow"))
    if restored.backup:
        parts.append(unbroken("The file that it replaced:", restored.backup))
    return [*parts, unbroken("Next:", restored.next)]
