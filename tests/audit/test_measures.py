"""The audit's arithmetic, against SciPy and cases worked by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from deliverycli.expressions.syntax import in_formula, names_in
from deliverycli.profiling import names
from deliverycli.profiling.dependence import neighbour_correlation
from deliverycli.profiling.leaks import leaks_in
from deliverycli.profiling.statistics import rank_correlation, share_explained
from deliverycli.profiling.table import Table
from deliverycli.profiling.values import odd_extremes


@pytest.fixture
def random():
    return np.random.default_rng(1)


def test_rank_correlation_is_spearmans_on_the_rows_that_have_both(random):
    first = random.integers(0, 6, 200).astype(float)
    second = first + random.integers(0, 9, 200)
    first[::7] = np.nan

    expected = stats.spearmanr(first, second, nan_policy="omit").statistic
    assert rank_correlation(first, second) == pytest.approx(expected)


def test_the_share_explained_follows_from_the_analysis_of_variance(random):
    codes = random.integers(0, 30, 200)
    values = random.normal(size=30)[codes] + random.normal(size=200)
    groups = [values[codes == code] for code in np.unique(codes)]
    between, within = len(groups) - 1, 200 - len(groups)

    expected = 1 - 199 / (stats.f_oneway(*groups).statistic * between + within)
    assert share_explained(codes, values) == pytest.approx(expected)


def relations(target, **columns):
    table = Table(pd.DataFrame(columns).assign(y=target), "y", list(columns), np.arange(len(target)))
    return [sorted(leak.columns) for leak in leaks_in(table, table.inputs)]


@pytest.mark.parametrize(("memory", "expected"), [(0.6, 0.6), (0.0, 0.0)])
def test_the_neighbour_correlation_of_an_autoregression_is_its_coefficient(random, memory, expected):
    residuals, rows = signal.lfilter([1], [1, -memory], random.normal(size=5000)), np.arange(5000)

    assert neighbour_correlation(residuals, rows[:-1], rows[1:]) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("unexplained", "found"), [(0.008, [["a", "b"]]), (0.012, [])])
def test_a_sum_is_a_leak_from_an_r2_of_99_percent(random, unexplained, found):
    a, b, other, noise = random.normal(size=(4, 5000))
    target = (a + b) * np.sqrt((1 - unexplained) / 2) + noise * np.sqrt(unexplained)

    assert relations(target, a=a, b=b, other=other) == found


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_one_leak_does_not_hide_another_at_any_scale(random, scale):
    a, b, other = random.normal(size=(3, 300)) * scale

    assert relations(a + b, copy=2 * (a + b), a=a, b=b, other=other) == [["copy"], ["a", "b"]]


def test_a_short_span_between_two_dates_is_found(random):
    start = pd.Timestamp("2015-01-01") + pd.to_timedelta(random.integers(0, 10**8, 500), "s")
    seconds = random.integers(60, 3600, 500)
    end = start + pd.to_timedelta(seconds, "s")

    assert relations(seconds / 60, start=start, end=end) == [["end", "start"]]


def test_one_far_row_makes_no_leak(random):
    feature, target = random.normal(size=(2, 300))
    feature[0] = target[0] = 1e4

    assert stats.pearsonr(feature, target).statistic > 0.999
    assert relations(target, feature=feature) == []


def test_as_many_columns_as_rows_make_no_leak(random):
    columns = {f"x{number}": values for number, values in enumerate(random.normal(size=(150, 120)))}

    assert relations(random.normal(size=120), **columns) == []


AGES = list(range(18, 90)) * 3


@pytest.mark.parametrize(
    ("values", "sentinels"),
    [
        (AGES + [-200] * 30, [-200]),
        (AGES + [999] * 5, [999]),
        (AGES + [999] * 4, []),
        (AGES + [-1] * 5, [-1]),
        ([1, 2, 3, 4, 5] * 50 + [99] * 6, [99]),
        (AGES + [0] * 100, []),
        (AGES + [90] * 100, []),
        ([1] * 100 + [2] * 5 + [3] * 10 + [4] * 10 + [5] * 200, []),
        (list(range(-1, 30)) * 10, []),
    ],
)
def test_sentinels_are_told_from_zeros_caps_and_the_ends_of_scales(values, sentinels):
    found = odd_extremes(np.array(values, float))

    assert [extreme.value for extreme in found if extreme.is_sentinel] == sentinels


@pytest.mark.parametrize("name", ["id", "subject#", "patientNo", "Customer ID", "order_id", "driver", "ID_x"])
def test_names_of_units(name):
    assert names.names_an_id(name)


@pytest.mark.parametrize("name", ["humid", "price index", "user_count", "engine_size", "zone_id", ""])
def test_names_of_other_things(name):
    assert not names.names_an_id(name)


@pytest.mark.parametrize("name", ["x", "CO(GT)", "class", "true", 'a "b" \\', "größe", "1st"])
def test_a_name_in_a_formula_reads_back(name):
    assert names_in(f"lower({in_formula(name)})") == [name]
