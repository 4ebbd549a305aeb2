"""Checks the rows against the task, before any model is compared."""

from deliverycli.audit.checklist import CHECKS, audit
from deliverycli.audit.evidence import Evidence
from deliverycli.audit.records import AuditResult
from deliverycli.errors import ProtocolError
from deliverycli.store.splits import load_positions, load_split, load_summary, load_unlisted
from deliverycli.store.steps import Step
from deliverycli.store.study import Study
from deliverycli.wording import did_you_mean, listing


def run(study: Study) -> AuditResult:
    """Publishes a failed audit too, so that running again repeats its findings."""
    _check_accepted_names(study)
    train, validation = load_split(study, "train"), load_split(study, "validation")
    summary, unlisted, positions = load_summary(study), load_unlisted(study), load_positions(study)
    evidence = Evidence(study.protocol, summary, train, validation, unlisted, positions, study.jobs)
    with study.progress.task("Auditing"):
        result = audit(evidence)
    with study.publish(Step.AUDIT) as output:
        output.result(result)
    return result


def _check_accepted_names(study: Study) -> None:
    checks = {check.name: check for check in CHECKS}
    for name in study.protocol.audit.accept:
        place = study.document.place(("audit", "accept", name))
        if name not in checks:
            excusable = [check.name for check in CHECKS if check.excusable]
            raise ProtocolError(
                f"{place}: no check is named {name!r}.",
                did_you_mean(name, checks) or f"Name {listing(excusable, 'or', len(CHECKS))}.",
            )
        if not checks[name].excusable:
            raise ProtocolError(
                f"{place}: no reason can excuse a finding of {name}.",
                "Remove it from audit.accept, and follow the finding's remedy.",
            )
