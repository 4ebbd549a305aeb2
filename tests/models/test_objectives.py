"""Each built-in kind under a quantile objective and under row weights."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.metrics import mean_pinball_loss

from deliverycli.data.rows import Rows
from deliverycli.evaluation.loss import Loss
from deliverycli.models import kinds
from deliverycli.models.encoding import EncodedFrame
from deliverycli.models.fit import fit_predictor
from deliverycli.models.kinds import Predictor
from deliverycli.models.ridge import fit_ridges
from deliverycli.protocol.load import protocol_from

ROLES = {
    "y": {"role": "target"},
    "w": {"role": "weight"},
    "t": {"role": "time"},
    "kind": {"type": "category"},
    "note": {"type": "text"},
}


def fitted(frame, candidate, quantile=None, jobs=1, units=None):
    protocol = protocol_from(
        {
            "version": 1,
            "name": "study",
            "columns": {name: ROLES.get(name, {}) for name in frame},
            "data": {"path": "rows.csv"},
            "objective": {"quantile": quantile} if quantile else None,
            "candidates": [candidate],
        }
    )
    rows = Rows(frame, np.arange(len(frame)) if units is None else units)
    return fit_predictor(protocol, protocol.candidates[0], rows, jobs)


def fanning(rows, seed):
    """Normal errors that grow with x, so that every true quantile is a line."""
    generator = np.random.default_rng(seed)
    x, other = generator.random((2, rows))
    return pd.DataFrame(
        {"x": x, "other": other, "y": 20 + 5 * x + (0.2 + 2 * x) * generator.normal(size=rows)}
    )


@pytest.mark.parametrize(("quantile", "transform"), [(0.9, None), (0.2, "log")])
@pytest.mark.parametrize("model", ["ridge", "boosting"])
def test_a_quantile_is_met_on_new_rows_where_errors_are_small_and_large(model, quantile, transform):
    predictor = fitted(fanning(4000, 0), {"model": model, "transform": transform}, quantile)
    new = fanning(20_000, 1)
    predicted = Predictor.from_bytes(bytes(predictor.to_bytes()), predictor.description, None).predict(new, 1)

    is_met = new["y"] <= predicted
    assert is_met.mean() == pytest.approx(quantile, abs=0.02)
    assert is_met.groupby(new["x"] > 0.5).mean().tolist() == pytest.approx([quantile] * 2, abs=0.04)
    truth = 20 + 5 * new["x"] + (0.2 + 2 * new["x"]) * norm.ppf(quantile)
    ours, least = (mean_pinball_loss(new["y"], each, alpha=quantile) for each in (predicted, truth))
    assert ours < 1.1 * least


@pytest.mark.parametrize(
    "candidate",
    [
        {"model": "ridge"},
        {"model": "forest", "trees": 20},
        {"model": "kernel", "rows": 300, "steps": 4},
        {"model": "network", "members": 1, "width": 32, "epochs": 10},
        {"model": "estimator", "class": "sklearn.linear_model.LinearRegression"},
    ],
    ids=lambda candidate: candidate["model"],
)
def test_several_quantiles_are_each_met_and_never_cross(candidate):
    predictor, new = fitted(fanning(4000, 0), candidate, [0.1, 0.5, 0.9]), fanning(5000, 1)
    loaded = Predictor.from_bytes(bytes(predictor.to_bytes()), predictor.description, None)
    prediction, *quantiles = loaded.outputs(EncodedFrame(new), 1).T

    assert np.array_equal(prediction, quantiles[1]) and np.all(np.diff(quantiles, axis=0) >= 0)
    assert [(new["y"] <= each).mean() for each in quantiles] == pytest.approx([0.1, 0.5, 0.9], abs=0.025)
    assert (new["y"] <= quantiles[2])[new["x"] > 0.5].mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("model", ["ridge", "forest", "boosting"])
def test_a_model_that_learns_its_groups_by_heart_still_meets_the_quantile_in_new_ones(model):
    def draw(groups, seed):
        generator, group = np.random.default_rng(seed), np.arange(groups).repeat(3)
        frame = pd.DataFrame(generator.normal(size=(groups, 100))[group]).add_prefix("x")
        return frame.assign(y=generator.normal(size=groups)[group]), group

    (frame, units), (new, _) = draw(1000, 0), draw(2000, 1)
    settings = {} if model == "ridge" else {"trees": 20, "features_per_split": 5}
    predicted = fitted(frame, {"model": model, **settings}, 0.9, units=units).predict(new, 1)
    assert (new["y"] <= predicted).mean() == pytest.approx(0.9, abs=0.03)


def test_a_fold_s_larger_errors_are_allowed_for_except_in_time(monkeypatch):
    """Without noise the error is that of interpolating, which more rows lower."""
    x = np.random.default_rng(0).random(300)
    frame, settings = pd.DataFrame({"x": x, "y": np.sin(40 * x)}), {"model": "forest", "trees": 30}

    def levels():
        return [fitted(rows, settings, 0.9).predict(frame, 1).mean() for rows in (frame, frame.assign(t=x))]

    at_random, in_time = levels()
    monkeypatch.setattr(kinds, "shrinkage", lambda *_: 1.0)
    unshrunk, unshrunk_in_time = levels()
    assert 0.7 < (at_random - frame["y"].mean()) / (unshrunk - frame["y"].mean()) < 0.99
    assert in_time == unshrunk_in_time


@pytest.mark.parametrize("model", ["median", "ridge", "forest", "boosting"])
@pytest.mark.parametrize("rows", [1, 2, 3, 7])
@pytest.mark.parametrize("more", [{}, {"t": lambda frame: frame["x"], "w": lambda frame: frame["other"]}])
def test_a_few_rows_of_one_value_give_that_value(model, rows, more):
    frame = fanning(rows, 0).assign(y=3.0, **more)
    settings = {"trees": 4} if model in ("forest", "boosting") else {}
    assert fitted(frame, {"model": model, **settings}, 0.9).predict(frame, 1) == pytest.approx(3)


@pytest.mark.parametrize("model", ["forest", "boosting"])
@pytest.mark.parametrize("quantile", [None, 0.9])
def test_threads_change_no_byte(model, quantile):
    frame = fanning(11_000, 0).assign(w=lambda frame: frame["other"] + 0.1)
    one, two = (fitted(frame, {"model": model, "trees": 8}, quantile, jobs) for jobs in (1, 2))
    assert bytes(one.to_bytes()) == bytes(two.to_bytes())


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.95])
def test_ridge_reaches_the_least_pinball_loss_of_a_linear_programme(quantile):
    generator = np.random.default_rng(0)
    x, weights = generator.lognormal(size=(300, 4)), generator.lognormal(size=300)
    y = x @ [1, -2, 0, 3] + x[:, 0] * generator.standard_t(3, 300)
    ours = fit_ridges(x, np.zeros(4, int), y, [0], Loss(quantile, weights))[0].predict(x, 1)
    theirs = QuantileRegressor(quantile=quantile, alpha=0).fit(x, y, weights).predict(x)
    losses = [mean_pinball_loss(y, each, alpha=quantile, sample_weight=weights) for each in (ours, theirs)]
    assert losses[0] == pytest.approx(losses[1], rel=2e-3)


def weighted(rows):
    generator = np.random.default_rng(2)
    kind = generator.integers(0, 4, rows)
    frame = fanning(rows, 0).assign(
        kind=pd.Categorical(kind.astype(str)), w=generator.integers(1, 6, rows) * 1.0
    )
    return frame.assign(y=frame["y"] + kind + frame["w"])


@pytest.mark.parametrize(
    ("candidate", "quantile"),
    [
        ({"model": "median"}, None),
        ({"model": "median", "by": "kind"}, None),
        ({"model": "median", "by": "kind"}, 0.8),
        ({"model": "ridge", "penalty": 0.3}, None),
        ({"model": "ridge", "transform": "log"}, None),
    ],
)
def test_whole_weights_fit_as_repeated_rows_do(candidate, quantile):
    frame = weighted(60)
    repeated = frame.loc[frame.index.repeat(frame["w"])].drop(columns="w").reset_index(drop=True)
    expected = fitted(repeated, candidate, quantile).predict(frame, 1)
    assert fitted(frame, candidate, quantile).predict(frame, 1) == pytest.approx(expected, rel=1e-10)


def test_the_median_kind_takes_each_level_s_quantile():
    frame = weighted(60).drop(columns="w")
    expected = frame.groupby("kind", observed=True)["y"].transform(
        np.quantile, 0.8, method="averaged_inverted_cdf"
    )
    assert fitted(frame, {"model": "median", "by": "kind"}, 0.8).predict(frame, 1) == pytest.approx(expected)


def test_weighted_ridge_is_scikit_learn_s():
    frame = weighted(60).drop(columns="kind").assign(w=np.random.default_rng(0).lognormal(size=60))
    x, w = frame[["x", "other"]].to_numpy(), frame["w"]
    scaled = x / np.sqrt(np.diag(np.cov(x.T, aweights=w, ddof=0)))
    expected = Ridge(alpha=0.2 * w.sum()).fit(scaled, frame["y"], w).predict(scaled)
    assert fitted(frame, {"model": "ridge", "penalty": 0.2}).predict(frame, 1) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("candidate", "quantile", "expected"),
    [
        ({"model": "forest", "trees": 50}, None, 9),
        ({"model": "forest", "trees": 50, "draws": "sequential"}, None, 9),
        ({"model": "boosting"}, None, 9),
        ({"model": "boosting", "loss": "absolute"}, None, 10),
        ({"model": "forest", "trees": 20}, 0.3, 10),
        ({"model": "boosting"}, 0.3, 10),
        ({"model": "ridge"}, 0.3, 10),
    ],
)
def test_heavy_rows_pull_the_prediction_in_any_unit_of_weight(candidate, quantile, expected):
    """At each x, half of the rows are 10 above the others and weigh nine times as much."""
    x, is_heavy = np.arange(2000) % 5 * 1.0, np.arange(2000) % 2
    frame = pd.DataFrame({"x": x, "y": 3 * x + 10 * is_heavy, "w": (1 + 8 * is_heavy) * 1e-7})
    assert fitted(frame, candidate, quantile).predict(frame[:5], 1) == pytest.approx(
        3 * x[:5] + expected, abs=0.3
    )
