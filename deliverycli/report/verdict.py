"""The verdict: whether the model is any good, in the words that the page and the terminal open with."""

from collections.abc import Iterator

from deliverycli.evaluation.records import MEDIAN, Evaluation
from deliverycli.report.claim import superseded_result
from deliverycli.report.observations import (
    Observation,
    covers_too_little,
    outcome,
    relative_gain,
    rival_outcomes,
    worries,
)
from deliverycli.report.page import Remark, Tone
from deliverycli.report.phrases import (
    amount,
    constant_name,
    metric_name,
    percent,
    rough_percent,
    sentence,
    steps_in_words,
    total_share,
)
from deliverycli.report.records import Report, only_waits
from deliverycli.wording import count, listing, rough

_SLIM = 0.05  # of the baseline's error; a smaller gain seldom pays for keeping a model


def verdict(report: Report, observations: list[Observation]) -> Remark:
    """A label, a tone and a few sentences that stand alone, with the `observations`' reservations last."""
    if report.audit and not report.audit.passed:
        if only_waits(report.audit):
            waiting = count(len(report.audit.errors), "question")
            text = f"No row has been used: the study waits for the answer to {waiting}."
            return Remark("Waiting for an answer", "warn", text)
        faults = count(len(report.audit.errors), "fault")
        text = f"There is no score to believe: the audit found {faults} in the data or in how they are used."
        return Remark("Audit failed", "bad", text)
    if not (shown := report.shown):
        done = f"{report.model} was selected, and has not been tested" if report.selection else None
        return Remark("No result yet", "plain", f"{done or 'No model has been selected'}.")
    reservations = [one.reservation for one in observations if one.reservation]
    label, tone = _grade(shown, bool(reservations))
    if not report.test:
        label, rows = f"{label}, so far", "on validation rows, which tend to flatter it: "
    elif report.test.standing == "exploratory":
        label, rows = f"{label}, unconfirmed", "on reused test rows, which may flatter it: "
    else:
        rows = ""
    sentences = [rows + _against_the_baseline(report, shown), *_further_results(report, shown), *reservations]
    return Remark(label, "plain" if rows and tone == "good" else tone, " ".join(map(sentence, sentences)))


def weaknesses(observations: list[Observation]) -> list[Remark]:
    """The worries that follow the verdict, in red if they can overturn the result."""
    return [
        Remark(one.label, "bad" if one.is_grave else "warn", one.text, one.consequence)
        for one in worries(observations)
    ]


def scored_before(report: Report) -> Iterator[Remark]:
    """A remark on earlier test results, if none stands for the protocol as it is now."""
    if report.superseded and not report.test:
        results = " ".join(map(superseded_result, report.superseded))
        has_reserve = report.data and report.data.reserved
        rows = "The reserve, with data.round: 2," if has_reserve else "Only new test rows"
        yield Remark("Scored before", "warn", results, f"{rows} can confirm another model.")


def _grade(shown: Evaluation, has_reservations: bool) -> tuple[str, Tone]:
    """The label and tone of the first shortcoming that applies, from the worst down."""
    if shown.incomplete:
        return "Fails on some rows", "bad"
    if _loses_to_the_median(shown):
        return "No better than a constant", "bad"
    if outcome(shown) == "does not beat":
        return "No better than the baseline", "bad"
    if shown.failed_requirements:
        return "Fails its requirements", "bad"
    if outcome(shown) != "beats":
        return "Not shown to beat the baseline", "warn"
    if (gain := relative_gain(shown)) is not None and gain < _SLIM:
        return "Barely beats the baseline", "warn"
    if has_reservations:
        return "Beats the baseline, with reservations", "warn"
    return "Beats the baseline", "good"


def _loses_to_the_median(shown: Evaluation) -> bool:
    return MEDIAN in shown.compare and outcome(shown, MEDIAN) == "does not beat"


def _against_the_baseline(report: Report, shown: Evaluation) -> str:
    """The opening sentence, without its capital: how large the errors are, and how the baseline compares."""
    baseline, size = report.baseline_in_words, _size_of_the_error(report, shown)
    if report.model == report.baseline:
        return f"no candidate did better than {baseline}, so that is the model. It is {size}"
    if _loses_to_the_median(shown):
        return f"no better than always predicting the {constant_name(shown)}. It is {size}"
    gain, by = relative_gain(shown), ""
    if shown.metric != shown.plain_error:
        by = f" by {metric_name(shown.metric)}"
    if shown.improvement.estimate is None:
        return f"{size}. It cannot be compared with {baseline}: {shown.improvement.undefined}"
    if gain is None:
        ours, theirs = (amount(shown.metric, side[shown.metric]) for side in (shown.model, shown.baseline))
        by += f" ({ours} against {theirs})"
    margin = f"{rough_percent(abs(gain))} " if gain else ""
    match outcome(shown):
        case "beats":
            return f"{size}{'. It is' if shown.quantile else ', and'} {margin}better{by} than {baseline}"
        case "is not shown to beat":
            return (
                f"not shown to beat {baseline}. It is {margin}better{by}, which could be chance, and {size}"
            )
        case _ if shown.improvement.estimate:
            return f"no better than {baseline}. It is {margin}worse{by}, and {size}"
    return f"no better than {baseline}. It is {size}"


def _size_of_the_error(report: Report, shown: Evaluation) -> str:
    """The typical error, or the share that met a quantile, as words that complete "It is ..."."""
    if shown.quantile:
        met = listing((rough_percent(one.met.estimate or 0) for one in shown.each_quantile), most=20)
        aim = listing((percent(one.quantile) for one in shown.each_quantile), most=20)
        return f"meant to be at or above the outcome {aim} of the time, and was {met} of the time"
    size, share = f"typically off by {rough(shown.model.mae, report.unit)}", shown.model.mae_by_mean
    # An average near 0, as of gains and losses, is no yardstick.
    if share and share < 1:
        about = "about " if 0.01 <= share <= 0.99 else ""
        return f"{size}, {about}{rough_percent(share)} of the average {report.target}"
    return size


def _further_results(report: Report, shown: Evaluation) -> Iterator[str]:
    """What else was measured and is no reservation: the total, the coverage, the rivals and the weights."""
    if (steps := list((shown.steps_ahead or {}).items()))[1:] and not shown.quantile:
        (near, first), (far, last) = steps[0], steps[-1]
        yield (
            f"It is off by {rough(first.mae, report.unit)} at {near} and by {rough(last.mae, report.unit)} "
            f"at {far} {steps_in_words(report.horizon or '1')} ahead"
        )
    if shown.totals and not shown.quantile:
        yield total_share(shown)
    if report.test and shown.coverage is not None and not covers_too_little(shown):
        level = percent(shown.prediction_intervals.level)
        yield f"Its {level} ranges held {rough_percent(shown.coverage)} of the outcomes"
    rivals = rival_outcomes(report, shown)
    for result in ("beats", "is not shown to beat", "ties with"):
        if names := [f"“{name}”" for name in rivals if rivals[name] == result]:
            yield f"It {result} the {'rivals' if names[1:] else 'rival'} {listing(names, most=4)}"
    if shown.weight:
        yield f"Every figure weighs the rows by {shown.weight}"
