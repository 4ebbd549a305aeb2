"""The audit's checks and the `require` lines as JUnit XML, which CI services display."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from deliverycli.audit.records import AuditResult
from deliverycli.report.phrases import printable, requirement_values
from deliverycli.report.records import Report

# Jenkins' schema requires `errors` of a suite, and allows no `skipped` on the root.
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error"}
_SUITE_COUNTS = _COUNTS | {"skipped": "skipped"}


def to_junit(report: Report, require: tuple[str, ...]) -> bytes:
    root = Element("testsuites", name=report.name)
    if report.audit:
        _audit(SubElement(root, "testsuite", name=f"{report.name}.audit"), report.audit)
    if require:
        _requirements(SubElement(root, "testsuite", name=f"{report.name}.require"), report, require)
    if report.test and report.test.incomplete:
        suite = SubElement(root, "testsuite", name=f"{report.name}.predictions")
        for one in report.test.incomplete:
            _case(suite, one.role, "failure", str(one))
    for element in (root, *root):
        for attribute, tag in (_COUNTS if element is root else _SUITE_COUNTS).items():
            element.set(attribute, str(len(list(element.iter(tag)))))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _audit(suite: Element, audit: AuditResult) -> None:
    for check in dict.fromkeys(finding.check for finding in audit.findings):
        found = [finding for finding in audit.findings if finding.check == check]
        errors = [finding.message for finding in found if finding.severity == "error"]
        lines = [
            f"{one.severity}: {one.message} {f'Accepted: {one.accepted}' if one.accepted else one.remedy}"
            for one in found
        ]
        _case(suite, check, "failure" if errors else None, " ".join(errors), *lines)
    for passed in audit.passed_checks:
        _case(suite, passed.check, None, "", passed.statement)
    for skipped in audit.skipped_checks:
        _case(suite, skipped.check, "skipped", skipped.reason)


def _requirements(suite: Element, report: Report, require: tuple[str, ...]) -> None:
    checked = {one.condition: one for one in report.test.requirements} if report.test else {}
    for condition in require:
        if report.test is None:
            _case(suite, condition, "skipped", "there is no test result yet")
        elif (requirement := checked.get(condition)) is None:
            _case(suite, condition, "skipped", "there is no previous model to compare with")
        else:
            values = f"{requirement_values(requirement)} ({report.test.standing} result)"
            _case(suite, condition, None if requirement.passed else "failure", values, values)


def _case(suite: Element, name: str, problem: str | None, message: str, *lines: str) -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=printable(name))
    detail = (
        SubElement(case, problem, message=printable(message)) if problem else SubElement(case, "system-out")
    )
    detail.text = "\n".join(map(printable, lines))
