"""The development runs in tables and words, for the terminal and the page."""

from collections.abc import Sequence

from deliverycli.models.runs import Gain, ListedRun
from deliverycli.report.page import Block, TableCell, TextTable, Tone
from deliverycli.report.phrases import amount, difference, metric_name, titled
from deliverycli.wording import count

_MOST_CHANGES = 3  # in one row
_TONES: dict[str, Tone] = {"best": "good", "clearly worse": "warn"}


def run_blocks(runs: Sequence[ListedRun], unit: str | None) -> list[Block]:
    better = better_run(runs)
    return [*(better[1:] if better else ()), *run_tables(runs, unit)]


def run_tables(runs: Sequence[ListedRun], unit: str | None = None) -> list[TextTable]:
    """A table for each group of runs that can be ranked together, with the latest run's last."""
    latest_first = dict.fromkeys(run.group for run in reversed(runs))
    groups = [[run for run in runs if run.group == group] for group in reversed(latest_first)]
    # The unit is the present target's, which other groups may not share.
    return [_table(group, unit if group is groups[-1] else None, len(groups) > 1) for group in groups]


def _table(runs: list[ListedRun], unit: str | None, has_others: bool) -> TextTable:
    metric, rows = runs[0].metric, []
    for run in runs:
        place = run.place if runs[1:] else ""
        texts = [str(run.number), run.model, amount(metric, run.score), place]
        rows.append(
            [*(TableCell(text, tone=_TONES.get(place, "plain")) for text in texts), TableCell(_changes(run))]
        )
    note = f"Each winner's score on {'the same ' if runs[1:] else ''}{count(runs[0].rows, 'held-out row')}."
    if has_others:
        note += " Runs in another table have other rows or another metric, and are not ranked with these."
    return TextTable(["run", "winner", titled(metric, unit), "", "what changed"], "rlrll", rows, note)


def _changes(run: ListedRun) -> str:
    hidden = len(run.changes) - _MOST_CHANGES
    return "; ".join([*run.changes[:_MOST_CHANGES], *([f"and {hidden:,} more"] if hidden > 0 else [])])


def gain_in_words(metric: str, gain: Gain) -> str:
    """A clause such as `better by 0.4 (95% interval 0.1 to 0.7), which is beyond chance`."""
    if not gain.estimate:
        return "no different"
    word, gain = ("better", gain) if gain.estimate > 0 else ("worse", gain.reversed())
    size, low, high = (difference(metric, value) for value in (gain.estimate, gain.low, gain.high))
    interval = "" if gain.low is None else f" (95% interval {low.removesuffix(' points')} to {high})"
    return f"{word} by {size}{interval}, which is {'beyond' if gain.beyond_chance else 'within'} chance"


def better_run(runs: Sequence[ListedRun]) -> tuple[int, str] | None:
    """The number of an earlier run that was clearly better than the latest, and a sentence that says so."""
    if not runs or not (behind := runs[-1].behind_best) or not behind.beyond_chance:
        return None
    best = next(run for run in runs if run.best and run.group == runs[-1].group)
    ours, theirs = (amount(best.metric, run.score) for run in (runs[-1], best))
    return best.number, (
        f"An earlier run was clearly better. On the same held-out rows, {best.model} of run {best.number} "
        f"had {metric_name(best.metric)} {theirs}, against {ours} now: {gain_in_words(best.metric, behind)}."
    )
