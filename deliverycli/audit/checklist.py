"""Every check, and the audit that runs them."""

from collections.abc import Callable
from typing import NamedTuple, get_args

from deliverycli.audit import asked, copies, splits, values
from deliverycli.audit.evidence import Evidence, Findings, NothingToJudge
from deliverycli.audit.records import AuditResult, Finding, PassedCheck, Severity, SkippedCheck
from deliverycli.threads import in_threads, single_threaded


class Check(NamedTuple):
    run: Callable[[Evidence], Findings]  # its name is the check's name
    statement: str  # true when it finds nothing
    excusable: bool = True

    @property
    def name(self) -> str:
        return self.run.__name__


CHECKS = [
    Check(splits.unique_ids, "Every row has an id of its own.", excusable=False),
    Check(splits.disjoint_splits, "No id or group lies in two splits.", excusable=False),
    Check(splits.time_order, "Each split follows the one before in time.", excusable=False),
    Check(values.ranges, "Every value lies in its declared range.", excusable=False),
    Check(values.totals, "No row was found to sum up others."),
    Check(values.types, "Every value has its column's type."),
    Check(asked.open_questions, "No question is listed under answers.open.", excusable=False),
    Check(
        asked.target_leak, "No few features were found to rebuild the target. Partial leaks would not show."
    ),
    Check(asked.derived_from_target, "No feature was found to be made from targets."),
    Check(asked.hidden_groups, "No id or trait was found to group rows across the split."),
    Check(splits.missing_groups, "Nearly every row has a group."),
    Check(splits.group_spellings, "No group was found to cross the split under another spelling."),
    Check(asked.hidden_time_order, "No order was found along which later rows are markedly harder."),
    Check(copies.copied_rows, "No held-out row was found to be a copy of an earlier one."),
    Check(asked.near_copies, "No model was found to gain by recalling near copies across the split."),
    Check(asked.close_neighbours, "No model was found to gain by recalling neighbours in a clump or a path."),
    Check(values.placeholder_targets, "No common target was found to stand in for unknown ones."),
    Check(values.sentinel, "No extreme value recurs like a missing code."),
    Check(values.wild_targets, "No few targets lie far from all the others."),
    Check(values.strong_feature, "No other feature alone nearly orders the target."),
    Check(values.id_as_feature, "No feature looks like an id."),
    Check(splits.small_splits, f"Each split has {splits.FEWEST_UNITS} units or more."),
    Check(splits.groups_over_time, "No test row's group was seen earlier."),
    Check(splits.rows_left_out, "No row was left out."),
    Check(splits.drift, "Validation rows resemble training rows, column by column."),
    Check(splits.unseen_levels, "Few validation rows, if any, have a level that training lacks."),
    Check(values.case_variants, "No two levels differ only in case."),
    Check(values.empty_column, "Every feature has values in training."),
    Check(values.constant_column, "The target and every feature vary in training."),
    Check(values.stray_value, "No lone value lies far from the rest of a column without a range."),
    Check(values.new_gaps, "Held-out rows lack no values that training rows have."),
    Check(values.gaps, "No feature has missing values in training."),
    Check(copies.repeated_rows, "No row repeats another of its split."),
    Check(copies.conflicting_targets, "Training rows with the same features have the same target."),
    Check(values.after_columns, "No column is declared as known only after the prediction."),
    Check(values.units_and_ranges, "Every number that is read has a unit and a range."),
    Check(values.task_facts, "The task states its unit, moment, population, provenance and missingness."),
]


_WORTH_THREADS = 20_000  # rows; with fewer, the checks mostly wait for the interpreter's lock


def audit(evidence: Evidence) -> AuditResult:
    """Runs every check, and sorts the findings by severity."""

    def attempt(check: Check) -> list[Finding] | SkippedCheck:
        try:
            return list(check.run(evidence))
        except NothingToJudge as reason:
            return SkippedCheck(check=check.name, reason=str(reason))

    with single_threaded():
        outcomes = in_threads(attempt, CHECKS, evidence.jobs if len(evidence.train) >= _WORTH_THREADS else 1)
        limits = evidence.inquiry.limits
    findings, passed, skipped = [], [], []
    for check, found in zip(CHECKS, outcomes, strict=True):
        if isinstance(found, SkippedCheck):
            skipped.append(found)
        elif found:
            excuse = evidence.protocol.audit.accept.get(check.name) if check.excusable else None
            findings += [_answered(finding, check, excuse) for finding in found]
        else:
            passed.append(PassedCheck(check=check.name, statement=check.statement))
    return AuditResult(
        passed=all(finding.severity != "error" for finding in findings),
        findings=tuple(sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))),
        passed_checks=tuple(passed),
        skipped_checks=tuple(skipped),
        facts={key: fact for key, fact in evidence.protocol.task if fact},
        limits=limits,
    )


def _answered(finding: Finding, check: Check, excuse: str | None) -> Finding:
    """The finding under its check: one step less severe if accepted, or else saying how to accept it."""
    excuse = excuse or finding.accepted
    update = {"check": check.name, "accepted": excuse}
    if excuse:
        update["severity"] = "warning" if finding.severity == "error" else "note"
    elif finding.severity == "error" and check.excusable and check.run.__module__ != asked.__name__:
        accept = f'audit: {{accept: {{{check.name}: "your reason"}}}}'
        update["remedy"] = f"{finding.remedy} To go on as it is, say why: {accept}"
    return finding.model_copy(update=update)
