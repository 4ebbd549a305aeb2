import shutil

import pytest

sync_api = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")

LABELS_THAT_STICK_OUT = """() => [...document.querySelectorAll('svg text')].filter(text => {
    const inner = text.getBoundingClientRect(), outer = text.closest('svg').getBoundingClientRect();
    return inner.left < outer.left - 8 || inner.right > outer.right + 8;
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def tab():
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser.new_context(offline=True).new_page()
        browser.close()


def test_the_first_screen_answers_the_five_questions(tab, delivery):
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.goto((delivery / "report.html").as_uri())
    for text in ["2.162", "7.787", "4.446 to 6.704", "long-trips", "Confirmatory"]:
        box = tab.get_by_text(text).first.bounding_box()
        assert box["y"] + box["height"] < 720, text


@pytest.mark.parametrize("width", [360, 1280])
@pytest.mark.parametrize("study", ["delivery", "hostile"])
def test_the_page_fits_the_screen_and_loads_nothing(tab, study, width, request):
    address, events = (request.getfixturevalue(study) / "report.html").as_uri(), []
    for kind in ("request", "dialog", "console"):
        tab.on(kind, lambda event: events.append(getattr(event, "url", event)))
    tab.set_viewport_size({"width": width, "height": 720})
    tab.goto(address)
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    assert tab.evaluate(LABELS_THAT_STICK_OUT) == []
    assert events == [address]


def test_printing_unfolds_the_details(tab, delivery):
    tab.goto((delivery / "report.html").as_uri())
    folded = tab.locator("details table").first
    assert not folded.evaluate("table => table.checkVisibility()")
    tab.emulate_media(media="print")
    assert folded.evaluate("table => table.checkVisibility()")


@pytest.mark.parametrize("width", [360, 844])
def test_no_table_hides_a_column_on_a_phone(tab, hostile, width):
    tab.set_viewport_size({"width": width, "height": 720})
    tab.emulate_media(media="screen")
    tab.goto((hostile / "report.html").as_uri())
    hidden = "tables => tables.filter(one => one.scrollWidth > one.clientWidth).map(one => one.innerText)"
    assert tab.eval_on_selector_all(".table", hidden) == []


def test_chart_text_is_legible_on_a4(tab, delivery):
    tab.set_viewport_size({"width": 688, "height": 1000})  # 182 mm between the margins
    tab.emulate_media(media="print")
    tab.goto((delivery / "report.html").as_uri())
    scales = "charts => charts.map(one => one.getBoundingClientRect().width / one.viewBox.baseVal.width)"
    assert 11 * 0.75 * min(tab.eval_on_selector_all("svg", scales)) >= 8
