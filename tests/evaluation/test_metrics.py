import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn import metrics as reference

from deliverycli.evaluation.loss import Loss
from deliverycli.evaluation.metrics import score, score_all
from deliverycli.protocol.metrics import METRICS

MAE, RMSE = reference.mean_absolute_error, reference.root_mean_squared_error


def scale_of(observed):
    return 1 + observed % 3


INDEPENDENT = {
    "pinball": lambda y, p: reference.mean_pinball_loss(y, p, alpha=0.9),
    "met": lambda y, p: sum(y <= p) / len(y),
    "mae": MAE,
    "rmse": RMSE,
    "signed_mean_error": lambda y, p: p.mean() - y.mean(),
    "r2": reference.r2_score,
    "explained_variance": reference.explained_variance_score,
    "spearman": lambda y, p: spearmanr(y, p).statistic,
    "median_absolute_error": reference.median_absolute_error,
    "max_absolute_error": reference.max_error,
    "mape": reference.mean_absolute_percentage_error,
    "rmsle": reference.root_mean_squared_log_error,
    "mae_by_mean": lambda y, p: MAE(y, p) / y.mean(),
    "mae_by_range": lambda y, p: MAE(y, p) / np.ptp(y),
    "rmse_by_mean": lambda y, p: RMSE(y, p) / y.mean(),
    "rmse_by_range": lambda y, p: RMSE(y, p) / np.ptp(y),
    "wape": lambda y, p: sum(abs(y - p)) / sum(abs(y)),
    "mase": lambda y, p: np.mean(abs(y - p) / scale_of(y)),
    "total_ratio": lambda y, p: sum(p) / sum(y),
    "poisson_deviance": reference.mean_poisson_deviance,
    "gamma_deviance": reference.mean_gamma_deviance,
    "tweedie_deviance": lambda y, p: reference.mean_tweedie_deviance(y, p, power=1.5),
    "gini": lambda y, p: lorenz_gini(y, p, np.ones(len(y))),
    "ss_residual": lambda y, p: sum((y - p) ** 2),
    "ss_total": lambda y, p: sum((y - y.mean()) ** 2),
    "ss_regression": lambda y, p: sum((p - y.mean()) ** 2),
}


def lorenz_gini(amounts, rates, exposure):
    steps = pd.DataFrame({"amount": amounts, "exposure": exposure}).groupby(rates).sum()
    curve = np.vstack([[0, 0], steps.cumsum() / steps.sum()])
    return 1 - 2 * reference.auc(curve[:, 1], curve[:, 0])


def test_under_an_exposure_deviance_and_gini_are_those_of_the_rates():
    generator = np.random.default_rng(4)
    exposure, rates = generator.uniform(0.1, 1, 500), generator.choice([0.5, 1.1, 2.3], 500)
    counts, loss = generator.poisson(rates * exposure) * 1.0, Loss(exposure=exposure)

    for name, power in (("poisson_deviance", 1), ("tweedie_deviance", 1.5)):
        expected = reference.mean_tweedie_deviance(
            counts / exposure, rates, sample_weight=exposure, power=power
        )
        assert score(name, counts, rates * exposure, loss) == pytest.approx(expected)
    assert score("gini", counts, rates * exposure, loss) == pytest.approx(
        lorenz_gini(counts, rates, exposure)
    )
    assert score("gini", counts, 0.7 * exposure, loss) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize(("digits", "offset"), [(0, 0), (9, 0), (3, 1.7e9)])
def test_each_metric_agrees_with_an_independent_answer(name, digits, offset):
    generator = np.random.default_rng(1)
    offset *= METRICS[name].suits != "totals"  # which are of ratios, and lose their digits in any library
    observed = (5 + generator.lognormal(1, 1, 200)).round(digits) + offset
    predicted = (observed + generator.normal(0.5, 1, 200)).round(digits)
    expected = INDEPENDENT[name](observed, predicted)
    loss = Loss(0.9, scale=scale_of(observed))
    assert score(name, observed, predicted, loss) == pytest.approx(expected, rel=1e-6)

    weights = generator.integers(1, 6, 200)
    repeated = INDEPENDENT[name](observed.repeat(weights), predicted.repeat(weights))
    loss = Loss(0.9, weights * 1.0, scale=scale_of(observed))
    assert score(name, observed, predicted, loss) == pytest.approx(repeated, rel=1e-6)


@pytest.mark.parametrize("name", ["mae", "rmse", "r2", "explained_variance", "mape", "rmsle"])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_weights_are_those_of_scikit_learn_in_any_unit(name, unit):
    observed, predicted, weights = np.random.default_rng(2).lognormal(size=(3, 50))
    expected = INDEPENDENT[name](observed, predicted, sample_weight=weights)
    assert score(name, observed, predicted, Loss(weights=weights * unit)) == pytest.approx(expected)


@pytest.mark.parametrize("share", [0.01, 0.25, 0.5, 0.75, 0.99])
def test_weighted_quantiles_of_groups_are_those_of_repeated_rows(share):
    generator = np.random.default_rng(3)
    values, weights = generator.normal(size=90), generator.integers(1, 4, 90)
    groups = generator.permutation(90) % 30 * 2
    expected = np.zeros(60)
    for group in range(0, 60, 2):
        repeated = values[groups == group].repeat(weights[groups == group])
        expected[group] = np.quantile(repeated, share, method="averaged_inverted_cdf")
    assert Loss(weights=weights / 7).quantiles_by(groups, 60, values, share) == pytest.approx(expected)


def test_a_case_worked_by_hand():
    metrics = score_all(np.array([22.0, 24, 35, 41]), np.array([20.0, 25, 31, 40]))
    assert (metrics.mae, metrics.rmse, metrics.signed_mean_error) == (2, 5.5**0.5, -1.5)
    assert metrics.undefined == {}
    assert list(metrics.model_dump()) == [*(name for name in METRICS if not METRICS[name].suits), "undefined"]


USUAL = [name for name, metric in METRICS.items() if metric.suits in (None, "quantile")]
NEED_SPREAD = ["r2", "explained_variance", "spearman", "mae_by_range", "rmse_by_range"]


@pytest.mark.parametrize(
    ("observed", "predicted", "names", "reason"),
    [
        ([0, 10], [1, 9], ["mape"], "the observed value is 0 in 1 row"),
        ([0.1] * 3, [0.1, 0.2, 0.3], NEED_SPREAD, "every observed value is the same"),
        ([4], [5], NEED_SPREAD, "every observed value is the same"),
        ([1, 2, 3], [0.1] * 3, ["spearman"], "every prediction is the same"),
        ([1, 2], [-1, 2], ["rmsle"], "the observed or predicted value is -1 or less in 1 row"),
        (
            [-0.5, 0.5],
            [0, 1],
            ["mae_by_mean", "rmse_by_mean", "total_ratio"],
            "the observed mean is not above 0",
        ),
        ([1, 2, 3], [1, 2, np.nan], USUAL, "there is no finite prediction for 1 row"),
        ([1, 2, 3], [1, 2, np.inf], USUAL, "there is no finite prediction for 1 row"),
        ([], [], USUAL, "there are no rows"),
    ],
)
def test_an_undefined_metric_is_null_with_its_reason(observed, predicted, names, reason):
    metrics = score_all(np.array(observed, float), np.array(predicted, float), Loss(0.9))
    assert metrics.undefined == dict.fromkeys(names, reason)
    assert {name for name in USUAL if metrics[name] is None} == set(names)


@pytest.mark.parametrize(
    ("name", "observed", "predicted", "reason"),
    [
        ("poisson_deviance", [0, 1], [0, 1], "the prediction is 0 or below in 1 row"),
        ("tweedie_deviance", [-1, 1], [1, 1], "the observed value is negative in 1 row"),
        ("gamma_deviance", [0, 1], [1, 1], "the observed value is 0 or below in 1 row"),
    ],
)
def test_a_deviance_is_undefined_outside_its_domain(name, observed, predicted, reason):
    metrics = score_all(np.array(observed, float), np.array(predicted, float), Loss(metrics=(name,)))
    assert metrics.undefined == {name: reason}


def test_an_overflow_is_null_and_never_a_perfect_score():
    metrics = score_all(np.array([-1e160, 1e160]), np.array([-1e160, 1e160]) * (1 + 1e-9))
    assert metrics.r2 is None
    assert "too large" in metrics.undefined["r2"]
