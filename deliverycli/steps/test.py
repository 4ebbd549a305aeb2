"""Claim the test rows in the ledger, then open and score them."""

from deliverycli.errors import Failure
from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.metrics import score
from deliverycli.evaluation.records import Evaluation
from deliverycli.ledger.entries import Scoring
from deliverycli.ledger.local_state import declared_label, refuse_throwaway_ledger
from deliverycli.ledger.records import Headline, Receipt, Ruling
from deliverycli.models.records import Freezing
from deliverycli.models.scoring import Predicted
from deliverycli.seal.claim import Claimant
from deliverycli.seal.custody.age import is_ssh_key
from deliverycli.seal.custody.statement import SIGNATURE, STATEMENT, sign, statement_of
from deliverycli.seal.custody.withholding import withheld
from deliverycli.seal.looks import note_selection
from deliverycli.seal.procedure import rehearse
from deliverycli.seal.records import CLAIM_ENTRY, RESULT_ENTRY, TestResult, headline_of
from deliverycli.seal.rivals import check_rivals
from deliverycli.seal.sealed_rows import open_sealed
from deliverycli.seal.tried import note_tried
from deliverycli.store.row_numbers import load_row_numbers
from deliverycli.store.steps import Step
from deliverycli.store.study import Study


def run(
    study: Study, asked: Ruling, release_rows: bool = False, objection: Failure | None = None
) -> TestResult:
    refuse_throwaway_ledger(study)
    # They may have run on another machine.
    note_selection(study)
    note_tried(study, is_frozen=True)
    with study.progress.task("Rehearsing on validation rows"):
        claimant = Claimant(study, rehearse(study))
        check_rivals(study)
        signer = study.key if study.key and is_ssh_key(study.key) else None
        if signer:
            sign(b"", signer)

    # The claim comes first, so that a crash buys no second look.
    with study.progress.task("Claiming the test rows"):
        scoring = claimant.claim(asked, objection)
    with study.progress.task("Scoring the test rows"):
        rows = open_sealed(study, scoring.claim, claimant.procedure_as_in(scoring.claim))
        predicted = Predicted.of_test_rows(study, rows)
        evaluation, headline = evaluate_claim(study, scoring, predicted)
    has_rows = release_rows or not study.has_custodian
    if not has_rows:
        evaluation = withheld(study, scoring.claim, evaluation, predicted)
    result_entry = claimant.record(scoring, headline, evaluation)

    receipt = Receipt(
        **dict(scoring.claim.ruling),
        replay=scoring.headline is not None,
        date=scoring.claim.date,
        entry=scoring.entry.digest,
        ledger=declared_label(study),
    )
    freezing = study.result(Step.FREEZE, Freezing)
    result = TestResult(
        receipt=receipt,
        candidate=freezing.model,
        baseline=freezing.baseline,
        evaluation=evaluation,
        has_rows=has_rows,
    )
    with study.publish(Step.TEST) as output:
        if has_rows:
            predicted.write(study.protocol, output, load_row_numbers(study, "test"))
        output.write(CLAIM_ENTRY, scoring.entry.content)
        output.write(RESULT_ENTRY, result_entry.content)
        output.result(result)
        if study.has_custodian:
            output.write(STATEMENT, statement := statement_of(study.chain, result.to_json()))
            if signer:
                output.write(SIGNATURE, sign(statement, signer))
    return result


def evaluate_claim(study: Study, scoring: Scoring, predicted: Predicted) -> tuple[Evaluation, Headline]:
    """The test's evaluation, and the headline that must agree with any in the ledger.

    If the previous model's files are lost, the evaluation is the ledger's, and only the score is computed.
    """
    if not study.result(Step.FREEZE, Freezing).recorded_rival:
        evaluation = predicted.evaluate(study)
        return evaluation, headline_of(evaluation)
    assert scoring.result and scoring.result.previous, "freeze found the record there"
    protocol, recorded = study.protocol, scoring.result.previous.evaluation
    loss = Loss.of(protocol, predicted.rows.frame)
    own = score(recorded.metric, predicted.observed(protocol), predicted.outputs, loss)
    return recorded, headline_of(recorded).model_copy(update={"model": own})
