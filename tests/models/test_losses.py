"""Poisson, gamma and Tweedie losses, exposures, and the mean as an objective."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import TweedieRegressor

from deliverycli.data.rows import Rows
from deliverycli.errors import ProtocolError
from deliverycli.models.fit import fit_predictor
from deliverycli.models.kinds import Predictor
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
