"""Every check, and the audit that runs them."""

from collections.abc import Callable
from typing import NamedTuple, get_args

from deliverycli.audit import copies, dependence, leaks, made_up, splits, totals, values
from deliverycli.audit.evidence import Evidence, Findings, NothingToJudge
from deliverycli.audit.records import AuditResult, Finding, PassedCheck, Severity, SkippedCheck
from deliverycli.profiling.statistics import single_threaded
from deliverycli.threads import in_threads


class Check(NamedTuple):
    run: Callable[[Evidence], Findings]  # its name is the check's name
    statement: str  # true when it finds nothing
    excusable: bool = True
    unless: tuple[str, ...] = ()  # checks whose errors name the cause of what this one would find

    @property
    def name(self) -> str:
        return self.run.__name__


CHECKS = [
    Check(splits.unique_ids, "Every row has an id of its own.", excusable=False),
    Check(splits.disjoint_splits, "No id or group lies in two splits.", excusable=False),
    Check(splits.time_order, "Each split follows the one before in time.", excusable=False),
    Check(values.ranges, "Every value lies in its declared range.", excusable=False),
    Check(totals.totals, "No row was found to sum up others."),
    Check(values.types, "Every value has its column's type."),
    Check(
        leaks.target_leak, "No sum or product of features rebuilds the target. Partial leaks would not show."
    ),
    Check(leaks.derived_from_target, "No feature was found to come from a category's or later targets."),
    Check(dependence.hidden_groups, "No column was found to group rows across the split."),
    Check(splits.missing_groups, "Nearly every row has a group."),
    Check(dependence.group_spellings, "No group was found to cross the split under another spelling."),
    Check(dependence.hidden_time_order, "Later rows are not markedly harder to predict than random ones."),
    Check(copies.copied_rows, "No held-out row was found to be a copy of an earlier one."),
    Check(copies.near_copies, "No model was found to gain by recalling near copies across the split."),
    Check(
        dependence.close_neighbours,
        "No model was found to gain by recalling neighbours in a clump or along a path.",
        unless=("hidden_groups", "group_spellings", "hidden_time_order", "copied_rows", "near_copies"),
    ),
    Check(made_up.placeholder_targets, "No common target was found to stand in for unknown ones."),
    Check(values.sentinel, "No extreme value recurs like a mark for a gap."),
    Check(values.wild_targets, "No few targets lie far from all the others."),
    Check(leaks.strong_feature, "No other feature alone nearly orders the target."),
    Check(leaks.id_as_feature, "No feature looks like an id."),
    Check(splits.small_splits, f"Each split has {splits.FEWEST_UNITS} units or more."),
    Check(splits.groups_over_time, "No test row's group was seen earlier."),
    Check(splits.rows_left_out, "No row was left out."),
    Check(splits.drift, "Validation rows resemble training rows, column by column."),
    Check(splits.unseen_levels, "Few validation rows, if any, have a level that training lacks."),
    Check(values.case_variants, "No two levels differ only in case."),
    Check(values.empty_column, "Every feature has values in training."),
    Check(values.constant_column, "The target and every feature vary in training."),
    Check(values.stray_value, "No lone value lies far from the rest of a column without a range."),
    Check(values.new_gaps, "Held-out rows have no gaps of a kind that training lacks."),
    Check(values.gaps, "No feature has gaps in training."),
    Check(copies.repeated_rows, "No row repeats another of its split."),
    Check(copies.conflicting_targets, "Training rows with the same features have the same target."),
    Check(values.after_columns, "No column is declared as known only after the prediction."),
    Check(values.units_and_ranges, "Every number that is read has a unit and a range."),
    Check(values.task_facts, "The task states its unit, moment, population, provenance and missingness."),
]


_WORTH_THREADS = 20_000  # rows; with fewer, the checks mostly wait for the interpreter's lock


def audit(evidence: Evidence, jobs: int = 1) -> AuditResult:
    def attempt(check: Check) -> list[Finding] | SkippedCheck:
        try:
            return list(check.run(evidence))
        except NothingToJudge as reason:
            return SkippedCheck(check=check.name, reason=str(reason))

    with single_threaded():
        outcomes = in_threads(attempt, CHECKS, jobs if len(evidence.train) >= _WORTH_THREADS else 1)
    findings, passed, skipped = [], [], []
    failed = set()
    for check, found in zip(CHECKS, outcomes, strict=True):
        if isinstance(found, SkippedCheck):
            skipped.append(found)
        elif causes := [name for name in check.unless if name in failed]:
            skipped.append(SkippedCheck(check=check.name, reason=f"{causes[0]} has found the same"))
        elif found:
            excuse = evidence.protocol.audit.accept.get(check.name) if check.excusable else None
            findings += [_answered(finding, check, excuse) for finding in found]
            if excuse or any(finding.severity == "error" for finding in found):
                failed.add(check.name)
        else:
            passed.append(PassedCheck(check=check.name, statement=check.statement))
    return AuditResult(
        passed=all(finding.severity != "error" for finding in findings),
        findings=tuple(sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))),
        passed_checks=tuple(passed),
        skipped_checks=tuple(skipped),
        facts={key: fact for key, fact in evidence.protocol.task if fact},
    )


def _answered(finding: Finding, check: Check, excuse: str | None) -> Finding:
    """An excuse lowers the severity by one step; an error without one says how to give it."""
    update = {"check": check.name, "accepted": excuse}
    if excuse:
        update["severity"] = "warning" if finding.severity == "error" else "note"
    elif finding.severity == "error" and check.excusable:
        accept = f'audit: {{accept: {{{check.name}: "your reason"}}}}'
        update["remedy"] = f"{finding.remedy} To go on as it is, say why: {accept}"
    return finding.model_copy(update=update)
