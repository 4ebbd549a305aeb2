"""Running a step only when it may run and is not done, and running a whole study."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any, NamedTuple

from deliverycli.audit.records import AuditResult
from deliverycli.errors import CheckFailed, SealError
from deliverycli.seal.records import TestResult
from deliverycli.store.steps import STUDY_STEPS, Step
from deliverycli.store.study import Study
from deliverycli.wording import count, listing


class Outcome(NamedTuple):
    step: Step
    up_to_date: bool  # it did no work
    failure: CheckFailed | None


def ensure(study: Study, step: Step, **options: Any) -> Outcome:
    """Runs the step unless it is done. `options` go to the step's own `run`."""
    if not study.folder.exists():
        _check_ancestry(study, step)  # before the lock, which would create the folder
    up_to_date = study.is_done(step)
    if not up_to_date:
        with study.locked():
            _check_ancestry(study, step)
            if not (up_to_date := study.is_done(step)):
                _note_repair(study, step)
                # Imported only now, since an up-to-date step needs no heavy library.
                import_module(f"deliverycli.steps.{step}").run(study, **options)
                if step == Step.SELECT:
                    import_module("deliverycli.steps.seal").note_selection(study)
    return Outcome(step, up_to_date, failed_check(study, step))


def run_study(study: Study, final: bool, options: dict[Step, dict[str, Any]]) -> Iterator[Outcome]:
    """Every step up to freeze, or to the end if `final`. A failed audit or a refused test is reported too."""
    steps = Step.TEST.needs + [Step.TEST] * final + [Step.STRESS] * (final and bool(study.protocol.stress))
    try:
        for step in steps:
            _refuse_altered(study)
            outcome = ensure(study, step, **options.get(step, {}))
            yield outcome
            if outcome.failure and step == Step.AUDIT:
                break
    except SealError:
        ensure(study, Step.REPORT)
        raise
    yield ensure(study, Step.REPORT)


def failed_check(study: Study, step: Step) -> CheckFailed | None:
    """The failure that a finished step recorded, and repeats whenever it is asked."""
    if step == Step.AUDIT and (errors := study.result(step, AuditResult).errors):
        checks = listing(dict.fromkeys(finding.check for finding in errors))
        return CheckFailed(
            f"the audit found {count(len(errors), 'error')}: {checks}.",
            f"Follow each remedy, then: {study.command('run')}",
        )
    if step == Step.TEST and (gates := study.result(step, TestResult).evaluation.failed_gates):
        return CheckFailed(
            f"the test result does not meet {listing(gate.condition for gate in gates)}.",
            "The result stands. A better model needs new test rows, or is exploratory.",
        )
    return None


def _check_ancestry(study: Study, step: Step) -> None:
    if step == Step.REPORT:
        _refuse_altered(study)
    for earlier in step.needs:
        study.require(earlier)
        if failure := failed_check(study, earlier):
            raise failure


def _refuse_altered(study: Study) -> None:
    """Only a step's own command writes over files that were changed by hand."""
    if _altered(study):
        with study.locked():  # another command may have been replacing a step
            if altered := _altered(study):
                raise study.chain_error(study.chain.link(altered))


def _altered(study: Study) -> Step | None:
    return next((step for step in STUDY_STEPS if study.chain.alone(step).state == "altered"), None)


def _note_repair(study: Study, step: Step) -> None:
    if (link := study.chain.alone(step)).state == "altered":
        study.progress.notice(f"Writing the {step} step again, since {link.reasons[0]}.")
