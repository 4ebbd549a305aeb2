"""What the test step records, and the ledger's entries that it keeps beside that."""

from deliverycli.evaluation.records import Evaluation
from deliverycli.ledger.records import Headline, Receipt
from deliverycli.records import Record, stored_as

CLAIM_ENTRY, RESULT_ENTRY = "ledger-claim.json", "ledger-result.json"


class TestResult(Record):
    receipt: Receipt = stored_as("standing")
    candidate: str
    baseline: str
    evaluation: Evaluation


def headline_of(evaluation: Evaluation) -> Headline:
    return Headline(
        metric=evaluation.metric,
        model=evaluation.model[evaluation.metric],
        baseline=evaluation.baseline[evaluation.metric],
        n=evaluation.n,
        improvement_low=evaluation.improvement.low,
    )
