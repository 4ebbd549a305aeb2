"""What a study has shown, on which rows, how surely, and within which limits."""

from collections.abc import Iterator

from deliverycli.audit.records import Finding
from deliverycli.evaluation.records import MEDIAN, TOO_FEW, Estimate, Evaluation
from deliverycli.ledger.records import Receipt
from deliverycli.report.judgements import (
    covers_too_little,
    is_worse,
    misses_quantile,
    notable_bias,
    outcome,
    times,
    weak_slices,
)
from deliverycli.report.phrases import (
    amount,
    few_units,
    interval,
    met_share,
    named,
    one_sided,
    percent,
    predicted_thing,
    printable,
    rough_percent,
    rows_left_out,
    sentence,
    stress_scores,
    unit_nouns,
    unsteadiness,
)
from deliverycli.report.records import Report, Superseded
from deliverycli.report.scope import where_it_holds
from deliverycli.store.steps import Step
from deliverycli.wording import count, listing


def claim(report: Report) -> str:
    """Paragraphs, one to a line: the result, the standing, where it is weak, and the limits."""
    if report.test is None:
        paragraphs = [[why_no_claim(report)], [*map(superseded_result, report.superseded)], _stress(report)]
    else:
        paragraphs = [
            _result(report, report.test),
            [
                f"The result is {report.test.standing}.",
                *standing_sentences(report.test.ledger),
                _kind_of_seal(report),
            ],
            [*_weak_points(report, report.test), *_stress(report)],
            _limits(report, report.test),
        ]
    return "\n".join(text for sentences in paragraphs if (text := printable(" ".join(sentences))))


def why_no_claim(report: Report) -> str:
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
    yield from map(sentence, receipt.doubts)
    if receipt.disclosure:
        yield f"Disclosed: “{receipt.disclosure}”."
    if receipt.earlier_count > bool(receipt.first):
        yield f"It follows {count(receipt.earlier_count, 'earlier test result')}."
    yield from (sentence(str(overlap)) for overlap in receipt.overlaps)
    if receipt.replay:
        yield f"This is a replay of the result recorded on {receipt.date}."


def models_tried(receipt: Receipt) -> str | None:
    """In all of the study's work, which may be more than its last leaderboard shows."""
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
    metric, unit, task = test.metric, report.unit, report.task
    rows = count(test.n, "test row") + (f" from “{task.population}”" if task.population else "")
    sure = f" ({interval(test, test.score)})" if test.score.estimate is not None else ""
    target = predicted_thing(report.target, test.quantile)
    yield (
        f"On {rows}, {report.model} predicted {target} with {named(metric, test.model, unit)}{sure}, "
        f"against {amount(metric, test.baseline[metric], unit)} for the baseline ({report.baseline})."
    )
    by = _gain(test, test.improvement, unit)
    if report.model == report.baseline and test.improvement.estimate is not None:
        by = "the baseline itself was selected"
    yield f"The model {outcome(test)} the baseline: {by}."
    yield from (sentence(str(one)) for one in test.failed or ())
    yield from _over_the_median(test, unit)
    if test.met:
        yield f"{met_share(test)}{', so the quantile is missed' if misses_quantile(test) else ''}."
    if test.quantile and metric != "pinball":
        ours, theirs = (amount("pinball", scores.pinball, unit) for scores in (test.model, test.baseline))
        yield f"Only the pinball loss judges a quantile: it is {ours}, against {theirs} for the baseline."
    if test.weight:
        yield f"Every score and share weighs the rows by {test.weight}."
    yield from _rivals(report, test)
    yield from filter(None, (few_units(test), unsteadiness(test)))
    if metric == "max_absolute_error":
        yield "No resample can exceed the largest error seen, so new rows may well have a larger one."
    if failed := [requirement.condition for requirement in test.failed_requirements]:
        declared = count(len(test.requirements), "requirement")
        yield f"The model failed {len(failed)} of {declared}: {listing(failed)}."


def _over_the_median(test: Evaluation, unit: str | None) -> Iterator[str]:
    if not (median := test.compare.get(MEDIAN)):
        return
    metric, gain, over_baseline = test.metric, median.improvement, test.improvement.estimate
    if gain.estimate is not None and over_baseline is not None and gain.estimate < over_baseline:
        yield (
            f"The plain median does better than that baseline, with {named(metric, median.model, unit)}: "
            f"over it, the improvement is {amount(metric, gain.estimate, unit)} ({interval(test, gain)})."
        )


def _rivals(report: Report, test: Evaluation) -> Iterator[str]:
    if not (frozen := report.freeze):
        return
    names = [rival.name for rival in frozen.present_rivals]
    for name in (name for name in names if name != report.baseline and name in test.compare):
        rival = test.compare[name]
        score, by = named(test.metric, rival.model, report.unit), _gain(test, rival.improvement, report.unit)
        if outcome(test, name) == "ties with":
            by = "their errors are the same"
        yield f"It {outcome(test, name)} {name}, which has {score}: {by}."
    if len(names) > 1:
        yield f"The intervals against the {len(names)} rivals are widened, so that all of them hold at once."
    if frozen.recorded_rival:
        yield f"The files of {frozen.recorded_rival} are not here, so these figures are the ledger's record."
    if absent := [rival.name for rival in frozen.rivals or () if rival.is_absent]:
        unchecked = len(frozen.require) - len(test.requirements)
        also = f", and {count(unchecked, 'requirement')} with it" if unchecked else ""
        yield f"The study has never had a live model, so the rival {listing(absent)} is left out{also}."


def _gain(test: Evaluation, gain: Estimate, unit: str | None) -> str:
    if gain.estimate is None:
        return str(gain.undefined)
    return f"the improvement is {amount(test.metric, gain.estimate, unit)} ({interval(test, gain)})"


def _weak_points(report: Report, test: Evaluation) -> Iterator[str]:
    if bias := notable_bias(test):
        size, share = amount("mae", abs(bias), report.unit), rough_percent(times(abs(bias), test.model.mae))
        yield f"Predictions run {size} too {'low' if bias < 0 else 'high'} on average, {share} of the MAE."
    for name, subset in [(name, subset) for name, subset in weak_slices(test) if not subset.exploratory][:1]:
        scores = named(test.error_metric, subset, report.unit)
        few = ", too few for a conclusion" if subset.n < TOO_FEW else ""
        yield f"The model does worse on the slice {name}: {scores} on {count(subset.n, 'row')}{few}."
    if test.out_of_range:
        outside = test.outside_range  # which has no rows if a custodian's seal withholds it
        score = f", with {named(test.plain_error, outside, report.unit)}" if outside.n else ""
        yield (
            f"Of the {count(test.n, 'test row')}, {test.out_of_range:,} fell out of range of the "
            f"training rows{score}."
        )
    if test.out_of_range > test.n / 2:
        yield f"The commonest reason is that {next(iter(test.range_reasons))}."
    if test.coverage is not None and covers_too_little(test):
        level = percent(test.prediction_intervals.level)
        yield f"The {level} prediction intervals covered only {percent(test.coverage)} of the test rows."


def _stress(report: Report) -> Iterator[str]:
    for name, stress in report.stress.items():
        rows = f"{count(stress.n, 'row')}, {stress.out_of_range:,} out of range"
        yield (
            f"On the stress population {name} ({rows}) "
            f"the model has {stress_scores(stress, report.unit)}{''.join(_shortfalls(report, stress))}"
            f"{one_sided(stress)}."
        )
        if covers_too_little(stress):
            level = percent(stress.prediction_intervals.level)
            yield f"There the {level} prediction intervals covered only {percent(stress.coverage)}."
        yield from (rows_left_out(left, name) for left in stress.left_out)
    if report.stress and report.freeze and report.freeze.has_outside_baseline:
        yield f"Under stress the training median stands in for the baseline, {report.freeze.baseline}."
    if report.test and report.stress_pending:
        yield f"Stress was declared and has not been scored: {listing(report.stress_pending)}."


def _shortfalls(report: Report, stress: Evaluation) -> Iterator[str]:
    if report.test and is_worse(stress, report.test):
        yield ", so the test result does not carry over"
    if outcome(stress) == "does not beat":
        yield ", and it does not beat the baseline"


def _audit(report: Report) -> Iterator[str]:
    """One finding of each check, and every reason for going on."""
    by_check: dict[str, list[Finding]] = {}
    for found in report.audit.findings if report.audit else ():
        by_check.setdefault(found.check, []).append(found)
    for found, *alike in by_check.values():
        others = listing((name for other in alike for name in other.columns), most=4)
        message = found.message + (f" It found the like in {others}." if others else "")
        if found.accepted:
            yield f"The audit found: {message} That was accepted: “{found.accepted}”."
        elif found.severity == "warning":
            yield f"The audit warned: {message}"
        elif found.check == "groups_over_time":
            yield found.message


def _limits(report: Report, test: Evaluation) -> Iterator[str]:
    facts = {"Each row is": report.task.unit, "The moment of prediction is": report.task.predicted_at}
    yield from (f"{lead} “{fact}”." for lead, fact in facts.items() if fact)
    if scope := where_it_holds(report):
        yield scope.text
    for left in report.data.left_out if report.data else ():
        yield rows_left_out(left)
        if left.looks_at_target:
            yield "That filters by outcome, which is unknown when predicting: errors in use may be larger."
    yield from _audit(report)
    if report.data and report.data.method == "simulation":
        yield "The rows are simulated, so the result says nothing yet of real ones."
    yield (
        f"The intervals are for these fitted models, and assume that the {unit_nouns(test.bootstrap.by)[1]} "
        "are independent and representative. This measures prediction, and shows no cause or effect."
    )
