"""What `verify` found."""

from typing import Literal

from deliverycli.errors import ChainError, Failure, LedgerError
from deliverycli.ledger.records import Receipt
from deliverycli.records import Record, stored_as


class Check(Record):
    subject: str
    state: Literal["ok", "note", "failed"]
    details: tuple[str, ...] = ()
    remedy: str | None = None
    blames_ledger: bool = False

    @classmethod
    def failing(cls, subject: str, failure: Failure) -> "Check":
        details = tuple(line.strip() for line in failure.message.splitlines())
        blames_ledger = isinstance(failure, LedgerError)
        return cls(
            subject=subject, state="failed", details=details, remedy=failure.hint, blames_ledger=blames_ledger
        )


class Verification(Record):
    checks: tuple[Check, ...]
    receipt: Receipt | None = stored_as("standing")  # of the current test result

    @property
    def failure(self) -> Failure | None:
        """For the first check that failed."""
        for check in self.checks:
            if check.state == "failed":
                kind = LedgerError if check.blames_ledger else ChainError
                return kind("\n  ".join(check.details), check.remedy or "")
        return None
