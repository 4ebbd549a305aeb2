import numpy as np
import pytest
from pydantic import ValidationError
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from deliverycli.errors import CandidateError
from deliverycli.models.trees.coding import code_columns
from deliverycli.models.trees.ensemble import Trees
from deliverycli.models.trees.forest import batches
from deliverycli.models.trees.grower import STRATIFIED, Grower, GrowthRules, depth_limit, tree_keys
from deliverycli.protocol.candidates import Forest


def column(*values):
    return np.array(values, float)[:, None]


def test_two_stumps_worked_by_hand(forest):
    trees = forest(column(1, 2, 3, 4), [12, 15, 18, 21], max_depth=1, samples=[[1, 2, 3, 4], [1, 1, 3, 4]])

    assert trees.to_arrays()["cuts"].tolist() == [2.5, 2]
    assert trees.predict(column(1.5, 2, 2.01, 2.5, 2.51), 1).tolist() == [12.75, 12.75, 16.5, 16.5, 19.5]


@pytest.mark.parametrize("bins", [256, "exact"])
@pytest.mark.parametrize(
    "pair", [(1700000000, 1700000001), (1.0, np.nextafter(1, 2)), (-1.7e308, 1.7e308), (0, 5e-324)]
)
def test_any_two_numbers_are_told_apart(forest, pair, bins):
    x = column(*pair)
    trees = forest(np.tile(x, (20, 1)), [10, 20] * 20, trees=1, bins=bins)
    assert trees.predict(x, 1).tolist() == [10, 20]


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1), (0, 1e-200), (0, 1e200), (-5, 1)])
def test_the_targets_size_does_not_matter(forest, offset, scale):
    x = column(*range(50))
    y = offset + scale * (x[:, 0] % 7)
    np.testing.assert_allclose(forest(x, y, samples=[list(range(1, 51))]).predict(x, 1), y, rtol=1e-12)


@pytest.mark.parametrize("rows", [1, 2, 300])
def test_a_constant_target_gives_bare_roots(forest, rows):
    trees = forest(column(*range(rows)), [0.1] * rows, trees=2)
    assert trees.to_arrays()["leaves"].tolist() == [0.1, 0.1]


@pytest.mark.parametrize(("bins", "values"), [(256, 200), ("exact", 5000)])
@pytest.mark.parametrize(("max_depth", "min_leaf"), [(5, 1), (None, 20)])
def test_a_large_tree_makes_scikit_learns_splits(bins, values, max_depth, min_leaf):
    generator = np.random.default_rng(0)
    x = generator.integers(0, [values, values, 12, 2], (6000, 4)).astype(float)
    y = np.sin(9 * x[:, 0] / values) + x[:, 1] * x[:, 3] / values + x[:, 2] / 9 + generator.normal(size=6000)
    coded = code_columns(x, np.zeros(4, int), y, bins, 1)
    rules = GrowthRules(STRATIFIED, len(y), 4, min_leaf, depth_limit(max_depth))

    table, _ = Grower(coded, rules).grow(y, np.ones(len(y), bool), tree_keys(0, range(1)))

    expected = DecisionTreeRegressor(max_depth=max_depth, min_samples_leaf=min_leaf).fit(x, y).predict(x)
    np.testing.assert_allclose(Trees(coded.coding, table).predict(x, 1), expected, atol=1e-9)


def test_as_accurate_as_scikit_learn_on_a_long_tail(forest):
    generator = np.random.default_rng(0)
    x = generator.lognormal(0, 1.5, (8000, 2))
    y = x[:, 0] + np.sqrt(x[:, 1]) + generator.normal(size=8000)
    ours = forest(x[:4000], y[:4000], trees=40, min_leaf=3, features_per_split=2).predict(x[4000:], 1)
    theirs = RandomForestRegressor(40, min_samples_leaf=3, random_state=0).fit(x[:4000], y[:4000])
    assert np.abs(ours - y[4000:]).mean() < 1.01 * np.abs(theirs.predict(x[4000:]) - y[4000:]).mean()


def test_constant_columns_do_not_use_up_draws(forest):
    x = np.zeros((200, 40))
    x[:, 17] = np.arange(200) % 4
    assert forest(x, x[:, 17], trees=3, features_per_split=1).predict(x, 1).tolist() == x[:, 17].tolist()


@pytest.mark.parametrize("bins", [256, "exact"])
def test_batching_changes_no_byte(forest, mixed, stored_bytes, bins):
    data = mixed(1500)
    parts = [
        forest(*data, trees=7, bins=bins, numbers=numbers) for numbers in (range(1), range(1, 5), range(5, 7))
    ]
    assert stored_bytes(Trees.join(parts)) == stored_bytes(forest(*data, trees=7, bins=bins))


@pytest.mark.parametrize("bins", [256, "exact"])
@pytest.mark.parametrize(("trees", "max_depth"), [(6, 1), (3, 4), (2, None), (6, 9), (1, 500)])
def test_a_cut_is_the_smaller_forest(forest, mixed, stored_bytes, trees, max_depth, bins):
    data = mixed(1500)
    direct = forest(*data, trees=trees, max_depth=max_depth, bins=bins)
    assert stored_bytes(forest(*data, trees=6, bins=bins).cut(trees, max_depth)) == stored_bytes(direct)


def test_seeds_and_trees_differ(forest, mixed):
    x, y, levels = mixed(200)
    grown = [forest(x, y, levels, seed=seed, numbers=range(n, n + 1)) for seed in (0, 1) for n in (0, 1)]
    assert len({tree.predict(x, 1).tobytes() for tree in grown}) == 4


@pytest.mark.parametrize("rows", [1, 320, 20_000, 10**7])
@pytest.mark.parametrize("trees", [1, 2, 31, 200])
def test_batches_hold_each_tree_once(rows, trees):
    parts = batches(Forest(name="f", model="forest", trees=trees), rows)
    assert [number for part in parts for number in part] == list(range(trees))
    assert batches(Forest(name="f", model="forest", trees=trees, draws="sequential"), rows) == [range(trees)]


def test_a_sample_past_the_last_row_is_refused(forest):
    with pytest.raises(CandidateError, match="Sample 2 of f names row 3 of 2"):
        forest(column(1, 2), [1, 2], samples=[[1], [3]])


@pytest.mark.parametrize(
    "given", [{"samples": [[1]], "trees": 2}, {"samples": [[]]}, {"draws": "sequential", "bins": 16}]
)
def test_settings_that_disagree_are_refused(given):
    with pytest.raises(ValidationError):
        Forest(name="f", model="forest", **given)


def test_random_cuts_fall_evenly_and_every_tree_gets_every_row(forest):
    x = column(*range(9))
    stumps = forest(x, x[:, 0], trees=4000, max_depth=1, cuts="random")
    _, counts = np.unique(stumps.to_arrays()["cuts"], return_counts=True)
    assert counts == pytest.approx([500] * 8, rel=0.15)
    assert forest(x, x[:, 0] ** 2, trees=5, cuts="random").predict(x, 1) == pytest.approx(x[:, 0] ** 2)


@pytest.mark.parametrize("bins", [256, "exact"])
def test_random_cuts_part_rows_that_tie_in_many_columns(forest, bins):
    x = np.random.default_rng(0).geometric([0.5, 0.2, 0.1, 0.05], (800, 4)).astype(float)
    y = x @ [1, 0.3, 0.1, 0.01]
    assert forest(x, y, trees=10, cuts="random", bins=bins).predict(x, 1) == pytest.approx(y)
