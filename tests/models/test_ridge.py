import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import StandardScaler

from deliverycli.evaluation.loss import Loss
from deliverycli.models import ridge
from deliverycli.models.ridge import fit_ridges


def fit(matrix, target, penalty, levels=None):
    matrix = np.asfortranarray(matrix, np.float64)
    levels = np.zeros(matrix.shape[1], np.int64) if levels is None else np.array(levels)
    return fit_ridges(matrix, levels, np.asarray(target, np.float64), [penalty])[0]


@pytest.fixture
def generator():
    return np.random.default_rng(5)


def test_the_penalty_weighs_against_the_mean_error_not_the_sum():
    model = fit([[1], [2], [3], [4]], [12, 15, 18, 21], 1)
    assert model.predict(np.array([[0.0], [1.0]]), 1) == pytest.approx([12.75, 14.25])


@pytest.mark.parametrize("penalty", [1e-4, 0.01, 3])
def test_numbers_and_categories_equal_scikit_learn(generator, monkeypatch, penalty):
    monkeypatch.setattr(ridge, "_BLOCK_CELLS", 1)
    rows = 5000
    numbers = generator.normal(size=(rows, 3)) * [1, 1e3, 1e-3] + [0, 1e6, 5]
    first, second = generator.integers(0, 4, rows), generator.integers(0, 30, rows)
    target = numbers @ [1, 0.002, 500] + first**2 + np.sin(second) + generator.normal(size=rows)
    matrix = np.column_stack([first, numbers, second])
    theirs = np.column_stack([StandardScaler().fit_transform(numbers), np.eye(4)[first], np.eye(30)[second]])

    predicted = fit(matrix, target, penalty, [5, 0, 0, 0, 31]).predict(matrix, 1)

    assert predicted == pytest.approx(
        Ridge(alpha=rows * penalty).fit(theirs, target).predict(theirs), abs=1e-8
    )


@pytest.mark.parametrize("penalty", [0, 1e-4, 3])
def test_more_columns_than_rows_equal_scikit_learn(generator, penalty):
    rows, weights = 40, generator.uniform(0.5, 3, 40)
    numbers, level = generator.normal(5, 2, (2 * rows, 70)), generator.integers(0, 6, 2 * rows)
    target = numbers[:rows, 0] + level[:rows] + generator.normal(size=rows)
    matrix = np.column_stack([numbers, level])
    scaled = StandardScaler().fit(numbers[:rows], sample_weight=weights).transform(numbers)
    theirs = np.column_stack([scaled, np.eye(6)[level]])
    reference = Ridge(alpha=weights.sum() * penalty) if penalty else LinearRegression()

    (model,) = fit_ridges(matrix[:rows], np.array([0] * 70 + [7]), target, [penalty], Loss(weights=weights))

    expected = reference.fit(theirs[:rows], target, weights).predict(theirs)
    assert model.predict(matrix, 1) == pytest.approx(expected, abs=1e-8)


def test_collinear_and_constant_columns_at_penalty_zero(generator):
    a, b = generator.normal(size=(2, 60))
    matrix = np.column_stack([a, a, b, a - 2 * b, np.full(60, 0.1)])
    target = 3 * a + b + generator.normal(size=60)

    model = fit(matrix, target, 0)

    reference = LinearRegression().fit(matrix[:, 1:3], target)
    assert model.predict(matrix, 1) == pytest.approx(reference.predict(matrix[:, 1:3]))
    assert model.weights[0] == pytest.approx(model.weights[1])
    assert np.abs(model.weights).max() < 5


@pytest.mark.parametrize("column", [[0.1] * 3, [0.3, 0.1 + 0.2, 0.3]])
def test_a_nearly_constant_column_has_no_effect_later(column):
    assert fit(np.array([column]).T, [1, 2, 6], 0).predict(np.array([[0.2]]), 1) == pytest.approx([3])


def test_large_values_that_differ_are_not_constant():
    matrix = np.array([[1700000000.0], [1700000001.0]])
    assert fit(matrix, [10, 20], 0).predict(matrix, 1) == pytest.approx([10, 20])


def test_levels_past_the_limit_share_no_effect(monkeypatch):
    monkeypatch.setattr(ridge, "MAX_LEVEL_COLUMNS", 2)
    matrix = np.array([[0.0], [0], [1], [1], [2], [3]])
    model = fit(matrix, [1, 1, 5, 5, 10, 20], 0, [5])
    assert model.predict(np.array([[0.0], [1], [2], [3], [4]]), 1) == pytest.approx([1, 5, 15, 15, 15])


@pytest.mark.parametrize("name", ["Norris", "Longley"])
def test_the_certified_values_of_nist(shared_data, name):
    lines = (shared_data / "nist" / f"{name}.dat").read_text().splitlines()
    certified = [
        float(line.split()[1]) for line in lines[:60] if line.strip()[:2] in {f"B{n}" for n in range(7)}
    ]
    rows = np.loadtxt(lines[60:])

    model = fit(rows[:, 1:], rows[:, 0], 0)

    at_zero = model.predict(np.zeros((1, len(model.weights))), 1)
    assert [*at_zero, *model.weights] == pytest.approx(certified, rel=1e-9)
