"""The first screen: how good, against what, how sure, and whether the score is clean."""

from collections.abc import Iterator

from deliverycli.evaluation.records import Evaluation
from deliverycli.protocol.metrics import METRICS
from deliverycli.report.claim import standing_sentences, superseded_result, why_no_claim
from deliverycli.report.judging import covers_too_little, outcome
from deliverycli.report.page import Item, Tile, Tone
from deliverycli.report.phrases import (
    amount,
    few_units,
    gate_values,
    interval,
    named,
    percent,
    sentence,
)
from deliverycli.report.records import Report
from deliverycli.wording import count, figure, listing

_STANDING_TONES: dict[str, Tone] = {"confirmatory": "good", "qualified": "warn", "exploratory": "bad"}
_OUTCOME_TONES: dict[str, Tone] = {"is not shown to beat": "warn", "does not beat": "bad"}


def subtitle(report: Report) -> str:
    task = report.task
    what = f"{report.model} predicts {report.target}" if report.selection else f"A study of {report.target}"
    when = f"predicted at: {task.predicted_at}" if task.predicted_at else None
    return " · ".join(part for part in (what, task.population, when) if part)


def banners(report: Report) -> Iterator[Item]:
    yield _standing(report)
    if report.superseded and not report.test:
        yield Item("Scored before", "warn", " ".join(map(superseded_result, report.superseded)))
    if report.shown and report.shown.gates:
        yield _requirements(report, report.shown)
    if accepted := [f"{check}: “{reason}”" for check, reason in report.accepted.items()]:
        yield Item("Audit overruled", "warn", "; ".join(accepted))
    if report.shown and (few := few_units(report.shown)):
        yield Item(f"Few {report.shown.bootstrap.by}s", "warn", few)


def _standing(report: Report) -> Item:
    if report.test:
        text = " ".join(standing_sentences(report.test.ledger))
        return Item(report.test.standing.capitalize(), _STANDING_TONES[report.test.standing], text)
    if report.audit and not report.audit.passed:
        return Item("Audit failed", "bad", why_no_claim(report))
    return Item("Validation only" if report.selection else "Not tested", "plain", why_no_claim(report))


def _requirements(report: Report, shown: Evaluation) -> Item:
    gates, failed = shown.gates, shown.failed_gates
    met = f"{len(gates) - len(failed)} of {count(len(gates), 'requirement')} met"
    text = " ".join(f"{gate.condition} fails: {gate_values(gate)}." for gate in failed)
    text = text or listing(gate.condition for gate in gates)
    if report.test:
        return Item(met, "bad" if failed else "good", text)
    return Item(f"{met} on validation rows", "warn" if failed else "plain", text)


def tiles(report: Report, shown: Evaluation) -> list[Tile]:
    metric, gain = shown.metric, shown.improvement
    label, unit = METRICS[metric].label, (METRICS[metric].in_target_unit and report.unit) or ""
    is_confirmed = report.test is not None and report.test.standing != "exploratory"
    first = report.test.ledger.first if report.test else None
    beside = [f"First result: {first.headline}"] if first and first.headline else []
    second = "mae" if metric == "r2" else "r2"
    verdict = f"The model {outcome(shown)} the baseline"
    baseline = shown.baseline[metric]
    if METRICS[metric].better == "lower" and outcome(shown) == "beats" and gain.estimate and baseline:
        verdict = f"Beats the baseline by {percent(round(gain.estimate / baseline, 3))}"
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
            [interval(shown, gain), verdict],
            _OUTCOME_TONES.get(outcome(shown), "good" if is_confirmed else "plain"),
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
