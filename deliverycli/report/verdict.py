"""Whether the model is any good, in the words that the page, the Markdown and the terminal open with."""

from collections.abc import Iterator

from deliverycli.evaluation.records import MEDIAN, Evaluation
from deliverycli.report.judgements import (
    covers_too_little,
    explains_nothing,
    misses_quantile,
    notable_bias,
    outcome,
    relative_gain,
)
from deliverycli.report.page import Remark, Tone
from deliverycli.report.phrases import amount, metric_name, percent, rough_percent, sentence
from deliverycli.report.records import Report
from deliverycli.wording import count, listing, rough

_SLIM = 0.05  # of the baseline's error; a smaller gain seldom pays for keeping a model
_PLAIN_MEDIAN = "always predicting the median"


def verdict(report: Report) -> Remark:
    """Its text stands alone, and its tone follows the model and not the standing."""
    if report.audit and not report.audit.passed:
        if all(error.check == "open_questions" for error in report.audit.errors):
            waiting = count(len(report.audit.errors), "question")
            text = f"No row has been used: the study waits for the answer to {waiting}."
            return Remark("Waiting for an answer", "warn", text)
        faults = count(len(report.audit.errors), "fault")
        text = f"There is no score to believe: the audit found {faults} in the data or in how they are used."
        return Remark("Audit failed", "bad", text)
    if not (shown := report.shown):
        done = f"{report.model} was selected, and has not been tested" if report.selection else None
        return Remark("No result yet", "plain", f"{done or 'No model has been selected'}.")
    label, tone = _grade(report, shown)
    if not report.test:
        label, rows = f"{label}, so far", "on validation rows, which tend to flatter it: "
    elif report.test.standing == "exploratory":
        label, rows = f"{label}, unconfirmed", "on reused test rows, which may flatter it: "
    else:
        rows = ""
    sentences = [rows + _against_the_baseline(report, shown), *_reservations(report, shown)]
    return Remark(label, "plain" if rows and tone == "good" else tone, " ".join(map(sentence, sentences)))


def _grade(report: Report, shown: Evaluation) -> tuple[str, Tone]:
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
    has_reservations = (
        notable_bias(shown)
        or misses_quantile(shown)
        or explains_nothing(shown)
        or (report.test and covers_too_little(shown))
        or report.overruled
        or shown.failed_rivals
        or _is_qualified(report)
        or any(outcome(shown, name) == "does not beat" for name in shown.compare)
    )
    return (
        ("Beats the baseline, with reservations", "warn")
        if has_reservations
        else ("Beats the baseline", "good")
    )


def _is_qualified(report: Report) -> bool:
    return report.test is not None and report.test.standing == "qualified"


def _loses_to_the_median(shown: Evaluation) -> bool:
    return MEDIAN in shown.compare and outcome(shown, MEDIAN) == "does not beat"


def _against_the_baseline(report: Report, shown: Evaluation) -> str:
    baseline, size = report.baseline_in_words, _size_of_the_error(report, shown)
    if report.model == report.baseline:
        return f"no candidate did better than {baseline}, so that is the model. It is {size}"
    if _loses_to_the_median(shown):
        return f"no better than {_PLAIN_MEDIAN}. It is {size}"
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
    """Completes "It is ..."."""
    if shown.quantile:
        met, aim = rough_percent(shown.model.met or 0), percent(shown.quantile)
        return f"meant to be at or above the outcome {aim} of the time, and was {met} of the time"
    size, share = f"typically off by {rough(shown.model.mae, report.unit)}", shown.model.mae_by_mean
    # An average near 0, as of gains and losses, is no yardstick.
    if share and share < 1:
        about = "about " if 0.01 <= share <= 0.99 else ""
        return f"{size}, {about}{rough_percent(share)} of the average {report.target}"
    return size


def _reservations(report: Report, shown: Evaluation) -> Iterator[str]:
    yield from map(str, shown.failed or ())
    clauses = []
    if bias := notable_bias(shown):
        clauses.append(f"it runs {rough(abs(bias), report.unit)} too {'low' if bias < 0 else 'high'}")
    if misses_quantile(shown):
        clauses.append("it misses that aim by more than chance would")
    if report.test and shown.coverage is not None:
        level, only = percent(shown.prediction_intervals.level), "only " if covers_too_little(shown) else ""
        clauses.append(f"its {level} ranges held {only}{rough_percent(shown.coverage)} of the outcomes")
    if clauses:
        yield ", and ".join(clauses)
    if explains_nothing(shown) and outcome(shown) == "beats":
        yield "It explains none of the differences between these rows"
    rivals = [name for name in shown.compare if name not in (MEDIAN, report.baseline)]
    for result in dict.fromkeys(outcome(shown, name) for name in rivals):
        names = [name for name in rivals if outcome(shown, name) == result]
        quoted = listing((f"“{name}”" for name in names), most=4)
        yield f"It {result} the {'rival' if len(names) == 1 else 'rivals'} {quoted}"
    if failed := len(shown.failed_requirements):
        yield f"It fails {failed} of its {count(len(shown.requirements), 'requirement')}"
    if report.overruled:
        yield "The audit objected, and was overruled"
    if _is_qualified(report):
        yield "The test rows may have helped to shape the model, which would flatter its score"
    if shown.weight:
        yield f"Every figure weighs the rows by {shown.weight}"
