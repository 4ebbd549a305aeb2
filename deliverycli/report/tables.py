"""The tables of results, most of which the terminal and the page both show."""

from collections.abc import Mapping, Sequence

from deliverycli.audit.records import AuditResult, Finding
from deliverycli.evaluation.records import (
    MEDIAN,
    TOO_FEW,
    Chance,
    Evaluation,
    Metrics,
    Outlook,
    Slice,
    Stressed,
    SubsetMetrics,
)
from deliverycli.models.records import FixedRival, Freezing, Leaderboard, Ranked
from deliverycli.protocol.metrics import METRICS, quantile_name
from deliverycli.protocol.schema import PREVIOUS
from deliverycli.report.observations import OUTCOME_TONES, outcome
from deliverycli.report.page import TableCell, TextTable, Tone
from deliverycli.report.phrases import (
    amount,
    constant_name,
    day_of,
    difference,
    ends,
    interval,
    metric_name,
    percent,
    requirement_values,
    rows_left_out,
    titled,
    without_folders,
)
from deliverycli.report.records import PastResult
from deliverycli.wording import count, listing

SIGN = "A signed error is prediction minus observation: below 0 is too low."
MET = "Met is the share of observations at or below the prediction."
TOTAL_RATIO = "The total ratio is the sum predicted over the sum observed."
_COVERAGE = "Coverage is the share of observations inside their prediction interval."
_DIGITS = range(4, 9)  # scores that agree in more are the same but for rounding
_SIZE_AND_DIRECTION = {"mae": "MAE", "signed_mean_error": "signed error"}
_SEVERITY_TONES: dict[str, Tone] = {"error": "bad", "question": "warn", "warning": "warn", "note": "plain"}

Subsets = list[tuple[TableCell, SubsetMetrics]]


def severity_of(finding: Finding) -> tuple[str, Tone]:
    """The word and the tone that a finding is shown under. A draft's open question is no error."""
    word = "question" if finding.check == "open_questions" else finding.severity
    return word, _SEVERITY_TONES[word]


def audit_tally(result: AuditResult) -> str:
    """The audit's counts, as `21 checks clear, 1 warning, 2 notes`."""
    severities = [severity_of(finding)[0] for finding in result.findings]
    found = [count(severities.count(kind), kind) for kind in _SEVERITY_TONES if kind in severities]
    return ", ".join([f"{count(len(result.passed_checks), 'check')} clear", *found])


def remedy_lines(finding: Finding) -> list[str]:
    """A remedy's lines: one for each answer to a question, or the edit and then how to overrule it."""
    return finding.remedy.replace(" To go on as it is", "\nTo go on as it is").splitlines()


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
    """The candidates' scores, best first. `detail` heads a column that holds `details` by their names."""
    shown, rows = ranking(board, most), []
    digits = _digits_to_tell_apart(board.metric, {one.score for one in shown})
    for one in shown:
        scores = [amount(board.metric, score, digits=digits) for score in (one.score, one.training_score)]
        texts = [one.name, *scores, details.get(one.name, ""), _place_note(board, one, shown[0])]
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


def _digits_to_tell_apart(metric: str, scores: set[float | None]) -> int:
    """The fewest significant digits, from the usual four, at which different scores look different."""
    kinds = [len({amount(metric, score, digits=digits) for score in scores}) for digits in _DIGITS]
    return _DIGITS[kinds.index(max(kinds))]


def outscored_by(board: Leaderboard) -> Ranked | None:
    """The candidate with the best score, if it lost a tie to one with a worse score."""
    best = ranking(board)[0]
    return best if board.tolerance and best.score != board.winner.score else None


def _place_note(board: Leaderboard, one: Ranked, best: Ranked) -> str:
    if one == board.winner:
        return "selected"
    if one == best and outscored_by(board):
        return "best score"
    return "tied" if one.tied else ""


def _tie_note(board: Leaderboard, unit: str | None) -> str | None:
    margin = difference(board.metric, board.tolerance, unit)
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


def outlook_text(outlook: Outlook, metric: str, unit: str | None) -> str:
    """Sentences on how wide the test's interval should be, and the least improvement that it would show."""
    if outlook.undefined:
        return f"The held-out rows do not tell how sure the test will be: {outlook.undefined}."
    text = (
        f"On {count(outlook.rows, 'test row')}, the interval of {metric_name(metric)} should be about "
        f"{difference(metric, outlook.width, unit)} wide."
    )
    if outlook.detectable is not None:
        text += (
            f" If the model truly beats {outlook.baseline} by {difference(metric, outlook.detectable, unit)} "
            "or more, the test is likely to show an improvement."
        )
    if outlook.by == "time block":
        text += " This assumes that later rows are like the held-out ones."
    return text


def chance_tables(outlook: Outlook) -> list[TextTable]:
    """A table of each requirement's chance of passing, or no table if there is no requirement."""
    rows: list[list[str | TableCell]] = [
        [TableCell(line.condition, is_code=True), _chance(line), _what_would_settle(line)]
        for line in outlook.requirements
    ]
    return [TextTable(["requirement", "chance", ""], "lrl", rows)] if rows else []


def _chance(line: Chance) -> str:
    if line.chance is None:
        return "unknown"
    return "over 95%" if line.chance > 0.95 else "under 5%" if line.chance < 0.05 else f"{line.chance:.0%}"


def _what_would_settle(line: Chance) -> str:
    if not line.is_close:
        return line.undefined or ""
    if line.more_rows is None:
        return "too close for 100 times the test rows to settle"
    if not line.more_rows:
        return "the test is large enough; the doubt is in the held-out rows"
    return f"close: about {count(line.more_rows, 'more test row')} would settle it"


def beside_rivals(evaluation: Evaluation, model: str, baseline: str) -> list[tuple[str, Metrics]]:
    """The columns of a `metric_table` of all the rows."""
    rivals = [
        (constant_name(evaluation) if name == MEDIAN else name, rival.model)
        for name, rival in evaluation.compare.items()
        if name != baseline
    ]
    return [(model, evaluation.model), (f"baseline: {baseline}", evaluation.baseline), *rivals]


def metric_table(names: Sequence[str], columns: Sequence[tuple[str, Metrics]], unit: str | None) -> TextTable:
    """The metrics in `names` for each of the `columns`, with a note on why any is undefined."""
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
    """Each subset's declared metric, for the model and the baseline, and its errors' size and sign."""
    is_quantile = any("met" in subset.names for _, subset in subsets)
    others = {"pinball": "pinball loss", "met": "met"} if is_quantile else _SIZE_AND_DIRECTION.copy()
    if has_totals := not is_quantile and any("gini" in subset.names for _, subset in subsets):
        others = {"mae": "MAE", "total_ratio": "total ratio"}
    others.pop(metric, None)
    has_coverage = any(_coverage(subset) for _, subset in subsets)
    head = [
        "rows",
        titled(metric, unit),
        "baseline",
        *others.values(),
        *(["coverage"] if has_coverage else []),
    ]
    notes = [
        MET if is_quantile else TOTAL_RATIO if has_totals else SIGN,
        *([_COVERAGE] if has_coverage else []),
    ]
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


def quantile_table(evaluation: Evaluation, unit: str | None) -> TextTable:
    """Each quantile's share met and pinball loss, beside the baseline's."""
    rows: list[list[str | TableCell]] = [
        [
            quantile_name(one.quantile),
            percent(one.quantile),
            amount("met", one.met.estimate),
            "" if one.met.low is None else ends("met", one.met),
            *(amount("pinball", loss) for loss in (one.pinball, one.baseline_pinball)),
        ]
        for one in evaluation.each_quantile
    ]
    note = f"{MET} The study's pinball loss is the mean of these."
    sure = f"{percent(evaluation.bootstrap.level)} interval"
    return TextTable(["", "aim", "met", sure, titled("pinball", unit), "baseline"], "lrrrrr", rows, note)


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


def origin(rival: FixedRival) -> str:
    """Where a rival came from, in a few words."""
    source = without_folders(rival.source)
    if rival.is_absent:
        return "none yet"
    if rival.is_recorded:
        was = "live before this test" if rival.source == PREVIOUS else f"from {source}"
        return f"{was}; its figures are from the ledger"
    if rival.kind == "frozen":
        return f"{rival.model}, " + ("live until now" if rival.source == PREVIOUS else f"from {source}")
    return f"{'candidate' if rival.kind == 'candidate' else 'from'} {source}"


def rival_tables(freezing: Freezing | None, evaluation: Evaluation, unit: str | None) -> list[TextTable]:
    """A table of the declared rivals, or no table if none was scored on these rows."""
    metric = evaluation.metric
    origins = {rival.name: origin(rival) for rival in freezing.present_rivals} if freezing else {}
    rows: list[list[str | TableCell]] = [
        [
            TableCell(name, origins[name]),
            amount(metric, rival.model[metric]),
            TableCell(
                difference(metric, rival.improvement.estimate),
                interval(evaluation, rival.improvement, is_gain=True),
            ),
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


def history_table(history: Sequence[PastResult]) -> TextTable:
    """The study's tests, oldest first, with a note on which of them can be compared."""
    rows = [
        [
            f"{number}. "
            + (
                f"{day_of(result.start)} to {day_of(result.end)}"
                if result.start and result.end
                else result.date
            ),
            f"{result.n:,}",
            result.candidate,
            METRICS[result.metric].label,
            amount(result.metric, result.score.estimate),
            amount(result.metric, result.baseline),
            "" if result.previous is None else amount(result.metric, result.previous),
            percent(result.coverage),
            result.standing if result.passed else f"{result.standing}, failed",
        ]
        for number, result in enumerate(history, 1)
    ]
    head = ["test", "rows", "model", "metric", "score", "baseline", "previous model", "coverage", "standing"]
    return TextTable(head, "lrllrrrrl", rows, _history_note(history))


def _history_note(history: Sequence[PastResult]) -> str:
    """Which tests were of the same rows, and which of those did better."""
    numbers, notes = {result.entry: number for number, result in enumerate(history, 1)}, []
    for number, result in enumerate(history, 1):
        if not (earlier := numbers.get(result.same_rows_as or "")):
            continue
        first, both = history[earlier - 1], f"Tests {earlier} and {number}"
        before, after = first.score.estimate, result.score.estimate
        if (first.n, first.start, first.end) != (result.n, result.start, result.end):
            notes.append(f"{both} share some of their rows.")
        elif first.metric != result.metric or before is None or after is None:
            notes.append(f"{both} were of the same rows.")
        else:
            is_better = (after < before) == (METRICS[result.metric].better == "lower")
            better = "neither" if before == after else f"test {number if is_better else earlier}"
            notes.append(f"{both} were of the same rows, and {better} did better.")
    if len(notes) < len(history) - 1:
        notes.append("Between tests of different rows, compare each with its baseline, and not their scores.")
    return " ".join(notes)
