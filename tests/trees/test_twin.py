"""The compiled grower against a slow, obvious twin."""

from fractions import Fraction

import numpy as np
import pytest

from deliverycli.models.trees.coding import code_columns
from deliverycli.models.trees.ensemble import Trees
from deliverycli.models.trees.forest import grow_forest
from deliverycli.models.trees.grower import HISTOGRAM_ROWS, STRATIFIED, Grower, GrowthRules, tree_keys
from deliverycli.models.trees.nodes import BY_SUBSET, LEAF
from deliverycli.protocol.candidates import Forest


def squared_error(values):
    return sum(value * value for value in values) - sum(values) ** 2 / len(values)


def twin_tree(x, y, depth, settings, generator):
    """A function from a row to its prediction. `y` holds fractions, so ties are exact."""
    best = None
    if depth != settings.max_depth and len(y) >= 2 * settings.min_leaf:
        least = squared_error(y)
        for column in sorted(generator.choice(x.shape[1], settings.features_per_split, replace=False)):
            distinct = np.unique(x[:, column])
            for threshold in (distinct[1:] + distinct[:-1]) / 2:
                left = x[:, column] <= threshold
                if min(left.sum(), (~left).sum()) >= settings.min_leaf:
                    error = squared_error(y[left]) + squared_error(y[~left])
                    if error < least:
                        least, best = error, (column, threshold, left)
    if best is None:
        return lambda row: float(sum(y) / len(y))
    column, threshold, left = best
    lower = twin_tree(x[left], y[left], depth + 1, settings, generator)
    upper = twin_tree(x[~left], y[~left], depth + 1, settings, generator)
    return lambda row: lower(row) if row[column] <= threshold else upper(row)


def twin_forest(x, y, settings, probes):
    generator = np.random.default_rng(settings.seed)
    predictions = []
    for _ in range(settings.trees):
        sample = generator.integers(0, len(y), len(y))
        tree = twin_tree(x[sample], y[sample], 0, settings, generator)
        predictions.append([tree(row) for row in probes])
    return np.mean(predictions, axis=0)


@pytest.mark.parametrize("seed", range(24))
def test_sequential_draws_match_the_twin(seed):
    generator = np.random.default_rng(seed)
    rows, columns = int(generator.integers(2, 70)), int(generator.integers(1, 6))
    x = generator.integers(0, generator.choice([1, 2, 5, 1000], columns), (rows, columns)).astype(float)
    tenths = generator.integers(0, generator.choice([3, 1000]), rows)
    settings = Forest(
        name="forest",
        model="forest",
        draws="sequential",
        trees=3,
        seed=seed,
        max_depth=[2, 4, None][seed % 3],
        min_leaf=[1, 1, 2, 5][seed % 4],
        features_per_split=int(generator.integers(1, columns + 1)),
    )
    probes = np.vstack([x, generator.uniform(0, x.max(axis=0) + 1, (200, columns))])

    coded = code_columns(x, np.zeros(columns, int), tenths / 10, "exact", 1)
    predicted = grow_forest(coded, tenths / 10, settings, range(3)).predict(probes, 1)

    exact = np.array([Fraction(int(value), 10) for value in tenths])
    np.testing.assert_allclose(predicted, twin_forest(x, exact, settings, probes), atol=1e-9)


def ways_to_split(codes, y, is_category, depth, sign):
    """Which rows go left in each split that docs/trees.md allows, in the order in which they are tried."""
    present, rows = np.unique(codes, return_counts=True)
    alone = present[rows >= 10]
    if not (is_category and depth < 7 and len(y) >= 40 and len(alone) >= 2):
        return [codes <= code for code in present[:-1]]
    order = sorted(
        alone, key=lambda code: sign * (y[codes == code] - y.mean()).sum() / ((codes == code).sum() + 10)
    )
    return [np.isin(codes, order[:taken]) for taken in range(1, len(order) + 1)]


def least_error(codes, y, levels, depth, min_leaf, sign):
    errors = [
        y[left].var() * left.sum() + y[~left].var() * (~left).sum()
        for column, count in zip(codes, levels, strict=True)
        for left in ways_to_split(column, y, count > 0, depth, sign)
        if min(left.sum(), (~left).sum()) >= min_leaf
    ]
    return min(errors, default=y.var() * len(y))


@pytest.mark.parametrize("seed", range(4))
def test_each_node_of_a_default_tree_takes_the_best_split_that_a_search_finds(seed):
    """With bins, subtracted histograms and subsets of levels; the search is given each node's rows."""
    generator, rows, min_leaf = np.random.default_rng(seed), 8 * HISTOGRAM_ROWS, [5, 12][seed % 2]
    few, skewed = generator.integers(0, 8, rows), np.floor(40 * generator.random(rows) ** 3)
    x = np.column_stack([generator.normal(size=rows), generator.integers(0, 5, rows), few, skewed])
    y = x[:, 0] * np.cos(few * 2) + np.sin(skewed * (1 + x[:, 1] // 3)) + generator.normal(0, 0.2, rows)
    levels, max_depth = np.array([0, 0, 9, 41]), 9
    coded = code_columns(x, levels, y, [256, 16][seed // 2], 1)
    rules = GrowthRules(STRATIFIED, rows, 4, min_leaf, max_depth)
    table, _ = Grower(coded, rules).grow(y, np.ones(rows, bool), tree_keys(seed, range(1)))
    codes, expected = coded.rows.by_column, np.empty(rows)

    def check(position, here, depth):
        node, error = table.nodes[position], y[here].var() * len(here)
        if node["kind"] == LEAF:
            expected[here] = y[here].mean()
        else:
            values = codes[node["column"], here]
            right = values > node["cut"]
            if node["kind"] == BY_SUBSET:
                right = np.unpackbits(table.subsets[node["cut"]], bitorder="little")[values] == 1
            error = sum(y[side].var() * len(side) for side in (here[~right], here[right]))
            check(node["left"], here[~right], depth + 1)
            check(node["left"] + 1, here[right], depth + 1)
        if depth < max_depth:
            # A coin decides which end of the order the rare levels join.
            best = [least_error(codes[:, here], y[here], levels, depth, min_leaf, sign) for sign in (1, -1)]
            assert np.isclose(error, best, rtol=1e-7).any()

    check(0, np.arange(rows), 0)
    assert len(table.subsets) > 5
    np.testing.assert_allclose(Trees(coded.coding, table).predict(x, 1), expected, atol=1e-8)
