"""The results that a study has recorded so far, as one report. It loads no heavy library."""

import ast
from typing import Any

from deliverycli.audit.records import AuditResult
from deliverycli.data.records import DataSummary
from deliverycli.evaluation.records import Effect, Effects, Stress
from deliverycli.expressions.spans import as_look_back
from deliverycli.expressions.syntax import parse
from deliverycli.models.records import EFFECTS, Freezing, Leaderboard
from deliverycli.models.runs import listed_runs, read_runs
from deliverycli.protocol.candidates import Formula, Median
from deliverycli.protocol.lags import as_written
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Simulation
from deliverycli.report.claim import claim
from deliverycli.report.observations import observe, worries
from deliverycli.report.phrases import printable, quantiles_in_words, span_in_words
from deliverycli.report.records import Declared, Report, StepState, Superseded, Tested
from deliverycli.report.scope import scope_of, where_it_holds
from deliverycli.report.verdict import verdict
from deliverycli.seal.records import TestResult, headline_of
from deliverycli.seal.results import scored_chains
from deliverycli.store.chain import R
from deliverycli.store.steps import STUDY_STEPS, Step
from deliverycli.store.study import Study
from deliverycli.wording import listing

_RULES = {
    "lag": "repeating the value of {} earlier",
    "rolling_mean": "the mean of the last {} known",
    "last": "repeating the latest known value",
    "last_season": "repeating the last {} known",
}


def gather(study: Study) -> Report:
    """The report of the steps that are done, but for what takes the rows to compute.

    The report step adds `validation`, `periods`, `history` and the exploratory slices.
    """

    def result(step: Step, record: type[R]) -> R | None:
        return study.result(step, record) if study.is_done(step) else None

    protocol, links = study.protocol, [study.chain.link(step) for step in STUDY_STEPS]
    data, test = result(Step.DATA, DataSummary), result(Step.TEST, TestResult)
    freezing, stress = result(Step.FREEZE, Freezing), result(Step.STRESS, Stress)
    board = result(Step.SELECT, Leaderboard)
    versions = [study.chain.manifest(step).versions for step in Step.TEST.needs if study.is_done(step)]
    groups = protocol.with_role("group") if protocol.new_groups or not protocol.time else []
    report = Report(
        name=protocol.name,
        task=protocol.task,
        target=protocol.target,
        unit=protocol.columns[protocol.target].unit,
        baseline=test.baseline if test else protocol.baseline.name,
        horizon=protocol.horizon,
        farthest=next(iter(protocol.horizons[1:]), None),
        answers=protocol.answers,
        new_groups=tuple(protocol.sources_of(groups)),
        rows=data.rows if data else None,
        test=_tested(test) if test else None,
        stress=stress.populations if stress else {},
        stress_pending=[] if stress else list(protocol.stress),
        superseded=[_superseded(old) for old in _other_tests(study, test)],
        runs=tuple(listed_runs(read_runs(study.folder))),
        selection=board.against(protocol.baseline.name) if board else None,
        freeze=freezing,
        declared=_declared(protocol, freezing, versions[-1] if versions else {}),
        plan=freezing.outlook if freezing else None,
        effects=_effects(study),
        audit=result(Step.AUDIT, AuditResult),
        data=data,
        steps={link.step: StepState(state=link.state, digest=link.digest) for link in links},
    )
    return worded(
        report.model_copy(update={"scope": scope_of(report, protocol.selection.metric, protocol.quantiles)})
    )


def worded(report: Report) -> Report:
    """The report with its verdict, worries and claim, all from one list of observations."""
    observations = observe(report)
    opening = filter(None, [verdict(report, observations), where_it_holds(report)])
    words = {
        "verdict": printable(" ".join(remark.text for remark in opening)),
        "worries": worries(observations),
        "claim": claim(report, observations),
    }
    return report.model_copy(update=words)


def _effects(study: Study) -> tuple[Effect, ...]:
    if study.is_done(Step.SELECT) and EFFECTS in study.chain.manifest(Step.SELECT).files:
        return study.parsed(Step.SELECT, EFFECTS, Effects.model_validate_json).curves
    return ()


def _tested(result: TestResult) -> Tested:
    receipt = result.receipt
    return Tested(**dict(result.evaluation), standing=receipt.standing, replay=receipt.replay, ledger=receipt)


def _other_tests(study: Study, current: TestResult | None) -> list[TestResult]:
    """The other intact results in the study's folder. A replay shares its ledger entry, and counts once."""
    stored = [chain.result(Step.TEST, TestResult) for chain in scored_chains(study)]
    by_entry = {result.receipt.entry: result for result in stored}
    return [old for entry, old in by_entry.items() if current is None or entry != current.receipt.entry]


def _superseded(result: TestResult) -> Superseded:
    receipt, headline = result.receipt, headline_of(result.evaluation)
    return Superseded(
        candidate=result.candidate, standing=receipt.standing, date=receipt.date, headline=headline
    )


def _declared(protocol: Protocol, freezing: Freezing | None, versions: dict[str, str]) -> Declared:
    data = protocol.data
    seeds = dict(data.seeds) if isinstance(data, Simulation) else {"split": data.seed}
    rival = protocol.rivals.get(protocol.test.baseline or "")
    is_outside = rival and not rival.candidate and freezing and freezing.has_outside_baseline
    return Declared(
        metric=protocol.selection.metric,
        baseline=f"the rival {protocol.test.baseline}" if is_outside else _baseline_in_words(protocol),
        inputs=tuple(protocol.features),
        exposure=protocol.exposure,
        after=tuple(protocol.with_role("after")),
        candidates={
            one.name: _settings(as_written(protocol, one), exclude={"name"}) for one in protocol.candidates
        },
        prediction_level=protocol.test.prediction_level,
        slices=protocol.test.slices,
        slices_by=protocol.test.slices_by or (),
        require=protocol.test.require,
        stress={name: _settings(one, exclude_defaults=True) for name, one in protocol.stress.items()},
        seeds=seeds | {"bootstrap": protocol.test.bootstrap.seed},
        versions=versions,
    )


def _settings(section: Any, **options: Any) -> dict[str, Any]:
    return section.model_dump(mode="json", by_alias=True, exclude_none=True, **options)


def _baseline_in_words(protocol: Protocol) -> str:
    """The baseline as words that complete "better than ...". A formula is described, and never quoted."""
    baseline = as_written(protocol, protocol.baseline)
    if isinstance(baseline, Median):
        centre = "the mean" if protocol.aims_at_mean else f"the {baseline.model}"
        centre = quantiles_in_words(protocol.quantiles) if protocol.quantiles else centre
        centre += " rate" if protocol.exposure else ""
        return f"{centre} by {listing(baseline.by)}" if baseline.by else f"always predicting {centre}"
    if not isinstance(baseline, Formula):
        return f"the model {baseline.name}"
    rule = parse(baseline.formula)
    while True:
        if isinstance(rule, ast.Call) and ast.unparse(rule.func) == "fill":
            rule = rule.args[0]  # which predicts wherever it is known
        elif isinstance(rule, ast.Name) and (formula := protocol.columns[rule.id].formula):
            rule = parse(formula)
        else:
            break
    call = as_look_back(rule)
    is_plain = call and call.nth == 1 and not call.by and getattr(call.operand, "id", None) == protocol.target
    if call and is_plain and call.function in _RULES:
        return _RULES[call.function].format(call.span and span_in_words(call.span))
    return f"the rule “{baseline.name}”"
