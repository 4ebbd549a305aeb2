"""Claim the test rows in the ledger, then open and score them."""

import os
import secrets

from deliverycli.errors import UsageError
from deliverycli.ledger.clerk import Clerk
from deliverycli.ledger.entries import Claim, Procedure, now
from deliverycli.ledger.home import declared_label, refuse_passing_ledger
from deliverycli.ledger.matching import Matcher
from deliverycli.ledger.records import Receipt, Ruling
from deliverycli.ledger.rule import Request
from deliverycli.models.records import Freezing
from deliverycli.models.scoring import Predicted
from deliverycli.protocol.sources import Files
from deliverycli.seal.records import CLAIM_ENTRY, RESULT_ENTRY, TestResult, headline_of
from deliverycli.seal.results import kept_entries
from deliverycli.steps.rehearsal import rehearse
from deliverycli.steps.seal import load_fingerprints, note_selection
from deliverycli.store.hashing import sha256
from deliverycli.store.splits import load_sealed
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

MAX_DISCLOSURE = 2_000


def run(study: Study, exploratory: bool = False, disclose: str | None = None) -> TestResult:
    asked = _asked_for(exploratory, disclose)
    refuse_passing_ledger(study)
    note_selection(study)  # it may have run on another machine
    clerk, matcher = Clerk(study, kept_entries(study)), Matcher(load_fingerprints(study))
    with study.progress.task("Rehearsing on validation rows"):
        procedure = rehearse(study)

    # The claim comes first, so that a crash buys no second look.
    with study.progress.task("Claiming the test rows"):
        scoring = clerk.claim(_request(study, procedure, asked), matcher)
    with study.progress.task("Scoring the test rows"):
        opened = Predicted.of(study, load_sealed(study))
        evaluation = opened.evaluate(study)
    headline = headline_of(evaluation)
    if scoring.headline and not scoring.headline.agrees_with(headline):
        # The rehearsal took this for a replay, and it is another model after all.
        probes = (*procedure.probes, headline.model or 0.0)
        scoring = clerk.claim(
            _request(study, procedure.model_copy(update={"probes": probes}), asked), matcher
        )
    result_entry = clerk.record(scoring, headline)

    receipt = Receipt(
        **dict(scoring.claim.verdict),
        replay=scoring.headline is not None,
        date=scoring.claim.date,
        entry=scoring.entry.digest,
        ledger=declared_label(study),
    )
    freezing = study.result(Step.FREEZE, Freezing)
    result = TestResult(
        receipt=receipt, candidate=freezing.model, baseline=freezing.baseline, evaluation=evaluation
    )
    with study.publish(Step.TEST) as output:
        opened.write(study.protocol, output)
        output.write(CLAIM_ENTRY, scoring.entry.content)
        output.write(RESULT_ENTRY, result_entry.content)
        output.result(result)
    return result


def _asked_for(exploratory: bool, disclose: str | None) -> Ruling:
    # A terminal may hand over bytes that are no text, which JSON cannot hold.
    reason = disclose and " ".join(disclose.encode(errors="replace").decode().split())
    if reason is not None and not 0 < len(reason) <= MAX_DISCLOSURE:
        raise UsageError(
            f"--disclose needs a reason of 1 to {MAX_DISCLOSURE:,} characters, and has {len(reason):,}.",
            "Say why the test is still fair; the ledger and the claim quote it.",
        )
    return Ruling(
        standing="exploratory" if exploratory else "qualified" if reason else "confirmatory",
        disclosure=reason,
    )


def _request(study: Study, procedure: Procedure, asked: Ruling) -> Request:
    data = study.protocol.data
    claim = Claim(
        date=now(),
        nonce=secrets.token_hex(16),
        study=study.protocol.name,
        candidate=study.result(Step.FREEZE, Freezing).model,
        source=sha256(os.fsencode((study.base / data.path).resolve())) if isinstance(data, Files) else None,
        procedure=procedure,
        verdict=asked,
        subject=load_fingerprints(study).subject,
    )
    return Request(claim, study.command(Step.TEST))
