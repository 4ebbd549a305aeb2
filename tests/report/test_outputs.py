import html
import json
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from deliverycli.protocol.metrics import METRICS
from tests.harness import ROOT


def read(folder, name):
    return (folder / name).read_text("utf-8")


def test_the_delivery_studys_known_figures(delivery):
    report = json.loads(read(delivery, "report.json"))
    test, stress = report["test"], report["stress"]["long-trips"]
    improvement = [test["improvement"][key] for key in ("estimate", "low", "high")]
    slices = {
        name: (part["n"], round(part["mae"], 9), part["exploratory"]) for name, part in test["slices"].items()
    }

    assert improvement == pytest.approx([5.625362300, 4.445528876, 6.703781826], abs=1e-9)
    assert slices == {
        "busy": (29, 2.641875406, False),
        "not-busy": (51, 1.889167554, False),
        "parcels-missing": (3, 4.976137646, False),
        "busy-long": (15, 3.592508536, True),
    }
    assert stress["model"]["signed_mean_error"] == pytest.approx(-9.322154394, abs=1e-9)
    assert (stress["out_of_range"], stress["too_low"], report["validation"]) == (80, 80, None)


@pytest.mark.parametrize("name", ["report.html", "report.md"])
def test_each_page_holds_the_result_and_its_evidence(delivery, name):
    report, page = json.loads(read(delivery, "report.json")), read(delivery, name)
    digests = [step["digest"] for step in report["steps"].values()]
    for text in ["Confirmatory", "2.162", "7.787", "4.446 to 6.704", "9.322", "ridge-0.01", *digests]:
        assert text in page
    assert "busy-long (exploratory)" in page
    assert "too few" in page
    assert "deliverycli verify study.yaml" in page


def test_the_page_has_every_chart_and_needs_no_network(delivery):
    page = read(delivery, "report.html")
    assert re.findall(r'aria-label="(.*?)"><svg', page) == [
        "Predicted against observed",
        *("distance", "parcels", "busy"),
        "Improvement over the baseline",
        "Coverage of the prediction intervals",
        "Error by slice",
        "Stress beside test",
        "Distribution",
        "Standardised, against the prediction",
        *("distance", "parcels", "busy"),
        "Candidates",
        "Permutation importance",
    ]
    without_namespaces = re.sub(r'xmlns(:xlink)?="[^"]*"', "", page)
    assert not re.search(r"https?:|src=|url\([^#]|@import|<script", without_namespaces)


def test_markup_in_names_stays_text_in_the_page_and_its_charts(hostile, hostile_names):
    page = read(hostile, "report.html")
    in_charts = [html.unescape(text) for text in re.findall(r"<text[^>]*>(.*?)</text>", page)]
    assert not re.search(r"<script|<img|<b>", page)
    assert set(hostile_names) <= set(in_charts)


def test_markup_in_names_stays_text_in_markdown(hostile, hostile_names):
    rendered = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(read(hostile, "report.md"))
    cells = [html.unescape(cell) for cell in re.findall(r"<td[^>]*>(.*?)</td>", rendered)]
    assert not re.search(r"<(script|img|b|a|em)\b", rendered)
    assert {f"{name} (kind == '{name}')" for name in hostile_names} <= set(cells)
    assert "$x$" not in read(hostile, "report.md")


def test_junit_fails_the_failed_requirement_alone(hostile):
    root = ElementTree.parse(hostile / "junit.xml").getroot()
    audit, require = root
    assert (root.get("failures"), audit.get("failures"), require.get("tests")) == ("1", "0", "2")
    assert [case.get("name") for case in root.iterfind(".//failure/..")] == ["mae < 0.01"]
    assert len(audit) > 5


def test_the_manual_names_every_key_and_metric(delivery):
    report, docs = json.loads(read(delivery, "report.json")), ROOT / "docs"
    assert [key for key in [*report, *report["test"]] if f"`{key}`" not in read(docs, "report.md")] == []
    assert [name for name in METRICS if f"`{name}`" not in read(docs, "methods.md")] == []
