"""Show what is done, stale or altered, and the next command."""

from deliverycli.models.records import UNTESTED
from deliverycli.records import Record
from deliverycli.seal.records import TestResult
from deliverycli.steps.runner import failed_check
from deliverycli.store.archive import kept_chains
from deliverycli.store.chain import State
from deliverycli.store.steps import Step
from deliverycli.store.study import Study


class StepStatus(Record):
    step: Step
    state: State
    reasons: tuple[str, ...]
    failure: str | None  # of a check that the step ran
    standing: str | None  # of the test, or of the refit
    digest: str | None


class Status(Record):
    name: str
    steps: tuple[StepStatus, ...]
    kept: tuple[str, ...]  # the folders of models that were scored and then replaced
    next: str | None


def run(study: Study) -> Status:
    steps = []
    for step in study.steps:
        link = study.chain.link(step)
        failure = failed_check(study, step) if link.state == "done" else None
        steps.append(
            StepStatus(
                step=step,
                state=link.state,
                reasons=link.reasons,
                failure=failure.message if failure else None,
                standing=_standing(study, step) if link.state == "done" else None,
                digest=link.digest,
            )
        )
    kept = tuple(str(chain.root) for chain in kept_chains(study.folder))
    return Status(name=study.protocol.name, steps=tuple(steps), kept=kept, next=next_command(study))


def _standing(study: Study, step: Step) -> str | None:
    if step == Step.TEST:
        return study.result(step, TestResult).receipt.standing
    return UNTESTED if step == Step.REFIT else None


def next_command(study: Study) -> str | None:
    """The first step that is not done. After a failed audit the next thing is an edit, not a command."""
    for step in study.steps:
        if step == Step.REFIT and failed_check(study, Step.TEST):
            return None
        if not study.is_done(step):
            return study.command(step)
        if step == Step.AUDIT and failed_check(study, step):
            return None
    return None
