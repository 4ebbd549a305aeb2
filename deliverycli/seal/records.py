"""What the test step records, and what a custodian's seal does."""

from typing import Any, Literal

from deliverycli.data.records import DataSummary
from deliverycli.evaluation.records import MEDIAN, Evaluation
from deliverycli.ledger.records import Headline, Receipt
from deliverycli.protocol.sources import DataSource
from deliverycli.records import Record, stored_as

CLAIM_ENTRY = "ledger-claim.json"
RESULT_ENTRY = "ledger-result.json"
ENCRYPTED = "test.sealed.age"
SEAL_RECORD = "seal.json"
FEWEST_SHOWN = 20  # rows behind any figure that goes back from a custodian


class SealRecord(Record):
    """A custodian's terms, kept in the open for the analyst and again inside the encrypted file."""

    format: Literal[2] = 2
    key: str  # the custodian's public one
    terms: dict[str, Any]
    after: tuple[str, ...]  # columns that no model may draw on
    ledger: dict[str, str] | None  # a shared one, which the test must use too
    summary: DataSummary


class TestResult(Record):
    receipt: Receipt = stored_as("standing")
    candidate: str
    baseline: str
    evaluation: Evaluation
    has_rows: bool = True  # false where a custodian kept the single rows back

    @property
    def can_go_live(self) -> bool:
        return self.evaluation.passed and self.receipt.standing != "exploratory"


def reserve_offer(data: DataSource) -> str | None:
    """How to move on to the reserve, as a clause; None unless the study has one left."""
    if not data.reserve or data.round:
        return None
    if getattr(data, "seal", None):
        return "ask the custodian to seal the reserve, with data.round: 2"
    return "test on the reserve, with data.round: 2"


def headline_of(evaluation: Evaluation) -> Headline:
    metric = evaluation.metric
    rivals = {
        name: (one.model[metric], one.improvement.low)
        for name, one in evaluation.compare.items()
        if name != MEDIAN
    }
    return Headline(
        metric=metric,
        model=evaluation.model[metric],
        baseline=evaluation.baseline[metric],
        n=evaluation.n,
        improvement_low=evaluation.improvement.low,
        compare=rivals or None,
    )


class Handover(Record):
    """What `seal` wrote."""

    protocol: str
    rows: dict[str, int]
    key: str
    digest: str  # of the encrypted rows


class BlindExport(Record):
    """What `export --blind` wrote."""

    folder: str
    rows: dict[str, int]  # by file
    inputs: tuple[str, ...]
