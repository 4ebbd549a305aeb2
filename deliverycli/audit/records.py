"""What an audit found."""

from typing import Literal

from deliverycli.records import Record

Severity = Literal["error", "warning", "note"]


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

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]
