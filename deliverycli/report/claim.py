"""The claim: what a study has shown, on which rows, how surely, and within which limits."""

from collections.abc import Iterable, Iterator

from deliverycli.evaluation.records import MEDIAN, Evaluation
from deliverycli.ledger.records import Receipt
from deliverycli.report.observations import Observation, against_rival, outcome, rival_outcomes, under_stress
from deliverycli.report.phrases import (
    amount,
    constant_name,
    gain_in_words,
    interval,
    met_share,
    named,
    predicted_thing,
    printable,
    rows_left_out,
    sentence,
    total_share,
    unit_nouns,
)
from deliverycli.report.records import Report, Superseded, only_waits
from deliverycli.report.scope import where_it_holds
from deliverycli.store.steps import Step
from deliverycli.wording import count, listing


def claim(report: Report, observations: list[Observation]) -> str:
    """Paragraphs, one to a line: the result, the standing, the ranked `observations`, and the limits."""
    if test := report.test:
        stated = [*_stated(observations), *_stress_notes(report)]
        standing = [
            f"The result is {test.standing}.",
            *standing_sentences(test.ledger),
            _kind_of_seal(report),
        ]
        paragraphs = [
            [*_result(report, test)],
            [text for text in standing if text not in stated],
            stated,
            [*_limits(report, test)],
        ]
    else:
        stress = [*_stated(under_stress(report)), *_stress_notes(report)]
        paragraphs = [[why_no_claim(report)], [*map(superseded_result, report.superseded)], stress]
    return "\n".join(text for sentences in paragraphs if (text := printable(" ".join(sentences))))


def _stated(observations: Iterable[Observation]) -> list[str]:
    return [text for one in observations for text in (one.fact, one.consequence) if text]


def why_no_claim(report: Report) -> str:
    if report.audit and only_waits(report.audit):
        return "There is no claim yet: the study waits for an answer."
    if report.audit and not report.audit.passed:
        return (
            f"There is no claim: the audit stopped the study with {count(len(report.audit.errors), 'error')}."
        )
    scored = "no test result stands for the protocol as it is now"
    if not report.superseded and report.steps[Step.TEST].state == "missing":
        scored = "the test step has not been run"
    guided = " Validation scores chose the model, so they tend to flatter it."
    return f"There is no claim yet: {scored}.{guided if report.selection else ''}"


def superseded_result(result: Superseded) -> str:
    return f"On {result.date}, {result.candidate} scored {result.headline}; that result is {result.standing}."


def standing_sentences(receipt: Receipt) -> Iterator[str]:
    """Sentences on what the ledger knows of the test rows, which give the result its standing."""
    if receipt.standing == "confirmatory":
        yield "The test rows were scored once, against a model frozen beforehand."
    elif receipt.standing == "qualified":
        yield "The test rows may have been used before the test."
    else:
        yield "Only test rows that have guided no choice can confirm it."
    if tried := models_tried(receipt):
        yield tried
    if receipt.exported:
        yield f"A blind export on {receipt.exported} gave out the test rows' inputs, and no test target."
    if look := receipt.monitored:
        yield (
            f"On {look.date}, monitor scored an earlier model on about {look.rows:,} of the test rows; "
            "the plan that it noted has not changed since."
        )
    if receipt.first:
        yield f"The first result on these rows stands: {receipt.first}."
    if receipt.first_round:
        yield f"This is round 2, on the reserve. The result of round 1 stands: {receipt.first_round}."
    yield from map(sentence, receipt.doubts)
    if receipt.disclosure:
        yield f"Disclosed: “{receipt.disclosure}”."
    if receipt.earlier_count > bool(receipt.first) + bool(receipt.first_round):
        yield f"It follows {count(receipt.earlier_count, 'earlier test result')}."
    yield from (sentence(str(overlap)) for overlap in receipt.overlaps)
    if receipt.replay:
        yield f"This is a replay of the result recorded on {receipt.date}."


def models_tried(receipt: Receipt) -> str | None:
    """A sentence that counts the models of all the study's work, which its last leaderboard may not show."""
    if not (receipt.candidates_compared and receipt.models_frozen):
        return None
    return (
        f"Before the test, the study compared {count(receipt.candidates_compared, 'candidate')} "
        f"and froze {count(receipt.models_frozen, 'model')}."
    )


def _kind_of_seal(report: Report) -> str:
    if report.data and report.data.custodian:
        return "A custodian held the test rows, encrypted, so the analyst could not read them."
    return "The analyst held the test rows, under a seal that stops mistakes and not deceit."


def _result(report: Report, test: Evaluation) -> Iterator[str]:
    """The score with its interval, and how it compares with the baseline and the rivals."""
    metric, unit, task = test.metric, report.unit, report.task
    rows = count(test.n, "test row") + (f" from “{task.population}”" if task.population else "")
    sure = f" ({interval(test, test.score)})" if test.score.estimate is not None else ""
    target = predicted_thing(report.target, test)
    yield (
        f"On {rows}, {report.model} predicted {target} with {named(metric, test.model, unit)}{sure}, "
        f"against {amount(metric, test.baseline[metric], unit)} for the baseline ({report.baseline})."
    )
    by = gain_in_words(test, test.improvement, unit)
    if report.model == report.baseline and test.improvement.estimate is not None:
        by = "the baseline itself was selected"
    yield f"The model {outcome(test)} the baseline: {by}."
    yield from _over_the_median(test, unit)
    yield from (f"{met_share(test, one)}." for one in test.each_quantile)
    if test.totals:
        yield sentence(total_share(test))
    if test.quantile and metric != "pinball":
        ours, theirs = (amount("pinball", scores.pinball, unit) for scores in (test.model, test.baseline))
        yield f"Only the pinball loss judges a quantile: it is {ours}, against {theirs} for the baseline."
    if test.weight:
        yield f"Every score and share weighs the rows by {test.weight}."
    yield from _rivals(report, test)
    if metric == "max_absolute_error":
        yield "No resample can exceed the largest error seen, so new rows may well have a larger one."


def _over_the_median(test: Evaluation, unit: str | None) -> Iterator[str]:
    """The improvement over the plain median, if that is a harder baseline than the declared one."""
    if not (median := test.compare.get(MEDIAN)):
        return
    metric, gain, over_baseline = test.metric, median.improvement, test.improvement.estimate
    if gain.estimate is not None and over_baseline is not None and gain.estimate < over_baseline:
        yield (
            f"The plain {constant_name(test)} does better than that baseline, with "
            f"{named(metric, median.model, unit)}: over it, {gain_in_words(test, gain, unit)}."
        )


def _rivals(report: Report, test: Evaluation) -> Iterator[str]:
    if not (frozen := report.freeze):
        return
    names = [rival.name for rival in frozen.present_rivals]
    for name, result in rival_outcomes(report, test).items():
        if name in names and result != "does not beat":  # which is among the observations
            yield against_rival(report, test, name)
    if len(names) > 1:
        yield f"The intervals against the {len(names)} rivals are widened, so that all of them hold at once."
    if frozen.recorded_rival:
        yield f"The files of {frozen.recorded_rival} are not here, so these figures are the ledger's record."
    if absent := [rival.name for rival in frozen.rivals or () if rival.is_absent]:
        unchecked = len(frozen.require) - len(test.requirements)
        also = f", and {count(unchecked, 'requirement')} with it" if unchecked else ""
        yield f"The study has never had a live model, so the rival {listing(absent)} is left out{also}."


def _stress_notes(report: Report) -> Iterator[str]:
    """What the stress scores leave out: rows, an outside baseline, or whole populations."""
    for name, stress in report.stress.items():
        yield from (rows_left_out(left, name) for left in stress.left_out)
    if report.stress and report.freeze and report.freeze.has_outside_baseline:
        yield f"Under stress the training median stands in for the baseline, {report.freeze.baseline}."
    if report.test and report.stress_pending:
        yield f"Stress was declared and has not been scored: {listing(report.stress_pending)}."


def _limits(report: Report, test: Evaluation) -> Iterator[str]:
    """What the result is about, where it holds, which rows were left out, and what it assumes."""
    facts = {"Each row is": report.task.unit, "The moment of prediction is": report.task.predicted_at}
    yield from (f"{lead} “{fact}”." for lead, fact in facts.items() if fact)
    if scope := where_it_holds(report):
        yield scope.text
    for left in report.data.left_out if report.data else ():
        yield rows_left_out(left)
        if left.looks_at_target:
            yield "That filters by outcome, which is unknown when predicting: errors in use may be larger."
    yield (
        f"The intervals are for these fitted models, and assume that the {unit_nouns(test.bootstrap.by)[1]} "
        "are independent and representative. This measures prediction, and shows no cause or effect."
    )
