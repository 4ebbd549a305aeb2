"""The first screen: whether the score is clean, how good, how sure, and where the model fails."""

from collections.abc import Iterator

from deliverycli.evaluation.records import TOO_FEW, Evaluation
from deliverycli.protocol.metrics import METRICS
from deliverycli.report.claim import (
    NOTABLY_WORSE,
    covers_too_little,
    is_worse,
    misses_quantile,
    open_warnings,
    standing_sentences,
    superseded_result,
    times,
    verdict,
    weak_slices,
    why_no_claim,
)
from deliverycli.report.page import Remark, Tile, Tone
from deliverycli.report.phrases import (
    amount,
    few_units,
    interval,
    met_share,
    named,
    one_sided,
    percent,
    predicted_thing,
    requirement_values,
    sentence,
    stress_scores,
    unsteadiness,
)
from deliverycli.report.records import Report
from deliverycli.wording import count, figure, listing

_STANDING_TONES: dict[str, Tone] = {"confirmatory": "good", "qualified": "warn", "exploratory": "bad"}
_VERDICT_TONES: dict[str, Tone] = {"is not shown to beat": "warn", "does not beat": "bad"}
_MOST_OF_A_KIND = 2
_ROOM = 5  # lines beside the first chart


def subtitle(report: Report) -> str:
    task = report.task
    target = predicted_thing(report.target, report.quantile)
    weighted = f"rows weighted by {report.shown.weight}" if report.shown and report.shown.weight else None
    what = f"{report.model} predicts {target}" if report.selection else f"A study of {report.target}"
    when = f"predicted at: {task.predicted_at}" if task.predicted_at else None
    return " · ".join(part for part in (what, weighted, task.population, when) if part)


def banners(report: Report) -> Iterator[Remark]:
    yield _standing(report)
    if report.superseded and not report.test:
        yield Remark("Scored before", "warn", " ".join(map(superseded_result, report.superseded)))
    if report.shown and report.shown.requirements:
        yield _requirements(report, report.shown)
    if accepted := [f"{check}: “{reason}”" for check, reason in report.accepted.items()]:
        yield Remark("Audit overruled", "warn", "; ".join(accepted))
    if report.shown and (few := few_units(report.shown)):
        yield Remark(f"Few {report.shown.bootstrap.by}s", "warn", few)
    if report.shown and (unsteady := unsteadiness(report.shown)):
        yield Remark("Unsteady", "warn", unsteady)


def _standing(report: Report) -> Remark:
    if report.test:
        text = " ".join(standing_sentences(report.test.ledger))
        return Remark(report.test.standing.capitalize(), _STANDING_TONES[report.test.standing], text)
    if report.audit and not report.audit.passed:
        return Remark("Audit failed", "bad", why_no_claim(report))
    return Remark("Validation only" if report.selection else "Not tested", "plain", why_no_claim(report))


def _requirements(report: Report, shown: Evaluation) -> Remark:
    requirements, failed = shown.requirements, shown.failed_requirements
    met = f"{len(requirements) - len(failed)} of {count(len(requirements), 'requirement')} met"
    text = " ".join(f"{one.condition} fails: {requirement_values(one)}." for one in failed)
    text = text or listing(requirement.condition for requirement in requirements)
    if report.test:
        return Remark(met, "bad" if failed else "good", text)
    return Remark(f"{met} on validation rows", "warn" if failed else "plain", text)


def tiles(report: Report, shown: Evaluation) -> list[Tile]:
    metric, gain = shown.metric, shown.improvement
    label, unit = METRICS[metric].label, (METRICS[metric].in_target_unit and report.unit) or ""
    is_confirmed = report.test is not None and report.test.standing != "exploratory"
    first = report.test.ledger.first if report.test else None
    beside = [f"First result: {first.headline}"] if first and first.headline else []
    second = "met" if shown.quantile else "mae" if metric == "r2" else "r2"
    remark = f"The model {verdict(shown)} the baseline"
    baseline = shown.baseline[metric]
    if METRICS[metric].better == "lower" and verdict(shown) == "beats" and gain.estimate and baseline:
        remark = f"Beats the baseline by {percent(round(gain.estimate / baseline, 3))}"
    return [
        Tile(
            f"{label} on {count(shown.n, f'{report.split} row')}",
            amount(metric, shown.model[metric]),
            unit,
            [interval(shown, shown.score), named(second, shown.model, report.unit), *beside],
        ),
        Tile(
            f"{label} of the baseline",
            amount(metric, baseline),
            unit,
            [report.baseline, named(second, shown.baseline, report.unit)],
        ),
        Tile(
            "Improvement",
            amount(metric, gain.estimate),
            unit,
            [interval(shown, gain), remark],
            _VERDICT_TONES.get(verdict(shown), "good" if is_confirmed else "plain"),
        ),
        _coverage(report, shown),
    ]


def _coverage(report: Report, shown: Evaluation) -> Tile:
    intervals = shown.prediction_intervals
    title = f"{percent(intervals.level)} prediction intervals"
    if shown.coverage is None:
        return Tile(title, "none", "", [sentence(intervals.undefined or "")])
    width = f"{figure(intervals.mean_width, report.unit)} wide on average"
    if not report.test:
        return Tile(
            title,
            figure(intervals.mean_width),
            f"{report.unit or ''} wide",
            ["The test measures their coverage"],
        )
    falls_short = covers_too_little(shown)
    lines = [width, "Fewer than promised"] if falls_short else [width]
    return Tile(title, percent(shown.coverage), "covered", lines, "warn" if falls_short else "plain")


def weaknesses(report: Report, shown: Evaluation) -> list[Remark]:
    largest = figure(shown.model.max_absolute_error, report.unit)
    found = [
        *_stress(report, shown)[:_MOST_OF_A_KIND],
        *_slices(report, shown),
        *_out_of_range(report, shown),
        *_weakest_fifth(report, shown),
        *_bias(report, shown),
        *_warnings(report),
    ]
    typical = figure(shown.model.median_absolute_error, report.unit)
    miss = Remark("Largest miss", "plain", f"{largest}; half of all errors are within {typical}.")
    return [*found, miss] if len(found) < _ROOM else found


def _stress(report: Report, shown: Evaluation) -> list[Remark]:
    metric = shown.plain_error
    return [
        Remark(
            "Stress",
            "bad" if is_worse(stress, shown) else "warn",
            f"{name}: {stress_scores(stress, report.unit)} on {count(stress.n, 'row')}{one_sided(stress)}.",
        )
        for name, stress in sorted(report.stress.items(), key=lambda item: -(item[1].model[metric] or 0))
        if is_worse(stress, shown) or times(stress.model[metric], shown.model[metric]) >= NOTABLY_WORSE
    ]


def _slices(report: Report, shown: Evaluation) -> Iterator[Remark]:
    metric = shown.error_metric
    for name, subset in weak_slices(shown)[:_MOST_OF_A_KIND]:
        text = (
            f"{name}: {named(metric, subset, report.unit)} on {count(subset.n, 'row')}, "
            f"{times(subset[metric], shown.model[metric]):.1f}× the overall."
        )
        notes = ["Exploratory."] if subset.exploratory else []
        if subset.n < TOO_FEW:
            notes.append("Too few rows for a conclusion.")
        yield Remark("Slice", "warn", text, " ".join(notes))


def _out_of_range(report: Report, shown: Evaluation) -> Iterator[Remark]:
    if shown.out_of_range:
        metric, outside, inside = shown.error_metric, shown.outside_range, shown.inside_range
        tone: Tone = (
            "plain" if inside.n and times(outside[metric], inside[metric]) < NOTABLY_WORSE else "warn"
        )
        rest = f", against {amount(metric, inside[metric])} in range" if inside.n else ""
        rows = f"{outside.n:,} of {count(shown.n, 'row')}"
        yield Remark("Out of range", tone, f"{rows}, with {named(metric, outside, report.unit)}{rest}.")


def _weakest_fifth(report: Report, shown: Evaluation) -> Iterator[Remark]:
    fifths = [fifth for fifth in shown.prediction_intervals.fifths if fifth.n >= 3 * TOO_FEW]
    worst = max(fifths, key=lambda fifth: fifth.mae or 0, default=None)
    if worst and not shown.quantile and (ratio := times(worst.mae, shown.model.mae)) >= 1.5:
        span = f"{figure(worst.low)} to {figure(worst.high, report.unit)}"
        text = f"Predictions of {span}: MAE {figure(worst.mae, report.unit)}, {ratio:.1f}× the overall."
        yield Remark("By size", "warn", text)


def _bias(report: Report, shown: Evaluation) -> Iterator[Remark]:
    if shown.quantile:  # Its predictions are meant to run high or low.
        if misses_quantile(shown):
            yield Remark("Quantile missed", "warn", f"{met_share(shown)}.")
        return
    bias = shown.model.signed_mean_error or 0
    by_chance = 2 * (shown.model.rmse or 0) / shown.bootstrap.effective_units**0.5
    if abs(bias) > max(by_chance, (shown.model.mae or 0) / 3):
        way = "low" if bias < 0 else "high"
        yield Remark(
            "Bias", "warn", f"Predictions run {figure(abs(bias), report.unit)} too {way} on average."
        )


def _warnings(report: Report) -> Iterator[Remark]:
    if warnings := open_warnings(report):
        yield Remark("Audit", "warn", f"Warned of {warnings}.")
