"""The results that a study has recorded so far, as one report. It loads no heavy library."""

from deliverycli.audit.records import AuditResult
from deliverycli.data.records import DataSummary
from deliverycli.evaluation.records import Effect, Effects, Stress
from deliverycli.models.records import EFFECTS, Freezing, Leaderboard
from deliverycli.report.claim import claim
from deliverycli.report.declared import declared_in
from deliverycli.report.phrases import printable
from deliverycli.report.records import Report, StepState, Superseded, Tested
from deliverycli.report.scope import scope_of, where_it_holds
from deliverycli.report.verdict import verdict
from deliverycli.report.worries import worries
from deliverycli.seal.records import TestResult, headline_of
from deliverycli.seal.results import scored_chains
from deliverycli.store.chain import R
from deliverycli.store.steps import STUDY_STEPS, Step
from deliverycli.store.study import Study


def gather(study: Study) -> Report:
    """All of report.json but `validation` and the exploratory slices, which take computing."""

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
        answers=protocol.answers,
        new_groups=tuple(protocol.sources_of(groups)),
        rows=data.rows if data else None,
        test=_tested(test) if test else None,
        stress=stress.populations if stress else {},
        stress_pending=[] if stress else list(protocol.stress),
        superseded=[_superseded(old) for old in _other_tests(study, test)],
        selection=board.against(protocol.baseline.name) if board else None,
        freeze=freezing,
        declared=declared_in(protocol, freezing, versions[-1] if versions else {}),
        plan=freezing.outlook if freezing else None,
        effects=_effects(study),
        audit=result(Step.AUDIT, AuditResult),
        data=data,
        steps={link.step: StepState(state=link.state, digest=link.digest) for link in links},
    )
    return worded(report.model_copy(update={"scope": scope_of(report, protocol.selection.metric)}))


def worded(report: Report) -> Report:
    """With its results put in words."""
    words = {
        "verdict": printable(
            " ".join(each.text for each in (verdict(report), where_it_holds(report)) if each)
        ),
        "worries": tuple(worries(report)),
        "claim": claim(report),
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
