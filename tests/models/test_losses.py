"""Poisson, gamma and Tweedie losses, exposures, and the mean as an objective."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import TweedieRegressor

from deliverycli.data.rows import Rows
from deliverycli.errors import CandidateError, DataError, ProtocolError
from deliverycli.models.fit import fit_predictor
from deliverycli.models.kinds import Predictor
from deliverycli.models.training import require_positive
from deliverycli.protocol.load import protocol_from

POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}


def protocol_for(frame, *candidates, **more):
    roles = {"y": {"role": "target"}, "years": {"role": "exposure"}}
    columns = {name: roles.get(name, {}) for name in frame}
    given = {"version": 1, "name": "t", "columns": columns, "data": {"path": "unread.csv"}}
    return protocol_from(given | {"candidates": list(candidates)} | more)


def fitted(frame, *candidates, **more):
    """The last candidate, fitted, stored and loaded again."""
    protocol = protocol_for(frame, *candidates, **more)
    model = fit_predictor(protocol, protocol.candidates[-1], Rows(frame, np.arange(len(frame))), 1)
    return Predictor.from_bytes(bytes(model.to_bytes()), model.description, None)


def claims(loss, rows=3000, seed=0):
    """Amounts over an exposure, and their true means."""
    generator = np.random.default_rng(seed)
    a, b, years = generator.normal(size=rows), generator.random(rows), generator.uniform(0.1, 1, rows)
    means = years * np.exp(0.5 + 0.6 * a - b)
    counts = generator.poisson(means)
    y = {
        "poisson": counts,
        "tweedie": generator.gamma(2 * counts, 0.5),
        "gamma": generator.gamma(2, means / 2),
    }
    return pd.DataFrame({"a": a, "b": b, "years": years, "y": y[loss].astype(float)}), means


@pytest.mark.parametrize("penalty", [0, 0.1])
@pytest.mark.parametrize("loss", POWERS)
def test_ridge_with_a_deviance_is_scikit_learns_glm(loss, penalty):
    frame, _ = claims(loss, 500)
    inputs, years, power = frame[["a", "b"]].to_numpy(), frame.years, POWERS[loss]
    inputs = inputs - np.average(inputs, 0, years)
    inputs /= np.sqrt(np.average(inputs**2, 0, years))
    alpha = penalty * (frame.y.sum() / years.sum()) ** (2 - power)
    glm = TweedieRegressor(power=power, link="log", alpha=alpha, tol=1e-10, solver="newton-cholesky")
    expected = glm.fit(inputs, frame.y / years, years).predict(inputs) * years

    model = fitted(frame, {"model": "ridge", "loss": loss, "penalty": penalty})

    np.testing.assert_allclose(model.predict(frame, 1), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "candidate",
    [
        {"model": "boosting", "loss": "poisson"},
        {"model": "boosting", "loss": "gamma"},
        {"model": "boosting", "loss": "tweedie", "start": "ridge"},
        {"model": "network", "loss": "tweedie", "members": 1, "width": 32, "epochs": 40},
    ],
    ids=str,
)
def test_a_deviance_finds_the_true_means_and_their_total(candidate):
    train, (new, means) = claims(candidate["loss"])[0], claims(candidate["loss"], seed=1)

    predicted = fitted(train, candidate).predict(new, 1)

    assert predicted.sum() / means.sum() == pytest.approx(1, abs=0.06)
    assert np.mean(np.abs(np.log(predicted / means))) < 0.16


def test_under_a_log_link_an_offset_multiplies_as_in_a_glm():
    frame = claims("poisson", 500)[0].rename(columns={"years": "size"})
    inputs = frame[["a", "b", "size"]]
    glm = TweedieRegressor(power=1, link="log", alpha=0, tol=1e-10, solver="newton-cholesky")
    expected = glm.fit(inputs, frame.y / frame["size"], frame["size"]).predict(inputs) * frame["size"]

    model = fitted(frame, {"model": "ridge", "loss": "poisson", "penalty": 0, "offset": "size"})

    np.testing.assert_allclose(model.predict(frame, 1), expected, rtol=1e-5)


def test_a_scale_lets_one_slope_serve_rows_of_every_size():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": generator.normal(size=50), "last": generator.random(50), "step": 10 ** generator.random(50)}
    )
    frame["y"] = 500 + frame["last"] + 3 * frame.a * frame.step
    frame["last"] += 500

    model = fitted(frame, {"model": "ridge", "penalty": 0, "offset": "last", "scale": "step"})

    np.testing.assert_allclose(model.predict(frame, 1), frame.y)


@pytest.mark.parametrize(
    ("settings", "said"),
    [({"loss": "poisson", "power": 1.2}, "power"), ({"loss": "gamma", "transform": "log"}, "transform")],
)
def test_senseless_settings_are_refused(settings, said):
    with pytest.raises(ProtocolError, match=said):
        protocol_for(claims("gamma", 5)[0], {"model": "boosting", **settings})


def lognormal(rows, seed):
    """Amounts whose spread on the log grows with `b`, and their true means."""
    generator = np.random.default_rng(seed)
    a, b, last = generator.random((3, rows))
    median, spread = (1 + 9 * last) * np.exp(a), 0.2 + b
    y = median * np.exp(spread * generator.normal(size=rows))
    return pd.DataFrame({"a": a, "b": b, "last": 1 + 9 * last, "y": y}), median * np.exp(spread**2 / 2)


@pytest.mark.parametrize(
    "candidate",
    [
        {"model": "ridge", "transform": "log", "offset": "last"},
        {"model": "ridge", "transform": "log", "offset": "last", "scale": "last", "penalty": 0},
        {"model": "forest", "transform": "log", "trees": 20, "min_leaf": 20},
        {"model": "boosting", "loss": "absolute", "trees": 40, "rate": 0.2},
        {"model": "median", "transform": "log"},
    ],
    ids=str,
)
def test_under_the_mean_a_model_of_the_median_adds_up_where_the_spread_is_small_and_large(candidate):
    train, (new, means) = lognormal(6000, 0)[0], lognormal(6000, 1)

    predicted = fitted(train, candidate, objective="mean").predict(new, 1)

    assert predicted.sum() / means.sum() == pytest.approx(1, abs=0.04)
    for half in (new.b < 0.5, new.b >= 0.5) if candidate["model"] != "median" else ():
        assert predicted[half].sum() / means[half].sum() == pytest.approx(1, abs=0.07)


RULES = {"name": "a", "model": "ridge"}, {"name": "b", "model": "mean"}, {"model": "blend", "of": ["a", "b"]}


@pytest.mark.parametrize(
    "more", [{"selection": {"metric": "poisson_deviance"}}, {"objective": {"quantile": 0.9}}]
)
@pytest.mark.parametrize("candidates", [RULES[:1], RULES], ids=["ridge", "blend"])
def test_a_prediction_is_in_proportion_to_its_exposure(candidates, more):
    frame = claims("poisson", 400)[0]
    model = fitted(frame, *candidates, **more)

    rates = model.predict(frame.assign(years=1.0), 1)

    np.testing.assert_allclose(model.predict(frame, 1), rates * frame.years)
    assert not model.predict(frame.assign(years=0.0), 1).any()
    assert rates.min() > 0 or "objective" in more  # A deviance is infinite at 0.
    for bad in (np.nan, -1.0):
        with pytest.raises(DataError, match="'years' is missing or negative in 400 rows"):
            model.predict(frame.assign(years=bad), 1)


@pytest.mark.parametrize(("loss", "least", "said"), [("gamma", 0, "0 or below"), ("tweedie", -1, "below 0")])
def test_a_target_outside_a_losss_domain_is_refused(loss, least, said):
    frame = pd.DataFrame({"a": [1.0, 2, 3], "y": [least, 1.0, 2]})
    protocol = protocol_for(frame, {"model": "ridge", "loss": loss})
    with pytest.raises(CandidateError, match=f"loss: {loss}, and y is {said} in 1 fitted row"):
        require_positive(protocol, protocol.candidates[0], Rows(frame, np.arange(3)))
