"""The tables of results, which the terminal and the page both show."""

from collections.abc import Mapping, Sequence

from deliverycli.audit.records import AuditResult
from deliverycli.evaluation.records import TOO_FEW, Evaluation, Metrics, Slice, Stressed, SubsetMetrics
from deliverycli.models.records import Leaderboard, Ranked
from deliverycli.protocol.metrics import METRICS
from deliverycli.report.page import TableCell, TextTable, Tone
from deliverycli.report.phrases import amount, day_of, percent, requirement_values, rows_left_out, titled
from deliverycli.wording import count, listing

SIGN = "A signed error is prediction minus observation: below 0 is too low."
MET = "Met is the share of observations at or below the prediction."
_COVERAGE = "Coverage is the share of observations inside their prediction interval."
_SIZE_AND_DIRECTION = {"mae": "MAE", "signed_mean_error": "signed error"}
SEVERITY_TONES: dict[str, Tone] = {"error": "bad", "warning": "warn", "note": "plain"}

Subsets = list[tuple[TableCell, SubsetMetrics]]


def ranking(board: Leaderboard, most: int | None = None) -> list[Ranked]:
    """The candidates, best first. The selected one is kept even if it is not among the `most`."""
    ranked = sorted(board.candidates, key=lambda one: (one.score is None, _badness(board, one.score)))
    return [one for place, one in enumerate(ranked) if most is None or place < most or one == board.winner]


def _badness(board: Leaderboard, score: float | None) -> float:
    return -(score or 0) if METRICS[board.metric].better == "higher" else score or 0


def held_out_rows(board: Leaderboard) -> str:
    if board.folds:
        return f"{count(board.rows, 'row')} in {board.folds} folds"
    return count(board.rows, "validation row")


def leaderboard(
    board: Leaderboard, unit: str | None, detail: str, details: Mapping[str, str], most: int | None = None
) -> TextTable:
    """`detail` heads one more column, which holds `details` by the candidates' names."""
    shown, rows = ranking(board, most), []
    for one in shown:
        scores = [amount(board.metric, score) for score in (one.score, one.training_score)]
        texts = [one.name, *scores, details.get(one.name, ""), _mark(board, one, shown[0])]
        rows.append([TableCell(text, tone="good" if one == board.winner else "plain") for text in texts])
    notes = [note] if (note := _tie_note(board, unit)) else []
    notes += [f"{one.name} has no score: {one.undefined}." for one in shown if one.undefined]
    for blend in (one for one in shown if one.parts):
        parts = ", ".join(f"{part.share:.0%} {part.name}" for part in blend.parts)
        notes.append(f"{blend.name} is {parts}{', on average over the folds' if board.folds else ''}.")
    if hidden := len(board.candidates) - len(shown):
        notes.append(f"{hidden:,} more are in the report.")
    head = ["candidate", titled(board.metric, unit), "on training rows", detail, ""]
    return TextTable(head, "lrrrl", rows, " ".join(notes))


def outscored_by(board: Leaderboard) -> Ranked | None:
    """The candidate with the best score, if it lost a tie to one with a worse score."""
    best = ranking(board)[0]
    return best if board.tolerance and best.score != board.winner.score else None


def _mark(board: Leaderboard, one: Ranked, best: Ranked) -> str:
    if one == board.winner:
        return "selected"
    if one == best and outscored_by(board):
        return "best score"
    return "tied" if one.tied else ""


def _tie_note(board: Leaderboard, unit: str | None) -> str | None:
    margin = amount(board.metric, board.tolerance, unit)
    if best := outscored_by(board):
        return (
            f"{best.name} has the best score, but a score within {margin} of it counts as tied, "
            f"and selection.ties gives the tie to {board.selected}."
        )
    if board.tolerance and sum(one.tied for one in board.candidates) > 1:
        return f"A score within {margin} of the best counts as tied."
    return None


def backtest(board: Leaderboard, unit: str | None) -> TextTable:
    """The selected candidate's score in each window of time, with the worst marked."""
    scored = [window for window in board.windows if window.score is not None]
    worst = max(scored, key=lambda window: _badness(board, window.score), default=None)
    has_baseline = any(window.baseline is not None for window in board.windows)
    rows: list[list[str | TableCell]] = [
        [
            # The days say enough, unless the window lies within one.
            f"{one.start} to {one.end}"
            if day_of(one.start) == day_of(one.end)
            else f"{day_of(one.start)} to {day_of(one.end)}",
            f"{one.rows:,}",
            amount(board.metric, one.score),
            *([amount(board.metric, one.baseline)] if has_baseline else []),
            amount("signed_mean_error", one.signed_mean_error),
            TableCell("worst", tone="warn") if one is worst else "",
        ]
        for one in board.windows
    ]
    figures = ["rows", titled(board.metric, unit), *(["baseline"] if has_baseline else []), "signed error"]
    fit = "the rows before it" if board.folds else "the training rows"
    note = f"Each window is predicted by {board.selected}, fitted on {fit}."
    return TextTable(["window", *figures, ""], "l" + "r" * len(figures) + "l", rows, note)


def beside_rivals(evaluation: Evaluation, model: str, baseline: str) -> list[tuple[str, Metrics]]:
    """The columns of a `metric_table` of all the rows."""
    rivals = [(name, rival.model) for name, rival in evaluation.compare.items() if name != baseline]
    return [(model, evaluation.model), (f"baseline: {baseline}", evaluation.baseline), *rivals]


def metric_table(names: Sequence[str], columns: Sequence[tuple[str, Metrics]], unit: str | None) -> TextTable:
    """Each reason for an undefined value is given once, under the table."""
    rows = [[titled(name, unit), *(amount(name, scores[name]) for _, scores in columns)] for name in names]
    undefined: dict[str, list[str]] = {}
    for name in names:
        label, reasons = METRICS[name].label, [scores.undefined.get(name) for _, scores in columns]
        for (title, _), reason in zip(columns, reasons, strict=True):
            if reason:
                where = label if len(set(reasons)) == 1 else f"{label} ({title})"
                undefined.setdefault(reason, []).append(where)
    notes = [
        f"Undefined where {reason}: {listing(dict.fromkeys(labels), most=5)}."
        for reason, labels in undefined.items()
    ]
    head = ["", *(title for title, _ in columns)]
    return TextTable(head, "l" + "r" * len(columns), rows, " ".join(notes))


def subset_table(title: str, subsets: Subsets, metric: str, unit: str | None) -> TextTable:
    """The declared metric for the model and the baseline, and the size and direction of the errors."""
    is_quantile = any("met" in subset.names for _, subset in subsets)
    others = {"pinball": "pinball loss", "met": "met"} if is_quantile else _SIZE_AND_DIRECTION.copy()
    others.pop(metric, None)
    has_coverage = any(_coverage(subset) for _, subset in subsets)
    head = [
        "rows",
        titled(metric, unit),
        "baseline",
        *others.values(),
        *(["coverage"] if has_coverage else []),
    ]
    notes = [MET if is_quantile else SIGN, *([_COVERAGE] if has_coverage else [])]
    rows: list[list[str | TableCell]] = []
    blanks: dict[str, list[str]] = {}
    for name, subset in subsets:
        cells: list[str | TableCell] = [
            TableCell(f"{subset.n:,}", "too few" if subset.n < TOO_FEW else ""),
            *(amount(metric, scores[metric]) for scores in (subset, subset.baseline)),
            *(amount(other, subset[other]) for other in others),
            *([_coverage(subset)] if has_coverage else []),
        ]
        if not subset.n:  # it is empty, or a custodian's seal withholds even its size
            cells = ["" for _ in cells]
            blanks.setdefault(subset.undefined[metric], []).append(f"“{name.text}”")
        rows.append([name, *cells])
    notes += [f"No figure for {listing(names, 'or')}: {reason}." for reason, names in blanks.items()]
    return TextTable([title, *head], "l" + "r" * len(head), rows, " ".join(notes))


def _coverage(subset: SubsetMetrics) -> str:
    return percent(subset.coverage) if isinstance(subset, Slice) and subset.coverage is not None else ""


def by_range(evaluation: Evaluation, prefix: str = "") -> Subsets:
    """The rows in and out of range, if some are out."""
    subsets = {"in range": evaluation.inside_range, "out of range": evaluation.outside_range}
    if not evaluation.out_of_range:
        return []
    return [(TableCell(prefix + name), subset) for name, subset in subsets.items() if subset.n]


def left_out_of_stress(populations: Mapping[str, Stressed]) -> list[str]:
    return [rows_left_out(left, name) for name, stress in populations.items() for left in stress.left_out]


def requirement_table(evaluation: Evaluation, is_test: bool) -> TextTable:
    met, unmet = ("Met", "Not met") if is_test else ("Would be met", "Would not be met")
    rows: list[list[str | TableCell]] = [
        [
            TableCell(requirement.condition, is_code=True),
            requirement_values(requirement),
            TableCell(met, tone="good") if requirement.passed else TableCell(unmet, tone="bad"),
        ]
        for requirement in evaluation.requirements
    ]
    return TextTable(["requirement", "values", "outcome"], "lll", rows)


def audit_tally(result: AuditResult) -> str:
    """`21 checks clear, 1 warning, 2 notes`."""
    severities = [finding.severity for finding in result.findings]
    found = [count(severities.count(kind), kind) for kind in SEVERITY_TONES if kind in severities]
    return ", ".join([f"{count(len(result.passed_checks), 'check')} clear", *found])
