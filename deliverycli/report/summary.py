"""The first screen: the verdict, the standing, the headline figures and the worries."""

from collections.abc import Iterator

from deliverycli.evaluation.records import Estimate, Evaluation
from deliverycli.protocol.metrics import METRICS
from deliverycli.report.claim import standing_sentences, superseded_result, why_no_claim
from deliverycli.report.judgements import OUTCOME_TONES, covers_too_little, outcome, relative_gain
from deliverycli.report.page import Remark, Tile, Tone
from deliverycli.report.phrases import (
    amount,
    interval,
    meaning,
    percent,
    predicted_thing,
    rough_percent,
    sentence,
)
from deliverycli.report.records import Report
from deliverycli.report.scope import where_it_holds
from deliverycli.report.verdict import verdict
from deliverycli.wording import count, figure, listing

_STANDING_TONES: dict[str, Tone] = {"confirmatory": "plain", "qualified": "warn", "exploratory": "bad"}


def subtitle(report: Report) -> str:
    task = report.task
    target = predicted_thing(report.target, report.quantile)
    weighted = f"rows weighted by {report.shown.weight}" if report.shown and report.shown.weight else None
    what = (
        f"Predicts {target}, with the model “{report.model}”"
        if report.selection
        else f"A study of {report.target}"
    )
    when = f"predicted at: {task.predicted_at}" if task.predicted_at else None
    return " · ".join(part for part in (what, weighted, task.population, when) if part)


def banners(report: Report) -> Iterator[Remark]:
    """The verdict, and then what the result is worth as evidence."""
    yield verdict(report)
    yield from filter(None, [where_it_holds(report)])
    if report.test:
        receipt = report.test.ledger
        text = " ".join(standing_sentences(receipt))
        yield Remark(receipt.standing.capitalize(), _STANDING_TONES[receipt.standing], text)
    else:
        yield Remark("Validation only" if report.selection else "Not tested", "plain", _not_tested(report))
    yield from scored_before(report)
    if report.shown and report.shown.requirements:
        yield _requirements(report, report.shown)


def scored_before(report: Report) -> Iterator[Remark]:
    if report.superseded and not report.test:
        results = " ".join(map(superseded_result, report.superseded))
        yield Remark("Scored before", "warn", results, "Only new test rows can confirm another model.")


def _not_tested(report: Report) -> str:
    sealed = (
        " The test rows are kept back for one final score." if report.data and not report.superseded else ""
    )
    return why_no_claim(report) + sealed


def _requirements(report: Report, shown: Evaluation) -> Remark:
    requirements, failed = shown.requirements, shown.failed_requirements
    met = f"{len(requirements) - len(failed)} of {count(len(requirements), 'requirement')} met"
    conditions = listing(requirement.condition for requirement in failed or requirements)
    text = f"Not met: {conditions}" if failed else conditions
    if report.test:
        return Remark(met, "bad" if failed else "plain", text)
    return Remark(f"{met} on validation rows", "warn" if failed else "plain", text)


def tiles(report: Report, shown: Evaluation) -> list[Tile]:
    metric, gain = shown.metric, shown.improvement
    label, unit = METRICS[metric].label, (METRICS[metric].in_target_unit and report.unit) or ""
    is_confirmed = report.test is not None and report.test.standing != "exploratory"
    first = report.test.ledger.first if report.test else None
    beside = [f"First result: {first.headline}"] if first and first.headline else []
    remark = f"The model {outcome(shown)} the baseline."
    if outcome(shown) == "beats" and (share := relative_gain(shown)):
        remark = f"That is {rough_percent(share)} less error than the baseline's."
    return [
        Tile(
            f"{label} on {count(shown.n, f'{report.split} row')}",
            amount(metric, shown.model[metric]),
            unit,
            [sentence(meaning(metric)), _likely(shown, shown.score), *beside],
        ),
        Tile(
            f"{label} of the baseline",
            amount(metric, shown.baseline[metric]),
            unit,
            [f"What the model has to beat: {report.baseline_in_words}."],
        ),
        Tile(
            "Improvement",
            amount(metric, gain.estimate),
            unit,
            ["The model is the baseline."]
            if report.model == report.baseline
            else [remark, _likely(shown, gain)],
            "plain" if outcome(shown) == "beats" and not is_confirmed else OUTCOME_TONES[outcome(shown)],
        ),
        _coverage(report, shown),
    ]


def _likely(shown: Evaluation, estimate: Estimate) -> str:
    """An interval, for one who does not know the term."""
    if estimate.low is None or estimate.unsteady:
        return sentence(interval(shown, estimate))
    low, high = (amount(shown.metric, end) for end in (estimate.low, estimate.high))
    return f"Likely {low} to {high} on more such rows ({percent(shown.bootstrap.level)} interval)."


def _coverage(report: Report, shown: Evaluation) -> Tile:
    intervals = shown.prediction_intervals
    level = percent(intervals.level)
    title, aim = f"{level} ranges", f"Each prediction has a range, meant to hold {level} of outcomes."
    if shown.coverage is None:
        return Tile(title, "none", "", [sentence(intervals.undefined or "")])
    width = f"{figure(intervals.mean_width, report.unit)} wide on average."
    if not report.test:
        return Tile(
            title,
            figure(intervals.mean_width),
            f"{report.unit or ''} wide",
            [aim, "Only the test can check that."],
        )
    falls_short = covers_too_little(shown)
    return Tile(title, percent(shown.coverage), "held", [aim, width], "warn" if falls_short else "plain")


def weaknesses(report: Report) -> list[Remark]:
    return [
        Remark(worry.label, "bad" if worry.is_grave else "warn", worry.text, worry.consequence)
        for worry in report.worries
    ]
