"""Check a study's hashes, and each of its test results against the ledger."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import Field

from deliverycli.errors import ChainError, Failure, LedgerError
from deliverycli.ledger.entries import Entry, scorings
from deliverycli.ledger.local_state import LocalState, is_shared
from deliverycli.ledger.records import Claim, Receipt, Result, Ruling
from deliverycli.models.records import UNTESTED, Freezing
from deliverycli.records import Record, stored_as
from deliverycli.seal.binding import code_digest, code_files, files_digest, plan_digests
from deliverycli.seal.custody.statement import check_statement
from deliverycli.seal.records import TestResult, headline_of
from deliverycli.seal.results import claim_in, entries_in, scored_chains
from deliverycli.store.archive import BESIDE_TEST, kept_chains
from deliverycli.store.chain import RESTORE, Chain
from deliverycli.store.manifest import FORMAT, RESULT
from deliverycli.store.steps import Step
from deliverycli.store.study import Study
from deliverycli.wording import count


class Verified(Record):
    """What was found of one step, file or entry."""

    subject: str
    state: Literal["ok", "note", "failed"]
    details: tuple[str, ...] = ()
    hint: str | None = Field(default=None, serialization_alias="remedy")
    blames_ledger: bool = False

    @classmethod
    def failing(cls, subject: str, failure: Failure) -> "Verified":
        details = tuple(line.strip() for line in failure.message.splitlines())
        blames_ledger = isinstance(failure, LedgerError)
        return cls(
            subject=subject, state="failed", details=details, hint=failure.hint, blames_ledger=blames_ledger
        )


class Verification(Record):
    checks: tuple[Verified, ...]
    receipt: Receipt | None = stored_as("standing")  # of the current test result

    @property
    def failure(self) -> Failure | None:
        """The failure of the first check that failed, if any did."""
        for check in self.checks:
            if check.state == "failed":
                kind = LedgerError if check.blames_ledger else ChainError
                return kind("\n  ".join(check.details), check.hint or "")
        return None


def run(study: Study, replay: bool = False, signers: Path | None = None) -> Verification:
    checks = [*_steps(study), *_absent_sources(study), *map(_kept_chain, kept_chains(study.folder))]
    checks += [*_ledger(study), *_statement(study, signers)]
    if replay and not any(check.state == "failed" for check in checks):
        # Imported only now, as it alone needs the heavy libraries.
        from deliverycli.steps.replay import replay as replayed

        checks += [
            Verified(subject=f"replay {step}", state=state, details=details, hint=hint)
            for step, state, details, hint in replayed(study)
        ]
    receipt = study.result(Step.TEST, TestResult).receipt if study.is_done(Step.TEST) else None
    return Verification(checks=tuple(checks), receipt=receipt)


def _steps(study: Study) -> Iterator[Verified]:
    """Checks each step's hashes. One that was never run is no fault, unless it is the first."""
    for step in study.steps:
        link = study.chain.link(step)
        if link.state == "done":
            said = UNTESTED if step == Step.REFIT else study.chain.manifest(step).digest
            yield Verified(subject=step, state="ok", details=(said,))
        elif link.state == "stale" and _may_be_stale(study, step):
            yield Verified(subject=step, state="note", details=("is stale", *link.reasons))
        elif link.state != "missing" or step == Step.DATA:
            yield Verified.failing(step, study.chain_error(link))
        else:
            yield Verified(subject=step, state="note", details=("has not been run",))


def _may_be_stale(study: Study, step: Step) -> bool:
    """Whether being stale is no fault: for a report, a refit, or the stress of a replaced model."""
    return step in (Step.REPORT, Step.REFIT) or (
        step == Step.STRESS and study.chain.alone(step).state == "done"
    )


def _absent_sources(study: Study) -> Iterator[Verified]:
    manifests = (manifest for step in Step if (manifest := study.chain.alone(step).manifest))
    for source in dict.fromkeys(source for manifest in manifests for source in manifest.sources):
        if not study.has_source(source):
            yield Verified(subject=source, state="note", details=("is not here, so it was not compared",))


def _kept_chain(chain: Chain) -> Verified:
    subject = _name_of(chain)
    for step in (*Step.TEST.needs, Step.TEST, *BESIDE_TEST):
        link = chain.link(step)
        if link.state != "done" and not (link.state == "missing" and step in BESIDE_TEST):
            problem = "\n".join([f"the {step} step in {chain.root} is {link.state}.", *link.reasons])
            return Verified.failing(subject, ChainError(problem, RESTORE))
    return Verified(subject=subject, state="ok", details=(chain.manifest(Step.TEST).digest,))


def _name_of(chain: Chain) -> str:
    return "/".join(chain.root.parts[-2:])


def _statement(study: Study, signers: Path | None) -> Iterator[Verified]:
    is_scored = study.is_done(Step.TEST)
    try:
        if signers and not is_scored:
            study.require(Step.TEST)
        if is_scored and (signers or study.has_custodian):
            yield Verified(subject="statement", state="ok", details=(check_statement(study.chain, signers),))
    except ChainError as failure:
        yield Verified.failing("statement", failure)


def _ledger(study: Study) -> Iterator[Verified]:
    if not (chains := scored_chains(study)):
        return
    state = LocalState()
    try:
        entries = state.read(study, state.log(study))
    except LedgerError as failure:
        yield Verified.failing("ledger", failure)
        return
    for chain in chains:
        is_current = chain is study.chain
        subject = "ledger" if is_current else f"ledger, {_name_of(chain)}"
        try:
            checked = _entry_check(subject, chain, entries, must_hold=is_current and is_shared(study))
            _check_binding(study, chain)
            yield checked
        except Failure as failure:
            yield Verified.failing(subject, failure)
    yield from _other_results(study, chains, entries)


def _entry_check(subject: str, chain: Chain, ledger: list[Entry], must_hold: bool) -> Verified:
    """Checks that a stored result is the one in its entries, and that the ledger holds those."""
    claim, result = own = entries_in(chain)
    stored = chain.result(Step.TEST, TestResult)
    if not _agree(stored, claim, result):
        raise ChainError(
            f"{chain.root / Step.TEST / RESULT} is not the result that the ledger recorded.", RESTORE
        )
    said = f"entry {claim.digest[:12]} of {stored.receipt.date}, {stored.receipt.standing}"
    if {entry.digest for entry in own} <= {entry.digest for entry in ledger}:
        return Verified(subject=subject, state="ok", details=(said,))
    if must_hold or (ledger and ledger[0].digest == claim.ledger):
        raise LedgerError(
            f"the ledger does not hold this study's result ({said}).",
            "Find out whether the ledger was rewound or replaced, or the study's copy was altered.",
        )
    elsewhere = (
        f"was written to a ledger that is not here ({stored.receipt.ledger}), so only its copy was checked"
    )
    return Verified(subject=subject, state="note", details=(said, elsewhere))


def _check_binding(study: Study, chain: Chain) -> None:
    """Raises `ChainError` unless the plan, code and model beside a result are those of its claim."""
    if chain.link(Step.TEST).state != "done":
        return
    claimed, is_current = claim_in(chain).procedure, chain is study.chain
    changed = [
        f"its `{name}` differs"
        for name, digest in plan_digests(chain).items()
        if claimed.settings.get(name) != digest
    ]
    # The claim's digest of the code covers that of every rival, so it cannot be made without one of them.
    is_whole = is_current and not chain.result(Step.FREEZE, Freezing).recorded_rival
    has_code = is_whole and all((study.base / name).is_file() for name in code_files(chain))
    if claimed.code and has_code and claimed.code != code_digest(chain, study.base):
        changed.append("its estimator's code or files differ")
    if not changed and claimed.files not in (None, files_digest(chain)):
        # Another machine may have written other bytes; then the predictions must be the same.
        if is_current:
            from deliverycli.steps.replay import model_differences

            changed = model_differences(study)
        elif not chain.result(Step.TEST, TestResult).receipt.replay:
            changed = ["its files differ"]
    if changed:
        problem = f"the frozen model in {chain.root} is not the one that the ledger's claim names."
        raise ChainError("\n".join([problem, *changed]), RESTORE)


def _agree(stored: TestResult, claim: Entry, result: Entry) -> bool:
    receipt = stored.receipt
    return (
        isinstance(claim.body, Claim)
        and isinstance(result.body, Result)
        and (receipt.entry, receipt.date) == (claim.digest, claim.body.date)
        and (stored.candidate, result.body.claim) == (claim.body.candidate, claim.body.nonce)
        and all(getattr(receipt, name) == getattr(claim.body.ruling, name) for name in Ruling.model_fields)
        and result.body.headline.agrees_with(
            headline_of(stored.evaluation), with_intervals=result.format == FORMAT or not receipt.replay
        )
    )


def _other_results(study: Study, chains: list[Chain], ledger: list[Entry]) -> Iterator[Verified]:
    """Notes the study's results in the ledger that its folder does not show."""
    bodies = (entry.body for chain in chains for entry in entries_in(chain))
    shown = {body.nonce for body in bodies if isinstance(body, Claim)}
    claims = (scoring.claim for scoring in scorings(ledger))
    if others := sum(claim.study == study.protocol.name and claim.nonce not in shown for claim in claims):
        detail = f"holds {count(others, 'other result')} of this study: {study.command('ledger show')}"
        yield Verified(subject="ledger", state="note", details=(detail,))
