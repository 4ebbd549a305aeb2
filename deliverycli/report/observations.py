"""A study's weaknesses and limits, observed once and ranked once.

`observe` gives the list. The verdict takes its reservations, the terminal and the page show it as worries,
and the claim states its facts, so that none of them can say what another denies. The file holds the list's
shape, then the judgements of what is better, worse or chance, then one function for each kind of observation.
`shown` is the evaluation that the report is about: the test's, or else the validation rows'.
To add a kind, write such a function and name it in `observe`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from deliverycli.audit.records import Finding
from deliverycli.evaluation.records import FEW, MEDIAN, TOO_FEW, Estimate, Evaluation, QuantileScores, Slice
from deliverycli.protocol.metrics import METRICS, has_percentage
from deliverycli.report.page import Tone
from deliverycli.report.phrases import (
    gain_in_words,
    met_share,
    metric_name,
    named,
    percent,
    period_in_words,
    requirement_values,
    rough_percent,
    sentence,
    unit_nouns,
)
from deliverycli.report.records import Report, Worry
from deliverycli.wording import count, listing, rough

NOTABLY_WORSE = 1.15  # times the error of the rows compared with

# An observation's priority is the error that it adds, or puts in doubt, as a share of the headline's.
_GRAVE = 1.0
_IN_DOUBT = 0.5  # the figure stands, but its interval does not
_TO_CHECK = 0.15  # most of the audit's warnings prove harmless
_CHANCE = 0.0  # it may be nothing
_NO_WORRY = -1.0  # a fact for the claim alone

_MOST_WEAK_SPOTS = 3  # the page's tables have the rest
_NOTABLE_BIAS = 1 / 3  # of the MAE
_NOTABLE_TOTAL = 0.03  # of the observed total; a budget is seldom surer than that
_UNEVEN = 1.5  # times the overall error; the worst of five is always somewhat above it
_ROWS_IN_A_FIFTH = 30  # with fewer, chance alone reaches that
_ONE_SIDED = 0.8  # of the predictions, on one side of their observations

Outcome = Literal["beats", "is not shown to beat", "ties with", "does not beat"]
OUTCOME_TONES: dict[Outcome, Tone] = {
    "beats": "good",
    "is not shown to beat": "warn",
    "ties with": "plain",
    "does not beat": "bad",
}


@dataclass(frozen=True)
class Observation:
    """One thing that tempers a result. Each text is empty or whole sentences."""

    label: str
    priority: float
    fact: str  # what was seen
    consequence: str = ""  # what follows for anyone who relies on the result
    advice: str = ""  # what the reader might do, which the claim leaves out
    reservation: str = ""  # what the verdict says of it; any reservation keeps a verdict from green


Observations = Iterator[Observation]


def observe(report: Report) -> list[Observation]:
    """Every observation about the report's result, the gravest first."""
    found = [*_audit(report), *_standing(report), *under_stress(report)]
    if shown := report.shown:
        kinds = (
            _failures,
            _requirements,
            _comparisons,
            _sureness,
            _bias,
            _coverage,
            _weak_spots,
            _empty_slices,
            _out_of_range,
            _weakest_fifth,
        )
        found += [one for kind in kinds for one in kind(report, shown)]
    return sorted(found, key=lambda one: -one.priority)


def worries(observations: list[Observation]) -> tuple[Worry, ...]:
    """The observations that should worry a reader, as report.json holds them."""
    return tuple(
        Worry(
            label=one.label,
            is_grave=one.priority >= _GRAVE,
            text=one.fact,
            consequence=f"{one.consequence} {one.advice}".strip(),
        )
        for one in observations
        if one.priority > _NO_WORRY
    )


def outcome(evaluation: Evaluation, rival: str | None = None) -> Outcome:
    """How the model stands to its baseline, or to the named rival.

    Only a declared rival can tie, by making the very same errors: it may be the winner itself, or its refit.
    """
    gain = evaluation.improvement if rival is None else evaluation.compare[rival].improvement
    if rival not in (None, MEDIAN) and gain.estimate == gain.low == gain.high == 0:
        return "ties with"
    if gain.estimate is not None and gain.estimate <= 0:
        return "does not beat"
    is_sure = gain.low is not None and gain.low > 0 and evaluation.bootstrap.effective_units >= TOO_FEW
    return "beats" if is_sure and not gain.unsteady else "is not shown to beat"


def rival_outcomes(report: Report, shown: Evaluation) -> dict[str, Outcome]:
    """How the model stands to each declared rival other than the baseline."""
    return {name: outcome(shown, name) for name in shown.compare if name not in (MEDIAN, report.baseline)}


def against_rival(report: Report, shown: Evaluation, name: str) -> str:
    """A sentence with a rival's score and the model's improvement over it."""
    rival, result = shown.compare[name], outcome(shown, name)
    by = gain_in_words(shown, rival.improvement, report.unit)
    if result == "ties with":
        by = "their errors are the same"
    return f"It {result} {name}, which has {named(shown.metric, rival.model, report.unit)}: {by}."


def relative_gain(shown: Evaluation) -> float | None:
    """The improvement as a share of the baseline's error, or None if the metric is no error."""
    gain, baseline = shown.improvement.estimate, shown.baseline[shown.metric]
    is_error = METRICS[shown.metric].better == "lower"
    return gain / baseline if is_error and gain is not None and baseline else None


def error_ratio(error: float | None, reference: float | None) -> float:
    """`error` over `reference`: 0 if either is undefined, and infinite over a reference of 0."""
    if not error or reference is None:
        return 0.0
    return error / reference if reference else math.inf


def covers_too_little(shown: Evaluation) -> bool:
    """Whether coverage is under its level by three binomial standard errors, and by two points."""
    level = shown.prediction_intervals.level
    rows = shown.n * shown.bootstrap.effective_units / shown.bootstrap.units
    chance = 3 * math.sqrt(level * (1 - level) / rows)
    return shown.coverage is not None and shown.coverage < level - max(chance, 0.02)


def _could_be_chance(shown: Evaluation, rows: int, ratio: float) -> bool:
    """Whether `ratio` times the overall error is within two standard errors, for a sample of `rows`."""
    unevenness = error_ratio(shown.model.rmse, shown.model.mae)
    return ratio - 1 < 2 * math.sqrt(max(unevenness * unevenness - 1, 0) / rows)


def _is_surely_worse(stress: Evaluation, reference: Evaluation) -> bool:
    """Whether the whole interval of the stress score lies on the worse side of the reference's."""
    lower, higher = reference.score, stress.score
    if METRICS[stress.metric].better == "higher":
        lower, higher = higher, lower
    return lower.high is not None and higher.low is not None and higher.low > lower.high


def _subset_priority(shown: Evaluation, rows: int, ratio: float) -> float:
    """The priority of some rows whose error is `ratio` times the overall, beyond chance."""
    # What was measured outranks a warning that may be harmless, however few the rows.
    return _TO_CHECK + max(ratio - 1, 0) * rows / shown.n


def _audit(report: Report) -> Observations:
    """One observation for each check's errors, warnings or accepted findings."""
    alike: dict[tuple[str, str], list[Finding]] = {}
    for finding in report.audit.findings if report.audit else ():
        alike.setdefault((finding.check, finding.severity), []).append(finding)
    for first, *more in alike.values():
        others = listing((name for other in more for name in other.columns), most=4)
        also = f" It found the like in {others}." if others else ""
        text = first.message + (also or (f" It has {len(more):,} more like it." if more else ""))
        if first.severity == "error":
            label = "Question" if is_question(first) else "Must be mended"
            yield Observation(label, math.inf, text, advice=first.remedy)
        elif first.accepted and first.severity == "warning":
            yield Observation(
                "Audit overruled",
                2 * _GRAVE,
                f"The audit found: {text}",
                f"The score holds only if the analyst's reason does: “{first.accepted}”.",
                reservation="The audit objected, and was overruled.",
            )
        elif first.accepted:
            fact = f"The audit found: {text} That was accepted: “{first.accepted}”."
            yield Observation("Accepted", _NO_WORRY, fact)
        elif first.severity == "warning":
            yield Observation("To check", _TO_CHECK, f"The audit warned: {text}", advice=first.remedy)
        elif first.check == "groups_over_time":
            yield Observation("Groups seen", _NO_WORRY, first.message)


def is_question(finding: Finding) -> bool:
    """Whether a finding asks something: its remedy then has a line for each answer."""
    return "\n" in finding.remedy


def _standing(report: Report) -> Observations:
    """Test rows that were, or may have been, used before."""
    if report.test and report.test.standing == "exploratory":
        use = "were scored before" if report.test.ledger.first else "may have guided the choice of this model"
        fact = f"These test rows {use}."
        yield Observation("Reused rows", 2 * _GRAVE, fact, "The score may flatter the model.")
    elif report.test and report.test.standing == "qualified":
        yield Observation(
            "Reused rows",
            _IN_DOUBT,
            "The test rows may have been used before the test.",
            "If they guided any choice, the score flatters the model.",
            reservation="The test rows may have helped to shape the model, which would flatter its score.",
        )


def under_stress(report: Report) -> Observations:
    """One observation for each stress population, set against any test or validation rows."""
    shown = report.shown
    for name, stress in report.stress.items():
        # R² and its like can look good while every prediction is far off, so an error stands beside them.
        metrics = dict.fromkeys([stress.metric, stress.error_metric])
        fact = (
            f"On the stress population “{name}” ({count(stress.n, 'row')}, {stress.out_of_range:,} out of "
            f"range) it has {listing(named(metric, stress.model, report.unit) for metric in metrics)}"
            f"{_one_sided(stress)}."
        )
        if outcome(stress) == "does not beat":
            fact += " It does not beat the baseline there."
        if is_narrow := covers_too_little(stress):
            fact += f" There {_held(stress)}."
        ratio = error_ratio(stress.model[shown.plain_error], shown.model[shown.plain_error]) if shown else 0
        if shown and (
            _is_surely_worse(stress, shown)
            or (ratio >= NOTABLY_WORSE and not _could_be_chance(shown, min(stress.n, shown.n), ratio))
        ):
            yield Observation(
                "Worse elsewhere",
                max(ratio - 1, _TO_CHECK),
                fact,
                "The result does not carry over to rows like these.",
                reservation=f"The result does not carry over to “{name}”.",
            )
        elif is_narrow:
            yield Observation("Worse elsewhere", _TO_CHECK, fact, "They are too narrow for rows like these.")
        elif ratio >= NOTABLY_WORSE:
            yield Observation("Worse elsewhere", _CHANCE, fact, "A difference of that size could be chance.")
        else:
            yield Observation("Holds elsewhere", _NO_WORRY, fact)


def _one_sided(stress: Evaluation) -> str:
    """A clause such as `; all 80 predictions are too low`, or nothing if the misses fall on both sides."""
    if stress.quantile:
        return "".join(f"; {met_share(stress, one)}" for one in stress.each_quantile)
    rows, way = max((stress.too_low, "low"), (stress.too_high, "high"))
    if stress.n < TOO_FEW or rows < _ONE_SIDED * stress.n:
        return ""
    return f"; {'all' if rows == stress.n else f'{rows:,} of'} {stress.n:,} predictions are too {way}"


def _held(shown: Evaluation) -> str:
    level = percent(shown.prediction_intervals.level)
    return f"its {level} ranges held only {rough_percent(shown.coverage or 0)} of the outcomes"


def _failures(report: Report, shown: Evaluation) -> Observations:
    """Models that raised an error, or gave no number, on test rows."""
    for failed in shown.failed or ():
        fact = sentence(str(failed))
        if failed.role == "rival":
            yield Observation("Rival failed", _TO_CHECK, fact, reservation=fact)
        else:
            yield Observation(
                "No prediction", 3 * _GRAVE, fact, "The model does not go live.", reservation=fact
            )


def _requirements(report: Report, shown: Evaluation) -> Observations:
    """Failed `require` lines, and lines that seem to take a share for a percentage."""
    if failed := shown.failed_requirements:
        fact = " ".join(f"It has to meet “{one.condition}”, but {requirement_values(one)}." for one in failed)
        priority, consequence = _IN_DOUBT, "The test may well show the same."
        if report.test:
            priority, consequence = 2 * _GRAVE, "It falls short of what was asked of it beforehand."
        brief = f"It fails {len(failed)} of its {count(len(shown.requirements), 'requirement')}."
        yield Observation("Not good enough", priority, fact, consequence, reservation=brief)
    if lines := [f"“{one.condition}”" for one in shown.requirements if has_percentage(one.condition)]:
        fact = f"A share is compared with a number above 1, in {listing(lines)}."
        advice = "In a requirement, shares are fractions: write 0.1 for 10%."
        yield Observation("To check", _GRAVE, fact, advice=advice)


def _comparisons(report: Report, shown: Evaluation) -> Observations:
    """Rivals that the model does not beat, the mean of the scored rows among them."""
    for name, result in rival_outcomes(report, shown).items():
        if result == "does not beat":
            brief = f"It does not beat the rival “{name}”."
            yield Observation("Beaten", _IN_DOUBT, against_rival(report, shown, name), reservation=brief)
    r2 = shown.model.r2
    # A few large amounts decide R², which is why a deviance is used instead.
    is_judged_by_squares = not (shown.quantile or METRICS[shown.metric].power)
    if is_judged_by_squares and r2 is not None and r2 <= 0 and outcome(shown) == "beats":
        fact = f"The mean of these very rows has smaller squared errors: {named('r2', shown.model, None)}."
        brief = "It explains none of the differences between these rows."
        yield Observation("Explains nothing", _IN_DOUBT, fact, brief, reservation=brief)


def _sureness(report: Report, shown: Evaluation) -> Observations:
    """Reasons to doubt the confidence intervals: few units, simulated rows, or a few large errors."""
    units, by = shown.bootstrap.effective_units, shown.bootstrap.by
    if units < FEW:
        there = (
            count(units, "distinct row") if by == "row" and units < shown.n else count(units, *unit_nouns(by))
        )
        if units < shown.bootstrap.units:
            there = f"the equivalent of {count(units, *unit_nouns(by))} of equal weight"
        priority, fact = (
            _TO_CHECK,
            f"The intervals rest on only {there}; with so few they tend to be too narrow.",
        )
        if units < TOO_FEW:
            priority, fact = _GRAVE, f"The result rests on only {there}, too few to support a precise claim."
        group = listing(report.data.by) if report.data and report.data.method == "group" else "group"
        alike = {
            "group": f"Rows of one {group} count as one. ",
            "time block": "Rows close in time count as one. ",
        }
        consequence = f"{alike.get(by, '')}Another sample could give quite another score."
        yield Observation("Little evidence", priority, fact, consequence)
    if report.data and report.data.method == "simulation":
        consequence = "The result says nothing yet of real ones."
        yield Observation("Simulated", _TO_CHECK, "The rows are simulated.", consequence)
    if shown.score.unsteady or shown.improvement.unsteady:
        subject = METRICS[shown.metric].label
        if not shown.score.unsteady:
            subject = f"The improvement in {metric_name(shown.metric)}"
        yield Observation(
            "Unsteady",
            _IN_DOUBT,
            f"{subject} is too unsteady on these rows: a few very large errors decide it.",
            "On new rows it may well be worse than its interval allows.",
            "Look at the largest errors before you rely on the score.",
        )


def _bias(report: Report, shown: Evaluation) -> Observations:
    """A quantile that is missed, or a signed mean error that is growing or beyond chance."""
    if shown.quantile:
        yield from filter(None, (_missed_quantile(shown, one) for one in shown.each_quantile))
        return
    bias, mae = shown.model.signed_mean_error or 0, shown.model.mae or 0
    standard_error = (shown.model.rmse or 0) / math.sqrt(shown.bootstrap.effective_units)
    if drift := _drift(report, shown):
        yield drift
    elif shown.total_ratio and shown.aims_at_mean:
        yield from _missed_total(shown.total_ratio)
    elif abs(bias) > max(2 * standard_error, _NOTABLE_BIAS * mae):
        way, share = "low" if bias < 0 else "high", error_ratio(abs(bias), mae)
        size = f"{rough(abs(bias), report.unit)} too {way}"
        yield Observation(
            f"Runs {way}",
            share,
            f"Predictions run {size} on average, which is {rough_percent(share)} of the typical miss.",
            f"Totals and averages of predictions will be too {way} as well.",
            reservation=f"It runs {size}.",
        )


def _missed_total(ratio: Estimate) -> Observations:
    """A total that is off notably, and beyond chance."""
    if ratio.estimate is None or ratio.low is None or ratio.high is None or ratio.low <= 1 <= ratio.high:
        return
    if (off := abs(ratio.estimate - 1)) > _NOTABLE_TOTAL:
        way = "low" if ratio.estimate < 1 else "high"
        fact = f"Its total is {rough_percent(off)} too {way}, which is more than chance would give."
        yield Observation(
            f"Runs {way}", _IN_DOUBT + off, fact, "Allow for that in any sum.", reservation=fact
        )


def _missed_quantile(shown: Evaluation, one: QuantileScores) -> Observation | None:
    """The aim, if it lies outside the interval of `met` with the tied rows counted either way."""
    met, aim, share = one.met, one.quantile, one.met.estimate or 0
    if met.low is None or met.high is None or met.low - one.tied <= aim <= met.high:
        return None
    which = f"the aim of {percent(aim)}" if shown.quantiles else "that aim"
    return Observation(
        "Aim missed",
        abs(share - aim) / min(aim, 1 - aim),
        f"{met_share(shown, one)}, so the quantile is missed.",
        f"Predictions will be exceeded {'more' if share < aim else 'less'} often than was intended.",
        reservation=f"It misses {which} by more than chance would.",
    )


def _drift(report: Report, shown: Evaluation) -> Observation | None:
    """A signed mean error that has grown along the backtest windows and the test, and is largest last."""
    windows = report.selection.windows if report.selection else ()
    periods = [(one.signed_mean_error or 0, one.rows) for one in windows]
    if report.test:
        periods.append((shown.model.signed_mean_error or 0, shown.n))
    if len(periods) < 3:  # two differ, but show no direction
        return None
    (first, first_rows), (last, last_rows) = periods[0], periods[-1]
    standard_error = (shown.model.rmse or 0) * math.sqrt(1 / first_rows + 1 / last_rows)
    least = max(3 * standard_error, _NOTABLE_BIAS * (shown.model.mae or 0))
    if abs(last) - abs(first) <= least or abs(last) < max(abs(bias) for bias, _ in periods):
        return None
    then, now = (
        f"{rough(abs(bias), report.unit)} too {'low' if bias < 0 else 'high'}" for bias in (first, last)
    )
    latest = (
        "the test" if report.test else f"the last ({period_in_words(windows[-1].start, windows[-1].end)})"
    )
    return Observation(
        "Falling behind",
        error_ratio(abs(last), shown.model.mae),
        f"Predictions ran {then} on average in the first backtest "
        f"({period_in_words(windows[0].start, windows[0].end)}), and {now} in {latest}.",
        f"The level of {report.target} is drifting, so later rows may be missed by more.",
        "Refit often, or give the model a trend.",
        f"It is falling behind: by the end it runs {now}.",
    )


def _coverage(report: Report, shown: Evaluation) -> Observations:
    """Prediction intervals that held too few of the test rows."""
    if report.test and shown.coverage is not None and covers_too_little(shown):
        ratio = (1 - shown.coverage) / (1 - shown.prediction_intervals.level)
        fact, consequence = (
            sentence(_held(shown)),
            f"Expect {ratio:.1f} times as many surprises as they promise.",
        )
        yield Observation("Narrow ranges", ratio - 1, fact, consequence, reservation=fact)


def _weak_spots(report: Report, shown: Evaluation) -> list[Observation]:
    """The slices and segments with the largest errors, those beyond chance before the others."""
    metric, subsets = shown.error_metric, shown.weak_segments | shown.slices
    worst_first = sorted(subsets, key=lambda name: -(subsets[name][metric] or 0))
    found = filter(None, (_weak_spot(report, shown, name, subsets[name]) for name in worst_first))
    return sorted(found, key=lambda one: one.priority == _CHANCE)[:_MOST_WEAK_SPOTS]


def _weak_spot(report: Report, shown: Evaluation, name: str, subset: Slice) -> Observation | None:
    """A slice whose error is notably above the overall; None if it is not, or is tiny and within chance."""
    metric = shown.error_metric
    if (ratio := error_ratio(subset[metric], shown.model[metric])) < NOTABLY_WORSE:
        return None
    priority, consequence = _subset_priority(shown, subset.n, ratio), "Allow for larger errors there."
    if subset.n < TOO_FEW:
        if _could_be_chance(shown, subset.n, ratio):
            return None
        priority, consequence = _CHANCE, "These are too few rows for a conclusion."
    elif error_ratio(subset[metric], subset.baseline[metric]) > 1:
        consequence = "The baseline does better there."
    elif _could_be_chance(shown, subset.n, ratio):
        priority, consequence = _CHANCE, "A difference of that size could be chance."
    if subset.exploratory and report.test:
        consequence += " These rows were not singled out before the test."
    elif name in shown.weak_segments and not report.test:
        consequence += " It was found on these rows, so the test may show less."
    fact = (
        f"For “{name}” ({count(subset.n, 'row')}), it has {ratio:.1f} times the overall error: "
        f"{named(metric, subset, report.unit)}."
    )
    return Observation("Weak spot", priority, fact, consequence)


def _empty_slices(report: Report, shown: Evaluation) -> Observations:
    """Slices without a validation row, while a slip in their conditions can still be mended."""
    empty = [f"“{name}”" for name, subset in shown.slices.items() if not subset.n and not subset.by]
    if empty and not report.test:
        fact = f"No validation row is in the {'slices' if empty[1:] else 'slice'} {listing(empty)}."
        advice = "Check the condition, and the spelling and case of any level in it."
        yield Observation("To check", _TO_CHECK, fact, advice=advice)


def _out_of_range(report: Report, shown: Evaluation) -> Observations:
    """Rows unlike the fitted ones: a worry if their errors are larger, or if they are most of the rows."""
    if not shown.out_of_range:
        return
    metric, outside, inside = shown.error_metric, shown.outside_range, shown.inside_range
    # A custodian's seal may withhold the rows of either side.
    score = f", with {named(shown.plain_error, outside, report.unit)}" if outside.n else ""
    fact = (
        f"Of the {count(shown.n, f'{report.split} row')}, {shown.out_of_range:,} fell out of range of the "
        f"training rows{score}."
    )
    with_reason = f"{fact} The commonest reason is that {next(iter(shown.range_reasons))}."
    are_most, ratio = shown.out_of_range > shown.n / 2, error_ratio(outside[metric], inside[metric])
    if ratio >= NOTABLY_WORSE and shown.out_of_range >= min(TOO_FEW, shown.n / 2):
        overall = error_ratio(outside[metric], shown.model[metric])
        priority, consequence = (
            _subset_priority(shown, outside.n, overall),
            f"The error there is {ratio:.1f} times as large.",
        )
        if _could_be_chance(shown, min(outside.n, inside.n), ratio):
            priority, consequence = _CHANCE, f"{consequence} That could be chance."
        yield Observation(
            "Unfamiliar rows", priority, with_reason, consequence, "Doubt predictions marked out of range."
        )
    elif are_most and not inside.n:
        consequence = "The score is that of a model reaching beyond what it knows."
        yield Observation("Unfamiliar rows", _TO_CHECK, with_reason, consequence)
    else:
        yield Observation("Unfamiliar rows", _NO_WORRY, with_reason if are_most else fact)


def _weakest_fifth(report: Report, shown: Evaluation) -> Observations:
    """The fifth of the predictions with the largest MAE, if that is far above the overall."""
    fifths = [fifth for fifth in shown.prediction_intervals.fifths if fifth.n >= _ROWS_IN_A_FIFTH]
    worst = max(fifths, key=lambda fifth: fifth.mae or 0, default=None)
    # The size of a count's, an amount's or a series' errors is meant to grow with it.
    is_expected = shown.quantile or shown.exposure or METRICS[shown.metric].power or shown.metric == "mase"
    if worst and not is_expected and (ratio := error_ratio(worst.mae, shown.model.mae)) >= _UNEVEN:
        fact = (
            f"Predictions of {rough(worst.low)} to {rough(worst.high, report.unit)} are typically off by "
            f"{rough(worst.mae, report.unit)}, {ratio:.1f} times the overall error."
        )
        priority = _subset_priority(shown, worst.n, ratio)
        yield Observation("Uneven errors", priority, fact, advice="Allow for larger errors there.")
