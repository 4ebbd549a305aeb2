"""What should worry a reader, the gravest first, each with what follows from it."""

from collections.abc import Iterator

from deliverycli.audit.records import Finding
from deliverycli.evaluation.records import TOO_FEW, Evaluation
from deliverycli.protocol.metrics import has_percentage
from deliverycli.report.judgements import (
    NOTABLY_WORSE,
    could_be_chance,
    covers_too_little,
    is_worse,
    misses_quantile,
    notable_bias,
    times,
    weak_slices,
)
from deliverycli.report.phrases import (
    few_units,
    met_share,
    named,
    one_sided,
    percent,
    requirement_values,
    rough_percent,
    sentence,
    stress_scores,
    unsteadiness,
)
from deliverycli.report.records import Report, Worry
from deliverycli.wording import count, listing, rough

# A worry weighs as much as the error that it adds, or puts in doubt, as a share of the headline's.
_GRAVE = 1.0
_IN_DOUBT = 0.5  # the figure stands, but its interval does not
_TO_CHECK = 0.15  # most of the audit's warnings prove harmless
_MOST_OF_A_KIND = 2
_UNEVEN = 1.5  # times the overall error; the worst of five is always somewhat above it
_ROWS_IN_A_FIFTH = 30  # with fewer, chance alone reaches that

_Weighed = Iterator[tuple[float, str, str, str]]  # the weight, a label, what was seen, and what follows


def worries(report: Report) -> list[Worry]:
    found = [*_audit(report), *_standing(report)]
    if shown := report.shown:
        for kind in _KINDS:
            found += sorted(kind(report, shown), key=lambda one: -one[0])[:_MOST_OF_A_KIND]
    return [
        Worry(label=label, is_grave=weight >= _GRAVE, text=text, consequence=consequence)
        for weight, label, text, consequence in sorted(found, key=lambda one: -one[0])
    ]


def _audit(report: Report) -> _Weighed:
    by_check: dict[tuple[str, str], list[Finding]] = {}
    for finding in report.audit.findings if report.audit else ():
        by_check.setdefault((finding.check, finding.severity), []).append(finding)
    for first, *more in by_check.values():
        text = first.message + (f" The audit has {len(more):,} more like it." if more else "")
        if first.severity == "error":
            yield float("inf"), "Must be mended", text, first.remedy
        elif first in report.overruled:
            reason = f"The score holds only if the analyst's reason does: “{first.accepted}”."
            yield 2 * _GRAVE, "Audit overruled", text, reason
        elif first.severity == "warning":
            yield _TO_CHECK, "To check", text, first.remedy


def _standing(report: Report) -> _Weighed:
    if not report.test or report.test.standing == "confirmatory":
        return
    receipt = report.test.ledger
    if receipt.standing == "exploratory":
        text = "were scored before" if receipt.first else "may have guided the choice of this model"
        follows = "The score may flatter the model, and only new rows can confirm it."
        yield 2 * _GRAVE, "Reused rows", f"These test rows {text}.", follows
    else:
        text = "The test rows may have been seen before the test."
        yield _IN_DOUBT, "Reused rows", text, "If they guided any choice, the score flatters the model."


def _requirements(report: Report, shown: Evaluation) -> _Weighed:
    for one in shown.incomplete:
        yield 3 * _GRAVE, "No prediction", sentence(str(one)), "The model does not go live."
    if failed := shown.failed_requirements:
        text = " ".join(f"It has to meet “{one.condition}”, but {requirement_values(one)}." for one in failed)
        if report.test:
            yield 2 * _GRAVE, "Not good enough", text, "It falls short of what was asked of it beforehand."
        else:
            yield _IN_DOUBT, "Not good enough", text, "The test may well show the same."
    if lines := [f"“{one.condition}”" for one in shown.requirements if has_percentage(one.condition)]:
        text = f"A share is compared with a number above 1, in {listing(lines)}."
        yield _GRAVE, "To check", text, "In a requirement, shares are fractions: write 0.1 for 10%."


def _sureness(report: Report, shown: Evaluation) -> _Weighed:
    if few := few_units(shown):
        weight = _GRAVE if shown.bootstrap.effective_units < TOO_FEW else _TO_CHECK
        groups = listing(report.data.by) if report.data and report.data.method == "group" else "group"
        alike = {
            "group": f"Rows of one {groups} count as one. ",
            "time block": "Rows close in time count as one. ",
        }
        follows = f"{alike.get(shown.bootstrap.by, '')}Another sample could give quite another score."
        yield weight, "Little evidence", few, follows
    if report.data and report.data.method == "simulation":
        yield _TO_CHECK, "Simulated", "The rows are simulated.", "The result says nothing yet of real ones."
    if unsteady := unsteadiness(shown):
        yield _IN_DOUBT, "Unsteady", unsteady, "Look at the largest errors before you rely on the score."


def _stress(report: Report, shown: Evaluation) -> _Weighed:
    metric = shown.plain_error
    for name, stress in report.stress.items():
        ratio = times(stress.model[metric], shown.model[metric])
        text = f"On “{name}”, {count(stress.n, 'row')} of another kind, it has "
        text += stress_scores(stress, report.unit) + one_sided(stress)
        if is_short := covers_too_little(stress):
            text += f"; its ranges held {rough_percent(stress.coverage or 0)}"
        if is_worse(stress, shown) or ratio >= NOTABLY_WORSE:
            follows = "The result does not carry over to rows like these."
            yield ratio - 1, "Worse elsewhere", f"{text}.", follows
        elif is_short:
            yield _TO_CHECK, "Worse elsewhere", f"{text}.", "Its ranges are too narrow for rows like these."


def _bias(report: Report, shown: Evaluation) -> _Weighed:
    if shown.quantile and misses_quantile(shown):
        is_low = (shown.model.met or 0) < shown.quantile
        follows = f"Predictions will be exceeded {'more' if is_low else 'less'} often than was intended."
        weight = abs((shown.model.met or 0) - shown.quantile) / min(shown.quantile, 1 - shown.quantile)
        yield weight, "Aim missed", f"{met_share(shown)}.", follows
    elif bias := notable_bias(shown):
        way, share = "low" if bias < 0 else "high", times(abs(bias), shown.model.mae)
        text = (
            f"Predictions run {rough(abs(bias), report.unit)} too {way} on average, "
            f"which is {rough_percent(share)} of the typical miss."
        )
        yield share, f"Runs {way}", text, f"Totals and averages of predictions will be too {way} as well."


def _coverage(report: Report, shown: Evaluation) -> _Weighed:
    if report.test and shown.coverage is not None and covers_too_little(shown):
        level = shown.prediction_intervals.level
        ratio = (1 - shown.coverage) / (1 - level)
        text = f"The {percent(level)} ranges held only {rough_percent(shown.coverage)} of the outcomes."
        yield ratio - 1, "Narrow ranges", text, f"Expect {ratio:.1f} times as many surprises as they promise."


def _excess(shown: Evaluation, rows: int, ratio: float) -> float:
    """What a subset whose error is `ratio` times the overall adds to it."""
    return (ratio - 1) * rows / shown.n


def _slices(report: Report, shown: Evaluation) -> _Weighed:
    metric = shown.error_metric
    for name, subset in weak_slices(shown):
        ratio = times(subset[metric], shown.model[metric])
        weight, follows = _excess(shown, subset.n, ratio), "Allow for larger errors there."
        if subset.n < TOO_FEW:
            if could_be_chance(shown, subset.n, ratio):
                continue
            weight, follows = 0, "These are too few rows for a conclusion."
        elif times(subset[metric], subset.baseline[metric]) > 1:
            follows = "The baseline does better there."
        elif could_be_chance(shown, subset.n, ratio):
            weight, follows = 0, "A difference of that size could be chance."
        if subset.exploratory and report.test:
            follows += " These rows were not singled out before the test."
        elif name in shown.weak_segments and not report.test:
            follows += " It was found on these rows, so the test may show less."
        text = (
            f"For “{name}” ({count(subset.n, 'row')}), it has {ratio:.1f} times the overall error: "
            f"{named(metric, subset, report.unit)}."
        )
        yield weight, "Weak spot", text, follows


def _empty_slices(report: Report, shown: Evaluation) -> _Weighed:
    """While a slip in one's condition can still be mended."""
    empty = [f"“{name}”" for name, subset in shown.slices.items() if not subset.n and not subset.by]
    if empty and not report.test:
        text = f"No validation row is in the {'slices' if empty[1:] else 'slice'} {listing(empty)}."
        yield (
            _TO_CHECK,
            "To check",
            text,
            "Check the condition, and the spelling and case of any level in it.",
        )


def _out_of_range(report: Report, shown: Evaluation) -> _Weighed:
    metric, outside, inside = shown.error_metric, shown.outside_range, shown.inside_range
    if (unfamiliar := shown.out_of_range) < min(TOO_FEW, shown.n / 2):
        return
    rows = f"{unfamiliar:,} of {count(shown.n, 'row')} {'is' if unfamiliar == 1 else 'are'}"
    text = f"{rows} unlike any that it learned from; for one, {next(iter(shown.range_reasons))}."
    if not inside.n and unfamiliar > shown.n / 2:  # a custodian's seal may withhold both sides
        follows = "The score is that of a model reaching beyond what it knows."
        yield _TO_CHECK, "Unfamiliar rows", text, follows
    elif (ratio := times(outside[metric], inside[metric])) >= NOTABLY_WORSE:
        follows = f"the error there is {ratio:.1f} times as large, so doubt predictions marked out of range"
        weight = _excess(shown, outside.n, times(outside[metric], shown.model[metric]))
        yield weight, "Unfamiliar rows", text, sentence(follows)


def _weakest_fifth(report: Report, shown: Evaluation) -> _Weighed:
    fifths = [fifth for fifth in shown.prediction_intervals.fifths if fifth.n >= _ROWS_IN_A_FIFTH]
    worst = max(fifths, key=lambda fifth: fifth.mae or 0, default=None)
    if worst and not shown.quantile and (ratio := times(worst.mae, shown.model.mae)) >= _UNEVEN:
        text = (
            f"Predictions of {rough(worst.low)} to {rough(worst.high, report.unit)} are typically off by "
            f"{rough(worst.mae, report.unit)}, {ratio:.1f} times the overall error."
        )
        yield _excess(shown, worst.n, ratio), "Uneven errors", text, "Allow for larger errors there."


_KINDS = (
    _requirements,
    _sureness,
    _stress,
    _bias,
    _coverage,
    _slices,
    _empty_slices,
    _out_of_range,
    _weakest_fifth,
)
