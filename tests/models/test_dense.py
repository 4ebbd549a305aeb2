"""The kernel model and the network, against LAPACK, scikit-learn and planted answers."""

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel

from deliverycli.evaluation.loss import PLAIN, Loss
from deliverycli.models.dense import kernel, network
from deliverycli.models.dense.algebra import Cholesky, product
from deliverycli.models.dense.scaling import MOST_NUMBERS, learn_scaling, standardised
from deliverycli.protocol.candidates import Kernel, Network


def fit_kernel(matrix, target, loss=PLAIN):
    levels = np.zeros(matrix.shape[1], np.int64)
    return kernel.fit_kernel(matrix, levels, target, loss, Kernel(name="k", model="kernel", steps=25))


def fit_network(matrix, target, loss=PLAIN, error="squared"):
    levels, stopping = np.zeros(matrix.shape[1], np.int64), np.arange(len(target)) % 5 == 0
    settings = Network(name="n", model="network", width=32, epochs=100, loss=error)
    return network.fit_member(matrix, levels, target, loss, settings, 0, stopping)


both = pytest.mark.parametrize("fit", [fit_kernel, fit_network])


def waves(rows, columns, seed, noise=0.1):
    generator = np.random.default_rng(seed)
    matrix = generator.uniform(-2, 2, (rows, columns))
    truth = np.sin(2 * matrix[:, 0]) + matrix[:, 0] * matrix[:, 1] / 2
    return matrix, truth + noise * generator.normal(size=rows), truth


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 0, 3), (7, 9, 33), (64, 40, 32)])
def test_a_product_is_the_plain_sum_to_the_last_bit(shape, dtype):
    generator = np.random.default_rng(0)
    left, right = (generator.normal(size=size).astype(dtype) for size in (shape[:2], shape[1:]))
    expected = np.zeros(shape[::2], dtype)
    for inner in range(shape[1]):
        expected += left[:, inner, None] * right[inner]
    assert np.array_equal(product(left, right), expected)


@pytest.mark.parametrize("rows", [1, 16, 65, 150])
def test_cholesky_agrees_with_lapack(rows):
    root = np.random.default_rng(rows).normal(size=(rows, rows))
    matrix, target = root @ root.T + np.eye(rows), root[0]
    solved, inverse = Cholesky(matrix, target, inverts=True), np.linalg.inv(matrix)
    assert solved.inverse() == pytest.approx(inverse, abs=1e-11)
    assert Cholesky(matrix, target, inverts=False).solution() == pytest.approx(inverse @ target, abs=1e-10)


def test_the_kernels_posterior_and_gradient_are_scikit_learns():
    matrix, target, _ = waves(40, 3, 0)
    process = kernel._GaussianProcess(learn_scaling(matrix, np.zeros(3, np.int64), target), 40)
    variances = np.exp([-3, -1, 0, -2.5])
    orders = zip(variances, (0.5, 1.5, 2.5), strict=False)
    parts = [variance * Matern(np.sqrt(2 * order) / process.scales, nu=order) for variance, order in orders]
    theirs = GaussianProcessRegressor(sum(parts[1:], parts[0]) + WhiteKernel(variances[3]), optimizer=None)
    _, slopes = theirs.fit(matrix, target).log_marginal_likelihood(theirs.kernel_.theta, eval_gradient=True)
    by_part = slopes[:-1].reshape(3, 4)

    covariance = process.covariance(matrix * process.scales, np.ones(40))
    assert Cholesky(covariance, target, inverts=False).solution() == pytest.approx(theirs.alpha_, rel=1e-5)
    expected = [*-by_part[:, 1:].sum(axis=0), *by_part[:, 0], slopes[-1]]
    assert process.gradients(matrix, target, np.ones(40))[0] == pytest.approx(expected, rel=1e-4)


@both
def test_a_smooth_curve_is_found_among_useless_columns(fit):
    (matrix, target, _), (new, _, truth) = waves(700, 12, 0), waves(500, 12, 1)
    assert np.std(fit(matrix, target).predict(new, 1) - truth) < 0.1


@both
def test_a_row_is_predicted_alike_alone_among_others_and_after_storing(fit):
    matrix, target, _ = waves(60, 3, 0)
    model, new = fit(matrix, target), waves(1500, 3, 1)[0]
    extra = [32] if fit is fit_network else []
    loaded = type(model).from_arrays(model.to_arrays(), np.zeros(3, np.int64), *extra)
    together = model.predict(new, 2)
    alone = [loaded.predict(new[row, None], 1)[0] for row in (0, 777, 1499)]
    assert alone == together[[0, 777, 1499]].tolist()

    for name, array in model.to_arrays().items():
        with pytest.raises(ValueError):
            type(model).from_arrays(model.to_arrays() | {name: array[:-1]}, np.zeros(3, np.int64), *extra)


@both
def test_units_do_not_matter_and_far_inputs_give_near_predictions(fit):
    matrix, target, _ = waves(100, 2, 0)
    plain, huge = fit(matrix, target), fit(matrix * 2.0**900, target * 2.0**900)
    assert huge.predict(matrix * 2.0**900, 1) / 2.0**900 == pytest.approx(plain.predict(matrix, 1))
    assert np.abs(plain.predict(np.array([[1e308, -1e308], [1e6, 0]]), 1)).max() < 3 * np.ptp(target)


@both
def test_heavy_rows_count_for_more(fit):
    matrix, heavy = waves(600, 2, 0)[0], np.arange(600) % 2 == 0
    model = fit(matrix, heavy * 1.0, Loss(weights=np.where(heavy, 1.8, 0.2)))
    assert model.predict(waves(300, 2, 1)[0], 1).mean() == pytest.approx(0.9, abs=0.05)


def test_the_absolute_loss_is_not_swayed_by_wild_rows():
    matrix, target, truth = waves(1000, 2, 0)
    target[1::20] += 10
    squared, absolute = (fit_network(matrix, target, error=error) for error in ("squared", "absolute"))
    assert np.mean(squared.predict(matrix, 1) - truth) > 0.3
    assert np.mean(absolute.predict(matrix, 1) - truth) == pytest.approx(0, abs=0.1)


def test_of_very_many_columns_those_that_tell_are_kept():
    matrix = np.random.default_rng(0).normal(size=(300, 1000))
    target = standardised(matrix[:, 3] + np.abs(matrix[:, 500]) * 2)[0]
    columns = learn_scaling(matrix, np.zeros(1000, np.int64), target, bands=8).columns
    assert len(columns) == MOST_NUMBERS and {3, 500} <= set(columns)
