"""Where the model fails, for the first screen."""

from collections.abc import Iterator

from deliverycli.evaluation.records import TOO_FEW, Evaluation
from deliverycli.report.claim import open_warnings
from deliverycli.report.judging import NOTABLY_WORSE, error_metric, is_worse, times, weak_slices
from deliverycli.report.page import Item, Tone
from deliverycli.report.phrases import (
    amount,
    lean,
    named,
    stress_scores,
)
from deliverycli.report.records import Report
from deliverycli.wording import count, figure

_MOST_OF_A_KIND = 2
_ROOM = 5  # lines beside the first chart


def weaknesses(report: Report, shown: Evaluation) -> list[Item]:
    largest = figure(shown.model.max_absolute_error, report.unit)
    found = [
        *_stress(report, shown)[:_MOST_OF_A_KIND],
        *_slices(report, shown)[:_MOST_OF_A_KIND],
        *_out_of_range(report, shown),
        *_weakest_fifth(report, shown),
        *_bias(report, shown),
        *_warnings(report),
    ]
    typical = figure(shown.model.median_absolute_error, report.unit)
    miss = Item("Largest miss", "plain", f"{largest}; half of all errors are within {typical}.")
    return [*found, miss] if len(found) < _ROOM else found


def _stress(report: Report, shown: Evaluation) -> list[Item]:
    return [
        Item(
            "Stress",
            "bad" if is_worse(stress, shown) else "warn",
            f"{name}: {stress_scores(stress, report.unit)} on {count(stress.n, 'row')}{lean(stress)}.",
        )
        for name, stress in sorted(report.stress.items(), key=lambda item: -(item[1].model.mae or 0))
        if is_worse(stress, shown) or times(stress.model.mae, shown.model.mae) >= NOTABLY_WORSE
    ]


def _slices(report: Report, shown: Evaluation) -> list[Item]:
    metric = error_metric(shown)
    return [
        Item(
            "Slice",
            "warn",
            f"{name}: {named(metric, part, report.unit)} on {count(part.n, 'row')}, "
            f"{times(part[metric], shown.model[metric]):.1f}× the overall.",
            "Exploratory. " * part.exploratory + "Too few rows for a conclusion." * (part.n < TOO_FEW),
        )
        for name, part in weak_slices(shown)
    ]


def _out_of_range(report: Report, shown: Evaluation) -> Iterator[Item]:
    if shown.out_of_range:
        metric, outside, inside = error_metric(shown), shown.outside_range, shown.inside_range
        tone: Tone = (
            "plain" if inside.n and times(outside[metric], inside[metric]) < NOTABLY_WORSE else "warn"
        )
        rest = f", against {amount(metric, inside[metric])} in range" if inside.n else ""
        rows = f"{outside.n:,} of {count(shown.n, 'row')}"
        yield Item("Out of range", tone, f"{rows}, with {named(metric, outside, report.unit)}{rest}.")


def _weakest_fifth(report: Report, shown: Evaluation) -> Iterator[Item]:
    bands = [band for band in shown.prediction_intervals.fifths if band.n >= 3 * TOO_FEW]
    worst = max(bands, key=lambda band: band.mae, default=None)
    if worst and (ratio := times(worst.mae, shown.model.mae)) >= 1.5:
        span = f"{figure(worst.low)} to {figure(worst.high, report.unit)}"
        text = f"Predictions of {span}: MAE {figure(worst.mae, report.unit)}, {ratio:.1f}× the overall."
        yield Item("By size", "warn", text)


def _bias(report: Report, shown: Evaluation) -> Iterator[Item]:
    bias = shown.model.signed_mean_error or 0
    by_chance = 2 * (shown.model.rmse or 0) / shown.bootstrap.units**0.5
    if abs(bias) > max(by_chance, (shown.model.mae or 0) / 3):
        way = "low" if bias < 0 else "high"
        yield Item("Bias", "warn", f"Predictions run {figure(abs(bias), report.unit)} too {way} on average.")


def _warnings(report: Report) -> Iterator[Item]:
    if warnings := open_warnings(report):
        yield Item("Audit", "warn", f"Warned of {warnings}.")
