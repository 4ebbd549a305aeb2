"""Checks the rows against the task, before any model is compared."""

from deliverycli.audit.check import Evidence
from deliverycli.audit.checklist import CHECKS, audit
from deliverycli.audit.records import AuditResult
from deliverycli.errors import ProtocolError
from deliverycli.store.splits import load_split, load_summary, load_unlisted
from deliverycli.store.steps import Step
from deliverycli.store.study import Study
from deliverycli.wording import listing, nearest


def run(study: Study) -> AuditResult:
    """Publishes a failed audit too, so that running again repeats its findings."""
    _check_accepted_names(study)
    train, validation = load_split(study, "train"), load_split(study, "validation")
    evidence = Evidence(study.protocol, load_summary(study), train, validation, load_unlisted(study))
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
            guess = nearest(name, checks)
            excusable = [check.name for check in CHECKS if check.excusable]
            raise ProtocolError(
                f"{place}: no check is named {name!r}.",
                f"Did you mean {guess!r}?" if guess else f"Name {listing(excusable, 'or', len(CHECKS))}.",
            )
        if not checks[name].excusable:
            raise ProtocolError(
                f"{place}: no reason can excuse a finding of {name}.",
                "Remove it from audit.accept, and follow the finding's remedy.",
            )
