import re
from functools import partial
from itertools import pairwise
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from deliverycli.report import charts
from deliverycli.report.charts import Bar, bar_chart
from deliverycli.report.html import to_html
from deliverycli.report.page import Chart, Page

pytestmark = pytest.mark.filterwarnings("error")
LARGEST = np.finfo(float).max


def chart(plot, *arguments):
    return Chart("", "", partial(plot, *arguments))


def drawn(plot, *arguments):
    with mpl.rc_context({"text.usetex": True, "svg.fonttype": "path"}):  # a user's own settings
        (svg,) = charts.draw([chart(plot, *arguments)]).values()
    return svg


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def of_each_kind(values):
    column = pd.Series(values)
    return [
        chart(charts.residual_histogram, values, "x"),
        chart(charts.standardised_residuals, values, values, "x"),
        chart(charts.residuals_by_input, column, False, values, "x", "residual"),
        chart(charts.residuals_by_input, column.gt(0).astype(str), False, values, "", "x"),
        chart(charts.predicted_against_observed, values, values, "x"),
        chart(bar_chart, [Bar("a", "", values[0], other=values[-1])], "x"),
    ]


def test_a_pages_12_scatters_stay_under_2_mb_at_a_million_rows():
    observed, predicted = np.random.default_rng(0).random((2, 1_000_000))
    assert len(drawn(charts.predicted_against_observed, observed, predicted, "y")) < 2_000_000 / 12


def test_bars_are_as_long_as_their_values():
    svg = drawn(bar_chart, [Bar("a", "", 1), Bar("b", "", 4), Bar("undefined", "", None)], "MAE")
    ends = re.findall(r'd="M (\S+) [^L"]*L (\S+)[^>]*stroke-width: 9', svg)
    first, second = (float(end) - float(start) for start, end in ends)
    assert second / first == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize(
    "values",
    [
        *([0.0], [0.1] * 40, [0.0] * 1500, [1e-30, 3e-30], [1.7e9, 1.7e9 + 1], [1.0] * 39 + [2.0]),
        *([-1e30, 1e30], [LARGEST], [-LARGEST, 1.0, LARGEST] * 500, [1e-308, 1.0, 1e308], [0.0, 5e-324]),
    ],
)
def test_degenerate_and_extreme_values_are_drawn_with_distinct_ticks(values):
    kinds = of_each_kind(np.array(values))
    drawings = charts.draw(kinds)
    for kind in kinds:
        labels = texts(drawings[kind])
        ticks = labels[: next(place for place, label in enumerate(labels) if "x" in label)]
        assert len(set(ticks)) == len(ticks) >= 2


def days(*texts):
    return pd.Series(np.array(texts, "datetime64[us]"))


@pytest.mark.parametrize(
    ("column", "is_boolean", "expected"),
    [
        (pd.Series([1.0, 0.0, np.nan]), True, {"true", "false", "(missing)"}),
        (pd.Series([np.nan] * 3), False, {"(missing)", "3 rows"}),
        (pd.Series(["東京", "a\x00b", "$x$"], dtype="category"), False, {"東京", "a b", "$x$"}),
        (days("2024-01-01", "2024-01-21", "NaT"), False, {"17", "2024-Jan"}),
        (days("0001-01-01", "2024-01-21", "9999-12-31"), False, {"2001", "6001"}),
        (days("2024-03-05", "2024-03-05", "NaT"), False, {"Mar-05"}),
        (pd.Series([-1e308, 0, 1e308]), False, {"x / 1e308"}),
    ],
)
def test_each_type_of_input_is_labelled_in_its_own_terms(column, is_boolean, expected):
    svg = drawn(charts.residuals_by_input, column, is_boolean, np.arange(3.0), "x", "residual")
    assert expected <= set(texts(svg))


def test_a_chart_owes_nothing_to_those_drawn_before_it():
    values = np.random.default_rng(0).lognormal(10, size=3)
    dated = chart(charts.residuals_by_input, days("2024", "2025", "2026"), False, values, "x", "residual")
    kinds = [dated, *of_each_kind(np.geomspace(1e3, 1e7, 50)), *of_each_kind(values)]
    assert charts.draw(kinds) == charts.draw(kinds[::-1])


def test_a_skewed_target_gets_logarithmic_axes():
    prices = np.geomspace(90_000, 7_000_000, 50)
    labels = texts(drawn(charts.predicted_against_observed, prices, prices, "y"))
    assert labels[:4] == ["100k", "200k", "500k", "1M"]


def test_a_chart_that_cannot_be_drawn_leaves_the_rest_of_the_page():
    page = Page("study", "MAE 2.162", [], [], [], chart(lambda axes: axes.set_xlim(0, np.inf)), [])
    assert re.search("MAE 2.162.*could not be drawn", to_html(page), re.DOTALL)


def test_long_tick_labels_are_thinned_until_they_do_not_touch():
    values = pd.Series(np.linspace(-12345.11, -12344.89, 50))
    chart = Chart("x", "", partial(charts.residuals_by_input, values * 1e-3, False, np.ones(50), "x", "y"))
    texts = re.findall(r'text-anchor: middle[^>]*x="([\d.]+)"[^>]*>([−\d.]+)<', charts.draw([chart])[chart])
    assert len(texts) > 1
    for (left, label), (right, _) in pairwise(texts):
        assert float(right) - float(left) > 6.5 * len(label)


def test_the_band_of_an_unbiased_model_lies_on_the_diagonal():
    generator = np.random.default_rng(0)
    predicted = generator.normal(50, 1, 20_000)
    axes = Figure().add_subplot()

    charts.predicted_against_observed(generator.normal(predicted, 1), predicted, "y", axes)

    (median,) = (line for line in axes.lines if line.get_color() == charts.ORANGE)
    assert np.ptp(median.get_ydata()) > 4
    assert median.get_xdata() == pytest.approx(median.get_ydata(), abs=0.5)


def test_an_interval_that_is_wider_than_the_resamples_stays_on_its_chart():
    evaluation = SimpleNamespace(
        metric="mae",
        bootstrap=SimpleNamespace(edges=(10, 11, 12), counts=(5, 5)),
        improvement=SimpleNamespace(low=9, high=20),
    )
    axes = Figure().add_subplot()

    charts.bootstrap_histogram(evaluation, "gain", axes)

    assert axes.get_xlim()[0] < 9 < 20 < axes.get_xlim()[1]


def test_the_monitors_two_charts_are_drawn_at_one_scale():
    values = np.arange(50.0)
    beside = drawn(charts.predicted_against_observed, values, values, "y")
    over_time = drawn(charts.residuals_over_time, pd.Series(values), values, "day", "Residual")

    assert ElementTree.fromstring(over_time).get("viewBox") == ElementTree.fromstring(beside).get("viewBox")
