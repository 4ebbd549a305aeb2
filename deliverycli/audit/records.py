"""What an audit found."""

from typing import Literal

from deliverycli.models.limits import Limit as Limit
from deliverycli.protocol.schema import QuestionKind
from deliverycli.records import Record

Severity = Literal["error", "warning", "note"]


class Question(Record):
    """Something that no file can tell, and that moves the result."""

    kind: QuestionKind
    columns: tuple[str, ...]
    open: bool  # the study waits for the answer
    text: str  # what was measured, then the question
    careful: tuple[str, ...]  # the arguments of `init` that give this answer
    plain: tuple[str, ...]


class Finding(Record):
    check: str
    severity: Severity  # an error that the user accepted is recorded as a warning
    columns: tuple[str, ...]
    message: str
    remedy: str
    accepted: str | None = None  # the user's reason for going on


class PassedCheck(Record):
    check: str
    statement: str  # what the check looked for and did not find


class SkippedCheck(Record):
    check: str
    reason: str


class AuditResult(Record):
    passed: bool  # no finding is an error
    findings: tuple[Finding, ...]  # errors first
    passed_checks: tuple[PassedCheck, ...]
    skipped_checks: tuple[SkippedCheck, ...]  # had nothing to judge, so they count as neither
    facts: dict[str, str]  # the entries of the protocol's `task` that the user stated
    limits: tuple[Limit, ...] = ()

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]
