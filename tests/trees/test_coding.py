import numpy as np
import pytest

from deliverycli.models.trees.coding import code_columns


def code(values, bins=256, levels=0, target=None):
    target = np.zeros(len(values)) if target is None else target
    return code_columns(np.array(values, float)[:, None], np.array([levels]), target, bins, 1)


@pytest.mark.parametrize("distinct", [1, 2, 3, 128, 129, 256])
def test_few_values_get_a_bin_each(distinct):
    ranks = np.arange(3000) % distinct
    assert code(1.1**ranks).rows.by_column[0].tolist() == ranks.tolist()


@pytest.mark.parametrize("bins", [2, 16, 256])
@pytest.mark.parametrize("shape", ["even", "tail", "mostly zero", "outlier", "extreme"])
def test_many_values_use_most_bins_and_keep_their_order(shape, bins):
    u = np.random.default_rng(0).random(30_000)
    values = {
        "even": u,
        "tail": 1 / u,
        "mostly zero": np.where(u < 0.95, 0, u),
        "outlier": np.append(u, 1e15),
        "extreme": (2 * u - 1) * 1.7e308,
    }[shape]
    coded = code(values, bins)
    assert coded.rows.by_column[0].tolist() == np.searchsorted(coded.coding.edges[0], values).tolist()
    assert 0.9 * bins <= len(np.unique(coded.rows.by_column)) <= bins


def test_a_value_on_an_edge_is_in_the_bin_below():
    probes = np.array([[-9], [1.5], [np.nextafter(1.5, 2)], [3], [3.1], [1e300]])
    assert code([1, 2, 4]).coding.apply(probes).tolist() == [[0, 0, 1, 1, 2, 2]]


def test_common_levels_are_ordered_by_their_mean():
    level = np.arange(300) % 3
    coded = code(level, levels=4, target=np.array([5.0, -4, 2])[level])
    assert coded.coding.level_codes.tolist() == [3, 0, 2, 1]  # The unseen level lies at the overall mean.


@pytest.mark.parametrize("rows_each", [1, 3, 8])
def test_serial_numbers_do_not_carry_the_target(rows_each):
    level = np.arange(20_000) // rows_each
    noise = np.random.default_rng(1).normal(size=len(level))
    codes = code(level, levels=level.max() + 2, target=noise).rows.by_column[0]
    by_code = np.bincount(codes, noise) / np.maximum(np.bincount(codes), 1)
    assert by_code[codes].var() < 0.02  # Means by level would explain 1 / rows_each.


def test_rare_levels_still_inform(forest):
    generator = np.random.default_rng(0)
    effect, level = generator.normal(size=2000), generator.integers(0, 2000, 16_000)
    y = effect[level] + generator.normal(0, 0.3, len(level))
    trees = forest(level[:, None], y, [2000], trees=5, min_leaf=5)
    assert np.abs(trees.predict(np.arange(2000.0)[:, None], 1) - effect).mean() < 0.2


def test_levels_are_regrouped_in_each_node(forest):
    level, side = np.arange(4000) % 20, np.arange(4000) // 2000
    y = 100.0 * side + np.where(side, level % 2, level % 5 < 2)
    x = np.column_stack([level, side]).astype(float)
    trees = forest(x, y, [21, 0], trees=4, max_depth=2, features_per_split=2)
    assert trees.predict(x, 1).tolist() == y.tolist()
