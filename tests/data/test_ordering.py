import numpy as np
import pytest

from deliverycli.data.rows import band_of, ordered_by


@pytest.mark.parametrize("rows", [0, 1, 5000])
def test_the_order_is_that_of_a_stable_sort(rows):
    generator = np.random.default_rng(0)
    first = np.where(generator.random(rows) < 0.1, np.nan, generator.integers(0, 2000, rows))
    second = generator.integers(0, 3, rows)

    assert np.array_equal(ordered_by(first), np.argsort(first, kind="stable"))
    assert np.array_equal(ordered_by(first, second), np.lexsort((second, first)))


@pytest.mark.parametrize("edges", [(), (1.0, 2.0, 2.0, 5.0)])
def test_a_band_is_where_a_binary_search_ends(edges):
    values = np.array([-np.inf, 0, 1, 1.5, 2, 5, 6, np.inf, np.nan])
    assert np.array_equal(band_of(edges, values), np.searchsorted(edges, values))
