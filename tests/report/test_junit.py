"""What Jenkins' junit-10.xsd asks of the attributes of each element."""

from xml.etree import ElementTree

from tests.ledger.world import new_study

COUNTS = {"tests", "failures", "errors"}
REQUIRED = {"testsuite": {"name", *COUNTS}, "testcase": {"name"}}
ALLOWED = {
    "testsuites": {"name", *COUNTS},
    "testsuite": {"name", "skipped", *COUNTS},
    "testcase": {"name", "classname"},
    "skipped": {"message"},
    "system-out": set(),
}


def test_jenkins_takes_every_element(tmp_path):
    study = new_study(tmp_path, test={"require": ["mae < 5"]})
    for step in ("split", "audit", "report"):
        study.ok(step)

    elements = list(ElementTree.parse(study.folder / "report" / "junit.xml").iter())

    assert {element.tag for element in elements} == set(ALLOWED)
    for element in elements:
        assert REQUIRED.get(element.tag, set()) <= set(element.attrib) <= ALLOWED[element.tag]
