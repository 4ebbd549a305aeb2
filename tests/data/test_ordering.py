import numpy as np
import pytest

from deliverycli.data.ordering import ordered_by


@pytest.mark.parametrize("rows", [0, 1, 5000])
def test_the_order_is_that_of_a_stable_sort(rows):
    generator = np.random.default_rng(0)
    first = np.where(generator.random(rows) < 0.1, np.nan, generator.integers(0, 2000, rows))
    second = generator.integers(0, 3, rows)

    assert np.array_equal(ordered_by(first), np.argsort(first, kind="stable"))
    assert np.array_equal(ordered_by(first, second), np.lexsort((second, first)))
