"""Running a step only when it may run and is not done, and running a whole study."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from deliverycli.audit.records import AuditResult
from deliverycli.errors import CheckFailed, SealError, UsageError
from deliverycli.kernels.first_run import FIRST_RUN
from deliverycli.ledger.records import Ruling
from deliverycli.models.records import Freezing
from deliverycli.models.runs import read_runs
from deliverycli.protocol.candidates import Median
from deliverycli.seal.records import TestResult, reserve_offer
from deliverycli.store.steps import STUDY_STEPS, Step
from deliverycli.store.study import Study
from deliverycli.wording import count, listing

MAX_DISCLOSURE = 2_000


@dataclass(frozen=True)
class Options:
    """What the command line says beside the protocol. None of it can move a number."""

    scheduler: str | None = None
    exploratory: bool = False
    disclosure: str | None = None
    release_rows: bool = False
    replayed: Study | None = None  # the original, in a reviewer's replay
    spares_rows: bool = False  # spends no test rows on the baseline against itself

    @property
    def is_replay(self) -> bool:
        """Whether this is a reviewer's replay, which leaves no note and stops at no reuse."""
        return self.replayed is not None

    @property
    def asked(self) -> Ruling:
        if self.exploratory:
            return Ruling(standing="exploratory", disclosure=self.disclosure)
        return Ruling(standing="qualified" if self.disclosure else "confirmatory", disclosure=self.disclosure)


class StepOutcome(NamedTuple):
    step: Step
    up_to_date: bool  # it did no work
    failure: CheckFailed | None


def disclosure_from(text: str | None) -> str | None:
    if text is None:
        return None
    # A terminal may hand over bytes that are no text, which JSON cannot hold.
    reason = " ".join(text.encode(errors="replace").decode().split())
    if not 0 < len(reason) <= MAX_DISCLOSURE:
        raise UsageError(
            f"--disclose needs a reason of 1 to {MAX_DISCLOSURE:,} characters, and has {len(reason):,}.",
            "Say why the test is still fair; the ledger and the claim quote it.",
        )
    return reason


def execute(study: Study, step: Step, options: Options) -> None:
    """Runs a step. Its module is imported only now, since one that is up to date needs no heavy library."""
    if step in (Step.AUDIT, Step.SELECT):
        FIRST_RUN.expect_fits(study.jobs)
    match step:
        case Step.DATA:
            from deliverycli.models.cache import forget_other_splits
            from deliverycli.steps import data

            data.run(study, options.asked.standing != "confirmatory", options.is_replay)
            forget_other_splits(study)
        case Step.AUDIT:
            from deliverycli.steps import audit

            audit.run(study)
        case Step.SELECT:
            from deliverycli.seal.looks import note_selection
            from deliverycli.steps import select

            select.run(study, options.scheduler, use_cache=not options.is_replay)
            if not options.is_replay:
                note_selection(study)
        case Step.FREEZE:
            from deliverycli.steps import freeze

            freeze.run(study, options.replayed)
        case Step.TEST:
            from deliverycli.steps import test

            objection = _baseline_won(study) if options.spares_rows else None
            test.run(study, options.asked, options.release_rows, objection)
        case Step.STRESS:
            from deliverycli.steps import stress

            stress.run(study, is_look=not options.is_replay)
        case Step.REPORT:
            from deliverycli.steps import report

            report.run(study)
        case Step.REFIT:
            from deliverycli.steps import refit

            refit.run(study)
    if step in (Step.SELECT, Step.FREEZE) and not options.is_replay:
        from deliverycli.seal.tried import note_run

        note_run(study, is_frozen=step == Step.FREEZE)


def ensure(study: Study, step: Step, options: Options) -> StepOutcome:
    """Runs the step unless it is done."""
    if not study.folder.exists():
        _check_ancestry(study, step)  # before the lock, which would create the folder
    study.query_again(step)
    up_to_date = _is_up_to_date(study, step, options)
    if not up_to_date:
        with study.locked():
            _check_ancestry(study, step)
            if not (up_to_date := _is_up_to_date(study, step, options)):
                _note_repair(study, step)
                execute(study, step, options)
    return StepOutcome(step, up_to_date, failed_check(study, step))


def run_study(study: Study, final: bool, options: Options) -> Iterator[StepOutcome]:
    """Runs each step up to freeze, or to the end if `final`, and then the report, even after a refusal."""
    steps = [step for step in study.steps if step in STUDY_STEPS] if final else Step.TEST.needs
    stop = None
    for step in steps:
        _refuse_altered(study)
        try:
            outcome = ensure(study, step, replace(options, spares_rows=True))
        except CheckFailed as objection:
            stop = objection
            break
        except SealError:
            if step == Step.TEST:
                ensure(study, Step.REPORT, options)
            raise
        yield outcome
        if outcome.failure and step == Step.AUDIT:
            break
    yield ensure(study, Step.REPORT, options)._replace(failure=stop)


def _baseline_won(study: Study) -> CheckFailed | None:
    """The objection to spending the test rows, if the selected model is the baseline itself."""
    frozen, protocol = study.result(Step.FREEZE, Freezing), study.protocol
    # A lone candidate was asked for and not selected, even if it repeats the default baseline.
    was_selected = len(protocol.candidates) > 1 and not frozen.has_outside_baseline
    if frozen.model != frozen.baseline and not (was_selected and protocol.repeats_the_baseline(frozen.model)):
        return None
    is_typical = isinstance(protocol.baseline, Median) and not (protocol.aims_at_mean or protocol.quantiles)
    totals = "If you want totals, or the target is mostly one value, add objective: mean. "
    return CheckFailed(
        f"no candidate beat the baseline, {frozen.baseline}, so the test rows were not spent on it.",
        f"Try other features or candidates. {totals if is_typical else ''}"
        f"To score the baseline itself: {study.command(Step.TEST)}",
    )


def failed_check(study: Study, step: Step) -> CheckFailed | None:
    """The failure that a finished step recorded, and repeats whenever it is asked."""
    if step == Step.AUDIT and (errors := study.result(step, AuditResult).errors):
        if all(finding.check == "open_questions" for finding in errors):
            return CheckFailed(
                f"the study waits for the answer to {count(len(errors), 'question')}: "
                f"{'; '.join(listing(finding.columns, most=4) for finding in errors)}.",
                f"Answer as the audit says, or add --assume careful to init. Then: {study.command('run')}",
            )
        checks = listing(dict.fromkeys(finding.check for finding in errors))
        return CheckFailed(
            f"the audit found {count(len(errors), 'error')}: {checks}.",
            f"Follow each remedy, then: {study.command('run')}",
        )
    if step == Step.TEST and not (test := study.result(step, TestResult).evaluation).passed:
        faults = [str(one) for one in test.incomplete]
        if failed := test.failed_requirements:
            faults.append(f"the test result does not meet {listing(line.condition for line in failed)}")
        offer = reserve_offer(study.protocol.data)
        return CheckFailed(
            f"{'; '.join(faults)}.",
            "The result stands, and this model does not go live. "
            + (
                f"For a better model, {offer}."
                if offer
                else "A better model needs new test rows, or is exploratory."
            ),
        )
    return None


def _is_up_to_date(study: Study, step: Step, options: Options) -> bool:
    if not study.is_done(step):
        return False
    # A custodian may release the rows of a test that is done, which replays it.
    if step == Step.TEST and options.release_rows:
        return study.result(step, TestResult).has_rows
    # Edits that were put back leave the chain as it was, and the history longer.
    if step == Step.REPORT and (listed := study.parsed(step, "report.json", json.loads).get("runs")):
        return all(run.number <= listed[-1]["number"] for run in read_runs(study.folder))
    # Until the test, another model may go live, which no file of the study would show.
    if step == Step.FREEZE and study.result(step, Freezing).previous and not study.is_done(Step.TEST):
        from deliverycli.seal.live import known_scorings
        from deliverycli.seal.rivals import is_previous_outdated

        return not is_previous_outdated(study, known_scorings(study))
    return True


def _check_ancestry(study: Study, step: Step) -> None:
    if step == Step.REPORT:
        _refuse_altered(study)
    for earlier in step.needs:
        study.require(earlier)
        if failure := failed_check(study, earlier):
            raise failure


def _refuse_altered(study: Study) -> None:
    """Raises `ChainError` for files that were changed by hand, which only their own step rewrites."""
    if _altered(study):
        with study.locked():  # another command may have been replacing a step
            if altered := _altered(study):
                raise study.chain_error(study.chain.link(altered))


def _altered(study: Study) -> Step | None:
    return next((step for step in STUDY_STEPS if study.chain.alone(step).state == "altered"), None)


def _note_repair(study: Study, step: Step) -> None:
    if (link := study.chain.alone(step)).state == "altered":
        study.progress.notice(f"Writing the {step} step again, since {link.reasons[0]}.")
