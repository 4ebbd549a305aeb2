"""The shared statistics, against printed tables, SciPy's tests and cases worked by hand."""

import numpy as np
import pytest
from scipy.stats import binomtest, mannwhitneyu, rankdata

from deliverycli import stats


@pytest.mark.parametrize(
    ("function", "arguments", "printed"),
    [
        (stats.student_quantile, (0.975, 1), 12.706),
        (stats.student_quantile, (0.975, 2), 4.303),
        (stats.student_quantile, (0.975, 4), 2.776),
        (stats.student_quantile, (0.995, 1), 63.657),
        (stats.student_quantile, (0.995, 3), 5.841),
        (stats.student_quantile, (0.05, 30), -1.697),
        (stats.f_quantile, (0.95, 1, 1), 161.448),
        (stats.f_quantile, (0.95, 5, 10), 3.326),
        (stats.f_quantile, (0.99, 10, 5), 10.051),
        (stats.normal_quantile, (0.975,), 1.960),
        (stats.normal_cdf, (-1,), 0.159),
    ],
)
def test_distributions_agree_with_the_printed_tables(function, arguments, printed):
    assert function(*arguments) == pytest.approx(printed, abs=5e-4)


@pytest.mark.parametrize("hits", [0, 7, 20])
def test_wilsons_interval_is_scipys(hits):
    expected = binomtest(hits, 20).proportion_ci(0.9, "wilson")
    assert stats.wilson_interval(hits / 20, 20, 0.9) == pytest.approx(expected)


def test_ranks_with_ties_are_scipys():
    before, after = np.random.default_rng(0).integers(0, [[8], [11]], (2, 50)).astype(float)
    assert stats.centred_ranks(before) == pytest.approx(rankdata(before) - 25.5)
    assert stats.rank_biserial(before, after) == pytest.approx(mannwhitneyu(after, before)[0] / 1250 - 1)


def test_least_squares_ignores_constant_and_repeated_terms():
    x, z, y = np.random.default_rng(0).normal(size=(3, 40))
    terms = np.column_stack([np.ones(40), x, z])
    found = stats.least_squares_residuals(np.column_stack([terms, 1e200 * x]), y)
    assert found == pytest.approx(y - terms @ np.linalg.lstsq(terms, y)[0], abs=1e-7)


def test_codes_worked_by_hand():
    codes = np.array([[0, 0, -1, 0, 0], [1, 1, 1, -1, 1], [2, 2, 2, 2, 0]])
    assert stats.combined_codes(*codes).tolist() == [0, 0, 1, 2, 3]
    assert stats.collision_probability(codes[0]) == pytest.approx(17 / 25)
    assert stats.collision_probability(codes[0], replace=False) == pytest.approx(13 / 21)
    assert stats.quantile_bins(np.array([5, np.nan, 1, 1, 9]), 2).tolist() == [2, 0, 1, 1, 2]


@pytest.mark.parametrize("moved", [0, 0.3])
def test_a_shift_is_the_share_of_rows_that_moved(moved):
    before, after = np.random.default_rng(0).integers(0, 10, (2, 2000))
    after[: int(2000 * moved)] = 10
    found = stats.distribution_shift(before, after, (2 / 2000) ** 0.5)
    assert found == pytest.approx(moved, abs=0.05 if moved else 0.02)
