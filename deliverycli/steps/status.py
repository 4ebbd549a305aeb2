"""Show what is done, stale or altered, and the next command."""

from deliverycli.errors import ChainError, LedgerError
from deliverycli.ledger.records import Standing
from deliverycli.models.records import EXPLORATORY, UNTESTED, Refitting
from deliverycli.records import Record
from deliverycli.seal.live import find_live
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


class LiveStatus(Record):
    model: str
    untested: bool  # it is the tested model's refit
    date: str  # of its test
    standing: Standing
    folder: str


class Status(Record):
    name: str
    steps: tuple[StepStatus, ...]
    kept: tuple[str, ...]  # the folders of models that were scored and then replaced
    live: LiveStatus | None
    live_problem: str | None  # why the live model cannot be found, and what to do
    next: str | None


def run(study: Study) -> Status:
    steps = tuple(_step_status(study, step) for step in study.steps)
    kept = tuple(str(chain.root) for chain in kept_chains(study.folder))
    try:
        live, problem = _live(study), None
    except (ChainError, LedgerError) as failure:
        live, problem = None, str(failure)
    name, command = study.protocol.name, next_command(study)
    return Status(name=name, steps=steps, kept=kept, live=live, live_problem=problem, next=command)


def _step_status(study: Study, step: Step) -> StepStatus:
    link = study.chain.link(step)
    failure = failed_check(study, step) if link.state == "done" else None
    return StepStatus(
        step=step,
        state=link.state,
        reasons=link.reasons,
        failure=failure.message if failure else None,
        standing=_standing(study, step) if link.state == "done" else None,
        digest=link.digest,
    )


def _live(study: Study) -> LiveStatus | None:
    if (live := find_live(study)) is None:
        return None
    result = live.result
    return LiveStatus(
        model=result.candidate,
        untested=live.is_refit,
        date=result.receipt.date,
        standing=result.receipt.standing,
        folder=str(live.folder),
    )


def _standing(study: Study, step: Step) -> str | None:
    if step == Step.TEST:
        return study.result(step, TestResult).receipt.standing
    if step == Step.REFIT:
        return f"{UNTESTED}, {EXPLORATORY}" if study.result(step, Refitting).exploratory else UNTESTED
    return None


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
